"""Asks a model's scheduler for the task of each step, so that a resumed run gets the same ones."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.state import variables
from ciklo.core.task import multitask
from ciklo.core.training import task_scheduler
from ciklo.executors.engine import protocol

_PROBED_STEPS = 64
_COUNTED_STEPS = 2000


class Mix:
  """The tasks of the steps. The scores that an adaptive scheduler follows are part of the state.

  Attributes:
    watched: by the key of its override, each metric that a scheduler follows.
  """

  def __init__(self, engine: protocol.Engine, model: multitask.MultiTaskModel) -> None:
    self._engine, self._model, root = engine, model, model.task_schedule
    self._numbers = {id(task): i for i, task in enumerate(model.tasks)}
    self._adaptive: dict[str, task_scheduler.AdaptiveScheduler] = {}
    self.watched: dict[str, Any] = {}
    for layer in root.Walk():
      layer.params.random_seed = layer.params.random_seed or 0
      if isinstance(layer, task_scheduler.AdaptiveScheduler):
        name, layer.reads_files = f'task_scores_{len(self._adaptive)}', False
        with engine.Building():
          spec = variables.Spec(name, variables.Kind.TRAINER)
          variables.Create(spec, [2], tf.float32, lambda: tf.zeros([2]))
        self._adaptive[name], key = layer, 'task' + layer.path.removeprefix(model.path)
        self.watched |= {f'{key}.{x}': layer.params.Get(x) for x in ('mh_a', 'mh_b')}
    steps = range(_PROBED_STEPS)
    if self._Numbers(steps) != self._Numbers(steps[::-1])[::-1]:
      raise errors.UserError(
        f'{type(root).__name__}.Sample has to give one step the same task each time, or a run '
        'could not be resumed. Keep no state in it, and draw with self.Draw(step, weights).'
      )

  def Tasks(self, step: int, count: int) -> list[int]:
    """Returns the numbers of the tasks of `count` steps, after `step` finished ones."""
    self._ReadScores()
    return self._Numbers(range(step, step + count))

  def Shares(self, step: int, end: int) -> list[float]:
    """Estimates the part of the steps up to `end` that each task takes, if no score changes."""
    self._ReadScores()
    left = max(end - step, 1)
    # Steps at even distances would miss a task that takes its turn.
    sample = np.random.default_rng(0).choice(left, min(left, _COUNTED_STEPS), replace=False)
    counts = collections.Counter(self._Numbers((step + sample).tolist()))
    return [counts[i] / len(sample) for i in self._numbers.values()]

  def Chances(self, step: int) -> dict[str, float]:
    """Returns each task's chance after so many steps, if the scheduler tells it."""
    self.Tasks(step, 1)
    root, found = self._model.task_schedule, dict.fromkeys(self._model.task_names, 0.0)
    if root.cur_probs is None or len(root.cur_probs) != len(root.tasks):
      return {}
    for name, chance in zip(root.tasks, root.cur_probs, strict=True):
      found[name] += float(chance)
    return found

  def Follow(self, latest: Callable[[Any], float]) -> None:
    """Takes in the scores that `latest` gives for the params of a `MetricHistory`."""
    for name, layer in self._adaptive.items():
      scores = np.nan_to_num([latest(layer.params.mh_a), latest(layer.params.mh_b)])
      self._engine.Write({name: scores.astype(np.float32)})

  def _ReadScores(self) -> None:
    for name, scores in self._engine.Read(list(self._adaptive)).items() if self._adaptive else ():
      self._adaptive[name].last_scores = scores.tolist()

  def _Numbers(self, steps: Any) -> list[int]:
    return [self._numbers[id(self._model.SampleTask(step))] for step in steps]
