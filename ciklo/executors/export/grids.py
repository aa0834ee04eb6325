"""Arrays as 8-bit codes on a grid: that of each channel's largest value, or a trained one."""

from collections.abc import Sequence
import functools
import hashlib
from typing import NamedTuple

import numpy as np

# Of a step. A trained value is off its grid by float32's rounding alone.
_ON_THE_GRID = 1e-3


class Steps(NamedTuple):
  """The distance between a grid's values, and the code of 0: one for all, or for each channel."""

  scale: np.ndarray
  zero: np.ndarray


class Grid:
  """An array as `(codes - zero) * scale`.

  Attributes:
    codes: int8, in the array's shape.
    scale: float32, which broadcasts to that.
    zero: int8, in the shape of `scale`.
    trained: whether training has put the array on this grid.
  """

  def __init__(self, values: np.ndarray, steps: Steps, trained: bool) -> None:
    self.scale, self.zero = np.where(steps.scale > 0, steps.scale, np.float32(1)), steps.zero
    self.trained = trained
    self.codes = np.clip(np.rint(values / self.scale) + self.zero, -128, 127).astype(np.int8)

  def Values(self) -> np.ndarray:
    """Returns what the codes stand for."""
    return (self.codes.astype(np.float32) - self.zero) * self.scale

  @property
  def order(self) -> list[int]:
    """The array's axes, from those that tell the channels apart on."""
    return sorted(range(self.codes.ndim), key=lambda axis: self.scale.shape[axis] == 1)

  @functools.cached_property
  def key(self) -> bytes:
    """Is equal for grids whose values are, once their axes are in `order`."""
    parts = self.codes.transpose(self.order), self.scale, self.zero
    return hashlib.sha256(b''.join(x.tobytes() for x in parts)).digest()


def Symmetric(values: np.ndarray, within: Sequence[int]) -> Grid:
  """Rounds each channel, which spans the axes `within`, to 127 steps on either side of 0."""
  scale = np.abs(values).max(tuple(within), keepdims=True) / np.float32(127)
  return Grid(values, Steps(scale, np.zeros(scale.shape, np.int8)), trained=False)


def OfRange(low: np.ndarray, high: np.ndarray, bits: int, narrow: bool) -> Steps:
  """Returns the grid of TensorFlow's fake quantisation, which moves a range so that 0 is on it."""
  first, last = np.float32(narrow), np.float32(2**bits - 1)
  scale = (high - low) / (last - first)
  with np.errstate(all='ignore'):
    zero = np.where(
      scale > 0, np.floor(np.clip(first - low / scale, first, last) + 0.5), 2 ** (bits - 1)
    )
  return Steps(scale, (zero - 2 ** (bits - 1)).astype(np.int8 if bits <= 8 else np.int32))


def Recovered(values: np.ndarray, within: Sequence[int], known: Sequence[Steps]) -> Grid | None:
  """Returns the array on one of the grids that it may have been put on, if it is.

  It may have been transposed or masked since, or joined from shards with a grid each.
  """
  joined = Steps(*(np.concatenate(list(map(np.ravel, x))) for x in zip(*known, strict=True)))
  channels = [1 if axis in within else n for axis, n in enumerate(values.shape)]
  along = [
    [n if i == axis else 1 for i, n in enumerate(values.shape)] for axis in range(values.ndim)
  ]
  for steps in (*reversed(known), joined):
    for shape in (channels, [1] * values.ndim, *along):
      if np.prod(shape) == steps.scale.size:
        grid = Grid(values, Steps(*(x.reshape(shape) for x in steps)), trained=True)
        if (np.abs(grid.Values() - values) <= _ON_THE_GRID * grid.scale).all():
          return grid
  return None
