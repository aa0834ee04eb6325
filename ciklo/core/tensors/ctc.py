"""Connectionist temporal classification (Graves et al., 2006), in fixed shapes."""

from typing import NamedTuple

import tensorflow as tf

from ciklo.core.state import scan
from ciklo.core.tensors import shapes

_IMPOSSIBLE = -1e9


class Path(NamedTuple):
  """What the likeliest class of each frame spells.

  Attributes:
    ids: [batch, time], with zeros after the end.
    lengths: [batch], how many of them count.
    frames: [batch, time], the first frame of each.
    scores: [batch], the path's log-probability.
  """

  ids: tf.Tensor
  lengths: tf.Tensor
  frames: tf.Tensor
  scores: tf.Tensor


def Greedy(logits: tf.Tensor, frames: tf.Tensor, blank: int) -> Path:
  """Decodes logits [batch, time, classes], of which `frames` [batch] count."""
  time = shapes.GetShape(logits)[1]
  log_probs, counts = tf.nn.log_softmax(tf.cast(logits, tf.float32)), tf.sequence_mask(frames, time)
  best = tf.argmax(log_probs, -1, tf.int32)
  kept = counts & tf.not_equal(best, blank) & tf.not_equal(best, _Shifted(best, 1, blank))
  lengths = tf.reduce_sum(tf.cast(kept, tf.int32), 1)
  places = tf.sort(tf.where(kept, tf.range(time), time), 1) % time
  ids = tf.where(tf.sequence_mask(lengths, time), tf.gather(best, places, batch_dims=1), 0)
  scores = tf.reduce_sum(tf.where(counts, tf.reduce_max(log_probs, -1), 0.0), 1)
  return Path(ids, lengths, places, scores)


def Loss(
  logits: tf.Tensor,
  frames: tf.Tensor,
  labels: tf.Tensor,
  lengths: tf.Tensor,
  blank: int,
  too_long: float = 0.0,
) -> tf.Tensor:
  """Returns minus the log-probability [batch] of the labels.

  Args:
    logits: [batch, time, classes].
    frames: [batch], how many of them count.
    labels: [batch, longest].
    lengths: [batch], how many of those count.
    blank: the class that stands for no label.
    too_long: the result where the frames are too few for the labels. It has no gradient.
  """
  batch, time, classes = shapes.GetShape(logits)
  # The states are the labels with a blank before, between and after them.
  states = tf.reshape(tf.stack([tf.fill(tf.shape(labels), blank), labels], -1), [batch, -1])
  states = tf.pad(states, [[0, 0], [0, 1]], constant_values=blank)
  counts = tf.sequence_mask(frames, time)[..., None]
  log_probs = tf.nn.log_softmax(tf.where(counts, tf.cast(logits, tf.float32), 0.0))
  emitted = tf.einsum('btc,bsc->tbs', log_probs, tf.one_hot(states, classes))
  places, last = tf.range(shapes.GetShape(states)[1]), 2 * lengths[:, None]
  no_skip = tf.where(tf.equal(states, _Shifted(states, 2, blank)), _IMPOSSIBLE, 0.0)
  steps = tf.stop_gradient(emitted), tf.range(time)[:, None, None] < frames[:, None]

  def Forward(before: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    reached = _LogSum(before, _Shifted(before, 1), _Shifted(before, 2) + no_skip) + step[0]
    return (tf.where(step[1], reached, before),) * 2

  def Backward(after: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    x = after + step[0]
    return tf.where(step[1], _LogSum(x, _Shifted(x, -1), _Shifted(x + no_skip, -2)), after), after

  ends = tf.where(tf.equal(places, last) | tf.equal(places, last - 1), 0.0, _IMPOSSIBLE)
  starts = tf.where(tf.equal(places, 0 * last), 0.0, _IMPOSSIBLE)
  (final, alphas), (_, betas) = (
    scan.Scan(Forward, starts, steps),
    scan.Scan(Backward, ends, steps, reverse=True),
  )
  total = tf.stop_gradient(tf.reduce_logsumexp(final + ends, -1))
  possible = ~(total <= _IMPOSSIBLE / 2)  # A NaN is to show.
  # The gradient is how often each state is visited, so the loops need not be differentiated.
  visits = tf.where(steps[1] & possible[:, None], tf.exp(alphas + betas - total[:, None]), 0.0)
  linear = tf.reduce_sum(tf.stop_gradient(visits) * emitted, [0, 2])
  return tf.where(possible, tf.stop_gradient(linear) - linear - total, too_long)


def _Shifted(x: tf.Tensor, by: int, fill: float = _IMPOSSIBLE) -> tf.Tensor:
  kept, margins = (x[:, :-by], [by, 0]) if by > 0 else (x[:, -by:], [0, -by])
  return tf.pad(kept, [[0, 0], margins], constant_values=fill)


def _LogSum(*terms: tf.Tensor) -> tf.Tensor:
  stacked = tf.stack(terms)
  most = tf.reduce_max(stacked, 0)
  # The floor keeps `exp` from the slow numbers near 0.
  return most + tf.math.log(tf.reduce_sum(tf.exp(tf.maximum(stacked - most, -50.0)), 0))
