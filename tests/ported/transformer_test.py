"""What the twins of the Transformer layers cannot show: properties, Ciklo's own ways, refusals."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_layer
from ciklo.core import batch_major_attention as bma
from ciklo.core import beam_search_helper
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import layers_with_attention as lwa
from ciklo.core import py_utils
from ciklo.core import symbolic
from ciklo.core import tshape
from ciklo.core.nested_map import NestedMap
from tests.support import steps
from tests.support import twins

HEADS = {'input_dim': 4, 'hidden_dim': 4, 'num_heads': 2}
BATCH_MAJOR = {'input_dim': 4, 'num_heads': 2, 'tr_fflayer_tpl.hidden_dim': 6}
TIME_MAJOR = {'source_dim': 4, 'tr_atten_tpl.num_attention_heads': 2}


def Build(params, **fields):
  layer = twins.Layer(params, **fields)
  for variable in layer.trainable_variables:
    variable.assign(0.5 * twins.Values(variable.name, *variable.shape))
  return layer


def Random(name, *shape):
  return tf.constant(twins.Values(name, *shape))


def Close(found, expected):
  np.testing.assert_allclose(found, expected, rtol=2e-4, atol=3e-5, equal_nan=False)


@pytest.mark.parametrize('fixed', [False, True])
@pytest.mark.parametrize('mask_type', ['future', 'ngram'])
def test_time_major_steps_equal_the_whole_pass(mask_type, fixed):
  p = lwa.TransformerLayer.Params().Set(is_decoder=True, **TIME_MAJOR)
  p.tr_atten_tpl.Set(mask_type=mask_type, mask_ngram_order=2)
  layer, x, aux = Build(p), Random('x', 4, 4, 4), Random('aux', 3, 2, 4)
  hidden = tf.transpose(twins.Paddings([3, 2], 3))
  whole, probs = layer(x, tf.zeros([4, 4]), tf.tile(aux, [1, 2, 1]), tf.tile(hidden, [1, 2]))
  state = NestedMap(key=tf.zeros([4 * fixed, 4, 4]), value=tf.zeros([4 * fixed, 4, 4]))
  for t in range(4):
    out, own, state = layer.ExtendStep(layer.theta, x[t], state, aux, hidden, t if fixed else None)
    Close(out, whole[t])
    Close(own[0], probs[t])


def test_time_major_sizes_may_be_unknown():
  layer = Build(lwa.TransformerLayer.Params(), is_decoder=True, **TIME_MAJOR)
  specs = [tf.TensorSpec([None, None, 4]), tf.TensorSpec([None, None])] * 2
  given = Random('x', 5, 2, 4), tf.zeros([5, 2]), Random('aux', 3, 2, 4), tf.zeros([3, 2])
  traced = tf.function(layer, autograph=False).get_concrete_function(*specs)
  assert traced.structured_outputs[0].shape.as_list() == [None, None, 4]
  for found, expected in zip(traced(*given), layer(*given)):
    Close(found, expected)


class Decoder(base_layer.BaseLayer):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('search', None, 'If set, a child that is never called.')
    return p

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('block', bma.TransformerDecoderLayer.Params().Set(**BATCH_MAJOR))
    if params.search:
      self.CreateChild('search', params.search)


@pytest.mark.parametrize(
  'search, more, cache_shape, sources',
  [
    (None, [], [4, 2, 3, 2], [0, 1, 0, 1]),
    (None, [False], [4, 2, 3, 2], [0, 0, 1, 1]),
    (beam_search_helper.BeamSearchHelper.Params(), [], [3, 4, 2, 2], [0, 0, 1, 1]),
  ],
)
def test_a_batch_major_step_follows_its_callers_conventions(search, more, cache_shape, sources):
  layer = Build(Decoder.Params(), search=search).block
  x, aux, hidden = Random('x', 4, 3, 4), Random('aux', 2, 5, 4), twins.Paddings([5, 2], 5)
  whole, _ = layer(x, None, tf.gather(aux, sources), tf.gather(hidden, sources))
  cache = layer.InitStates(layer.theta, 4, 3)
  for t in range(3):
    given = x[:, t, None], aux, hidden, cache.DeepCopy(), t
    out, _, cache = layer.ExtendStep(layer.theta, *given, *more)
    assert cache.key.shape == cache_shape
    Close(out[:, 0], whole[:, t])


@pytest.mark.parametrize(
  'atten',
  [
    bma.MultiHeadedAttentionRPE.Params().Set(rel_pos_radius=2, rel_pos_emb_dim=3),
    bma.LocalSelfAttentionXL.Params().Set(left_context=2, rel_pos_emb_dim=4),
    bma.MultiHeadedAttention.Params().Set(
      use_mqa=True, num_kv_heads=1, rope_tpl=layers.RotaryPositionalEmbeddingLayer.Params()
    ),
  ],
  ids=lambda p: p.cls.__name__,
)
@pytest.mark.parametrize('by_row', [False, True])
def test_steps_of_each_attention_equal_its_whole_pass(atten, by_row):
  layer = Build(bma.TransformerAttentionLayer.Params(), atten_tpl=atten, is_masked=True, **HEADS)
  x, cache = Random('x', 3, 4, 4), layer.InitStates(layer.theta, 3, 4)
  whole, _ = layer(x, None, None)
  for t in range(4):
    time = tf.fill([3], t) if by_row else t
    out, cache = layer.ExtendStep(layer.theta, x[:, t, None], cache, time)
    Close(out[:, 0], whole[:, t])


@pytest.mark.parametrize('per_layer_vars', [pytest.param(False, marks=pytest.mark.slow), True])
def test_repeated_steps_equal_the_whole_pass(per_layer_vars):
  p = bma.RepeatedTransformerLayer.Params().Set(repeat=2, per_layer_vars=per_layer_vars)
  p.body.Set(mask_self_atten=True, **BATCH_MAJOR)
  layer, x = Build(p), Random('x', 2, 2, 4)
  whole, _ = layer(x, None)
  cache, alone = layer.InitStates(layer.theta, 2, 2), {'aux_vec': None, 'aux_paddings': None}
  for t in range(2):
    given = {'cached_states': cache, 'time_step': t, **alone}
    out, _, cache = layer.ExtendStep(layer.theta, x[:, t, None], **given)
    Close(out[:, 0], whole[:, t])


def test_a_stream_of_whole_chunks_equals_the_whole_pass():
  atten = bma.ChunkwiseSelfAttention.Params().Set(chunk_size=2)
  layer = Build(bma.TransformerAttentionLayer.Params(), atten_tpl=atten, **HEADS)
  x, paddings = Random('x', 2, 6, 4), tf.zeros([2, 6])
  out, _, _ = layer.StreamStep(layer.theta, x[:, 2:], paddings[:, 2:], layer.zero_state(2))
  Close(out, layer(x, None, paddings)[0][:, 2:])


def test_a_rotary_step_turns_by_its_own_position():
  layer = Build(layers.RotaryPositionalEmbeddingLayer.Params(), embedding_dim=4)
  x = Random('x', 2, 5, 3, 4)
  Close(layer.ExtendStep(layer.theta, x[:, 3], 3), layer(x)[:, 3])
  Close(layer.ExtendStep(layer.theta, x[:, 2:4], 3), layer(x)[:, 2:4])


def test_stochastic_depth_drops_whole_rows_in_training_alone():
  layer = Build(lwa.StochasticResidualLayer.Params(), survival_prob=0.8, random_seed=1)
  x, y = tf.ones([1000, 2, 3]), 2 * tf.ones([1000, 2, 3])
  found = layer(x, y).numpy().reshape([1000, 6])
  kept = found[:, 0] > 1
  Close(found, np.where(kept, 1 + 2 / 0.8, 1)[:, None] * np.ones(6))
  assert 0.75 < kept.mean() < 0.85
  with cluster_factory.SetEval(True):
    Close(layer(x, y), x + y)


@pytest.mark.slow
def test_a_job_draws_new_masks_in_each_step_and_keeps_the_skip_connections_moments():
  p = lwa.TransformerLayer.Params().Set(source_dim=3, output_dim=2, mask_self_atten=True)
  p.tr_atten_tpl.num_attention_heads = 1
  p.tr_fflayer_tpl.Set(hidden_dim=4, residual_droppath_prob=0.5)

  def Loss(task, theta, batch):
    out, _ = task.block.FProp(theta.block, batch.x[:, None], tf.zeros([8, 1]))
    return {'loss': 0 * tf.reduce_sum(out), 'size': tf.reduce_sum(tf.square(out))}

  with steps.Driver(Loss, {'block': p}) as running:
    sizes, values = [running.Train(1)['size'] for _ in range(3)], running.Values()
  assert len({str(size) for size in sizes}) == 3
  assert values['task/block/tr_fflayer/res_proj/moving_mean/var'].any()


def test_self_attentive_sums_and_penalty_ignore_padding():
  layer = Build(lwa.SelfAttentiveLayer.Params(), input_dim=4, hidden_dim=3, num_heads=2)
  x = Random('x', 1, 3, 4)
  with py_utils.AuxLossContext() as context:
    Close(layer(tf.concat([x, x * np.nan], 1), twins.Paddings([3], 6)), layer(x))
  Close(*context.aux_losses)


def test_a_symbol_chooses_the_feed_forward_block_and_a_task_id_reaches_it():
  class ByTask(layers.FeedForwardNet):
    def FProp(self, theta, inputs, paddings, task_id):
      return task_id * super().FProp(theta, inputs, paddings)

  plain = bma.TransformerFeedForwardLayerWithTaskId.Params().Set(input_dim=4, hidden_dim=3)
  blocks = {'a': plain, 'b': plain.Copy().Set(fflayer_tpl=ByTask.Params(), use_task_ids=True)}
  key, x = symbolic.Symbol('key'), Random('x', 2, 3, 4)
  layer = Build(lwa.HybridFeedforwardLayer.Params(), sub=blocks, sub_key=key)
  with symbolic.SymbolToValueMap(symbolic.STATIC_VALUES, {key: 'a'}):
    Close(layer(x, None), layer.a(x, None))
  Close(layer.b.FProp(layer.theta.a, x, None, 3.0) - x, 3 * (layer.a(x, None) - x))


@pytest.mark.parametrize('cls', [bma.StrideLayer, bma.FunnelPoolingLayer])
@pytest.mark.parametrize('fields', [{'stride': 0}, {'stride': 2}, {'stride': 2, 'first_n': 3}])
def test_the_foretold_shape_of_a_stride_is_the_true_one(cls, fields):
  layer = Build(cls.Params(), **fields)
  [foretold] = cls.FPropMeta(layer.params, tshape.Shape([2, 7, 4])).out_shapes
  assert foretold.ToTensorShape() == layer(tf.zeros([2, 7, 4])).shape


@pytest.mark.parametrize(
  'params, fields, message',
  [
    (bma.MultiHeadedAttention.Params().Set(**HEADS), {'query_stride': 2}, 'query_stride is 2'),
    (
      bma.MultiHeadedAttention.Params().Set(**HEADS),
      {'use_mqa': True, 'enable_qk_proj_in_onestep': True},
      'use_mqa is True',
    ),
    (
      bma.MultiHeadedAttention.Params().Set(**HEADS),
      {'enable_value_proj': False, 'input_dim': 6},
      'enable_value_proj is False',
    ),
    (
      lwa.TransformerFeedForwardLayer.Params().Set(input_dim=4, hidden_dim=2),
      {'residual_droppath_prob': 0.1, 'residual_weight': 0.5},
      'residual_weight is 0.5',
    ),
    (
      lwa.TransformerFeedForwardLayer.Params().Set(input_dim=4, hidden_dim=2),
      {'fflayer_tpl.activation': 'TANH'},
      "fflayer_tpl.activation is 'TANH'",
    ),
    (bma.StackedTransformerLayers.Params(), {'moe_layers': [0]}, 'Use a TransformerMoeLayer'),
    (
      bma.TransformerLayer.Params().Set(**BATCH_MAJOR),
      {'tr_atten_tpl.atten_tpl': [bma.MultiHeadedAttention.Params()]},
      "has to be a layer's Params",
    ),
    (bma.MultiSourceTransformerLayer.Params(), {}, 'needs a TransformerMultiSourceAttention'),
    (
      lwa.TransformerAttentionLayer.Params().Set(source_dim=8),
      {'is_masked': True, 'mask_type': 'past'},
      "mask_type is 'past'",
    ),
    (lwa.TransformerShardedMoeLayer.Params(), {}, 'not implement TransformerShardedMoeLayer'),
    (lwa.MoEFeedforwardLayer.Params(), {}, 'not implement MoEFeedforwardLayer'),
  ],
)
def test_params_that_cannot_be_honoured_are_refused(params, fields, message):
  with pytest.raises(errors.UserError, match=message):
    twins.Layer(params, **fields)


@pytest.mark.parametrize('field', ['packed_input', 'has_aux_atten'])
def test_a_call_without_what_the_params_ask_for_is_refused(field):
  x, paddings = tf.zeros([2, 2, 4]), tf.zeros([2, 2])
  for cls, sizes in [(lwa.TransformerLayer, TIME_MAJOR), (bma.TransformerLayer, BATCH_MAJOR)]:
    with cluster_factory.SetEval(True), pytest.raises(errors.UserError, match=field):
      twins.Layer(cls.Params(), **sizes, **{field: True})(x, paddings)
