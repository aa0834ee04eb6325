"""The job that trains: the roles `executor`, `executor_tpu`, `trainer` and `trainer_client`."""

import collections
import contextlib
import logging
import time

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.model import model_analysis
from ciklo.executors import driver as driver_lib
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.inputs import source
from ciklo.executors.jobs import context as context_lib
from ciklo.executors.jobs import curves
from ciklo.executors.jobs import mixture
from ciklo.executors.jobs import plateau
from ciklo.executors.jobs import profiling
from ciklo.executors.jobs import progress
from ciklo.executors.jobs import recorder
from ciklo.executors.jobs import resume
from ciklo.executors.jobs import roles
from ciklo.executors.jobs import scheduled
from ciklo.executors.jobs import settings
from ciklo.executors.jobs import throughput
from ciklo.executors.jobs import verdict
from ciklo.executors.programs import base
from ciklo.executors.programs import multitask
from ciklo.executors.programs import occupancy
from ciklo.executors.programs import training
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import claim as claim_lib
from ciklo.executors.storage import events
from ciklo.executors.storage import frozen
from ciklo.executors.storage import logdir as logdir_lib
from ciklo.executors.storage import saver

log = logging.getLogger('ciklo')

# How often the scores of a separate evaler are looked for.
_POLL_SECONDS = 1.0
# How often the log directory is told where the time has gone.
_NOTE_SECONDS = 30.0
# All params but those that only say how long to train and when to save.
_STEERING_KEYS = r'(?!task\.train\.(max_steps|save_|async_))'


def Run(context: context_lib.Context, role: roles.Role, monitor: monitor_lib.Monitor) -> None:
  """Trains to `max_steps` from wherever the log directory stands."""
  context.logdir.Create()
  claim = claim_lib.Claim(context.logdir.control)
  monitor.on_abandon.append(claim.Release)
  with claim:
    context.logdir.opening.UnbindVocabulary()
    with context.Driver(role, monitor) as driver, driver.Explained():
      _Training(context, role, driver, claim).Run()


class _Training:
  """Between device calls it writes summaries, saves, evaluates and decides, in that order."""

  def __init__(
    self,
    context: context_lib.Context,
    role: roles.Role,
    driver: driver_lib.Driver,
    claim: claim_lib.Claim,
  ) -> None:
    self._logdir, self._driver, self._monitor = context.logdir, driver, driver.monitor
    self._trainer, self._p = driver.trainer, context.experiment.task.train
    self._max_steps = int(self._p.max_steps)
    executions = int(context.experiment.schedule.train_executions_per_eval)
    self._eval_interval = self._trainer.steps_per_run * executions

    # The side jobs of this process take their data sets off the schedule.
    taken = {other.folder for other in context.roles if other.dataset and not other.once}
    own = scheduled.Scorers(driver) if role.kind is roles.Kind.EXECUTOR else []
    scorers = {scorer.name: scorer for scorer in own if scorer.name not in taken}
    if fused := self._trainer.decoder:
      scorers[fused.name] = fused
    self._recorders = {name: recorder.Recorder(context, scorer) for name, scorer in scorers.items()}
    for program in [*self._trainer.members, *scorers.values()]:
      program.source.Size()  # Missing data is reported now, not at the first evaluation.
    self._plateau = plateau.Plateau(context, driver)
    self._next_poll = 0.0
    self._profiler = profiling.Profiler(
      context.profile, self._logdir.train, driver.engine.Profiling
    )
    self._input_watch = progress.InputWatch(self._monitor, self._trainer.dataset)

    folder = checkpoints.Folder(
      self._logdir.train, int(self._p.save_max_to_keep), self._p.save_keep_checkpoint_every_n_hours
    )
    self._claim = claim
    home, mark = self._logdir.Folder(frozen.FOLDER), self._logdir.AllowFrozenWeights
    self._frozen = frozen.Keeper(driver.engine, self._trainer.frozen, home, mark)
    self._saver = saver.Saver(folder, self._frozen, self._monitor, self._BeforeSave, self._Tidy)
    self._Announce(context)
    resumed = self._saver.last_step = resume.Start(driver, folder)
    self._step = self._first_step = resumed or 0
    other_data = self._trainer.Bind(folder.Prefix(self._step))
    settings.Review(driver, self._step)
    if self._step < self._max_steps:
      mixture.Log(self._trainer)
      self._plateau.Review(self._eval_interval if self._plateau.jobs <= scorers.keys() else None)
      self._ReviewScoring()
    self._Compile()
    self._Begin(context, folder, other_data)
    self._track, self._meter = context.track, None
    if self._step < self._max_steps:
      self._meter = throughput.Meter(driver.engine, self._trainer, context.peak_tflops)
    self._verdict = verdict.Verdict(driver, self._step)
    self._earlier_seconds, self._next_note = collections.Counter(self._logdir.Seconds()), 0.0

  def _Begin(
    self, context: context_lib.Context, folder: checkpoints.Folder, other_data: bool
  ) -> None:
    """Makes the directory this start's. One that is refused before has changed none of its run."""
    resumed = self._saver.last_step
    context.Begin([*self._trainer.members, *(one.program for one in self._recorders.values())])
    self._logdir.opening.ReportVocabulary()
    if resumed is not None:
      folder.Adopt(resumed)
      self._frozen.Adopt(folder.Prefix(resumed))
    folder.ClearLeftovers()
    self._Tidy()
    for name in (self._logdir.control, self._logdir.train, f'{self._logdir.train}/figures'):
      files.ClearTemporaries(name)
    # A run that only repeats its steps since the checkpoint would come to the same results.
    own = context.experiment.params.ToText()
    changed = logdir_lib.ShortDiff(self._logdir.StoredParams() or own, own, _STEERING_KEYS)
    if resumed is None or other_data or changed:
      resume.DropLaterResults(self._logdir, resumed)
    for one in self._recorders.values():
      one.DropOtherData()
      one.DropOtherWeights(self._step, one.program.Weights())
    analysis = model_analysis.Table(self._trainer.task, self._trainer.trained)
    self._logdir.RecordParams(context.experiment, analysis, self._step)
    self._logdir.SetFinished(None)
    if self._step < self._max_steps or resumed is None:
      self._logdir.SetEngine(self._driver.engine.name)
    if self._step < self._max_steps:
      progress.LogLoops(call for program in self._Programs() for call in program.Loops())

  def Run(self) -> None:
    losses = [x.prefix + x.task.learners[0].loss_name for x in self._trainer.members]
    loss_name = losses if losses[1:] else losses[0]
    with contextlib.ExitStack() as stack:
      self._curves = curves.Curves(
        self._driver, self._logdir.train, self._step, self._meter, self._track
      )
      self._progress = progress.Progress(self._step, self._max_steps, loss_name, self._meter)
      stack.callback(self._profiler.Close)
      stack.callback(self._curves.Close)
      stack.callback(self._progress.Close)
      for one in self._recorders.values():
        stack.callback(one.Close)
      self._monitor.has_work_to_save = True
      try:
        early = self._Loop()
        self._saver.Save(self._step, wait=True)
      except errors.Interrupted:
        self._saver.Save(self._step, wait=True)
        self._progress.Close()
        self._NoteTime()
        log.info('%s', self._monitor.Report())
        raise errors.Interrupted(
          f'Stopped and saved at step {self._step:,}. The same command continues.'
        ) from None
      except Exception:
        self._SaveAfterFailure()
        raise
    self._NoteTime()
    self._logdir.SetFinished(logdir_lib.Finish(self._step, early))
    self._verdict.RequireSoundState(self._step)
    for name, one in self._recorders.items():
      if self._step in one.folder.Steps():
        verdict.RequireFiniteLoss(name, self._step, one.folder.Read(self._step))
    self._plateau.Conclude(self._step)
    self._Conclude()

  def _Loop(self) -> bool:
    """Returns whether training has stopped ahead of `max_steps`."""
    resumed = True
    while True:
      last = self._step >= self._max_steps
      if last and (futile := self._verdict.Futility()):
        self._trainer.settled = False  # Saved, these steps would count as done on the next start.
        raise errors.CikloError(futile)
      if last or self._SaveIsDue():
        self._saver.Save(self._step, wait=not self._p.async_checkpointing)
      self._saver.RaiseIfFailed()
      scored = last or (self._step > 0 and self._step % self._eval_interval == 0)
      self._Evaluate(scored, only_missing=resumed)
      if last:
        return False
      if self._Decide(scored or resumed or self._AtFusedEnd()):
        return True
      self._monitor.RaiseIfStopped()
      if time.monotonic() >= self._next_note:
        self._NoteTime()
      self._Advance()
      resumed = False

  def _Advance(self) -> None:
    intervals = [self._trainer.steps_per_run, int(self._p.save_interval_steps or 0)]
    ends = [driver_lib.NextMultiple(self._step, interval) for interval in intervals if interval]
    limit = self._profiler.Limit(self._step, min(self._max_steps, *ends))
    self._profiler.Before(self._step)
    with self._input_watch.Timing():
      loops = self._trainer.Advance(self._step, limit)
    self._step = loops[-1].step
    self._profiler.After(self._step)
    self._curves.Add(loops)
    self._verdict.Add(loops)
    self._progress.Trained(self._step, sum((x.means for x in loops[1:]), loops[0].means), loops)
    for loop in loops:
      if loop.decoded and self._trainer.decoder:
        self._Record(self._recorders[self._trainer.decoder.name], loop.step, loop)

  def _NoteTime(self) -> None:
    if self._step == self._first_step:  # A start that trains nothing changes nothing.
      return
    self._next_note = time.monotonic() + _NOTE_SECONDS
    self._logdir.SetSeconds(
      dict(self._earlier_seconds + collections.Counter(self._monitor.Seconds()))
    )

  def _SaveIsDue(self) -> bool:
    steps = self._p.save_interval_steps
    if steps and self._step and self._step % steps == 0:
      return True
    waited = time.monotonic() - self._saver.last_time
    return bool(self._step) and waited >= self._p.save_interval_seconds and not self._saver.busy

  def _AtFusedEnd(self) -> bool:
    return bool(self._trainer.decoder and self._step) and not self._step % self._trainer.epoch_steps

  def _Evaluate(self, due: bool, only_missing: bool) -> None:
    """Runs the scoring programs; after a restart, those that had not finished with this step."""
    for one in self._recorders.values():
      fused = one.program is self._trainer.decoder
      wanted = only_missing and (due or self._AtFusedEnd()) if fused else due
      done = only_missing and one.folder.IsCurrent(self._step)
      if wanted and not done and self._step >= one.program.first_step:
        self._Record(one, self._step)

  def _Record(
    self, one: recorder.Recorder, step: int, loop: training.Trained | None = None
  ) -> None:
    values = one.Record(step, lambda: self._frozen.Store, loop.decoded if loop else None)
    self._progress.Scored(one.program.name, step, values)

  def _Decide(self, has_news: bool) -> bool:
    """Acts on the scores so far, and returns whether to stop."""
    follows_others = not self._plateau.jobs <= self._recorders.keys()
    if not (has_news or (follows_others and time.monotonic() >= self._next_poll)):
      return False
    self._next_poll = time.monotonic() + _POLL_SECONDS
    if self._plateau.ShouldStop(self._step):
      return True
    self._plateau.MoveSchedules(self._step)
    return False

  def _BeforeSave(self) -> None:
    """Runs in the saver's thread. A resumed run writes no point from before its checkpoint."""
    self._claim.Check()
    for flush in [self._curves.Flush, *(one.Flush for one in self._recorders.values())]:
      with contextlib.suppress(errors.CikloError):  # The job's thread raises it, after this save.
        flush()

  def _Tidy(self) -> None:
    self._frozen.Tidy(frozen.CheckpointFolders(self._logdir.path))

  def _SaveAfterFailure(self) -> None:
    """Keeps the steps before a failure that left the state alone, such as one of the input."""
    try:
      if self._trainer.settled and self._step:
        self._saver.Save(self._step, wait=False)
      self._saver.Wait()
    except Exception:  # The first error is the one to report.
      log.debug('The last save failed.', exc_info=True)

  def _Programs(self) -> list[base.Program | multitask.Trainer]:
    scorers = [one.program for one in self._recorders.values()]
    return [self._trainer, *(x for x in scorers if x is not self._trainer.decoder)]

  def _Compile(self) -> None:
    """Compiles every program, so that none fails after hours of training."""
    # A graph that grows between calls is analysed anew, so all calls are built first.
    with self._monitor.In(monitor_lib.Phase.COMPILE):
      all_calls = [call for program in self._Programs() for call in program.Calls()]
    for call in all_calls if self._step < self._max_steps else []:
      call.Compile()

  def _ReviewScoring(self) -> None:
    for name, one in self._recorders.items():
      if one.program.first_step > self._max_steps:
        field = f'eval.start_{name.partition("_")[0]}_after'
        log.warning('%s never runs, as %s is past train.max_steps.', name, field)

  def _Announce(self, context: context_lib.Context) -> None:
    task = self._trainer.task
    shares = model_analysis.Shares(task, self._trainer.trained)
    sizes = {x.batch_size * self._driver.engine.num_replicas for x in self._trainer.buckets}
    batch = f'{min(sizes):,}' + f' to {max(sizes):,}' * (len(sizes) > 1)
    log.info(
      f'{context.experiment.key}: {model_analysis.NumParameters(task):,} parameters{shares}, '
      f'global batch {batch}, on {self._driver.engine.Describe()}.'
    )
    for member in self._trainer.members:
      if isinstance(member.source, source.Bucketed):
        log.info('%s', member.source.Describe())
    if isinstance(self._trainer, multitask.MultiTaskProgram):
      why = self._trainer.obstacle
      log.info(
        '%s',
        f'Each device call trains one task, as {why}.' if why else 'One loop trains all tasks.',
      )
    occupancy.Report(self._driver.engine, self._trainer)
    own = {role.folder for role in context.roles} | self._recorders.keys()
    for job in sorted(self._plateau.jobs - own):
      log.info('The scores of %s are watched; they have to come from a job of its own.', job)

  def _Conclude(self) -> None:
    lines = [f'Finished at step {self._step:,}. Checkpoints are in {self._logdir.train}']
    for name, one in self._recorders.items():
      if self._step in one.folder.Steps():
        lines.append(progress.DescribeScores(name, self._step, one.folder.Read(self._step)))
    if kept := checkpoints.Folder(self._logdir.best).Steps():
      lines.append(f'The best checkpoint, of step {kept[-1]:,}, is in {self._logdir.best}')
    elif self._p.keep_best_checkpoint:
      job = self._p.early_stop.metric_history.jobname
      lines.append(f'{self._logdir.best} stays empty until a job has scored {job}')
    lines += events.FigurePointer(self._logdir.train)
    lines += [line for one in self._recorders.values() for line in one.Pointers()]
    mixture.Log(self._trainer)
    log.info('%s', self._monitor.Report())
    print('\n'.join(lines), flush=True)
