"""Two-dimensional convolution."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import target
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import spectral


class Conv2DLayer(base_layer.BaseLayer):
  """A convolution, by default padded as SAME, then an optional batch norm, then an activation.

  A row with paddings gives what it would give alone, cut to its length.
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
    p.Define('causal_convolution', False, 'Whether outputs see no later time. It needs width 1.')
    p.Define('conv_last', False, 'Whether to convolve after the batch norm and the activation.')
    p.Define(
      'weight_norm', False, "Whether to learn each filter's length apart from its direction."
    )
    p.Define('partial_strides', False, 'Whether a stride that ends in padding gives an output.')
    p.Define('padding_algorithm', 'SAME', "'SAME', or 'VALID' for whole windows and no paddings.")
    p.Define('allow_spectral', True, 'Whether training on a CPU may use a DFT where it is faster.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    _, width, channels_in, channels_out = self.check.Integers('filter_shape', 4)
    strided = max(self.check.Integers('filter_stride', 2)) > 1
    if max(self.check.Integers('dilation_rate', 2)) > 1 and strided:
      self.check.Fail('filter_stride', '(1, 1) in a dilated convolution')
    if p.causal_convolution and width != 1:
      self.check.Fail('filter_shape', 'of width 1 in a causal convolution')
    self.check.Choice('padding_algorithm', ['SAME'] if p.causal_convolution else ['SAME', 'VALID'])
    self.check.Choice('activation', activations.BY_NAME)
    if p.batch_norm:
      if p.bias:
        self.check.Fail('bias', 'False with batch_norm, which has a bias of its own')
      bn = normalization.BatchNormLayer.Params().Set(freeze_bn_stats=p.freeze_bn_stats)
      bn.Set(dim=channels_in if p.conv_last else channels_out, decay=p.bn_decay)
      self.CreateChild('bn', bn, share_scope=True)

  def _CreateLayerVariables(self) -> None:
    p = self.params
    axes, zero = [None, None, None, 'channels'], weight_init.WeightInit.Constant(0)
    self.CreateVariable('w', self._WeightParams(p.filter_shape, p.params_init, axes, range(4), 4))
    zeros = self._WeightParams(p.filter_shape[3:], zero, axes[3:], [3], 4)
    if p.bias:
      self.CreateVariable('b', zeros)
    if p.weight_norm:
      self.CreateVariable('g', zeros)

  def OutShape(self, in_shape: tf.TensorShape) -> tf.TensorShape:
    """Returns the shape of the output for an input of `in_shape`."""
    p = self.params
    batch, *sizes, _ = tf.TensorShape(in_shape).as_list()
    if p.padding_algorithm == 'VALID':
      axes = zip(sizes, p.filter_shape, p.dilation_rate, strict=False)
      sizes = [n and n - (window - 1) * rate for n, window, rate in axes]
    sizes = [n and -(-n // stride) for n, stride in zip(sizes, p.filter_stride, strict=True)]
    return tf.TensorShape([batch, *sizes, p.filter_shape[3]])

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
      x = self._Convolve(theta, x, paddings)
    else:
      x = self._Activate(theta, self._Convolve(theta, x, paddings), out_paddings)
    return padding.ZeroPaddedRows(out_paddings, x), out_paddings

  def _Convolve(self, theta: NestedMap, x: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    p = self.params
    w = linear.NormalizeWeights(theta.w, theta.g) if p.weight_norm else theta.w
    edges = p.padding_algorithm
    if p.causal_convolution:
      reach = (p.filter_shape[0] - 1) * p.dilation_rate[0]
      x, edges = tf.pad(x, [[0, 0], [reach, 0], [0, 0], [0, 0]]), 'VALID'
    elif paddings is not None:
      x, _ = padding.AlignStrides(x, paddings, p.filter_shape[0], p.filter_stride[0])
    if max(p.dilation_rate) > 1:
      # The plain op has no dilated gradient on a CPU.
      x = tf.nn.convolution(x, w, padding=edges, dilations=list(p.dilation_rate))
    elif edges == 'SAME' and self._SpectralPays(x):
      x = spectral.Conv2D(x, w)
    else:
      if edges == 'SAME' and (margins := self._MarginsOfSmallImage(x)):
        x, edges = tf.pad(x, margins), 'VALID'
      x = tf.nn.conv2d(x, w, list(p.filter_stride), edges)
    x = tf.nn.bias_add(x, theta.b) if p.bias else x
    return self._Shard(x, ['batch', ..., 'channels'], p.activation_split_dims_mapping)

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

  def _Activate(self, theta: NestedMap, x: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    p = self.params
    if p.batch_norm:
      x = self.bn.FProp(theta.bn, x, None if paddings is None else paddings[:, :, None, None])
    return activations.BY_NAME[p.activation](x)
