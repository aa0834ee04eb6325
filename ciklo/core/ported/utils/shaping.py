"""Changes of a tensor's shape."""

import math
from typing import Any

import tensorflow as tf

from ciklo.core.ported.builders import symbols
from ciklo.core.tensors import shapes


def ToStaticShape(shape: Any) -> Any:
  """Returns a size or a list of sizes, with the value of each symbol and `tf.Dimension`."""
  if isinstance(shape, (list, tuple)):
    return list(map(ToStaticShape, shape))
  return int(symbols.ToStatic(shape)) if symbols.IsExpr(shape) else tf.compat.dimension_value(shape)


def Zeros(shape: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
  """Is `tf.zeros` for a shape that may hold symbols."""
  return tf.zeros(ToStaticShape(shape), *args, **kwargs)


def GetSize(tensor: Any) -> Any:
  """Returns the number of values, as an int where it is known."""
  tensor = tf.convert_to_tensor(tensor)
  return math.prod(tensor.shape) if tensor.shape.is_fully_defined() else tf.size(tensor)


def AppendDims(x: Any, ndims: Any) -> tf.Tensor:
  """Returns `x` with further axes of size 1 at the end."""
  if tf.is_tensor(ndims):
    return tf.reshape(x, tf.pad(tf.shape(x), [[0, ndims]], constant_values=1))
  return tf.convert_to_tensor(x)[(..., *[None] * ndims)]


def ExpandTo(x: Any, target_rank: Any) -> tf.Tensor | None:
  """Returns `x` with axes of size 1 at the end, up to a rank. None gives None."""
  return None if x is None else AppendDims(x, target_rank - shapes.GetRank(x))


def ExpandAndPadOrTrimTo(x: Any, target_shape: Any, pad_val: Any = 0) -> tf.Tensor | None:
  """Makes `x` broadcast against a shape: axes of size 1 stay, and others are padded or cut."""
  if x is None:
    return None
  dynamic = tf.is_tensor(target_shape)
  x = ExpandTo(x, GetSize(target_shape) if dynamic else len(target_shape))
  if dynamic or not x.shape.is_fully_defined():
    return shapes.PadOrTrimTo(x, tf.where(tf.equal(tf.shape(x), 1), 1, target_shape), pad_val)
  pairs = zip(x.shape, target_shape, strict=True)
  return shapes.PadOrTrimTo(x, [1 if own == 1 else size for own, size in pairs], pad_val)


def RepeatDim(tensor: Any, multiple: Any, axis: int) -> tf.Tensor:
  """Repeats each entry along an axis in its place: [a, b] twice is [a, a, b, b]."""
  return tf.repeat(tensor, multiple, axis)
