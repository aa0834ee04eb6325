"""The layers of the Evolved Transformer (So et al., 2019)."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import conv
from ciklo.core.layers import dropout
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.model import base_layer
from ciklo.core.ported.layers import convolutions
from ciklo.core.ported.layers import gates
from ciklo.core.ported.transformer import blocks
from ciklo.core.ported.transformer import time_major
from ciklo.core.ported.transformer.time_major import Base as EvolvedTransformerBaseLayer

# What the decoder's windows of 11 and then 7 positions see together.
_REACH = 17


class _BranchedConvs(base_layer.BaseLayer):
  """A residual block: a norm, a wide and a narrow branch, their normed sum, a convolution."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in and out.')
    p.Define('activation', 'RELU', 'The activation of the branches that have one.')
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of the norms.')
    p.Define('dropout_tpl', dropout.DropoutLayer.Params(), 'The dropout after each part.')
    p.Define(
      'separable_conv_tpl',
      convolutions.SeparableConv2DLayer.Params(),
      'Template of the separable ones.',
    )
    return p

  def _CreateShared(self, wide: int) -> None:
    p = self.params
    for name, dim in {'first_layer_norm': p.input_dim, 'second_layer_norm': wide}.items():
      self.CreateChild(name, p.ln_tpl.Copy().Set(name=name, input_dim=dim))
    self.CreateChild('dropout', p.dropout_tpl)

  def _CreateConv(
    self, name: str, template: Any, window: int, dims: tuple[int, int], activation: str = 'NONE'
  ) -> None:
    p = template.Copy().Set(name=name, activation=activation, bias=True, batch_norm=False)
    self.CreateChild(name, p.Set(filter_shape=(window, 1, *dims), filter_stride=(1, 1)))

  def _Convolved(self, theta: NestedMap, name: str, x: tf.Tensor, paddings: Any) -> tf.Tensor:
    return tf.squeeze(self.children[name].FProp(theta[name], x[:, :, None], paddings)[0], 2)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    """Maps [batch, time, input_dim] to the same. `paddings` is [batch, time]."""
    x = self.first_layer_norm.FProp(theta.first_layer_norm, inputs)
    wide, narrow = (
      self.dropout.FProp(theta.dropout, y) for y in self._Branches(theta, x, paddings)
    )
    x = wide + tf.pad(narrow, [[0, 0], [0, 0], [0, wide.shape[2] - narrow.shape[2]]])
    x = self.second_layer_norm.FProp(theta.second_layer_norm, x)
    x = self._Convolved(theta, self._LAST, x, paddings)
    return inputs + self.dropout.FProp(theta.dropout, x)


class EvolvedTransformerEncoderBranchedConvsLayer(_BranchedConvs):
  """The encoder's block, whose wide branch is a dense layer."""

  _LAST = 'separable_conv_layer'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dense_tpl', linear.FCLayer.Params(), 'Template of the wide branch.')
    p.Define('conv_tpl', conv.Conv2DLayer.Params(), 'Template of the narrow branch.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim', minimum=2)
    self._CreateShared(4 * dim)
    dense = p.dense_tpl.Copy().Set(input_dim=dim, output_dim=4 * dim, activation=p.activation)
    self.CreateChild('dense_layer', dense.Set(name='dense_layer'))
    self._CreateConv('conv_layer', p.conv_tpl, 3, (dim, dim // 2), p.activation)
    self._CreateConv(self._LAST, p.separable_conv_tpl, 9, (4 * dim, dim))

  def _Branches(self, theta: NestedMap, x: tf.Tensor, paddings: Any) -> list[tf.Tensor]:
    padded = None if paddings is None else paddings[..., None]
    wide = self.dense_layer.FProp(theta.dense_layer, x, padded)
    return [wide, self._Convolved(theta, 'conv_layer', x, paddings)]


class EvolvedTransformerDecoderBranchedConvsLayer(_BranchedConvs):
  """The decoder's block, of causal convolutions."""

  _WIDE, _NARROW = 'separable_conv_11x1_layer', 'separable_conv_7x1_layer'
  _LAST = 'separable_conv_7x1_layer_2'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.separable_conv_tpl.causal_convolution = True
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim', minimum=2)
    self._CreateShared(2 * dim)
    self._CreateConv(self._WIDE, p.separable_conv_tpl, 11, (dim, 2 * dim), p.activation)
    self._CreateConv(self._NARROW, p.separable_conv_tpl, 7, (dim, dim // 2))
    self._CreateConv(self._LAST, p.separable_conv_tpl, 7, (2 * dim, dim))

  def _Branches(self, theta: NestedMap, x: tf.Tensor, paddings: Any) -> list[tf.Tensor]:
    return [self._Convolved(theta, name, x, paddings) for name in (self._WIDE, self._NARROW)]


class _Evolved(EvolvedTransformerBaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('transformer_tpl', time_major.TransformerLayer.Params(), 'Template of the last part.')
    return p

  def _CreateParts(self, convs: str, **fields: Any) -> None:
    p, dim = self.params, self.check.Integer('source_dim')
    self.CreateChild(convs, p.branched_convs_tpl.Copy().Set(name=convs, input_dim=dim))
    last = self._Attention(p.transformer_tpl, 'transformer_layer', output_dim=dim, **fields)
    last.tr_fflayer_tpl.hidden_dim = 4 * dim
    self.CreateChild('transformer_layer', last.Set(has_aux_atten=p.has_aux_atten))

  def _Convolved(self, theta: NestedMap, name: str, x: tf.Tensor, paddings: Any) -> tf.Tensor:
    """Applies the batch-major child to a time-major sequence."""
    paddings = None if paddings is None else tf.transpose(paddings)
    y = self.children[name].FProp(theta[name], tf.transpose(x, [1, 0, 2]), paddings)
    return tf.transpose(y, [1, 0, 2])


class EvolvedTransformerEncoderLayer(_Evolved):
  """A gated linear unit, branched convolutions, and a Transformer layer."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    convs = EvolvedTransformerEncoderBranchedConvsLayer.Params()
    p.Define('glu_tpl', gates.GluLayer.Params(), 'Template of the first part.')
    p.Define('branched_convs_tpl', convs, 'Template of the second part.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('has_aux_atten', [False])
    gated = params.glu_tpl.Copy().Set(name='glu_layer', input_dim=params.source_dim)
    self.CreateChild('glu_layer', gated)
    self._CreateParts('branched_convs_layer', mask_self_atten=False, is_decoder=False)

  def FProp(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    aux_segment_id: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Is `TransformerLayer.FProp`. The convolutions reach across segments."""
    x = self.glu_layer.FProp(theta.glu_layer, source_vecs, source_paddings)
    x = self._Convolved(theta, 'branched_convs_layer', x, source_paddings)
    rest = source_paddings, aux_vecs, aux_paddings, source_segment_id, aux_segment_id
    return self.transformer_layer.FProp(theta.transformer_layer, x, *rest)


class EvolvedTransformerDecoderLayer(_Evolved):
  """Two attentions side by side, branched convolutions, and a Transformer layer."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(has_aux_atten=True)
    block = blocks.TransformerAttentionLayer.Params()
    convs = EvolvedTransformerDecoderBranchedConvsLayer.Params()
    p.Define('mask_self_atten', False, 'Whether a position is kept from seeing later ones.')
    p.Define('tr_atten_tpl', block, 'Template of the first attention to the second sequence.')
    p.Define('tr_aux_atten_tpl', None, 'If set, the template of both attentions to that.')
    p.Define(
      'tr_double_heads_atten_tpl',
      block.Copy().Set(num_attention_heads=16),
      'Template of the first self-attention.',
    )
    p.Define('branched_convs_tpl', convs, 'Template of the convolutions.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, name = self.params, 'self_atten_double_heads'
    own = self._Attention(p.tr_double_heads_atten_tpl, name, is_masked=p.mask_self_atten)
    self.CreateChild(name, own)
    if p.has_aux_atten:
      cross = self._Attention(p.tr_aux_atten_tpl or p.tr_atten_tpl, 'attend_to_encoder')
      self.CreateChild('attend_to_encoder', cross)
    fields = {name: p.Get(name) for name in ('tr_aux_atten_tpl', 'mask_self_atten')}
    self._CreateParts('branched_convs', **fields, **{'tr_fflayer_tpl.activation': 'SWISH'})

  def FProp(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    aux_segment_id: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Is `TransformerLayer.FProp`. The convolutions reach across segments."""
    ids = source_segment_id, aux_segment_id
    x, _ = self.self_atten_double_heads.FProp(
      theta.self_atten_double_heads, source_vecs, source_paddings, None, source_segment_id
    )
    x += self._Beside(theta, source_vecs, aux_vecs, aux_paddings, *ids)
    x = self._Convolved(theta, 'branched_convs', x, source_paddings)
    rest = source_paddings, aux_vecs, aux_paddings, *ids
    return self.transformer_layer.FProp(theta.transformer_layer, x, *rest)

  def ExtendStep(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    prefix_states: NestedMap,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    t: Any = None,
  ) -> time_major.Stepped:
    """Is `TransformerLayer.ExtendStep`.

    The state has that of the two self-attentions, as `double_head_attention_states` and
    `transformer_layer_states`, and `branched_convs_input` [steps so far, rows, source_dim].
    """
    state = NestedMap(prefix_states)
    x, _, state.double_head_attention_states = self.self_atten_double_heads.ExtendStep(
      theta.self_atten_double_heads, source_vecs, state.double_head_attention_states, t
    )
    x = x[None] + self._Beside(theta, source_vecs[None], aux_vecs, aux_paddings)
    state.branched_convs_input = tf.concat([state.branched_convs_input, x], 0)
    x = self._Convolved(theta, 'branched_convs', state.branched_convs_input[-_REACH:], None)[-1]
    x, probs, state.transformer_layer_states = self.transformer_layer.ExtendStep(
      theta.transformer_layer, x, state.transformer_layer_states, aux_vecs, aux_paddings, t
    )
    return x, probs, state

  def _Beside(
    self, theta: NestedMap, x: tf.Tensor, aux_vecs: Any, aux_paddings: Any, *ids: Any
  ) -> tf.Tensor:
    """Returns what is added to the output of the first self-attention."""
    self._Need('has_aux_atten', aux_vecs=aux_vecs)
    if not self.params.has_aux_atten:
      return x
    own = theta.attend_to_encoder
    return x + self.attend_to_encoder.FProp(own, x, aux_paddings, aux_vecs, *ids)[0]
