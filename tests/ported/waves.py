"""Convolutions with batch norm on a TFDatasetSource, with momentum, L2 and moving averages."""

import numpy as np

from ciklo import model_registry
import ciklo.compat as tf
from ciklo.core import base_input_generator
from ciklo.core import base_layer
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import datasource
from ciklo.core import layers
from ciklo.core import metrics
from ciklo.core import optimizer
from ciklo.core import plot
from ciklo.core import py_utils
from ciklo.core import schedule
from ciklo.core import summary_utils


class WaveSource(datasource.TFDatasetSource):
  """Sine waves with their frequencies."""

  def GetDataset(self):
    p = self._input_generator.params
    rate = np.random.RandomState(p.num_samples).rand(p.num_samples).astype(np.float32)

    def Example(rate):
      wave = tf.sin(rate * tf.range(8.0))
      return py_utils.NestedMap(wave=tf.reshape(wave, [8, 1, 1]), rate=rate)

    dataset = tf.data.Dataset.from_tensor_slices(rate).map(Example).repeat()
    return dataset.batch(self._input_generator.InfeedBatchSize(), drop_remainder=True)


class WaveInput(base_input_generator.BaseInputGenerator):
  @classmethod
  def Params(cls):
    return super().Params().Set(file_datasource=WaveSource.Params(), batch_size=4)


class Gain(base_layer.BaseLayer):
  """A learned factor that grows with the global step."""

  def _CreateLayerVariables(self):
    super()._CreateLayerVariables()
    init = py_utils.WeightInit.Uniform(1.0)
    self.CreateVariable('w', py_utils.WeightParams([3], init, self.params.dtype))

  def FProp(self, theta, inputs):
    step = tf.cast(py_utils.GetGlobalStep(), py_utils.FPropDtype(self.params))
    return inputs * theta.w * (1.0 if self.do_eval else 1.0 + 0.01 * step)


class Regressor(base_model.BaseTask):
  """conv, pool, feed-forward net, layer norm, gain, projection."""

  def __init__(self, params):
    super().__init__(params)
    conv = layers.ConvLayer.Params().Set(filter_shape=(3, 1, 1, 2), filter_stride=(1, 1))
    self.CreateChild('conv', conv.Set(bn_decay=0.8))
    pool = layers.PoolingLayer.Params().Set(window_shape=(2, 1), window_stride=(2, 1))
    self.CreateChild('pool', pool)
    net = layers.FeedForwardNet.Params().Set(input_dim=8, hidden_layer_dims=[4, 3])
    self.CreateChild('net', net.Set(activation=['TANH', 'NONE']))
    self.CreateChildren('tail', [layers.LayerNorm.Params().Set(input_dim=3), Gain.Params()])
    out = layers.FCLayer.Params().Set(input_dim=3, output_dim=1, activation='NONE')
    self.CreateChild('out', out)

  def ComputePredictions(self, theta, input_batch):
    act, _ = self.conv.FProp(theta.conv, input_batch.wave)
    act = self.net.FProp(theta.net, tf.reshape(self.pool.FProp(theta.pool, act), [-1, 8]))
    for layer, layer_theta in zip(self.tail, theta.tail):
      act = layer.FProp(layer_theta, act)
    return self.out.FProp(theta.out, act)[:, 0]

  def ComputeLoss(self, theta, predictions, input_batch):
    rate = py_utils.with_dependencies(
      [py_utils.assert_shape_match(tf.shape(predictions), tf.shape(input_batch.rate))],
      input_batch.rate,
    )
    if not self.do_eval:
      summary_utils.StatsCounter('waves').IncBy(tf.size(rate))
    return {'loss': (tf.losses.mean_squared_error(rate, predictions), tf.size(rate))}, {}

  def AdjustGradients(self, vars_gradients):
    var, grad = vars_gradients.out.b
    vars_gradients.out.b = py_utils.VarGrad(var, 0.5 * grad)
    return vars_gradients

  def Decode(self, input_batch):
    return {'guess': self.ComputePredictions(self.theta, input_batch), 'rate': input_batch.rate}

  def CreateDecoderMetrics(self):
    return {'num_samples_in_batch': metrics.AverageMetric(), 'error': ErrorCurve()}

  def PostProcessDecodeOut(self, dec_out_dict, dec_metrics_dict):
    dec_metrics_dict['num_samples_in_batch'].Update(len(dec_out_dict['rate']))
    dec_metrics_dict['error'].Update(dec_out_dict['rate'], dec_out_dict['guess'])

  def Inference(self):
    wave = tf.placeholder(tf.float32, [None, 8, 1, 1])
    guess = self.ComputePredictions(self.theta, py_utils.NestedMap(wave=wave))
    return {'default': ({'guess': guess}, {'wave': wave})}


class ErrorCurve(metrics.BaseMetric):
  """The mean error, and a figure of the guesses."""

  def __init__(self):
    self._pairs = []

  def Update(self, rates, guesses):
    self._pairs.extend(zip(rates, guesses))

  @property
  def value(self):
    return np.mean([abs(rate - guess) for rate, guess in self._pairs])

  def Summary(self, name):
    xs, ys = np.transpose(sorted(self._pairs))
    summary = plot.Curve(name + '_curve', (3, 3), xs, ys)
    summary.value.add(tag=name, simple_value=self.value)
    return summary


@model_registry.RegisterSingleTaskModel
class Model(base_model_params.SingleTaskModelParams):
  def Train(self):
    return WaveInput.Params().Set(name='train', num_samples=20)

  def Dev(self):
    return WaveInput.Params().Set(name='dev', num_samples=8)

  def Task(self):
    p = Regressor.Params().Set(name='waves')
    tp = p.train
    tp.optimizer = optimizer.Momentum.Params()
    tp.learning_rate = 0.02
    tp.lr_schedule = schedule.CosineSchedule.Params().Set(total_steps=30)
    tp.l2_regularizer_weight = 0.01
    tp.ema_decay = 0.9
    tp.ema_decay_moving_vars = True
    tp.max_steps = 10
    p.eval.samples_per_summary = 8
    return p
