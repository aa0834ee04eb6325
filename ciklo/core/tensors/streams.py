"""The memory of a layer that takes a sequence chunk by chunk."""

import tensorflow as tf

from ciklo.core.tensors import shapes


def Extend(past: tf.Tensor, chunk: tf.Tensor, axis: int = 1) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the two joined along `axis`, and the end of that in the shape of `past`."""
  joined = tf.concat([past, chunk], axis)
  latest = joined[(slice(None),) * axis + (slice(shapes.GetShape(chunk)[axis], None),)]
  return joined, tf.ensure_shape(latest, past.shape)
