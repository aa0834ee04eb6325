"""Paddings: tensors in which 1 marks a position that holds no data."""

from typing import Any

import tensorflow as tf

from ciklo.core.tensors import shapes


def ApplyPadding(
  padding: Any, x: Any, padded: Any = None, use_select: bool = True, ensure_shape: bool = False
) -> tf.Tensor:
  """Returns `x` with `padded` (or zeros) where `padding` is set, even if `x` is NaN there.

  Args:
    padding: broadcast against `x`.
    x: the values.
    padded: what to put at the padded positions.
    use_select: if false, the two are mixed by `padding`, which may then be a fraction.
    ensure_shape: whether to check that the result is no larger than `x`.
  """
  padding, x = tf.convert_to_tensor(padding), tf.convert_to_tensor(x)
  if None not in (padding.shape.rank, x.shape.rank) and padding.shape.rank not in (0, x.shape.rank):
    # [batch, time] would fall on the last two axes of [batch, time, dim], if their sizes fit.
    pairs = zip(padding.shape[::-1], x.shape[::-1], strict=False)
    if not all(a in (1, b) for a, b in pairs) or padding.shape == x.shape[: padding.shape.rank]:
      raise ValueError(f'Paddings of shape {padding.shape} need the rank of the values, {x.shape}.')
  if ensure_shape:
    return tf.ensure_shape(ApplyPadding(padding, x, padded, use_select), x.shape)
  if not use_select:
    share = tf.cast(padding, x.dtype)
    return x * (1 - share) + (0 if padded is None else padded * share)
  is_padded = padding if padding.dtype == tf.bool else padding > 0
  return tf.where(is_padded, tf.zeros([], x.dtype) if padded is None else padded, x)


def LengthsFromPaddings(paddings: Any, dtype: tf.DType | None = None) -> tf.Tensor:
  """Maps [batch, time] to [batch]: the position after the last one that holds data."""
  paddings = shapes.HasRank(paddings, 2)
  positions = tf.range(1, shapes.GetShape(paddings)[1] + 1)
  lengths = tf.reduce_max(tf.where(tf.cast(paddings, tf.bool), 0, positions), axis=1)
  return tf.cast(tf.maximum(lengths, 0), dtype or tf.int32)


def PaddingsFromLengths(lengths: Any, maxlen: Any = None) -> tf.Tensor:
  """Maps [batch] to float32 [batch, maxlen]."""
  return 1 - tf.sequence_mask(shapes.HasRank(lengths, 1), maxlen, tf.float32)


def ZeroPaddedRows(paddings: tf.Tensor | None, x: tf.Tensor) -> tf.Tensor:
  """Zeroes `x` [batch, time, width, channels] where `paddings` [batch, time], if any, is set."""
  return x if paddings is None else ApplyPadding(paddings[:, :, None, None], x)


def StridePaddings(paddings: tf.Tensor, stride: int) -> tf.Tensor:
  """Maps [batch, time] to [batch, ceil(time / stride)]; a stride with any padding is padded."""
  if stride == 1:
    return paddings
  batch, time = shapes.GetShape(paddings)
  strides = -(-time // stride)
  whole = shapes.PadSequenceDimension(paddings, strides * stride, 1)
  return tf.reduce_max(tf.reshape(whole, [batch, strides, stride]), axis=2)


def AlignStrides(
  x: tf.Tensor, paddings: tf.Tensor, window: int, stride: int
) -> tuple[tf.Tensor, tf.Tensor]:
  """Shifts each row so that strided 'SAME' windows fall on it as if no padding followed.

  Where the first window starts depends on the length of the tensor, modulo the stride. It starts
  latest at a whole number of strides, so a row is moved right from there, into its own padding.

  Args:
    x: [batch, time, width, channels].
    paddings: [batch, time].
    window: the size of a window in time.
    stride: the step between windows.

  Returns:
    Both, shifted, with as many strides as before.
  """
  least = max(window - stride, 0) // 2
  longest = (window - 1) // 2 - least
  if not longest:
    return x, paddings
  time = shapes.GetShape(x)[1]
  whole = -(-time // stride) * stride
  shifts = tf.maximum(window - 1 - (LengthsFromPaddings(paddings) - 1) % stride, 0) // 2 - least

  def Shifted(values: tf.Tensor, filler: int) -> tf.Tensor:
    margins = [[0, 0], [longest, whole - time], [0, 0], [0, 0]]
    wide = tf.pad(values, margins, constant_values=tf.cast(filler, values.dtype))
    out = wide[:, longest:]
    for by in range(1, longest + 1):
      out = tf.where(tf.equal(shifts, by)[:, None, None, None], wide[:, longest - by : -by], out)
    return out

  return Shifted(x, 0), Shifted(paddings[:, :, None, None], 1)[:, :, 0, 0]
