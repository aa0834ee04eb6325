"""The camera that makes the views, and through which the model looks at them.

It is at (0, 0, DISTANCE) in its own frame and looks at the origin, with x to the right and y up.
"""

from typing import Any

import numpy as np

DISTANCE = 3.0
_FOCAL_LENGTH = 2.75  # The unit sphere nearly fills an image.
_LIGHT = np.array([-0.35, 0.5, 0.79], np.float32)


def Project(points: Any) -> tuple[Any, Any]:
  """Maps an array or tensor [..., 3] to rows and columns [...], from 0 to 1 across the image."""
  scale = _FOCAL_LENGTH / 2 / (DISTANCE - points[..., 2])
  return 0.5 - points[..., 1] * scale, 0.5 + points[..., 0] * scale


def Rotation(azimuth: float, elevation: float) -> np.ndarray:
  """Returns the [3, 3] that turns a column vector into the frame of a camera at these radians."""
  (c, ce), (s, se) = np.cos([azimuth, elevation]), np.sin([azimuth, elevation])
  turn, tilt = [[c, 0, -s], [0, 1, 0], [s, 0, c]], [[1, 0, 0], [0, ce, -se], [0, se, ce]]
  return np.matmul(tilt, turn).astype(np.float32)


def Times(linear: np.ndarray, vectors: np.ndarray) -> np.ndarray:
  """Maps float32 [count, 3] by a [3, 3]. BLAS's threads would fight the trainer's for cores."""
  columns = np.ascontiguousarray(vectors.T)
  return np.einsum('ij,jn->in', linear.astype(np.float32), columns).T


def Shade(normals: np.ndarray) -> np.ndarray:
  """Returns the brightness, from 0.2 to 1, of the side of a surface that faces the camera."""
  facing = np.where(normals[:, 2] < 0, -1, 1)
  return 0.2 + 0.8 * np.clip(facing * np.einsum('ni,i->n', normals, _LIGHT), 0, 1)


def Render(points: np.ndarray, normals: np.ndarray, rotation: np.ndarray, size: int) -> np.ndarray:
  """Draws dense samples of a surface within the unit sphere as uint8 [size, size], on black."""
  seen, fine = Times(rotation, points), 2 * size
  rows, columns = ((x * fine).astype(np.int64) for x in Project(seen))
  # The largest key of a pixel is its nearest point's, whose number is in the low bits.
  keys = ((seen[:, 2] + 2) * 2**20).astype(np.int64) << 32 | np.arange(len(points))
  nearest = np.zeros(fine * fine, np.int64)
  np.maximum.at(nearest, rows * fine + columns, keys)
  shades = Shade(Times(rotation, normals[nearest & 0xFFFFFFFF])) * (nearest > 0)
  return np.round(255 * shades.reshape(size, 2, size, 2).mean((1, 3))).astype(np.uint8)
