"""Gives a new run its teacher's weights, and tells a resumed one if the teacher is now another."""

from collections.abc import Collection, Mapping
import dataclasses
import json
import logging
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.data import fingerprint
from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.core.task import distillation
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.task import teachers
from ciklo.core.text import hub
from ciklo.core.text import hub_files
from ciklo.core.training import averaging
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import source as source_lib
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import forms
from ciklo.executors.storage import provenance
from ciklo.executors.storage import warm_start

log = logging.getLogger('ciklo')


@dataclasses.dataclass
class _Unknown(lazy.Array):
  """A weight that only a warm start or a `Driver` can still give. If neither does, it is read."""

  name: str
  shape: tuple[int, ...]
  dtype: np.dtype

  def Read(self, box: lazy.Box) -> np.ndarray:
    raise errors.UserError(
      f'the teacher is frozen, and nothing gives it its weights, such as {self.name}. Set '
      f'{teachers.FIELD} to the log directory that has them, or load them by '
      'train.init_from_checkpoint_rules.'
    )


class Teacher:
  """The teacher of a train program. For a task that has none, its methods do nothing."""

  def __init__(
    self, experiment: experiment_lib.Experiment, task: Any, source: source_lib.Source
  ) -> None:
    """Declares the variable that has the fingerprint of the teacher's checkpoint."""
    self._experiment, self._run = experiment, experiment.teacher
    self._task, self._source = task, source
    self._exists = self._unreviewed = isinstance(task, distillation.DistillationTask)
    if self._exists:
      self._stamp = variables.Scalar(provenance.TEACHER, variables.Kind.TRAINER)

  def FirstValues(self, given: Collection[Any]) -> dict[Any, Any]:
    """Returns values by `variable.ref()`, to add to the task's own, which are for `given`."""
    if not self._exists:
      return {}
    self._unreviewed, p = False, self._task.params
    if self._run.name:
      return self._OfRun()
    if model := getattr(p.teacher, 'pretrained', ''):
      self._CheckTokens(model)
    wanted = (v for v in self._task.teacher_variables if v.trainable and not p.train_teacher)
    return {
      v.ref(): _Unknown(spec.name, spec.shape, np.dtype(spec.dtype.as_numpy_dtype))
      for v in wanted
      if v.ref() not in given and (spec := variables.SpecOf(v))
    }

  def Review(self, engine: protocol.Engine, of: str) -> None:
    """Once: compares the teacher that is named with the one in the state, which is that of `of`."""
    if not (self._exists and self._run.name):
      return
    stored = int(engine.Read([provenance.TEACHER])[provenance.TEACHER])  # It may start the state.
    if not self._unreviewed:
      return
    self._unreviewed, name = False, self._run.name
    try:
      prefix = self._Locate()
      own = _Fingerprint(prefix)
    except errors.UserError:
      prefix, own = '', fingerprint.UNKNOWN
    first = self._experiment.origins.get(teachers.FIELD)
    if stored and own == stored:
      self._run.Moved()
    elif not stored or (first and first.model != name):
      raise errors.UserError(
        f'{of} learned from {first.model if first and stored else "another teacher"}, but '
        f'{teachers.FIELD} is now {name}, which has {"other weights" if own else "no checkpoint"}. '
        'Undo the change, or use a new --logdir.'
      )
    elif own:
      log.warning(
        f'the teacher {name} has changed: {prefix} is not the checkpoint that this run began with. '
        'It goes on with its own copy of that. For the new teacher, use a new --logdir.'
      )

  def _Locate(self) -> str:
    return checkpoints.OfRun(*teachers.Split(self._run.name))

  def _OfRun(self) -> dict[Any, Any]:
    self._run.Follow(required=True)
    prefix, scope, own = self._Locate(), self._run.scope, self._task.teacher_variables
    names = [variables.SpecOf(v).name for v in own]
    if twice := warm_start.Targets(self._experiment.WarmStartRules(), names):
      raise errors.UserError(
        f'both {teachers.FIELD} and train.init_from_checkpoint_rules give {twice[0]}. Put '
        "'.*/teacher/' among the patterns that the rules leave out."
      )
    self._source.Size()
    vocabularies = provenance.OfVocabularies(self._source.generator)
    if way := warm_start.OtherVocabulary(prefix, self._task.cluster.logdir, vocabularies):
      raise errors.UserError(
        f'the teacher {prefix} was trained with another vocabulary, so its ids mean other text. '
        f"Give this run's tokenizer {way}."
      )

    def There(variable: tf.Variable) -> str:
      return scope + variables.SpecOf(variable).name.partition('/teacher/')[2]

    wanted = {There(v): v for v in own}
    ends = {name + end: v for name, v in wanted.items() for end in ('', averaging.SUFFIX)}
    stored = forms.Converted(checkpoints.Open(prefix), ends)
    known = set(map(There, self._task.teacher.variables))
    _CheckFit(prefix, wanted, {k: x for k, x in stored.items() if k.startswith(scope)}, known)
    averaged = any(name + averaging.SUFFIX in stored for name in wanted)
    log.info('The teacher is %s%s.', prefix, ', with its moving averages' * averaged)
    values = {v.ref(): stored.get(k + averaging.SUFFIX, stored[k]) for k, v in wanted.items()}
    return values | {self._stamp.ref(): np.int64(_Fingerprint(prefix))}

  def _CheckTokens(self, model: str) -> None:
    """Refuses a tokenizer whose ids are not those of a pretrained teacher."""
    self._source.Size()
    for one in provenance.Tokenizers(self._source.generator).values():
      if not isinstance(one, hub.HubTokenizer):
        raise errors.UserError(
          f'the teacher {model} knows only its own ids, so input.tokenizer has to be a '
          f'HubTokenizer, not a {type(one).__name__}.'
        )
      if one.params.pretrained != model:
        theirs = hub_files.ReadJson(hub_files.Locate(model, one.FILE))
        if _Tokens(theirs) != _Tokens(json.loads(one.vocabulary)):
          raise errors.UserError(
            f'the teacher {model} has another vocabulary than {one.params.pretrained}, so its ids '
            'mean other text. Take both from one family of models.'
          )


def _Tokens(config: Mapping[str, Any]) -> list[Any]:
  """Returns what the ids of a `tokenizer.json` stand for, without the way that it cuts a text."""
  vocabulary = (config.get('model') or {}).get('vocab')
  added = {x.get('content'): x.get('id') for x in config.get('added_tokens') or []}
  return [vocabulary | added] if isinstance(vocabulary, dict) else [vocabulary, added]


def _CheckFit(
  prefix: str, wanted: Mapping[str, tf.Variable], stored: Mapping[str, Any], known: Collection[str]
) -> None:
  """Raises UserError unless a checkpoint has the `wanted` variables, and only `known` arrays."""
  problems = []
  for name, variable in wanted.items():
    if name not in stored:
      problems.append(f'it has no {name}')
    elif variable.shape != stored[name].shape:
      sizes = list(stored[name].shape), variable.shape.as_list()
      problems.append(f'its {name} is {sizes[0]}, and here that is {sizes[1]}')
  arrays = (k for k, x in stored.items() if x.shape and k.endswith('/var') and '/var/' not in k)
  problems += [f'the teacher has no place for its {x}' for x in sorted(arrays) if x not in known]
  if problems:
    raise errors.UserError(
      f"{prefix} does not fit the teacher: {problems[0]}. The teacher is built for this run's "
      'input, and with the overrides of task.teacher; change either.'
    )


def _Fingerprint(prefix: str) -> int:
  """The index has a checksum of each value."""
  return fingerprint.Of(files.ReadBytes(f'{prefix}.index', 1 << 30))
