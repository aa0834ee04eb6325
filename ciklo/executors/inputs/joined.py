"""Joins the replicas' batches into one, for an engine whose steps take the global batch."""

from collections.abc import Iterator
import contextlib
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.executors.engine import choice
from ciklo.executors.inputs import source as source_lib


class JoinedSource(source_lib.Source):
  """Each batch is the next `count` of `inner`, so that the replicas get the rows they would."""

  def __init__(self, inner: source_lib.Source, count: int) -> None:
    self.inner, self._count = inner, count
    self.name, self.generator, self.may_end_early = inner.name, inner.generator, inner.may_end_early
    self.batch_size = count * inner.batch_size
    for path, spec in inner.spec.FlattenItems():
      if spec.shape[:1] != [inner.batch_size]:
        raise choice.NeedsSession(
          f"the field '{path}' of '{self.name}' is {spec.shape.as_list()}. To be shared among "
          f'{count} devices, it has to start with the batch size, {inner.batch_size}. Transpose '
          'or repeat it in the input, or use --engine=session.'
        )
    self.spec = inner.spec.Transform(
      lambda spec: tf.TensorSpec([self.batch_size, *spec.shape[1:]], spec.dtype)
    )

  @property
  def obstacle(self) -> str:
    return self.inner.obstacle

  def ReplayLimit(self) -> int | None:
    return self.inner.ReplayLimit()

  def Replayed(self, position: int) -> int:
    return self.inner.Replayed(position) // self._count

  def StartAt(self, step: int) -> None:
    self.inner.StartAt(step)

  def Size(self) -> float | None:
    return self.inner.Size()

  def Shares(self, position: int) -> list[source_lib.Share]:
    return self.inner.Shares(position)

  @contextlib.contextmanager
  def Open(self, position: int | None) -> Iterator[source_lib.Read]:
    def Join(x: np.ndarray) -> np.ndarray:
      if short := -len(x) % self._count:
        x = np.concatenate([x, *[x[-1:]] * short])
      return x.reshape(len(x) // self._count, self.batch_size, *x.shape[2:])

    def Read(count: int) -> tuple[NestedMap, int]:
      arrays, rows = read(count * self._count)
      return arrays.Transform(Join), rows

    with self.inner.Open(position) as read:
      if odd := self.inner.Replayed(position or 0) % self._count:  # After fewer replicas' steps.
        read(odd)
      yield Read


def Enlarge(input_params: Any, count: int) -> None:
  """Has an input's params describe `count` of its batches as one."""
  if 'batch_size' in input_params:
    input_params.batch_size *= count
  if 'bucket_batch_limit' in input_params and input_params.bucket_batch_limit:
    input_params.bucket_batch_limit = [count * x for x in input_params.bucket_batch_limit]
