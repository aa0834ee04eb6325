"""Ways to join what several sources give."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers.attention import additive
from ciklo.core.layers.attention import time_major
from ciklo.core.model import base_layer
from ciklo.core.ported.attention import refusals
from ciklo.core.ported.layers import gates
from ciklo.core.state import weight_init


class MergerLayer(base_layer.BaseLayer):
  """Makes one tensor of a list. A list of one is returned as it is, without the projections."""

  MERGER_OPS = ('mean', 'atten', 'concat', 'sum', 'weighted_sum', 'gated_avg')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('merger_op', None, f'How to join them: one of {cls.MERGER_OPS}.')
    p.Define('source_dim', 0, "Channels of each input, for 'atten' and 'gated_avg'.")
    p.Define('query_dim', 0, "Channels of the query, for 'atten'.")
    p.Define('hidden_dim', 0, "The attention's hidden_dim, for 'atten'.")
    p.Define('attention_tpl', additive.AdditiveAttention.Params(), "The attention of 'atten'.")
    p.Define('pre_proj_input_dims', None, 'If set, the channels of each input, to be projected.')
    p.Define('pre_proj_output_dims', None, 'Channels out of each of those projections.')
    projection = linear.ProjectionLayer.Params()
    projection.Set(batch_norm=False, weight_norm=True, has_bias=True)
    p.Define('proj_tpl', projection, 'Template of those projections.')
    p.Define('gated_avg_tpl', gates.GatedAverageLayer.Params(), "The layer of 'gated_avg'.")
    p.Define('num_sources', 0, "Number of inputs, for 'weighted_sum' and 'gated_avg'.")
    p.Define('post_proj', None, 'If set, a layer that is applied to the result.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if self.check.Choice('merger_op', self.MERGER_OPS) in ('weighted_sum', 'gated_avg'):
      refusals.Require(self, p.num_sources > 0, 'num_sources', f'above 0 for {p.merger_op!r}')
    if p.merger_op == 'atten':
      sizes = {x: self.check.Integer(x) for x in ('source_dim', 'query_dim')}
      atten = p.attention_tpl.Copy().Set(hidden_dim=p.hidden_dim, dtype=p.dtype, **sizes)
      if atten.params_init is None:
        atten.params_init = weight_init.WeightInit.Gaussian(sum(sizes.values()) ** -0.5)
      self.CreateChild('atten', atten)
    if p.pre_proj_input_dims:
      ins = self.check.Integers('pre_proj_input_dims')
      pairs = enumerate(
        zip(ins, self.check.Integers('pre_proj_output_dims', len(ins)), strict=True)
      )
      projections = [
        p.proj_tpl.Copy().Set(name=f'merger_pre_proj_{i}', input_dim=m, output_dim=n)
        for i, (m, n) in pairs
      ]
      self.CreateChildren('pre_proj', projections)
    if p.merger_op == 'gated_avg':
      gate = p.gated_avg_tpl.Copy().Set(num_nodes=p.source_dim, num_inputs=p.num_sources)
      self.CreateChild('gated_average', gate.Set(name='g_avg_merger'))
    if p.post_proj:
      self.CreateChild('post_proj', p.post_proj)

  def _child_variable_scope_override(self) -> dict[str, list[Any]]:
    beside: dict[str, list[Any]] = {name: [] for name in ('atten', 'gated_average', 'pre_proj')}
    return super()._child_variable_scope_override() | beside

  def _CreateLayerVariables(self) -> None:
    p = self.params
    if p.merger_op == 'weighted_sum':
      even, collection = weight_init.WeightInit.Constant(1 / p.num_sources), type(self).__name__
      weights = weight_init.WeightParams([p.num_sources], even, p.dtype, [f'{collection}_vars'])
      self.CreateVariable('sum_weight', weights)

  def FProp(
    self, theta: NestedMap, inputs: Sequence[tf.Tensor], query_vec: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Joins tensors [..., channels]. For 'atten' they are [batch, channels], as the query is."""
    p = self.params
    if p.pre_proj_input_dims:
      self.check.Integers('pre_proj_input_dims', len(inputs))
    if len(inputs) == 1:
      return inputs[0]
    if p.pre_proj_input_dims:
      inputs = [self.pre_proj[i].FProp(theta.pre_proj[i], x) for i, x in enumerate(inputs)]
    merged = self._Merge(theta, list(inputs), query_vec)
    return self.post_proj.FProp(theta.post_proj, merged) if p.post_proj else merged

  def _Merge(self, theta: NestedMap, inputs: list[tf.Tensor], query: tf.Tensor | None) -> tf.Tensor:
    p = self.params
    if p.merger_op == 'concat':
      return tf.concat(inputs, -1)
    if p.merger_op == 'gated_avg':
      return self.gated_average.FProp(theta.gated_average, inputs)
    if p.merger_op == 'atten':
      if query is None:
        raise errors.UserError(f"{self.path}.merger_op is 'atten', which needs a query_vec.")
      sources = tf.stack(inputs)
      paddings = tf.zeros_like(sources[..., 0])
      packed = self.atten.PackSource(theta.atten, sources, sources, paddings)
      query = tf.reshape(query, [-1, int(p.query_dim)])
      return self.atten.ComputeContextVectorWithSource(theta.atten, packed, query)[0]
    if p.merger_op == 'weighted_sum':
      self.check.Choice('num_sources', [len(inputs)])
      inputs = [x * theta.sum_weight[i] for i, x in enumerate(inputs)]
    return tf.add_n(inputs) / len(inputs) if p.merger_op == 'mean' else tf.add_n(inputs)


class MultiSourceAttention(time_major.BaseAttentionLayer):
  """Attends to each of several sources, and merges the contexts in the order of their keys.

  Sources, their lengths, packed sources and states are maps by those keys.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_atten_tpls', None, "A list of pairs: a source's key, and its attention.")
    p.Define('source_dim', 0, 'Channels of a source vector, where its attention names none.')
    p.Define('query_dim', 0, 'Channels of a query.')
    p.Define('primary_source_key', 'source_0', 'The source whose weights are returned.')
    merger = MergerLayer.Params().Set(params_init=weight_init.WeightInit.Uniform(0.04))
    p.Define('atten_merger_tpl', merger.Set(merger_op='sum'), 'What joins the contexts.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    refusals.Require(self, p.source_atten_tpls, 'source_atten_tpls', 'a list of (key, params)')
    self._keys = [key for key, _ in p.source_atten_tpls]
    self.check.Choice('primary_source_key', self._keys)
    for key, template in p.source_atten_tpls:
      atten = template.Copy()
      atten.Set(**{x: p.Get(x) for x in ('source_dim', 'query_dim') if atten.Get(x) <= 0})
      # Only the sources' own attentions act on the last two.
      for field in ['query_dim', *filter(p.Get, ['atten_dropout_prob', 'packed_input'])]:
        own = atten.Get(field)
        refusals.Require(self, p.Get(field) == own, field, f'that of the source {key!r}, {own}')
      self.CreateChild(f'atten_{key}', atten)
    merger = p.atten_merger_tpl.Copy().Set(source_dim=p.source_dim, query_dim=p.query_dim)
    self.CreateChild('atten_merger', merger.Set(name='atten_merger'))

  def PackSource(
    self,
    theta: NestedMap,
    source_vecs: Any,
    source_contexts: Any,
    source_padding: Any,
    source_segment_id: Any = None,
  ) -> NestedMap:
    packed = NestedMap()
    for key in self._keys:
      given = (_Of(x, key) for x in (source_vecs, source_contexts, source_padding))
      packed[key] = self.children[f'atten_{key}'].InitForSourcePacked(
        theta[f'atten_{key}'], *given, _Of(source_segment_id, key)
      )
    return packed

  def ZeroAttentionState(self, source_seq_length: Any, decoder_batch_size: Any) -> NestedMap:
    state = NestedMap()
    for key in self._keys:
      atten = self.children[f'atten_{key}']
      state[key] = atten.ZeroAttentionState(source_seq_length[key], decoder_batch_size)
    return state

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: Any = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> time_major.Attended:
    if per_step_source_padding is not None:
      raise errors.Refused(f'{self.path} has several sources, so no per_step_source_padding.')
    found = NestedMap()
    for key in self._keys:
      name, state = f'atten_{key}', _Of(attention_state, key)
      found[key] = self.children[name].ComputeContextVectorWithSource(
        theta[name], packed_src[key], query_vec, state, None, query_segment_id
      )
    return self._CombineContext(theta, found, query_vec)

  def _CombineContext(
    self, theta: NestedMap, context_map: NestedMap, query_vec: tf.Tensor
  ) -> time_major.Attended:
    """Makes one result of those of the sources."""
    contexts = [context_map[key][0] for key in sorted(context_map)]
    return (
      self.atten_merger.FProp(theta.atten_merger, contexts, query_vec),
      context_map[self.params.primary_source_key][1],
      NestedMap({key: context_map[key][2] for key in self._keys}),
    )


def _Of(by_source: Any, key: str) -> Any:
  return by_source[key] if by_source else None
