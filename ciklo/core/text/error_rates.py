"""Error rates of words and characters, by kind of error. This needs the extra `audio`."""

import collections
from collections.abc import Callable, Iterator, Sequence
import re
from typing import Any
import unicodedata

from ciklo.core.base import errors
from ciklo.core.scoring import basic
from ciklo.core.text import scores

KINDS = {'insert': 'insertions', 'delete': 'deletions', 'replace': 'substitutions'}
_MARKS = {'equal': '', 'insert': 'I', 'delete': 'D', 'replace': 'S'}
_APOSTROPHES = "'\u2019"
_COLUMNS, _MOST_CONFUSIONS = 100, 20
# A mark, with a word of the reference and one of the hypothesis, either of which may be empty.
Column = tuple[str, str, str]


def Basic(text: str) -> str:
  """Returns a text in NFKC and case folded, with single spaces for white space and punctuation.

  Punctuation is Unicode's category P. An apostrophe, straight or curly, that has a letter, a digit
  or a combining mark on both sides stays, as the straight one.
  """
  # Folding can undo a composition.
  text = unicodedata.normalize('NFKC', unicodedata.normalize('NFKC', text).casefold())
  kinds = ' ' + ''.join(unicodedata.category(c)[0] for c in text) + ' '

  def Kept(i: int, c: str) -> str:
    if c in _APOSTROPHES and kinds[i] in 'LMN' and kinds[i + 2] in 'LMN':
      return "'"
    return ' ' if kinds[i + 1] == 'P' else c

  return ' '.join(''.join(Kept(i, c) for i, c in enumerate(text)).split())


NORMALIZATIONS: dict[str, Callable[[str], str]] = {'basic': Basic, 'none': str}


def Words(text: str) -> list[str]:
  """Cuts a text as `jiwer` does: at a space, and at any two or more characters of white space."""
  return [word for word in re.split(r'\s{2,}| ', text.strip()) if word]


def Edits(reference: Sequence[str], hypothesis: Sequence[str]) -> Any:
  """Returns the fewest edits from the reference to the hypothesis, as RapidFuzz's `Editops`."""
  try:
    from rapidfuzz.distance import Levenshtein
  except ImportError:
    raise errors.UserError(
      "the error rates of speech need RapidFuzz: pip install 'ciklo[audio]'."
    ) from None
  return Levenshtein.editops(reference, hypothesis)


class ErrorsByKind(scores.ErrorRate):
  """An error rate as `jiwer` has it, which is the number of errors if all references are empty.

  Attributes:
    counts: the 'insertions', 'deletions' and 'substitutions' so far.
  """

  def __init__(self) -> None:
    super().__init__()
    self.counts = collections.Counter[str]()

  @property
  def value(self) -> float | None:
    return self._edits / max(self._length, 1) if self.counts else None

  def _Distance(self, reference: Sequence[Any], hypothesis: Sequence[Any]) -> int:
    edits = Edits(reference, hypothesis)
    self.counts.update(dict.fromkeys(KINDS.values(), 0))
    self.counts.update(KINDS[edit.tag] for edit in edits)
    return len(edits)


class Count(basic.BaseMetric):
  """Reports how many errors of one kind a rate has counted."""

  def __init__(self, rate: ErrorsByKind, kind: str) -> None:
    self._rate, self._kind = rate, kind

  @property
  def value(self) -> float | None:
    return self._rate.counts.get(self._kind)


class AlignedErrors(basic.BaseMetric):
  """Writes the most frequent confusions, then each text that has errors over its hypothesis."""

  FILE = 'errors.txt'

  def __init__(self) -> None:
    self._texts, self._blocks = 0, list[tuple[str, str]]()
    self._confusions = collections.Counter[Column]()

  def Update(self, name: str, reference: Sequence[str], hypothesis: Sequence[str]) -> None:
    """Adds two lists of words."""
    self._texts += 1
    columns = list(_Columns(reference, hypothesis))
    if wrong := [column for column in columns if column[0]]:
      self._confusions.update(wrong)
      head = f'{_Shown(name)}: {len(wrong):,} wrong, of {len(reference):,} words\n'
      self._blocks.append((name, head + ''.join(map(_Rows, _Wrapped(columns)))))

  def Files(self) -> dict[str, str]:
    ranked = sorted(self._confusions.items(), key=lambda pair: (-pair[1], pair[0]))
    parts = [
      f'{len(self._blocks):,} of {self._texts:,} texts have errors. '
      'S is a substitution, D a deletion and I an insertion.\n'
    ]
    if ranked:
      lines = (
        f'{count:>7,}  {mark}  {said or "*"} -> {heard or "*"}\n'
        for (mark, said, heard), count in ranked[:_MOST_CONFUSIONS]
      )
      parts.append('The most frequent:\n' + ''.join(lines))
    return {self.FILE: '\n'.join(parts + [block for _, block in sorted(self._blocks)])}


def _Columns(reference: Sequence[str], hypothesis: Sequence[str]) -> Iterator[Column]:
  for run in Edits(reference, hypothesis).as_opcodes():
    said, heard = reference[run.src_start : run.src_end], hypothesis[run.dest_start : run.dest_end]
    for a, b in zip(said or [''] * len(heard), heard or [''] * len(said), strict=True):
      yield _MARKS[run.tag], _Shown(a), _Shown(b)


def _Wrapped(columns: Sequence[Column]) -> list[list[Column]]:
  lines, used = [list[Column]()], 0
  for column in columns:
    width = max(map(_Width, column)) + 1
    if used and used + width > _COLUMNS - len('REF:'):
      lines, used = [*lines, []], 0
    lines[-1].append(column)
    used += width
  return lines


def _Rows(columns: Sequence[Column]) -> str:
  rows = ['REF:', 'HYP:', '    ']
  for column in columns:
    (mark, said, heard), width = column, max(map(_Width, column))
    for i, cell in enumerate([said or '*' * width, heard or '*' * width, mark]):
      rows[i] += ' ' + cell + ' ' * (width - _Width(cell))
  return ''.join(row.rstrip(' ') + '\n' for row in rows)


def _Width(text: str) -> int:
  """Returns the columns that a text takes in a terminal."""
  spacing = (c for c in text if unicodedata.category(c) not in ('Mn', 'Me', 'Cf'))
  return sum(2 if unicodedata.east_asian_width(c) in 'WF' else 1 for c in spacing)


def _Shown(text: str) -> str:
  """Escapes what would break a line or steer a terminal."""
  return re.sub('[\0-\x1f\x7f-\x9f\u2028\u2029]', lambda x: ascii(x[0])[1:-1], text)
