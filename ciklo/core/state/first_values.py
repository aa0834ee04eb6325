"""Initialisers. Called, each builds the ops of its value; `Read` gives the same bits of a part."""

from collections.abc import Sequence
import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.state import lazy

_BLOCK = 1 << 22
_PHILOX = 1
# TensorFlow's kernel for each distribution, and how far its counter moves for four values.
_KERNELS = {
  'normal': (tf.raw_ops.StatelessRandomNormalV2, 1),
  'truncated': (tf.raw_ops.StatelessTruncatedNormalV2, 256),
  'positive': (tf.raw_ops.StatelessRandomUniformV2, 1),
  'uniform': (tf.raw_ops.StatelessRandomUniformV2, 1),
}


@dataclasses.dataclass
class Filled(lazy.Array):
  """One value everywhere."""

  shape: tuple[int, ...]
  value: float
  dtype: np.dtype

  def __call__(self) -> tf.Tensor:
    return tf.fill(tf.constant(self.shape, tf.int64), self.Read(()))

  def Read(self, box: lazy.Box) -> np.ndarray:
    return np.full(lazy.Sizes(box), np.asarray(self.value).astype(self.dtype))


@dataclasses.dataclass
class Drawn(lazy.Array):
  """`gain` times draws from one of `_KERNELS`. Each value depends on `key` and its place alone."""

  shape: tuple[int, ...]
  distribution: str
  gain: float
  key: int
  dtype: np.dtype

  def __call__(self) -> tf.Tensor:
    return self.WithKey(self.key)

  def WithKey(self, key: Any) -> tf.Tensor:
    """Builds the ops of the value that another key gives."""
    return self._From(key, 0, self.shape)

  def Read(self, box: lazy.Box) -> np.ndarray:
    # The kernels draw runs of neighbours, so the axes within a block are drawn whole.
    axis = next(i for i in range(len(box) + 1) if math.prod(self.shape[i + 1 :]) <= _BLOCK)
    around = (*box[: axis + 1], *lazy.Whole(self.shape[axis + 1 :]))
    result = np.empty(lazy.Sizes(box), self.dtype)
    for run in lazy.Blocks(around[:axis], 1):
      for rest in lazy.Blocks(around[axis:], _BLOCK):
        block = (*run, *rest)
        first = int(np.ravel_multi_index([x for x, _ in block], self.shape)) if block else 0
        count = first % 4 + math.prod(lazy.Sizes(block))
        with tf.__internal__.eager_context.eager_mode(), tf.device('/device:CPU:0'):
          values = np.asarray(self._From(self.key, first // 4, [count]))
        part = lazy.Overlap(block, box) or ()
        result[lazy.Index(part, box)] = values[first % 4 :].reshape(lazy.Sizes(block))[
          lazy.Index(part, block)
        ]
    return result

  def _From(self, seed: Any, group: int, shape: Sequence[int]) -> tf.Tensor:
    kernel, stride = _KERNELS[self.distribution]
    key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=[seed, 0])
    if group:
      counter += tf.constant([group * stride, 0], tf.uint64)
    unit = kernel(shape=tf.constant(shape, tf.int64), key=key, counter=counter, alg=_PHILOX)
    return tf.cast(
      self.gain * (unit * 2 - 1 if self.distribution == 'uniform' else unit), self.dtype
    )


class Stacked(lazy.Stacked):
  """The `Drawn` values of a stack's layers, which differ in their keys."""

  def __call__(self) -> tf.Tensor:
    keys, like = tf.constant([part.key for part in self.parts]), self.parts[0]
    return tf.map_fn(like.WithKey, keys, fn_output_signature=tf.TensorSpec(like.shape, like.dtype))
