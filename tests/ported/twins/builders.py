"""Layers that are made of params, convolutions with paddings, meshes, and models in cells."""

import numpy as np

from ciklo import compat as tf
from ciklo.core import builder
from ciklo.core import builder_layers as parts
from ciklo.core import conformer_layer
from ciklo.core import conv_layers_with_time_padding as convs
from ciklo.core import gpipe
from ciklo.core import gshard_utils
from ciklo.core import insertion
from ciklo.core import layers
from ciklo.core import layers_with_gpipe
from ciklo.core import py_utils
from ciklo.core import spectrum_augmenter
from ciklo.core import tshape
from tests.support import twins


def Dense(name='', inputs=3, outputs=3):
  p = layers.FCLayer.Params().Set(name=name, activation='TANH')
  return p.Set(input_dim=inputs, output_dim=outputs)


def Builder():
  return builder.Base.Params().Instantiate()


def Call(p, *args, **fields):
  layer = twins.Layer(p, **fields)
  return layer.FProp(layer.theta, *args)


def Meta(p, *shapes):
  found = p.cls.FPropMeta(p, *map(tshape.Shape, shapes))
  return int(found.flops), [x.ToTensorShape().as_list() for x in found.out_shapes]


@twins.Case()
def Plumbing():
  b, x, y = Builder(), twins.Input('x', 2, 3), twins.Input('y', 2, 3)
  pair = py_utils.NestedMap(x=x, y=[y])
  return [
    Call(parts.FirstNLayer.Params(), x, y, x, n=2),
    Call(parts.ArgIndexLayer.Params(), x, y, 2 * x, idx=[2, 1]),
    Call(parts.MapLayer.Params(), x, None, y, fn=tf.reduce_max, kwargs={'axis': 1}),
    Call(parts.SliceHelper()[1:, ::2], pair),
    Call(b._CreateNestedMap('map', ['a.b', 'c']), x, y),
    Call(b._Seq('all', b._PrintShape('log'), b._Concat('join', 1), b._Id('output')), x, y),
    Call(b._Reshape('flat', [-1]), pair),
    Call(b._BatchParallel('split', Dense()), x),
    Call(b._Rematerialize('again', Dense('inner')), x),
    Call(parts.UnarySequentialLayer.Params(), x, sub=[Dense('a'), Dense('b')]),
  ]


@twins.Case()
def Sequences():
  b = Builder()
  one = b._Seq('one', b._Linear('linear', 3, 4), b._Bias('bias', 4), b._Fn('sin', tf.sin))
  both = b._Par('both', one, b._Rep('rep', 2, b._Linear('linear', 3, 3)))
  join = b._Fn('join', lambda *xs: tf.concat(xs, -1), lambda x, y: x[:-1] + [7], lambda *_: 5)
  p = b._Seq('seq', both, join, b._Linear('out', 7, 3)).Set(repeat=2, save_output=True)
  layer = twins.Layer(p)
  out = layer.FProp(layer.theta, twins.Input('x', 2, 2, 3))
  return out, layer.output, Meta(p, [2, 2, 3]), [key for key, _ in layer.vars.FlattenItems()]


@twins.Case()
def Network():
  b = Builder()
  norms = b._BN('bn', 3), b._Save('saved'), b._LN('ln', 3), b._Dropout('drop', 1.0)
  body = b._Seq('body', b._Conv2D('conv', (2, 2, 2, 3), (1, 1)), b._Seq('norms', *norms))
  body.sub.append(b._MLP('mlp', [3, 4, 2], 'TANH'))
  return Call(b._AddFetches('net', body, ['norms.saved']), twins.Input('x', 2, 3, 2, 2))


@twins.Case()
def Fetching():
  b, x = Builder(), twins.Input('x', 2, 3)
  p = gpipe.FeatureExtractionLayer.Params().Set(sub=[Dense('a'), b._Save('b'), Dense('c')])
  p.Set(variable_name_prefix='own_', act_fetch_layers=['own_b'])
  return Call(p, x, 2 * x, num_act_inputs=1, num_act_outputs=2)


@twins.Case()
def Graphs():
  b, x, y = Builder(), twins.Input('x', 2, 3), twins.Input('y', 2, 3)
  nested = b._Fn('mix', lambda both, named: (both[0] * both[1], named.p - named.q[0]))
  p = b._Graph(
    'graph',
    ['i', 'y'],
    ['o', 'h'],
    ('i.x->h', Dense()),
    ('[h,y],(p=h,q=[i.x])->o.a,o.b', nested),
    ('o.a,h->o.c', b._Arg('pick', 0)),
  )
  again = b._Graph('again', ['x'], ['z'], ('x->y', 0), ('y->w', 1), ('w->z', 0))
  counted = b._Graph(
    'n', ['x'], ['z', 'y'], ('x->y', b._Linear('a', 3, 4)), ('y->z', b._Bias('b', 4))
  )
  return [
    Call(p, py_utils.NestedMap(x=x), y),
    Call(again, x, sub_layers=[Dense(), Dense('named')]),
    Meta(counted, [2, 3]),
  ]


@twins.Case(
  {},
  {'body': Dense('named'), 'unroll': 'always'},
  {'per_layer_vars': True},
  {'body': Dense('named'), 'per_layer_vars': True, 'start_layer_id': 4, 'unroll': 'always'},
)
def Repeat(fields):
  p = parts.RepeatLayer.Params().Set(body=Dense(), repeat=2)
  return Call(p, twins.Input('x', 2, 3), **fields)


@twins.Case()
def ParallelRepeat():
  p = parts.ParallelRepeatLayer.Params().Set(body=Builder()._Linear('linear', 3, 4), repeat=2)
  return Call(p, twins.Input('x', 2, 5, 3))


@twins.Case({}, {'nonzeros_mean': True})
def SoftCond(fields):
  p = parts.SoftCondLayer.Params().Set(body=Dense(), cond_dim=3, num_experts=4)
  return Call(p, tf.nn.relu(twins.Input('x', 2, 4, 3)), **fields)


_STRIDED = {'filter_stride': (2, 2), 'bias': True}
_CAUSAL = {'filter_shape': [3, 1, 2, 2], 'bias': True}
_NORMALIZED = {'filter_shape': [3, 1, 1, 2], 'weight_tiling_factor': 2, 'temperature': 0.5}


def Convolve(cls, fields):
  p = cls.Params().Set(filter_shape=[4, 3, 2, 2]).Set(**fields)
  layer, outputs = twins.Layer(p), []
  for time in (6, 7):
    x, paddings = twins.Input(f'x{time}', 2, time, 3, 2), twins.Paddings([time, 3], time)
    outputs.append(layer.FProp(layer.theta, x, paddings))
  return outputs, str(layer.OutShape([None, 7, 3, 2]))


@twins.Case(
  {'weight_norm': True, **_STRIDED},
  {'v2_padding': True, 'partial_conv': True, **_STRIDED},
  {'filter_stride': (3, 1)},
)
def Convolution(fields):
  return Convolve(convs.Conv2DLayerWithPadding, fields)


# Lingvo has no gradient of a dilated convolution on a CPU.
@twins.Case(gradients=False)
def Dilated():
  return Convolve(convs.Conv2DLayerWithPadding, {'dilation_rate': (2, 1), 'partial_conv': True})


@twins.Case(
  (convs.DepthwiseConv2DLayer, {'weight_norm': True, **_STRIDED}),
  (convs.DepthwiseConv2DLayer, {'v2_padding': True, **_STRIDED}),
  (convs.CausalConv2DLayerWithPadding, {**_CAUSAL, 'filter_stride': (2, 1), 'v2_padding': True}),
  (convs.ChunkwiseDepthwiseConv2DLayer, {'chunk_size': 4, **_STRIDED}),
  (convs.NormalizedDepthwiseConv2DLayer, _NORMALIZED),
)
def OtherConvolution(variant):
  return Convolve(*variant)


@twins.Case()
def StridedStream():
  p = convs.CausalConv2DLayerWithPadding.Params().Set(use_stride_for_pad=True, **_CAUSAL)
  layer = twins.Layer(p, filter_stride=(2, 1))
  x, paddings = twins.Input('x', 2, 4, 1, 2), twins.Paddings([4, 2], 4)
  out, _, state = layer.StreamStep(layer.theta, x, paddings, layer.zero_state(2))
  return out, state, layer.FProp(layer.theta, x, paddings)


@twins.Case()
def AroundConvolutions():
  x, paddings = twins.Input('x', 3, 4, 2, 2), twins.Paddings([4, 2, 0], 4)
  pools = [convs.GlobalPoolingLayer.Params().Set(pooling_type=kind) for kind in ('MAX', 'AVG')]
  normed, _ = Call(convs.ConvBatchNormLayer.Params(), x, paddings, dim=2)
  return [
    [Call(pool, x, own) for pool in pools for own in (paddings, None)],
    Call(convs.PaddingLayer.Params(), normed, paddings),
  ]


@twins.Case(compiles=False)
def ShapeFunctions():
  paddings, kinds = twins.Paddings([7, 5, 4, 1], 7), ('SAME', 'VALID')
  strided = [
    convs.ComputeConvOutputPadding(paddings, 3, stride, kind, v2)
    for stride in (1, 2)
    for kind in kinds
    for v2 in (False, True)
  ]
  return [
    [tf.cast(x, tf.int32) for x in strided],
    [convs.ComputeConvOutputShape([2, 7, 5, 3], 2, 3, None, kind) for kind in kinds],
    convs.ComputeExplicitPaddingForCausalConv([4, 1, 2, 2], [2, 1], [2, 1]),
    Meta(convs.NormalizedDepthwiseConv2DLayer.Params().Set(**_NORMALIZED), [2, 5, 1, 2], [2, 5]),
  ]


@twins.Case()
def Tokens():
  x, y = twins.Ids('x', 9, 4, 5), twins.Ids('y', 9, 4, 3)
  x_paddings, y_paddings = twins.Paddings([4, 0, 2, 1], 5), twins.Paddings([3, 2, 0, 1], 3)
  x, y = ((a + 1) * tf.cast(1 - b, tf.int32) for a, b in [(x, x_paddings), (y, y_paddings)])
  results = [
    insertion.SequenceTrimLastToken(x, x_paddings),
    insertion.SequenceAppendToken(x, x_paddings, 20),
    insertion.SequenceAppendToken(y, y_paddings, 20, extend=True),
    insertion.SequenceConcat(x, x_paddings, y, y_paddings, 30),
  ]
  return [(ids, tf.cast(paddings, tf.int32)) for ids, paddings in results]


@twins.Case(compiles=False)
def Meshes():
  mesh = np.arange(6).reshape(2, 3)
  spec = gshard_utils.TensorShardingSpec.FromFullShape([4, 5, 5], [1, -1, 0], mesh)
  edited = [spec, spec.AddLeadingDims(2), spec.RemoveLeadingDims(), spec.RemoveDim(-1)]
  return [
    gshard_utils.GetNonPod2dMesh([4, 8], [4, 4, 2]),
    gshard_utils.ZigzagOrderOnDeviceMesh(np.arange(10).reshape(2, 5), 1),
    gshard_utils.ReshapeDim(tf.reshape(tf.range(12), [1, 6, 2]), 1, 2),
    [(x.split_dims_mapping, x.uneven_padding, x.is_replicated) for x in edited],
    spec.ShardShape([4, 5, 5]),
    sorted(spec.mesh_dim_to_tensor_dim_mapping.items()),
    spec.RemoveDim(0).RemoveDim(1).is_replicated,
  ]


@twins.Case({'num_micro_batches': 2}, {'num_micro_batches': 3, 'batch_dim': 1})
def Pipeline(fields):
  b = Builder()
  steps = [b._Linear('a', 3, 8), b._Fn('b', tf.sin), b._Linear('c', 8, 3), b._Bias('d', 3)]
  cells = gpipe.PartitionSequentialLayers(b._Seq('all', *steps), 2, tshape.Shape([4, 3, 3]))
  p = gpipe.PipeliningLayer.Params().Set(before_tpl=[b._Bias('first', 3)], cell_tpl=cells)
  return Call(p, twins.Input('x', 4, 3, 3), **fields)


def Translate(cls, fields, dim=4):
  """Gives a model in cells two packed or plain pairs, with the batch on its own axis."""
  p = cls.Params().Set(num_encoder_layers=2, num_decoder_layers=1).Set(**fields)
  p.emb_tpl.token_emb.Set(vocab_size=6, embedding_dim=dim)
  p.emb_tpl.position_emb.embedding_dim = dim
  p.softmax_tpl.Set(input_dim=dim, num_classes=6)
  for tpl in (p.encoder_tpl, p.decoder_tpl):
    tpl.Set(**{'source_dim' if p.batch_dim else 'input_dim': dim})
    inner = tpl.transformer_tpl if 'transformer_tpl' in tpl else tpl
    inner.tr_fflayer_tpl.hidden_dim = 3
    for atten in (x for k, x in [*tpl.IterParams(), *inner.IterParams()] if 'atten_tpl' in k and x):
      atten.Set(**{'num_attention_heads' if p.batch_dim else 'num_heads': 2})
  ids = [twins.Ids(name, 6, 2, 3) for name in ('source', 'target', 'labels')]
  paddings = tf.zeros([2, 3]) if p.packed_input else twins.Paddings([3, 2], 3)
  segments, places = tf.constant([[1.0, 1, 2], [1, 1, 1]]), tf.constant([[0, 1, 0], [0, 1, 2]])
  args = (
    ids[0],
    paddings,
    ids[1],
    paddings,
    segments,
    segments,
    ids[2],
    1 - paddings,
    places,
    places,
  )
  args = [tf.transpose(x) if p.batch_dim else x for x in args]
  if not p.packed_input:
    args[4:6] = args[8:] = None, None
  layer = twins.Layer(p)
  losses, logits = layer.FProp(layer.theta, *args)
  names = [x.params.name for x in layer.GetEncoders() + layer.GetDecoders()]
  return losses * args[7], logits * args[7][..., None], names


_SMOOTHING = layers.UniformLabelSmoother.Params().Set(num_classes=6)


@twins.Case(
  {'splits': [1, 3], 'num_micro_batches': 2, 'label_smoothing': _SMOOTHING},
  {'packed_input': False, 'num_decoder_layers': 0, 'encoder_tpl.mask_self_atten': True},
  slow=True,
  compiles=False,  # For time; `Pipeline` compiles the same loop.
)
def BatchMajorCells(fields):
  return Translate(layers_with_gpipe.GPipeBatchMajorTransformerStack, fields)


@twins.Case(
  {'splits': 2, 'is_transparent': True, 'transparent_merger_dropout_prob': 0.0},
  {'packed_input': True, 'normalize_encoder': True, 'label_smoothing': _SMOOTHING},
  slow=True,
  do_eval=True,
  compiles=False,
)
def TimeMajorCells(fields):
  return Translate(layers_with_gpipe.GPipeTransformerStack, fields)


@twins.Case(slow=True, do_eval=True, gradients=False, compiles=False)
def EvolvedCells():
  return Translate(layers_with_gpipe.GPipeEvolvedTransformerStack, {'num_encoder_layers': 1})


@twins.Case()
def EmbeddingsOfCells():
  table = layers.SimpleEmbeddingLayer.Params().Set(vocab_size=6, embedding_dim=4)
  p = layers_with_gpipe.GPipeTransformerEmbeddingLayer.Params().Set(token_emb=table)
  p.Set(add_tgt_embedding_layer=True, target_vocab_size=7, ret_task_ids=True)
  p.Set(enc_task_emb=table.Copy(), dec_task_emb=table.Copy())
  p.position_emb.embedding_dim = 4
  layer, ids, tasks = twins.Layer(p), twins.Ids('ids', 6, 3, 2), twins.Ids('tasks', 6, 3, 2)
  return [
    layer.FProp(layer.theta, ids, None, ids, None, None, None, None, None, tasks, tasks),
    layer.GetEncoderEmbeddingsDefaultTheta(ids, tasks),
    layer.GetDecoderEmbeddingsDefaultTheta(ids[:1], t=2),
  ]


@twins.Case(slow=True)
def ConformerWithTasks():
  dense = layers.MultitaskFeedForwardNet.Params().Set(num_tasks=3)
  p = conformer_layer.ConformerLayer.CommonParams(
    input_dim=4,
    layer_order='conv',
    kernel_size=2,
    fflayer_hidden_dim=3,
    fflayer_start_tpl=dense,
    fflayer_end_tpl=dense.Copy(),
    fflayer_task_ids='task',
  )
  given = py_utils.NestedMap(features=twins.Input('x', 2, 3, 4), paddings=tf.zeros([2, 3]))
  given.task = tf.constant([[2], [0]])
  return Call(p, given).features, p.cls.Stride(p), p.cls.NumOutputNodes(p)


@twins.Case()
def FullConvolutionInAConformer():
  p = conformer_layer.LConvLayer.CommonParams(input_dim=2, kernel_size=3)
  p.Set(depthwise_conv_tpl=convs.Conv2DLayerWithPadding.Params())
  return Call(p, twins.Input('x', 2, 4, 2), tf.zeros([2, 4]))


@twins.Case()
def Unstacking():
  layer = twins.Layer(spectrum_augmenter.SpectrumAugmenter.Params(), stack_height=2)
  x, paddings = layer.UnstackFeatures(twins.Input('x', 2, 3, 4, 2), twins.Paddings([3, 1], 3))
  return x, tf.cast(paddings, tf.int32)
