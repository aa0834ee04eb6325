"""Sweeps in the tests' own process, with a stand-in for the trainer."""

import dataclasses
import json
import logging
import shlex
import statistics
import sys

from absl.testing import flagsaver
import pytest

from ciklo import model_registry
from ciklo.core.base import errors
from ciklo.executors.storage import scores
from ciklo.tools import cli
from ciklo.tools.sweep import children
from ciklo.tools.sweep import folder as folder_lib
from ciklo.tools.sweep import picture
from ciklo.tools.sweep import plan as plan_lib
from ciklo.tools.sweep import study
from ciklo.tools.sweep import table
from ciklo.tools.sweep import watching
from tests.support import commands
from tests.support import stand_in
from tests.support import sweeps

_PNG = picture.Png
_PAIR = '--model=tests.support.several.Pair'


@pytest.fixture
def sweep(tmp_path, monkeypatch, caplog):
  """Runs a sweep and returns its table. It draws nothing, and forks no check."""

  def Run(*flags, **options):
    args, rest = cli._MakeParser().parse_known_args(sweeps.Words(*flags, **options))
    args.trainer_flags = rest
    with flagsaver.flagsaver():
      args.tool(args)
    return sweeps.Rows(tmp_path / args.logdir)

  monkeypatch.chdir(tmp_path)
  monkeypatch.setattr(children, 'TRAINER', sweeps.STAND_IN)
  monkeypatch.setattr(children, 'Apart', lambda function: json.loads(json.dumps(function())))
  monkeypatch.setattr(children, 'TreatSignalsAsCtrlC', lambda: None)
  monkeypatch.setattr(picture, 'Png', lambda *unused: b'')
  caplog.set_level(logging.INFO, 'ciklo')
  return Run


def Curve(row):
  rate = float(row['values'].get('train.learning_rate', 0.02))
  width = int(row['values'].get('task.width', 8))
  return {step: stand_in.Loss(rate, width, step) for step in stand_in.STEPS}


def Widths(*widths):
  return f'task.width : choice({", ".join(map(str, widths))})'


def test_trials_behind_the_median_are_pruned_and_the_best_can_be_pasted(
  sweep, tmp_path, capsys, caplog
):
  rows = sweep(
    '--engine=pjrt', '--prune_after=20', '--model_params_override=task.width:4', trials=9
  )
  finished = []
  for row in rows:
    row['values']['task.width'] = 4
    curve = Curve(row)
    poor = len(finished) >= 3 and curve[20] > statistics.median(x[20] for x in finished)
    state, step = ('pruned', 20) if poor else ('finished', 40)
    assert (row['state'], row['step'], row['score']) == (state, step, curve[step])
    finished += [curve] * (not poor)
  assert 3 < len(finished) < 9 == len({row['values']['train.learning_rate'] for row in rows})
  assert [row['baseline'] for row in rows] == [True] + [False] * 8
  assert {x['flags']['engine'] for x in sweeps.Events(tmp_path, 'start')} == {'pjrt'}
  assert caplog.text.count('this is no real trainer') == 1

  best = min(rows, key=lambda row: Curve(row)[40])
  printed = capsys.readouterr().out.splitlines()
  assert printed[1].split()[:2] == [str(best['trial']), 'finished']
  [flag] = shlex.split(printed[-1])
  for given in ({'overrides': flag.partition('=')[2]}, {'overrides_file': 'sweep/best.txt'}):
    rate = model_registry.GetExperiment(commands.TOY, **given).task.train.learning_rate
    assert rate == float(best['values']['train.learning_rate'])


def test_a_poor_trial_is_told_to_save_and_a_direction_turns_all_round(sweep, tmp_path):
  rows = sweep(trials=7, logdir='down')
  pruned = [row['trial'] for row in rows if row['state'] == 'pruned']
  for number in pruned:  # These trainers go on until they get the signal.
    (tmp_path / f'hold-{number:03d}-10').touch()
  (tmp_path / 'events.jsonl').unlink()
  turned = sweep('--objective=EVAL_Dev:gain', '--direction=max', trials=7)
  assert pruned and [int(x['trial']) for x in sweeps.Events(tmp_path, 'saved')] == pruned
  assert [row | {'score': -row['score']} for row in turned] == rows


@pytest.mark.slow
def test_no_trial_is_pruned_at_its_last_step_or_against_the_flag(sweep):
  for flag in ('--prune_after=40', '--no-prune'):
    rows = sweep(flag, '--sampler=random', trials=7, logdir=flag[2:])
    assert {row['state'] for row in rows} == {'finished'}
    scores = [row['score'] for row in rows]
    assert any(scores[i] > statistics.median(scores[:i]) for i in range(3, 7))


@pytest.mark.slow
def test_tpe_closes_in_where_random_draws_do_not_and_a_seed_changes_the_draws(sweep):
  def Losses(*flags, trials=24):
    return [
      Curve(row)[40]
      for row in sweep('--no-prune', *flags, trials=trials, logdir=''.join(flags)[2:])
    ]

  tpe, random, other = Losses('--seed=0'), Losses('--sampler=random'), Losses('--seed=1', trials=2)
  assert statistics.median(tpe[10:]) < statistics.median(random[10:]) and tpe[1] != other[1]


def test_failures_are_recorded_with_their_reasons_and_no_values_are_tried_twice(
  sweep, tmp_path, capsys
):
  reasons = {
    8: '',
    stand_in.OVERFITS: '',
    stand_in.NAN: 'loss is nan at step 20.',
    stand_in.CRASH: 'ZeroDivisionError: in the task',
    stand_in.REFUSED: 'the width does not suit LOGDIR\x1b[2J.',
    stand_in.KILLED: 'it was ended by signal 9 (Killed), as for lack of memory.',
  }
  rows = sweep('--take=best', ranges=Widths(*reasons), trials=20)
  by_width = {int(row['values']['task.width']): row for row in rows}
  assert len(rows) == 6 and {width: row['reason'] for width, row in by_width.items()} == reasons
  assert all((row['state'] == 'failed') == bool(row['reason']) for row in rows)
  assert (by_width[8]['step'], by_width[stand_in.OVERFITS]['step']) == (40, 20)
  printed = capsys.readouterr().out
  assert r'LOGDIR\x1b[2J.' in printed and '\x1b' not in printed and 'It is the baseline' in printed
  assert not list(tmp_path.glob('sweep/scratch*'))


def test_a_sweep_whose_trials_all_fail_is_an_error_and_can_begin_anew(sweep, tmp_path, caplog):
  with pytest.raises(errors.CikloError, match='every trial has failed; the first: ') as raised:
    sweep('--no-baseline', ranges=Widths(stand_in.NAN, stand_in.CRASH))
  assert raised.value.status == 1 and not (tmp_path / 'sweep/best.txt').exists()
  assert [row['state'] for row in sweep('--no-baseline', ranges=Widths(2, 3))] == ['finished'] * 2
  assert "begins anew, as the range of 'task.width' was 'choice(101, 102)'" in caplog.text
  assert len(sweeps.Rows(tmp_path / 'sweep/outdated/1')) == 2


def test_a_mistake_common_to_all_trials_uses_none_up(sweep):
  with pytest.raises(errors.UserError, match=r"the baseline cannot start: Unknown .* 'typo'"):
    sweep('--typo')
  with pytest.raises(errors.UserError, match=r"reports gain, loss. Did you mean 'eval_dev:loss'"):
    sweep('--objective=eval_dev:los', '--direction=min')
  with pytest.raises(errors.UserError, match='its run has no scores of decoder_dev'):
    sweep('--objective=decoder_dev:accuracy')
  sweep(trials=2)
  with pytest.raises(errors.UserError, match=r"no trial can start: Unknown .* 'typo'"):
    sweep('--typo', trials=3)
  assert [row['state'] for row in sweep(trials=3)] == ['finished'] * 3


def test_going_on_equals_not_stopping_and_changes_are_named(sweep, tmp_path, caplog):
  sweep(trials=3)
  before = (tmp_path / 'sweep/journal.jsonl').read_bytes()
  for change, message in {
    '--ranges=task.width:int(1,2)': r"the range of 'task.width' was absent and is 'int\(1, 2\)'",
    '--objective=eval_dev:square_loss': "--objective was 'eval_dev:loss' and is",
    '--direction=max': "--direction was 'min' and is 'max'",
    '--model_params_override=task.width:3': "task.width was '8' and is '3'",
  }.items():
    with pytest.raises(errors.UserError, match=message):
      sweep(change)
  assert (tmp_path / 'sweep/journal.jsonl').read_bytes() == before
  (tmp_path / 'sweep').rename(tmp_path / 'moved')
  (tmp_path / 'moved/journal.jsonl').write_bytes(before + b'{"op_code":4,"worker_')
  harmless = '--model_params_override=train.save_interval_steps:5'
  assert sweep(harmless, '--feed=staged', trials=7, logdir='moved') == sweep(trials=7)
  assert "the trainer's flags was absent and is '--feed=staged'" in caplog.text


def test_a_field_that_ciklo_has_gained_and_that_is_off_is_no_change(sweep):
  [row] = sweep(ranges='train.l2_regularizer_weight : log(1e-6, 1)', trials=1)
  assert row['values'] == {'train.l2_regularizer_weight': 'None'}
  new = folder_lib.Folder('sweep').Plan()
  for line, named in {'task.random_seed : NoneType\n': False, 'task.width : 8\n': True}.items():
    old = dataclasses.replace(new, params=new.params.replace(line, ''))
    assert old != new and bool(plan_lib.Conflicts(old, new)) == named


def test_a_folder_that_is_damaged_or_another_things_is_left_alone(sweep, tmp_path):
  sweep(trials=1)
  plan, journal = tmp_path / 'sweep/sweep.json', tmp_path / 'sweep/journal.jsonl'
  for path, content, message in [
    (plan, plan.read_text().replace('"format_version": 1', '"format_version": 2'), 'version 2'),
    (plan, '[]', 'sweep.json is damaged'),
    (journal, '?\n' + journal.read_text(), 'journal.jsonl is damaged'),
    (journal, '', 'has lost its trials'),
  ]:
    whole = path.read_text()
    path.write_text(content)
    with pytest.raises(errors.UserError, match=message):
      sweep()
    path.write_text(whole)
  for logdir, message in {
    'sweep/trials/000': 'holds a run',
    'sweep/best.txt': 'is a file',
    'sweep/best.txt/below': 'cannot make and lock',
    'ram://sweep': 'local or network disk',
    'sweep*': 'cannot read checkpoints',
  }.items():
    with pytest.raises(errors.UserError, match=message):
      sweep(logdir=logdir)
  assert len(sweeps.Events(tmp_path, 'start')) == 1


@pytest.mark.parametrize(
  'flags, ranges, message',
  [
    ([], '', 'no range to sweep'),
    ([], 'train.learning_rat : log(1, 2)', "Did you mean 'task.train.learning_rate'"),
    ([], 'task.width : uniform(4, 8)', 'whole number, not .4.5.. Use int or logint'),
    ([], 'task.width : int(0, 8)', "'task.width' has 0, but .*output_dim"),
    ([], 'task.keep_prob : uniform(0.5, 1.5)', "'task.keep_prob' has 1.5, but "),
    ([], 'train.learning_rate : uniform(-1, 1)', 'has -1.0, but .*learning_rate'),
    ([], 'task.embed : choice(True, maybe)', 'takes True or False'),
    ([], 'task.keep_prob : choice(1, 1.0)', 'give the same params'),
    ([], f'{sweeps.RATES}; task.{sweeps.RATES}', 'are one field'),
    (
      ['--executor_train_steps_per_loop', '5'],
      'train.tpu_steps_per_loop:int(1,2)',
      'would override',
    ),
    (['--ranges_file=none.txt'], '', 'none.txt does not exist'),
    (['--objective=loss'], sweeps.RATES, 'JOB:SCORE.* are eval_dev, decoder_dev'),
    (['--objective=eval_test:loss'], sweeps.RATES, 'are eval_dev, decoder_dev'),
    (['--objective=eval_dev:square'], sweeps.RATES, '--direction=min or max'),
    ([_PAIR], sweeps.RATES, 'are eval_dev_a, decoder_dev_a, eval_dev_b'),
    ([_PAIR, '--job=trainer,evaler_dev', '--model_task_name=b'], sweeps.RATES, 'are eval_dev_b.$'),
    (['--job=trainer'], sweeps.RATES, 'scores no data set'),
    (['--job', 'evaler_dev'], sweeps.RATES, 'no role that trains'),
    (['--mode=inspect_model'], sweeps.RATES, 'takes no --mode'),
    (['--', '--engine=pjrt'], sweeps.RATES, 'stand among its own'),
    (['--trials=0'], sweeps.RATES, 'at least 1'),
  ],
)
def test_a_mistake_is_found_before_anything_is_written(sweep, tmp_path, flags, ranges, message):
  with pytest.raises(errors.UserError, match=message):
    sweep(*flags, ranges=ranges)
  assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_value_may_need_one_of_another_range(sweep, tmp_path):
  (tmp_path / 'ranges.txt').write_text(
    'task.encoder.channels : choice(\r\n  [4],  # Shallow\r\n  [4, 4],\r\n)', encoding='utf-16'
  )
  flags = '--model=image.digits.ConvNet', '--objective=eval_test:loss', '--ranges_file=ranges.txt'
  with pytest.raises(errors.UserError, match=r"'task.encoder.channels' has \[4\], but"):
    sweep(*flags, ranges='')
  with pytest.raises(errors.UserError, match='its run has no scores'):  # So a trainer has run.
    sweep(*flags, ranges='task.encoder.pool_sizes : choice([1], [1, 2])')


def test_choosing_on_test_or_against_a_scores_name_gets_a_warning(sweep, caplog):
  with pytest.raises(errors.UserError, match='no scores of eval_test_b'):  # The stand-in has none.
    sweep(
      _PAIR, '--objective=eval_test_b:loss', '--direction=max', ranges='train.max_steps:int(1,2)'
    )
  assert 'makes its score too good' in caplog.text and 'usually the worst loss' in caplog.text


def test_a_missing_optuna_names_the_extra(sweep, monkeypatch):
  monkeypatch.setitem(sys.modules, 'optuna', None)
  with pytest.raises(errors.UserError, match=r"pip install 'ciklo\[sweep\]'"):
    sweep()


def test_scores_are_read_as_the_trainer_writes_them(tmp_path):
  written = {5: {'a: b/c': 0.25, 'total_samples': 3}, 10**9: {'\xe9': float('inf')}}
  for step, values in written.items():
    scores.ScoreFolder(f'{tmp_path}/eval_a-b.dev').Write(step, values)
  start = watching.Start(tmp_path, tmp_path / 'output.txt')
  assert list(start.Scores('eval_a-b.dev')) == list(written.items())
  assert [step for step, _ in start.Scores('eval_a-b.dev', after=5)] == [10**9]


def test_the_picture_has_each_trial_and_takes_users_text_as_it_is(sweep):
  names = r"input.name : choice('$\\broken{$', '\x1b\n', '字')"
  rows = sweep(ranges=f'{names}; {sweeps.RATES}; {Widths(8, stand_in.NAN)}', trials=6)
  folder = folder_lib.Folder('sweep')
  plan = folder.Plan()
  ranked = table.Ranked(plan, study.Study(folder, plan).Trials())
  _, in_turn, by_name, by_rate, _ = picture.Figure(plan, ranked).axes
  for axes, place in ((in_turn, 'trial'), (by_rate, 'train.learning_rate')):
    points = {(float((row | row['values'])[place]), row['score'] or 0) for row in rows}
    assert {tuple(line.get_xydata()[0]) for line in axes.lines} == points
  assert [x.get_text() for x in by_name.get_xticklabels()][:2] == [r"'$\\broken{$'", r"'\x1b\n'"]
  assert _PNG(plan, ranked).startswith(b'\x89PNG')
