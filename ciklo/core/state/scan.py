"""An inner loop that carries the step context."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from absl import logging
import tensorflow as tf

from ciklo.core.state import accumulator
from ciklo.core.state import rows
from ciklo.core.state import step_context


class Part(NamedTuple):
  """The iterations that a `Scan` runs, if not all. The ys of the others are zeros.

  Attributes:
    first: the number of the first.
    goes_on: maps an iteration's number and its carry to whether it is run. The first no is final.
    blanks: tensors like the first leaves of a y, which give their sizes if no iteration runs.
  """

  first: tf.Tensor
  goes_on: Callable[[tf.Tensor, Any], tf.Tensor]
  blanks: Sequence[tf.Tensor] = ()


def Scan(
  fn: Callable[[Any, Any], tuple[Any, Any]],
  initial: Any,
  xs: Any,
  reverse: bool = False,
  part: Part | None = None,
) -> tuple[Any, Any]:
  """Runs `carry, y = fn(carry, x)` over the first axis of `xs`.

  Unlike in `tf.while_loop`, `fn` may update state, count, set an `Accumulator`, add summaries
  and check numbers, and each iteration draws its own random numbers. A scalar summary gets the
  mean over the iterations, and any other summary the last.

  Args:
    fn: the body. It is traced twice, so it must have no Python side effects.
    initial: the first carry, a nest of tensors whose shapes `fn` keeps.
    xs: a nest of [time, ...] tensors.
    reverse: whether to go from the last x to the first. The ys keep the order of the xs.
    part: which iterations to run, if not all.

  Returns:
    The last carry, and the ys as a nest of [time, ...] tensors.
  """
  initial, xs = tf.nest.map_structure(tf.convert_to_tensor, (initial, xs))
  first = tf.nest.flatten(xs)[0]
  length = tf.shape(first)[0] if first.shape[0] is None else first.shape[0]
  outer = step_context.Current()
  renderers: dict[str, Any] = {}
  scope = tf.get_current_name_scope() or 'scan'

  def Iterate(i: tf.Tensor, carry: Any, x: Any, effects: dict) -> tuple[Any, Any, dict]:
    if outer is None:
      return *fn(carry, x), {}
    with outer.Inner(i, effects).Scope() as inner:
      result = fn(carry, x)
    renderers.update(inner.renderers)
    return *result, inner.effects

  with accumulator.Aside() as accumulators:
    y_like, effects = _Probe(Iterate, initial, xs, outer, scope)
  # The accumulators' values go round with the carry.
  initial = [initial, _Values(accumulators)]
  readers = [rows.Reader(x) for x in tf.nest.flatten(xs)]
  writers = [rows.Writer(y, length) for y in _Tensors(y_like)]

  def Body(i: tf.Tensor, carry: list, inputs: list, ys: list, carried: list) -> tuple:
    t = length - 1 - i if reverse else i
    taken = [reader.Take(x, t) for reader, x in zip(readers, inputs, strict=True)]
    own, gathered = tf.nest.pack_sequence_as(initial, carry)
    with tf.name_scope(scope + '/'):  # A loop's ops would lose the name of its layer.
      _SetValues(accumulators, gathered)
      own, y, new = Iterate(
        i,
        own,
        tf.nest.pack_sequence_as(xs, [row for row, _ in taken]),
        {**(outer.effects if outer else {}), **dict(zip(effects, carried, strict=True))},
      )
    for effect, key in new.keys() - effects.keys() - (outer.effects.keys() if outer else set()):
      logging.warning(
        'The %s %r is lost, since it had another name when the body of %s was first traced.',
        *(effect.value, key, scope),
      )
    ys = [one.Put(rest, t, row) for one, rest, row in zip(writers, ys, _Tensors(y), strict=True)]
    inputs, carry = [rest for _, rest in taken], [own, _Values(accumulators)]
    return i + 1, tf.nest.flatten(carry), inputs, ys, [new[key] for key in effects]

  starts = [[one.start for one in readers], [one.start for one in writers]]
  for i, blank in enumerate(part.blanks if part else ()):
    if not blank.shape.is_fully_defined():  # A list fills its gaps only if it knows a row's shape.
      starts[1][i] = writers[i].Put(starts[1][i], tf.constant(0), tf.zeros_like(blank))

  def GoesOn(i: tf.Tensor, carry: list, *_: Any) -> tf.Tensor:
    if part is None:
      return i < length
    return (i < length) & part.goes_on(i, tf.nest.pack_sequence_as(initial, carry)[0])

  with accumulator.Aside():
    _, carry, _, written, carried = tf.while_loop(
      GoesOn,
      Body,
      (part.first if part else 0, tf.nest.flatten(initial), *starts, list(effects.values())),
      maximum_iterations=length,
      parallel_iterations=1,
    )
  if outer:
    outer.effects.update(zip(effects, carried, strict=True))
    outer.renderers.update(renderers)
  stacked = iter([one.Stack(y) for one, y in zip(writers, written, strict=True)])
  ys = tf.nest.map_structure(lambda y: None if y is None else next(stacked), y_like)
  last, gathered = tf.nest.pack_sequence_as(initial, carry)
  _SetValues(accumulators, gathered)
  return last, ys


def _Values(accumulators: Iterable[accumulator.Accumulator]) -> list[Any]:
  return tf.nest.map_structure(tf.convert_to_tensor, [one.GetValue() for one in accumulators])


def _SetValues(accumulators: Iterable[accumulator.Accumulator], values: list[Any]) -> None:
  for one, value in zip(accumulators, values, strict=True):
    one.SetValue(value)


def _Tensors(nest: Any) -> list[tf.Tensor]:
  return [leaf for leaf in tf.nest.flatten(nest) if leaf is not None]


def _Probe(
  iterate: Callable[..., tuple],
  initial: Any,
  xs: Any,
  outer: step_context.StepContext | None,
  scope: str,
) -> tuple[Any, dict[step_context.Key, tf.Tensor]]:
  """Traces one iteration aside. Returns its y, and each effect's value ahead of the loop."""
  before = outer.effects if outer else {}
  found: list[Any] = []

  def Once() -> None:
    x = tf.nest.map_structure(lambda x: x[0], xs)
    carry = tf.nest.map_structure(lambda x: x, initial)  # The body may change its containers.
    with tf.name_scope(scope + '/'):  # As in the loop, since an effect may be named for it.
      found.extend(iterate(tf.constant(0), carry, x, before)[1:])

  tf.function(Once, autograph=False).get_concrete_function()
  y, after = found
  starts = {}
  for key, value in after.items():
    if key in before:
      if value is not before[key]:
        starts[key] = before[key]
    elif key[0] is step_context.Effect.WRITE:
      starts[key] = step_context.Read(key[1].deref())
    elif value.shape.is_fully_defined():
      starts[key] = tf.zeros(value.shape, value.dtype)
    else:  # A summary. The loop takes the shapes that it allows from its first values.
      empty = tf.zeros([size or 0 for size in value.shape] if value.shape else [], value.dtype)
      starts[key] = tf.compat.v1.placeholder_with_default(empty, value.shape)
  return y, starts
