"""The loss that has each query pick its own partner from the batches of all replicas."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from ciklo.core.state import sharding
from ciklo.core.state import step_context
from ciklo.core.tensors import shapes

# Cosines that are closer than this differ by rounding alone, and count as a tie.
TIE = 1e-6
_NEVER = -1e9


class Pairs(NamedTuple):
  """A batch of pairs.

  Attributes:
    embeddings: by tower, unit vectors [batch, channels] in float32.
    keys: by tower, int32 [batch], which is equal for equal items.
    weight: [batch], with 0 for a row that only fills the batch up.
  """

  embeddings: dict[str, tf.Tensor]
  keys: dict[str, tf.Tensor]
  weight: tf.Tensor


def Keys(arrays: Sequence[tf.Tensor]) -> tf.Tensor:
  """Maps tensors [batch, ...] to a hash of each row, in int32 [batch].

  Two rows that differ agree once in 2^32 times, which costs one of them one negative.
  """
  parts = []
  for x in map(tf.convert_to_tensor, arrays):
    x = tf.reshape(x, [shapes.GetShape(x, 1)[0], -1])
    if x.dtype.is_floating:
      x = tf.bitcast(tf.cast(x, tf.float32), tf.int32)
    elif x.dtype.size > 4:
      x = tf.concat([x, tf.bitwise.right_shift(x, 32)], 1)
    parts.append(tf.cast(x, tf.int32))
  words = tf.concat(parts, 1)
  places = tf.range(1, shapes.GetShape(words)[1] + 1)
  mixed = _Mixed(tf.bitcast(words, tf.uint32) + _Mixed(tf.bitcast(places, tf.uint32)))
  return tf.reduce_sum(tf.bitcast(mixed, tf.int32), 1)


def _Mixed(x: tf.Tensor) -> tf.Tensor:
  """Permutes the uint32s so that each bit in moves all bits out, with MurmurHash3's constants."""
  for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
    x = tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, shift)) * tf.constant(factor, x.dtype)
  return x


class Contrast:
  """One replica's pairs against those of all.

  Attributes:
    negatives: bool [batch, global batch], the pairs that are wrong answers to each of its own. They
      are those with a weight that have neither of its two items.
  """

  def __init__(self, own: Pairs) -> None:
    replicas = step_context.CurrentReplicas()
    self._own, self._all = own, _OfAllReplicas(own, replicas)
    rows, columns = (shapes.GetShape(x.weight)[0] for x in (own, self._all))
    self._partner = tf.equal(tf.range(rows)[:, None] + replicas.index * rows, tf.range(columns))
    self.negatives = self._all.weight > 0
    for name, keys in own.keys.items():
      self.negatives &= tf.not_equal(keys[:, None], self._all.keys[name])

  def Losses(
    self, query: str, result: str, temperature: tf.Tensor | float, margin: float
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns [batch] each: the cross-entropy, and whether the partner beats every negative.

    With the cosines c, the first is log(1 + sum(exp((c[negative] - c[partner] + margin) / t))).
    """
    cosines = tf.matmul(self._own.embeddings[query], self._all.embeddings[result], transpose_b=True)
    cosines = sharding.Shard(cosines, ['batch', None])
    right = tf.reduce_sum(tf.where(self._partner, cosines, 0.0), 1, keepdims=True)
    others = tf.where(self.negatives, (cosines - right + margin) / temperature, _NEVER)
    losses = tf.reduce_logsumexp(tf.where(self._partner, 0.0, others), 1)
    return losses, tf.reduce_all(~self.negatives | (cosines < right - TIE), 1)


def _OfAllReplicas(own: Pairs, replicas: step_context.Replicas) -> Pairs:
  """Joins the replicas' rows in their order. Each gets the gradient of all the losses for its own.

  Under pjrt a step has the global batch already, and counts as one replica.
  """
  if replicas.count == 1:
    return own
  here = tf.one_hot(replicas.index, replicas.count, True, False)
  spread = [
    tf.where(tf.reshape(here, [-1, *[1] * x.shape.rank]), x, tf.zeros([], x.dtype))
    for x in tf.nest.flatten(own)
  ]
  joined = [tf.reshape(x, [-1, *x.shape[2:]]) for x in replicas.Sum(spread)]
  return tf.nest.pack_sequence_as(own, joined)
