"""Has TensorFlow turn a call's loops into one StableHLO function of flat arguments."""

from collections.abc import Sequence
import dataclasses
import inspect
import os
import re
import sys
from typing import Any, NamedTuple, NoReturn

import tensorflow as tf

from ciklo.executors.base import cache
from ciklo.executors.base import executables
from ciklo.executors.base import graph_ops
from ciklo.executors.engine import choice
from ciklo.executors.engine import protocol
from ciklo.executors.pjrt import cutting
from ciklo.executors.tracing import loop
from ciklo.executors.tracing import stacks


class Stretch(NamedTuple):
  """One loop: its segment, its step as cut, and the specs of one step's feed."""

  segment: protocol.Segment
  cut: cutting.Cut
  feed: Sequence[tf.TensorSpec]


@dataclasses.dataclass(frozen=True)
class Function:
  """A call as a pure function.

  Its arguments are the values of `written` and of `read`, a [loops, 2] array with the number of
  steps and the first row of each loop, and each loop's stacks. It returns the values of `written`,
  and for each loop the totals and the stacks of `Cut.sent`.
  """

  name: str
  stretches: Sequence[Stretch]
  sum_dtype: tf.DType

  @property
  def written(self) -> list[tf.Variable]:
    """The variables that some loop changes."""
    return list({v.ref(): v for x in self.stretches for v in x.cut.step.writes}.values())

  @property
  def read(self) -> list[tf.Variable]:
    """The others that some loop uses."""
    written = {v.ref() for v in self.written}
    used = {v.ref(): v for x in self.stretches for v in x.cut.step.reads}
    return [v for ref, v in used.items() if ref not in written]

  def Specs(self) -> list[tf.TensorSpec]:
    """Returns those of the arguments."""
    specs = [tf.TensorSpec(v.shape, v.dtype) for v in self.written + self.read]
    specs.append(tf.TensorSpec([len(self.stretches), 2], tf.int32))
    for one in self.stretches:
      specs += [tf.TensorSpec([one.segment.capacity, *x.shape], x.dtype) for x in one.feed]
    return specs

  def Text(self) -> str:
    """Returns the StableHLO, from the cache if that has it."""
    key = self._Key()
    if stored := cache.Read(key):
      return stored.decode()
    function = tf.function(self._Build, jit_compile=True, autograph=False)
    with tf.__internal__.eager_context.eager_mode():
      for one in self.stretches:
        one.cut.device.Register()
      lower = function.experimental_get_compiler_ir(*self.Specs())
      try:
        text = lower(stage='stablehlo')
      except (tf.errors.OpError, ValueError) as error:
        self.Refuse(str(error))
    cache.Write(key, text.encode())
    return text

  def Refuse(self, message: str) -> NoReturn:
    """Raises the error for a compiler's message, with the op and the layer where they are known."""
    nodes = re.findall(r'(?:\{\{node |\[\[)([\w./>-]+)', message)
    lacking = re.search(r'unsupported operations.*? on XLA_\w+: (\w+)', message, re.DOTALL)
    all_steps = [one.segment.step for one in self.stretches]
    for step in all_steps:
      if lacking and (names := graph_ops.NamesOf(step.function, lacking[1])):
        cutting.Refuse(step, f'it lacks {lacking[1]} in this form', nodes[:1] + names)
    for step in all_steps:
      for kind in sorted(step.op_types & graph_ops.SHAPED_BY_DATA):
        names = graph_ops.NamesOf(step.function, kind)
        cutting.Refuse(step, f'the shape of {kind} depends on the data', names)
    cause = re.sub(r'\{\{\w+ [^}]*\}\}', '', message).strip().partition('\n')[0][:300].rstrip('. ')
    if nodes:
      cutting.Refuse(all_steps[0], cause, nodes)
    raise choice.NeedsSession(f'XLA cannot run {self.name}: {cause}. Use --engine=session.')

  def _Build(self, *arguments: tf.Tensor) -> list[tf.Tensor]:
    remaining = iter(arguments)
    state = _Carried({v.ref(): next(remaining) for v in self.written + self.read})
    spans, results = next(remaining), []
    for i, (segment, cut, feed) in enumerate(self.stretches):
      fed = [next(remaining) for _ in feed]
      port = stacks.StagedPort([fed], cut.sent, segment.capacity, spans[i, 1])
      seats, options = [loop.Seat(0, 0, '')], (self.sum_dtype, segment.fresh, segment.parts)
      totals, [sent], held = loop.LoopOver(
        state, cut.step, cut.Run, spans[i, 0], seats, port, *options
      )
      state.values.update(zip(state.places, held, strict=True))
      results += [*totals, *sent]
    return [state.values[v.ref()] for v in self.written] + results

  def _Key(self) -> str:
    places = {v.ref(): i for i, v in enumerate(self.written + self.read)}
    parts: list[Any] = [self.Specs(), self.sum_dtype]
    for segment, cut, _ in self.stretches:
      step = cut.step
      parts += [cut.device.graph_def.SerializeToString(deterministic=True), cut.device.ends]
      parts += [[places[v.ref()] for v in some] for some in (step.reads, step.writes)]
      parts += [[places[v.ref()] for v in step.per_replica], segment[1:], cut.sent]
    code = map(inspect.getsource, (sys.modules[__name__], cutting, loop, stacks))
    settings = [executables.UsersFlags(), os.environ.get('XLA_FLAGS')]
    settings.append(tf.config.experimental.tensor_float_32_execution_enabled())
    return cache.Key('lowered', *parts, *code, settings, tf.__version__, tf.version.GIT_VERSION)


class _Carried:
  """A `loop.State` whose values are tensors."""

  def __init__(self, values: dict[Any, tf.Tensor]) -> None:
    self.values, self.places = values, dict[Any, int]()

  def Start(self, written: Sequence[tf.Variable]) -> list[tf.Tensor]:
    self.places = {v.ref(): i for i, v in enumerate(written)}
    return [self.values[ref] for ref in self.places]

  def Read(self, seat: loop.Seat, variable: tf.Variable, held: Any) -> tf.Tensor:
    ref = variable.ref()
    return held[self.places[ref]] if ref in self.places else tf.identity(self.values[ref])

  def Write(
    self, seat: loop.Seat, written: Sequence[tf.Variable], values: list[tf.Tensor], held: Any
  ) -> tuple[Any, list]:
    return [tf.ensure_shape(x, v.shape) for v, x in zip(written, values, strict=True)], []
