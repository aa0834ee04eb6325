"""The best checkpoint so far, kept with its scores in a folder of its own."""

from collections.abc import Callable, Mapping
import math

from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import scores


class Best:
  """Ranks checkpoints by one metric. Of equal ones the earliest wins, and NaN loses to all."""

  def __init__(self, folder: str, metric: str, minimize: bool) -> None:
    self._checkpoints, self._scores = checkpoints.Folder(folder), scores.ScoreFolder(folder)
    self._metric, self._sign = metric, 1 if minimize else -1

  def Offer(
    self,
    step: int,
    values: Mapping[str, float],
    state: Callable[[], checkpoints.Content],
    origin: scores.Origin | None = None,
  ) -> None:
    """Keeps `state()` in place of the kept checkpoint, if `values` are better than its scores."""
    scored = self._scores.Steps()
    kept = [one for one in self._checkpoints.Steps() if one in scored]
    ranks = [self._Rank(one, self._scores.Read(one)) for one in kept]
    if all(self._Rank(step, values) < rank for rank in ranks):
      self._checkpoints.ClearLeftovers()
      self._scores.Write(step, values, origin)
      self._checkpoints.Save(step, state())
      ranks.append(self._Rank(step, values))
    for one in set(scored) - {min(ranks)[1]}:
      self._checkpoints.Delete(one, newest=min(ranks)[1])
      self._scores.Delete(one)

  def _Rank(self, step: int, values: Mapping[str, float]) -> tuple[float, int]:
    known = self._metric in values
    cost = self._sign * self._scores.Pick(values, self._metric) if known else math.nan
    return math.inf if math.isnan(cost) else cost, step
