"""Lingvo's helpers for recordings, which ported speech tasks import. This is no command."""

import io
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.audio import sound
from ciklo.core.base import errors
from ciklo.core.tensors import checks
from ciklo.core.tensors import mel

_RATE, _FRAME, _STEP, _FFT_SIZE = 16000, 400, 160, 1024


def DecodeFlacToWav(input_bytes: bytes) -> bytes:
  """Returns a FLAC file as a WAV file of 16 bits."""
  soundfile, out = sound.Libraries()[0], io.BytesIO()
  try:
    samples, rate = soundfile.read(io.BytesIO(input_bytes), dtype='int16')
  except soundfile.SoundFileError:
    raise errors.Refused('the bytes given to DecodeFlacToWav are no FLAC file.') from None
  soundfile.write(out, samples, rate, 'PCM_16', format='WAV')
  return out.getvalue()


def DecodeWav(input_bytes: Any) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the rate of a WAV file of 16 bits, and its samples [time, channels] from -1 to 1."""
  samples, rate = tf.audio.decode_wav(input_bytes)
  return rate, samples


def AudioToMfcc(
  sample_rate: int, audio: Any, window_size_ms: int, window_stride_ms: int, num_coefficients: int
) -> tf.Tensor:
  """Maps [time, channels] to cepstral coefficients [channels, frames, num_coefficients]."""
  size, step = (int(sample_rate * ms // 1000) for ms in (window_size_ms, window_stride_ms))
  power = tf.raw_ops.AudioSpectrogram(
    input=audio, window_size=size, stride=step, magnitude_squared=True
  )
  return tf.raw_ops.Mfcc(
    spectrogram=power, sample_rate=sample_rate, dct_coefficient_count=num_coefficients
  )


def ExtractLogMelFeatures(wav_bytes_t: Any) -> tf.Tensor:
  """Maps a mono WAV file at 16 kHz to [1, frames, 80, 1], as a noiseless `MelAsrFrontend` does."""
  rate, samples = DecodeWav(wav_bytes_t)
  check = checks.Check(tf.equal(rate, _RATE), f'ExtractLogMelFeatures needs a rate of {_RATE} Hz.')
  x = checks.with_dependencies([check], 32768 * tf.squeeze(samples, 1))[None]
  frames = mel.Frames(x[:, 1:] - 0.97 * x[:, :-1], _FRAME, _STEP)
  spectrum = tf.sqrt(mel.Power(frames, np.hanning(_FRAME + 1)[:-1], _FFT_SIZE))
  bands = tf.signal.linear_to_mel_weight_matrix(80, _FFT_SIZE // 2 + 1, _RATE, 125.0, 7600.0)
  return tf.math.log(tf.maximum(tf.tensordot(spectrum, bands, 1), 1.0))[..., None]
