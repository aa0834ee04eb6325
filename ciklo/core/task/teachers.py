"""Takes a teacher's params from the run that `task.teacher_run` names.

A run keeps them among its `pretrained.Origin`s, so that it goes on without the teacher's directory.
"""

from collections.abc import Callable, Iterable
import os
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import literals
from ciklo.core.config import text
from ciklo.core.task import distillation
from ciklo.core.task import pretrained

FIELD = 'task.teacher_run'
_OF_THE_TEACHER = f'{pretrained.TEACHER}.'


def Split(name: str) -> tuple[str, str | None]:
  """Returns the log directory of `DIR`, `DIR@STEP` or `DIR@best`, and the step."""
  name = os.path.expanduser(name)
  run, _, step = name.rpartition('@')
  if run and (step == 'best' or step.isdigit()) and not tf.io.gfile.exists(name):
    return run.rstrip('/'), step.lstrip('0') or '0'
  return name.rstrip('/'), None


class Follower:
  """Keeps `task.teacher` of an experiment's params in step with `task.teacher_run`.

  Attributes:
    find: returns an experiment by its key. The registry sets it.
    scope: how the names of the teacher's variables start in the checkpoints of its run.
  """

  def __init__(self, params: Any, origins: dict[str, pretrained.Origin]) -> None:
    """`origins` are the experiment's, which gain the teacher's."""
    self._params, self._origins = params, origins
    self.find: Callable[[str], Any] | None = None
    self._followed, self.scope = '', ''
    self._changes: list[literals.Entry] = []

  @property
  def name(self) -> str:
    """The value of `task.teacher_run`, if the task has that."""
    task = self._params.task
    return (task.teacher_run or '') if distillation.Distils(task) else ''

  def Hold(self, entries: Iterable[literals.Entry]) -> list[literals.Entry]:
    """Returns the overrides that apply now. Those of a run's teacher wait until it is known."""
    entries = list(entries)
    if not distillation.Distils(self._params.task):
      return entries
    for entry in (x for x in entries if x.key == FIELD):
      text.Apply(self._params, entry)
    self._changes += [x for x in entries if x.key.startswith(_OF_THE_TEACHER)]
    known = self.name == self._followed
    return [x for x in entries if known or not x.key.startswith(_OF_THE_TEACHER)]

  def Follow(self, required: bool) -> None:
    """Reads the teacher's run. One that is missing is passed over, unless `required`."""
    if not self.name or self.name == self._followed:
      return
    run = Split(self.name)[0]
    key, stored = (files.ReadIfPresent(f'{run}/control/{x}.txt') for x in ('model', 'params'))
    if key and stored:
      origin = pretrained.Origin(self.name, {'experiment': key.strip(), 'params': stored}, {})
      self._Take(origin, f'{run}/control/params.txt')
    elif required or self._params.task.teacher is None:
      raise errors.UserError(
        f"{FIELD} has to be the log directory of one of Ciklo's runs, but there is no {run}/"
        f'control/{"params" if key else "model"}.txt. Any other checkpoint is loaded by '
        'train.init_from_checkpoint_rules.'
      )

  def FollowRun(self, logdir: str, trained: bool) -> None:
    """Is `Follow` for a run. One that has `trained` goes by the teacher that it has kept."""
    may_have = trained and distillation.Distils(self._params.task)
    if may_have and (kept := pretrained.Kept(logdir).get(FIELD)):
      self._params.task.teacher_run = self.name or kept.model
      self._Take(kept, f'{logdir}/{pretrained.FILE}')
    self.Follow(required=not trained)

  def Moved(self) -> None:
    """Notes that `name` has proved to be the teacher that the run began with."""
    if FIELD in self._origins:
      self._origins[FIELD] = self._origins[FIELD]._replace(model=self.name)

  def _Take(self, origin: pretrained.Origin, source: str) -> None:
    key, stored = (str(origin.config.get(name, '')) for name in ('experiment', 'params'))
    if self.find is None:
      raise errors.UserError(f'{FIELD} needs an experiment from model_registry.GetExperiment.')
    try:
      theirs = self.find(key)
      theirs.Restore(stored, source)
    except errors.UserError as error:
      raise errors.UserError(f'the teacher of {origin.model} cannot be built: {error}') from None
    if not distillation.IsTask(theirs.task):
      raise errors.UserError(f'{FIELD} has to be a run of one task, which {key} is not.')
    self._params.task.teacher = distillation.AsTeacher(theirs.task)
    self.scope = f'{theirs.task.name}/' + 'student/' * distillation.Distils(theirs.task)
    self._followed, self._origins[FIELD] = self.name, origin
    for entry in self._changes:
      text.Apply(self._params, entry)
