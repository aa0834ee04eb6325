"""Reads records from files into batches by length, with `tf.data`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
import functools
import inspect
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.data import omissions
from ciklo.core.inputs import input_graph
from ciklo.core.inputs import record_files

FIXED_BUCKETS = 'Buckets keep their bounds; choose those in bucket_upper_bound.'
_Batch = Callable[[tf.data.Dataset], tf.data.Dataset]
# AutoGraph takes a tenth of a second for each function that it finds, and these do not need it.
_AsItIs = tf.autograph.experimental.do_not_convert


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
  input_source_weights: Sequence[float] | None = None,
  source_id_offset: int = 0,
  flush_every_n: int = 0,
  num_input_replicas: int = 1,
  input_replica_id: int = 0,
  generic_input_v2_key: Hashable = None,
  bucket_adjust_every_n: int = 0,
  file_buffer_size_in_seconds: int = 0,
  fatal_errors: Sequence[str] = (),
  allow_eager: bool = False,
  name: str | None = None,
) -> tuple[Any, tf.Tensor]:
  """Returns the next batch of the processor's outputs, and its bucket keys.

  Args:
    processor: maps a `record`, and if it takes one a `source_id`, to a list or NestedMap of tensors
      and a bucket key, such as a length. A negative key discards the record.
    file_pattern: 'text:' or 'tfrecord:', and globs between commas. The files may be compressed.
      'iota:N' stands for the numbers below N.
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
    input_source_weights: if given, each glob is a source, and has this share of the records.
      Otherwise all are one.
    source_id_offset: the id of the first source.
    flush_every_n: if above 0, all buckets give up what they hold after each so many examples.
    num_input_replicas: how many readers share the records.
    input_replica_id: which of them this is.
    generic_input_v2_key: calls with one key, eager ones for instance, continue one stream.
    bucket_adjust_every_n: has to be 0.
    file_buffer_size_in_seconds: has no effect; the buffer always has its full size.
    fatal_errors: has no effect; each error of the processor is raised.
    allow_eager: has no effect; it is allowed.
    name: names the op that gives the batch.
  """
  del file_buffer_size_in_seconds, fatal_errors, allow_eager
  if bucket_adjust_every_n:
    raise errors.UserError(f'bucket_adjust_every_n has to be 0. {FIXED_BUCKETS}')
  bounds, limits = list(bucket_upper_bound), list(bucket_batch_limit)
  if len(bounds) != len(limits) or bounds != sorted(bounds) or min(limits, default=0) < 1:
    raise errors.UserError(
      f'bucket_upper_bound {bounds} has to rise, and bucket_batch_limit {limits} needs a size '
      'above 0 for each.'
    )
  for field, count in (
    ('file_buffer_size', file_buffer_size),
    ('file_parallelism', file_parallelism),
    ('num_threads', num_threads),
  ):
    if count < 1 and count != tf.data.AUTOTUNE:
      raise errors.UserError(f'{field} has to be at least 1, not {count}.')
  if not 0 <= input_replica_id < num_input_replicas:
    raise errors.UserError(
      f'input_replica_id is {input_replica_id}; it has to be from 0 to {num_input_replicas - 1}.'
    )
  padding = list(dynamic_padding_dimensions), list(dynamic_padding_constants)

  def Open() -> tuple[Any, NestedMap]:
    tally = omissions.Tally(repr(file_pattern))
    reader = record_files.Reader(
      tally,
      require_sequential_order,
      file_random_seed or None,
      file_buffer_size,
      file_parallelism,
      (num_input_replicas, input_replica_id),
    )
    weights = [] if input_source_weights is None else list(input_source_weights)
    if weights:
      records = reader.Mixed(file_pattern, weights, repeat_count)
    else:
      records = reader.OnePass(file_pattern)
      input_graph.Note(input_graph.UNWEIGHTED)
    examples, template = _Examples(records, processor, source_id_offset, num_threads, tally)
    examples = input_graph.WithinBound(examples, lambda *example: example[-1], bounds[-1], tally)
    if not weights:
      examples = _Reported(examples, tally).repeat(repeat_count)
    batches = _InBuckets(examples, bounds, limits, padding, flush_every_n)
    try:
      return tf.compat.v1.data.make_one_shot_iterator(batches), template
    except ValueError:  # The processor uses a table or a variable.
      return input_graph.Cursor(batches), template

  with tf.init_scope():  # A mixture calls this in a branch, which the iterator has to outlast.
    opened = []
    if generic_input_v2_key is not None:
      opened = tf.compat.v1.get_collection_ref((GenericInput, generic_input_v2_key))
    opened[:] = opened or Open()
  iterator, template = opened
  *values, keys = iterator.get_next()
  return template.Pack(values).outputs, tf.identity(keys, name) if name else keys


def _Examples(
  records: tf.data.Dataset, processor: Any, first_id: int, threads: int, tally: omissions.Tally
) -> tuple[tf.data.Dataset, NestedMap]:
  """Returns the processor's flat outputs and key for each record, and the outputs' structure."""
  template = NestedMap()

  def Process(*given: tf.Tensor) -> tuple[tf.Tensor, ...]:
    with tally.Scope():
      if 'source_id' in inspect.signature(processor).parameters:
        source_id = given[0] + first_id if len(given) > 1 else tf.constant(first_id)
        outputs, key = processor(source_id=source_id, record=given[-1])
      else:
        outputs, key = processor(given[-1])
    return Flat(outputs, key)

  @_AsItIs
  def Flat(outputs: Any, key: Any) -> tuple[tf.Tensor, ...]:
    template.outputs = list(outputs) if isinstance(outputs, tuple) else outputs
    return *map(tf.convert_to_tensor, template.Flatten()), tf.reshape(tf.cast(key, tf.int32), [])

  return records.map(Process, **input_graph.MapArgs(threads)), template


def _Reported(examples: tf.data.Dataset, tally: omissions.Tally) -> tf.data.Dataset:
  def EndOfPass() -> Iterator[Any]:
    tally.End(whole=True)
    yield from ()

  with tf.name_scope(omissions.REPEATABLE):
    end = tf.data.Dataset.from_generator(EndOfPass, output_signature=examples.element_spec)
  return examples.concatenate(end)


def _InBuckets(
  examples: tf.data.Dataset,
  bounds: list[int],
  limits: list[int],
  padding: tuple[list[int], list[Any]],
  flush_every_n: int,
) -> tf.data.Dataset:
  cluster, (axes, constants) = cluster_factory.Current(), padding
  batch = _Batcher(examples.element_spec, axes, constants, max(limits))
  input_graph.NoteSizes(limits)
  if pads := max(axes, default=-1) >= 0:
    input_graph.Note(input_graph.PADS)
  if flush_every_n and not cluster.do_eval:
    input_graph.Note(input_graph.UNEVEN)

  @_AsItIs
  def Batches(bucket: tf.Tensor, window: tf.data.Dataset) -> tf.data.Dataset:
    if not (pads and cluster.pads_to_buckets):
      return batch(window)
    bound = tf.gather(bounds, bucket)
    return batch(window).map(_AsItIs(lambda *fields: _Rounded(fields, axes, constants, bound)))

  @_AsItIs
  def Sorted(own: tf.data.Dataset) -> tf.data.Dataset:
    return own.group_by_window(
      _AsItIs(lambda *x: tf.reduce_sum(tf.cast(x[-1] > bounds, tf.int64))),
      Batches,
      window_size_func=_AsItIs(lambda bucket: tf.gather(tf.constant(limits, tf.int64), bucket)),
    )

  if not flush_every_n:
    return Sorted(examples)
  return examples.window(flush_every_n).flat_map(lambda *parts: Sorted(tf.data.Dataset.zip(parts)))


def _Rounded(
  batch: Sequence[tf.Tensor], axes: Sequence[int], constants: Sequence[Any], bound: tf.Tensor
) -> tuple[tf.Tensor, ...]:
  """Pads each axis that varies to the least of `bound` times a power of two that holds it."""
  sizes = tf.math.ceil(tf.cast(bound, tf.float64) * 2.0 ** np.arange(-31, 32))
  padded = list(batch)
  for i, (x, axis) in enumerate(zip(batch, axes, strict=False)):
    if axis >= 0 and x.shape.rank and x.shape[axis + 1] is None:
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
) -> _Batch:
  """Returns the function that makes batches of examples, whose last part is the bucket key."""
  count = len(specs) - 1
  if {len(axes), len(constants)} - {0, count} or (constants and not axes):
    raise errors.UserError(
      f'GenericInput needs dynamic padding for each of {count} outputs, but has {len(axes)} '
      f'dynamic_padding_dimensions and {len(constants)} dynamic_padding_constants.'
    )
  axes, rigid = list(axes) or [-1] * count, {}
  if any(spec.shape.rank is None for spec in specs):
    return _OfAnyRank(specs, axes, constants, size) if max(axes) >= 0 else lambda x: x.batch(size)
  for i, (spec, axis) in enumerate(zip(specs, axes, strict=False)):
    if not -1 <= axis < spec.shape.rank:
      raise errors.UserError(
        f"dynamic_padding_dimensions[{i}] is {axis}, and the processor's output {i} has the shape "
        f'{spec.shape}. It has to be one of its axes, or -1 for none.'
      )
    if others := [a for a, length in enumerate(spec.shape) if length is None and a != axis]:
      rigid[i] = others
  fills = list(map(_Fill, [*(constants or [0] * count), 0], specs))
  if not rigid:
    return lambda window: window.padded_batch(size, padding_values=tuple(fills))

  @_AsItIs
  def Measure(*example: tf.Tensor) -> tuple[Any, Any]:
    return example, tuple(tf.gather(tf.shape(example[i]), own) for i, own in rigid.items())

  def Refuse(i: int, sizes: np.ndarray) -> None:
    raise errors.UserError(
      f"the processor's output {i} has the sizes {np.unique(sizes, axis=0)[:2].tolist()} along the "
      f'axes {rigid[i]} in one batch, and dynamic_padding_dimensions[{i}] is {axes[i]}. Name the '
      'one axis that varies there, or pad in the processor.'
    )

  @_AsItIs
  def Compare(batch: Any, measures: Any) -> Any:
    for i, sizes in zip(rigid, measures, strict=True):
      refuse = functools.partial(omissions.Call, functools.partial(Refuse, i), [sizes])
      batch = omissions.When(tf.reduce_any(tf.not_equal(sizes, sizes[:1])), refuse, batch)
    return batch

  values = tuple(fills), (0,) * len(rigid)
  return lambda window: window.map(Measure).padded_batch(size, padding_values=values).map(Compare)


def _OfAnyRank(
  specs: Sequence[tf.TensorSpec], axes: list[int], constants: Sequence[Any], size: int
) -> _Batch:
  """Is `_Batcher` if ranks are unknown, as after a `py_func`: it pads [before, axis, after]."""
  unknown = [i for i, spec in enumerate(specs) if spec.shape.rank is None]

  def Folded(*example: tf.Tensor) -> tuple[tf.Tensor, ...]:
    fields, shapes = list(example), [tf.shape(example[i]) for i in unknown]
    for i, shape in zip(unknown, shapes, strict=True):
      parts = shape[: max(axes[i], 0)], shape[max(axes[i], 0) : axes[i] + 1], shape[axes[i] + 1 :]
      fields[i] = tf.reshape(fields[i], list(map(tf.reduce_prod, parts)))
    return *fields[:-1], *shapes, fields[-1]

  def Unfolded(*batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
    fields = list(batch[: len(axes)])
    for i, shapes in zip(unknown, batch[len(axes) : -1], strict=True):
      fields[i] = tf.reshape(
        fields[i], tf.concat([tf.shape(shapes)[:1], tf.reduce_max(shapes, 0)], 0)
      )
    return *fields, batch[-1]

  def Batch(window: tf.data.Dataset) -> tf.data.Dataset:
    folded = window.map(_AsItIs(Folded))
    own = [1 if i in unknown else axis for i, axis in enumerate(axes)] + [0] * len(unknown)
    fills = [*(constants or [0] * len(axes)), *[0] * len(unknown)]
    return _Batcher(folded.element_spec, own, fills, size)(folded).map(_AsItIs(Unfolded))

  return Batch
