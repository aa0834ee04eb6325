"""Dot-product attention with several heads, on [batch, time, channels]."""

import functools
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.decoding import caches
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import quantizable
from ciklo.core.layers.attention import blocks
from ciklo.core.layers.attention import conventions
from ciklo.core.layers.attention import forms
from ciklo.core.layers.attention import kernel
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention.projections import MultiHeadedProjectionLayer
from ciklo.core.layers.attention.projections import PerDimScaleLayer
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import fused
from ciklo.core.tensors import islands
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import streams

_ZEROS = weight_init.WeightInit.Constant(0.0)
# By the field that asks for it, a projection that gives several things side by side in each head.
_JOINED = {
  'enable_qkv_proj_in_onestep': ('qkv', ['query', 'key', 'value']),
  'enable_qk_proj_in_onestep': ('qk', ['query', 'key']),
  'use_mqa': ('kv', ['key', 'value']),
}


class MultiHeadedAttention(quantizable.QuantizableLayer):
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
    p.Define('atten_extra_logit', None, 'If set, the logit of one more key, whose value is 0.')
    p.Define('use_scale_invariant_atten', False, 'Whether the softmax has a ReLU in place of exp.')
    p.Define('enable_value_proj', True, 'If False, the values are only cut into heads.')
    p.Define('enable_ctx_post_proj', True, 'If False, the heads are only joined for the output.')
    p.Define('enable_qkv_proj_in_onestep', False, 'Whether one weight projects all three inputs.')
    p.Define('enable_qk_proj_in_onestep', False, 'Whether one weight projects queries and keys.')
    p.Define('use_mqa', False, 'Whether one weight gives the num_kv_heads keys and values.')
    p.Define('attn_add_memory', False, "Whether each head adds a memory's answer to its output.")
    p.Define('memory_tpl', None, 'That memory. It is asked with the output less the query.')
    carried.Rare(
      p, kernel.FIELD, False, "Whether `FProp` uses the device's fused kernel, under pjrt."
    )
    carried.Hints(p, 'The weights are normalised at once.', enable_scaling_code_motion=False)
    carried.Refused(p, 'Mix the weights in a subclass, in `_Probs`.', enable_shaped_attention=False)
    carried.Refused(
      p, 'Attend from all positions, and keep those wanted.', query_stride=1, query_first_n=None
    )
    carried.Quantisation(p)
    p.activation_split_dims_mapping = mappings = hyperparams.Params()
    mappings.Define('blnh', None, 'The mapping of [batch, time, heads, dim_per_head].')
    mappings.Define('bld', None, 'The mapping of the output.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, integer = self.params, self.check.Integer
    self.check.Number('atten_logit_cap')
    if p.use_scale_invariant_atten:
      self.check.Choice('atten_extra_logit', [None])
    own = integer('dim_per_head', optional=True) or p.proj_tpl.dim_per_head
    if not own and integer('hidden_dim') % integer('num_heads'):
      self.check.Fail('num_heads', f'a divisor of hidden_dim, {p.hidden_dim}')
    self.dim_per_head = own or p.hidden_dim // p.num_heads
    self._kv_heads = integer('num_kv_heads', optional=True) or integer('num_heads')
    if p.num_heads % self._kv_heads:
      self.check.Fail('num_kv_heads', f'a divisor of num_heads, {p.num_heads}')
    integer('sliding_window', optional=True)
    integer('left_context', optional=True)
    integer('right_context', minimum=0, optional=True)
    if self.check.Choice(kernel.FIELD, [False, True]):
      forms.CheckForKernel(self, MultiHeadedAttention)
    self._CreateProjections()
    if p.attn_add_memory:
      sizes = dict.fromkeys(['input_dim', 'output_dim'], self.dim_per_head)
      self.CreateChild('lsh_mem', self.check.Filled('memory_tpl', **sizes).Set(name='attn_lsh_mem'))
    if p.rope_tpl:
      self.CreateChild('rope', self.check.Filled('rope_tpl', embedding_dim=self.dim_per_head))
    if p.enable_query_scale and p.enable_per_dim_scale:
      self.CreateChild('per_dim_scale', PerDimScaleLayer.Params().Set(dim=self.dim_per_head))
    self.CreateChild(
      'atten_dropout', dropout.WithChance(self.check, 'atten_dropout_prob', p.dropout_tpl)
    )

  def _CreateProjections(self) -> None:
    p, names = self.params, ['key', 'query', 'value']
    dims = p.input_dim if isinstance(p.input_dim, dict) else dict.fromkeys(names, p.input_dim)
    if sorted(dims) != names:
      self.check.Fail('input_dim', f'a number or a dict with the keys {names}')
    fields = [field for field in _JOINED if p.Get(field)]
    if p.use_mqa and (len(fields) > 1 or not p.enable_value_proj):
      self.check.Fail('use_mqa', 'False with other joint projections, or with none of the values')
    if not p.enable_value_proj and dims['value'] != self._kv_heads * self.dim_per_head:
      self.check.Fail('enable_value_proj', 'True unless the values are as wide as their heads')
    usable = (_JOINED[x] for x in fields if p.enable_value_proj or 'value' not in _JOINED[x][1])
    self._joint, self._joined = next(usable, ('', []))
    if self._joined:
      self.check.Choice('use_key_bias', [None])
    if 'query' in self._joined:
      self.check.Choice('num_kv_heads', [None, p.num_heads])
    sizes = {
      name: dim
      for name, dim in dims.items()
      if name not in self._joined and (name != 'value' or p.enable_value_proj)
    }
    sizes |= {self._joint: dims['key']} if self._joined else {}
    sizes |= {'post': p.output_dim or dims['query']} if p.enable_ctx_post_proj else {}
    for name, dim in sizes.items():
      projection = self._Projection(dim, is_output=name == 'post')
      projection.num_heads = p.num_heads if name in ('query', 'post') else self._kv_heads
      projection.dim_per_head *= len(self._joined) if name == self._joint else 1
      if name == 'key' and p.use_key_bias is not None:
        projection.use_bias = p.use_key_bias
      self.CreateChild(name, projection)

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
    if segment_mask is None and not self.do_eval:
      self.check.Choice('packed_input', [False])
    keys = _WithoutPadding(paddings, key_vec)
    values = keys if value_vec is key_vec else _WithoutPadding(paddings, value_vec)
    hidden = masks.Hidden(paddings, segment_mask, per_step_padding)
    query_vec = keys if query_vec is key_vec else query_vec
    source, p = self.ProjectSource(theta, keys, values), self.params
    form = base_layer.FPropDtype(p), self.dim_per_head, query_vec, keys
    given = paddings, segment_mask, per_step_padding
    if p.use_fused_kernel and kernel.Applies(self.check, *form):
      sight = forms.ForKernel(self, query_vec.shape[1], keys.shape[1], *given)
      return self._Attend(theta, query_vec, source, hidden, None, sight)
    if forms.InBlocks(self, MultiHeadedAttention, query_vec, keys):
      return self._Attend(theta, query_vec, source, hidden, None, forms.ForBlocks(p, *given))
    return self.Attend(theta, query_vec, source, hidden)

  def ProjectSource(
    self, theta: NestedMap, key_vec: tf.Tensor, value_vec: tf.Tensor, first_position: Any = 0
  ) -> NestedMap:
    """Returns the projected `key` and `value`."""
    key = self._Project(theta, 'key', key_vec)
    return NestedMap(
      key=_SwapTimeAndHeads(self._Rotated(theta, key, first_position)),
      value=_SwapTimeAndHeads(self._Project(theta, 'value', value_vec)),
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

    `first_position` is the place of the first query among the keys: one, or [batch, 1]. By default
    the last query is at the last key.
    """
    return self._Attend(theta, query_vec, source, hidden, first_position, None)

  def _Attend(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source: NestedMap,
    hidden: tf.Tensor | None,
    first_position: Any,
    sight: forms.Sight | None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """With a `sight` another form gives the outputs, and the weights are computed only if used."""
    p = self.params
    query, first = self._Project(theta, 'query', query_vec), first_position
    if p.rope_tpl and first is None:
      first = shapes.GetShape(source.key)[2] - shapes.GetShape(query)[1]
    unscaled = self._Rotated(theta, query, first)
    query = _SwapTimeAndHeads(unscaled)
    hidden = self._WithinReach(hidden, _Length(query), _Length(source.key), first)
    scale = self.dim_per_head**-0.5 if p.enable_query_scale else 1
    if p.enable_query_scale and p.enable_per_dim_scale:
      query, scale = self.per_dim_scale.FProp(theta.per_dim_scale, query), 1
    scaled = query if scale == 1 else query * scale
    whole = self._Probs(self._Logits(theta, scaled, source.key, first_position), hidden)
    probs = self.atten_dropout.FProp(theta.atten_dropout, whole)
    if isinstance(sight, blocks.Sight) and probs is whole:
      out = blocks.Attend(scaled, source.key, source.value, sight)
    elif isinstance(sight, kernel.Sight):
      query, key, value = map(_SwapTimeAndHeads, (query, source.key, source.value))
      out = _SwapTimeAndHeads(kernel.Attend(query, key, value, float(scale), sight))
    else:
      out = self._Context(theta, probs, source.value, first_position)
    out, probs = self._ByHead(_SwapTimeAndHeads(self._Interleaved(out))), self._Interleaved(probs)
    if p.attn_add_memory:
      out += self.lsh_mem.FProp(theta.lsh_mem, out - unscaled)
    if p.enable_ctx_post_proj:
      out = self.post.FProp(theta.post, out)
    else:
      out = tf.reshape(out, [*shapes.GetShape(out, 2), p.num_heads * self.dim_per_head])
    if out.shape.rank != 3:  # `post` has left the heads apart.
      return out, probs
    mapping = p.activation_split_dims_mapping.bld
    return self._Shard(out, ['batch', 'length', 'embed'], mapping), probs

  def AttenProbs(
    self,
    theta: NestedMap,
    query: tf.Tensor,
    key: tf.Tensor,
    paddings: tf.Tensor | None,
    segment_mask: tf.Tensor | None,
    per_step_padding: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, None]:
    """Returns the weights from projections [batch, time, heads, dim_per_head], and no divisor."""
    hidden = masks.Hidden(paddings, segment_mask, per_step_padding)
    query, key = _SwapTimeAndHeads(query), _SwapTimeAndHeads(key)
    hidden = self._WithinReach(hidden, _Length(query), _Length(key), None)
    return self._Interleaved(self._Probs(self._Logits(theta, query, key, None), hidden)), None

  def InitStates(
    self, theta: NestedMap, target_batch_size: Any, target_max_length: Any
  ) -> NestedMap:
    """Returns an empty cache for `ExtendStep`, in the layout that `conventions` gives."""
    shape = [target_batch_size, self._kv_heads, target_max_length, self.dim_per_head]
    zeros = tf.zeros(shape, base_layer.FPropDtype(self.params))
    cache = caches.KeyValues(key=zeros, value=zeros)
    return conventions.TimeFirst(cache) if conventions.AreLingvos(self) else cache

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    cached_states: NestedMap | None,
    paddings: tf.Tensor | None,
    segment_mask: tf.Tensor | None,
    per_step_padding: tf.Tensor | None,
    time_step: Any,
    use_short_seq_opt: bool | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Adds [batch, 1, channels] to the cache, and attends from it to all up to `time_step`.

    Without a cache it takes the first steps at once, [batch, steps, channels], and makes one of
    that length. `time_step` is then 0; otherwise it may be [batch]. A time-major cache comes back
    as one, and with that a `per_step_padding` alone says which of its keys are hidden.

    Returns:
      The output [batch, 1, output_dim] and the next cache.
    """
    presumed = conventions.AreLingvos(self, use_short_seq_opt)
    sizes = query_vec.shape[0], self._kv_heads
    time_major = cached_states and conventions.IsTimeMajor(cached_states, *sizes, presumed)
    if time_major:
      cached_states = conventions.RowsFirst(self._CastToFPropDtype(cached_states))
    if by_row := tf.convert_to_tensor(time_step).shape.rank == 1:
      time_step = tf.reshape(time_step, [-1, 1])
    place = [time_step] if self.params.rope_tpl else []  # A subclass may not take it.
    cache = caches.KeyValues(self.ProjectSource(theta, query_vec, query_vec, *place))
    if cached_states is None:
      later = masks.CausalPadding(shapes.GetShape(query_vec)[1], tf.bool)
    elif by_row:
      back = masks.Distances(time_step, 1, shapes.GetShape(cached_states.key)[2])
      now, later = tf.equal(back[:, :, 0, :, None], 0), back < 0
      cache.update({k: tf.where(now, x, cached_states[k]) for k, x in cache.items()})
    else:
      cache.update({k: caches.Put(cached_states[k], time_step, x) for k, x in cache.items()})
      later = tf.range(shapes.GetShape(cache.key)[2]) > time_step
    given = masks.Hidden(paddings, segment_mask, per_step_padding)
    hidden = later if given is None else later | given
    hidden = given if time_major and per_step_padding is not None else hidden
    if cached_states is None and forms.InBlocks(self, MultiHeadedAttention, query_vec, query_vec):
      sight = forms.ForBlocks(self.params, paddings, segment_mask, per_step_padding)
      return self._Attend(theta, query_vec, cache, hidden, time_step, sight._replace(after=0))[
        0
      ], cache
    out, _ = self.Attend(theta, query_vec, cache, hidden, time_step)
    return out, conventions.TimeFirst(cache) if time_major else cache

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
    out, state1 = self._Stream(theta, query_vec, query_vec, paddings, state0)
    return out, paddings, state1

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    """Returns the `flops` and `out_shapes` for the shapes of the arguments of `FProp`."""
    (batch, queries, dim), keys = args[0], args[3][1]
    flops = batch * dim * (15 * queries * keys + 4 * dim * (queries + keys))
    return NestedMap(flops=flops, out_shapes=(args[0], (batch, p.num_heads, queries, keys)))

  def _Stream(
    self, theta: NestedMap, query_vec: tf.Tensor, key_vec: tf.Tensor, paddings: Any, state0: Any
  ) -> tuple[tf.Tensor, NestedMap]:
    x = padding.ApplyPadding(paddings[..., None], key_vec)
    query = x if query_vec is key_vec else query_vec
    seen, state1 = NestedMap(), NestedMap()
    new = NestedMap(paddings=tf.cast(paddings, tf.float32), **self.ProjectSource(theta, x, x))
    for name, axis in (('key', 2), ('value', 2), ('paddings', 1)):
      seen[name], state1[name] = streams.Extend(state0[name], new[name], axis)
    later = masks.CausalPadding(shapes.GetShape(seen.key)[2])[None, state0.key.shape[2] :]
    out, _ = self.Attend(theta, query, seen, masks.Hidden(seen.paddings, None, later))
    return out, state1

  def _WithinReach(self, hidden: Any, queries: Any, keys: Any, first: Any) -> Any:
    """Returns `hidden` with the keys that are too far from their query."""
    p = self.params
    if not (p.sliding_window or p.left_context or p.right_context is not None):
      return hidden
    back = masks.Distances(keys - queries if first is None else first, queries, keys)
    far = [tf.abs(back) >= p.sliding_window] if p.sliding_window else []
    far += [back >= int(p.left_context)] if p.left_context else []
    far += [] if p.right_context is None else [back < -int(p.right_context)]
    return functools.reduce(tf.logical_or, far + ([] if hidden is None else [hidden]))

  def _Project(self, theta: NestedMap, name: str, x: tf.Tensor) -> tf.Tensor:
    """Returns the 'query', 'key' or 'value' as [batch, time, heads, dim_per_head]."""
    if name in self._joined:  # Equal products are merged when the graph is optimised.
      joint = self.children[self._joint].FProp(theta[self._joint], x)
      x = tf.split(joint, len(self._joined), -1)[self._joined.index(name)]
    elif name in self.children:
      x = self.children[name].FProp(theta[name], x)
    else:
      shape = [*shapes.GetShape(x, 2), self._kv_heads, self.dim_per_head]
      x = tf.reshape(self._CastToFPropDtype(x), shape)
    return self._ByHead(x)

  def _Probs(self, logits: tf.Tensor, hidden: tf.Tensor | None) -> tf.Tensor:
    p = self.params
    if p.atten_logit_cap:
      logits = p.atten_logit_cap * tf.tanh(logits / p.atten_logit_cap)
    if not p.use_scale_invariant_atten:
      return masks.Softmax(logits, hidden, p.atten_extra_logit)
    scores = tf.nn.relu(logits) * (1 if hidden is None else tf.cast(~hidden, logits.dtype))
    return tf.math.divide_no_nan(scores, tf.reduce_sum(scores, -1, keepdims=True))

  def _Context(
    self, theta: NestedMap, probs: tf.Tensor, value: tf.Tensor, first_position: Any
  ) -> tf.Tensor:
    return self._Grouped(probs, value)

  def _Interleaved(self, x: tf.Tensor) -> tf.Tensor:
    """With `use_mqa`, the output has the first head of each group, then the second, and so on."""
    if not self.params.use_mqa or self._kv_heads == 1:
      return x
    order = tf.transpose(tf.reshape(tf.range(self.params.num_heads), [self._kv_heads, -1]))
    return tf.gather(x, tf.reshape(order, [-1]), axis=1)

  def _Projection(self, dim: int, is_output: bool = False) -> hyperparams.Params:
    p = self.params
    projection = p.proj_tpl.Copy().Set(
      input_dim=dim, num_heads=p.num_heads, dim_per_head=self.dim_per_head, use_bias=p.use_bias
    )
    if is_output and p.use_output_bias is not None:
      projection.use_bias = p.use_output_bias
    if not is_output:
      projection.make_output_proj_no_op = False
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
      return fused.Batched(x, shared, transpose_b)
    batch, heads, queries, n = shapes.GetShape(x)
    x = tf.reshape(x, [batch, self._kv_heads, group * queries, n])
    y = fused.Batched(x, shared, transpose_b)
    return tf.reshape(y, [batch, heads, queries, shapes.GetShape(y)[3]])


class MultiHeadedAttentionXL(MultiHeadedAttention):
  """Attention that also scores the distance from key to query (Dai et al., 2019, section 3.3)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rel_pos_emb_dim', None, 'Channels of the sinusoids of a distance; an even number.')
    p.Define('skip_term_b', False, 'Whether the score of a distance ignores the query.')
    carried.Refused(p, carried.NO_QUANTISATION, pos_atten_logits_tpl=None)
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
    distances = self.pos_proj.FProp(theta.pos_proj, waves)
    distances = tf.transpose(distances, [1, 0, 2] if waves.shape.rank == 2 else [0, 2, 1, 3])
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


def _Length(by_head: tf.Tensor) -> Any:
  return shapes.GetShape(by_head)[2]


def _SwapTimeAndHeads(x: tf.Tensor) -> tf.Tensor:
  x = tf.convert_to_tensor(x)
  if islands.EvaluatesOpByOp() and x.shape.rank and 1 in x.shape[1:3]:  # This copies nothing.
    batch, first, second, channels = shapes.GetShape(x)
    return tf.reshape(x, [batch, second, first, channels])
  return tf.transpose(x, [0, 2, 1, 3])


def _WithoutPadding(paddings: tf.Tensor | None, x: tf.Tensor) -> tf.Tensor:
  """Zeroes the padded vectors. A row of nothing else keeps its numbers, to average them."""
  if paddings is None:
    return x
  padded = masks.IsSet(paddings)
  has_data = tf.reduce_any(~padded, 1)[:, None, None]
  return padding.ApplyPadding(padded[..., None] & (has_data | ~tf.math.is_finite(x)), x)
