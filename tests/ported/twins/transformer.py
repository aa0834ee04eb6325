"""`layers_with_attention` and `batch_major_attention`."""

import numpy as np

from ciklo import compat as tf
from ciklo.core import attention
from ciklo.core import batch_major_attention as bma
from ciklo.core import layers
from ciklo.core import layers_with_attention as lwa
from ciklo.core import py_utils
from tests.support import twins

NestedMap = py_utils.NestedMap
_SEGMENTS, _AUX_SEGMENTS = [[1, 1, 2, 2, 2], [1, 1, 1, 0, 0]], [[1, 2, 2], [1, 1, 0]]
_TIME_MAJOR = {
  'source_dim': 4,
  'tr_atten_tpl.num_attention_heads': 2,
  'tr_fflayer_tpl.hidden_dim': 6,
}
_BATCH_MAJOR = {'input_dim': 4, 'num_heads': 2, 'tr_fflayer_tpl.hidden_dim': 6}
# Compiling every case would take two minutes, so those of the rarer layers are left out.
_RARE = {'slow': True, 'compiles': False}
_HEADS = {'input_dim': 4, 'hidden_dim': 4, 'num_heads': 2}


def _Sequence(name, *lengths):
  """Returns time-major vectors and paddings."""
  paddings = tf.transpose(twins.Paddings(lengths, max(lengths)))
  return twins.Input(name, max(lengths), len(lengths), 4), paddings


def _Rows(name, *lengths):
  """Returns batch-major vectors and paddings."""
  return twins.Input(name, len(lengths), max(lengths), 4), twins.Paddings(lengths, max(lengths))


def _Real(x, paddings):
  """Batch-major layers give other numbers at padded positions."""
  return x * (1 - paddings[..., None])


def _Cache(*shape):
  return NestedMap(key=twins.Input('key', *shape), value=twins.Input('value', *shape))


@twins.Case(
  {'is_decoder': True, 'tr_atten_tpl.atten_tpl.enable_ctx_pre_proj': True},
  {'packed_input': True, 'has_aux_atten': True, 'tr_post_ln_tpl': layers.LayerNorm.Params()},
  {
    'output_dim': 3,
    'mask_self_atten': True,
    'tr_atten_tpl.mask_type': 'eye',
    'tr_atten_tpl.pre_layer_norm': False,
    'tr_fflayer_tpl.pre_layer_norm': False,
  },
)
def TimeMajor(fields):
  layer = twins.Layer(lwa.TransformerLayer.Params(), **_TIME_MAJOR, **fields)
  # Every query has a key: where one has none, the gradients differ from Lingvo's.
  ids = [np.maximum(x, 1).T for x in (_SEGMENTS, _AUX_SEGMENTS)]
  ids = [tf.constant(x, tf.float32) for x in ids]
  ids = ids if layer.params.packed_input else []
  return layer.FProp(layer.theta, *_Sequence('x', 5, 3), *_Sequence('aux', 3, 2), *ids)


@twins.Case(None, 1, gradients=False)
def TimeMajorStep(t):
  fields = {'is_decoder': True, 'num_aux_atten_post_proj': 2 if t else 1}
  layer = twins.Layer(lwa.TransformerLayer.Params(), **_TIME_MAJOR, **fields)
  given = twins.Input('x', 4, 4), _Cache(3, 4, 4), *_Sequence('aux', 3, 2)
  return layer.ExtendStep(layer.theta, *given, t, atten_idx=t and tf.constant([0, 1, 1, 0]))


@twins.Case(
  {'is_masked': True, 'mask_type': 'ngram', 'mask_ngram_order': 2, 'add_unnormalized_input': True}
)
def TimeMajorBlock(fields):
  p = lwa.TransformerAttentionLayer.Params().Set(source_dim=4, num_attention_heads=2)
  layer = twins.Layer(p, **fields)
  x, contexts = twins.Input('x', 5, 2, 4), twins.Input('contexts', 5, 2, 4)
  whole = layer.FProp(layer.theta, x, None, context_vecs=contexts)
  return whole, layer.ExtendStep(layer.theta, x[0], _Cache(3, 2, 4))


@twins.Case(**_RARE)
def TimeMajorSources():
  p = lwa.TransformerMultiSourceAttentionLayer.Params().Set(source_dim=4, num_attention_heads=2)
  layer = twins.Layer(p, num_source=2, primary_source_index=1)
  (a, of_a), (b, of_b) = _Sequence('a', 3, 2), _Sequence('b', 2, 4)
  given = NestedMap(source_0=of_a, source_1=of_b), NestedMap(source_0=a, source_1=b)
  return layer.FProp(layer.theta, twins.Input('x', 5, 2, 4), *given)


@twins.Case(**_RARE)
def WithContext():
  layer = twins.Layer(lwa.TransformerWithContextLayer.Params(), **_TIME_MAJOR)
  (x, paddings), others = _Sequence('x', 5, 3), (*_Sequence('a', 3, 2), *_Sequence('b', 2, 4))
  whole = layer.FProp(layer.theta, x, paddings, *others)
  return whole, layer.ExtendStep(layer.theta, x[0], _Cache(2, 2, 4), *others)


@twins.Case(
  {'output_dim': 3, 'primer_hybrid_norm': True, 'residual_weight': 0.5, 'activation': 'TANH'},
  {'residual_droppath_prob': 0.5, 'fflayer_tpl.dropout': layers.DeterministicDropoutLayer.Params()},
  do_eval=True,
)
def FeedForward(fields):
  p = lwa.TransformerFeedForwardLayer.Params().Set(input_dim=4, hidden_dim=6, **fields)
  layer, (x, paddings) = twins.Layer(p), _Rows('x', 3, 2)
  return _Real(layer(x, paddings), paddings), layer.output_dim, p.cls.NumOutputNodes(p)


@twins.Case(do_eval=True)
def SmallLayers():
  (x, paddings), y = _Rows('x', 5, 3), twins.Input('y', 2, 5, 4)
  dense = bma.TransformerFeedForwardLayerWithTaskId.Params().Set(input_dim=4, hidden_dim=3)
  blocks = {'a': dense, 'b': dense.Copy().Set(hidden_dim=2)}
  calls = [
    (lwa.StochasticResidualLayer, {'survival_prob': 0.5, 'residual_weight': 2.0}, x, y),
    (lwa.HybridFeedforwardLayer, {'sub': blocks, 'sub_key': 'b'}, x, 0 * paddings),
    (bma.ResidualAddLayer, {'residual_weight': 0.3}, x, y),
    (bma.ResidualAddLayer, {'apply_residual': False}, x, y),
    (bma.ReZeroAddLayer, {}, x, y),
    (bma.PaddingLayer, {}, x[..., None], paddings),
    (bma.StrideLayer, {}, x),
    (bma.StrideLayer, {'stride': 2, 'first_n': 3, 'axis': 2}, x),
    (bma.MeshSplitLayer, {}, x),
  ]
  return [
    twins.Layer(cls.Params(), name=f'layer_{i}', **fields)(*given)
    for i, (cls, fields, *given) in enumerate(calls)
  ]


@twins.Case(gradients=False)
def Masks():
  own, aux = tf.constant(_SEGMENTS), tf.constant(_AUX_SEGMENTS)
  return [
    bma.SegmentMask(own, aux, apply_dtype_min=False),
    bma.SegmentMask(own, None) is None,
    bma.CausalSegmentMask(own, tf.float32) / bma.GetDtypeMin(),
    bma.GetDtypeMin(tf.float16),
    bma.CrossAttentionPaddingWithTimestamp(own, twins.Paddings([4, 2], 4), 2, 1),
    [bma.StackedTransformerLayers.GetSplitForLayer([1, 4, 5], i) for i in range(6)],
  ]


@twins.Case(
  {'atten_extra_logit': 0.5, 'enable_value_proj': False, 'enable_ctx_post_proj': False},
  {'enable_qkv_proj_in_onestep': True, 'use_scale_invariant_atten': True},
  {'enable_qk_proj_in_onestep': True, 'proj_tpl.make_output_proj_no_op': True},
  {'use_mqa': True, 'num_kv_heads': 1},
  {'use_mqa': True, 'num_kv_heads': 2, 'num_heads': 6, 'hidden_dim': 12},
)
def Heads(fields):
  layer = twins.Layer(bma.MultiHeadedAttention.Params(), **_HEADS | fields)
  x, paddings = _Rows('x', 5, 3)
  out, probs = layer(x, x, x, tf.cast(paddings, tf.bool))
  return out[0], out[1, :3], probs[0]


@twins.Case()
def Parts():
  layer = twins.Layer(bma.MultiHeadedAttention.Params(), atten_logit_cap=0.5, **_HEADS)
  x = twins.Input('x', 2, 3, 2, 2)
  p = bma.MultiHeadedProjectionLayer.Params().Set(input_dim=4, num_heads=2, dim_per_head=3)
  projection = twins.Layer(p, name='projection', input_proj_bias_rank_3=True)
  return [
    layer.AttenProbs(layer.theta, x, x * x, twins.Paddings([3, 2], 3), None),
    projection(twins.Input('y', 2, 3, 4), eqn='BTD,DNH->BNTH'),
  ]


@twins.Case(
  bma.MultiHeadedAttention.Params(),
  bma.MultiHeadedAttentionXL.Params().Set(rel_pos_emb_dim=6),
  gradients=False,
)
def StepAtEachRowsOwnTime(atten):
  p = bma.TransformerAttentionLayer.Params().Set(atten_tpl=atten, is_masked=True, **_HEADS)
  layer = twins.Layer(p, primer_hybrid_norm=True)
  x, cache = twins.Input('x', 3, 1, 4), _Cache(4, 3, 2, 2)
  return layer.ExtendStep(layer.theta, x, cache, tf.constant([2, 0, 3]))


@twins.Case(False, True, do_eval=True, gradients=False)
def DecoderStep(masked):
  """With masks, the shape of the cache fits either layout."""
  layer = twins.Layer(bma.TransformerDecoderLayer.Params(), packed_input=masked, **_BATCH_MAJOR)
  rows, more = 2 if masked else 6, {'compute_atten_probs': True}
  if masked:
    more['segment_mask'] = -twins.Paddings([2, 1], 2)[:, None] * 1e30
    more['aux_segment_mask'] = -twins.Paddings([1, 2], 3)[:, None] * 1e30
  given = twins.Input('x', rows, 1, 4), *_Rows('aux', 3, 2), _Cache(2, rows, 2, 2)
  return layer.ExtendStep(layer.theta, *given, 1, False, tf.zeros([rows, 1, 2]), **more)


@twins.Case(
  {'atten_left_context': 3, 'atten_right_context': 1, 'mask_self_atten': True},
  {'atten_local_context': 1, 'atten_is_relative': True, 'has_aux_atten': True},
  **_RARE,
)
def CommonLayer(arguments):
  p = bma.TransformerLayer.CommonParams(4, 2, fflayer_output_dim=3, **arguments)
  layer, x = twins.Layer(p.cls.SetFPropDtype(p, tf.float32)), twins.Input('x', 4, 6, 4)
  out, probs = layer(x, tf.zeros([4, 6]), *(_Rows('aux', 3, 2) if p.has_aux_atten else ()))
  return out, probs.self_atten


@twins.Case(
  bma.LocalSelfAttention.Params().Set(left_context=2, block_size=3),
  bma.LocalSelfAttentionXL.Params().Set(
    left_context=2, right_context=1, rel_pos_emb_dim=4, force_consistent_probs_shape=True
  ),
  bma.ChunkwiseSelfAttention.Params().Set(chunk_size=3, left_context=2, right_context=1),
  bma.ChunkwiseSelfAttentionXL.Params().Set(chunk_size=2, rel_pos_emb_dim=4, skip_term_b=True),
)
def Nearby(p):
  x = twins.Input('x', 2, 6, 4)
  return twins.Layer(p, **_HEADS)(x, x, x, tf.zeros([2, 6]))


@twins.Case(gradients=False, **_RARE)
def LocalStreamAndStep():
  layer = twins.Layer(bma.LocalSelfAttention.Params(), left_context=3, **_HEADS)
  (x, paddings), state, found = _Rows('x', 4, 4), layer.zero_state(2), []
  for chunk in (slice(2), slice(2, 4)):
    given = x[:, chunk], paddings[:, chunk]
    out, _, state = layer.StreamStep(layer.theta, *given, *given, state)
    found.append(out)
  return found, layer.ExtendStep(layer.theta, x[:, :1], _Cache(5, 2, 2, 2), None, time_step=3)


@twins.Case(do_eval=True, gradients=False, **_RARE)
def StackOfTwoKinds():
  kinds = [bma.TransformerLayer.Params() for _ in range(2)]
  kinds[1].tr_atten_tpl.ln_tpl = None
  p = bma.StackedTransformerLayers.Params().Set(transformer_layer_params_tpl=kinds, num_layers=2)
  p.Set(mdl_dim=4, hidden_dim=6, num_atten_heads=2, mask_self_atten=True, final_layer_norm=True)
  layer = twins.Layer(p, stochastic_depth_droppath_prob=0.4)
  x = twins.Input('x', 2, 3, 4)
  return [
    layer(x, collect_per_layer_output=True),
    layer.ExtendStep(layer.theta, x[:, :1], None, None, layer.InitStates(layer.theta, 2, 3), 0)[0],
    [one.fflayer.params.residual_droppath_prob for one in layer.x_layers],
  ]


@twins.Case(gradients=False, **_RARE)
def BatchMajorSources():
  p = bma.MultiSourceTransformerDecoderLayer.Params().Set(num_source=2, primary_source_index=1)
  p.tr_self_atten_tpl, p.tr_atten_tpl = (
    p.tr_atten_tpl,
    bma.TransformerMultiSourceAttentionLayer.Params(),
  )
  merger = attention.MergerLayer.Params().Set(merger_op='weighted_sum', num_sources=2)
  p.tr_atten_tpl.multi_source_atten.atten_merger_tpl = merger
  layer, x = twins.Layer(p, **_BATCH_MAJOR), twins.Input('x', 4, 3, 4)
  (a, of_a), (b, of_b) = _Rows('a', 3, 2), _Rows('b', 2, 4)
  aux = NestedMap(source_0=a, source_1=b), NestedMap(source_0=of_a, source_1=of_b)
  cache = layer.InitStates(layer.theta, 4, 3)
  step = layer.ExtendStep(layer.theta, x[:, :1], *aux, cache, 0, compute_atten_probs=True)
  return layer(x[:2], tf.zeros([2, 3]), *aux), step


@twins.Case(False, True, gradients=False, **_RARE)
def Repeated(per_layer_vars):
  p = bma.RepeatedTransformerLayer.Params().Set(repeat=2, per_layer_vars=per_layer_vars)
  p.body.Set(mask_self_atten=True, **_BATCH_MAJOR)
  layer = twins.Layer(p, atten_prob_aggregation='mean' if per_layer_vars else None)
  x = twins.Input('x', 2, 3, 4)
  return layer(x, tf.zeros([2, 3])), layer.InitStates(layer.theta, 2, 3)


@twins.Case({'mask_self_atten': True}, {'has_aux_atten': True, 'packed_input': True}, **_RARE)
def Pipelined(fields):
  p = bma.GPipeBatchMajorTransformerLayer.Params().Set(output_layer_norm=True, **_BATCH_MAJOR)
  layer = twins.Layer(p.cls.SetupDeterministicDropout(p), **fields)
  own, aux = tf.constant(_SEGMENTS[:1]), tf.constant(_AUX_SEGMENTS[:1])
  pairs = (aux, aux), (own, own), (own, aux)
  masks = [bma.SegmentMask(*pair, apply_dtype_min=False) for pair in pairs]
  return layer(*_Rows('source', 3), *_Rows('target', 5), *masks)


@twins.Case(gradients=False, **_RARE)
def PipelinedStep():
  p = bma.GPipeBatchMajorTransformerLayer.Params().Set(has_aux_atten=True, mask_self_atten=True)
  layer = twins.Layer(p, output_layer_norm=True, **_BATCH_MAJOR)
  cache = layer.InitStates(layer.theta, 6, 3)
  return layer.ExtendStep(layer.theta, twins.Input('x', 6, 1, 4), *_Rows('aux', 3, 2), cache, 0)


@twins.Case(
  ({'stride': 2, 'begin_intact': 1}, {'begin_intact': 1, 'upsample_type': 'DECONV'}),
  ({'stride': 2, 'pooling_type': 'MAX', 'pool_window': 3}, {'shortcut_index': 0}),
)
def Funnel(both):
  x, paddings = _Rows('x', 6, 4)
  short, short_paddings = twins.Layer(bma.FunnelPoolingLayer.Params(), **both[0])(x, paddings)
  p = bma.FunnelUpsampleLayer.Params().Set(name='up', hidden_dim=4, upsample_rate=2)
  return short, short_paddings, twins.Layer(p, **both[1])(short, [NestedMap(vec=x)])


@twins.Case({}, {'rel_pos_emb_dim': 3, 'skip_value_emb': True})
def LearnedDistances(fields):
  layer = twins.Layer(bma.MultiHeadedAttentionRPE.Params(), rel_pos_radius=2, **_HEADS, **fields)
  x = twins.Input('x', 2, 5, 4)
  return layer(x, x, x, tf.zeros([2, 5]))


@twins.Case(gradients=False)
def SwitchesOfAttention():
  plain, found = bma.TransformerLayer.Params(), []
  for p in (plain, bma.TransformerLayer.CommonParams(4, 2, atten_left_context=2)):
    relative = bma.UseRelativeAttentionInTransformerLayer(p, 6)
    found += [relative, bma.ClearRelativeAttentionInTransformerLayer(relative)]
  found += [bma.UseRelativeAttentionInTransformerLayer(plain, 6, bma.ATTEN_RPE)]
  kinds = [p.tr_self_atten_tpl.atten_tpl for p in found]
  return [(p.cls.__name__, getattr(p, 'rel_pos_emb_dim', 0)) for p in kinds]


@twins.Case(**_RARE)
def EvolvedEncoder():
  p = lwa.EvolvedTransformerEncoderLayer.Params().Set(source_dim=4)
  p.transformer_tpl.tr_atten_tpl.num_attention_heads = 2
  return twins.Layer(p)(*_Sequence('x', 5, 3))


@twins.Case(gradients=False, **_RARE)
def EvolvedDecoder():
  p = lwa.EvolvedTransformerDecoderLayer.Params().Set(source_dim=4, mask_self_atten=True)
  for block in (p.tr_atten_tpl, p.tr_double_heads_atten_tpl, p.transformer_tpl.tr_atten_tpl):
    block.num_attention_heads = 2
  layer, (x, paddings), aux = twins.Layer(p), _Sequence('x', 19, 3), _Sequence('aux', 3, 2)
  cache = _Cache(2, 2, 4)
  state = NestedMap(double_head_attention_states=cache, transformer_layer_states=cache)
  state.branched_convs_input = x
  return layer(x, paddings, *aux), layer.ExtendStep(layer.theta, x[0], state, *aux)


@twins.Case(**_RARE)
def WithAdapters():
  p = lwa.TransformerLayerWithMultitaskAdapters.Params().Set(mask_self_atten=True, **_TIME_MAJOR)
  p.adapter_tpl.Set(input_dim=4, num_tasks=3, bottleneck_dim=2)
  layer, (x, paddings), tasks = twins.Layer(p), _Sequence('x', 3, 2), tf.constant([[2, 0]] * 3)
  step = layer.ExtendStep(layer.theta, x[0], _Cache(2, 2, 4), source_task_id=tasks[0])
  return layer(x, paddings, source_task_id=tasks), step


@twins.Case(False, True, **_RARE)
def GatedAttention(is_masked):
  p = lwa.CCTAttentionLayer.Params().Set(source_dim=4, num_attention_heads=2, is_masked=is_masked)
  p.gating_tpl.Set(hidden_layer_dim=3, noise_std=0.0)
  layer, (x, paddings) = twins.Layer(p), _Sequence('x', 3, 2)
  if is_masked:
    return layer(x, paddings), layer.ExtendStep(layer.theta, x[0], _Cache(3, 2, 4), tf.constant(1))
  return layer(twins.Input('query', 4, 2, 4), paddings, x)


@twins.Case(**_RARE)
def GatedFeedForward():
  p = lwa.CCTFeedForwardLayer.Params().Set(input_dim=4, hidden_dim=3, num_blocks=2)
  p.gating_tpl.Set(hidden_layer_dim=3, noise_std=0.0)
  return twins.Layer(p)(*_Sequence('x', 3, 2))


@twins.Case()
def Styles():
  layer = twins.Layer(lwa.StyleLayer.Params(), input_dim=3, output_dim=4, num_styles=5, num_heads=2)
  return [
    layer(twins.Input('x', 3, 3)),
    layer.EmbLookup(layer.theta, twins.Ids('ids', 5, 2, 3)),
    layer.StyleEmbFromProbs(layer.theta, twins.Input('probs', 3, 5)),
  ]


@twins.Case('BTC', 'TBC')
def SelfAttentive(form):
  p = lwa.SelfAttentiveLayer.Params().Set(input_dim=4, hidden_dim=3, num_heads=3, penalty_coef=0.5)
  layer = twins.Layer(p, penalty_terms=[1.0, 0.3], input_data_format=form)
  with py_utils.AuxLossContext() as context:
    return layer(twins.Input('x', 2, 5, 4), tf.zeros([2, 5])), context.aux_losses


@twins.Case(**_RARE)
def FeedForwardOfGroups():
  p = lwa.ReshapedTransformerFeedForwardLayer.Params().Set(input_dim=4, hidden_dim=6)
  p.fflayer_tpl.weight_split_dims_mapping_list = [[-1, -1]] * 2
  p.fflayer_tpl.activation_split_dims_mapping_list = [[-1] * 3, [-1] * 4]
  layer = twins.Layer(p, device_mesh=np.zeros([1, 1], int))
  return layer(twins.Input('x', 2, 3, 1, 4), tf.zeros([2, 3]))


@twins.Case(**_RARE)
def FeedForwardOfTasks():
  p = lwa.TransformerFeedForwardLayer.Params().Set(input_dim=4, hidden_dim=6, num_tasks=3)
  layer = twins.Layer(p, fflayer_tpl=layers.MultitaskFeedForwardNet.Params())
  return layer(twins.Input('x', 2, 3, 4), tf.zeros([2, 3]), tf.constant([2, 0]))


@twins.Case(gradients=False, **_RARE)
def Memories():
  memory = layers.LSHMemoryRankKOneHotTaskLayer.Params().Set(log_num_buckets=2, rank=2)
  fields = {'memory_augmentation': True, 'memory': memory}
  dense = lwa.TransformerFeedForwardLayer.Params().Set(name='dense', input_dim=4, hidden_dim=3)
  block = lwa.TransformerAttentionLayer.Params().Set(name='block', source_dim=4, **fields)
  block.Set(num_attention_heads=2, residual_function=layers.HighwaySkipLayer.Params())
  heads = bma.MultiHeadedAttention.Params().Set(attn_add_memory=True, memory_tpl=memory, **_HEADS)
  x, paddings = twins.Input('x', 2, 3, 4), tf.zeros([2, 3])
  return [
    twins.Layer(dense, **fields)(x, paddings),
    twins.Layer(block)(x, paddings, x * x),
    twins.Layer(heads)(x, x, x, paddings),
  ]
