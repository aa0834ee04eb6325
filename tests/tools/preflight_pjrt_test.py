"""Preflight for the engine pjrt: by libtpu where that is installed, else by the CPU's compiler."""

import importlib.util
import json

import pytest

from ciklo.executors.base import cache
from tests.support import commands
from tests.support import runs
from tests.support import small

_HAS_LIBTPU = bool(importlib.util.find_spec('libtpu'))


def Preflight(cli, *flags, model=commands.TOY, overrides='', status=0, **options):
  flags = f'--model={model}', f'--model_params_override={overrides}', '--json', *flags
  output = cli.Tool('preflight', '--engine=pjrt', *flags, status=status, **options)
  return json.loads(next(x for x in output.splitlines() if x.startswith('{'))), output


@pytest.mark.slow
@pytest.mark.parametrize('key', [x for x in small.SMALL if not x.endswith('B')])  # See the meshes.
def test_an_experiment_compiles_at_its_full_size_without_its_data(cli, key):
  assert Preflight(cli, model=key)[0]['fits']


def test_it_says_whose_figures_they_are(cli):
  report, _ = Preflight(cli, '--topology=v5e:16x16', model='image.digits.Mlp')
  assert report['fits'] and (report['engine'], report['replicas']) == ('pjrt', 256)
  assert report['compiler'].startswith('libtpu' if _HAS_LIBTPU else "XLA's compiler for the CPU")
  assert [x['name'] for x in report['programs']] == ['train', 'eval_test', 'decoder_test']
  # 64 examples of 64 pixels, a label, an index and a weight.
  assert report['programs'][0]['infeed_bytes_per_step'] == 64 * 67 * 4


def test_memory_counts_weights_and_slots_once_and_flops_are_one_devices(cli):
  width = 1 << 20
  overrides = f'task.hidden_dim : {width}; input.batch_size : 8'
  train, evaluate, _ = Preflight(cli, model='image.digits.Mlp', overrides=overrides)[0]['programs']
  weight_bytes = 4 * 75 * width
  assert 3 * weight_bytes < train['hbm_bytes'] < 8 * weight_bytes
  assert evaluate['resident_bytes'] == pytest.approx(2 * weight_bytes, 0.01)
  assert 1 < evaluate['flops_per_step'] / (2 * 8 * 74 * width) < 1.5


@pytest.mark.slow
def test_a_model_that_is_too_large_names_its_program(cli):
  overrides = 'task.hidden_dim : 25000000'
  report, output = Preflight(cli, model='image.digits.Mlp', overrides=overrides, status=2)
  assert not report['fits']
  runs.AssertOneMessage(output, 'train', 'does not fit')


def test_the_fused_program_compiles_and_no_executable_is_kept(cli):
  env = {cache.FOLDER: str(cli.folder / 'cache')}
  overrides = 'task.summaries : True; task.fprop_dtype : bfloat16'
  report, _ = Preflight(cli, model='tests.support.toys.Fused', overrides=overrides, env=env)
  assert report['fits'] and report['programs'][0]['name'] == 'train and decoder_dev'
  assert len(list((cli.folder / 'cache').iterdir())) == len(report['programs'])


@pytest.mark.parametrize('flag', ['--feed=infeed', '--topology=v3:2x2', '--topology=v5e:999x999'])
def test_what_does_not_exist_is_refused(cli, flag):
  output = cli.Tool('preflight', '--engine=pjrt', '--model=image.digits.Mlp', flag, status=2)
  runs.AssertOneMessage(output, flag.partition('=')[2])
