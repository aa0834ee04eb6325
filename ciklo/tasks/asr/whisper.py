"""Whisper (Radford et al., 2022) from pretrained weights."""

from collections.abc import Mapping
import functools
import logging
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.decoding import interface
from ciklo.core.decoding import search
from ciklo.core.task import base_model
from ciklo.core.tensors import shapes
from ciklo.core.text import hub_files
from ciklo.core.text import hub_weights
from ciklo.tasks.asr import recognizer
from ciklo.tasks.asr import whisper_features
from ciklo.tasks.asr import whisper_layers
from ciklo.tasks.asr import whisper_text

log = logging.getLogger('ciklo')

# What the model's files have to say, if anything, for these layers to compute the same.
_FIXED = {'model_type': 'whisper', 'activation_function': 'gelu', 'tie_word_embeddings': True}
_FIXED_FEATURES = {
  'sampling_rate': whisper_features.SAMPLE_RATE,
  'n_fft': whisper_features.FRAME_SIZE,
  'hop_length': whisper_features.FRAME_STEP,
  'padding_value': 0,
  'dither': 0,
}
# The keys of `config.json` for each half's fields, with what they are if left out.
_SIZES = {'layers': ('num_layers', 4), 'attention_heads': ('num_heads', 6)}
_SIZES['ffn_dim'] = 'hidden_dim', 1536
_UNFOLLOWED = 'attention_dropout', 'activation_dropout', 'encoder_layerdrop', 'decoder_layerdrop'
_LONGEST_PROMPT = 4
# A head with nothing to find rests on the first frames. The others are smoothed over this reach.
_RESTING_FRAMES, _REACH = 2, 4


class Whisper(recognizer.Recognizer):
  """The sizes are params, which are filled in from the model's `config.json`."""

  WEIGHTS_PREFIX = 'model.'
  PEFT_TASK = None
  TAKES_ANY_LENGTH = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', 'A folder, or a name on the hub, with the weights and tokenizer.')
    p.Define('language', None, "The code of the spoken one, such as 'en'. None detects each time.")
    p.Define('task', 'transcribe', "'transcribe', or 'translate' for a text in English.")
    p.Define('search', search.Search.Params().Set(method='greedy', max_length=448), 'The search.')
    return p.Set(encoder=whisper_layers.Encoder.Params(), decoder=whisper_layers.Decoder.Params())

  @classmethod
  def PretrainedFields(
    cls, params: hyperparams.Params, config: Mapping[str, Any]
  ) -> dict[str, Any]:
    """Returns the values that a `config.json` calls for, by their paths."""
    hub_files.CheckConfig(params.pretrained, config, _FIXED | {'scale_embedding': False})
    size = functools.partial(hub_files.Size, params.pretrained, config)
    fields = {
      'encoder.num_bins': size('num_mel_bins', 80),
      'encoder.max_positions': size('max_source_positions', 1500),
      'decoder.max_positions': size('max_target_positions', 448),
      'decoder.vocab_size': size('vocab_size', 51865),
      'input.tokenizer.vocab_size': size('vocab_size', 51865),
      'input.tokenizer.target_sos_id': size('decoder_start_token_id', 50257),
      'input.tokenizer.target_eos_id': size('eos_token_id', 50256),
      'input.tokenizer.target_unk_id': size('eos_token_id', 50256),
    }
    for half in ('encoder', 'decoder'):
      fields[f'{half}.model_dim'] = size('d_model', 384)
      fields |= {f'{half}.{x}': size(f'{half}_{key}', usual) for key, (x, usual) in _SIZES.items()}
    return fields

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    super().ConfigureInput(params, input_params)
    check = validation.Validator(input_params, 'input')
    check.Choice('tokenizer.cls', [whisper_text.WhisperTokenizer])
    input_params.tokenizer = check.Filled('tokenizer', pretrained=params.pretrained)
    room = validation.Validator(params.decoder, 'task.decoder').Integer('max_positions', 5)
    input_params.max_length = min(check.Integer('max_length'), room + 1 - _LONGEST_PROMPT)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.check.Choice('task', ['transcribe', 'translate'])
    if not isinstance(p.language, str | None):
      self.check.Fail('language', "None or a code such as 'en'")
    for name in ('encoder', 'decoder', 'search'):
      self.CreateChild(name, self.check.Filled(name))
    if p.input:
      check = validation.Validator(p.input, 'input')
      check.Choice('sample_rate', [whisper_features.SAMPLE_RATE])
      check.Number('max_seconds', 0, self._Window() / whisper_features.SAMPLE_RATE, '(]')

  @functools.cached_property
  def generation(self) -> whisper_text.Generation:
    """The prompt and the suppressed ids."""
    p = self.params
    return whisper_text.Generation(self.input.prepared_tokenizer, p.language, p.task)

  def PretrainedValues(self) -> dict[Any, Any]:
    model = self.params.pretrained
    config = hub_files.ReadConfig(model, {})
    hub_files.CheckFields(self, config)
    if path := hub_files.Find(model, whisper_text.PREPROCESSOR):
      hub_files.ReadJson(path, _FIXED_FEATURES | {'feature_size': self.encoder.params.num_bins})
    followed = self.encoder.params.dropout_prob or self.decoder.params.dropout_prob
    for key in (*_UNFOLLOWED, 'apply_spec_augment', *['dropout'] * (not followed)):
      if config.get(key):
        log.warning(f'{model} has {key} {config[key]!r}, but this run trains without.')
    weights = hub_weights.Weights(model, self.WEIGHTS_PREFIX)
    self.DealWeights(weights)
    weights.CheckAllTaken()
    return weights.values

  def DealWeights(self, weights: hub_weights.Dealer) -> None:
    """Says which stored array holds which variables."""
    self.encoder.DealWeights(weights)
    self.decoder.DealWeights(weights)

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns the `labels` [batch, length], with the prompt's first, and their `logits`."""
    source = self._Source(theta, input_batch.waveform, input_batch.samples)
    ids = tf.concat([self._Prompt(theta, source), input_batch.labels], 1)
    ids = ids[:, : self.decoder.params.max_positions + 1]
    outputs = self.decoder.FProp(theta.decoder, source, ids[:, :-1]).outputs
    return NestedMap(labels=ids[:, 1:], logits=self.decoder.Logits(theta.decoder, outputs))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    """The `loss` is for each label. `too_long` is the share of examples that have no part in it."""
    labels, lengths = predictions.labels, input_batch.length + self.generation.length - 1
    fits = (input_batch.samples <= self._Window()) & (lengths <= self.decoder.params.max_positions)
    weights = tf.sequence_mask(lengths, width := shapes.GetShape(labels)[1], tf.float32)
    weights *= tf.where(fits, input_batch.weight, 0)[:, None]
    if len(self.generation.languages) > 1:  # That label is the model's own guess.
      weights *= tf.one_hot(0, width, 0.0, 1.0)
    own = self.decoder.softmax, theta.decoder.softmax
    xent = own[0].XentLossFromLogits(own[1], predictions.logits, weights, labels)
    examples = tf.reduce_sum(input_batch.weight)
    too_long = tf.reduce_sum(tf.where(fits, 0.0, input_batch.weight))
    return {
      'loss': (xent.avg_xent, xent.total_weight),
      'too_long': (tf.math.divide_no_nan(too_long, examples), examples),
    }, {}

  def Transcribe(self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor) -> NestedMap:
    source, tokenizer = self._Source(theta, waveform, samples), self.input.prepared_tokenizer
    prompt, limits = self._Prompt(theta, source), self.search.params
    longest = self.decoder.params.max_positions
    steps = min(longest, limits.max_length or longest) - self.generation.length
    if (steps := min(steps, limits.max_new_tokens or steps)) < 1:
      self.check.Fail('search.max_length', f"above the prompt's {self.generation.length} ids")
    step, state = self.decoder.StartDecoding(theta.decoder, source, prompt, steps)
    # A sum would become a part of the product ahead of it, which oneDNN is then slow at.
    ceilings = np.full([2, tokenizer.vocab_size], np.inf, np.float32)
    ceilings[:, self.generation.suppressed] = interface.IMPOSSIBLE
    ceilings[0, self.generation.suppressed_first] = interface.IMPOSSIBLE

    def Step(ids: tf.Tensor, time: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
      logits, state = step(ids, time, state)
      return tf.minimum(logits, tf.gather(ceilings, tf.minimum(time, 1))), state

    problem = interface.Problem(Step, state, prompt[:, -1], tokenizer.eos_id)
    found, endings = self.search.Generate(problem, steps, token_bytes=tokenizer.TokenBytes)
    ids, ending = found.ids[:, 0], endings[:, 0]
    length = found.lengths[:, 0] - tf.cast(tf.equal(ending, interface.Ending.END.value), tf.int32)
    return NestedMap(
      ids=ids,
      length=length,
      score=found.scores[:, 0],
      times=self._Times(theta, source, samples, tf.concat([prompt, ids], 1), length),
      unfinished=tf.equal(ending, interface.Ending.LENGTH.value),
    )

  def _Window(self) -> int:
    """Returns the most samples that the encoder reads."""
    return self.encoder.params.max_positions * whisper_layers.STRIDE

  def _Source(self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor) -> NestedMap:
    return self.decoder.Source(theta.decoder, *self.encoder.FProp(theta.encoder, waveform, samples))

  def _Prompt(self, theta: NestedMap, source: NestedMap) -> tf.Tensor:
    """Returns [batch, `generation.length`], with the likeliest of the languages."""
    languages, rest = self.generation.languages, self.generation.rest
    zeros = tf.zeros([shapes.GetShape(source.paddings)[0], 1], tf.int32)
    start = zeros + self.input.prepared_tokenizer.sos_id
    if len(languages) < 2:
      return tf.concat([start, zeros + (languages + rest)], 1)
    outputs = self.decoder.FProp(theta.decoder, source, start).outputs
    rows = self.decoder.softmax.EmbLookup(theta.decoder.softmax, languages)
    likeliest = tf.argmax(tf.einsum('btd,ld->btl', outputs, rows), -1)
    return tf.concat([start, tf.gather(languages, likeliest), zeros + rest], 1)

  def _Times(
    self, theta: NestedMap, source: NestedMap, samples: tf.Tensor, ids: tf.Tensor, length: tf.Tensor
  ) -> tf.Tensor:
    """Returns where the alignment heads look as they choose each of `ids` after the prompt."""
    p, first = self.decoder.params, self.generation.length - 1
    steps = ids.shape[1] - first - 1
    count = tf.reduce_max(tf.maximum(length, 1)) if self.decoder.shapes_may_change else steps
    attention = self.decoder.FProp(theta.decoder, source, ids[:, : first + count]).attention
    heads = self.generation.AlignmentHeads(p.num_layers, p.num_heads)
    total = tf.add_n([tf.cast(attention[i][first:, :, j], tf.float32) for i, j in heads])
    peaks = _Peaks(total, -(-samples // whisper_layers.STRIDE))
    # In order, one stray peak moves each time between it and its place by one id at most.
    real = tf.sequence_mask(length, count)
    peaks = tf.where(real, tf.sort(tf.where(real, peaks, self.encoder.params.max_positions)), 0)
    times = tf.cast(peaks, tf.float32) * whisper_layers.FRAME_SECONDS
    return shapes.PadSequenceDimension(times, steps, 0)


def _Peaks(attention: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
  """Maps [ids, batch, time] to [batch, ids]: the place, below `frames` [batch], with the most."""
  time = shapes.GetShape(attention)[2]
  heard = tf.sequence_mask(frames, time)
  own = tf.where(heard & (tf.range(time) >= _RESTING_FRAMES), attention, 0)
  wide = tf.pad(own, [[0, 0], [0, 0], [_REACH, _REACH]])
  around = sum(
    (_REACH + 1 - abs(i - _REACH)) * wide[..., i : i + time] for i in range(2 * _REACH + 1)
  )
  return tf.transpose(tf.argmax(tf.where(heard, around, -1), -1, tf.int32))
