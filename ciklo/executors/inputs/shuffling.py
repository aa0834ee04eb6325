"""Random orders of any size."""

from collections.abc import Callable, Sequence
import math

import numpy as np

# Maps (start, stop) to that part of an order.
Slicer = Callable[[int, int], np.ndarray]
MOST_LISTED = 1 << 22
_ROUNDS = 6


def Permutation(size: int, seed: Sequence[int]) -> Slicer:
  """Returns an order of range(size). A long one is computed in parts, and takes no memory."""
  # RandomState, since NumPy promises to keep its stream the same in all versions.
  rng = np.random.RandomState(seed)
  if size <= MOST_LISTED:
    listed = rng.permutation(size)
    return lambda start, stop: listed[start:stop]
  side = np.uint64(math.isqrt(size - 1) + 1)
  keys = rng.randint(0, 2**63, _ROUNDS, np.uint64)

  def Mixed(x: np.ndarray) -> np.ndarray:
    """A Feistel network, which permutes range(side * side)."""
    left, right = np.divmod(x, side)
    for key in keys:
      hashed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
      hashed = (hashed ^ (hashed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
      left, right = right, (left + (hashed >> np.uint64(32))) % side
    return left * side + right

  def Part(start: int, stop: int) -> np.ndarray:
    x = Mixed(np.arange(start, stop, dtype=np.uint64))
    while (outside := x >= size).any():
      x[outside] = Mixed(x[outside])
    return x.astype(np.int64)

  return Part
