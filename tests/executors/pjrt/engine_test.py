"""The engine pjrt in this process, against the engine session."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core import py_utils
from ciklo.executors import driver
from ciklo.executors import engines
from ciklo.executors.pjrt import machine
from ciklo.executors.pjrt import shards
from tests.support import runs
from tests.support import toys


def Outcome(*args, **options):
  with toys.Driver(*args, **options) as running:
    train, records = running.Train(10), []
    scores = running.Evaluate('Dev'), running.Decode('Dev', records.append)
    del scores[0]['square'], scores[0]['mean_id']  # They ignore the weights of the filling rows.
    return [train, running.Values(), *scores], records


@pytest.mark.parametrize(
  'model, overrides, devices, tolerance',
  [
    ('Toy', '', 1, 1e-5),
    ('Fused', 'task.keep_prob : 0.7', 4, 1e-5),
    ('Everything', '', 4, 1e-5),
    pytest.param('Everything', 'task.fprop_dtype : float16', 2, 2e-2, marks=pytest.mark.slow),
    ('Toy', 'task.fprop_dtype : bfloat16', 2, 5e-2),
  ],
)
def test_n_devices_equal_a_session_with_n_times_the_batch(model, overrides, devices, tolerance):
  wanted, rows = Outcome(f'input.batch_size : {4 * devices}; {overrides}', model)
  found, own = Outcome(f'input.batch_size : 4; {overrides}', model, devices, engine='pjrt')
  for ours, theirs in zip(found, wanted, strict=True):
    runs.AssertClose(*({k: np.float64(x) for k, x in y.items()} for y in (theirs, ours)), tolerance)
  assert [(x['id'], x['name']) for x in own] == [(i, rows[i]['name']) for i in range(10)]


def test_the_length_of_a_loop_changes_no_bit():
  short, long = (
    toys.Trained(10, 'task.keep_prob : 0.7', replicas=2, engine='pjrt', tpu_steps_per_loop=steps)
    for steps in (3, 10)
  )
  runs.AssertIdentical(short, long)


def test_state_is_updated_in_place_and_batches_are_there_before_their_call(monkeypatch):
  with toys.Driver(replicas=2, engine='pjrt') as running:
    running.Train(10)
    arrays, feeds, run = running.engine.machine.shards.arrays, [], machine.Machine.Run

    def Places():
      return {
        k: [y.data.unsafe_buffer_pointer() for y in x.addressable_shards]
        for k, x in arrays.items()
        if k.startswith('toy/')
      }

    def Run(self, *args):
      feeds.extend(feed for _, feed in args[-1] if feed.steps)
      return run(self, *args)

    monkeypatch.setattr(machine.Machine, 'Run', Run)
    monkeypatch.setattr(shards.Shards, 'Put', lambda *_: pytest.fail('state has left the devices'))
    before, old = Places(), arrays['toy/proj/w/var']
    running.Train(20)
    assert Places() == before and old.is_deleted()
    stacks = [x for feed in feeds for x in feed.stacks]
    assert stacks and all(x.addressable_shards[1].data.shape[:2] == (10, 8) for x in stacks)


def test_a_failed_check_names_its_step():
  overrides = 'task.check_numerics : True; input.shuffle : False; input.poisoned : [40]'
  with toys.Driver(overrides, replicas=2, engine='pjrt') as running:
    with pytest.raises(errors.CikloError, match=r'step 3: .*the input x'):
      running.Train(10)


def Printing(total, x):
  tf.print(x)
  return total + x, x


@pytest.mark.parametrize(
  'extra, part',
  [
    (lambda x: tf.reshape(tf.numpy_function(lambda: 1.0, [], tf.float32), []), 'PyFunc'),
    (lambda x: tf.strings.to_number(tf.as_string(x[0, 0, 0])), 'String'),
    (lambda x: tf.linalg.logm(tf.cast(x[0, :, :4], tf.complex64))[0, 0], 'MatrixLogarithm'),
    (lambda x: py_utils.Scan(Printing, 0.0, x[0, 0])[0], 'Print'),
  ],
)
def test_an_op_that_xla_lacks_is_refused_by_layer(monkeypatch, extra, part):
  def FProp(self, theta, x):
    return x * tf.cast(extra(x + tf.cast(py_utils.GetGlobalStep(), x.dtype)), x.dtype)

  monkeypatch.setattr(toys.layers.DropoutLayer, 'FProp', FProp)
  with toys.Driver(engine='pjrt') as running:
    with pytest.raises(errors.UserError) as caught:
      running.Train(1)
    assert running.step == 0
  assert all(x in str(caught.value) for x in (part, 'dropout (DropoutLayer)', '--engine=session'))


@pytest.mark.parametrize('dtype', [tf.int32, tf.float32])
def test_an_assertion_of_tensorflow_holds_until_it_fails(monkeypatch, dtype):
  def FProp(self, theta, x):
    tf.debugging.assert_less(tf.cast(py_utils.GetGlobalStep(), dtype), tf.constant(3, dtype))
    return x

  monkeypatch.setattr(toys.layers.DropoutLayer, 'FProp', FProp)
  with toys.Driver(engine='pjrt') as running:
    running.Train(3)
    with pytest.raises(errors.CikloError, match=r'toy.dropout/assert_less'):
      running.Train(2)


@pytest.mark.parametrize(
  'options, message',
  [
    ({'engine': 'jax'}, "no engine 'jax'"),
    ({'engine': 'pjrt', 'num_replicas': 999}, '999 CPU devices were asked for'),
    ({'engine': 'pjrt', 'device': toys.local.Open('cpu', 1)}, 'give it or them'),
  ],
)
def test_a_driver_refuses_devices_that_it_cannot_have(options, message):
  engines.Local('pjrt')
  with pytest.raises(errors.UserError, match=message):
    driver.Driver(toys.Experiment(), **options)
