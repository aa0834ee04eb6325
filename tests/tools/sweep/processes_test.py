"""Sweeps as processes: killed, stopped, several at once, and with real trainers."""

import pathlib
import random
import shlex
import signal
import time

import pytest

from tests.support import commands
from tests.support import runs
from tests.support import sweeps


def Start(cli, *flags, fresh=False, **options):
  return cli.Launch('tests.support.sweeps', *sweeps.Words(*flags, **options), fresh=fresh)


def Holding(cli, count):
  return lambda: len(sweeps.Events(cli.folder, 'hold')) == count


def Proc(pid, name):
  try:
    return pathlib.Path(f'/proc/{pid}/{name}').read_text()
  except (FileNotFoundError, ProcessLookupError):
    return ''


def test_a_killed_sweeps_trainer_saves_and_its_trial_goes_on_first(cli):
  for name in ('hold-001-20', 'slow-save'):
    (cli.folder / name).touch()
  Start(cli).Until(Holding(cli, 1)).Signal(signal.SIGKILL).Wait(-signal.SIGKILL)
  second = Start(cli, trials=3).Until('Trial 1 goes on')  # While the first's trainer is saving.
  assert not sweeps.Events(cli.folder, 'saved')
  (cli.folder / 'slow-save').unlink()
  assert '--model_params_override=' in second.Wait()
  starts = [(x['trial'], x['step']) for x in sweeps.Events(cli.folder, 'start')]
  assert starts == [('000', 0), ('001', 0), ('001', 20), ('002', 0)]
  assert [row['state'] for row in sweeps.Rows(cli.folder / 'sweep')] == ['finished'] * 3
  assert (cli.folder / 'sweep/trials.png').read_bytes().startswith(b'\x89PNG')


@pytest.mark.slow
def test_a_sweep_that_is_killed_again_and_again_equals_one_that_never_was(cli):
  ranges = f'{sweeps.RATES}; task.width : int(100, 103)'  # Three of these fail.
  Start(cli, ranges=ranges, trials=16, logdir='whole').Wait()
  rng = random.Random(0)
  for trial in range(1, 16, 4):
    process = Start(cli, ranges=ranges, trials=16).Until(
      cli.folder / f'sweep/output/{trial:03d}.txt'
    )
    time.sleep(rng.uniform(0, 0.1))
    process.Signal(signal.SIGKILL).Wait(None)
  Start(cli, ranges=ranges, trials=16).Wait()
  rows = sweeps.Rows(cli.folder / 'sweep')
  assert rows == sweeps.Rows(cli.folder / 'whole')
  assert {row['state'] for row in rows} == {'finished', 'failed', 'pruned'}
  assert not any(Proc(x['pid'], 'cmdline') for x in sweeps.Events(cli.folder, 'start'))


@pytest.mark.slow
def test_processes_share_the_trials_and_take_over_those_of_one_that_stops(cli):
  holds = [cli.folder / f'hold-00{i}-10' for i in range(2)]
  for path in holds:
    path.touch()
  first = Start(cli, trials=8).Until(Holding(cli, 1))
  second, third = Start(cli, trials=8), Start(cli, trials=8)
  commands.WaitFor(lambda: 'Waiting for' in second.output + third.output, 'the last trial')
  runs.AssertOneMessage(Start(cli, '--take=best').Wait(2), "--take was 'last'")
  assert 'The same command goes on' in first.Signal(signal.SIGTERM).Wait(75)
  holds[1].unlink()
  assert second.Wait().splitlines()[-2:] == third.Wait().splitlines()[-2:]
  starts = sweeps.Events(cli.folder, 'start')
  assert sorted((int(x['trial']), x['step']) for x in starts) == sorted(
    [(0, 10), *((i, 0) for i in range(8))]
  )
  rows = sweeps.Rows(cli.folder / 'sweep')
  assert len({str(row['values']) for row in rows}) == 8 and rows[0]['state'] == 'finished'


@pytest.mark.slow
def test_the_sweeps_process_loads_no_tensorflow_and_hands_on_a_mistake(cli):
  (cli.folder / 'hold-000-10').touch()
  process = Start(cli, fresh=True).Until(Holding(cli, 1))
  [event] = sweeps.Events(cli.folder, 'hold')
  assert 'numpy' in Proc(event['parent'], 'maps') and 'tensorflow' not in Proc(
    event['parent'], 'maps'
  )
  process.Signal(signal.SIGINT).Wait(75)
  assert len(sweeps.Events(cli.folder, 'saved')) == 1
  runs.AssertOneMessage(Start(cli, ranges='width : int(1, 2)').Wait(2), "mean 'task.width'")


@pytest.mark.slow
@pytest.mark.parametrize('engine', ['session', 'pjrt'])
def test_a_real_trial_resumes_after_a_kill_and_equals_the_run_of_its_override(cli, engine):
  flags = [f'--engine={engine}', '--num_replicas=2']
  overrides = 'task.pause : 0.2; task.keep_prob : 0.9; train.max_steps : 60'
  words = sweeps.Words('--no-baseline', f'--model_params_override={overrides}', *flags, trials=1)
  trial = cli.folder / 'sweep/trials/000'
  first = cli.Launch('ciklo.tools.cli', *words).Until(trial / 'eval_dev/score-00000010.txt')
  first.Signal(signal.SIGKILL).Wait(None)
  [flag] = shlex.split(cli.Tool(*words).splitlines()[-1])
  printed = (cli.folder / 'sweep/output/000.txt').read_text()
  assert 'Stopped and saved' in printed and 'Resuming from' in printed
  assert (trial / 'control/engine.txt').read_text() == f'{engine}\n'
  cli.Train(overrides, flag, *flags)
  runs.AssertIdentical(runs.Checkpoint(trial), runs.Checkpoint(cli.logdir))
  [row] = sweeps.Rows(cli.folder / 'sweep')
  assert row['score'] == runs.Scores(cli.logdir / 'eval_dev')[60]['loss']
