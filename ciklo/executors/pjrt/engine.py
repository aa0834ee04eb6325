"""A job's variables and programs on some of PJRT's devices."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
import contextlib
import dataclasses
import logging
from typing import Any

import jax
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base import target
from ciklo.core.state import as_eager
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import choice
from ciklo.executors.engine import options as options_lib
from ciklo.executors.engine import protocol
from ciklo.executors.pjrt import calls
from ciklo.executors.pjrt import devices as devices_lib
from ciklo.executors.pjrt import grid as grid_lib
from ciklo.executors.pjrt import host_session
from ciklo.executors.pjrt import machine
from ciklo.executors.pjrt import state
from ciklo.executors.pjrt.hosts import follower
from ciklo.executors.pjrt.hosts import leader

log = logging.getLogger('ciklo')


class Engine:
  """A `protocol.Engine`, whose docstrings hold here.

  A step takes the global batch, as that of a lone replica, and XLA shares it among the devices.
  """

  name = choice.PJRT
  num_replicas = 1
  stages_batches = True
  runs_any_shape = False

  def __init__(
    self,
    devices: devices_lib.Devices,
    options: options_lib.Options,
    monitor: monitor_lib.Monitor,
    seed: int,
    logdir: str = '',
  ) -> None:
    if (
      options.form not in (None, options_lib.LoopForm.XLA)
      or options.feed is options_lib.Feed.INFEED
    ):
      raise errors.UserError('the engine pjrt has the loop form xla and the staged feed alone.')
    self._devices, self.monitor, self.joined = devices, monitor, devices.mesh.replicas
    grid = grid_lib.Grid(devices.all, devices.mesh)
    self.hosts = len(grid.hosts)
    graph = tf.Graph()
    graph.seed = seed
    self.store = variables.Store(graph)
    self.machine = (
      leader.Leader(grid, devices.party, monitor)
      if devices.party and devices.party.leads
      else machine.Machine(grid, caches=devices.present)
    )
    self.state = state.State(self.store, self.machine.shards, devices.mesh)
    self.target = target.Target(devices.kind, mesh=devices.mesh, takes_marks=True)
    self.sum_dtype = tf.float32 if devices.kind == 'TPU' else tf.float64
    self._cluster = cluster_factory.Cluster(
      False, self.joined, devices.kind, logdir, add_summary=True, joined=self.joined
    )
    self._session = host_session.HostSession(self.store, self.state)
    self._warned = False

  def Describe(self) -> str:
    return self._devices.Describe()

  def Chip(self) -> str:
    return 'CPU' if self._devices.kind == 'CPU' else self._devices.all[0].device_kind

  @contextlib.contextmanager
  def Mode(self, do_eval: bool) -> Iterator[cluster_factory.Cluster]:
    with dataclasses.replace(self._cluster, do_eval=do_eval) as cluster, self.target.Scope():
      yield cluster

  @contextlib.contextmanager
  def Building(self, do_eval: bool = False) -> Iterator[None]:
    with self.store.graph.as_default(), self.store.Scope(), self.Mode(do_eval), as_eager.Scope():
      yield

  def Replicas(self, index: tf.Tensor) -> step_context.Replicas:
    return step_context.Replicas()

  def AllowVaryingShapes(self, subject: str) -> None:
    if not self._warned:
      log.warning(
        f'{subject} vary in shape, and XLA compiles a step for each shape. Pad them to one, or use '
        '--engine=session.'
      )
    self._warned = True

  def Plan(self, name: str, segments: Sequence[protocol.Segment]) -> calls.Call:
    return calls.Call(self, name, segments)

  def ShareInput(self, start: protocol.InputStart) -> protocol.Share | None:
    return self.machine.ShareInput(start) if isinstance(self.machine, leader.Leader) else None

  def Follow(self, open_rows: protocol.OpenRows) -> None:
    """Works for the leading host."""
    assert self._devices.party
    follower.Follow(self.machine, self._devices.party, self.monitor, open_rows)

  def HostFunction(
    self, fn: Callable[[tf.Tensor], tf.Tensor], spec: tf.TensorSpec
  ) -> Callable[[Any], Any]:
    with self.Building():
      argument = tf.compat.v1.placeholder(spec.dtype, spec.shape)
      result = fn(argument)
    return lambda value: self._session.run(result, {argument: value})

  def StartFrom(self, first_values: Callable[[], protocol.Values]) -> None:
    self.state.first_values = first_values

  def Initialize(self) -> None:
    self.state.Start()

  def Read(self, names: Sequence[str] | None = None) -> protocol.Values:
    return self.state.Read(names)

  def View(self, names: Sequence[str]) -> dict[str, Any]:
    return self.state.View(names)

  def WithNan(self, names: Sequence[str]) -> list[str]:
    return self.state.WithNan(names)

  def Write(self, values: Mapping[str, Any]) -> None:
    self.state.Write(values)

  def Clear(self, per_replica: Sequence[tf.Variable]) -> None:
    self.state.Clear(per_replica)

  def Store(self, stem: str, without: Collection[str] = ()) -> bundle_writing.Finish:
    return self.state.Store(stem, without)

  def StoreNow(self, stem: str, names: Sequence[str]) -> list[str]:
    return self.state.StoreNow(stem, names)

  def Session(self) -> host_session.HostSession:
    return self._session

  def Profiling(self, folder: str) -> contextlib.AbstractContextManager[None]:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level, options.host_tracer_level = 0, 3
    return jax.profiler.trace(folder, profiler_options=options)

  @contextlib.contextmanager
  def Explained(self) -> Iterator[None]:
    try:
      yield
    except jax.errors.JaxRuntimeError as error:
      if self._devices.party:
        self._devices.party.RaiseIfLost(patience=3)  # That is what breaks off a collective.
      cause = calls.Cause(error)
      if 'RESOURCE_EXHAUSTED' in cause:
        raise errors.UserError(f'a device is out of memory. {calls.WAY_OUT} {cause}') from None
      raise errors.CikloError(f'the devices have failed: {cause}') from None

  def Close(self) -> None:
    self._session.close()
    self.machine.Close()
