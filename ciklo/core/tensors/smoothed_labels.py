"""Scores distributions that were made from labels by `tf.one_hot`, without ever making them."""

from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.tensors import fused


class Labels(NamedTuple):
  """Distributions with `share` spread over all classes, and the rest on the class of `ids`.

  Attributes:
    ids: int32, with the axes of the distributions but for the last; or flat, if not `shaped`.
    share: from 0 to 1.
    shaped: whether `ids` still has those axes.
  """

  ids: tf.Tensor
  share: float
  shaped: bool = True

  def CrossEntropy(self, logits: tf.Tensor) -> tf.Tensor:
    """Maps [rows, classes] to [rows]. An id out of range has only the spread part."""
    ids = tf.reshape(self.ids, [-1])
    safe = tf.clip_by_value(ids, 0, logits.shape[1] - 1)
    plain, smoothed = fused.CrossEntropy(logits, safe, self.share)
    return tf.where(tf.equal(safe, ids), smoothed, smoothed - (1 - self.share) * plain)


def Find(probabilities: Any, classes: int) -> Labels | None:
  """Returns the labels of [..., classes], if a graph has only moved the rows of a `tf.one_hot`."""
  if not tf.is_symbolic_tensor(probabilities) or probabilities.shape[-1:] != [classes]:
    return None
  op, inputs = probabilities.op, probabilities.op.inputs
  if op.type == 'OneHot' and op.get_attr('axis') == -1:
    on, off = map(tf.get_static_value, inputs[2:])
    if on is None or off is None or abs(float(on) + float(off) * (classes - 1) - 1) > 1e-6:
      return None
    return Labels(tf.cast(inputs[0], tf.int32), float(off) * classes)
  if op.type not in ('Reshape', 'Transpose') or op.control_inputs:
    return None
  if (found := Find(inputs[0], classes)) is None or op.type == 'Reshape':
    return found and found._replace(shaped=False)
  order = tf.get_static_value(inputs[1])
  if order is None or order[-1] != len(order) - 1 or not found.shaped:
    return None
  return found._replace(ids=tf.transpose(found.ids, order[:-1]))
