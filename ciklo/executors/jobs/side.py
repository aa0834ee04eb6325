"""The jobs that follow a trainer: evalers, decoders and the controller."""

import contextlib
import functools
import logging
from typing import Any

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.model import model_analysis
from ciklo.core.state import variables
from ciklo.core.task import program
from ciklo.executors import driver as driver_lib
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.jobs import context as context_lib
from ciklo.executors.jobs import progress
from ciklo.executors.jobs import recorder
from ciklo.executors.jobs import roles
from ciklo.executors.jobs import trainer_watch
from ciklo.executors.jobs import verdict
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import frozen
from ciklo.executors.storage import logdir
from ciklo.executors.storage import provenance

log = logging.getLogger('ciklo')

_POLL_SECONDS = 0.5
_ONLY_FOR_TRAINING = (variables.Kind.TRAINER, variables.Kind.PER_REPLICA)


def Score(context: context_lib.Context, role: roles.Role, monitor: monitor_lib.Monitor) -> None:
  """Scores one checkpoint, or each one until the trainer has finished."""
  if not checkpoints.Folder(context.logdir.train).Steps():
    context.logdir.Create()  # It tells the trainer that a vocabulary there is a job's.
  with context.Driver(role, monitor) as driver:
    job = _Scoring(context, role, driver)
    with contextlib.ExitStack() as stack:
      stack.callback(job.recorder.Close)
      job.Once() if role.once else job.Follow()
  for line in job.recorder.Pointers():
    print(line, flush=True)
  if job.last is not None:
    verdict.RequireFiniteLoss(role.folder, job.last, job.recorder.folder.Read(job.last))
  if not context.trains:
    log.info('%s', monitor.Report())


def Control(context: context_lib.Context, role: roles.Role, monitor: monitor_lib.Monitor) -> None:
  """Describes a new run in `control/`, and ends with the trainer, which does its own saving."""
  if context.logdir.StoredParams() is None:
    with context.Driver(role, monitor) as driver:
      analysis = model_analysis.Table(driver.trainer.task, driver.trainer.trained)
    context.logdir.opening.Begin()
    context.logdir.Create()
    if context.logdir.StoredParams() is None:
      context.logdir.RecordParams(context.experiment, analysis, 0)
  log.info('%s: following the trainer of %s.', role.text, context.logdir.path)
  watch = trainer_watch.TrainerWatch(context)
  while True:
    watch.Look()
    if (step := watch.LastStep()) is not None:
      log.info(f'{role.text}: training has finished at step {step:,}.')
      return
    watch.RaiseIfDead()
    monitor.Sleep(_POLL_SECONDS)


class _Scoring:
  def __init__(
    self, context: context_lib.Context, role: roles.Role, driver: driver_lib.Driver
  ) -> None:
    self._context, self._role, self._driver = context, role, driver
    kind = program.EvalProgram if role.kind is roles.Kind.EVALER else program.DecodeProgram
    self._program = driver.Scorer(kind, role.dataset)
    self._program.source.Size()  # Missing data is reported now, not at the first checkpoint.
    for call in self._program.Calls():
      call.Compile()
    self.recorder = recorder.Recorder(context, self._program)
    self._checkpoints = checkpoints.Folder(context.logdir.train)
    self._watch = trainer_watch.TrainerWatch(context)
    self._sleep = functools.partial(driver.monitor.Sleep, _POLL_SECONDS)
    self._compared = self._begun = False
    self._frozen: dict[str, Any] = {}  # Where the frozen weights on the devices were read from.
    self.last: int | None = None  # The step that the job was there to score in the end.

  def Follow(self) -> None:
    """Scores every checkpoint that has no score yet, the oldest first."""
    log.info(
      f'{self._role.text}: following {self._checkpoints.path} on {self._driver.engine.Describe()}.'
    )
    unreadable: dict[int, Any] = {}
    self._CheckScored()
    while True:
      self._watch.Look()  # First, so that a finished trainer's last checkpoint is listed below.
      done = set(self.recorder.folder.Steps())
      pending = [
        step
        for step in self._checkpoints.Steps()
        if step not in done and step >= self._program.first_step
        if step not in unreadable or unreadable[step] != self._Stamp(step)
      ]
      for step in pending:
        stamp = self._Stamp(step)
        try:
          self._ScoreStep(step)
        except checkpoints.DamagedError as error:
          unreadable[step] = stamp
          if stamp is not None and stamp == self._Stamp(step):  # Else it was deleted or replaced.
            log.warning('%s: %s; going on without it.', self._role.text, error)
      self.recorder.RestoreCurves()
      if not pending:
        if (last := self._watch.LastStep()) is not None:
          if last not in done and last >= self._program.first_step:
            raise errors.CikloError(
              f'the last checkpoint, {self._checkpoints.Prefix(last)}, is damaged or gone.'
            )
          self._CompareParams()
          self.last = last if last in done else None
          return
        self._watch.RaiseIfDead()
        self._sleep()

  def Once(self) -> None:
    """Scores the named checkpoint or the newest. Beside a trainer role, that is its last."""
    wanted = self._role.step
    while True:
      self._watch.Look()
      steps = self._checkpoints.Steps()
      awaits_end = wanted is None and self._context.trains and self._watch.LastStep() is None
      if not awaits_end and (wanted in steps if wanted is not None else steps):
        try:
          self._ScoreStep(steps[-1] if wanted is None else wanted)
          return self.recorder.RestoreCurves()
        except checkpoints.DamagedError:
          if self._checkpoints.Steps() == steps:
            raise
          continue
      passed = wanted is not None and steps and steps[-1] > wanted
      if not awaits_end and (passed or not self._watch.expected):
        listed = ', '.join(map(str, steps[-10:]))
        raise errors.UserError(
          f'{self._checkpoints.path} has no checkpoint'
          + (f' of step {wanted}; its latest are of the steps {listed}.' if steps else '.')
        )
      self._sleep()

  def _CheckScored(self) -> None:
    """Has those checkpoints scored again whose scores are of other data or other weights."""
    scored = set(self.recorder.folder.Steps())
    for step in reversed([step for step in self._checkpoints.Steps() if step in scored]):
      with contextlib.suppress(checkpoints.DamagedError):
        self._Load(step)
        self._Begin()
        if not self.recorder.DropOtherWeights(step, self._program.Weights()):
          break  # It came from those before it.

  def _Begin(self) -> None:
    if not self._begun:
      self._begun = True
      self._context.Begin([self._program])
      if not self._role.once:
        self.recorder.DropOtherData()

  def _ScoreStep(self, step: int) -> None:
    self._Load(step)
    self._Begin()
    self._CompareParams()
    self.recorder.DropOtherWeights(step, self._program.Weights())
    prefix, self.last = self._checkpoints.Prefix(step), step
    run = self._context.logdir.path
    whole = checkpoints.OpenToCopy(prefix, run) if self.recorder.keeps_best else {}
    # The original may have expired by the time that it turns out to be the best.
    if sum(x.nbytes for x in whole.values()) <= bundle_writing.Allowance():
      whole = checkpoints.Loaded(whole)
    scores = self.recorder.Record(step, lambda: whole)
    print(progress.DescribeScores(self._program.name, step, scores), flush=True)

  def _Load(self, step: int) -> None:
    self._driver.monitor.RaiseIfStopped()
    prefix, engine = self._checkpoints.Prefix(step), self._driver.engine
    wanted = {
      name: variable
      for name, variable in engine.store.by_name.items()
      if variables.SpecOf(variable).kind not in _ONLY_FOR_TRAINING
    }
    with engine.monitor.In(monitor_lib.Phase.EVALUATE):
      values = checkpoints.Fit(checkpoints.OpenFor(prefix, wanted), wanted, prefix, whole=False)
      stored = provenance.Read(prefix, self._program.owner)
      provenance.CheckVocabularies(self._program.source.generator, stored, prefix)
      lasting = {name: x for name, x in values.items() if frozen.Holds(x)}
      loaded = {name for name, x in lasting.items() if self._frozen.get(name) == x}
      self._frozen = {name: lasting[name] for name in loaded}  # The write may break off.
      engine.Write({name: x for name, x in values.items() if name not in loaded})
      self._frozen = lasting

  def _CompareParams(self) -> None:
    """Warns, once, of a model other than the trainer's: it may fit the checkpoint all the same."""
    if self._compared:
      return
    self._compared = True
    own = self._context.experiment.params.ToText()
    stored = self._context.logdir.StoredParams() or own
    if diff := logdir.ShortDiff(stored, own, logdir.MODEL_KEYS):
      log.warning(
        "%s: the trainer's model (>) differs from this one (<):\n%s", self._role.text, diff
      )

  def _Stamp(self, step: int) -> tuple[int, int] | None:
    """Tells one writing of a checkpoint from another."""
    try:
      return files.Stamp(f'{self._checkpoints.Prefix(step)}.index')
    except errors.UserError:
      return None
