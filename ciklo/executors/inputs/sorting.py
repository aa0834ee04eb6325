"""Gives the buckets of a `GenericInput` static shapes, for replicas and compiled loops.

The input pads each batch to one of a few sizes. Its rows wait here by shape until they fill a step.
A shape that the first batches did not have is traced and compiled when it comes.
"""

import collections
from collections.abc import Generator
import contextlib
import dataclasses
import math
import operator

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import adapter
from ciklo.executors.inputs import source
from ciklo.executors.tracing import batches

_MOST_SHAPES = 256


class SortedSource(source.Bucketed):
  """The rows of `inner`, whose batches vary. Each batch is `joined` of a replica's."""

  may_end_early = True

  def __init__(self, inner: adapter.AdapterSource, joined: int) -> None:
    self._inner, self._joined = inner, joined
    self.name, self.generator = inner.name, inner.generator
    self._limits = getattr(inner.generator, 'infeed_bucket_batch_limit', inner.sizes)
    self._known: dict[tuple[object, ...], batches.Bucket] = {}
    first = collections.Counter(map(self._BucketOf, inner.FirstBatches()))
    self._first = dict(sorted(first.items(), key=lambda x: x[0].Bytes() / x[0].batch_size))
    self.batch_size = inner.batch_size * joined
    self.spec = self.Buckets()[-1].spec.Transform(
      lambda x: tf.TensorSpec([self.batch_size, *x.shape[1:]], x.dtype)
    )

  @property
  def obstacle(self) -> str:
    return self._inner.obstacle

  def ReplayLimit(self) -> int | None:
    return self._inner.ReplayLimit()

  def Replayed(self, position: int) -> int:
    return math.ceil(self.Dropped(position) / self.batch_size)

  def Dropped(self, position: int) -> int:
    exact = position <= (self.ReplayLimit() or -1)
    return position if exact else self._inner.Replayed(position) * self._inner.batch_size

  def StartAt(self, step: int) -> None:
    self._inner.StartAt(step)

  def Size(self) -> float | None:
    return self._inner.Size()

  def Buckets(self) -> list[batches.Bucket]:
    return list(self._first)

  def Stride(self, bucket: batches.Bucket) -> int:
    """Counts each batch as a largest one, as a lone replica does, so that either resumes a run."""
    return self.batch_size

  def StepShares(self) -> list[float]:
    return [count / sum(self._first.values()) for count in self._first.values()]

  def Describe(self) -> str:
    shapes = ','.join(f'{x.suffix} ({x.batch_size // self._joined} rows)' for x in self._first)
    return f"Buckets of '{self.name}': its first batches are{shapes}."

  def Steps(
    self, replicas: int, position: int, step: int, chunk: int, share: protocol.Share | None = None
  ) -> source.Stream:
    for stack in self._Sorted(position, replicas, math.inf):
      if stack.bucket and stack.examples[0] == stack.bucket.batch_size * replicas:
        yield stack
    raise errors.UserError(
      f"the input of '{self.name}' ended (OutOfRange: end of sequence). A training input has to "
      'repeat, or last to max_steps.'
    )

  def Pass(self, replicas: int, limit: float, chunk: int) -> source.Stream:
    return self._Sorted(None, replicas, limit)

  def _Sorted(self, position: int | None, replicas: int, limit: float) -> source.Stream:
    waiting = collections.defaultdict[batches.Bucket, list[NestedMap]](list)

    def Step(bucket: batches.Bucket) -> batches.Batches:
      rows = tf.nest.map_structure(lambda *xs: np.concatenate(xs), *waiting.pop(bucket))
      count = min(_Rows(rows), bucket.batch_size * replicas)
      if _Rows(rows) > count:
        waiting[bucket].append(rows.Transform(lambda x: x[count:]))
      arrays = batches.Cut(rows.Transform(lambda x: x[:count]), count, bucket.spec, self.name)
      stack = batches.Assemble(arrays, count, bucket.spec, bucket.batch_size, replicas)
      return dataclasses.replace(stack, bucket=bucket)

    with contextlib.closing(self._Batches(position, limit)) as given:
      for batch in given:
        waiting[bucket := self._BucketOf(batch)].append(batch)
        while sum(map(_Rows, waiting.get(bucket, []))) >= bucket.batch_size * replicas:
          yield Step(bucket)
    yield from map(Step, list(waiting))

  def _Batches(self, position: int | None, limit: float) -> Generator[NestedMap, None, None]:
    with self._inner.Open(position) as read:
      while limit > 0 and (found := read(1))[1]:
        batch = found[0].Transform(lambda x: x[0])
        self._BucketOf(batch)  # Its size follows from the batch as it came.
        yield batch.Transform(operator.itemgetter(slice(int(min(found[1], limit)))))
        limit -= found[1]

  def _BucketOf(self, batch: NestedMap) -> batches.Bucket:
    if len({x.shape[:1] for x in batch.Flatten()}) > 1 or not batch.Flatten()[0].ndim:
      found = {path: list(x.shape) for path, x in batch.FlattenItems()}
      raise errors.UserError(
        f"the batches of '{self.name}' vary in shape, so on several replicas or in a compiled loop "
        f'each field has to start with the rows. They are {found}.'
      )
    rows = _Rows(batch)  # The last batch of a bucket may be short.
    size = self._joined * min((x for x in self._limits if x >= rows), default=rows)
    shapes = tuple(x.shape[1:] for x in batch.Flatten())
    key = (size,) if self._inner.only_rows_vary else shapes
    if key not in self._known:
      if len(self._known) == _MOST_SHAPES:
        raise errors.UserError(
          f"the batches of '{self.name}' have over {_MOST_SHAPES} shapes, and each needs a step of "
          'its own. Leave them the padding that GenericInput gives them.'
        )
      spec = batch.Pack(
        tf.TensorSpec([size, *shape], x.dtype)
        for shape, x in zip(shapes, self._inner.spec.Flatten(), strict=True)
      )
      lengths = dict.fromkeys(shape[0] for shape in shapes if shape)
      name = f'size {size}' if self._inner.only_rows_vary else ' and '.join(map(str, lengths))
      self._known[key] = batches.Bucket(size, spec, f' of {name}')
    return self._known[key]


def _Rows(batch: NestedMap) -> int:
  return len(batch.Flatten()[0])
