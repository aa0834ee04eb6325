"""The bases of decoders."""

from typing import Any, NamedTuple

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import rows
from ciklo.core.model import base_layer
from ciklo.core.ported.decoding import beam_search_helper
from ciklo.core.ported.decoding import outputs
from ciklo.core.ported.decoding import single
from ciklo.core.ported.decoding import steering
from ciklo.core.tensors import shapes

_SEARCHES = 'beam_search', 'greedy_search', 'target_sequence_sampler'


class DecoderOutput(NamedTuple):
  """What `ComputeLoss` and `ComputePredictions` have returned."""

  metrics: Any
  predictions: Any
  per_sequence: Any


class BaseDecoder(base_layer.BaseLayer):
  """A subclass defines `ComputePredictions` and `ComputeLoss`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('packed_input', False, 'Whether a row may hold several examples.')
    return p

  @classmethod
  def UpdateTargetVocabSize(cls, p: Any, vocab_size: int, wpm_model: str | None = None) -> Any:
    """Returns `p`, with its fields set for a vocabulary."""
    raise NotImplementedError(f'{cls.__name__} does not define UpdateTargetVocabSize.')

  def FProp(self, theta: NestedMap, encoder_outputs: Any, targets: Any) -> DecoderOutput:
    """Predicts `targets` from their own earlier ids, and scores that."""
    predictions = self.ComputePredictions(theta, encoder_outputs, targets)
    metrics, per_sequence = self.ComputeLoss(theta, predictions, targets)
    return DecoderOutput(metrics, predictions, per_sequence)

  def ComputePredictions(self, theta: NestedMap, encoder_outputs: Any, targets: Any) -> Any:
    """Returns whatever `ComputeLoss` takes."""
    raise NotImplementedError(f'{type(self).__name__} does not define ComputePredictions.')

  def ComputeLoss(self, theta: NestedMap, predictions: Any, targets: Any) -> tuple[Any, Any]:
    """Returns (value, weight) pairs by name, and tensors with a row for each sequence."""
    raise NotImplementedError(f'{type(self).__name__} does not define ComputeLoss.')


class BaseBeamSearchDecoder(BaseDecoder):
  """A decoder that searches.

  A subclass defines `_InitBeamSearchStateCallback`, `_PreBeamSearchStepCallback` and
  `_PostBeamSearchStepCallback`, which `callbacks.Decoder` describes.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('target_sos_id', 1, "The first input. It replaces each search's own.")
    p.Define('target_eos_id', 2, "The id that ends an output. It replaces each search's own.")
    p.Define('target_seq_len', 0, "Most steps. It replaces each search's own.")
    p.Define('beam_search', beam_search_helper.BeamSearchHelper.Params(), 'The beam search.')
    p.Define('greedy_search', single.GreedySearchHelper.Params(), 'The greedy search.')
    p.Define('target_sequence_sampler', single.TargetSequenceSampler.Params(), 'The sampler.')
    p.Define('bias_only_if_consistent', True, 'Whether a bias stops once a hypothesis strays.')
    p.Define('stochastic_beam_search_top_k', 8, 'A stochastic search draws among this many ids.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for name in _SEARCHES:
      search = p.Get(name)
      fields = 'target_sos_id', 'target_eos_id', 'target_seq_len'
      search.Set(**{field: p.Get(field) for field in fields if field in search})
      self.CreateChild(name, search)

  def AddExtraDecodingInfo(self, encoder_outputs: Any, targets: Any) -> Any:
    """Returns `encoder_outputs`, to which a subclass may add what its search needs."""
    return encoder_outputs

  def InferenceAdditionalEncoder(self, feeds: Any) -> tuple[NestedMap, NestedMap]:
    """Returns the fetches and feeds that a subclass adds to an inference graph."""
    return NestedMap(), NestedMap()

  def BeamSearchDecode(
    self, encoder_outputs: Any, num_hyps_per_beam_override: int = 0
  ) -> outputs.BeamSearchDecodeOutput:
    """Is `BeamSearchDecodeWithTheta` with the layer's own `theta`."""
    return self.BeamSearchDecodeWithTheta(self.theta, encoder_outputs, num_hyps_per_beam_override)

  def BeamSearchDecodeWithTheta(
    self, theta: NestedMap, encoder_outputs: Any, num_hyps_per_beam_override: int = 0
  ) -> outputs.BeamSearchDecodeOutput:
    """Returns the best hypotheses of `beam_search`."""
    return self.beam_search.BeamSearchDecode(
      theta, encoder_outputs, num_hyps_per_beam_override, *self._Callbacks()
    )

  def GreedySearchDecode(self, encoder_outputs: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Is `GreedySearchDecodeWithTheta` with the layer's own `theta`."""
    return self.GreedySearchDecodeWithTheta(self.theta, encoder_outputs)

  def GreedySearchDecodeWithTheta(
    self, theta: NestedMap, encoder_outputs: Any
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the ids and lengths of `greedy_search`, and whether each row has ended."""
    return self.greedy_search.GreedySearchDecode(theta, encoder_outputs, *self._Callbacks())

  def SampleTargetSequences(
    self, theta: NestedMap, encoder_outputs: Any, random_seed: Any
  ) -> NestedMap:
    """Returns the `ids`, `paddings` and `logits` of `target_sequence_sampler`."""
    return self.target_sequence_sampler.Sample(
      theta, encoder_outputs, random_seed, *self._Callbacks()
    )

  def BeamSearchDecodeBiased(
    self, encoder_outputs: Any, num_hyps_per_beam_override: int = 0
  ) -> outputs.BeamSearchDecodeOutput:
    """Searches with a `steering.Bias` towards `encoder_outputs.targets`."""
    return self.StochasticBeamSearchDecodeBiased(
      encoder_outputs, True, False, num_hyps_per_beam_override
    )

  def StochasticBeamSearchDecodeBiased(
    self, encoder_outputs: Any, biased: bool, stochastic: bool, num_hyps_per_beam_override: int = 0
  ) -> outputs.BeamSearchDecodeOutput:
    """Searches with that bias, with `steering.Gumbel` noise, or with both.

    The noise takes its options from `encoder_outputs.stochastic_beam_search`.
    """
    p, steerings = self.params, list[steering.Steering]()
    if biased:
      steerings.append(steering.Bias(encoder_outputs.targets, p.bias_only_if_consistent))
    if stochastic:
      options = encoder_outputs.stochastic_beam_search
      noise = steering.Gumbel(options, self.check.Integer('stochastic_beam_search_top_k'))
      options = NestedMap(options, enable=noise.enabled)
      encoder_outputs = NestedMap(encoder_outputs, stochastic_beam_search=options)
      steerings.append(noise)
    search, width = p.beam_search, num_hyps_per_beam_override
    width = width if width > 0 else search.num_hyps_per_beam
    steered = steering.Steered(steerings, width, search.batch_major_compute, *self._Callbacks())
    return self.beam_search.BeamSearchDecode(
      self.theta, encoder_outputs, num_hyps_per_beam_override, *steered
    )

  def _PostprocessSample(self, sample: NestedMap, is_tpu: bool) -> NestedMap:
    """Adds `topk_*` fields to the sampler's result, with an example's samples side by side."""
    width = self.params.target_sequence_sampler.num_hyps_per_beam
    weights = 1 - sample.paddings
    log_probs = tf.gather(tf.nn.log_softmax(sample.logits), sample.ids, batch_dims=2)
    fields = {
      'topk_ids': sample.ids,
      'topk_lens': tf.reduce_sum(tf.cast(weights, tf.int32), 1),
      'topk_scores': tf.reduce_sum(tf.math.multiply_no_nan(log_probs, weights), 1),
    }
    for name, x in fields.items():
      sample[name] = tf.reshape(rows.ByExample(x, width), shapes.GetShape(x))
    batch = shapes.GetShape(sample.ids)[0] // width
    sample.topk_hyps = tf.zeros([batch, width], tf.int32 if is_tpu else tf.string)
    return sample

  def _Callbacks(self) -> tuple[Any, Any, Any]:
    return (
      self._InitBeamSearchStateCallback,
      self._PreBeamSearchStepCallback,
      self._PostBeamSearchStepCallback,
    )
