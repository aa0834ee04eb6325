"""The trials of a sweep, in Optuna's journal: which is next, which to stop, and how each ended."""

from collections.abc import Iterator, Mapping, Sequence
import contextlib
import math
import os
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.storages import journal

from ciklo.core.base import errors
from ciklo.tools.sweep import folder as folder_lib
from ciklo.tools.sweep import plan as plan_lib
from ciklo.tools.sweep import ranges as ranges_lib

NAME = 'sweep'
RUNNING, FINISHED, PRUNED, FAILED = 'running', 'finished', 'pruned', 'failed'
_State = optuna.trial.TrialState
_STATES = {
  RUNNING: _State.RUNNING,
  FINISHED: _State.COMPLETE,
  PRUNED: _State.PRUNED,
  FAILED: _State.FAIL,
}
# So many trials are drawn at random before TPE has its say, or two for each range if that is more.
_RANDOM_TRIALS = 5
# So many have to finish before any is held to their median.
_UNPRUNED_TRIALS = 3
_MOST_DRAWS = 10_000


class End(NamedTuple):
  """How a trial has ended.

  Attributes:
    state: `FINISHED`, `PRUNED` or `FAILED`; or `RUNNING`, if it has not.
    step: that of `score`.
    score: the one by which it counts, or for which it was pruned.
    reason: why it has failed.
    status: the exit status that goes with the reason.
  """

  state: str
  step: int | None = None
  score: float | None = None
  reason: str = ''
  status: int = 0


class Trial(NamedTuple):
  """One trial. The baseline has no `values`."""

  number: int
  values: dict[str, str]
  curve: dict[int, float]
  end: End


class _Held:
  """Stands in for Optuna's lock file, which would outlast a killed process."""

  def acquire(self) -> bool:
    return True

  def release(self) -> None:
    pass


class Study:
  """The journal. It is made, and each of its methods is called, under `Locked`."""

  def __init__(self, folder: folder_lib.Folder, plan: plan_lib.Plan) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    self._plan = plan
    self._direction = optuna.study.StudyDirection[f'{plan.direction.upper()}IMIZE']
    self._space = {x.key: _Distribution(x) for x in sorted(plan.ranges, key=lambda x: x.key)}
    held: Any = _Held()
    try:
      backend = journal.JournalFileBackend(str(folder.journal), held)
      self._storage = optuna.storages.JournalStorage(backend)
      if not self._storage.get_all_studies():
        optuna.create_study(storage=self._storage, study_name=NAME, direction=self._direction)
      self._study = optuna.load_study(storage=self._storage, study_name=NAME)
      self.Trials()
    except (AssertionError, LookupError, TypeError, ValueError):
      raise errors.UserError(
        f'{folder.journal} is damaged. Restore it, or use a new --logdir.'
      ) from None

  def Trials(self) -> list[Trial]:
    """Returns all trials, by number."""
    return [
      Trial(
        x.number,
        x.user_attrs['values'],
        dict(sorted(x.intermediate_values.items())),
        End(**x.user_attrs['end']) if x.state.is_finished() else End(RUNNING),
      )
      for x in self._study.get_trials(deepcopy=False)
    ]

  def Add(self) -> Trial | None:
    """Adds a trial, in one line of the journal. Returns None if all values have been tried."""
    trials = self._study.get_trials(deepcopy=False)
    is_baseline = self._plan.baseline and not trials
    values = {} if is_baseline else self._Propose(trials)
    if values is None:
      return None
    params = {x.key: x.Find((values or self._plan.own)[x.key]) for x in self._plan.ranges}
    inside = None not in params.values()  # The baseline need not be.
    self._study.add_trial(
      optuna.trial.create_trial(
        state=_State.RUNNING,
        params=params if inside else {},
        distributions=self._space if inside else {},
        user_attrs={'values': values},
      )
    )
    return self.Trials()[-1]

  def Report(self, number: int, step: int, score: float) -> None:
    """Records a score of a running trial."""
    self._storage.set_trial_intermediate_value(self._Id(number), step, score)

  def IsPoor(self, curve: Mapping[int, float]) -> bool:
    """Whether the best of some scores is behind the finished trials' median at the last's step."""
    if self._plan.prune_after is None:
      return False
    pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, self._plan.prune_after)
    so_far = optuna.trial.create_trial(state=_State.RUNNING, intermediate_values=dict(curve))
    return bool(pruner.prune(self._study, so_far))

  def Conclude(self, number: int, end: End) -> None:
    """Ends a trial. Until the second of these lines is written, it counts as running."""
    self._storage.set_trial_user_attr(self._Id(number), 'end', end._asdict())
    self._study.tell(number, end.score if end.state == FINISHED else None, _STATES[end.state])

  def _Id(self, number: int) -> int:
    study = self._storage.get_study_id_from_name(NAME)
    return self._storage.get_trial_id_from_study_id_trial_number(study, number)

  def _Propose(self, trials: Sequence[optuna.trial.FrozenTrial]) -> dict[str, str] | None:
    """Returns new values, which depend on the seed and the earlier trials alone."""
    ranges, inside = self._plan.ranges, [x for x in trials if x.params]
    tried = {tuple(x.params[one.key] for one in ranges) for x in inside}
    if len(tried) >= math.prod(one.size for one in ranges):
      return None
    seed, other_seed = np.random.SeedSequence([self._plan.seed, len(trials)]).generate_state(2)
    sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(int(seed))
    if self._plan.sampler == 'tpe':
      startup = max(_RANDOM_TRIALS, 2 * len(ranges))
      sampler = optuna.samplers.TPESampler(n_startup_trials=startup, seed=int(seed))
    # Asking writes several lines, between which a kill could fall, so a copy in memory is asked.
    copy = optuna.create_study(direction=self._direction, sampler=sampler)
    copy.add_trials(map(_AsEvidence, inside))
    fallback = optuna.samplers.RandomSampler(int(other_seed))
    for _ in range(_MOST_DRAWS):
      drawn = copy.ask(self._space).params
      values = {one.key: one.Text(drawn[one.key]) for one in ranges}
      if tuple(one.Find(values[one.key]) for one in ranges) not in tried:
        return values
      copy = optuna.create_study(sampler=fallback)  # A run would only repeat, bit for bit.
    return None


@contextlib.contextmanager
def Locked(folder: folder_lib.Folder) -> Iterator[None]:
  """Holds the sweep's lock, and first drops a line that a killed process has left half written."""
  with folder.Locked():
    with contextlib.suppress(FileNotFoundError), folder.journal.open('r+b') as file:
      file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
      if file.read(1) not in (b'', b'\n'):
        file.seek(0)
        file.truncate(file.read().rfind(b'\n') + 1)
    yield


def _AsEvidence(trial: optuna.trial.FrozenTrial) -> optuna.trial.FrozenTrial:
  """TPE passes over failed trials, and so would go back to them. Such a pruned one ranks last."""
  if trial.state != _State.FAIL:
    return trial
  return optuna.trial.create_trial(
    state=_State.PRUNED, params=trial.params, distributions=trial.distributions
  )


def _Distribution(one: ranges_lib.Range) -> Any:
  if isinstance(one, ranges_lib.Choices):
    return optuna.distributions.CategoricalDistribution(one.options)
  if one.step:
    return optuna.distributions.IntDistribution(int(one.low), int(one.high), one.log, one.step)
  return optuna.distributions.FloatDistribution(one.low, one.high, one.log)
