"""Turns a step's side effects into values.

While an executor traces a step, layers read variables from the context and hand it their state
updates, summaries and checks. The executor commits them once. Outside a step, as in a unit test,
the same calls act on the variables directly.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
import contextlib
import copy
import enum
from typing import Any

import tensorflow as tf

from ciklo.core.base import context as context_lib
from ciklo.core.base import errors
from ciklo.core.state import variables

# Outside a step, a graph's state updates are gathered in this collection.
STATE_UPDATES = 'batch_norm_updates'
_BY_LAYERS = (variables.Kind.AVERAGED, variables.Kind.PER_REPLICA)
_POOLS = {'min': tf.reduce_min, 'max': tf.reduce_max}


class Replicas:
  """The data-parallel replicas of a step, as one of them sees them. This base is a lone one."""

  count = 1
  index: tf.Tensor | int = 0

  def Sum(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Sums each tensor over the replicas. Gradients flow through it."""
    return list(tensors)

  def InOwnRow(self, x: tf.Tensor) -> tf.Tensor:
    """Returns [replicas, ...], of which `Sum` makes every replica's `x`."""
    mine = tf.reshape(tf.equal(tf.range(self.count), self.index), [-1] + [1] * x.shape.rank)
    return tf.where(mine, x[None], tf.zeros([], x.dtype))


class Effect(enum.Enum):
  """The kinds of side effect. Those in `ADDITIVE` add up; of the others, the last wins."""

  WRITE = 'write'  # By variable: its next value.
  SUMMARY = 'summary'  # By (name, position): a tensor that the host renders.
  INCREMENT = 'increment'  # By variable.
  SCALAR = 'scalar'  # By name: [value * weight, weight].
  FAILURE = 'failure'  # By message: how often a check failed.
  LOSS = 'loss'  # By name: a term of the training loss.


ADDITIVE = frozenset([Effect.INCREMENT, Effect.SCALAR, Effect.FAILURE, Effect.LOSS])
Key = tuple[Effect, Any]


class StepContext:
  """The inputs and side effects of the step that is being traced.

  Attributes:
    replicas: the replicas that run the step.
    effects: what the step has asked for so far.
    renderers: by summary name, the host function that turns its tensors into a `Summary`.
    calls: how often each source of randomness has drawn.
    gathered: the value of each `Accumulator` that the step has set.
    iterations: the indices of the enclosing `Scan`s.
    accepted: false if the step's numbers are bad, so that its averaged state is not to be kept.
  """

  def __init__(self, values: Mapping[Any, tf.Tensor], replicas: Replicas | None = None) -> None:
    """`values` holds the variables' values at the start of the step, by `variable.ref()`."""
    self._values = values
    self._graph = tf.compat.v1.get_default_graph()
    self.replicas = replicas or Replicas()
    self.effects: dict[Key, tf.Tensor] = {}
    self.renderers: dict[str, Callable[..., Any]] = {}
    self.calls = collections.Counter[str]()
    self.gathered: dict[Any, Any] = {}
    self.iterations: tuple[tf.Tensor, ...] = ()
    self.accepted: tf.Tensor | None = None
    self._settled = self._is_inner = False

  @contextlib.contextmanager
  def Scope(self) -> Iterator[StepContext]:
    """Makes this the current context of the thread."""
    with context_lib.With(step=self):
      yield self

  def Inner(self, iteration: tf.Tensor | None, effects: Mapping[Key, tf.Tensor]) -> StepContext:
    """Returns a context for the body of an inner loop or function, which starts from `effects`."""
    inner = copy.copy(self)
    inner._graph, inner._is_inner = tf.compat.v1.get_default_graph(), True
    inner.effects, inner.renderers = dict(effects), dict(self.renderers)
    if iteration is not None:
      inner.iterations = (*self.iterations, iteration)
    return inner

  @property
  def reachable(self) -> bool:
    """False inside a `tf.cond`, `tf.while_loop` or `tf.function`, which tensors cannot leave."""
    return tf.compat.v1.get_default_graph() is self._graph

  @property
  def outermost(self) -> bool:
    """Whether the step's own graph is being traced, and no inner loop or function."""
    return self.reachable and not self._is_inner

  def ValueOf(self, variable: tf.Variable) -> tf.Tensor:
    """Returns the value that `variable` had at the start of the step."""
    try:
      return self._values[variable.ref()]
    except KeyError:  # Such as a counter in an export.
      return tf.zeros(variable.shape, variable.dtype)

  def Record(self, effect: Effect, key: Any, value: tf.Tensor) -> None:
    """Adds a side effect."""
    if not self.reachable:
      subject = variables.SpecOf(key.deref()).name if hasattr(key, 'deref') else key
      raise errors.UserError(
        f'the {effect.value} of {subject!r} is inside a tf.cond, tf.while_loop or tf.function, '
        'which it cannot leave. Move it out, or loop with py_utils.Scan.'
      )
    if self._is_inner and effect is not Effect.LOSS:
      # As an output it would get the gradient 0, which times an infinite derivative is NaN.
      value = tf.stop_gradient(value)
    if effect in ADDITIVE and (effect, key) in self.effects:
      value = self.effects[effect, key] + value
    self.effects[effect, key] = value

  def Recorded(self, effect: Effect) -> dict[Any, tf.Tensor]:
    """Returns the effects of one kind, by key."""
    return {key: value for (kind, key), value in self.effects.items() if kind is effect}

  def SettleState(self) -> None:
    """Once: averages the layers' new state over the replicas, and drops it in a rejected step."""
    if self._settled:
      return
    self._settled = True
    writes = {
      ref: value
      for ref, value in self.Recorded(Effect.WRITE).items()
      if variables.SpecOf(ref.deref()).kind is variables.Kind.AVERAGED
    }
    pools = {ref: _POOLS.get(variables.SpecOf(ref.deref()).pooling) for ref in writes}
    parts = [self.replicas.InOwnRow(x) if pools[ref] else x for ref, x in writes.items()]
    for (ref, pool), value in zip(pools.items(), self.replicas.Sum(parts), strict=True):
      if pool:
        value = pool(value, 0)
      elif self.replicas.count > 1:
        value = tf.cast(value / self.replicas.count, value.dtype)
      if self.accepted is not None:
        value = tf.where(self.accepted, value, self.ValueOf(ref.deref()))
      self.effects[Effect.WRITE, ref] = value


def Current() -> StepContext | None:
  """Returns the context of the step that is being traced, if any."""
  return context_lib.Current().step


def CurrentReplicas() -> Replicas:
  """Returns the step's replicas; outside a step there is one."""
  context = Current()
  return context.replicas if context else Replicas()


def IsUncompiledAndAlone() -> bool:
  """Whether the step is a lone replica's, and takes batches whose sizes vary, as XLA cannot."""
  context = Current()
  inputs = getattr(context._graph, 'inputs', []) if context and context.replicas.count == 1 else []
  return not all(x.shape.is_fully_defined() for x in inputs)


def Read(variable: tf.Variable) -> tf.Tensor:
  """Returns the value of `variable`, with the step's changes so far."""
  _RefuseInBlock(variable)
  context = Current()
  if context is None:
    return variable.read_value()
  if (Effect.WRITE, variable.ref()) in context.effects:
    return context.effects[Effect.WRITE, variable.ref()]
  return context.ValueOf(variable)


def Write(variable: tf.Variable, value: tf.Tensor) -> tf.Operation | None:
  """Gives `variable` its next value. Eval and decode steps discard it, unless it is per replica.

  Returns:
    Outside a step and in graph mode, the op that assigns it; otherwise None.
  """
  _RefuseInBlock(variable)
  value = tf.ensure_shape(tf.cast(value, variable.dtype), variable.shape)
  if context := Current():
    context.Record(Effect.WRITE, variable.ref(), value)
    return None
  update = variable.assign(value, read_value=False)
  if not tf.executing_eagerly() and variables.SpecOf(variable).kind in _BY_LAYERS:
    tf.compat.v1.add_to_collection(STATE_UPDATES, update)
  return update


def _RefuseInBlock(variable: tf.Variable) -> None:
  if (block := context_lib.Current().block) and (spec := variables.SpecOf(variable)).stacked:
    raise errors.UserError(
      f'{spec.name} is state, which the stacked {block.path} cannot keep. Set stacked=False, or '
      'use layers without state, such as a layer norm.'
    )


def Increment(variable: tf.Variable, delta: tf.Tensor | int) -> tf.Tensor:
  """Adds to a summed variable, and returns its value with this replica's increments."""
  delta = tf.cast(delta, variable.dtype)
  context = Current()
  if context is None:
    return tf.identity(variable.assign_add(delta))
  context.Record(Effect.INCREMENT, variable.ref(), delta)
  return context.ValueOf(variable) + context.effects[Effect.INCREMENT, variable.ref()]


def AddAuxLoss(name: str, loss: tf.Tensor) -> None:
  """Adds a scalar to the loss of the first learner, and reports it as `aux_loss/<name>`."""
  context = Current()
  if context is not None:
    context.Record(Effect.LOSS, name, tf.reshape(tf.cast(loss, tf.float32), []))


def Weighted(value: Any, weight: Any) -> tf.Tensor:
  """Returns [value * weight, weight]. A value without weight counts for nothing, even if NaN."""
  value, weight = (tf.reshape(tf.cast(x, tf.float32), []) for x in (value, weight))
  return tf.stack([tf.where(tf.equal(weight, 0), 0.0, value) * weight, weight])


def GetGlobalStep() -> tf.Tensor:
  """Returns the number of finished training steps."""
  if (given := context_lib.Current().global_step) is not None:
    return given
  context = Current()
  return context.ValueOf(variables.GlobalStep()) if context else variables.GlobalStep()


@contextlib.contextmanager
def GlobalStepContext(step: tf.Tensor | int) -> Iterator[None]:
  """Within it, `GetGlobalStep` returns `step`."""
  with context_lib.With(global_step=step):
    yield
