"""What tokenizers need within a graph, from stock ops that hold no state and need no set-up."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

# In RE2's syntax: what Python's `str.split` cuts at, and its `\w`.
SPACE, WORD = r'\s\x0b\x1c-\x1f\x{85}\p{Z}', r'\pL\pN_'
_NONE = 2**31 - 1
_NO_TEXT = b'\xff'  # No UTF-8 has this byte.
Table = Callable[[tf.Tensor], tf.Tensor]


def Lookup(entries: Mapping[str, int], default: int = -1) -> Table:
  """Returns a function from strings to numbers. It compares hashes of 63 bits."""

  def Hash(x: Any) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(x, 2**63 - 1)

  hashes = Hash(tf.constant(np.array([*map(str.encode, entries), _NO_TEXT], object), tf.string))
  order = tf.math.top_k(-hashes, len(entries) + 1).indices
  numbers = np.array([*entries.values(), default], np.int32)  # A long list converts slowly.
  keys, values = tf.gather(hashes, order), tf.gather(numbers, order)

  def Find(strings: tf.Tensor) -> tf.Tensor:
    wanted = Hash(tf.reshape(strings, [-1]))
    at = tf.minimum(tf.searchsorted(keys, wanted), len(entries))
    found = tf.where(tf.equal(tf.gather(keys, at), wanted), tf.gather(values, at), default)
    return tf.reshape(found, tf.shape(strings))

  return Find


def Replace(strings: tf.Tensor, table: Mapping[str, str]) -> tf.Tensor:
  """Replaces those of `strings` that are keys of the table."""
  at = Lookup({key: i for i, key in enumerate(table, 1)}, 0)(strings)
  return tf.where(at > 0, tf.gather(['', *table.values()], at), strings)


def Characters(texts: Any) -> tf.RaggedTensor:
  """Adds an axis of characters. Bytes that are no UTF-8 become U+FFFD."""
  return tf.strings.unicode_split(tf.ragged.map_flat_values(Valid, texts), 'UTF-8')


def Valid(texts: tf.Tensor) -> tf.Tensor:
  """Replaces bytes that are no UTF-8 by U+FFFD."""
  return tf.strings.unicode_transcode(texts, 'UTF-8', 'UTF-8')


def Join(parts: tf.RaggedTensor, separator: str = '') -> tf.Tensor:
  """Maps [rows, any] to [rows]."""
  rows = parts.value_rowids()
  return tf.strings.unsorted_segment_join(parts.values, rows, parts.nrows(), separator)


def Prefixes(ids: Any, lengths: Any) -> tf.RaggedTensor:
  """Returns the first `lengths` [rows] of ids [rows, time], as int32."""
  ids = tf.ensure_shape(tf.cast(ids, tf.int32), [None, None])
  return tf.RaggedTensor.from_tensor(ids, tf.ensure_shape(tf.cast(lengths, tf.int32), [None]))


def Strip(texts: tf.Tensor) -> tf.Tensor:
  """Is Python's `str.strip`."""
  return tf.strings.regex_replace(texts, f'^[{SPACE}]+|[{SPACE}]+$', '')


def Bytes(single: tf.Tensor) -> tf.Tensor:
  """Maps strings [count] of one byte each to their values."""
  return tf.cast(tf.reshape(tf.io.decode_raw(single, tf.uint8), [-1]), tf.int32)


def ValidByByte(texts: tf.Tensor) -> tf.Tensor:
  """Is `Valid`, with a U+FFFD for each byte of a character that is cut short."""
  # This marks each bad byte and the end of each good run, and then unmarks the latter.
  marked = tf.strings.regex_replace(texts, r'(?s)(.+)|\C', b'\\1' + _NO_TEXT)
  return Valid(tf.strings.regex_replace(marked, r'(?s)(.+)\C', r'\1'))


def Split(texts: tf.Tensor, pattern: str) -> tf.RaggedTensor:
  """Cuts [rows] into the matches of `pattern` and what lies between them."""
  marked = tf.strings.regex_replace(Valid(texts), pattern, _NO_TEXT + b'\\0' + _NO_TEXT)
  parts = tf.strings.split(marked, _NO_TEXT)
  return Keep(parts, tf.not_equal(parts.values, ''))


def FindAll(texts: tf.Tensor, pattern: str, spaces: str = SPACE) -> tf.RaggedTensor:
  """Returns the matches of a pattern that matches everything but the class `spaces`."""
  parts = Split(texts, pattern)
  return Keep(parts, ~tf.strings.regex_full_match(parts.values, f'[{spaces}]+'))


def Previous(rows: tf.RaggedTensor, first: Any) -> tf.Tensor:
  """Returns, flat, the value before each in its row, or `first`."""
  ids = rows.value_rowids()
  return tf.where(tf.equal(ids, tf.concat([[-1], ids], 0)[:-1]), tf.roll(rows.values, 1, 0), first)


def Keep(rows: tf.RaggedTensor, wanted: tf.Tensor) -> tf.RaggedTensor:
  """Returns the values for which the flat mask `wanted` holds."""
  ids = tf.boolean_mask(rows.value_rowids(), wanted)
  return tf.RaggedTensor.from_value_rowids(
    tf.boolean_mask(rows.values, wanted), ids, rows.nrows(), validate=False
  )


def AnyOf(texts: Iterable[str]) -> str:
  """Returns a pattern that matches the longest of `texts`."""
  longest_first = sorted(texts, key=lambda text: (-len(text), text))
  return '|'.join(''.join(f'\\x{{{ord(c):x}}}' for c in text) for text in longest_first)


def Merge(
  symbols: tf.RaggedTensor, ranks: Mapping[str, int], separator: str = '', go_on: float = 1.0
) -> tf.RaggedTensor:
  """Byte-pair encoding: in each row, joins the two neighbours of the lowest rank while any has one.

  `ranks` is by the two symbols with `separator` between them. Ahead of each join, a row stops
  unless a draw with the probability `go_on` succeeds.
  """
  find, count, fewest = Lookup(ranks, _NONE), symbols.nrows(), None
  if go_on < 1:  # The number of joins is geometric.
    joins = tf.math.log(1 - tf.random.uniform([count])) / tf.math.log(float(go_on))
    fewest = tf.cast(symbols.row_lengths(), tf.float32) - tf.floor(joins)

  def Step(x: tf.Tensor, rows: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
    after, places = tf.concat([x[1:], ['']], 0)[: tf.size(x)], tf.range(tf.size(x))
    within = tf.equal(rows, tf.concat([rows[1:], [-1]], 0)[: tf.size(x)])
    rank = tf.where(within, find(tf.strings.join([x, after], separator)), _NONE)
    best = (rank < _NONE) & tf.equal(rank, _RowMinimum(rank, rows, count))
    if fewest is not None:
      sizes = tf.math.unsorted_segment_sum(tf.ones(tf.shape(x)), rows, count)
      best &= tf.gather(sizes > fewest, rows)
    best &= tf.equal(places, _RowMinimum(tf.where(best, places, _NONE), rows, count))
    kept = ~tf.roll(best, 1, 0)
    x = tf.boolean_mask(tf.where(best, x + after, x), kept)
    return x, tf.boolean_mask(rows, kept), tf.reduce_any(best)

  x, rows, _ = While(Step, symbols.values, symbols.value_rowids())
  return tf.RaggedTensor.from_value_rowids(x, rows, count, validate=False)


def LongestPieces(words: tf.Tensor, ids: Mapping[str, int], unk_id: int, longest: int) -> Any:
  """Cuts [words] into the longest entries, of which the later ones start with `##`.

  Returns:
    The ids and their lengths in characters, both [words, pieces]. A word that cannot be cut, or
    has more than `longest` characters, is one `unk_id`.
  """
  find, sizes = Lookup(ids), tf.strings.length(words, 'UTF8_CHAR')
  spans = tf.range(1, tf.clip_by_value(tf.reduce_max(sizes), 1, longest) + 1)

  def Step(at: tf.Tensor, found: tf.Tensor, lengths: tf.Tensor, _: Any) -> tuple[tf.Tensor, ...]:
    grid = tf.zeros_like(at)[:, None] + spans
    copies = tf.broadcast_to(words[:, None], tf.shape(grid))
    starts = tf.broadcast_to(tf.minimum(at, sizes - 1)[:, None], tf.shape(grid))
    pieces = tf.strings.substr(*(tf.reshape(x, [-1]) for x in (copies, starts, grid)), 'UTF8_CHAR')
    own = find(tf.where(starts > 0, '##', '') + tf.reshape(pieces, tf.shape(grid)))
    length = tf.reduce_max(tf.where((own >= 0) & (grid <= (sizes - at)[:, None]), grid, 0), 1)
    piece = tf.gather(own, tf.maximum(length - 1, 0), batch_dims=1)
    found, lengths = tf.concat([found, piece[:, None]], 1), tf.concat([lengths, length[:, None]], 1)
    return at + length, found, lengths, tf.reduce_any(length > 0)

  none = tf.zeros([tf.size(words), 0], tf.int32)
  at, found, lengths, _ = While(Step, tf.where(sizes > longest, sizes + 1, 0), none, none)
  failed, first = tf.not_equal(at, sizes)[:, None], tf.range(tf.shape(found)[1]) < 1
  lengths = tf.where(failed, tf.where(first, sizes[:, None], 0), lengths)
  return [
    tf.ragged.boolean_mask(x, lengths > 0) for x in (tf.where(failed, unk_id, found), lengths)
  ]


def BestPieces(words: tf.Tensor, scores: Mapping[str, float], unknown: float) -> tf.RaggedTensor:
  """Cuts [words] into the pieces with the highest sum. Any character scores at least `unknown`."""
  find = Lookup({piece: i for i, piece in enumerate(scores, 1)}, 0)
  values, width = tf.constant([float('-inf'), *scores.values()]), max(map(len, scores))
  letters = Characters(words)
  sizes, spans = tf.cast(letters.row_lengths(), tf.int32), tf.range(width, 0, -1)
  longest, count = tf.maximum(tf.reduce_max(sizes), 1), tf.size(words)
  padded = tf.pad(
    letters.to_tensor('', shape=tf.stack([count, longest])),
    [[0, 0], [width, 0]],
    constant_values='',
  )

  def Extend(best: tf.Tensor, cuts: tf.Tensor, _: Any) -> tuple[tf.Tensor, ...]:
    """Of the best way to each end so far, `best` has the score and `cuts` the starts of pieces."""
    end = tf.shape(best)[1]
    last = padded[:, end : end + width]
    pieces = tf.stack([tf.strings.reduce_join(last[:, i:], 1) for i in range(width)], 1)
    own = tf.gather(values, find(pieces))
    own = tf.where(tf.equal(spans, 1) & tf.math.is_inf(own), unknown, own)
    totals = tf.where(
      spans <= end, own + tf.gather(best, tf.maximum(end - spans, 0), axis=1), -1e30
    )
    start = end - tf.gather(spans, tf.argmax(totals, 1))
    own_cuts = tf.gather(cuts, start, batch_dims=1) | tf.equal(tf.range(longest), start[:, None])
    best = tf.concat([best, tf.reduce_max(totals, 1, keepdims=True)], 1)
    return best, tf.concat([cuts, own_cuts[:, None]], 1), end < longest

  _, cuts, _ = While(Extend, tf.zeros([count, 1]), tf.zeros([count, 1, longest], tf.bool))
  starts = tf.boolean_mask(tf.gather(cuts, sizes, batch_dims=1), tf.sequence_mask(sizes, longest))
  return Group(letters, starts)


def Group(rows: tf.RaggedTensor, starts: tf.Tensor) -> tf.RaggedTensor:
  """Joins each value with the one before it in its row, unless the flat mask `starts` holds."""
  ids = rows.value_rowids()
  starts |= tf.not_equal(ids, tf.concat([[-1], ids], 0)[:-1])
  groups, count = tf.cumsum(tf.cast(starts, tf.int32)) - 1, tf.math.count_nonzero(starts)
  joined = tf.strings.unsorted_segment_join(rows.values, groups, count)
  return tf.RaggedTensor.from_value_rowids(
    joined, tf.boolean_mask(ids, starts), rows.nrows(), validate=False
  )


def Flat(outer: tf.RaggedTensor, inner: tf.RaggedTensor) -> tf.RaggedTensor:
  """Puts a row of `inner` in place of each value of `outer`."""
  splits = tf.gather(inner.row_splits, outer.row_splits)
  return tf.RaggedTensor.from_row_splits(inner.values, splits, validate=False)


def _RowMinimum(x: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
  return tf.gather(tf.math.unsorted_segment_min(x, rows, count), rows)


def While(step: Callable[..., Any], *first: tf.Tensor) -> Any:
  """Repeats a step, whose values may change their sizes, until its last result is false."""
  values = [*first, tf.constant(True)]
  shapes = [tf.TensorShape([None] * x.shape.rank) for x in values]

  def Body(*old: tf.Tensor) -> list[tf.Tensor]:
    return [tf.ensure_shape(x, shape) for x, shape in zip(step(*old), shapes, strict=True)]

  return tf.while_loop(lambda *x: x[-1], Body, values, shapes, parallel_iterations=1)
