"""What a query may not attend to, and the softmax that heeds it."""

import functools
from typing import Any

import tensorflow as tf

from ciklo.core.tensors import shapes

# Swallows any logit in 32 bits, and a few of them still add up to a finite number.
HIDDEN = -1e30


def GetDtypeMin(dtype: tf.DType = tf.float32) -> tf.Tensor:
  """Returns what a segment mask has for a hidden key: a number near the lowest of its type."""
  return tf.constant(-0.7 * dtype.max, dtype)


def SegmentMask(
  segment_id: tf.Tensor | None,
  source_segment_id: tf.Tensor | None,
  dtype: tf.DType = tf.float32,
  apply_dtype_min: bool = True,
) -> Any:
  """Maps [batch, queries] and [batch, keys] to [batch, 1, queries, keys], or a None to None.

  It is 0 for equal ids. For others it is `GetDtypeMin`, or without `apply_dtype_min` 1.
  """
  if segment_id is None or source_segment_id is None:
    return None
  apart = tf.not_equal(segment_id[:, None, :, None], source_segment_id[:, None, None, :])
  if not apply_dtype_min:
    return tf.cast(apart, dtype)
  mask = tf.cast(apart, dtype) * GetDtypeMin(dtype)
  mask.ciklo_segments = [tf.convert_to_tensor(x) for x in (segment_id, source_segment_id)]
  return mask


def SegmentsOf(segment_mask: tf.Tensor | None) -> list[tf.Tensor] | None:
  """Returns the two tensors of ids, if `SegmentMask` has made it from them."""
  return getattr(segment_mask, 'ciklo_segments', None)


def CausalPadding(slen: Any, dtype: tf.DType = tf.float32) -> tf.Tensor:
  """Returns [queries, keys], which is 1 where the key comes after the query."""
  return tf.cast(tf.range(slen)[None, :] > tf.range(slen)[:, None], dtype)


def Causal(queries: Any, keys: Any) -> tf.Tensor:
  """Returns a `per_step_padding` that hides later keys. The last query is at the last key."""
  later = CausalPadding(keys)[None, -queries:]
  later.ciklo_is_causal = isinstance(queries, int) and isinstance(keys, int) and queries == keys
  return later


def IsCausal(per_step_padding: tf.Tensor | None) -> bool:
  """Whether it is a square that `Causal` has made."""
  return getattr(per_step_padding, 'ciklo_is_causal', False)


def CausalSegmentMask(segment_ids: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
  """Is `SegmentMask` of [batch, time] with itself, which also hides the later keys."""
  later = CausalPadding(shapes.GetShape(segment_ids)[1], tf.bool)
  return tf.where(later, GetDtypeMin(dtype), SegmentMask(segment_ids, segment_ids, dtype))


def Distances(first_position: Any, queries: Any, keys: Any) -> tf.Tensor:
  """Returns how far each key lies before each query, as [queries, keys].

  With a `first_position` for each row, [batch, 1], it is [batch, 1, queries, keys].
  """
  by_row = tf.convert_to_tensor(first_position).shape.rank == 2
  first = first_position[:, None, None] if by_row else first_position
  return first + tf.range(queries)[:, None] - tf.range(keys)


def Hidden(
  paddings: tf.Tensor | None, segment_mask: tf.Tensor | None, per_step_padding: tf.Tensor | None
) -> tf.Tensor | None:
  """Joins the kinds of mask into booleans that broadcast to [batch, heads, queries, keys]."""
  parts = [] if paddings is None else [IsSet(paddings[:, None, None, :])]
  parts += [] if segment_mask is None else [segment_mask < 0]
  parts += [] if per_step_padding is None else [IsSet(per_step_padding[:, None])]
  return functools.reduce(tf.logical_or, parts) if parts else None


def IsSet(paddings: tf.Tensor) -> tf.Tensor:
  """Returns paddings of any type as booleans."""
  return paddings if paddings.dtype == tf.bool else paddings > 0


def Softmax(
  logits: tf.Tensor, hidden: tf.Tensor | None, extra_logit: float | None = None
) -> tf.Tensor:
  """Normalises the last axis in at least 32 bits. A query that sees no key weighs all alike.

  An `extra_logit` is that of one more key, which is never hidden and whose weight is left out.
  """
  wide = tf.cast(logits, tf.float32) if logits.dtype.size < 4 else logits
  if hidden is not None:
    wide += tf.cast(hidden, wide.dtype) * HIDDEN
  if extra_logit is None:
    return tf.cast(tf.nn.softmax(wide), logits.dtype)
  wide = tf.concat([wide, tf.ones_like(wide[..., :1]) * extra_logit], -1)
  return tf.cast(tf.nn.softmax(wide)[..., :-1], logits.dtype)
