"""The real TPU compiler, on this machine."""

import importlib.util
import json

import pytest

from tests.support import commands
from tests.support import runs

pytestmark = pytest.mark.skipif(
  not importlib.util.find_spec('libtpu'), reason='needs the extra `preflight`'
)


def Preflight(cli, *flags, model=commands.TOY, overrides='', status=0):
  flags = f'--model={model}', f'--model_params_override={overrides}', '--json', *flags
  output = cli.Tool('preflight', *flags, status=status)
  return json.loads(output.splitlines()[0]), output


def test_all_goes_through_the_registry(cli):
  (cli.folder / 'few.py').write_text(
    'from ciklo.executors import process\nprocess.ImportTensorFlow()\n'
    'from ciklo import model_registry\nfrom ciklo.tools import cli\n'
    "model_registry.GetAllRegisteredClasses = lambda: ['image.digits.Mlp'] * 2\ncli.Main()\n"
  )
  output = cli.Launch('few', 'preflight', '--all', '--json', fresh=True).Wait()
  assert [json.loads(line)['fits'] for line in output.splitlines()] == [True, True]


@pytest.mark.parametrize(
  'topology, replicas', [('v4:2x2x1', 4), ('v5p:2x2x1', 4), ('v6e:2x4', 8), ('v5e:16x16', 256)]
)
def test_each_generation_compiles(cli, topology, replicas):
  report, _ = Preflight(cli, f'--topology={topology}', model='image.digits.Mlp')
  assert report['fits'] and report['replicas'] == replicas
  assert [x['name'] for x in report['programs']] == ['train', 'eval_test', 'decoder_test']
  # 64 examples of 64 pixels, a label, an index and a weight.
  assert report['programs'][0]['infeed_bytes_per_step'] == 64 * 67 * 4


def test_memory_counts_weights_and_slots_once_and_flops_are_a_steps(cli):
  width = 1 << 20
  overrides = f'task.hidden_dim : {width}; input.batch_size : 8'
  report, _ = Preflight(cli, model='image.digits.Mlp', overrides=overrides)
  weight_bytes = 4 * 75 * width
  # The weights and Adam's two slots, and then the gradients and some padding.
  assert 3 * weight_bytes < report['hbm_bytes'] < 6 * weight_bytes
  assert 1 < report['programs'][1]['flops_per_step'] / (2 * 8 * 74 * width) < 1.5


@pytest.mark.parametrize('feed', ['infeed', 'staged'])
def test_the_fused_program_and_the_summaries_compile(cli, feed):
  overrides = 'task.summaries : True; program_schedule.train_program.num_epochs_per_session_run : 2'
  report, _ = Preflight(
    cli, f'--feed={feed}', model='tests.support.toys.Fused', overrides=overrides
  )
  assert report['fits'] and report['programs'][0]['name'] == 'train and decoder_dev'


@pytest.mark.parametrize('dtype', ['bfloat16', 'float16'])
def test_the_whole_learner_compiles(cli, dtype):
  overrides = f'task.fprop_dtype : {dtype}'
  assert Preflight(cli, model='tests.support.toys.Everything', overrides=overrides)[0]['fits']


def test_a_model_that_is_too_large_names_its_program(cli):
  overrides = 'task.hidden_dim : 25000000'
  report, output = Preflight(cli, model='image.digits.Mlp', overrides=overrides, status=2)
  assert not report['fits'] and report['hbm_bytes'] > report['hbm_bytes_available']
  runs.AssertOneMessage(output, "'train' does not fit")


@pytest.mark.parametrize(
  'expression, op',
  [
    ('x * tf.reshape(tf.numpy_function(lambda: 1.0, [], tf.float32), [])', 'PyFunc'),
    ('x * tf.strings.to_number(tf.as_string(self.NextSeed()[1]))', 'String'),
  ],
)
def test_an_op_that_a_tpu_lacks_names_its_layer(cli, expression, op):
  (cli.folder / 'odd.py').write_text(
    'import tensorflow as tf\nfrom tests.support import toys\n'
    f'toys.layers.DropoutLayer.FProp = lambda self, theta, x: {expression}\n'
    '@toys.model_registry.RegisterSingleTaskModel\nclass Odd(toys.Toy): pass\n'
  )
  report, output = Preflight(cli, model='odd.Odd', status=2)
  assert not report['fits']
  runs.AssertOneMessage(output, "'train'", op, 'dropout (DropoutLayer)')


@pytest.mark.parametrize('topology', ['v3:2x2', 'v5e:2x2x2', 'v5e:3x3', 'v5e:999x999'])
def test_a_slice_that_does_not_exist_is_refused(cli, topology):
  output = cli.Tool('preflight', '--model=image.digits.Mlp', f'--topology={topology}', status=2)
  runs.AssertOneMessage(output, topology)
