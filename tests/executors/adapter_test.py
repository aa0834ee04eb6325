"""Inputs in Lingvo's idiom, built on `_InputBatch`."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_input_generator
from ciklo.core import errors
from ciklo.core import hooks
from ciklo.executors import driver
from ciklo.executors.base import monitor
from ciklo.executors.inputs import streams
from ciklo.executors.session.devices import local
from tests.support import runs
from tests.support import toys


class Pipeline(base_input_generator.BaseInputGenerator):
  @classmethod
  def Params(cls):
    p = super().Params().Set(batch_size=4)
    p.Define('edit', lambda rows: rows, 'Changes the data set of ten examples.')
    return p

  def _InputBatch(self):
    arrays = toys.Sequences.Params().Set(size=10).Instantiate().LoadArrays()
    rows = tf.data.Dataset.from_tensor_slices({**arrays, 'weight': np.ones(10, np.float32)})
    batches = self.params.edit(rows).batch(self.InfeedBatchSize())
    return tf.compat.v1.data.make_one_shot_iterator(batches).get_next()


def Driver(**fields):
  experiment = toys.Experiment()
  experiment.params.input = Pipeline.Params().Set(**fields)
  return driver.Driver(experiment)


@pytest.mark.parametrize(
  'fields', [{'resettable': True}, {'num_samples': 10, 'edit': lambda rows: rows.repeat()}]
)
def test_ten_examples_in_batches_of_four_count_as_ten_each_time(fields):
  with Driver(**fields) as running, toys.Driver() as indexed:
    for _ in range(2):
      assert running.Evaluate('Train') == pytest.approx(indexed.Evaluate('Dev'))


def Noisy(row):
  return {**row, 'weight': row['weight'] * tf.random.uniform([])}


def FromPython(rows):
  return rows.repeat().map(
    lambda row: {**row, 'id': tf.reshape(tf.numpy_function(abs, [row['id']], row['id'].dtype), [])}
  )


def Unordered(rows):
  options = tf.data.Options()
  options.deterministic = False
  return rows.repeat().with_options(options)


class Made(base_input_generator.BaseInputGenerator):
  """The same four examples, with weights that `weigh` makes."""

  @classmethod
  def Params(cls):
    p = super().Params().Set(batch_size=4)
    p.Define('weigh', None, 'Returns a factor.')
    return p

  def _InputBatch(self):
    arrays = toys.Sequences.Params().Set(size=4).Instantiate().LoadArrays()
    return {**arrays, 'weight': tf.constant([1.0, 2, 3, 4]) ** self.params.weigh()}


def Counted():
  return 1 / tf.Variable(0.0).assign_add(1)


def Source(p):
  return streams.MakeSource('Train', p)


@pytest.mark.parametrize(
  'p, replicas',
  [
    (Made.Params().Set(weigh=lambda: tf.random.uniform([4])), 1),
    (Made.Params().Set(weigh=Counted), 1),
    (Pipeline.Params().Set(edit=lambda rows: rows.shuffle(10).repeat().map(Noisy).prefetch(3)), 2),
  ],
)
def test_a_stopped_run_resumes_bit_for_bit(tmp_path, caplog, p, replicas):
  def Start():
    experiment = toys.Experiment()
    experiment.params.input = p.Copy()
    return driver.Driver(experiment, local.Open('cpu', replicas))

  with Start() as straight:
    straight.Train(7)
    straight.Save(str(tmp_path))
    straight.Train(6)
    wanted = straight.Values()
  with Start() as resumed:
    resumed.Restore(str(tmp_path))
    resumed.Train(6)
    runs.AssertIdentical(resumed.Values(), wanted)
  assert not [record for record in caplog.records if record.levelname == 'WARNING']


def test_comparisons_are_by_element_in_the_inputs_graph_and_its_maps():
  class Compared(Made):
    def _InputBatch(self):
      ids = tf.constant([0, 1, 0, 2])
      rows = tf.data.Dataset.from_tensors(ids).map(lambda x: x == 2)
      return {'equal': ids == 0, 'unequal': ids != 0, 'mapped': rows.get_single_element()}

  with Source(Compared.Params()).Open(None) as read:
    found = read(1)[0]
  expected = {'equal': [[1, 0, 1, 0]], 'unequal': [[0, 1, 0, 1]], 'mapped': [[0, 0, 0, 1]]}
  assert {name: found[name].tolist() for name in expected} == expected


def test_an_input_without_state_is_not_read_again():
  source = Source(Made.Params().Set(weigh=lambda: 1, max_replayed_examples=0))
  assert source.exact and source.ReplayLimit() is None and not source.Replayed(400)


@pytest.mark.parametrize(
  'p, obstacle',
  [
    (Pipeline.Params().Set(edit=FromPython), 'calls Python'),
    (Pipeline.Params().Set(edit=lambda rows: rows.map(Noisy, 2)), 'parallel calls'),
    (Pipeline.Params().Set(edit=lambda rows: rows.map(dict, 2, False)), 'any order'),
    (Pipeline.Params().Set(edit=Unordered), 'any order'),
    (Made.Params().Set(weigh=lambda: np.random.default_rng().random()), 'other values'),
    (Made.Params().Set(weigh=lambda: tf.cast(tf.timestamp(), tf.float32)), 'Timestamp'),
    (
      Made.Params().Set(weigh=lambda: tf.raw_ops.RandomUniform(shape=[4], dtype='float')),
      'no seed',
    ),
  ],
)
def test_what_may_differ_between_runs_is_found(p, obstacle):
  source = Source(p)
  assert not source.exact and obstacle in source.obstacle


def test_parallel_calls_without_state_are_exact():
  def Edit(rows):
    return rows.interleave(lambda x: tf.data.Dataset.from_tensors(x), 2, 1, 2).map(dict, 2).cache()

  assert Source(Pipeline.Params().Set(edit=Edit)).obstacle == ''


def test_training_warns_once_if_it_cannot_resume_exactly(caplog):
  with Driver(edit=FromPython) as running:
    running.Train(12)
    running.Train(12)
  assert caplog.text.count('resumed exactly') == 1


@pytest.mark.parametrize(
  'fields, first, warned',
  [
    ({'edit': FromPython}, 8, False),
    ({'max_replayed_examples': 28}, 8, False),
    ({'max_replayed_examples': 27}, 0, True),
    ({'max_replayed_examples': 27, 'num_samples': 10}, 8, True),
  ],
)
def test_a_resumed_input_goes_on_in_its_data_or_says_why_not(caplog, fields, first, warned):
  source = Source(Pipeline.Params().Set(edit=lambda rows: rows.repeat()).Set(**fields))
  with contextlib.closing(streams.Training(source, 1, 28, 7, 2)) as stream:
    assert next(stream).arrays.id[0, 0, 0] == first
  assert ('more than input.max_replayed_examples' in caplog.text) == warned


def test_reading_again_can_be_stopped():
  watcher = monitor.Monitor()
  watcher.stop.set()
  with pytest.raises(errors.Interrupted):
    streams.Training(Source(Pipeline.Params()), 1, 8, 2, 1, watcher)


def test_a_hook_of_an_input_is_called_or_refused():
  class Readied(Made):
    def _InputBatch(self):
      self._factor = tf.Variable(0.0)
      return {'x': tf.fill([4], self._factor)}

    def Initialize(self, sess=None):
      sess.run(self._factor.assign(5))

  class Sourced(toys.Sequences):
    def CreateDatasource(self):
      pass

  class Dequeued(Made):
    def TpuDequeueBatch(self):
      pass

  with Source(Readied.Params()).Open(None) as read:
    assert read(1)[0].x.tolist() == [[5] * 4]
  with pytest.raises(errors.UserError, match=r'would not call Sourced\.CreateDatasource'):
    Source(Sourced.Params())
  with pytest.raises(errors.UserError, match=r'would not call Dequeued\.TpuDequeueBatch'):
    hooks.Refuse([Source(Dequeued.Params().Set(weigh=lambda: 1.0)).generator])


@pytest.mark.parametrize('count, message', [(0, 'is empty'), (10, 'ended at step 2')])
def test_an_input_that_ends_says_where(count, message):
  with Driver(edit=lambda rows: rows.take(count)) as running:
    with pytest.raises(errors.UserError, match=message):
      running.Train(10)


def test_an_eval_input_shorter_than_declared_is_refused():
  with (
    Driver(num_samples=12) as running,
    pytest.raises(errors.UserError, match='after 10 examples'),
  ):
    running.Evaluate('Train')


def test_the_error_of_an_op_comes_after_the_steps_before_it():
  def Check(row):
    with tf.control_dependencies([tf.debugging.Assert(row['id'] < 9, ['row nine is rotten'])]):
      return {**row, 'id': tf.identity(row['id'])}

  with Driver(edit=lambda rows: rows.map(Check)) as running:
    with pytest.raises(tf.errors.InvalidArgumentError, match='row nine is rotten'):
      running.Train(10)
    assert running.step == 2
