"""Text classification with the body of an XLNet, which reads in both directions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import sequence_input
from ciklo.core.inputs import text_input
from ciklo.core.layers import softmax
from ciklo.core.scoring import basic
from ciklo.core.summaries import plot
from ciklo.core.task import base_model
from ciklo.core.tensors import border
from ciklo.core.text import notices
from ciklo.core.text import records
from ciklo.tasks.lm import language_model
from ciklo.tasks.lm import transformer_xl


class LabelledInput(sequence_input.BucketedSequences):
  """A `text`, and a `label` whose `id` is its place among `class_names`."""

  COLUMNS = ('text', 'label')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sequence_length', 64, 'Tokens in a row, the end included.')
    p.Define('class_names', ['0', '1'], 'The labels, as the files spell them.')
    return p

  def ExampleSpec(self) -> NestedMap:
    spec = super().ExampleSpec()
    spec.label.id = tf.TensorSpec([], tf.int32)
    return spec

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    batch = super().ReadExamples(indices)
    batch.label.id = np.array([self._Names().index(x.decode()) for x in batch.label.text])
    return batch

  def _Names(self) -> list[str]:
    return list(map(str, self.params.class_names))

  def _LengthFields(self) -> Sequence[str]:
    return ['sequence_length']

  def _Settings(self) -> list[Any]:
    return [*super()._Settings(), self._Names()]

  def _Checked(self, record: records.Record) -> records.Record:
    text, label = record.values
    label = label.strip() if isinstance(label, str) else ' '.join(map(str, label))
    if label not in self._Names():
      raise record.Error(f'{errors.Excerpt(label)} is not in input.class_names, {self._Names()}.')
    return record._replace(values=[text, label])


class Classifier(language_model.TokenTask):
  """A softmax over the largest value of each channel."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.body = transformer_xl.TransformerXL.Params().Set(memory_length=0)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.check.Choice('body.memory_length', [0])
    sizes = {'input_dim': p.body.model_dim, 'num_classes': len(p.input.class_names)}
    self.CreateChild('head', softmax.SimpleFullSoftmax.Params().Set(**sizes))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns `logits` [batch, classes]."""
    pooled = self._ReadBothWays(theta, input_batch.text.labels, input_batch.text.paddings)
    return NestedMap(logits=self.head.Logits(theta.head, pooled))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    xent = self.head.XentLossFromLogits(
      theta.head, predictions.logits, input_batch.weight, input_batch.label.id
    )
    return {'loss': (xent.avg_xent, xent.total_weight)}, {}

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    guess = tf.argmax(self.ComputePredictions(self.theta, input_batch).logits, -1, tf.int32)
    return NestedMap(text=input_batch.text.text, label=input_batch.label.id, guess=guess)

  def Inference(self) -> base_model.Subgraphs:
    """Takes `text`, and gives the name of a class as `guess`, and `probs`."""
    text = tf.compat.v1.placeholder(tf.string, [None])
    given = self.input.InGraph(text)
    logits = self.ComputePredictions(self.theta, NestedMap(text=given)).logits
    [number] = border.Mark(guess=tf.argmax(logits, -1))
    guess = tf.gather(list(map(str, self.params.input.class_names)), number)
    outputs = {'guess': guess, 'probs': tf.nn.softmax(logits), notices.KEY: given.get(notices.KEY)}
    return {'default': (outputs, {'text': text})}

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    return {'accuracy': basic.AverageMetric()}

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    names = self.params.input.class_names
    decoder_metrics['accuracy'].Update(np.mean(out.guess == out.label), len(out.label))
    return [
      text_input.Origin(out, i)
      | {'text': plot.ToUnicode(text), 'label': names[label], 'guess': names[guess]}
      for i, (text, label, guess) in enumerate(zip(out.text, out.label, out.guess, strict=True))
    ]
