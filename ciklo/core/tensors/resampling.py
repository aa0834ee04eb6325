"""Changes of the sample rate, as products with the phases of a Kaiser-windowed sinc.

The filter passes what lies below 91% of the lower rate's Nyquist frequency, and stops what lies
above that frequency. Those are the edges of soxr's default, through which files are read.
"""

from collections.abc import Sequence
import dataclasses
import fractions
import math
from typing import Any

import tensorflow as tf

from ciklo.core.tensors import checks
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

LOWEST_RATE, HIGHEST_RATE = 1_000, 384_000
_PASS_BAND = 0.9136
_PHASES = 128  # At most this many outputs share one window of inputs.
_TILE = 2**20  # About this many inputs are gathered at a time.


@dataclasses.dataclass(frozen=True)
class _Filter:
  """Makes `up` outputs of `down` inputs, with a stop band that is `decibels` down.

  Output j lies at input j * down / up. `up` and `down` are ints or int64 tensors.
  """

  up: Any
  down: Any
  decibels: float

  @property
  def half_width(self) -> int:
    """In samples of the lower rate, by Kaiser's formula."""
    return math.ceil((self.decibels - 7.95) / (2.285 * math.pi * (1 - _PASS_BAND)) / 2)

  @property
  def reach(self) -> Any:
    """The half width in inputs."""
    return _Ceil(self.half_width * _Max(self.up, self.down), self.up)

  def Width(self, count: Any) -> Any:
    """Returns the size of a window that holds all inputs of `count` outputs in a row."""
    return _Ceil(count * self.down, self.up) + 2 * self.reach + 1

  def Weights(self, inputs: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
    """Maps two int64 vectors of positions to float32 [inputs, outputs]."""
    # Distances are whole numbers until they are small, so that no position is rounded.
    unit = tf.cast(_Max(self.up, self.down), tf.float32)
    distance = tf.cast(inputs[:, None] * self.up - outputs * self.down, tf.float32) / unit
    cutoff, beta = (1 + _PASS_BAND) / 2, 0.1102 * (self.decibels - 8.7)
    angle = math.pi * cutoff * distance
    sinc = tf.where(tf.equal(angle, 0), 1.0, tf.math.divide_no_nan(tf.sin(angle), angle))
    arc = beta * tf.sqrt(tf.nn.relu(1 - tf.square(distance / self.half_width)))
    window = tf.math.bessel_i0e(arc) / tf.math.bessel_i0e(beta) * tf.exp(arc - beta)
    gain = cutoff * tf.cast(self.up, tf.float32) / unit
    return tf.where(arc > 0, gain * sinc * window, 0.0)


def Stretch(
  waveform: tf.Tensor, speeds: Sequence[fractions.Fraction], choices: tf.Tensor, time: Any
) -> tf.Tensor:
  """Plays each row at one of a few speeds, in one product whose shapes XLA compiles.

  Args:
    waveform: float32 [batch, any], with silence before and after it.
    speeds: inputs for each output, with a small common denominator.
    choices: int32 [batch], an index into `speeds`.
    time: the number of outputs.

  Returns:
    [batch, time], in which aliases are 60 dB down. A row at speed 1 is not filtered.
  """
  batch, size = shapes.GetShape(waveform)
  period = math.lcm(*(speed.denominator for speed in speeds))
  count = period * _Ceil(80, period)  # Fewer outputs to a window cost copies, and more cost zeros.
  filters = [_Filter(count, int(count * speed), 60) for speed in speeds]
  widest = max(filters, key=lambda x: x.down)
  # Every window starts on a multiple of this, so runs of samples are gathered and not single ones.
  run = math.gcd(*(x.down for x in filters))
  blocks, runs = _Ceil(time, count), _Ceil(widest.Width(count), run)
  inputs, outputs = _Range(runs * run) - widest.reach, _Range(count)
  unchanged = tf.cast(tf.equal(inputs[:, None], outputs), tf.float32)
  weights = [unchanged if x.down == count else x.Weights(inputs, outputs) for x in filters]

  needed = _Max(blocks * (widest.down // run) + runs, _Ceil(widest.reach + size, run))
  padded = tf.pad(waveform, [[0, 0], [widest.reach, needed * run - widest.reach - size]])
  steps = tf.gather([x.down // run for x in filters], choices)
  places = steps[:, None, None] * tf.range(blocks)[:, None] + tf.range(runs)
  windows = tf.gather(tf.reshape(padded, [batch, needed, run]), places, batch_dims=1)
  out = tf.reshape(windows, [batch, blocks, runs * run]) @ tf.gather(weights, choices)
  return tf.reshape(out, [batch, blocks * count])[:, :time]


def Resample(
  waveform: tf.Tensor, samples: tf.Tensor, rate: tf.Tensor, to: int
) -> tuple[tf.Tensor, tf.Tensor]:
  """Brings recordings from a rate that is known only as the graph runs to another. Not for XLA.

  Args:
    waveform: float32 [batch, time].
    samples: int32 [batch], how many of those count.
    rate: int32 scalar, in Hz.
    to: the rate wanted.

  Returns:
    The waveform, with zeros after each row's samples, and the number of those, which is rounded as
    soxr rounds it. At equal rates, the arguments as they are.
  """
  waveform, samples = shapes.HasRank(waveform, 2), shapes.HasRank(samples, 1)
  rate, time = tf.cast(rate, tf.int64), tf.shape(waveform, tf.int64)[1]
  allowed = tf.clip_by_value(rate, LOWEST_RATE, HIGHEST_RATE)
  conditions = {
    f'the sample rate has to be from {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz.': allowed == rate,
    'a number of samples is negative, or more than the waveform has.': (
      (samples >= 0) & (tf.cast(samples, tf.int64) <= time)
    ),
    f'the waveform would have over 2 billion samples at {to:,} Hz; send it in pieces.': (
      time * to // allowed <= 2 * 10**9
    ),
  }
  passed = [checks.Check(holds, checks.Mistake(text)) for text, holds in conditions.items()]
  rate = checks.with_dependencies(passed, allowed)
  out, counts = tf.cond(
    tf.equal(rate, to) | tf.equal(tf.size(waveform, tf.int64), 0),
    lambda: (waveform, samples),
    lambda: _InTiles(waveform, tf.cast(samples, tf.int64), rate, to),
  )
  return tf.ensure_shape(out, [waveform.shape[0], None]), counts


def _InTiles(
  waveform: tf.Tensor, samples: tf.Tensor, rate: tf.Tensor, to: int
) -> tuple[tf.Tensor, tf.Tensor]:
  """The phases repeat after a period. A tile is a group of phases in a run of periods."""
  batch, time = tf.unstack(tf.shape(waveform, tf.int64))
  total, counts = ((2 * n * to + rate) // (2 * rate) for n in (time, samples))
  divisors = tf.constant([n for n in range(1, to + 1) if not to % n], tf.int64)
  common = tf.reduce_max(tf.where(tf.equal(rate % divisors, 0), divisors, 1))
  repeats = _Max(_PHASES // (to // common), 1)
  up, down = repeats * (to // common), repeats * (rate // common)
  lowpass = _Filter(up, down, 125)
  count = _Ceil(up, _Ceil(up, _PHASES))
  groups, periods = _Ceil(tf.clip_by_value(total, 1, up), count), _Ceil(_Max(total, 1), up)
  width = lowpass.Width(count)
  runs = _Ceil(periods, _Max(_TILE // (batch * width), 1))
  run = _Ceil(periods, runs)

  def Group(first: tf.Tensor) -> tf.Tensor:
    inputs, outputs = first * down // up - lowpass.reach + _Range(width), first + _Range(count)
    weights = lowpass.Weights(inputs, outputs)

    def Tile(period: tf.Tensor) -> tf.Tensor:
      rows = period + _Range(run)[:, None]
      places = rows * down + inputs
      windows = tf.gather(waveform, tf.clip_by_value(places, 0, time - 1), axis=1)
      windows = padding.ApplyPadding((places < 0) | (places >= samples[:, None, None]), windows)
      beyond = rows * up + outputs >= counts[:, None, None]
      return padding.ApplyPadding(beyond, windows @ weights)

    return _Map(Tile, _Range(runs) * run)

  out = tf.transpose(_Map(Group, _Range(groups) * count), [2, 1, 3, 0, 4])
  out = tf.reshape(out, [batch, runs * run, groups * count])[:, :, :up]
  return tf.reshape(out, [batch, -1])[:, :total], tf.cast(counts, tf.int32)


def _Map(function: Any, values: tf.Tensor) -> tf.Tensor:
  """One at a time, which is what bounds the memory."""
  return tf.map_fn(function, values, parallel_iterations=1, fn_output_signature=tf.float32)


def _Range(size: Any) -> tf.Tensor:
  return tf.range(size, dtype=tf.int64)


def _Ceil(a: Any, b: Any) -> Any:
  return -(-a // b)


def _Max(a: Any, b: Any) -> Any:
  return tf.maximum(a, b) if tf.is_tensor(a) or tf.is_tensor(b) else max(a, b)
