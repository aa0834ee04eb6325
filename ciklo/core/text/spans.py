"""Tokenizers that tell where in a text each token is, so that a model can copy it."""

from collections.abc import Iterable, Sequence
import functools
import re
import string
from typing import Any, NamedTuple
import unicodedata

import tensorflow as tf
from typing_extensions import Self

from ciklo.core import hyperparams
from ciklo.core.text import hub
from ciklo.core.text import string_ops
from ciklo.core.text import word_lists

# A token that is one of these follows the one before without a space.
CLOSING = frozenset('.,;:!?)]%')
CONTINUATION = '##'
_LONGEST_WORD = 100
_WORD_OR_MARK = re.compile(r'\w+|\S')
IDEOGRAPHS = (
  '\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf'
  '\U0002f800-\U0002fa1f'
)
_IDEOGRAPH = re.compile(f'[{IDEOGRAPHS}]')


class Span(NamedTuple):
  """A token, which stands for `text[start:end]`."""

  id: int
  start: int
  end: int


class Tokens(NamedTuple):
  """Tokens in a graph, each field [rows, tokens].

  Attributes:
    ids: their ids.
    surfaces: the parts of the text that they stand for.
    joined: whether nothing comes between a token and the one before.
  """

  ids: Any
  surfaces: Any
  joined: Any


class SpanTokenizer(word_lists.ListTokenizer):
  """A subclass defines `Spans` and `TokensInGraph`."""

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

  def TokensInGraph(self, texts: tf.Tensor) -> Tokens:
    """Is `Spans` for a tensor [rows], with ragged results."""
    raise NotImplementedError

  def EncodeInGraph(self, texts: tf.Tensor) -> tf.RaggedTensor:
    return self.TokensInGraph(texts).ids

  def SpellInGraph(
    self, ids: tf.Tensor, lengths: tf.Tensor, places: tf.Tensor, sources: tf.Tensor
  ) -> tf.Tensor:
    """Is `Spell` for the first `lengths` [rows] of `ids` and `places` [rows, time]."""
    tokens = self.TokensInGraph(sources)
    copied = (places >= 0) & (places < tf.cast(tokens.ids.row_lengths(), tf.int32)[:, None])
    at = tf.where(copied, places + 1 + tf.cast(tokens.ids.row_starts(), tf.int32)[:, None], 0)
    own = Tokens(
      *(
        tf.gather(tf.pad(x.values, [[1, 0]], constant_values=fill), at)
        for x, fill in zip(tokens, (0, '', False), strict=True)
      )
    )
    ids, before = tf.where(copied, own.ids, ids), tf.pad(at[:, :-1], [[0, 0], [1, 0]])
    texts, joined = self._Plain(ids)
    joined = tf.where(copied & (before > 0) & tf.equal(at, before + 1), own.joined, joined)
    parts = tf.where(joined, '', ' ') + tf.where(copied, own.surfaces, texts)
    silent = tf.equal(ids, self.sos_id) | tf.equal(ids, self.eos_id) | (ids >= len(self._entries))
    shown = tf.sequence_mask(lengths, tf.shape(ids)[1]) & ~silent
    return string_ops.Strip(tf.strings.reduce_join(tf.where(shown, parts, ''), 1))

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    ids = string_ops.Keep(ids, ids.values < len(self._entries))
    texts, joined = self._Plain(ids.values)
    return string_ops.Strip(string_ops.Join(ids.with_values(tf.where(joined, '', ' ') + texts)))

  def _Plain(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the text of each id, and whether it follows the one before without a space."""
    entries = tf.gather(self._entries, tf.minimum(ids, len(self._entries) - 1))
    joined = tf.strings.regex_full_match(entries, f'{CONTINUATION}.*|{string_ops.AnyOf(CLOSING)}')
    return tf.strings.regex_replace(entries, f'^{CONTINUATION}', ''), joined


class PunctuatedTokenizer(SpanTokenizer):
  """Words and single other characters, of which it knows the most frequent."""

  def Spans(self, text: str) -> list[Span]:
    found = _WORD_OR_MARK.finditer(text)
    return [Span(self._ids.get(x[0], self.unk_id), *x.span()) for x in found]

  def TokensInGraph(self, texts: tf.Tensor) -> Tokens:
    parts = string_ops.Split(texts, f'[{string_ops.WORD}]+|[^{string_ops.SPACE}]')
    is_token = ~tf.strings.regex_full_match(parts.values, f'[{string_ops.SPACE}]+')
    surfaces = string_ops.Keep(parts, is_token)
    joined = surfaces.with_values(tf.boolean_mask(tf.roll(is_token, 1, 0), is_token))
    return Tokens(self._IdsInGraph(surfaces), surfaces, joined)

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

  def TokensInGraph(self, texts: tf.Tensor) -> Tokens:
    letters = string_ops.Characters(texts)
    changes = {
      c: _Normalised(c, self.uncased)
      for c in map(chr, [*range(0xD800), *range(0xE000, 0x30000), *range(0xE0000, 0xE01F0)])
    }
    # Ideographs, of which there are many, get their spaces from a pattern.
    changes = {
      c: x for c, x in changes.items() if x != c and (x != f' {c} ' or not _IDEOGRAPH.match(c))
    }
    forms = tf.strings.regex_replace(string_ops.Replace(letters.values, changes), r'^\p{Co}$', '')
    normal = string_ops.Characters(tf.strings.regex_replace(forms, f'^[{IDEOGRAPHS}]$', r' \0 '))
    shows = tf.not_equal(normal.values, ' ')
    rows = string_ops.Keep(string_ops.Flat(letters, normal), shows)
    words = string_ops.Group(rows, tf.boolean_mask(~tf.roll(shows, 1, 0), shows))
    ids, lengths = string_ops.LongestPieces(words.values, self._ids, self.unk_id, _LONGEST_WORD)
    ids = string_ops.Flat(words, ids)
    # From here on, places count the letters of all texts.
    origins = tf.boolean_mask(tf.cast(normal.value_rowids(), tf.int32), shows)
    firsts, lasts = (tf.gather(origins, tf.cumsum(lengths.values) - x) for x in (lengths.values, 1))
    first_of_text, end_of_text = (
      tf.gather(tf.cast(x, tf.int32), ids.value_rowids())
      for x in (letters.row_starts(), letters.row_limits())
    )
    filled = tf.concat([tf.range(tf.size(forms))[tf.not_equal(forms, '')], [tf.size(forms)]], 0)
    ends = tf.minimum(tf.gather(filled, tf.searchsorted(filled, lasts + 1)), end_of_text)
    before = tf.pad(ends, [[1, 0]])[:-1]
    starts, owners = (
      tf.maximum(firsts, before),
      tf.gather(string_ops.Valid(texts), ids.value_rowids()),
    )
    surfaces = tf.strings.substr(owners + ' ', starts - first_of_text, ends - starts, 'UTF8_CHAR')
    return Tokens(ids, ids.with_values(surfaces), ids.with_values(tf.equal(starts, before)))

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
  return is_mark or bool(_IDEOGRAPH.match(c))
