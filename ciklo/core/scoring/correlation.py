"""Correlations between targets and predictions."""

import collections
from collections.abc import Sequence
import importlib.util
from typing import Any
import warnings

import numpy as np

from ciklo.core.scoring import basic

HAS_SCIPY_STATS = importlib.util.find_spec('scipy') is not None
_FUNCTIONS = {'pearson': 'pearsonr', 'spearman': 'spearmanr', 'kendalltau': 'kendalltau'}


class CorrelationMetric(basic.BaseMetric):
  """'pearson', 'spearman' or 'kendalltau'. With `samples` above 0, of the last so many."""

  def __init__(self, mode: str = 'pearson', samples: int = -1) -> None:
    if mode not in _FUNCTIONS:
      raise ValueError(f'The mode of a correlation is one of {list(_FUNCTIONS)}, not {mode!r}.')
    self._function, self._samples = _FUNCTIONS[mode], samples
    self._pairs: list[tuple[float, float]] = []

  def Update(self, target: Sequence[float], pred: Sequence[float]) -> None:
    """Adds examples."""
    self._pairs += zip(target, pred, strict=True)
    if self._samples > 0:
      del self._pairs[: -self._samples]

  @property
  def value(self) -> float:
    from scipy import stats

    if len(self._pairs) < 2:
      return float('nan')
    with warnings.catch_warnings():
      warnings.simplefilter('ignore')  # A constant side gives NaN, which says it all.
      return float(getattr(stats, self._function)(*zip(*self._pairs, strict=True))[0])


class AverageKeyedCorrelationMetric(basic.BaseMetric):
  """The mean of one correlation for each key. `bypass_nan` leaves out those that are undefined."""

  def __init__(self, mode: str = 'pearson', bypass_nan: bool = True) -> None:
    CorrelationMetric(mode)  # Checks the mode.
    self._parts = collections.defaultdict[Any, CorrelationMetric](lambda: CorrelationMetric(mode))
    self._bypass_nan = bypass_nan

  def Update(self, key: Any, target: Sequence[float], pred: Sequence[float]) -> None:
    """Adds examples of one key."""
    self._parts[key].Update(target, pred)

  @property
  def value(self) -> float:
    values = np.array([part.value for part in self._parts.values()])
    values = values[~np.isnan(values)] if self._bypass_nan else values
    return float(values.mean()) if values.size else 0.0
