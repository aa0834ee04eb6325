"""Reads records from files into batches by length, with `tf.data`."""

from collections.abc import Callable, Iterator, Sequence
import functools
import inspect
import re
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.data import omissions
from ciklo.core.text import lines
from ciklo.core.text import patterns
from ciklo.core.text import tfrecords

# Records pass from Python to TensorFlow in groups of this many, or of this size.
_GROUP_RECORDS, _GROUP_SIZE = 1024, 1 << 20
# A graph has an entry in this collection if `Cluster.pads_to_buckets` would change it.
PADS = 'ciklo/pads'


def GenericInput(
  processor: Callable[..., tuple[Any, Any]],
  *,
  file_pattern: str,
  bucket_upper_bound: Sequence[int],
  bucket_batch_limit: Sequence[int],
  file_random_seed: int = 301,
  file_buffer_size: int = 10_000,
  file_parallelism: int = 16,
  num_threads: int = 1,
  repeat_count: int = -1,
  require_sequential_order: bool = False,
  dynamic_padding_dimensions: Sequence[int] = (),
  dynamic_padding_constants: Sequence[Any] = (),
) -> tuple[Any, tf.Tensor]:
  """Returns the next batch of the processor's outputs, and its bucket keys.

  Args:
    processor: maps a `record`, and if it takes one a `source_id`, to a list or NestedMap of tensors
      and a bucket key, such as a length. A negative key discards the record. All files are one
      source, whose id is 0.
    file_pattern: 'text:' or 'tfrecord:', and globs between commas. The files may be compressed.
    bucket_upper_bound: the largest key of each bucket. Examples past the last are left out, and
      a warning counts them.
    bucket_batch_limit: the size of each bucket's batches.
    file_random_seed: the seed of the shuffle; 0 follows the run's.
    file_buffer_size: how many records are shuffled among.
    file_parallelism: how many files are read by turns.
    num_threads: how many records are processed at once.
    repeat_count: the number of passes; -1 is no end.
    require_sequential_order: whether to keep the order of the files and their records.
    dynamic_padding_dimensions: for each output, the axis that is padded to the longest, or -1.
      Along all others the examples of a batch have to agree. On several replicas or in a compiled
      loop it is padded further, to the bucket's bound times a power of two.
    dynamic_padding_constants: for each output, what it is padded with.
  """
  bounds, limits = list(bucket_upper_bound), list(bucket_batch_limit)
  if len(bounds) != len(limits) or bounds != sorted(bounds) or min(limits, default=0) < 1:
    raise errors.UserError(
      f'bucket_upper_bound {bounds} has to rise, and bucket_batch_limit {limits} needs a size '
      'above 0 for each.'
    )
  for name, count in (
    ('file_buffer_size', file_buffer_size),
    ('file_parallelism', file_parallelism),
    ('num_threads', num_threads),
  ):
    if count < 1 and count != tf.data.AUTOTUNE:
      raise errors.UserError(f'{name} has to be at least 1, not {count}.')
  tally = omissions.Tally(repr(file_pattern))
  paths, read = _Files(file_pattern, tally)
  names, seed = tf.data.Dataset.from_tensor_slices(paths), file_random_seed or None
  if require_sequential_order:
    records = names.flat_map(read)
  else:
    records = names.shuffle(len(paths), seed).interleave(read, file_parallelism)
    records = records.shuffle(file_buffer_size, seed)
  template: list[Any] = []
  static = cluster_factory.Current().pads_to_buckets

  def Process(record: tf.Tensor) -> tuple[tf.Tensor, ...]:
    takes_id = 'source_id' in inspect.signature(processor).parameters
    with tally.Scope():
      outputs, key = (
        processor(source_id=tf.constant(0), record=record) if takes_id else processor(record)
      )
    template[:] = [NestedMap(outputs=list(outputs) if isinstance(outputs, tuple) else outputs)]
    return *map(tf.convert_to_tensor, template[0].Flatten()), tf.reshape(tf.cast(key, tf.int32), [])

  def Fits(*example: tf.Tensor) -> tf.Tensor:
    message = (
      f'leaves out examples past its last bucket, {bounds[-1]}: {{count}}. '
      'To keep them, end bucket_upper_bound with {need} or more.'
    )
    key = example[-1]
    key = omissions.When(key > bounds[-1], lambda: tally.Note(message, key), key)
    return (key >= 0) & (key <= bounds[-1])

  def EndOfPass() -> Iterator[Any]:
    tally.End(whole=True)
    yield from ()

  examples = records.map(Process, None if num_threads == 1 else num_threads).filter(Fits)
  specs = examples.element_spec
  batch = _Batcher(specs, dynamic_padding_dimensions, dynamic_padding_constants, max(limits))
  if pads := max(dynamic_padding_dimensions, default=-1) >= 0:
    tf.compat.v1.add_to_collection(PADS, file_pattern)

  def Batches(bucket: tf.Tensor, window: tf.data.Dataset) -> tf.data.Dataset:
    if not (pads and static):
      return batch(window)
    paddings = dynamic_padding_dimensions, dynamic_padding_constants, tf.gather(bounds, bucket)
    return batch(window).map(lambda *fields: _Rounded(fields, *paddings))

  with tf.name_scope(omissions.REPEATABLE):
    end = tf.data.Dataset.from_generator(EndOfPass, output_signature=specs)
  batches = (
    examples.concatenate(end)
    .repeat(repeat_count)
    .group_by_window(
      lambda *x: tf.reduce_sum(tf.cast(x[-1] > bounds, tf.int64)),
      Batches,
      window_size_func=lambda bucket: tf.gather(tf.constant(limits, tf.int64), bucket),
    )
  )
  try:
    iterator = tf.compat.v1.data.make_one_shot_iterator(batches)
  except ValueError:  # The processor uses a table or a variable.
    iterator = tf.compat.v1.data.make_initializable_iterator(batches)
  *values, keys = iterator.get_next()
  return template[0].Pack(values).outputs, keys


def _Rounded(
  batch: Sequence[tf.Tensor], axes: Sequence[int], constants: Sequence[Any], bound: tf.Tensor
) -> tuple[tf.Tensor, ...]:
  """Pads each axis that varies to the least of `bound` times a power of two that holds it."""
  sizes = tf.math.ceil(tf.cast(bound, tf.float64) * 2.0 ** np.arange(-31, 32))
  padded = list(batch)
  for i, (x, axis) in enumerate(zip(batch, axes, strict=False)):
    if axis >= 0 and x.shape[axis + 1] is None:
      length = tf.cast(tf.shape(x)[axis + 1], tf.float64)
      more = tf.cast(tf.reduce_min(sizes[sizes >= length]) - length, tf.int32)
      margins = [[0, more if own == axis + 1 else 0] for own in range(x.shape.rank)]
      y = tf.pad(x, margins, constant_values=_Fill(constants[i] if constants else 0, x))
      padded[i] = tf.ensure_shape(y, x.shape)
  return tuple(padded)


def _Fill(constant: Any, like: Any) -> tf.Tensor:
  return tf.constant(constant or '' if like.dtype == tf.string else constant, like.dtype)


def _Batcher(
  specs: Sequence[tf.TensorSpec], axes: Sequence[int], constants: Sequence[Any], size: int
) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
  """Returns the function that makes batches of examples, whose last part is the bucket key."""
  count = len(specs) - 1
  if {len(axes), len(constants)} - {0, count} or (constants and not axes):
    raise errors.UserError(
      f'GenericInput needs dynamic padding for each of {count} outputs, but has {len(axes)} '
      f'dynamic_padding_dimensions and {len(constants)} dynamic_padding_constants.'
    )
  axes, rigid = list(axes) or [-1] * count, {}
  for i, (spec, axis) in enumerate(zip(specs, axes, strict=False)):
    if spec.shape.rank is None and max(axes) < 0:
      return lambda window: window.batch(size)
    if not -1 <= axis < (spec.shape.rank or 0) or spec.shape.rank is None:
      raise errors.UserError(
        f"dynamic_padding_dimensions[{i}] is {axis}, and the processor's output {i} has the shape "
        f'{spec.shape}. It needs a known rank, and one of its axes, or -1 for none.'
      )
    if others := [a for a, length in enumerate(spec.shape) if length is None and a != axis]:
      rigid[i] = others
  fills = list(map(_Fill, [*(constants or [0] * count), 0], specs))
  if not rigid:
    return lambda window: window.padded_batch(size, padding_values=tuple(fills))

  def Measure(*example: tf.Tensor) -> tuple[Any, Any]:
    return example, tuple(tf.gather(tf.shape(example[i]), own) for i, own in rigid.items())

  def Refuse(i: int, sizes: np.ndarray) -> None:
    raise errors.UserError(
      f"the processor's output {i} has the sizes {np.unique(sizes, axis=0)[:2].tolist()} along the "
      f'axes {rigid[i]} in one batch, and dynamic_padding_dimensions[{i}] is {axes[i]}. Name the '
      'one axis that varies there, or pad in the processor.'
    )

  def Compare(batch: Any, measures: Any) -> Any:
    for i, sizes in zip(rigid, measures, strict=True):
      refuse = functools.partial(omissions.Call, functools.partial(Refuse, i), [sizes])
      batch = omissions.When(tf.reduce_any(tf.not_equal(sizes, sizes[:1])), refuse, batch)
    return batch

  values = tuple(fills), (0,) * len(rigid)
  return lambda window: window.map(Measure).padded_batch(size, padding_values=values).map(Compare)


def _Files(
  file_pattern: str, tally: omissions.Tally
) -> tuple[list[str], Callable[[tf.Tensor], tf.data.Dataset]]:
  match = re.fullmatch(r'(text|tfrecord)(_gzip|_zlib)?:(.+)', file_pattern)
  if not match:
    raise errors.UserError(
      f"file_pattern {file_pattern!r} has to start with 'text:' or 'tfrecord:'."
    )
  kind, paths = patterns.Match(f'{match[1]}:{match[3]}', '.')

  def Groups(path: bytes) -> Iterator[list[Any]]:
    group, size = [], 0
    for record in (lines.Read if kind == 'text' else tfrecords.Read)(path.decode()):
      group.append(record)
      size += len(record)
      if len(group) == _GROUP_RECORDS or size >= _GROUP_SIZE:
        tally.AddRecords(len(group))
        yield group
        group, size = [], 0
    if group:
      tally.AddRecords(len(group))
      yield group

  def Read(path: tf.Tensor) -> tf.data.Dataset:
    with tf.name_scope(omissions.REPEATABLE):
      spec = tf.TensorSpec([None], tf.string)
      return tf.data.Dataset.from_generator(Groups, args=[path], output_signature=spec).unbatch()

  return paths, Read
