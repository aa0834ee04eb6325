"""One step of Lingvo's beam search: which hypotheses end, and which go on.

Tensors are [batch, width, ...]. A place in a beam without a hypothesis has the score -inf.
"""

import math
from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import rows
from ciklo.core.tensors import shapes

NONE = -math.inf


def Proposals(
  p: Any, log_probs: tf.Tensor, scores: tf.Tensor, last_chunk: Any, last_step: Any
) -> NestedMap:
  """Returns the next ids that each hypothesis considers.

  Args:
    p: the params of the search.
    log_probs: [rows, classes].
    scores: [batch, width], the hypotheses' so far.
    last_chunk: [batch, width, 1], whether `target_eoc_id` would end each; None without that id.
    last_step: whether each has to end now.

  Returns:
    `ids`, `step_scores` and `scores` as [batch, width, few], the best first; and `broken`
    [batch], whether a hypothesis got a NaN.
  """
  width, classes = scores.shape[1], shapes.GetShape(log_probs)[1]
  so_far = rows.ByRow(scores)[:, None]
  nan = tf.math.is_nan(tf.reduce_sum(log_probs, -1, keepdims=True))
  totals = tf.where(nan, NONE, so_far + log_probs)
  # With a place for each id that may end a hypothesis, a beam's worth are left to go on.
  few = width + 1 + (last_chunk is not None)
  few = tf.minimum(few, classes) if tf.is_tensor(classes) else min(few, classes)
  ids = tf.math.top_k(totals, few).indices

  def Including(wanted: int, place: Any, when: Any) -> tf.Tensor:
    absent = ~tf.reduce_any(tf.equal(ids, wanted), -1, keepdims=True)
    return tf.where(when & absent & tf.equal(tf.range(few), place), wanted, ids)

  if p.force_eos_in_top_k or p.force_eos_in_last_step:
    ids = Including(p.target_eos_id, few - 1, last_step | bool(p.force_eos_in_top_k))
  if p.force_last_chunk_eoc_in_top_k and last_chunk is not None:
    ids = Including(p.target_eoc_id, few - 2, rows.ByRow(last_chunk[..., 0])[:, None])
  found = NestedMap(ids=ids, step_scores=rows.Pick(log_probs, ids), scores=rows.Pick(totals, ids))
  found = found.Transform(lambda x: rows.ByExample(x, width))
  found.broken = tf.reduce_any(rows.ByExample(nan, width)[..., 0] & (scores > NONE), 1)
  return found


def Endings(
  p: Any, proposals: NestedMap, counts: tf.Tensor, last_chunk: Any, last_step: Any
) -> tuple[NestedMap, tf.Tensor]:
  """Returns the proposal with which each hypothesis ends, if any, and a mask of all that would.

  `counts` [batch, width] is each one's number of ids other than `target_eoc_id`.
  """
  ids, scores = proposals.ids, proposals.scores
  likely = scores > scores[..., :1] - p.valid_eos_max_logit_delta
  likely &= proposals.step_scores > p.local_eos_threshold
  final = tf.equal(ids, p.target_eos_id)
  ends = final & (likely | last_step)
  if last_chunk is not None:
    closes = last_chunk & tf.equal(ids, p.target_eoc_id) & ~final
    ends |= closes & likely & ((counts[..., None] > 0) | bool(p.allow_empty_terminated_hyp))
    final |= closes
  # Where both ids could end it, Lingvo takes the less likely.
  place = tf.reduce_max(tf.where(ends, tf.range(shapes.GetShape(ids)[2]), -1), -1)
  chosen = _Fields(proposals).Transform(lambda x: tf.gather(x, tf.maximum(place, 0), batch_dims=2))
  chosen.scores = tf.where(place >= 0, chosen.scores, NONE)
  return chosen, final


def Survivors(p: Any, proposals: NestedMap, final: tf.Tensor, hyps: NestedMap) -> NestedMap:
  """Returns the best proposals that are not `final`, as [batch, width] with their `parents`."""
  batch, width, few = shapes.GetShape(proposals.ids)
  found = _Fields(proposals)
  found.scores = tf.where(final, NONE, found.scores)
  found.parents = tf.zeros_like(found.ids) + tf.range(width)[:, None]
  found = found.Transform(lambda x: tf.reshape(x, [batch, width * few]))
  # Of equal scores the lower id wins, and then the better parent.
  by_id = tf.math.top_k(-found.ids, width * few).indices
  found = found.Transform(lambda x: rows.Pick(x, by_id))
  if p.merge_paths:
    found.scores = _Merged(found, hyps, p.target_eoc_id)
  best = tf.math.top_k(found.scores, width).indices
  return found.Transform(lambda x: rows.Pick(x, best))


def Labels(hyps: NestedMap, chosen: NestedMap, eoc_id: int) -> tf.Tensor:
  """Returns [batch, n, steps]: the ids of extended hypotheses without `eoc_id`, and then -1."""
  labels, counts = (rows.Pick(x, chosen.parents) for x in (hyps.labels, hyps.counts))
  place = tf.where(tf.equal(chosen.ids, eoc_id), -1, counts)
  here = tf.equal(tf.range(shapes.GetShape(labels)[2]), place[..., None])
  return tf.where(here, chosen.ids[..., None], labels)


def _Merged(found: NestedMap, hyps: NestedMap, eoc_id: int) -> tf.Tensor:
  """Gives the best of the proposals with the same labels the probability of all of them."""
  # The beam's labels all differ, so of two alike one adds none, and both spell one of the beam.
  spells = tf.equal(Labels(hyps, found, eoc_id)[:, :, None], hyps.labels[:, None])
  spells = tf.cast(tf.reduce_all(spells, -1), tf.float32)
  places = tf.range(shapes.GetShape(found.ids)[1])
  alike = (tf.matmul(spells, spells, transpose_b=True) > 0) | tf.equal(places[:, None], places)
  scores = tf.where(alike, found.scores[:, None], NONE)
  leads = tf.equal(tf.argmax(scores, -1, tf.int32), places) & (found.scores > NONE)
  return tf.where(leads, tf.reduce_logsumexp(scores, -1), NONE)


def _Fields(proposals: NestedMap) -> NestedMap:
  return NestedMap(ids=proposals.ids, step_scores=proposals.step_scores, scores=proposals.scores)
