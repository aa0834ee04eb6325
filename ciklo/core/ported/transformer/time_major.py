"""Transformer layers on [time, batch, channels]."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import sublayers
from ciklo.core.model import base_layer
from ciklo.core.ported.transformer import blocks
from ciklo.core.tensors import shapes

Stepped = tuple[tf.Tensor, tf.Tensor, NestedMap]


class Base(base_layer.BaseLayer):
  """What is common to the layers that are made of attention blocks. They size their templates."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'Channels in.')
    p.Define('has_aux_atten', False, 'Whether to attend to a second sequence.')
    p.Define('packed_input', False, 'Whether `FProp` needs segment ids.')
    return p

  def _Attention(self, template: hyperparams.Params, name: str, **fields: Any) -> Any:
    sizes = {'source_dim': self.check.Integer('source_dim')}
    return template.Copy().Set(name=name, packed_input=self.params.packed_input, **sizes, **fields)

  def _Need(self, field: str, **arguments: Any) -> None:
    """Refuses a call without these arguments, if the field is set."""
    for name, value in arguments.items():
      if value is None and self.params.Get(field):
        raise errors.Refused(f'{self.path}.{field} is set, so it needs {name}.')


class _WithFeedForward(Base):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    dense = sublayers.TransformerFeedForwardLayer.Params().Set(hidden_dim=2048)
    p.Define('output_dim', 0, 'Channels out, if not source_dim.')
    p.Define('mask_self_atten', False, "Whether the self-attention's mask_type applies.")
    p.Define('tr_atten_tpl', blocks.TransformerAttentionLayer.Params(), 'Attention template.')
    p.Define('tr_fflayer_tpl', dense, 'Template of the feed-forward block.')
    return p

  def _CreateSelfAttention(self) -> None:
    p = self.params
    own = self._Attention(p.tr_atten_tpl, 'multihead_self_atten', is_masked=p.mask_self_atten)
    self.CreateChild('self_atten', own)

  def _CreateFeedForward(self) -> None:
    p, dense = self.params, self.check.Filled('tr_fflayer_tpl').Set(name='tr_fflayer')
    if 'pass_padding' in dense:
      dense.pass_padding = True
    self.CreateChild('fflayer', dense.Set(input_dim=p.source_dim, output_dim=p.output_dim))

  def _FeedForward(self, theta: NestedMap, x: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    if paddings is None:  # A user's block may not take that.
      paddings = tf.zeros(shapes.GetShape(x, 2), x.dtype)
    with tf.name_scope('fflayer'):
      return self.fflayer.FProp(theta.fflayer, x, paddings)


class TransformerLayer(_WithFeedForward):
  """Self-attention, optionally attention to a second sequence (`aux`), and a feed-forward block."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tr_aux_atten_tpl', None, 'If set, replaces tr_atten_tpl for the second sequence.')
    p.Define('num_aux_atten_post_proj', 1, "That attention's num_post_proj.")
    p.Define('tr_post_ln_tpl', None, 'If set, a norm of the output.')
    p.Define('is_decoder', False, 'Sets both has_aux_atten and mask_self_atten.')
    return p

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out."""
    return p.output_dim or p.source_dim

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.is_decoder:
      p.Set(has_aux_atten=True, mask_self_atten=True)
    self._CreateSelfAttention()
    if p.has_aux_atten:
      cross = self._Attention(p.tr_aux_atten_tpl or p.tr_atten_tpl, 'multihead_atten')
      if 'num_post_proj' in cross.atten_tpl:
        cross.atten_tpl.num_post_proj = p.num_aux_atten_post_proj
      else:
        self.check.Choice('num_aux_atten_post_proj', [1])
      self.CreateChild('atten', cross)
    self._CreateFeedForward()
    if p.tr_post_ln_tpl:
      norm = p.tr_post_ln_tpl.Copy().Set(input_dim=self.NumOutputNodes(p))
      self.CreateChild('layer_norm', norm.Set(name='tr_post_layer_norm'))

  @property
  def output_dim(self) -> int:
    """Channels out."""
    return self.fflayer.output_dim

  def FProp(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    aux_segment_id: tf.Tensor | None = None,
    **kwargs: Any,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the outputs, and the last attention's weights [time, batch, keys].

    Args:
      theta: the layer's weights.
      source_vecs: [time, batch, source_dim].
      source_paddings: [time, batch].
      aux_vecs: [keys, batch, source_dim]. Only `has_aux_atten` reads it.
      aux_paddings: [keys, batch].
      source_segment_id: [time, batch], with `packed_input`.
      aux_segment_id: [keys, batch], with `packed_input`.
      **kwargs: for the attention to the second sequence.
    """
    self._Need('packed_input', source_segment_id=source_segment_id)
    with tf.name_scope('self_atten'):
      x, probs = self.self_atten.FProp(
        theta.self_atten, source_vecs, source_paddings, query_segment_id=source_segment_id
      )
    aux = aux_paddings, aux_vecs, source_segment_id, aux_segment_id
    return self._Rest(theta, x, source_paddings, probs, aux, kwargs)

  def ExtendStep(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    prefix_states: NestedMap,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    t: Any = None,
    **kwargs: Any,
  ) -> Stepped:
    """Takes one step [rows, source_dim], as the self-attention's `ExtendStep` describes.

    Returns:
      The output; the weights, [1, rows, keys] on a second sequence and else [rows, keys]; and the
      next state.
    """
    x, probs, state = self.self_atten.ExtendStep(theta.self_atten, source_vecs, prefix_states, t)
    x, probs = self._Rest(theta, x[None], None, probs, (aux_paddings, aux_vecs), kwargs)
    return tf.squeeze(x, 0), probs, state

  def _Rest(
    self, theta: NestedMap, x: tf.Tensor, paddings: Any, probs: tf.Tensor, aux: tuple, more: dict
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Is what follows the self-attention. `aux` are the next block's arguments after the query."""
    self._Need('has_aux_atten', aux_vecs=aux[1])
    if self.params.has_aux_atten:
      with tf.name_scope('aux_atten'):  # Decoders find the heads' weights by this name.
        x, probs = self.atten.FProp(theta.atten, x, *aux, **more)
    x = self._FeedForward(theta, x, paddings)
    return self.layer_norm.FProp(theta.layer_norm, x) if self.params.tr_post_ln_tpl else x, probs


class TransformerWithContextLayer(_WithFeedForward):
  """A decoder's layer that attends to a third sequence (`tertiary`) ahead of the second."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(has_aux_atten=True, mask_self_atten=True)
    p.Define('tr_tertiary_atten_tpl', None, 'If set, replaces tr_atten_tpl for the third sequence.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for field in ('has_aux_atten', 'mask_self_atten'):
      self.check.Choice(field, [True])
    self._CreateSelfAttention()
    third = self._Attention(p.tr_tertiary_atten_tpl or p.tr_atten_tpl, 'tertiary_multihead_atten')
    self.CreateChild('tertiary_atten', third)
    self.CreateChild('atten', self._Attention(p.tr_atten_tpl, 'multihead_atten'))
    self._CreateFeedForward()

  def FProp(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    aux_vecs: tf.Tensor,
    aux_paddings: tf.Tensor,
    tertiary_vecs: tf.Tensor,
    tertiary_paddings: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
    aux_segment_id: tf.Tensor | None = None,
    tertiary_segment_id: tf.Tensor | None = None,
    **kwargs: Any,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Is `TransformerLayer.FProp`, with the third sequence given like the second."""
    ids = source_segment_id
    self._Need('packed_input', source_segment_id=ids, aux_segment_id=aux_segment_id)
    self._Need('packed_input', tertiary_segment_id=tertiary_segment_id)
    x, _ = self.self_atten.FProp(theta.self_atten, source_vecs, source_paddings, None, ids)
    third = tertiary_paddings, tertiary_vecs, ids, tertiary_segment_id
    x, _ = self.tertiary_atten.FProp(theta.tertiary_atten, x, *third)
    second = aux_paddings, aux_vecs, ids, aux_segment_id
    x, probs = self.atten.FProp(theta.atten, x, *second, **kwargs)
    return self._FeedForward(theta, x, source_paddings), probs

  def ExtendStep(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    prefix_states: NestedMap,
    aux_vecs: tf.Tensor,
    aux_paddings: tf.Tensor,
    tertiary_vecs: tf.Tensor,
    tertiary_paddings: tf.Tensor,
    t: Any = None,
    **kwargs: Any,
  ) -> Stepped:
    """Is `TransformerLayer.ExtendStep`, with the third sequence given like the second."""
    x, _, state = self.self_atten.ExtendStep(theta.self_atten, source_vecs, prefix_states, t)
    x, _ = self.tertiary_atten.FProp(
      theta.tertiary_atten, x[None], tertiary_paddings, tertiary_vecs
    )
    x, probs = self.atten.FProp(theta.atten, x, aux_paddings, aux_vecs, **kwargs)
    return tf.squeeze(self._FeedForward(theta, x, None), 0), probs, state
