"""The base of the metrics, means and samples."""

from collections.abc import Iterable
import random
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import cluster_factory
from ciklo.core.config import hyperparams


def CreateScalarSummary(name: str, simple_value: float) -> tf.compat.v1.Summary:
  """Returns a `Summary` of one number."""
  summary = tf.compat.v1.Summary()
  summary.value.add(tag=name, simple_value=simple_value)
  return summary


class BaseMetric:
  """Gathers observations with `Update`, and reports a number, summaries or both."""

  def Update(self, *args: Any, **kwargs: Any) -> Any:
    """A subclass says what an observation is."""

  @property
  def value(self) -> float | None:
    """The score. None keeps the metric out of the score file."""
    return None

  def Summary(self, name: str) -> tf.compat.v1.Summary:
    """Returns what TensorBoard shows. Images in it are also saved as figures."""
    value = self.value
    return tf.compat.v1.Summary() if value is None else CreateScalarSummary(name, value)

  def Files(self) -> dict[str, str]:
    """Returns texts to publish in the decoder's folder, by file name. Each pass replaces them."""
    return {}

  def Records(self) -> Iterable[Any]:
    """Returns those records for the decoder's file that are known only once the pass has ended."""
    return ()


class AverageMetric(BaseMetric):
  """A weighted mean."""

  def __init__(self) -> None:
    self.total_value = 0.0
    self.total_weight = 0.0

  def Update(self, value: float, weight: float = 1.0) -> None:
    """Adds an observation."""
    if weight < 0:
      raise ValueError(f'A weight cannot be negative, but is {weight}.')
    if weight:
      self.total_value += float(value) * float(weight)
      self.total_weight += float(weight)

  @property
  def value(self) -> float:
    return self.total_value / self.total_weight if self.total_weight else 0.0

  def GetTotalValue(self) -> float:
    """Returns the weighted sum."""
    return self.total_value

  def SetTotalValue(self, val: float) -> None:
    """Replaces the weighted sum."""
    self.total_value = val

  def GetTotalWeight(self) -> float:
    """Returns the sum of the weights."""
    return self.total_weight

  def SetTotalWeight(self, val: float) -> None:
    """Replaces the sum of the weights."""
    self.total_weight = val

  # Subclasses that were written for Lingvo use these.
  _total_value = property(GetTotalValue, SetTotalValue)
  _total_weight = property(GetTotalWeight, SetTotalWeight)


class UniqueAverageMetric(AverageMetric):
  """A weighted mean in which each key counts once, with its first value."""

  def __init__(self, mismatch_is_error: bool = True) -> None:
    super().__init__()
    self._strict = mismatch_is_error
    self._first: dict[Any, float] = {}
    self._mismatched: set[Any] = set()

  def Update(self, key: Any, value: float, weight: float = 1.0) -> None:  # type: ignore[override]
    """Adds an observation, unless `key` has one."""
    if key not in self._first:
      super().Update(value, weight)
    if not np.isclose(self._first.setdefault(key, value), value, equal_nan=True):
      self._mismatched.add(key)

  @property
  def value(self) -> float:
    if self._strict and self._mismatched:
      raise ValueError(
        f'UniqueAverageMetric received duplicate keys with different values: {self._mismatched}'
      )
    return super().value

  def Summary(self, name: str) -> tf.compat.v1.Summary:
    summary = super().Summary(name)
    totals = {'count': len(self._first), 'value': self.total_value, 'weight': self.total_weight}
    for part, total in totals.items():
      summary.value.add(tag=f'{name}/total_{part}', simple_value=total)
    return summary


class ConfigurableMetric(BaseMetric):
  """A metric that is made from params."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return hyperparams.InstantiableParams(cls)

  def __init__(self, params: hyperparams.Params) -> None:
    self.params: Any = params


class SamplingMetric(ConfigurableMetric):
  """Keeps an even sample of what it is given. A subclass draws it in `_CreateSummary`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_samples', 8, 'Size of the sample.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.samples: list[Any] = []
    self._seen, self._summary = 0, None
    # A job's sample repeats. A test seeds NumPy for that.
    in_test = cluster_factory.Current().in_unit_test
    self._below: Any = np.random.randint if in_test else random.Random(0).randrange

  def Update(self, decoded_outputs: Any) -> None:
    """Offers one item to the sample."""
    self._seen, self._summary = self._seen + 1, None
    if len(self.samples) < self.params.num_samples:
      self.samples.append(decoded_outputs)
    elif (place := self._below(self._seen)) < len(self.samples):
      self.samples[place] = decoded_outputs

  def Summary(self, name: str) -> tf.compat.v1.Summary:
    """Returns the summary of the sample, and starts a new sample."""
    if self._summary is None:
      self._summary, self.samples, self._seen = self._CreateSummary(name), [], 0
    return self._summary

  def _CreateSummary(self, name: str) -> tf.compat.v1.Summary:
    raise NotImplementedError(f'{type(self).__name__} does not define _CreateSummary.')
