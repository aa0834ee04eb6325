"""Small experiments of several tasks."""

import tensorflow as tf

from ciklo import model_registry
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import hyperparams
from ciklo.core import layers
from ciklo.core import metrics
from ciklo.core import multitask_model
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core import schedule
from ciklo.core import summary_utils
from ciklo.core import task_scheduler
from ciklo.executors import driver
from ciklo.executors.session import loop_form
from ciklo.executors.session import runtime
from ciklo.executors.session.devices import local
from tests.support import toys


class Head(base_model.BaseTask):
  """Tags a toy sequence, with an encoder that may be another task's."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('keep_prob', 1.0, 'Of the dropout.')
    p.Define('check_numerics', False, 'Whether to check the input.')
    p.encoder = layers.FCLayer.Params().Set(input_dim=toys.DIM, output_dim=5, activation='TANH')
    p.train.Set(learning_rate=0.02, lr_schedule=schedule.Constant.Params())
    return p

  def __init__(self, params):
    super().__init__(params)
    p = self.params
    if p.encoder:
      self.CreateChild('encoder', p.encoder)
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=p.keep_prob))
    self.CreateChild(
      'out', layers.FCLayer.Params().Set(input_dim=5, output_dim=3, activation='NONE')
    )

  def ComputePredictions(self, theta, batch):
    x = py_utils.CheckNumerics(batch.x, 'the input x') if self.params.check_numerics else batch.x
    hidden = self.dropout.FProp(theta.dropout, self.encoder.FProp(theta.encoder, x))
    return self.out.FProp(theta.out, hidden)

  def ComputeLoss(self, theta, logits, batch):
    weights = (1 - batch.padding) * batch.weight[:, None]
    xent = -tf.reduce_sum(tf.one_hot(batch.label, 3) * tf.nn.log_softmax(logits), -1)
    right = tf.cast(tf.equal(tf.argmax(logits, -1, tf.int32), batch.label), tf.float32)
    total = tf.reduce_sum(weights)
    summary_utils.histogram('logits', logits)
    return {
      'loss': (tf.reduce_sum(xent * weights) / total, total),
      'accuracy': (tf.reduce_sum(right * weights) / total, total),
      'step': (py_utils.GetGlobalStep(), 1),
    }, {}

  def Inference(self):
    x = tf.compat.v1.placeholder(tf.float32, [None, toys.TIME, toys.DIM])
    logits = self.ComputePredictions(self.theta, py_utils.NestedMap(x=x))
    return {'default': ({'logits': logits, 'step': py_utils.GetGlobalStep()}, {'x': x})}


class Decoding(Head):
  def Decode(self, batch):
    return py_utils.NestedMap(logits=self.ComputePredictions(self.theta, batch))

  def CreateDecoderMetrics(self):
    return {'rows': metrics.AverageMetric()}

  def PostProcessDecodeOut(self, out, decoder_metrics):
    decoder_metrics['rows'].Update(len(out.logits))


class Watching(Head):
  def ProcessFPropResults(self, sess, global_step, step_metrics, per_example):
    pass


def Each(**values):
  p = hyperparams.Params()
  for name, value in values.items():
    p.Define(name, value, 'One for each task.')
  return p


@model_registry.RegisterMultiTaskModel
class Pair(base_model_params.MultiTaskModelParams):
  """Two tasks with one encoder, batches of other sizes and other optimizers."""

  SECOND = Head

  def Train(self):
    return Each(a=toys.Sequences.Params(), b=toys.Sequences.Params().Set(size=30, batch_size=4))

  def Dev(self):
    dev = toys.Sequences.Params().Set(size=10, batch_size=4)
    return Each(a=dev, b=dev.Copy().Set(size=6))

  def Test(self):
    return Each(b=toys.Sequences.Params().Set(size=7))

  def Model(self):
    second = self.SECOND.Params().Set(encoder=None)
    second.train.optimizer = optimizer.Momentum.Params()
    p = multitask_model.SharedEncoderModel.Params().Set(encoder_to_share='a')
    p.Set(task_params=Each(a=Decoding.Params(), b=second), task_probs=Each(a=0.7, b=0.3))
    p.train.Set(max_steps=40, tpu_steps_per_loop=10, summary_interval_steps=10)
    return p


@model_registry.RegisterMultiTaskModel
class InTurns(Pair):
  """The same, but the host has to come in after each task's steps."""

  SECOND = Watching


@model_registry.RegisterMultiTaskModel
class Adaptive(Pair):
  def Model(self):
    scheduler = task_scheduler.SimpleAdaptiveScheduler.Params()
    scheduler.Set(tasks=['a', 'b'], expected=[0.01, 1.0], epsilon=0.0)
    scheduler.mh_a.Set(jobname='eval_dev_a', metric='accuracy')
    scheduler.mh_b.Set(jobname='eval_dev_b', metric='accuracy')
    return super().Model().Set(task_schedule=scheduler, task_probs=Each())


def Experiment(overrides='', model='Pair'):
  return model_registry.GetExperiment(f'{__name__}.{model}', overrides)


def Driver(overrides='', model='Pair', replicas=1, form='graph', engine=None):
  experiment = Experiment(overrides, model) if isinstance(overrides, str) else overrides
  if engine == 'pjrt':
    return driver.Driver(experiment, engine=engine, num_replicas=replicas)
  options = runtime.Options(form and loop_form.LoopForm(form))
  return driver.Driver(experiment, local.Open('cpu', replicas), options)


def Trained(steps, *args, **options):
  """Returns the whole state after some steps."""
  with Driver(*args, **options) as running:
    running.Train(steps)
    return running.Values()
