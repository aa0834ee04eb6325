"""From a waveform to an encoder's frames."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers.speech import augmentation
from ciklo.core.layers.speech import speed
from ciklo.core.model import base_layer
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.tasks.asr import encoder
from ciklo.tasks.asr import frontend

_FULL_SCALE = 32768


class Listener(base_layer.BaseLayer):
  """Speed perturbation, the front end, a mean taken off, SpecAugment and the encoder.

  Taking off each band's mean undoes the loudness and the microphone. It is the mean of the
  recording, or for a causal encoder that of the frames so far.

  Attributes:
    output_dim: channels of a frame.
    frame_seconds: the time from one frame to the next.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sample_rate', 0, 'Samples a second.')
    p.Define('speed', speed.SpeedPerturbation.Params(), 'Changes the speed in training.')
    p.Define('frontend', frontend.MelAsrFrontend.Params(), 'Makes the features.')
    p.Define('specaugment', augmentation.SpectrumAugmenter.Params(), 'Masks them in training.')
    p.Define(
      'tail_frames',
      8,
      'Blank features after each recording, during which a model can finish writing.',
    )
    p.Define('encoder', encoder.ConformerEncoder.Params(), 'The encoder.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, rate = self.params, self.check.Integer('sample_rate')
    own, usual = p.frontend.Copy(), p.frontend.cls.Params()
    if own.sample_rate not in (rate, usual.sample_rate):
      self.check.Fail('frontend.sample_rate', f"left alone; it follows the input's, {rate}")
    if own.upper_edge_hertz == usual.upper_edge_hertz:
      own.upper_edge_hertz = min(own.upper_edge_hertz, 0.475 * rate)
    self.CreateChild('speed', p.speed)
    self.CreateChild('frontend', own.Set(sample_rate=rate))
    self.CreateChild('specaugment', p.specaugment)
    config, self._tail = self.frontend.config, self.check.Integer('tail_frames', minimum=0)
    self.CreateChild('encoder', self.check.Filled('encoder', input_dim=config.output_dim))
    self.output_dim = self.encoder.output_dim
    self.frame_seconds = config.input_frame_ratio * self.encoder.stride / rate

  @staticmethod
  def FramesPerSecond(params: hyperparams.Params) -> float:
    """Returns 1 / `frame_seconds` of the layer that `params` describe."""
    strides = params.frontend.frame_stride * params.encoder.subsampler.stride
    return 1000 / max(params.frontend.frame_step_ms * strides, 1e-3)

  def FProp(
    self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [batch, time] and its lengths to [batch, frames, output_dim] and their paddings."""
    return self.encoder.FProp(theta.encoder, *self.Features(theta, waveform, samples))

  def Features(
    self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns what the encoder takes: [batch, frames, bins] and their paddings."""
    waveform, samples = self.speed.FProp(theta.speed, waveform, samples)
    paddings = padding.PaddingsFromLengths(samples, shapes.GetShape(waveform)[1])
    out = self.frontend.FProp(
      theta.frontend, NestedMap(src_inputs=waveform * _FULL_SCALE, paddings=paddings)
    )
    x, counts = tf.cast(out.src_inputs[..., 0], tf.float32), 1 - out.paddings[..., None]
    if self.params.encoder.is_causal:
      mean = tf.cumsum(x, 1) / tf.maximum(tf.cumsum(counts, 1), 1)
    else:
      mean = tf.reduce_sum(x, 1, True) / tf.maximum(tf.reduce_sum(counts, 1, True), 1)
    x = self._CastToFPropDtype((x - mean) * counts)
    x, paddings = self.specaugment.FProp(theta.specaugment, x[..., None], out.paddings)
    x = tf.pad(x[..., 0], [[0, 0], [0, self._tail], [0, 0]])
    lengths = padding.LengthsFromPaddings(paddings) + self._tail
    return x, padding.PaddingsFromLengths(lengths, shapes.GetShape(x)[1])
