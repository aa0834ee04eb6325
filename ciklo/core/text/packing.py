"""Fits several short examples into each row of a batch."""

from collections.abc import Sequence
import operator

import numpy as np

# How many rows wait for an example that fits.
_OPEN_ROWS = 32


def Pack(lengths: np.ndarray, limits: Sequence[int], seed: int) -> list[list[int]]:
  """Returns each row's examples. `lengths` is [examples, columns], and none is over its limit.

  The examples are taken in a random order, and each goes into the first open row with room.
  """
  rows: list[list[int]] = []
  waiting: list[tuple[list[int], list[int]]] = []
  order = np.random.RandomState(seed).permutation(len(lengths))
  for example, needs in zip(order.tolist(), lengths[order].tolist(), strict=True):
    for row, room in waiting:  # noqa: B007  They are used below.
      if all(map(operator.le, needs, room)):
        break
    else:
      if len(waiting) == _OPEN_ROWS:
        waiting.remove(min(waiting, key=lambda entry: sum(entry[1])))
      row, room = [], list(limits)
      rows.append(row)
      waiting.append((row, room))
    row.append(example)
    room[:] = map(operator.sub, room, needs)
  return rows
