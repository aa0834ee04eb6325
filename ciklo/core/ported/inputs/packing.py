"""Lingvo's ops that put several sequences into each row. The host finds their places."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.data import omissions
from ciklo.core.inputs import input_graph
from ciklo.core.tensors import checks

_Rows = list[list[int]]


class PackSequences(NamedTuple):
  """For each side and place: its sequence's number in the row from 1, position, and first row."""

  src_segment_ids: tf.Tensor
  src_segment_pos: tf.Tensor
  src_indices_in_input: tf.Tensor
  tgt_segment_ids: tf.Tensor
  tgt_segment_pos: tf.Tensor
  tgt_indices_in_input: tf.Tensor


class PackSingleSequence(NamedTuple):
  """For each place: its sequence's number in the row from 1, and its first row or -1."""

  segment_ids: tf.Tensor
  indices_in_input: tf.Tensor


@tf.autograph.experimental.do_not_convert
def pack_sequences(
  src_actual_seq_len: Any,
  tgt_actual_seq_len: Any,
  packed_batch_size: int,
  packed_src_seq_len: int,
  packed_tgt_seq_len: int,
  seed: int = 0,
  name: str | None = None,
) -> PackSequences:
  """Places pairs of lengths [pairs], each in the first row with room, as [rows, length].

  With a `packed_batch_size` there are so many rows, each of which starts with one of the first
  pairs, and a random choice is kept if more are needed. With 0 there are as many as are needed.
  Pairs that are empty on a side, too long or not chosen are left out; a job's warning counts them.
  """
  size, limits = int(packed_batch_size), [int(packed_src_seq_len), int(packed_tgt_seq_len)]
  sides = [tf.cast(x, tf.int32) for x in (src_actual_seq_len, tgt_actual_seq_len)]
  draw = tf.random.uniform([], 0, 2**31 - 1, tf.int32, seed or None) if size else 0

  def Place(src: np.ndarray, tgt: np.ndarray, own_seed: int) -> list[Any]:
    if src.shape != tgt.shape or src.ndim != 1:
      wanted = 'a vector' if src.shape == tgt.shape else 'the same shape'
      raise ValueError(f'actual_seq_len must be {wanted} on both sides: {src.shape}, {tgt.shape}.')
    lengths = np.stack([src, tgt], 1)
    rows = _FirstFit(lengths, limits, size)
    if size and len(rows) > size:
      chosen = np.random.RandomState(own_seed).choice(len(rows), size, replace=False)
      rows = [rows[i] for i in sorted(chosen)]
    rows += [[]] * (size - len(rows))
    left_out = np.zeros(np.count_nonzero(lengths.any(1)) - sum(map(len, rows)), np.int32)
    return [*_Laid(rows, src, limits[0], 0), *_Laid(rows, tgt, limits[1], 0), left_out]

  *found, left_out = tf.numpy_function(Place, [*sides, draw], [tf.int32] * 7, False, name)
  if tally := omissions.Current():
    message = 'leaves out examples that pack_sequences has no place for: {count}.'
    found = omissions.When(tf.size(left_out) > 0, lambda: tally.Note(message, left_out), found)
  if size:
    input_graph.Note(input_graph.SIZES, size)
  shapes = [[size or None, limit] for limit in limits for _ in range(3)]
  return PackSequences(*map(tf.ensure_shape, found, shapes))


def pack_single_sequence(
  input_lengths: Any,
  max_packed_length: int,
  require_sequential_order: bool = False,
  name: str | None = None,
) -> PackSingleSequence:
  """Places all of [sequences]: in their order, or the longest first and each where it fits best."""
  limit = int(max_packed_length)

  def Place(lengths: np.ndarray) -> list[np.ndarray]:
    if lengths.max(initial=0) > limit:
      raise ValueError(f'a sequence of {lengths.max()} is too long for rows of {limit}.')
    rows: _Rows = []
    room, numbers = np.zeros(len(lengths), int), np.arange(len(lengths))
    for i in numbers if require_sequential_order else np.argsort(-lengths, kind='stable'):
      first = max(len(rows) - 1, 0) if require_sequential_order else 0
      fitting = first + np.flatnonzero(room[first : len(rows)] >= lengths[i])
      at = fitting[room[fitting].argmin()] if len(fitting) else len(rows)
      if at == len(rows):
        rows.append([])
        room[at] = limit
      rows[at].append(i)
      room[at] -= lengths[i]
    return _Laid(list(map(sorted, rows)), lengths, limit, -1)[::2]

  found = tf.numpy_function(Place, [tf.cast(input_lengths, tf.int32)], [tf.int32] * 2, False, name)
  return PackSingleSequence(*(tf.ensure_shape(x, [None, limit]) for x in found))


@tf.autograph.experimental.do_not_convert
def apply_packing(
  input: Any, padding: Any, segment_ids: Any, indices_in_input: Any, name: str | None = None
) -> tf.Tensor:
  """Moves sequences [sequences, time, ...] to their places [rows, length], with `padding` between.

  Of a vector, it sums the values of each row's sequences, or joins their strings by `padding`.
  """
  x = tf.convert_to_tensor(input)
  padding = tf.convert_to_tensor(padding, x.dtype)
  segments, sources = (tf.cast(own, tf.int32) for own in (segment_ids, indices_in_input))
  if not (segments.shape.is_compatible_with(sources.shape) and sources.shape.rank in (2, None)):
    raise ValueError('segment_ids and indices_in_input must be matrices of the same shape.')
  if padding.shape.rank:
    raise ValueError('padding must be a scalar.')
  real, places = segments > 0, tf.range(tf.shape(segments)[1])
  starts = real & _Changes(sources, real)
  if x.shape.rank == 1:
    rows = tf.ragged.boolean_mask(sources, starts)
    values = rows.with_values(_Take(x, rows.values[:, None]))
    if x.dtype != tf.string:
      return tf.ensure_shape(tf.reduce_sum(values, 1), segments.shape[:1])
    joined = tf.strings.unsorted_segment_join(
      values.values, rows.value_rowids(), rows.nrows(), _Text(padding)
    )
    return tf.ensure_shape(joined, segments.shape[:1])
  runs = tf.cumsum(tf.cast(real & _Changes(segments, real), tf.int32), 1)
  positions = places - tf.searchsorted(runs, runs)
  taken = _Take(x, tf.where(real[..., None], tf.stack([sources, positions], 2), 0))
  mask = tf.reshape(real, tf.concat([tf.shape(real), tf.ones([tf.rank(x) - 2], tf.int32)], 0))
  shape = segments.shape.with_rank(2).concatenate(x.shape[2:])
  return tf.ensure_shape(tf.where(mask, taken, padding), shape, name)


def _Changes(values: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
  """Whether each of [rows, length] differs from the one before it, or follows a gap."""
  before = tf.pad(tf.where(real, values, -1), [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
  return tf.not_equal(values, before)


def _Take(x: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
  inside = (places >= 0) & (places < tf.shape(x)[: tf.shape(places)[-1]])
  check = checks.Check(inside, 'apply_packing found a place that is out of bound of its input.')
  return tf.gather_nd(x, checks.with_dependencies([check], places))


def _Text(separator: tf.Tensor) -> bytes:
  if (value := tf.get_static_value(separator)) is None:
    raise ValueError('apply_packing needs a constant to join strings with.')
  return np.asarray(value, object).item()


def _FirstFit(lengths: np.ndarray, limits: Sequence[int], spread: int) -> _Rows:
  """Returns each row's pairs. The first `spread` pairs get a row each."""
  rows: _Rows = []
  room = np.tile(np.array(limits, np.int32)[:, None], len(lengths))
  for i in np.flatnonzero(((lengths > 0) & (lengths <= limits)).all(1)).tolist():
    at, (src, tgt) = len(rows), lengths[i]
    if at >= spread:
      at = int(((room[0, : at + 1] >= src) & (room[1, : at + 1] >= tgt)).argmax())
    if at == len(rows):
      rows.append([])
    rows[at].append(i)
    room[:, at] -= lengths[i]
  return rows


def _Laid(rows: _Rows, lengths: np.ndarray, limit: int, blank: int) -> list[np.ndarray]:
  """Returns the segments, positions and sources [rows, limit]. The last are `blank` at the end."""
  segments, positions, sources = np.zeros([3, len(rows), limit], np.int32)
  sources += blank
  for i, row in enumerate(rows):
    own = lengths[row]
    end = own.sum()
    segments[i, :end] = np.repeat(np.arange(1, len(row) + 1), own)
    positions[i, :end] = np.arange(end) - np.repeat(own.cumsum() - own, own)
    sources[i, :end] = np.repeat(row, own)
  return [segments, positions, sources]
