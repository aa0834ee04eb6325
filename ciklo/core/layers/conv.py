"""Two-dimensional convolution."""

from collections.abc import Sequence
import functools
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import target
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.layers import pruned
from ciklo.core.layers import quantizable
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import spectral


def StridedShape(
  in_shape: Any, strides: Sequence[int], windows: Sequence[int], channels: Any
) -> list[Any]:
  """Returns the shape of what whole windows make of images. A size may be None or a tensor."""
  axes = zip((in_shape[1], in_shape[2]), strides, windows, strict=True)
  sizes = [None if n is None else (n - window + step) // step for n, step, window in axes]
  return [in_shape[0], *sizes, channels]


def AsShape(sizes: list[Any]) -> Any:
  """Returns a `tf.TensorShape`, unless a size is a tensor."""
  return sizes if any(map(tf.is_tensor, sizes)) else tf.TensorShape(sizes)


def _ByRow(paddings: tf.Tensor | None) -> tf.Tensor | None:
  return None if paddings is None else paddings[:, :, None, None]


class BaseConv2DLayer(quantizable.QuantizableLayer):
  """A convolution, by default padded as SAME, then an optional batch norm, then an activation.

  A row with paddings gives what it would give alone, cut to its length. A subclass defines
  `_EvaluateConvKernel`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('filter_shape', (0, 0, 0, 0), '(height or time, width, channels in, channels out).')
    p.Define('filter_stride', (0, 0), 'Step along the height and the width.')
    p.Define('dilation_rate', (1, 1), "Distance between the filter's taps. It needs stride 1.")
    p.Define('activation', 'RELU', 'A name from `activations.BY_NAME`.')
    p.Define('bias', False, 'Whether to add a bias. Not together with batch norm.')
    p.Define('batch_norm', True, 'Whether to apply batch norm.')
    p.Define('bn_decay', 0.999, "Decay of the batch norm's moving moments.")
    p.Define('freeze_bn_stats', False, "Whether training uses and keeps batch norm's statistics.")
    p.Define('causal_convolution', False, 'Whether outputs see no later time.')
    p.Define('conv_last', False, 'Whether to convolve after the batch norm and the activation.')
    p.Define(
      'weight_norm', False, "Whether to learn each filter's length apart from its direction."
    )
    p.Define('partial_strides', False, 'Whether a stride that ends in padding gives an output.')
    p.Define('padding_algorithm', 'SAME', "'SAME', or 'VALID' for whole windows and no paddings.")
    carried.Rare(p, 'bn_fold_weights', None, normalization.FOLDING)
    carried.Rare(p, 'disable_activation_quantization', False, 'Whether the output is not marked.')
    carried.Rare(p, 'apply_pruning', False, 'Whether the filter has a mask for pruning.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    _, width, channels_in, _ = self.check.Integers('filter_shape', 4)
    strided = max(self.check.Integers('filter_stride', 2)) > 1
    if max(self.check.Integers('dilation_rate', 2)) > 1 and strided:
      self.check.Fail('filter_stride', '(1, 1) in a dilated convolution')
    if p.causal_convolution and width > 1 and p.filter_stride[1] > 1:
      self.check.Fail('filter_shape', 'of width 1 in a causal convolution that strides across')
    self.check.Choice('padding_algorithm', ['SAME'] if p.causal_convolution else ['SAME', 'VALID'])
    self.check.Choice('activation', activations.BY_NAME)
    if p.batch_norm:
      if p.bias:
        self.check.Fail('bias', 'False with batch_norm, which has a bias of its own')
      bn = normalization.BatchNormLayer.Params().Set(freeze_bn_stats=p.freeze_bn_stats)
      bn.Set(dim=channels_in if p.conv_last else self.output_channels, decay=p.bn_decay)
      self.CreateChild('bn', bn, share_scope=True)
    self._filter_axes = tuple(range(4 - len(self.filter_output_shape), 4))
    self.TrackQWeight('w', p.filter_shape, self._filter_axes)
    if not p.disable_activation_quantization:
      self.TrackQActs('activation')
      if p.activation not in quantizable.FUSED_ACTIVATIONS:
        self.TrackQActs('pre_activation')

  def _CreateLayerVariables(self) -> None:
    p = self.params
    axes, zero = [None, None, None, 'channels'], weight_init.WeightInit.Constant(0)
    self.CreateVariable('w', self._WeightParams(p.filter_shape, p.params_init, axes, range(4), 4))
    if p.apply_pruning:
      pruned.AddMask(self, 'w')
    if p.bias:
      self.CreateVariable('b', self._WeightParams([self.output_channels], zero, axes[3:], [3], 4))
    if p.weight_norm:
      shape, first = self.filter_output_shape, 4 - len(self.filter_output_shape)
      self.CreateVariable('g', self._WeightParams(shape, zero, axes[first:], range(first, 4), 4))

  @property
  def filter_output_shape(self) -> list[int]:
    """The last axes of the weights, which tell the filters apart."""
    return [self.params.filter_shape[3]]

  @property
  def output_channels(self) -> int:
    """Channels out."""
    return math.prod(self.filter_output_shape)

  @classmethod
  def OutputShape(cls, params: hyperparams.Params, in_shape: Any) -> list[Any]:
    """Is `OutShape` ahead of the layer, as a list."""
    p, whole = params, [1, 1]
    if p.padding_algorithm == 'VALID':
      whole = [(p.filter_shape[i] - 1) * p.dilation_rate[i] + 1 for i in range(2)]
    return StridedShape(in_shape, p.filter_stride, whole, p.filter_shape[3])

  def OutShape(self, in_shape: Any) -> Any:
    """Returns the shape of the output for an input of `in_shape`."""
    return AsShape([*self.OutputShape(self.params, in_shape)[:3], self.output_channels])

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Convolves a batch.

    Args:
      theta: the layer's weights.
      inputs: [batch, time, width, channels in].
      paddings: [batch, time], or None.

    Returns:
      The output [batch, time / stride, width / stride, channels out], and its paddings or None.
    """
    p = self.params
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [-1, -1, -1, p.filter_shape[2]]))
    out_paddings = None
    if paddings is not None:
      self.check.Choice('padding_algorithm', ['SAME'])
      paddings = shapes.HasShape(paddings, shapes.GetShape(x, 2))
      stride = p.filter_stride[0]
      out_paddings = (
        paddings[:, ::stride] if p.partial_strides else padding.StridePaddings(paddings, stride)
      )
    x = padding.ZeroPaddedRows(paddings, x)
    if p.conv_last:
      x = padding.ZeroPaddedRows(paddings, self._Activate(theta, x, paddings))
      x = self._Convolve(theta, x, paddings, out_paddings)
    else:
      x = self._Activate(theta, self._Convolve(theta, x, paddings, out_paddings), out_paddings)
    return padding.ZeroPaddedRows(out_paddings, x), out_paddings

  @property
  def _is_bn_folded(self) -> bool:
    return not self.params.conv_last and linear.FoldsNorm(self)

  def _Convolve(
    self, theta: NestedMap, x: tf.Tensor, paddings: tf.Tensor | None, out_paddings: tf.Tensor | None
  ) -> tf.Tensor:
    p, channel_axes = self.params, len(self._filter_axes)
    w = linear.NormalizeWeights(theta.w, theta.g) if p.weight_norm else theta.w
    edges = p.padding_algorithm
    if p.causal_convolution:
      x, edges = self._ApplyCausalPadding(x), 'VALID'
    elif paddings is not None:
      x, _ = padding.AlignStrides(x, paddings, p.filter_shape[0], p.filter_stride[0])

    def Filtered(x: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
      return self._EvaluateConvKernel(x, w, list(p.filter_stride), p.dilation_rate, edges, 'NHWC')

    b = theta.b if p.bias else None
    if self._is_bn_folded:
      unfolded, rows = functools.partial(Filtered, x, w), _ByRow(out_paddings)
      w, b = linear.Folded(self.bn, theta.bn, w, b, unfolded, rows, channel_axes)
    w = self._QTracked('w', w, rescaled=self._is_bn_folded)
    x = Filtered(*self.ToAqtConv('w', x, w, self._filter_axes))
    x = self.FromAqtConv('w', x, is_depthwise=channel_axes > 1)
    x = x if b is None else tf.nn.bias_add(x, b)
    return self._Shard(x, ['batch', ..., 'channels'], p.activation_split_dims_mapping)

  def _ApplyCausalPadding(self, inputs: tf.Tensor) -> tf.Tensor:
    p = self.params
    past, across = ((p.filter_shape[i] - 1) * p.dilation_rate[i] for i in range(2))
    left = max(across - 1, 0) // 2  # As in Lingvo, so a filter of odd width is off centre.
    return tf.pad(inputs, [[0, 0], [past, 0], [left, across - left], [0, 0]])

  def _EvaluateConvKernel(
    self,
    inputs: tf.Tensor,
    filter_w: tf.Tensor,
    strides: Sequence[int],
    dilation_rate: Sequence[int],
    padding_algorithm: str,
    data_format: str,
  ) -> tf.Tensor:
    raise NotImplementedError(f'{type(self).__name__} does not define _EvaluateConvKernel.')

  def _Activate(self, theta: NestedMap, x: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    p = self.params
    if p.batch_norm and not self._is_bn_folded:
      x = self.bn.FProp(theta.bn, x, _ByRow(paddings))
    if p.conv_last or p.disable_activation_quantization:
      return activations.BY_NAME[p.activation](x)
    if p.activation not in quantizable.FUSED_ACTIVATIONS:
      x = self.QAct('pre_activation', x)
    return self.QAct('activation', activations.BY_NAME[p.activation](x))


class Conv2DLayer(BaseConv2DLayer):
  """One in which each filter sees all channels."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('allow_spectral', True, 'Whether training on a CPU may use a DFT where it is faster.')
    return p

  def _EvaluateConvKernel(
    self,
    inputs: tf.Tensor,
    filter_w: tf.Tensor,
    strides: Sequence[int],
    dilation_rate: Sequence[int],
    padding_algorithm: str,
    data_format: str,
  ) -> tf.Tensor:
    if max(dilation_rate) > 1:
      # The plain op has no dilated gradient on a CPU.
      return tf.nn.convolution(inputs, filter_w, None, padding_algorithm, None, list(dilation_rate))
    if padding_algorithm == 'SAME' and self._SpectralPays(inputs):
      return spectral.Conv2D(inputs, filter_w)
    if padding_algorithm == 'SAME' and (margins := self._MarginsOfSmallImage(inputs)):
      inputs, padding_algorithm = tf.pad(inputs, margins), 'VALID'
    return tf.nn.conv2d(inputs, filter_w, strides, padding_algorithm)

  def _MarginsOfSmallImage(self, x: tf.Tensor) -> list[list[int]] | None:
    """Returns the padding of 'SAME' if the filter is the larger, which oneDNN is very slow at."""
    p = self.params
    axes = list(zip(x.shape[1:3], p.filter_shape, p.filter_stride, strict=False))
    if not x.shape[1:3].is_fully_defined() or all(size >= window for size, window, _ in axes):
      return None
    totals = [max(window - (size - 1) % stride - 1, 0) for size, window, stride in axes]
    return [[0, 0], *([total // 2, total - total // 2] for total in totals), [0, 0]]

  def _SpectralPays(self, x: tf.Tensor) -> bool:
    p = self.params
    plain = max(p.filter_stride) == 1 and x.dtype == tf.float32
    wanted = p.allow_spectral and target.Current().has_whole_weights_on_cpu and not self.do_eval
    return (
      plain and wanted and x.shape.is_fully_defined() and spectral.IsFaster(x.shape, p.filter_shape)
    )
