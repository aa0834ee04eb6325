"""Metrics that a decoder gathers on the host."""

import tensorflow as tf


def CreateScalarSummary(name: str, simple_value: float) -> tf.compat.v1.Summary:
  """Returns a `Summary` of one number."""
  summary = tf.compat.v1.Summary()
  summary.value.add(tag=name, simple_value=simple_value)
  return summary


class BaseMetric:
  """Gathers observations with `Update`, and reports a number, summaries or both."""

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
