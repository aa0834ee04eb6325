"""How a loop reads and writes one row at a time, in a time that does not grow with their number.

The gradients that TensorFlow derives add up, or copy, all the rows in each iteration.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ciklo.core.base import target


class Reader:
  """Hands out the rows of a tensor, each once.

  Attributes:
    start: what the loop carries at first; the gradient is written into it row by row.
  """

  def __init__(self, x: tf.Tensor) -> None:
    self._dtype, self._shape = x.dtype, x.shape[1:]
    # Uncompiled, setting a tensor's row copies it whole.
    self._listed = _HasListGradient(x.dtype)
    if self._listed:
      x = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=_Sizes(self._shape))
    self.start = x

  def Take(self, carried: tf.Tensor, t: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns row `t`, and what to carry on."""

    @tf.custom_gradient
    def Forward(rows: tf.Tensor) -> tuple[Any, Callable[..., tf.Tensor]]:
      def Gradient(of_row: Any, of_rows: Any) -> tf.Tensor:
        of_row = tf.convert_to_tensor(of_row)
        if self._listed:
          return tf.raw_ops.TensorListSetItem(input_handle=of_rows, index=t, item=of_row)
        return tf.tensor_scatter_nd_add(of_rows, tf.reshape(t, [1, 1]), of_row[None])

      row = _Get(rows, t, self._dtype, self._shape) if self._listed else tf.gather(rows, t)
      return (row, tf.identity(rows)), Gradient

    return Forward(carried) if self._dtype.is_floating else (tf.gather(carried, t), carried)


class Writer:
  """Collects `length` tensors such as `like`, each written once.

  Attributes:
    start: what the loop carries at first.
  """

  def __init__(self, like: tf.Tensor, length: Any) -> None:
    self._dtype, self._shape, self._length = like.dtype, like.shape, length
    self._dense = not target.Current().has_lists and like.shape.rank is not None
    if self._dense:  # The first row that is put broadcasts the sizes that are not known yet.
      zeros = tf.zeros([length, *(1 if size is None else size for size in like.shape)], like.dtype)
      self.start = tf.compat.v1.placeholder_with_default(zeros, zeros.shape[:1] + like.shape)
      return
    self.start = tf.raw_ops.TensorListReserve(
      element_shape=_Sizes(like.shape), num_elements=length, element_dtype=like.dtype
    )

  def Put(self, carried: tf.Tensor, t: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    """Sets row `t`, and returns what to carry on."""
    if self._dense:
      here = tf.reshape(tf.equal(tf.range(self._length), t), [-1] + [1] * self._shape.rank)
      return tf.ensure_shape(tf.where(here, row[None], carried), self.start.shape)

    def Forward(rows: tf.Tensor, row: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
      def Gradient(of_rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # Nothing was overwritten, so the row need not be cleared, for which XLA would copy all.
        return of_rows, _Get(of_rows, t, self._dtype, self._shape)

      return tf.raw_ops.TensorListSetItem(input_handle=rows, index=t, item=row), Gradient

    if _HasListGradient(self._dtype):
      return tf.custom_gradient(Forward)(carried, row)
    return Forward(carried, row)[0]

  def Stack(self, carried: tf.Tensor) -> tf.Tensor:
    """Returns [length, ...]."""
    if self._dense:
      return carried
    return tf.raw_ops.TensorListStack(
      input_handle=carried,
      element_shape=_Sizes(self._shape),
      element_dtype=self._dtype,
      num_elements=-1 if tf.is_tensor(self._length) else self._length,
    )


def _HasListGradient(dtype: tf.DType) -> bool:
  # A TPU needs static shapes, which a list loses in a custom gradient.
  on_tpu = target.Current().kind == 'TPU'
  usable = target.Current().has_lists and not on_tpu
  return dtype.is_floating and usable and not tf.executing_eagerly()


def _Get(rows: tf.Tensor, t: tf.Tensor, dtype: tf.DType, shape: tf.TensorShape) -> tf.Tensor:
  return tf.raw_ops.TensorListGetItem(
    input_handle=rows, index=t, element_shape=_Sizes(shape), element_dtype=dtype
  )


def _Sizes(shape: tf.TensorShape) -> tf.Tensor:
  """Returns a shape as the list ops take it, with -1 for whatever is unknown."""
  known = -1 if shape.rank is None else [-1 if size is None else size for size in shape]
  return tf.constant(known, tf.int32)
