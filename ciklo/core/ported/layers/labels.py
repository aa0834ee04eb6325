"""Layers that blur labels, or hide tokens for a model to guess."""

from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.state import step_context
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class UniformLabelSmoother(base_layer.BaseLayer):
  """Spreads a share of each label evenly over the other classes (Szegedy et al., 2016)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_classes', 0, 'Number of classes.')
    p.Define('uncertainty', 0.1, 'The share.')
    p.Define('uncertainty_larger', 0.1, 'The share after the token token_id_uncertainty_larger.')
    p.Define('token_id_uncertainty_larger', None, 'That id, if any.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('num_classes')
    self.check.Number('uncertainty', 0, 1, '[)')
    self.check.Number('uncertainty_larger', 0, 1)
    self.check.Integer('token_id_uncertainty_larger', minimum=0, optional=True)

  def FProp(
    self, theta: NestedMap, target_paddings: Any, target_labels: tf.Tensor, target_ids: Any
  ) -> tf.Tensor:
    """Maps labels [batch, time] to float32 [batch, time, num_classes]."""
    p = self.params
    out = Smoothed(target_labels, p.num_classes, p.uncertainty)
    if p.token_id_uncertainty_larger is None:
      return out
    if target_ids is None:
      self.check.Fail('token_id_uncertainty_larger', 'None if FProp gets no target_ids')
    follows = tf.equal(target_ids, p.token_id_uncertainty_larger)[..., None]
    return tf.where(follows, Smoothed(target_labels, p.num_classes, p.uncertainty_larger), out)


def Smoothed(ids: Any, classes: int, share: float) -> tf.Tensor:
  """Returns float32 one-hot vectors, of which `share` has gone to the other classes."""
  return tf.one_hot(tf.cast(ids, tf.int32), classes, 1.0 - share, share / max(classes - 1, 1))


class LocalizedLabelSmoother(base_layer.BaseLayer):
  """Mixes each label with those near it in time (Chorowski and Jaitly, 2017).

  A row's last label, which ends it, lends nothing to its neighbours.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_classes', 0, 'Number of classes.')
    p.Define('offsets', [], 'Where the neighbours are; below 0 is earlier.')
    p.Define('weights', [], "The weight of each, beside the label's own of 1.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('num_classes')
    self.check.Numbers('weights', len(params.offsets))

  def FProp(
    self, theta: NestedMap, target_paddings: tf.Tensor, target_labels: tf.Tensor, target_ids: Any
  ) -> tf.Tensor:
    """Maps paddings and labels [batch, time] to [batch, time, num_classes]."""
    p, time = self.params, shapes.GetShape(target_labels)[1]
    total = tf.one_hot(target_labels, p.num_classes, dtype=base_layer.FPropDtype(p))
    reach = max([0, *map(abs, p.offsets)])
    lent = total[:, :-1] * tf.cast(1 - target_paddings[:, 1:, None], total.dtype)
    lent = tf.pad(lent, [[0, 0], [reach, reach + 1], [0, 0]])
    for offset, weight in zip(p.offsets, p.weights, strict=True):
      total += weight * lent[:, reach + offset : reach + offset + time]
    return total / tf.reduce_sum(total, -1, keepdims=True)


class MaskedLmDataAugmenter(base_layer.BaseLayer):
  """Picks tokens to predict, and masks, replaces or keeps each (Devlin et al., 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, 'Number of ids.')
    p.Define('mask_prob', 0.12, 'Chance that a token is picked and masked.')
    p.Define('random_prob', 0.015, 'Chance that it is picked and replaced by any id.')
    p.Define('same_prob', 0.015, 'Chance that it is picked and kept.')
    p.Define('mask_token_id', -1, 'The id of the mask.')
    p.Define('random_avoid_ids', [], 'Ids that never replace a token.')
    p.Define('mlm_duration', 0, 'If above 0, the chances fall to 0 over this many steps.')
    p.Define('min_replace_prob_ratio', 0, 'The share of them at which that fall stops.')
    return p

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: Any = None
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps ids and paddings of one shape to new ids, and floats that are 1 at the picked ones."""
    p, inputs = self.params, tf.convert_to_tensor(inputs)
    # Checked only here, since models make this layer whether or not they use it.
    ends = np.cumsum([self.check.Number(f'{x}_prob', 0, 1) for x in ('mask', 'random', 'same')])
    if not 0 < ends[-1] < 1:
      self.check.Fail('mask_prob', 'such that the three chances add up to a number in (0, 1)')
    mask = tf.cast(self.check.Integer('mask_token_id', minimum=0), inputs.dtype)
    allowed = np.setdiff1d(np.arange(self.check.Integer('vocab_size')), p.random_avoid_ids)
    if not allowed.size:
      self.check.Fail('random_avoid_ids', 'less than the whole vocabulary')

    draws = randomness.Uniform([3, *shapes.GetShape(inputs)], self.NextSeed())
    high, low = tf.unstack(tf.cast(draws[1:] * 2**15, tf.int32))
    others = tf.gather(tf.constant(allowed, inputs.dtype), (high * 2**15 + low) % allowed.size)
    lots = draws[0] if paddings is None else padding.ApplyPadding(paddings, draws[0], 1.0)
    masked, replaced, picked = (lots < float(end) * self._Share() for end in ends)
    out = tf.where(masked, mask, tf.where(replaced, others, inputs))
    return out, tf.cast(picked, base_layer.FPropDtype(p))

  def _Share(self) -> Any:
    if not (steps := self.check.Number('mlm_duration')):
      return 1.0
    left = 1 - tf.cast(step_context.GetGlobalStep(), tf.float32) / steps
    return tf.maximum(left, self.check.Number('min_replace_prob_ratio', 0, 1))
