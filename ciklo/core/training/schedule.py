"""Learning-rate schedules: factors that are pure functions of the global step."""

from collections.abc import Sequence
import itertools
import math
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.training import early_stop


def _Progress(step: tf.Tensor, start: float, end: float) -> tf.Tensor:
  """Goes from 0 at `start` to 1 at `end`, and is flat outside."""
  if end <= start:
    return tf.cast(step >= start, step.dtype)
  return tf.clip_by_value((step - start) / (end - start), 0, 1)


def _Mix(first: Any, second: Any, share: tf.Tensor) -> tf.Tensor:
  return first * (1 - share) + second * share


def _Pick(step: tf.Tensor, boundaries: Sequence[Any], values: Sequence[Any]) -> tf.Tensor:
  """Returns values[i], where i boundaries are at or below `step`."""
  result = tf.cast(values[0], tf.float32)
  for boundary, value in zip(boundaries, values[1:], strict=True):
    result = tf.where(step >= math.ceil(boundary), tf.cast(value, tf.float32), result)
  return result


def _InverseSqrt(step: tf.Tensor, warmup_steps: float) -> tf.Tensor:
  """Rises linearly to 1 / sqrt(warmup_steps), then follows 1 / sqrt(step)."""
  return tf.minimum(step * warmup_steps**-1.5, tf.math.rsqrt(step))


class BaseSchedule(base_layer.BaseLayer):
  """A subclass defines `Value(step=None)`, or `_At` for a function of the step as a float."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(name='LRSched')

  @staticmethod
  def GetStep(step: Any = None) -> tf.Tensor:
    """Returns `step`, or else the global step, as an int64."""
    return tf.cast(step_context.GetGlobalStep() if step is None else step, tf.int64)

  def Value(self, step: Any = None) -> tf.Tensor:
    """Returns the factor at `step`, or else at the global step."""
    return tf.cast(self._At(tf.cast(self.GetStep(step), tf.float32)), self.params.dtype)

  def FProp(self, theta: NestedMap, step: Any = None) -> tf.Tensor:
    return _ValueAt(self, self.GetStep(step))

  def _At(self, step: tf.Tensor) -> Any:
    raise NotImplementedError(f'{type(self).__name__} defines neither Value nor _At.')

  def _Boundaries(self, per_piece: str, extra: int = 1) -> list[int]:
    """Returns the checked `boundaries`; the field `per_piece` has `extra` more items."""
    boundaries = self.check.Integers('boundaries', minimum=0)
    if boundaries != sorted(boundaries):
      self.check.Fail('boundaries', 'in rising order')
    pieces = self.params.Get(per_piece)
    if not isinstance(pieces, (list, tuple)) or len(pieces) != len(boundaries) + extra:
      self.check.Fail(per_piece, f'a list of {len(boundaries) + extra}')
    return boundaries

  def _WarmUp(self) -> float:
    """Returns `warmup_steps`. A curve that divides by it starts at its peak with 0, as with 1."""
    return max(self.check.Number('warmup_steps'), 1)

  def _Splits(self) -> int:
    return self.check.Integer('num_splits', minimum=0) or self.cluster.num_splits_per_client


def _ValueAt(schedule: BaseSchedule, step: tf.Tensor) -> tf.Tensor:
  # Through the context, since a user's `Value` may take no argument.
  with step_context.GlobalStepContext(step):
    return schedule.Value()


class Constant(BaseSchedule):
  """Always `value`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('value', 1.0, 'The factor.')
    return p

  def Value(self, step: Any = None) -> tf.Tensor:
    return tf.constant(self.params.value, self.params.dtype)


class ConstantOne(Constant):
  """Another name for `Constant`."""


class PiecewiseConstantSchedule(BaseSchedule):
  """Steps from one value to the next at each boundary."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('boundaries', None, 'The steps at which the next value starts.')
    p.Define('values', None, 'One more than there are boundaries.')
    return p

  def Value(self, step: Any = None) -> tf.Tensor:
    boundaries = self._Boundaries('values')
    return _Pick(self.GetStep(step), boundaries, self.check.Numbers('values', len(boundaries) + 1))


class ContinuousSchedule(BaseSchedule):
  """Flat, then halving smoothly down to a floor."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('initial_value', 1.0, 'The factor before the decay.')
    p.Define('start_step', 400_000, 'Where the decay starts.')
    p.Define('half_life_steps', 100_000, 'Steps in which the factor halves.')
    p.Define('min', 0.01, 'The floor, as a share of the initial value.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    p = self.params
    halvings = tf.maximum(step - p.start_step, 0) / self.check.Number('half_life_steps', ends='(]')
    return p.initial_value * tf.maximum(0.5**halvings, p.min)


class PolynomialSchedule(BaseSchedule):
  """Goes between two points along a power curve."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('power', 1.0, 'The exponent.')
    p.Define('start', (0, 1.0), '(step, factor) of the first point.')
    p.Define('limit', (1, 1.0), '(step, factor) of the last point.')
    p.Define('origin', 'start', "The point at which the curve is flat: 'start' or 'limit'.")
    return p

  def _At(self, step: tf.Tensor) -> Any:
    (x0, y0), (x1, y1) = _Ends(self)
    share, power = _Progress(step, x0, x1), self.params.power
    if self.check.Choice('origin', ['start', 'limit']) == 'start':
      return _Mix(y0, y1, share**power)
    return _Mix(y1, y0, (1 - share) ** power)


def _Ends(schedule: BaseSchedule) -> tuple[list[float], list[float]]:
  start, limit = schedule.check.Numbers('start', 2), schedule.check.Numbers('limit', 2)
  if limit[0] < start[0]:
    schedule.check.Fail('limit', f'at or after the start, step {start[0]}')
  return start, limit


class LinearSchedule(PolynomialSchedule):
  """Goes between two points in a straight line."""


class ExponentialSchedule(BaseSchedule):
  """Goes between two points by a constant ratio a step."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('start', (0, 1.0), '(step, factor) of the first point.')
    p.Define('limit', (1, 0.5), '(step, factor) of the last point.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    (x0, y0), (x1, y1) = _Ends(self)
    if min(y0, y1) <= 0:
      self.check.Fail('start' if y0 <= 0 else 'limit', 'a point with a factor above 0')
    return y0 * (y1 / y0) ** _Progress(step, x0, x1)


class StepwiseExponentialSchedule(BaseSchedule):
  """Multiplies by `decay` at regular intervals."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('decay', 0.99, 'The ratio.')
    p.Define('num_steps_per_decay', 1000, 'The interval.')
    return p

  def Value(self, step: Any = None) -> tf.Tensor:
    decays = self.GetStep(step) // self.check.Integer('num_steps_per_decay')
    return self.params.decay ** tf.cast(decays, tf.float32)


class AnnealingSchedule(BaseSchedule):
  """max(init * factor^step, lower_bound)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('init', None, 'The value at step 0.')
    p.Define('lower_bound', None, 'The floor.')
    p.Define('factor', None, 'The ratio from one step to the next.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    init, floor, ratio = map(self.check.Number, ('init', 'lower_bound', 'factor'))
    return tf.maximum(init * ratio**step, floor)


class InverseSigmoid(BaseSchedule):
  """k / (k + exp(step / k)), as in scheduled sampling (Bengio et al., 2015)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('k', None, 'At least 1; the larger, the later the fall.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    k = self.check.Number('k', 1)
    return k / (k + tf.exp(step / k))


class CosineSchedule(BaseSchedule):
  """Half a cosine wave (Loshchilov and Hutter, 2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('initial_value', 1.0, 'The factor at step 0.')
    p.Define('final_value', 0.0, 'The factor at `total_steps`.')
    p.Define('total_steps', 0, 'Length of the fall.')
    p.Define('cyclical', False, 'Whether to repeat instead of staying at the final value.')
    p.Define('half_cycle', True, 'Whether a repeat jumps back up rather than following the wave.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    p = self.params
    return _Cosine(self, step, p.cyclical and (1 if p.half_cycle else 2))


def _Cosine(schedule: BaseSchedule, step: tf.Tensor, falls_per_period: int) -> tf.Tensor:
  p, total = schedule.params, schedule.check.Integer('total_steps')
  step = step % (falls_per_period * total) if falls_per_period else tf.minimum(step, total)
  return _Mix(p.final_value, p.initial_value, (1 + tf.cos(math.pi * step / total)) / 2)


class LinearRampupCosineSchedule(BaseSchedule):
  """The lower of a linear warm-up and half a cosine wave."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_init', 0.0, 'The factor at step 0.')
    p.Define('warmup_steps', 0, 'Length of the warm-up.')
    p.Define('initial_value', 1.0, 'Where the warm-up ends and the wave starts.')
    p.Define('final_value', 0.0, 'The factor at `total_steps`.')
    p.Define('total_steps', 0, 'Length of the wave, counted from step 0.')
    p.Define('cyclical', False, 'Whether the wave repeats.')
    p.Define('num_splits', 1, 'Multiplies the factor and divides the lengths; 0 is the replicas.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    p = self.params
    splits = self.check.Integer('num_splits', minimum=0) or self.cluster.num_splits_per_client
    warmup = _Mix(p.warmup_init, p.initial_value, _Progress(step, 0, p.warmup_steps // splits))
    return splits * tf.minimum(warmup, _Cosine(self, step * splits, p.cyclical))


class WarmupStableDecaySchedule(BaseSchedule):
  """Warms up to 1, holds, and decays over the last steps (Hu et al., 2024; Hägele et al., 2024).

  The factor does not depend on `total_steps` until the decay, so a run can be made longer from any
  checkpoint before it.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_init', 0.0, 'The factor at step 0.')
    p.Define('warmup_steps', 0, 'Length of the warm-up.')
    p.Define('total_steps', 0, 'Where the decay ends, counted from step 0.')
    p.Define('decay_steps', None, 'Length of the decay; None is a fifth of `total_steps`.')
    p.Define('decay_shape', 'linear', "'linear', 'cosine' or '1-sqrt'.")
    p.Define('final_value', 0.0, 'The factor from `total_steps` on.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    check = self.check
    warmup, total = check.Integer('warmup_steps', minimum=0), check.Integer('total_steps')
    length = check.Integer('decay_steps', minimum=0, optional=True)
    length = total // 5 if length is None else length
    if warmup + length > total:
      check.Fail('total_steps', f'at least {warmup} of warm-up plus {length} of decay')
    fall = _FALLS[check.Choice('decay_shape', list(_FALLS))](_Progress(step, total - length, total))
    rise = _Mix(check.Number('warmup_init'), 1, _Progress(step, 0, warmup))
    return rise * _Mix(1, check.Number('final_value'), fall)


# How much of a decay is done, by the share of its steps.
_FALLS = {
  'linear': lambda share: share,
  'cosine': lambda share: (1 - tf.cos(math.pi * share)) / 2,
  '1-sqrt': tf.sqrt,
}


class LinearRampupDecaySchedule(BaseSchedule):
  """A triangle from 0 up to 1 and back."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('peak', 1, 'The step of the factor 1.')
    p.Define('end', 2, 'The step at which the factor is 0 again.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    peak = self.check.Number('peak')
    return _Progress(step, 0, peak) - _Progress(step, peak, self.check.Number('end', peak))


class LinearRampupExponentialDecayScaledByNumSplitSchedule(BaseSchedule):
  """Warms up to the number of replicas, holds, and decays exponentially.

  With n replicas the warm-up is n times longer, and the decay comes n times sooner.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup', 300, 'Length of the warm-up for one replica.')
    p.Define('warmup_init', 1.0, 'The factor at step 0.')
    p.Define('decay_start', 70_000, 'Start of the decay for one replica.')
    p.Define('decay_end', 100_000, 'End of the decay for one replica.')
    p.Define('min', 0.01, 'The factor after the decay.')
    p.Define('max', 1e8, 'A cap on the factor.')
    p.Define('num_splits', 0, "Number of replicas to scale for; 0 is the job's.")
    return p

  def _At(self, step: tf.Tensor) -> Any:
    p, n = self.params, self._Splits()
    start = max(p.warmup * n + 1, p.decay_start / n)
    end = max(start + 1, p.decay_end / n)
    warmup = _Mix(p.warmup_init, n, _Progress(step, 0, p.warmup * n))
    decay = n * (self.check.Number('min', ends='(]') / n) ** _Progress(step, start, end)
    return tf.minimum(tf.minimum(warmup, decay), p.max)


class LinearRampupExponentialDecay(LinearRampupExponentialDecayScaledByNumSplitSchedule):
  """Warms up from 0 to 1, holds, and decays exponentially."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(num_splits=1, warmup_init=0.0)


class LinearRampupPiecewiseConstantSchedule(BaseSchedule):
  """Warms up from 0, then steps down. With n replicas it is n times higher and faster."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('boundaries', [], 'The step at which each factor is reached, for one replica.')
    p.Define('lrs', [], 'The factors, for one replica.')
    p.Define('num_splits', 0, "Number of replicas to scale for; 0 is the job's.")
    return p

  def _At(self, step: tf.Tensor) -> Any:
    n = self._Splits()
    boundaries = [boundary / n for boundary in self._Boundaries('lrs', extra=0)]
    factors = [n * factor for factor in self.check.Numbers('lrs', max(len(boundaries), 1))]
    return _Progress(step, 0, boundaries[0]) * _Pick(step, boundaries[1:], factors)


class LinearRampupSqrtDecay(BaseSchedule):
  """Warms up to `peak`, then falls as 1 / sqrt(step)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('peak', 1.0, 'The factor at the end of the warm-up.')
    p.Define('warmup_steps', 4000, 'Length of the warm-up.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    warmup = self._WarmUp()
    return self.params.peak * warmup**0.5 * _InverseSqrt(tf.maximum(step, 1), warmup)


class LinearRampupSqrtDecayByBatchSizeAndReplicas(BaseSchedule):
  """Warms up over a number of examples, then falls as 1 / sqrt(step)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_examples', 256 * 2**20, 'Length of the warm-up, in examples.')
    p.Define('batch_size', None, 'Examples in the batch of one replica.')
    p.Define('num_replicas', None, "Number of replicas; None is the job's.")
    return p

  def _At(self, step: tf.Tensor) -> Any:
    n = self.check.Integer('num_replicas', optional=True) or self.cluster.num_splits_per_client
    examples = self.check.Number('warmup_examples', 1)
    return _InverseSqrt(step + 1, examples / (self.check.Integer('batch_size') * n))


class TransformerSchedule(BaseSchedule):
  """The schedule of Vaswani et al. (2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_steps', 4000, 'Length of the warm-up.')
    p.Define('model_dim', 512, 'Width of the model; the factor goes as its inverse root.')
    p.Define('worker_replicas', 1, 'Multiplies the length of the warm-up.')
    p.Define('decay_end', None, 'If set, the step from which the factor is flat.')
    p.Define('start_step', 0, 'Steps that the decay counts as already done.')
    p.Define('decay_factor', -0.5, 'The power of the step that the decay follows.')
    p.Define('cyclical_step', None, 'If set, the schedule starts anew after so many steps.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    p, period = self.params, self.check.Integer('cyclical_step', optional=True)
    step = _UpToDecayEnd(self, step)
    step = (step % period if period else step) + 1
    warmup = self._WarmUp() * self.check.Integer('worker_replicas')
    shape = tf.minimum(
      step * warmup ** (p.decay_factor - 1), (step + p.start_step) ** p.decay_factor
    )
    return self.check.Integer('model_dim') ** -0.5 * shape


def _UpToDecayEnd(schedule: BaseSchedule, step: tf.Tensor) -> tf.Tensor:
  end = schedule.check.Number('decay_end', optional=True)
  return step if end is None else tf.minimum(step, end)


class TransformerScheduleNoWarmUp(BaseSchedule):
  """`TransformerSchedule`, flat at its peak in place of the warm-up."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('decay_start', 4000, 'Where the decay starts.')
    p.Define('decay_end', None, 'If set, the step from which the factor is flat again.')
    p.Define('model_dim', 512, 'Width of the model; the factor goes as its inverse root.')
    p.Define('worker_replicas', 1, 'Multiplies `decay_start`.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    p = self.params
    step = tf.maximum(_UpToDecayEnd(self, step) + 1, p.decay_start * p.worker_replicas)
    return tf.math.rsqrt(self.check.Integer('model_dim') * step)


class TransformerMLPerfSchedule(BaseSchedule):
  """`TransformerSchedule` as MLPerf's reference model counts it, from a factor of 0."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_steps', 4000, 'Length of the warm-up.')
    p.Define('warmup_init_fraction', 0.0, 'The factor at step 0, as a share of the peak.')
    p.Define('model_dim', 512, 'Width of the model; the factor goes as its inverse root.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    warmup = self._WarmUp()
    ramp = _Mix(self.params.warmup_init_fraction, 1, _Progress(step, 0, warmup))
    return ramp * tf.math.rsqrt(self.check.Integer('model_dim') * tf.maximum(step, warmup))


class SqrtDecay(BaseSchedule):
  """multiplier / sqrt(max(step - offset, warmup_steps))."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_steps', 10_000, 'Length of the flat start.')
    p.Define('multiplier', 1.0, 'Scales the factor.')
    p.Define('offset', 0.0, 'Delays the decay.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    p = self.params
    flat = self._WarmUp()
    return p.multiplier * tf.math.rsqrt(tf.maximum(step - p.offset, flat))


class SqrtDecayToZero(BaseSchedule):
  """Flat, then 1 / sqrt(step) shifted and scaled to reach 0, where it stays."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_steps', 10_000.0, 'Length of the flat start.')
    p.Define('starting_lr', 0.01, 'The factor at the start.')
    p.Define('final_steps', 100_000.0, 'Where the factor reaches 0.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    first = self._WarmUp()
    last = self.check.Number('final_steps', first, ends='(]')
    height = tf.maximum(tf.math.rsqrt(tf.maximum(step, first)) - last**-0.5, 0)
    return self.params.starting_lr * height / (first**-0.5 - last**-0.5)


class EmaDecaySchedule(BaseSchedule):
  """min(ema_decay, (1 + step) / (10 + step)): a moving average that forgets its start quickly."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('ema_decay', 0.9999, 'The decay in the long run.')
    return p

  def _At(self, step: tf.Tensor) -> Any:
    return tf.minimum((1 + step) / (10 + step), self.params.ema_decay)


class _Composite(BaseSchedule):
  """A schedule made of others."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('schedules', None, 'Params of the parts.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if not params.schedules:
      self.check.Fail('schedules', 'a list of schedules')
    self.CreateChildren('schedules', params.schedules)


class CombinedMinimumSchedule(_Composite):
  """The lowest of several schedules."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(schedules=[LinearSchedule.Params()])

  def Value(self, step: Any = None) -> tf.Tensor:
    return tf.reduce_min([_ValueAt(part, self.GetStep(step)) for part in self.schedules])


class PiecewiseSchedule(_Composite):
  """Schedules one after the other, each counting steps from its own start."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('boundaries', None, 'The steps at which the next schedule starts.')
    return p

  def Value(self, step: Any = None) -> tf.Tensor:
    step, boundaries = self.GetStep(step), self._Boundaries('schedules')
    parts = zip(self.schedules, [0, *boundaries], strict=True)
    return _Pick(step, boundaries, [_ValueAt(s, tf.maximum(step - start, 0)) for s, start in parts])


class CycleSchedule(_Composite):
  """Schedules that take turns."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('steps', None, "Length of each schedule's turn.")
    p.Define('pass_absolute_step', True, "Whether they see the global step, or the cycle's.")
    return p

  def Value(self, step: Any = None) -> tf.Tensor:
    step = self.GetStep(step)
    *boundaries, period = itertools.accumulate(self.check.Integers('steps', len(self.schedules)))
    seen = step if self.params.pass_absolute_step else step % period
    return _Pick(step % period, boundaries, [_ValueAt(part, seen) for part in self.schedules])


class DevBasedSchedule(BaseSchedule):
  """Lowers the factor whenever a metric has stopped improving.

  The factor is a variable, which the host moves between loops with `Advance`. In a loop of your
  own, where `metric_history` has a `logdir`, each evaluation of `Value` moves it.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('metric_history', early_stop.MetricHistory.Params(), 'The metric to watch.')
    p.Define('tolerance', 0.0, 'A smaller gain than this is no improvement.')
    p.Define('window', 10_000, 'Steps to wait for an improvement.')
    p.Define('decay', 0.5, 'Multiplies the factor when the wait is over.')
    p.Define('min_factor', 0.01, 'The floor.')
    return p

  def _CreateLayerVariables(self) -> None:
    self.check.Integer('window')
    self.check.Number('decay', 0, 1, '(]')
    for name, value, dtype in (('cur_factor', 1.0, tf.float32), ('ref_step', 0, tf.int64)):
      weight = weight_init.WeightParams([], weight_init.WeightInit.Constant(value), dtype)
      self.CreateVariable(name, weight, trainable=False, kind=variables.Kind.HOST)
    if self.params.metric_history.logdir:
      self._metric_history = early_stop.MetricHistory(self.params.metric_history)

  def Value(self, step: Any = None) -> tf.Tensor:
    own = [self.vars.cur_factor, self.vars.ref_step]
    if step_context.Current() or not self.params.metric_history.logdir:
      return step_context.Read(own[0])

    def Next(factor: Any, ref_step: Any) -> tuple[Any, Any]:
      factor, ref_step = self.Advance(self._metric_history.Read(), factor, ref_step)
      return np.float32(factor), np.int64(ref_step)

    new = tf.numpy_function(Next, [v.read_value() for v in own], [tf.float32, tf.int64])
    with tf.control_dependencies([v.assign(x) for v, x in zip(own, new, strict=True)]):
      return tf.reshape(new[0], [])

  def Advance(self, history: early_stop.History, factor: float, ref_step: int) -> tuple[float, int]:
    """Returns the next (cur_factor, ref_step). The same history again changes nothing."""
    p = self.params
    for step, best_step in early_stop.BestSteps(history, p.metric_history.minimize, p.tolerance):
      ref_step = max(ref_step, best_step)
      if step - ref_step >= p.window:
        factor, ref_step = max(factor * p.decay, p.min_factor), step
    return factor, ref_step
