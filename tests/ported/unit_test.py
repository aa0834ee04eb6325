"""Unit tests as a Lingvo user writes them. `dev/lingvo_vectors.py` also runs them in Lingvo."""

import dataclasses
import os

import numpy as np

import ciklo.compat as tf
from ciklo.core import base_input_generator
from ciklo.core import base_layer
from ciklo.core import base_model
from ciklo.core import cluster_factory
from ciklo.core import datasource
from ciklo.core import early_stop
from ciklo.core import generic_input
from ciklo.core import hyperparams
from ciklo.core import layers
from ciklo.core import learner
from ciklo.core import metrics
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core import schedule
from ciklo.core import test_utils
from ciklo.core import tokenizers

NestedMap = py_utils.NestedMap


def Tree():
  inner, p = hyperparams.Params(), hyperparams.Params()
  inner.Define('z', [1, 2], '')
  for name, value in dict(a=1, n=None, s='x', q=inner, d={'k': inner.Copy()}).items():
    p.Define(name, value, '')
  return p


class ParamsTest(test_utils.TestCase):
  def testVisit(self):
    seen = []
    Tree().Visit(
      lambda k, _: seen.append(k), lambda k, _: k != 'q', lambda k, _: seen.append('/' + k)
    )
    self.assertEqual(seen[:6], ['a', 'n', 's', 'q', "d['k'].z[0]", "d['k'].z[1]"])
    self.assertEqual(seen[6:], ["/d['k'].z", "/d['k']", '/d', '/'])

  def testText(self):
    self.assertEqual(
      str(Tree()),
      "{\n  a: 1\n  d: {'k': {'z': [1, 2]}}\n  n: None\n  q: {\n    z: [1, 2]\n  }\n  s: \"x\"\n}",
    )
    self.assertEqual(Tree().FromTextWithTypes(Tree().Set(n='3').ToTextWithTypes()).n, '3')
    self.assertIsInstance(Tree().FromText('n : 3', type_overrides={'n': 'float'}).n, float)
    self.assertRaises(AttributeError, Tree().FromText, 'zz : 1')
    self.assertRaises(ValueError, Tree().FromText, 'a : x')

  def testCopies(self):
    other = Tree().Set(a=4, s='y')
    self.assertEqual([other.ParamIsSet(k) for k in ('a', 'n', 'q.z')], [True, False, True])
    self.assertEqual(Tree().Delete('s').MergeCommonKeysFrom(other).a, 4)
    self.assertEqual(hyperparams.CopyFieldsSubsetTo(other, Tree(), 'a'), Tree().Set(a=4))
    self.assertEqual(hyperparams.CopyFieldsTo(other, Tree().Delete('s'), None, True).a, 4)

  def testNestedMap(self):
    pair = dataclasses.make_dataclass('Pair', ['a', 'b'])
    self.assertEqual(NestedMap.FromNestedDataclass(pair(1, pair(2, 3))).b.b, 3)
    self.assertEqual(NestedMap(a=1, b=NestedMap(c=2, d=3)).GetSlice({'b.c'}), {'b': {'c': 2}})
    self.assertEqual(NestedMap.SquareBracketIndex('a[3]'), ('a', 3))
    self.assertEqual(NestedMap({'a/b': 1}).Flatten(), [1])
    self.assertRaises(AssertionError, NestedMap, keys=1)


class Count(base_layer.Accumulator):
  def DefaultValue(self):
    return tf.constant(0.0)


class Block(base_layer.BaseLayer):
  def __init__(self, params):
    super().__init__(params)
    dense = layers.FCLayer.Params().Set(input_dim=2, output_dim=2, activation='TANH')
    self.CreateChildren('fc', [dense.Copy().Set(name='one')])
    self.RegisterAccumulator('calls', Count())
    self.AddFunction('twice', lambda x: 2 * x)
    self.AddExtraTheta('offset', 3.0)

  def FProp(self, theta, x):
    self.accumulators.calls.SetValue(self.accumulators.calls.GetValue() + 1)
    return self.fns.twice(self.fc[0].FProp(theta.fc[0], x)) + theta.offset


class LayerTest(test_utils.TestCase):
  def testLayer(self):
    with self.session(use_gpu=False) as sess:
      layer = Block.Params().Set(name='block', dtype=tf.float64, is_inference=True).Instantiate()
      x = tf.constant([[0.3, -0.2]], tf.float64)
      y = tf.reduce_sum(layer.FPropDefaultTheta(x))
      self.evaluate(tf.global_variables_initializer())
      w = layer.vars.fc[0].w
      self.assertAllClose(y.eval(), np.sum(2 * np.tanh(x.eval() @ sess.run(w)) + 3))
      for one in (x, w):
        numeric = test_utils.ComputeNumericGradient(sess, y, one)
        self.assertAllClose(sess.run(tf.gradients(y, one)[0]), numeric)
      self.assertEqual(sess.run(layer.GetAccumulatorValues().calls), 1)
    self.assertTrue(layer.GetDescendant('fc[0]').params.is_inference)
    self.assertEqual(sorted(layer.GetVariablesDict()), ['block/one/b/var:0', 'block/one/w/var:0'])
    self.assertLen(layer.trainable_variables, 2)
    self.assertLen(base_layer.RecursiveFindLayerParams(layers.FeedForwardNet.Params()), 4)
    self.assertRaises(AssertionError, Block.Params().Instantiate)

  def testEvalMode(self):
    with self.session(), self.SetEval(True):
      drop = layers.DropoutLayer.Params().Set(name='drop', keep_prob=0.5).Instantiate()
      self.assertAllEqual(drop.FPropDefaultTheta(tf.ones([9])).eval(), [1] * 9)
    with cluster_factory.ForTestingWorker(mode='sync', job='trainer_client', gpus=4):
      self.assertEqual(cluster_factory.Current().num_splits_per_client, 4)

  def testSchedules(self):
    def Values(p, steps):
      layer, result = p.Instantiate(), []
      for step in steps:
        with py_utils.GlobalStepContext(tf.constant(step, tf.int64)):
          result.append(self.evaluate(layer.Value()))
      return result

    p = schedule.TransformerSchedule.Params().Set(warmup_steps=4, model_dim=4)
    self.assertAllClose(Values(p.Copy().Set(decay_factor=-1.0), [0, 9]), [1 / 32, 1 / 20])
    self.assertAllClose(Values(p.Set(cyclical_step=6), [0, 6, 9]), [1 / 16, 1 / 16, 1 / 4])
    p = schedule.LinearRampupCosineSchedule.Params().Set(
      warmup_steps=4, total_steps=20, num_splits=2
    )
    self.assertAllClose(Values(p, [1, 5, 10]), [1, 1, 0])
    self.assertAllClose(Values(schedule.ConstantOne.Params().Set(value=3.0), [0]), [3])


class LearnerTest(test_utils.TestCase):
  def Steps(self, p, weights):
    """Returns v after each step on the sum of its squares, and the first step's metrics."""
    v, weight = tf.Variable([3.0, 4.0], name='v'), tf.placeholder(tf.float32, [])
    own = p.Set(name='loss', learning_rate=0.1).Instantiate()
    losses, op, stats = own.Apply({'loss': (tf.reduce_sum(v * v), weight)}, NestedMap(v=v))
    with self.session() as sess:
      sess.run(tf.global_variables_initializer())
      self.assertAllClose(sess.run(losses), [25])
      first, values = sess.run(stats), []
      for one in weights:
        sess.run(op, {weight: one})
        values.append(sess.run(v))
    return values, {name: pair[0] for name, pair in first.items()}

  def testPenaltyAndClipping(self):
    p = learner.Learner.Params().Set(
      optimizer=optimizer.SGD.Params(), clip_gradient_norm_to_value=5.0, l2_regularizer_weight=0.5
    )
    values, stats = self.Steps(p, [1])
    self.assertAllClose(values, [[2.7, 3.6]])
    names = ['l2_loss', 'grad_norm/all', 'var_norm/all', 'grad_scale_all', 'learning_rate']
    self.assertAllClose([stats[name] for name in names], [6.25, 12.5, 5, 0.4, 0.1])

  def testDynamicAccumulator(self):
    rule = optimizer.DynamicAccumulator.Params().Set(
      optimizer_tpl=optimizer.SGD.Params(), min_accum_weight=5.0
    )
    values, _ = self.Steps(learner.Learner.Params().Set(optimizer=rule), [3, 3])
    self.assertAllClose(values, [[3, 4], [2.4, 3.2]])

  def testCompositeOptimizer(self):
    rules = {
      'v': (optimizer.SGD.Params(), 0.25),
      'default_optimizer': (optimizer.Adam.Params(), 9.0),
    }
    rule = optimizer.CompositeOptimizer.Params().Set(optimizer_map=rules)
    self.assertAllClose(
      self.Steps(learner.Learner.Params().Set(optimizer=rule), [1])[0], [[1.5, 2]]
    )

  def testAdafactor(self):
    # The first update is the sign of the gradient, times the root mean square of the weight.
    p = learner.Learner.Params().Set(optimizer=optimizer.XLAShardingAdafactor.Params())
    self.assertAllClose(self.Steps(p, [1])[0], [np.array([3, 4]) - 0.1 * 12.5**0.5], 1e-4)

  def testLegacyParams(self):
    train = base_model.BaseTask.Params().train.Set(learning_rate=0.3)
    self.assertEqual(learner.ExtractLearnerFromLegacyParams(train).learning_rate, 0.3)

  def testEarlyStop(self):
    p = early_stop.EarlyStop.Params().Set(window=2, tolerance=0.1)
    p.metric_history.Set(jobname='job', metric='m', logdir=self.create_tempdir().full_path)
    p.metric_history.local_filesystem = True
    os.mkdir(os.path.join(p.metric_history.logdir, 'job'))
    stop, seen = p.Instantiate(), []
    with self.session() as sess:
      for step, value in enumerate([5, 4, 3.95, 4, 4], 1):
        self.assertTrue(early_stop.MetricHistory.ConditionalAppend('job', 'm', step, value))
        seen.append((stop.Stop(sess), stop.best_step, stop.last_step))
    self.assertEqual(seen[2:], [(False, 2, 3), (False, 2, 4), (True, 2, 5)])
    with open(stop.metric_history.hist_file) as file:
      self.assertEqual(file.readline(), '1 5.000000\n')


class MetricsTest(test_utils.TestCase):
  def Value(self, metric, *updates):
    for update in updates:
      metric.Update(*update)
    return metric.value

  def testRankings(self):
    both = [0, 1, 1, 0, 1, 0], [0.1, 0.4, 0.35, 0.8, 0.9, 0.2]
    for metric, wanted in [
      (metrics.AUCMetric(), 7 / 9),
      (metrics.AUCMetric('pr'), (1 + 2 / 3 + 3 / 4) / 3),
      (metrics.AUCMetric(samples=3), 1),
      (metrics.PrecisionAtRecall(0.6), 2 / 3),
      (metrics.RecallAtPrecision(0.7), 1),
      (metrics.RecallAtPrecision(0.8), 1 / 3),
    ]:
      self.assertAllClose(self.Value(metric, both), wanted)
    by_class = [both[0], both[0][::-1]], [both[1]] * 2
    self.assertAllClose(self.Value(metrics.MultiClassAUCMetric(2), by_class), 8 / 9)
    pairs = metrics.GroupPairAUCMetric()
    pairs.UpdateRaw([0, 0, 0, 1, 1, 1], [1, 2, 3, 1, 1, 0], [0.1, 0.5, 0.3, 0.2, 0.7, 0.4])
    self.assertAllClose(pairs.value, 0.75)
    pairs = metrics.GroupPairAUCMetric()
    weights, ignored = [0.1, 0.2, 0.3, 0.9, 0.1], [0, 0, 0, 0, 1]
    pairs.UpdateRaw([0] * 5, [2, 1, 3, 0, 9], [0.1, 0.5, 0.3, 0.2, 0.0], weights, ignored)
    # The pairs in the wrong order have gaps of -0.2 and 0.2 and weigh 0.9. Of those in the right
    # order, which weigh 3.3, the gaps are -0.4, -0.1, 0.3 and 0.1.
    self.assertAllClose(pairs.value, (0.4 * 3 + 0.5 * 1) / (0.9 * 3.3))

  def testCounts(self):
    for metric, wanted in ((metrics.F1Metric(), 0.5), (metrics.MCCMetric(), 5 / 525**0.5)):
      metric.UpdateTruePositive(2)
      metric.UpdateFalsePositive()
      metric.UpdateFalseNegative(3)
      getattr(metric, 'UpdateTrueNegative', int)(4)
      self.assertAllClose(metric.value, wanted)
    self.assertEqual(self.Value(metrics.UniqueAverageMetric(), ('a', 1), ('a', 1), ('b', 4, 2)), 3)
    self.assertRaises(ValueError, self.Value, metrics.UniqueAverageMetric(), ('a', 1), ('a', 2))

  def testCorrelations(self):
    both = [1, 2, 3, 5], [1, 3, 2, 9]
    found = [self.Value(metrics.CorrelationMetric(x), both) for x in ('spearman', 'kendalltau')]
    self.assertAllClose(found, [0.8, 2 / 3])
    keyed = ('a', [1, 2, 3], [1, 3, 2]), ('b', [1, 2], [1, 1]), ('c', [1, 2], [1, 2])
    self.assertAllClose(self.Value(metrics.AverageKeyedCorrelationMetric(), *keyed), 0.75)

  def testBleu(self):
    pairs = ('a b c d e f', 'a b c d x'), ('g h i', 'g h i')
    wanted = (7 / 8 * 5 / 6 * 3 / 4 * 1 / 2) ** 0.25 * np.exp(1 - 9 / 8)
    self.assertAllClose(self.Value(metrics.CorpusBleuMetric(), *pairs), wanted)
    pieces = '\u2581a b \u2581c', '\u2581ab \u2581c'
    self.assertAllClose(self.Value(metrics.CorpusBleuMetric(separator_type='wpm'), pieces), 1)

  def testSampling(self):
    class Sum(metrics.SamplingMetric):
      def _CreateSummary(self, name):
        return metrics.CreateScalarSummary(name, sum(self.samples))

    metric = Sum.Params().Set(num_samples=3).Instantiate()
    self.Value(metric, *[(2,)] * 9)
    self.assertEqual(metric.Summary('sum').value[0].simple_value, 6)


class Numbers(base_input_generator.BaseInputGenerator):
  def LoadDataset(self, count):
    return tf.data.Dataset.range(count).map(lambda x: NestedMap(x=x))

  def InThrees(self, dataset):
    return dataset.batch(3)


class Records(base_input_generator.BaseSequenceInputGenerator):
  def _DataSourceFromFilePattern(self, file_pattern):
    def Process(source_id, record):
      _, labels, _ = self.StringsToIds([record], is_source=True, key='other')
      return NestedMap(labels=labels[0], text=record), tf.strings.length(record)

    return generic_input.GenericInput(
      Process, file_pattern=file_pattern, **self.CommonInputOpArgs()
    )[0]


class InputTest(test_utils.TestCase):
  def testDataSources(self):
    load = datasource.TFDatasetFnInput.Params().Set(kwargs={'count': 6}, shuffle_buffer_size=6)
    batched = datasource.CustomTFDatasetTransform.Params().Set(sub=load, fn='InThrees')
    source = datasource.TFDatasetPrefetch.Params().Set(sub=batched)
    with self.session() as sess, self.SetEval(True):
      own = Numbers.Params().Set(file_datasource=source, batch_size=3).Instantiate()
      batch = own.GetPreprocessedInputBatch()
      own.Initialize(sess)
      self.assertAllEqual([sess.run(batch.x) for _ in range(2)], [[0, 1, 2], [3, 4, 5]])
      own.datasource.Reset(sess)
      self.assertAllEqual(sess.run(batch.x), [0, 1, 2])

  def testShuffledRecordsInBuckets(self):
    path = os.path.join(self.create_tempdir().full_path, 'records')
    with tf.io.TFRecordWriter(path) as writer:
      for text in ['a', 'b', 'ccc', 'ddd', 'too long']:
        writer.write(text)
    p = Records.Params().Set(
      file_pattern='tfrecord:' + path,
      bucket_upper_bound=[1, 3],
      bucket_batch_limit=[4, 2],
      source_max_length=5,
      file_buffer_size=5,
      file_parallelism=1,
      tokenizer_dict={'other': tokenizers.AsciiTokenizer.Params().Set(name='other')},
    )
    with self.session() as sess, cluster_factory.SetRequireSequentialInputOrder(False):
      batch = p.Instantiate().GetPreprocessedInputBatch()
      batches = [sess.run(batch) for _ in range(20)]
    self.assertEqual({x for one in batches for x in one.text}, {b'a', b'b', b'ccc', b'ddd'})
    kinds = {(len(text), one.labels.shape) for one in batches for text in one.text}
    self.assertEqual(kinds, {(1, (4, 5)), (3, (2, 5))})


class TokenizerTest(test_utils.TestCase):
  def testAscii(self):
    own = tokenizers.AsciiTokenizer.Params().Instantiate()
    ids, labels, paddings = self.evaluate(own.StringsToIds(tf.constant(['Hé<noise>~xyz', '']), 6))
    self.assertAllEqual(ids, [[1, 12, 0, 0, 4, 36], [1, 2, 2, 2, 2, 2]])
    self.assertAllEqual(labels, [[12, 0, 0, 4, 36, 2], [2] * 6])
    self.assertAllEqual(paddings, [[0] * 6, [0] + [1] * 5])
    spelt = self.evaluate(
      own.IdsToStrings(tf.constant([[1, 39, 72, 66, 99, 2, 5]]), tf.constant([6]))
    )
    self.assertAllEqual(spelt, [b'<s>0}\\<unk></s>'])

  def testWordPieces(self):
    entries = ['<unk>', '<s>', '</s>', '<p>', '\u2581', 'a', 'b', 'c', '\u2581a', 'bc']
    path = self.create_tempfile(content='\n'.join(entries) + '\n').full_path
    own = tokenizers.WpmTokenizer.Params().Set(vocab_filepath=path, vocab_size=10).Instantiate()
    _, labels, paddings = self.evaluate(own.StringsToIds(tf.constant(['abc x ab', 'a']), 4))
    self.assertAllEqual(labels, [[8, 9, 4, 0], [8, 2, 2, 2]])
    self.assertAllEqual(paddings, [[0, 0, 0, 0], [0, 0, 1, 1]])
    spelt = self.evaluate(own.IdsToStrings(tf.constant([[1, 8, 9, 4, 0, 2]]), tf.constant([6])))
    self.assertAllEqual(spelt, [b'<s> abc <unk></s>'])


if __name__ == '__main__':
  test_utils.main()
