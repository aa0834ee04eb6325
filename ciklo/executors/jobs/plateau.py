"""Acts on a metric's history between loops: stops early, and lowers plateau schedules."""

import itertools
import logging
from typing import Any

from ciklo.core.base import errors
from ciklo.core.state import variables
from ciklo.core.training import early_stop
from ciklo.core.training import schedule
from ciklo.executors import driver as driver_lib
from ciklo.executors.jobs import context as context_lib
from ciklo.executors.programs import multitask
from ciklo.executors.storage import scores

log = logging.getLogger('ciklo')


class Plateau:
  """Reads score files, whichever job wrote them, and never any past the present step."""

  def __init__(self, context: context_lib.Context, driver: driver_lib.Driver) -> None:
    train = context.experiment.task.train
    self._engine = driver.engine
    self._stop = train.early_stop.Instantiate()
    trainer = driver.trainer
    self._mix = trainer.mix if isinstance(trainer, multitask.MultiTaskProgram) else None
    self._schedules = {
      member.key + layer.path.removeprefix(member.task.path): layer
      for member in trainer.members
      for root in [member.task, *member.task.learners]
      for layer in root.Walk()
      if isinstance(layer, schedule.DevBasedSchedule)
    }
    watched = {f'{k}.metric_history': s.params.metric_history for k, s in self._schedules.items()}
    if train.early_stop.window or train.keep_best_checkpoint:
      watched['task.train.early_stop.metric_history'] = train.early_stop.metric_history
    jobs = [f'{k}_{ds.lower()}' for ds in context.experiment.datasets for k in ('eval', 'decoder')]
    self._mixing = self._mix.watched if self._mix else {}
    for owner, history in (watched | self._mixing).items():
      early_stop.MetricHistory.Validate(history, owner, jobs)
    if watched and driver.trainer.epochs_per_call > 1:
      raise errors.UserError(
        f'{min(watched)} is acted on between session calls, so num_epochs_per_session_run has to '
        'be 1.'
      )
    self._watched, self._train = watched, train
    self._folders = {
      history.jobname: scores.ScoreFolder(context.logdir.Folder(history.jobname))
      for history in (watched | self._mixing).values()
    }

  @property
  def jobs(self) -> set[str]:
    """The names of the jobs whose scores are watched."""
    return set(self._folders)

  def Review(self, eval_interval: int | None) -> None:
    """Warns of settings that defeat the watch. `eval_interval` is None if another job scores."""
    for owner, history in self._watched.items():
      if (lower := early_stop.LowerIsBetter(history.metric)) not in (None, history.minimize):
        log.warning('%s', _Backwards(owner, history, f'{"lower" if lower else "higher"} is better'))
    for owner, history in self._mixing.items():
      if early_stop.LowerIsBetter(history.metric):
        log.warning(
          f'{owner}.metric is {history.metric}, but the scheduler takes a higher score for a '
          'better one. Have it follow an accuracy or the like.'
        )
    stop, max_steps = self._stop.params, self._train.max_steps
    if stop.window and eval_interval and stop.window < eval_interval <= max_steps // 2:
      log.warning(
        f'train.early_stop.window counts steps, and {stop.window:,} is less than the '
        f'{eval_interval:,} between two scores, so the first without a gain ends training. To '
        f'allow {stop.window:,} such scores, set it to {stop.window * eval_interval}.'
      )
    if stop.window and 0 < max_steps <= max(stop.window, stop.min_steps):
      field = 'window' if stop.window >= max_steps else 'min_steps'
      log.warning('train.early_stop.%s is not below train.max_steps, so it never stops.', field)
    if not stop.window and (stop.tolerance or stop.min_steps):
      log.warning('train.early_stop never stops while its window is 0. Set that to some steps.')
    for owner, layer in self._schedules.items():
      p = layer.params
      if p.window >= max_steps > 0:
        log.warning('%s.window is not below train.max_steps, so the rate never falls.', owner)
      elif 0 < stop.window < p.window and p.metric_history == stop.metric_history:
        log.warning(
          'training stops on a plateau before the rate falls. Set train.early_stop.window above '
          f'{owner}.window, {p.window:,}.'
        )

  def Conclude(self, step: int) -> None:
    """Warns if a metric of unknown kind has gone the other way than it was expected to."""
    for owner, p in self._watched.items():
      values = [value for _, value in self._History(p, step)]
      gains = [(a - b if p.minimize else b - a) for a, b in itertools.pairwise(values)]
      unknown = early_stop.LowerIsBetter(p.metric) is None
      if unknown and len(gains) > 1 and max(itertools.accumulate(gains)) < 0:
        log.warning('%s', _Backwards(owner, p, 'no score has beaten the first'))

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
    """Brings each `DevBasedSchedule` up to date, and an adaptive scheduler of tasks."""
    if self._mix:
      self._mix.Follow(lambda p: (self._History(p, step) or [(0, 0.0)])[-1][1])
    for layer in self._schedules.values():
      names = [variables.SpecOf(v).name for v in (layer.vars.cur_factor, layer.vars.ref_step)]
      factor, ref_step = map(self._engine.Read(names).__getitem__, names)
      history = self._History(layer.params.metric_history, step)
      new = layer.Advance(history, float(factor), int(ref_step))
      self._engine.Write(dict(zip(names, new, strict=True)))
      if new[0] < factor * (1 - 1e-6):
        log.info(f'{layer.path} is {new[0]:.4g} from step {step:,} on.')

  def _History(self, p: Any, step: int) -> early_stop.History:
    return self._folders[p.jobname].History(p.metric, step)


def _Backwards(owner: str, p: Any, evidence: str) -> str:
  return (
    f'the {"lowest" if p.minimize else "highest"} {p.metric} of {p.jobname} counts as the best, '
    f'but {evidence}. To turn that round, set {owner}.minimize : {not p.minimize}'
  )
