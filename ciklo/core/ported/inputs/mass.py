"""Masked sequence-to-sequence pre-training (Song et al., 2019)."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import errors

_START, _END = 1, 2


class Mass(NamedTuple):
  """A source with spans hidden, and the target that has to give them back."""

  src_ids: tf.Tensor
  tgt_ids: tf.Tensor
  tgt_labels: tf.Tensor
  tgt_weights: tf.Tensor


def mass(
  ids: Any,
  weights: Any,
  actual_seq_len: Any,
  mask_id: int,
  vocab_size: int,
  mask_ratio: float = 0.5,
  mask_minlen: int = 0,
  span_len: int = 100000,
  random_start_prob: float = 0.6,
  keep_prob: float = 0.1,
  rand_prob: float = 0.1,
  mask_prob: float = 0.8,
  mask_target: bool = True,
  first_unreserved_id: int = 4,
  name: str | None = None,
) -> Mass:
  """Hides spans of each text. The choice follows the graph's seed.

  Args:
    ids: [batch, time], each text with its end, which is the id 2.
    weights: [batch, time].
    actual_seq_len: [batch].
    mask_id: stands for what is hidden.
    vocab_size: random ids are below it.
    mask_ratio: the share of each text that is chosen.
    mask_minlen: a text of which fewer ids would be chosen stays whole.
    span_len: the most ids in a span.
    random_start_prob: the chance that all spans lie anywhere. Otherwise one is at either end.
    keep_prob: the chance that a chosen id stays.
    rand_prob: that it becomes a random one.
    mask_prob: that it becomes `mask_id`.
    mask_target: whether the target's other places get `mask_id`, and no weight.
    first_unreserved_id: the lowest random id.
    name: has no effect.
  """
  chances = keep_prob, rand_prob, mask_prob
  if min(chances) < 0 or not math.isclose(sum(chances), 1, abs_tol=1e-5):
    raise errors.UserError(f'keep_prob, rand_prob and mask_prob {chances} have to add up to 1.')
  if not (0 < mask_ratio < 1 and 0 <= random_start_prob <= 1 and span_len > 0):
    raise errors.UserError(
      'mass needs a mask_ratio between 0 and 1, a random_start_prob from 0 to 1 and a span_len '
      f'above 0, not {mask_ratio}, {random_start_prob} and {span_len}.'
    )
  ids, weights = tf.cast(ids, tf.int32), tf.cast(weights, tf.float32)
  shape = tf.shape(ids)
  lengths = tf.clip_by_value(tf.cast(actual_seq_len, tf.int32), 0, shape[1])[:, None]
  counts = tf.cast(tf.cast(lengths, tf.float32) * mask_ratio, tf.int32)
  counts = tf.where(counts < mask_minlen, 0, counts)
  chosen = tf.ensure_shape(_Spans(shape, lengths, counts, span_len, random_start_prob), ids.shape)

  draw = tf.random.uniform(shape)
  random = tf.random.uniform(shape, first_unreserved_id, vocab_size, tf.int32) if rand_prob else ids
  hidden = tf.where(draw < mask_prob, mask_id, tf.where(draw < mask_prob + rand_prob, random, ids))

  def Shifted(x: tf.Tensor, first: Any) -> tf.Tensor:
    kept = tf.where(tf.equal(ids, _END), tf.zeros_like(x), x)[:, :-1]
    return tf.where(lengths > 0, tf.pad(kept, [[0, 0], [1, 0]], constant_values=first), x)

  others = ~chosen & (tf.range(shape[1]) < lengths) & (counts > 0) & mask_target
  return Mass(
    tf.where(chosen, hidden, ids),
    tf.where(others, mask_id, Shifted(ids, _START)),
    tf.identity(ids),
    tf.where(others, 0.0, Shifted(weights, 1.0)),
  )


def _Spans(
  shape: tf.Tensor, lengths: tf.Tensor, counts: tf.Tensor, span: int, anywhere: float
) -> tf.Tensor:
  """Chooses `counts` [batch, 1] places, by shuffling the spans among the other single places."""
  items, spans = tf.range(shape[1]), -(-counts // span)
  is_span = items < spans
  singles = tf.cast(items < spans + lengths - counts, tf.int32)
  sizes = tf.where(is_span, tf.minimum(counts - items * tf.minimum(span, counts), span), singles)
  draw = tf.random.uniform([shape[0], 1])
  at_an_end = tf.equal(items, spans - 1) & (draw >= anywhere)
  keys = tf.where(
    at_an_end, tf.where(draw < (1 + anywhere) / 2, 2.0, -1.0), tf.random.uniform(shape)
  )
  order = tf.argsort(keys)
  ends = tf.cumsum(tf.gather(sizes, order, batch_dims=1), 1)
  owners = tf.searchsorted(ends, tf.broadcast_to(items, shape), 'right')
  chosen = tf.gather(order < spans, tf.minimum(owners, shape[1] - 1), batch_dims=1)
  return chosen & (items < lengths)
