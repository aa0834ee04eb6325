"""Works through a stream on all cores."""

import collections
from collections.abc import Callable, Generator, Iterable
from concurrent import futures
import gc
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from typing import Any, TypeVar
import warnings

from ciklo.core.base import errors

_T = TypeVar('_T')
_U = TypeVar('_U')
# Work that is done within this time starts no process.
_ALONE_SECONDS = 0.5
# One reader cannot feed more than these.
_MOST_PROCESSES, _MOST_THREADS = 32, 4
_work: Any = None  # In a worker.


def Cores() -> int:
  """Returns the number of cores that this process may use."""
  return len(os.sched_getaffinity(0)) if sys.platform == 'linux' else os.cpu_count() or 1


def Map(
  work: Callable[[_T], _U], items: Iterable[_T], threads: bool = False
) -> Generator[_U, None, None]:
  """Is `map`, and holds a few items for each core.

  The workers are forked, so `work` may use what this process has loaded, but must change none of it
  and must not call TensorFlow. `threads` are for work that a library does outside of Python's lock.
  """
  items, cores, threads = iter(items), Cores(), threads or sys.platform != 'linux'
  until = time.monotonic() + (0 if threads else _ALONE_SECONDS)
  for item in items:  # The first also loads whatever `work` loads on first use.
    yield work(item)
    if cores > 1 and time.monotonic() >= until:
      break
  if not (ahead := list(itertools.islice(items, 1))):
    return
  pool: futures.Executor
  if threads:
    pool = futures.ThreadPoolExecutor(count := min(cores, _MOST_THREADS))
  else:
    # JAX and Python warn of any fork beside threads. These workers need none of them.
    warnings.filterwarnings('ignore', r'.*(os\.fork\(\) was called|use of fork\(\))')
    count, context = min(cores, _MOST_PROCESSES), multiprocessing.get_context('fork')
    pool = futures.ProcessPoolExecutor(count, context, _Adopt, (work, os.getpid()))
  waiting = collections.deque[futures.Future[_U]]()
  try:
    for item in itertools.chain(ahead, items):
      waiting.append(pool.submit(work if threads else _Work, item))
      while waiting and (len(waiting) > count + 1 or waiting[0].done()):
        yield waiting.popleft().result()
    while waiting:
      yield waiting.popleft().result()
  except futures.BrokenExecutor:
    raise errors.CikloError(
      'a process that prepares the data was killed, perhaps for lack of memory. The same command '
      'continues.'
    ) from None
  finally:
    pool.shutdown(cancel_futures=True)


def _Adopt(work: Any, parent: int) -> None:
  global _work
  _work = work
  gc.freeze()  # What the parent holds is neither copied nor finalised here.
  os.setpgid(0, 0)  # Ctrl-C is the parent's to handle.
  signal.signal(signal.SIGTERM, signal.SIG_DFL)
  os.environ['TOKENIZERS_PARALLELISM'] = 'false'  # Its threads have not come along.
  getattr(sys.modules.get('tokenizers'), 'set_max_threads', int)(1)
  threading.Thread(target=_EndWith, args=[parent], daemon=True).start()


def _EndWith(parent: int) -> None:
  while os.getppid() == parent:
    time.sleep(0.1)
  os._exit(1)


def _Work(item: Any) -> Any:
  return _work(item)
