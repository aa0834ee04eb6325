"""Runs an indexed input's `FinishBatch` on the host, on each batch."""

from collections.abc import Callable, Iterator
import contextlib
import functools
import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.state import as_eager
from ciklo.core.state import randomness
from ciklo.executors.inputs import indexed
from ciklo.executors.inputs import reading
from ciklo.executors.inputs import repeatability
from ciklo.executors.inputs import source

# Random ops get a new seed after so many batches, so that a resumed run repeats no more than these.
SEEDED_BATCHES = 2000
_Finish = Callable[[list[np.ndarray], int], list[np.ndarray]]


class _Graph:
  """One instance of the generator, with the ops from a batch of `spec` to `batch`."""

  def __init__(self, params: Any, spec: NestedMap, seed: int) -> None:
    self.graph = tf.Graph()
    self.graph.seed = seed
    with self.graph.as_default(), as_eager.Scope():
      given = spec.Transform(lambda x: tf.compat.v1.placeholder(x.dtype, x.shape))
      self._given = given.Flatten()
      self.batch = source.AsBatch(params.Instantiate().FinishBatch(given), '_PreprocessInputBatch')
      self._setup = [tf.compat.v1.global_variables_initializer(), tf.compat.v1.tables_initializer()]
      step = tf.compat.v1.train.get_global_step()
      self.has_variables = any(x is not step for x in tf.compat.v1.global_variables())

  @contextlib.contextmanager
  def Opened(self) -> Iterator[_Finish]:
    """Yields a function of one batch's arrays and its step."""
    with reading.Opened(self.graph, serial=True) as session:
      session.run(self._setup)
      run = session.make_callable(self.batch.Flatten(), self._given)
      yield lambda arrays, step: reading.Run(session, lambda: run(*arrays), step)


class PreprocessedSource(source.Source):
  """The batches of `inner`, after the generator's ops."""

  def __init__(self, inner: indexed.IndexedSource, params: Any) -> None:
    self._inner, self._params, self._cluster = inner, params, cluster_factory.Current()
    self.name, self.generator, self.batch_size = inner.name, inner.generator, inner.batch_size
    self._first = self._Build(0)
    if self._cluster.do_eval:
      reading.WarnOfStep(self._first.graph, self.name)
    batch = self._first.batch
    shapes = [x.shape for x in batch.Flatten()]
    if not all(shape.is_fully_defined() for shape in shapes):
      with inner.Open(None) as read, self._first.Opened() as finish:
        shapes = list(map(np.shape, finish([x[0] for x in read(1)[0].Flatten()], 0)))
    self.spec = batch.Pack(map(tf.TensorSpec, shapes, [x.dtype for x in batch.Flatten()]))

  @property
  def obstacle(self) -> str:
    return self._survey.obstacle or 'keeps variables' * self._first.has_variables

  def Size(self) -> int:
    return self._inner.Size()

  def Shares(self, position: int) -> list[source.Share]:
    return self._inner.Shares(position)

  @contextlib.contextmanager
  def Open(self, position: int | None) -> Iterator[source.Read]:
    reseeds = position is not None and self._survey.has_state and not self._first.has_variables
    period, again = (
      divmod((position or 0) // self.batch_size, SEEDED_BATCHES) if reseeds else (0, 0)
    )
    replicas, numbers = self._cluster.num_splits_per_client, itertools.count()
    start = position and position - again * self.batch_size
    with self._inner.Open(start) as read, contextlib.ExitStack() as opened:
      finish = None

      def Finish(arrays: list[np.ndarray]) -> list[np.ndarray]:
        nonlocal finish
        number = next(numbers)
        if finish is None or (reseeds and number % SEEDED_BATCHES == 0):
          opened.close()
          own = period + number // SEEDED_BATCHES
          finish = opened.enter_context((self._Build(own) if own else self._first).Opened())
        step = 0 if position is None else self.first_step + (number - again) // replicas
        return finish(arrays, step)

      def Read(count: int) -> tuple[NestedMap, int]:
        arrays, rows = read(count)
        if not rows:
          return arrays, 0
        done = [Finish(list(batch)) for batch in zip(*arrays.Flatten(), strict=True)]
        fields = map(self._Stacked, self.spec.FlattenItems(), zip(*done, strict=True))
        return self.spec.Pack(fields), rows

      for _ in range(again):
        Read(1)
      yield Read

  def _Stacked(self, field: tuple[str, tf.TensorSpec], parts: tuple[Any, ...]) -> np.ndarray:
    path, spec = field
    for shape in {np.shape(part) for part in parts} - {tuple(spec.shape)}:
      raise errors.UserError(
        f"_PreprocessInputBatch of '{self.name}' changed the shape of '{path}' from {spec.shape} "
        f'to {shape}. Pad the batches to one shape.'
      )
    return np.asarray(parts, spec.dtype.as_numpy_dtype)

  @functools.cached_property
  def _survey(self) -> repeatability.Survey:
    return repeatability.Of(self._first.graph)

  def _Build(self, period: int) -> _Graph:
    with self._cluster.Scope():
      seed = randomness.Hash(self._params.random_seed or 0, self.name, period)
      return _Graph(self._params, self._inner.spec, seed)
