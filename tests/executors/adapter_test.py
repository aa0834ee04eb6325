"""Inputs in Lingvo's idiom, built on `_InputBatch`."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_input_generator
from ciklo.core import errors
from ciklo.executors import driver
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


def test_training_warns_once_that_it_cannot_resume_exactly(caplog):
  with Driver(edit=lambda rows: rows.repeat()) as running:
    running.Train(12)
    running.Train(12)
  assert caplog.text.count('cannot be resumed exactly') == 1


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
