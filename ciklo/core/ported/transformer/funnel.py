"""Shortens a sequence, and lengthens it again (Dai et al., 2020)."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.model import base_layer
from ciklo.core.ported.transformer import plumbing
from ciklo.core.state import weight_init
from ciklo.core.tensors import checks
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class FunnelPoolingLayer(plumbing.StrideLayer):
  """Pools over time. A pooled position is padded if the first of its stride is."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('begin_intact', 0, 'Positions at the start that are not pooled.')
    p.Define('trunc_seq', True, 'Whether the last ones make room for those.')
    p.Define('pool_window', None, 'Positions that are pooled together, if not the stride.')
    p.Define('pooling_type', 'AVG', "'AVG' or 'MAX'.")
    p.Define('padding_algorithm', 'SAME', "'SAME' or 'VALID'.")
    p.Define('exclude_pad_effect', True, 'Whether a window leaves out its padded positions.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('axis', [1])
    self.check.Choice('pooling_type', ['AVG', 'MAX'])
    self.check.Choice('padding_algorithm', ['SAME', 'VALID'])
    self.params.pool_window = self.params.pool_window or self.params.stride

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None) -> Any:
    """Shortens [batch, time, channels]. With `paddings` [batch, time], it returns those too."""
    p, given = self.params, [inputs] + [paddings] * (paddings is not None)
    found = given = [x[:, : self._kept.stop] for x in given]
    if p.stride > 1:
      end = -p.begin_intact * (p.stride - 1) if p.begin_intact and p.trunc_seq else None
      pooled = self._Pooled(*(x[:, p.begin_intact : end] for x in given))
      pairs = zip(given, pooled, strict=True)
      found = [tf.concat([x[:, : p.begin_intact], y], 1) for x, y in pairs]
      if paddings is not None:
        found[0] = padding.ApplyPadding(found[1][..., None], found[0])
    return found[0] if paddings is None else tuple(found)

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Is `FProp` of a chunk of whole windows, and always returns a pair."""
    self.check.Choice('begin_intact', [0])
    self.check.Choice('first_n', [None])
    rest = shapes.GetShape(inputs)[1] % self.params.pool_window
    whole = checks.assert_equal(rest, 0, f'{self.path} needs chunks of whole windows.')
    found = self.FProp(theta, checks.with_dependencies([whole], inputs), paddings)
    return (found, None) if paddings is None else found

  @classmethod
  def FPropMeta(cls, p: Any, x: Any, paddings: Any = None) -> NestedMap:
    """Returns the `flops` and `out_shapes` for inputs of these shapes."""
    given = [x] + [paddings] * (paddings is not None)
    found = (plumbing.StrideLayer.FPropMeta(p, shape).out_shapes[0] for shape in given)
    return NestedMap(flops=1, out_shapes=tuple(found))

  def _Pooled(self, x: tf.Tensor, paddings: tf.Tensor | None = None) -> list[tf.Tensor]:
    p = self.params

    def Pool(y: tf.Tensor) -> tf.Tensor:
      return tf.nn.pool(y, [p.pool_window], p.pooling_type, [p.stride], p.padding_algorithm)

    if paddings is None:
      return [Pool(x)]
    padded = paddings[..., None]
    if not p.exclude_pad_effect:
      x = Pool(x)
    elif p.pooling_type == 'MAX':
      x = Pool(padding.ApplyPadding(padded, x, x.dtype.min))
    else:
      share = Pool(1 - tf.cast(padded, x.dtype))
      x = tf.math.divide_no_nan(Pool(padding.ApplyPadding(padded, x)), share)
    return [x, paddings[:, :: p.stride][:, : shapes.GetShape(x)[1]]]


class FunnelUpsampleLayer(base_layer.BaseLayer):
  """Gives a pooled sequence its length back."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('hidden_dim', 0, "Channels in and out, for 'DECONV'.")
    p.Define('upsample_rate', 1, 'Positions that come of each one.')
    p.Define('begin_intact', 0, 'Positions at the start that were not pooled.')
    p.Define('trunc_seq', True, 'Whether the last ones made room for those. They come out as 0.')
    p.Define('upsample_type', 'REPEAT', "'REPEAT' copies a position, and 'DECONV' projects it.")
    p.Define('shortcut_index', None, 'If set, which of all_hiddens is added.')
    p.Define(
      'decoder_stack', None, 'If set, a layer on `vec` and `paddings` that follows that sum.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if params.decoder_stack is not None:
      self.check.Integer('shortcut_index', minimum=-(2**31))
      self.CreateChild('decoder_stack', params.decoder_stack)

  def _CreateLayerVariables(self) -> None:
    rate = self.check.Integer('upsample_rate')
    if self.check.Choice('upsample_type', ['REPEAT', 'DECONV']) == 'DECONV':
      dim = self.check.Integer('hidden_dim')
      start = weight_init.WeightInit.Gaussian(dim**-0.5)
      weights = weight_init.WeightParams([dim, rate, dim], start, self.params.dtype)
      self.CreateVariable('weight', weights)

  def FProp(self, theta: NestedMap, x: tf.Tensor, all_hiddens: Any = None) -> tf.Tensor:
    """Lengthens [batch, time, channels]. `all_hiddens` lists the layers' `vec` and `paddings`."""
    p, (batch, _, dim) = self.params, shapes.GetShape(shapes.HasRank(x, 3))
    if p.upsample_rate == 1:
      return x
    rest = x[:, p.begin_intact :]
    if p.upsample_type == 'REPEAT':
      rest = tf.tile(rest, [1, 1, p.upsample_rate])
    else:
      rest = linear.Affine(rest, tf.reshape(theta.weight, [dim, -1]))
    y = tf.concat([x[:, : p.begin_intact], tf.reshape(rest, [batch, -1, dim])], 1)
    if p.begin_intact:
      lost = p.begin_intact * (p.upsample_rate - 1)
      y = tf.pad(y, [[0, 0], [0, lost], [0, 0]]) if p.trunc_seq else y[:, :-1]
    if p.shortcut_index is None:
      return y
    if not all_hiddens:
      raise errors.Refused(f'{self.path} has a shortcut_index, so FProp needs all_hiddens.')
    early = all_hiddens[p.shortcut_index]
    y += shapes.HasShape(early.vec, shapes.GetShape(y))
    if p.decoder_stack is None:
      return y
    given = NestedMap(vec=y, paddings=early.paddings)
    return self.decoder_stack.FProp(theta.decoder_stack, given).vec
