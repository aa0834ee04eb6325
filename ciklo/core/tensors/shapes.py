"""Shapes that are Python ints where they are known, and tensors where they are not."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.tensors import checks


class RankError(ValueError, AssertionError):
  """A tensor has the wrong number of axes, for which Lingvo raises either."""


def GetShape(tensor: Any, ndims: int | None = None, optimize_for_reshape: bool = False) -> Any:
  """Returns the sizes of the first `ndims` axes, or of all. Of unknown rank, a tensor.

  With `optimize_for_reshape`, the first size that is not known is -1.
  """
  tensor = tf.convert_to_tensor(tensor)
  if tensor.shape.rank is None:
    return tf.shape(tensor) if ndims is None else [tf.shape(tensor)[i] for i in range(ndims)]
  sizes = tensor.shape.as_list()[:ndims]
  if optimize_for_reshape and None in sizes:
    sizes[sizes.index(None)] = -1
  return [tf.shape(tensor)[i] if size is None else size for i, size in enumerate(sizes)]


def GetRank(tensor: Any) -> Any:
  """Returns the number of axes."""
  rank = tf.convert_to_tensor(tensor).shape.rank
  return tf.rank(tensor) if rank is None else rank


def HasRank(tensor: Any, expected_rank: Any) -> tf.Tensor:
  """Returns `tensor` after checking its number of axes."""
  if tf.is_tensor(expected_rank):
    return checks.with_dependencies([checks.assert_equal(tf.rank(tensor), expected_rank)], tensor)
  return HasShape(tensor, [-1] * expected_rank)


def HasShape(tensor: Any, expected_shape: Any, ndims: int | None = None) -> tf.Tensor:
  """Returns `tensor` after checking its shape; at once where sizes are known, else as it runs.

  Args:
    tensor: the tensor to check.
    expected_shape: a size for each axis. -1 or None is any size; one `...` is any number of axes.
    ndims: if given, only this many leading axes are checked.
  """
  tensor = tf.convert_to_tensor(tensor)
  if _HasUnknownLength(expected_shape) or (tensor.shape.rank is None and ndims is not None):
    check = checks.assert_shape_match(tf.shape(tensor)[:ndims], expected_shape[:ndims])
    return checks.with_dependencies([check], tensor)
  expected = _Sizes(expected_shape)
  if ndims is not None:
    expected = [*expected[:ndims], ...]
  shown = ', '.join(
    '...' if size is ... else '?' if tf.is_tensor(size) else str(size) for size in expected
  )
  message = f'Expected shape [{shown}], got {tensor.shape}'
  gap = next((i for i, size in enumerate(expected) if size is ...), None)
  if tensor.shape.rank is None:
    if gap is not None:
      return tensor
    tensor = tf.ensure_shape(tensor, [None] * len(expected))
  if gap is not None:
    expected[gap : gap + 1] = [-1] * (tensor.shape.rank - len(expected) + 1)
  if len(expected) != tensor.shape.rank:
    raise RankError(f'Tensor does not match rank of expected shape. {message}')
  pending = []
  for axis, (actual, wanted) in enumerate(zip(GetShape(tensor), expected, strict=True)):
    if not tf.is_tensor(wanted) and wanted in (None, -1):
      continue
    if tf.is_tensor(actual) or tf.is_tensor(wanted):
      wanted = tf.cast(wanted, tf.int32)
      pending.append(
        checks.Check(
          tf.equal(wanted, actual) | (wanted < 0), checks.Where(f'mismatch shape: {message}')
        )
      )
    elif actual != wanted:
      raise ValueError(f'Tensor does not match expected shape on dimension {axis}. {message}')
  return checks.with_dependencies(pending, tensor) if pending else tensor


def PadOrTrimTo(x: Any, shape: Any, pad_val: Any = 0, pad_after_contents: bool = True) -> tf.Tensor:
  """Pads or cuts each axis of `x` to `shape`, at its end or else at its start. -1 keeps an axis."""
  if _HasUnknownLength(shape):
    target, known = tf.cast(shape, tf.int32), None
  else:
    sizes = _Sizes(shape)
    if any(size is None for size in sizes):
      raise ValueError(f'Cannot pad or trim to {shape}, which is not fully defined.')
    x = HasRank(x, len(sizes))
    sizes = [GetShape(x)[i] if not tf.is_tensor(n) and n == -1 else n for i, n in enumerate(sizes)]
    target = tf.stack([tf.cast(size, tf.int32) for size in sizes])
    known = [None if tf.is_tensor(size) else size for size in sizes]
  x = tf.convert_to_tensor(x)
  missing = tf.maximum(target - tf.shape(x), 0)
  none = tf.zeros_like(missing)
  amounts = tf.stack([none, missing] if pad_after_contents else [missing, none], axis=1)
  x = tf.pad(x, amounts, constant_values=_Filler(pad_val, x.dtype))
  x = tf.slice(x, none if pad_after_contents else tf.shape(x) - target, target)
  return tf.ensure_shape(x, known)


def PadSequenceDimension(
  x: Any, length: Any, pad_val: Any, shape: Sequence[int] | None = None, axis: int = 1
) -> tf.Tensor:
  """Pads `axis` of `x` to `length`, which may not be shorter. `shape` is the known result."""
  x = tf.convert_to_tensor(x)
  if x.shape.rank is None:
    at_end = tf.one_hot(axis % tf.rank(x), tf.rank(x), dtype=tf.int32)[:, None] * [0, 1]
    filler = _Filler(pad_val, x.dtype)
    return tf.ensure_shape(
      tf.pad(x, at_end * (length - tf.shape(x)[axis]), 'CONSTANT', filler), shape
    )
  amounts: list[list[Any]] = [[0, 0] for _ in range(x.shape.rank)]
  amounts[axis][1] = length - GetShape(x)[axis]
  if not tf.is_tensor(amounts[axis][1]) and amounts[axis][1] < 0:
    raise ValueError(
      f'Cannot pad axis {axis} of {x.shape} to the shorter length {length}. Paddings must be '
      'non-negative.'
    )
  padded = tf.pad(x, amounts, constant_values=_Filler(pad_val, x.dtype))
  known = x.shape.as_list()
  known[axis] = None if tf.is_tensor(length) else length
  return tf.ensure_shape(padded, shape or known)


def _Filler(value: Any, dtype: tf.DType) -> Any:
  if dtype == tf.string:
    return value if tf.is_tensor(value) else value or ''
  return tf.cast(value, dtype)


def _HasUnknownLength(shape: Any) -> bool:
  return tf.is_tensor(shape) and not shape.shape.is_fully_defined()


def _Sizes(shape: Any) -> list[Any]:
  return tf.unstack(shape) if tf.is_tensor(shape) else list(map(tf.compat.dimension_value, shape))
