"""Writes all that one eval or decode pass leaves behind."""

from collections.abc import Callable, Mapping
import contextlib
import functools
import math
from typing import Any

from ciklo.core.base import files
from ciklo.core.data import fingerprint
from ciklo.core.state import lazy
from ciklo.executors.jobs import context as context_lib
from ciklo.executors.programs import results
from ciklo.executors.programs import scoring
from ciklo.executors.storage import best
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import events
from ciklo.executors.storage import metrics
from ciklo.executors.storage import outdated
from ciklo.executors.storage import scores

_OTHER_DATA = 'was scored on other data'
# The start of a larger weight tells it from another, and the rest would have to cross the hosts.
_MOST_VALUES = 1 << 22


class Recorder:
  """The folder of one scoring program.

  Attributes:
    program: the program.
    folder: its scores.
  """

  def __init__(self, context: context_lib.Context, program: scoring.ScoringProgram) -> None:
    self.program = program
    self.folder = scores.ScoreFolder(context.logdir.Folder(program.name))
    self._logdir, self._best_scores = context.logdir.path, scores.ScoreFolder(context.logdir.best)
    self._files: list[str] = []
    self._last_step = math.inf
    self._events, self._track = events.EventWriter(self.folder.path), context.track
    train = context.experiment.task.train
    self._history = train.early_stop.metric_history
    self.keeps_best = train.keep_best_checkpoint and self._history.jobname == program.name
    self._best = best.Best(context.logdir.best, self._history.metric, self._history.minimize)

  def DropOtherData(self) -> None:
    """Moves away the scores, and any best checkpoint, of other data than the program's."""
    self._Drop(self.program.name, self.folder.OfOtherExamples(self._examples), _OTHER_DATA)
    if self.keeps_best:
      self._Drop('best', self._best_scores.OfOtherExamples(self._examples), _OTHER_DATA)

  def DropOtherWeights(self, step: int, values: Mapping[str, Any]) -> bool:
    """Moves away a step's scores unless they are of these values, and returns whether it did."""
    own = self._Weights(values)
    if step in self.folder.Steps() and fingerprint.Differ(self.folder.OriginOf(step).weights, own):
      self._Drop(self.program.name, [step], 'is of other weights than the checkpoint')
      if self.keeps_best:
        self._Drop('best', self._best_scores.Steps(), 'is of the run that had those weights')
      return True
    return False

  def Record(
    self,
    step: int,
    state: Callable[[], checkpoints.Content],
    loop: scoring.Loop | None = None,
  ) -> dict[str, float]:
    """Scores the present weights, which are those of `step`, and returns the scores.

    Args:
      step: the global step.
      state: gives the whole checkpoint, should this one be the best.
      loop: the pass, if a fused program has run it already.
    """
    origin = scores.Origin(self._Weights(self.program.Weights()), self._examples)
    if step in self.folder.OfOtherExamples(origin.examples):
      self._Drop(self.program.name, [step], _OTHER_DATA)
    decodes = isinstance(self.program, scoring.DecodeProgram)
    with self.folder.Records(step) if decodes else contextlib.nullcontext(scoring.Discard) as sink:
      found: results.Scores = self.program.Run(step, sink, loop)
    self.RestoreCurves(before=step)
    self._events.Write(step, found.values, found.summaries)
    self._last_step = step
    for name, text in found.files.items():
      files.Publish(f'{self.folder.path}/{name}', text)
    self._files = sorted({''.join(name.partition('/')[:2]) for name in found.files})
    if self.keeps_best and not self._best_scores.OfOtherExamples(origin.examples):
      self.folder.Pick(found.values, self._history.metric)
      self._best.Offer(step, found.values, state, origin)
    if files.IsLocal(self.folder.path):  # There it takes no time, and a kill then loses no point.
      self.Flush()
    scalars = metrics.Scalars(found.values, found.summaries)
    metrics.Mirror(self.folder, {step: scalars})
    self.folder.Write(step, found.values, origin)
    self._track(self.program.name, step, scalars)
    return found.values

  def RestoreCurves(self, before: float = math.inf) -> None:
    """Writes later steps' scores again, which TensorBoard drops when an earlier step is scored."""
    for step in self.folder.Steps():
      if self._last_step < step < before:
        self._events.Write(step, self.folder.Read(step))
        self._last_step = step

  def Pointers(self) -> list[str]:
    """Returns lines that say where the figures and other files are."""
    lines = [f'Wrote {self.folder.path}/{name}' for name in self._files]
    return lines + events.FigurePointer(self.folder.path)

  def Flush(self) -> None:
    """Returns when the points and figures so far are stored."""
    self._events.Flush()

  def Close(self) -> None:
    """Closes the event file, and clears what killed runs have left."""
    self._events.Close()
    for folder in (self.folder.path, f'{self.folder.path}/figures'):
      files.ClearTemporaries(folder, superseded_only=True)

  @functools.cached_property
  def _examples(self) -> int:
    return self.program.ExamplesFingerprint()

  def _Weights(self, values: Mapping[str, Any]) -> int:
    starts = (
      lazy.Read(values[name], next(lazy.Blocks(lazy.Whole(v.shape), _MOST_VALUES)))
      for name, v in self.program.weights.items()
    )
    return fingerprint.OfAll(starts)

  def _Drop(self, folder: str, steps: list[int], reason: str) -> None:
    outdated.Move(self._logdir, folder, steps, reason)
    if steps and folder == self.program.name:
      metrics.Mirror(self.folder, {})
