"""Quantisation within one range for all values, which a schedule narrows."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import fake_quant
from ciklo.core.ported.recurrent import clipping
from ciklo.core.state import step_context


class FakeQuantizationSchedule(clipping.BaseClippingCapSchedule):
  """Leaves values alone, then clips them to a falling cap, and then also rounds them.

  The range of a cap c is from -c to one level below c. An export has the last stage.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('clip_start_step', 0, 'The first step that clips.')
    p.Define('clip_end_step', 15000, 'The step at which the cap has come to end_cap.')
    p.Define('quant_start_step', 15000, 'The first step that rounds; clip_end_step or later.')
    p.Define('start_cap', 8.0, 'The cap at clip_start_step.')
    p.Define('end_cap', 1.0, 'The cap from clip_end_step on.')
    p.Define('bits', 8, 'The bits of a rounded value.')
    return p.Set(name='FQSchedule')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('quant_start_step', params.clip_end_step)
    self.check.Choice('bits', range(2, 17))

  @property
  def is_quantized(self) -> bool:
    return True

  @property
  def bits(self) -> int:
    """The field of that name."""
    return self.params.bits

  def GetEndRange(self) -> tuple[float, float]:
    return -self.params.end_cap, self.params.end_cap

  def GetQuantizedEndRange(self, end_cap: Any = None, bits: Any = None) -> tuple[float, float]:
    """Returns the lowest and the highest level at the end. The arguments replace the fields."""
    cap = self.params.end_cap if end_cap is None else end_cap
    return self._GetQuantizedRangeForCap(cap, bits or self.bits)

  def ApplyConstantClip(self, x: tf.Tensor, min_value: float, max_value: float) -> tf.Tensor:
    return fake_quant.Round(x, min_value, max_value, self.bits)

  def GetState(self, theta: NestedMap) -> tf.Tensor:
    """Returns how far the cap has come, which is below 0 at first, and 1 to round or else -1."""
    p = self.params
    if p.is_inference:
      return tf.zeros([1])
    step, span = (
      tf.cast(step_context.GetGlobalStep(), tf.float32),
      p.clip_end_step - p.clip_start_step,
    )
    progress = tf.minimum(step - p.clip_start_step, span) / max(span, 1)
    return tf.stack([progress, tf.where(step < p.quant_start_step, -1.0, 1.0)])

  def ApplyClippingWithState(
    self,
    state: tf.Tensor,
    x: tf.Tensor,
    start_cap: Any = None,
    end_cap: Any = None,
    bits: Any = None,
  ) -> tf.Tensor:
    """Returns `x` as the stage of `state` has it. The other arguments replace the fields."""
    p, x, bits = self.params, tf.convert_to_tensor(x), bits or self.bits
    if p.is_inference:
      return fake_quant.Round(x, *self.GetQuantizedEndRange(end_cap, bits), bits)
    first = p.start_cap if start_cap is None else start_cap
    last = p.end_cap if end_cap is None else end_cap
    progress, rounds = tf.unstack(tf.stop_gradient(state), 2)
    low, high = self._GetQuantizedRangeForCap(first * (1 - progress) + last * progress, bits)
    clipped = tf.clip_by_value(x, tf.cast(low, x.dtype), tf.cast(high, x.dtype))
    unrounded = tf.where(progress < 0, x, clipped)
    return tf.where(rounds > 0, fake_quant.Round(x, low, high, bits), unrounded)

  def _GetQuantizedRangeForCap(self, current_cap: Any, bits: int) -> tuple[Any, Any]:
    return -current_cap, current_cap * (1 - 2.0 ** (1 - bits))


class SymmetricScheduledClipQDomain(fake_quant.FakeQDomain):
  """Hands weights and activations alike to its schedule. It has no variables."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cc_schedule', FakeQuantizationSchedule.Params(), 'What clips and rounds.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('cc_schedule', self.check.Filled('cc_schedule'))

  @property
  def bits(self) -> int | None:
    return getattr(self.cc_schedule, 'bits', None)

  def QuantizeWeight(self, w: Any) -> tf.Tensor:
    return self._Scheduled(w)

  def QuantizeAct(self, act_name: str, act: Any, eval_only: bool = False) -> tf.Tensor:
    return act if eval_only and not self.do_eval else self._Scheduled(act)

  def QuantizeNaturalRange(self, t: Any, min_value: float, max_value: float) -> tf.Tensor:
    return self._Scheduled(t)

  def QuantizeConstantRange(self, t: Any, min_value: float, max_value: float) -> tf.Tensor:
    return tf.clip_by_value(t, min_value, max_value)

  def _Scheduled(self, x: Any) -> tf.Tensor:
    return self.cc_schedule.ApplyClipping(self.theta.cc_schedule, tf.convert_to_tensor(x))
