"""Stacks of batches on the host."""

from __future__ import annotations

from collections.abc import Sequence
import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap

# The top-level fields that are taken for example weights.
WEIGHT_FIELDS = ('weight', 'weights')


class Staged(NamedTuple):
  """A copy of some steps that was sent ahead for `call`: the engine's arrays, from row `first`."""

  arrays: Any
  first: int = 0
  call: Any = None


@dataclasses.dataclass(frozen=True, eq=False)
class Bucket:
  """One shape of a replica's batch. A step is traced for it, whose name ends with `suffix`."""

  batch_size: int
  spec: NestedMap
  suffix: str = ''

  def Bytes(self) -> int:
    """Returns the size of the batch's numbers."""
    numeric = (x for x in self.spec.Flatten() if x.dtype != tf.string)
    return sum(x.shape.num_elements() * x.dtype.size for x in numeric)


def Common(buckets: Sequence[Bucket]) -> Bucket:
  """Returns the last of some buckets of one batch size, without the sizes in which they differ."""

  def Loosened(*specs: tf.TensorSpec) -> tf.TensorSpec:
    return specs[0].most_specific_common_supertype(specs)

  spec = tf.nest.map_structure(Loosened, *(bucket.spec for bucket in buckets))
  return dataclasses.replace(buckets[-1], spec=spec)


@dataclasses.dataclass(frozen=True)
class Batches:
  """Consecutive steps' batches.

  Attributes:
    arrays: each field as [steps, replicas, ...the shape of one replica's batch].
    examples: [steps], how many rows of each global batch are real. They come first.
    shares: [steps], the factor on the metrics that ignore example weights; see `CancelFiller`.
    own_rows: whether `arrays` has this host's share of each batch alone.
    staged: where they are on the devices, if they are there already.
    bucket: their shape, if their source has several.
  """

  arrays: NestedMap
  examples: np.ndarray
  shares: np.ndarray
  own_rows: bool = False
  staged: Staged | None = None
  bucket: Bucket | None = None

  def __len__(self) -> int:
    return len(self.examples)

  def __getitem__(self, steps: slice) -> Batches:
    arrays, skipped = self.arrays.Transform(lambda x: x[steps]), range(len(self))[steps].start
    staged = self.staged and self.staged._replace(first=self.staged.first + skipped)
    counts = self.examples[steps], self.shares[steps]
    return Batches(arrays, *counts, self.own_rows, staged, self.bucket)

  def Strings(self, step: int, replica: int) -> dict[str, np.ndarray]:
    """Returns the fields that stay on the host, by path."""
    return {k: x[step, replica] for k, x in self.arrays.FlattenItems() if x.dtype == object}


def Concatenate(parts: Sequence[Batches]) -> Batches:
  """Joins stacks along their steps."""
  if len(parts) == 1:
    return parts[0]
  fields = zip(*(part.arrays.Flatten() for part in parts), strict=True)
  return Batches(
    parts[0].arrays.Pack(map(np.concatenate, fields)),
    np.concatenate([part.examples for part in parts]),
    np.concatenate([part.shares for part in parts]),
    bucket=parts[0].bucket,
  )


def WeightFields(spec: NestedMap, batch_size: int) -> list[str]:
  """Returns the fields of a batch that hold example weights."""
  return [
    name
    for name in WEIGHT_FIELDS
    if isinstance(spec.get(name), tf.TensorSpec) and spec[name].shape[:1] == [batch_size]
  ]


def Assemble(
  arrays: NestedMap, examples: int, spec: NestedMap, batch_size: int, replicas: int
) -> Batches:
  """Deals replica batches [batches, ...], of which the first `examples` rows are real, into steps.

  The last step is filled up with copies of its first example, with weight 0.
  """
  per_step = batch_size * replicas
  steps = -(-examples // per_step)
  weights = WeightFields(spec, batch_size)

  def Deal(path: str, x: np.ndarray) -> np.ndarray:
    if examples < steps * per_step:
      x = x[np.minimum(np.arange(steps * replicas), len(x) - 1)]
      if x.shape[1:2] == (batch_size,):
        rows = x.reshape(steps * per_step, *x.shape[2:])
        rows[examples:] = 0 if path in weights else rows[(steps - 1) * per_step]
        x = rows.reshape(x.shape)
    return x.reshape(steps, replicas, *x.shape[1:])

  real = np.minimum(examples - per_step * np.arange(steps), per_step)
  return Batches(arrays.TransformWithKey(Deal), real, np.ones(steps, np.float32))


def CancelFiller(batches: Batches, batch_size: int) -> Batches:
  """Appends a step that takes the filler rows back out of metrics that ignore example weights.

  All its rows are filler, and its share is negative: minus the part of the last step that was
  filler. For a weighted mean over examples, the two then cancel.
  """
  per_step = batch_size * batches.arrays.Flatten()[0].shape[1]
  filler = per_step - batches.examples[-1]
  if not filler:
    return batches

  def Repeat(x: np.ndarray) -> np.ndarray:
    last = x[-1:, -1:, -1:] if x.shape[2:3] == (batch_size,) else x[-1:]
    return np.broadcast_to(last, x[-1:].shape)

  share = np.array([-filler / per_step], np.float32)
  return Concatenate([batches, Batches(batches.arrays.Transform(Repeat), np.zeros(1, int), share)])


def Cut(examples: NestedMap, rows: int, spec: NestedMap, dataset: str) -> NestedMap:
  """Cuts arrays [rows, ...] into replica batches of `spec`; the last row fills up the last."""

  def CutField(path: str, values: np.ndarray) -> np.ndarray:
    wanted = spec.GetItem(path)
    batch_size, *shape = wanted.shape
    x = np.asarray(values, wanted.dtype.as_numpy_dtype)
    if x.shape != (rows, *shape):
      raise errors.UserError(
        f"the field '{path}' of '{dataset}' has the shape {list(x.shape)}, not {[rows, *shape]}. "
        'Every example needs the same shape; pad them to it.'
      )
    count = -(-rows // batch_size)
    if rows < count * batch_size:
      x = x[np.minimum(np.arange(count * batch_size), rows - 1)]
    return x.reshape(count, batch_size, *shape)

  return examples.TransformWithKey(CutField)
