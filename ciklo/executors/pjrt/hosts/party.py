"""The hosts of one run, once they have met: how they stop together, and notice a lost one."""

from collections.abc import Sequence
import queue
import time
from typing import Any

import jax

from ciklo.core.base import errors
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.pjrt.hosts import link as link_lib

STOP = 'stop'  # To the leader: this host has had a signal.
END = 'end'  # Either way: this host's command ends, with a status and a message.
STORED = 'stored'  # To the leader, with the files' stem: this host has written its shards.
URGENT = (STOP, END, STORED)
_POLL_SECONDS = 0.05
_FAREWELL_SECONDS = 5.0  # How long the leader waits for the others after an error,
_LAST_SECONDS = 60.0  # and after a run that has ended well.


class Relayed(errors.CikloError):
  """The way in which another host has ended the run."""


class Party:
  """The leader has a link to each other host, and each of those has one to the leader.

  Used as a scope, it tells the others how this host's command ends.

  Attributes:
    size: the number of hosts.
    leads: whether this one is the leader.
    links: this one's links.
    processes: for the leader, JAX's `process_index` at the far end of each.
  """

  def __init__(self, size: int, leads: bool, links: Sequence[link_lib.Link]) -> None:
    self.size, self.leads, self.links = size, leads, links
    self.processes: list[int] = []
    self._asked_to_stop = False

  def __enter__(self) -> 'Party':
    return self

  def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
    if error is None:
      if self.leads:
        self.Tell(link_lib.Message(END, {'status': 0}))
        self._Outlast(_LAST_SECONDS)
      jax.distributed.shutdown()
      for link in self.links:
        link.Close()
    else:
      self.Leave(error)

  def Leave(self, error: BaseException) -> None:
    """Passes on an error."""
    known = isinstance(error, errors.CikloError)
    text = str(error) if known else f'{type(error).__name__}: {error}'
    fields = {'status': getattr(error, 'status', 1) if known else 1, 'text': text}
    if self.leads or not isinstance(error, Relayed):
      self.Tell(link_lib.Message(END, fields | {'relayed': isinstance(error, Relayed)}))
    self._Outlast(_FAREWELL_SECONDS * self.leads)

  def _Outlast(self, seconds: float) -> None:
    """Waits for the others to go. JAX aborts a host that finds the leader gone."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not all(link.lost for link in self.links):
      time.sleep(_POLL_SECONDS)

  def Tell(self, message: link_lib.Message) -> None:
    """Sends a message over each link."""
    for link in self.links:
      link.Send(message)

  def Await(self, link: link_lib.Link) -> link_lib.Message | None:
    """Returns a link's next message, or None once the leader has ended well."""
    while True:
      ended = END in link.urgent  # First, since it comes after all others.
      self.RaiseIfLost()
      try:
        return link.inbox.get(timeout=_POLL_SECONDS)
      except queue.Empty:
        if ended:
          return None

  def AwaitUrgent(self, link: link_lib.Link, kind: str) -> link_lib.Message:
    """Takes an urgent message, once it is there. Any thread may."""
    while kind not in link.urgent:
      self.RaiseIfLost()
      time.sleep(_POLL_SECONDS)
    return link.urgent.pop(kind)

  def BePatient(self, patient: bool) -> None:
    """Says whether the hosts are starting, and may be silent."""
    for link in self.links:
      link.patient = patient

  def Watch(self, monitor: monitor_lib.Monitor) -> None:
    """Has a job end with a lost host, and the leader's stop on a signal to any."""

    def Probe() -> None:
      self.RaiseIfLost()
      if any(STOP in link.urgent for link in self.links):
        monitor.stop.set()
        if not monitor.has_work_to_save:
          monitor.RaiseIfStopped()
      if not self.leads and monitor.stop.is_set() and not self._asked_to_stop:
        self._asked_to_stop = True
        self.Tell(link_lib.Message(STOP, {}))

    monitor.probes.append(Probe)

  def RaiseIfLost(self, patience: float = 0) -> None:
    """Raises if another host has failed or is gone, or does so within `patience` seconds."""
    deadline = time.monotonic() + patience
    while True:
      lost = [link for link in self.links if link.lost]
      for link in self.links:
        if (end := link.urgent.get(END)) and end.fields['status']:
          raise _Retold(link.peer, **end.fields)
      for link in (x for x in lost if END not in x.urgent):
        raise Relayed(f'{link.peer} is lost: {link.lost}. The same commands continue the run.')
      if time.monotonic() >= deadline:
        return
      time.sleep(_POLL_SECONDS)


def _Retold(peer: str, status: int, text: str, relayed: bool) -> errors.CikloError:
  if status == errors.Interrupted.status:
    return errors.Interrupted(text)
  error = Relayed(text if relayed else f'{peer} has failed: {text}')
  error.status = status
  return error
