"""The two layouts of a beam's hypotheses. Of a decoder's rows, i belongs to example i % batch."""

import tensorflow as tf

from ciklo.core.tensors import shapes


def ByExample(x: tf.Tensor, width: int) -> tf.Tensor:
  """Maps [rows, ...] to [batch, width, ...]."""
  rows, *rest = shapes.GetShape(x)
  split = tf.reshape(x, [width, rows // width, *rest])
  return tf.transpose(split, [1, 0, *range(2, len(rest) + 2)])


def ByRow(x: tf.Tensor) -> tf.Tensor:
  """Maps [batch, width] to [rows]."""
  return tf.reshape(tf.transpose(x), [-1])


def Pick(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
  """Takes from each example's [n, ...] those at its `indices`."""
  return tf.gather(x, indices, batch_dims=1)


def Numbers(hypotheses: tf.Tensor) -> tf.Tensor:
  """Maps [batch, width], a place in its example's beam for each, to their rows as [rows]."""
  batch = shapes.GetShape(hypotheses)[0]
  return ByRow(hypotheses * batch + tf.range(batch)[:, None])
