"""Runs a process's jobs in threads, and watches for signals, failures and stalls.

Importing this does not import TensorFlow, so that signals are caught from the first moment.
"""

from collections.abc import Callable, Mapping
import contextlib
import os
import signal
import sys
import threading
import time
import traceback
from typing import Any

from ciklo.core.base import errors
from ciklo.core.base import progress
from ciklo.executors.base import monitor as monitor_lib

Job = Callable[[monitor_lib.Monitor], None]
Phase = monitor_lib.Phase

_POLL_SECONDS = 0.05
# Loading data and compiling are single long actions, so their deadline is at least this.
_START_SECONDS = 3600
# After a failure, how long a trainer that is not yet saving gets to start its last save.
_GRACE_SECONDS = 10
_STACK_DEPTH = 12
# A closed terminal, and the warnings that batch schedulers give of a time limit.
_ENDING_SIGNALS = [
  getattr(signal, name)
  for name in ('SIGHUP', 'SIGUSR1', 'SIGUSR2', 'SIGXCPU')
  if hasattr(signal, name)
]
# A look at the jobs that comes this late means that the whole process was paused.
_PAUSE_SECONDS = 2.0


class _Running(threading.Thread):
  def __init__(self, name: str, job: Job, monitor: monitor_lib.Monitor) -> None:
    super().__init__(name=name, daemon=True)
    self._job, self.monitor = job, monitor
    self.error: BaseException | None = None
    self.paused: list[tuple[float, float]] = []  # When each pause ended, and its length.

  def run(self) -> None:
    try:
      self._job(self.monitor)
    except BaseException as error:
      self.error = error


class Supervisor:
  """Belongs to the main thread, which stays free of TensorFlow calls and so sees every signal."""

  def __init__(self) -> None:
    self._start = time.monotonic()
    self._stop = threading.Event()
    self._signalled = False
    self._jobs: list[_Running] = []
    self._stderr = os.dup(2)  # The real one: TensorFlow's import runs with stderr held back.
    for number in (signal.SIGINT, signal.SIGTERM):
      signal.signal(number, self._OnSignal)
    for number in _ENDING_SIGNALS:
      if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has asked for one to be ignored.
        signal.signal(number, self._OnSignal)

  def Run(self, jobs: Mapping[str, Job], stall_seconds: float) -> None:
    """Returns when all jobs have ended well. The first that fails ends the others."""
    self._jobs = [
      _Running(name, job, monitor_lib.Monitor(self._stop, self._start))
      for name, job in jobs.items()
    ]
    for job in self._jobs:
      job.start()
    try:
      self._Watch(stall_seconds)
    except BaseException:
      self._stop.set()
      self._AwaitSaves(stall_seconds)
      raise
    finally:
      for job in self._jobs:
        for action in job.monitor.on_abandon if job.is_alive() else []:
          action()

  def _OnSignal(self, *unused: Any) -> None:
    if not self._jobs:
      with contextlib.suppress(OSError):
        os.write(self._stderr, monitor_lib.STOPPED.encode() + b'\n')
      os._exit(errors.Interrupted.status)
    self._signalled = True  # Not the event: its lock may be held by the code that was interrupted.

  def _Watch(self, stall_seconds: float) -> None:
    looked = time.monotonic()
    while True:
      alive = [job for job in self._jobs if job.is_alive()]
      ends = [job.error for job in self._jobs if job.error]
      if failures := [error for error in ends if not isinstance(error, errors.Interrupted)]:
        raise failures[0]
      if not (alive or ends):
        return
      if self._signalled:
        self._stop.set()
      if (ends or self._signalled) and not any(job.monitor.has_work_to_save for job in alive):
        trained = (job.error for job in self._jobs if job.monitor.has_work_to_save and job.error)
        raise next(trained, errors.Interrupted(monitor_lib.STOPPED))
      for job in alive:
        for probe in job.monitor.probes:
          probe()
      if (now := time.monotonic()) - looked > _PAUSE_SECONDS:
        for job in alive:
          job.paused.append((now, now - looked))
      looked = now
      for job in alive:
        _RaiseIfStalled(job, stall_seconds, now)
      if alive:
        alive[0].join(_POLL_SECONDS)

  def _AwaitSaves(self, stall_seconds: float) -> None:
    give_up = time.monotonic() + _GRACE_SECONDS
    for job in self._jobs:
      while job.is_alive() and job.monitor.has_work_to_save:
        phase, since = job.monitor.current
        if time.monotonic() > (since + stall_seconds if phase is Phase.SAVE else give_up):
          break
        job.join(_POLL_SECONDS)


def _RaiseIfStalled(job: _Running, seconds: float, now: float) -> None:
  phase, since = job.monitor.current
  since = max(since, progress.LastBeat())
  since += sum(length for end, length in job.paused if end > since)
  if phase in (Phase.START, Phase.COMPILE):
    seconds = max(seconds, _START_SECONDS)
  if phase is Phase.IDLE or now - since <= seconds:
    return
  frames = sys._current_frames()
  stacks = [
    f'Thread {thread.name}:\n' + ''.join(traceback.format_stack(frame, _STACK_DEPTH))
    for thread in threading.enumerate()
    if (frame := frames.get(thread.ident or 0)) and thread is not threading.current_thread()
  ]
  raise errors.CikloError(
    f"{job.name} has stalled: {seconds:g} s without progress in the phase '{phase.value}' "
    f'(--stall_timeout_seconds).\n{"".join(stacks).rstrip()}'
  )
