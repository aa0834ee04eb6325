"""Tokenizers that tell where in a text each token is, so that a model can copy it."""

from collections.abc import Iterable, Iterator, Sequence
import functools
import itertools
import json
import re
from typing import Any, NamedTuple

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.config import hyperparams
from ciklo.core.text import bert_text
from ciklo.core.text import characters
from ciklo.core.text import hub
from ciklo.core.text import string_ops
from ciklo.core.text import vocabulary_files
from ciklo.core.text import word_lists

# A token that is one of these follows the one before without a space.
CLOSING = frozenset(
  '.,;:!?)]%'
  '\u060c\u061b\u061f\u06d4\u0964\u0965\u0589\u104a\u104b\u1362\u1363\u17d4'  # Of other scripts.
)
_OPENING = frozenset('([\u00a1\u00bf\u201e')
# Punctuation of full width has its space built in.
_WIDE = '\u3001-\u3003\u3008-\u301f\uff01-\uff0f\uff1a-\uff1f\uff3b-\uff3d\uff5b-\uff65'
_TIGHT = f'(?s)[{characters.UNSPACED}{characters.OTHER_SPACES}{_WIDE}].*'
# In a vocabulary: no space comes before this entry, or none after it.
CONTINUATION, _CONTINUED = '##', '++'
_LONGEST_WORD = 100
IDEOGRAPHS = characters.IDEOGRAPHS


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


class _Spelling(NamedTuple):
  """An entry's text, and whether it touches the token before it and the one after it."""

  text: Any
  left: Any
  right: Any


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
    spans, parts, before, touched = self.Spans(source), [], -2, False
    for i, place in zip(ids, places, strict=True):
      copied = 0 <= place < len(spans)
      for entry in self._Entries([i := spans[place].id if copied else i]):
        text, left, right = self._Spelling(entry)
        if copied:
          text = source[spans[place].start : spans[place].end]
          if i == self.unk_id:
            left = right = bool(re.match(_TIGHT, text))
        joined = left or touched
        if copied and place == before + 1 and place:
          joined = spans[before].end == spans[place].start
        parts.append(text if joined else f' {text}')
        touched = right
      before = place if copied else -2
    return ''.join(parts).strip(' ')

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
    texts, left, right = self._Spellings(ids)
    foreign = copied & tf.equal(ids, self.unk_id)
    tight = tf.strings.regex_full_match(own.surfaces, _TIGHT)
    left, right = (tf.where(foreign, tight, x) for x in (left, right))
    silent = tf.equal(ids, self.sos_id) | tf.equal(ids, self.eos_id) | (ids >= len(self._entries))
    shown = tf.sequence_mask(lengths, tf.shape(ids)[1]) & ~silent
    in_order = copied & (before > 0) & tf.equal(at, before + 1)
    texts, left, right, in_order, as_source = (
      tf.ragged.boolean_mask(x, shown)
      for x in (tf.where(copied, own.surfaces, texts), left, right, in_order, own.joined)
    )
    joined = left.values | string_ops.Previous(right, False)
    return _Text(texts, tf.where(in_order.values, as_source.values, joined))

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    ids = string_ops.Keep(ids, ids.values < len(self._entries))
    texts, left, right = self._Spellings(ids.values)
    return _Text(ids.with_values(texts), left | string_ops.Previous(ids.with_values(right), False))

  def _Spelling(self, entry: str) -> _Spelling:
    wide = bool(re.fullmatch(f'[{_WIDE}{characters.OTHER_SPACES}]', entry))
    left = entry.startswith(CONTINUATION) or entry in CLOSING
    return _Spelling(entry.removeprefix(CONTINUATION), left or wide, entry in _OPENING or wide)

  def _Spellings(self, ids: tf.Tensor) -> list[tf.Tensor]:
    """Is `_Spelling` for the entries of `ids`."""
    columns = zip(*map(self._Spelling, self._entries), strict=True)
    return [tf.gather(x, tf.minimum(ids, len(self._entries) - 1)) for x in columns]


class PunctuatedTokenizer(SpanTokenizer):
  """Words and single other characters, of which it knows the most frequent.

  A learned list has the rule `spacing`: the entry of a single character tells what it touches, as
  `##,` and `(++` do, and each character of a script without spaces is single.
  """

  def Spans(self, text: str) -> list[Span]:
    ids, unknown = self._ids, self.unk_id
    return [Span(ids.get(x, unknown), *span) for x, span in _Cut(text, *self._patterns)]

  def TokensInGraph(self, texts: tf.Tensor) -> Tokens:
    token, spacing = self._patterns
    parts = string_ops.Split(texts, token.pattern)
    is_token = ~tf.strings.regex_full_match(parts.values, f'[{self._spaces}]+')
    surfaces = string_ops.Keep(parts, is_token)
    joined = tf.boolean_mask(string_ops.Previous(parts.with_values(is_token), False), is_token)
    entries = surfaces.values
    if spacing:
      is_word = tf.strings.regex_full_match(entries, f'[{_WordClass(True, True)}]+')
      first = string_ops.Previous(surfaces.with_values(tf.zeros_like(joined)), True)
      left = joined | (first & tf.strings.regex_full_match(entries, _TIGHT))
      marked = tf.where(left, CONTINUATION, '') + entries
      marked += tf.where(tf.roll(joined & is_word, -1, 0), _CONTINUED, '')
      entries = tf.where(is_word, entries, marked)
    ids = self._IdsInGraph(surfaces.with_values(entries))
    return Tokens(ids, surfaces, surfaces.with_values(joined))

  def _Spelling(self, entry: str) -> _Spelling:
    if not self._rules.get('spacing'):
      return super()._Spelling(entry)
    text = entry.removeprefix(CONTINUATION)
    bare = text.removesuffix(_CONTINUED)
    return _Spelling(bare, text != entry, bare != text)

  def _Learn(self, texts: Iterable[str]) -> bytes:
    token = _TokenPattern(characters.PLAIN_SPACES, True, True)
    entries = word_lists.ByFrequency((x for x, _ in _Cut(text, token, True)) for text in texts)
    # White space comes first, so that a kind of it is known if it is a token at all.
    entries.sort(key=set(characters.OTHER_SPACES).isdisjoint)
    return self._Listed(entries[: self.vocab_size - 3], spacing=True)

  def _Rules(self, entries: Sequence[str]) -> dict[str, Any]:
    return super()._Rules(entries) | {'whole_words': True}

  def _Load(self, data: bytes, path: str) -> int:
    size = super()._Load(data, path)
    whole, spacing = (bool(self._rules.get(x)) for x in ('whole_words', 'spacing'))
    self._patterns = _TokenPattern(self._spaces, whole, spacing), spacing
    if spacing:  # A character that is known with other spacing is still known.
      for entry, i in sorted(self._ids.items(), key=lambda item: item[1]):
        if (found := self._patterns[0].fullmatch(self._Spelling(entry).text)) and not found[1]:
          for left, right in itertools.product(['', CONTINUATION], ['', _CONTINUED]):
            self._ids.setdefault(left + found[0] + right, i)
    return size


class BertTokenizer(SpanTokenizer):
  """BERT's word pieces, with the case folding of the model's `tokenizer_config.json`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', 'The folder or the name on the hub of a model with a vocab.txt.')
    p.Define('mask_id', 103, 'The id that hides a token.')
    return p.Set(vocab_size=30522, target_unk_id=100, target_sos_id=101, target_eos_id=102)

  def Spans(self, text: str) -> list[Span]:
    forms = [bert_text.Form(c, self._folding) for c in text]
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
    forms = bert_text.FormsInGraph(letters.values, self._folding)
    normal = string_ops.Characters(forms)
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

  def Continuations(self) -> list[int]:
    """Returns the ids of the pieces that cannot start a word."""
    return [i for i, entry in enumerate(self._entries) if entry.startswith(CONTINUATION)]

  def Files(self) -> dict[str, bytes]:
    """Returns the files from which `transformers` loads this tokenizer, by name."""
    config = {'tokenizer_class': 'BertTokenizer', **self._folding._asdict()}
    return {
      self.FILE: ''.join(f'{entry}\n' for entry in self._entries).encode(),
      hub.TOKENIZER_CONFIG: json.dumps(config, indent=2).encode(),
    }

  def _Learn(self, texts: Iterable[str]) -> bytes:
    model = self.params.pretrained
    hub.Find(model, hub.TOKENIZER_CONFIG)  # A download puts it beside the vocabulary.
    if not hub.Find(model, self.FILE) and (path := hub.Find(model, hub.HubTokenizer.FILE)):
      return self._Given(hub.ReadWordPieces(path), path)
    return self._Read(hub.Locate(model, self.FILE))

  def _Given(self, rows: list[str], path: str) -> bytes:
    # A model's own list may have any entries, and of two equal ones it was trained on the last.
    entries, _ = vocabulary_files.Parse(rows)
    if path == self._GivenPath() and any(' ' in entry for entry in entries):
      entries, _ = vocabulary_files.Parse(super()._Given(rows, path).decode().split('\n')[:-1])
    last = {entry: i for i, entry in enumerate(entries)}
    entries = [x if last[x] == i or not x else f'[repeated{i}]' for i, x in enumerate(entries)]
    folding = bert_text.ReadFolding(path, entries)
    usual = folding == bert_text.Usual(entries)
    return vocabulary_files.Write(entries, {} if usual else {'folding': folding._asdict()})

  def _Spelling(self, entry: str) -> _Spelling:
    if self._folding.tokenize_chinese_chars and re.fullmatch(f'[{IDEOGRAPHS}]', entry):
      return _Spelling(entry, True, True)
    return super()._Spelling(entry)

  def _Load(self, data: bytes, path: str) -> int:
    size = super()._Load(data, path)
    self._pieces = functools.lru_cache(maxsize=1 << 17)(self._Cut)
    self._folding = bert_text.Usual(self._ids)._replace(**self._rules.get('folding', {}))
    self.uncased = self._folding.do_lower_case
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


def _Text(tokens: tf.RaggedTensor, joined: tf.Tensor) -> tf.Tensor:
  """Maps [rows, tokens] to [rows], with a space before each for which the flat mask is false."""
  text = string_ops.Join(tokens.with_values(tf.where(joined, '', ' ') + tokens.values))
  return tf.strings.regex_replace(text, '^ +| +$', '')


def _WordClass(whole_words: bool, spacing: bool) -> str:
  return f'_{characters.Letters(spacing)}{characters.Marks() if whole_words else ""}'


def _TokenPattern(spaces: str, whole_words: bool, spacing: bool) -> re.Pattern[str]:
  """Returns the pattern of a word, as its group, or of another character."""
  marks = f'[{characters.Marks()}]*' if whole_words else ''
  return re.compile(f'([{_WordClass(whole_words, spacing)}]+)|[^{spaces}]{marks}')


def _Cut(text: str, token: re.Pattern[str], spacing: bool) -> Iterator[tuple[str, tuple[int, int]]]:
  """Yields the entry and the span of each token."""
  found = list(token.finditer(text))
  for i, x in enumerate(found):
    entry = x[0]
    if spacing and not x[1]:
      left = found[i - 1].end() == x.start() if i else bool(re.match(_TIGHT, entry))
      right = any(after[1] and after.start() == x.end() for after in found[i + 1 : i + 2])
      entry = CONTINUATION * left + entry + _CONTINUED * right
    yield entry, x.span()
