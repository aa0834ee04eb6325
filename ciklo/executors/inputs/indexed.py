"""Reads an `IndexedInputGenerator`. Training order depends on the seed and the position alone."""

from collections.abc import Iterator
import contextlib
import functools
import threading

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.inputs import base_input_generator
from ciklo.core.state import randomness
from ciklo.executors.inputs import shuffling
from ciklo.executors.inputs import source
from ciklo.executors.tracing import batches


class IndexedSource(source.Source):
  """Epoch after epoch in training, each a permutation of all examples."""

  generator: base_input_generator.IndexedInputGenerator

  exact = True

  def __init__(self, name: str, generator: base_input_generator.IndexedInputGenerator) -> None:
    self.name, self.generator = name, generator
    self.batch_size = generator.InfeedBatchSize()
    self._reading = threading.Lock()
    self._example_spec = generator.ExampleSpec()
    self.spec = self._example_spec.Transform(
      lambda spec: tf.TensorSpec([self.batch_size, *spec.shape], spec.dtype)
    )
    self._adds_weight = not any(field in self.spec for field in batches.WEIGHT_FIELDS)
    if self._adds_weight:
      self.spec.weight = tf.TensorSpec([self.batch_size], tf.float32)

  def Size(self) -> int:
    available = self.generator.NumExamples()
    wanted = self.generator.check.Integer('num_samples', minimum=0)
    if not available:
      raise errors.UserError(f"the input of '{self.name}' is empty.")
    if wanted > available:
      self.generator.check.Fail('num_samples', f'at most the {available:,} examples of {self.name}')
    return wanted or available

  @contextlib.contextmanager
  def Open(self, position: int | None) -> Iterator[source.Read]:
    size, cursor = self.Size(), position or 0
    order = self._PassOrder() if position is None else self.TrainingOrder()

    def Read(count: int) -> tuple[NestedMap, int]:
      nonlocal cursor
      start, rows = cursor, count * self.batch_size
      if position is None:
        rows = min(rows, size - start)
        if not rows:
          return NestedMap(), 0
      cursor += rows
      return self.Read(order(start, cursor)), rows

    yield Read

  def TrainingOrder(self) -> shuffling.Slicer:
    """Returns a function that gives the examples between two positions of the training stream."""
    size, p = self.Size(), self.generator.params

    @functools.lru_cache(maxsize=1)
    def Order(epoch: int) -> shuffling.Slicer:
      return shuffling.Permutation(size, [randomness.Hash(p.random_seed or 0), epoch])

    def Between(start: int, stop: int) -> np.ndarray:
      if not p.shuffle:
        return np.arange(start, stop) % size
      epochs = range(start // size, (stop - 1) // size + 1)
      return np.concatenate(
        [Order(e)(max(start - e * size, 0), min(stop - e * size, size)) for e in epochs]
      )

    return Between

  def Read(self, indices: np.ndarray) -> NestedMap:
    """Returns some examples as replica batches."""
    with self._reading:
      examples = self._Examples(indices)
    return self.Batch(examples, len(indices))

  def _PassOrder(self) -> shuffling.Slicer:
    return np.arange

  def _Examples(self, indices: np.ndarray) -> NestedMap:
    return self.generator.ReadExamples(indices)

  def Batch(self, examples: NestedMap, rows: int) -> NestedMap:
    """Checks arrays [rows, ...] against the spec, and cuts them into replica batches."""
    examples = NestedMap(examples)
    if examples.Keys() != self._example_spec.Keys():
      raise errors.UserError(
        f"the examples of '{self.name}' have the fields {examples.Keys()}, "
        f'but their spec has {self._example_spec.Keys()}.'
      )
    if self._adds_weight:
      examples.weight = np.ones(rows, np.float32)
    return batches.Cut(examples, rows, self.spec, self.name)
