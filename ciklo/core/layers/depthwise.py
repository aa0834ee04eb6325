"""Convolutions over time that keep the channels apart."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import streams

_ZEROS = weight_init.WeightInit.Constant(0.0)


class DepthwiseConv2DLayer(base_layer.BaseLayer):
  """Gives each channel filters of its own, and pads as SAME."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('filter_shape', (0, 0, 0, 0), '(time, width, channels in, filters for each of them).')
    p.Define('filter_stride', (1, 1), 'Not implemented; it has to stay (1, 1).')
    p.Define('dilation_rate', (1, 1), "Distance between the filter's taps.")
    p.Define(
      'weight_norm', False, "Whether to learn each filter's length apart from its direction."
    )
    p.Define('bias', False, 'Whether to add a bias.')
    p.Define('bias_init', _ZEROS.Copy(), 'Initialiser of the bias.')
    p.Define('partial_conv', False, 'Not implemented; it has to stay False.')
    p.Define('v2_padding', False, 'A hint without effect: it concerns strides.')
    p.Define('time_alignment', None, "A hint without effect: a multiple for the state's length.")
    p.Define('qdomain', hyperparams.Params(), 'Quantisation.')
    p.qdomain.Define('default', None, 'Not implemented; it has to stay None.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._shape = self.check.Integers('filter_shape', 4)
    self._dilations = self.check.Integers('dilation_rate', 2)
    self.check.Choice('filter_stride', [(1, 1), [1, 1]])
    self.check.Choice('partial_conv', [False])
    self.check.Choice('qdomain.default', [None])
    self._reach = [(n - 1) * d for n, d in zip(self._shape, self._dilations, strict=False)]

  def _CreateLayerVariables(self) -> None:
    p, axes = self.params, [None, None, 'channels', None]
    self.CreateVariable('w', self._WeightParams(self._shape, p.params_init, axes, range(4), 4))
    if p.weight_norm:
      self.CreateVariable('g', self._WeightParams(self._shape[2:], _ZEROS, axes[2:], [2, 3], 4))
    if p.bias:
      shape = [self._shape[2] * self._shape[3]]
      self.CreateVariable('b', self._WeightParams(shape, p.bias_init, ['channels'], [2], 4))

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None
  ) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Maps [batch, time, width, channels] and paddings [batch, time] to the output and those."""
    return self._Convolve(theta, self._Clean(inputs, paddings), self._TimeMargins()), paddings

  def _TimeMargins(self) -> list[int]:
    return _Halves(self._reach[0])

  def _Clean(self, inputs: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [-1, -1, -1, self._shape[2]]))
    return padding.ZeroPaddedRows(paddings, x)

  def _Convolve(self, theta: NestedMap, x: tf.Tensor, time_margins: list[int]) -> tf.Tensor:
    p = self.params
    w = tf.math.l2_normalize(theta.w, [0, 1]) * (1 + theta.g) if p.weight_norm else theta.w
    x = tf.pad(x, [[0, 0], time_margins, _Halves(self._reach[1]), [0, 0]])
    x = tf.nn.depthwise_conv2d(x, w, [1] * 4, 'VALID', dilations=self._dilations)
    x = tf.nn.bias_add(x, theta.b) if p.bias else x
    return self._Shard(x, ['batch', ..., 'channels'], p.activation_split_dims_mapping)


class CausalDepthwiseConv2DLayer(DepthwiseConv2DLayer):
  """The same with a filter of width 1 whose outputs see no later time."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self._shape[1] != 1:
      self.check.Fail('filter_shape', 'of width 1 in a causal convolution')

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    shape = [batch_size, self._reach[0], 1, self._shape[2]]
    return NestedMap(context=tf.zeros(shape, base_layer.FPropDtype(self.params)))

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor | None, NestedMap]:
    """Is `FProp` on the next chunk [batch, time, 1, channels], with the next state."""
    x, context = streams.Extend(state0.context, self._Clean(inputs, paddings))
    return self._Convolve(theta, x, [0, 0]), paddings, NestedMap(context=context)

  def _TimeMargins(self) -> list[int]:
    return [self._reach[0], 0]


def _Halves(total: int) -> list[int]:
  return [total // 2, total - total // 2]
