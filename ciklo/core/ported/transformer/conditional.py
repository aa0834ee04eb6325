"""Time-major blocks with gates that can spare their work (Bapna et al., 2020)."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.model import base_layer
from ciklo.core.ported.layers import gates as gating
from ciklo.core.ported.transformer import blocks


def _Gates(layer: base_layer.BaseLayer, name: str, dim: int, count: int) -> hyperparams.Params:
  return layer.check.Filled('gating_tpl').Set(name=name, input_dim=dim, num_outputs=count)


class CCTAttentionLayer(blocks.Block):
  """An attention block with a gate on each source vector, and one on each query's output."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('gating_tpl', gating.CCTGatingNetwork.Params(), 'Template of the gates.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    for name in ('query_gating', 'kv_gating'):
      self.CreateChild(name, _Gates(self, f'{name}_net', params.source_dim, 1))
    for name in ('source', 'ctx'):
      self._CreateNorm(f'{name}_layer_norm', f'{name}_ln')

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source_paddings: tf.Tensor | None,
    source_vecs: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    **kwargs: Any,
  ) -> tuple[tf.Tensor, ...]:
    """Is `TransformerAttentionLayer.FProp`, and adds the queries' gates and the sources'."""
    x = query = self.layer_norm.FProp(theta.layer_norm, query_vec)
    if source_vecs is None:
      source_segment_id = query_segment_id
    else:
      x = self.source_layer_norm.FProp(theta.source_layer_norm, source_vecs)
    source_gates = self.kv_gating.FProp(theta.kv_gating, x)
    x *= source_gates
    source = x, x, source_paddings, source_segment_id
    out, probs = self._Attend(theta, query, query_segment_id, source, **kwargs)
    out, query_gates = self._Leave(theta, query_vec, query, out)
    return out, probs, query_gates, source_gates

  def ExtendStep(
    self, theta: NestedMap, query_vec: tf.Tensor, prefix_state: NestedMap, t: Any = None
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Is `TransformerAttentionLayer.ExtendStep`."""
    query = self.layer_norm.FProp(theta.layer_norm, query_vec)
    source = query * self.kv_gating.FProp(theta.kv_gating, query)
    cache = self._Extended(theta, source, prefix_state, t)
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
    return self._Leave(theta, unnormalized_query_vec, query_vec, out)[0], probs, state

  def _Leave(
    self, theta: NestedMap, raw: tf.Tensor, query: tf.Tensor, out: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    gates = self.query_gating.FProp(theta.query_gating, query)
    out = gates * self.ctx_layer_norm.FProp(theta.ctx_layer_norm, out)
    out = self.residual_dropout.FProp(theta.residual_dropout, out)
    return out + (raw if self.params.add_unnormalized_input else query), gates


class CCTFeedForwardLayer(base_layer.BaseLayer):
  """Adds to its input the gated outputs of several dense networks, each between two norms."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    dense = linear.FeedForwardNet.Params().Set(activation=['RELU', 'NONE'])
    p.Define('input_dim', 0, 'Channels in and out.')
    p.Define('hidden_dim', 0, 'Channels within a network.')
    p.Define('num_blocks', 1, 'Number of networks.')
    p.Define('activation', 'RELU', 'The activation within a network.')
    p.Define('relu_dropout_prob', 0.0, 'Chance of dropout there.')
    p.Define('residual_dropout_prob', 0.0, 'Chance of dropout ahead of the residual sum.')
    p.Define('fflayer_tpl', dense, 'Template of the networks.')
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of the norms.')
    p.Define('residual_dropout_tpl', dropout.DropoutLayer.Params(), 'Template of the last dropout.')
    p.Define('gating_tpl', gating.CCTGatingNetwork.Params(), 'Template of the gates.')
    carried.Refused(p, 'Lingvo refuses it too.', output_dim=0)
    carried.Hints(p, 'The width never changes.', res_proj_tpl=linear.ProjectionLayer.Params())
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dim, hidden, count = map(self.check.Integer, ['input_dim', 'hidden_dim', 'num_blocks'])
    dense = p.fflayer_tpl.Copy().Set(hidden_layer_dims=[hidden, dim])
    dense.activation = [p.activation, 'NONE']
    dense.dropout = [
      dropout.WithChance(self.check, 'relu_dropout_prob'),
      dropout.DropoutLayer.Params(),
    ]
    for children, name, template in [
      ('fflayers', 'fflayer', dense),
      ('layer_norm', 'fflayer_ln', p.ln_tpl),
      ('out_layer_norm', 'fflayer_ln_out', p.ln_tpl),
    ]:
      copies = [template.Copy().Set(name=f'{name}_{i}', input_dim=dim) for i in range(count)]
      self.CreateChildren(children, copies)
    self.CreateChild('ff_gating', _Gates(self, 'gating_net', dim, count))
    self.CreateChild(
      'residual_dropout',
      dropout.WithChance(self.check, 'residual_dropout_prob', p.residual_dropout_tpl),
    )

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [time, batch, input_dim] to the same, and to the gates [time, batch, num_blocks]."""
    normed = [norm.FProp(theta.layer_norm[i], inputs) for i, norm in enumerate(self.layer_norm)]
    gates, terms = self.ff_gating.FProp(theta.ff_gating, normed[-1]), []
    for i, x in enumerate(normed):
      y = self.fflayers[i].FProp(theta.fflayers[i], x, paddings[..., None])
      terms.append(gates[..., i, None] * self.out_layer_norm[i].FProp(theta.out_layer_norm[i], y))
    return inputs + self.residual_dropout.FProp(theta.residual_dropout, tf.add_n(terms)), gates
