"""Shapes that are Python ints where they are known, and tensors where they are not."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.tensors import checks


def GetShape(tensor: Any, ndims: int | None = None) -> Any:
  """Returns the sizes of the first `ndims` axes, or of all. Of unknown rank, a tensor."""
  tensor = tf.convert_to_tensor(tensor)
  if tensor.shape.rank is None:
    return tf.shape(tensor) if ndims is None else [tf.shape(tensor)[i] for i in range(ndims)]
  sizes = tensor.shape.as_list()[:ndims]
  return [tf.shape(tensor)[i] if size is None else size for i, size in enumerate(sizes)]


def GetRank(tensor: Any) -> Any:
  """Returns the number of axes."""
  rank = tf.convert_to_tensor(tensor).shape.rank
  return tf.rank(tensor) if rank is None else rank


def HasRank(tensor: Any, expected_rank: int) -> tf.Tensor:
  """Returns `tensor` after checking its number of axes."""
  return HasShape(tensor, [-1] * expected_rank)


def HasShape(tensor: Any, expected_shape: Any, ndims: int | None = None) -> tf.Tensor:
  """Returns `tensor` after checking its shape; at once where sizes are known, else as it runs.

  Args:
    tensor: the tensor to check.
    expected_shape: a size for each axis. -1 or None is any size; one `...` is any number of axes.
    ndims: if given, only this many leading axes are checked.
  """
  tensor = tf.convert_to_tensor(tensor)
  expected = tf.unstack(expected_shape) if tf.is_tensor(expected_shape) else list(expected_shape)
  if ndims is not None:
    expected = [*expected[:ndims], ...]
  shown = ', '.join('...' if size is ... else str(size) for size in expected)
  message = f'Expected shape [{shown}], got {tensor.shape}'
  gap = next((i for i, size in enumerate(expected) if size is ...), None)
  if tensor.shape.rank is None:
    if gap is not None:
      return tensor
    tensor = tf.ensure_shape(tensor, [None] * len(expected))
  if gap is not None:
    expected[gap : gap + 1] = [-1] * (tensor.shape.rank - len(expected) + 1)
  if len(expected) != tensor.shape.rank:
    raise ValueError(message)
  pending = []
  for actual, wanted in zip(GetShape(tensor), expected, strict=True):
    if not tf.is_tensor(wanted) and wanted in (None, -1):
      continue
    if tf.is_tensor(actual) or tf.is_tensor(wanted):
      pending.append(checks.Check(tf.equal(actual, tf.cast(wanted, tf.int32)), message))
    elif actual != wanted:
      raise ValueError(message)
  return checks.with_dependencies(pending, tensor) if pending else tensor


def PadOrTrimTo(
  x: Any, shape: Sequence[Any], pad_val: Any = 0, pad_after_contents: bool = True
) -> tf.Tensor:
  """Pads or cuts each axis of `x` to `shape`, at its end or else at its start."""
  target = tf.unstack(shape) if tf.is_tensor(shape) else list(shape)
  x = HasRank(x, len(target))
  missing = tf.maximum(tf.stack(target) - tf.shape(x), 0)
  none = tf.zeros_like(missing)
  amounts = tf.stack([none, missing] if pad_after_contents else [missing, none], axis=1)
  x = tf.pad(x, amounts, constant_values=_Filler(pad_val, x.dtype))
  x = tf.slice(x, none if pad_after_contents else tf.shape(x) - target, target)
  return tf.ensure_shape(x, [None if tf.is_tensor(size) else size for size in target])


def PadSequenceDimension(
  x: Any, length: Any, pad_val: Any, shape: Sequence[int] | None = None, axis: int = 1
) -> tf.Tensor:
  """Pads `axis` of `x` to `length`, which may not be shorter. `shape` is the known result."""
  x = tf.convert_to_tensor(x)
  amounts: list[list[Any]] = [[0, 0] for _ in range(x.shape.rank)]
  amounts[axis][1] = length - GetShape(x)[axis]
  if not tf.is_tensor(amounts[axis][1]) and amounts[axis][1] < 0:
    raise ValueError(f'Cannot pad axis {axis} of {x.shape} to the shorter length {length}.')
  padded = tf.pad(x, amounts, constant_values=_Filler(pad_val, x.dtype))
  known = x.shape.as_list()
  known[axis] = None if tf.is_tensor(length) else length
  return tf.ensure_shape(padded, shape or known)


def _Filler(value: Any, dtype: tf.DType) -> Any:
  return (value or '') if dtype == tf.string else tf.cast(value, dtype)
