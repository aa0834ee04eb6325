"""What the convolutions over [batch, time, width, channels] with paddings have in common."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import checks
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import streams

ZEROS = weight_init.WeightInit.Constant(0.0)


def ComputeConvOutputShape(
  in_shape: Any, t_stride: int, f_stride: int, outc: int | None = None, padding: str = 'SAME'
) -> list[Any]:
  """Maps the sizes [batch, time, width, channels] to those after strides. None stays None."""
  batch, time, width, channels = (in_shape[i] for i in range(4))

  def Strided(size: Any, stride: int) -> Any:
    return None if size is None else (size + (stride - 1) * (padding == 'SAME')) // stride

  return [batch, Strided(time, t_stride), Strided(width, f_stride), outc or channels]


def ComputeExplicitPaddingForCausalConv(
  filter_shape: Sequence[int], dilation_rate: Sequence[int], strides: Sequence[int] | None = None
) -> list[list[int]]:
  """Returns margins with which a window ends at its stride's start, or given `strides` its end."""
  if filter_shape[1] != 1:
    raise errors.Refused(f'a causal filter has the width 1, unlike {list(filter_shape)}.')
  before = (filter_shape[0] - 1) * dilation_rate[0] - (strides[0] - 1 if strides else 0)
  return [[0, 0], [before, 0], [0, 0], [0, 0]]


class BaseConv2DLayerWithPadding(base_layer.BaseLayer):
  """Zeroes the padded frames, convolves as SAME, and strides the paddings.

  A subclass defines `OutputChannels` and `_EvaluateConvKernel`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'filter_shape',
      (0, 0, 0, 0),
      '(time, width, channels in, channels out); if depthwise, those out for each one in.',
    )
    p.Define('filter_stride', (1, 1), 'Step along the time and the width.')
    p.Define('dilation_rate', (1, 1), "Distance between the filter's taps. It needs stride 1.")
    p.Define(
      'weight_norm', False, "Whether to learn each filter's length apart from its direction."
    )
    p.Define(
      'partial_conv',
      False,
      'Whether to divide an output by the share of real frames in a window centred on it.',
    )
    p.Define(
      'v2_padding',
      False,
      'Whether strided windows fall alike at any padded length, and a stride that starts with a '
      'real frame gives a real output.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._shape = self.check.Integers('filter_shape', 4)
    self._strides = self.check.Integers('filter_stride', 2)
    self._dilations = self.check.Integers('dilation_rate', 2)
    if max(self._dilations) > 1 and max(self._strides) > 1:
      self.check.Fail('filter_stride', '(1, 1) in a dilated convolution')
    self._reach = [(n - 1) * d for n, d in zip(self._shape, self._dilations, strict=False)]

  @classmethod
  def OutputChannels(cls, p: hyperparams.Params) -> int:
    """Returns the channels out of a layer with those params."""
    raise NotImplementedError(f'{cls.__name__} does not define OutputChannels.')

  @property
  def output_channels(self) -> int:
    """Channels out."""
    return self.OutputChannels(self.params)

  @property
  def input_channels(self) -> int:
    """Channels in."""
    return self._shape[2]

  @property
  def filter_stride(self) -> Sequence[int]:
    """The field of that name."""
    return self.params.filter_stride

  def OutShape(self, in_shape: Any) -> list[Any]:
    """Returns the sizes of the output for those of an input."""
    time, width = self._strides
    return ComputeConvOutputShape(in_shape, time, width, self.output_channels)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None
  ) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Maps [batch, time, width, channels] and paddings [batch, time] to the output and its own."""
    p, x, stride = self.params, self._Clean(inputs, paddings), self._strides[0]
    batch, time = shapes.GetShape(x, 2)
    if p.v2_padding and stride > 1:
      # Where SAME puts its windows depends on the length modulo the stride, so that is fixed.
      longer = shapes.PadSequenceDimension(x, time + stride - 1 - time % stride, 0)
      x = self._ApplyConv(theta, longer)[:, : (time + stride - 1) // stride]
    else:
      x = self._ApplyConv(theta, x)
    if p.partial_conv:
      x = self._RescaleBoundary(x, tf.zeros([batch, time]) if paddings is None else paddings)
    return x, self._Strided(paddings)

  def _ApplyConv(self, theta: NestedMap, conv_input: tf.Tensor) -> tf.Tensor:
    return self._Convolve(theta, conv_input, self._MaybeCausalPadding())

  def _Convolve(self, theta: NestedMap, x: tf.Tensor, edges: Any) -> tf.Tensor:
    return self._EvaluateConvKernel(theta, x, edges)

  def _MaybeCausalPadding(self) -> Any:
    return 'SAME'

  def _EvaluateConvKernel(
    self, theta: NestedMap, conv_input: tf.Tensor, padding_algorithm: Any
  ) -> tf.Tensor:
    """Convolves. `padding_algorithm` is 'SAME', 'VALID' or the margins of all four axes."""
    raise NotImplementedError(f'{type(self).__name__} does not define _EvaluateConvKernel.')

  def _RescaleBoundary(self, out: tf.Tensor, in_paddings: tf.Tensor) -> tf.Tensor:
    real = tf.pad(1 - tf.cast(in_paddings, tf.float32), [[0, 0], _Halves(self._reach[0])])
    time, taps = shapes.GetShape(in_paddings)[1], range(0, self._reach[0] + 1, self._dilations[0])
    count = tf.add_n([real[:, i : i + time : self._strides[0]] for i in taps])
    gain = tf.math.divide_no_nan(float(len(taps)), count)
    return out * tf.cast(gain, out.dtype)[:, :, None, None]

  def _Clean(self, inputs: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [-1, -1, -1, self.input_channels]))
    return padding.ZeroPaddedRows(paddings, x)

  def _Strided(self, paddings: tf.Tensor | None) -> tf.Tensor | None:
    if paddings is None or (stride := self._strides[0]) == 1:
      return paddings
    if self.params.v2_padding:
      return paddings[:, ::stride]
    return padding.StridePaddings(paddings, stride)

  def _WithMargins(self, x: tf.Tensor, edges: Any) -> tf.Tensor:
    """Returns what a VALID convolution takes in place of one with that `padding_algorithm`."""
    if edges == 'SAME':
      axes = zip(shapes.GetShape(x)[1:3], self._reach, self._strides, strict=True)
      edges = [[0, 0], *(_Halves(_Overhang(*axis)) for axis in axes), [0, 0]]
    return x if edges == 'VALID' else tf.pad(x, edges)


class Learned(BaseConv2DLayerWithPadding):
  """One with a filter `w`, lengths `g` and a bias `b`."""

  # The number of the filter's first axes over which one output channel sums.
  _SUMMED_AXES = 3

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('bias', False, 'Whether to add a bias.')
    p.Define('bias_init', ZEROS.Copy(), 'Initialiser of the bias.')
    return p

  def _CreateLayerVariables(self) -> None:
    p, summed = self.params, self._SUMMED_AXES
    axes = ['channels' if i == summed else None for i in range(4)]
    self.CreateVariable('w', self._WeightParams(self._shape, p.params_init, axes, range(4), 4))
    if p.weight_norm:
      lengths = self._WeightParams(self._shape[summed:], ZEROS, axes[summed:], range(summed, 4), 4)
      self.CreateVariable('g', lengths)
    if p.bias:
      shape = [self.output_channels]
      self.CreateVariable('b', self._WeightParams(shape, p.bias_init, ['channels'], [summed], 4))

  def _GetWeight(self, theta: NestedMap) -> tf.Tensor:
    if not self.params.weight_norm:
      return theta.w
    return tf.math.l2_normalize(theta.w, list(range(self._SUMMED_AXES))) * (1 + theta.g)

  def _Convolve(self, theta: NestedMap, x: tf.Tensor, edges: Any) -> tf.Tensor:
    p, x = self.params, super()._Convolve(theta, x, edges)
    x = tf.nn.bias_add(x, theta.b) if p.bias else x
    return self._Shard(x, ['batch', ..., 'channels'], p.activation_split_dims_mapping)


class Causal(Learned):
  """One with a filter of width 1 whose outputs see no later time, and which can take a stream."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self._shape[1] != 1:
      self.check.Fail('filter_shape', 'of width 1 in a causal convolution')

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    self.check.Choice('partial_conv', [False])  # It looks at later paddings.
    shape = [batch_size, self._MaybeCausalPadding()[1][0], 1, self.input_channels]
    return NestedMap(context=tf.zeros(shape, base_layer.FPropDtype(self.params)))

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor | None, NestedMap]:
    """Is `FProp` on the next chunk [batch, time, 1, channels], with the next state."""
    x = self._Clean(inputs, paddings)
    if (stride := self._strides[0]) > 1:
      message = checks.Mistake(f'{self.path} takes chunks of a multiple of {stride} frames.')
      whole = checks.Check(tf.equal(shapes.GetShape(x)[1] % stride, 0), message)
      x = checks.with_dependencies([whole], x)
    x, context = streams.Extend(state0.context, x)
    return self._Convolve(theta, x, 'VALID'), self._Strided(paddings), NestedMap(context=context)

  def _MaybeCausalPadding(self) -> Any:
    return ComputeExplicitPaddingForCausalConv(self._shape, self._dilations)


def _Overhang(size: Any, reach: int, stride: int) -> Any:
  """Returns by how much the windows of SAME pass both ends of an axis together."""
  if stride == 1:
    return reach
  return (tf.maximum if tf.is_tensor(size) else max)(reach - (size - 1) % stride, 0)


def _Halves(total: Any) -> list[Any]:
  return [total // 2, total - total // 2]
