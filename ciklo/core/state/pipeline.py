"""Passes micro-batches through the stages of a stack (GPipe; Huang et al., 2019).

All stages are one computation with a first axis that the mesh cuts. In each tick their outputs
shift along it by one, which the partitioner turns into a send to the next stage (Xu et al., 2021).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.state import passes
from ciklo.core.state import repeat
from ciklo.core.state import sharding

# Maps the activations, one layer's inputs and the number of the micro-batch to the next activations
# and that layer's outputs.
Block = Callable[[Any, Any, Any, tf.Tensor], tuple[Any, Any]]


class Schedule(NamedTuple):
  """How a batch goes through a stack."""

  stages: int = 1
  micro_batches: int = 1

  @property
  def ticks(self) -> int:
    """The turns that each stage takes."""
    return self.micro_batches + self.stages - 1

  @property
  def idle_share(self) -> float:
    """The share of its turns in which a stage has no micro-batch."""
    return (self.stages - 1) / self.ticks

  def Split(self, x: tf.Tensor) -> tf.Tensor:
    """Maps [batch, ...] to [micro-batch, rows, ...]. Each takes rows from all replicas."""
    if self.micro_batches == 1:
      return x[None]
    return _Swap(tf.reshape(x, [-1, self.micro_batches, *x.shape[1:]]), 0, 1)

  def Join(self, x: tf.Tensor, axis: int = 0) -> tf.Tensor:
    """Undoes `Split`, whose two axes start at `axis`."""
    if self.micro_batches == 1:
      return tf.squeeze(x, axis)
    return tf.reshape(_Swap(x, axis, axis + 1), [*x.shape[:axis], -1, *x.shape[axis + 2 :]])


def Run(
  block: Block, x: Any, layers: Any, shared: Any, schedule: Schedule, remat: passes.Remat | None
) -> tuple[Any, Any]:
  """Runs `x, y = block(x, one layer's part of layers, shared, micro-batch)` for each layer.

  Args:
    block: a function without side effects.
    x: a nest of [batch, ...].
    layers: a nest of [layers, ...].
    shared: a nest of [batch, ...], which is cut into micro-batches as `x` is.
    schedule: its stages have to divide the layers, and its micro-batches the batch.
    remat: as `repeat.Repeat` takes it.

  Returns:
    The last x, and the ys as a nest of [layers, micro-batch, ...].
  """
  if schedule.ticks == 1:
    x, ys = repeat.Repeat(lambda a, b, c: block(a, b, c, tf.constant(0)), x, layers, shared, remat)
    return x, passes.Map(lambda y: y[:, None], ys)
  stages, count = schedule
  # An idle stage works on the first or the last micro-batch, so that it sees no odd numbers.
  numbers = np.clip(np.arange(schedule.ticks)[:, None] - np.arange(stages), 0, count - 1)
  fed = passes.Map(lambda one: _ByTick(_Extended(schedule.Split(one), stages - 1)), (x, shared))
  by_stage = passes.Map(
    lambda w: _Swap(tf.reshape(w, [stages, w.shape[0] // stages, *w.shape[1:]]), 0, 1), layers
  )

  def Tick(held: Any, fresh: Any, own_layers: Any) -> tuple[Any, Any]:
    (entering, number), leaves = fresh, passes.Leaves(held)
    x, shared = leaves.Pack(map(_Shifted, leaves.tensors, passes.Leaves(entering).tensors))
    x, ys = repeat.Repeat(
      lambda x, layer, rest: block(x, layer, *rest), x, own_layers, (shared, number), remat, stages
    )
    leaving = passes.Map(lambda one: sharding.Shard(one[-1], ['batch', ...]), x)
    return passes.Map(_OnStages, (x, shared)), (leaving, ys)

  first = passes.Map(lambda one: _OnStages(tf.broadcast_to(one[:1], [stages, *one.shape[1:]])), fed)
  each_tick = fed, tf.constant(numbers, tf.int32)
  _, (left, ys) = repeat.Repeat(Tick, first, each_tick, by_stage, remat and passes.Remat.NONE)

  def OfBusyTicks(y: tf.Tensor) -> tf.Tensor:
    """Maps [tick, layer of the stage, stage, ...] to [layer, micro-batch, ...]."""
    busy = tf.range(stages)[:, None] + tf.range(count)
    own = tf.gather(_Swap(y, 0, 2), busy, axis=2, batch_dims=1)
    return tf.reshape(own, [stages * y.shape[1], count, *y.shape[3:]])

  return passes.Map(lambda one: schedule.Join(_ByTick(one)[stages - 1 :]), left), passes.Map(
    OfBusyTicks, ys
  )


def _Shifted(held: tf.Tensor, entering: tf.Tensor) -> tf.Tensor:
  stages, others = held.shape[0], held.shape.rank - 1
  moved = tf.pad(held, [[1, 0]] + [[0, 0]] * others)[:stages]
  is_first = tf.reshape(tf.range(stages) < 1, [stages] + [1] * others)
  return _OnStages(tf.where(is_first, entering[None], moved))


def _OnStages(x: tf.Tensor) -> tf.Tensor:
  return sharding.Shard(x, ['layers', 'batch', ...]) if x.shape.rank > 1 else x


def _ByTick(x: tf.Tensor) -> tf.Tensor:
  return sharding.Shard(x, [None, 'batch', ...])


def _Extended(x: tf.Tensor, more: int) -> tf.Tensor:
  return tf.concat([x, tf.broadcast_to(x[-1:], [more, *x.shape[1:]])], 0)


def _Swap(x: tf.Tensor, a: int, b: int) -> tf.Tensor:
  order = list(range(x.shape.rank))
  order[a], order[b] = b, a
  return tf.transpose(x, order)
