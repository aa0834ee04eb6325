"""Runs a function on a few rows at a time, and again for its gradient, to keep nothing wide."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.state import scan
from ciklo.core.tensors import fused
from ciklo.core.tensors import shapes

Tensors = list[tf.Tensor]


def ByRows(
  fn: Callable[[tf.Tensor, tf.Tensor, Tensors], Tensors],
  size: int,
  x: tf.Tensor,
  ids: tf.Tensor,
  weights: Sequence[tf.Tensor],
) -> Tensors:
  """Returns `fn(x, ids, weights)`, which are tensors [rows], from chunks of `size` rows.

  `fn` treats each row apart, has no side effects, and takes no tensor but from its arguments.
  """
  [rows] = shapes.GetShape(ids)

  def Cut(y: tf.Tensor) -> tf.Tensor:
    margins = [[0, -rows % size]] + [[0, 0]] * (y.shape.rank - 1)
    return tf.reshape(tf.pad(y, margins), [-1, size, *y.shape[1:]])

  def Joined(y: tf.Tensor) -> tf.Tensor:
    return tf.reshape(y, [-1, *y.shape[2:]])[:rows]

  def Forward(x: tf.Tensor, *weights: tf.Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
    chunks = [Cut(x), Cut(ids)]
    _, outputs = scan.Scan(lambda _, one: ([], fn(one[0], one[1], list(weights))), [], chunks)
    floats = [i for i, y in enumerate(outputs) if y.dtype.is_floating]

    def Add(sums: Tensors, one: Tensors) -> tuple[Tensors, tf.Tensor]:
      own_x, *own_weights = map(tf.identity, [one[0], *weights])
      again = fn(own_x, one[1], own_weights)
      of_x, *parts = tf.gradients([again[i] for i in floats], [own_x, *own_weights], one[2:])
      return [a + tf.cast(b, a.dtype) for a, b in zip(sums, parts, strict=True)], of_x

    def Gradient(*grads: Any) -> Tensors:
      incoming = [Cut(tf.convert_to_tensor(grads[i])) for i in floats]
      zeros = [tf.zeros(w.shape, tf.float32 if w.dtype.size < 4 else w.dtype) for w in weights]
      sums, of_x = scan.Scan(Add, zeros, chunks + incoming)
      return [Joined(of_x), *(tf.cast(a, w.dtype) for a, w in zip(sums, weights, strict=True))]

    return list(map(Joined, outputs)), Gradient

  return fused.Call(Forward, x, *map(tf.convert_to_tensor, weights))
