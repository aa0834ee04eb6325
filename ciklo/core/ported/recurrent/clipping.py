"""Caps on values that follow the global step, and an LSTM that keeps to one."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers.recurrent import stepping
from ciklo.core.model import base_layer
from ciklo.core.state import step_context


class BaseClippingCapSchedule(base_layer.BaseLayer):
  """A subclass defines `GetState`, `ApplyClippingWithState`, `ApplyConstantClip`, `GetEndRange`."""

  @property
  def is_quantized(self) -> bool:
    """Whether it also rounds."""
    return False

  def GetState(self, theta: NestedMap) -> tf.Tensor:
    """Returns what `ApplyClippingWithState` needs to know of this step."""
    raise NotImplementedError(f'{type(self).__name__} does not define GetState.')

  def ApplyClippingWithState(self, state: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Returns `x`, clipped."""
    raise NotImplementedError(f'{type(self).__name__} does not define ApplyClippingWithState.')

  def ApplyConstantClip(self, x: tf.Tensor, min_value: float, max_value: float) -> tf.Tensor:
    """Returns `x`, clipped to bounds that are given."""
    raise NotImplementedError(f'{type(self).__name__} does not define ApplyConstantClip.')

  def GetEndRange(self) -> tuple[float, float]:
    """Returns the bounds once the schedule has ended."""
    raise NotImplementedError(f'{type(self).__name__} does not define GetEndRange.')

  def GetQuantizedEndRange(self) -> tuple[float, float]:
    """Returns `GetEndRange`."""
    return self.GetEndRange()

  def ApplyClipping(self, theta: NestedMap, x: tf.Tensor, **kwargs: Any) -> tf.Tensor:
    """Returns `x`, clipped as at this step."""
    return self.ApplyClippingWithState(self.GetState(theta), x, **kwargs)


class IdentityClippingCapSchedule(BaseClippingCapSchedule):
  """Clips nothing."""

  def GetState(self, theta: NestedMap) -> tf.Tensor:
    return tf.zeros([1])

  def ApplyClippingWithState(self, state: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return x

  def ApplyConstantClip(self, x: tf.Tensor, min_value: float, max_value: float) -> tf.Tensor:
    return x

  def GetEndRange(self) -> tuple[float, float]:
    return self.params.dtype.min, self.params.dtype.max


class LinearClippingCapSchedule(BaseClippingCapSchedule):
  """A cap on the magnitude that moves in a straight line between two steps. It is the state."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('start_step', 0, 'The step at which the cap begins to move.')
    p.Define('end_step', 15000, 'The step at which it arrives.')
    p.Define('start_cap', 8.0, 'The cap until start_step.')
    p.Define('end_cap', 1.0, 'The cap from end_step on.')
    return p.Set(name='CCSchedule')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('end_step', params.start_step, ends='(]')

  def GetState(self, theta: NestedMap) -> tf.Tensor:
    p, step = self.params, tf.cast(step_context.GetGlobalStep(), tf.float32)
    share = tf.clip_by_value((step - p.start_step) / (p.end_step - p.start_step), 0, 1)
    return p.start_cap + share * (p.end_cap - p.start_cap)

  def ApplyClippingWithState(self, state: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    cap = tf.cast(state, x.dtype)
    return tf.clip_by_value(x, -cap, cap)

  def ApplyConstantClip(self, x: tf.Tensor, min_value: float, max_value: float) -> tf.Tensor:
    return tf.clip_by_value(x, min_value, max_value)

  def GetEndRange(self) -> tuple[float, float]:
    return -self.params.end_cap, self.params.end_cap


class QuantizedLSTMCell(stepping.Lstm):
  """An LSTM without biases and without a tanh of `c`, whose range a schedule narrows."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cc_schedule', LinearClippingCapSchedule.Params(), 'What clips `c`.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('cc_schedule', params.cc_schedule)

  def _CreateLayerVariables(self) -> None:
    self._CreateMixing('wm', 4 * self.hidden_size)

  def _Bounded(self, theta: NestedMap, c: tf.Tensor) -> tf.Tensor:
    return self.cc_schedule.ApplyClipping(theta.cc_schedule, c)

  def _Shown(self, theta: NestedMap, c: tf.Tensor) -> tf.Tensor:
    return c
