"""Scaled dot-product attention without projections."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers.attention import time_major
from ciklo.core.ported.attention import refusals
from ciklo.core.ported.builders import symbols
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes


class DotProductAttention(time_major.BaseAttentionLayer):
  """Scores s for q by s . q / sqrt(dim). The weights that it returns are those ahead of dropout."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'Channels of a source vector.')
    p.Define('query_dim', 0, 'Channels of a query; as many.')
    p.Define('hidden_dim', 0, 'Channels of the learned scale; as many.')
    p.Define('use_dim_scale', True, 'Whether each channel of a query has a learned factor.')
    p.Define('atten_logit_cap', None, 'If above 0, logits are squashed by tanh to this magnitude.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for field in ('source_dim', 'query_dim', 'hidden_dim'):
      p.Set(**{field: symbols.ToStatic(p.Get(field))})
      refusals.Require(self, p.Get(field) == p.source_dim, field, f'source_dim, {p.source_dim}')
    self.check.Number('atten_logit_cap', -math.inf, optional=True)
    self.CreateChild('dropout', dropout.WithChance(self.check, 'atten_dropout_prob'))

  def _CreateLayerVariables(self) -> None:
    p = self.params
    if p.use_dim_scale:
      zeros, collections = weight_init.WeightInit.Constant(0.0), ['DotProductAttention_vars']
      scale = weight_init.WeightParams([p.hidden_dim], zeros, p.dtype, collections)
      self.CreateVariable('per_dim_scale', scale)

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: Any = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> time_major.Attended:
    given = per_step_source_padding, query_segment_id
    return *self.AttendWithHeads(theta, packed_src, query_vec, *given, heads=1), attention_state

  def AttendWithHeads(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    per_step_padding: tf.Tensor | None,
    query_ids: tf.Tensor | None,
    heads: int,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the contexts and weights, where `heads` queries in a row share a row of the masks."""
    p = self.params
    rows, time, channels = shapes.GetShape(packed_src.source_contexts)
    query = self._CastToFPropDtype(shapes.HasRank(query_vec, 2))
    queries, dim = shapes.GetShape(query)
    batch, count = rows // heads, queries // rows
    # Everything stays [batch * heads, queries of one source, ...] from here to the last product.
    query = _Swapped(tf.reshape(query * self._Scale(theta, query), [count, rows, dim]))
    logits = tf.matmul(query, _Swapped(packed_src.source_vecs), transpose_b=True)
    if (p.atten_logit_cap or 0) > 0:
      logits = p.atten_logit_cap * tf.tanh(logits / p.atten_logit_cap)
    hidden = self._Hidden(
      packed_src,
      per_step_padding,
      query_ids,
      lambda x: tf.reshape(tf.transpose(x), [batch, heads, 1, time]),
      lambda x, n: _Swapped(tf.reshape(x, [count, batch, n]))[:, None],
    )
    probs = self._PaddedSoftmax(tf.reshape(logits, [batch, heads, count, time]), hidden)
    probs = tf.reshape(probs, [rows, count, time])
    kept = self.dropout.FProp(theta.get('dropout'), probs)
    contexts = _Swapped(tf.matmul(kept, packed_src.source_contexts))
    contexts = self._Shard(contexts, None, p.activation_split_dims_mapping)
    return tf.reshape(contexts, [queries, channels]), tf.reshape(_Swapped(probs), [queries, time])

  def _Scale(self, theta: NestedMap, query: tf.Tensor) -> tf.Tensor:
    scale = tf.math.rsqrt(tf.cast(shapes.GetShape(query)[1], query.dtype))
    if not self.params.use_dim_scale:
      return scale
    return tf.nn.softplus(theta.per_dim_scale) * (scale / math.log(2))


def _Swapped(x: tf.Tensor) -> tf.Tensor:
  return tf.transpose(x, [1, 0, 2])
