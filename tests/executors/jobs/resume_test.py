"""Runs that are stopped, damaged, moved or changed, as real processes."""

import shutil
import signal
import sys
import time

import pytest

from tests.support import chaos
from tests.support import commands
from tests.support import runs

NOISY = 'task.keep_prob : 0.8; train.ema_decay : 0.9; train.save_interval_steps : 10;'
ENDLESS = 'train.max_steps : 1e9; task.pause : 0.02;'
GRAPH = '--loop_form=graph'  # It starts sooner, having nothing to compile.
FAULTY = 'tests.support.faults.Toy'


@pytest.fixture(scope='module')
def finished(tmp_path_factory):
  """Two runs that nothing disturbed: one of 20 steps and one of 40."""
  with commands.Commands(tmp_path_factory.mktemp('finished')) as cli:
    for steps in (20, 40):
      cli.Train(f'{NOISY} train.max_steps : {steps}', GRAPH, logdir=cli.folder / str(steps))
    return cli.folder


@pytest.fixture
def half(cli, finished):
  return shutil.copytree(finished / '20', cli.logdir)


def Files(folder):
  return {path: path.read_bytes() for path in folder.rglob('*') if path.is_file()}


def test_training_stops_exactly_at_max_steps_saves_and_continues(cli, finished):
  cli.Train(NOISY + 'train.max_steps : 13', GRAPH)
  assert runs.Steps(cli.logdir / 'train') == [10, 13]
  assert 'at step 13' in cli.Train(NOISY, GRAPH)
  chaos.AssertSameRun(cli.logdir, finished / '40')


@pytest.mark.slow
def test_the_whole_learner_resumes_exactly_in_float16(cli):
  overrides, model = (
    'task.fprop_dtype : float16; train.max_steps :',
    'tests.support.toys.Everything',
  )
  cli.Train(f'{overrides} 60', model=model, logdir=cli.folder / 'calm')
  for steps in (43, 60):
    cli.Train(f'{overrides} {steps}', model=model)
  chaos.AssertSameRun(cli.logdir, cli.folder / 'calm')
  assert 'loss_scale/loss' in runs.Events(cli.logdir / 'train').Tags()['scalars']


def test_a_finished_run_is_left_as_it_is(cli, half):
  before = Files(half)
  assert 'Finished at step 20' in cli.Train(NOISY + 'train.max_steps : 20', GRAPH)
  assert Files(half) == before


@pytest.mark.parametrize(
  'number', runs.Slow([signal.SIGTERM, signal.SIGINT, signal.SIGHUP], [signal.SIGTERM])
)
def test_a_signal_saves_and_ends_with_75(cli, number):
  process = cli.Start('train.max_steps : 1e9; train.tpu_steps_per_loop : 1e9').Until('steps/s')
  output = process.Signal(number).Wait(75)
  [step] = runs.Steps(cli.logdir / 'train')
  assert step > 0 and f'saved at step {step:,}' in output and 'Traceback' not in output


@pytest.mark.slow
def test_a_run_under_nohup_outlives_its_terminal(cli):
  before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
  try:
    process = cli.Start(ENDLESS + 'train.save_interval_steps : 10', GRAPH, fresh=True)
  finally:
    signal.signal(signal.SIGHUP, before)

  def Saved():
    return max(runs.Steps(cli.logdir / 'train'), default=0)

  process.Until(Saved).Signal(signal.SIGHUP)
  later = Saved() + 50
  process.Until(lambda: Saved() >= later).Signal().Wait(75)


def test_a_signal_while_waiting_for_input_saves_the_steps_so_far(cli):
  overrides = "input.shuffle : False; datasets['Train'].size : 999; input.stall_at : 100"
  process = cli.Start(overrides, GRAPH).Until(cli.logdir / 'decoder_dev/score-00000010.txt')
  process.Signal().Wait(75)
  assert runs.Steps(cli.logdir / 'train') == [10]


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_a_signal_while_tensorflow_loads_ends_with_75(cli):
  process = cli.Start(fresh=True)
  process.Until(process.Catches).Signal().Wait(75)


@pytest.mark.slow
def test_a_kill_at_each_stage_of_a_save_loses_nothing(cli, finished):
  overrides, seen = NOISY + 'train.save_max_to_keep : 2', set()
  for count in range(1, 9):
    logdir = shutil.copytree(finished / '20', cli.folder / str(count))
    options = {'model': FAULTY, 'logdir': logdir}
    env = {'KILL_AFTER_CHANGES': str(count)}
    cli.Train(overrides, GRAPH, env=env, status=-signal.SIGKILL, **options)
    seen.add(tuple(runs.Steps(logdir / 'train')))
    cli.Train(overrides, GRAPH, **options)
    chaos.AssertSameRun(logdir, finished / '40')
    assert len(list(logdir.glob('train/ckpt-*'))) == 4
    assert not [*logdir.rglob('*.tmp*'), *logdir.rglob('*.claim')]
  assert seen == {(10, 20), (10, 20, 30), (20, 30)}


@pytest.mark.slow
def test_kills_at_random_moments_end_bit_identical_with_one_curve(cli):
  overrides = 'task.keep_prob : 0.8; train.save_interval_steps : 30; train.max_steps : 600;'
  cli.Train(overrides, logdir=cli.folder / 'calm')
  assert len(chaos.Run(cli, overrides + 'task.pause : 0.1', 6, seed=1, longest_wait=0.8)) == 2
  cli.Train(overrides)
  chaos.AssertSameRun(cli.logdir, cli.folder / 'calm')
  assert [step for step, _ in chaos.Losses(cli.logdir / 'train')] == list(range(10, 601, 10))
  assert chaos.Losses(cli.logdir / 'eval_dev') == chaos.Losses(cli.folder / 'calm/eval_dev')
  for folder in ('train', 'eval_dev'):
    steps = [point.step for point in runs.Events(cli.logdir / folder).Scalars('loss')]
    assert steps == list(range(10, 601, 10))


@pytest.mark.parametrize('suffix', ['data-00000-of-00001', 'index'])
@pytest.mark.parametrize('truncate', [True, False])
def test_a_damaged_checkpoint_falls_back_naming_both(cli, finished, half, suffix, truncate):
  path = half / f'train/ckpt-00000020.{suffix}'
  data = path.read_bytes()
  path.write_bytes(data[:100] if truncate else data[:100] + bytes([data[100] ^ 1]) + data[101:])
  (half / 'train/ckpt-mine.index').write_text('kept')
  output = cli.Train(NOISY + 'train.save_max_to_keep : 1', GRAPH)
  assert any('ckpt-00000020' in x and 'ckpt-00000010' in x for x in output.splitlines()), output
  chaos.AssertSameRun(half, finished / '40')
  assert (half / 'train/ckpt-mine.index').read_text() == 'kept'
  assert [x.step for x in runs.Events(half / 'train').Scalars('loss')] == [10, 20, 30, 40]


def test_a_score_that_a_repeated_run_has_dropped_from_its_curve_is_taken_again(cli, half):
  shutil.move(half / 'train', cli.folder / 'aside')  # As if killed before any save.
  cli.Train(NOISY + 'train.max_steps : 10', GRAPH)
  for path in (cli.folder / 'aside').glob('ckpt-00000020*'):  # As if killed just after this one.
    shutil.copy(path, half / 'train')
  cli.Train(NOISY, GRAPH)
  assert [x.step for x in runs.Events(half / 'eval_dev').Scalars('loss')] == [10, 20, 30, 40]


def test_with_every_checkpoint_damaged_nothing_is_overwritten(cli, half):
  for path in half.glob('train/*.data-*'):
    path.write_bytes(b'')
  before = Files(half)
  assert 'no earlier one is whole' in cli.Train(NOISY, GRAPH, status=2)
  assert Files(half) == before


def test_a_directory_moved_to_a_path_with_a_space_resumes(cli, finished, half):
  moved = half.rename(cli.folder / 'my rün')
  assert 'at step 20' in cli.Train(NOISY, GRAPH, logdir=moved)
  assert runs.Steps(moved / 'train') == [10, 20, 30, 40]
  chaos.AssertSameRun(moved, finished / '40')


def test_a_second_trainer_is_refused_and_a_dead_one_blocks_nothing(cli):
  first = cli.Start(ENDLESS + NOISY, GRAPH).Until('Loop of train')
  runs.AssertOneMessage(cli.Train(ENDLESS + NOISY, GRAPH, status=2), 'another trainer')
  count = len(runs.Scores(cli.logdir / 'eval_dev'))
  first.Until(lambda: len(runs.Scores(cli.logdir / 'eval_dev')) > count + 2)
  first.Signal(signal.SIGKILL).Wait(None)
  cli.Start(ENDLESS + NOISY, GRAPH).Until('Resuming')


@pytest.mark.slow
def test_a_paused_trainer_keeps_its_directory_and_has_not_stalled(cli):
  first = cli.Start(ENDLESS, GRAPH, '--stall_timeout_seconds=5').Until('eval_dev at step')
  end = time.monotonic() + 6
  first.Signal(signal.SIGSTOP)
  runs.AssertOneMessage(cli.Train(ENDLESS, GRAPH, status=2), 'another trainer', 'paused')
  time.sleep(max(end - time.monotonic(), 0))
  count = len(runs.Scores(cli.logdir / 'eval_dev'))
  first.Signal(signal.SIGCONT).Until(lambda: len(runs.Scores(cli.logdir / 'eval_dev')) > count + 2)
  first.Signal().Wait(75)


def test_changed_params_are_shown_and_the_earlier_ones_kept(cli, half):
  earlier = (half / 'control/params.txt').read_text()
  output = cli.Train(NOISY + 'train.learning_rate : 0.5', GRAPH)
  assert 'learning_rate: 0.02' in output.replace(' :', ':') and '0.5' in output
  assert (half / 'control/params-until-00000020.txt').read_text() == earlier


@pytest.mark.parametrize(
  'change, name', [('task.width : 9', 'toy/proj/'), ('task.embed : True', 'toy/table/var')]
)
def test_another_model_is_refused_naming_the_variable(cli, half, change, name):
  before = Files(half)
  runs.AssertOneMessage(cli.Train(NOISY + change, GRAPH, status=2), name)
  assert Files(half) == before


def test_another_number_of_replicas_resumes_on_the_same_examples(cli):
  cli.Train('', GRAPH, logdir=cli.folder / 'one')
  cli.Train('train.max_steps : 20', GRAPH)
  cli.Train("datasets['Train'].batch_size : 4", '--num_replicas=2')
  runs.AssertClose(runs.Checkpoint(cli.logdir), runs.Checkpoint(cli.folder / 'one'))


@pytest.mark.parametrize('steps', [21, 10**9])
def test_a_save_that_fails_is_fatal_and_leaves_the_older_ones_whole(cli, steps):
  wide = 'task.width : 4000; train.save_interval_steps : 10;'
  cli.Train(wide + 'train.max_steps : 20', GRAPH)
  before = runs.Checkpoint(cli.logdir)
  options = {'model': FAULTY, 'env': {'MAX_FILE_BYTES': '200000'}}
  output = cli.Train(f'{wide} train.max_steps : {steps}', GRAPH, status=1, **options)
  assert 'error: cannot save' in output and 'File too large' in output, output
  assert 'Traceback' not in output and 'Finished' not in output
  runs.AssertIdentical(runs.Checkpoint(cli.logdir), before)
  assert not list(cli.logdir.rglob('*.tmp*'))


@pytest.mark.slow
def test_a_stalled_feed_ends_with_the_phase_and_the_stacks(cli):
  overrides = "input.shuffle : False; datasets['Train'].size : 999; input.stall_at : 100"
  output = cli.Train(overrides, GRAPH, '--stall_timeout_seconds=8', status=1)
  assert "in the phase 'waiting for input'" in output and 'in ReadExamples' in output


def test_a_failing_input_ends_with_its_own_error_and_keeps_the_steps_before(cli):
  overrides = "input.shuffle : False; datasets['Train'].size : 999; input.fail_at : 100"
  assert 'OSError: example 100 is unreadable' in cli.Train(overrides, GRAPH, status=1)
  assert runs.Steps(cli.logdir / 'train') == [10]


def test_bad_numbers_in_a_row_keep_the_last_good_checkpoint(cli):
  poisoned = (
    f"datasets['Train'].size : 400; datasets['Train'].poisoned : {list(range(96, 400, 8))};"
  )
  overrides = f'{NOISY} {poisoned} input.shuffle : False; train.max_bad_steps_in_a_row : 5'
  assert "step 13, in the loss 'loss'" in cli.Train(overrides, GRAPH, status=1)
  assert runs.Steps(cli.logdir / 'train') == [10]


def test_a_newer_format_is_refused_untouched(cli, half):
  (half / 'control/format_version.txt').write_text('3\n')
  before = Files(half)
  for job in ('executor', 'decoder_dev'):
    runs.AssertOneMessage(cli.Train(NOISY, f'--job={job}', status=2), 'format version')
  assert Files(half) == before


def test_saves_come_by_the_clock_too(cli):
  process = cli.Start(ENDLESS + 'train.save_interval_seconds : 0.3', GRAPH)
  process.Until(lambda: len(runs.Steps(cli.logdir / 'train')) >= 3)
  assert process.status is None
