"""The rule for the loop's form. Nothing is run, so a device's name stands in for a GPU."""

import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core import program
from ciklo.core import py_utils
from ciklo.executors import driver
from ciklo.executors.session import feeds
from ciklo.executors.session import loop_form
from ciklo.executors.session import runtime
from ciklo.executors.session import sessions
from ciklo.executors.session.devices import device as device_lib
from tests.support import toys

# What the toy's dropout is replaced by. It maps [batch, time, width] to the same.
OPS = {
  'dense': lambda x: x,
  'conv1d': lambda x: tf.nn.conv1d(x, tf.ones([3, 8, 8]), 1, 'SAME'),
  'conv2d': lambda x: tf.nn.conv2d(x[None], tf.ones([3, 3, 8, 8]), 1, 'SAME')[0],
  'conv3d': lambda x: tf.nn.conv3d(x[None, None], tf.ones([1, 3, 3, 8, 8]), [1] * 5, 'SAME')[0, 0],
  'depthwise': lambda x: tf.nn.depthwise_conv2d(x[None], tf.ones([3, 3, 8, 1]), [1] * 4, 'SAME')[0],
  'conv_in_a_loop': lambda x: tf.while_loop(
    lambda _: True, lambda y: [OPS['conv2d'](y)], [x], maximum_iterations=2
  )[0],
  'python': lambda x: x * tf.reshape(tf.numpy_function(lambda: 1.0, [], tf.float32), []),
  'cut': lambda x: x * tf.reduce_sum(x[: tf.cast(py_utils.GetGlobalStep() % 2, tf.int32)]),
  'strings': lambda x: tf.strings.to_number(tf.as_string(x)),
}


@pytest.fixture
def forms(monkeypatch):
  def Forms(op, kind, replicas=1, feed=None, wanted=None, overrides='', scoring=True):
    """Returns the forms of the loops that train, evaluate and decode."""
    monkeypatch.setattr(toys.layers.DropoutLayer, 'FProp', lambda self, theta, x: OPS[op](x))
    names = [f'/device:{kind}:{i}' for i in range(replicas)]
    device = device_lib.Device(names, sessions.GpuConfig())
    options = runtime.Options(wanted and loop_form.LoopForm(wanted), feed and feeds.Feed(feed))
    experiment = toys.Experiment(f'task.batch_norm : False; {overrides}')
    with driver.Driver(experiment, device, options) as running:
      kinds = [program.EvalProgram, program.DecodeProgram] if scoring else []
      programs = [running.trainer, *(running.Scorer(cls, 'Dev') for cls in kinds)]
      return [form.value for one in programs for call in one.Calls() for form, _ in call.choices]

  return Forms


def test_a_step_that_slices_by_its_data_is_not_compiled(forms):
  assert forms('cut', 'CPU', scoring=False) == ['graph']


@pytest.mark.parametrize('feed, form', [(None, 'xla'), ('infeed', 'xla_step')])
def test_a_cpu_compiles_training_but_neither_evaluation_nor_decoding(forms, feed, form):
  assert forms('dense', 'CPU', feed=feed) == [form, 'graph', 'graph']


def test_the_size_of_the_step_does_not_matter(forms):
  assert forms('dense', 'CPU', overrides='task.width : 200000', scoring=False) == ['xla']


@pytest.mark.parametrize('op', ['conv1d', 'conv2d', 'conv3d', 'depthwise', 'conv_in_a_loop'])
def test_a_cpu_compiles_no_convolution(forms, op):
  assert forms(op, 'CPU', scoring=False) == ['graph']


@pytest.mark.parametrize('feed, form', [(None, 'xla'), ('infeed', 'xla_step')])
def test_a_gpu_compiles_all_three_with_their_convolutions(forms, feed, form):
  assert forms('conv2d', 'GPU', feed=feed) == [form] * 3


@pytest.mark.parametrize('kind, wanted', [('CPU', 'xla'), ('GPU', 'graph')])
def test_the_flag_overrides_the_rule(forms, kind, wanted):
  assert forms('conv2d', kind, wanted=wanted) == [wanted] * 3


@pytest.mark.parametrize('kind', ['CPU', 'GPU'])
@pytest.mark.parametrize(
  'op, replicas, reason',
  [
    ('dense', 2, 'cannot sum over these replicas'),
    ('python', 1, 'does not run PyFunc'),
    ('strings', 1, 'has no strings'),
  ],
)
def test_what_xla_cannot_run_is_not_compiled_and_asking_for_it_is_refused(
  forms, kind, op, replicas, reason
):
  assert forms(op, kind, replicas, scoring=False) == ['graph']
  with pytest.raises(errors.UserError, match=f'--loop_form=xla_step cannot run train.*{reason}'):
    forms(op, kind, replicas, wanted='xla_step', scoring=False)


def test_a_whole_compiled_loop_cannot_take_infeed(forms):
  with pytest.raises(errors.UserError, match='cannot read from a queue'):
    forms('dense', 'GPU', feed='infeed', wanted='xla', scoring=False)
