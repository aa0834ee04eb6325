"""One process's share of a sweep: it takes trials in turn, and follows the trainer of each.

A decision depends on the scores up to a step, never on when they were seen. So a trial that is
taken up again is followed from its first score, and comes to the same end.
"""

import contextlib
import logging
import math
import shutil
import subprocess
import time
from typing import BinaryIO

from ciklo.core.base import errors
from ciklo.tools.sweep import children
from ciklo.tools.sweep import folder as folder_lib
from ciklo.tools.sweep import plan as plan_lib
from ciklo.tools.sweep import ranges as ranges_lib
from ciklo.tools.sweep import study as study_lib
from ciklo.tools.sweep import table
from ciklo.tools.sweep import watching

log = logging.getLogger('ciklo')

End = study_lib.End
Trial = study_lib.Trial
_POLL_SECONDS = 0.2
_LINE_SECONDS = 30.0
# What has killed a trainer may be on its way to the sweep too, and is then no fault of the trial.
_GRACE_SECONDS = 1.0
_STOPPED = (errors.Interrupted.status, 130, *(-x for x in children.STOP_SIGNALS))


class Member(contextlib.AbstractContextManager):
  """Begins a sweep or joins it."""

  def __init__(self, folder: folder_lib.Folder, plan: plan_lib.Plan) -> None:
    self._folder, self._plan = folder, plan
    self._warned: set[str] = set()
    self._particular: set[str] = set()  # Refusals that are known to be for a trial's values.
    with study_lib.Locked(folder):
      if not self._GoesOn():
        folder.SetPlan(plan)
      self._study = study_lib.Study(folder, plan)
      self._membership = folder.Member()

  def __exit__(self, *unused: object) -> None:
    self._membership.close()

  def Run(self, total: int) -> list[Trial]:
    """Returns all trials once the sweep has `total`, and each has ended in whichever process."""
    waiting = False
    while True:
      with study_lib.Locked(self._folder):
        taken, trials = self._Take(total), self._study.Trials()
      if taken:
        with taken[1]:
          self._Finish(taken[0])
      elif not any(x.end.state == study_lib.RUNNING for x in trials):
        break
      else:
        if not waiting:
          log.info('Waiting for the trials of other processes.')
        time.sleep(_POLL_SECONDS)
      waiting = not taken
    if len(trials) < total:
      log.info(f'All values of the ranges have been tried, in {len(trials):,} trials.')
    return trials

  def _GoesOn(self) -> bool:
    """Whether the folder has this sweep. One without a score gives way, so that a fix is easy."""
    if not (old := self._folder.Plan()):
      if self._folder.journal.exists():
        raise errors.UserError(f'{self._folder.path} has lost its sweep.json. Restore that file.')
      return False
    trials = study_lib.Study(self._folder, old).Trials()
    if not trials and self._folder.Run(0).parent.exists():
      raise errors.UserError(f'{self._folder.journal} has lost its trials. Restore that file.')
    conflicts, drift = plan_lib.Conflicts(old, self._plan), plan_lib.Drift(old, self._plan)
    sound = [x for x in trials if x.end.state != study_lib.FAILED]
    in_use = any(x.curve for x in sound) or self._folder.HasMembers()
    if not in_use and (conflicts or drift or not sound):
      cause = '; '.join(filter(None, [conflicts, drift])) or 'no trial has gone well'
      target = self._folder.Outdate(len(trials))
      log.warning('the sweep begins anew, as %s. Its earlier trials are in %s.', cause, target)
      return False
    if conflicts:
      raise errors.UserError(
        f'{self._folder.path} holds another sweep: {conflicts}. Go on as it began, or use a new '
        '--logdir.'
      )
    if drift:
      log.warning('since the sweep began, %s.', drift)
    return True

  def _Take(self, total: int) -> tuple[Trial, BinaryIO] | None:
    """Returns a trial that a dead process has left, or else a new one, with its owner's lock."""
    trials = self._study.Trials()
    for trial in (x for x in trials if x.end.state == study_lib.RUNNING):
      if lock := self._folder.Own(trial.number):
        return trial, lock
    new = self._study.Add() if len(trials) < total else None
    return (new, lock) if new and (lock := self._folder.Own(new.number)) else None

  def _Finish(self, trial: Trial) -> None:
    logdir, output = self._folder.Run(trial.number), self._folder.Output(trial.number)
    values = ranges_lib.Overrides(trial.values) or "the experiment's own values"
    verb = 'goes on with' if logdir.exists() else 'starts with'
    log.info('%s', table.Printable(f'Trial {trial.number} {verb} {values}'))
    with self._folder.Training(trial.number) as lock:
      start = watching.Start(logdir, output)
      end = self._Follow(trial, start, lock.fileno())
    with study_lib.Locked(self._folder):
      self._study.Conclude(trial.number, end)
    outcome = end.reason or f'{self._plan.score} {end.score:.6g} at step {end.step:,}'
    log.info('%s', table.Printable(f'Trial {trial.number} {end.state}: {outcome}'))

  def _Follow(self, trial: Trial, start: watching.Start, lock: int) -> End:
    curve: dict[int, float] = {}
    if end := self._Judge(trial, start, curve):
      return end
    said = time.monotonic()
    with self._Trainer(trial.values, start, lock) as trainer:
      while not (end := self._Judge(trial, start, curve)) and _Lives(trainer):
        if curve and time.monotonic() - said > _LINE_SECONDS:
          said, step = time.monotonic(), max(curve)
          log.info(f'Trial {trial.number} has {curve[step]:.6g} at step {step:,}')
    for warning in start.Warnings():
      if warning not in self._warned:
        self._warned.add(warning)
        log.warning('trial %d: %s', trial.number, table.Printable(warning))
    if end := end or self._Judge(trial, start, curve):
      return end
    if trainer.returncode:
      return self._Failure(trial, start, trainer.returncode, lock)
    # Steps past a checkpoint may have been scored again since they were seen.
    scores = [(step, x.get(self._plan.score)) for step, x in start.Scores(self._plan.job)]
    final = {step: x for step, x in scores if x is not None and math.isfinite(x)}
    if not final:
      return self._Unscored(f'its run has no scores of {self._plan.job}')
    best = min(final, key=lambda step: self._plan.Cost(final[step]))
    step = best if self._plan.take == 'best' else max(final)
    return End(study_lib.FINISHED, step, final[step])

  def _Trainer(
    self, values: ranges_lib.Values, start: watching.Start, lock: int
  ) -> contextlib.AbstractContextManager[subprocess.Popen]:
    plan = self._plan
    own = [f'--model={plan.model}', f'--logdir={start.logdir}']
    own += [f'--model_params_override={ranges_lib.Overrides(values)}'] * bool(values)
    return children.Trainer([*plan.overrides, *own, *plan.flags], start.output, lock)

  def _Judge(self, trial: Trial, start: watching.Start, curve: dict[int, float]) -> End | None:
    """Adds the new scores to `curve`, up to the first that ends the trial."""
    name = self._plan.score
    for step, scores in start.Scores(self._plan.job, max(curve, default=-1)):
      if name not in scores:
        return self._Unscored(f'{self._plan.job} reports {", ".join(scores)}', scores)
      if not math.isfinite(scores[name]):
        return End(study_lib.FAILED, reason=f'{name} is {scores[name]} at step {step:,}.', status=1)
      curve[step] = scores[name]
      with study_lib.Locked(self._folder):
        if trial.curve.get(step) != curve[step]:
          self._study.Report(trial.number, step, curve[step])
        poor = trial.values and self._study.IsPoor(curve)  # The baseline is there to be compared.
      if poor and step < start.MaxSteps():
        return End(study_lib.PRUNED, step, curve[step])
    return None

  def _Unscored(self, cause: str, known: dict[str, float] | None = None) -> End:
    """The objective is missing. That is the trial's own fault only if another has had it."""
    message = f'--objective is {self._plan.objective}, but {cause}.'
    message += errors.Suggest(self._plan.score, known or [], f'{self._plan.job}:')
    if not self._Scored():
      raise errors.UserError(table.Printable(message))
    return End(study_lib.FAILED, reason=message, status=errors.UserError.status)

  def _Failure(self, trial: Trial, start: watching.Start, status: int, lock: int) -> End:
    """Returns the end of a trial whose trainer has failed, unless any trial's would."""
    if status in _STOPPED:
      raise KeyboardInterrupt
    if status < 0:
      time.sleep(_GRACE_SECONDS)
    reason = _Reason(start, status)
    if status > 0 and not start.HasBegun() and reason not in self._particular:
      # If values that have worked are refused alike, it is for a flag, the data or the machine.
      scored = self._Scored()
      known = scored[-1].values if scored else {}
      if not (trial.values or scored) or self._Refusal(trial.number, known, lock) == reason:
        which = 'no trial can' if trial.values else 'the baseline cannot'
        message = f'{which} start: {reason} (from {start.output})'
        raise children.Error(status, table.Printable(message))
      self._particular.add(reason)
    return End(study_lib.FAILED, reason=reason, status=max(status, 1))

  def _Refusal(self, number: int, values: ranges_lib.Values, lock: int) -> str | None:
    """Starts a trainer in a scratch folder, only to return why it does not begin, if so."""
    scratch = self._folder.Scratch(number)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
      start = watching.Start(scratch / 'run', scratch / 'output.txt')
      with self._Trainer(values, start, lock) as trainer:
        while _Lives(trainer) and not start.HasBegun():
          pass
        trainer.kill()
      if trainer.returncode in _STOPPED:
        raise KeyboardInterrupt
      return None if start.HasBegun() else _Reason(start, trainer.returncode)
    finally:
      shutil.rmtree(scratch, ignore_errors=True)

  def _Scored(self) -> list[Trial]:
    with study_lib.Locked(self._folder):
      return [x for x in self._study.Trials() if x.curve]


def _Lives(trainer: subprocess.Popen) -> bool:
  """Waits a moment for a trainer's end, and returns whether it has not come."""
  with contextlib.suppress(subprocess.TimeoutExpired):
    trainer.wait(_POLL_SECONDS)
  return trainer.returncode is None


def _Reason(start: watching.Start, status: int) -> str:
  return (status > 0 and start.Complaint()) or f'{children.DescribeStatus(status)}.'
