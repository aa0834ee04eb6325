"""Activation functions, by the names that params use."""

from collections.abc import Callable

import tensorflow as tf

BY_NAME: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
  'NONE': lambda x: x,
  'RELU': tf.nn.relu,
  'RELU6': tf.nn.relu6,
  'LEAKY_RELU': tf.nn.leaky_relu,
  'SQUARED_RELU': lambda x: tf.square(tf.nn.relu(x)),
  'SIGMOID': tf.sigmoid,
  'TANH': tf.tanh,
  'GELU': tf.nn.gelu,
  'GELU_APPROXIMATE': lambda x: tf.nn.gelu(x, approximate=True),
  'SWISH': tf.nn.silu,
  'SILU': tf.nn.silu,
  'SOFTPLUS': tf.nn.softplus,
}
