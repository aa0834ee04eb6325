"""Quantisation domains: their grids, their ranges as state, and `train.quantize`."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import batch_major_attention
from ciklo.core import builder_layers
from ciklo.core import cluster_factory
from ciklo.core import conv_layers_with_time_padding
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import py_utils
from ciklo.core import quant_utils
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.core.config import carried
from tests.support import classes
from tests.support import runs
from tests.support import steps

INTEGER, PASSIVE = quant_utils.IntegerQDomain, quant_utils.PassiveAsymQDomain
HEADS = batch_major_attention.MultiHeadedProjectionLayer
_HEADS = {'input_dim': 3, 'num_heads': 2, 'dim_per_head': 4}
_CONV = {'filter_shape': (2, 2, 3, 2), 'filter_stride': (1, 1)}
_DENSE = {'input_dim': 3, 'output_dim': 4}


def With(cls, domain, **fields):
  return cls.Params().Set(name='layer', random_seed=1, **{'qdomain.default': domain}, **fields)


def Symmetric(w, within, bits):
  step = np.abs(w).max(within, keepdims=True) / (2 ** (bits - 1) - 1)
  return np.round(w / step) * step


def Asymmetric(x, low, high, bits):
  step = (high - low) / (2**bits - 1)
  zero = np.floor(0.5 - low / step)
  return (np.clip(np.floor(x / step + 0.5) + zero, 0, 2**bits - 1) - zero) * step


@pytest.mark.parametrize(
  'cls, fields, name, within',
  [
    (layers.FCLayer, _DENSE, 'w', 0),
    (layers.Conv2DLayer, _CONV, 'w', (0, 1, 2)),
    (layers.DepthwiseConv2DLayer, _CONV, 'w', (0, 1)),
    (conv_layers_with_time_padding.DepthwiseConv2DLayer, _CONV, 'w', (0, 1)),
    (HEADS, _HEADS, 'w', 0),
    (HEADS, {**_HEADS, 'is_output_projection': True}, 'w', (1, 2)),
    (layers.SimpleEmbeddingLayer, {'vocab_size': 5, 'embedding_dim': 3}, 'wm', 0),
    (
      layers.SimpleFullSoftmax,
      {'input_dim': 3, 'num_classes': 4, 'num_shards': 2, 'use_num_classes_major_weight': True},
      'weight_1',
      1,
    ),
    (rnn_cell.LSTMCellSimple, {'num_input_nodes': 3, 'num_output_nodes': 2}, 'wm', 0),
  ],
)
def test_each_output_channel_has_a_symmetric_grid_that_gradients_pass(cls, fields, name, within):
  layer = With(cls, INTEGER.Params().Set(bits=3), **fields).Instantiate()
  w = layer.vars[name]
  with tf.GradientTape() as tape:
    rounded = layer.theta[name]
  np.testing.assert_allclose(rounded, Symmetric(w.numpy(), within, 3), atol=1e-6)
  assert np.all(tape.gradient(rounded, w) == 1)


@pytest.mark.parametrize('cls, fields', [(layers.FCLayer, _DENSE), (layers.Conv2DLayer, _CONV)])
@pytest.mark.parametrize('do_eval', [False, True])
def test_a_layer_is_the_plain_one_on_rounded_values_with_or_without_folding(cls, fields, do_eval):
  domain = INTEGER.Params().Set(bits=4, default_min=-1.0, default_max=1.7)
  layer, plain = (With(cls, x, **fields, batch_norm=True).Instantiate() for x in (domain, None))
  rng = np.random.RandomState(0)
  for key, variable in plain.vars.FlattenItems():
    value = np.float32(rng.uniform(0.1 if 'variance' in key else -2, 2, variable.shape))
    layer.vars.GetItem(key).assign(value)
    variable.assign(Symmetric(value, tuple(range(value.ndim - 1)), 4) if key == 'w' else value)
  x = np.float32(rng.randn(2, 3, 3, 3))
  with cluster_factory.SetEval(do_eval):
    found, wanted = layer(x), plain(np.float32(Asymmetric(x, -1, 1.7, 4)))
  np.testing.assert_allclose(tf.nest.flatten(found)[0], tf.nest.flatten(wanted)[0], atol=1e-4)


def _InALoop(task, theta, batch):
  """Calls the layer on x, 3 * x and 2 * x. In the second step there is an infinity."""
  x = tf.where(tf.equal(py_utils.GetGlobalStep(), 1) & (batch.x > 2), np.inf, batch.x)

  def Step(total, factor):
    return total + tf.reduce_mean(task.layer.FProp(theta.layer, factor * x)), ()

  return py_utils.Scan(Step, 0.0, tf.constant([1.0, 3.0, 2.0]))[0]


def _Follow(domain, **where):
  child = With(layers.FCLayer, domain.Params().Set(ema_decay=0.1), **_DENSE, activation='NONE')
  with steps.Driver(_InALoop, {'layer': child}, learning_rate=0.01, **where) as running:
    found = [running.Values()]
    for _ in range(3):
      running.Train(1)
      found.append(running.Values())
  return [{k: x for k, x in values.items() if k.endswith('/var')} for values in found]


@pytest.mark.parametrize(
  'domain, where',
  [
    (INTEGER, {'replicas': 2}),
    (PASSIVE, {}),
    pytest.param(PASSIVE, {'replicas': 2}, marks=pytest.mark.slow),
    pytest.param(INTEGER, {'form': 'xla'}, marks=pytest.mark.slow),
    pytest.param(PASSIVE, {'form': 'xla'}, marks=pytest.mark.slow),
  ],
)
def test_a_range_moves_once_a_good_step_to_the_extremes_of_all_calls_and_replicas(domain, where):
  first, second, third, fourth = _Follow(domain, **where)
  prefix, w = 'task/layer/q/qdomain_default/q/', first['task/layer/w/var']
  if domain is INTEGER:  # The first step forgets the initial range.
    name, wanted = 'w_inputs', [3 * steps.X.min(), 3 * steps.X.max()]
  else:
    name, y = 'affine_matmul', 3 * steps.X @ Asymmetric(w, w.min(), w.max(), 8)
    wanted = [-0.1 + 0.9 * y.min(), 0.1 + 0.9 * y.max()]
  found = [second[f'{prefix}{name}_{end}/var'] for end in ('min', 'max')]
  np.testing.assert_allclose(found, wanted, rtol=1e-5)
  runs.AssertIdentical(second, third)
  assert np.any(fourth['task/layer/w/var'] != third['task/layer/w/var'])


def test_values_that_are_all_zero_stay_so_under_xla():
  for domain in (INTEGER.Params().Set(default_min=0.0, default_max=0.0), PASSIVE.Params()):
    p = With(layers.FCLayer, domain, **_DENSE, params_init=py_utils.WeightInit.Constant(0.0))
    compiled = tf.function(p.Instantiate().__call__, jit_compile=True, autograph=False)
    assert np.all(compiled(tf.zeros([2, 3])) == 0)


def test_a_domain_of_your_own_gets_each_product():
  class Doubling(quant_utils.QDomain):
    def ToAqtInputs(self, w_name, act, weight, *unused):
      return act, weight / 2

    def FromAqtMatmul(self, w_name, output):
      return 4 * output

  x = np.float32(np.random.RandomState(0).randn(2, 5, 3))
  linear = builder_layers.LinearLayer, {'input_dims': 3, 'output_dims': 4}
  for cls, fields in [(layers.FCLayer, _DENSE), (HEADS, _HEADS), linear]:
    own, plain = (With(cls, p, **fields).Instantiate() for p in (Doubling.Params(), None))
    np.testing.assert_allclose(own(x), 2 * plain(x), atol=1e-5)


def test_a_quantised_lstm_runs_over_a_sequence_and_nears_the_plain_one_with_more_bits():
  x, found = np.float32(np.random.RandomState(0).randn(4, 2, 3)), []
  for domain in (None, PASSIVE.Params().Set(bits=4), PASSIVE.Params().Set(bits=14)):
    cell = With(rnn_cell.LSTMCellSimple, domain, num_input_nodes=3, num_output_nodes=2)
    found.append(rnn_layers.FRNN.Params().Set(name='rnn', cell=cell).Instantiate()(x, None)[0])
  coarse, fine = (np.abs(y - found[0]).max() for y in found[1:])
  assert 0 < fine < 1e-3 < coarse


def test_a_layer_that_marks_nothing_refuses_a_domain():
  marking = (
    batch_major_attention.MultiHeadedProjectionLayer,
    builder_layers.LinearLayer,
    conv_layers_with_time_padding.DepthwiseConv2DLayer,
    layers.BaseConv2DLayer,
    layers.FeedForwardNet,
    layers.PoolingLayer,
    layers.ProjectionLayer,
    layers.SimpleEmbeddingLayer,
    layers.SimpleFullSoftmax,
    rnn_cell.LSTMCellSimple,
  )
  base = quant_utils.QuantizableLayer
  found = classes.Below(base) | classes.Below(base, ported=True)
  for cls in found - {rnn_cell.RNNCell}:  # Its subclass does the marking.
    refused = {path for path, note, _ in carried.Find(cls.Params()) if note.refused}
    assert ('qdomain.default' in refused) != issubclass(cls, marking), cls
  assert len(found) > 40


def _Task(overrides, key='image.digits.ConvNet'):
  return model_registry.GetExperiment(key, overrides).Task('Train').Instantiate()


def test_the_switch_reaches_each_layer_that_is_not_left_out():
  task = _Task("train.quantize.bits : 4; train.quantize.exclude : 'conv0'")
  levels = {
    key: max(len(np.unique(column)) for column in np.reshape(w, [-1, w.shape[-1]]).T.round(6))
    for key, w in task.theta.FlattenItems()
    if w.shape.rank > 1
  }
  del levels['encoder.convs[0].w']
  assert len(levels) == 3 and max(levels.values()) <= 15
  assert not task.encoder.convs[0].HasQDomain()


@pytest.mark.parametrize(
  'overrides, message',
  [
    ('bits : 1', 'bits is 1'),
    ('start_step : 5', 'bits is 0'),
    ("bits : 8; train.quantize.activations : 'outputs'", 'activations is'),
    ("bits : 8; train.quantize.exclude : 'nothing'", 'exclude is .* matches a weight'),
    ("bits : 8; train.quantize.exclude : '.'", 'no weight'),
  ],
)
def test_a_mistake_names_its_field(overrides, message):
  with pytest.raises(errors.UserError, match=message):
    _Task(f'train.quantize.{overrides}', 'image.digits.Mlp')


def test_stacked_blocks_round_each_layer_by_itself_and_cannot_keep_ranges():
  def Stack(activations):
    domain = INTEGER.Params().Set(bits=3, activations=activations)
    body = With(layers.FCLayer, domain, input_dim=3, output_dim=3)
    return builder_layers.RepeatLayer.Params().Set(name='stack', body=body, repeat=2).Instantiate()

  stack = Stack('none')
  wanted = Symmetric(stack.vars.body.w.numpy(), 1, 3)
  np.testing.assert_allclose(stack.theta.body.w, wanted, atol=1e-6)
  with pytest.raises(errors.UserError, match='stacked=False'):
    Stack('inputs')
