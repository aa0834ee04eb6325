"""Beam search."""

from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import interface
from ciklo.core.decoding import rows
from ciklo.core.decoding import sampling
from ciklo.core.tensors import shapes

_IMPOSSIBLE = interface.IMPOSSIBLE
# From this power on the longer output always wins, and ranks still fit in float32.
_LARGEST_POWER = 1e12


def BeamSearch(
  problem: interface.Problem, max_length: int, width: int, length_normalization: float, count: int
) -> interface.Hypotheses:
  """Follows `width` hypotheses for each example, and returns the best `count`.

  A score is the log-probability over ((5 + length) / 6) ^ `length_normalization` (Wu et al., 2016).
  Hypotheses that are cut off at `max_length` compete by that score with those that ended. The loop
  ends as soon as no open hypothesis can overtake one of the best, so the other examples of a batch
  do not change a result. A beam of one is greedy decoding.
  """
  power = min(length_normalization, _LARGEST_POWER)
  if width == 1:
    found = sampling.Greedy(problem, max_length)
  else:
    found = _Search(problem, max_length, width, power, count)
  scores = found.scores / _Base(found.lengths + _Column(problem.offsets, 0)) ** power
  return found._replace(scores=tf.where(found.lengths > 0, scores, found.scores))


def _Search(
  problem: interface.Problem, max_length: int, width: int, power: float, count: int
) -> interface.Hypotheses:
  """Returns the best hypotheses with their plain log-probabilities."""
  [batch], places = shapes.GetShape(problem.start_ids), tf.range(max_length)
  limits, offsets = _Column(problem.limits, max_length), _Column(problem.offsets, 0)

  def Rank(log_probs: tf.Tensor, length: Any) -> tf.Tensor:
    """Returns -log(-score), which orders as the score does, and does not overflow."""
    rank = power * tf.math.log(_Base(length + offsets)) - tf.math.log(tf.maximum(-log_probs, 1e-30))
    return tf.where(interface.Possible(log_probs), rank, _IMPOSSIBLE)

  def Step(s: NestedMap) -> NestedMap:
    step_log_probs, state = problem.LogProbs(s.last, s.time, s.state)
    nan = tf.math.is_nan(step_log_probs[:, :1])
    followed = s.open[:, None] & interface.Possible(s.log_probs)
    broken = s.broken | tf.reduce_any(followed & rows.ByExample(nan, width)[..., 0], 1)
    step_log_probs = tf.where(nan, _IMPOSSIBLE, step_log_probs)

    # With one id that ends, twice the width leaves enough that go on. With more, fewer go on only
    # where over a beam's worth of likelier outputs have ended.
    own = min(2 * width, step_log_probs.shape[-1])
    best, tokens = tf.math.top_k(step_log_probs, own)
    ends = interface.IsAmong(tokens, problem.eos_id)
    if problem.ends:
      ends |= rows.Pick(problem.ends(state, s.time), tokens)
    best, tokens, ends = (rows.ByExample(x, width) for x in (best, tokens, ends))
    totals = tf.reshape(best + s.log_probs[..., None], [batch, width * own])
    totals, chosen = tf.math.top_k(totals, min(2 * width, width * own))
    parents, tokens = chosen // own, rows.Pick(tf.reshape(tokens, [batch, width * own]), chosen)
    ids = tf.where(tf.equal(places, s.time), tokens[..., None], rows.Pick(s.ids, parents))

    length = s.time + 1
    stops = rows.Pick(tf.reshape(ends, [batch, width * own]), chosen) | (length >= limits)
    final = tf.where(stops, totals, _IMPOSSIBLE)
    stopped = ids, tf.zeros_like(tokens) + length, final
    # Equal ranks keep their order, so the shorter output stays ahead.
    ranks, chosen = tf.math.top_k(tf.concat([s.ranks, Rank(final, length)], 1), count)
    log_probs, kept = tf.math.top_k(tf.where(stops, _IMPOSSIBLE, totals), width)
    origins = rows.Numbers(rows.Pick(parents, kept))
    return NestedMap(
      time=length,
      last=rows.ByRow(rows.Pick(tokens, kept)),
      state=tf.nest.map_structure(lambda x: tf.gather(x, origins), state),
      ids=rows.Pick(ids, kept),
      log_probs=log_probs,
      done=[rows.Pick(tf.concat(x, 1), chosen) for x in zip(s.done, stopped, strict=True)],
      ranks=ranks,
      broken=broken,
      open=~broken & (Rank(log_probs[:, :1], limits)[:, 0] > ranks[:, -1]),
    )

  def Tile(x: tf.Tensor) -> tf.Tensor:
    return tf.tile(x, [width] + [1] * (x.shape.rank - 1))

  none, worst = tf.zeros([batch, count, max_length], tf.int32), tf.fill([batch, count], _IMPOSSIBLE)
  first = NestedMap(
    time=tf.constant(0),
    last=Tile(problem.start_ids),
    state=tf.nest.map_structure(Tile, problem.state),
    ids=tf.zeros([batch, width, max_length], tf.int32),
    log_probs=tf.one_hot(tf.zeros([batch], tf.int32), width, 0.0, _IMPOSSIBLE),
    done=[none, none[..., 0], worst],
    ranks=worst,
    broken=tf.zeros([batch], tf.bool),
    open=tf.ones([batch], tf.bool),
  )
  s = interface.Loop(lambda s: (s.time < max_length) & tf.reduce_any(s.open), Step, first)
  ids, lengths, log_probs = s.done
  return interface.Results(ids, lengths, log_probs, s.broken)


def _Base(length: Any) -> tf.Tensor:
  return (5 + tf.cast(length, tf.float32)) / 6


def _Column(x: tf.Tensor | None, default: int) -> Any:
  return default if x is None else x[:, None]
