"""Image classification with any encoder."""

from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import softmax
from ciklo.core.scoring import basic
from ciklo.core.summaries import summary_utils
from ciklo.core.task import base_model
from ciklo.tasks.image import examples
from ciklo.tasks.image import figures


class Classifier(base_model.BaseTask):
  """An encoder, which maps images to [batch, encoder.output_dim], and a softmax."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('class_names', list('0123456789'), 'One for each class, for figures.')
    p.Define('softmax', softmax.SimpleFullSoftmax.Params(), 'Template of the output layer.')
    p.Define('label_smoothing', 0.0, 'Share of a training target that is spread over all classes.')
    p.Define('batch_transforms', [], 'Layers that change (images, targets) in training, in order.')
    return p

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    examples.LimitClasses(input_params, len(params.class_names))

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.check.Number('label_smoothing', 0, 1, '[)')
    self.CreateChildren('batch_transforms', p.batch_transforms)
    self.CreateChild('encoder', p.encoder, share_scope=True)
    sizes = {'input_dim': self.encoder.output_dim, 'num_classes': len(p.class_names)}
    for name, size in sizes.items():
      self.check.Choice(f'softmax.{name}', [0, size])
    self.CreateChild('softmax', p.softmax.Copy().Set(**sizes))
    self._examples = summary_utils.StatsCounter('examples')

  def Augmented(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns the batch after the transforms of training, with `mixed_label` [batch, classes].

    One that has been through them already stays as it is.
    """
    if 'mixed_label' in input_batch:
      return input_batch
    count = len(self.params.class_names)
    images = tf.image.convert_image_dtype(input_batch.image, tf.float32)
    targets = tf.one_hot(examples.Labels(input_batch, count, 'task.class_names'), count)
    if not self.do_eval:
      for transform, own in zip(self.batch_transforms, theta.batch_transforms, strict=True):
        images, targets = transform.FProp(own, images, targets)
    return NestedMap(input_batch, image=images, mixed_label=targets)

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns `logits` and the `targets` to score them against, both [batch, classes]."""
    p, batch = self.params, self.Augmented(theta, input_batch)
    images, targets = batch.image, batch.mixed_label
    if not self.do_eval:
      targets += p.label_smoothing * (1 / len(p.class_names) - targets)
    logits = self.softmax.Logits(theta.softmax, self.encoder.FProp(theta.encoder, images))
    return NestedMap(logits=logits, targets=targets)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    weights = input_batch.weight
    xent = self.softmax.XentLossFromLogits(
      theta.softmax, predictions.logits, weights, class_probabilities=predictions.targets
    )
    right = tf.equal(xent.per_example_argmax, tf.argmax(predictions.targets, -1))
    total = xent.total_weight
    accuracy = tf.math.divide_no_nan(tf.reduce_sum(tf.cast(right, tf.float32) * weights), total)
    self._examples.IncBy(total)
    loss = xent.avg_xent, total
    return {'loss': loss, 'log_pplx': loss, 'accuracy': (accuracy, total)}, {}

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    probs = tf.nn.softmax(self.ComputePredictions(self.theta, input_batch).logits)
    return NestedMap(
      index=input_batch.index,
      image=tf.image.convert_image_dtype(input_batch.image, tf.float32),
      label=input_batch.label,
      guess=tf.argmax(probs, -1, output_type=tf.int32),
      confidence=tf.reduce_max(probs, -1),
    )

  def Inference(self) -> base_model.Subgraphs:
    """Takes `image` in [0, 1]. Gives `guess`, its `name` and `confidence`, and all `probs`."""
    image, checked = examples.ServedImages(self.input.ExampleSpec().image)
    theta = self.theta
    probs = tf.nn.softmax(
      self.softmax.Logits(theta.softmax, self.encoder.FProp(theta.encoder, checked))
    )
    guess = tf.argmax(probs, -1, output_type=tf.int32)
    out = {'guess': guess, 'name': tf.gather(list(map(str, self.params.class_names)), guess)}
    out |= {'confidence': tf.reduce_max(probs, -1), 'probs': probs}
    return {'default': (out, {'image': image})}

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    return {
      'accuracy': basic.AverageMetric(),
      'confusion_matrix': figures.ConfusionMatrix(self.params.class_names),
      'predictions': figures.SamplePredictions(self.params.class_names),
    }

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    decoder_metrics['accuracy'].Update(np.mean(out.guess == out.label), len(out.label))
    decoder_metrics['confusion_matrix'].Update(out.label, out.guess)
    decoder_metrics['predictions'].Update(out.image, out.label, out.guess, out.confidence)
    rows = zip(out.index, out.label, out.guess, out.confidence, strict=True)
    return [
      {'index': index, 'label': label, 'guess': guess, 'confidence': round(float(confidence), 4)}
      for index, label, guess, confidence in rows
    ]
