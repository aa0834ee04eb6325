"""Loops and branches that carry a step's side effects, as `scan.Scan` does.

Outside a step they are TensorFlow's. In one, a body that turns out to have effects or to draw
random numbers is traced a second time.
"""

from collections.abc import Callable, Sequence
import functools
from typing import Any

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.ported.utils import nests
from ciklo.core.state import accumulator
from ciklo.core.state import step_context

_MOST_TRACES = 3  # One may end at each of two branches.


class _TraceAgain(Exception):
  """Leaves a loop or branch before its op is made."""


class _Carry:
  """What a step passes through a loop or branch: a count, its effects and its accumulators."""

  def __init__(self, outer: step_context.StepContext, loops: bool) -> None:
    self._outer, self._loops = outer, loops
    self._counts = False
    self._like: list[Any] = []
    self._effects: dict[step_context.Key, tf.TensorSpec] = {}
    self._accumulators: list[accumulator.Accumulator] = []

  def Through(self, build: Callable[[list[tf.Tensor]], tuple[Any, Sequence[tf.Tensor]]]) -> Any:
    """Returns the first of `build(carried)`, whose second is what is carried at its end."""
    calls = self._outer.calls.copy()
    for _ in range(_MOST_TRACES):
      start = [
        [tf.constant(0)] * self._counts,
        [self._Start(key, spec) for key, spec in self._effects.items()],
        [one.GetValue() for one in self._accumulators],
      ]
      self._like = start
      try:
        result, carried = build([tf.convert_to_tensor(x) for x in tf.nest.flatten(start)])
        break
      except _TraceAgain:
        self._outer.calls.clear()
        self._outer.calls.update(calls)
    else:
      raise errors.UserError(
        'the body of a tf.while_loop or tf.cond has other side effects each time that it is '
        'traced. Give its summaries and checks fixed names.'
      )
    self._outer.effects = self._Unpack(carried)[1]
    return result

  def Call(self, fn: Callable[[], Any], carried: Sequence[tf.Tensor]) -> tuple[Any, list[Any]]:
    """Returns the result of a body, and what is carried after it."""
    outer, drawn = self._outer, self._outer.calls.total()
    with accumulator.Aside() as touched:
      count, before = self._Unpack(carried)
      with outer.Inner(count[0] if count else None, before).Scope() as inner:
        result = fn()
      values = [one.GetValue() for one in self._accumulators]
    outer.renderers.update(inner.renderers)
    changed = {key: x for key, x in inner.effects.items() if x is not before.get(key)}
    effects = {key: tf.TensorSpec(x.shape, x.dtype) for key, x in changed.items()} | self._effects
    counts = self._counts or (self._loops and outer.calls.total() != drawn)
    found = counts, len(effects), len(touched)
    if found != (self._counts, len(self._effects), len(self._accumulators)):
      self._counts, self._effects, self._accumulators = counts, effects, list(touched)
      raise _TraceAgain
    after = [[i + 1 for i in count], [inner.effects[key] for key in self._effects], values]
    return result, tf.nest.flatten(after)

  def _Start(self, key: step_context.Key, spec: tf.TensorSpec) -> tf.Tensor:
    if key in self._outer.effects:
      return self._outer.effects[key]
    if key[0] is step_context.Effect.WRITE:
      return step_context.Read(key[1].deref())
    if not spec.shape.is_fully_defined():
      raise errors.UserError(
        f'the {key[0].value} of {key[1]!r} has the shape {spec.shape}, but needs a known one to '
        'leave a tf.cond or tf.while_loop. Move it out.'
      )
    return tf.zeros(spec.shape, spec.dtype)

  def _Unpack(self, carried: Sequence[tf.Tensor]) -> tuple[list[tf.Tensor], dict[Any, tf.Tensor]]:
    """Sets the accumulators, and returns the count, if any, and all of the step's effects."""
    count, effects, values = tf.nest.pack_sequence_as(self._like, list(carried))
    for one, value in zip(self._accumulators, values, strict=True):
      one.SetValue(value)
    return count, self._outer.effects | dict(zip(self._effects, effects, strict=True))


def _Reachable() -> step_context.StepContext | None:
  step = step_context.Current()
  return step if step and step.reachable and not tf.executing_eagerly() else None


def _Scope(name: str) -> str:
  """Returns a new name scope as a name that each trace can enter again."""
  with tf.compat.v1.name_scope(name) as scope:
    return scope


def while_loop(
  cond: Callable[..., Any],
  body: Callable[..., Any],
  loop_vars: Any,
  shape_invariants: Any = None,
  *args: Any,
  **kwargs: Any,
) -> Any:
  """Is TensorFlow 1's. In a step, `body` may do all that the body of `py_utils.Scan` may."""
  plain = functools.partial(tf.compat.v1.while_loop, **kwargs)
  if (step := _Reachable()) is None:
    return plain(cond, body, loop_vars, shape_invariants, *args)
  carry, count = _Carry(step, loops=True), len(loop_vars)
  if len(args) < 4:  # The fourth is the name.
    plain = functools.partial(plain, name=_Scope(kwargs.get('name') or 'while'))

  def Body(*state: Any) -> list[Any]:
    own, carried = carry.Call(lambda: body(*state[:count]), state[count:])
    # As in TensorFlow, the body of one variable need not return a list.
    bare = count == 1 and not (isinstance(own, (list, tuple)) and len(own) == 1)
    return [*([own] if bare else own), *carried]

  def Alone(*state: Any) -> Any:
    return carry.Call(lambda: body(*state), [])[0]

  def Build(carried: list[tf.Tensor]) -> tuple[Any, Any]:
    if not carried:
      return plain(cond, Alone, loop_vars, shape_invariants, *args), []
    shapes = shape_invariants and [*shape_invariants, *(x.shape for x in carried)]
    state = plain(lambda *xs: cond(*xs[:count]), Body, [*loop_vars, *carried], shapes, *args)
    if count == 1 and not kwargs.get('return_same_structure'):
      return state[0], state[1:]
    return tf.nest.pack_sequence_as(loop_vars, tf.nest.flatten(state[:count])), state[count:]

  return carry.Through(Build)


def cond(
  pred: Any,
  true_fn: Callable[[], Any] | None = None,
  false_fn: Callable[[], Any] | None = None,
  name: str | None = None,
) -> Any:
  """Is TensorFlow 2's. In a step, the side effects of the branch that is taken count."""
  if (step := _Reachable()) is None or not (true_fn and false_fn):
    return tf.cond(pred, true_fn, false_fn, name)
  carry, name = _Carry(step, loops=False), _Scope(name or 'cond')

  def Build(carried: list[tf.Tensor]) -> tuple[Any, Any]:
    return tf.cond(
      pred, *(functools.partial(carry.Call, x, carried) for x in (true_fn, false_fn)), name
    )

  return carry.Through(Build)


_Cond = cond  # Lingvo's functions have an argument of that name.


def If(
  cond: Any, inputs: Any, then_branch: Callable[..., Any], else_branch: Callable[..., Any]
) -> Any:
  """Returns what one of two functions makes of a nest, or of nothing if `inputs` is None."""

  def Branch(fn: Callable[..., Any]) -> Callable[[], Any]:
    return fn if inputs is None else lambda: fn(nests.Transform(tf.convert_to_tensor, inputs))

  return _Cond(tf.cast(cond, tf.bool), Branch(then_branch), Branch(else_branch))


def WhileLoop(cond: Callable[[Any], Any], body: Callable[[Any], Any], loop_state: Any) -> Any:
  """Runs `loop_state = body(loop_state)` while `cond(loop_state)`, and returns the last."""
  like = nests.Transform(tf.convert_to_tensor, loop_state)

  def Body(*leaves: tf.Tensor) -> list[tf.Tensor]:
    new = zip(nests.Flatten(body(nests.Pack(like, leaves))), leaves, strict=True)
    return [tf.ensure_shape(x, old.shape) for x, old in new]

  def Holds(*leaves: tf.Tensor) -> tf.Tensor:
    return cond(nests.Pack(like, leaves))

  return nests.Pack(like, while_loop(Holds, Body, nests.Flatten(like), return_same_structure=True))


def ForLoop(
  body: Callable[[tf.Tensor, Any], Any], start: Any, limit: Any, delta: Any, loop_state: Any
) -> Any:
  """Runs `loop_state = body(i, loop_state)` for i in `range(start, limit, delta)`."""
  dtype = tf.int32 if cluster_factory.UseTpu() else tf.int64
  start, limit, delta = (tf.cast(x, dtype) for x in (start, limit, delta))
  return WhileLoop(lambda x: x[0] < limit, lambda x: [x[0] + delta, body(*x)], [start, loop_state])[
    1
  ]
