"""Passes the jobs' scalars to a user's experiment tracker. Importing this imports no TensorFlow."""

from collections.abc import Callable, Iterator, Mapping
import contextlib
import importlib
import logging
import os
import queue
import sys
import threading
import traceback
from typing import Any, Protocol

from ciklo.core.base import errors

log = logging.getLogger('ciklo')

# How long the tracker gets to catch up and close: after a run, and after a stop or a failure.
_END_SECONDS, _STOP_SECONDS = 60.0, 5.0


class Tracker(Protocol):
  """What `--tracker` names. It is made from the log directory's path and the params' texts."""

  def Log(self, job: str, step: int, scalars: dict[str, float]) -> None:
    """Takes one line of the `metrics.jsonl` in the folder `job`."""

  def Close(self, finished: bool) -> None:
    """Is called last. A run that was stopped or has failed is not `finished`."""


Maker = Callable[[str, dict[str, str]], Tracker]


def Find(name: str) -> Maker:
  """Imports the class `module.Class`, from the working folder too."""
  module, _, attribute = name.rpartition('.')
  if not module or not all(part.isidentifier() for part in name.split('.')):
    raise errors.UserError(f'--tracker is {errors.Excerpt(name)}; it has to be MODULE.CLASS.')
  if os.getcwd() not in sys.path:
    sys.path.insert(0, os.getcwd())
  try:
    found = getattr(importlib.import_module(module), attribute, None)
  except ModuleNotFoundError as error:
    raise errors.UserError(f'--tracker={name} needs the missing module {error.name}.') from None
  if not all(callable(getattr(found, method, None)) for method in ('Log', 'Close')):
    raise errors.UserError(f'--tracker: {module} has no class {attribute} with Log and Close.')
  return found  # type: ignore[return-value]


class Relay(contextlib.AbstractContextManager):
  """Makes a tracker when the first scalars come, and calls it in order on a thread of its own.

  Training neither waits for it nor ends with it. Its first failure is a warning at once, and the
  scope ends with an error if it has missed anything.
  """

  def __init__(self, maker: Maker, logdir: str, params: Mapping[str, str]) -> None:
    self._make = lambda: maker(logdir, dict(params))
    self._rows = queue.SimpleQueue[tuple[str, int, dict[str, float]] | bool]()
    self._thread = threading.Thread(target=self._Drain, name='tracker', daemon=True)
    self._lock, self._given, self._taken = threading.Lock(), 0, 0
    self._failure = ''
    self._thread.start()

  def Log(self, job: str, step: int, scalars: Mapping[str, float]) -> None:
    """Returns at once. Any job's thread may call it."""
    with self._lock:
      self._given += 1
    self._rows.put((job, step, dict(scalars)))

  def __exit__(self, kind: Any, *unused: Any) -> None:
    self._rows.put(kind is None)
    self._thread.join(seconds := _STOP_SECONDS if kind else _END_SECONDS)
    late = f'it was not done {seconds:g} s after the jobs' * self._thread.is_alive()
    if cause := self._failure or late:
      message = (
        f'the tracker took {self._taken:,} of {self._given:,} lines: {cause}. The run is unharmed, '
        "and each job's metrics.jsonl has all lines."
      )
      if kind is None:
        raise errors.CikloError(message)
      log.warning('%s', message)

  def _Drain(self) -> None:
    tracker, begun = None, False
    while not isinstance(row := self._rows.get(), bool):
      if not begun:
        begun = True
        with self._Excused('when it was made'):
          tracker = self._make()
      if tracker is not None:
        with self._Excused(f'at step {row[1]:,} of {row[0]}'):
          tracker.Log(*row)
          self._taken += 1
    if tracker is not None:
      with self._Excused('in Close'):
        tracker.Close(row)

  @contextlib.contextmanager
  def _Excused(self, when: str) -> Iterator[None]:
    try:
      yield
    except (Exception, SystemExit) as error:
      if not self._failure:
        self._failure = f'it raised {error!r:.300} {when}'
        trace = traceback.format_exc().rstrip()
        log.warning('the tracker failed %s, and the jobs go on.\n%s', when, trace)
