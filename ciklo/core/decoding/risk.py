"""Minimum-risk training (Shen et al., 2016): a loss on a search's own outputs, on the device."""

import tensorflow as tf

from ciklo.core.decoding import interface


def Overlap(
  ids: tf.Tensor, lengths: tf.Tensor, reference: tf.Tensor, reference_length: tf.Tensor, order: int
) -> tf.Tensor:
  """Returns the F-score of the n-grams in common, as in ROUGE-N: [rows], for ids [rows, time]."""

  def Equal(a: tf.Tensor, b: tf.Tensor, b_length: tf.Tensor) -> tf.Tensor:
    """Whether the n-gram of `a` at i is that of `b` at j, as [rows, i, j]."""
    a, b = (tf.pad(x, [[0, 0], [0, order]]) for x in (a, b))
    same = tf.sequence_mask(b_length - order + 1, b.shape[1] - order)[:, None]
    for k in range(order):
      same &= tf.equal(a[:, k : k - order, None], b[:, None, k : k - order])
    return tf.cast(same, tf.float32)

  own, wanted = Equal(ids, ids, lengths), Equal(ids, reference, reference_length)
  # The k-th occurrence of an n-gram counts if the reference has at least k.
  rank = tf.reduce_sum(tf.linalg.band_part(own, -1, 0), -1)
  found = tf.sequence_mask(lengths - order + 1, ids.shape[1]) & (rank <= tf.reduce_sum(wanted, -1))
  total = tf.maximum(lengths - order + 1, 0) + tf.maximum(reference_length - order + 1, 0)
  common = tf.reduce_sum(tf.cast(found, tf.float32), -1)
  return tf.math.divide_no_nan(2 * common, tf.cast(total, tf.float32))


def Expected(
  found: interface.Hypotheses, log_probs: tf.Tensor, risks: tf.Tensor, sharpness: float
) -> tf.Tensor:
  """Returns the mean [batch] of `risks` [batch, hypotheses], by probability to that power."""
  logits = tf.where(found.lengths > 0, sharpness * log_probs, interface.IMPOSSIBLE)
  return tf.reduce_sum(tf.nn.softmax(logits) * risks, -1)
