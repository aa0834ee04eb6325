"""Lingvo's beam search, in stock ops."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.decoding import rows
from ciklo.core.model import base_layer
from ciklo.core.ported.decoding import callbacks
from ciklo.core.ported.decoding import expansion
from ciklo.core.ported.decoding import hyps as hyps_lib
from ciklo.core.ported.decoding import loop
from ciklo.core.ported.decoding import outputs
from ciklo.core.tensors import shapes

_NONE = expansion.NONE
# Stands for the best finished score until there is one. A beam that is all below it gives up.
_HOPELESS = -1e36
# The least and the most attention that counts for a source position.
_COVERAGE_RANGE = 0.001, 0.5


class BeamSearchSharedParams(base_layer.BaseLayer):
  """The fields that beam searches have in common."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_hyps_per_beam', 8, 'How many hypotheses are followed, and returned.')
    p.Define('target_seq_length_ratio', 1.0, 'The attention that a source position should get.')
    p.Define('length_normalization', 0.0, 'A score is divided by (1 + length / 5) to this power.')
    p.Define('coverage_penalty', 0.0, 'Weight of the penalty for source positions passed over.')
    p.Define('valid_eos_max_logit_delta', 5.0, 'An end has to be within this of the likeliest id.')
    p.Define('local_eos_threshold', -100.0, "An end's own log-probability has to be above this.")
    p.Define('beam_size', 3.0, 'A beam is done once all of it is this far below its best output.')
    p.Define('target_sos_id', 1, "The decoder's first input.")
    p.Define('target_eos_id', 2, 'The id that ends an output.')
    p.Define('target_eoc_id', -1, "A transducer's blank, which ends one in the last chunk; or -1.")
    p.Define('target_seq_len', 0, 'Most steps. What has not ended by then is not returned.')
    p.Define('merge_paths', False, 'Whether hypotheses that differ only in blanks become one.')
    p.Define('force_eos_in_top_k', False, 'Whether an end is considered whatever its rank.')
    p.Define('force_last_chunk_eoc_in_top_k', False, "The same for the last chunk's blank.")
    p.Define('batch_major_state', True, 'If false, states of 3 or more axes are [time, rows, ...].')
    p.Define('batch_major_compute', False, "Whether states have an example's rows side by side.")
    carried.Hints(p, 'Every step of the search takes the same path.', short_seq_limit=0)
    p.Define('terminate_beams_independently', False, 'Whether a beam that is done stops at once.')
    return p


class BeamSearchHelper(BeamSearchSharedParams):
  """Follows the likeliest hypotheses, and ranks those that end as in Wu et al. (2016)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('allow_empty_terminated_hyp', True, 'Whether an output may be blanks alone.')
    p.Define('ensure_full_beam', False, 'Whether a beam is done only with a full set of outputs.')
    p.Define('force_eos_in_last_step', False, 'Whether all hypotheses end in the last step.')
    p.Define('atten_vecs_in_hypothesis_protos', True, 'Whether `topk_hyps` hold the attention.')
    carried.Hints(p, 'All paths with the same labels are merged.', merged_topk_buffer_size_factor=2)
    carried.Refused(p, 'Give each state a row for each hypothesis.', reorder_tarzan_states=False)
    p.name = 'beam_search'
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    check.Number('length_normalization', -math.inf)
    if check.Number('coverage_penalty', -math.inf):
      check.Number('target_seq_length_ratio', ends='(]')
      if not p.atten_vecs_in_hypothesis_protos:
        check.Fail('coverage_penalty', '0 without atten_vecs_in_hypothesis_protos')
    if p.force_eos_in_top_k and p.force_last_chunk_eoc_in_top_k:
      check.Fail('force_last_chunk_eoc_in_top_k', 'False with force_eos_in_top_k')
    if p.merge_paths and p.target_eoc_id < 0:
      check.Fail('merge_paths', 'False without a target_eoc_id')

  def BeamSearchDecode(
    self,
    theta: NestedMap,
    encoder_outputs: Any,
    num_hyps_per_beam_override: int = 0,
    init_beam_search_state: Any = None,
    pre_beam_search_step_callback: Any = None,
    post_beam_search_step_callback: Any = None,
    max_steps: Any = None,
  ) -> outputs.BeamSearchDecodeOutput:
    """Decodes a batch with the callbacks that `callbacks.Decoder` describes.

    The coverage penalty takes `encoder_outputs.seq_lengths` [batch], or else `padding`
    [source_time, batch]. With `target_eoc_id`, a step's results have `is_last_chunk` [rows].
    """
    p, width = self.params, num_hyps_per_beam_override
    width = width if width > 0 else self.check.Integer('num_hyps_per_beam')
    decoder = callbacks.Decoder(
      theta,
      encoder_outputs,
      width,
      init_beam_search_state,
      pre_beam_search_step_callback,
      post_beam_search_step_callback,
    )
    steps = callbacks.Steps(self, max_steps)
    results, ids, states = decoder.Start(p.target_sos_id)
    sources = _SourceLengths(encoder_outputs) if p.coverage_penalty else None
    s, history = NestedMap(self._Empty(results, width, steps), ids=ids, states=states), None
    if p.atten_vecs_in_hypothesis_protos:
      source_time = shapes.GetShape(results.atten_probs, 2)[1]
      unattended = tf.zeros([*shapes.GetShape(s.hyps.scores), source_time])
      history = loop.History(unattended, steps)
      s.attention = history.start
      if p.coverage_penalty:
        s.hyps.coverage = unattended
    s = loop.Run(
      lambda s: (s.time < steps) & ~tf.reduce_all(s.done),
      lambda s: self._Step(decoder, steps, sources, history, s),
      s,
    )
    return _Output(s, history.Stack(s.attention) if history else None, tf.is_tensor(steps))

  def _Empty(self, results: NestedMap, width: int, steps: Any) -> NestedMap:
    """Returns what the loop carries, but for the decoder's part and the attention."""
    p, count = self.params, shapes.GetShape(results.log_probs, 1)[0]
    if not tf.is_tensor(count) and count % width:
      raise errors.UserError(f'{self.path} follows {width} hypotheses each, but got {count} rows.')
    batch = count // width
    zeros = tf.zeros([batch, width, steps], tf.int32)
    # At each step: the id, its log-probability, and the place in the beam that it came from.
    path = NestedMap(ids=zeros, step_scores=tf.zeros_like(zeros, tf.float32), parents=zeros)
    nothing = tf.zeros([batch, width], tf.int32)
    s = NestedMap(
      hyps=NestedMap(
        path=path, scores=tf.one_hot(nothing[:, 0], width, 0.0, _NONE), counts=nothing
      ),
      ended=NestedMap(path=path, scores=tf.fill([batch, width], _NONE), lengths=nothing),
      best=tf.fill([batch], _HOPELESS),
      done=tf.zeros([batch], tf.bool),
      broken=tf.zeros([batch], tf.bool),
    )
    if p.merge_paths:
      s.hyps.labels = zeros - 1
    return s

  def _Step(
    self, decoder: callbacks.Decoder, steps: Any, sources: Any, history: Any, s: NestedMap
  ) -> NestedMap:
    p, width, hyps = self.params, decoder.width, s.hyps
    results, states = decoder.Score(s.ids, s.states, s.time)

    def Result(name: str, dtype: tf.DType, *rest: Any) -> tf.Tensor:
      x = shapes.HasShape(results[name], [shapes.GetShape(s.ids)[0], *rest])
      return tf.ensure_shape(tf.cast(x, dtype), [s.ids.shape[0], *[None] * len(rest)])

    log_probs, last_chunk = Result('log_probs', tf.float32, -1), None
    if (
      log_probs.shape[1] is not None and max(p.target_eos_id, p.target_eoc_id) >= log_probs.shape[1]
    ):
      field = 'target_eos_id' if p.target_eos_id > p.target_eoc_id else 'target_eoc_id'
      self.check.Fail(field, f"below the decoder's {log_probs.shape[1]} classes")
    if p.target_eoc_id >= 0:
      last_chunk = rows.ByExample(Result('is_last_chunk', tf.bool)[:, None], width)
    if history:
      attention = rows.ByExample(Result('atten_probs', tf.float32, -1), width)
      s.attention = history.Put(s.attention, s.time, attention)
      if p.coverage_penalty:
        hyps.coverage += attention

    last_step = tf.equal(s.time + 1, steps) & bool(p.force_eos_in_last_step)
    proposals = expansion.Proposals(p, log_probs, hyps.scores, last_chunk, last_step)
    endings, final = expansion.Endings(p, proposals, hyps.counts, last_chunk, last_step)
    searching = ~(s.done & bool(p.terminate_beams_independently))
    endings.scores = tf.where(searching[:, None], endings.scores, _NONE)
    s.ended = self._WithEndings(s, endings, sources)
    s.best = tf.maximum(s.best, tf.reduce_max(endings.scores, 1))
    s.broken |= searching & proposals.broken

    chosen = expansion.Survivors(p, proposals, final, hyps)
    s.hyps = hyps.Transform(lambda x: rows.Pick(x, chosen.parents))
    s.hyps.update(path=_Extended(s.hyps.path, chosen, s.time), scores=chosen.scores)
    s.hyps.counts += tf.cast(tf.not_equal(chosen.ids, p.target_eoc_id), tf.int32)
    if p.merge_paths:
      s.hyps.labels = expansion.Labels(hyps, chosen, p.target_eoc_id)
    beaten = tf.reduce_all(chosen.scores <= s.best[:, None] - p.beam_size, 1)
    s.done |= s.broken | (beaten & (s.ended.lengths[:, -1] > 0) if p.ensure_full_beam else beaten)

    s.ids = tf.ensure_shape(rows.ByRow(chosen.ids)[:, None], s.ids.shape)
    states = callbacks.Reordered(states, chosen.parents, p.batch_major_state, p.batch_major_compute)
    s.states = decoder.Accept(s.ids, states, s.states)
    return s

  def _WithEndings(self, s: NestedMap, endings: NestedMap, sources: Any) -> NestedMap:
    """Returns the best of the outputs so far and of those that end now."""
    p, width, length = self.params, endings.ids.shape[1], s.time + 1
    places = tf.zeros_like(endings.ids) + tf.range(width)
    path = _Extended(s.hyps.path, NestedMap(endings, parents=places), s.time)
    size = tf.cast(length, tf.float32)
    if p.merge_paths:  # No one path has earned the score, so each step gets an equal share.
      path.step_scores = tf.zeros_like(path.step_scores) + endings.scores[..., None] / size
    scores = endings.scores / (1 + size / 5) ** p.length_normalization
    if p.coverage_penalty:
      ratio = p.target_seq_length_ratio
      scores += p.coverage_penalty * ratio * _LogCoverage(s.hyps.coverage / ratio, sources)
    new = NestedMap(path=path, scores=scores, lengths=tf.where(scores > _NONE, length, 0))
    both = tf.nest.map_structure(lambda *x: tf.concat(x, 1), s.ended, new)
    best = tf.math.top_k(both.scores, width).indices  # Of equal ones the shorter stays ahead.
    return both.Transform(lambda x: rows.Pick(x, best))


def _Output(
  s: NestedMap, attention: tf.Tensor | None, trim: bool
) -> outputs.BeamSearchDecodeOutput:
  path, broken = s.ended.path, s.broken[:, None]
  batch, width, steps = shapes.GetShape(path.ids)
  lengths = tf.where(broken, 0, s.ended.lengths)
  scores = tf.where(lengths > 0, s.ended.scores, tf.where(broken, math.nan, 0.0))
  ids = tf.reshape(tf.where(lengths[..., None] > 0, path.ids, 0), [batch * width, steps])
  if (
    attention is not None
  ):  # Of [steps, batch, width, source_time], each output gets its own path's.
    by_step = tf.gather(attention, tf.transpose(path.parents, [2, 0, 1]), batch_dims=2)
    attention = tf.transpose(by_step, [1, 2, 0, 3])
  return outputs.BeamSearchDecodeOutput(
    topk_hyps=hyps_lib.Encode(path.ids, lengths, path.step_scores, scores, attention),
    topk_ids=ids[:, : tf.reduce_max(lengths)] if trim else ids,
    topk_lens=tf.reshape(lengths, [batch * width]),
    topk_scores=scores,
    topk_decoded=None,
    other_states=s.states,
    topk_alignment={},
  )


def _Extended(path: NestedMap, chosen: NestedMap, time: tf.Tensor) -> NestedMap:
  now = tf.equal(tf.range(shapes.GetShape(path.ids)[2]), time)
  return path.TransformWithKey(lambda name, x: tf.where(now, chosen[name][..., None], x))


def _LogCoverage(coverage: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
  """Sums the logs of [batch, width, source_time] over each source, whose rest got no attention."""
  source_time, lengths = shapes.GetShape(coverage)[2], lengths[:, None]
  logs = tf.math.log(tf.clip_by_value(coverage, *_COVERAGE_RANGE))
  seen = tf.reduce_sum(tf.where(tf.range(source_time) < lengths[..., None], logs, 0.0), -1)
  unseen = tf.cast(tf.maximum(lengths - source_time, 0), tf.float32)
  return seen + unseen * math.log(_COVERAGE_RANGE[0])


def _SourceLengths(encoder_outputs: Any) -> tf.Tensor:
  lengths = getattr(encoder_outputs, 'seq_lengths', None)
  if lengths is None:
    padding = tf.cast(tf.nest.flatten(encoder_outputs.padding)[0], tf.float32)
    lengths = tf.round(tf.reduce_sum(1 - padding, 0))
  return tf.cast(tf.reshape(lengths, [-1]), tf.int32)
