"""Gets many texts' ids from the `tokenizers` library as one array, with no Python int for each."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

# The library's cost for each text is that of about a hundred characters, so short ones are joined.
_SHORT_CHARACTERS, _JOINED_CHARACTERS = 1000, 1 << 15
# Their ids show whether a separator takes spaces along, or whether a first text is treated apart.
_PROBES = ['a', 'b c ', ' d\n', '', '\n', 'E', '1', '2', ' ']
_MOST_TRIED = 8


class Encoder:
  """Takes a function from texts to the library's encodings, and its added tokens with their ids.

  The library cuts a text at added tokens before all else, so one of them can keep texts apart.
  """

  def __init__(
    self, encode: Callable[[list[str]], Sequence[Any]], added: Iterable[tuple[str, int]]
  ) -> None:
    self._encode = encode
    expected = self._Apart(_PROBES)

    def Separates(token: tuple[str, int]) -> bool:
      found = self._Joined(_PROBES, len(_PROBES), '', *token)
      return found is not None and all(map(np.array_equal, found, expected))

    rare_first = sorted(added, key=lambda token: -token[1])[:_MOST_TRIED]
    self._separator = next(filter(Separates, rare_first), None)

  def __call__(self, texts: list[str], end: str = '') -> tuple[np.ndarray, np.ndarray]:
    """Returns the ids of all texts in a row, each with `end` added, and the number of each."""
    mean = sum(map(len, texts)) // max(len(texts), 1)
    if texts and self._separator and mean < _SHORT_CHARACTERS:
      found = self._Joined(texts, _JOINED_CHARACTERS // (mean + 1), end, *self._separator)
      if found is not None:
        return found
    return self._Apart([text + end for text in texts] if end else texts)

  def _Apart(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    encodings = self._encode(texts)
    if encodings and hasattr(encodings[0], 'ids_dlpack'):  # From version 1.0 on.
      parts = [np.from_dlpack(x.ids_dlpack) for x in encodings]
    else:
      parts = [np.array(x.ids, np.int64) for x in encodings]
    # NumPy would give up Python's lock for each part, and wait as often to get it back.
    ids = np.frombuffer(b''.join(parts), np.int64).astype(np.int32)  # type: ignore[arg-type]
    return ids, np.fromiter(map(len, parts), np.int64, len(parts))

  def _Joined(
    self, texts: list[str], count: int, end: str, separator: str, number: int
  ) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns None if a text holds the separator itself."""
    starts = range(0, len(texts), count)
    ids, _ = self._Apart([(end + separator).join([*texts[i : i + count], '']) for i in starts])
    ends = np.flatnonzero(between := ids == number)
    return (ids[~between], np.diff(ends, prepend=-1) - 1) if len(ends) == len(texts) else None
