"""From a waveform to log-mel features, in the graph."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.tensors import mel
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

_FULL_SCALE = 32768.0
_NOISE_PERIOD = 8191  # In evaluation. It is prime, so that frames meet it at ever new places.


class AsrFrontendConfig(NamedTuple):
  """What the layers around a front end need to know of it.

  Attributes:
    is_null: whether it hands its input on unchanged.
    src_type: what it takes.
    src_pcm_scale: the size of the loudest sample.
    src_pcm_sample_rate: in Hz.
    output_dim: features in a frame.
    input_frame_ratio: samples from one frame to the next.
  """

  is_null: bool
  src_type: str
  src_pcm_scale: float
  src_pcm_sample_rate: float
  output_dim: int
  input_frame_ratio: int


class MelAsrFrontend(base_layer.BaseLayer):
  """Computes log-mel features. A padded row gets the frames that it would get alone.

  The order is: pre-emphasis, noise, frames, window, spectrum, mel bands, logarithm, normalisation,
  stacking.

  Attributes:
    window_frame_size: the samples that a frame reads, with the one that pre-emphasis needs.
    window_frame_step: the samples between frames, before `frame_stride`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'frontend'
    p.Define('sample_rate', 16000.0, 'Samples a second.')
    p.Define('channel_count', 1, 'It has to be 1; mix other recordings down first.')
    p.Define('frame_size_ms', 25.0, 'Length of a frame.')
    p.Define('frame_step_ms', 10.0, 'Time from the start of a frame to that of the next.')
    p.Define('num_bins', 80, 'Number of mel bands.')
    p.Define('lower_edge_hertz', 125.0, 'Where the first band starts.')
    p.Define('upper_edge_hertz', 7600.0, 'Where the last band ends; at most half of sample_rate.')
    p.Define('preemph', 0.97, 'Each sample loses this share of the one before it.')
    p.Define(
      'noise_scale',
      8.0,
      'Deviation of the noise that is added. In evaluation every recording gets the same noise.',
    )
    p.Define('window_fn', 'HANNING', "'HANNING', or None for a rectangle.")
    p.Define('pad_end', False, 'Whether to keep the frames that run past the end, into silence.')
    p.Define('per_bin_mean', None, 'If given, a list that is taken off the logarithms.')
    p.Define('per_bin_stddev', None, 'If given, a list by which they are then divided.')
    p.Define('stack_left_context', 0, 'Earlier frames that are joined to each one.')
    p.Define('stack_right_context', 0, 'Later frames that are joined to each one.')
    p.Define('frame_stride', 1, 'One in this many frames is kept, after they are joined.')
    p.Define('fft_overdrive', True, 'Whether to double the transform, which has at least 512.')
    p.Define('output_floor', 1.0, 'A band is raised to this before its logarithm is taken.')
    p.Define('compute_energy', False, 'Whether bands add up squared magnitudes, not magnitudes.')
    p.Define('use_divide_stream', False, 'Whether to divide the samples by 32,768 first.')
    return p

  @staticmethod
  def GetConfigFromParams(params: Any) -> AsrFrontendConfig:
    """Returns the `config` of the layer that `params` describe."""
    p = params
    output_dim = p.num_bins * (p.stack_left_context + 1 + p.stack_right_context)
    ratio = round(p.sample_rate * p.frame_step_ms / 1000) * p.frame_stride
    return AsrFrontendConfig(False, 'pcm', _FULL_SCALE, float(p.sample_rate), output_dim, ratio)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    rate = check.Number('sample_rate', ends='(]')
    check.Choice('channel_count', [1])
    for field, least in (('frame_size_ms', 2), ('frame_step_ms', 1)):
      if round(rate * check.Number(field) / 1000) < least:
        check.Fail(field, f'at least {1000 * least / rate:g} at this sample_rate')
    if check.Number('upper_edge_hertz', ends='(]') > rate / 2:
      check.Fail('upper_edge_hertz', f'at most {rate / 2:g}, which is half of sample_rate')
    check.Number('lower_edge_hertz', 0, p.upper_edge_hertz, '[)')
    check.Number('preemph', -1, 1)
    check.Number('noise_scale')
    check.Number('output_floor', ends='(]')
    check.Choice('window_fn', ['HANNING', None])
    for field in ('pad_end', 'fft_overdrive', 'compute_energy', 'use_divide_stream'):
      check.Choice(field, [False, True])
    p.num_bins, p.frame_stride = check.Integer('num_bins'), check.Integer('frame_stride')
    for field in ('stack_left_context', 'stack_right_context'):
      p.Set(**{field: check.Integer(field, minimum=0)})
    if p.per_bin_mean is not None:
      check.Numbers('per_bin_mean', p.num_bins)
    if p.per_bin_stddev is not None and min(check.Numbers('per_bin_stddev', p.num_bins)) <= 0:
      check.Fail('per_bin_stddev', 'a list of numbers above 0')

    size = round(rate * p.frame_size_ms / 1000)
    self.window_frame_size: int = size + 1
    self.window_frame_step: int = round(rate * p.frame_step_ms / 1000)
    self._fft_size = max(512, 1 << (size - 1).bit_length()) * (2 if p.fft_overdrive else 1)
    # As in `tf.signal.hann_window`, it is periodic at an even size and symmetric at an odd one.
    self._window = np.hanning(size | 1)[:size] if p.window_fn else np.ones(size)

  @property
  def config(self) -> AsrFrontendConfig:
    """What the layer takes and gives."""
    return self.GetConfigFromParams(self.params)

  def FProp(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Computes the features, in float32 whatever the type in which they are returned.

    Args:
      theta: the layer has no weights.
      input_batch: `src_inputs` on the scale of int16, as [batch, time], [batch, time, 1] or
        [batch, time, samples of a packet, 1]; and `paddings` [batch, time].

    Returns:
      `src_inputs` [batch, frames, config.output_dim, 1], with zeros in the padding, and `paddings`
      [batch, frames]. There is at least one frame, which is padding if no recording is that long.
    """
    p, size, step = self.params, self.window_frame_size, self.window_frame_step
    x, paddings = _Mono(input_batch.src_inputs, input_batch.paddings)
    time, samples = shapes.GetShape(x)[1], padding.LengthsFromPaddings(paddings)
    larger = tf.maximum if tf.is_tensor(time) else max
    needed = larger((time - 1) // step * step + size if p.pad_end else time, size)
    x = shapes.PadSequenceDimension(padding.ApplyPadding(paddings, x), needed, 0)
    features = self._Features(x / _FULL_SCALE if p.use_divide_stream else x)

    counts = (samples - (1 if p.pad_end else size)) // step + 1
    # Padding within a recording takes out the frames that touch it.
    gaps = (paddings > 0) & (tf.range(time) < samples[:, None])
    gaps = mel.Frames(shapes.PadSequenceDimension(gaps, needed, False), size, step)
    padded = tf.reduce_any(gaps, 2) | (tf.range(shapes.GetShape(features)[1]) >= counts[:, None])
    if p.stack_left_context or p.stack_right_context or p.frame_stride > 1:
      features, padded = self._Stacked(features, padded, counts)
    features = self._CastToFPropDtype(padding.ApplyPadding(padded[..., None], features))
    return NestedMap(src_inputs=features[..., None], paddings=tf.cast(padded, paddings.dtype))

  def _Features(self, x: tf.Tensor) -> tf.Tensor:
    """Maps [batch, time] to [batch, frames, num_bins]."""
    p = self.params
    x = x[:, 1:] - p.preemph * x[:, :-1] if p.preemph else x[:, :-1]
    if p.noise_scale:
      x += p.noise_scale * self._Noise(*shapes.GetShape(x))
    frames = mel.Frames(x, len(self._window), self.window_frame_step)
    spectrum = mel.Power(frames, self._window, self._fft_size)
    if not p.compute_energy:
      spectrum = tf.sqrt(spectrum + 1e-30)  # The root has no gradient at 0.
    bands = tf.signal.linear_to_mel_weight_matrix(
      p.num_bins, self._fft_size // 2 + 1, p.sample_rate, p.lower_edge_hertz, p.upper_edge_hertz
    )
    features = tf.math.log(tf.maximum(tf.tensordot(spectrum, bands, 1), p.output_floor))
    if p.per_bin_mean is not None:
      features -= np.float32(p.per_bin_mean)
    return features if p.per_bin_stddev is None else features / np.float32(p.per_bin_stddev)

  def _Noise(self, batch: Any, time: Any) -> tf.Tensor:
    """Returns standard normal values for [batch, time] that do not change as `time` grows."""
    if not self.do_eval:
      return tf.transpose(randomness.Normal([time, batch], self.NextSeed()))
    # Silence has to sound as it did in training, and a transcript has to repeat.
    period = np.random.RandomState(0).standard_normal(_NOISE_PERIOD).astype(np.float32)
    return tf.tile(period, [time // _NOISE_PERIOD + 1])[:time]

  def _Stacked(
    self, features: tf.Tensor, padded: tf.Tensor, counts: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Joins and strides frames. Each row's own first and last frames repeat beyond its ends."""
    p = self.params
    batch, frames = shapes.GetShape(padded)
    centres = tf.range(0, frames, p.frame_stride)
    places = centres[:, None] + tf.range(-p.stack_left_context, p.stack_right_context + 1)
    places = tf.maximum(tf.minimum(places, counts[:, None, None] - 1), 0)
    shape = [batch, -(-frames // p.frame_stride), self.config.output_dim]
    features = tf.reshape(tf.gather(features, places, batch_dims=1), shape)
    padded = tf.reduce_any(tf.gather(padded, places, batch_dims=1), 2)
    return features, padded | (centres >= counts[:, None])


def _Mono(x: Any, paddings: Any) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns float32 samples [batch, time] and their paddings."""
  x, paddings = tf.cast(x, tf.float32), tf.convert_to_tensor(paddings)
  if x.shape.rank == 4:
    batch, packets, size, _ = shapes.GetShape(shapes.HasShape(x, [-1, -1, -1, 1]))
    x, paddings = tf.reshape(x, [batch, packets * size]), tf.repeat(paddings, size, axis=1)
  elif x.shape.rank == 3:
    x = shapes.HasShape(x, [-1, -1, 1])[..., 0]
  return shapes.HasRank(x, 2), shapes.HasShape(paddings, shapes.GetShape(x))
