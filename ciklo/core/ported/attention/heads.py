"""Several heads of any time-major attention."""

from collections.abc import Callable
from typing import Any

from absl import logging
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers.attention import time_major
from ciklo.core.model import base_layer
from ciklo.core.ported.attention import dot_product
from ciklo.core.ported.attention import refusals
from ciklo.core.ported.builders import symbols
from ciklo.core.state import weight_init
from ciklo.core.tensors import checks
from ciklo.core.tensors import scopes
from ciklo.core.tensors import shapes

_PARTS = 'source_vecs', 'source_contexts', 'source_padding', 'source_segment_id'
_SIZES = 'source_dim', 'query_dim', 'context_dim', 'hidden_dim', 'ctx_post_proj_dim'
_SHARED_FIELDS = 'dtype', 'atten_dropout_prob', 'atten_dropout_deterministic', 'packed_input'
_DotProduct = dot_product.DotProductAttention


class MultiHeadedAttention(time_major.BaseAttentionLayer):
  """Projects sources and queries, and hands their heads to `atten` as rows of a larger batch.

  Row `i * heads + h` of that batch is head h of row i. The weights that are returned are the mean
  of the heads'. A cache has the parts of a packed source, each as [time, batch, heads * n].
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'Channels of a source vector.')
    p.Define('query_dim', 0, 'Channels of a query.')
    p.Define('context_dim', 0, 'Channels of a context, if it is projected.')
    p.Define('hidden_dim', 0, 'Channels of all heads together.')
    p.Define('num_attention_heads', 2, 'Number of heads.')
    p.Define(
      'use_source_vec_as_attention_value',
      True,
      'Whether the projected source vectors are averaged, in place of the contexts.',
    )
    p.Define('enable_source_proj', True, 'Whether source vectors are projected to hidden_dim.')
    p.Define('enable_query_proj', True, 'Whether queries are projected to hidden_dim.')
    p.Define('enable_ctx_pre_proj', False, 'Whether contexts are projected to hidden_dim.')
    p.Define('enable_ctx_post_proj', False, 'Whether the joined averages are projected.')
    p.Define('ctx_post_proj_dim', 0, 'Channels out of that last projection.')
    p.Define('num_post_proj', 1, 'How many of it there are, for `atten_idx` to choose from.')
    p.Define('inner_atten_params', _DotProduct.Params(), 'The attention that each head applies.')
    p.Define(
      'proj_init',
      'default',
      "'default' is params_init with biases of 0; 'uniform' draws both within 1 / sqrt(rows).",
    )
    p.Define(
      'attention_head_prob_index',
      -1,
      "Unless negative, the head whose weights are the state's `selected_attention_head_probs`.",
    )
    p.Define('use_bias', True, 'Whether the projections have biases.')
    p.Define('enable_per_dim_scale', True, 'Sets use_dim_scale of an inner DotProductAttention.')
    carried.Quantisation(p, 'atten_context')
    p.params_init = weight_init.WeightInit.Xavier(1.0)
    return p

  @classmethod
  def SetOutputContextDim(cls, p: hyperparams.Params, out_dim: int) -> None:
    """Sets the channels out of the last projection."""
    p.ctx_post_proj_dim = out_dim

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    p.Set(**{x: symbols.ToStatic(p.Get(x)) for x in _SIZES})
    self._heads = heads = self.check.Integer('num_attention_heads')
    dim, rest = divmod(self.check.Integer('hidden_dim'), heads)
    refusals.Require(self, not rest, 'num_attention_heads', f'a divisor of {p.hidden_dim}')
    fits = p.attention_head_prob_index < heads
    refusals.Require(self, fits, 'attention_head_prob_index', f'below {heads}')
    self.check.Choice('proj_init', ['default', 'uniform'])
    for side in ('source', 'query'):
      fits = p.Get(f'enable_{side}_proj') or p.Get(f'{side}_dim') == p.hidden_dim
      refusals.Require(self, fits, f'{side}_dim', f'hidden_dim, {p.hidden_dim}, unless projected')
    inner = p.inner_atten_params.Copy().Set(source_dim=dim, query_dim=dim, hidden_dim=dim)
    inner.Set(name=inner.name or 'inner_att', **{x: p.Get(x) for x in _SHARED_FIELDS})
    if inner.cls is _DotProduct:
      if p.enable_per_dim_scale and not inner.use_dim_scale:
        logging.warning('%s.enable_per_dim_scale overrides the inner use_dim_scale.', self.path)
      inner.use_dim_scale = p.enable_per_dim_scale
    self.CreateChild('atten', inner)

  def _CreateLayerVariables(self) -> None:
    p, size = self.params, self.check.Integer
    for side in ('source', 'query'):
      if p.Get(f'enable_{side}_proj'):
        self._CreateProjection(f'{side}_proj', size(f'{side}_dim'), size('hidden_dim'))
    if p.enable_ctx_pre_proj and not p.use_source_vec_as_attention_value:
      self._CreateProjection('ctx_proj', size('context_dim'), size('hidden_dim'))
    if p.enable_ctx_post_proj:
      choices = [size('num_post_proj')] * (size('num_post_proj') > 1)
      self._CreateProjection(
        'ctx_post_proj', size('hidden_dim'), size('ctx_post_proj_dim'), *choices
      )

  def _CreateProjection(self, name: str, *shape: int) -> None:
    p, inits = self.params, weight_init.WeightInit
    of_w, of_b = p.params_init, inits.Constant(0.0)
    if p.proj_init == 'uniform':
      of_w, of_b = (inits.Uniform(rows**-0.5) for rows in shape[:2])
    if mapping := p.weight_split_dims_mapping:
      mapping = [*mapping, *[-1] * (len(shape) - 2)]
    common = p.dtype, [f'{type(self).__name__}_vars']
    self.CreateVariable(
      name, weight_init.WeightParams(shape, of_w, *common, p.device_mesh, mapping)
    )
    if p.use_bias:
      self.CreateVariable(f'{name}_b', weight_init.WeightParams(shape[1:], of_b, *common))

  def ProcessProjectionVec(
    self, theta: NestedMap, projection_vec: tf.Tensor, projection_type: str
  ) -> tf.Tensor:
    """A subclass may change the heads of 'source', 'ctx' and 'query' here, or all of 'ctx_post'."""
    return projection_vec

  @scopes.NameScopeDecorator('MultiHeadedAttention/PackSource')
  def PackSource(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_contexts: tf.Tensor,
    source_padding: tf.Tensor | None,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    p = self.params

    def ByHead(x: tf.Tensor, side: str, is_projected: bool) -> tf.Tensor:
      x = self._CastToFPropDtype(shapes.HasRank(x, 3))
      if is_projected:
        x = self._Cut(_Projected(theta, f'{side}_proj', x))
      return self.ProcessProjectionVec(theta, self._Cut(self._Split(x, 1)), side)

    contexts = vecs = ByHead(source_vecs, 'source', p.enable_source_proj)
    if not p.use_source_vec_as_attention_value:
      contexts = ByHead(source_contexts, 'ctx', p.enable_ctx_pre_proj)
    paddings, ids = (self._ForEachHead(x, 1) for x in (source_padding, source_segment_id))
    return self.atten.PackSource(theta.atten, vecs, contexts, paddings, ids)

  @scopes.NameScopeDecorator('MultiHeadedAttention/ExtendSourcePacked')
  def ExtendSourcePacked(
    self,
    theta: NestedMap,
    new_source_vecs: tf.Tensor,
    new_source_contexts: tf.Tensor,
    new_source_paddings: tf.Tensor | None,
    new_source_segment_id: tf.Tensor | None,
    cached_packed_src: NestedMap,
    t: Any = None,
  ) -> NestedMap:
    """Returns a cache with one more position: [batch, ...] at the time `t`, or else appended.

    The parts that the cache lacks are None.
    """
    batch = shapes.GetShape(new_source_vecs)[0]
    paddings = tf.zeros([batch]) if new_source_paddings is None else new_source_paddings
    given = new_source_vecs, new_source_contexts, paddings, new_source_segment_id
    new = self.PackSource(theta, *(None if x is None else tf.expand_dims(x, 0) for x in given))

    def Extended(name: str) -> tf.Tensor | None:
      if (cache := cached_packed_src.get(name)) is None:
        return None
      if name not in new:
        raise errors.UserError(f'{self.path} has a cache with {name}, but got no new one.')
      cache = tf.convert_to_tensor(cache)
      row = tf.reshape(tf.cast(new[name], cache.dtype), [1, batch, shapes.GetShape(cache)[2]])
      if t is None:
        return tf.concat([cache, row], 0)
      return tf.tensor_scatter_nd_update(cache, tf.reshape(t, [1, 1]), row)

    return NestedMap({name: Extended(name) for name in _PARTS})

  def PackCachedSource(self, cached_src: NestedMap) -> NestedMap:
    """Returns a cache as a packed source."""
    vecs, contexts = (self._Split(cached_src[name], 1) for name in _PARTS[:2])
    paddings, ids = (
      None if x is None else tf.reshape(x, shapes.GetShape(vecs, 2))
      for x in map(cached_src.get, _PARTS[2:])
    )
    return self.atten.LayOutSource(vecs, contexts, paddings, ids)

  @scopes.NameScopeDecorator('MultiHeadedAttention/ZeroAttentionState')
  def ZeroAttentionState(self, source_length: Any, decoder_batch_size: Any) -> NestedMap:
    """Returns the heads' states as `inner`, in which each matrix is [queries, heads * n]."""
    inner = self.atten.ZeroAttentionState(source_length, decoder_batch_size * self._heads)
    state = NestedMap(inner=_OnMatrices(self._Joined, inner))
    if self.params.attention_head_prob_index >= 0:
      shape, dtype = [decoder_batch_size, source_length], base_layer.FPropDtype(self.params)
      state.selected_attention_head_probs = tf.zeros(shape, dtype)
    return state

  # Decoders find the heads' weights in the graph, by this scope and the name of the tensor.
  @scopes.NameScopeDecorator('MultiHeadedAttention/ComputeContextVectorWithSource')
  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: Any = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
    atten_idx: tf.Tensor | None = None,
  ) -> time_major.Attended:
    """Is that of the base. `atten_idx` [queries] chooses each query's last projection."""
    p = self.params
    query = self._CastToFPropDtype(shapes.HasRank(query_vec, 2))
    queries = shapes.GetShape(query)[0]
    if p.enable_query_proj:
      query = self._Split(_Projected(theta, 'query_proj', query), 0)
      query = self.ProcessProjectionVec(theta, query, 'query')
    else:
      query = self._Split(query, 0)
    # In place of a state like that of `ZeroAttentionState`, it may be the inner one itself.
    is_own = isinstance(attention_state, dict) and 'emit_probs' not in attention_state
    if is_own:
      inner = attention_state.get('inner')
    else:
      inner = _OnMatrices(lambda x: tf.reshape(x, [queries, -1]), attention_state)
    contexts, probs, inner = self._AttendByHead(
      theta.atten,
      packed_src,
      self._Cut(query),
      _OnMatrices(lambda x: self._Split(x, 0), inner),
      per_step_source_padding,
      query_segment_id,
    )
    contexts = self._Output(theta, self._Cut(self._Joined(contexts)), atten_idx)
    shape = [queries, self._heads, shapes.GetShape(probs)[1]]
    probs = tf.reshape(probs, shape, name='multi_headed_atten_prob')
    state = inner = _OnMatrices(self._Joined, inner)
    if is_own:
      state = NestedMap({k: inner if k == 'inner' else x for k, x in attention_state.items()})
    if p.attention_head_prob_index >= 0:
      if not isinstance(state, dict):
        state = NestedMap() if state is None else NestedMap(inner=state)
      state.selected_attention_head_probs = probs[:, p.attention_head_prob_index]
    return contexts, tf.reduce_mean(probs, 1), state

  @scopes.NameScopeDecorator('MultiHeadedAttention/ComputeContextVectorWithCachedSource')
  def ComputeContextVectorWithCachedSource(
    self, theta: NestedMap, cached_src: NestedMap, *args: Any, **kwargs: Any
  ) -> time_major.Attended:
    """Is `ComputeContextVectorWithSource` of a cache."""
    packed_src = self.PackCachedSource(cached_src)
    return self.ComputeContextVectorWithSource(theta, packed_src, *args, **kwargs)

  @scopes.NameScopeDecorator('MultiHeadedAttention/ComputeContextVectorWithAttenProbs')
  def ComputeContextVectorWithAttenProbs(
    self, theta: NestedMap, packed_context: tf.Tensor, atten_probs: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Averages a packed source's contexts by given weights [batch * heads, time].

    Returns:
      [batch, channels] after the last projection, and ahead of it.
    """
    probs = shapes.HasShape(atten_probs, shapes.GetShape(packed_context, 2))
    contexts = self._Joined(time_major.Average(probs[None], packed_context, probs.shape[0])[0])
    return self._Output(theta, contexts, None), contexts

  def _AttendByHead(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query: tf.Tensor,
    state: Any,
    *masks: tf.Tensor | None,
  ) -> time_major.Attended:
    """The query and state have a row for each head, and the masks one for all heads."""
    atten = self.atten
    if base_layer.Overrides(type(atten), _DotProduct, 'ComputeContextVectorWithSource'):
      repeated = (self._ForEachHead(x, 0) for x in masks)
      return atten.ComputeContextVectorWithSource(theta, packed_src, query, state, *repeated)
    contexts, probs = atten.AttendWithHeads(theta, packed_src, query, *masks, self._heads)
    return contexts, probs, state

  def _Output(self, theta: NestedMap, contexts: tf.Tensor, choice: tf.Tensor | None) -> tf.Tensor:
    p = self.params
    if not p.enable_ctx_post_proj:
      return contexts
    if choice is None:
      refusals.Require(self, p.num_post_proj == 1, 'num_post_proj', '1 without an atten_idx')
      out = _Projected(theta, 'ctx_post_proj', contexts)
    else:
      refusals.Require(self, p.num_post_proj > 1, 'num_post_proj', 'above 1 with an atten_idx')
      choice, count = tf.convert_to_tensor(choice), int(p.num_post_proj)
      message = f'{self.path} got an atten_idx outside [0, {count}).'
      check = checks.Check((choice >= 0) & (choice < count), checks.Mistake(message))
      choice = checks.with_dependencies([check], choice)
      w, b = tf.reshape(theta.ctx_post_proj, [int(p.hidden_dim), -1]), theta.get('ctx_post_proj_b')
      every = linear.Affine(contexts, w, None if b is None else tf.reshape(b, [-1]))
      every = tf.reshape(every, [-1, *theta.ctx_post_proj.shape[1:]])
      out = tf.gather(every, choice, axis=2, batch_dims=1)
    return self.ProcessProjectionVec(theta, out, 'ctx_post')

  def _Split(self, x: tf.Tensor, axis: int) -> tf.Tensor:
    """Maps [..., rows, heads * n], whose rows are at `axis`, to [..., rows * heads, n]."""
    *leading, rows, width = shapes.GetShape(x, axis + 2)
    if isinstance(width, int) and width % self._heads:
      self.check.Fail('num_attention_heads', f'a divisor of the {width} channels that it splits')
    return tf.reshape(x, [*leading, rows * self._heads, width // self._heads])

  def _Joined(self, x: tf.Tensor) -> tf.Tensor:
    """Undoes `_Split` of a matrix."""
    rows, width = shapes.GetShape(x)
    return tf.reshape(x, [rows // self._heads, width * self._heads])

  def _ForEachHead(self, x: tf.Tensor | None, axis: int) -> tf.Tensor | None:
    """Repeats each entry along `axis`."""
    if x is None:
      return None
    sizes = shapes.GetShape(x if axis == 0 else shapes.HasRank(x, 2))
    copies = [1] * (len(sizes) + 1)
    copies[axis + 1], sizes[axis] = self._heads, sizes[axis] * self._heads
    return tf.reshape(tf.tile(tf.expand_dims(x, axis + 1), copies), sizes)

  def _Cut(self, x: tf.Tensor) -> tf.Tensor:
    """Applies the mapping of [time, batch, channels], to that or to a tensor without time."""
    mapping = self.params.activation_split_dims_mapping
    return self._Shard(x, None, mapping[-x.shape.rank :]) if mapping else x


def _Projected(theta: NestedMap, name: str, x: tf.Tensor) -> tf.Tensor:
  x = shapes.HasShape(x, [..., theta[name].shape[0]])
  return linear.Affine(x, theta[name], theta.get(f'{name}_b'))


def _OnMatrices(fn: Callable[[tf.Tensor], tf.Tensor], state: Any) -> Any:
  """Applies `fn` to the matrices of a state. Tensors of other ranks keep a row for each head."""

  def Apply(x: Any) -> Any:
    return fn(x) if x is not None and tf.convert_to_tensor(x).shape.rank == 2 else x

  return state.Transform(Apply) if isinstance(state, NestedMap) else Apply(state)
