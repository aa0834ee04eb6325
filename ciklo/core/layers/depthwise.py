"""Convolutions over time that keep the channels apart."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import padded_conv
from ciklo.core.layers import quantizable


class DepthwiseConv2DLayer(padded_conv.Learned, quantizable.QuantizableLayer):
  """Gives each channel filters of its own, and pads as SAME."""

  _SUMMED_AXES = 2

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Hints(p, "It only rounds up the length of a stream's state.", time_alignment=None)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.TrackQWeight('w', self._shape, (2, 3))

  @classmethod
  def OutputChannels(cls, p: hyperparams.Params) -> int:
    return int(p.filter_shape[2] * p.filter_shape[3])

  def _EvaluateConvKernel(
    self, theta: NestedMap, conv_input: tf.Tensor, padding_algorithm: Any
  ) -> tf.Tensor:
    x, w = self.ToAqtConv('w', conv_input, self._QTracked('w', self._GetWeight(theta)), (2, 3))
    x = self._WithMargins(x, padding_algorithm)
    both = math.gcd(*self._strides)  # The op has one stride for both axes.
    x = tf.nn.depthwise_conv2d(x, w, [1, both, both, 1], 'VALID', dilations=self._dilations)
    x = self.FromAqtConv('w', x, is_depthwise=True)
    time, width = (stride // both for stride in self._strides)
    return x if time == width else x[:, ::time, ::width]


class CausalDepthwiseConv2DLayer(padded_conv.Causal, DepthwiseConv2DLayer):
  """The same with a filter of width 1 whose outputs see no later time."""
