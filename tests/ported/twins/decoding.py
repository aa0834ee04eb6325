"""Searches over a decoder that is a table, and the summaries that return something."""

import numpy as np

from ciklo import compat as tf
from ciklo.core import base_decoder
from ciklo.core import beam_search_helper
from ciklo.core import py_utils
from ciklo.core import scorers
from ciklo.core import summary_utils
from ciklo.core import tpu_summary
from tests.support import twins

NestedMap = py_utils.NestedMap
BATCH, SOURCE, STATES = 3, 4, 101


class Table(base_decoder.BaseBeamSearchDecoder):
  """Looks up log-probabilities and attention by a hash of the example and of its ids so far."""

  @classmethod
  def Params(cls):
    p = super().Params().Set(target_seq_len=6)
    p.Define('classes', 7, '')
    p.Define('table', '', 'Names the values.')
    p.Define('ties', False, 'Whether the log-probabilities are whole numbers.')
    p.Define('grows', False, 'Whether a state gains a row at each step.')
    p.beam_search.num_hyps_per_beam = 3
    return p

  def _Look(self, hashes):
    p = self.params
    logits = 3 * twins.Values(f'logits{p.table}', STATES, p.classes)
    log_probs = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    attention = twins.Values('attention', STATES, SOURCE) ** 4 / 2
    return NestedMap(
      log_probs=tf.gather(np.round(log_probs) if p.ties else log_probs, hashes),
      atten_probs=tf.gather(attention, hashes),
      is_last_chunk=hashes % 3 < 1,
    )

  def _Turned(self, x, width, to_states):
    if not self.params.beam_search.batch_major_compute:
      return x
    split = tf.reshape(x, [width, BATCH] if to_states else [BATCH, width])
    return tf.reshape(tf.transpose(split), [BATCH * width])

  def _InitBeamSearchStateCallback(self, theta, encoder_outputs, width):
    hashes = tf.tile(tf.range(BATCH), [width])
    states = NestedMap(hashes=self._Turned(hashes, width, True), time_step=tf.constant(0))
    if self.params.grows:
      states.cache = tf.zeros([0, BATCH * width, 1], tf.int32)
      states.rnn_states = [NestedMap(r=tf.constant([4, 5]))]
      states.fusion_states = NestedMap(lm_states=NestedMap(prev_ids=states.cache[..., 0]))
    return self._Look(hashes), states

  def _PreBeamSearchStepCallback(self, theta, encoder_outputs, ids, states, width, step):
    hashes = (self._Turned(states.hashes, width, False) * 17 + ids[:, 0] + 5) % STATES
    states = states.DeepCopy()
    states.hashes, states.time_step = self._Turned(hashes, width, True), states.time_step + 1
    if self.params.grows:
      states.cache = tf.concat([states.cache, ids[None]], 0)
      lm = states.fusion_states.lm_states
      lm.prev_ids = tf.concat([lm.prev_ids, hashes[None]], 0)
    return self._Look(hashes), states

  def _PostBeamSearchStepCallback(self, theta, encoder_outputs, ids, states):
    return states


def Decoder(fields, search='beam_search'):
  p = Table.Params()
  return twins.Layer(p, **{k if k in p else f'{search}.{k}': x for k, x in fields.items()})


def Encoded():
  return NestedMap(padding=tf.transpose(twins.Paddings([4, 2, 3], SOURCE)))


def Top(found):
  return [found.topk_ids, found.topk_lens, found.topk_scores, tf.shape(found.topk_hyps)]


def Searching(*variants, **options):
  return twins.Case(*variants, gradients=False, **options)


def Beam(fields):
  found = Decoder(fields).BeamSearchDecode(Encoded())
  # The states of a beam that has stopped mean nothing.
  return Top(found), None if 'terminate_beams_independently' in fields else found.other_states


@Searching(
  {'length_normalization': 0.8, 'coverage_penalty': 0.3, 'target_seq_length_ratio': 1.5},
  {'ties': True, 'force_eos_in_last_step': True, 'batch_major_compute': True},
  {'target_eoc_id': 0, 'merge_paths': True, 'merged_topk_buffer_size_factor': 9, 'classes': 5},
)
def BeamSearch(fields):
  return Beam(fields)


@Searching(
  {'num_hyps_per_beam': 1, 'force_eos_in_top_k': True, 'valid_eos_max_logit_delta': 3.0},
  {'beam_size': 0.1, 'ensure_full_beam': True, 'local_eos_threshold': -2.0},
  {'beam_size': 0.1, 'terminate_beams_independently': True, 'length_normalization': 2.0},
  {'target_eoc_id': 0, 'force_last_chunk_eoc_in_top_k': True, 'classes': 9},
  {'target_eoc_id': 1, 'allow_empty_terminated_hyp': False, 'table': 'b'},
  slow=True,
)
def BeamSearchRules(fields):
  return Beam(fields)


@Searching(compiles=False)
def GrowingStates():
  return Beam({'grows': True, 'batch_major_state': False})


@Searching(compiles=False)
def HypothesesAndALimitThatIsATensor():
  decoder, encoded = (
    Decoder({'coverage_penalty': 0.2}),
    NestedMap(seq_lengths=tf.constant([6, 1, 4])),
  )
  found = decoder.beam_search.BeamSearchDecode(
    decoder.theta,
    encoded,
    2,
    decoder._InitBeamSearchStateCallback,
    decoder._PreBeamSearchStepCallback,
    decoder._PostBeamSearchStepCallback,
    max_steps=tf.placeholder_with_default(9, []),
  )
  # The last four bytes are the normalised score, which may be rounded otherwise.
  sizes = tf.maximum(tf.strings.length(found.topk_hyps) - 4, 0)
  return Top(found), tf.io.encode_base64(tf.strings.substr(found.topk_hyps, 0 * sizes, sizes))


@Searching(slow=True)
def Merged():
  decoders = Decoder({'name': 'a'}), Decoder({'name': 'b', 'table': 'b', 'num_hyps_per_beam': 2})
  found = [decoder.BeamSearchDecode(Encoded()) for decoder in decoders]
  return Top(beam_search_helper.MergeBeamSearchOutputs(4, found))


@Searching()
def Greedy():
  return Decoder({'grows': False, 'target_seq_len': 9}).GreedySearchDecode(Encoded())


@Searching(
  {'num_hyps_per_beam': 2, 'temperature': 0.7, 'target_eoc_id': 0},
  {'top_k': 3, 'nucleus_p': 0.8, 'epsilon': 0.1, 'temperature': 3.0, 'ties': True},
)
def Sampled(fields):
  decoder = Decoder(fields, 'target_sequence_sampler')
  found = decoder.SampleTargetSequences(decoder.theta, Encoded(), tf.constant(7))
  return decoder._PostprocessSample(found, is_tpu=True)


def Steered(fields, biased, stochastic):
  encoded = Encoded()
  encoded.targets = NestedMap(
    labels=3 + twins.Ids('labels', 4, BATCH, 4),
    weights=tf.abs(twins.Values('weights', BATCH, 4)),
    paddings=twins.Paddings([4, 1, 3], 4),
  )
  encoded.stochastic_beam_search = NestedMap(
    top_p_threshold=tf.constant([1.0, 0.95, 0.99]),
    seed=tf.constant([1, 2, 3]),
    src_ids=twins.Ids('source', 9, BATCH, SOURCE),
    src_paddings=tf.transpose(encoded.padding),
  )
  decoder = Decoder({'stochastic_beam_search_top_k': 5, **fields})
  return Top(decoder.StochasticBeamSearchDecodeBiased(encoded, biased, stochastic))


@Searching()
def BiasedAndStochastic():
  return Steered({}, True, True)


@Searching(({}, True, False), ({'bias_only_if_consistent': False}, True, False), slow=True)
def Biased(arguments):
  return Steered(*arguments)


@twins.Case()
def Summaries():
  x, paddings = twins.Input('x', 2, 3, 2, 2), twins.Paddings([3, 1], 3)
  sparse = tf.IndexedSlices(x[0, :1], tf.constant([1]))
  pairs = NestedMap(a=py_utils.VarGrad(x[0], sparse), b=[py_utils.VarGrad(x, 2 * x)])
  with tpu_summary.context(), tf.name_scope('outer/'):
    tpu_summary.scalar('mean', tf.reduce_mean(x))
    tpu_summary.pw_tensor('row', x[0])
    handed = tpu_summary.merge_all(), tpu_summary.merge_all_pw_tensor()
  norms = summary_utils.AddNormSummary('all', pairs)
  return summary_utils.PrepareSequenceForPlot(x, paddings, 'x'), norms, handed


@twins.Case(compiles=False)
def Bleu():
  scorer = scorers.BleuScorer(3, 'bpe')
  scorer.AddSentence('the ca@@ t sat on the mat', b'the cat sat on a m@@ at')
  joined = [scorers.Unsegmenter(kind)('\u2581a b@@ \u2581c') for kind in (None, 'wpm', 'bpe')]
  return tf.constant(scorer.ComputeOverallScore()), joined, list(scorers.NGrams('abcd', 3))
