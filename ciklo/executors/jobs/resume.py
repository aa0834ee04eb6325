"""Gives a trainer its first state: from its own checkpoints, another run's, or none."""

from collections.abc import Mapping
import logging
from typing import Any

from ciklo.core.base import errors
from ciklo.core.state import variables
from ciklo.executors import driver as driver_lib
from ciklo.executors.programs import training
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import frozen
from ciklo.executors.storage import logdir as logdir_lib
from ciklo.executors.storage import metrics
from ciklo.executors.storage import outdated
from ciklo.executors.storage import provenance
from ciklo.executors.storage import scores
from ciklo.executors.storage import warm_start

log = logging.getLogger('ciklo')


def Start(driver: driver_lib.Driver, folder: checkpoints.Folder) -> int | None:
  """Loads the newest whole checkpoint and returns its step, or starts afresh and returns None."""
  by_name = driver.engine.store.by_name
  damaged: list[checkpoints.DamagedError] = []
  for step in reversed(folder.Steps()):
    prefix, shared = folder.Prefix(step), None
    try:
      shared = frozen.Of(prefix)
      driver.Load(checkpoints.Fit(checkpoints.Open(prefix), by_name, prefix))
    except checkpoints.DamagedError as error:
      if shared and shared in str(error):  # Earlier checkpoints need the same files.
        raise errors.UserError(
          f'{error}. It has the frozen weights of {prefix}; put a whole copy in its place.'
        ) from None
      damaged.append(error)
      continue
    for cause in damaged:
      log.warning('%s; falling back to %s.', cause, prefix)
    log.info(f'Resuming from {prefix}, at step {step:,}.')
    return step
  if damaged:
    raise errors.UserError(
      f'{damaged[0]}, and no earlier one is whole. To start afresh, use a new --logdir.'
    )
  if rules := driver.experiment.WarmStartRules():
    values = warm_start.Open(rules, by_name)
    for member in driver.trainer.members:
      own = provenance.OfVocabularies(member.source.generator)
      if not member.owner or _Warm(member, values):
        warm_start.CompareVocabularies(rules, folder.path.rpartition('/')[0], own)
    driver.Load(values)
  return None


def _Warm(member: training.TrainProgram, values: Mapping[str, Any]) -> bool:
  """Whether one of several tasks starts from weights over ids."""
  return any(
    'vocab' in x.axes and x.name in values for x in map(variables.SpecOf, member.task.variables)
  )


def DropLaterResults(logdir: logdir_lib.LogDir, step: int | None) -> None:
  """Moves away the scores and the best checkpoint of steps that will now turn out otherwise."""
  reason = (
    'is of an earlier run, which has no checkpoint left'
    if step is None
    else f'is of other params or data than training goes on with from step {step:,}'
  )
  for name in [*logdir.ScoreFolders(), 'best']:
    folder = scores.ScoreFolder(logdir.Folder(name))
    outdated.Move(
      logdir.path, name, [x for x in folder.Steps() if step is None or x > step], reason
    )
    if name != 'best':
      metrics.Mirror(folder, {})
