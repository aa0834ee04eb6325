"""Acts on a metric's history between loops: stops early, and lowers plateau schedules."""

import logging
from typing import Any

from ciklo.core import early_stop
from ciklo.core import errors
from ciklo.core import schedule
from ciklo.core.state import variables
from ciklo.executors import driver as driver_lib
from ciklo.executors.jobs import context as context_lib
from ciklo.executors.storage import scores

log = logging.getLogger('ciklo')


class Plateau:
  """Reads score files, whichever job wrote them, and never any past the present step."""

  def __init__(self, context: context_lib.Context, driver: driver_lib.Driver) -> None:
    train = context.experiment.task.train
    self._state = driver.runtime.state
    self._stop = train.early_stop.Instantiate()
    self._schedules = [
      layer
      for root in [driver.trainer.task, *driver.trainer.task.learners]
      for layer in root.Walk()
      if isinstance(layer, schedule.DevBasedSchedule)
    ]
    watched = {f'{s.path}.metric_history': s.params.metric_history for s in self._schedules}
    if train.early_stop.window or train.keep_best_checkpoint:
      watched['task.train.early_stop.metric_history'] = train.early_stop.metric_history
    jobs = [f'{k}_{ds.lower()}' for ds in context.experiment.datasets for k in ('eval', 'decoder')]
    for owner, history in watched.items():
      early_stop.MetricHistory.Validate(history, owner, jobs)
    if watched and driver.trainer.epochs_per_call > 1:
      raise errors.UserError(
        f'{min(watched)} is acted on between session calls, so num_epochs_per_session_run has to '
        'be 1.'
      )
    self._folders = {
      history.jobname: scores.ScoreFolder(context.logdir.Folder(history.jobname))
      for history in watched.values()
    }

  @property
  def jobs(self) -> set[str]:
    """The names of the jobs whose scores are watched."""
    return set(self._folders)

  def ShouldStop(self, step: int) -> bool:
    """Whether the watched metric has stopped improving."""
    p = self._stop.params
    best = self._stop.PlateauSince(self._History(p.metric_history, step)) if p.window else None
    if best is not None:
      log.info(
        f'Stopping early at step {step:,}: {p.metric_history.metric} of '
        f'{p.metric_history.jobname} has not improved since step {best:,}.'
      )
    return best is not None

  def MoveSchedules(self, step: int) -> None:
    """Brings each `DevBasedSchedule` up to date."""
    for layer in self._schedules:
      names = [variables.SpecOf(v).name for v in (layer.vars.cur_factor, layer.vars.ref_step)]
      factor, ref_step = map(self._state.Read(names).__getitem__, names)
      history = self._History(layer.params.metric_history, step)
      new = layer.Advance(history, float(factor), int(ref_step))
      self._state.Write(dict(zip(names, new, strict=True)))
      if new[0] < factor * (1 - 1e-6):
        log.info(f'{layer.path} is {new[0]:.4g} from step {step:,} on.')

  def _History(self, p: Any, step: int) -> early_stop.History:
    return self._folders[p.jobname].History(p.metric, step)
