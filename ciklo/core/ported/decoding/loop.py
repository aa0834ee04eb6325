"""A search's loop around users' code, which may have side effects and change its states' shapes."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import interface
from ciklo.core.state import accumulator
from ciklo.core.state import step_context

Body = Callable[[NestedMap], NestedMap]
_FAILURE = step_context.Effect.FAILURE


def Run(go_on: Callable[[NestedMap], tf.Tensor], body: Body, first: NestedMap) -> NestedMap:
  """Runs `s = body(s)` while `go_on(s)`, and counts the iterations in `s.time`.

  The body may do whatever that of `Scan` may. A size stays static unless the body changes it, so
  XLA compiles the loop if none does. To learn which do, the body is first traced aside.
  """

  def Counted(s: NestedMap) -> NestedMap:
    time = s.time
    return NestedMap(body(s), time=time + 1)

  s = NestedMap(first, time=tf.constant(0))
  if not tf.executing_eagerly():
    return _Traced(go_on, Counted, s)
  while go_on(s):
    s = Counted(s)
  return s


def _Traced(go_on: Callable[[NestedMap], tf.Tensor], body: Body, first: NestedMap) -> NestedMap:
  outer = step_context.Current()
  outer = outer if outer and outer.reachable else None
  before = {key: x for key, x in (outer.effects if outer else {}).items() if key[0] is not _FAILURE}
  renderers, failures = dict[str, Any](), dict[str, tf.Tensor]()

  def Iterate(flat: list[tf.Tensor], effects: dict) -> tuple[list[tf.Tensor], dict]:
    s = _Packed(first, flat)
    if outer is None:
      return _Leaves(body(s)), {}
    with outer.Inner(s.time, {**before, **effects}).Scope() as inner:
      s = body(s)
    renderers.update(inner.renderers)
    failures.clear()
    failures.update(inner.Recorded(_FAILURE))
    changed = (key for key, x in inner.effects.items() if x is not before.get(key))
    return _Leaves(s), {key: inner.effects[key] for key in changed if key[0] is not _FAILURE}

  calls = outer.calls.copy() if outer else None
  with accumulator.Aside() as accumulators:
    shapes, effects, grows = _Settle(Iterate, first)
  if outer and calls is not None:  # The seeds are not to depend on the number of those traces.
    outer.calls.clear()
    outer.calls.update(calls)

  def Gathered() -> list[Any]:
    return tf.nest.map_structure(tf.convert_to_tensor, [x.GetValue() for x in accumulators])

  def Restore(gathered: list[Any]) -> None:
    for one, value in zip(accumulators, gathered, strict=True):
      one.SetValue(value)

  def Step(carried: list[Any]) -> list[Any]:
    if grows and outer:  # XLA cannot compile this loop, and a job compiles no step that asserts.
      tf.debugging.Assert(True, ['A state of the search grows.'], name='growing_state')
    Restore(carried[2])
    flat, new = Iterate(carried[0], dict(zip(effects, carried[1], strict=True)))
    # A check's message may name tensors, and so differ between traces. The loop carries the number
    # of the first that has failed.
    failed = carried[3]
    for i, count in enumerate(failures.values()):
      failed = tf.where((failed < 0) & (count > 0), i, failed)
    return [flat, [new[key] for key in effects], Gathered(), failed]

  starts, gathered = [_Start(key, like, before) for key, like in effects.items()], Gathered()
  shapes += [x.shape for x in (*effects.values(), *tf.nest.flatten(gathered))] + [
    tf.TensorShape([])
  ]
  with accumulator.Aside():
    flat, last, gathered, failed = interface.Loop(
      lambda carried: go_on(_Packed(first, carried[0])),
      Step,
      [_Leaves(first), starts, gathered, tf.constant(-1)],
      shapes,
    )
  Restore(gathered)
  if outer:
    outer.effects.update(zip(effects, last, strict=True))
    outer.renderers.update(renderers)
    for i, message in enumerate(failures):
      outer.Record(_FAILURE, message, tf.cast(tf.equal(failed, i), tf.float32))
  return _Packed(first, flat)


def _Settle(iterate: Callable[..., Any], first: NestedMap) -> tuple[list[Any], dict, bool]:
  """Returns the shapes that iterations keep to, their effects, and if a size is sure to change."""
  specs = [tf.TensorSpec(x.shape, x.dtype) for x in _Leaves(first)]
  found: list[Any] = []
  grows = False

  def Once(*flat: tf.Tensor) -> None:
    found[:] = iterate(list(flat), {})

  while True:
    tf.function(Once, autograph=False).get_concrete_function(*specs)
    pairs = list(zip(specs, found[0], strict=True))
    grows |= any(not spec.shape.is_compatible_with(x.shape) for spec, x in pairs)
    wider = [
      tf.TensorSpec(a.shape.most_specific_compatible_shape(b.shape), a.dtype) for a, b in pairs
    ]
    if wider == specs:
      return [spec.shape for spec in specs], found[1], grows
    specs = wider


def _Start(key: step_context.Key, like: tf.Tensor, before: dict) -> tf.Tensor:
  if key in before:
    return before[key]
  if key[0] is step_context.Effect.WRITE:
    return step_context.Read(key[1].deref())
  return tf.zeros([size or 0 for size in like.shape or []], like.dtype)


def _Leaves(s: NestedMap) -> list[tf.Tensor]:
  return [tf.convert_to_tensor(x) for x in tf.nest.flatten(s) if x is not None]


def _Packed(like: NestedMap, leaves: list[tf.Tensor]) -> NestedMap:
  rest = iter(leaves)
  flat = [None if x is None else next(rest) for x in tf.nest.flatten(like)]
  return tf.nest.pack_sequence_as(like, flat)


class History:
  """Collects a tensor such as `like` at each step. Steps that never run give zeros.

  Attributes:
    start: what the loop carries at first. It is a list, since a tensor would be copied each time.
  """

  def __init__(self, like: tf.Tensor, steps: Any) -> None:
    self._like, self._steps = like, steps
    self.start = tf.raw_ops.TensorListReserve(
      element_shape=tf.shape(like), num_elements=steps, element_dtype=like.dtype
    )

  def Put(self, carried: tf.Tensor, time: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    """Returns what to carry on."""
    return tf.raw_ops.TensorListSetItem(input_handle=carried, index=time, item=row)

  def Stack(self, carried: tf.Tensor) -> tf.Tensor:
    """Returns [steps, ...]."""
    stacked = tf.raw_ops.TensorListStack(
      input_handle=carried, element_shape=tf.shape(self._like), element_dtype=self._like.dtype
    )
    steps = None if tf.is_tensor(self._steps) else self._steps
    return tf.ensure_shape(stacked, tf.TensorShape([steps]) + self._like.shape)
