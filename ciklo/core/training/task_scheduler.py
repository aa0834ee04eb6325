"""Schedulers, which say which of several tasks a step trains."""

import bisect
from collections.abc import Sequence
import itertools
import math
import numbers
from typing import Any

import numpy as np
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.training import early_stop


class TaskScheduler(base_layer.BaseLayer):
  """A subclass defines `Sample`. For a job, that has to be a function of the step.

  Attributes:
    tasks: the names that it may return, as far as it tells.
    cur_probs: their chances at the last `Sample`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(name='task_scheduler')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.tasks: list[str] = []
    self.cur_probs: Sequence[float] | None = None

  def Sample(self, current_step: int) -> str:
    """Returns the name of the task that follows `current_step` finished steps."""
    raise NotImplementedError(f'{type(self).__name__} does not define Sample.')

  def Draw(self, current_step: int, weights: Sequence[float]) -> str:
    """Picks one of `tasks` by `random_seed` and the step, or if that seed is None by NumPy's."""
    ends = list(itertools.accumulate(weights))
    if not (min(weights) >= 0 and 0 < ends[-1] < math.inf):
      raise errors.UserError(
        f'{self.path} gives {self.tasks} the weights {list(weights)} at step {current_step:,}. '
        'None may be below 0, and one has to be above.'
      )
    self.cur_probs, seed = tuple(x / ends[-1] for x in weights), self.params.random_seed
    if seed is None:
      point = np.random.random_sample()
    else:
      point = randomness.Hash(seed, self.path, int(current_step)) / 2**31
    return self.tasks[bisect.bisect(ends, point * ends[-1])]

  def _Pairs(self, field: str, example: str) -> tuple[list[Any], list[Any]]:
    """Returns the first and the second halves of a field's pairs."""
    pairs = self.params.Get(field)
    if not (pairs and isinstance(pairs, (list, tuple))) or not all(
      isinstance(x, (list, tuple)) and len(x) == 2 for x in pairs
    ):
      self.check.Fail(field, f'a list of pairs, such as [{example}]')
    return [first for first, _ in pairs], [second for _, second in pairs]

  def _Ends(self, field: str, lengths: Sequence[Any]) -> list[int]:
    """Returns the steps at which each part but the last is over."""
    if not all(_IsWeight(x) and x >= 1 for x in lengths):
      self.check.Fail(field, 'pairs that each end in a number of steps above 0')
    return list(itertools.accumulate(lengths[:-1]))


class ShiftedExponentialScheduler(TaskScheduler):
  """Gives each task the weight a + b * exp(-alpha * step). A subclass lists the (a, b)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('alpha', 0, 'How fast the weights go from their first values to their last.')
    p.Define('task_probs', [], "Pairs of a task's name and its weight, or (first, last) weights.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('alpha')
    self._descriptors: list[tuple[float, float]] = []

  def Sample(self, current_step: int) -> str:
    left = math.exp(-self.params.alpha * current_step)
    return self.Draw(current_step, [a + b * left for a, b in self._descriptors])

  def _FirstAndLast(self) -> list[list[float]]:
    self.tasks, values = self._Pairs('task_probs', "('a', (1, 0.5))")
    if not all(np.shape(x) == (2,) and all(map(_IsWeight, x)) for x in values):
      self.check.Fail('task_probs', 'names, each with a first and a last weight of at least 0')
    return values


class ConstantScheduler(ShiftedExponentialScheduler):
  """Draws the tasks in fixed proportions."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('alpha', [0])
    self.tasks, values = self._Pairs('task_probs', "('a', 0.5)")
    if not (all(map(_IsWeight, values)) and any(values)):
      self.check.Fail('task_probs', 'names with weights of at least 0, one of them above 0')
    self._descriptors = [(x, 0) for x in values]


class ExponentialScheduler(ShiftedExponentialScheduler):
  """Each weight starts at its first value, and nears its last exponentially."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._descriptors = [(last, first - last) for first, last in self._FirstAndLast()]


class SigmoidScheduler(ShiftedExponentialScheduler):
  """Each chance moves along the upper half of a sigmoid, if first and last each add up to 1."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._descriptors = [(last, 2 * first - last) for first, last in self._FirstAndLast()]


class RoundRobinScheduler(TaskScheduler):
  """Gives each task one step in turn."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tasks', [], 'The names, in their order. One may come several times.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if not (self.params.tasks and isinstance(self.params.tasks, (list, tuple))):
      self.check.Fail('tasks', 'a list of names')
    self.tasks = list(self.params.tasks)
    self.n_tasks = len(self.tasks)
    self.cur_probs = [1 / self.n_tasks] * self.n_tasks

  def Sample(self, current_step: int) -> str:
    return self.tasks[current_step % self.n_tasks]


class SequentialScheduler(TaskScheduler):
  """Trains one task after the other. The last goes on to the end."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('task_steps', [], "Pairs of a task's name and its number of steps.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.tasks, lengths = self._Pairs('task_steps', "('a', 1000)")
    self._ends, self.n_tasks = self._Ends('task_steps', lengths), len(lengths)
    self.cur_probs = [1] + [0] * len(self._ends)

  def Sample(self, current_step: int) -> str:
    part = bisect.bisect(self._ends, current_step)
    self.cur_probs = [int(i == part) for i in range(self.n_tasks)]
    return self.tasks[part]


class PieceWiseScheduler(TaskScheduler):
  """Follows one scheduler after the other. Each counts the steps from its own start."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('schedule_steps', [], "Pairs of a scheduler's params and its number of steps.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    parts, lengths = self._Pairs('schedule_steps', '(ConstantScheduler.Params(), 1000)')
    self._ends = self._Ends('schedule_steps', lengths)
    self.CreateChildren('schedules', parts)
    self.tasks, self.cur_probs = self.schedules[0].tasks, self.schedules[0].cur_probs

  def Sample(self, current_step: int) -> str:
    part = bisect.bisect(self._ends, current_step)
    schedule = self.schedules[part]
    task = schedule.Sample(current_step - [0, *self._ends][part])
    self.tasks, self.cur_probs = schedule.tasks, schedule.cur_probs
    return task


class AdaptiveScheduler(TaskScheduler):
  """Favours the one of two tasks whose score is further below what is expected of it.

  See Jean et al. (2019). A score counts as 0 until there is one.

  Attributes:
    last_scores: those that the weights follow.
    reads_files: whether `Sample` takes them from the histories' files. A job sets them itself.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tasks', [], 'The two names.')
    p.Define('expected', [], 'The score that each should reach, such as that of training it alone.')
    p.Define('mh_a', early_stop.MetricHistory.Params(), "The first one's score; higher is better.")
    p.Define('mh_b', early_stop.MetricHistory.Params(), "The second one's.")
    p.Define('epsilon', 0.05, 'Keeps both weights finite and above 0.')
    p.Define('alpha', 1.0, "The power to which a score's share of the expected one is raised.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if len(p.tasks) != 2:
      self.check.Fail('tasks', 'two names')
    if min(self.check.Numbers('expected', 2)) <= 0:
      self.check.Fail('expected', 'two scores above 0')
    self.check.Number('epsilon')
    self.check.Number('alpha')
    self.tasks, self.last_scores, self.reads_files = list(p.tasks), [0.0, 0.0], True
    self._metric_histories = [early_stop.MetricHistory(x) for x in (p.mh_a, p.mh_b)]

  def getMetricHistories(self) -> None:
    """Brings `last_scores` up to date."""
    if self.reads_files:
      self.last_scores = [(x.Read() or [(0, 0.0)])[-1][1] for x in self._metric_histories]

  def _Reached(self) -> list[float]:
    self.getMetricHistories()
    pairs = zip(self.last_scores, self.params.expected, strict=True)
    return [min(1, max(0, score / expected)) ** self.params.alpha for score, expected in pairs]


class SimpleAdaptiveScheduler(AdaptiveScheduler):
  """A task's weight is 1 + epsilon - min(1, score / expected)^alpha."""

  def Sample(self, current_step: int) -> str:
    return self.Draw(current_step, [1 + self.params.epsilon - x for x in self._Reached()])


class InverseRatioAdaptiveScheduler(AdaptiveScheduler):
  """A task's weight is 1 / (min(1, score / expected)^alpha + epsilon)."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('epsilon', ends='(]')

  def Sample(self, current_step: int) -> str:
    return self.Draw(current_step, [1 / (x + self.params.epsilon) for x in self._Reached()])


def _IsWeight(x: Any) -> bool:
  return isinstance(x, numbers.Real) and 0 <= float(x) < math.inf
