"""What a query may not attend to, and the softmax that heeds it."""

import functools
from typing import Any

import tensorflow as tf

# Swallows any logit in 32 bits, and a few of them still add up to a finite number.
HIDDEN = -1e30


def SegmentMask(
  segment_id: tf.Tensor, source_segment_id: tf.Tensor, dtype: tf.DType = tf.float32
) -> tf.Tensor:
  """Maps [batch, queries] and [batch, keys] to [batch, 1, queries, keys], below 0 if unequal."""
  apart = tf.not_equal(segment_id[:, None, :, None], source_segment_id[:, None, None, :])
  return tf.cast(apart, dtype) * (-0.7 * dtype.max)


def CausalPadding(slen: Any, dtype: tf.DType = tf.float32) -> tf.Tensor:
  """Returns [queries, keys], which is 1 where the key comes after the query."""
  return tf.cast(tf.range(slen)[None, :] > tf.range(slen)[:, None], dtype)


def Hidden(
  paddings: tf.Tensor | None, segment_mask: tf.Tensor | None, per_step_padding: tf.Tensor | None
) -> tf.Tensor | None:
  """Joins the kinds of mask into booleans that broadcast to [batch, heads, queries, keys]."""
  parts = [] if paddings is None else [paddings[:, None, None, :] > 0]
  parts += [] if segment_mask is None else [segment_mask < 0]
  parts += [] if per_step_padding is None else [per_step_padding[:, None] > 0]
  return functools.reduce(tf.logical_or, parts) if parts else None


def Softmax(logits: tf.Tensor, hidden: tf.Tensor | None) -> tf.Tensor:
  """Normalises the last axis in at least 32 bits. A query that sees no key weighs all alike."""
  wide = tf.cast(logits, tf.float32) if logits.dtype.size < 4 else logits
  if hidden is not None:
    wide += tf.cast(hidden, wide.dtype) * HIDDEN
  return tf.cast(tf.nn.softmax(wide), logits.dtype)
