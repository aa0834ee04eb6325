"""The benchmark workloads. With `lingvo` for `ciklo` in its imports, Lingvo runs this file."""

from ciklo import model_registry
import ciklo.compat as tf
from ciklo.core import base_input_generator
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import batch_major_attention
from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.core import schedule


class RandomInput(base_input_generator.BaseInputGenerator):
  """Uniform features (or token ids) with uniform labels."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('shape', [], 'Shape of one example.')
    p.Define('num_classes', 10, 'Number of labels.')
    p.Define('tokens', False, 'Whether examples are ids with a label for each.')
    return p

  def _InputBatch(self):
    p = self.params
    shape = [self.InfeedBatchSize()] + p.shape
    if p.tokens:
      return py_utils.NestedMap(
        x=tf.random.uniform(shape, 0, p.num_classes, tf.int32),
        y=tf.random.uniform(shape, 0, p.num_classes, tf.int32),
      )
    return py_utils.NestedMap(
      x=tf.random.uniform(shape), y=tf.random.uniform(shape[:1], 0, p.num_classes, tf.int32)
    )


class Classifier(base_model.BaseTask):
  """A softmax over the rows that `ComputePredictions` returns."""

  def _CreateSoftmax(self, input_dim, num_classes):
    self.CreateChild(
      'softmax', layers.SimpleFullSoftmax.Params().Set(input_dim=input_dim, num_classes=num_classes)
    )

  def _CreateHidden(self, input_dim, output_dim):
    self.CreateChild('fc', layers.FCLayer.Params().Set(input_dim=input_dim, output_dim=output_dim))

  def _CreateEmbedding(self, vocab_size, dim):
    self.CreateChild(
      'emb',
      layers.SimpleEmbeddingLayer.Params().Set(
        vocab_size=vocab_size, embedding_dim=dim, fprop_mode='gather'
      ),
    )

  def ComputeLoss(self, theta, predictions, input_batch):
    ids = tf.reshape(input_batch.y, [-1, 1])
    xent = self.softmax.FProp(
      theta.softmax, predictions.rows, class_weights=tf.ones_like(ids, tf.float32), class_ids=ids
    )
    return {'loss': (xent.avg_xent, xent.total_weight)}, {}


class MlpTask(Classifier):
  def __init__(self, params):
    super().__init__(params)
    self._CreateHidden(64, 64)
    self._CreateSoftmax(64, 10)

  def ComputePredictions(self, theta, input_batch):
    return py_utils.NestedMap(rows=self.fc.FProp(theta.fc, input_batch.x))


class ConvTask(Classifier):
  def __init__(self, params):
    super().__init__(params)
    self.CreateChildren(
      'convs',
      [
        layers.Conv2DLayer.Params().Set(
          name='conv%d' % i, filter_shape=shape, filter_stride=(1, 1), batch_norm=False, bias=True
        )
        for i, shape in enumerate([(5, 5, 1, 20), (5, 5, 20, 50)])
      ],
    )
    self.CreateChild(
      'pool', layers.PoolingLayer.Params().Set(window_shape=(2, 2), window_stride=(2, 2))
    )
    self._CreateHidden(2450, 300)
    self._CreateSoftmax(300, 10)

  def ComputePredictions(self, theta, input_batch):
    act = input_batch.x
    for conv, conv_theta in zip(self.convs, theta.convs):
      act, _ = conv.FProp(conv_theta, act)
      act = self.pool.FProp(theta.pool, act)
    return py_utils.NestedMap(rows=self.fc.FProp(theta.fc, tf.reshape(act, [-1, 2450])))


class LstmTask(Classifier):
  def __init__(self, params):
    super().__init__(params)
    self._CreateEmbedding(10000, 200)
    self.CreateChildren(
      'rnns',
      [
        rnn_layers.FRNN.Params().Set(
          name='rnn%d' % i,
          cell=rnn_cell.LSTMCellSimple.Params().Set(
            name='cell%d' % i, num_input_nodes=200, num_output_nodes=200
          ),
        )
        for i in range(2)
      ],
    )
    self._CreateSoftmax(200, 10000)

  def ComputePredictions(self, theta, input_batch):
    act = self.emb.EmbLookup(theta.emb, tf.transpose(input_batch.x))
    paddings = tf.zeros_like(act[..., :1])
    for rnn, rnn_theta in zip(self.rnns, theta.rnns):
      act, _ = rnn.FProp(rnn_theta, act, paddings)
    return py_utils.NestedMap(rows=tf.reshape(tf.transpose(act, [1, 0, 2]), [-1, 200]))


class TransformerTask(Classifier):
  def __init__(self, params):
    super().__init__(params)
    self._CreateEmbedding(65, 128)
    self.CreateChild(
      'stack',
      batch_major_attention.StackedTransformerLayers.Params().Set(
        num_layers=4, mdl_dim=128, hidden_dim=512, num_atten_heads=4, mask_self_atten=True
      ),
    )
    self._CreateSoftmax(128, 65)

  def ComputePredictions(self, theta, input_batch):
    act = self.emb.EmbLookup(theta.emb, input_batch.x)
    act, _ = self.stack.FProp(theta.stack, act, tf.zeros_like(act[..., 0]))
    return py_utils.NestedMap(rows=tf.reshape(act, [-1, 128]))


class Workload(base_model_params.SingleTaskModelParams):
  """Adam at a constant rate on random input."""

  TASK = None
  INPUT = {}

  def Train(self):
    return RandomInput.Params().Set(name='train', **self.INPUT)

  def Task(self):
    p = self.TASK.Params().Set(name='workload')
    p.train.optimizer = optimizer.Adam.Params()
    p.train.learning_rate = 1e-3
    p.train.lr_schedule = schedule.Constant.Params()
    return p


@model_registry.RegisterSingleTaskModel
class Mlp(Workload):
  TASK = MlpTask
  INPUT = dict(batch_size=32, shape=[64])


@model_registry.RegisterSingleTaskModel
class Conv(Workload):
  TASK = ConvTask
  INPUT = dict(batch_size=256, shape=[28, 28, 1])


@model_registry.RegisterSingleTaskModel
class Lstm(Workload):
  TASK = LstmTask
  INPUT = dict(batch_size=20, shape=[20], num_classes=10000, tokens=True)


@model_registry.RegisterSingleTaskModel
class Transformer(Workload):
  TASK = TransformerTask
  INPUT = dict(batch_size=12, shape=[64], num_classes=65, tokens=True)


@model_registry.RegisterSingleTaskModel
class Long(Transformer):
  INPUT = dict(Transformer.INPUT, batch_size=1, shape=[4096])
