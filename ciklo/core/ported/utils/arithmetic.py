"""Products, reductions and elementwise functions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.layers import linear
from ciklo.core.ported.utils import shaping
from ciklo.core.tensors import shapes


def Matmul(x: Any, y: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
  """Is `tf.matmul` for two matrices."""
  return tf.matmul(shapes.HasRank(x, 2), shapes.HasRank(y, 2), *args, **kwargs)


def ProjectLastDim(
  inputs: Any,
  weight: Any,
  input_dim: Any,
  output_dim: Any,
  use_einsum: bool = True,
  qlayer: Any = None,
) -> tf.Tensor:
  """Maps [..., input_dim] to [..., output_dim].

  The default domain of a `qlayer` computes it, by `QEinsum` or without `use_einsum` by `QMatmul`.
  """
  rows, columns = shaping.ToStaticShape([input_dim, output_dim])
  inputs, weight = shapes.HasShape(inputs, [..., rows]), shapes.HasShape(weight, [rows, columns])
  if qlayer is None or not qlayer.HasQDomain():
    return tf.einsum('...i,io->...o', inputs, weight)
  if use_einsum and inputs.shape.rank != 2:
    return qlayer.QEinsum('...i,io->...o', inputs, weight)
  return qlayer.QMatmul(inputs, weight)


def BlockDiagonalMatmul(
  inputs: Any, w: Any, input_num_blocks: int, mix_kernel: Any = None
) -> tf.Tensor:
  """Multiplies each of the equal parts of the last axis by its matrix in `w` [blocks, in, out].

  With `mix_kernel` [blocks, blocks], part i of the result is the sum of all, weighted by row i.
  """
  w = shapes.HasShape(w, [input_num_blocks, -1, -1])
  return linear.BlockDiagonalProduct(tf.convert_to_tensor(inputs), w, mix_kernel)


def BlockDiagonalProjectLastDim(
  inputs: Any,
  weight: Any,
  input_dim: Any,
  output_dim: Any,
  num_blocks: int = 1,
  mix_kernel: Any = None,
  use_einsum: bool = True,
) -> tf.Tensor:
  """Is `BlockDiagonalMatmul` with a check of the sizes. `use_einsum` cannot change the result."""
  sizes = [size // num_blocks for size in shaping.ToStaticShape([input_dim, output_dim])]
  weight = shapes.HasShape(weight, [num_blocks, *sizes])
  return BlockDiagonalMatmul(inputs, weight, num_blocks, mix_kernel)


def MultiTaskProjection(
  weights: Any,
  biases: Any,
  inputs: Any,
  tasks: Any,
  einsum_order: str,
  quant_layer: Any = None,
  w_q_name: str = '',
  w_q_domain: str = 'default',
  qat_output: bool = False,
) -> tf.Tensor:
  """Projects each position by the weights of its task.

  Args:
    weights: [tasks, in, out].
    biases: [tasks, out], or None.
    inputs: [batch, in] or [batch, time, in].
    tasks: [], [batch] or [batch, time].
    einsum_order: 'select_and_multiply' or 'multiply_and_select', which differ in speed.
    quant_layer: None, or a layer without a quantisation domain.
    w_q_name: without effect.
    w_q_domain: the same.
    qat_output: the same.
  """
  if quant_layer is not None and quant_layer.HasQDomain():
    raise errors.UserError(f'{quant_layer.path}.qdomain is set; MultiTaskProjection takes none.')
  own, chosen = 'bt'[: shapes.GetRank(inputs) - 1], 'bt'[: shapes.GetRank(tasks)]
  if einsum_order == 'select_and_multiply':
    result = tf.einsum(f'{own}i,{chosen}io->{own}o', inputs, tf.gather(weights, tasks))
  elif einsum_order == 'multiply_and_select':
    by_task = tf.einsum(f'{own}i,kio->{own}ko', inputs, weights)
    result = tf.gather(by_task, tasks, axis=len(own), batch_dims=len(chosen))
  else:
    raise errors.UserError(
      f"einsum_order is {einsum_order!r}, not 'select_and_multiply' or 'multiply_and_select'."
    )
  return result if biases is None else result + tf.gather(biases, shaping.ExpandTo(tasks, len(own)))


def ArgMax(inputs: Any) -> tf.Tensor:
  """Returns the place of the first maximum along the last axis: int64, or int32 for a TPU."""
  return tf.argmax(inputs, -1, tf.int32 if cluster_factory.UseTpu() else tf.int64)


def TopK(x_in: Any, k: int) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the largest values along the last axis, and their places."""
  values, places = tf.math.top_k(x_in, k)
  return values, places


def CumSum(x: Any, axis: int = 0, exclusive: bool = False, use_einsum: bool = False) -> tf.Tensor:
  """Is `tf.cumsum`. `use_einsum` cannot change the result."""
  return tf.cumsum(x, axis, exclusive)


def _Total(tensors: Iterable[Any], fn: Callable[[Any], tf.Tensor]) -> tf.Tensor:
  sums = [tf.reduce_sum(fn(x.values if isinstance(x, tf.IndexedSlices) else x)) for x in tensors]
  return tf.reduce_sum(tf.stack(sums)) if sums else tf.constant(0.0)


def SumSquared(tensor_list: Iterable[Any]) -> tf.Tensor:
  """Returns the sum of the squares of all values."""
  return _Total(tensor_list, tf.square)


def SumAbs(tensor_list: Iterable[Any]) -> tf.Tensor:
  """Returns the sum of the magnitudes of all values."""
  return _Total(tensor_list, tf.abs)


def ReduceRms(x: Any) -> tf.Tensor:
  """Returns the root of the mean square."""
  return tf.sqrt(tf.reduce_mean(tf.square(x)))


def HasNanOrInf(x: Any) -> tf.Tensor:
  """Whether any value is not finite."""
  x = tf.convert_to_tensor(x.values if isinstance(x, tf.IndexedSlices) else x)
  parts = tf.stack([tf.math.real(x), tf.math.imag(x)]) if x.dtype.is_complex else x
  return ~tf.reduce_all(tf.math.is_finite(parts))


def clip_by_value(
  t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None
) -> tf.Tensor:
  """Is `tf.clip_by_value`, also for the two parts of complex numbers."""
  t, limits = tf.convert_to_tensor(t), (clip_value_min, clip_value_max)
  if not t.dtype.is_complex:
    return tf.clip_by_value(t, *limits, name)
  return tf.complex(*(tf.clip_by_value(f(t), *limits) for f in (tf.math.real, tf.math.imag)), name)


def DivideNoNan(x: Any, y: Any) -> tf.Tensor:
  """Returns `x / y`, but 0 where `y` is, for any floating-point type."""
  zero = tf.equal(y, 0)
  quotient = x / tf.where(zero, tf.ones_like(y), y)
  return tf.where(zero, tf.zeros_like(quotient), quotient)


def MaybeSoftCapLogits(x: Any, cap: float = 0.0) -> tf.Tensor:
  """Squeezes `x` smoothly into (-cap, cap), if `cap` is above 0."""
  return tf.tanh(x / cap) * cap if cap > 0 else x


def Softmax(
  logits: Any, axis: int | None = None, extra_logit: Any = None, name: str | None = None
) -> tf.Tensor:
  """Is `tf.nn.softmax`. With `extra_logit`, a further class takes a share, and is left out."""
  if extra_logit is None:
    return tf.nn.softmax(logits, axis, name)
  logits, axis = tf.convert_to_tensor(logits), -1 if axis is None else axis
  extra = tf.cast(extra_logit, logits.dtype)
  top = tf.stop_gradient(tf.maximum(tf.reduce_max(logits, axis, keepdims=True), extra))
  shares = tf.exp(logits - top)
  return tf.divide(shares, tf.reduce_sum(shares, axis, keepdims=True) + tf.exp(extra - top), name)


def PiecewiseConstant(
  x_in: Any, boundaries: Sequence[float], values: Sequence[Any], vdtype: tf.DType
) -> tf.Tensor:
  """Returns `values[i]`, where i of the boundaries are at most the scalar `x_in`."""
  if len(values) != len(boundaries) + 1 or list(boundaries) != sorted(boundaries):
    raise errors.Refused(
      f'PiecewiseConstant needs rising boundaries and one value more: {boundaries}, {values}.'
    )
  passed = tf.cast(x_in, tf.float32) >= tf.constant(boundaries, tf.float32)
  return tf.gather(tf.convert_to_tensor(values, vdtype), tf.reduce_sum(tf.cast(passed, tf.int32)))
