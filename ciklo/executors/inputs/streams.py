"""Turns a source into the steps of training, or of one pass over a data set."""

from collections.abc import Generator
import contextlib
import dataclasses
import logging
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.inputs import base_input_generator
from ciklo.core.inputs import bucketed_input
from ciklo.core.inputs import text_input
from ciklo.core.model import base_layer
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.inputs import adapter
from ciklo.executors.inputs import bucketed
from ciklo.executors.inputs import indexed
from ciklo.executors.inputs import joined
from ciklo.executors.inputs import mixed
from ciklo.executors.inputs import preprocessed
from ciklo.executors.inputs import sorting
from ciklo.executors.inputs import source as source_lib
from ciklo.executors.tracing import batches

log = logging.getLogger('ciklo')

_REPLAYED_BATCHES = 100  # Between two looks at the monitor.
_GRAPH_HOOKS = ['_InputBatch', 'GetPreprocessedInputBatch', 'SplitInputBatch', 'CreateDatasource']

Stream = source_lib.Stream


def MakeSource(name: str, params: Any, static: bool = False) -> source_lib.Source:
  """Returns the source for an input generator's params, with the batches that steps take here.

  `static` says that even on one replica they should have static shapes.
  """
  cluster = cluster_factory.Current()
  with dataclasses.replace(cluster, joined=1):
    source = _OfOneReplica(name, params, static)
    if isinstance(source, adapter.AdapterSource) and source.padded:
      return sorting.SortedSource(source, cluster.joined)
    generator = source.generator
    if isinstance(generator, bucketed_input.BucketedInputGenerator) and generator.has_buckets:
      assert isinstance(source, indexed.IndexedSource)
      return bucketed.BucketedSource(source, cluster.joined, training=not cluster.do_eval)
    return joined.JoinedSource(source, cluster.joined) if cluster.joined > 1 else source


def _OfOneReplica(name: str, params: Any, static: bool) -> source_lib.Source:
  cls, base = params.cls, base_input_generator.IndexedInputGenerator
  if not (issubclass(cls, base) and cls.ReadsByNumber(params)):
    return adapter.AdapterSource(name, params, static)
  decider = next(x for x in cls.__mro__ if 'ReadsByNumber' in vars(x))  # It knows its own hooks.
  _Refuse(cls, decider, _GRAPH_HOOKS, 'Do its work in ReadExamples or _PreprocessInputBatch.')
  generator = params.Instantiate()
  mixes = isinstance(generator, text_input.TextInput) and generator.weights
  source = (mixed.MixedSource if mixes else indexed.IndexedSource)(name, generator)
  finishing = ['_PreprocessInputBatch', 'FinishBatch']
  if isinstance(generator, bucketed_input.BucketedInputGenerator) and generator.has_buckets:
    _Refuse(cls, base, finishing, 'With buckets, do its work in ReadBucket.')
  if any(base_layer.Overrides(cls, base, hook) for hook in finishing):
    return preprocessed.PreprocessedSource(source, params)
  return source


def _Refuse(cls: type, base: type, hooks: list[str], way_out: str) -> None:
  for hook in hooks:
    if base_layer.Overrides(cls, base, hook):
      raise errors.UserError(f'a job would not call {cls.__name__}.{hook}. {way_out}')


def Training(
  source: source_lib.Source,
  replicas: int,
  position: int,
  step: int,
  chunk: int,
  monitor: monitor_lib.Monitor | None = None,
) -> Stream:
  """Returns whole steps from `step` on, in stacks that end at the multiples of `chunk`.

  An input that has to read its way to `position` does so now, and `monitor` may stop it.
  """
  source.StartAt(step)
  stream = _Training(source, replicas, position, step, chunk, monitor or monitor_lib.Monitor())
  _ExplainResuming(source, position, step, source.batch_size * replicas)
  if source.Replayed(position):
    next(stream)
  return stream


def _ExplainResuming(source: source_lib.Source, position: int, step: int, per_step: int) -> None:
  name, limit = f"the input of '{source.name}'", source.ReplayLimit()
  if limit is None:
    return
  if position > limit:
    log.warning(
      f'{name} is {position:,} examples in, which is more than input.max_replayed_examples, so '
      'this run does not resume exactly. It starts again with another seed, and skips '
      f'{source.Replayed(position) * source.batch_size:,} examples. To resume exactly, raise that '
      'limit, or use an IndexedInputGenerator.'
    )
  elif position:
    log.info(f'Reading {position:,} examples again, to bring {name} to where it was.')
  elif step:
    log.info(f'The checkpoint holds no position, so {name} starts at its beginning.')
  elif source.exact:
    log.info(
      f'Up to step {limit // per_step:,} (input.max_replayed_examples) a stopped run resumes '
      f'exactly, by reading {name} again.'
    )


def _Training(
  source: source_lib.Source,
  replicas: int,
  position: int,
  step: int,
  chunk: int,
  monitor: monitor_lib.Monitor,
) -> Generator[Any, None, None]:
  """Yields None after the batches that it drops, if there are any, and then the steps."""
  if isinstance(source, source_lib.Bucketed):
    with contextlib.closing(source.Steps(replicas, position, step, chunk)) as stacks:
      if left := source.Dropped(position):
        while left > 0:
          monitor.RaiseIfStopped()
          with monitor.In(monitor_lib.Phase.START):
            left -= replicas * source.Stride(next(stacks).bucket or source.whole)
        yield None
      yield from stacks
    return
  per_step = source.batch_size * replicas
  with source.Open(position) as read:
    if left := source.Replayed(position):
      while left > 0:
        monitor.RaiseIfStopped()
        with monitor.In(monitor_lib.Phase.START):
          count = 1 if source.varies else min(left, _REPLAYED_BATCHES, chunk * replicas)
          left = left - count if read(count)[1] else 0
      yield None
    while True:
      arrays, examples = read((chunk - step % chunk) * replicas)
      if examples and source.varies:
        step += 1
        yield _Alone(arrays, examples, examples)
        continue
      if examples < per_step:
        read(1)  # Raises the input's own error, if it has one.
        raise errors.UserError(
          f"the input of '{source.name}' "
          + (f'ended at step {step:,}' if step or examples else 'is empty')
          + ' (OutOfRange: end of sequence). A training input has to repeat, or last to max_steps.'
        )
      steps = examples // per_step
      step += steps
      yield _Assemble(source, arrays, steps * per_step, replicas)


def OnePass(
  source: source_lib.Source, replicas: int, limit: float, chunk: int, cancel_filler: bool = False
) -> Stream:
  """Yields each of the first `limit` examples once; in order, or in order within each bucket."""
  seen = 0
  if isinstance(source, source_lib.Bucketed):
    stacks = source.Pass(replicas, limit, chunk)
  else:
    stacks = _InOrder(source, replicas, limit, chunk)
  with contextlib.closing(stacks):
    for stack in stacks:
      seen += int(stack.examples.sum())
      cancel = cancel_filler and not source.varies
      yield batches.CancelFiller(stack, (stack.bucket or source).batch_size) if cancel else stack
  if not seen:
    raise errors.UserError(f"the input of '{source.name}' is empty.")
  if seen < min(limit, size := source.Size() or 0) and size < math.inf and not source.may_end_early:
    raise errors.UserError(
      f"the input of '{source.name}' ended after {seen:,} examples, but num_samples is {size:,}."
    )


def _InOrder(source: source_lib.Source, replicas: int, limit: float, chunk: int) -> Stream:
  seen = 0
  with source.Open(None) as read:
    while seen < limit:
      count = math.ceil(min(chunk * replicas, (limit - seen) / source.batch_size))
      arrays, examples = read(count)
      if examples:
        real = int(min(examples, limit - seen))
        seen += real
        if source.varies:
          yield _Alone(arrays, examples, real)
          continue
        yield _Assemble(source, arrays, real, replicas)
      if examples < count * source.batch_size:
        read(1)  # Raises the input's own error, if it has one.
        break


def _Alone(arrays: NestedMap, rows: int, wanted: int) -> batches.Batches:
  """Returns one batch [1, rows, ...] as a step of its first `wanted` rows."""
  step = arrays.Transform(lambda x: (x[:, :wanted] if x.shape[1:2] == (rows,) else x)[None])
  return batches.Batches(step, np.array([wanted]), np.ones(1, np.float32))


def _Assemble(
  source: source_lib.Source, arrays: NestedMap, examples: int, replicas: int
) -> batches.Batches:
  used = arrays.Transform(lambda x: x[: -(-examples // source.batch_size)])
  return batches.Assemble(used, examples, source.spec, source.batch_size, replicas)


def Given(source: source_lib.Source, replicas: int, examples: NestedMap) -> Stream:
  """Yields arrays [examples, ...] as steps. Weights that they lack are 1, and other fields 0."""
  examples = NestedMap(examples)
  for name, value in examples.items():
    if isinstance(source.spec.get(name), tf.TensorSpec):
      examples[name] = np.asarray(value)  # A list here is the field's rows, not a nest.
  given = dict(examples.Transform(np.asarray).FlattenItems())
  if (unknown := sorted(given.keys() - set(source.spec.Keys()))) or not given:
    raise errors.UserError(f'a batch has the fields {source.spec.Keys()}, not {unknown}.')
  rows = len(next(iter(given.values())))

  def Field(path: str, spec: tf.TensorSpec) -> np.ndarray:
    blank = b'' if spec.dtype == tf.string else path in batches.WEIGHT_FIELDS
    default = np.full([rows, *spec.shape[1:]], blank, spec.dtype.as_numpy_dtype)
    return given.get(path, default)

  if rows:
    arrays = batches.Cut(source.spec.TransformWithKey(Field), rows, source.spec, 'the given batch')
    yield _Assemble(source, arrays, rows, replicas)
