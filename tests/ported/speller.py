"""A Transformer on text in length buckets, with a tokenizer, BLEU and a program schedule."""

import os

from ciklo import model_registry
import ciklo.compat as tf
from ciklo.core import base_input_generator
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import batch_major_attention
from ciklo.core import generic_input
from ciklo.core import layers
from ciklo.core import metrics
from ciklo.core import optimizer
from ciklo.core import program
from ciklo.core import py_utils
from ciklo.core import schedule
from ciklo.core import tokenizers


class LineInput(base_input_generator.BaseSequenceInputGenerator):
  """Lines of a text file, as characters. Each batch is as long as its longest line."""

  def _DataSourceFromFilePattern(self, file_pattern):
    def ReadLine(record):
      ids, labels, paddings = self.StringsToIds(tf.reshape(record, [1]))
      length = py_utils.LengthsFromPaddings(paddings)[0]
      return [ids[0, :length], labels[0, :length], paddings[0, :length]], length

    args = self.CommonInputOpArgs()
    args['require_sequential_order'] = True
    (ids, labels, paddings), keys = generic_input.GenericInput(
      file_pattern=file_pattern,
      processor=ReadLine,
      dynamic_padding_dimensions=[0, 0, 0],
      dynamic_padding_constants=[2, 2, 1],
      **args,
    )
    return py_utils.NestedMap(ids=ids, labels=labels, paddings=paddings, bucket_keys=keys)


class Speller(base_model.BaseTask):
  """Predicts each character from those before it."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.decoder = batch_major_attention.StackedTransformerLayers.Params().Set(
      num_layers=1,
      mdl_dim=4,
      hidden_dim=6,
      num_atten_heads=2,
      mask_self_atten=True,
      dropout_prob=0.0,
      final_layer_norm=True,
    )
    return p

  def __init__(self, params):
    super().__init__(params)
    p = self.params
    size = p.input.tokenizer.vocab_size
    table = layers.SharedSoftmaxLayer.Params().Set(
      vocab_size=size, num_classes=size, embedding_dim=4, input_dim=4, scale_sqrt_depth=True
    )
    self.CreateChild('table', table)
    self.CreateChild('position', layers.PositionalEmbeddingLayer.Params().Set(embedding_dim=4))
    self.CreateChild('decoder', p.decoder)

  def ComputePredictions(self, theta, input_batch):
    _, time = py_utils.GetShape(input_batch.ids, 2)
    act = self.table.EmbLookup(theta.table, input_batch.ids)
    act += tf.expand_dims(self.position.FProp(theta.position, time), 0)
    act, _ = self.decoder.FProp(theta.decoder, act, input_batch.paddings)
    logits = self.table.Logits(theta.table, tf.reshape(act, [-1, 4]))
    return tf.reshape(logits, [-1, time, self.params.input.tokenizer.vocab_size])

  def ComputeLoss(self, theta, predictions, input_batch):
    xent = tf.nn.sparse_softmax_cross_entropy_with_logits(input_batch.labels, predictions)
    xent = py_utils.ApplyPadding(input_batch.paddings, xent)
    tokens = tf.reduce_sum(1.0 - input_batch.paddings)
    rows = tf.cast(tf.shape(xent)[0], tf.float32)
    return {
      'loss': (tf.reduce_sum(xent) / tokens, tokens),
      'padding': (tf.reduce_mean(input_batch.paddings), rows),
    }, {}

  def Decode(self, input_batch):
    guess = tf.argmax(self.ComputePredictions(self.theta, input_batch), -1, output_type=tf.int32)
    lengths = py_utils.LengthsFromPaddings(input_batch.paddings) - 1
    return {
      'guess': self.input_generator.IdsToStrings(guess, lengths),
      'truth': self.input_generator.IdsToStrings(input_batch.labels, lengths),
    }

  def CreateDecoderMetrics(self):
    return {'num_samples_in_batch': metrics.AverageMetric(), 'bleu': metrics.CorpusBleuMetric()}

  def PostProcessDecodeOut(self, dec_out_dict, dec_metrics_dict):
    dec_metrics_dict['num_samples_in_batch'].Update(len(dec_out_dict['truth']))
    pairs = list(zip(dec_out_dict['truth'], dec_out_dict['guess']))
    for truth, guess in pairs:
      dec_metrics_dict['bleu'].Update(truth.decode(), truth.decode() + ' ' + guess.decode())
    return pairs

  def Inference(self):
    text = tf.placeholder(tf.string, [None])
    ids, _, paddings = self.input_generator.StringsToIds(text)
    logits = self.ComputePredictions(self.theta, py_utils.NestedMap(ids=ids, paddings=paddings))
    return {'default': ({'first': logits[:, 1]}, {'text': text})}


@model_registry.RegisterSingleTaskModel
class Model(base_model_params.SingleTaskModelParams):
  """Reads lines.txt beside this file."""

  def Train(self):
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), 'lines.txt')
    p = LineInput.Params().Set(
      name='train',
      file_pattern='text:' + path,
      bucket_upper_bound=[12, 24],
      bucket_batch_limit=[3, 2],
      target_max_length=32,
      file_parallelism=1,
      file_buffer_size=1,
    )
    p.tokenizer = tokenizers.AsciiTokenizer.Params().Set(vocab_size=40)
    return p

  def Dev(self):
    return self.Train().Set(name='dev', num_samples=10)

  def Task(self):
    p = Speller.Params().Set(name='speller')
    tp = p.train
    tp.optimizer = optimizer.Adam.Params().Set(epsilon=1e-3)
    tp.learning_rate = 0.1
    tp.lr_schedule = schedule.TransformerSchedule.Params().Set(warmup_steps=4, model_dim=4)
    tp.clip_gradient_norm_to_value = 0.5
    tp.max_steps = 10
    p.eval.samples_per_summary = 10
    return p

  def ProgramSchedule(self):
    return program.SimpleProgramScheduleForTask(
      train_dataset_name='Train',
      train_steps_per_loop=5,
      eval_dataset_names=['Dev'],
      eval_steps_per_loop=4,
      decode_steps_per_loop=4,
    )
