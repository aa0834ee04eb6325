"""Finds stop strings in an output as it is written, wherever its tokens cut them."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

MOST_BYTES = 256  # Of all strings together. The table has a row for each.


class Automaton:
  """Its state is the longest start of a stop string with which the output ends; 0 is none.

  Attributes:
    found: the state after a whole string, which is never left.
  """

  def __init__(self, strings: Sequence[str], token_bytes: Sequence[bytes]) -> None:
    wanted = tuple(text.encode() for text in strings)
    starts = sorted({x[:i] for x in wanted for i in range(len(x))}, key=lambda x: (len(x), x))
    numbers, self.found = {x: i for i, x in enumerate(starts)}, len(starts)

    def Next(text: bytes) -> int:
      if text.endswith(wanted):
        return self.found
      return next(numbers[text[i:]] for i in range(len(text) + 1) if text[i:] in numbers)

    by_byte = np.zeros([self.found + 1, 256], np.int32)
    by_byte[self.found] = self.found
    for byte in set(b''.join(wanted)):
      by_byte[: self.found, byte] = [Next(x + bytes([byte])) for x in starts]
    self._table = np.repeat(np.arange(self.found + 1, dtype=np.int32)[:, None], len(token_bytes), 1)
    ids, place = range(len(token_bytes)), 0
    while longer := [i for i in ids if len(token_bytes[i]) > place]:
      own = [token_bytes[i][place] for i in longer]
      self._table[:, longer] = by_byte[self._table[:, longer], own]
      ids, place = longer, place + 1  # type: ignore[assignment]

  def Table(self) -> tf.Tensor:
    """Returns [states, ids]: the state that follows."""
    return tf.constant(self._table)
