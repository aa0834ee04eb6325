"""Saves a job's state in the background while it goes on training."""

from collections.abc import Callable
import threading
import time

from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import protocol
from ciklo.executors.storage import checkpoints


class Saver:
  """Writes one checkpoint at a time. The error of a failed write is raised by the next call.

  Attributes:
    last_step: the step of the newest checkpoint, written or under way.
    last_time: when that was begun, on the monotonic clock.
  """

  def __init__(
    self,
    folder: checkpoints.Folder,
    state: protocol.Snapshots,
    monitor: monitor_lib.Monitor,
    before_writing: Callable[[], None],
    after_writing: Callable[[], None] = lambda: None,
  ) -> None:
    self._folder, self._state, self._monitor = folder, state, monitor
    self._before_writing, self._after_writing = before_writing, after_writing
    self._thread: threading.Thread | None = None
    self._error: BaseException | None = None
    self.last_step: int | None = None
    self.last_time = time.monotonic()

  def Save(self, step: int, wait: bool) -> None:
    """Starts to save the state, which is that of `step`, unless that step is saved already."""
    if step != self.last_step:
      self.Wait()
      with self._monitor.In(monitor_lib.Phase.SAVE):
        finish = self._folder.Begin(step, self._state.Store)
      self.last_step, self.last_time = step, time.monotonic()
      self._thread = threading.Thread(target=self._Write, args=[finish], name='saver', daemon=True)
      self._thread.start()
    if wait:
      self.Wait()

  @property
  def busy(self) -> bool:
    """Whether a write is under way."""
    return self._thread is not None and self._thread.is_alive()

  def Wait(self) -> None:
    """Returns when no write is under way."""
    if self._thread:
      with self._monitor.In(monitor_lib.Phase.SAVE):
        self._thread.join()
    self.RaiseIfFailed()

  def RaiseIfFailed(self) -> None:
    """Raises the error of a write that failed."""
    if self._error:
      raise self._error

  def _Write(self, finish: Callable[[], str]) -> None:
    try:
      self._before_writing()
      finish()
      self._after_writing()
    except BaseException as error:
      self._error = error
