"""Stochastic depth."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.model import base_layer


class StochasticResidualLayer(base_layer.BaseLayer):
  """A residual sum whose branch training drops for whole rows (Huang et al., 2016)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('residual_weight', 1.0, 'Factor on the branch.')
    p.Define('survival_prob', 1.0, 'Chance that a row keeps its branch, which is divided by this.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    chance = self.check.Number('survival_prob', 0, 1, '(]')
    self.CreateChild('dropout', dropout.DropoutLayer.Params().Set(keep_prob=chance))

  def FProp(self, theta: NestedMap, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Adds the branch `y` to `x`. Both are [rows, ...]."""
    y = tf.convert_to_tensor(y)
    ones = tf.ones_like(y[(slice(None), *[slice(1)] * (y.shape.rank - 1))])
    return x + y * self.dropout.FProp(theta.dropout, self.params.residual_weight * ones)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, x: Any, y: Any) -> NestedMap:
    """Returns the `flops` and `out_shapes` for inputs of these shapes."""
    return NestedMap(flops=6 * x.num_elements(), out_shapes=(x,))
