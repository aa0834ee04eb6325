"""A depthwise convolution."""

from collections.abc import Sequence

import tensorflow as tf


def Depthwise(
  x: tf.Tensor, w: tf.Tensor, margins: Sequence[Sequence[int]], dilations: Sequence[int]
) -> tf.Tensor:
  """Convolves [batch, time, width, channels], within `margins` of zeros in time and width."""
  x = tf.pad(x, [[0, 0], *margins, [0, 0]])
  return tf.nn.depthwise_conv2d(x, w, [1] * 4, 'VALID', dilations=list(dilations))
