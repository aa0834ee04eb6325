"""Does to the texts that an export is given what the inputs do to those of files."""

import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.tensors import checks
from ciklo.core.text import string_ops

# Tokenising in a graph takes hundreds of bytes for each character, so only this many characters
# are looked at for each token that is wanted.
_CHARACTERS_PER_TOKEN, _LEAST_CHARACTERS = 32, 2048


def NamedFormat(pattern: str) -> str:
  """Returns the format that a pattern's prefix or suffix names, without a look at any file."""
  kinds = '(text|tsv|csv|jsonl|ndjson|tfrecord|parquet|arrow)'
  pattern = pattern.lower().removesuffix('.gz')
  found = re.match(f'{kinds}:', pattern) or re.search(rf'\.{kinds}s?([-@*][^./]*)?$', pattern)
  return found[1].replace('ndjson', 'jsonl') if found else 'text'


def Shortened(texts: tf.Tensor, max_tokens: int) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns as much of texts [batch] as `max_tokens` may need, and whether more than space went."""
  most = max(_CHARACTERS_PER_TOKEN * max_tokens, _LEAST_CHARACTERS)
  heads = tf.strings.substr(texts, 0, most, 'UTF8_CHAR')
  rests = tf.strings.substr(texts, tf.strings.length(heads), tf.strings.length(texts))
  return heads, ~tf.strings.regex_full_match(rests, f'[{string_ops.SPACE}]*')


def Tidied(texts: tf.Tensor, one_line: bool) -> tf.Tensor:
  """Is `lines.Read` for texts [batch]. If each is `one_line`, it loses its line feed too."""
  texts = tf.strings.regex_replace(texts, r'(?m)^\x{feff}|\r+$', '')
  texts = tf.strings.regex_replace(texts, r'\r', ' ')
  return tf.strings.regex_replace(texts, r'\n$', '') if one_line else texts


def Tokens(
  tokenizer: Any, texts: tf.Tensor, max_tokens: int, end_lines: bool = False
) -> tuple[tf.RaggedTensor, NestedMap]:
  """Returns up to `max_tokens` ids for each of texts [batch], and their notices.

  With `end_lines`, the end id stands for the line feed of each line that is not blank.
  """
  # Room for one too many, for a start and an end that are spelt out, and for the tokenizer's end.
  length = max_tokens + 4
  if end_lines:
    lines = tf.strings.split(texts, '\n')
    ids = _Ids(tokenizer, lines.values, length)
    ended = tf.range(tf.size(lines.values, tf.int64)) + 1 < tf.gather(
      lines.row_limits(), lines.value_rowids()
    )
    counts = tf.cast(ended & tf.not_equal(string_ops.Strip(lines.values), ''), tf.int64)
    ends = tf.RaggedTensor.from_row_lengths(
      tf.fill([tf.reduce_sum(counts)], tokenizer.eos_id), counts
    )
    ids = string_ops.Flat(lines, tf.concat([ids, ends], 1))
  else:
    ids = _Ids(tokenizer, texts, length)
  kept, unknown = ids[:, :max_tokens], tf.zeros_like(texts, tf.int32)
  if (spelling := UnknownSpelling(tokenizer)) is not None:
    unknown = _Count(kept, tokenizer.unk_id) - _Count(tf.strings.split(texts), spelling)
  return kept, NestedMap(
    cut=ids.row_lengths() > max_tokens,
    tokens=tf.cast(kept.row_lengths(), tf.int32),
    unknown_tokens=tf.maximum(unknown, 0),
  )


def UnknownSpelling(tokenizer: Any) -> str | None:
  """Returns the word, such as `<unk>`, with which a text may ask for the unknown id, or ''.

  None says that the tokenizer has ids for all text, so that its `unk_id` means nothing.
  """
  try:
    if tokenizer.unk_id not in tokenizer.Encode(['\U0002a6d6'])[0]:  # An ideograph out of use.
      return None
    word = tokenizer.Decode([tokenizer.unk_id])
  except (errors.UserError, NotImplementedError):
    return None
  return word if list(tokenizer.Encode([word])[0]) == [tokenizer.unk_id] else ''


def _Ids(tokenizer: Any, texts: tf.Tensor, length: int) -> tf.RaggedTensor:
  _, labels, paddings = tokenizer.StringsToIds(texts, length, external_append_eos=False)
  counts = tf.reduce_sum(tf.cast(paddings < 1, tf.int32), 1)
  places = tf.range(length)
  real = places < counts[:, None]
  if not tokenizer.FILE:  # The text spells out its ids.
    size = tokenizer.vocab_size
    known = ~real | ((labels >= 0) & (labels < size))
    check = checks.Check(known, f'an id is not below vocab_size, {size:,}.')
    labels = checks.with_dependencies([check], labels)
    real &= ~(tf.equal(places, 0) & tf.equal(labels, tokenizer.sos_id))
    real &= ~(tf.equal(places, counts[:, None] - 1) & tf.equal(labels, tokenizer.eos_id))
  return tf.ragged.boolean_mask(labels, real)


def _Count(rows: tf.RaggedTensor, value: Any) -> tf.Tensor:
  found = tf.cast(tf.equal(rows.values, value), tf.int32)
  return tf.math.unsorted_segment_sum(found, rows.value_rowids(), rows.nrows())
