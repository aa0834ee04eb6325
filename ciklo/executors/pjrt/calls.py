"""One call of a compiled program: its loops, each starting when the one before has ended."""

from collections.abc import Callable, Sequence
import dataclasses
import itertools
import logging
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.executors.base import monitor
from ciklo.executors.engine import protocol
from ciklo.executors.pjrt import compiling
from ciklo.executors.pjrt import cutting
from ciklo.executors.pjrt import host_session
from ciklo.executors.pjrt import lowering
from ciklo.executors.pjrt import machine as machine_lib
from ciklo.executors.pjrt import state as state_lib
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import loop

log = logging.getLogger('ciklo')

_LARGE_DRAW = 1 << 20
WAY_OUT = 'Cut the weights with --mesh, set remat, or make the batch or the model smaller.'
_numbers = itertools.count()


class _Engine(Protocol):
  """The parts of an `engine.Engine` that a call uses."""

  machine: machine_lib.Machine
  monitor: monitor.Monitor
  state: state_lib.State
  sum_dtype: tf.DType

  def Session(self) -> host_session.HostSession: ...


def Cause(error: Exception) -> str:
  """Returns the start of one of XLA's messages."""
  return str(error).strip().partition('\n')[0][:300]


class Loaded(NamedTuple):
  """A call as compiled for batches of one shape: its name on the machine, and its state."""

  name: str
  state: list[str]
  written: int


class Call:
  """A `protocol.Call`, whose docstrings hold here.

  Attributes:
    varies: whether its batches vary in shape, so that it has a program for each.
  """

  def __init__(self, engine: _Engine, name: str, segments: Sequence[protocol.Segment]) -> None:
    self.name, self.segments, self._engine = name, segments, engine
    self.varies = not all(x.shape.is_fully_defined() for one in segments for x in one.step.feed)
    self._cuts: list[cutting.Cut] = []
    self._finishers: dict[int, Callable[[list[np.ndarray]], list[Any]]] = {}
    self._programs: dict[Any, Loaded] = {}

  def Compile(self) -> None:
    self._Cuts() if self.varies else self.Program()

  def Describe(self) -> list[str]:
    return [
      f'Loop of {cut.step.name}: xla'
      + (', compiled for each shape' if self.varies else '')
      + (', with its strings made on the host.' if cut.host else '.')
      for cut in self._Cuts()
    ]

  def Stage(self, stack: batches.Batches, segment: int = 0) -> batches.Batches:
    machine, capacity = self._engine.machine, self.segments[segment].capacity
    if len(stack) > capacity or self.varies or (len(machine.grid.hosts) > 1 and not stack.own_rows):
      return stack
    staged = machine.Stage(self._Arrays(segment, stack), capacity)
    return dataclasses.replace(stack, staged=batches.Staged(staged, call=self))

  def Run(self, stacks: Sequence[batches.Batches | None]) -> list[protocol.Result]:
    feeds = [self._Feed(i, stack) for i, stack in enumerate(stacks)]
    shapes = tuple(tuple(x.shape[1:] for x in f.stacks or ()) for f in feeds if self.varies)
    program = self.Program(shapes)
    self._engine.state.Start()
    counted = [(len(x.step.feed), feed) for x, feed in zip(self.segments, feeds, strict=True)]
    arrays, results = iter(self._engine.machine.Run(*program, counted)), []
    for cut, feed in zip(self._cuts, feeds, strict=True):
      totals = loop.Totals(np.array(next(arrays)), cut.OwnFailures(np.array(next(arrays))))
      sent = [np.array(np.asarray(next(arrays))[: feed.steps]) for _ in cut.sent]
      results.append(protocol.Result(totals, [self._Outputs(cut, sent, feed.steps)]))
    return results

  def Program(self, shapes: Any = ()) -> Loaded:
    """Returns the program; if batches vary, that for these shapes of each loop's feed."""
    if shapes not in self._programs:
      with self._engine.monitor.In(monitor.Phase.COMPILE):
        self._programs[shapes] = self._Load(shapes)
    return self._programs[shapes]

  def _Load(self, shapes: Any) -> Loaded:
    engine, stretches = self._engine, []
    for i, (segment, cut) in enumerate(zip(self.segments, self._Cuts(), strict=True)):
      feed = segment.step.feed
      if shapes:
        feed = [tf.TensorSpec(shape, x.dtype) for shape, x in zip(shapes[i], feed, strict=True)]
      stretches.append(lowering.Stretch(segment, cut, feed))
    function = lowering.Function(self.name, stretches, engine.sum_dtype)
    state, written = function.written + function.read, len(function.written)
    fed = (engine.machine.grid.FeedLayout(x.shape.rank) for x in function.Specs()[len(state) + 1 :])
    layouts = (*map(engine.state.LayoutOf, state), (), *fed)
    program = Loaded(f'{self.name} {next(_numbers)}', [*map(engine.state.NameOf, state)], written)
    text = function.Text()
    if engine.machine.grid.mesh.size > 1 and (drawn := compiling.LargestDraw(text)) >= _LARGE_DRAW:
      log.warning(
        f'in {self.name}, each device draws all {drawn:,} values of a tf.random op. Of those of '
        'py_utils.StatelessUniform and StatelessNormal, it draws only its own.'
      )
    try:
      engine.machine.Load(program.name, compiling.Source(text, layouts, written))
    except compiling.CompileError as error:
      if 'RESOURCE_EXHAUSTED' not in str(error):
        function.Refuse(str(error))
      raise errors.UserError(f'{self.name} does not fit. {WAY_OUT} {Cause(error)}') from None
    return program

  def _Cuts(self) -> list[cutting.Cut]:
    if not self._cuts:
      steps = {id(x.step): x.step for x in self.segments}
      cuts = {key: cutting.Of(x, self._engine.Session().Evaluate) for key, x in steps.items()}
      self._cuts = [cuts[id(x.step)] for x in self.segments]
    return self._cuts

  def _Arrays(self, segment: int, stack: batches.Batches) -> list[np.ndarray]:
    step = self.segments[segment].step
    pairs = zip(step.FeedArrays(stack), step.feed, strict=True)
    return [np.asarray(x[:, 0], spec.dtype.as_numpy_dtype) for x, spec in pairs]

  def _Feed(self, segment: int, stack: batches.Batches | None) -> machine_lib.Feed:
    if not stack:
      return machine_lib.Feed()
    if (staged := stack.staged) and staged.call is self:
      return machine_lib.Feed(len(stack), staged.arrays, staged.first, stack.own_rows)
    return machine_lib.Feed(len(stack), self._Arrays(segment, stack))

  def _Outputs(self, cut: cutting.Cut, sent: list[np.ndarray], steps: int) -> list[np.ndarray]:
    if cut.host is None:
      return sent
    if id(cut) not in self._finishers:
      session = self._engine.Session()
      with session.graph.as_default():
        given = [tf.compat.v1.placeholder(x.dtype, x.shape) for x in cut.sent]
        ends = cut.host.Call(given + cut.outside)
      self._finishers[id(cut)] = lambda xs: session.run(ends, dict(zip(given, xs, strict=True)))
    rows = [self._finishers[id(cut)]([x[i] for x in sent]) for i in range(steps)]
    return [
      np.array([row[i] for row in rows], spec.dtype.as_numpy_dtype)
      for i, spec in enumerate(cut.step.output_specs)
    ]
