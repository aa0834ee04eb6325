"""Turns a trainer's flags into an engine, devices and hosts.

Importing this does not import TensorFlow.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
import contextlib
import dataclasses
import importlib.metadata
import logging
import os
import sys
from typing import TYPE_CHECKING

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.executors.base import environment
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import choice
from ciklo.executors.engine import options as options_lib
from ciklo.executors.jobs import roles as roles_lib
from ciklo.executors.session.devices import cluster_spec

if TYPE_CHECKING:
  from ciklo.executors import engines
  from ciklo.executors.pjrt.hosts import party as party_lib
  from ciklo.executors.storage import logdir as logdir_lib

log = logging.getLogger('ciklo')

AUTO = 'auto'
_GAVE_WAY = 'CIKLO_PJRT_GAVE_WAY'  # Set for the process that replaces one whose step did not lower.
_SAME_ON_ALL_HOSTS = ('ciklo', 'jax', 'jaxlib', 'numpy')


@dataclasses.dataclass(frozen=True)
class Request:
  """A process's roles, and the flags that say where they run, by their names."""

  roles: Sequence[roles_lib.Role]
  cluster: cluster_spec.ClusterSpec | None
  engine: str | None
  run_locally: str | None
  num_replicas: int | None
  worker_gpus: int | None
  tpu: str
  cluster_spec: str
  loop_form: str | None
  feed: str | None
  coordinator: str
  num_hosts: int | None
  task: int | None
  worker_timeout_seconds: float
  mesh: str | None = None

  @property
  def trains(self) -> bool:
    return any(role.trains for role in self.roles)

  @property
  def serves(self) -> bool:
    return self.roles[0].kind is roles_lib.Kind.WORKER

  @property
  def on_tpu(self) -> bool:
    named = any(role.text == 'executor_tpu' for role in self.roles)
    return bool(self.tpu) or self.run_locally == 'tpu' or named

  def Options(self) -> options_lib.Options:
    """Returns the loop's form and feed."""
    return options_lib.Options(
      options_lib.LoopForm(self.loop_form) if self.loop_form else None,
      options_lib.Feed(self.feed) if self.feed else None,
    )

  def LocalDevices(self) -> tuple[str | None, int | None]:
    """Returns the kind and the number of the CPUs or GPUs of one host, where flags give them."""
    kind = None if self.run_locally == 'tpu' else self.run_locally
    if self.worker_gpus is None:
      return kind, self.num_replicas
    implied = 'gpu' if self.worker_gpus else 'cpu'
    if kind not in (None, implied) or (self.worker_gpus and self.num_replicas):
      raise errors.UserError(
        f'--worker_gpus={self.worker_gpus} clashes with --run_locally or --num_replicas.'
      )
    return implied, self.worker_gpus or self.num_replicas

  def Wishes(self) -> choice.Wishes:
    """Returns what bears on the engine. Side jobs leave a TPU to the trainer."""
    for_session = {
      '--job=worker': self.serves,
      '--cluster_spec' if self.cluster_spec else 'TF_CONFIG': self.cluster,
      f'--tpu={self.tpu}': self.trains and self.tpu not in ('', 'local'),
      '--feed=infeed': self.feed == 'infeed',
      f'--loop_form={self.loop_form}': self.loop_form not in (None, 'xla'),
    }
    wishes = choice.Wishes(
      self.engine,
      'tpu' if self.trains and self.on_tpu else self.LocalDevices()[0],
      next((flag for flag, given in for_session.items() if given), ''),
      '--coordinator' if self.coordinator else '',
    )
    return wishes.WithMesh(None if self.mesh is None else mesh_lib.Parse(self.mesh))

  def TensorFlowHoldsTpu(self) -> bool:
    """Whether TensorFlow needs this machine's TPU. Side jobs, a pod's client and pjrt do not."""
    if self.serves or not (self.trains and self.on_tpu and self.tpu in ('', 'local')):
      return self.serves and self.on_tpu
    return choice.Choose(self.Wishes(), environment.Survey()).engine == choice.SESSION

  def Check(self) -> None:
    """Refuses flags that contradict each other."""
    self._CheckHosts()
    if self.mesh and not self.trains and len(self.roles) > 1:
      raise errors.UserError('side jobs cannot share a --mesh; start each in a process of its own.')
    choice.Asked(self.Wishes())
    given = [x for x in ('num_replicas', 'worker_gpus') if getattr(self, x) is not None]
    given += ['cluster_spec'] * bool(self.cluster_spec)
    given += ['run_locally'] * (self.run_locally not in (None, 'tpu'))
    if self.on_tpu and given and not self.serves:
      raise errors.UserError(f'--{given[0]} does not go with a TPU, whose topology is discovered.')

  def _CheckHosts(self) -> None:
    if not self.coordinator:
      if self.num_hosts is not None:
        raise errors.UserError('--num_hosts needs --coordinator=HOST:PORT, the address of host 0.')
      if self.task and not self.serves:
        raise errors.UserError(f'--task={self.task} is for --job=worker or with --coordinator.')
    elif not self.trains:
      raise errors.UserError('--coordinator joins hosts that train. Start this job without it.')
    elif self.coordinator == AUTO:
      if self.num_hosts is not None or self.task is not None:
        raise errors.UserError('--coordinator=auto finds --num_hosts and --task; leave them out.')
    else:
      cluster_spec.Addresses([self.coordinator], '--coordinator')
      if self.num_hosts is None or self.task is None:
        raise errors.UserError('--coordinator=HOST:PORT needs --num_hosts=N and --task=I.')
      if self.task >= self.num_hosts:
        raise errors.UserError(
          f'--task={self.task} is not among {self.num_hosts} hosts, which count from 0.'
        )


class Placement:
  """Where a process's roles run. Making it settles the engine, and says which it is.

  Attributes:
    leads: whether this host runs the jobs, as all but the later ones of several do.
  """

  def __init__(
    self, request: Request, logdir: logdir_lib.LogDir, mesh: mesh_lib.Mesh | None = None
  ) -> None:
    """`mesh` is the experiment's. Side jobs take it only from the flag, and without a trainer."""
    self._request, self.leads = request, True
    self._mesh = mesh if request.trains or request.mesh else None
    self._party: party_lib.Party | None = None
    wishes, facts = request.Wishes().WithMesh(self._mesh), environment.Survey()
    asks_the_run = request.trains and not choice.Asked(wishes)
    chosen = choice.Choose(wishes, facts, logdir.Engine() if asks_the_run else None)
    if os.environ.pop(_GAVE_WAY, '') and chosen.tentative:
      chosen = choice.Choice(choice.SESSION, 'pjrt cannot run this', wishes.kind)
    if chosen.engine == choice.PJRT and request.TensorFlowHoldsTpu():
      raise errors.UserError(
        'the run is on the engine pjrt, but tensorflow-tpu has taken the TPU. Add --engine=pjrt '
        'or --engine=session.'
      )
    self._choice = chosen
    log.info('Engine: %s, as %s.', chosen.engine, chosen.reason)

  @contextlib.contextmanager
  def Joined(self, terms: Mapping[str, str]) -> Iterator[None]:
    """Is the time in which jobs may run. Any other hosts have come, with the same `terms`."""
    request, kind = self._request, self._choice.kind
    if self._choice.engine == choice.SESSION:
      yield
      return
    from ciklo.executors.pjrt import devices

    assert kind
    count = request.LocalDevices()[1] if kind == 'cpu' and request.trains else None
    if self._mesh:  # With --coordinator=auto, the number of hosts is not known yet.
      count = -(-self._mesh.size // (request.num_hosts or 1))
    devices.Prepare(kind, count or 1, request.trains)
    if request.coordinator:
      self._party = self._Meet({**terms, 'the devices': f'{request.LocalDevices()[1]} {kind}'})
      self.leads = self._party.leads
    try:
      with self._party or contextlib.nullcontext():
        yield
    except choice.NeedsSession as error:
      if not self._choice.tentative:
        raise
      log.warning('%s\nThe command starts anew, with the engine session.', error)
      sys.stdout.flush()
      # Only the end of a process takes a GPU's memory back from JAX.
      os.execve(sys.executable, sys.orig_argv, {**os.environ, _GAVE_WAY: '1'})

  def OpenDevice(self, role: roles_lib.Role, monitor: monitor_lib.Monitor) -> engines.Device:
    """Training takes all the devices. Other roles take their mesh or one device, but no TPU."""
    request, kind = self._request, self._choice.kind
    local_kind, count = request.LocalDevices()
    if self._choice.engine == choice.PJRT and (role.trains or kind != 'tpu' or request.engine):
      from ciklo.executors.pjrt import devices

      assert kind
      if role.trains:
        return devices.Open(kind, count, self._party, self._mesh)
      if self._mesh and not request.trains:
        return devices.Open(kind, None, mesh=self._mesh)
      return devices.Open('cpu' if kind == 'tpu' else kind, 1)
    from ciklo.executors.session.devices import local
    from ciklo.executors.session.devices import tpu_system
    from ciklo.executors.session.devices import workers

    if not role.trains:
      return local.Open(local_kind, 1)
    seconds = request.worker_timeout_seconds
    if request.on_tpu:
      return tpu_system.Connect(request.tpu, seconds)
    if request.cluster:
      return workers.Connect(request.cluster.workers, local_kind, count, seconds, monitor)
    return local.Open(local_kind, count or (1 if self._mesh else None))

  def _Meet(self, terms: Mapping[str, str]) -> party_lib.Party:
    from ciklo.executors.pjrt.hosts import meeting

    request, place = self._request, None
    if request.coordinator != AUTO:
      assert request.num_hosts and request.task is not None
      address = cluster_spec.Split(request.coordinator.strip())
      place = meeting.Place(*address, request.num_hosts, request.task)
    found = (importlib.metadata.distributions(name=name) for name in _SAME_ON_ALL_HOSTS)
    versions = [f'{x.name} {x.version}' for some in found for x in list(some)[:1]]
    terms = {'the packages': '\n'.join(versions), **terms}
    return meeting.Meet(place, terms, request.worker_timeout_seconds)
