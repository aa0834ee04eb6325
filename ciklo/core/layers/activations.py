"""Activation functions, by the names that params use."""

from collections.abc import Callable
import functools
import math

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.tensors import fused


def _ApproximateGelu(x: tf.Tensor) -> tf.Tensor:
  # TensorFlow's own takes the cube with `pow`, which costs ten times as much as the rest.
  def Gelu(x: tf.Tensor) -> tf.Tensor:
    return 0.5 * x * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * tf.square(x))))

  return fused.Recomputed(Gelu, tf.convert_to_tensor(x))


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
  'GELU_RAW': _ApproximateGelu,
  'SWISH': tf.nn.silu,
  'SILU': tf.nn.silu,
  'SOFTPLUS': tf.nn.softplus,
}

# Each of these halves the channels: the first half is multiplied by that function of the second.
GATES = {
  'GLU': 'SIGMOID',
  'BILINEAR_GLU': 'NONE',
  'RELU_GLU': 'RELU',
  'GELU_GLU': 'GELU',
  'SWISH_GLU': 'SWISH',
}
NAMES = (*BY_NAME, *GATES)


def GLUVariants(x: tf.Tensor, activation_name: str) -> tf.Tensor:
  """Maps [..., 2 * n] to [..., n], the first half times an activation of the second."""
  values, gates = tf.split(x, 2, -1)
  return values * GetFn(activation_name)(gates)


def GetFn(activation_name: str) -> Callable[[tf.Tensor], tf.Tensor]:
  """Returns the function of one of `NAMES`."""
  if activation_name in GATES:
    return functools.partial(GLUVariants, activation_name=GATES[activation_name])
  return BY_NAME[activation_name]


def IsSupported(activation_name: str) -> bool:
  """Whether `GetFn` knows the name."""
  return activation_name in BY_NAME or activation_name in GATES


def DimMultiplier(activation_name: str) -> int:
  """Returns how many channels go in for each that comes out."""
  if not IsSupported(activation_name):
    hint = errors.Suggest(str(activation_name), NAMES)
    raise errors.Refused(f'there is no activation {activation_name!r}.{hint}')
  return 2 if activation_name in GATES else 1


_FLOPS = {
  'NONE': 0,
  'RELU': 1,
  'RELU6': 1,
  'SQUARED_RELU': 2,
  'SOFTPLUS': 3,
  'SIGMOID': 4,
  'LEAKY_RELU': 5,
  'SWISH': 5,
  'SILU': 5,
  'GELU_APPROXIMATE': 6,
  'TANH': 7,
  'GELU': 15,
  'GELU_RAW': 15,
}


def GetFlops(activation_name: str) -> int:
  """Returns Lingvo's estimate of an activation's operations for each value."""
  gate = GATES.get(activation_name)
  return _FLOPS[gate] + 1 if gate else _FLOPS[activation_name]
