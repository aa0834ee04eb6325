"""Beam search."""

from typing import Any

import tensorflow as tf

from ciklo.core.decoding import interface
from ciklo.core.nested_map import NestedMap
from ciklo.core.tensors import shapes

_IMPOSSIBLE = interface.IMPOSSIBLE


def BeamSearch(
  problem: interface.Problem, max_length: int, width: int, length_normalization: float, count: int
) -> interface.Hypotheses:
  """Follows `width` hypotheses for each example, and returns the best `count`.

  A score is the log-probability over ((5 + length) / 6) ^ `length_normalization` (Wu et al., 2016).
  The loop ends as soon as no open hypothesis can overtake one of those, so the other examples of
  a batch do not change a result. Hypotheses that were cut off only fill places that are left.
  """
  [batch], places = shapes.GetShape(problem.start_ids), tf.range(max_length)

  def Penalty(length: Any) -> tf.Tensor:
    return ((5 + tf.cast(length, tf.float32)) / 6) ** length_normalization

  def GoOn(s: NestedMap) -> tf.Tensor:
    hopeful = s.log_probs[:, 0] / Penalty(max_length) > s.done.scores[:, -1]
    return (s.time < max_length) & tf.reduce_any(hopeful)

  def Step(s: NestedMap) -> NestedMap:
    step_log_probs, state = problem.LogProbs(s.last, s.time, s.state)
    classes = step_log_probs.shape[-1]
    # Each beam ends in one way only, so twice the width leaves enough that go on.
    own = min(2 * width, classes)
    best, tokens = (_ByExample(x, width) for x in tf.math.top_k(step_log_probs, own))
    totals = tf.reshape(best + s.log_probs[..., None], [batch, width * own])
    totals, chosen = tf.math.top_k(totals, min(2 * width, width * own))
    parents, tokens = chosen // own, _Pick(tf.reshape(tokens, [batch, width * own]), chosen)
    ids = tf.where(tf.equal(places, s.time), tokens[..., None], _Pick(s.ids, parents))

    ends, length = tf.equal(tokens, problem.eos_id), s.time + 1
    scores = tf.where(ends & (totals > _IMPOSSIBLE / 2), totals / Penalty(length), _IMPOSSIBLE)
    ended = interface.Hypotheses(ids, tf.zeros_like(tokens) + length, scores)
    log_probs, kept = tf.math.top_k(tf.where(ends, _IMPOSSIBLE, totals), width)
    rows = _ByRow(_Pick(parents, kept) * batch + tf.range(batch)[:, None])
    return NestedMap(
      time=length,
      last=_ByRow(_Pick(tokens, kept)),
      state=tf.nest.map_structure(lambda x: tf.gather(x, rows), state),
      ids=_Pick(ids, kept),
      log_probs=log_probs,
      done=_Best(s.done, ended, tf.concat([s.done.scores, scores], 1), count),
    )

  def Tile(x: tf.Tensor) -> tf.Tensor:
    return tf.tile(x, [width] + [1] * (x.shape.rank - 1))

  none = tf.zeros([batch, count, max_length], tf.int32)
  first = NestedMap(
    time=tf.constant(0),
    last=Tile(problem.start_ids),
    state=tf.nest.map_structure(Tile, problem.state),
    ids=tf.zeros([batch, width, max_length], tf.int32),
    log_probs=tf.one_hot(tf.zeros([batch], tf.int32), width, 0.0, _IMPOSSIBLE),
    done=interface.Hypotheses(none, none[..., 0], tf.fill([batch, count], _IMPOSSIBLE)),
  )
  s = interface.Loop(GoOn, Step, first)
  possible = s.log_probs > _IMPOSSIBLE / 2
  scores = tf.where(possible, s.log_probs / Penalty(s.time), _IMPOSSIBLE)
  cut = interface.Hypotheses(s.ids, tf.where(possible, s.time, 0), scores)
  # Equal ranks keep their order.
  ranks = tf.concat([s.done.scores, tf.where(possible, _IMPOSSIBLE / 2, 2 * _IMPOSSIBLE)], 1)
  return _Best(s.done, cut, ranks, count)


def _Best(
  a: interface.Hypotheses, b: interface.Hypotheses, ranks: tf.Tensor, count: int
) -> interface.Hypotheses:
  chosen = tf.math.top_k(ranks, count).indices
  return interface.Hypotheses(*(_Pick(tf.concat(x, 1), chosen) for x in zip(a, b, strict=True)))


def _Pick(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
  return tf.gather(x, indices, batch_dims=1)


def _ByExample(x: tf.Tensor, width: int) -> tf.Tensor:
  """Maps [rows, n] to [batch, width, n]."""
  return tf.transpose(tf.reshape(x, [width, -1, x.shape[-1]]), [1, 0, 2])


def _ByRow(x: tf.Tensor) -> tf.Tensor:
  """Maps [batch, width] to [rows]."""
  return tf.reshape(tf.transpose(x), [-1])
