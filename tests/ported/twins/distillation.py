"""A subclass of `DistillationTask`, as one is written for Lingvo."""

from ciklo import compat as tf
from ciklo.core import base_model
from ciklo.core import distillation_task
from ciklo.core import layers
from ciklo.core import py_utils
from ciklo.core import schedule
from tests.support import twins


class Regression(base_model.BaseTask):
  def __init__(self, params):
    super().__init__(params)
    p = layers.FCLayer.Params().Set(input_dim=3, output_dim=2, activation='TANH')
    self.CreateChild('fc', p)

  def ComputePredictions(self, theta, batch):
    return self.fc.FProp(theta.fc, batch.x)

  def ComputeBeamPredictions(self, theta, batch, temperature):
    other = py_utils.NestedMap(x=batch.x / temperature)
    return self.ComputePredictions(theta, other), other, tf.constant([0.1, 0.2, 0.3, 0.4])

  def ComputeLoss(self, theta, predictions, batch):
    errors = tf.reduce_sum(tf.square(predictions - batch.y), 1)
    found = {'loss': tf.reduce_mean(errors), 'size': tf.reduce_mean(tf.abs(predictions))}
    return {name: (x, tf.constant(4.0)) for name, x in found.items()}, {'errors': errors}


class Imitation(distillation_task.DistillationTask):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('temperature', 3.0, 'Divides the gap.')
    for name in ('teacher', 'student'):
      p.Set(**{name: Regression.Params().Set(train=None, eval=None)})
    return p

  def ComputeDistillationLoss(self, theta, predictions, batch):
    gaps = tf.reduce_sum(tf.square(predictions.teacher - predictions.student), 1)
    gaps *= predictions.get('teacher_beam_prob', 1.0) / self.params.temperature
    found = {'loss': tf.reduce_mean(gaps), 'widest': tf.reduce_max(gaps)}
    return {name: (x, tf.constant(8.0)) for name, x in found.items()}, {'gaps': gaps}


_MIXED = {'distillation_loss_weight': schedule.Constant.Params().Set(value=0.3)}


@twins.Case(
  {},
  {**_MIXED, 'train_teacher': True},
  {**_MIXED, 'teacher_target_type': 'beam', 'beam_search_temperature': 2.0},
)
def Losses(fields):
  task = twins.Layer(Imitation.Params(), **fields)
  batch = py_utils.NestedMap(x=twins.Input('x', 4, 3), y=twins.Input('y', 4, 2))
  return task.ComputeLoss(task.theta, task.ComputePredictions(task.theta, batch), batch)
