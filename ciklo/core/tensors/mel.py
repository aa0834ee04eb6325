"""The steps from a waveform to the energies of its mel bands."""

import numpy as np
import tensorflow as tf

from ciklo.core.base import target
from ciklo.core.tensors import shapes


def Frames(waveform: tf.Tensor, size: int, step: int) -> tf.Tensor:
  """Maps [batch, time] to its whole frames [batch, frames, size], of which there may be none."""
  batch, time = shapes.GetShape(waveform)
  frames = (tf.maximum if tf.is_tensor(time) else max)((time - size) // step + 1, 0)
  # A frame is a few steps side by side, so it takes slices and no gather.
  parts = -(-size // step)
  steps = frames + parts - 1
  x = shapes.PadSequenceDimension(waveform[:, : steps * step], steps * step, 0)
  x = tf.reshape(x, [batch, steps, step])
  return tf.concat([x[:, i : i + frames, : min(step, size - i * step)] for i in range(parts)], 2)


def Power(frames: tf.Tensor, window: np.ndarray, fft_size: int) -> tf.Tensor:
  """Returns the squared magnitudes of the windowed frames' Fourier transforms.

  Args:
    frames: float32 [batch, frames, size].
    window: [size].
    fft_size: at least `size`; zeros follow each frame up to it.

  Returns:
    float32 [batch, frames, fft_size // 2 + 1].
  """
  if len(window) > fft_size:
    raise ValueError(f'A transform of {fft_size} samples would cut a frame of {len(window)}.')
  where = target.Current()
  # An FFT is three times as fast on a CPU. A product is what a TPU is made for, and what a
  # partitioner is sure to cut by rows.
  if where.kind == 'TPU' or where.mesh.size > 1:
    angles = 2 * np.pi / fft_size * np.outer(np.arange(len(window)), np.arange(fft_size // 2 + 1))
    real, imaginary = (
      _Product(frames, window[:, None] * wave(angles)) for wave in (np.cos, np.sin)
    )
  else:
    spectrum = tf.signal.rfft(frames * window.astype(np.float32), [fft_size])
    real, imaginary = tf.math.real(spectrum), tf.math.imag(spectrum)
  return tf.square(real) + tf.square(imaginary)


def _Product(x: tf.Tensor, matrix: np.ndarray) -> tf.Tensor:
  return tf.einsum('bfs,sk->bfk', x, tf.constant(matrix, tf.float32))
