"""The loss of a transducer (Graves, 2012), in fixed shapes.

An alignment is a path through the points (t, u): a blank leads to the next frame t + 1, and a label
to u + 1. Either step leads to the next diagonal t + u, so a loop takes a diagonal at a time.
"""

from collections.abc import Callable
import math
from typing import Any

import tensorflow as tf

from ciklo.core.state import scan
from ciklo.core.tensors import shapes

_IMPOSSIBLE = -1e30


def Loss(
  logits: tf.Tensor, frames: tf.Tensor, labels: tf.Tensor, lengths: tf.Tensor, blank: int
) -> tf.Tensor:
  """Returns minus the log-probability [batch] of the labels, or 0 if they have no alignment.

  The loss is float32, and has a first derivative only. What does not count may hold anything. A row
  is NaN if one of its logits is, or if one of its labels is the blank or no class.

  Args:
    logits: [batch, time, longest + 1, classes], at each frame after each number of labels.
    frames: [batch], how many of the frames count.
    labels: [batch, longest].
    lengths: [batch], how many of those count.
    blank: the class that stands for no label.
  """
  logits = shapes.HasShape(logits, [-1, -1, shapes.GetShape(labels)[1] + 1, -1])
  _, time, places, classes = shapes.GetShape(logits)
  counts = (
    tf.sequence_mask(frames, time)[..., None] & tf.sequence_mask(lengths + 1, places)[:, None]
  )
  # Where no label follows, the blank stands in for one.
  follows = tf.sequence_mask(lengths, places)
  given = tf.where(follows, tf.pad(labels, [[0, 0], [0, 1]]), blank)
  ids = tf.clip_by_value(given, 0, classes - 1)
  unknown = tf.reduce_any(follows & (tf.not_equal(ids, given) | tf.equal(ids, blank)), 1)

  x = tf.cast(tf.stop_gradient(logits), tf.float32)
  top = tf.reduce_max(x, -1)
  odds = tf.exp(x - top[..., None])
  mass = tf.reduce_sum(odds, -1)
  wanted = tf.gather(x, tf.tile(ids[:, None], [1, time, 1]), batch_dims=3)
  blanks, nexts = (one - top - tf.math.log(mass) for one in (x[..., blank], wanted))
  total, of_blanks, of_nexts = _Alignments(
    tf.where(counts & (blanks > _IMPOSSIBLE), blanks, _IMPOSSIBLE),
    tf.where(counts & follows[:, None] & (nexts > _IMPOSSIBLE), nexts, _IMPOSSIBLE),
    frames,
    lengths,
  )
  possible = total > _IMPOSSIBLE / 2
  broken = unknown | tf.reduce_any(counts & tf.math.is_nan(mass), [1, 2])
  loss = tf.where(broken, math.nan, tf.where(possible, -total, 0.0))

  # The gradient is how often each step is taken, so the loop need not be differentiated.
  @tf.custom_gradient
  def WithGradient(_: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    def Gradient(of_loss: Any) -> tf.Tensor:
      scale = tf.where(broken, math.nan, tf.where(possible, tf.convert_to_tensor(of_loss), 0.0))
      stay, move = (share * scale[:, None, None] for share in (of_blanks, of_nexts))
      grad = odds * ((stay + move) / mass)[..., None]
      grad -= stay[..., None] * tf.one_hot(blank, classes)
      grad -= move[..., None] * tf.one_hot(ids, classes)[:, None]
      return tf.cast(tf.where(counts[..., None], grad, 0.0), logits.dtype)

    return tf.identity(loss), Gradient

  return WithGradient(logits)


def _Alignments(
  blanks: tf.Tensor, nexts: tf.Tensor, frames: tf.Tensor, lengths: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
  """Sums over the paths whose steps have the log-probabilities [batch, time, places].

  Returns:
    The log of the sum [batch], and the share of it that takes each blank and each label.
  """
  _, time, places = shapes.GetShape(blanks)
  stay, move = _Diagonals(blanks), _Diagonals(nexts)
  starts, ends = (tf.one_hot(u, places, 0.0, _IMPOSSIBLE) for u in (0 * lengths, lengths))
  # A path that has ended goes on at no cost, so that all rows end on the last diagonal.
  ended = tf.range(time + places)[:, None] >= frames + lengths
  stay = tf.where(ended[..., None], ends, stay)

  def Step(x: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    a, b = x + step[0], _Shifted(x, 1) + step[1]
    return tf.maximum(a, b) + tf.math.log1p(_Exp(-tf.abs(a - b))), x

  # Mirrored, the backward variables follow the forward ones' rule, and one loop finds both.
  steps = (
    tf.stack([stay, tf.reverse(stay, [0, 2])], 1),
    tf.stack([_Shifted(move, 1), tf.reverse(move, [0, 2])], 1),
  )
  last, both = scan.Scan(Step, tf.stack([starts, tf.reverse(ends, [1])]), steps)
  alphas, betas = both[:, 0], tf.reverse(both[:, 1], [0, 2])
  through = tf.stack([alphas + stay + betas, alphas + move + _Shifted(betas, -1)])
  # Each path takes one step from each diagonal. Their own sum, unlike the total, cancels the
  # rounding errors that the loop has gathered.
  shares = _Exp(through - tf.reduce_max(through, [0, 3], keepdims=True))
  shares = tf.where(shares > 1e-20, shares, 0.0) / tf.reduce_sum(shares, [0, 3], keepdims=True)
  return tf.reduce_max(last[0] + ends, -1), _Frames(shares[0], time), _Frames(shares[1], time)


def _Diagonals(x: tf.Tensor) -> tf.Tensor:
  """Maps [batch, time, places] to [time + places, batch, places], with (t, u) at (t + u, u)."""
  batch, time, places = shapes.GetShape(x)
  count = time + places
  # Read with rows that are one shorter, each row starts one later than that before it.
  x = tf.pad(tf.transpose(x, [0, 2, 1]), [[0, 0], [0, 0], [0, places + 1]], 'CONSTANT', _IMPOSSIBLE)
  x = tf.reshape(x, [batch, places * (count + 1)])[:, : places * count]
  return tf.transpose(tf.reshape(x, [batch, places, count]), [2, 0, 1])


def _Frames(x: tf.Tensor, time: Any) -> tf.Tensor:
  """Undoes `_Diagonals`."""
  count, batch, places = shapes.GetShape(x)
  x = tf.pad(tf.reshape(tf.transpose(x, [1, 2, 0]), [batch, places * count]), [[0, 0], [0, places]])
  return tf.transpose(tf.reshape(x, [batch, places, count + 1])[..., :time], [0, 2, 1])


def _Shifted(x: tf.Tensor, by: int) -> tf.Tensor:
  kept, margins = (x[..., :-by], [by, 0]) if by > 0 else (x[..., -by:], [0, -by])
  return tf.pad(kept, [[0, 0], [0, 0], margins], constant_values=_IMPOSSIBLE)


def _Exp(x: tf.Tensor) -> tf.Tensor:
  # The floor keeps `exp` from the slow numbers near 0.
  return tf.exp(tf.maximum(x, -50.0))
