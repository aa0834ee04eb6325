"""A convolution through the discrete Fourier transform, made of matrix products alone.

The image is taken as periodic, with a margin of zeros of half the filter's size, so that each
frequency is one product over the channels. A real image needs only half the frequencies along its
height, and each complex product is three real ones (Gauss). On a CPU this is about twice as fast
as the direct sum for a 5x5 filter over many channels. The results agree to about 1e-6 of the
largest output of the same image.
"""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

# The transforms are bound by memory, so each of their multiplications costs more than a direct one.
_OVERHEAD = 2.5
# Below this many multiplications the extra ops cost more than they save.
_MIN_WORK = 1e8


def IsFaster(image_shape: Sequence[int], filter_shape: Sequence[int]) -> bool:
  """Whether `Conv2D` beats the direct sum on a CPU, by a count of multiplications."""
  batch, height, width, _ = image_shape
  rows, columns, depth_in, depth_out = filter_shape
  direct = batch * height * width * rows * columns * depth_in * depth_out
  half = (height + rows // 2) // 2 + 1
  products = 3 * half * (width + columns // 2)
  transforms = batch * (depth_in + depth_out) * 2 * width * (half * height + products)
  mixing = products * depth_in * depth_out * (batch + max(rows * columns, 32))
  return direct > max(_OVERHEAD * (transforms + mixing), _MIN_WORK)


def Conv2D(x: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
  """Equals `tf.nn.conv2d(x, w, 1, 'SAME')` for a static shape [batch, height, width, channels]."""
  batch, height, width, depth_in = x.shape
  rows, columns, _, depth_out = w.shape
  down, down_taps, down_back = _Tables(height, rows)
  across, across_taps, across_back = _Tables(width, columns)
  half = len(down) // 2 + 1
  # Each frequency that is kept stands for its mirror image too, unless it is its own.
  mirrored = np.where(2 * np.arange(half) % len(down) == 0, 1, 2)
  down, down_back = down[:half], down_back[:, :half] * mirrored

  # For a + ib of the image and c + id of the filter: (a + b) c, a (d - c) and b (c + d).
  a, b = np.hstack([across.real, -across.imag]), np.hstack([across.imag, across.real])
  x = tf.reshape(tf.transpose(x, [1, 2, 0, 3]), [height, -1])
  x = _Apply(_Interleave([down.real, down.imag], 0), x)
  x = _Apply(_Interleave([a + b, a, b], 0), tf.reshape(x, [half, 2 * width, -1]))
  taps = np.kron(down_taps[:half], across_taps)
  c, d = taps.real, taps.imag
  w = _Apply(_Interleave([c, d - c, c + d], 0), tf.reshape(w, [rows * columns, -1]))
  y = tf.matmul(tf.reshape(x, [-1, batch, depth_in]), tf.reshape(w, [-1, depth_in, depth_out]))

  # The product is (first - third) + i (first + second).
  back = _Interleave([across_back * (1 + 1j), across_back * 1j, -across_back], 1)
  y = _Apply(np.vstack([back.real, back.imag]), tf.reshape(y, [half, back.shape[1], -1]))
  y = _Apply(_Interleave([down_back.real, -down_back.imag], 1), tf.reshape(y, [2 * half, -1]))
  return tf.transpose(tf.reshape(y, [height, width, batch, depth_out]), [2, 0, 1, 3])


def _Tables(size: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
  """Returns the transforms of a signal and of a filter, and the inverse, along one axis."""
  period = size + taps // 2

  def Waves(positions: np.ndarray) -> np.ndarray:
    return np.exp(-2j * np.pi * np.outer(np.arange(period), positions) / period)

  signal = Waves(np.arange(size))
  return signal, Waves((taps - 1) // 2 - np.arange(taps)), signal.conj().T / period


def _Interleave(matrices: list[np.ndarray], axis: int) -> np.ndarray:
  shape = list(matrices[0].shape)
  shape[axis] *= len(matrices)
  return np.stack(matrices, axis + 1).reshape(shape)


def _Apply(matrix: np.ndarray, x: tf.Tensor) -> tf.Tensor:
  """Multiplies [..., m, n] from the left by a constant."""

  @tf.custom_gradient
  def Product(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    # TensorFlow's own gradient of a broadcast product would copy its result once more.
    return tf.constant(matrix, x.dtype) @ x, lambda grad: _Apply(matrix.T, grad)

  return Product(x)
