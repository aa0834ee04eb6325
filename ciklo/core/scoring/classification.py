"""Scores of two-class decisions, and of the rankings behind them."""

from collections.abc import Sequence
import importlib.util
import itertools
import math
from typing import Any

import numpy as np

from ciklo.core.scoring import basic
from ciklo.core.summaries import plot
from ciklo.core.summaries import summary_utils

HAS_SKLEARN = importlib.util.find_spec('sklearn') is not None


class F1Metric(basic.BaseMetric):
  """The harmonic mean of precision and recall."""

  def __init__(self) -> None:
    self._true_pos = self._false_pos = self._false_neg = 0.0

  def UpdateTruePositive(self, count: float = 1.0) -> None:
    """Counts hits."""
    self._true_pos += count

  def UpdateFalsePositive(self, count: float = 1.0) -> None:
    """Counts false alarms."""
    self._false_pos += count

  def UpdateFalseNegative(self, count: float = 1.0) -> None:
    """Counts misses."""
    self._false_neg += count

  @property
  def value(self) -> float:
    return 2 * self._true_pos / (2 * self._true_pos + self._false_pos + self._false_neg or 1)


class MCCMetric(F1Metric):
  """Matthews' correlation coefficient."""

  _true_neg = 0.0

  def UpdateTrueNegative(self, count: float = 1.0) -> None:
    """Counts right rejections."""
    self._true_neg += count

  @property
  def value(self) -> float:
    right, wrong = (self._true_pos, self._true_neg), (self._false_pos, self._false_neg)
    margins = math.prod(a + b for a, b in itertools.product(right, wrong))
    return (math.prod(right) - math.prod(wrong)) / math.sqrt(margins or 1)


class AUCMetric(basic.BaseMetric):
  """The area under the 'roc' curve, or for 'pr' the average precision. It is 0 for one class.

  With `samples` above 0, only the last so many count.
  """

  def __init__(self, mode: str = 'roc', samples: int = -1) -> None:
    if mode not in ('roc', 'pr'):
      raise ValueError(f"The mode of an AUC is 'roc' or 'pr', not {mode!r}.")
    self._mode, self._samples = mode, samples
    self._rows: list[tuple[Any, float, float]] = []

  def Update(self, label: Sequence[Any], prob: Sequence[float], weight: Any = None) -> None:
    """Adds examples: their labels, 0 or 1, their scores and optionally their weights."""
    self._rows += zip(label, prob, [1.0] * len(label) if weight is None else weight, strict=True)
    if self._samples > 0:
      del self._rows[: -self._samples]

  @property
  def value(self) -> float:
    from sklearn import metrics

    if self._mode == 'pr':
      return float(self._Apply(metrics.average_precision_score))
    return float(self._Apply(metrics.roc_auc_score)) if self._HasBothClasses() else 0.0

  def Summary(self, name: str) -> summary_utils.Summary:
    from sklearn import metrics

    if not self._HasBothClasses():
      return super().Summary(name)
    if self._mode == 'roc':
      (xs, ys, _), labels = self._Apply(metrics.roc_curve), ('false positive rate', 'recall')
    else:
      (ys, xs, _), labels = self._Apply(metrics.precision_recall_curve), ('recall', 'precision')
    drawn = plot.Curve(name, (4, 4), xs, ys, lambda _, axes: plot.Label(axes, name, *labels))
    drawn.MergeFrom(super().Summary(name))
    return drawn

  def _PrecisionAtRecall(self, recall: float) -> float:
    from sklearn import metrics

    precisions, recalls, _ = self._Apply(metrics.precision_recall_curve)
    return float([0, *precisions[:-1][recalls[:-1] >= recall]][-1])

  def _RecallAtPrecision(self, precision: float) -> float:
    from sklearn import metrics

    precisions, recalls, _ = self._Apply(metrics.precision_recall_curve)
    return float(recalls[precisions >= precision].max(initial=0))

  def _HasBothClasses(self) -> bool:
    return len({label for label, _, _ in self._rows}) > 1

  def _Apply(self, function: Any) -> Any:
    if not self._rows:
      raise ValueError(f'{type(self).__name__} has no examples.')
    labels, scores, weights = zip(*self._rows, strict=True)
    return function(labels, scores, sample_weight=weights)


class PrecisionAtRecall(AUCMetric):
  """The precision at the highest cut-off whose recall is at least `recall_threshold`."""

  def __init__(self, recall_threshold: float, samples: int = -1) -> None:
    super().__init__('pr', samples)
    self._threshold = recall_threshold

  @property
  def value(self) -> float:
    return self._PrecisionAtRecall(self._threshold)


class RecallAtPrecision(AUCMetric):
  """The recall at the lowest cut-off whose precision is at least `precision_threshold`."""

  def __init__(self, precision_threshold: float, samples: int = -1) -> None:
    super().__init__('pr', samples)
    self._threshold = precision_threshold

  @property
  def value(self) -> float:
    return self._RecallAtPrecision(self._threshold)


class GroupPairAUCMetric(AUCMetric):
  """The AUC of telling which of two neighbouring examples of a group has the higher target."""

  def UpdateRaw(
    self, group_ids: Any, target: Any, logits: Any, weight: Any = None, ignore_ids: Any = None
  ) -> None:
    """Adds each pair with unequal targets from a run of equal `group_ids`, but those ignored."""
    if not len(group_ids) == len(target) == len(logits):
      raise ValueError('group_ids, target and logits need the same length.')
    for _, run in itertools.groupby(range(len(group_ids)), group_ids.__getitem__):
      kept = [i for i in run if ignore_ids is None or not ignore_ids[i]]
      for i, j in itertools.combinations(kept, 2):
        if target[i] != target[j]:
          chance = (1 + math.tanh((logits[i] - logits[j]) / 2)) / 2
          share = 1.0 if weight is None else min(1.0, weight[i] + weight[j])
          self.Update([int(target[i] > target[j])], [chance], [share])


class MultiClassAUCMetric(basic.BaseMetric):
  """The mean of one `AUCMetric` for each class that has occurred."""

  def __init__(self, num_classes: int, mode: str = 'roc', samples: int = -1) -> None:
    # Under Lingvo's name, since it is the only way to one class's value.
    self._class_auc_metrics = [AUCMetric(mode, samples) for _ in range(num_classes)]

  def Update(self, labels: Any, probs: Any, weights: Any = None) -> None:
    """Takes the arguments of `AUCMetric.Update`, each by class. They may share `weights`."""
    if weights is None or np.ndim(weights[0] if len(weights) else 0) == 0:
      weights = [weights] * len(self._class_auc_metrics)
    for part, *own in zip(self._class_auc_metrics, labels, probs, weights, strict=True):
      part.Update(*own)

  @property
  def value(self) -> float:
    parts = self._class_auc_metrics
    values = [part.value for part in parts if any(label for label, _, _ in part._rows)]
    return float(np.mean(values)) if values else 0.0
