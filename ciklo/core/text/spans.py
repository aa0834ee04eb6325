"""Tokenizers that tell where in a text each token is, so that a model can copy it."""

from collections.abc import Iterable, Sequence
import functools
import re
import string
from typing import Any, NamedTuple
import unicodedata

from typing_extensions import Self

from ciklo.core import hyperparams
from ciklo.core.text import hub
from ciklo.core.text import word_lists

# A token that is one of these follows the one before without a space.
CLOSING = '.,;:!?)]%'
CONTINUATION = '##'
_LONGEST_WORD = 100
_WORD_OR_MARK = re.compile(r'\w+|\S')
IDEOGRAPHS = (
  '\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf'
  '\U0002f800-\U0002fa1f'
)


class Span(NamedTuple):
  """A token, which stands for `text[start:end]`."""

  id: int
  start: int
  end: int


class SpanTokenizer(word_lists.ListTokenizer):
  """A subclass defines `Spans`."""

  def Spans(self, text: str) -> list[Span]:
    """Returns the tokens of a text, in order."""
    raise NotImplementedError

  def Encode(self, texts: Sequence[str]) -> list[Any]:
    return [[span.id for span in self.Spans(text)] for text in texts]

  def Decode(self, ids: Iterable[int]) -> str:
    ids = list(ids)
    return self.Spell(ids, [-1] * len(ids), '')

  def Spell(self, ids: Iterable[int], places: Iterable[int], source: str) -> str:
    """Returns the text of `ids`. One with a place among the tokens of `source` is spelt so."""
    spans, parts, before = self.Spans(source), [], -2
    for i, place in zip(ids, places, strict=True):
      copied = 0 <= place < len(spans)
      for entry in self._Entries([spans[place].id if copied else i]):
        joined = entry.startswith(CONTINUATION) or entry in CLOSING
        if copied and place == before + 1 and place:
          joined = spans[before].end == spans[place].start
        text = source[slice(*spans[place][1:])] if copied else entry.removeprefix(CONTINUATION)
        parts.append(text if joined else f' {text}')
      before = place if copied else -2
    return ''.join(parts).strip()


class PunctuatedTokenizer(SpanTokenizer):
  """Words and single other characters, of which it knows the most frequent."""

  def Spans(self, text: str) -> list[Span]:
    found = _WORD_OR_MARK.finditer(text)
    return [Span(self._ids.get(x[0], self.unk_id), *x.span()) for x in found]

  def _Learn(self, texts: Iterable[str]) -> bytes:
    entries = word_lists.ByFrequency(map(_WORD_OR_MARK.findall, texts))
    return self._Listed(entries[: self.vocab_size - 3])


class BertTokenizer(SpanTokenizer):
  """BERT's word pieces. A vocabulary without capitals takes text without capitals or accents."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', 'The folder or the name on the hub of a model with a vocab.txt.')
    p.Define('mask_id', 103, 'The id that hides a token.')
    return p.Set(vocab_size=30522, target_unk_id=100, target_sos_id=101, target_eos_id=102)

  def Spans(self, text: str) -> list[Span]:
    forms = [_Normalised(c, self.uncased) for c in text]
    origins, spans, end = [i for i, form in enumerate(forms) for _ in form], [], 0
    for word in re.finditer('[^ ]+', ''.join(forms)):
      at = word.start()
      for i, length in self._pieces(word[0]):
        start, end = max(origins[at], end), max(origins[at + length - 1] + 1, end)
        while end < len(text) and not forms[end]:
          end += 1
        spans.append(Span(i, start, end))
        at += length
    return spans

  def _Learn(self, texts: Iterable[str]) -> bytes:
    return self._Read(hub.Locate(self.params.pretrained, self.FILE))

  def _Load(self, data: bytes, path: str) -> int:
    size = super()._Load(data, path)
    self._pieces = functools.lru_cache(maxsize=1 << 17)(self._Cut)
    self.uncased = not {'A', 'E', 'The'} & self._ids.keys()
    special = {
      'target_unk': '[UNK]',
      'target_sos': '[CLS]',
      'target_eos': '[SEP]',
      'mask': '[MASK]',
    }
    for field, entry in special.items():
      if entry not in self._entries or self._entries.index(entry) != self.params.Get(f'{field}_id'):
        self.check.Fail(f'{field}_id', f'the number, from 0, of the line {entry} in {path}')
    return size

  def _Cut(self, word: str) -> list[tuple[int, int]]:
    ids = self._Longest(word) if len(word) <= _LONGEST_WORD else [self.unk_id]
    if ids == [self.unk_id]:
      return [(self.unk_id, len(word))]
    return [(i, len(self._entries[i]) - len(CONTINUATION) * bool(n)) for n, i in enumerate(ids)]


@functools.lru_cache(maxsize=1 << 16)
def _Normalised(character: str, uncased: bool) -> str:
  """Returns what a character becomes, with spaces around it if it is a word by itself."""
  kind = unicodedata.category(character)
  if character in '\t\n\r' or kind[0] == 'Z':
    return ' '
  if kind in ('Cc', 'Cf', 'Co') or character == '\ufffd':
    return ''
  if uncased:
    parts = unicodedata.normalize('NFD', character)
    character = ''.join(c for c in parts if unicodedata.category(c) != 'Mn').lower()
  return ''.join(f' {c} ' if _StandsAlone(c) else c for c in character)


def _StandsAlone(c: str) -> bool:
  is_mark = c in string.punctuation or unicodedata.category(c)[0] == 'P'
  return is_mark or bool(re.match(f'[{IDEOGRAPHS}]', c))
