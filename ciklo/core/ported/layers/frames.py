"""Layers that gather the frames of a sequence. They have no weights and take no `theta`."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class StackingOverTime(base_layer.BaseLayer):
  """Joins each frame with its neighbours, and keeps every `stride`th."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('left_context', 0, 'Number of earlier frames.')
    p.Define('right_context', 0, 'Number of later frames.')
    p.Define('stride', 1, 'Step between the frames that are kept.')
    p.Define('pad_with_left_frame', False, 'Whether the first frame, not 0, stands for any before.')
    p.Define('pad_with_right_frame', False, 'The same for the last one of the tensor.')
    p.Define(
      'padding_reduce_option',
      'reduce_min',
      "A stack is padded if all of its frames are, or with 'reduce_max' if any is.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('left_context', minimum=0)
    self.check.Integer('right_context', minimum=0)
    self.check.Integer('stride')
    self.check.Choice('padding_reduce_option', ['reduce_min', 'reduce_max'])

  @classmethod
  def WindowSize(cls, p: hyperparams.Params) -> int:
    """Returns the number of frames in a stack."""
    return p.left_context + 1 + p.right_context

  @property
  def window_size(self) -> int:
    """The same for this layer."""
    return self.WindowSize(self.params)

  def FProp(self, inputs: tf.Tensor, paddings: Any = None) -> tuple[tf.Tensor, Any]:
    """Maps [batch, time, dim] and paddings [batch, time, 1] or None to the stacks and theirs."""
    inputs = shapes.HasRank(inputs, 3)
    if paddings is not None:
      paddings = shapes.HasShape(paddings, [*shapes.GetShape(inputs, 2), 1])
      join = getattr(tf, self.params.padding_reduce_option)
      stacks = self._Stacks(tf.cast(paddings, tf.float32), 1)
      paddings = tf.cast(join(stacks, 2, keepdims=True), paddings.dtype)
    return self._Stacks(inputs, 0), paddings

  def Unstack(self, stacked: tf.Tensor) -> tf.Tensor:
    """Returns the frames [batch, time, dim] that `FProp` was given, up to the last stack's end."""
    p = self.params
    if p.stride > self.window_size:
      self.check.Fail('stride', f'at most the window, {self.window_size}, to invert the stacking')
    batch, count, width = shapes.GetShape(stacked)
    frames = tf.reshape(stacked, [batch, count * self.window_size, width // self.window_size])
    times = tf.range((count - 1) * p.stride + p.right_context + 1)
    stacks = tf.minimum(times // p.stride, count - 1)
    stacks += tf.cast(times - stacks * p.stride > p.right_context, tf.int32)
    places = stacks * self.window_size + times - stacks * p.stride + p.left_context
    return tf.gather(frames, places, axis=1)

  def _Stacks(self, x: tf.Tensor, filler: int) -> tf.Tensor:
    p, time = self.params, shapes.GetShape(x)[1]
    first, last = (
      edge if repeats else tf.fill(tf.shape(edge), tf.cast(filler, x.dtype))
      for edge, repeats in ((x[:, :1], p.pad_with_left_frame), (x[:, -1:], p.pad_with_right_frame))
    )
    wide = tf.concat([first] * p.left_context + [x] + [last] * p.right_context, 1)
    return tf.concat([wide[:, i : i + time : p.stride] for i in range(self.window_size)], 2)


def _Root(variance: tf.Tensor) -> tf.Tensor:
  """Is `tf.sqrt`, with the gradient 0 where that has none."""
  positive = variance > 0
  return tf.where(positive, tf.sqrt(tf.where(positive, variance, 1)), 0)


class _Statistics(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('has_stddev', True, "Whether the deviations' channels follow those of the means.")
    p.Define('input_data_format', 'BTC', "'BTC' if inputs start with the batch, or else 'TBC'.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('input_data_format', ['BTC', 'TBC'])

  def _ByRow(self, inputs: tf.Tensor, paddings: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns [batch, time, dim], and weights [batch, time]. Both are 0 at padded frames."""
    x = shapes.HasRank(inputs, 3)
    weights = tf.ones_like(x[..., 0]) if paddings is None else 1 - tf.cast(paddings, x.dtype)
    if self.params.input_data_format == 'TBC':
      x, weights = tf.transpose(x, [1, 0, 2]), tf.transpose(weights)
    return padding.ApplyPadding(weights[..., None] <= 0, x), weights

  def _Pooled(self, x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Maps [batch, time, dim] and weights [batch, n, time] to [batch, n, dim or 2 * dim]."""
    shares = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, -1, keepdims=True))
    mean = tf.matmul(shares, x)
    if not self.params.has_stddev:
      return mean
    squares = tf.square(x[:, None] - mean[:, :, None])
    return tf.concat([mean, _Root(tf.reduce_sum(shares[..., None] * squares, 2))], -1)


class StatisticalPoolingLayer(_Statistics):
  """The mean and standard deviation of each channel over the unpadded frames."""

  def FProp(self, inputs: tf.Tensor, paddings: Any = None) -> tf.Tensor:
    """Maps frames and their paddings to [batch, dim or 2 * dim]."""
    x, weights = self._ByRow(inputs, paddings)
    return self._Pooled(x, weights[:, None])[:, 0]


class PerFrameStatisticalPoolingLayer(_Statistics):
  """The same over a window around each frame."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('left_context', -1, 'Number of earlier frames; -1 is all.')
    p.Define('right_context', 0, 'Number of later frames; -1 is all.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if [self.check.Integer(f'{x}_context', minimum=-1) for x in ('left', 'right')] == [0, 0]:
      self.check.Fail('left_context', 'other than 0 if right_context is 0')

  def FProp(self, inputs: tf.Tensor, paddings: Any = None) -> tf.Tensor:
    """Maps frames and their paddings to [batch, time, dim or 2 * dim], in either format."""
    p, (x, weights) = self.params, self._ByRow(inputs, paddings)
    times = tf.range(shapes.GetShape(x)[1])
    ahead = times - times[:, None]
    seen = (ahead >= -p.left_context) | (p.left_context < 0)
    seen &= (ahead <= p.right_context) | (p.right_context < 0)
    return self._Pooled(x, weights[:, None] * tf.cast(seen, x.dtype))

  def ZeroState(self, batch_size: Any, dim: Any, dtype: tf.DType) -> NestedMap:
    """Returns the state of `StreamingStep` ahead of the first chunk."""
    sums = tf.zeros([batch_size, dim], dtype)
    return NestedMap(order1=sums, order2=sums, nframes=tf.zeros([batch_size, 1], dtype))

  def StreamingStep(
    self, inputs: tf.Tensor, paddings: Any, state0: NestedMap | None
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Takes a chunk, or one frame [batch, dim].

    Returns:
      The statistics of all frames so far, whatever the contexts; [batch], which is 1 where the
      chunk was all padding; and the next state.
    """
    axis = self.params.input_data_format.index('T')
    if len(inputs.shape) == 2:
      inputs = tf.expand_dims(inputs, axis)
    if paddings is not None and len(paddings.shape) == 1:
      paddings = tf.expand_dims(paddings, axis)
    x, weights = self._ByRow(inputs, paddings)
    batch, _, dim = shapes.GetShape(x)
    state0, count = state0 or self.ZeroState(batch, dim, x.dtype), tf.reduce_sum(weights, 1)
    state1 = NestedMap(
      order1=state0.order1 + tf.reduce_sum(x, 1),
      order2=state0.order2 + tf.reduce_sum(tf.square(x), 1),
      nframes=state0.nframes + count[:, None],
    )
    out, square = (tf.math.divide_no_nan(y, state1.nframes) for y in (state1.order1, state1.order2))
    if self.params.has_stddev:
      out = tf.concat([out, _Root(square - tf.square(out))], -1)
    return out, tf.cast(count <= 0, x.dtype), state1
