"""Dropout."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.model import base_layer
from ciklo.core.model import by_hand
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
    if not tf.is_tensor(params.keep_prob):
      self.check.Number('keep_prob', 0, 1, '(]')
    if params.noise_shape is not None and params.noise_shape_broadcast_dims is not None:
      self.check.Fail('noise_shape', 'None when noise_shape_broadcast_dims is set')

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> None:
    """Returns None: there are as many as come in."""

  FPropMeta: Any = classmethod(by_hand.OfTenOperations)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Returns a tensor of the shape of `inputs`."""
    p = self.params
    keeps_all = not tf.is_tensor(p.keep_prob) and p.keep_prob == 1
    if keeps_all or (self.do_eval and not p.dropout_at_eval):
      return inputs
    inputs, shape = tf.convert_to_tensor(inputs), p.noise_shape
    if p.noise_shape_broadcast_dims:
      shape = shapes.GetShape(inputs)
      for axis in p.noise_shape_broadcast_dims:
        if not -len(shape) <= axis < len(shape):
          self.check.Fail('noise_shape_broadcast_dims', f'axes of an input of rank {len(shape)}')
        shape[axis] = 1
    return self._Dropout(theta, inputs, shape)

  def _Dropout(self, theta: NestedMap, inputs: tf.Tensor, noise_shape: Any) -> tf.Tensor:
    p, shape = self.params, noise_shape or shapes.GetShape(inputs)
    if p.coarse and (level := _In256ths(p.keep_prob)) and len(shape) > 1:
      kept, share = randomness.BytesByRow(shape, self.NextSeed) < level, level / 256
    else:
      # Drawn in float32: 16 bits cannot hold keep_prob closely enough.
      kept, share = randomness.UniformByRow(shape, self.NextSeed) < p.keep_prob, p.keep_prob
    return inputs * tf.cast(tf.cast(kept, tf.float32) / share, inputs.dtype)


def _In256ths(chance: Any) -> int | None:
  """Returns the nearest such fraction, if it is near enough."""
  if tf.is_tensor(chance):
    return None
  level = round(256 * chance)
  return level if abs(level / 256 - chance) <= 0.05 * min(chance, 1 - chance) else None


def WithChance(
  check: validation.Validator, field: str, template: hyperparams.Params | None = None
) -> hyperparams.Params:
  """Returns the params of a dropout whose chance to drop a value is in another layer's `field`."""
  p = (template or DropoutLayer.Params()).Copy()
  return p.Set(keep_prob=p.keep_prob * (1 - check.Number(field, 0, 1, '[)')))
