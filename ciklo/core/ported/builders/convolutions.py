"""More layers that map [batch, time, width, channels] and paddings [batch, time] to the same."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import depthwise
from ciklo.core.layers import dropout
from ciklo.core.layers import normalization
from ciklo.core.layers import padded_conv
from ciklo.core.model import base_layer
from ciklo.core.ported.builders import meta
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

_Padded = tuple[tf.Tensor, tf.Tensor | None]


def ComputeConvOutputPadding(
  paddings: tf.Tensor,
  window: int,
  stride: int,
  padding_algorithm: str = 'SAME',
  v2_padding: bool = False,
) -> tf.Tensor:
  """Returns the paddings of a convolution's output, in which a window with any padding is padded.

  Without `v2_padding`, the stride 1 changes nothing, and a last partial stride is filled with
  padding. With it and 'SAME', only the first frame of each stride counts.
  """
  if padding_algorithm not in ('SAME', 'VALID'):
    raise errors.UserError(f"padding_algorithm is {padding_algorithm!r}, not 'SAME' or 'VALID'.")
  if not v2_padding:
    if stride == 1:
      return paddings
    whole = -(-shapes.GetShape(paddings)[1] // stride) * stride
    paddings = shapes.PadSequenceDimension(paddings, whole, 1)
  elif padding_algorithm == 'SAME':
    return paddings[:, ::stride]
  return tf.nn.max_pool1d(paddings[..., None], window, stride, padding_algorithm)[..., 0]


class Conv2DLayerWithPadding(padded_conv.Learned):
  """A convolution of all channels, with no norm or activation."""

  @classmethod
  def OutputChannels(cls, p: hyperparams.Params) -> int:
    return p.filter_shape[3]

  @classmethod
  def OutputShape(cls, params: hyperparams.Params, in_shape: Any) -> list[Any]:
    """Is `OutShape` of a layer with those params."""
    time, width = params.filter_stride
    return padded_conv.ComputeConvOutputShape(in_shape, time, width, cls.OutputChannels(params))

  def _EvaluateConvKernel(
    self, theta: NestedMap, conv_input: tf.Tensor, padding_algorithm: Any
  ) -> tf.Tensor:
    x = self._WithMargins(conv_input, padding_algorithm)
    # Unlike `conv2d`, this has a dilated gradient on a CPU.
    return tf.nn.convolution(x, self._GetWeight(theta), self._strides, dilations=self._dilations)


class CausalConv2DLayerWithPadding(padded_conv.Causal, Conv2DLayerWithPadding):
  """The same with a filter of width 1 whose outputs see no later time."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('use_stride_for_pad', False, "Whether a window ends at its stride's end, not start.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if params.use_stride_for_pad and self._strides[0] > self._shape[0]:
      self.check.Fail('use_stride_for_pad', 'False with a stride that is longer than the filter')

  def _MaybeCausalPadding(self) -> Any:
    margins = super()._MaybeCausalPadding()
    later = self._strides[0] - 1 if self.params.use_stride_for_pad else 0
    margins[1] = [margins[1][0] - later, later]
    return margins


class ChunkwiseDepthwiseConv2DLayer(depthwise.DepthwiseConv2DLayer):
  """Convolves each chunk of a row as if it stood alone."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('chunk_size', None, 'Frames in a chunk; a multiple of the stride.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._chunk = self.check.Integer('chunk_size')
    if self._chunk % self._strides[0]:
      self.check.Fail('chunk_size', f'a multiple of the stride, {self._strides[0]}')

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None) -> _Padded:
    batch, time = shapes.GetShape(shapes.HasRank(inputs, 4), 2)
    chunks, stride = -(-time // self._chunk), self._strides[0]

    def Cut(x: tf.Tensor) -> tf.Tensor:
      x = shapes.PadSequenceDimension(x, chunks * self._chunk, 0)
      return tf.reshape(x, [batch * chunks, self._chunk, *shapes.GetShape(x)[2:]])

    def Joined(y: tf.Tensor) -> tf.Tensor:
      y = tf.reshape(y, [batch, chunks * self._chunk // stride, *shapes.GetShape(y)[2:]])
      return y[:, : -(-time // stride)]

    out, own = super().FProp(theta, Cut(inputs), None if paddings is None else Cut(paddings))
    return Joined(out), None if own is None else Joined(own)


class NormalizedDepthwiseConv2DLayer(depthwise.DepthwiseConv2DLayer):
  """Has filters that are a softmax over time, and that channels share (Wu et al., 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('weight_tiling_factor', 1, 'The input has this many times the channels of the filter.')
    p.Define('temperature', 1.0, 'Divides the weights ahead of the softmax.')
    p.Define('dropconnect_prob', 0.0, 'Chance that training drops a tap.')
    carried.Hints(p, 'All dropout repeats.', deterministic_dropout=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self._shape[1] != 1:
      self.check.Fail('filter_shape', 'of width 1 in a normalised convolution')
    self.check.Number('temperature', ends='(]')
    self.check.Choice('weight_norm', [False])  # The softmax stands in its place.
    self.params.weight_tiling_factor = self.check.Integer('weight_tiling_factor')
    self.CreateChild('dropconnect', dropout.WithChance(self.check, 'dropconnect_prob'))

  @classmethod
  def OutputChannels(cls, p: hyperparams.Params) -> int:
    return super().OutputChannels(p) * p.weight_tiling_factor

  @property
  def input_channels(self) -> int:
    return self._shape[2] * self.params.weight_tiling_factor

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: meta.Shape, paddings: meta.Shape) -> NestedMap:
    time, width = p.filter_stride
    out = meta.Shape(padded_conv.ComputeConvOutputShape(inputs, time, width, cls.OutputChannels(p)))
    return meta.Result(5 * out.size * p.filter_shape[0], [out, paddings and out[:2]])

  def _GetWeight(self, theta: NestedMap) -> tf.Tensor:
    p = self.params
    taps = self.dropconnect.FProp(NestedMap(), tf.nn.softmax(theta.w / p.temperature, 0))
    return tf.tile(taps, [1, 1, p.weight_tiling_factor, 1])


class CausalNormalizedDepthwiseConv2DLayer(padded_conv.Causal, NormalizedDepthwiseConv2DLayer):
  """The same with outputs that see no later time."""


class ConvBatchNormLayer(normalization.BatchNormLayer):
  """Batch norm that takes and returns paddings as the convolutions do."""

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> _Padded:
    wide = None if paddings is None else paddings[:, :, None, None]
    return super().FProp(theta, inputs, wide), paddings


class PaddingLayer(base_layer.BaseLayer):
  """Zeroes the padded frames."""

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> _Padded:
    return padding.ZeroPaddedRows(paddings, inputs), paddings


class GlobalPoolingLayer(base_layer.BaseLayer):
  """Pools all real frames and the width into [batch, 1, 1, channels]. An empty row gives zeros."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pooling_type', 'MAX', "'MAX' or 'AVG'.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('pooling_type', ['MAX', 'AVG'])

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None) -> _Padded:
    x = shapes.HasRank(inputs, 4)
    if self.params.pooling_type == 'AVG':
      total, count = (
        tf.reduce_sum(padding.ZeroPaddedRows(paddings, y), [1, 2], keepdims=True)
        for y in (tf.cast(x, tf.float32), tf.ones_like(x[..., :1], tf.float32))
      )
      pooled = tf.cast(total / tf.maximum(count, 1), x.dtype)
    else:
      if paddings is not None:
        x = padding.ApplyPadding(paddings[:, :, None, None], x, tf.constant(x.dtype.min, x.dtype))
      pooled = tf.reduce_max(x, [1, 2], keepdims=True)
    empty = None if paddings is None else tf.reduce_min(paddings, 1, keepdims=True)
    return padding.ZeroPaddedRows(empty, pooled), empty
