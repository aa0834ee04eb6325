"""Whisper's log-mel features."""

from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.tensors import mel
from ciklo.core.tensors import shapes

SAMPLE_RATE, FRAME_SIZE, FRAME_STEP = 16_000, 400, 160
_SILENCE, _RANGE = -10.0, 8.0  # In powers of ten: the least energy, and the most below the peak.


def LogMel(waveform: tf.Tensor, bins: int, window: int, frames: Any) -> tf.Tensor:
  """Returns the first features of a recording that silence extends to a whole window.

  Args:
    waveform: [batch, time], in [-1, 1].
    bins: the number of mel bands.
    window: the frames of a whole window. Samples past it are not read.
    frames: how many to return, at most `window`.

  Returns:
    float32 [batch, frames, bins].
  """
  # Later frames hold zeros alone, so they need no transform.
  heard = Least(-(-shapes.GetShape(waveform)[1] // FRAME_STEP) + 2, window)
  x = shapes.PadSequenceDimension(waveform[:, : heard * FRAME_STEP], heard * FRAME_STEP, 0)
  x = tf.pad(x, [[0, 0], [FRAME_SIZE // 2, FRAME_SIZE // 2 - 1]], 'REFLECT')
  hann = np.hanning(FRAME_SIZE + 1)[:-1]
  power = mel.Power(mel.Frames(x, FRAME_SIZE, FRAME_STEP), hann, FRAME_SIZE)
  energy = tf.einsum('bfk,km->bfm', power, Filters(bins))
  logs = tf.math.log(tf.maximum(energy, 10**_SILENCE)) / np.log(10)
  floor = tf.reduce_max(logs, [1, 2], keepdims=True) - _RANGE
  logs = shapes.PadSequenceDimension(logs[:, :frames], frames, _SILENCE)
  return tf.maximum(logs, floor) / 4 + 1


def Filters(bins: int) -> np.ndarray:
  """Returns [frequencies, bins]: triangles of equal area on the scale of Slaney (1998)."""
  # It has 15 mels in its first 1,000 Hz, and from there 27 for each factor of 6.4.
  mels = np.linspace(0, 15 + 27 * np.emath.logn(6.4, SAMPLE_RATE / 2000), bins + 2)
  corners = 1000 * np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27))
  hertz = np.fft.rfftfreq(FRAME_SIZE, 1 / SAMPLE_RATE)
  triples = np.lib.stride_tricks.sliding_window_view(corners, 3)
  return np.stack([np.interp(hertz, x, [0, 2 / (x[2] - x[0]), 0]) for x in triples], 1).astype('f')


def Least(size: Any, limit: int) -> Any:
  """Returns the smaller, which is static if `size` is."""
  return tf.minimum(size, limit) if tf.is_tensor(size) else min(size, limit)
