"""A recogniser that can write as it listens."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.decoding import transducer
from ciklo.core.layers import linear
from ciklo.core.layers import softmax as softmax_lib
from ciklo.core.task import base_model
from ciklo.core.tensors import ctc
from ciklo.core.tensors import padding
from ciklo.core.tensors import rnnt
from ciklo.core.tensors import shapes
from ciklo.tasks.asr import listener
from ciklo.tasks.asr import predictor
from ciklo.tasks.asr import recognizer


class Transducer(recognizer.Recognizer):
  """An encoder, a prediction network and an additive joint network (Graves et al., 2013)."""

  TAKES_ANY_LENGTH = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.encoder = listener.Listener.Params()
    p.encoder.encoder.Set(is_causal=True, left_context=32)
    p.decoder = predictor.Predictor.Params()
    p.Define('joint_dim', 64, 'Channels in which a frame and a prediction are added.')
    p.Define('ctc_weight', 0.3, "The share that a CTC loss on the encoder's frames has.")
    search = hyperparams.Params()
    search.Define('method', 'beam', "'beam' or 'greedy'.")
    search.Define('num_hyps_per_beam', 4, 'Beam: the number of hypotheses that are followed.')
    search.Define('max_labels_per_frame', 16, "Most labels at one of the encoder's frames.")
    p.Define('search', search, "The search. The input's max_length limits an output.")
    return p

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    per_frame = validation.Validator(params, params.name).Integer('search.max_labels_per_frame')
    most = per_frame * listener.Listener.FramesPerSecond(params.encoder)
    input_params.max_labels_per_second = min(most, input_params.sample_rate)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check, tokenizer = self.params, self.check, self.input.tokenizer
    self._blank, classes, joint = tokenizer.sos_id, tokenizer.vocab_size, check.Integer('joint_dim')
    self.CreateChild('encoder', check.Filled('encoder', sample_rate=p.input.sample_rate))
    sizes = {'vocab_size': classes, 'start_id': self._blank, 'output_dim': joint}
    self.CreateChild('decoder', check.Filled('decoder', **sizes))
    dim, dense = self.encoder.output_dim, linear.FCLayer.Params()
    self.CreateChild('projection', dense.Set(input_dim=dim, output_dim=joint, activation='NONE'))
    softmax = softmax_lib.SimpleFullSoftmax.Params().Set(num_classes=classes)
    if check.Number('ctc_weight', 0, 1, '[)'):
      self.CreateChild('ctc', softmax.Copy().Set(input_dim=dim))
    self.CreateChild('softmax', softmax.Set(input_dim=joint))
    for field in ('num_hyps_per_beam', 'max_labels_per_frame'):
      p.search.Set(**{field: check.Integer(f'search.{field}')})
    width = self.Params().search.num_hyps_per_beam
    greedy = check.Choice('search.method', ['beam', 'greedy']) == 'greedy'
    if greedy and p.search.num_hyps_per_beam != width:
      check.Fail('search.num_hyps_per_beam', f"{width} unless the method is 'beam'")

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    encoded, paddings = self.encoder.FProp(theta.encoder, input_batch.waveform, input_batch.samples)
    heard = self.projection.FProp(theta.projection, encoded)
    # The last column holds nothing but ends, which a transducer does not write.
    predicted = self.decoder.FProp(theta.decoder, input_batch.labels[:, :-1])
    logits = self._Join(theta, heard[:, :, None], predicted[:, None])
    return NestedMap(encoded=encoded, paddings=paddings, logits=logits)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    weight, share = input_batch.weight, self.params.ctc_weight
    count = tf.reduce_sum(tf.cast(input_batch.length, tf.float32) * weight)
    frames = padding.LengthsFromPaddings(predictions.paddings)
    targets = frames, input_batch.labels[:, :-1], input_batch.length - 1, self._blank

    def Mean(losses: tf.Tensor) -> tf.Tensor:
      return tf.math.divide_no_nan(tf.reduce_sum(losses * weight), count)

    values = dict.fromkeys(['loss', 'rnnt_loss'], Mean(rnnt.Loss(predictions.logits, *targets)))
    if share:
      values['ctc_loss'] = Mean(ctc.Loss(self.ctc.Logits(theta.ctc, predictions.encoded), *targets))
      values['loss'] += share * (values['ctc_loss'] - values['loss'])
    return {name: (value, count) for name, value in values.items()}, {}

  def Transcribe(self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor) -> NestedMap:
    p = self.params.search
    problem = self.SearchProblem(theta, *self.encoder.FProp(theta.encoder, waveform, samples))
    if p.method == 'beam':
      found = transducer.BeamSearch(problem, p.num_hyps_per_beam)
    else:
      found, _ = transducer.Greedy(problem)
    return NestedMap(
      ids=found.ids,
      length=found.lengths,
      score=found.scores,
      times=tf.cast(found.frames, tf.float32) * self.encoder.frame_seconds,
      unfinished=found.unfinished,
    )

  def SearchProblem(
    self, theta: NestedMap, encoded: tf.Tensor, paddings: tf.Tensor
  ) -> transducer.Problem:
    """Takes the encoder's output [batch, time, channels], or a chunk of it, and its paddings."""
    p = self.params
    return transducer.Problem(
      encoded=self.projection.FProp(theta.projection, encoded),
      frames=padding.LengthsFromPaddings(paddings),
      state=self.decoder.Start(theta.decoder, shapes.GetShape(encoded)[0]),
      predict=lambda state, labels: self.decoder.Step(theta.decoder, state, labels),
      join=lambda state, heard: self._Join(theta, heard, state.output),
      blank=self._blank,
      max_length=p.input.max_length - 1,
      max_labels_per_frame=p.search.max_labels_per_frame,
    )

  def _Join(self, theta: NestedMap, heard: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    return self.softmax.Logits(theta.softmax, tf.tanh(heard + predicted))
