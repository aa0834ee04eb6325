"""The encoder gives a row the same outputs whole, in chunks, alone, and in any form of its step."""

import functools
import itertools

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import bn_layers
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import py_utils
from ciklo.core.layers.speech import subsampling
from ciklo.executors import driver
from ciklo.tasks.asr import encoder
from tests.support import runs
from tests.support import steps

BINS = 5
FEATURES = np.float32(np.random.RandomState(0).randn(2, 40, BINS))
NORMS = {
  'layer': layers.LayerNorm.Params(),
  'batch': bn_layers.BatchNormLayer.Params(),
  'group': bn_layers.GroupNormLayer.Params().Set(num_groups=2),
}


def Params(stride=4, norm='layer', **fields):
  p = encoder.ConformerEncoder.Params().Set(name='encoder', input_dim=BINS, model_dim=4)
  p.Set(num_layers=2, num_heads=2, kernel_size=3, random_seed=1)
  p.subsampler.Set(channels=[2, 3], stride=stride)
  return p.Set(layer_tpl=encoder.BlockParams(conv_norm_layer_tpl=NORMS[norm].Copy()), **fields)


def Randomized(p):
  layer, rng = p.Instantiate(), np.random.RandomState(0)
  for variable in layer.trainable_variables:
    variable.assign(np.float32(0.1 + 0.4 * rng.randn(*variable.shape)))
  return layer


@functools.cache
def Causal(stride=4, norm='layer', stacked=False):
  return Randomized(Params(stride, norm, is_causal=True, left_context=3, stacked=stacked))


def Padded(lengths, time):
  paddings = py_utils.PaddingsFromLengths(lengths, time)
  return tf.where(paddings[..., None] > 0, np.nan, FEATURES[: len(lengths), :time]), paddings


def Shapes(state):
  return state.Transform(lambda x: x.shape.as_list())


@pytest.fixture(autouse=True)
def evaluating():
  with cluster_factory.SetEval(True):
    yield


@pytest.mark.parametrize(
  'stride, norm, stacked',
  runs.Slow([(4, 'layer', True), (2, 'batch', False), (1, 'group', False)], [(4, 'layer', True)]),
)
@hypothesis.settings(max_examples=6)
@hypothesis.given(st.lists(st.integers(1, 4), min_size=2, max_size=3), st.integers(0, 40))
def test_chunks_of_any_sizes_give_the_outputs_of_the_whole(stride, norm, stacked, sizes, length):
  layer, ends = Causal(stride, norm, stacked), np.minimum(np.cumsum([0, *sizes]) * stride, 40)
  x, paddings = Padded([40, length], ends[-1])
  state, parts = layer.zero_state(2), []
  for i, j in itertools.pairwise(ends):
    *out, state = layer.StreamStep(layer.theta, x[:, i:j], paddings[:, i:j], state)
    assert Shapes(state) == Shapes(layer.zero_state(2))
    parts.append(out)
  for found, wanted in zip(zip(*parts, strict=True), layer(x, paddings), strict=True):
    np.testing.assert_allclose(tf.concat(found, 1), wanted, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize('stride', [1, 2, 4])
def test_subsampling_sees_each_bin_and_frame_but_none_after_its_stride(stride):
  for bins in (1, 6, 7, 8):
    p = subsampling.ConvSubsampler.Params().Set(name='sub', input_dim=bins, output_dim=1)
    layer, x = p.Set(channels=[1, 1], stride=stride).Instantiate(), tf.ones([1, 9, bins])
    for variable in layer.trainable_variables:
      variable.assign(tf.ones_like(variable))
    with tf.GradientTape(persistent=True) as tape:
      tape.watch(x)
      out = tf.unstack(layer(x, tf.zeros([1, 9]))[0][0])
    assert len(out) == -(-9 // stride)
    for t, y in enumerate(out):
      seen = tape.gradient(y, x)[0].numpy() > 0
      assert seen[stride * t : stride * (t + 1)].all() and not seen[stride * (t + 1) :].any()


@pytest.mark.slow
@pytest.mark.parametrize('stacked', [False, True])
def test_an_export_takes_any_batch_and_time_whole_or_as_a_stream(stacked, tmp_path):
  layer, module = Causal(stacked=stacked), tf.Module()
  specs = [tf.TensorSpec([None, None, BINS]), tf.TensorSpec([None, None])]

  def InTwo(x, paddings):
    state = layer.zero_state(tf.shape(x)[0])
    first, _, state = layer.StreamStep(layer.theta, x[:, :8], paddings[:, :8], state)
    return tf.concat([first, layer.StreamStep(layer.theta, x[:, 8:], paddings[:, 8:], state)[0]], 1)

  module.weights = list(layer.variables)
  module.whole, module.in_two = (tf.function(f, specs, autograph=False) for f in (layer, InTwo))
  tf.saved_model.save(module, str(tmp_path))
  served, (wanted, _) = tf.saved_model.load(str(tmp_path)), layer(*Padded([21, 3], 24))
  np.testing.assert_allclose(served.whole(*Padded([21], 21))[0], wanted[:1], atol=1e-5)
  np.testing.assert_allclose(served.in_two(*Padded([21, 3], 24)), wanted, atol=1e-5)
  with pytest.raises(tf.errors.InvalidArgumentError, match='a multiple of 4 frames'):
    served.in_two(*Padded([21], 21))


@pytest.mark.slow
def test_a_stream_compiles_and_stacked_blocks_equal_plain_ones():
  plain, stacked = (Params(is_causal=True, left_context=3, stacked=x) for x in (False, True))
  inputs, layer = Padded([12, 5], 12), stacked.Instantiate()
  wanted, _ = plain.Instantiate()(*inputs)
  np.testing.assert_allclose(layer(*inputs)[0], wanted, atol=1e-5)
  step = tf.function(lambda *x: layer.StreamStep(layer.theta, *x), jit_compile=True)
  np.testing.assert_allclose(step(*inputs, layer.zero_state(2))[0], wanted, atol=1e-5)


@pytest.mark.slow
def test_a_mesh_draws_the_masks_and_trains_to_the_weights_of_one_device():
  def Loss(task, theta, batch):
    x = tf.sin(batch.x[:, :1, None] * FEATURES[0, :12])
    paddings = py_utils.PaddingsFromLengths(3 * batch.ids + 3, 12)
    return tf.reduce_mean(tf.sin(task.encoder.FProp(theta.encoder, x, paddings)[0] + 1))

  children = {'encoder': Params(norm='batch', num_layers=1, model_dim=8)}
  with cluster_factory.SetEval(False):
    with steps.Driver(Loss, children) as alone:
      first, _, wanted = alone.Values(), alone.Train(2), alone.Values()
    alone.experiment.params.input.batch_size //= 2
    with driver.Driver(alone.experiment, mesh='fsdp=2,model=2') as shared:
      shared.Train(2)
      runs.AssertClose(shared.Values(), wanted, 1e-4)
  name = 'task/encoder/block_0/lconv/depthwise_conv/w/var'
  assert np.abs(wanted[name] - first[name]).max() > 1e-3


def test_the_dropout_chance_reaches_every_dropout_that_has_none():
  p = Params(num_layers=1, dropout_prob=0.25)
  p.layer_tpl.lconv_tpl.dropout_prob = 0.5
  found = [x.params for x in p.Instantiate().Walk() if isinstance(x, layers.DropoutLayer)]
  assert sorted(x.keep_prob for x in found if x.coarse) == [0.5] + [0.75] * 7


@pytest.mark.parametrize(
  'fields, message',
  [
    ({'is_causal': False}, 'encoder.is_causal'),
    ({'left_context': None}, 'left_context is None'),
    ({'subsampler.stride': 8}, 'subsampler.stride is 8'),
    ({'layer_tpl.lconv_tpl.kernel_size': 5}, 'left alone; encoder sets it to 3'),
    ({'layer_tpl.trans_atten_tpl.atten_tpl.right_context': 1}, 'right_context'),
    ({}, 'a multiple of 4 frames, not of 6'),
  ],
)
def test_what_cannot_be_is_refused_by_name(fields, message):
  with pytest.raises(errors.UserError, match=message):
    layer = Params(num_layers=1, is_causal=True, left_context=2).Set(**fields).Instantiate()
    layer.StreamStep(layer.theta, *Padded([6], 6), layer.zero_state(1))
