"""The session engine: a job's graph, variables and session on one device."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
import contextlib
import dataclasses
from typing import Any, TypeAlias

import numpy as np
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
from ciklo.executors.session import calls
from ciklo.executors.session import feeds
from ciklo.executors.session import loop_form
from ciklo.executors.session import sessions
from ciklo.executors.session import state
from ciklo.executors.session.devices import device as device_lib

Options: TypeAlias = options_lib.Options


class Runtime:
  """A `protocol.Engine`, whose docstrings hold here. The session opens on first use."""

  name = choice.SESSION
  joined = hosts = 1

  def __init__(
    self,
    device: device_lib.Device,
    options: Options,
    monitor: monitor_lib.Monitor,
    seed: int,
    logdir: str = '',
  ) -> None:
    self.device, self.monitor = device, monitor
    self.form, self.feed = options.form, options.feed or device.default_feed
    self.graph = tf.Graph()
    self.graph.seed = seed
    self.store = variables.Store(self.graph, device.variable_device)
    host = next(iter(device.hosts))
    self.state = state.State(self.store, host, self.Session, device.replica_devices)
    uncompiled = device.kind == 'CPU' and self.form in (None, loop_form.LoopForm.GRAPH)
    self._cluster = cluster_factory.Cluster(
      False, device.num_replicas, device.kind, logdir, add_summary=True, uncompiled_eval=uncompiled
    )
    self.target, self.num_replicas = target.Target(device.kind, uncompiled), device.num_replicas
    self.stages_batches = self.feed is feeds.Feed.STAGED
    self.runs_any_shape = self.stages_batches and self.form in (None, loop_form.LoopForm.GRAPH)
    self._session: sessions.Session | None = None

  def Describe(self) -> str:
    return f'{self.device.Describe()}, {self.feed.value} feed'

  def Chip(self) -> str:
    if self.device.target or self.device.kind == 'TPU':  # They belong to another process.
      return ''
    if self.device.kind == 'CPU':
      return 'CPU'
    gpus = tf.config.list_physical_devices('GPU')[: self.num_replicas]
    names = {tf.config.experimental.get_device_details(x).get('device_name', '') for x in gpus}
    return names.pop() if len(names) == 1 else ''

  @contextlib.contextmanager
  def Mode(self, do_eval: bool) -> Iterator[cluster_factory.Cluster]:
    with dataclasses.replace(self._cluster, do_eval=do_eval) as cluster, self.target.Scope():
      yield cluster

  @contextlib.contextmanager
  def Building(self, do_eval: bool = False) -> Iterator[None]:
    with self.graph.as_default(), self.store.Scope(), self.Mode(do_eval), as_eager.Scope():
      yield

  def Replicas(self, index: tf.Tensor) -> step_context.Replicas:
    return self.device.Replicas(index)

  def AllowVaryingShapes(self, subject: str) -> None:
    if not self.runs_any_shape:
      raise errors.UserError(f'{subject} vary in shape, so leave out --feed and --loop_form.')

  def Plan(self, name: str, segments: Sequence[protocol.Segment]) -> calls.Call:
    return calls.Call(self, name, segments)

  def ShareInput(self, start: protocol.InputStart) -> None:
    return None

  def HostFunction(
    self, fn: Callable[[tf.Tensor], tf.Tensor], spec: tf.TensorSpec
  ) -> Callable[[Any], Any]:
    with self.Building(), tf.device(next(iter(self.device.hosts))):
      argument = tf.compat.v1.placeholder(spec.dtype, spec.shape)
      result = fn(argument)

    def Run(value: Any) -> Any:
      self.Initialize()
      return self.Session().run(result, {argument: value})

    return Run

  def StartFrom(self, first_values: Callable[[], protocol.Values]) -> None:
    self.state.first_values = first_values

  def Initialize(self) -> None:
    self.state.Start()

  def Read(self, names: Sequence[str] | None = None) -> protocol.Values:
    return self.state.Read(names)

  def View(self, names: Sequence[str]) -> dict[str, Any]:
    return self.state.View(names)

  def WithNan(self, names: Sequence[str]) -> list[str]:
    return [name for name in names if np.isnan(self.state.Read([name])[name]).any()]

  def Write(self, values: Mapping[str, Any]) -> None:
    self.state.Write(values)

  def Clear(self, per_replica: Sequence[tf.Variable]) -> None:
    self.state.Clear(per_replica)

  def Store(self, stem: str, without: Collection[str] = ()) -> bundle_writing.Finish:
    return self.state.Store(stem, without)

  def StoreNow(self, stem: str, names: Sequence[str]) -> list[str]:
    return self.state.StoreNow(stem, names)

  def Profiling(self, folder: str) -> contextlib.AbstractContextManager[None]:
    return sessions.Profiling(folder)

  @contextlib.contextmanager
  def Explained(self) -> Iterator[None]:
    try:
      yield
    except tf.errors.OpError as error:
      if (clearer := self.device.Explain(error)) is error:
        raise
      raise clearer from None

  def Session(self) -> sessions.Session:
    if self._session is None:
      self._session = sessions.Open(self.graph, self.device.config, self.device.target)
      if tables := self.graph.get_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS):
        self._session.run(tables)
    return self._session

  def Close(self) -> None:
    if self._session is not None:
      with contextlib.suppress(tf.errors.OpError):  # A lost worker has nothing left to free.
        self._session.close()
