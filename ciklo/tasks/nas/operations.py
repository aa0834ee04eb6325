"""The candidate operations. Each keeps the shape [batch, height, width, channels]."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import depthwise
from ciklo.core.layers import pooling
from ciklo.core.model import base_layer
from ciklo.tasks.image import resnet
from ciklo.tasks.nas import costs


class Operation(base_layer.BaseLayer):
  """The identity, and the base of all candidates."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('channels', 0, 'Channels in and out. The network fills this in.')
    return p

  def FProp(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(x, [None, None, None, self.params.channels])

  def MultiplyAdds(self, height: int, width: int) -> int:
    """Returns the cost of one image. By default each filter or matrix acts at each position."""
    return height * width * costs.AtOnePosition(self)


class Convolution(Operation):
  """A square convolution with batch norm and ReLU."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('size', 3, 'Height and width of the filter.')
    p.Define('separable', False, 'Whether it filters each channel alone, and then mixes them 1x1.')
    p.Define('residual', False, 'Whether the input is added to the result.')
    p.Define('freeze_bn_stats', False, "Whether training uses and keeps batch norm's statistics.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    size = self.check.Integer('size')
    self.check.Choice('residual', [False, True])
    if self.check.Choice('separable', [False, True]):
      apart = depthwise.DepthwiseConv2DLayer.Params().Set(filter_shape=(size, size, p.channels, 1))
      self.CreateChild('depthwise', apart)
      size = 1
    self.CreateChild('conv', resnet.Conv(size, p.channels, p.channels, 1, p.freeze_bn_stats))

  def FProp(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    p = self.params
    y = self.depthwise.FProp(theta.depthwise, x, None)[0] if p.separable else x
    y, _ = self.conv.FProp(theta.conv, y)
    return self._CastToFPropDtype(x) + y if p.residual else y


class Pooling(Operation):
  """Pooling over 3x3, at every position."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pooling_type', 'MAX', "'MAX' or 'AVG'.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    pool = pooling.PoolingLayer.Params().Set(window_shape=(3, 3), window_stride=(1, 1))
    self.CreateChild('pool', pool.Set(pooling_type=params.pooling_type))

  def FProp(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    return self.pool.FProp(theta.pool, x)


def Defaults() -> dict[str, hyperparams.Params]:
  """Returns the usual candidates, by name."""
  return {
    'identity': Operation.Params(),
    'avg_pool': Pooling.Params().Set(pooling_type='AVG'),
    'max_pool': Pooling.Params().Set(pooling_type='MAX'),
    **{f'conv{size}': Convolution.Params().Set(size=size) for size in (1, 3, 5)},
  }


def Residual() -> dict[str, hyperparams.Params]:
  """Returns candidates that all add to their input, so that one can stand in for another."""
  conv = Convolution.Params().Set(residual=True)
  return {
    'identity': Operation.Params(),
    **{f'conv{size}': conv.Copy().Set(size=size) for size in (1, 3, 5)},
    **{f'sep{size}': conv.Copy().Set(size=size, separable=True) for size in (3, 5)},
  }
