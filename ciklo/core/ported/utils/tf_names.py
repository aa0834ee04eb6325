"""Names of Lingvo's `tf` that TensorFlow 2 has not made public, from those that it has."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.ported.utils import control_flow
from ciklo.core.ported.utils import nests


def While(
  input_: Sequence[Any], cond: Callable[..., Any], body: Callable[..., Any], name: str | None = None
) -> list[tf.Tensor]:
  """Runs `xs = body(*xs)` while `cond(*xs)`, and returns the last."""
  with tf.name_scope(name or 'While'):
    return control_flow.WhileLoop(
      lambda xs: tf.cast(cond(*xs), tf.bool), lambda xs: body(*xs), list(input_)
    )


def If(
  cond: Any,
  inputs: Sequence[Any],
  then_branch: Callable[..., Any],
  else_branch: Callable[..., Any],
  name: str | None = None,
) -> list[tf.Tensor]:
  """Returns the list of the results that one of two functions has for `*inputs`."""
  with tf.name_scope(name or 'If'):
    branches = lambda xs: then_branch(*xs), lambda xs: else_branch(*xs)
    return nests.Flatten(control_flow.If(cond, list(inputs), *branches))


def InplaceUpdate(x: Any, i: Any, v: Any) -> tf.Tensor:
  """Returns `x` with `v` as its row or rows `i`, or for None as all of it. `x` stays as it is."""
  x = tf.convert_to_tensor(x)
  if i is None:
    return tf.reshape(tf.cast(v, x.dtype), tf.shape(x))
  rows = tf.convert_to_tensor(v, x.dtype)
  rows = rows[None] if tf.convert_to_tensor(i).shape.rank == 0 else rows
  return tf.tensor_scatter_nd_update(x, tf.reshape(i, [-1, 1]), rows)


def Empty(shape: Any, dtype: tf.DType, init: bool = False) -> tf.Tensor:
  """Returns zeros, whether or not `init` asks for them."""
  return tf.zeros(shape, dtype)


def EmptyLike(x: Any, init: bool | None = None) -> tf.Tensor:
  """Is `Empty` for the shape and type of `x`."""
  return tf.zeros_like(x)


def stateless_shuffle_dataset(
  buffer_size: Any, seed: int | None = None, reshuffle_each_iteration: bool | None = None
) -> Callable[[Any], Any]:
  """Returns `Dataset.shuffle` as a function for `Dataset.apply`."""
  again = reshuffle_each_iteration is None or reshuffle_each_iteration
  return lambda dataset: dataset.shuffle(buffer_size, seed, again)


def stateless_cache_dataset(filename: str = '') -> Callable[[Any], Any]:
  """Returns `Dataset.cache` as a function for `Dataset.apply`."""
  return lambda dataset: dataset.cache(filename)


stateless_list_files = tf.data.Dataset.list_files
