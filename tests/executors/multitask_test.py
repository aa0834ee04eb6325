"""Several tasks train as the equations say, alike in one loop and in turns, and resume exactly."""

import functools

import numpy as np
import pytest

from ciklo.core import errors
from ciklo.core import optimizer
from ciklo.core import task_scheduler
from tests.support import jobs
from tests.support import runs
from tests.support import several

NOISY = 'task.keep_prob : 0.8; train.ema_decay : 0.9; task.task_global_step : True'


@functools.cache
def Reference():
  return several.Trained(13, NOISY)


def InTurn(names, overrides=''):
  experiment = several.Experiment(overrides)
  turns = task_scheduler.RoundRobinScheduler.Params().Set(tasks=list(names))
  experiment.task.Set(task_schedule=turns, task_probs=several.Each())
  return experiment


def Descended(weights, task, batch, rate):
  """One step of plain gradient descent, by hand."""
  names = ['a/a/encoder/w', 'a/a/encoder/b', f'{task}/{task}/out/w', f'{task}/{task}/out/b']
  w1, b1, w2, b2 = (weights[f'{name}/var'] for name in names)
  x, mask = batch.x.reshape(-1, 3), 1 - batch.padding.reshape(-1, 1)
  hidden = np.tanh(x @ w1 + b1)
  exp = np.exp(hidden @ w2 + b2)
  top = (exp / exp.sum(1, keepdims=True) - np.eye(3)[batch.label.ravel()]) * mask / mask.sum()
  low = top @ w2.T * (1 - hidden**2)
  grads = x.T @ low, low.sum(0), hidden.T @ top, top.sum(0)
  new = (w - rate * g for w, g in zip((w1, b1, w2, b2), grads, strict=True))
  return weights | {f'{name}/var': w for name, w in zip(names, new, strict=True)}


def test_each_step_descends_its_own_tasks_loss_at_its_own_rate():
  whole = 'input.size : 8; input.batch_size : 8; input.b.shift : 0.5'  # Every batch is the set.
  experiment = InTurn('aab', f'{whole}; task_params.b.train.learning_rate : 0.3')
  for _, task in experiment.task.task_params.IterParams():
    task.train.optimizer = optimizer.SGD.Params()
  with several.Driver(experiment) as running:
    weights = {k: x for k, x in running.Values().items() if k.count('/') == 4}
    means = running.Train(7)
    assert not running.trainer.obstacle and len(running.trainer.Loops()) == 1
    data = {x.owner: x.source.generator.LoadArrays() for x in running.trainer.members}
    values = running.Values()
  for task in 'aabaaba':
    weights = Descended(weights, task, data[task], {'a': 0.02, 'b': 0.3}[task])
  assert len(weights) == 6
  runs.AssertClose(weights, values, 1e-5)
  counts = 'global_step', 'a_global_step/var', 'b_global_step/var', 'input_position/b'
  assert [values[name] for name in counts] == [7, 5, 2, 16]
  assert (means['a/step'], means['b/step']) == pytest.approx([np.mean([0, 1, 3, 4, 6]), 3.5])


def test_one_loop_equals_taking_turns_and_each_task_has_its_own_slots():
  with several.Driver(NOISY, 'InTurns') as running:
    means = running.Train(13)
    assert 'ProcessFPropResults' in running.trainer.obstacle
    values = running.Values()
  runs.AssertClose(Reference(), values, 1e-6)
  assert {'a/a/encoder/w/var/Adam/a', 'a/a/encoder/w/var/Momentum/b'} < values.keys()
  assert 0 < values['b_global_step/var'] < 13
  assert means['b/step'] == pytest.approx((values['b_global_step/var'] - 1) / 2)


@pytest.mark.slow
@pytest.mark.parametrize('engine', [None, 'pjrt'])
@pytest.mark.parametrize('model', ['Pair', 'InTurns'])
def test_a_run_resumes_bit_for_bit(model, engine, tmp_path):
  with several.Driver(NOISY, model, engine=engine) as running:
    running.Train(6)
    prefix = running.Save(str(tmp_path))
    running.Train(7)
    whole = running.Values()
  with several.Driver(NOISY, model, engine=engine) as running:
    running.Restore(prefix)
    running.Train(7)
    runs.AssertIdentical(whole, running.Values())
  runs.AssertClose(Reference(), whole)


@pytest.mark.slow
@pytest.mark.parametrize(
  'options', [{'form': 'xla'}, {'replicas': 2}, {'replicas': 2, 'engine': 'pjrt'}]
)
def test_compiled_and_on_replicas_it_equals_one_batch(options):
  halved = 'input.a.batch_size : 4; input.b.batch_size : 2' * ('replicas' in options)
  runs.AssertClose(several.Trained(13), several.Trained(13, halved, **options))


def test_a_bad_step_and_a_failed_check_name_their_task_and_step(caplog):
  bad = 'input.b.size : 4; input.b.poisoned : [0]'
  with several.Driver(InTurn('aab', f'{bad}; train.max_bad_steps_in_a_row : 2')) as running:
    running.Train(5)
    assert "step 3, in the loss 'loss' of the task b" in jobs.Warnings(caplog)[0]
    assert [x.BadSteps().total for x in running.trainer.members] == [0, 1]
    with pytest.raises(errors.CikloError, match='2 steps in a row'):
      running.Train(1)
  with several.Driver(InTurn('aab', f'{bad}; task.check_numerics : True')) as running:
    with pytest.raises(errors.CikloError, match=r'train_b failed at step 3: .*the input x'):
      running.Train(5)


def test_a_scheduler_with_a_state_of_its_own_is_refused():
  class Counting(task_scheduler.TaskScheduler):
    calls = 0

    def Sample(self, current_step):
      self.calls += 1
      return 'ab'[self.calls % 2]

  experiment = InTurn('ab')
  experiment.task.task_schedule = Counting.Params()
  with several.Driver(experiment) as running, pytest.raises(errors.UserError, match=r'self\.Draw'):
    running.Train(1)


@pytest.mark.parametrize('method', ['ConstructFPropBPropGraph', 'PostTrainingStepUpdate'])
def test_a_method_of_the_model_that_no_job_calls_is_refused(method):
  experiment = several.Experiment()
  experiment.task.cls = type('Own', (experiment.task.cls,), {method: lambda self: None})
  with pytest.raises(errors.UserError, match=f'a job would not call Own.{method}'):
    several.Trained(1, experiment)
