"""Exponential moving averages of the weights, which evaluation uses in their place."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.training import optimizer

SUFFIX = '/ExponentialMovingAverage'


def State(among: Sequence[tf.Variable], whole: bool | None) -> list[tf.Variable]:
  """Returns the layers' state that is averaged too. `whole` is `ema_decay_moving_vars`."""
  return [
    v
    for v, spec in zip(among, map(variables.SpecOf, among), strict=True)
    if spec.kind is variables.Kind.AVERAGED
    and v.dtype.is_floating
    and not spec.frozen
    and (whole or spec.always_averaged)
  ]


class MovingAverages:
  """The averages of variables that are updated together.

  After n updates the decay is min(decay, (1 + n) / (10 + n)), so that the start is soon forgotten.
  A `decay` that is a function gives the whole of it.
  """

  def __init__(
    self, sources: Sequence[tf.Variable], decay: float | Callable[[], tf.Tensor], prefix: str
  ) -> None:
    self._sources, self._decay = sources, decay
    self._updates = variables.Scalar(f'{prefix}ema_updates', variables.Kind.TRAINER)
    self.by_source: dict[Any, tf.Variable] = {source.ref(): _Shadow(source) for source in sources}

  def Update(self, due: tf.Tensor) -> None:
    """Takes in the sources' new values, if `due`."""
    latest = [step_context.Read(source) for source in self._sources]
    given = tf.minimum(tf.cast(self._decay(), tf.float32), 1) if callable(self._decay) else None

    def Compute(values: list[tf.Tensor]) -> list[tf.Tensor]:
      n = tf.cast(values[0], tf.float32)
      rate = 1 - (tf.minimum(self._decay, (1 + n) / (10 + n)) if given is None else given)
      pairs = zip(values[1:], latest, strict=True)
      return [values[0] + 1, *(old + tf.cast(rate, old.dtype) * (new - old) for old, new in pairs)]

    optimizer.WriteIf(due, [self._updates, *self.by_source.values()], Compute)


def _Shadow(source: tf.Variable) -> tf.Variable:
  return variables.Declare(variables.SpecOf(source).Derived(SUFFIX, variables.Kind.COMMON))
