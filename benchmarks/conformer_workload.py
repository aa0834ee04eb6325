"""The Conformer workload: an encoder with a label for each of its frames."""

import tensorflow as tf

from benchmarks import workloads
from benchmarks.peers import speech
from ciklo import model_registry
from ciklo.core import base_input_generator
from ciklo.core.nested_map import NestedMap
from ciklo.tasks.asr import encoder


class Arrays(base_input_generator.ArrayInputGenerator):
  def LoadArrays(self):
    return NestedMap(speech.Arrays())


class FrameClassifier(workloads.Classifier):
  @classmethod
  def Params(cls):
    return super().Params().Set(encoder=encoder.ConformerEncoder.Params())

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('encoder', params.encoder)
    self._CreateSoftmax(self.encoder.output_dim, speech.CLASSES)

  def ComputePredictions(self, theta, input_batch):
    x, paddings = self.encoder.FProp(theta.encoder, input_batch.features, input_batch.paddings)
    return NestedMap(rows=tf.reshape(x, [-1, x.shape[2]]), real=tf.reshape(1 - paddings, [-1, 1]))

  def ComputeLoss(self, theta, predictions, input_batch):
    ids = tf.reshape(input_batch.labels, [-1, 1])
    xent = self.softmax.FProp(theta.softmax, predictions.rows, predictions.real, class_ids=ids)
    return {'loss': (xent.avg_xent, xent.total_weight)}, {}


@model_registry.RegisterSingleTaskModel
class Relative(workloads.Workload):
  """With relative positions and batch norm, as that of `transformers`."""

  TASK, RELATIVE = FrameClassifier, True

  def Train(self):
    return Arrays.Params().Set(name='train', batch_size=speech.BATCH)

  def Task(self):
    p = super().Task()
    p.encoder.Set(
      input_dim=speech.BINS,
      model_dim=speech.MODEL_DIM,
      hidden_dim=speech.HIDDEN_DIM,
      num_layers=speech.LAYERS,
      num_heads=speech.HEADS,
      kernel_size=speech.KERNEL,
      dropout_prob=speech.DROPOUT,
      layer_tpl=encoder.BlockParams(use_relative_atten=self.RELATIVE),
    )
    p.encoder.subsampler.Set(channels=[speech.CHANNELS] * 2, stride=speech.STRIDE)
    return p


@model_registry.RegisterSingleTaskModel
class Plain(Relative):
  """Without positions, as that of `torchaudio`."""

  RELATIVE = False
