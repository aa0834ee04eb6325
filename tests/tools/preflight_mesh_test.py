"""Preflight for a mesh, from shapes alone."""

import json

import pytest

from tests.support import runs

_SMALL = '--model=lm.synthetic.Dense8B', '--model_params_override=task.body.num_layers : 2'


def Report(cli, *flags, status=0):
  output = cli.Tool('preflight', '--json', *flags, status=status)
  return json.loads(output.splitlines()[0])


def AssertCutEvenly(report, devices):
  whole = 12 * report['parameters']  # Each has two slots.
  assert report['devices'] == devices and report['fits'] and report['estimates']
  assert report['state_bytes'] == pytest.approx(whole / devices, 0.05)
  assert 0 < report['scratch_bytes'] < report['hbm_bytes'] - report['state_bytes'] + 1000
  assert report['collectives']['all-gather']['bytes'] > report['collectives']['all-gather']['count']


def test_the_flag_takes_the_place_of_the_experiments_mesh(cli):
  report = Report(cli, *_SMALL, '--mesh=fsdp=4,model=8')
  AssertCutEvenly(report, 32)
  assert (report['replicas'], report['topology'], report['hbm_bytes_available']) == (4, None, None)


@pytest.mark.slow
@pytest.mark.parametrize(
  'name, billions, devices, topology',
  [('Dense8B', 8, 16, 'v5p'), ('Dense175B', 175, 1024, 'v5p'), ('Moe64B', 64, 256, 'v5p')],
)
def test_a_large_model_fits_its_mesh(cli, name, billions, devices, topology):
  report = Report(cli, f'--model=lm.synthetic.{name}', f'--topology={topology}')
  AssertCutEvenly(report, devices)
  assert report['parameters'] == pytest.approx(billions * 1e9, 0.03) and report['hbm_bytes'] < 95e9
  assert ('all-to-all' in report['collectives']) == (name == 'Moe64B')


@pytest.mark.slow
def test_recomputing_saves_scratch_and_a_chip_without_room_fails(cli):
  scratch = []
  for remat, status in [('blocks', 0), ('keep_products', 2), ('none', 2)]:
    flags = '--model=lm.synthetic.Dense8B', f"--model_params_override=task.body.remat : '{remat}'"
    scratch.append(Report(cli, *flags, '--topology=v6e', status=status)['scratch_bytes'])
  assert 1.5 * scratch[0] < scratch[1] < scratch[2] / 1.5


@pytest.mark.slow
def test_the_text_has_the_idle_share_and_calls_its_figures_estimates(cli):
  output = cli.Tool('preflight', *_SMALL, '--mesh=fsdp=2,stage=2')
  assert all(x in output for x in ('idle for 33%', 'collective-permute: ', 'estimates'))


@pytest.mark.parametrize(
  'flags, part',
  [
    ([*_SMALL, '--topology=v5e:2x2'], 'needs 16 devices, and v5e:2x2 has 4. The mesh fsdp=4 has'),
    ([*_SMALL, '--mesh=model=5'], "model=5 cannot cut its axis 'mlp'"),
    ([*_SMALL, '--engine=session'], 'clashes with --engine=session'),
    ([*_SMALL, '--mesh=fsdp'], '--mesh has'),
    (['--all', '--mesh=fsdp=2'], 'for one experiment'),
  ],
)
def test_a_mistake_gets_one_message(cli, flags, part):
  runs.AssertOneMessage(cli.Tool('preflight', *flags, status=2), part)
