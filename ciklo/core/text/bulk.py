"""Gets many texts' ids from the `tokenizers` library as one array, with no Python int for each."""

from collections.abc import Callable, Sequence
import functools
from typing import Any

import numpy as np

SEPARATOR = '\0'
# Maps texts to the library's encodings.
Encode = Callable[[list[str]], Sequence[Any]]
Flat = tuple[np.ndarray, np.ndarray]

# The library's cost for each text is that of about a hundred characters, so short ones are joined,
# if there are enough of them to repay loading it a second time.
_SHORT_CHARACTERS, _LEAST_JOINED, _JOINED_CHARACTERS = 500, 1000, 1 << 15
# Their ids show whether a tokenizer treats the start or the end of its input apart.
_PROBES = ['a', 'b c ', ' d\n', '', '\n', 'E', '1', '2', ' ']


class Encoder:
  """The library cuts a text at added tokens before all else, so one can keep short texts apart.

  `separating` returns what `encode` would be with `SEPARATOR` as an added token, and its id.
  """

  def __init__(self, encode: Encode, separating: Callable[[], tuple[Encode, int]]) -> None:
    self._encode, self._separating = encode, separating

  def __call__(self, texts: list[str], end: str = '') -> Flat:
    """Returns the ids of all texts in a row, each with `end` added, and the number of each."""
    mean = sum(map(len, texts)) // max(len(texts), 1)
    if len(texts) >= _LEAST_JOINED and mean < _SHORT_CHARACTERS and self._checked:
      found = _Joined(*self._checked, texts, end, _JOINED_CHARACTERS // (mean + 1))
      if found is not None:
        return found
    return _Apart(self._encode, [text + end for text in texts] if end else texts)

  @functools.cached_property
  def _checked(self) -> tuple[Encode, int] | None:
    own = self._separating()
    found, expected = _Joined(*own, _PROBES, '', len(_PROBES)), _Apart(self._encode, _PROBES)
    return own if found and all(map(np.array_equal, found, expected)) else None


def _Apart(encode: Encode, texts: list[str]) -> Flat:
  encodings = encode(texts)
  if encodings and hasattr(encodings[0], 'ids_dlpack'):  # From version 1.0 on.
    parts: list[Any] = [np.from_dlpack(x.ids_dlpack) for x in encodings]
  else:
    parts = [np.array(x.ids, np.int64) for x in encodings]
  # NumPy would give up Python's lock for each part, and wait as often to get it back.
  ids = np.frombuffer(b''.join(parts), np.int64).astype(np.int32)
  return ids, np.fromiter(map(len, parts), np.int64, len(parts))


def _Joined(encode: Encode, number: int, texts: list[str], end: str, count: int) -> Flat | None:
  """Joins `count` texts at a time. Returns None if one holds the separator itself."""
  starts = range(0, len(texts), count)
  ids, _ = _Apart(encode, [(end + SEPARATOR).join([*texts[i : i + count], '']) for i in starts])
  ends = np.flatnonzero(between := ids == number)
  return (ids[~between], np.diff(ends, prepend=-1) - 1) if len(ends) == len(texts) else None
