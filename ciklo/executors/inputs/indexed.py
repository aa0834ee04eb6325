"""Reads an `IndexedInputGenerator`. Training order depends on the seed and the position alone."""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import copy
import functools
import threading
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.inputs import base_input_generator
from ciklo.core.state import randomness
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import shuffling
from ciklo.executors.inputs import source
from ciklo.executors.tracing import batches

# Maps a generator and some of its examples' numbers to arrays with a row for each.
Question = Callable[[Any, np.ndarray], NestedMap]


class Part(NamedTuple):
  """One source of a mixture, its weight, and the number that its first example has in the whole."""

  source: 'IndexedSource'
  weight: int
  first: int


class IndexedSource(source.Source):
  """Epoch after epoch in training, each a permutation of all examples."""

  generator: base_input_generator.IndexedInputGenerator

  exact = True

  def __init__(self, name: str, generator: base_input_generator.IndexedInputGenerator) -> None:
    self.name, self.generator = name, generator
    self._reading = threading.Lock()
    self._read: Question = lambda generator, indices: generator.ReadExamples(indices)
    self._Shape(generator.InfeedBatchSize(), generator.ExampleSpec())

  def Reshaped(self, batch_size: int, sizes: Sequence[int] | None = None) -> 'IndexedSource':
    """Returns a source of the same examples in other batches; with `sizes`, those of a bucket."""
    other, generator = copy.copy(self), self.generator
    if sizes is None:
      other._Shape(batch_size, self._example_spec)
    else:
      other._Shape(batch_size, NestedMap(generator.BucketSpec(sizes)))
      other._read = lambda generator, indices: generator.ReadBucket(indices, sizes)
    return other

  def _Shape(self, batch_size: int, example_spec: NestedMap) -> None:
    self.batch_size, self._example_spec = batch_size, example_spec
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
    order = self.PassOrder() if position is None else self.TrainingOrder()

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
    return self.Epochs(self.Size())

  def Epochs(self, size: int, bucket: int = 0) -> shuffling.Slicer:
    """Is `TrainingOrder` for the numbers below `size`."""
    p = self.generator.params

    @functools.lru_cache(maxsize=1)
    def Order(epoch: int) -> shuffling.Slicer:
      seed = randomness.Hash(p.random_seed or 0, *[bucket] * (bucket > 0))
      return shuffling.Permutation(size, [seed, epoch])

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
      examples = self.Ask(indices, self._read)
    return self.Batch(examples, len(indices))

  def OwnRows(self, indices: np.ndarray, steps: int, share: protocol.Share) -> batches.Batches:
    """Returns one host's rows of some steps, given the examples of all hosts."""
    own = indices.reshape(steps, share.hosts, -1)[:, share.number]
    arrays = self.Reshaped(own.shape[1]).Read(own.ravel()).Transform(lambda x: x[:, None])
    counts = np.full(steps, len(indices) // steps), np.ones(steps, np.float32)
    return batches.Batches(arrays, *counts, own_rows=True)

  def PassOrder(self) -> shuffling.Slicer:
    """Is `TrainingOrder` for an evaluation."""
    return np.arange

  def Parts(self) -> list[Part]:
    """Returns the sources of a mixture, or else this one."""
    return [Part(self, 1, 0)]

  def Ask(self, indices: np.ndarray, question: Question) -> NestedMap:
    """Returns the answers of the generators that have these examples."""
    return question(self.generator, indices)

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
