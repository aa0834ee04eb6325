"""RNNs, additive attention, a tf.data iterator, a custom schedule, an accumulator and figures."""

import numpy as np

from ciklo import model_registry
import ciklo.compat as tf
from ciklo.core import attention
from ciklo.core import base_input_generator
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import layers
from ciklo.core import learner
from ciklo.core import metrics
from ciklo.core import optimizer
from ciklo.core import plot
from ciklo.core import py_utils
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.core import schedule
from ciklo.core import summary_utils


class SequenceInput(base_input_generator.BaseInputGenerator):
  """Sequences of ids. The label tells whether there is a 1 among them."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('length', 6, 'Longest sequence.')
    p.Define('data_seed', 0, 'Seed of the data.')
    p.batch_size = 4
    return p

  def _InputBatch(self):
    p = self.params
    rng = np.random.RandomState(p.data_seed)
    ids = rng.randint(0, 7, [p.num_samples, p.length]).astype(np.int32)
    lengths = rng.randint(2, p.length + 1, [p.num_samples]).astype(np.int32)
    dataset = tf.data.Dataset.from_tensor_slices((ids, lengths)).repeat()
    dataset = dataset.batch(self.InfeedBatchSize(), drop_remainder=True)
    ids, lengths = tf.data.make_one_shot_iterator(dataset).get_next()
    paddings = py_utils.PaddingsFromLengths(lengths, p.length)
    label = tf.reduce_any(tf.logical_and(tf.equal(ids, 1), paddings < 1), axis=1)
    return py_utils.NestedMap(ids=ids, paddings=paddings, label=tf.cast(label, tf.int32))


class HalvingSchedule(schedule.BaseSchedule):
  """Halves every so many steps."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('period', 6, 'Steps between halvings.')
    return p

  def Value(self, step=None):
    return tf.pow(0.5, tf.cast(self.GetStep(step) // self.params.period, tf.float32))


class Tagger(base_model.BaseTask):
  """embedding, two-way LSTM, stacked LSTMs, attention, softmax."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('dim', 4, 'Width of everything.')
    return p

  def __init__(self, params):
    super().__init__(params)
    d = self.params.dim
    self.CreateChild('emb', layers.SimpleEmbeddingLayer.Params().Set(vocab_size=7, embedding_dim=d))
    half = rnn_cell.LSTMCellSimple.Params().Set(num_input_nodes=d, num_output_nodes=d // 2)
    self.CreateChild(
      'bidi',
      rnn_layers.BidirectionalFRNN.Params().Set(
        fwd=half.Copy().Set(name='f'), bak=half.Copy().Set(name='b')
      ),
    )
    cell = rnn_cell.LayerNormalizedLSTMCellSimple.Params()
    self.CreateChild(
      'stack',
      rnn_layers.StackedFRNNLayerByLayer.Params().Set(
        num_layers=2, cell_tpl=cell.Set(num_input_nodes=d, num_output_nodes=d)
      ),
    )
    self.CreateChild(
      'atten', attention.AdditiveAttention.Params().Set(source_dim=d, query_dim=d, hidden_dim=3)
    )
    self.CreateChild('softmax', layers.SimpleFullSoftmax.Params().Set(input_dim=d, num_classes=2))

  @py_utils.NameScopeDecorator('Tagger/ComputePredictions')
  def ComputePredictions(self, theta, input_batch):
    ids = py_utils.HasRank(input_batch.ids, 2)
    paddings = tf.transpose(input_batch.paddings)
    act = self.emb.EmbLookup(theta.emb, tf.transpose(ids))
    act = self.bidi.FProp(theta.bidi, act, tf.expand_dims(paddings, -1))
    state0 = self.stack.zero_state(theta.stack, py_utils.GetShape(ids)[0])
    top, state1 = self.stack.FProp(theta.stack, act, tf.expand_dims(paddings, -1), state0)
    self.atten.InitForSourcePacked(theta.atten, top, act, paddings)
    context, probs, _ = self.atten.ComputeContextVector(theta.atten, state1.rnn[0].m)
    # A condition with one axis chooses whole rows.
    context = tf.where(tf.equal(ids[:, 0], 0), 2 * context, context)
    return py_utils.NestedMap(context=context, probs=probs, states=tf.transpose(top, [1, 0, 2]))

  def ComputeLoss(self, theta, predictions, input_batch):
    label = tf.expand_dims(input_batch.label, 1)
    xent = self.softmax.FProp(
      theta.softmax, [predictions.context], tf.ones_like(label, tf.float32), class_ids=label
    )
    summary_utils.scalar('peak', tf.reduce_max(predictions.probs))
    summary_utils.histogram('context', predictions.context)
    tf.summary.scalar('spread', tf.math.reduce_std(predictions.context))
    if self.cluster.add_summary:
      with plot.MatplotlibFigureSummary('states', figsize=(3, 3), max_outputs=1) as fig:
        fig.AddSubplot([predictions.states], title='states')
        fig.AddSubplot([predictions.probs], plot.AddPlot, title='attention')
    loss = py_utils.CheckNumerics(xent.avg_xent)
    return {'loss': (loss, xent.total_weight), 'log_pplx': (loss, xent.total_weight)}, {}

  def _Probability(self, theta, input_batch):
    context = self.ComputePredictions(theta, input_batch).context
    return tf.nn.softmax(self.softmax.Logits(theta.softmax, [context]))[:, 1]

  def DecodeWithTheta(self, theta, input_batch):
    return {'prob': self._Probability(theta, input_batch), 'label': input_batch.label}

  def CreateDecoderMetrics(self):
    return {
      'num_samples_in_batch': metrics.AverageMetric(),
      'prob': metrics.AverageMetric(),
      'auc': metrics.AUCMetric(),
    }

  def PostProcessDecodeOut(self, dec_out_dict, dec_metrics_dict):
    dec_metrics_dict['num_samples_in_batch'].Update(len(dec_out_dict['prob']))
    dec_metrics_dict['prob'].Update(dec_out_dict['prob'].mean())
    dec_metrics_dict['auc'].Update(dec_out_dict['label'].tolist(), dec_out_dict['prob'].tolist())

  def Inference(self):
    with tf.name_scope('inference'):
      feeds = py_utils.NestedMap(
        ids=tf.placeholder(tf.int32, [None, None]),
        paddings=tf.placeholder(tf.float32, [None, None]),
      )
      return {
        'default': ({'prob': self._Probability(self.theta, feeds)}, feeds),
        'embed': ({'vectors': self.emb.EmbLookupDefaultTheta(feeds.ids)}, {'ids': feeds.ids}),
      }


@model_registry.RegisterSingleTaskModel
class Model(base_model_params.SingleTaskModelParams):
  """Adam on two batches at a time."""

  def Train(self):
    return SequenceInput.Params().Set(name='train', num_samples=20)

  def Dev(self):
    return SequenceInput.Params().Set(name='dev', num_samples=12, data_seed=1)

  def Task(self):
    p = Tagger.Params().Set(name='tagger')
    p.train.learner = learner.Learner.Params().Set(
      name='loss',
      learning_rate=0.02,
      lr_schedule=HalvingSchedule.Params(),
      optimizer=optimizer.Accumulator.Params().Set(
        optimizer_tpl=optimizer.Adam.ParamsB(), accum_steps=2
      ),
    )
    p.train.max_steps = 10
    p.eval.samples_per_summary = 12
    return p
