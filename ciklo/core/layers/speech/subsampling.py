"""Strided convolutions that shorten a spectrogram."""

import itertools
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import conv
from ciklo.core.layers import linear
from ciklo.core.model import base_layer
from ciklo.core.tensors import checks
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import streams


class ConvSubsampler(base_layer.BaseLayer):
  """3x3 convolutions with ReLU, each of which halves the bins, and then a dense layer.

  The first log2(stride) halve the time as well. A window ends with the last frame of its stride, so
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
    channels, bins = self.check.Integers('channels'), self.check.Integer('input_dim')
    self.stride = int(self.check.Choice('stride', [2**i for i in range(len(channels) + 1)]))
    strides = [2 if 2**i < self.stride else 1 for i in range(len(channels))]
    # The input alone is widened, so that the far larger tensors after it are never copied.
    self._context = sum((3 - n) * math.prod(strides[:i]) for i, n in enumerate(strides))
    step = 2 ** len(channels)
    bins_out = -(-bins // step)
    extra = (bins_out + 1) * step - 1 - bins
    self._margins = [extra // 2, extra - extra // 2]
    plain = conv.Conv2DLayer.Params().Set(batch_norm=False, bias=True, padding_algorithm='VALID')
    convs = [
      plain.Copy().Set(filter_shape=(3, 3, *depths), filter_stride=(stride, 2))
      for depths, stride in zip(itertools.pairwise([1, *channels]), strides, strict=True)
    ]
    self.CreateChildren('conv', convs)
    dense = linear.FCLayer.Params().Set(activation='NONE', axes=(None, 'embed'))
    dense.Set(input_dim=bins_out * [1, *channels][-1], output_dim=self.check.Integer('output_dim'))
    self.CreateChild('proj', dense)

  def FProp(
    self, theta: NestedMap, features: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [batch, time, input_dim] to [batch, ceil(time / stride), output_dim], with paddings."""
    batch, time = shapes.GetShape(features, 2)
    whole = -(-time // self.stride) * self.stride
    features = shapes.PadSequenceDimension(features, whole, 0)
    paddings = shapes.PadSequenceDimension(paddings, whole, 1)
    return self._Subsample(theta, features, paddings, self.zero_state(batch))[:2]

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    shape = [batch_size, self._context, int(self.params.input_dim)]
    return NestedMap(context=tf.zeros(shape, base_layer.FPropDtype(self.params)))

  def StreamStep(
    self, theta: NestedMap, features: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Is `FProp` on the next chunk, of a multiple of `stride` frames, with the next state."""
    time = shapes.GetShape(features)[1]
    rule = f'{self.path} takes chunks of a multiple of {self.stride} frames'
    if tf.is_tensor(time):
      whole = checks.Check(time % self.stride == 0, checks.Mistake(f'{rule}; pad the last one.'))
      features = checks.with_dependencies([whole], features)
    elif time % self.stride or not time:
      raise errors.UserError(f'{rule}, not of {time}; pad the last one.')
    return self._Subsample(theta, features, paddings, state0)

  def _Subsample(
    self, theta: NestedMap, features: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    x = self._CastToFPropDtype(shapes.HasShape(features, [-1, -1, self.params.input_dim]))
    x, context = streams.Extend(state0.context, padding.ApplyPadding(paddings[..., None], x))
    x = tf.expand_dims(tf.pad(x, [[0, 0], [0, 0], self._margins]), 3)
    for layer, own in zip(self.conv, theta.conv, strict=True):
      x, _ = layer.FProp(own, x)
    x = tf.reshape(x, [*shapes.GetShape(x, 2), self.proj.params.input_dim])
    paddings = paddings[:, :: self.stride]
    x = padding.ApplyPadding(paddings[..., None], self.proj.FProp(theta.proj, x))
    return x, paddings, NestedMap(context=context)
