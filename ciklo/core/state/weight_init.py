"""Descriptions of weights, and their initial values."""

from collections.abc import Callable, Sequence
import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.state import first_values
from ciklo.core.state import randomness

# Not exactly 1, so that the default can be told from a chosen `Xavier(1.0)`.
_DEFAULT_SCALE = 1.000001
_MOST_VALUES = 2**60  # TensorFlow cannot even describe much more.


def _Params(method: str, scale: Any, seed: int | None) -> hyperparams.Params:
  p = hyperparams.Params()
  p.Define('method', method, 'Name of the distribution.')
  p.Define('scale', float(scale) if isinstance(scale, int) else scale, 'Multiplies the values.')
  p.Define('seed', seed, "Replaces the layer's random_seed for these weights.")
  carried.Refused(p, 'Use WeightInit.CustomVarInit.', custom_v_init=None)
  return p


def _Custom(method: str, source: Any) -> hyperparams.Params:
  p = _Params(method, 1.0, None)
  p.Define('custom_v_init', source, 'A function of the shape and type, or the values themselves.')
  return p


def _Method(method: str, doc: str, default_scale: float = 1.0) -> Any:
  def Describe(scale: float = default_scale, seed: int | None = None) -> hyperparams.Params:
    return _Params(method, scale, seed)

  Describe.__doc__ = doc
  return staticmethod(Describe)


class WeightInit:
  """The initialisers. U is uniform on [-1, 1], N is normal, and T is N cut off at 2."""

  Gaussian = _Method('gaussian', 'scale * N')
  GaussianSqrtDim = _Method('gaussian_sqrt_dim', 'scale * N / sqrt(shape[0])')
  GaussianSqrtFanIn = _Method('gaussian_sqrt_fanin', 'scale * N / sqrt(fan in)')
  GaussianSqrtFanOut = _Method('gaussian_sqrt_fanout', 'scale * N / sqrt(fan out)')
  GaussianSqrtFanAvg = _Method('gaussian_sqrt_fanavg', 'scale * N / sqrt(mean fan)')
  TruncatedGaussian = _Method('truncated_gaussian', 'scale * T')
  TruncatedGaussianSqrtDim = _Method('truncated_gaussian_sqrt_dim', 'scale * T / sqrt(shape[0])')
  TruncatedGaussianSqrtFanIn = _Method('truncated_gaussian_sqrt_fanin', 'scale * T / sqrt(fan in)')
  TruncatedGaussianSqrtFanOut = _Method(
    'truncated_gaussian_sqrt_fanout', 'scale * T / sqrt(fan out)'
  )
  Uniform = _Method('uniform', 'scale * U')
  UniformPositive = _Method('uniform_positive', 'scale * |U|')
  UniformSqrtDim = _Method('uniform_sqrt_dim', 'scale * U / sqrt(shape[0])')
  UniformUnitScaling = _Method('uniform_unit_scaling', 'scale * U * sqrt(3 / fan in)')
  UniformUnitScalingFanAvg = _Method(
    'uniform_unit_scaling_fan_avg', 'scale * U * sqrt(3 / mean fan)'
  )
  Xavier = _Method('xavier', 'scale * U * sqrt(3 / mean fan) (Glorot and Bengio, 2010)')
  GeoMeanXavier = _Method('geo_mean_xavier', 'Xavier with the geometric mean of the fans')
  KaimingUniformFanInRelu = _Method(
    'kaiming_uniform_fanin_relu', 'scale * U * sqrt(6 / fan in) (He et al., 2015)'
  )
  KaimingUniformFanInLeakyRelu = _Method(
    'kaiming_uniform_fanin_leakyrelu', 'U * sqrt(6 / (1 + scale^2) / fan in)', math.sqrt(5)
  )
  Category = _Method('category', 'floor(scale * |U|)', 2)
  ScaledDeltaOrthogonal = _Method('delta_orthogonal', 'Zero, but for an orthogonal central matrix')

  @staticmethod
  def XavierWithFixupParams(
    scale: float = 1.0,
    depth: float = 1.0,
    layers_per_residual_block: float = 1.0,
    seed: int | None = None,
  ) -> hyperparams.Params:
    """Xavier, made smaller for a net of `depth` residual blocks (Zhang et al., 2019)."""
    return _Params('xavier', scale * depth ** (-0.5 / layers_per_residual_block), seed)

  @staticmethod
  def CustomVarInit(custom_v_init: Callable[..., Any]) -> hyperparams.Params:
    """The values are `custom_v_init(shape, dtype=dtype)`."""
    return _Custom('custom', custom_v_init)

  @staticmethod
  def CustomConstantVarInit(custom_v_init: Any) -> hyperparams.Params:
    """The values are those of an array."""
    return _Custom('custom_constant', custom_v_init)

  @staticmethod
  def Constant(scale: Any = 1.0) -> hyperparams.Params:
    """Every value is `scale`."""
    return _Params('constant', scale, None)


def DefaultParamInit() -> hyperparams.Params:
  """Returns the initialiser of a layer that names none."""
  return WeightInit.Xavier(_DEFAULT_SCALE)


def IsDefaultParamInit(init: hyperparams.Params) -> bool:
  """Whether `init` was left as it was, so that a parent's choice takes its place."""
  return (init.method, init.seed) == ('xavier', None) and init.scale == _DEFAULT_SCALE


def WeightParams(
  shape: Sequence[int],
  init: hyperparams.Params | None = None,
  dtype: tf.DType | None = None,
  collections: Sequence[str] | None = None,
  device_mesh: Any = None,
  tensor_split_dims_mapping: Sequence[int] | None = None,
  axes: Sequence[str | None] | None = None,
) -> hyperparams.Params:
  """Describes one variable."""
  p = hyperparams.Params()
  p.Define('shape', list(shape), 'Size of each axis.')
  p.Define('init', init or DefaultParamInit(), 'A WeightInit.')
  p.Define('dtype', dtype or tf.float32, 'Type of the values.')
  p.Define('collections', list(collections or []), 'Graph collections to put the variable in.')
  p.Define('device_mesh', device_mesh, "An array of the devices' numbers, in place of `axes`.")
  p.Define(
    'tensor_split_dims_mapping',
    tensor_split_dims_mapping,
    'For each axis, the dimension of device_mesh that cuts it, or -1.',
  )
  p.Define('axes', axes and list(axes), "What each axis stands for, such as 'embed', or None.")
  why = 'Lingvo reads it only under JAX.'
  carried.Hints(p, why, repeat_prefix=None, repeat_prefix_split_dims_mapping=None)
  return p


def Fans(shape: list[int]) -> list[int]:
  """Returns the fan in and the fan out of [..., in, out]. A vector's size is both."""
  return [math.prod(shape[:-2]) * size for size in ([1, 1] + shape[-1:] + shape)[-2:]]


def Initializer(weight: hyperparams.Params, name: str, seed: int | None) -> Callable[[], tf.Tensor]:
  """Returns a maker of the initial value, which depends on `name` and `seed` alone."""
  init = weight.init
  shape = validation.Validator(weight, name).Integers('shape')
  if math.prod(shape) > _MOST_VALUES:
    raise errors.UserError(f'{name} is {shape}, which no machine can hold.')
  dtype = np.dtype(tf.as_dtype(weight.dtype).as_numpy_dtype)
  if init.method == 'constant' and type(init.scale) is float:
    return first_values.Filled(tuple(shape), float(np.float32(init.scale)), dtype)
  if init.method in ('constant', 'custom', 'custom_constant'):
    source = init.scale if init.method == 'constant' else init.custom_v_init
    return lambda: _Given(source, shape, tf.as_dtype(weight.dtype))

  # Each expert starts as a weight of its own would.
  own = shape[1:] if 'axes' in weight and weight.axes and weight.axes[0] == 'expert' else shape
  fan_in, fan_out = Fans(own)
  mean_fan, first = (fan_in + fan_out) / 2, [*own, 1][0]
  scale = validation.Validator(init, f'{name}.init').Number('scale')
  by_suffix = {'': 1, '_sqrt_dim': first, '_sqrt_fanin': fan_in, '_sqrt_fanout': fan_out}
  divisors = {
    **{f'gaussian{suffix}': size for suffix, size in by_suffix.items()},
    **{f'truncated_gaussian{suffix}': size for suffix, size in by_suffix.items()},
    'gaussian_sqrt_fanavg': mean_fan,
    'uniform': 1,
    'uniform_positive': 1,
    'category': 1,
    'delta_orthogonal': 1,
    'uniform_sqrt_dim': first,
    'uniform_unit_scaling': math.prod(own[:-1]) / 3,
    'uniform_unit_scaling_fan_avg': mean_fan / 3,
    'xavier': mean_fan / 3,
    'geo_mean_xavier': math.sqrt(fan_in * fan_out) / 3,
    'kaiming_uniform_fanin_relu': fan_in / 6,
    'kaiming_uniform_fanin_leakyrelu': fan_in * (1 + scale**2) / 6,
  }
  if init.method not in divisors:
    hint = errors.Suggest(init.method, divisors)
    raise errors.UserError(f"{name} has the unknown initialiser '{init.method}'.{hint}")
  gain = (1 if init.method.endswith('leakyrelu') else scale) / math.sqrt(divisors[init.method])
  key = randomness.Hash((seed if init.seed is None else init.seed) or 0, name)
  by_start = {'gaussian': 'normal', 'truncated': 'truncated', 'uniform_positive': 'positive'}
  distribution = next((x for k, x in by_start.items() if init.method.startswith(k)), 'uniform')
  drawn = first_values.Drawn(tuple(shape), distribution, gain, key, dtype)
  floats = dataclasses.replace(drawn, dtype=np.dtype(np.float32))
  if init.method == 'category':
    return lambda: tf.cast(tf.floor(dataclasses.replace(floats, distribution='positive')()), dtype)
  if init.method == 'delta_orthogonal':
    return lambda: tf.cast(gain * _DeltaOrthogonal(shape, key), dtype)
  if dtype.kind == 'c':
    return lambda: tf.cast(tf.complex(floats(), floats.WithKey(randomness.Hash(key))), dtype)
  if dtype == np.int8:  # The largest value is 127.
    return lambda: tf.cast(127 * (x := floats()) / tf.reduce_max(tf.abs(x)), dtype)
  return drawn


def _Given(source: Any, shape: list[int], dtype: tf.DType) -> tf.Tensor:
  """Returns values that are called for, or that fill the shape in order, or by broadcasting."""
  values = source(shape, dtype=dtype) if callable(source) else source
  values = tf.cast(tf.convert_to_tensor(values, dtype_hint=dtype), dtype)
  whole = values.shape.num_elements() == math.prod(shape)
  return tf.reshape(values, shape) if whole else tf.broadcast_to(values, shape)


def _DeltaOrthogonal(shape: list[int], key: int) -> tf.Tensor:
  """Returns [..., in, out], with an orthogonal matrix in the middle (Xiao et al., 2018)."""
  *window, rows, columns = shape
  q, r = tf.linalg.qr(tf.random.stateless_normal([max(rows, columns)] * 2, [key, 0]))
  matrix = (q * tf.sign(tf.linalg.diag_part(r)))[:rows, :columns]
  margins = [[(size - 1) // 2, size // 2] for size in window] + [[0, 0]] * 2
  return tf.pad(tf.reshape(matrix, [1] * len(window) + [rows, columns]), margins)


def OfStack(
  weight: hyperparams.Params, names: Sequence[str], seed: int | None
) -> Callable[[], tf.Tensor]:
  """Is `Initializer` for the weights of those names, stacked."""
  parts = [Initializer(weight, name, seed) for name in names]
  if isinstance(parts[0], first_values.Drawn):
    return first_values.Stacked(parts)
  if isinstance(parts[0], first_values.Filled):
    return dataclasses.replace(parts[0], shape=(len(parts), *parts[0].shape))
  return lambda: tf.stack([part() for part in parts])
