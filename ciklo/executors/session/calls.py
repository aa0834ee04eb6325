"""One session call: one or more loops, each starting when the one before has ended."""

from collections.abc import Sequence
import contextlib
import dataclasses
import logging
from typing import Any, Protocol, TypeAlias

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.tensors import islands
from ciklo.executors.base import executables
from ciklo.executors.base import graph_ops
from ciklo.executors.base import memory
from ciklo.executors.base import monitor
from ciklo.executors.engine import protocol
from ciklo.executors.session import feeds
from ciklo.executors.session import loop_form
from ciklo.executors.session import sessions
from ciklo.executors.session import state as state_lib
from ciklo.executors.session.devices import device as device_lib
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import loop
from ciklo.executors.tracing import steps

log = logging.getLogger('ciklo')
LoopForm: TypeAlias = loop_form.LoopForm
Segment: TypeAlias = protocol.Segment
Result: TypeAlias = protocol.Result

# The last comes from builds without XLA for the CPU, such as tensorflow-tpu.
_COMPILE_ERRORS = (
  tf.errors.InvalidArgumentError,
  tf.errors.UnimplementedError,
  tf.errors.NotFoundError,
)


class _Runtime(Protocol):
  """The parts of a `runtime.Runtime` that a call uses."""

  device: device_lib.Device
  feed: feeds.Feed
  form: LoopForm | None
  graph: tf.Graph
  monitor: monitor.Monitor
  state: state_lib.State

  def Building(self) -> contextlib.AbstractContextManager[None]: ...

  def Session(self) -> sessions.Session: ...


@dataclasses.dataclass
class _Wiring:
  """The graph's side of a segment."""

  step: steps.Step
  fresh: bool
  parts: loop.Parts | None
  form: LoopForm
  fixed_length: int | None
  count: tf.Tensor
  stacks: list[list[tf.Tensor]]
  channels: tuple[feeds.Channel, feeds.Channel] | None


class Call:
  """Builds its loops into the runtime's graph, and runs them on stacks of batches.

  Attributes:
    name: names it in messages.
    choices: for each segment, the loop's form and the reason for it.
  """

  def __init__(self, runtime: _Runtime, name: str, segments: Sequence[Segment]) -> None:
    self.name, self.segments, self._runtime = name, segments, runtime
    self.choices = [
      loop_form.Choose(segment.step, runtime.device, runtime.feed, runtime.form)
      for segment in segments
    ]
    self._compiled = False
    self._Build()

  def Compile(self) -> None:
    """Runs no steps, so that a program that cannot run fails before any data is fed."""
    if self._compiled:
      return
    runtime = self._runtime
    with runtime.monitor.In(monitor.Phase.COMPILE):
      runtime.state.Start()
      try:
        with self._Cached():
          self._Run([None] * len(self.segments))
      except _COMPILE_ERRORS as error:
        if all(form is LoopForm.GRAPH for form, _ in self.choices):
          raise
        if runtime.form or runtime.device.kind == 'TPU':
          raise errors.UserError(
            f'XLA cannot compile {self.name}: {graph_ops.Cause(error)}'
          ) from None
        log.warning('XLA cannot compile %s, so it runs uncompiled.', self.name)
        self.choices = [(LoopForm.GRAPH, 'XLA cannot compile it')] * len(self.segments)
        self._Build()
        self._Run([None] * len(self.segments))
    memory.GiveBack()
    self._compiled = True

  def Describe(self) -> list[str]:
    """Says which form each loop has, and why."""
    return [
      f'Loop of {segment.step.name}: {form.value} ({reason}).'
      for segment, (form, reason) in zip(self.segments, self.choices, strict=True)
    ]

  def GraphDef(self) -> Any:
    """Returns the part of the graph that the call runs."""
    ends = [getattr(x, 'op', x).name for x in tf.nest.flatten(self._fetches)]
    return tf.compat.v1.graph_util.extract_sub_graph(self._runtime.graph.as_graph_def(), ends)

  def Stage(self, stack: batches.Batches, segment: int = 0) -> batches.Batches:
    """Returns `stack`: a session copies what it is fed."""
    return stack

  def Run(self, stacks: Sequence[batches.Batches | None]) -> list[Result]:
    """Runs each loop over its stack; None runs it for no steps."""
    self.Compile()
    self._runtime.state.Start()
    return self._Run(stacks)

  def _Cached(self) -> contextlib.AbstractContextManager[None]:
    def Program() -> list[object]:
      graphs = (x.step.function.graph.as_graph_def() for x in self.segments)
      parts = [graph.SerializeToString(deterministic=True) for graph in graphs]
      return [*parts, [x[1:] for x in self.segments], tf.__version__, tf.version.GIT_VERSION]

    device, forms = self._runtime.device, [form for form, _ in self.choices]
    here = device.kind == 'CPU' and not device.target and LoopForm.XLA in forms
    return executables.Kept(Program) if here else contextlib.nullcontext()

  def _Run(self, stacks: Sequence[batches.Batches | None]) -> list[Result]:
    feed: dict[tf.Tensor, Any] = {}
    for wiring, stack in zip(self._wirings, stacks, strict=True):
      feed[wiring.count] = len(stack or [])
      arrays = wiring.step.FeedArrays(stack) if stack else None
      for replica, placeholders in enumerate(wiring.stacks):
        for i, placeholder in enumerate(placeholders):
          array = arrays[i][:, replica] if arrays else None
          feed[placeholder] = _Filled(array, wiring.step.feed[i], wiring.fixed_length)
    totals, outputs, _ = self._runtime.Session().run(self._fetches, feed)
    return [
      Result(total, [[x[: len(stack or [])] for x in replica] for replica in output])
      for total, output, stack in zip(totals, outputs, stacks, strict=True)
    ]

  def _Build(self) -> None:
    device = self._runtime.device
    self._runtime.state.MakeArrays()  # Not within the loop, which on a TPU is a graph apart.
    with self._runtime.Building(), tf.name_scope(self.name.replace(' ', '_')):
      forms = [form for form, _ in self.choices]
      self._wirings = list(map(self._Wire, self.segments, forms))
      staged = [
        [[] if wiring.channels else wiring.stacks[replica] for wiring in self._wirings]
        for replica in range(device.num_replicas)
      ]
      counts = [wiring.count for wiring in self._wirings]
      own = {v.ref(): v for wiring in self._wirings for v in wiring.step.per_replica}
      totals, by_replica, done = device.Replicate(
        self._Chain, counts, staged, self._runtime.state.Mirror, list(own.values())
      )
      outputs: list[Any] = [list(segment) for segment in zip(*by_replica, strict=True)]
      hosts = feeds.HostLoops(device.hosts)
      for i, wiring in enumerate(self._wirings):
        if wiring.channels:
          hosts.Send(wiring.channels[0], wiring.count, wiring.stacks)
          if specs := wiring.step.output_specs:
            outputs[i] = hosts.Receive(wiring.channels[1], wiring.count, specs)
      self._fetches = totals, outputs, tf.group(done, hosts.ends)

  def _Wire(self, segment: Segment, form: LoopForm) -> _Wiring:
    device, step = self._runtime.device, segment.step
    staged = self._runtime.feed is feeds.Feed.STAGED
    length = segment.capacity if staged and form is LoopForm.XLA else None
    stacks = [
      [tf.compat.v1.placeholder(spec.dtype, [length, *spec.shape]) for spec in step.feed]
      for _ in range(device.num_replicas)
    ]
    channels = None if staged else (device.Infeed(step.feed), device.Outfeed(step.output_specs))
    count = tf.compat.v1.placeholder(tf.int32, [])
    return _Wiring(step, segment.fresh, segment.parts, form, length, count, stacks, channels)

  def _Chain(
    self, seats: Sequence[loop.Seat], counts: list[tf.Tensor], staged: list[Any]
  ) -> tuple[list[loop.Totals], list[Any]]:
    """The device's program. `staged` and the outputs are by seat, then by segment."""
    totals: list[loop.Totals] = []
    outputs = []
    for i, (wiring, count) in enumerate(zip(self._wirings, counts, strict=True)):
      with tf.control_dependencies([totals[-1].sums] if totals else []):
        total, output = self._Loop(wiring, seats, tf.identity(count), [seat[i] for seat in staged])
      totals.append(total)
      outputs.append(output)
    return totals, [list(seat) for seat in zip(*outputs, strict=True)]

  def _Loop(
    self, wiring: _Wiring, seats: Sequence[loop.Seat], count: tf.Tensor, stacks: Any
  ) -> Any:
    device, step = self._runtime.device, wiring.step
    call = islands.Compiled(step.Run) if wiring.form is LoopForm.XLA_STEP else step.Run

    def Run(count: tf.Tensor, stacks: feeds.Stacks) -> Any:
      port: loop.Port
      if wiring.channels:
        port = feeds.InfeedPort(*wiring.channels, len(seats))
      else:
        port = feeds.StagedPort(stacks, step.output_specs, wiring.fixed_length)
      return loop.Loop(step, call, count, seats, port, device.sum_dtype, wiring.fresh, wiring.parts)

    if wiring.form is LoopForm.XLA and device.kind != 'TPU':
      with tf.device(seats[0].device):
        return islands.Compiled(Run)(count, stacks)
    return Run(count, stacks)


def _Filled(array: np.ndarray | None, spec: tf.TensorSpec, length: int | None) -> np.ndarray:
  """Returns `array`, or no rows, made up to `length` rows if that is fixed."""
  if array is not None and length in (None, len(array)):
    return array
  result = np.zeros([length or 0, *(size or 0 for size in spec.shape)], spec.dtype.as_numpy_dtype)
  if array is not None:
    result[: len(array)] = array
  return result
