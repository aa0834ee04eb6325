"""Dot-product attention with several heads, on [batch, time, channels]."""

import functools
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import caches
from ciklo.core.layers import adapters
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import linear
from ciklo.core.layers.attention import masks
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import streams

_ZEROS = weight_init.WeightInit.Constant(0.0)


class MultiHeadedProjectionLayer(adapters.Projection):
  """An affine map between [..., input_dim] and [..., num_heads, dim_per_head]."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels on the side without heads.')
    p.Define('num_heads', 0, 'Number of heads.')
    p.Define('dim_per_head', 0, 'Channels of a head.')
    p.Define('is_output_projection', False, 'Whether to map from the heads rather than to them.')
    p.Define('use_bias', True, 'Whether to add a bias.')
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    shape = list(map(self.check.Integer, ['input_dim', 'num_heads', 'dim_per_head']))
    axes, dims = ['embed', 'heads', None], [0, 1, 2]
    self.CreateVariable('w', self._WeightParams(shape, p.params_init, axes, dims, 3))
    if p.use_bias:
      out = slice(1) if p.is_output_projection else slice(1, 3)
      self.CreateVariable('b', self._WeightParams(shape[out], _ZEROS, axes[out], dims[out], 3))

  def MatrixSizes(self) -> tuple[int, int, bool]:
    p = self.params
    joined = p.num_heads * p.dim_per_head
    return (joined, p.input_dim, True) if p.is_output_projection else (p.input_dim, joined, False)

  def RunsAdapter(self) -> bool:
    return not self._HasOwnFProp(MultiHeadedProjectionLayer)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Returns the projected `inputs`."""
    p = self.params
    x, w = self._CastToFPropDtype(inputs), tf.reshape(theta.w, [p.input_dim, -1])
    b = tf.reshape(theta.b, [-1]) if p.use_bias else None
    if p.is_output_projection:
      joined = tf.reshape(x, [*shapes.GetShape(x)[:-2], w.shape[1]])
      return self._Adapted(theta, joined, linear.Affine(joined, w, b, transposed=True))
    y = self._Adapted(theta, x, linear.Affine(shapes.HasShape(x, [..., p.input_dim]), w, b))
    return tf.reshape(y, [*shapes.GetShape(x)[:-1], p.num_heads, p.dim_per_head])


class PerDimScaleLayer(base_layer.BaseLayer):
  """A learned positive factor for each channel, which starts at 1 / sqrt(dim)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dim', 0, 'Number of channels.')
    return p

  def _CreateLayerVariables(self) -> None:
    shape = [self.check.Integer('dim')]
    self.CreateVariable('per_dim_scale', weight_init.WeightParams(shape, _ZEROS, self.params.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., dim] to [..., dim]."""
    return inputs * (tf.nn.softplus(theta.per_dim_scale) / (math.log(2) * self.params.dim**0.5))


class MultiHeadedAttention(base_layer.BaseLayer):
  """Scaled dot-product attention (Vaswani et al., 2017).

  Projected keys and values, cached ones included, are [batch, their heads, time, dim_per_head].
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, "Channels in, or a dict of those of 'query', 'key' and 'value'.")
    p.Define('hidden_dim', 0, 'Channels of all heads together.')
    p.Define('output_dim', None, "Channels out, if not the query's.")
    p.Define('num_heads', 1, 'Number of heads.')
    p.Define('dim_per_head', None, 'Channels of a head, if not hidden_dim / num_heads.')
    p.Define('num_kv_heads', None, 'Heads of the keys and values, if fewer (Ainslie et al., 2023).')
    p.Define('rope_tpl', None, 'If set, rotary positions for the queries and keys.')
    p.Define(
      'sliding_window', None, 'If set, a query sees only the keys that are less far from it.'
    )
    p.Define('left_context', None, 'If set, the keys that a query sees up to its own, with that.')
    p.Define('right_context', None, 'If set, the keys that a query sees after its own.')
    p.Define('enable_query_scale', True, 'Whether queries are scaled.')
    p.Define('enable_per_dim_scale', True, 'Whether that scale is learned for each channel.')
    p.Define('use_bias', True, 'Whether the projections have biases.')
    p.Define('use_output_bias', None, 'The same for the last one, if it differs.')
    p.Define('use_key_bias', None, "The same for the keys', if it differs.")
    p.Define('atten_logit_cap', 0.0, 'If above 0, logits are squashed by tanh to this magnitude.')
    p.Define('atten_dropout_prob', 0.0, 'Chance that a weight is dropped in training.')
    p.Define('packed_input', False, 'Whether `FProp` needs a `segment_mask`.')
    p.Define('proj_tpl', MultiHeadedProjectionLayer.Params(), 'Template of the projections.')
    p.Define('dropout_tpl', dropout.DropoutLayer.Params(), 'Template of the dropout.')
    p.activation_split_dims_mapping = mappings = hyperparams.Params()
    mappings.Define('blnh', None, 'The mapping of [batch, time, heads, dim_per_head].')
    mappings.Define('bld', None, 'The mapping of the output.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, integer = self.params, self.check.Integer
    self.check.Number('atten_logit_cap')
    if not integer('dim_per_head', optional=True) and integer('hidden_dim') % integer('num_heads'):
      self.check.Fail('num_heads', f'a divisor of hidden_dim, {p.hidden_dim}')
    self.dim_per_head = p.dim_per_head or p.hidden_dim // p.num_heads
    self._kv_heads = integer('num_kv_heads', optional=True) or integer('num_heads')
    if p.num_heads % self._kv_heads:
      self.check.Fail('num_kv_heads', f'a divisor of num_heads, {p.num_heads}')
    integer('sliding_window', optional=True)
    integer('left_context', optional=True)
    integer('right_context', minimum=0, optional=True)
    names = ['key', 'query', 'value']
    dims = p.input_dim if isinstance(p.input_dim, dict) else dict.fromkeys(names, p.input_dim)
    if sorted(dims) != names:
      self.check.Fail('input_dim', f'a number or a dict with the keys {names}')
    for name, dim in {**dims, 'post': p.output_dim or dims['query']}.items():
      projection = self._Projection(dim, is_output=name == 'post')
      projection.num_heads = self._kv_heads if name in ('key', 'value') else p.num_heads
      if name == 'key' and p.use_key_bias is not None:
        projection.use_bias = p.use_key_bias
      self.CreateChild(name, projection)
    if p.rope_tpl:
      self.CreateChild('rope', self.check.Filled('rope_tpl', embedding_dim=self.dim_per_head))
    if p.enable_query_scale and p.enable_per_dim_scale:
      self.CreateChild('per_dim_scale', PerDimScaleLayer.Params().Set(dim=self.dim_per_head))
    self.CreateChild(
      'atten_dropout', dropout.WithChance(self.check, 'atten_dropout_prob', p.dropout_tpl)
    )

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    key_vec: tf.Tensor,
    value_vec: tf.Tensor,
    paddings: tf.Tensor | None,
    segment_mask: tf.Tensor | None = None,
    per_step_padding: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the outputs [batch, queries, output_dim] and weights [batch, heads, queries, keys].

    Args:
      theta: the layer's weights.
      query_vec: [batch, queries, channels].
      key_vec: [batch, keys, channels].
      value_vec: [batch, keys, channels].
      paddings: [batch, keys], or None.
      segment_mask: [batch, 1, queries, keys], from `SegmentMask`.
      per_step_padding: [batch or 1, queries, keys], which is 1 for more keys to leave out.
    """
    if segment_mask is None:
      self.check.Choice('packed_input', [False])
    keys = _WithoutPadding(paddings, key_vec)
    values = keys if value_vec is key_vec else _WithoutPadding(paddings, value_vec)
    hidden = masks.Hidden(paddings, segment_mask, per_step_padding)
    query_vec = keys if query_vec is key_vec else query_vec
    return self.Attend(theta, query_vec, self.ProjectSource(theta, keys, values), hidden)

  def ProjectSource(
    self, theta: NestedMap, key_vec: tf.Tensor, value_vec: tf.Tensor, first_position: Any = 0
  ) -> NestedMap:
    """Returns the projected `key` and `value`."""
    key = self._ByHead(self.key.FProp(theta.key, key_vec))
    return NestedMap(
      key=_SwapTimeAndHeads(self._Rotated(theta, key, first_position)),
      value=_SwapTimeAndHeads(self._ByHead(self.value.FProp(theta.value, value_vec))),
    )

  def Attend(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source: NestedMap,
    hidden: tf.Tensor | None,
    first_position: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Is `FProp` from `ProjectSource` and `masks.Hidden`.

    `first_position` is the place of the first query among the keys. By default the last query is
    at the last key.
    """
    p = self.params
    query, first = self._ByHead(self.query.FProp(theta.query, query_vec)), first_position
    local = p.sliding_window or p.left_context or p.right_context is not None
    if p.rope_tpl or local:
      queries, keys = shapes.GetShape(query)[1], shapes.GetShape(source.key)[2]
      first = keys - queries if first is None else first
    if local:
      far = self._OutOfReach(first + tf.range(queries)[:, None] - tf.range(keys))
      hidden = far if hidden is None else hidden | far
    query = _SwapTimeAndHeads(self._Rotated(theta, query, first))
    if p.enable_query_scale and p.enable_per_dim_scale:
      query = self.per_dim_scale.FProp(theta.per_dim_scale, query)
    elif p.enable_query_scale:
      query *= self.dim_per_head**-0.5
    logits = self._Logits(theta, query, source.key, first_position)
    if p.atten_logit_cap:
      logits = p.atten_logit_cap * tf.tanh(logits / p.atten_logit_cap)
    probs = self.atten_dropout.FProp(theta.atten_dropout, masks.Softmax(logits, hidden))
    out = self.post.FProp(
      theta.post, self._ByHead(_SwapTimeAndHeads(self._Grouped(probs, source.value)))
    )
    return self._Shard(
      out, ['batch', 'length', 'embed'], p.activation_split_dims_mapping.bld
    ), probs

  def InitStates(
    self, theta: NestedMap, target_batch_size: Any, target_max_length: Any
  ) -> NestedMap:
    """Returns an empty cache for `ExtendStep`."""
    shape = [target_batch_size, self._kv_heads, target_max_length, self.dim_per_head]
    zeros = tf.zeros(shape, base_layer.FPropDtype(self.params))
    return caches.KeyValues(key=zeros, value=zeros)

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    cached_states: NestedMap | None,
    paddings: tf.Tensor | None,
    segment_mask: tf.Tensor | None,
    per_step_padding: tf.Tensor | None,
    time_step: Any,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Adds [batch, 1, channels] to the cache, and attends from it to all up to `time_step`.

    Without a cache it takes the first steps at once, [batch, steps, channels], and makes one of
    that length. `time_step` is then 0.

    Returns:
      The output [batch, 1, output_dim] and the next cache.
    """
    place = [time_step] if self.params.rope_tpl else []  # A subclass may not take it.
    cache = caches.KeyValues(self.ProjectSource(theta, query_vec, query_vec, *place))
    if cached_states is None:
      later = masks.CausalPadding(shapes.GetShape(query_vec)[1], tf.bool)
    else:
      cache.update({k: caches.Put(cached_states[k], time_step, x) for k, x in cache.items()})
      later = tf.range(shapes.GetShape(cache.key)[2]) > time_step
    given = masks.Hidden(paddings, segment_mask, per_step_padding)
    hidden = later if given is None else later | given
    return self.Attend(theta, query_vec, cache, hidden, time_step)[0], cache

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    p = self.params
    if not p.left_context:
      self.check.Fail('left_context', 'set for a stream, whose state has a fixed size')
    if p.right_context:
      self.check.Fail('right_context', '0 for a stream, which does not wait for later chunks')
    if p.rope_tpl:
      self.check.Fail('rope_tpl', 'None for a stream')
    kept = int(p.left_context) - 1
    shape = [batch_size, self._kv_heads, kept, self.dim_per_head]
    zeros = tf.zeros(shape, base_layer.FPropDtype(p))
    return NestedMap(key=zeros, value=zeros, paddings=tf.ones([batch_size, kept]))

  def StreamStep(
    self, theta: NestedMap, query_vec: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Is causal self-attention on the next chunk [batch, time, channels] of a sequence.

    Returns:
      The output [batch, time, output_dim], its paddings [batch, time], and the next state.
    """
    x = padding.ApplyPadding(paddings[..., None], query_vec)
    seen, state1 = NestedMap(), NestedMap()
    new = NestedMap(paddings=tf.cast(paddings, tf.float32), **self.ProjectSource(theta, x, x))
    for name, axis in (('key', 2), ('value', 2), ('paddings', 1)):
      seen[name], state1[name] = streams.Extend(state0[name], new[name], axis)
    later = masks.CausalPadding(shapes.GetShape(seen.key)[2])[None, state0.key.shape[2] :]
    out, _ = self.Attend(theta, x, seen, masks.Hidden(seen.paddings, None, later))
    return out, paddings, state1

  def _OutOfReach(self, back: tf.Tensor) -> tf.Tensor:
    """Tells which keys are hidden, from how far each lies before its query."""
    p = self.params
    far = [tf.abs(back) >= p.sliding_window] if p.sliding_window else []
    far += [back >= int(p.left_context)] if p.left_context else []
    far += [] if p.right_context is None else [back < -int(p.right_context)]
    return functools.reduce(tf.logical_or, far)

  def _Projection(self, dim: int, is_output: bool = False) -> hyperparams.Params:
    p = self.params
    projection = p.proj_tpl.Copy().Set(
      input_dim=dim, num_heads=p.num_heads, dim_per_head=self.dim_per_head, use_bias=p.use_bias
    )
    if is_output and p.use_output_bias is not None:
      projection.use_bias = p.use_output_bias
    if isinstance(mapping := p.weight_split_dims_mapping, dict):
      if sorted(mapping) != ['post', 'qkv']:
        self.check.Fail('weight_split_dims_mapping', "a list, or a dict of 'qkv' and 'post'")
      mapping = mapping['post' if is_output else 'qkv']
    if mapping is not None:
      projection.weight_split_dims_mapping = mapping
    return projection.Set(is_output_projection=is_output)

  def _ByHead(self, x: tf.Tensor) -> tf.Tensor:
    mapping = self.params.activation_split_dims_mapping.blnh
    return self._Shard(x, ['batch', 'length', 'heads', None], mapping)

  def _Logits(
    self, theta: NestedMap, query: tf.Tensor, key: tf.Tensor, first_position: Any
  ) -> tf.Tensor:
    return self._Grouped(query, key, transpose_b=True)

  def _Rotated(self, theta: NestedMap, x: tf.Tensor, first_position: Any) -> tf.Tensor:
    if not self.params.rope_tpl:
      return x
    return self.rope.FProp(theta.rope, x, first_position + tf.range(shapes.GetShape(x)[1])[None])

  def _Grouped(self, x: tf.Tensor, shared: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    """Multiplies [batch, heads, queries, n] by keys or values, which are never repeated."""
    if (group := self.params.num_heads // self._kv_heads) == 1:
      return tf.matmul(x, shared, transpose_b=transpose_b)
    batch, heads, queries, n = shapes.GetShape(x)
    x = tf.reshape(x, [batch, self._kv_heads, group * queries, n])
    y = tf.matmul(x, shared, transpose_b=transpose_b)
    return tf.reshape(y, [batch, heads, queries, shapes.GetShape(y)[3]])


class MultiHeadedAttentionXL(MultiHeadedAttention):
  """Attention that also scores the distance from key to query (Dai et al., 2019, section 3.3)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rel_pos_emb_dim', None, 'Channels of the sinusoids of a distance; an even number.')
    p.Define('skip_term_b', False, 'Whether the score of a distance ignores the query.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if (dim := self.check.Integer('rel_pos_emb_dim')) % 2:
      self.check.Fail('rel_pos_emb_dim', 'even')
    self.check.Choice('num_kv_heads', [None, self.params.num_heads])
    self.CreateChild('pos_proj', self._Projection(dim).Set(use_bias=False))

  def _CreateLayerVariables(self) -> None:
    shape = [self.params.num_heads, self.dim_per_head]
    for name in 'uv':
      self.CreateVariable(name, weight_init.WeightParams(shape, _ZEROS, self.params.dtype))

  def _Logits(
    self, theta: NestedMap, query: tf.Tensor, key: tf.Tensor, first_position: Any
  ) -> tf.Tensor:
    p = self.params
    (_, heads, queries, _), keys = shapes.GetShape(query), shapes.GetShape(key)[2]
    last = keys - 1 if first_position is None else first_position + queries - 1
    # Every distance that occurs, from the longest down, and one more to make the shift below work.
    count = queries + keys
    waves = embedding.Sinusoids(last - tf.range(count), p.rel_pos_emb_dim)
    distances = tf.transpose(self.pos_proj.FProp(theta.pos_proj, waves), [1, 0, 2])
    asking = theta.v[:, None] + (tf.zeros_like(query[:1]) if p.skip_term_b else query)
    scores = tf.reshape(
      tf.matmul(asking, distances, transpose_b=True), [-1, heads, queries * count]
    )
    # Rows that are cut one shorter start one column further left each.
    # On a CPU the gradient of `tf.slice` is far faster than that of indexing.
    shifted = tf.slice(scores, [0, 0, queries - 1], [-1, -1, queries * (count - 1)])
    by_key = tf.reshape(shifted, [-1, heads, queries, count - 1])
    by_key = tf.slice(by_key, [0, 0, 0, 0], [-1, -1, -1, keys])
    return tf.matmul(query + theta.u[:, None], key, transpose_b=True) + by_key


def _SwapTimeAndHeads(x: tf.Tensor) -> tf.Tensor:
  return tf.transpose(x, [0, 2, 1, 3])


def _WithoutPadding(paddings: tf.Tensor | None, x: tf.Tensor) -> tf.Tensor:
  """Zeroes the padded vectors. A row of nothing else keeps its numbers, to average them."""
  if paddings is None:
    return x
  has_data = tf.reduce_any(paddings <= 0, 1)[:, None, None]
  return padding.ApplyPadding((paddings[..., None] > 0) & (has_data | ~tf.math.is_finite(x)), x)
