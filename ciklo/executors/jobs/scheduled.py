"""Chooses the eval and decode programs that an executor runs between its loops."""

import logging
from typing import Any

from ciklo.core.base import errors
from ciklo.core.task import experiment as experiment_lib
from ciklo.executors import driver as driver_lib
from ciklo.executors.programs import scoring

log = logging.getLogger('ciklo')


def Scorers(driver: driver_lib.Driver) -> list[scoring.ScoringProgram]:
  """Returns the schedule's, but for those on optional data that cannot be read."""
  found, lacking = [], set()
  for p in (x for x in driver.experiment.schedule.eval_programs if x.dataset_name not in lacking):
    try:
      if _IsOptional(driver.experiment, p):
        driver.CheckData(p.dataset_name)
    except errors.UserError as error:
      lacking.add(p.dataset_name)
      log.warning("'%s' is not scored: %s", p.dataset_name, error)
    else:
      found.append(driver.Scorer(p.cls, p.dataset_name))
  return found


def _IsOptional(experiment: experiment_lib.Experiment, program: Any) -> bool:
  """Lingvo reads a data set only if asked to, so its experiments inherit some that nobody has."""
  name, sets = program.dataset_name, experiment.datasets
  dev = f'Dev_{experiment.OwnerOf(name)}'.removesuffix('_')
  unasked = not experiment.chose_schedule and name != dev and dev in sets
  return unasked and name in sets and sets[name].cls.IS_LINGVOS
