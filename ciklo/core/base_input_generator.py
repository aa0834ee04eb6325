"""Input generators. A batch is a NestedMap of tensors with static shapes."""

import functools

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core import base_layer
from ciklo.core import errors
from ciklo.core import hyperparams
from ciklo.core.nested_map import NestedMap


class BaseInputGenerator(base_layer.BaseLayer):
  """An input whose `_InputBatch` builds the ops that give one replica's next batch.

  Such an input has no position that a checkpoint could hold. To resume exactly, derive from
  `IndexedInputGenerator`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'input'
    p.Define('batch_size', 0, 'Examples in the batch of one replica.')
    p.Define('num_samples', 0, 'Size of the data set, or 0 if the input itself is to tell.')
    p.Define('resettable', False, 'Whether the input ends by itself after one pass.')
    return p

  def InfeedBatchSize(self) -> int:
    """Returns the number of examples in the batch of one replica."""
    return self.check.Integer('batch_size')

  def GlobalBatchSize(self) -> int:
    """Returns the number of examples in one step of all replicas."""
    return self.InfeedBatchSize() * self.cluster.num_splits_per_client

  def GetPreprocessedInputBatch(self) -> NestedMap:
    """Returns the tensors of the next batch."""
    return self._PreprocessInputBatch(self._InputBatch())

  def _InputBatch(self) -> NestedMap:
    raise NotImplementedError(f'{type(self).__name__} does not define _InputBatch.')

  def _PreprocessInputBatch(self, batch: NestedMap) -> NestedMap:
    return batch


class IndexedInputGenerator(BaseInputGenerator):
  """An input that can read any example by its number, and so resumes exactly.

  Training goes through the examples in a new order each epoch; evaluation reads each once, in
  order. Batches get a field `weight` of ones, unless the examples have their own, which is 0 in the
  rows that fill up the last batch of an evaluation. `__init__` should read no data.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('resettable')
    p.Define('shuffle', True, 'Whether training takes the examples in a random order.')
    return p

  def NumExamples(self) -> int:
    """Returns the size of the data. If `num_samples` is set, only that many are used."""
    raise NotImplementedError(f'{type(self).__name__} does not define NumExamples.')

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    """Returns those examples as arrays [len(indices), ...]. It runs in a background thread."""
    raise NotImplementedError(f'{type(self).__name__} does not define ReadExamples.')

  def ExampleSpec(self) -> NestedMap:
    """Returns a `tf.TensorSpec` for each field of one example.

    This default reads the first example. Override it so that preflight needs no data.
    """

    def Describe(rows: np.ndarray) -> tf.TensorSpec:
      rows = np.asarray(rows)
      if rows.dtype.kind in 'OSU':
        return tf.TensorSpec(rows.shape[1:], tf.string)
      return tf.TensorSpec(rows.shape[1:], tf.float32 if rows.dtype == np.float64 else rows.dtype)

    return self.ReadExamples(np.arange(min(self.NumExamples(), 1))).Transform(Describe)


class ArrayInputGenerator(IndexedInputGenerator):
  """An input whose examples fit in memory. A subclass defines `LoadArrays`."""

  def LoadArrays(self) -> NestedMap:
    """Returns all examples as arrays [examples, ...]. It is called once, on first use."""
    raise NotImplementedError(f'{type(self).__name__} does not define LoadArrays.')

  @functools.cached_property
  def _arrays(self) -> NestedMap:
    arrays = NestedMap(self.LoadArrays()).Transform(np.atleast_1d)
    lengths = {path: len(array) for path, array in arrays.FlattenItems()}
    if len(set(lengths.values())) != 1:
      raise errors.UserError(f"the arrays of input '{self.path}' differ in length: {lengths}.")
    return arrays

  def NumExamples(self) -> int:
    return len(self._arrays.Flatten()[0])

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    return self._arrays.Transform(lambda array: array.take(indices, axis=0))
