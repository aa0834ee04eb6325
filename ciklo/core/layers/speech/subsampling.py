"""Strided convolutions that shorten a spectrogram."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.model import base_layer
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import streams


class ConvSubsampler(base_layer.BaseLayer):
  """3x3 convolutions with ReLU, each of which halves the bins, and then a dense layer.

  The last convolutions halve the time as well. A window ends with the last frame of its stride, so
  the layer is causal as it stands: output t sees no frame from `stride * (t + 1)` on. A row of n
  frames gives ceil(n / stride).
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Bins of a frame.')
    p.Define('output_dim', 0, 'Channels out.')
    p.Define('channels', [32, 32], 'Channels of each convolution.')
    p.Define('stride', 4, 'Frames in for each frame out: a power of 2, up to 2 ** len(channels).')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    channels = self.check.Integers('channels')
    self.stride = int(self.check.Choice('stride', [2**i for i in range(len(channels) + 1)]))
    self._strides = [2 if 2**i < self.stride else 1 for i in range(len(channels))]
    bins, depth, convs = self.check.Integer('input_dim'), 1, []
    self._frame_shapes = []
    for size in channels:
      self._frame_shapes.append([bins, depth])
      convs.append(linear.FCLayer.Params().Set(input_dim=9 * depth, output_dim=size))
      bins, depth = -(-bins // 2), size
    self.CreateChildren('conv', convs)
    dense = linear.FCLayer.Params().Set(activation='NONE', axes=(None, 'embed'))
    dense.Set(input_dim=bins * depth, output_dim=self.check.Integer('output_dim'))
    self.CreateChild('proj', dense)

  def FProp(
    self, theta: NestedMap, features: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [batch, time, input_dim] to [batch, ceil(time / stride), output_dim], with paddings."""
    batch, time = shapes.GetShape(features, 2)
    whole = -(-time // self.stride) * self.stride
    features = shapes.PadSequenceDimension(features, whole, 0)
    paddings = shapes.PadSequenceDimension(paddings, whole, 1)
    return self.StreamStep(theta, features, paddings, self.zero_state(batch))[:2]

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    dtype, pairs = (
      base_layer.FPropDtype(self.params),
      zip(self._strides, self._frame_shapes, strict=True),
    )
    return NestedMap(context=[tf.zeros([batch_size, 3 - n, *shape], dtype) for n, shape in pairs])

  def StreamStep(
    self, theta: NestedMap, features: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Is `FProp` on the next chunk, of a multiple of `stride` frames, with the next state."""
    features = shapes.HasShape(features, [-1, -1, self.params.input_dim])
    x, contexts = self._CastToFPropDtype(features)[..., None], []
    for i, stride in enumerate(self._strides):
      x, context = streams.Extend(state0.context[i], padding.ZeroPaddedRows(paddings, x))
      contexts.append(context)
      w = tf.reshape(theta.conv[i].w, [3, 3, x.shape[3], -1])
      x = tf.nn.conv2d(x, w, [stride, 2], [[0, 0], [0, 0], [1, x.shape[2] % 2], [0, 0]])
      x = tf.nn.relu(tf.nn.bias_add(x, theta.conv[i].b))
      paddings = paddings[:, ::stride]
    x = tf.reshape(x, [*shapes.GetShape(x, 2), self.proj.params.input_dim])
    x = padding.ApplyPadding(paddings[..., None], self.proj.FProp(theta.proj, x))
    return x, paddings, NestedMap(context=contexts)
