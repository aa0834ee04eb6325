"""The processes that a sweep starts. None outlives it."""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import ctypes
import json
import os
import pathlib
import signal
import subprocess
import sys
import traceback
from typing import Any, NoReturn

from ciklo.core.base import errors

TRAINER = [sys.executable, '-m', 'ciklo.trainer']
# Those at which a trainer saves and ends.
_ALWAYS_STOP = (signal.SIGINT, signal.SIGTERM)
STOP_SIGNALS = (*_ALWAYS_STOP, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
_PRCTL = ctypes.CDLL(None).prctl if sys.platform == 'linux' else None
_PR_SET_PDEATHSIG = 1


def TreatSignalsAsCtrlC() -> None:
  """Has each of `STOP_SIGNALS` raise KeyboardInterrupt, but for one that `nohup` has turned off."""
  for number in STOP_SIGNALS:
    if number in _ALWAYS_STOP or signal.getsignal(number) == signal.SIG_DFL:
      signal.signal(number, signal.default_int_handler)


def Apart(function: Callable[[], Any]) -> Any:
  """Calls `function` in a fork, which takes all that it loads with it. JSON carries the result."""
  reading, writing = os.pipe()
  sys.stdout.flush()
  parent, child = os.getpid(), os.fork()
  if not child:
    _Answer(function, parent, writing)
  os.close(writing)
  try:
    with open(reading, 'rb') as pipe:
      answer = pipe.read()
  finally:
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
  if not answer:
    raise errors.CikloError(f'checking the experiment has failed: {DescribeStatus(status)}.')
  status, result = json.loads(answer)
  if status:
    raise Error(status, result)
  return result


def _Answer(function: Callable[[], Any], parent: int, pipe: int) -> NoReturn:
  try:
    _EndWith(parent)
    try:
      answer = [0, function()]
    except errors.CikloError as error:
      answer = [error.status, str(error)]
    except Exception:
      traceback.print_exc()
      answer = [1, 'the experiment cannot be built; see the traceback above.']
    sys.stdout.flush()
    with open(pipe, 'w') as file:
      json.dump(answer, file)
  finally:
    os._exit(1)  # The parent's exit handlers are not this process's to run.


@contextlib.contextmanager
def Trainer(flags: Sequence[str], output: pathlib.Path, lock: int) -> Iterator[subprocess.Popen]:
  """Runs a trainer. If it is still running when the block ends, it is told to save, and awaited.

  Args:
    flags: its command line.
    output: the file to which its output is added.
    lock: a descriptor that it inherits, and so keeps locked until it has ended.
  """
  parent = os.getpid()
  with output.open('ab') as file:
    process = subprocess.Popen(
      [*TRAINER, *flags],
      stdin=subprocess.DEVNULL,
      stdout=file,
      stderr=file,
      pass_fds=[lock],
      preexec_fn=lambda: _EndWith(parent),
    )
  try:
    yield process
  finally:
    stopped = False
    while process.poll() is None:
      try:
        process.terminate()
        process.wait()
      except KeyboardInterrupt:
        stopped = True
    if stopped:
      raise KeyboardInterrupt


def DescribeStatus(status: int) -> str:
  """Says how a process has ended."""
  if status < 0:
    guess = ', as for lack of memory' * (status == -signal.SIGKILL)
    return f'it was ended by signal {-status} ({signal.strsignal(-status)}){guess}'
  return f'it ended with status {status}'


def Error(status: int, message: str) -> errors.CikloError:
  """Returns the error with which the sweep hands on a child's."""
  return (errors.UserError if status == errors.UserError.status else errors.CikloError)(message)


def _EndWith(parent: int) -> None:
  """Has Linux send this process SIGTERM when its parent dies, even of SIGKILL."""
  signal.signal(signal.SIGTERM, signal.SIG_DFL)
  if _PRCTL is not None:
    _PRCTL(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
  if os.getppid() != parent:
    os._exit(errors.Interrupted.status)
