"""Lingvo's custom ops for texts, tables and streams, made of stock ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.inputs import input_graph
from ciklo.core.ported.inputs import tokenizers
from ciklo.core.ported.inputs import vocabularies
from ciklo.core.text import ascii as ascii_lib
from ciklo.core.text import string_ops

Strings = Sequence[str | bytes]


class Tokenized(NamedTuple):
  """The results of a tokenizer's `StringsToIds`."""

  token_ids: tf.Tensor
  target_ids: tf.Tensor
  paddings: tf.Tensor


def ascii_to_token_id(
  labels: Any,
  append_eos: bool = True,
  maxlen: int = 300,
  pad_to_maxlen: bool = True,
  name: str | None = None,
) -> Tokenized:
  """Is `StringsToIds` of an `AsciiTokenizer`."""
  p = ascii_lib.AsciiTokenizer.Params().Set(pad_to_max_length=pad_to_maxlen)
  return Tokenized(*p.Instantiate().StringsToIds(labels, maxlen, append_eos))


def id_to_ascii(token_ids: Any, seq_lengths: Any, name: str | None = None) -> tf.Tensor:
  """Is its `IdsToStrings`."""
  return ascii_lib.AsciiTokenizer.Params().Instantiate().IdsToStrings(token_ids, seq_lengths)


def str_to_vocab_tokens(
  labels: Any,
  vocab_filepath: str,
  append_eos: bool = True,
  maxlen: int = 300,
  pad_to_maxlen: bool = True,
  load_token_ids_from_vocab: bool = True,
  delimiter: str = ' ',
  name: str | None = None,
) -> Tokenized:
  """Is `StringsToIds` of a `VocabFileTokenizer`."""
  p = tokenizers.VocabFileTokenizer.Params().Set(
    token_vocab_filepath=vocab_filepath,
    pad_to_max_length=pad_to_maxlen,
    load_token_ids_from_vocab=load_token_ids_from_vocab,
    tokens_delimiter=delimiter,
  )
  return Tokenized(*p.Instantiate().StringsToIds(labels, maxlen, append_eos))


def ngram_id_to_token(
  token_ids: Any,
  seq_lengths: Any,
  ngram_vocab_filepath: str,
  ngram_separator: str = '',
  name: str | None = None,
) -> tf.Tensor:
  """Is its `IdsToStrings`, with each token numbered by its line."""
  p = tokenizers.VocabFileTokenizer.Params()
  p.Set(ngram_vocab_filepath=ngram_vocab_filepath, ngram_separator=ngram_separator)
  return p.Instantiate().IdsToStrings(token_ids, seq_lengths)


def bpe_words_to_ids(
  labels: Any,
  tokenization_filepath: str,
  append_eos: bool = True,
  maxlen: int = 300,
  sos_id: int = 1,
  eos_id: int = 2,
  name: str | None = None,
) -> Tokenized:
  """Is `StringsToIds` of a `BpeTokenizer`."""
  p = tokenizers.BpeTokenizer.Params()
  p.Set(words_to_ids_filepath=tokenization_filepath, target_sos_id=sos_id, target_eos_id=eos_id)
  return Tokenized(*p.Instantiate().StringsToIds(labels, maxlen, append_eos))


def bpe_ids_to_words(
  token_ids: Any, seq_lengths: Any, vocab_filepath: str, name: str | None = None
) -> tf.Tensor:
  """Is its `IdsToStrings`."""
  p = tokenizers.BpeTokenizer.Params().Set(codes_filepath=vocab_filepath)
  return p.Instantiate().IdsToStrings(token_ids, seq_lengths)


def ml_perf_subword_id_to_string(
  token_ids: Any, seq_lengths: Any, vocab_filepath: str, name: str | None = None
) -> tf.Tensor:
  """Spells out quoted pieces in which '_' ends a word. Spaces part words, and not punctuation."""
  pieces = [row.strip()[1:-1] for _, row in vocabularies.Rows(vocab_filepath)]
  ids = string_ops.Prefixes(token_ids, seq_lengths)
  words = tf.strings.split(string_ops.Join(ids.with_values(tf.gather(pieces, ids.values))), '_')
  plain = tf.strings.regex_full_match(words.values, r'(?s)[\pL\p{Nd}].*')
  spaced = plain & string_ops.Previous(words.with_values(plain), False)
  return string_ops.Join(words.with_values(tf.where(spaced, ' ', '') + words.values))


def vocab_token_to_id(
  token: Any, vocab: Strings, load_token_ids_from_vocab: bool = False, name: str | None = None
) -> tf.Tensor:
  """Maps tokens to their ids in the lines `vocab`, or to that of `<unk>`."""
  return _Listed(vocab).ToIds(tf.convert_to_tensor(token, tf.string), load_token_ids_from_vocab)


def vocab_id_to_token(
  id: Any, vocab: Strings, load_token_ids_from_vocab: bool = False, name: str | None = None
) -> tf.Tensor:
  """Is the inverse of `vocab_token_to_id`."""
  return _Listed(vocab).ToTokens(id, load_token_ids_from_vocab)


def token_in_vocab(
  token: Any, vocab: Strings, load_token_ids_from_vocab: bool = False, name: str | None = None
) -> tf.Tensor:
  """Whether the lines `vocab` have each token."""
  return static_map_string_int(token, list(set(_Listed(vocab).tokens)), name=name) >= 0


def static_map_string_int(
  x: Any, keys: Strings, vals: Sequence[int] = (), unk: int = -1, name: str | None = None
) -> tf.Tensor:
  """Maps each of `keys` to its value, by default its place in the list, and all else to `unk`."""
  table = _Table(list(map(tf.compat.as_text, keys)), vals or range(len(keys)))
  return vocabularies.LookUp(table, tf.convert_to_tensor(x, tf.string), unk)


def static_map_int_string(
  x: Any, vals: Strings, keys: Sequence[int] = (), unk: str = '', name: str | None = None
) -> tf.Tensor:
  """Maps each of `keys`, by default the places in the list, to its value; all else to `unk`."""
  return vocabularies.LookUp(_Table(keys or range(len(vals)), vals), x, unk)


def static_map_int_int(
  x: Any, vals: Sequence[int], keys: Sequence[int] = (), unk: int = -1, name: str | None = None
) -> tf.Tensor:
  """Is `static_map_int_string` for values that are integers."""
  return vocabularies.LookUp(_Table(keys or range(len(vals)), vals), x, unk)


def random_permutation_sequence(
  num: int = 1, batch: int = 1, repeat: bool = False, seed: int = 0, name: str | None = None
) -> tf.Tensor:
  """Returns the next `batch` numbers below `num`, in a new order each pass."""
  return Numbers(num, batch, repeat, True, seed or None)


def Numbers(count: int, size: int, repeats: bool, shuffles: bool, seed: int | None) -> tf.Tensor:
  """Returns the next `size` numbers below `count`. Fewer come only at the very end."""
  numbers = tf.data.Dataset.range(count, output_type=tf.int32)
  numbers = numbers.shuffle(count, seed) if shuffles else numbers
  return input_graph.Cursor(numbers.repeat(-1 if repeats else 1).batch(size)).get_next()


def cached_call(f: Callable[[], Any], T: Sequence[tf.DType], name: str | None = None) -> Any:
  """Returns the results of a function, which a session runs only the first time."""
  once = tf.data.Dataset.from_tensors(0).map(lambda _: tuple(tf.nest.flatten(f())))
  kept = once.flat_map(lambda *results: tf.data.Dataset.from_tensors(results).repeat())
  return list(map(tf.cast, input_graph.Cursor(kept).get_next(), T))


def _Listed(vocab: Strings) -> vocabularies.Vocabulary:
  rows = ((f'vocab[{i}]', tf.compat.as_text(row)) for i, row in enumerate(vocab) if row)
  return vocabularies.Vocabulary(rows, 'vocab')


def _Table(keys: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
  if not len(keys) == len(set(keys)) == len(values):
    raise errors.UserError(
      f'a static map needs as many different keys as values, not {len(set(keys))} different of '
      f'{len(keys)} keys and {len(values)} values.'
    )
  return dict(zip(keys, values, strict=True))
