"""Jobs keep each task's scores, vocabulary and export apart."""

import json

import numpy as np
import pytest

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import errors
from ciklo.executors.jobs import launch
from ciklo.executors.jobs import roles
from tests.support import hosts
from tests.support import jobs
from tests.support import runs
from tests.support import several
from tests.support import small


def test_an_adaptive_run_follows_the_scores_and_resumes_bit_for_bit(tmp_path, caplog):
  whole, cut = tmp_path / 'whole', tmp_path / 'cut'
  some = 'train.max_steps : {}; task.task_global_step : True'
  jobs.Run(whole, several.Experiment(some.format(30), 'Adaptive'))
  assert not jobs.Warnings(caplog)
  for steps in (20, 30):
    jobs.Run(cut, several.Experiment(some.format(steps), 'Adaptive'))
  runs.AssertIdentical(last := runs.Checkpoint(whole), runs.Checkpoint(cut))
  folders = ['decoder_dev_a', 'eval_dev_a', 'eval_dev_b', 'eval_test_b']
  assert [runs.Scores(whole / x)[30]['total_samples'] for x in folders] == [10, 10, 6, 7]

  # From the first scores on, `a` is above what is expected of it, and gets no more steps.
  lines = [json.loads(x) for x in (whole / 'train/metrics.jsonl').read_text().splitlines()]
  assert [x['task_probability/a'] for x in lines] == [0.5, 0, 0]
  assert ['a/loss' in x for x in lines] == [True, False, False]
  assert 0 < lines[0]['a/steps'] == last['a_global_step/var'] == 30 - lines[2]['b/steps']
  assert {'a/logits', 'b/logits'} == set(runs.Events(whole / 'train').Tags()['histograms'])

  with pytest.raises(errors.UserError, match='--model_task_name: a, b'):
    predictor.Predictor(str(whole))
  x = np.ones([1, 4, 3], np.float32)
  found = predictor.Predictor(str(whole), task_name='b').Predict({'x': x})
  w1, b1 = (last[f'a/a/encoder/{name}/var'] for name in 'wb')
  expected = np.tanh(x @ w1 + b1) @ last['b/b/out/w/var'] + last['b/b/out/b/var']
  np.testing.assert_allclose(found['logits'], expected, atol=1e-5)
  assert found['step'] == last['b_global_step/var']


@pytest.mark.parametrize(
  ('job', 'task', 'expected'),
  [
    ('trainer,evaler_dev,decoder_dev', '', 'trainer_ eval_dev_a eval_dev_b decoder_dev_a'),
    ('evaler_once_dev@3', 'b', 'eval_dev_b'),
    ('evaler_dev_b,evaler_test', '', 'eval_dev_b eval_test_b'),
  ],
)
def test_a_side_job_is_for_the_named_task_or_for_each(job, task, expected):
  found = launch.ForTasks(roles.Parse(job), several.Experiment(), task)
  assert [role.folder for role in found] == expected.split()


@pytest.mark.parametrize(
  ('job', 'task', 'message'),
  [
    ('evaler_dev', 'c', "no task 'c'; it has a, b"),
    ('evaler_test', 'a', "no data set 'test_a'"),
    ('evaler_dev,evaler_dev_a', '', 'twice'),
    ('controller', 'a', 'leave out'),
  ],
)
def test_a_side_job_for_no_task_is_refused(job, task, message):
  with pytest.raises(errors.UserError, match=message):
    launch.ForTasks(roles.Parse(job), several.Experiment(), task)


def test_the_name_of_a_task_is_refused_where_there_is_one():
  experiment = model_registry.GetExperiment('image.digits.Mlp')
  for job in ('trainer', 'evaler_test'):
    with pytest.raises(errors.UserError, match='has one task'):
      launch.ForTasks(roles.Parse(job), experiment, 'a')


@pytest.mark.slow
def test_the_commands_train_score_export_and_report_by_task(cli, tmp_path):
  flags = '--model_task_name=b', '--job=trainer,evaler_once_dev'
  cli.Train('', *flags, model=f'{several.__name__}.Pair')
  state = runs.Checkpoint(tmp_path / 'run')
  assert (state['a_global_step/var'], state['b_global_step/var']) == (0, 40)
  assert [x.name for x in tmp_path.glob('run/eval_*')] == ['eval_dev_b']
  cli.Tool('export', '--logdir=run', '--out=b', flags[0])
  manifest = json.loads((tmp_path / 'b/assets.extra/ciklo.json').read_text())
  assert manifest['task'] == 'b'
  cli.Tool('report', 'run')
  assert 'eval_dev_b' in (tmp_path / 'report.html').read_text()


@pytest.mark.slow
def test_two_hosts_equal_one(cli):
  halved = 'input.a.batch_size : 4; input.b.batch_size : 2'
  hosts.Finish(hosts.Hosts(cli, halved, model=f'{several.__name__}.Pair'))
  runs.AssertClose(several.Trained(40), runs.Checkpoint(cli.logdir), 1e-3)


@pytest.mark.slow
def test_tasks_with_buckets_take_turns_and_resume_bit_for_bit(tmp_path, caplog):
  (tmp_path / 'data').mkdir()
  make = small.Maker('mt.multi30k.BothWays', tmp_path / 'data')
  own = 'input.num_buckets : 2; input.packed_input : False; program_schedule.eval_programs : []'
  with caplog.at_level('INFO', 'ciklo'):
    for folder, steps in [('whole', 9), ('cut', 3), ('cut', 9)]:
      jobs.Run(tmp_path / folder, make(f'{own}; train.max_steps : {steps}'))
  assert "Each device call trains one task, as 'Train_de_en' has buckets." in caplog.messages
  runs.AssertIdentical(*(runs.Checkpoint(tmp_path / x) for x in ('whole', 'cut')))


@pytest.mark.slow
@pytest.mark.parametrize('text, warns', [('train', False), ('val', True)])
def test_a_warm_start_from_one_of_the_tasks_compares_vocabularies(tmp_path, caplog, text, warns):
  (tmp_path / 'data').mkdir()
  short = 'train.max_steps : 0; program_schedule.eval_programs : []'
  both = small.Maker('mt.multi30k.BothWays', tmp_path / 'data')(
    f'{short}; task.share_vocabulary : False'
  )
  both.task.variable_renaming_rules = [(r'\w+/mt/(encoder/.*)', 'shared/%s')]
  jobs.Run(tmp_path / 'both', both)
  rules = {str(tmp_path / 'both'): ([('mt/(softmax/.*)', 'en_de/mt/%s')], [])}
  own = f"{short}; input.split : '{text}'; train.init_from_checkpoint_rules : {rules}"
  jobs.Run(tmp_path / 'one', small.Maker('mt.multi30k.Transformer', tmp_path / 'data')(own))
  assert ('trained with another vocabulary' in caplog.text) == warns


@pytest.mark.slow
def test_tasks_have_their_own_vocabularies_unless_they_share_weights_over_them(tmp_path):
  (tmp_path / 'data').mkdir()
  make = small.Maker('mt.multi30k.BothWays', tmp_path / 'data')
  short = 'train.max_steps : 2; program_schedule.eval_programs : []'
  apart = f'{short}; task.share_vocabulary : False; input.de_en.split : "val"'
  with pytest.raises(errors.UserError, match=r'share shared/softmax.* but not their vocabulary'):
    jobs.Run(tmp_path / 'refused', make(apart))
  assert not (tmp_path / 'refused').exists()

  experiment = make(apart)
  experiment.task.variable_renaming_rules = [(r'\w+/mt/(encoder/.*)', 'shared/%s')]
  jobs.Run(tmp_path / 'apart', experiment)
  own = [
    {x.name: x.read_bytes() for x in tmp_path.glob(f'apart/vocab/{k}/*')}
    for k in ('en_de', 'de_en')
  ]
  assert own[0].keys() == own[1].keys() and own[0] != own[1]
  predictor.Export(str(tmp_path / 'apart'), str(tmp_path / 'out'), task_name='de_en')
  assert {x.name: x.read_bytes() for x in tmp_path.glob('out/assets.extra/vocab/*')} == own[1]

  jobs.Run(tmp_path / 'shared', make(short))
  assert {x.name for x in tmp_path.glob('shared/vocab/*')} == own[0].keys()
