"""A recogniser that labels each frame."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import softmax
from ciklo.core.task import base_model
from ciklo.core.tensors import ctc
from ciklo.core.tensors import padding
from ciklo.tasks.asr import listener
from ciklo.tasks.asr import recognizer


class Ctc(recognizer.Recognizer):
  """An encoder and a softmax (Graves et al., 2006). It decodes each frame's likeliest label."""

  TAKES_ANY_LENGTH = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Delete('decoder')
    p.encoder = listener.Listener.Params()
    return p

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    most = listener.Listener.FramesPerSecond(params.encoder)
    input_params.Set(max_labels_per_second=most, repeats_take_two=True)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    rate, tokenizer = self.params.input.sample_rate, self.input.tokenizer
    self.CreateChild('encoder', self.check.Filled('encoder', sample_rate=rate))
    sizes = {'input_dim': self.encoder.output_dim, 'num_classes': tokenizer.vocab_size}
    self.CreateChild('softmax', softmax.SimpleFullSoftmax.Params().Set(**sizes))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    encoded, paddings = self.encoder.FProp(theta.encoder, input_batch.waveform, input_batch.samples)
    logits = self.softmax.Logits(theta.softmax, encoded)
    return NestedMap(logits=logits, frames=padding.LengthsFromPaddings(paddings))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    labels, length, weight = input_batch.labels, input_batch.length, input_batch.weight
    blank = self.input.tokenizer.sos_id
    losses = ctc.Loss(predictions.logits, predictions.frames, labels, length - 1, blank)
    count = tf.reduce_sum(tf.cast(length, tf.float32) * weight)
    return {'loss': (tf.math.divide_no_nan(tf.reduce_sum(losses * weight), count), count)}, {}

  def Transcribe(self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor) -> NestedMap:
    heard = self.ComputePredictions(theta, NestedMap(waveform=waveform, samples=samples))
    found = ctc.Greedy(heard.logits, heard.frames, self.input.tokenizer.sos_id)
    return NestedMap(
      ids=found.ids,
      length=found.lengths,
      score=found.scores,
      times=tf.cast(found.frames, tf.float32) * self.encoder.frame_seconds,
      unfinished=tf.zeros_like(samples, tf.bool),
    )
