"""Dropout."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.tensors import shapes


class DropoutLayer(base_layer.BaseLayer):
  """Zeroes values at random in training, and scales up the rest (Srivastava et al., 2014)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('keep_prob', 1.0, 'Chance that a value stays.')
    p.Define('noise_shape', None, "Shape of the mask, if not the input's.")
    p.Define('noise_shape_broadcast_dims', None, 'Axes along which the mask repeats.')
    p.Define('dropout_at_eval', False, 'Whether to drop values in evaluation too.')
    p.Define(
      'coarse',
      False,
      'Whether to draw 8 bits for a value, not 32, which is faster. keep_prob is then rounded to '
      '256ths, unless that would change it or the chance of a drop by over 5%.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('keep_prob', 0, 1, '(]')
    if params.noise_shape is not None and params.noise_shape_broadcast_dims is not None:
      self.check.Fail('noise_shape', 'None when noise_shape_broadcast_dims is set')

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Returns a tensor of the shape of `inputs`."""
    p = self.params
    if p.keep_prob == 1 or (self.do_eval and not p.dropout_at_eval):
      return inputs
    inputs = tf.convert_to_tensor(inputs)
    shape = p.noise_shape or shapes.GetShape(inputs)
    for axis in p.noise_shape_broadcast_dims or []:
      shape[axis] = 1
    level = round(256 * p.keep_prob)
    close = abs(level / 256 - p.keep_prob) <= 0.05 * min(p.keep_prob, 1 - p.keep_prob)
    if p.coarse and close and len(shape) > 1:
      kept, share = randomness.BytesByRow(shape, self.NextSeed) < level, level / 256
    else:
      # Drawn in float32: 16 bits cannot hold keep_prob closely enough.
      kept, share = randomness.UniformByRow(shape, self.NextSeed) < p.keep_prob, p.keep_prob
    return inputs * tf.cast(tf.cast(kept, tf.float32) / share, inputs.dtype)


def WithChance(
  check: validation.Validator, field: str, template: hyperparams.Params | None = None
) -> hyperparams.Params:
  """Returns the params of a dropout whose chance to drop a value is in another layer's `field`."""
  p = (template or DropoutLayer.Params()).Copy()
  return p.Set(keep_prob=p.keep_prob * (1 - check.Number(field, 0, 1, '[)')))
