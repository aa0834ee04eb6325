"""Speed perturbation."""

import fractions
import numbers

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.tensors import resampling
from ciklo.core.tensors import shapes


class SpeedPerturbation(base_layer.BaseLayer):
  """Plays each recording faster or slower in training, pitch and all (Ko et al., 2015)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('speeds', [0.9, 1.0, 1.1], 'Each row draws one: a multiple of 0.01 from 0.5 to 2.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    speeds = params.speeds
    if not (isinstance(speeds, (list, tuple)) and speeds and all(map(_IsSpeed, speeds))):
      self.check.Fail('speeds', 'a list of multiples of 0.01 from 0.5 to 2, such as [0.9, 1, 1.1]')
    self._speeds = [fractions.Fraction(round(100 * speed), 100) for speed in speeds]

  def FProp(
    self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns both arguments at the new speeds, or as they are in evaluation.

    Args:
      theta: the layer has no weights.
      waveform: float32 [batch, time]. It comes back as [batch, ceil(time / lowest speed)], with
        zeros after each row's samples.
      samples: int32 [batch], how many of those count.
    """
    if self.do_eval or set(self._speeds) == {1}:
      return waveform, samples
    waveform, samples = shapes.HasRank(waveform, 2), shapes.HasRank(samples, 1)
    batch, time = shapes.GetShape(waveform)
    longest = _Duration(time, min(self._speeds))
    draws = randomness.UniformByRow([batch], self.NextSeed)
    choices = tf.cast(draws * len(self._speeds), tf.int32)
    out = resampling.Stretch(_Silenced(waveform, samples), self._speeds, choices, longest)
    durations = tf.stack([_Duration(samples, speed) for speed in self._speeds], 1)
    counts = tf.gather(durations, choices, batch_dims=1)
    return _Silenced(out, counts), counts


def _IsSpeed(x: object) -> bool:
  if not isinstance(x, numbers.Real) or isinstance(x, bool):
    return False
  return 0.5 <= float(x) <= 2 and abs(float(x) - round(float(x), 2)) < 1e-6


def _Duration(samples: tf.Tensor | int, speed: fractions.Fraction) -> tf.Tensor | int:
  """Returns ceil(samples / speed), without a product that could overflow."""
  whole, rest = samples // speed.numerator, samples % speed.numerator
  return whole * speed.denominator - (-rest * speed.denominator // speed.numerator)


def _Silenced(waveform: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
  return tf.where(tf.range(shapes.GetShape(waveform)[1]) < samples[:, None], waveform, 0.0)
