"""Generated recordings, in which each letter is a tone of its own pitch and a space is a pause."""

from collections.abc import Iterator, Sequence

import numpy as np

from ciklo.core.audio import recordings
from ciklo.core.data import fingerprint

WORDS = ('ace', 'bad', 'be', 'cab', 'de', 'fa', 'fed', 'ef')
PITCHES = {'a': 300, 'b': 550, 'c': 900, 'd': 1400, 'e': 2100, 'f': 3000}
LOWEST_RATE = 8000
_SHORTEST, _LONGEST, _MARGIN = 0.12, 0.16, 0.04
_NOISE = 0.003


class Tones:
  """Has the methods of `recordings.Index`. A recording depends on the seed and its number alone."""

  def __init__(self, seed: int, count: int, max_words: int, rate: int) -> None:
    self._seed, self._count, self._max_words, self._rate = seed, count, max_words, rate
    self.fingerprint = fingerprint.Of('tones', seed, count, max_words, rate)

  def __len__(self) -> int:
    return self._count

  def __getitem__(self, number: int) -> recordings.Recording:
    text, lengths, _ = self._Plan(number)
    name = f'tones-{self._seed}-{number}'
    return recordings.Recording(name, name, text, int(lengths.sum()))

  def Samples(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """Yields float32 [samples] for each of some recordings."""
    for text, lengths, rng in map(self._Plan, numbers):
      parts = [
        np.sin(2 * np.pi * PITCHES.get(letter, 0) / self._rate * np.arange(n)) * np.hanning(n)
        for letter, n in zip(f' {text} ', lengths, strict=True)
      ]
      clean = rng.uniform(0.2, 0.6) * np.concatenate(parts)
      yield (clean + _NOISE * rng.standard_normal(len(clean))).astype(np.float32)

  def _Plan(self, number: int) -> tuple[str, np.ndarray, np.random.Generator]:
    """Returns a text, and the samples of each letter and of a margin at either end."""
    rng = np.random.default_rng([self._seed, number])
    chosen = rng.integers(len(WORDS), size=rng.integers(1, self._max_words + 1))
    text = ' '.join(WORDS[i] for i in chosen)
    seconds = np.array([_MARGIN, *rng.uniform(_SHORTEST, _LONGEST, len(text)), _MARGIN])
    return text, (seconds * self._rate).astype(int), rng
