"""`layers`, `activations`, `bn_layers` and `quant_utils`."""

import numpy as np

from ciklo import compat as tf
from ciklo.core import activations
from ciklo.core import bn_layers
from ciklo.core import layers
from ciklo.core import py_utils
from ciklo.core import quant_utils
from tests.support import twins

_TOTALS = 'logits log_probs per_example_xent per_example_argmax total_xent total_weight avg_xent'
_CLASSES = {'input_dim': 3, 'num_classes': 6}
_DENSE = {'input_dim': 4, 'output_dim': 6}


def _New(cls, name='layer', **fields):
  return twins.Layer(cls.Params(), name=name, **fields)


def _Call(cls, name, *args, **fields):
  layer = _New(cls, name, **fields)
  return layer.FProp(layer.theta, *args)


def _Frames(dim=4):
  return twins.Input('x', 2, 5, dim), twins.Paddings([5, 3], 5)[..., None]


def _Images():
  """The lengths are whole strides, at which Lingvo's windows are where a row alone has them."""
  return twins.Input('images', 2, 6, 4, 2), twins.Paddings([6, 4], 6)


def _Totals(out):
  return {key: out[key] for key in _TOTALS.split()}


@twins.Case()
def Activations():
  x, paddings = _Frames()
  names = ['GELU_RAW', 'GLU', 'BILINEAR_GLU', 'RELU_GLU', 'GELU_GLU', 'SWISH_GLU', 'NONE']
  return (
    [
      [activations.GetFn(n)(x), activations.GetFlops(n), activations.DimMultiplier(n)]
      for n in names
    ],
    [activations.IsSupported(n) for n in ('GLU', 'relu')],
    _Call(activations.ActivationLayer, 'a', x, paddings, activation='TANH'),
    _Call(layers.IdentityLayer, 'b', py_utils.NestedMap(x=x), paddings),
    _Call(layers.FetchLayer, 'c', x, 2 * x),
  )


@twins.Case()
def UnquantisedMarks():
  layer, (x, _), w = _New(layers.FCLayer, **_DENSE), _Frames(), twins.Input('w', 4, 4)
  layer.TrackQActs('mine')
  rows, fns = layer.QAct('activation', x[0]), layer.fns
  return (
    fns.qlogsoftmax(fns.qadd(rows, 1.0, qout_name='mine'), qdomain='weight'),
    fns.qmatmul(*layer.ToAqtInputs('w', rows, layer.QWeight(w), -1), qout_name='mine'),
    layer.QMatmul(rows, w, lhs_name='mine', transpose_b=True, ensure2d=True),
    layer.QEinsum('btm,mn->tn', x, w, rhs_dist=quant_utils.QDistribution.TANH),
    layer.QConv1D(x, w[None], 1, 'SAME', filters_name='w'),
    layer.QConv2D(x[None], w[None, None], [1] * 4, 'SAME', is_depthwise=True),
    [quant_utils.QDistribution.IsPositive(dist) for dist in quant_utils.QDistribution],
    _New(quant_utils.QuantizableLayer, 'bare').QRAct(x, quant_utils.QDistribution.RELU),
  )


@twins.Case(
  {'activation': 'SWISH_GLU', 'weight_norm': True},
  {'use_blocked_matmul': True, 'use_einsum': False, 'block_dim': 4, 'input_dim': 5},
  {'use_block_diagonal_matmul': True, 'bd_num_blocks': 2, 'use_bd_mix': True},
  {'batch_norm': True, 'has_bias': False, 'bn_fold_weights': True},
)
def Projection(fields):
  return _Call(layers.FCLayer, 'layer', *_Frames(fields.get('input_dim', 4)), **_DENSE | fields)


@twins.Case(slow=True)
def FeedForward():
  glu = layers.GluLayer.Params().Set(apply_residual=False)
  net = _New(
    layers.FeedForwardNet,
    input_dim=4,
    hidden_layer_dims=[6, 2],
    projection=[layers.ProjectionLayer.Params(), glu],
    use_block_diagonal_matmul_pl=[True, False],
    num_blocks_pl=[2, 1],
  )
  x, paddings = _Frames()
  return net.FPropAllLayers(net.theta, x * (1 - paddings), paddings), net.NumOutputNodes(net.params)


@twins.Case(
  (layers.Conv2DLayer, {'causal_convolution': True, 'filter_stride': (2, 1)}),
  (layers.DepthwiseConv2DLayer, {'weight_norm': True, 'bias': True, 'batch_norm': False}),
  (layers.SeparableConv2DLayer, {'depth_multiplier': 2}),
  (layers.ConvNN2DLayer, {'bn_fold_weights': True}),
  slow=True,
)
def Convolution(variant):
  fields = {'filter_shape': (3, 3, 2, 3), 'filter_stride': (2, 2)} | variant[1]
  layer = _New(variant[0], **fields)
  shape = list(layer.OutShape([2, 7, 5, 2]))
  return layer.FProp(layer.theta, *_Images()), shape, layer.output_channels


@twins.Case(slow=True)
def OtherConvolutions():
  x, paddings = _Images()
  sizes = {'filter_shape': (3, 2, 2, 2), 'filter_stride': (2, 1)}
  pool = layers.PoolingLayer.Params().Set(window_shape=(3, 3), window_stride=(2, 3))
  return (
    _Call(layers.DeconvLayer, 'a', x, **sizes),
    _Call(layers.Conv2DLayerNoPadding, 'b', x, padding='VALID', **sizes),
    _Call(layers.ConvSetLayer, 'c', x, paddings, filter_shapes=[(1, 2, 2, 3), (3, 1, 2, 1)]),
    _Call(layers.BlurPoolLayer, 'd', x, paddings, input_channels=2),
    _Call(layers.BlurPoolLayer, 'e', x, input_channels=2, blur_filter='T3', subsample_type='2D'),
    layers.Conv2DFlops([2, 7, 5, 2], (3, 2, 2, 4), (2, 1), 'VALID'),
    pool.cls.OutputShape(pool, [2, 7, 5, 2]),
  )


@twins.Case(4, 400, 'unknown')
def ShardedEmbedding(count):
  class Small(layers.EmbeddingLayer):
    MIN_PARAMS_PER_SHARD = 20

  layer = _New(Small, vocab_size=23, embedding_dim=3, max_num_shards=16, scale_sqrt_depth=True)
  ids = twins.Ids('ids', 23, 2, 3 if count == 'unknown' else count // 2)
  ids = tf.placeholder_with_default(ids, [2, None]) if count == 'unknown' else ids
  return layer.EmbLookupDefaultTheta(ids), len(layer.vars.wm), layer.theta.wm[1]


@twins.Case()
def Embeddings():
  ids, sizes = twins.Ids('ids', 4, 2, 3), {'vocab_size': 4, 'embedding_dim': 4}
  both = {'trainable_scaling': True, 'frequency_scaling': True}
  return (
    _Call(layers.SingleShardEmbeddingLayer, 'a', ids, scale_sqrt_depth=True, **sizes),
    _Call(layers.EinsumEmbeddingLayer, 'b', ids, **sizes),
    _Call(layers.OneHotEmbeddingLayer, 'c', ids, uncertainty=0.3, **sizes),
    _New(layers.SimpleEmbeddingLayer, 'd', **sizes).EmbLookupDefaultThetaOnCpu(ids),
    _Call(layers.PositionalEmbeddingLayer, 'e', 5, embedding_dim=6, **both),
    _Call(layers.LearnablePositionalEmbeddingLayer, 'f', 3, embedding_dim=2, max_pos=4),
    _Call(layers.RelativePositionalEmbeddingLayer, 'g', 2 * ids - 3, radius=2, dim=2),
    _Call(layers.SinusoidalPositionalEmbeddingLayer, 'h', 5, embedding_dim=6),
  )


def _Scored(layer, soft):
  x, paddings = _Frames(3)
  labels = {'class_ids': twins.Ids('ids', 6, 2, 5, 1)}
  if soft:
    labels = {'class_probabilities': tf.nn.softmax(tf.constant(twins.Values('soft', 2, 5, 6)))}
  return _Totals(layer.FProp(layer.theta, x, 1 - paddings, **labels))


_FOCUS = {'focal_loss_gamma': 2.0, 'focal_loss_alpha': [0.5, 1.0, 2.0] * 2}


@twins.Case(False, True)
def FocalSoftmaxes(soft):
  plain = _New(layers.FocalFullSoftmax, 'a', num_shards=2, logits_abs_max=0.5, **_CLASSES)
  focal = _New(layers.FocalFullSoftmax, 'b', **_CLASSES, **_FOCUS)
  einsum = _New(layers.EinsumSoftmax, 'c', logits_soft_max=0.7, **_CLASSES, **_FOCUS)
  return [_Scored(layer, soft) for layer in (plain, focal, einsum)]


@twins.Case(slow=True)
def OtherSoftmaxes():
  x, ids = twins.Input('rows', 4, 3), twins.Ids('ids', 6, 4)
  sizes = {'vocab_size': 6, 'embedding_dim': 3, 'scale_sqrt_depth': True}
  single = _New(layers.SingleShardSharedEmbeddingSoftmax, 'a', **sizes, **_CLASSES)
  template = layers.SimpleFullSoftmax.Params().Set(num_shards=2, **_CLASSES)
  shared = _New(layers.SharedSoftmaxLayer, 'b', softmax=template, scale_sqrt_depth=True)
  conv = _New(layers.ConvSoftmax, 'c', hidden_dim=2, **_CLASSES)
  return (
    [_Scored(single, False), single.EmbLookupDefaultTheta(ids)],
    [shared.SimpleLogits(shared.theta, x), shared.EmbLookup(shared.theta, ids)],
    conv.Logits(conv.theta, x),
    _Scored(_New(layers.SingleShardFullSoftmax, 'd', **_CLASSES), True),
    _Scored(_New(layers.Scones, 'e', alpha=0.3, **_CLASSES), False),
    _Scored(_New(layers.SimpleFullSoftmax, 'f', **_CLASSES), False),
    _Scored(
      _New(layers.SimpleFullSigmoidCrossEntropy, 'g', reduction='mean', **_CLASSES), True
    ).pop('per_example_xent'),
  )


@twins.Case(do_eval=True)
def SampledSoftmaxInEvaluation():
  layer = _New(layers.SimpleFullSoftmax, num_sampled=2, num_shards=3, **_CLASSES)
  return _Scored(layer, False), layer.wm_transposed, layer.DenseWeights(layer.theta)


@twins.Case()
def UsersSoftmaxes():
  class Squared(layers.SimpleFullSoftmax):
    def XentLossFromLogits(self, theta, logits, class_weights, class_ids, class_probabilities):
      return tf.reduce_sum(tf.square(logits), -1), tf.argmin(logits, -1)

  class Flat(layers.SimpleFullSoftmax):
    def _FProp2D(self, theta, inputs, class_weights, class_ids, class_probabilities):
      return super()._FProp2D(theta, [inputs[0][::-1]], class_weights, class_ids, None)

  return [_Scored(_New(cls, cls.__name__, **_CLASSES), False) for cls in (Squared, Flat)]


@twins.Case(gradients=False)
def Smoothers():
  args = twins.Paddings([5, 3], 5), twins.Ids('labels', 4, 2, 5), twins.Ids('ids', 2, 2, 5)
  larger = {'uncertainty_larger': 0.4, 'token_id_uncertainty_larger': 1}
  near = {'offsets': [-2, -1, 1], 'weights': [0.1, 0.2, 0.3]}
  return (
    _Call(layers.UniformLabelSmoother, 'a', *args, num_classes=4, **larger),
    _Call(layers.LocalizedLabelSmoother, 'b', *args, num_classes=4, **near),
  )


@twins.Case(do_eval=True)
def Gates():
  (x, paddings), y = _Frames(), twins.Input('y', 2, 5, 4)
  summed = {'num_sources': 2, 'minimal_prob': 0.1, 'global_weight_scale': 3.0}
  return (
    _Call(layers.HighwaySkipLayer, 'a', x, y, paddings, input_dim=4, batch_norm=True),
    _Call(layers.HighwaySkipLayer, 'b', x, y, input_dim=4, couple_carry_transform_gates=True),
    _Call(layers.GatingLayer, 'c', x, y, paddings, input_dim=4, has_bias=True),
    _Call(layers.WeightedSumLayer, 'd', [x, y], **summed),
    _Call(layers.WeightedSumLayer, 'e', [x, y], weighted_merger_softmax=False, **summed),
    _Call(layers.GatedAverageLayer, 'f', [x, y], num_nodes=4, num_inputs=2),
    _Call(layers.LHUCLayer, 'g', x, input_dim=4),
  )


@twins.Case(do_eval=True, slow=True)
def SmallNetworks():
  x, paddings = _Frames()
  ffn = layers.FeedForwardNet.Params().Set(hidden_layer_dims=[3])
  return (
    _Call(layers.GluLayer, 'a', x, paddings[..., 0], input_dim=4, activation='TANH'),
    _Call(layers.CCTGatingNetwork, 'b', x, input_dim=4, hidden_layer_dim=5, num_outputs=6),
    _Call(layers.CondScaleShiftFFNLayer, 'c', x, paddings, ffn=ffn, scale_fn='EXP', **_DENSE),
    _Call(layers.ResidualAdapterLayer, 'd', x, paddings, input_dim=4, bottleneck_dim=2),
  )


@twins.Case(
  (layers.MultitaskAdapterLayer, [5], {'residual_weight': 0.5}),
  (layers.MultitaskAdapterLayer, [2, 5], {'clip_task_ids': True, 'num_tasks': 2}),
  (layers.MultitaskAdapterEinsumLayer, [2, 1], {'apply_residual': False}),
  (layers.MultitaskAdapterEinsumLayer, [2, 5], {'per_frame_task_ids': True}),
)
def Adapter(variant):
  cls, shape, fields = variant
  fields = {'num_tasks': 3, 'input_dim': 4, 'bottleneck_dim': 2} | fields
  return _Call(cls, 'layer', _Frames()[0], twins.Ids('tasks', 3, *shape), **fields)


@twins.Case(slow=True)
def MultitaskProjections():
  x, tasks = _Frames()[0], tf.constant([2, 0])
  net = {'input_dim': 4, 'num_tasks': 3, 'hidden_layer_dims': [3, 2], 'activation': ['GLU', 'NONE']}
  return (
    _Call(layers.MultitaskProjectionEinsumLayer, 'a', x[:, 0], tasks, num_tasks=3, **_DENSE),
    _Call(layers.MultitaskFeedForwardNet, 'b', x, tasks, **net),
  )


@twins.Case(
  {'left_context': 2, 'right_context': 1, 'stride': 3},
  {'left_context': 1, 'right_context': 1, 'stride': 2, 'padding_reduce_option': 'reduce_max'},
  {
    'left_context': 1,
    'right_context': 2,
    'pad_with_left_frame': True,
    'pad_with_right_frame': True,
  },
)
def Stacking(fields):
  layer = _New(layers.StackingOverTime, **fields)
  out, paddings = layer.FProp(*_Frames(2))
  return out, paddings, layer.Unstack(out), layer.window_size


@twins.Case(gradients=False, slow=True)
def Statistics():
  x, paddings = _Frames()
  paddings, running = paddings[..., 0], _New(layers.PerFrameStatisticalPoolingLayer, 'a')
  *_, state = running.StreamingStep(x[:, :3], paddings[:, :3], None)
  by_time = _New(layers.StatisticalPoolingLayer, 'b', input_data_format='TBC')
  return (
    running.FProp(x),
    running.StreamingStep(x[:, 3], paddings[:, 3], state),
    by_time.FProp(tf.transpose(x, [1, 0, 2]), tf.transpose(paddings)),
  )


@twins.Case(slow=True)
def HashedMemories():
  x, sizes = _Frames()[0], {'log_num_buckets': 2, 'rank': 2, **_DENSE}
  unshuffled = {'grid_size': 2, 'shuffle_before_rehash': False}
  return (
    _Call(layers.LSHMemoryRankKOneHotTaskLayer, 'a', x, **sizes, **unshuffled),
    _Call(layers.LSHTaskWithMultiplierLayer, 'b', x, **sizes | {'log_num_buckets': 1}),
  )


@twins.Case(slow=True)
def LayerNorms():
  x, picking = _Frames()[0], _New(layers.CategoricalLayerNorm, 'a', input_dim=4, num_classes=3)
  theta = picking.theta
  theta.class_index = tf.constant(2)
  return (
    picking.FProp(theta, x),
    _Call(layers.ReshapedLayerNorm, 'b', tf.reshape(x, [2, 5, 2, 2]), input_dim=4),
    _Call(layers.LayerNorm, 'c', x, input_dim=4, trainable_scale_and_bias=False),
    _Call(layers.LayerNorm, 'd', x, input_dim=4, use_fused_layernorm=True, direct_scale=True),
  )


def _BatchNorms():
  (x, paddings), images = _Frames(), _Images()[0]
  plain = _New(bn_layers.BatchNormLayer, 'a', dim=4)
  classes = tf.one_hot([2, 0], 3)
  return (
    plain.FProp(plain.theta, x, paddings[..., 0]),
    plain.ComputeAndUpdateMoments(plain.theta, x, paddings),
    plain.GetCurrentMoments(plain.theta)[2:],
    _Call(bn_layers.CategoricalBN, 'b', x, paddings, classes, dim=4, class_emb_dim=3),
    _Call(bn_layers.BatchNormLayerNoPadding, 'c', images, dim=2, epsilon=0.1),
  )


@twins.Case(slow=True, compiles=False)  # Compiled, the first call's update would reach the second.
def BatchNormsInTraining():
  return _BatchNorms()


@twins.Case(do_eval=True)
def BatchNormsInEvaluation():
  return _BatchNorms()


@twins.Case(slow=True)
def Moments():
  (x, paddings), total = _Frames(), bn_layers.AddingAccumulator([4], tf.float32)
  total.Update(x[0, 0])
  total.Update(np.ones(4))
  windowed = bn_layers.ComputeMoments(x, paddings, [2], 1, keepdims=True, cumsum_window_size=2)
  window = {'cumulative': True, 'window_size': 3, 'input_rank': 3}
  grouped, _ = _Call(bn_layers.GroupNormLayer, 'a', x, paddings, dim=4, num_groups=2, **window)
  return (
    bn_layers.ComputeMoments(x, paddings, [0, 1]),
    [y * (1 - paddings) for y in (*windowed, grouped)],
    total.GetValue(),
  )


@twins.Case(gradients=False, compiles=False)
def NormTracker():
  """These are still warming up. `layers_test` follows one beyond that."""
  fields = {'clip_threshold': 1.0, 'grad_norm_clip_cap_min': 2.0}
  return [
    _Call(layers.GradNormTracker, f'tracker_{i}', tf.constant(norm), tf.constant(nan), **fields)
    for i, (norm, nan) in enumerate([(1.0, False), (50.0, False), (1.0, True)])
  ]
