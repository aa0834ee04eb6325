"""The two residual blocks of a Transformer layer."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import experts
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import multi_headed
from ciklo.core.model import base_layer
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class _Residual(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of the layer norm.')
    p.Define('pre_layer_norm', True, 'Whether the norm is of the input rather than the output.')
    p.Define('add_skip_connection', True, 'Whether the input is added to the output.')
    p.Define('residual_dropout_prob', 0.0, 'Chance of dropout ahead of that sum.')
    return p

  def _CreateShared(self, norm_name: str, norm_dim: int, dropout_tpl: hyperparams.Params) -> None:
    norm = self.params.ln_tpl.Copy().Set(name=norm_name, input_dim=norm_dim)
    self.CreateChild('layer_norm', norm)
    self.CreateChild(
      'residual_dropout', dropout.WithChance(self.check, 'residual_dropout_prob', dropout_tpl)
    )

  def _Enter(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    return self.layer_norm.FProp(theta.layer_norm, x) if self.params.pre_layer_norm else x

  def _Leave(self, theta: NestedMap, skip: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    y = self.residual_dropout.FProp(theta.residual_dropout, y)
    y = y + self._CastToFPropDtype(skip) if self.params.add_skip_connection else y
    return y if self.params.pre_layer_norm else self.layer_norm.FProp(theta.layer_norm, y)


class TransformerAttentionLayer(_Residual):
  """Layer norm, attention, dropout and a skip connection."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('hidden_dim', 0, 'Channels of all heads together, if not input_dim.')
    p.Define('num_heads', 8, 'Number of heads.')
    p.Define('is_masked', False, 'Whether a position is kept from attending to later ones.')
    p.Define('atten_dropout_prob', 0.0, 'Chance that an attention weight is dropped.')
    p.Define('add_unnormalized_input', True, 'Whether the skip connection avoids the norm.')
    p.Define('atten_tpl', multi_headed.MultiHeadedAttention.Params(), 'Template of the attention.')
    p.Define('dropout_tpl', dropout.DropoutLayer.Params(), 'Template of the dropout.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dim = p.input_dim['query'] if isinstance(p.input_dim, dict) else self.check.Integer('input_dim')
    atten = self.check.Filled(
      'atten_tpl',
      input_dim=p.input_dim,
      hidden_dim=p.hidden_dim or dim,
      num_heads=p.num_heads,
      atten_dropout_prob=p.atten_dropout_prob,
    )
    self.CreateChild('atten', atten.Set(name='multihead_atten'))
    self._CreateShared('atten_ln', dim, p.dropout_tpl)

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source_vecs: tf.Tensor | None,
    paddings: tf.Tensor | None,
    per_step_padding_override: tf.Tensor | None = None,
    segment_mask: tf.Tensor | None = None,
    context_vecs: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the outputs and the weights, as `MultiHeadedAttention.FProp` does.

    Args:
      theta: the layer's weights.
      query_vec: [batch, queries, input_dim].
      source_vecs: [batch, keys, channels], or None to attend to the queries themselves.
      paddings: [batch, keys], or None.
      per_step_padding_override: [batch or 1, queries, keys], in place of the mask of `is_masked`.
      segment_mask: [batch, 1, queries, keys], from `SegmentMask`.
      context_vecs: [batch, keys, input_dim], to attend to in place of the queries themselves, and
        normalised like them. It ends with the queries' positions, and may start with a memory.
    """
    if paddings is not None and (source_vecs is None or source_vecs is query_vec):
      own = paddings[:, -shapes.GetShape(query_vec)[1] :, None]
      query_vec = padding.ApplyPadding(own, query_vec)
      if context_vecs is not None:
        context_vecs = padding.ApplyPadding(paddings[..., None], context_vecs)
    query = self._Enter(theta, query_vec)
    if source_vecs is None:
      source_vecs = query if context_vecs is None else self._Enter(theta, context_vecs)
    per_step = per_step_padding_override
    if per_step is None and self.params.is_masked:
      causal = masks.CausalPadding(shapes.GetShape(source_vecs)[1])
      per_step = causal[None, -shapes.GetShape(query)[1] :]
    out, probs = self.atten.FProp(
      theta.atten, query, source_vecs, source_vecs, paddings, segment_mask, per_step
    )
    return self._Add(theta, query_vec, query, out), probs

  def InitStates(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Returns an empty cache, given `target_batch_size` and `target_max_length`."""
    return self.atten.InitStates(theta.atten, *args, **kwargs)

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    cached_states: NestedMap | None,
    time_step: Any,
    per_step_padding: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Is masked self-attention by `MultiHeadedAttention.ExtendStep`, with the next cache."""
    self.check.Choice('is_masked', [True])
    query = self._Enter(theta, query_vec)
    out, cache = self.atten.ExtendStep(
      theta.atten, query, cached_states, None, None, per_step_padding, time_step
    )
    return self._Add(theta, query_vec, query, out), cache

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    return self.atten.zero_state(batch_size)

  def StreamStep(
    self, theta: NestedMap, query_vec: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Is masked self-attention by `MultiHeadedAttention.StreamStep`, and returns what that does."""
    if self.atten.params.right_context is None:
      self.check.Choice('is_masked', [True])
    query_vec = padding.ApplyPadding(paddings[..., None], query_vec)
    query = self._Enter(theta, query_vec)
    out, paddings, state1 = self.atten.StreamStep(theta.atten, query, paddings, state0)
    return self._Add(theta, query_vec, query, out), paddings, state1

  def ProjectSource(self, theta: NestedMap, vecs: tf.Tensor, paddings: tf.Tensor) -> NestedMap:
    """Does the work on a source [batch, keys, channels] that all decoding steps share."""
    vecs = padding.ApplyPadding(paddings[..., None], vecs)
    return self.atten.ProjectSource(theta.atten, vecs, vecs)

  def AttendStep(
    self, theta: NestedMap, query_vec: tf.Tensor, source: NestedMap, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from [rows, 1, input_dim] to `ProjectSource`; row i has the source i % batch."""
    batch, _, keys, _ = shapes.GetShape(source.key)
    query, dim = self._Enter(theta, query_vec), query_vec.shape[-1]
    grouped = tf.transpose(tf.reshape(query, [-1, batch, dim]), [1, 0, 2])
    out, probs = self.atten.Attend(theta.atten, grouped, source, masks.Hidden(paddings, None, None))
    out = tf.reshape(tf.transpose(out, [1, 0, 2]), [-1, 1, dim])
    probs = tf.reshape(tf.transpose(probs, [2, 0, 1, 3]), [-1, probs.shape[1], 1, keys])
    return self._Add(theta, query_vec, query, out), probs

  def _Add(self, theta: NestedMap, raw: tf.Tensor, normed: tf.Tensor, out: tf.Tensor) -> tf.Tensor:
    return self._Leave(theta, raw if self.params.add_unnormalized_input else normed, out)


class TransformerFeedForwardLayer(_Residual):
  """Layer norm, two dense layers, dropout and a skip connection.

  Attributes:
    mixes_positions: whether it has batch norm or experts, which have to know the paddings.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('hidden_dim', 0, 'Channels between the two dense layers.')
    p.Define('activation', 'RELU', 'The activation there.')
    p.Define('gated', False, 'Whether it is of a third dense layer, and multiplies the first.')
    p.Define('relu_dropout_prob', 0.0, 'Chance of dropout there.')
    p.Define('residual_weight', 1.0, 'Factor on the output, ahead of the sum.')
    p.Define('fflayer_tpl', linear.FeedForwardNet.Params(), 'Template of the dense layers.')
    p.Define('residual_dropout_tpl', dropout.DropoutLayer.Params(), 'Template of the dropouts.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    inner = dropout.WithChance(self.check, 'relu_dropout_prob', p.residual_dropout_tpl)
    self.CreateChild('fflayer', self._Dense(dim, self.check.Integer('hidden_dim'), inner))
    mixing = normalization.BatchNormLayer, experts.MixtureOfExperts
    self.mixes_positions = any(isinstance(x, mixing) for x in self.Walk())
    self._CreateShared('fflayer_ln', dim, p.residual_dropout_tpl)

  def _Dense(self, dim: int, hidden_dim: int, inner: hyperparams.Params) -> hyperparams.Params:
    dense = self.check.Filled(
      'fflayer_tpl',
      input_dim=dim,
      hidden_layer_dims=[hidden_dim, dim],
      activation=[self.params.activation, 'NONE'],
      dropout=[inner, dropout.DropoutLayer.Params()],
    )
    if self.params.gated:
      dense.gated = [True, False]
    templates = dense.projection
    templates = templates if isinstance(templates, (list, tuple)) else [templates] * 2
    dense.projection = [
      one.Copy().Set(axes=one.axes or (('mlp', 'embed') if i else ('embed', 'mlp')))
      for i, one in enumerate(templates)
    ]
    return dense

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    """Maps [..., input_dim] to the same. `paddings` is [...], or None."""
    x = inputs if paddings is None else padding.ApplyPadding(paddings[..., None], inputs)
    hidden = paddings[..., None] if paddings is not None and self.mixes_positions else None
    y = self.fflayer.FProp(theta.fflayer, self._Enter(theta, x), hidden)
    weight = self.params.residual_weight
    return self._Leave(theta, x, y if weight == 1 else y * weight)


class TransformerMoeLayer(TransformerFeedForwardLayer):
  """The same with a `MixtureOfExperts` for the dense layers, on [batch, time, input_dim].

  `hidden_dim` is that of one expert.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(fflayer_tpl=experts.MixtureOfExperts.Params())

  def _Dense(self, dim: int, hidden_dim: int, inner: hyperparams.Params) -> hyperparams.Params:
    self.check.Choice('gated', [False])
    own = {'hidden_dim': hidden_dim, 'activation': self.params.activation, 'dropout': inner}
    return self.check.Filled('fflayer_tpl', input_dim=dim, **own)
