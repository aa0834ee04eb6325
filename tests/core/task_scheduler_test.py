"""Schedulers give the chances of their equations, as a function of the seed and the step."""

import math

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest

from ciklo.core import early_stop
from ciklo.core import errors
from ciklo.core import task_scheduler as schedulers


def Make(cls, **fields):
  return cls.Params().Set(**{'random_seed': 0, **fields}).Instantiate()


@hypothesis.given(
  st.lists(st.integers(0, 5), min_size=2, max_size=4).filter(any), st.integers(0, 9)
)
@hypothesis.settings(max_examples=15)
def test_tasks_come_in_their_proportions_whatever_the_order_of_asking(weights, seed):
  pairs = [(f't{i}', x) for i, x in enumerate(weights)]
  scheduler = Make(schedulers.ConstantScheduler, task_probs=pairs, random_seed=seed)
  drawn = list(map(scheduler.Sample, range(1000)))
  assert drawn[:50] == list(map(scheduler.Sample, range(49, -1, -1)))[::-1]
  for name, weight in pairs:
    chance = weight / sum(weights)
    assert abs(drawn.count(name) - 1000 * chance) <= 4.5 * math.sqrt(1000 * chance * (1 - chance))


def test_seeds_give_other_draws_and_without_one_numpy_draws():
  pairs = [('a', 0.5), ('b', 0.5)]
  made = [Make(schedulers.ConstantScheduler, task_probs=pairs, random_seed=x) for x in (0, 1, None)]
  assert [*map(made[0].Sample, range(40))] != [*map(made[1].Sample, range(40))]
  np.random.seed(3)
  expected = [np.random.choice(['a', 'b'], p=[0.5, 0.5]) for _ in range(40)]
  np.random.seed(3)
  assert [made[2].Sample(0) for _ in range(40)] == expected


@pytest.mark.parametrize('step', [0, 70, 10_000])
def test_shifting_chances_follow_their_equations(step):
  fields = {'alpha': 0.01, 'task_probs': [('a', (0.0, 1.0)), ('b', (1.0, 0.0))]}
  left = math.exp(-0.01 * step)
  exponential = Make(schedulers.ExponentialScheduler, **fields)
  exponential.Sample(step)
  assert exponential.cur_probs == pytest.approx([1 - left, left])
  sigmoid = Make(schedulers.SigmoidScheduler, **fields)
  sigmoid.Sample(step)
  assert sigmoid.cur_probs[0] == pytest.approx(2 / (1 + left) - 1)


def test_turns_sequences_and_pieces():
  turns = schedulers.RoundRobinScheduler.Params().Set(tasks=['a', 'a', 'b'])
  sequence = schedulers.SequentialScheduler.Params().Set(task_steps=[('b', 2), ('c', 1)])
  pieces = Make(schedulers.PieceWiseScheduler, schedule_steps=[(turns, 4), (sequence, 1)])
  assert ''.join(map(pieces.Sample, range(9))) == 'aaba' + 'bbccc'
  assert (pieces.tasks, pieces.cur_probs) == (['b', 'c'], [0, 1])


@pytest.mark.parametrize(
  ('cls', 'weights'),
  [
    (schedulers.SimpleAdaptiveScheduler, [1.05 - 0.5**2, 0.05]),
    (schedulers.InverseRatioAdaptiveScheduler, [1 / (0.5**2 + 0.05), 1 / 1.05]),
  ],
)
def test_adaptive_ones_favour_the_task_that_lags(cls, weights, tmp_path):
  histories = [
    early_stop.MetricHistory.Params().Set(logdir=str(tmp_path), jobname=x, metric='bleu')
    for x in 'ab'
  ]
  fields = dict(zip(['mh_a', 'mh_b'], histories, strict=True))
  scheduler = Make(cls, tasks=['a', 'b'], expected=[0.4, 0.2], alpha=2.0, **fields)
  scheduler.Sample(0)
  assert scheduler.cur_probs == pytest.approx([0.5, 0.5])
  for history, scores in zip(histories, [(0.9, 0.2), (0.1, 0.3)], strict=True):
    for step, score in enumerate(scores):
      early_stop.MetricHistory(history).Append(step, score)
  scheduler.Sample(0)
  assert scheduler.cur_probs == pytest.approx(np.divide(weights, sum(weights)))


@pytest.mark.parametrize(
  ('cls', 'fields', 'named'),
  [
    (schedulers.ConstantScheduler, {}, 'task_probs'),
    (schedulers.ConstantScheduler, {'task_probs': [('a', -1), ('b', 2)]}, 'task_probs'),
    (schedulers.ConstantScheduler, {'task_probs': [('a', 0), ('b', 0)]}, 'task_probs'),
    (schedulers.ExponentialScheduler, {'task_probs': [('a', 1), ('b', 2)]}, 'task_probs'),
    (schedulers.RoundRobinScheduler, {'tasks': 'ab'}, 'tasks'),
    (schedulers.SequentialScheduler, {'task_steps': [('a', 0)]}, 'task_steps'),
    (schedulers.SimpleAdaptiveScheduler, {'tasks': ['a'], 'expected': [1]}, 'tasks'),
    (schedulers.SimpleAdaptiveScheduler, {'tasks': ['a', 'b'], 'expected': [1, 0]}, 'expected'),
  ],
)
def test_a_bad_field_is_named(cls, fields, named):
  with pytest.raises(errors.UserError, match=f'task_scheduler.{named} is'):
    Make(cls, **fields)
