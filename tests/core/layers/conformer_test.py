"""The Conformer's layers against Lingvo (dev/record_conformer.py), and as streams."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import batch_major_attention
from ciklo.core import bn_layers
from ciklo.core import cluster_factory
from ciklo.core import conformer_layer
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core.nested_map import NestedMap
from tests.support import runs
from tests.support import steps
from tests.support import vectors

Conformer = conformer_layer.ConformerLayer
SIZES = {'input_dim': 4, 'atten_num_heads': 2, 'kernel_size': 3, 'fflayer_hidden_dim': 3}
CAUSAL = {'is_causal': True, 'atten_left_context': 3}
# Those of Lingvo's BaseLayer that no layer of Ciklo's has.
BASE_FIELDS = {
  'add_name_to_theta',
  'allow_implicit_capture',
  'child_variable_scope_override',
  'inference_driver_name',
}
CASES = {case['name']: case for case in vectors.Load('conformer')}


def Build(case):
  p = vectors.Params({**case, 'params': {}})
  if case['common'] is not None:
    p = p.cls.CommonParams(**vectors.Untag(case['common']))
  layer = p.Set(name='layer', **vectors.Untag(case['params'])).Instantiate()
  assert vectors.ByName(layer).keys() == case['weights'].keys()
  for name, variable in vectors.ByName(layer).items():
    variable.assign(case['weights'][name])
  return layer, *(tf.constant(case['inputs'][name]) for name in ('x', 'paddings'))


def Inputs(layer, x, paddings):
  return [NestedMap(features=x, paddings=paddings)] if type(layer) is Conformer else [x, paddings]


@pytest.mark.parametrize('name', CASES)
def test_outputs_gradients_and_statistics_are_lingvos(name):
  case = CASES[name]
  layer, x, paddings = Build(case)
  assert set(case['fields']) - set(layer.params.GetKeys()) <= BASE_FIELDS
  variables = vectors.ByName(layer)
  sources = {'x': x, **{key: v for key, v in variables.items() if v.trainable}}
  with cluster_factory.SetEval(case['do_eval']), tf.GradientTape() as tape:
    tape.watch(x)
    out = tf.nest.flatten(layer(*Inputs(layer, x, paddings)))[0][paddings <= 0]
    loss = tf.reduce_sum(tf.sin(out))
  found = {**variables, **tape.gradient(loss, sources), 'output': out}
  runs.AssertClose(found, case['outputs'], 1e-4)


@pytest.mark.parametrize('name', ['causal_eval', 'causal_groups', 'causal_depthwise', 'group_norm'])
@pytest.mark.parametrize('chunk', runs.Slow([1, 3, 7], [3]))
def test_a_stream_gives_what_lingvo_gives_for_the_whole(name, chunk):
  layer, x, paddings = Build(CASES[name])
  state, parts = layer.zero_state(2), []
  shapes = state.Transform(lambda y: y.shape.as_list())
  for i in range(0, 7, chunk):
    inputs = Inputs(layer, x[:, i : i + chunk], paddings[:, i : i + chunk])
    with cluster_factory.SetEval(True):
      out, _, state = layer.StreamStep(layer.theta, *inputs, state)
    assert state.Transform(lambda y: y.shape.as_list()) == shapes
    parts.append(out)
  runs.AssertClose({'output': tf.concat(parts, 1)[paddings <= 0]}, CASES[name]['outputs'])


@pytest.mark.parametrize('left, right', [(1, 0), (3, None), (None, 1), (2, 2)])
def test_attention_weighs_exactly_the_keys_of_its_contexts(left, right):
  p = batch_major_attention.MultiHeadedAttention.Params().Set(name='a', input_dim=2, hidden_dim=2)
  x = tf.ones([1, 6, 2])
  _, weights = p.Set(left_context=left, right_context=right).Instantiate()(x, x, x, None)
  wanted = np.triu(np.tril(np.ones([6, 6]), 6 if right is None else right), 1 - (left or 7))
  np.testing.assert_allclose(weights[0, 0], wanted / wanted.sum(1, keepdims=True), atol=1e-6)


@pytest.mark.slow
def test_remat_changes_no_weight_or_statistic():
  def Loss(task, theta, batch):
    x = tf.tanh(batch.x[..., None] * tf.range(1.0, 5))
    inputs = NestedMap(features=x, paddings=tf.zeros_like(batch.x))
    return tf.reduce_mean(tf.sin(task.block.FProp(theta.block, inputs).features))

  def Trained(remat):
    block = Conformer.CommonParams(**SIZES, dropout_prob=0.2).Set(remat=remat)
    with steps.Driver(Loss, {'block': block}) as running:
      running.Train(2)
      return running.Values()

  runs.AssertClose(Trained(True), Trained(False), 1e-5)


@pytest.mark.parametrize('keep_prob, share', [(0.9, 230 / 256), (0.5, 0.5), (0.997, 0.997)])
def test_coarse_dropout_keeps_the_mean_and_is_the_same_under_xla(keep_prob, share):
  p = layers.DropoutLayer.Params().Set(name='drop', keep_prob=keep_prob, coarse=True, random_seed=1)
  layer, ones = p.Instantiate(), tf.ones([20_000, 7])
  out = layer(ones).numpy()
  assert np.unique(out) == pytest.approx([0, 1 / share])
  assert np.abs(out.mean(0) - 1).max() < 4 * np.sqrt((1 / share - 1) / len(out))
  assert np.abs(np.corrcoef(out.T) - np.eye(7)).max() < 0.03
  np.testing.assert_array_equal(tf.function(layer, jit_compile=True, autograph=False)(ones), out)


def test_a_valid_convolution_has_the_inner_outputs_of_a_padded_one():
  p = layers.Conv2DLayer.Params().Set(name='conv', batch_norm=False, random_seed=1)
  p.Set(filter_shape=(3, 3, 1, 2), filter_stride=(1, 1), dilation_rate=(2, 1))
  x = np.float32(np.random.RandomState(0).randn(1, 7, 5, 1))
  valid = p.Copy().Set(padding_algorithm='VALID').Instantiate()
  np.testing.assert_allclose(valid(x)[0], p.Instantiate()(x)[0][:, 2:-2, 1:-1], atol=1e-6)
  assert valid.OutShape(x.shape) == [1, 3, 3, 2]
  with pytest.raises(errors.UserError, match='padding_algorithm'):
    valid(x, tf.zeros([1, 7]))


@pytest.mark.parametrize(
  'arguments, fields, message',
  [
    ({'query_stride': 2}, {}, 'does not implement query_stride'),
    ({'kernel': 2}, {}, "no argument 'kernel'"),
    ({'atten_local_context': 1, 'atten_left_context': 2}, {}, 'not both'),
    ({'layer_order': 'mhsa'}, {}, 'settings of a convolution'),
    ({'layer_order': 'ffn'}, {}, 'layer.layer_order'),
    ({'kernel_size': None}, {}, 'layer.lconv.kernel_size'),
    ({'atten_num_heads': 3}, {}, 'num_heads is 3'),
    ({'conv_norm_layer_tpl': layers.FCLayer.Params()}, {}, 'BatchNormLayer or'),
    ({'conv_norm_layer_tpl': bn_layers.GroupNormLayer.Params().Set(num_groups=3)}, {}, 'divisor'),
    ({}, {'adapter_pos': 'ff_parallel'}, 'layer.adapter_pos'),
    (CAUSAL, {'lconv_tpl.depthwise_conv_tpl.partial_conv': True}, 'partial_conv'),
    ({}, {'lconv_tpl.depthwise_conv_tpl.filter_stride': (2, 1)}, 'filter_stride'),
    ({}, {'fflayer_start_tpl': None, 'fflayer_weight_sharing': True}, 'fflayer_weight_sharing'),
    ({'is_causal': True}, {}, 'left_context is None'),
    ({**CAUSAL, 'atten_right_context': 1}, {}, 'right_context is 1'),
  ],
)
def test_what_cannot_be_is_refused_by_name(arguments, fields, message):
  with pytest.raises(errors.UserError, match=message):
    p = Conformer.CommonParams(**SIZES | arguments)
    p.Set(name='layer', **fields).Instantiate().zero_state(1)
