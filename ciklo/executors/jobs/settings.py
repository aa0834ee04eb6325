"""Says at the start where a learner's settings waste the run, or undo what they are for."""

from collections.abc import Iterator, Sequence
import logging
import math
import re
from typing import Any

import tensorflow as tf

from ciklo.core.model import base_layer
from ciklo.core.state import variables
from ciklo.core.training import optimizer
from ciklo.executors import driver as driver_lib
from ciklo.executors.jobs import rates
from ciklo.executors.programs import multitask
from ciklo.executors.programs import training

log = logging.getLogger('ciklo')

_FREEZE = 'freeze_bn_stats'


def Review(driver: driver_lib.Driver, step: int) -> None:
  """Warns of whatever defeats the training from `step` on."""
  trainer, max_steps = driver.trainer, int(driver.experiment.task.train.max_steps)
  if step > max_steps:
    log.warning(f'the run is at step {step:,}, past train.max_steps. Raise that to train on.')
  if step >= max_steps:
    return
  shares, foreseen = [1.0], True
  if isinstance(trainer, multitask.MultiTaskProgram):
    shares, foreseen = trainer.shares, not (trainer.mix.watched or trainer.task.params.only_task)
  for member, share in zip(trainer.members, shares, strict=True):
    if not share and foreseen:
      log.warning('the task %s gets next to none of the steps that are left.', member.owner)
    elif share and member.task.params.task_global_step:
      taken = member.StepsTaken()
      _ReviewTask(driver, member, taken, taken + math.ceil(share * (max_steps - step)))
    elif share:
      _ReviewTask(driver, member, step, max_steps)


def _ReviewTask(
  driver: driver_lib.Driver, member: training.TrainProgram, step: int, max_steps: int
) -> None:
  """The two steps are as the task counts them."""
  task, given, update = member.task, driver.experiment.TaskOf(member.dataset), member.update
  p = given.train
  for learner, weights in zip(task.learners, update.weights, strict=True):
    owner, rule = member.key + learner.path.removeprefix(task.path), learner.optimizer
    if isinstance(rule, optimizer.Accumulator):
      if 'accum_steps' in rule.params and rule.params.accum_steps > max_steps:
        log.warning('%s.optimizer.accum_steps is above train.max_steps: no update is made.', owner)
      rule = rule.opt
    if not isinstance(rule, optimizer.CompositeOptimizer) or _ReviewComposite(
      rule, weights, owner, learner.params.learning_rate
    ):
      rates.Review(driver.engine, learner, owner, step, max_steps)
  if p.vn_std and p.vn_start_step >= max_steps:
    log.warning(
      f'train.vn_std adds no noise before train.vn_start_step, {p.vn_start_step:,}, which is past '
      'the end. Set train.vn_start_step : 0'
    )
  vn = given.vn
  if p.vn_std and p.vn_start_step < max_steps and not (vn.global_vn or vn.per_step_vn):
    log.info(
      'train.vn_std adds noise to all weights. Lingvo adds none unless vn.global_vn is set; to do '
      'as it does, set train.vn_std : 0'
    )
  if idle := update.without_gradient:
    log.warning(
      f'no loss depends on {_Some(idle)}, so training leaves them as they are. If that is meant, '
      'name them in bprop_variable_exclusion.'
    )
  _ReviewFrozen(member, given, driver.trainer.trained)


def _ReviewComposite(rule: Any, weights: Sequence[tf.Variable], owner: str, rate: float) -> bool:
  """Returns whether any weight follows the learner's rate."""
  entries, used = rule.params.optimizer_map, set(map(rule.KeyOf, weights))
  for key in (x for x in entries if x not in used and x != rule.DEFAULT):
    log.warning('%r in the optimizer_map of %s matches the start of no weight.', key, owner)
  follows = any(entries[key][1] is None for key in used)
  if rate and not follows:
    log.warning(
      '%s.learning_rate and its schedule have no effect, as optimizer_map has its own rates. Put '
      'None for a rate there.',
      owner,
    )
  return follows


def _ReviewFrozen(
  trainer: training.TrainProgram, given: Any, all_trained: Sequence[tf.Variable]
) -> None:
  trained = {v.ref() for v in all_trained}
  averaged = (v for v in trainer.step.writes if variables.SpecOf(v).kind is variables.Kind.AVERAGED)
  moving = {v.ref() for v in averaged}
  drifting = []
  for layer in trainer.task.Walk():
    own = [v for v in layer.vars.values() if isinstance(v, tf.Variable) and v.ref() in moving]
    if own and not any(v.ref() in trained for v in _WeightsAround(layer)):
      drifting.append((layer, own))
  if drifting:
    keys = _FreezeKeys(given, drifting[0][0].path.removeprefix(trainer.task.path))
    way = f'Set {trainer.key}.{keys[0]} : True' if keys else f'Give their batch norm {_FREEZE}=True'
    log.warning(
      'frozen layers go on changing through their statistics, as batch norm keeps them: '
      f'{_Some([v for _, own in drifting for v in own])}. {way} to stop that.'
    )


def _WeightsAround(layer: base_layer.BaseLayer) -> Sequence[tf.Variable]:
  """Returns a layer's weights, or if it has none those of the nearest layer around it."""
  while not layer.trainable_variables and layer.parent:
    layer = layer.parent
  return layer.trainable_variables


def _FreezeKeys(task: Any, path: str) -> list[str]:
  """Returns the overrides that freeze statistics, the likeliest for a layer's path first."""
  keys = []

  def Visit(key: str, value: Any) -> None:
    keys.extend([key] * (key.endswith(_FREEZE) and not value))

  def Words(text: str) -> Iterator[str]:
    return iter(re.findall('[a-z]+', text.lower()))

  task.Visit(Visit)
  return sorted(keys, key=lambda key: (-len({*Words(key)} & {*Words(path)}), len(key)))


def _Some(found: Sequence[tf.Variable]) -> str:
  more = f' and {len(found) - 1:,} more' if len(found) > 1 else ''
  return variables.SpecOf(found[0]).name + more
