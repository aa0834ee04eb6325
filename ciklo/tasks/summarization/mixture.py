"""The choice between generating a token and copying one (See et al., 2017), in log space."""

from typing import NamedTuple

import tensorflow as tf

from ciklo.core.decoding import interface
from ciklo.core.tensors import shapes

# These keep every id that can be generated or copied at a finite log-probability.
_SUREST_GATE, _LEAST_MASS = 50.0, 1e-20


class Mixture(NamedTuple):
  """A distribution for each of [batch, steps] over the copy ids of `CopyInput`.

  Attributes:
    logits: [batch, steps, generated ids].
    gate: [batch, steps, 1], the logit of generating.
    attention: [batch, steps, source].
    copy_ids: [batch, source].
    paddings: [batch, source].
  """

  logits: tf.Tensor
  gate: tf.Tensor
  attention: tf.Tensor
  copy_ids: tf.Tensor
  paddings: tf.Tensor

  def Of(self, labels: tf.Tensor) -> tf.Tensor:
    """Maps ids [batch, steps] to their log-probabilities."""
    classes = self.logits.shape[-1]
    known = tf.minimum(labels, classes - 1)
    own = -tf.nn.sparse_softmax_cross_entropy_with_logits(known, self.logits)
    matches = Matches(labels, self.copy_ids, self.paddings)
    mass = tf.reduce_sum(matches * tf.cast(self.attention, tf.float32), -1, keepdims=True)
    present = tf.reduce_any(matches > 0, -1, keepdims=True)
    return self._Mix(own[..., None], (labels < classes)[..., None], mass, present)[..., 0]

  def All(self) -> tf.Tensor:
    """Returns the log-probabilities [batch, steps, generated ids + source]."""
    classes, (batch, steps, length) = self.logits.shape[-1], shapes.GetShape(self.attention)
    own = tf.nn.log_softmax(self.logits)
    matches = Matches(self.copy_ids, self.copy_ids, self.paddings)
    mass = tf.matmul(tf.cast(self.attention, tf.float32), matches, transpose_b=True)
    # Only the source's ids need the sum. Equal ones write equal values.
    ids = tf.broadcast_to(self.copy_ids[:, None], [batch, steps, length])
    theirs = tf.gather(own, tf.minimum(ids, classes - 1), batch_dims=2)
    mixed = self._Mix(theirs, ids < classes, mass, tf.reduce_any(matches > 0, -1)[:, None])
    margins = [[0, 0], [0, 0], [0, length]]
    rest = tf.pad(own + self._LogGate(1), margins, constant_values=interface.IMPOSSIBLE)
    places = tf.reshape(tf.range(batch * steps) * (classes + length), [batch, steps, 1]) + ids
    flat = tf.tensor_scatter_nd_update(tf.reshape(rest, [-1]), places[..., None], mixed)
    return tf.reshape(flat, [batch, steps, classes + length])

  def _Mix(
    self, own: tf.Tensor, known: tf.Tensor, mass: tf.Tensor, present: tf.Tensor
  ) -> tf.Tensor:
    generated = tf.where(known, own + self._LogGate(1), interface.IMPOSSIBLE)
    copied = tf.math.log(tf.maximum(mass, _LEAST_MASS)) + self._LogGate(-1)
    return tf.reduce_logsumexp([generated, tf.where(present, copied, interface.IMPOSSIBLE)], 0)

  def _LogGate(self, sign: int) -> tf.Tensor:
    gate = tf.clip_by_value(tf.cast(self.gate, tf.float32), -_SUREST_GATE, _SUREST_GATE)
    return tf.math.log_sigmoid(sign * gate)


def Matches(ids: tf.Tensor, copy_ids: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
  """Returns [batch, steps, source], which is 1 where the source has the id of that step."""
  return tf.cast(tf.equal(ids[..., None], copy_ids[:, None]), tf.float32) * (1 - paddings[:, None])


def CoverageLoss(attention: tf.Tensor) -> tf.Tensor:
  """Maps [batch, steps, source] to [batch, steps]: the weight on what has already had as much."""
  attention = tf.cast(attention, tf.float32)
  return tf.reduce_sum(tf.minimum(attention, tf.cumsum(attention, 1, exclusive=True)), -1)
