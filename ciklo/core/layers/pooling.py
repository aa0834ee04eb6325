"""Two-dimensional pooling."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import conv
from ciklo.core.layers import quantizable
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class PoolingLayer(quantizable.QuantizableLayer):
  """Takes the maximum or the mean of the unpadded values in each window.

  A row with paddings has the windows that it would have alone, cut to its length.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('window_shape', (0, 0), 'Height (or time) and width of a window.')
    p.Define('window_stride', (0, 0), 'Step along the height and the width.')
    p.Define('pooling_type', 'MAX', "'MAX' or 'AVG'.")
    p.Define('padding_algorithm', 'SAME', "'SAME', or 'VALID' for whole windows only.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integers('window_shape', 2)
    self.check.Integers('window_stride', 2)
    self.check.Choice('pooling_type', ['MAX', 'AVG'])
    self.check.Choice('padding_algorithm', ['SAME', 'VALID'])
    self.TrackQActs('output')

  @classmethod
  def OutputShape(cls, params: hyperparams.Params, in_shape: Any) -> list[Any]:
    """Is `OutShape` ahead of the layer, as a list."""
    whole = params.window_shape if params.padding_algorithm == 'VALID' else (1, 1)
    return conv.StridedShape(in_shape, params.window_stride, whole, in_shape[3])

  def OutShape(self, in_shape: Any) -> Any:
    """Returns the shape of the output for an input of `in_shape`."""
    return conv.AsShape(self.OutputShape(self.params, in_shape))

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
    """Pools [batch, time, width, channels]. Given `paddings` [batch, time], returns its own too."""
    p = self.params
    x = shapes.HasRank(inputs, 4)
    if paddings is None:
      # An integer kernel needs its bias and activation right after the convolution.
      early = p.pooling_type == 'MAX' and not (p.is_inference and self.HasQDomain())
      return self._Marked((self._MaxPoolEarly if early else self._Pool)(self._Marked(x)))
    paddings = shapes.HasShape(paddings, shapes.GetShape(x, 2))
    if self.HasQDomain():
      x = self._Marked(padding.ZeroPaddedRows(paddings, x))
    mask = paddings
    if p.padding_algorithm == 'SAME':
      x, mask = padding.AlignStrides(x, paddings, p.window_shape[0], p.window_stride[0])
    mask = mask[:, :, None, None]
    if p.pooling_type == 'MAX':
      out = self._Pool(padding.ApplyPadding(mask, x, tf.constant(x.dtype.min, x.dtype)))
    else:
      share = self._Pool(padding.ApplyPadding(mask, tf.ones_like(x[..., :1])))
      out = tf.math.divide_no_nan(self._Pool(padding.ApplyPadding(mask, x)), share)
    if p.padding_algorithm == 'SAME':
      out_paddings = padding.StridePaddings(paddings, p.window_stride[0])
    else:
      rows = tf.cast(paddings[:, :, None], tf.float32)
      rows = tf.nn.max_pool1d(rows, p.window_shape[0], p.window_stride[0], 'VALID')
      out_paddings = tf.cast(rows[:, :, 0], paddings.dtype)
    return self._Marked(padding.ZeroPaddedRows(out_paddings, out)), out_paddings

  def _Marked(self, x: tf.Tensor) -> tf.Tensor:
    """The input and the output share a range. An integer kernel's maxima are on a grid already."""
    on_grid = self.params.pooling_type == 'MAX' and self._Domain('default').ROUNDS_THETA
    return x if on_grid else self.QAct('output', x)

  def _Pool(self, x: tf.Tensor) -> tf.Tensor:
    p = self.params
    pool = tf.nn.max_pool2d if p.pooling_type == 'MAX' else tf.nn.avg_pool2d
    return pool(x, list(p.window_shape), list(p.window_stride), p.padding_algorithm)

  def _MaxPoolEarly(self, x: tf.Tensor) -> tf.Tensor:
    """Pools ahead of the ReLU and bias that made `x`, which then work on fewer values.

    Both keep the order of the values in a window, so the result is the same.
    """
    if tf.is_symbolic_tensor(x) and x.graph is tf.compat.v1.get_default_graph():
      if x.op.type == 'Relu':
        return tf.nn.relu(self._MaxPoolEarly(x.op.inputs[0]))
      if x.op.type == 'BiasAdd' and x.op.get_attr('data_format') == b'NHWC':
        return tf.nn.bias_add(self._MaxPoolEarly(x.op.inputs[0]), x.op.inputs[1])
    return self._Pool(x)
