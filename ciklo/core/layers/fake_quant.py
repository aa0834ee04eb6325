"""Domains that round values in floating point, as integer kernels will (Jacob et al., 2018).

A gradient passes straight through the rounding, and not through the clipping.
"""

import dataclasses
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.layers import qdomain
from ciklo.core.layers.qdomain import QDistribution
from ciklo.core.state import accumulator
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.summaries import summary_utils

NARROWEST = 1e-6  # XLA divides by the width of a range, even if that is 0.
_NATURAL_RANGES = {
  QDistribution.RANDOM_UNIFORM: (0.0, 1.0),
  QDistribution.RELU: (0.0, 1.0),
  QDistribution.RELU6: (0.0, 6.0),
  QDistribution.SIGMOID: (0.0, 1.0),
  QDistribution.SOFTMAX: (0.0, 1.0),
  QDistribution.TANH: (-1.0, 1.0),
}


def Round(x: Any, low: Any, high: Any, bits: int) -> tf.Tensor:
  """Clips `x` to a range, shifted so that 0 is a level, and rounds it to one of 2^bits levels."""
  x, low, high = tf.convert_to_tensor(x), tf.cast(low, tf.float32), tf.cast(high, tf.float32)
  high = tf.maximum(high, low + NARROWEST)
  wide = tf.quantization.fake_quant_with_min_max_vars(tf.cast(x, tf.float32), low, high, int(bits))
  return tf.cast(tf.ensure_shape(wide, x.shape), x.dtype)


def Extremes(x: tf.Tensor, of_all_replicas: bool) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the bounds of 0 and `x`. Both are NaN unless all of `x` is finite."""
  own = tf.cast(tf.stack([-tf.reduce_min(x), tf.reduce_max(x)]), tf.float32)
  if of_all_replicas and (replicas := step_context.CurrentReplicas()).count > 1:
    own = tf.reduce_max(replicas.Sum([replicas.InOwnRow(own)])[0], 0)
  both = tf.where(tf.reduce_all(own < math.inf), tf.maximum(own, 0), math.nan)
  return -both[0], both[1]


class FakeQDomain(qdomain.QDomain):
  """The base of the domains that give each `QDistribution` a fixed range."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'narrow_to_asym_bit_depth',
      True,
      'Whether the range of a tanh or a softmax ends a level below 1, as in integer kernels.',
    )
    p.Define('log_softmax_range', None, 'The (min, max) of logarithms of probabilities.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if params.log_softmax_range is not None:
      self.check.Numbers('log_softmax_range', 2)

  def QRAct(self, act: Any, dist: QDistribution) -> Any:
    if dist == QDistribution.PADDING:
      return self.QuantizeConstantRange(act, 0.0, 1.0)
    if dist == QDistribution.LOG_SOFTMAX:
      return self.QuantizeNaturalRange(act, *self.check.Numbers('log_softmax_range', 2))
    if dist not in _NATURAL_RANGES:
      raise errors.UserError(f'{self.path} knows no range for {dist}. Track it, and call QAct.')
    low, high = _NATURAL_RANGES[dist]
    if dist in (QDistribution.SOFTMAX, QDistribution.TANH):
      low, high = self._MaybeNarrowToAsymBitDepth(low, high)
    return self.QuantizeNaturalRange(act, low, high)

  def _MaybeNarrowToAsymBitDepth(self, qmin: float, qmax: float) -> tuple[float, float]:
    bits = self.bits if self.params.narrow_to_asym_bit_depth else None
    return qmin, qmax - (qmax - qmin) / 2**bits if bits else qmax


class _Seen(accumulator.Accumulator):
  """The number of calls in a step, and the lowest and the highest value in any."""

  def DefaultValue(self) -> tf.Tensor:
    return tf.zeros([3])

  def Add(self, low: tf.Tensor, high: tf.Tensor) -> None:
    calls, lowest, highest = tf.unstack(self.GetValue())
    new = tf.stack([calls + 1, tf.minimum(lowest, low), tf.maximum(highest, high)])
    self.SetValue(tf.stop_gradient(new))


class PassiveAsymQDomain(FakeQDomain):
  """Rounds each tensor within its own extremes. Evaluation takes an activation's moving ones.

  The averages move once a step, to the extremes of all calls on all replicas. Outside a job,
  `PostTrainingStepUpdate` moves them.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('bits', 8, 'The bits of a rounded value, from 2 to 16.')
    p.Define('ema_decay', 0.99, "Share of an activation's range that a training step keeps.")
    p.Define('default_min', -1.0, 'The first lower end of that range.')
    p.Define('default_max', 1.0, 'Its first upper end.')
    p.Define('quantize_weight_epsilon', 0.0, "A weight's range reaches at least this far from 0.")
    p.Define('delay_start_steps', 0, 'The first training step that rounds; with -1, none does.')
    p.Define('freeze', False, 'Whether the ranges stay as they are.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self.check.Integer('bits', minimum=2) > 16:
      self.check.Fail('bits', 'from 2 to 16')
    self.check.Number('ema_decay', 0, 1)
    self.check.Number('default_max', self.check.Number('default_min', -math.inf))
    self.check.Number('quantize_weight_epsilon')
    self.check.Integer('delay_start_steps', minimum=-1)

  @property
  def bits(self) -> int:
    return int(self.params.bits)

  def TrackQActs(self, *act_names: str, shape: Any = None, feature_axes: Any = None) -> None:
    super().TrackQActs(*act_names, shape=shape, feature_axes=feature_axes)
    if self._stacking:
      raise errors.UserError(
        f'{self.path} learns the ranges of activations, which stacked blocks cannot keep. Set '
        "stacked=False, or round only the weights, as train.quantize.activations 'none' does."
      )
    p, own = self.params, self._scope
    self._scope = own.Child('q')
    for name in act_names:
      self.RegisterAccumulator(f'qact_{name}', _Seen())
      for end, first in (('min', p.default_min), ('max', p.default_max)):
        scalar = weight_init.WeightParams([], weight_init.WeightInit.Constant(first), p.dtype)
        self.CreateVariable(f'{name}_{end}', scalar, trainable=False)
        spec = variables.SpecOf(variable := self._GetQStateVar(name, end))
        variable.ciklo_spec = dataclasses.replace(spec, optional=True, pooling=end)
    self._scope = own

  def QuantizeWeight(self, w: Any) -> tf.Tensor:
    w = tf.convert_to_tensor(w)
    low, high, least = tf.reduce_min(w), tf.reduce_max(w), self.params.quantize_weight_epsilon
    return self._MaybeFakeQuant(w, tf.minimum(low, -least), tf.maximum(high, least), self.bits)

  def QuantizeNaturalRange(self, t: Any, min_value: float, max_value: float) -> tf.Tensor:
    return self._MaybeFakeQuant(t, min_value, max_value, self.bits)

  QuantizeConstantRange = QuantizeNaturalRange

  def QuantizeAct(self, act_name: str, act: Any, eval_only: bool = False) -> tf.Tensor:
    act = tf.convert_to_tensor(act)
    low, high = self._Range(act_name) if self.do_eval else self._Learn(act_name, act)
    if eval_only and not self.do_eval:
      return act
    return self._MaybeFakeQuant(act, low, high, self.bits)

  def PostTrainingStepUpdate(self) -> tf.Operation:
    moving = [] if self.params.freeze or self.do_eval else sorted(self.act_names)
    ops = [
      variable.assign(value, read_value=False)
      for name in moving
      for variable, value in self._Moved(name)
    ]
    for one in self._accumulators.values():
      one.Reset()
    return tf.group(super().PostTrainingStepUpdate(), *filter(None, ops))

  def _GetQStateVar(self, act_name: str, suffix: str) -> tf.Variable:
    return self._own_vars[f'{act_name}_{suffix}']

  def _Range(self, name: str) -> list[tf.Tensor]:
    """Returns the moving extremes, as they were at the start of the step."""
    ends = (self._GetQStateVar(name, end) for end in ('min', 'max'))
    return [tf.cast(self._ThetaOf(end), tf.float32) for end in ends]

  def _Learn(self, name: str, act: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Takes in a training batch, and returns the range in which to round it."""
    # Replicas that share a thread cannot wait for each other within a loop.
    step = step_context.Current()
    low, high = Extremes(act, of_all_replicas=bool(step and step.outermost))
    self._Observe(name, low, high)
    return low, high

  def _Observe(self, name: str, low: tf.Tensor, high: tf.Tensor) -> None:
    if not self.params.freeze:
      self._accumulators[f'qact_{name}'].Add(low, high)
      # Each call's write stands for all so far, and the last one counts.
      for variable, value in self._Moved(name) if step_context.Current() else ():
        step_context.Write(variable, value)
        tag = variables.SpecOf(variable).name.removesuffix('/var')
        summary_utils.scalar(f'ranges/{tag}', self._ThetaOf(variable))

  def _Decay(self) -> Any:
    return self.params.ema_decay

  def _Moved(self, name: str) -> list[tuple[tf.Variable, tf.Tensor]]:
    calls, *seen = tf.unstack(self._accumulators[f'qact_{name}'].GetValue())
    moved, rate = [], 1 - self._Decay()
    ends = ('min', tf.minimum), ('max', tf.maximum)
    for (end, with_zero), old, new in zip(ends, self._Range(name), seen, strict=True):
      value = tf.where((calls > 0) & tf.math.is_finite(new), old + rate * (new - old), old)
      variable = self._GetQStateVar(name, end)
      moved.append((variable, tf.cast(with_zero(value, 0.0), variable.dtype)))
    return moved

  def _MaybeFakeQuant(self, inputs: Any, min_v: Any, max_v: Any, num_bits: int) -> tf.Tensor:
    return self._OnceStarted(Round(inputs, min_v, max_v, num_bits), inputs)

  def _OnceStarted(self, rounded: tf.Tensor, plain: tf.Tensor) -> tf.Tensor:
    delay = int(self.params.delay_start_steps)
    if self.do_eval or not delay:
      return rounded
    return plain if delay < 0 else tf.where(step_context.GetGlobalStep() >= delay, rounded, plain)
