"""Reads a `BucketedInputGenerator`: each step takes its examples from one bucket.

In training each bucket goes through its own epochs, and the buckets take turns in proportion to the
batches that they fill. So every example comes as often as any other, no batch needs filler, and the
step at any position follows from the seed without reading an earlier one.
"""

import bisect
from collections.abc import Iterator
import contextlib
import dataclasses
import fractions
import functools
import logging
import tempfile
from typing import NamedTuple

import numpy as np

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.inputs import bucketed_input
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import bounds as bounds_lib
from ciklo.executors.inputs import indexed
from ciklo.executors.inputs import mixed
from ciklo.executors.inputs import shuffling
from ciklo.executors.inputs import source
from ciklo.executors.tracing import batches

log = logging.getLogger('ciklo')

_AT_ONCE = 1 << 16  # Examples whose lengths are asked for.


class _Bucket(NamedTuple):
  """One that holds examples."""

  sizes: tuple[int, ...]
  reader: indexed.IndexedSource
  shape: batches.Bucket
  counts: list[int]  # Its examples from each source of a mixture.
  filled: int  # The sum of their keys.


class BucketedSource(source.Bucketed):
  """The examples of `inner`. Each batch is `joined` of a replica's."""

  generator: bucketed_input.BucketedInputGenerator

  def __init__(self, inner: indexed.IndexedSource, joined: int, training: bool) -> None:
    assert isinstance(inner.generator, bucketed_input.BucketedInputGenerator)
    self.name, self.generator = inner.name, inner.generator
    self._inner, self._joined, self._training = inner, joined, training
    whole = inner.Reshaped(inner.batch_size * joined)
    self.batch_size, self.spec = whole.batch_size, whole.spec
    self.run_steps = int(self.generator.params.bucket_steps)

  def Size(self) -> int:
    return self._inner.Size()

  def Shares(self, position: int) -> list[source.Share]:
    return self._inner.Shares(position)

  @contextlib.contextmanager
  def Open(self, position: int | None) -> Iterator[source.Read]:
    """Gives the examples unsorted, in the shapes of `ExampleSpec`."""
    with self._inner.Open(position) as read:
      yield read

  def Buckets(self) -> list[batches.Bucket]:
    return [one.shape for one in self._buckets]

  def StepShares(self) -> list[float]:
    return [weight / sum(self._turns) for weight in self._turns]

  def Describe(self) -> str:
    bounds = [one.sizes[0] for one in self._buckets]
    places = np.multiply(bounds, [sum(one.counts) for one in self._buckets])
    padding = 1 - sum(one.filled for one in self._buckets) / places.sum()
    limits = [one.shape.batch_size // self._joined for one in self._buckets]
    return (
      f"Buckets of '{self.name}': bucket_upper_bound {bounds}, bucket_batch_limit {limits}, with "
      f'{[sum(one.counts) for one in self._buckets]} examples; {padding:.1%} is padding.'
    )

  def Steps(
    self, replicas: int, position: int, step: int, chunk: int, share: protocol.Share | None = None
  ) -> source.Stream:
    per_step = [one.shape.batch_size * replicas for one in self._buckets]
    # After a change of the batch size, the position may lie within a step.
    own = bisect.bisect_left(
      range(position // min(per_step) + 1),
      position,
      key=lambda steps: int(self._Taken(steps) @ per_step),
    )
    while True:
      before = self._Taken(own)
      number = int((self._Taken(own + 1) - before).argmax())
      steps = chunk - step % chunk
      if len(per_step) > 1:
        steps = min(steps, self.run_steps - own % self.run_steps)
      bucket, size = self._buckets[number], per_step[number]
      first = int(before[number]) * size
      indices = self._orders[number](first, first + steps * size)
      if share:
        stack = bucket.reader.OwnRows(indices, steps, share)
      else:
        stack = self._Stack(bucket, indices, replicas)
      yield dataclasses.replace(stack, bucket=bucket.shape)
      own, step = own + steps, step + steps

  def Pass(self, replicas: int, limit: float, chunk: int) -> source.Stream:
    bounds, order = [one.sizes[0] for one in self._buckets], self._inner.PassOrder()
    waiting, end = [np.zeros(0, np.int64)] * len(bounds), int(min(limit, self.Size()))
    for start in range(0, end, _AT_ONCE):
      indices = order(start, min(start + _AT_ONCE, end))
      numbers = bounds_lib.Numbers(bounds, self._Lengths(indices)[:, 0])
      for i, bucket in enumerate(self._buckets):
        own = np.concatenate([waiting[i], indices[numbers == i]])
        most = chunk * replicas * bucket.shape.batch_size
        while len(own) >= (most if start + _AT_ONCE < end else 1):
          yield self._Stack(bucket, own[:most], replicas)
          own = own[most:]
        waiting[i] = own

  def _Stack(self, bucket: _Bucket, indices: np.ndarray, replicas: int) -> batches.Batches:
    shape, arrays = bucket.shape, bucket.reader.Read(indices)
    stack = batches.Assemble(arrays, len(indices), shape.spec, shape.batch_size, replicas)
    return dataclasses.replace(stack, bucket=shape)

  def _Taken(self, steps: int) -> np.ndarray:
    """Returns how many of the first `steps` steps each bucket takes."""
    turns, more = divmod(steps, self.run_steps)
    before, after = mixed.Counts(self._turns, np.array([turns, turns + 1])).T
    return before * self.run_steps + (after - before) * more

  @functools.cached_property
  def _portions(self) -> list[list[fractions.Fraction]]:
    """By bucket and source, the share of training's examples."""
    kept = np.sum([one.counts for one in self._buckets], 0).tolist()
    weights = [part.weight for part in self._inner.Parts()]
    return [
      [fractions.Fraction(w * n, k) for w, n, k in zip(weights, one.counts, kept, strict=True)]
      for one in self._buckets
    ]

  @functools.cached_property
  def _turns(self) -> list[int]:
    pairs = zip(self._portions, self._buckets, strict=True)
    return mixed.Whole([sum(own, fractions.Fraction()) / x.shape.batch_size for own, x in pairs])

  @functools.cached_property
  def _orders(self) -> list[shuffling.Slicer]:
    """Each bucket's endless order. Its members are listed in a file, as they may be many."""
    counts = np.array([one.counts for one in self._buckets])
    with tempfile.TemporaryFile() as file:
      members = np.memmap(file, np.int64, 'w+', shape=int(counts.sum()))
    starts = np.cumsum(counts).reshape(counts.shape) - counts
    ends, bounds = starts.copy(), [one.sizes[0] for one in self._buckets]
    for part, indices, lengths in self._Survey():
      numbers = bounds_lib.Numbers(bounds, lengths[:, 0])
      for i in range(len(bounds)):
        own = indices[numbers == i]
        members[ends[i, part] : ends[i, part] + len(own)] = own
        ends[i, part] += len(own)

    def OfPart(i: int, part: int) -> shuffling.Slicer:
      own = members[starts[i, part] : ends[i, part]]
      epochs = self._inner.Parts()[part].source.Epochs(len(own), i)
      return lambda start, stop: np.asarray(own[epochs(start, stop)])

    def Order(i: int) -> shuffling.Slicer:
      present = {part: portion for part, portion in enumerate(self._portions[i]) if portion}
      return mixed.ByTurns(mixed.Whole([*present.values()]), [OfPart(i, x) for x in present])

    return list(map(Order, range(len(bounds))))

  @functools.cached_property
  def _buckets(self) -> list[_Bucket]:
    whole, parts = bounds_lib.Census(), [bounds_lib.Census() for _ in self._inner.Parts()]
    for part, _, lengths in self._Survey():
      whole.Add(lengths)
      parts[part].Add(lengths)
    p, longest = self.generator.params, int(whole.keys[-1])
    bounds = list(map(int, p.bucket_upper_bound or whole.Propose(int(p.num_buckets))))
    limits = list(map(int, p.bucket_batch_limit or [p.batch_size] * len(bounds)))
    if longest > bounds[-1] and self._training:
      self._LeaveOut(parts, bounds[-1], longest)
    elif longest > bounds[-1]:  # Its batches are no larger than the last bucket's.
      bounds, limits = [*bounds, longest], [*limits, max(limits[-1] * bounds[-1] // longest, 1)]
    buckets = []
    for i, (bound, limit) in enumerate(zip(bounds, limits, strict=True)):
      if (own := bounds_lib.Numbers(bounds, whole.keys) == i).any():
        sizes = bound, *np.maximum(whole.longest[own, 1:].max(0), 1).tolist()
        reader = self._inner.Reshaped(limit * self._joined, sizes)
        shape = batches.Bucket(reader.batch_size, reader.spec, f' up to {bound}')
        counts = [int(x.counts[bounds_lib.Numbers(bounds, x.keys) == i].sum()) for x in parts]
        filled = int(whole.keys[own] @ whole.counts[own])
        buckets.append(_Bucket(sizes, reader, shape, counts, filled))
    return buckets

  def _LeaveOut(self, parts: list[bounds_lib.Census], bound: int, longest: int) -> None:
    count = sum(int(x.counts[x.keys > bound].sum()) for x in parts)
    text = (
      f"{count:,} of the {self.Size():,} examples of '{self.name}' are past its last bucket, "
      f'{bound:,}, and are left out of training. To keep them, end input.bucket_upper_bound with '
      f'{longest} or more.'
    )
    if any(x.keys[0] > bound for x in parts):
      raise errors.UserError(text)
    log.warning('%s', text)

  def _Survey(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yields the number of a mixture's source, some of its examples, and their lengths."""
    for number, part in enumerate(self._inner.Parts()):
      end = part.first + part.source.Size()
      for start in range(part.first, end, _AT_ONCE):
        indices = np.arange(start, min(start + _AT_ONCE, end))
        yield number, indices, self._Lengths(indices)

  def _Lengths(self, indices: np.ndarray) -> np.ndarray:
    lengths = self._inner.Ask(indices, lambda x, own: NestedMap(all=np.asarray(x.Lengths(own)))).all
    if lengths.ndim == 1:
      lengths = lengths[:, None]
    fits = lengths.ndim == 2 and len(lengths) == len(indices) and lengths.dtype.kind in 'iu'
    if not fits or not lengths.size or lengths.min() < 0:
      raise errors.UserError(
        f'{type(self.generator).__name__}.Lengths has to give a row of integers from 0 up for each '
        f'example. For {len(indices):,} it gave {lengths.dtype} {list(lengths.shape)}.'
      )
    return lengths.astype(np.int64)
