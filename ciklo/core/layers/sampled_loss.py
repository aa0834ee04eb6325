"""A cross-entropy over the label and a few other classes (Jean et al., 2015)."""

from collections.abc import Sequence
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.layers import embedding
from ciklo.core.layers import linear
from ciklo.core.state import randomness
from ciklo.core.tensors import fused

_CELLS = 4096


class Candidates(NamedTuple):
  """Distinct `ids` among some `classes`, and the number of `tries` that it took to find them."""

  ids: tf.Tensor
  tries: tf.Tensor
  classes: int

  def ExpectedCount(self, ids: tf.Tensor) -> tf.Tensor:
    """Returns the chance of each id to come up in that many tries, as TensorFlow estimates it."""
    once = tf.math.log1p(1 / tf.cast(ids + 1, tf.float32)) / math.log(self.classes + 1)
    tries = tf.cast(self.tries, tf.float32)
    any_time = -tf.math.expm1(tries * tf.math.log1p(-once))
    return tf.where(tf.equal(self.tries, tf.size(self.ids)), tries * once, any_time)


def Draw(count: int, classes: int, seed: tf.Tensor) -> Candidates:
  """Draws until `count` ids are distinct, i with a chance in proportion to log((i + 2) / (i + 1)).

  It is `tf.random.log_uniform_candidate_sampler` with `unique`, but stateless and of static shapes.
  """
  size, never = 2 * count + 64, np.iinfo(np.int32).max

  def Round(done: tf.Tensor, first: tf.Tensor, ids: tf.Tensor, found: tf.Tensor) -> tuple:
    drawn = _LogUniform(size, classes, tf.bitwise.bitwise_xor(seed, tf.stack([done, 0])))
    numbers = done + tf.range(size)
    first = tf.tensor_scatter_nd_min(first, drawn[:, None], numbers)
    new = tf.cast(tf.equal(tf.gather(first, drawn), numbers), tf.int32)
    places = tf.minimum(found + tf.cumsum(new, exclusive=True), count)
    ids += tf.math.unsorted_segment_sum(drawn * new, places, count + 1)[:count]
    return done + size, first, ids, found + tf.reduce_sum(new)

  start = tf.constant(0), tf.fill([classes], never), tf.zeros([count], tf.int32), tf.constant(0)
  _, first, ids, _ = tf.while_loop(lambda *state: state[-1] < count, Round, start)
  return Candidates(ids, tf.gather(first, ids[-1]) + 1, classes)


def Loss(
  x: tf.Tensor,
  labels: tf.Tensor,
  weights: Sequence[tf.Tensor],
  bias: tf.Tensor,
  candidates: Candidates,
) -> tf.Tensor:
  """Returns [rows], as `tf.nn.sampled_softmax_loss` does.

  Args:
    x: [rows, channels].
    labels: [rows], each in range.
    weights: shards that join to [classes, channels].
    bias: [classes].
    candidates: the other classes, which all rows share. A row leaves out its own label.
  """
  ids, sizes = tf.concat([candidates.ids, labels], 0), [candidates.ids.shape[0], -1]
  of_others, of_labels = tf.split(embedding.RowsOfShards(weights, ids, dealt=False), sizes)
  others = linear.Affine(x, of_others, transposed=True)
  own = tf.reduce_sum(x * of_labels, 1)
  wide = tf.float32 if x.dtype.size < 4 else x.dtype
  log_counts = tf.cast(tf.math.log(candidates.ExpectedCount(ids)), wide)
  to_others, to_own = tf.split(tf.cast(tf.gather(bias, ids), wide) - log_counts, sizes)
  hits = tf.equal(labels[:, None], candidates.ids)
  others = tf.where(hits, tf.constant(-1e30, wide), tf.cast(others, wide) + to_others)
  logits = tf.concat([(tf.cast(own, wide) + to_own)[:, None], others], 1)
  return fused.CrossEntropy(logits, tf.zeros_like(labels))[0]


def _LogUniform(size: int, classes: int, seed: tf.Tensor) -> tf.Tensor:
  # In two stages, since the 23 bits of one draw would pass over some ids of a large vocabulary.
  coarse, fine = tf.unstack(randomness.Uniform([2, size], seed))
  step = math.log(classes + 1) / _CELLS
  edges = np.exp(step * np.arange(_CELLS)).astype(np.float32)
  points = tf.gather(edges, tf.cast(coarse * _CELLS, tf.int32)) * tf.exp(fine * step)
  return tf.clip_by_value(tf.cast(points, tf.int32) - 1, 0, classes - 1)
