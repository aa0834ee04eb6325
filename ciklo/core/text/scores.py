"""Scores and figures of decoded text."""

from collections.abc import Sequence
import functools
import logging
import re
import types
from typing import Any
import unicodedata

import numpy as np

from ciklo.core.base import errors
from ciklo.core.scoring import basic
from ciklo.core.summaries import plot
from ciklo.core.summaries import summary_utils
from ciklo.core.text import characters

log = logging.getLogger('ciklo')

# Between spaces, this many letters of a script without spaces are seldom one word.
_PHRASE = 6


class _CorpusScore(basic.BaseMetric):
  """A score of sacreBLEU (Post, 2018) over all pairs, from 0 to 100."""

  def __init__(self, scorer: Any) -> None:
    self._scorer = scorer
    self._references: list[str] = []
    self._hypotheses: list[str] = []

  def Update(self, ref_str: str | bytes, hyp_str: str | bytes) -> None:
    """Adds a reference and a hypothesis, both as people write them."""
    self._references.append(plot.ToUnicode(ref_str))
    self._hypotheses.append(plot.ToUnicode(hyp_str))

  @property
  def value(self) -> float | None:
    if not self._references:
      return None
    return self._scorer.corpus_score(self._hypotheses, [self._references]).score


class Bleu(_CorpusScore):
  """Cased BLEU. `tokenize` names one of sacreBLEU's tokenizers, such as 'zh' or 'char'."""

  def __init__(self, tokenize: str = '13a') -> None:
    import sacrebleu

    super().__init__(sacrebleu.BLEU(tokenize=tokenize, force=True))
    self._tokenize = tokenize

  @property
  def value(self) -> float | None:
    words = [x for text in self._references for x in self._scorer.tokenizer(text).split()]
    unspaced = re.compile(f'[{characters.UNSPACED}]').search
    phrases = [x for x in filter(unspaced, words) if sum(map(str.isalpha, x)) >= _PHRASE]
    text, total = ''.join(phrases), sum(map(len, words))
    # Text that has been cut into words has long ones too, but fewer.
    if 2 * len(text) > total:
      only_chinese = not re.search(f'(?![{characters.IDEOGRAPHS}])[{characters.UNSPACED}]', text)
      _WarnOnce(
        f"{len(text):,} of the references' {total:,} characters are in phrases without spaces, "
        f'which BLEU takes for single words with {self._tokenize!r}. Set task.bleu_tokenizer : '
        f'{"zh" if only_chinese else "char"!r}.'
      )
    return super().value


class ChrF(_CorpusScore):
  """The F-score of character n-grams (Popović, 2015)."""

  def __init__(self) -> None:
    import sacrebleu

    super().__init__(sacrebleu.CHRF())


class Rouge(basic.BaseMetric):
  """The mean F-score of 'rouge1', 'rouge2' or 'rougeL' (Lin, 2004), from 0 to 100.

  As is usual it sees only a-z and 0-9, unless `any_script`. A word then keeps its combining marks,
  and each character of a script without spaces is one. With `stem`, Porter's rules for English
  shorten the words of a-z and 0-9 that have over three characters.
  """

  def __init__(self, kind: str, any_script: bool = False, stem: bool = False) -> None:
    from rouge_score import rouge_scorer
    from rouge_score import tokenizers

    standard = tokenizers.DefaultTokenizer(use_stemmer=stem)

    def Wide(text: str) -> list[str]:
      return [standard.tokenize(x)[0] if stem and x.isascii() else x for x in _Words(text)]

    tokenizer = types.SimpleNamespace(tokenize=Wide) if any_script else standard
    self._scorer, self._kind = rouge_scorer.RougeScorer([kind], tokenizer=tokenizer), kind
    self._mean, self._any_script = basic.AverageMetric(), any_script
    self._words = self._unseen = 0

  def Update(self, reference: str | Sequence[str], hypothesis: str) -> None:
    """Adds a hypothesis with its reference. Of a list of references, the best match counts."""
    several = [reference] if isinstance(reference, str | bytes) else reference
    references = [plot.ToUnicode(x) for x in several]
    if not references:
      raise errors.UserError(f'ROUGE has an empty list of references for {hypothesis!r:.80}.')
    self._mean.Update(100 * self._scorer.score_multi(references, hypothesis)[self._kind].fmeasure)
    if not self._any_script:
      words = _Words(' '.join(references))
      self._words += len(words)
      self._unseen += sum(not word.isascii() for word in words)

  @property
  def value(self) -> float | None:
    if 20 * self._unseen > self._words:  # English has a few too.
      _WarnOnce(
        f"{self._unseen:,} of the references' {self._words:,} words have letters other than a-z, "
        "which ROUGE does not see. Set task.rouge_tokenizer : 'unicode'."
      )
    return self._mean.value if self._mean.total_weight else None


def _Words(text: str) -> list[str]:
  return _WordPattern().findall(unicodedata.normalize('NFC', text.casefold()))


@functools.cache
def _WordPattern() -> re.Pattern[str]:
  spaced, marks = characters.Letters(spaced_only=True), characters.Marks()
  return re.compile(f'[{spaced}][{spaced}{marks}]*|[^\\W_][{marks}]*')


@functools.cache
def _WarnOnce(message: str) -> None:
  """Each checkpoint is scored on the same references, which need one warning."""
  log.warning('%s', message)


class ErrorRate(basic.BaseMetric):
  """All edits that turn the hypotheses into the references, over the references' length."""

  def __init__(self) -> None:
    self._edits = self._length = 0

  def Update(self, reference: Sequence[Any], hypothesis: Sequence[Any]) -> None:
    """Adds two strings, to count in code points, or two lists of words."""
    self._edits += self._Distance(reference, hypothesis)
    self._length += len(reference)

  @property
  def value(self) -> float | None:
    return self._edits / self._length if self._length else None

  def _Distance(self, reference: Sequence[Any], hypothesis: Sequence[Any]) -> int:
    return EditDistance(reference, hypothesis)


def EditDistance(a: Sequence[Any], b: Sequence[Any]) -> int:
  """Returns the fewest insertions, deletions and substitutions between two sequences."""
  row = steps = np.arange(len(b) + 1)
  others = np.array(list(b), object)
  for i, item in enumerate(a, 1):
    row = np.append(i, np.minimum(row[1:] + 1, row[:-1] + (others != item)))
    row = np.minimum.accumulate(row - steps) + steps
  return int(row[-1])


class AttentionMaps(basic.BaseMetric):
  """Draws where the decoder looked, for the first examples."""

  def __init__(self, count: int = 3) -> None:
    self._count = count
    self._maps: list[Any] = []

  @property
  def full(self) -> bool:
    """Whether further examples would not be drawn."""
    return len(self._maps) >= self._count

  def Update(self, weights: np.ndarray, sources: Sequence[str], outputs: Sequence[str]) -> None:
    """Adds weights of at least [len(outputs), len(sources)], with the labels of both axes."""
    if not self.full and sources and outputs:
      self._maps.append((weights[: len(outputs), : len(sources)], sources, outputs))

  def Summary(self, name: str) -> summary_utils.Summary:
    if not self._maps:
      return summary_utils.Summary()
    rows, columns = np.max([weights.shape for weights, _, _ in self._maps], 0)
    size = len(self._maps) * min(1.6 + 0.17 * columns, 9), min(1.6 + 0.17 * rows, 9)
    with plot.NewFigure(size) as fig:
      for i, (weights, sources, outputs) in enumerate(self._maps, 1):
        axes = fig.add_subplot(1, len(self._maps), i, xlabel='source', ylabel='output')
        axes.imshow(weights, 'Blues', vmin=0, aspect='auto')
        # Past some length, labels would overlap and take long to draw.
        if len(sources) <= 50 and len(outputs) <= 50:
          axes.set_xticks(range(len(sources)), sources, rotation=90, size='small')
          axes.set_yticks(range(len(outputs)), outputs, size='small')
      return plot.FigureToSummary(name, fig)
