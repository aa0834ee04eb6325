"""Counts examples by length, and finds the bounds that pad them least."""

from collections.abc import Sequence

import numpy as np

# Bounds are looked for among this many lengths at most.
_CANDIDATES = 1024


class Census:
  """What there is of each length. It grows with the lengths that occur, not with the examples.

  Attributes:
    keys: the lengths that pick a bucket, rising.
    counts: how many examples have each.
    longest: [keys, kinds], the most of each kind of length among those.
  """

  def __init__(self) -> None:
    self.keys = self.counts = np.zeros(0, np.int64)
    self.longest = np.zeros([0, 0], np.int64)

  def Add(self, lengths: np.ndarray) -> None:
    """Takes [examples, kinds], of which the first is the key."""
    rows = np.concatenate([self.longest.reshape(-1, lengths.shape[1]), lengths])
    counts = np.concatenate([self.counts, np.ones(len(lengths), np.int64)])
    self.keys, places = np.unique(rows[:, 0], return_inverse=True)
    self.counts = np.bincount(places, counts).astype(np.int64)
    self.longest = np.zeros([len(self.keys), rows.shape[1]], np.int64)
    np.maximum.at(self.longest, places, rows)

  def Propose(self, count: int) -> list[int]:
    """Returns up to `count` bounds that leave out nothing, with the least padding in all."""
    below = np.cumsum(self.counts)
    kept = np.arange(len(self.keys))
    if len(kept) > _CANDIDATES:
      by_share = np.searchsorted(below, np.linspace(0, below[-1], _CANDIDATES // 2))
      by_length = np.searchsorted(self.keys, np.linspace(0, self.keys[-1], _CANDIDATES // 2))
      kept = np.union1d(by_share, by_length)
    keys, below = np.maximum(self.keys[kept], 1), below[kept].astype(np.float64)
    # The places in a bucket of the lengths after the i-th, up to the j-th.
    places = np.where(keys[:, None] < keys, (below - below[:, None]) * keys, np.inf)
    least, earlier = below * keys, []
    for _ in range(min(count, len(set(keys))) - 1):
      earlier.append((least[:, None] + places).argmin(0))
      least = (least[:, None] + places).min(0)
    ends = [len(keys) - 1]
    for choice in reversed(earlier):
      ends.append(choice[ends[-1]])
    return keys[ends[::-1]].tolist()


def Numbers(bounds: Sequence[int], keys: np.ndarray) -> np.ndarray:
  """Returns the bucket of each key; for one past the last bound, len(bounds)."""
  return np.searchsorted(bounds, keys)
