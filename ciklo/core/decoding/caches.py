"""Attention caches that grow with the output, so that a step does not pay for later ones."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ciklo.core.base import target
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import interface
from ciklo.core.tensors import islands
from ciklo.core.tensors import shapes

# Growing copies the cache, so it happens once in this many steps.
_STEPS = 8


class KeyValues(NestedMap):
  """An attention layer's cache in a decoder's state. Each entry is [rows, heads, time, dim]."""


def _Map(fn: Callable[[KeyValues], NestedMap], state: Any) -> Any:
  """Returns a nest with `fn` of each of its caches."""
  if isinstance(state, KeyValues):
    return KeyValues(fn(state))
  if isinstance(state, dict):
    return type(state)({key: _Map(fn, state[key]) for key in sorted(state)})
  if isinstance(state, (list, tuple)):
    items = [_Map(fn, item) for item in state]
    return type(state)(*items) if hasattr(state, '_fields') else type(state)(items)
  return state


def Emptied(state: Any, max_length: int) -> Any:
  """Returns the first state with its caches of `max_length` cut to none, if shapes may change."""

  def Empty(x: tf.Tensor) -> tf.Tensor:
    if x.shape[2] != max_length:  # It has room for other steps than the search's.
      return x
    return tf.compat.v1.placeholder_with_default(x[:, :, :0], [*x.shape[:2], None, x.shape[3]])

  return _Map(lambda cache: cache.Transform(Empty), state) if MayGrow() else state


def Growing(problem: interface.Problem, max_length: int) -> interface.Problem:
  """Returns a problem whose caches of `max_length` grow as they fill, if shapes may change."""
  return problem._replace(
    step=lambda ids, time, state: problem.step(ids, time, WithRoom(state, time)),
    state=Emptied(problem.state, max_length),
  )


def MayGrow() -> bool:
  """Whether shapes may change from step to step."""
  return islands.EvaluatesOpByOp()


def Longer(x: tf.Tensor, steps: int) -> tf.Tensor:
  """Returns an entry of a cache with room for more steps."""
  return tf.pad(x, [[0, 0], [0, 0], [0, steps], [0, 0]]) if steps else x


def WithRoom(state: Any, time: tf.Tensor) -> Any:
  """Returns `state` with a place for the step `time` in each cache that `Emptied` made."""
  found: list[KeyValues] = []

  def Note(cache: KeyValues) -> KeyValues:
    found.append(cache)
    return cache

  _Map(Note, state)
  if not (growing := [x for cache in found for x in cache.Flatten() if Grows(x)]):
    return state
  grown = tf.cond(
    time < tf.shape(growing[0])[2], lambda: growing, lambda: [Longer(x, _STEPS) for x in growing]
  )
  rest = iter(tf.nest.flatten(grown))
  return _Map(lambda cache: cache.Transform(lambda x: next(rest) if Grows(x) else x), state)


def Grows(x: tf.Tensor) -> bool:
  """Whether an entry of a cache has no fixed length."""
  return x.shape[2] is None


def Put(cache: tf.Tensor, time: Any, x: tf.Tensor) -> tf.Tensor:
  """Returns `cache` with `x` [rows, heads, 1, dim_per_head] at `time`."""
  where = target.Current()
  if not Grows(cache) and (where.kind != 'CPU' or where.mesh.size > 1):  # XLA fuses this there.
    return tf.where(tf.equal(tf.range(cache.shape[2]), time)[:, None], x, cache)
  rows, heads, length, dim = shapes.GetShape(cache)
  places = tf.range(rows * heads)[:, None] * [1, 0] + tf.cast(time, tf.int32) * [0, 1]
  flat, new = tf.reshape(cache, [-1, length, dim]), tf.reshape(x, [-1, dim])
  flat = tf.tensor_scatter_nd_update(flat, places, new)
  return tf.ensure_shape(tf.reshape(flat, [rows, heads, length, dim]), cache.shape)
