"""Every layer gives the same outputs and gradients eagerly, in a graph, under XLA and restored.

At real positions, they do not depend on how much padding follows, or on what it holds.
"""

import inspect
import itertools

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import attention
from ciklo.core import base_input_generator
from ciklo.core import base_layer
from ciklo.core import base_model
from ciklo.core import batch_major_attention
from ciklo.core import bn_layers
from ciklo.core import builder_layers
from ciklo.core import cluster_factory
from ciklo.core import conformer_layer
from ciklo.core import conv_layers_with_time_padding
from ciklo.core import datasource
from ciklo.core import layers
from ciklo.core import layers_with_attention
from ciklo.core import learner
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core import quant_utils
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.core import schedule
from ciklo.core import spectrum_augmenter
from ciklo.core import tokenizers
from ciklo.core.decoding import search
from ciklo.core.layers.recurrent import attending
from ciklo.core.layers.speech import speed
from ciklo.core.layers.speech import subsampling
from ciklo.core.nested_map import NestedMap
from ciklo.core.training import task_scheduler
from ciklo.executors.storage import checkpoints
from ciklo.tasks.asr import encoder as asr_encoder
from ciklo.tasks.asr import frontend
from ciklo.tasks.asr import listener
from ciklo.tasks.asr import predictor
from ciklo.tasks.asr import whisper_layers
from ciklo.tasks.image import convnet
from ciklo.tasks.image import mixing
from ciklo.tasks.image import resnet
from ciklo.tasks.lm import bert
from ciklo.tasks.lm import lstm
from ciklo.tasks.lm import transformer as lm_transformer
from ciklo.tasks.lm import transformer_xl
from ciklo.tasks.mesh import features
from ciklo.tasks.mesh import graph
from ciklo.tasks.mesh import topology
from ciklo.tasks.mt import transformer as mt_transformer
from ciklo.tasks.nas import network
from ciklo.tasks.nas import operations
from ciklo.tasks.ocr import encoder
from ciklo.tasks.retrieval import text_encoder
from tests.support import classes
from tests.support import runs
from tests.support import vectors

_RNG = np.random.RandomState(0)
ROWS, IMAGES = (_RNG.randn(*shape).astype(np.float32) for shape in [(2, 5, 3), (2, 5, 4, 3)])
PADDINGS = np.array([[0, 0, 0, 0, 0], [0, 0, 0, 1, 1]], np.float32)
PADDED_ROWS, PADDED_IMAGES = (ROWS, PADDINGS[..., None]), (IMAGES, PADDINGS)
WIDE_ROWS = np.concatenate([ROWS, IMAGES[..., 0, :1]], -1)
IDS = np.int32([[4, 0, 0, 2, 1], [3, 1, 4, 0, 0]])
PIXELS = np.random.RandomState(1).randint(0, 256, (2, 4, 4), np.uint8)
_ATTENTIONS = attention.AdditiveAttention, attention.CoverageAttention, attention.ForwardAttention
_SIZES = {'hidden_dim': 4, 'num_heads': 2}
_DENSE = {'input_dim': 3, 'output_dim': 4}
_POOL = {'window_shape': (2, 2), 'window_stride': (2, 2)}
_CELL = {'num_input_nodes': 3, 'num_output_nodes': 3}
_XL = batch_major_attention.MultiHeadedAttentionXL.Params().Set(rel_pos_emb_dim=4)
_WINDOW = {'left_context': 2, 'right_context': 1, 'force_consistent_probs_shape': True}
_LOCAL = batch_major_attention.LocalSelfAttention.Params().Set(**_WINDOW)
_LOCAL_XL = batch_major_attention.LocalSelfAttentionXL.Params().Set(rel_pos_emb_dim=4, **_WINDOW)
_TEXT = text_encoder.TextEncoder.Params().Set(vocab_size=5, model_dim=4, num_layers=0, **_SIZES)
_GROUPS = bn_layers.GroupNormLayer.Params().Set(num_groups=1)


class _Embeddings(base_layer.BaseLayer):
  """The layers whose inputs take no gradient, added to one that does."""

  def __init__(self, params):
    super().__init__(params)
    sizes = {'vocab_size': 5, 'embedding_dim': 3}
    tables = layers.SimpleEmbeddingLayer, layers.EmbeddingLayer
    self.CreateChildren('tables', [cls.Params().Set(**sizes) for cls in tables])
    self.CreateChild('shared', layers.SharedSoftmaxLayer.Params().Set(**sizes))
    waves = layers.PositionalEmbeddingLayer.Params().Set(embedding_dim=4, trainable_scaling=True)
    self.CreateChild('waves', waves)
    self.CreateChild('memory', layers.SegmentMemory.Params().Set(shape=[2, 5, 3]))

  def FProp(self, theta, x):
    ids = tf.constant([4, 0, 0, 2, 1])
    x = self._CastToFPropDtype(x) + self.memory.FProp(theta.memory)
    for table, own in zip([*self.tables, self.shared], [*theta.tables, theta.shared], strict=True):
      x += tf.tanh(table.EmbLookup(tf.nest.map_structure(lambda w: w * 1, own), ids))
    return self.shared.Logits(theta.shared, x + self.waves.FProp(theta.waves, 5)[:, :3])


def _Around(call, **children):
  """Returns a layer whose FProp is `call(layer, theta, x)`, for those with other inputs."""

  class Around(base_layer.BaseLayer):
    def __init__(self, params):
      super().__init__(params)
      for name, child in children.items():
        self.CreateChild(name, child)

    def FProp(self, theta, x):
      return call(self, theta, self._CastToFPropDtype(x))

  return Around.Params()


def _Decoding(attention_class):
  p = attending.AttendingRnn.Params().Set(input_dim=3, source_dim=3)
  p.cell.num_output_nodes = 3
  return p.Set(attention=attention_class.Params().Set(hidden_dim=2))


def _Attend(layer, theta, x):
  return layer.rnn.FProp(theta.rnn, x[:, :2], x, tf.constant(PADDINGS))


def _Continue(layer, theta, x):
  return layer.body.FProp(theta.body, x, tf.one_hot([0, 2], 5))


def _Body(cls, **fields):
  p = cls.Params().Set(model_dim=4, num_layers=1, dropout_prob=0.1, batch_shape=(2, 5), **fields)
  return _Around(_Continue, body=p), [WIDE_ROWS]


def _Translate(layer, theta, x):
  side = NestedMap(ids=IDS, segment_ids=1 - PADDINGS, segment_pos=IDS).Transform(tf.constant)
  encoded = x + layer.model.Encode(theta.model, side)
  return layer.model.FProp(theta.model, encoded, side, side)


def _Whisper():
  def Call(layer, theta, x):
    waveform = np.float32(np.random.RandomState(2).uniform(-1, 1, [2, 1200]))
    encoded, paddings = layer.encoder.FProp(theta.encoder, waveform, tf.constant([1200, 500]))
    source = layer.decoder.Source(theta.decoder, encoded + x, paddings)
    return layer.decoder.FProp(theta.decoder, source, tf.constant(IDS)).outputs

  sizes = {'model_dim': 4, 'num_layers': 1, 'max_positions': 5, **_SIZES}
  return _Around(
    Call,
    encoder=whisper_layers.Encoder.Params().Set(num_bins=4, margin_seconds=0.02, **sizes),
    decoder=whisper_layers.Decoder.Params().Set(vocab_size=5, **sizes),
  )


def _Understand(layer, theta, x):
  return x * layer.bert.FProp(theta.bert, tf.constant(IDS), tf.constant(PADDINGS))


def _Search(layer, theta, x):
  """The logits depend on the time alone. No gradient goes through a search."""
  logits = tf.stop_gradient(x)

  def Step(ids, time, state):
    return tf.broadcast_to(tf.gather(logits[0], time), [ids.shape[0], 3]), state

  found = layer.search.FProp(theta.search, Step, NestedMap(), tf.constant([1, 1]), 2)
  return found.scores, tf.cast(found.ids, tf.float32), x


def _Deform(layer, theta, x):
  mesh, pixels = topology.Icosphere(0), tf.constant(PIXELS)
  vertices = tf.constant(mesh.vertices[:, None] / 4, tf.float32)
  views = layer.pyramid.FProp(theta.pyramid, pixels)
  views.summary += x[:, 0]
  seen = layer.pooling.FProp(theta.pooling, vertices, views, tf.eye(3, batch_shape=[1, 2]))
  return layer.deformation.FProp(theta.deformation, seen, mesh)[::-1]


def _Read(layer, theta, x):
  return x[:, :2] * layer.lines.FProp(theta.lines, tf.constant(PIXELS), tf.constant([4, 2]))[0]


def _Hear(layer, theta, x):
  waveform = tf.cast(tf.reshape(x, [2, 15]), tf.float32)
  waveform, samples = layer.speed.FProp(theta.speed, waveform, tf.constant([15, 9]))
  paddings = py_utils.PaddingsFromLengths(samples, waveform.shape[1])
  out = layer.mel.FProp(theta.mel, NestedMap(src_inputs=waveform, paddings=paddings))
  return layer.augmenter.FProp(theta.augmenter, out.src_inputs, out.paddings)


def _SpeechFeatures():
  mel = frontend.MelAsrFrontend.Params().Set(frame_size_ms=0.25, frame_step_ms=0.125, num_bins=3)
  augmenter = spectrum_augmenter.SpectrumAugmenter.Params().Set(freq_mask_max_bins=2)
  augmenter.Set(time_mask_max_frames=2, time_warp_max_frames=2, time_warp_max_ratio=0.5)
  return {
    'speed': speed.SpeedPerturbation.Params(),
    'mel': mel.Set(noise_scale=0.1, stack_right_context=1),
    'augmenter': augmenter,
  }


def _Predicting(context):
  def Call(layer, theta, x):
    return x * layer.labels.FProp(theta.labels, tf.constant(IDS[:, :4]))

  p = predictor.Predictor.Params().Set(vocab_size=5, output_dim=3, embedding_dim=2, hidden_dim=3)
  return _Around(Call, labels=p.Set(context=context)), [ROWS]


def _SpeechEncoder(**block):
  p = asr_encoder.ConformerEncoder.Params().Set(input_dim=3, model_dim=6, num_layers=1, **_SIZES)
  p.subsampler.Set(channels=[2], stride=2)
  return p.Set(kernel_size=3, layer_tpl=asr_encoder.BlockParams(**block))


def _Listener():
  p = listener.Listener.Params().Set(sample_rate=16000, tail_frames=1, **{'speed.speeds': [1.0]})
  causal = _SpeechEncoder(conv_norm_layer_tpl=_GROUPS).Set(is_causal=True, left_context=2)
  return p.Set(frontend=_SpeechFeatures()['mel'], encoder=causal.Set(input_dim=0))


def _Listen(layer, theta, x):
  waveform = tf.cast(tf.reshape(x, [2, 15]), tf.float32) / 1000
  return layer.listener.FProp(theta.listener, waveform, tf.constant([15, 9]))


def _Stack(atten_tpl):
  p = batch_major_attention.StackedTransformerLayers.Params()
  p.transformer_layer_params_tpl.tr_atten_tpl.atten_tpl = atten_tpl
  return p.Set(num_layers=1, mdl_dim=3, hidden_dim=4, num_atten_heads=1, dropout_prob=0.1)


def _Modern():
  rope = layers.RotaryPositionalEmbeddingLayer.Params()
  attention = batch_major_attention.MultiHeadedAttention.Params()
  p = _Stack(attention.Set(num_kv_heads=1, dim_per_head=2, rope_tpl=rope, sliding_window=3))
  p.transformer_layer_params_tpl.tr_fflayer_tpl.gated = True
  return p.Set(num_atten_heads=2)


def _Quantised():
  domains = quant_utils.IntegerQDomain, quant_utils.PassiveAsymQDomain
  dense = layers.ProjectionLayer.Params()
  both = [dense.Copy().Set(**{'qdomain.default': cls.Params()}) for cls in domains]
  return layers.FeedForwardNet.Params().Set(input_dim=3, hidden_layer_dims=[4, 4], projection=both)


CASES = {
  'quantised': (_Quantised(), PADDED_ROWS),
  'speech_features': (_Around(_Hear, **_SpeechFeatures()), [ROWS]),
  'listener': (_Around(_Listen, listener=_Listener()), [ROWS]),
  'lconv': (conformer_layer.LConvLayer.CommonParams(3, kernel_size=4), (ROWS, PADDINGS)),
  'rotary_grouped_gated': (_Modern().Set(mdl_dim=4), (WIDE_ROWS, PADDINGS)),
  'low_rank': (layers.LowRank.Params().Set(rank=2, **_DENSE), [ROWS]),
  'embeddings': (_Embeddings.Params(), [ROWS]),
  'two_way_rnn': (
    rnn_layers.BidirectionalFRNN.Params().Set(
      fwd=rnn_cell.LSTMCellSimple.Params().Set(**_CELL), bak=rnn_cell.GRUCell.Params().Set(**_CELL)
    ),
    PADDED_ROWS,
  ),
  'transformer_xl': (_Stack(_XL), (ROWS, PADDINGS)),
  'stacked_transformer': (_Stack(_XL).Set(num_layers=2, stacked=True), (ROWS, PADDINGS)),
  'local_attention': (_Stack(_LOCAL), (ROWS, PADDINGS)),
  'local_xl': (
    _Stack(_LOCAL_XL).Set(stochastic_depth_droppath_prob=0.5, num_layers=2),
    (ROWS, PADDINGS),
  ),
  'repeat': (
    builder_layers.RepeatLayer.Params().Set(
      body=layers.FCLayer.Params().Set(input_dim=3, output_dim=3), repeat=2
    ),
    [ROWS],
  ),
  'experts': (
    layers.MixtureOfExperts.Params().Set(input_dim=3, hidden_dim=4, num_experts=4),
    PADDED_ROWS,
  ),
  'experts_block': (
    layers_with_attention.TransformerMoeLayer.Params().Set(input_dim=3, hidden_dim=4),
    (ROWS, PADDINGS),
  ),
  'projection': (layers.ProjectionLayer.Params().Set(batch_norm=True, **_DENSE), PADDED_ROWS),
  'fc': (layers.FCLayer.Params().Set(weight_norm=True, **_DENSE), PADDED_ROWS),
  'feed_forward': (
    layers.FeedForwardNet.Params().Set(
      input_dim=3, hidden_layer_dims=[3, 4], skip_connections=['ResNet', 'DenseNet']
    ),
    PADDED_ROWS,
  ),
  'conv': (
    layers.Conv2DLayer.Params().Set(filter_shape=(3, 3, 3, 2), filter_stride=(2, 1)),
    PADDED_IMAGES,
  ),
  'max_pool': (layers.PoolingLayer.Params().Set(**_POOL), PADDED_IMAGES),
  'avg_pool': (layers.PoolingLayer.Params().Set(pooling_type='AVG', **_POOL), PADDED_IMAGES),
  'batch_norm': (layers.BatchNormLayer.Params().Set(dim=3), PADDED_ROWS),
  'fused_batch_norm': (
    layers.BatchNormLayer.Params().Set(dim=3, use_fused_batch_norm_for_eval=True),
    [IMAGES],
  ),
  'dropout': (layers.DropoutLayer.Params().Set(keep_prob=0.5), [ROWS]),
  'layer_norm': (layers.LayerNorm.Params().Set(input_dim=3), [ROWS]),
  'softmax': (
    layers.SimpleFullSoftmax.Params().Set(input_dim=3, num_classes=4, num_shards=2),
    (ROWS, 1 - PADDINGS, _RNG.randint(0, 4, (2, 5))),
  ),
  'convnet': (
    convnet.ConvNet.Params().Set(image_shape=(5, 4, 3), channels=[2, 2], hidden_dim=3),
    [IMAGES],
  ),
  'resnet': (resnet.ResNet.Params().Set(image_channels=3, channels=[2, 3]), [IMAGES]),
  'stacked_rnn': (
    rnn_layers.StackedFRNNLayerByLayer.Params().Set(
      num_layers=1, cell_tpl=rnn_cell.LayerNormalizedLSTMCellSimple.Params().Set(**_CELL)
    ),
    PADDED_ROWS,
  ),
  **{cls.__name__: (_Around(_Attend, rnn=_Decoding(cls)), [ROWS]) for cls in _ATTENTIONS},
  'decoder': (
    batch_major_attention.TransformerDecoderLayer.Params().Set(
      input_dim=3, num_heads=1, **{'tr_fflayer_tpl.hidden_dim': 4}
    ),
    (ROWS, PADDINGS, 2 * ROWS, PADDINGS),
  ),
  'search': (_Around(_Search, search=search.Search.Params().Set(max_length=3)), [ROWS]),
  'mixing': (
    mixing.MixupCutMix.Params(),
    (
      IMAGES,
      ROWS[:, 0],
    ),
  ),
  'stateless_predictor': _Predicting(2),
  'recurrent_predictor': _Predicting(0),
  'lstm_body': _Body(lstm.Lstm),
  'transformer_body': _Body(lm_transformer.Transformer, **_SIZES),
  'transformer_xl_body': _Body(transformer_xl.TransformerXL, memory_length=2, **_SIZES),
  'bert': (
    _Around(
      _Understand,
      bert=bert.Bert.Params().Set(
        vocab_size=5, model_dim=4, num_layers=1, max_positions=5, **_SIZES
      ),
    ),
    [WIDE_ROWS],
  ),
  'translation': (
    _Around(
      _Translate,
      model=mt_transformer.Transformer.Params().Set(
        vocab_size=5, model_dim=4, num_encoder_layers=1, num_decoder_layers=1, **_SIZES
      ),
    ),
    [WIDE_ROWS],
  ),
  'text_encoder': (
    _Around(
      lambda layer, theta, x: x[:, 0] * layer.text.FProp(theta.text, tf.constant(IDS), PADDINGS),
      text=_TEXT,
    ),
    [WIDE_ROWS],
  ),
  'mesh': (
    _Around(
      _Deform,
      pyramid=features.Pyramid.Params().Set(
        image_size=4, channels=[2], output_dim=2, summary_dim=3
      ),
      pooling=features.ViewPooling.Params().Set(
        map_dim=2, summary_dim=3, hidden_dim=2, num_vectors=1
      ),
      deformation=graph.Deformation.Params().Set(input_dim=7, hidden_dim=3, num_layers=1),
    ),
    [ROWS],
  ),
  'searched_network': (
    network.Network.Params().Set(
      image_channels=3,
      channels=[2],
      strides=[1],
      edges_per_stage=1,
      candidates={
        k: v for k, v in operations.Defaults().items() if k in ('identity', 'avg_pool', 'conv1')
      },
    ),
    [IMAGES],
  ),
  'whisper': (_Whisper(), [WIDE_ROWS]),
  'line_encoder': (
    _Around(
      _Read,
      lines=encoder.LineEncoder.Params().Set(
        height=4,
        channels=[2],
        filter_sizes=[3],
        width_strides=[2],
        height_strides=[2],
        output_dim=3,
        num_line_layers=1,
      ),
    ),
    [ROWS],
  ),
}
# These kinds are no functions of tensors, and have suites of their own.
OTHER_KINDS = (
  task_scheduler.TaskScheduler,
  base_input_generator.BaseInputGenerator,
  base_model.BaseTask,
  base_model.BaseModel,
  datasource.DataSource,
  learner.Learner,
  optimizer.Base,
  schedule.BaseSchedule,
  tokenizers.BaseTokenizer,
)
every_layer = pytest.mark.parametrize('name', CASES)
both_modes = pytest.mark.parametrize('do_eval', [False, True], ids=['train', 'eval'])


def Build(name, **fields):
  return CASES[name][0].Copy().Set(name='layer', **{'random_seed': 1, **fields}).Instantiate()


def OutputsAndGradients(layer, x, *rest):
  rest = map(tf.convert_to_tensor, rest)
  x, theta = tf.convert_to_tensor(x), layer.theta.Transform(tf.convert_to_tensor)
  sources = [y for y in (x, *theta.Flatten()) if y.dtype.is_floating]
  with tf.GradientTape() as tape:
    tape.watch(sources)
    out = [y for y in tf.nest.flatten(layer.FProp(theta, x, *rest)) if y.dtype.is_floating]
    loss = sum(tf.reduce_sum(tf.sin(tf.cast(y, tf.float32))) for y in out)
  gradients = tape.gradient(loss, sources, unconnected_gradients='zero')
  return out + list(map(tf.convert_to_tensor, gradients))


def AssertSame(found, expected, tolerance=2e-4):
  for a, b in zip(found, expected, strict=True):
    np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


def test_every_layer_has_a_case():
  wanted = {x for x in classes.Below(base_layer.BaseLayer) if not issubclass(x, OTHER_KINDS)}
  tested = {type(layer) for name in CASES for layer in Build(name).Walk()}
  assert len(wanted) > 40 and not classes.Missing(wanted, tested)


@pytest.mark.parametrize('name', runs.Slow(list(CASES), set(CASES) - {'listener'}))
@pytest.mark.parametrize('do_eval', runs.Slow([False, True], [False]), ids=['train', 'eval'])
def test_graph_and_xla_equal_eager(name, do_eval):
  inputs = CASES[name][1]
  with cluster_factory.SetEval(do_eval):
    expected = OutputsAndGradients(Build(name), *inputs)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
      tensors = OutputsAndGradients(Build(name), *inputs)
      session.run(tf.compat.v1.global_variables_initializer())
      AssertSame(session.run(tensors), expected)
    layer = Build(name)
    compiled = tf.function(
      lambda *x: OutputsAndGradients(layer, *x), jit_compile=True, autograph=False
    )
    AssertSame(compiled(*inputs), expected)


@pytest.mark.parametrize('name', [x for x in CASES if x != 'mixing'])  # It has nothing but a seed.
def test_a_checkpoint_restores_the_layer(name, tmp_path):
  inputs, saved, restored = CASES[name][1], Build(name), Build(name, random_seed=2)
  saved.FPropDefaultTheta(*inputs)  # Moves the statistics.
  values = {key: v.numpy() for key, v in vectors.ByName(saved).items()} | {'step': np.int64(1)}
  prefix = checkpoints.Folder(str(tmp_path)).Save(1, values)
  for key, variable in vectors.ByName(restored).items():
    variable.assign(tf.train.load_variable(prefix, key))
  with cluster_factory.SetEval(True):
    AssertSame(OutputsAndGradients(restored, *inputs), OutputsAndGradients(saved, *inputs), 0)


@pytest.mark.parametrize(
  'name', [k for k, (_, x) in CASES.items() if len(x) == 2 and k != 'mixing']
)
@both_modes
def test_nan_in_the_padding_changes_nothing(name, do_eval):
  x, paddings = CASES[name][1]
  dirty = x.copy()
  dirty[1, 3:] = np.nan
  clean_layer, dirty_layer = Build(name), Build(name)
  with cluster_factory.SetEval(do_eval):
    found = OutputsAndGradients(dirty_layer, dirty, paddings)
    AssertSame(found, OutputsAndGradients(clean_layer, x, paddings), 0)
  AssertSame(dirty_layer.vars.Flatten(), clean_layer.vars.Flatten(), 0)
  residual = 'transformer_xl', 'stacked_transformer', 'rotary_grouped_gated', 'experts_block'
  skips = 'two_way_rnn', 'stacked_rnn', 'lconv', 'local_attention', 'local_xl', *residual
  assert name in skips or not np.any(found[0][1, -1])


@every_layer
@pytest.mark.parametrize('dtype', [tf.bfloat16, tf.float16], ids=lambda x: x.name)
def test_half_precision_stays_near_float32(name, dtype):
  layer, inputs = Build(name, fprop_dtype=dtype), CASES[name][1]
  assert {v.dtype for v in layer.vars.Flatten() if v.dtype.is_floating} <= {tf.float32}
  found, expected = (tf.nest.flatten(x(*inputs))[0] for x in (layer, Build(name)))
  AssertSame([tf.cast(found, tf.float32)], [expected], 0.1)


# Each `run` maps a layer's FProp, values [batch, time, 3] and their paddings to pairs of an output
# [batch, time, ...] and its paddings, or of another output and None.


def _Rows(fprop, x, paddings):
  return [(fprop(x, paddings[..., None]), paddings)]


def _Images(fprop, x, paddings):
  return [fprop(tf.stack([x, 2 * x, -x], 2), paddings)]


def _Vectors(fprop, x, paddings):
  return [(tf.nest.flatten(fprop(x, paddings))[0], paddings)]


def _Attention(fprop, x, paddings):
  return [(fprop(x, x, x, paddings)[0], paddings), (fprop(x[:, :1], x, 2 * x, paddings)[0], None)]


def _SelfAttention(fprop, x, paddings):
  return [(fprop(x, x, x, paddings)[0], paddings)]


def _Block(fprop, x, paddings):
  ways = [fprop(x, None, paddings), fprop(x, x, paddings), fprop(x, None, paddings, context_vecs=x)]
  return [(out, paddings) for out, _ in ways] + [(fprop(x[:, :1], x, paddings)[0], None)]


def _Decoder(fprop, x, paddings):
  return [(fprop(x, paddings, 2 * x, paddings)[0], paddings)]


def _Recurrent(fprop, x, paddings, **more):
  out, *state = tf.nest.flatten(fprop(_Swap(x), _Swap(paddings[..., None]), **more))
  return [(_Swap(out), paddings), *((part, None) for part in state)]


def _Packed(fprop, x, paddings):
  ids = tf.where(paddings > 0, 0, 1 + tf.range(tf.shape(x)[1]) // 3)
  state0 = NestedMap(m=x[:, 0], c=x[:, 0])
  return _Recurrent(fprop, x, paddings, state0=state0, segment_id=_Swap(ids[..., None]))


def _Attending(fprop, x, paddings):
  out = fprop(x[:, :2], x, paddings)
  return [(out.output, None), (tf.transpose(out.attention, [0, 2, 1]), paddings)]


def _Bytes(x):
  return tf.cast(tf.where(tf.math.is_nan(x), 255.0, tf.abs(x) * 100 % 256), tf.int32)


def _Ids(fprop, x, paddings):
  return [(fprop(_Bytes(x[..., 0]) % 5, paddings), paddings)]


def _Pooled(fprop, x, paddings):
  return [(_Ids(fprop, x, paddings)[0][0], None)]


def _Ink(fprop, x, paddings):
  return [fprop(tf.cast(_Bytes(x), tf.uint8), py_utils.LengthsFromPaddings(paddings))]


def _Packets(fprop, x, paddings):
  out = fprop(NestedMap(src_inputs=x[..., None], paddings=paddings))
  return [(out.src_inputs, out.paddings)]


def _Samples(fprop, x, paddings):
  out, samples = fprop(x[..., 0], py_utils.LengthsFromPaddings(paddings))
  return [(out, py_utils.PaddingsFromLengths(samples, out.shape[1]))]


def _Frames(fprop, x, paddings):
  return [fprop(x, paddings)]


def _Features(fprop, x, paddings):
  return [(fprop(NestedMap(features=x, paddings=paddings)).features, paddings)]


def _Swap(x):
  return tf.transpose(x, [1, 0, 2])


def _PaddedCases():
  bma, cases = batch_major_attention, {}
  for name in ('projection', 'fc', 'feed_forward', 'batch_norm', 'experts'):
    cases[name] = CASES[name][0], _Rows
  for field in ('use_moving_avg_in_training', 'set_padded_output_to_zero'):
    norm = CASES['batch_norm'][0].Copy()
    cases[f'batch_norm_{field}'] = norm.Set(**{field: not norm.Get(field)}), _Rows
  for name, fields in {
    'strided': {},
    'last': {'conv_last': True},
    'partial': {'filter_shape': (5, 2, 3, 2), 'filter_stride': (3, 2), 'partial_strides': True},
    'causal': {'filter_shape': (3, 1, 3, 2), 'causal_convolution': True},
    'dilated': {'filter_stride': (1, 1), 'dilation_rate': (2, 2)},
  }.items():
    cases[f'conv_{name}'] = CASES['conv'][0].Copy().Set(**fields), _Images
  for kind, edges in itertools.product(['MAX', 'AVG'], ['SAME', 'VALID']):
    pool = layers.PoolingLayer.Params().Set(window_shape=(3, 2), window_stride=(2, 1))
    cases[f'pool_{kind}_{edges}'] = pool.Set(pooling_type=kind, padding_algorithm=edges), _Images

  cases['two_way_rnn'] = CASES['two_way_rnn'][0], _Recurrent
  normed = rnn_cell.LayerNormalizedLSTMCellSimple.Params().Set(**_CELL)
  stacked = rnn_layers.StackedFRNNLayerByLayer.Params().Set(num_layers=2, cell_tpl=normed)
  cases['stacked_rnn'] = stacked, _Recurrent
  cell = rnn_cell.LSTMCellSimple.Params().Set(**_CELL)
  for name in ('forwards', 'backwards'):
    rnn = rnn_layers.FRNN.Params().Set(cell=cell, packed_input=True, reverse=name == 'backwards')
    cases[f'packed_{name}'] = rnn, _Packed
  for cls in _ATTENTIONS:
    cases[cls.__name__] = _Decoding(cls), _Attending

  heads = {'input_dim': 3, 'hidden_dim': 4, 'num_heads': 2}
  cases['multi_headed'] = bma.MultiHeadedAttention.Params().Set(**heads), _Attention
  cases['local_attention'] = _LOCAL.Copy().Set(**heads), _SelfAttention
  cases['attention_block'] = bma.TransformerAttentionLayer.Params().Set(**heads), _Block
  dense = layers_with_attention.TransformerFeedForwardLayer.Params().Set(input_dim=3, hidden_dim=4)
  dense.fflayer_tpl.batch_norm = True
  cases['dense_block'] = dense, _Vectors
  decoder = bma.TransformerDecoderLayer.Params().Set(input_dim=3, num_heads=1, tr_fflayer_tpl=dense)
  cases['decoder'] = decoder, _Decoder
  cases['transformer_xl'] = _Stack(_XL).Set(dropout_prob=0.0), _Vectors
  cases['rotary_grouped_gated'] = _Modern().Set(dropout_prob=0.0), _Vectors
  sizes = {'vocab_size': 5, 'model_dim': 4, 'hidden_dim': 4, 'num_heads': 2, 'num_layers': 1}
  chances = {key: 0.0 for key in bert.Bert.Params().GetKeys() if 'dropout' in key}
  cases['bert'] = bert.Bert.Params().Set(**chances, **sizes), _Ids
  cases['text_encoder'] = _TEXT.Copy().Set(num_layers=1, dropout_prob=0.0), _Pooled
  lines = encoder.LineEncoder.Params().Set(height=3, channels=[2, 2, 2], output_dim=3)
  cases['line_encoder'] = lines.Set(dropout_prob=0.0), _Ink
  for name, run in {'speed': _Samples, 'mel': _Packets, 'augmenter': _Images}.items():
    cases[f'speech_{name}'] = _SpeechFeatures()[name].Set(random_seed=1), run
  cases['speech_encoder'] = _SpeechEncoder().Set(dropout_prob=0.0), _Frames
  subsampler = subsampling.ConvSubsampler.Params().Set(channels=[2, 2], **_DENSE)
  cases['subsampler'] = subsampler, _Frames
  cases['lconv'] = CASES['lconv'][0], _Frames
  local = {'atten_num_heads': 1, 'atten_local_context': 1, 'use_relative_atten': False}
  block = conformer_layer.ConformerLayer.CommonParams(
    input_dim=3, kernel_size=2, fflayer_hidden_dim=2, **local
  )
  cases['local_conformer'] = block, _Features
  depthwise = conv_layers_with_time_padding.DepthwiseConv2DLayer.Params()
  cases['conv_depthwise'] = depthwise.Set(filter_shape=(4, 2, 3, 2), bias=True), _Images
  for name in ('whole', 'cumulative'):
    cases[f'group_norm_{name}'] = _GROUPS.Copy().Set(dim=3, cumulative=name != 'whole'), _Images
  return cases


PADDED_CASES, LENGTHS = _PaddedCases(), [6, 5, 4, 3]
SEQUENCES = _RNG.randn(4, 6, 3).astype(np.float32)


def BuildPadded(name):
  """Returns a layer none of whose weights is 0, which could hide a leak."""
  layer, rng = (
    PADDED_CASES[name][0].Copy().Set(name='layer').Instantiate(),
    np.random.RandomState(0),
  )
  for variable in layer.trainable_variables:
    variable.assign(np.float32(0.4 * rng.randn(*variable.shape)))
  return layer


def WithPadding(time, filler):
  paddings = py_utils.PaddingsFromLengths(LENGTHS, time)
  x = py_utils.PadOrTrimTo(SEQUENCES, [4, time, 3])
  return py_utils.ApplyPadding(paddings[..., None], x, filler), paddings


def AtRealPositions(layer, run, x, paddings):
  """Returns the real outputs, where they are, and their gradients."""
  theta, found, places = layer.theta.Transform(tf.convert_to_tensor), [], []
  weights = [w for w in theta.Flatten() if w.dtype.is_floating]
  with tf.GradientTape() as tape:
    tape.watch([x, weights])
    for out, own in run(lambda *a, **k: layer.FProp(theta, *a, **k), x, paddings):
      places += [] if own is None else [tf.where(own <= 0)]
      found.append(out if own is None else tf.gather_nd(out, places[-1]))
    loss = sum(tf.reduce_sum(tf.sin(out)) for out in found)
  to_x, *to_weights = tape.gradient(loss, [x, *weights], unconnected_gradients='zero')
  to_weights = map(tf.convert_to_tensor, to_weights)
  return [*found, *places, to_x[:, :6], tf.reduce_sum(tf.abs(to_x[:, 6:])), *to_weights]


def test_every_layer_that_takes_paddings_has_a_padded_case():
  found = classes.Below(base_layer.BaseLayer)

  def TakesPaddings(cls, method):
    function = getattr(cls, method, lambda: None)
    return any('padding' in name for name in inspect.signature(function).parameters)

  roots = [BuildPadded(name) for name in PADDED_CASES]
  wanted = {cls.FProp for cls in found if TakesPaddings(cls, 'FProp')}
  assert len(wanted) > 10 and wanted <= {type(layer).FProp for layer in roots}
  # Cells and the attentions of recurrent decoders get theirs from another layer.
  inner = {x for x in found if TakesPaddings(x, 'PackSource') or issubclass(x, rnn_cell.RNNCell)}
  leaves = {x for x in inner if not inner.intersection(x.__subclasses__())}
  assert leaves <= {type(layer) for root in roots for layer in root.Walk()}


@pytest.mark.parametrize('name', PADDED_CASES)
@both_modes
def test_results_ignore_the_amount_and_content_of_padding(name, do_eval):
  def Results(time, filler):
    layer = BuildPadded(name)
    found = AtRealPositions(layer, PADDED_CASES[name][1], *WithPadding(time, filler))
    return found + layer.vars.Flatten()

  with cluster_factory.SetEval(do_eval):
    expected = Results(6, 0.0)
    for time, filler in ((7, float('nan')), (8, 77.0)):
      AssertSame(Results(time, filler), expected)


@pytest.mark.parametrize('name', [x for x in PADDED_CASES if x.startswith(('conv', 'pool'))])
def test_windows_ignore_padding_whose_amount_is_known_only_as_it_runs(name):
  layer, specs = BuildPadded(name), [tf.TensorSpec([None, None, 3]), tf.TensorSpec([None, None])]
  traced = tf.function(lambda *x: AtRealPositions(layer, _Images, *x), specs, autograph=False)
  expected = AtRealPositions(layer, _Images, *WithPadding(6, 0.0))
  for time in (7, 8):
    AssertSame(traced(*WithPadding(time, float('nan'))), expected)


@pytest.mark.parametrize('kind', ['conv', 'MAX', 'AVG'])
def test_a_padded_row_has_the_windows_that_tensorflow_gives_it_alone(kind):
  x = np.random.RandomState(0).randn(9, 9, 2, 1).astype(np.float32)
  paddings = py_utils.PaddingsFromLengths(range(9), 9)
  dirty = py_utils.ApplyPadding(paddings[..., None, None], x, float('nan'))
  for window, stride in itertools.product(range(1, 7), range(1, 5)):
    if kind == 'conv':
      p = layers.Conv2DLayer.Params().Set(batch_norm=False, activation='NONE', partial_strides=True)
      p.Set(filter_shape=(window, 1, 1, 1), filter_stride=(stride, 1))
    else:
      p = layers.PoolingLayer.Params().Set(pooling_type=kind)
      p.Set(window_shape=(window, 1), window_stride=(stride, 1))
    layer = p.Set(name='layer').Instantiate()
    out, out_paddings = (part.numpy() for part in layer(dirty, paddings))
    assert out_paddings[0].all() and not out[out_paddings > 0].any()
    for n in range(1, 9):
      if kind == 'conv':
        alone = tf.nn.conv2d(x[n : n + 1, :n], layer.vars.w, [stride, 1], 'SAME')[0]
      else:
        pool = tf.nn.max_pool2d if kind == 'MAX' else tf.nn.avg_pool2d
        alone = pool(x[n : n + 1, :n], [window, 1], [stride, 1], 'SAME')[0, : n // stride]
      runs.AssertClose({'row': out[n, out_paddings[n] == 0]}, {'row': alone}, 1e-5)
