"""Arithmetic on gradients that are either dense or `tf.IndexedSlices`, in static shapes."""

from typing import Any

import tensorflow as tf


def IsSparse(grad: Any) -> bool:
  """Whether `grad` holds some rows only."""
  return isinstance(grad, tf.IndexedSlices)


def Values(grad: Any) -> tf.Tensor:
  """Returns the numbers that `grad` holds."""
  return grad.values if IsSparse(grad) else grad


def WithValues(grad: Any, values: tf.Tensor) -> Any:
  """Returns a gradient of the same rows that holds other numbers."""
  return tf.IndexedSlices(values, grad.indices, grad.dense_shape) if IsSparse(grad) else values


def Scale(grad: Any, factor: Any) -> Any:
  """Returns `grad * factor`."""
  return WithValues(grad, Values(grad) * tf.cast(factor, grad.dtype))


def SquaredNorm(grad: Any) -> tf.Tensor:
  """Returns the sum of squares as a float32. A sparse `grad` has to be merged."""
  return 2 * tf.nn.l2_loss(tf.cast(Values(grad), tf.float32))


def Rows(x: tf.Tensor, grad: Any) -> tf.Tensor:
  """Returns the part of `x` that lines up with `Values(grad)`."""
  return tf.gather(x, grad.indices) if IsSparse(grad) else x


def Add(x: tf.Tensor, grad: Any, delta: tf.Tensor) -> tf.Tensor:
  """Adds `delta`, which lines up with `Values(grad)`, to `x`."""
  return tf.tensor_scatter_nd_add(x, grad.indices[:, None], delta) if IsSparse(grad) else x + delta


def Merge(grad: Any) -> Any:
  """Sums the slices of each row into one of them. The others become 0, so the shape stays."""
  if not IsSparse(grad):
    return grad
  indices = tf.cast(grad.indices, tf.int32)
  order = tf.argsort(indices, stable=True)
  indices = tf.gather(indices, order)
  firsts = tf.searchsorted(indices, indices)
  values = tf.math.unsorted_segment_sum(tf.gather(grad.values, order), firsts, tf.size(indices))
  return tf.IndexedSlices(tf.ensure_shape(values, grad.values.shape), indices, grad.dense_shape)
