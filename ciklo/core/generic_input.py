"""Reads records from files into batches by length, with `tf.data`."""

from collections.abc import Callable, Sequence
import inspect
import re
from typing import Any

import tensorflow as tf

from ciklo.core import errors
from ciklo.core.nested_map import NestedMap
from ciklo.core.text import lines
from ciklo.core.text import patterns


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
      and a bucket key, such as a length.
    file_pattern: 'text:', 'tfrecord:' or 'tfrecord_gzip:', and globs between commas.
    bucket_upper_bound: the largest key of each bucket. An example past the last is left out.
    bucket_batch_limit: the size of each bucket's batches.
    file_random_seed: the seed of the shuffle; 0 follows the run's.
    file_buffer_size: how many records are shuffled among.
    file_parallelism: how many files are read by turns.
    num_threads: how many records are processed at once.
    repeat_count: the number of passes; -1 is no end.
    require_sequential_order: whether to keep the order of the files and their records.
    dynamic_padding_dimensions: for each output, the axis that is padded to the longest, or -1.
    dynamic_padding_constants: for each output, what it is padded with.
  """
  bounds, limits = list(bucket_upper_bound), list(bucket_batch_limit)
  if len(bounds) != len(limits) or bounds != sorted(bounds) or min(limits, default=0) < 1:
    raise errors.UserError(
      f'bucket_upper_bound {bounds} has to rise, and bucket_batch_limit {limits} needs a size '
      'above 0 for each.'
    )
  paths, read = _Files(file_pattern)
  names, seed = tf.data.Dataset.from_tensor_slices(paths), file_random_seed or None
  if require_sequential_order:
    records = names.flat_map(read)
  else:
    records = names.shuffle(len(paths), seed).interleave(read, file_parallelism)
    records = records.shuffle(file_buffer_size, seed)
  template: list[Any] = []

  def Process(record: tf.Tensor) -> tuple[tf.Tensor, ...]:
    takes_id = 'source_id' in inspect.signature(processor).parameters
    outputs, key = (
      processor(source_id=tf.constant(0), record=record) if takes_id else processor(record)
    )
    template[:] = [NestedMap(outputs=list(outputs) if isinstance(outputs, tuple) else outputs)]
    return *map(tf.convert_to_tensor, template[0].Flatten()), tf.reshape(tf.cast(key, tf.int32), [])

  examples = records.map(Process, num_threads).filter(
    lambda *x: (x[-1] >= 0) & (x[-1] <= bounds[-1])
  )
  specs = examples.element_spec
  if {len(dynamic_padding_dimensions), len(dynamic_padding_constants)} - {0, len(specs) - 1}:
    raise errors.UserError(
      f'GenericInput needs dynamic padding for each of {len(specs) - 1} outputs.'
    )
  fills = [*(dynamic_padding_constants or [0] * (len(specs) - 1)), 0]
  fills = [
    tf.constant(x or '' if s.dtype == tf.string else x, s.dtype)
    for x, s in zip(fills, specs, strict=True)
  ]

  def Batch(bucket: tf.Tensor, window: tf.data.Dataset) -> tf.data.Dataset:
    if dynamic_padding_dimensions:
      return window.padded_batch(max(limits), padding_values=tuple(fills))
    return window.batch(max(limits))

  batches = examples.repeat(repeat_count).group_by_window(
    lambda *x: tf.reduce_sum(tf.cast(x[-1] > bounds, tf.int64)),
    Batch,
    window_size_func=lambda bucket: tf.gather(tf.constant(limits, tf.int64), bucket),
  )
  try:
    iterator = tf.compat.v1.data.make_one_shot_iterator(batches)
  except ValueError:  # The processor uses a table or a variable.
    iterator = tf.compat.v1.data.make_initializable_iterator(batches)
  *values, keys = iterator.get_next()
  return template[0].Pack(values).outputs, keys


def _Files(file_pattern: str) -> tuple[list[str], Callable[[tf.Tensor], tf.data.Dataset]]:
  match = re.fullmatch(r'(text|tfrecord)(_gzip)?:(.+)', file_pattern)
  if not match:
    raise errors.UserError(
      f"file_pattern {file_pattern!r} has to start with 'text:', 'tfrecord:' or 'tfrecord_gzip:'."
    )
  _, paths = patterns.Match(f'{match[1]}:{match[3]}', '.')
  if match[1] == 'tfrecord':
    return paths, lambda path: tf.data.TFRecordDataset(path, 'GZIP' if match[2] else '')

  def Lines(path: tf.Tensor) -> tf.data.Dataset:
    return tf.data.Dataset.from_generator(
      lambda name: lines.Read(name.decode()),
      args=[path],
      output_signature=tf.TensorSpec([], tf.string),
    )

  return paths, Lines
