"""Lingvo's names for the parts of `CorpusBleuMetric`."""

from collections.abc import Iterator, Sequence
from typing import Any

from ciklo.core.scoring import bleu


def NGrams(lst: Sequence[Any], order: int) -> Iterator[Sequence[Any]]:
  """Yields each run of `order` neighbours."""
  for end in range(order, len(lst) + 1):
    yield lst[end - order : end]


class Unsegmenter:
  """Joins the pieces of a line, which are of the kind 'wpm', 'spm' or 'bpe'."""

  def __init__(self, separator_type: str | None = None) -> None:
    self._join = bleu.CorpusBleuMetric(separator_type=separator_type).unsegmenter
    self._has_pieces = separator_type is not None

  def __call__(self, line: str | bytes) -> str | bytes:
    return self._join(line) if self._has_pieces else line


class BleuScorer(bleu.CorpusBleuMetric):
  """The metric, under other names."""

  def AddSentence(self, ref_str: str | bytes, hyp_str: str | bytes) -> None:
    """Adds a pair."""
    self.Update(ref_str, hyp_str)

  def ComputeOverallScore(self) -> float:
    """Returns BLEU from 0 to 1."""
    return self.value
