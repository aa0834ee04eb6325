"""Further kinds of two-dimensional convolution."""

from collections.abc import Sequence
import math
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import conv
from ciklo.core.layers import quantizable
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

_BLURS = {'R2': [1, 1], 'T3': [1, 2, 1], 'B5': [1, 4, 6, 4, 1]}
_OF_BOTH_STAGES = (
  'filter_stride dilation_rate causal_convolution weight_norm batch_norm bn_decay freeze_bn_stats '
  'partial_strides padding_algorithm'
)


class ConvNN2DLayer(conv.Conv2DLayer):
  """The same as its base. In Lingvo the two call different ops."""


class DepthwiseConv2DLayer(conv.BaseConv2DLayer):
  """Gives each channel filters of its own; the last of `filter_shape` is their number."""

  @property
  def filter_output_shape(self) -> list[int]:
    return list(self.params.filter_shape[2:])

  @classmethod
  def OutputShape(cls, params: hyperparams.Params, in_shape: Any) -> list[Any]:
    return [*super().OutputShape(params, in_shape)[:3], math.prod(params.filter_shape[2:])]

  def _EvaluateConvKernel(
    self,
    inputs: tf.Tensor,
    filter_w: tf.Tensor,
    strides: Sequence[int],
    dilation_rate: Sequence[int],
    padding_algorithm: str,
    data_format: str,
  ) -> tf.Tensor:
    steps = [1, *strides, 1]
    return tf.nn.depthwise_conv2d(inputs, filter_w, steps, padding_algorithm, None, dilation_rate)


class SeparableConv2DLayer(conv.Conv2DLayer):
  """A depthwise convolution, then one of size 1 (Chollet, 2017). `self.params` is the second's."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('depth_multiplier', 1, 'Filters for each channel in the first.')
    first = DepthwiseConv2DLayer.Params().Set(activation='NONE')
    p.Define('depthwise_tpl', first, 'Template of the first.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    *window, channels_in, channels_out = params.filter_shape
    second = params.MutableCopy().Set(filter_stride=(1, 1), dilation_rate=(1, 1))
    second.filter_shape = 1, 1, channels_in * params.depth_multiplier, channels_out
    super().__init__(second)
    first = params.depthwise_tpl.Copy().Set(**{x: params.Get(x) for x in _OF_BOTH_STAGES.split()})
    first.filter_shape = *window, channels_in, params.depth_multiplier
    first.qdomain.default = params.qdomain.default or first.qdomain.default
    self.CreateChild('depthwise_conv', first)

  def OutShape(self, in_shape: Any) -> Any:
    return super().OutShape(self.depthwise_conv.OutShape(in_shape))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any = None) -> tuple[Any, Any]:
    return super().FProp(theta, *self.depthwise_conv.FProp(theta.depthwise_conv, inputs, paddings))


class ConvSetLayer(quantizable.QuantizableLayer):
  """Joins the channels of convolutions of several sizes."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cnn_tpl', conv.Conv2DLayer.Params().Set(filter_stride=(1, 1)), 'Their template.')
    p.Define('filter_shapes', [(0, 0, 0, 0)], 'The filter_shape of each.')
    carried.Quantisation(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    by_name = {f'{shape[0]}_{shape[1]}': shape for shape in p.filter_shapes}
    if len(by_name) < len(p.filter_shapes) or len({x[2] for x in p.filter_shapes}) != 1:
      self.check.Fail('filter_shapes', 'of different windows and of equal channels in')
    convs = [p.cnn_tpl.Copy().Set(name=name, filter_shape=x) for name, x in by_name.items()]
    self.CreateChildren('conv_set', convs)
    self.TrackQActs('activation')

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any) -> tuple[tf.Tensor, Any]:
    """Takes and returns what a `Conv2DLayer` does."""
    found = [x.FProp(theta.conv_set[i], inputs, paddings) for i, x in enumerate(self.conv_set)]
    return tf.concat([out for out, _ in found], -1), found[0][1]


class _Filter(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('filter_shape', (0, 0, 0, 0), 'Height, width and two numbers of channels.')
    p.Define('filter_stride', (0, 0), 'Step along the height and the width.')
    return p

  def _CreateLayerVariables(self) -> None:
    p, shape = self.params, self.check.Integers('filter_shape', 4)
    self.check.Integers('filter_stride', 2)
    self.CreateVariable('w', weight_init.WeightParams(shape, p.params_init, p.dtype))


class DeconvLayer(_Filter):
  """A transposed convolution. `filter_shape` has the channels out ahead of those in."""

  def OutShape(self, in_shape: Any) -> tf.Tensor:
    """Returns the shape of the output for an input of `in_shape`."""
    p = self.params
    sizes = [in_shape[i + 1] * stride for i, stride in enumerate(p.filter_stride)]
    return tf.stack([in_shape[0], *sizes, p.filter_shape[2]])

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [batch, height, width, channels] to images that are larger by the strides."""
    p = self.params
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [-1, -1, -1, p.filter_shape[3]]))
    return tf.nn.conv2d_transpose(x, theta.w, self.OutShape(shapes.GetShape(x)), p.filter_stride)


class Conv2DLayerNoPadding(_Filter):
  """A bare convolution of images. `filter_shape` has the channels in ahead of those out."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dilations', (1, 1), "Distance between the filter's taps.")
    p.Define('padding', 'SAME', "'SAME', or 'VALID' for whole windows only.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integers('dilations', 2)
    self.check.Choice('padding', ['SAME', 'VALID'])

  def FProp(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    """Convolves [batch, height, width, channels]."""
    p = self.params
    # Only the first has a dilated gradient on a CPU, and only the second dilates with strides.
    op = tf.nn.convolution if max(p.filter_stride) == 1 else tf.nn.conv2d
    x = self._CastToFPropDtype(x)
    return op(x, theta.w, list(p.filter_stride), p.padding, dilations=list(p.dilations))

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: Any) -> NestedMap:
    """Returns the cost and the shapes out."""
    out = _ShapeOut(inputs, p.filter_shape, p.filter_stride, p.padding)
    flops = 2 * math.prod([*out[:3], *p.filter_shape])
    return NestedMap(flops=flops, out_shapes=(type(inputs)(out),))


def _ShapeOut(inputs: Any, filter_shape: Any, stride: Any, edges: str) -> list[Any]:
  whole = [filter_shape[0], filter_shape[1]] if edges == 'VALID' else [1, 1]
  return conv.StridedShape(inputs, stride, whole, filter_shape[3])


def Conv2DFlops(inputs: Any, filter_shape: Any, stride: Any, padding: str) -> tf.Tensor:
  """Returns as an int64 the operations of a convolution of images of the shape `inputs`."""
  sizes = [
    *_ShapeOut(inputs, filter_shape, stride, padding)[:3],
    *(filter_shape[i] for i in range(4)),
  ]
  return 2 * tf.reduce_prod([tf.cast(size, tf.int64) for size in sizes])


class BlurPoolLayer(base_layer.BaseLayer):
  """Blurs, then keeps every other position (Zhang, 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('blur_filter', 'B5', "'R2', 'T3' or 'B5': binomial weights over 2, 3 or 5 positions.")
    p.Define('subsample_type', '1D', "'1D' for the time alone, or '2D' for the width too.")
    p.Define('input_channels', None, 'Number of channels.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    taps = _BLURS[self.check.Choice('blur_filter', _BLURS)]
    self._across = self.check.Choice('subsample_type', ['1D', '2D']) == '2D'
    window = np.outer(taps, taps if self._across else [1])[..., None, None]
    self._filter = np.repeat(window / window.sum(), self.check.Integer('input_channels'), 2)
    # Its variable is never read, but is in Lingvo's checkpoints.
    blur = DepthwiseConv2DLayer.Params().Set(activation='NONE', batch_norm=False)
    self.CreateChild('blur_conv', blur.Set(filter_shape=self._filter.shape, filter_stride=(1, 1)))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any = None) -> Any:
    """Pools [batch, time, width, channels]. Given `paddings` [batch, time], returns its own too."""
    fixed = NestedMap(w=self._CastToFPropDtype(self._filter))
    out = self.blur_conv.FProp(fixed, inputs, paddings)[0][:, ::2, :: 1 + self._across]
    if paddings is None:
      return out
    paddings = padding.StridePaddings(tf.convert_to_tensor(paddings), 2)
    return padding.ZeroPaddedRows(paddings, out), paddings
