"""Tokenizers that read Lingvo's files of tokens. They work in a graph, and learn nothing."""

from collections.abc import Iterable
import functools
import re
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.data import omissions
from ciklo.core.ported.inputs import vocabularies
from ciklo.core.text import string_ops
from ciklo.core.text import tokenizer

_WORD_IDS = re.compile(r'([^ \t]+)[ \t]+([0-9]{1,9}(?: *, *[0-9]{1,9})*)[ \t]*')


class VocabFileTokenizer(tokenizer.BaseTokenizer):
  """Looks up the words of a text. The ids of start, end and unknown are those of the file."""

  _HAS_SIZE = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('token_vocab_filepath', None, 'The tokens, one on each line.')
    p.Define('ngram_vocab_filepath', None, 'In its place, such a file that only spells ids out.')
    p.Define('ngram_separator', '', 'What joins the tokens of the latter.')
    p.Define(
      'tokens_delimiter', ' ', 'The characters that part tokens. Without any, each byte is one.'
    )
    p.Define(
      'load_token_ids_from_vocab',
      True,
      "Whether a token's id follows it after a tab. If not, it is its line's number, from 0.",
    )
    return p

  def EncodeInGraph(self, texts: tf.Tensor) -> tf.RaggedTensor:
    p, vocabulary = self.params, self._Vocabulary()
    if not p.token_vocab_filepath:
      raise NotImplementedError(f'{self.path} cannot encode with an ngram_vocab_filepath.')
    words = _Words(texts, p.tokens_delimiter)
    return words.with_values(vocabulary.ToIds(words.values, p.load_token_ids_from_vocab))

  def Decode(self, ids: Iterable[int]) -> str:
    row = [int(i) for i in ids if i not in (self.sos_id, self.eos_id)]
    return self.IdsToStrings(tf.constant([row], tf.int32), [len(row)])[0].numpy().decode()

  def IdsToTokens(self, ids: Any, languages: Any = None) -> tf.Tensor:
    p, vocabulary = self.params, self._Vocabulary()
    # A file that only ever spells ids out often has counts in that column.
    numbers, wanted = (
      vocabulary.numbers or [],
      p.token_vocab_filepath and p.load_token_ids_from_vocab,
    )
    are_ids = bool(wanted and numbers) and max(numbers) < max(p.vocab_size or 0, len(numbers))
    return vocabulary.ToTokens(ids, are_ids)

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    p = self.params
    separator = p.tokens_delimiter if p.token_vocab_filepath else p.ngram_separator
    return string_ops.Join(ids.with_values(self.IdsToTokens(ids.values)), separator)

  def _StartAndEnd(self) -> tuple[int, int]:
    vocabulary = self._Vocabulary()
    ids = vocabulary.Ids(self.params.load_token_ids_from_vocab)
    return ids[vocabulary.Special('<s>')], ids[vocabulary.Special('</s>')]

  @property
  def _vocab_file_params(self) -> list[str]:
    return ['token_vocab_filepath', 'ngram_vocab_filepath']

  def _CheckParams(self) -> None:
    if sum(self.params.Get(field) is not None for field in self._vocab_file_params) != 1:
      fields = ' and '.join(self._vocab_file_params)
      raise errors.UserError(f'{self.path} needs exactly one of {fields}.')

  def _Vocabulary(self) -> vocabularies.Vocabulary:
    self._CheckParams()
    return vocabularies.Load(self.params.token_vocab_filepath or self.params.ngram_vocab_filepath)


class BpeTokenizer(tokenizer.BaseTokenizer):
  """Byte-pair encoding that was done ahead for each word. Other words get no ids, and a warning."""

  _HAS_SIZE = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('codes_filepath', None, "Each id's piece, first on its line. '@@' continues a word.")
    p.Define('words_to_ids_filepath', None, "Lines of a word and its ids, such as 'THE 5,12'.")
    return p

  def EncodeInGraph(self, texts: tf.Tensor) -> tf.RaggedTensor:
    words, known = _Words(texts, ' '), self._words
    at = vocabularies.LookUp({word: i for i, word in enumerate(known, 1)}, words.values, 0)
    if tally := omissions.Current():
      message = f'leaves out words that {self.params.words_to_ids_filepath} lacks: '
      message = message.replace('{', '{{').replace('}', '}}') + '{count}.'
      lacking = tf.boolean_mask(at, tf.equal(at, 0))
      at = omissions.When(tf.size(lacking) > 0, lambda: tally.Note(message, lacking), at)
    table = tf.RaggedTensor.from_row_lengths(
      tf.constant([i for ids in known.values() for i in ids], tf.int32),
      tf.constant([0, *map(len, known.values())], tf.int64),
      validate=False,
    )
    return string_ops.Flat(words, tf.gather(table, at))

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    pieces = [re.split('[ \t]', row.lstrip(' '))[0] for _, row in self._Rows('codes_filepath')]
    spelt = [x.replace('@@', '', 1) if '@@' in x else f'{x} ' for x in pieces]
    return string_ops.Join(ids.with_values(tf.gather(spelt, ids.values)))

  @functools.cached_property
  def _words(self) -> dict[str, list[int]]:
    found = {}
    for place, row in self._Rows('words_to_ids_filepath'):
      if match := _WORD_IDS.fullmatch(row.lstrip(' ')):
        found[match[1]] = list(map(int, match[2].split(',')))
      elif row.strip():
        raise errors.UserError(f"{place}: {errors.Excerpt(row)} is not of the form 'word 5,12'.")
    return found

  def _Rows(self, field: str) -> Iterable[vocabularies.Row]:
    path = self.params.Get(field)
    return (path and list(vocabularies.Rows(path))) or self.check.Fail(field, 'a file with lines')


def _Words(texts: tf.Tensor, delimiters: str) -> tf.RaggedTensor:
  places, values, _ = tf.raw_ops.StringSplit(input=texts, delimiter=delimiters, skip_empty=True)
  rows = tf.size(texts, tf.int64)
  words = tf.RaggedTensor.from_value_rowids(values, places[:, 0], rows, validate=False)
  return string_ops.Keep(words, tf.not_equal(tf.strings.strip(values), '')) if delimiters else words
