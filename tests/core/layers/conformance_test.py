"""Every layer gives the same outputs and gradients eagerly, in a graph, under XLA and restored."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_layer
from ciklo.core import batch_major_attention
from ciklo.core import cluster_factory
from ciklo.core import layers
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.executors.storage import checkpoints
from ciklo.tasks.image import convnet
from ciklo.tasks.image import resnet
from tests.support import vectors

_RNG = np.random.RandomState(0)
ROWS, IMAGES = (_RNG.randn(*shape).astype(np.float32) for shape in [(2, 5, 3), (2, 5, 4, 3)])
PADDINGS = np.array([[0, 0, 0, 0, 0], [0, 0, 0, 1, 1]], np.float32)
PADDED_ROWS, PADDED_IMAGES = (ROWS, PADDINGS[..., None]), (IMAGES, PADDINGS)
_DENSE = {'input_dim': 3, 'output_dim': 4}
_POOL = {'window_shape': (2, 2), 'window_stride': (2, 2)}
_CELL = {'num_input_nodes': 3, 'num_output_nodes': 3}
_XL = batch_major_attention.MultiHeadedAttentionXL.Params().Set(rel_pos_emb_dim=4)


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


def _Stack(attention):
  p = batch_major_attention.StackedTransformerLayers.Params()
  p.transformer_layer_params_tpl.tr_atten_tpl.atten_tpl = attention
  return p.Set(num_layers=1, mdl_dim=3, hidden_dim=4, num_atten_heads=1, dropout_prob=0.1)


CASES = {
  'embeddings': (_Embeddings.Params(), [ROWS]),
  'two_way_rnn': (
    rnn_layers.BidirectionalFRNN.Params().Set(
      fwd=rnn_cell.LSTMCellSimple.Params().Set(**_CELL), bak=rnn_cell.GRUCell.Params().Set(**_CELL)
    ),
    PADDED_ROWS,
  ),
  'transformer_xl': (_Stack(_XL), (ROWS, PADDINGS)),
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
}
every_layer = pytest.mark.parametrize('name', CASES)
both_modes = pytest.mark.parametrize('do_eval', [False, True], ids=['train', 'eval'])


def Build(name, **fields):
  return CASES[name][0].Copy().Set(name='layer', **{'random_seed': 1, **fields}).Instantiate()


def OutputsAndGradients(layer, x, *rest):
  rest = map(tf.convert_to_tensor, rest)
  x, theta = tf.convert_to_tensor(x), layer.theta.Transform(tf.convert_to_tensor)
  with tf.GradientTape() as tape:
    tape.watch([x, theta])
    out = [y for y in tf.nest.flatten(layer.FProp(theta, x, *rest)) if y.dtype.is_floating]
    loss = sum(tf.reduce_sum(tf.sin(tf.cast(y, tf.float32))) for y in out)
  return out + tape.gradient(loss, [x, *theta.Flatten()], unconnected_gradients='zero')


def AssertSame(found, expected, tolerance=2e-4):
  for a, b in zip(found, expected, strict=True):
    np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


def test_every_public_layer_has_a_case():
  public = {
    x for x in vars(layers).values() if isinstance(x, type) and issubclass(x, base_layer.BaseLayer)
  }
  assert public <= {type(layer) for name in CASES for layer in Build(name).Walk()}


@every_layer
@both_modes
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


@every_layer
def test_a_checkpoint_restores_the_layer(name, tmp_path):
  inputs, saved, restored = CASES[name][1], Build(name), Build(name, random_seed=2)
  saved.FPropDefaultTheta(*inputs)  # Moves the statistics.
  values = {key: v.numpy() for key, v in vectors.ByName(saved).items()} | {'step': np.int64(1)}
  prefix = checkpoints.Folder(str(tmp_path)).Save(1, values)
  for key, variable in vectors.ByName(restored).items():
    variable.assign(tf.train.load_variable(prefix, key))
  with cluster_factory.SetEval(True):
    AssertSame(OutputsAndGradients(restored, *inputs), OutputsAndGradients(saved, *inputs), 0)


@pytest.mark.parametrize('name', [k for k, (_, x) in CASES.items() if len(x) == 2])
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
  assert name in ('two_way_rnn', 'transformer_xl') or not np.any(found[0][1, -1])


@every_layer
@pytest.mark.parametrize('dtype', [tf.bfloat16, tf.float16], ids=lambda x: x.name)
def test_half_precision_stays_near_float32(name, dtype):
  layer, inputs = Build(name, fprop_dtype=dtype), CASES[name][1]
  assert all(variable.dtype == tf.float32 for variable in layer.vars.Flatten())
  found, expected = (tf.nest.flatten(x(*inputs))[0] for x in (layer, Build(name)))
  AssertSame([tf.cast(found, tf.float32)], [expected], 0.1)
