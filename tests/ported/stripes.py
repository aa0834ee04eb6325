"""Classifies noisy striped images with a small gated conv net."""

from ciklo import model_registry
import ciklo.compat as tf
from ciklo.core import base_input_generator
from ciklo.core import base_layer
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import layers
from ciklo.core import metrics
from ciklo.core import optimizer
from ciklo.core import program
from ciklo.core import py_utils
from ciklo.core import schedule


class StripesInput(base_input_generator.BaseInputGenerator):
  """Gratings with a random phase. The label is their orientation."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('image_size', 12, 'Height and width of an image.')
    p.Define('num_classes', 6, 'Number of orientations.')
    p.Define('noise', 1.5, 'Standard deviation of the pixel noise.')
    p.batch_size = 32
    return p

  def _InputBatch(self):
    p = self.params
    b, n = self.InfeedBatchSize(), p.image_size
    pi = 3.14159265
    label = tf.random.uniform([b], 0, p.num_classes, dtype=tf.int32)
    angle = tf.reshape(tf.cast(label, tf.float32) * pi / p.num_classes, [b, 1, 1])
    phase = tf.random.uniform([b, 1, 1], 0.0, 2 * pi)
    grid = tf.range(n, dtype=tf.float32)
    image = tf.sin(
      1.3 * (tf.cos(angle) * grid[None, :, None] + tf.sin(angle) * grid[None, None, :]) + phase
    )
    image += tf.random.normal([b, n, n], stddev=p.noise)
    return py_utils.NestedMap(image=image[..., None], label=label, weight=tf.ones([b]))


class GatedResidualLayer(base_layer.BaseLayer):
  """Computes x + sigmoid(gate) * BatchNorm(Projection(x))."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('dim', 0, 'Input and output depth.')
    p.Define(
      'proj_tpl',
      layers.ProjectionLayer.Params().Set(batch_norm=False, has_bias=True, activation='RELU'),
      'Template of the projection.',
    )
    p.Define(
      'bn_tpl', layers.BatchNormLayer.Params().Set(decay=0.9), 'Template of the normalization.'
    )
    return p

  def __init__(self, params):
    super().__init__(params)
    p = self.params
    assert p.dim > 0
    self.CreateChild('proj', p.proj_tpl.Copy().Set(input_dim=p.dim, output_dim=p.dim))
    self.CreateChild('bn', p.bn_tpl.Copy().Set(dim=p.dim))

  def _CreateLayerVariables(self):
    super()._CreateLayerVariables()
    p = self.params
    self.CreateVariable(
      'gate',
      py_utils.WeightParams(
        shape=[p.dim],
        init=py_utils.WeightInit.Constant(0.0),
        dtype=p.dtype,
        collections=[self.__class__.__name__ + '_vars'],
      ),
    )

  def FProp(self, theta, inputs):
    p = self.params
    inputs = py_utils.HasShape(inputs, [-1, p.dim])
    with tf.name_scope(p.name):
      out = self.bn.FProp(theta.bn, self.proj.FProp(theta.proj, inputs))
      return inputs + tf.sigmoid(theta.gate) * out


class StripesClassifier(base_model.BaseTask):
  """conv, pool, conv, mean, projection, gated residual blocks, softmax."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('channels', [8, 16], 'Output depth of each conv layer.')
    p.Define('hidden_dim', 24, 'Depth of the residual blocks.')
    p.Define('num_blocks', 2, 'Number of residual blocks.')
    p.Define('block_tpl', GatedResidualLayer.Params(), 'Block template.')
    p.Define('dropout_prob', 0.1, 'Dropout before the softmax.')
    p.Define('softmax', layers.SimpleFullSoftmax.Params(), 'Softmax layer.')
    return p

  def __init__(self, params):
    super().__init__(params)
    p = self.params
    convs, depth = [], 1
    for i, channels in enumerate(p.channels):
      convs.append(
        layers.Conv2DLayer.Params().Set(
          name='conv%d' % i,
          filter_shape=(3, 3, depth, channels),
          filter_stride=(1, 1),
          batch_norm=True,
          bn_decay=0.9,
        )
      )
      depth = channels
    self.CreateChildren('convs', convs)
    self.CreateChild(
      'pool', layers.PoolingLayer.Params().Set(window_shape=(2, 2), window_stride=(2, 2))
    )
    proj = layers.ProjectionLayer.Params().Set(
      input_dim=depth, output_dim=p.hidden_dim, batch_norm=True
    )
    proj.bn_params.decay = 0.9
    self.CreateChild('proj', proj)
    self.CreateChildren(
      'blocks',
      [p.block_tpl.Copy().Set(name='block%d' % i, dim=p.hidden_dim) for i in range(p.num_blocks)],
    )
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=1.0 - p.dropout_prob))
    self.CreateChild('softmax', p.softmax.Copy().Set(input_dim=p.hidden_dim))

  def ComputePredictions(self, theta, input_batch):
    act = input_batch.image
    for i, conv in enumerate(self.convs):
      if i:
        act = self.pool.FProp(theta.pool, act)
      act, _ = conv.FProp(theta.convs[i], act)
    act = self.proj.FProp(theta.proj, tf.reduce_mean(act, axis=[1, 2]))
    for block, block_theta in zip(self.blocks, theta.blocks):
      act = block.FProp(block_theta, act)
    act = self.dropout.FProp(theta.dropout, act)
    return py_utils.NestedMap(act=act, logits=self.softmax.Logits(theta.softmax, act))

  def ComputeLoss(self, theta, predictions, input_batch):
    xent = self.softmax.FProp(
      theta.softmax, predictions.act, class_weights=input_batch.weight, class_ids=input_batch.label
    )
    guess = tf.argmax(predictions.logits, axis=-1, output_type=tf.int32)
    correct = tf.cast(tf.equal(guess, input_batch.label), tf.float32)
    total = xent.total_weight
    return {
      'loss': (xent.avg_xent, total),
      'accuracy': (tf.reduce_sum(correct * input_batch.weight) / total, total),
    }, {'xent': xent.per_example_xent}

  def Decode(self, input_batch):
    with tf.name_scope('decode'):
      logits = self.ComputePredictions(self.theta, input_batch).logits
      return py_utils.NestedMap(
        guess=tf.argmax(logits, axis=-1, output_type=tf.int32),
        confidence=tf.reduce_max(tf.nn.softmax(logits), axis=-1),
        label=input_batch.label,
      )

  def CreateDecoderMetrics(self):
    return {
      'num_samples_in_batch': metrics.AverageMetric(),
      'accuracy': metrics.AverageMetric(),
      'confidence': metrics.AverageMetric(),
    }

  def PostProcessDecodeOut(self, dec_out_dict, dec_metrics_dict):
    labels = dec_out_dict['label']
    dec_metrics_dict['num_samples_in_batch'].Update(len(labels))
    key_values = []
    for label, guess, confidence in zip(labels, dec_out_dict['guess'], dec_out_dict['confidence']):
      dec_metrics_dict['accuracy'].Update(float(label == guess))
      dec_metrics_dict['confidence'].Update(float(confidence))
      key_values.append(('label_%d' % label, 'guess_%d' % guess))
    return key_values

  def Inference(self):
    n = self.params.input.image_size
    with tf.name_scope('inference'):
      image = tf.placeholder(tf.float32, [None, n, n, 1], name='image')
      logits = self.ComputePredictions(self.theta, py_utils.NestedMap(image=image)).logits
      fetches = {'probs': tf.nn.softmax(logits), 'label': tf.argmax(logits, -1)}
      return {'default': (fetches, {'image': image})}


@model_registry.RegisterSingleTaskModel
class Stripes(base_model_params.SingleTaskModelParams):
  """Six orientations, 300 steps."""

  NUM_CLASSES = 6

  def Train(self):
    return StripesInput.Params().Set(name='train', num_classes=self.NUM_CLASSES)

  def Dev(self):
    return self.Train().Set(name='dev', batch_size=64, num_samples=512)

  def Test(self):
    return self.Dev().Set(name='test', noise=1.75)

  def Task(self):
    p = StripesClassifier.Params().Set(name='stripes')
    p.softmax.num_classes = self.NUM_CLASSES
    tp = p.train
    tp.optimizer = optimizer.Adam.Params()
    tp.learning_rate = 1e-2
    tp.lr_schedule = schedule.PiecewiseConstantSchedule.Params().Set(
      boundaries=[200], values=[1.0, 0.2]
    )
    tp.l2_regularizer_weight = 1e-4
    tp.clip_gradient_norm_to_value = 5.0
    tp.max_steps = 300
    tp.tpu_steps_per_loop = 50
    p.eval.samples_per_summary = 512
    return p

  def ProgramSchedule(self):
    return program.SimpleProgramScheduleForTask(
      train_dataset_name='Train',
      train_steps_per_loop=50,
      eval_dataset_names=['Dev', 'Test'],
      eval_steps_per_loop=8,
      decode_steps_per_loop=8,
    )
