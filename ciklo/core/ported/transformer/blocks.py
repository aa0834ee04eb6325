"""Residual blocks of attention on [time, batch, channels]."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import normalization
from ciklo.core.layers.attention import masks
from ciklo.core.model import base_layer
from ciklo.core.ported.attention import heads
from ciklo.core.ported.attention import merging
from ciklo.core.ported.transformer import sources
from ciklo.core.tensors import shapes


class Block(base_layer.BaseLayer):
  """Has the attention, its norm and its dropout. A subclass says how they make the output."""

  MASK_TYPES: tuple[str, ...] = ('future', 'eye')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    atten = heads.MultiHeadedAttention.Params()
    atten.Set(use_source_vec_as_attention_value=False, enable_ctx_post_proj=True)
    p.Define('source_dim', 0, 'Channels in and out.')
    p.Define('context_dim', 0, 'Channels of the vectors that are averaged, if not source_dim.')
    p.Define('atten_hidden_dim', 0, 'Channels of all heads together, if not source_dim.')
    p.Define('num_attention_heads', 8, 'Number of heads.')
    p.Define('is_masked', False, 'Whether mask_type applies.')
    p.Define(
      'mask_type',
      'future',
      "What a position may not see: with 'future' the later ones, with 'eye' itself, and with "
      "'ngram' all but the last mask_ngram_order.",
    )
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of the layer norm.')
    p.Define('atten_tpl', atten, 'Template of the attention. This layer replaces its sizes.')
    p.Define('atten_dropout_prob', 0.0, 'Chance that an attention weight is dropped.')
    p.Define('residual_dropout_prob', 0.0, 'Chance of dropout ahead of the residual sum.')
    p.Define('residual_dropout_tpl', dropout.DropoutLayer.Params(), 'Template of that dropout.')
    p.Define('packed_input', False, 'Whether a query sees only the sources of its own segment.')
    p.Define('add_unnormalized_input', False, 'Whether the skip connection avoids the norm.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('source_dim')
    p.Set(atten_hidden_dim=p.atten_hidden_dim or dim, context_dim=p.context_dim or dim)
    if p.is_masked:
      self.check.Choice('mask_type', self.MASK_TYPES)
    self.CreateChild('atten', self._InitAttention(p.atten_tpl))
    self._CreateNorm('layer_norm', 'atten_ln')
    self.CreateChild(
      'residual_dropout',
      dropout.WithChance(self.check, 'residual_dropout_prob', p.residual_dropout_tpl),
    )

  def _InitAttention(self, atten_tpl: hyperparams.Params) -> Any:
    """Returns the params of the child `atten`."""
    p, atten = self.params, atten_tpl.Copy().Set(name='multihead_atten')
    same = ['context_dim', 'num_attention_heads', 'atten_dropout_prob', 'packed_input']
    atten.Set(**dict.fromkeys(['source_dim', 'query_dim', 'ctx_post_proj_dim'], p.source_dim))
    return hyperparams.CopyFieldsSubsetTo(p, atten, same).Set(hidden_dim=p.atten_hidden_dim)

  def _CreateNorm(self, child: str, name: str) -> None:
    p = self.params
    self.CreateChild(child, p.ln_tpl.Copy().Set(name=name, input_dim=p.source_dim))

  def _Attend(
    self, theta: NestedMap, query: tf.Tensor, query_ids: Any, source: tuple, **kwargs: Any
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from [time, rows, source_dim] to `source`, the arguments of a `PackSource`."""
    time, rows, dim = shapes.GetShape(query, 3)
    hidden = None
    if self.params.is_masked:
      shapes.HasShape(source[0], [time, rows, -1])
      mask = self._Hidden(masks.Distances(0, time, time))
      # The attention wants a row for each query. It is of booleans, and serves all heads.
      hidden = tf.reshape(tf.broadcast_to(mask[:, None], [time, rows, time]), [time * rows, time])
    out, probs, _ = self.atten.ComputeContextVectorWithSource(
      theta.atten,
      self.atten.PackSource(theta.atten, *source),
      tf.reshape(query, [time * rows, dim]),
      per_step_source_padding=hidden,
      query_segment_id=None if query_ids is None else tf.reshape(query_ids, [-1]),
      **kwargs,
    )
    out, probs = (tf.reshape(x, [time, rows, shapes.GetShape(x)[-1]]) for x in (out, probs))
    return out, probs

  def _Extended(self, theta: NestedMap, x: tf.Tensor, state: NestedMap, t: Any) -> NestedMap:
    """Returns the attention's cache with `x` [rows, source_dim] as one more key and value."""
    self.check.Choice('is_masked', [True])
    cache = NestedMap(source_vecs=state.key, source_contexts=state.value)
    cache.update(source_padding=None, source_segment_id=None)
    return self.atten.ExtendSourcePacked(theta.atten, x, x, None, None, cache, t)

  def _AttendToCache(
    self, theta: NestedMap, query: tf.Tensor, cache: NestedMap, t: Any
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Returns the output and the weights for [rows, source_dim], and the cache as a state."""
    rows, keys = shapes.GetShape(query)[0], shapes.GetShape(cache.source_vecs)[0]
    hidden, ngram = None, self.params.mask_type == 'ngram'
    if t is not None or ngram:
      back = (keys - 1 if t is None else tf.reshape(t, [])) - tf.range(keys)
      hidden = tf.broadcast_to(self._Hidden(back) if ngram else back < 0, [rows, keys])
    out, probs, _ = self.atten.ComputeContextVectorWithCachedSource(
      theta.atten, cache, query, per_step_source_padding=hidden
    )
    state = NestedMap(key=cache.source_vecs, value=cache.source_contexts)
    return tf.reshape(out, shapes.GetShape(query)), probs, state

  def _Hidden(self, back: tf.Tensor) -> tf.Tensor:
    """Tells which keys are hidden, from how far each lies before its query."""
    if self.params.mask_type == 'ngram':
      return (back < 0) | (back >= self.check.Integer('mask_ngram_order'))
    return tf.equal(back, 0) if self.params.mask_type == 'eye' else back < 0


class TransformerAttentionLayer(Block):
  """Layer norm, attention, dropout and a skip connection."""

  MASK_TYPES = (*Block.MASK_TYPES, 'ngram')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('mask_ngram_order', 0, "The positions that 'ngram' leaves, with the query's own.")
    p.Define('pre_layer_norm', True, 'Whether the norm is of the input rather than the output.')
    p.Define('residual_function', None, 'If set, a layer that stands for the residual sum.')
    p.Define('memory_augmentation', False, "Whether a memory's answer is added to the output.")
    p.Define('memory', None, 'That memory. It is asked with the contexts less the queries.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.residual_function is not None:
      joining = p.residual_function.Copy().Set(input_dim=p.atten_hidden_dim)
      self.CreateChild('residual_function', joining)
    if p.memory_augmentation:
      memory = self.check.Filled('memory').Set(input_dim=p.source_dim, output_dim=p.context_dim)
      self.CreateChild('lsh_mem', memory)

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source_paddings: tf.Tensor | None,
    source_vecs: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    context_vecs: tf.Tensor | None = None,
    **kwargs: Any,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the outputs, and the heads' mean weights [queries, rows, keys].

    Args:
      theta: the layer's weights.
      query_vec: [queries, rows, source_dim]. Row i has the source i % batch.
      source_paddings: [keys, batch], or None.
      source_vecs: [keys, batch, source_dim], or None to attend to the queries themselves.
      query_segment_id: [queries, rows], with `packed_input`.
      source_segment_id: [keys, batch], for `source_vecs`.
      context_vecs: [keys, batch, context_dim], to average in place of the source.
      **kwargs: for the attention's `ComputeContextVectorWithSource`.
    """
    query = self._Enter(theta, query_vec)
    if source_vecs is None:
      source_vecs, source_segment_id = query, query_segment_id
    contexts = source_vecs if context_vecs is None else context_vecs
    source = source_vecs, contexts, source_paddings, source_segment_id
    out, probs = self._Attend(theta, query, query_segment_id, source, **kwargs)
    return self._Leave(theta, query_vec, query, contexts, out), probs

  def ExtendStep(
    self, theta: NestedMap, query_vec: tf.Tensor, prefix_state: NestedMap, t: Any = None
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Takes one step of masked self-attention.

    Args:
      theta: the layer's weights.
      query_vec: [rows, source_dim].
      prefix_state: `key` and `value`, each [keys, rows, atten_hidden_dim].
      t: the place of this step in them. If None, they get one longer.

    Returns:
      The output [rows, source_dim], the weights [rows, keys] and the next state.
    """
    query = self._Enter(theta, query_vec)
    cache = self._Extended(theta, query, prefix_state, t)
    return self._FinishExtendStep(theta, query, query_vec, cache, t)

  def _FinishExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    unnormalized_query_vec: tf.Tensor,
    extended_packed_src: NestedMap,
    t: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    out, probs, state = self._AttendToCache(theta, query_vec, extended_packed_src, t)
    return self._Leave(theta, unnormalized_query_vec, query_vec, query_vec, out), probs, state

  def _Enter(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    return self.layer_norm.FProp(theta.layer_norm, x) if self.params.pre_layer_norm else x

  def _Leave(
    self, theta: NestedMap, raw: tf.Tensor, query: tf.Tensor, contexts: Any, out: tf.Tensor
  ) -> tf.Tensor:
    p, out = self.params, self.residual_dropout.FProp(theta.residual_dropout, out)
    skip = self._CastToFPropDtype(raw if p.add_unnormalized_input else query)
    if p.residual_function is None:
      out += skip
    else:
      out = self.residual_function.FProp(theta.residual_function, skip, out)
    if not p.pre_layer_norm:
      out = self.layer_norm.FProp(theta.layer_norm, out)
    return (
      out + self.lsh_mem.FProp(theta.lsh_mem, contexts - query) if p.memory_augmentation else out
    )


class TransformerMultiSourceAttentionLayer(TransformerAttentionLayer):
  """The same with a copy of `atten_tpl` for each source. They come as maps by `source_<i>`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    sources.DefineFields(p)
    p.Define('multi_source_atten', merging.MultiSourceAttention.Params(), 'What joins them.')
    return p

  def _InitAttention(self, atten_tpl: hyperparams.Params) -> Any:
    self.check.Choice('is_masked', [False])
    dim = self.params.source_dim
    return sources.Merged(self, super()._InitAttention(atten_tpl), source_dim=dim, query_dim=dim)
