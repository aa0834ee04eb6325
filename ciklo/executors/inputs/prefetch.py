"""Reads ahead on a host thread while the device works."""

import atexit
from collections.abc import Callable
import contextlib
import queue
import threading

from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.inputs import reading
from ciklo.executors.inputs import streams
from ciklo.executors.tracing import batches

_DEPTH = 2
_POLL_SECONDS = 0.05
_LAST_WAIT_SECONDS = 10


class Prefetcher:
  """Hands out a stream's steps in any portions. Its error comes after the steps before it.

  Each stack passes through `stage`, on the reading thread.
  """

  def __init__(
    self,
    stream: streams.Stream,
    monitor: monitor_lib.Monitor,
    stage: Callable[[batches.Batches], batches.Batches] = lambda stack: stack,
  ) -> None:
    self._monitor, self._stage = monitor, stage
    self._ready = queue.Queue[batches.Batches | BaseException | None](_DEPTH)
    self._held: list[batches.Batches] = []
    self._ended = False
    self._error: BaseException | None = None
    self._closed = threading.Event()
    self._thread = reading.Thread(target=self._Fill, args=[stream], name='input', daemon=True)
    self._thread.start()

  def __enter__(self) -> 'Prefetcher':
    return self

  def __exit__(self, *unused: object) -> None:
    self.Close()

  def Take(self, steps: int) -> batches.Batches | None:
    """Returns the next `steps` steps, or None after the end.

    Fewer come before the end, an error or another bucket, and at the end of a staged stack.
    """
    while not self._ended and sum(map(len, self._held)) < steps:
      if self._held and (self._held[0].staged or self._held[0].bucket is not self._held[-1].bucket):
        break
      item = self._Wait()
      if isinstance(item, batches.Batches):
        self._held.append(item)
      else:
        self._ended, self._error = True, item
    if not self._held and self._error:
      raise self._error
    parts: list[batches.Batches] = []
    while self._held and steps and (not parts or self._held[0].bucket is parts[0].bucket):
      first = self._held.pop(0)
      if len(first) > steps:
        self._held.insert(0, first[steps:])
      parts.append(first[:steps])
      steps -= len(parts[-1])
    return batches.Concatenate(parts) if parts else None

  def Close(self) -> None:
    """Ends the thread. One that is stuck in the user's input is left behind."""
    self._closed.set()
    with contextlib.suppress(queue.Empty):
      self._ready.get_nowait()
    self._thread.Interrupt()
    self._thread.join(timeout=2)
    if self._thread.is_alive():
      # If it came back from TensorFlow while the interpreter shuts down, the process could abort.
      atexit.register(self._thread.join, _LAST_WAIT_SECONDS)

  def _Wait(self) -> batches.Batches | BaseException | None:
    with self._monitor.In(monitor_lib.Phase.INPUT):
      while True:
        try:
          return self._ready.get(timeout=_POLL_SECONDS)
        except queue.Empty:
          self._monitor.RaiseIfStopped()

  def _Fill(self, stream: streams.Stream) -> None:
    try:
      with contextlib.closing(stream):
        for stack in stream:
          self._Put(self._stage(stack))
          if self._closed.is_set():
            return
      self._Put(None)
    except BaseException as error:
      self._Put(error)

  def _Put(self, item: batches.Batches | BaseException | None) -> None:
    while not self._closed.is_set():
      with contextlib.suppress(queue.Full):
        return self._ready.put(item, timeout=_POLL_SECONDS)
