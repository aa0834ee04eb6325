"""Runs an input generator's `_InputBatch` on the host, in a graph and session of its own."""

from collections.abc import Generator, Iterator
import contextlib
import dataclasses
import functools
import itertools
import math
import statistics
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.data import omissions
from ciklo.core.inputs import base_input_generator
from ciklo.core.inputs import datasource
from ciklo.core.inputs import input_graph
from ciklo.core.model import base_layer
from ciklo.core.state import as_eager
from ciklo.core.state import randomness
from ciklo.core.text import tokenizer
from ciklo.executors.base import graph_ops
from ciklo.executors.inputs import reading
from ciklo.executors.inputs import repeatability
from ciklo.executors.inputs import source
from ciklo.executors.session import sessions
from ciklo.executors.tracing import batches

_FIRST_BATCHES = 50  # They tell whether an input's shapes vary.


class _InputGraph:
  """One instance of the generator, with its ops."""

  def __init__(self, name: str, params: Any, seed: int, serial: bool) -> None:
    self.graph = tf.Graph()
    self.graph.seed = seed
    if serial:
      self.graph.add_to_collection(input_graph.SERIAL, True)
    self._tally = omissions.Tally(f"the input of '{name}'", first_report=1)
    with self.graph.as_default(), self._tally.Scope(), as_eager.Scope():
      self.generator = params.Instantiate()
      self.batch = self._Batch()
      ops = self.graph.get_operations()
      own_readying = any(map(_ReadiesItself, self.generator.Walk()))
      self._ready = [self.generator.Initialize] * own_readying
      if self.generator.do_eval and params.resettable and _Defines(self.generator, 'Reset'):
        self._ready.append(self.generator.Reset)
      self._setup = [tf.compat.v1.global_variables_initializer(), tf.compat.v1.tables_initializer()]
      self._iterators = [op for op in ops if op.type == 'MakeIterator']
      self.calls_python = any('PyFunc' in op.type for op in ops)
      self.count = tf.compat.v1.placeholder(tf.int32, [])
      self.stack = self._Stack([op.type for op in ops if op.op_def.is_stateful])

  def _Batch(self) -> NestedMap:
    generator = self.generator
    [batch] = generator.SplitInputBatch(1)
    if any(filters := generator.GetBpropVariableFilters()):
      raise errors.UserError(
        f'{generator.path} has the bprop_variable_filters {filters}, which Ciklo does not '
        "implement. Put the batch's source into a field, and mask gradients by it in the task."
      )
    return source.AsBatch(batch, '_InputBatch')

  def _Stack(self, stateful: list[str]) -> list[tf.Tensor] | None:
    """Builds a loop that makes many batches in one call, if random ops are the only state."""
    leaves = self.batch.Flatten()
    if not set(stateful) <= graph_ops.STATEFUL_RANDOM or not all(
      x.shape.is_fully_defined() for x in leaves
    ):
      return None
    in_loop: list[str] = []

    def One(_: tf.Tensor) -> list[tf.Tensor]:
      batch, ops = self._Batch(), tf.compat.v1.get_default_graph().get_operations()
      in_loop.extend(op.type for op in ops if op.op_def.is_stateful)
      return batch.Flatten()

    def Many(count: tf.Tensor) -> list[tf.Tensor]:
      specs = [tf.TensorSpec(x.shape, x.dtype) for x in leaves]
      return tf.map_fn(One, tf.range(count), parallel_iterations=1, fn_output_signature=specs)

    stack = tf.function(Many, autograph=False)(self.count)
    # A generator that keeps its random tensors would repeat one batch throughout the loop.
    return stack if sorted(in_loop) == sorted(stateful) else None

  @contextlib.contextmanager
  def Session(self, reporting: bool = True) -> Iterator[sessions.Session]:
    """Yields a session in which the input is at its start."""
    self._tally.Start(reporting)
    try:
      with reading.Opened(self.graph, serial=bool(self.stack)) as session:
        session.run(self._setup)
        session.run(self._iterators)
        for ready in self._ready:
          with self.graph.as_default():
            ready(session)
        yield session
    finally:
      self._tally.End()


def _Defines(generator: base_layer.BaseLayer, method: str) -> bool:
  return base_layer.Overrides(type(generator), base_input_generator.BaseInputGenerator, method)


def _ReadiesItself(layer: base_layer.BaseLayer) -> bool:
  """Whether a user's class does more at the start of a session than to start its iterator."""
  for base, methods in (
    (base_input_generator.BaseInputGenerator, ['Initialize']),
    (tokenizer.BaseTokenizer, ['Initialize']),
    (datasource.TFDatasetSource, ['Initialize', 'Reset']),
    (datasource.DataSource, ['Initialize', 'Reset']),
  ):
    if isinstance(layer, base):
      return any(base_layer.Overrides(type(layer), base, name) for name in methods)
  return False


class AdapterSource(source.Source):
  """The batches that `_InputBatch` gives, one after the other.

  Attributes:
    padded: whether they vary among a few shapes, which they do only if steps need static ones.
    only_rows_vary: whether those differ only in the size of the batch.
    sizes: those that its buckets give their batches.
  """

  padded = only_rows_vary = False

  def __init__(self, name: str, params: Any, static: bool = False) -> None:
    """`static` says that even a lone replica needs static shapes."""
    self.name, self._params, self._cluster = name, params, cluster_factory.Current()
    self._serial, self._fresh = False, True
    self._first = self._Build(0)
    if self._Noted(input_graph.PARALLEL):
      self._serial = repeatability.Of(self._first.graph).obstacle == repeatability.RACES
      self._first = self._Build(0) if self._serial else self._first
    if self._cluster.do_eval:
      reading.WarnOfStep(self._first.graph, name)
    generator, batch = self._first.generator, self._first.batch
    self.generator, self.batch_size = generator, self._BatchSize()
    self.sizes = self._Noted(input_graph.SIZES) or [self.batch_size]
    self._num_samples = generator.check.Integer('num_samples', minimum=0)
    self._most_replayed = generator.check.Integer('max_replayed_examples', minimum=0)
    shapes = [x.shape for x in batch.Flatten()]
    # Its longest examples are left out.
    self.may_end_early = 'bucket_upper_bound' in params or bool(self._Noted(input_graph.PADS))
    alone = self._cluster.num_splits_per_client == 1 and self._cluster.device_kind != 'TPU'
    ranked = all(x.rank is not None for x in shapes)
    unknown = ranked and not all(x[1:].is_fully_defined() for x in shapes)
    if unknown and (static or not alone) and self._Noted(input_graph.PADS):
      seen = {tuple(x.shape[1:] for x in one.Flatten()) for one in self.FirstBatches()}
      self.padded = len(seen) > 1
    if self.padded:
      self._cluster = dataclasses.replace(self._cluster, pads_to_buckets=True)
      self._first = self._Build(0)
    if ranked and not unknown and self._Noted(input_graph.UNEVEN):
      unknown = self.only_rows_vary = not all(x.is_fully_defined() for x in shapes)
      self.padded = unknown and (static or not alone)
    self.varies = unknown and (alone or self.padded)
    if self.varies:
      self.spec = batch.Transform(lambda x: tf.TensorSpec(x.shape, x.dtype))
      return
    if not all(shape.rank is not None and shape[1:].is_fully_defined() for shape in shapes):
      shapes = self._ShapesOfFirstBatch()
    # If every field has a row for each example, batches of any size can be cut anew.
    self._by_rows = all(shape.rank and shape[0] in (None, self.batch_size) for shape in shapes)
    shapes = [[self.batch_size, *s[1:]] if s.rank and s[0] is None else list(s) for s in shapes]
    if not any(shape[:1] == [self.batch_size] for shape in shapes):
      raise errors.UserError(
        f"no field of '{name}' starts with the batch size {self.batch_size}: "
        f'{dict(zip(batch.Keys(), shapes, strict=True))}.'
      )
    self.spec = batch.Pack(map(tf.TensorSpec, shapes, [x.dtype for x in batch.Flatten()]))

  @functools.cached_property
  def obstacle(self) -> str:
    if self._survey.obstacle or self._survey == repeatability.Of(self._Build(0).graph):
      return self._survey.obstacle
    return 'holds other values each time that it is built, as from NumPy without a seed'

  def ReplayLimit(self) -> int | None:
    return self._most_replayed if self._survey.has_state else None

  def Replayed(self, position: int) -> int:
    if not position or self.ReplayLimit() is None:
      return 0
    if position > self._most_replayed:  # Its place in the pass, so that the data's end is reached.
      has_passes = self._num_samples and self._survey.has_iterator
      position = position % self._num_samples if has_passes else 0
    return min(position, self._most_replayed) // self.batch_size

  def Size(self) -> float | None:
    return self._num_samples or (math.inf if self._params.resettable else None)

  @contextlib.contextmanager
  def Open(self, position: int | None) -> Iterator[source.Read]:
    # A run that cannot reach its position takes another seed, so that it does not repeat itself.
    origin = position if position and position > self._most_replayed else 0
    built = self._first if self._fresh and not origin else self._Build(origin)
    self._fresh = not built.calls_python
    with built.Session() as session:
      run, steps = session.make_callable(built.batch.Flatten()), self._Steps(position)

      def Fetch() -> list[Any]:
        return reading.Run(session, run, next(steps))

      if self.varies:
        yield functools.partial(self._ReadOne, Fetch)
        return
      if built.stack is None:
        yield _BatchByBatch(self, Fetch, self._by_rows).Read
        return

      def Read(count: int) -> tuple[NestedMap, int]:
        arrays = reading.Run(session, lambda: session.run(built.stack, {built.count: count}), 0)
        return self.spec.Pack(arrays), count * self.batch_size

      yield Read

  def FirstBatches(self) -> Generator[NestedMap, None, None]:
    """Yields some as they come."""
    self._fresh, batch = not self._first.calls_python, self._first.batch
    ended = contextlib.suppress(tf.errors.OutOfRangeError)
    with self._first.Session(reporting=False) as session, ended:
      for _ in range(_FIRST_BATCHES):
        yield batch.Pack(map(np.asarray, session.run(batch.Flatten())))

  def _Steps(self, position: int | None) -> Iterator[int]:
    """Yields the training step of each batch, from the first of those that are read again."""
    if position is None:
      return itertools.repeat(0)
    numbers, replicas = (
      itertools.count(-self.Replayed(position)),
      self._cluster.num_splits_per_client,
    )
    return (max(self.first_step + number // replicas, 0) for number in numbers)

  def _Noted(self, collection: str) -> list[Any]:
    return self._first.graph.get_collection(collection)

  def _BatchSize(self) -> int:
    generator, p = self._first.generator, self._params
    rows: set[Any] = {x.shape[0] if x.shape.rank else None for x in self._first.batch.Flatten()}
    if len(rows) == 1 and rows <= set(self._Noted(input_graph.SIZES)):
      return rows.pop()  # It may have packed its buckets' examples into fewer rows.
    stated = getattr(p, 'batch_size', True) or getattr(p, 'bucket_batch_limit', None)
    if stated or 'datasource' not in generator.children or _Defines(generator, 'InfeedBatchSize'):
      return generator.InfeedBatchSize()
    if sizes := self._Noted(input_graph.SIZES):
      return max(sizes)
    with contextlib.closing(self.FirstBatches()) as first:
      for batch in first:
        return statistics.mode([len(x) for x in batch.Flatten() if x.ndim] or [1])
    raise errors.UserError(f"the input of '{self.name}' is empty.")

  def _ReadOne(self, fetch: Any, count: int) -> tuple[NestedMap, int]:
    try:
      arrays = [
        np.asarray(x, spec.dtype.as_numpy_dtype)
        for x, spec in zip(fetch(), self.spec.Flatten(), strict=True)
      ]
    except tf.errors.OutOfRangeError:
      return NestedMap(), 0
    return self.spec.Pack(x[None] for x in arrays), statistics.mode(
      len(x) for x in arrays if x.ndim
    )

  @functools.cached_property
  def _survey(self) -> repeatability.Survey:
    return repeatability.Of(self._first.graph)

  def _Build(self, position: int) -> _InputGraph:
    with self._cluster.Scope():
      seed = randomness.Hash(self._params.random_seed or 0, self.name, position)
      return _InputGraph(self.name, self._params, seed, self._serial)

  def _ShapesOfFirstBatch(self) -> list[tf.TensorShape]:
    self._fresh = not self._first.calls_python
    with self._first.Session(reporting=False) as session:
      try:
        values = session.run(self._first.batch.Flatten())
      except tf.errors.OutOfRangeError:
        raise errors.UserError(f"the input of '{self.name}' is empty.") from None
    shapes = [np.shape(value) for value in values]
    if len({shape[:1] for shape in shapes}) == 1 and shapes[0]:
      return [tf.TensorShape([None, *shape[1:]]) for shape in shapes]
    return list(map(tf.TensorShape, shapes))


class _BatchByBatch:
  """Calls the input once for each batch. An error comes after the batches that went before it."""

  def __init__(self, owner: AdapterSource, fetch: Any, by_rows: bool) -> None:
    self._owner, self._fetch, self._by_rows = owner, fetch, by_rows
    self._left_over: list[list[np.ndarray]] = []
    self._error: tf.errors.OpError | None = None

  def Read(self, count: int) -> tuple[NestedMap, int]:
    owner = self._owner
    wanted, pieces = count * owner.batch_size, self._left_over
    rows = sum(len(piece[0]) for piece in pieces)
    while rows < wanted and self._error is None:
      try:
        pieces.append(self._Next())
        rows += len(pieces[-1][0]) if self._by_rows else owner.batch_size
      except tf.errors.OpError as error:
        self._error = error
    if rows < wanted and not isinstance(self._error, tf.errors.OutOfRangeError):
      rows -= rows % owner.batch_size
      if not rows:
        raise self._error  # type: ignore[misc]
    if not rows:
      return NestedMap(), 0
    rows, self._left_over = min(rows, wanted), []
    if not self._by_rows:
      return owner.spec.Pack(map(np.stack, zip(*pieces, strict=True))), rows
    fields = list(map(np.concatenate, zip(*pieces, strict=True)))
    if len(fields[0]) > rows:
      self._left_over = [[x[rows:] for x in fields]]
    return batches.Cut(
      owner.spec.Pack(x[:rows] for x in fields), rows, owner.spec, owner.name
    ), rows

  def _Next(self) -> list[np.ndarray]:
    arrays, skip = [], int(self._by_rows)
    for (path, spec), value in zip(self._owner.spec.FlattenItems(), self._fetch(), strict=True):
      arrays.append(np.asarray(value, spec.dtype.as_numpy_dtype))
      if arrays[-1].shape[skip:] != tuple(spec.shape)[skip:]:
        raise errors.UserError(
          f"the field '{path}' of '{self._owner.name}' changed its shape from {spec.shape} to "
          f'{arrays[-1].shape}. Pad the batches to one shape; sizes may vary only on one '
          'replica, in tensors of known rank.'
        )
    return arrays
