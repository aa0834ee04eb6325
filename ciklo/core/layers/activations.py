"""Activation functions, by the names that params use."""

from collections.abc import Callable
import math

import tensorflow as tf


def _ApproximateGelu(x: tf.Tensor) -> tf.Tensor:
  # TensorFlow's own takes the cube with `pow`, which costs ten times as much as the rest.
  x = tf.convert_to_tensor(x)
  return 0.5 * x * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * tf.square(x))))


BY_NAME: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
  'NONE': lambda x: x,
  'RELU': tf.nn.relu,
  'RELU6': tf.nn.relu6,
  'LEAKY_RELU': tf.nn.leaky_relu,
  'SQUARED_RELU': lambda x: tf.square(tf.nn.relu(x)),
  'SIGMOID': tf.sigmoid,
  'TANH': tf.tanh,
  'GELU': tf.nn.gelu,
  'GELU_APPROXIMATE': _ApproximateGelu,
  'SWISH': tf.nn.silu,
  'SILU': tf.nn.silu,
  'SOFTPLUS': tf.nn.softplus,
}
