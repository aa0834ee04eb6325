"""Transformer layers and stacks, on [batch, time, channels]."""

import bisect
import functools
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.decoding import caches
from ciklo.core.layers import normalization
from ciklo.core.layers import stacks
from ciklo.core.layers.attention import conventions
from ciklo.core.layers.attention import sublayers
from ciklo.core.model import base_layer
from ciklo.core.state import passes
from ciklo.core.tensors import shapes


class TransformerLayer(base_layer.BaseLayer):
  """Self-attention, optionally attention to a second sequence (`aux`), and a feed-forward block."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('output_dim', 0, 'Channels out, if not input_dim.')
    p.Define('num_heads', None, "If set, replaces the attention templates' own.")
    p.Define('has_aux_atten', False, 'Whether to attend to a second sequence.')
    p.Define('aux_atten_input_dim', None, "Its channels, or that attention's input_dim as a dict.")
    p.Define('mask_self_atten', False, 'Whether a position is kept from seeing later ones.')
    p.Define('packed_input', False, 'Whether `FProp` needs segment masks.')
    p.Define('tr_atten_tpl', sublayers.TransformerAttentionLayer.Params(), 'Attention template.')
    p.Define('tr_self_atten_tpl', None, 'If set, replaces that for the self-attention.')
    dense = sublayers.TransformerFeedForwardLayer.Params().Set(hidden_dim=2048)
    p.Define('tr_fflayer_tpl', dense, 'The last block.')
    carried.Hints(p, 'It would only fill a report.', compute_flops=False)
    return p

  @classmethod
  def CommonParams(
    cls,
    input_dim: int,
    atten_num_heads: int,
    atten_is_relative: bool = False,
    atten_local_context: int | None = None,
    atten_left_context: int | None = None,
    atten_right_context: int | None = None,
    has_aux_atten: bool = False,
    mask_self_atten: bool = False,
    fflayer_hidden_dim: int | None = None,
    fflayer_output_dim: int | None = None,
    dropout_prob: float = 0.0,
  ) -> hyperparams.InstantiableParams[Self]:
    """Returns `Params` with the self-attention and the feed-forward block filled in."""
    p = cls.Params().Set(name='transformer_layer', input_dim=input_dim, num_heads=atten_num_heads)
    contexts = atten_local_context, atten_left_context, atten_right_context
    p.tr_self_atten_tpl = sublayers.TransformerAttentionLayer.CommonParams(
      input_dim, atten_num_heads, mask_self_atten, atten_is_relative, None, *contexts, dropout_prob
    )
    p.tr_fflayer_tpl.Set(residual_dropout_prob=dropout_prob, relu_dropout_prob=dropout_prob)
    p.tr_fflayer_tpl.hidden_dim = fflayer_hidden_dim or 4 * input_dim
    p.output_dim = fflayer_output_dim or input_dim
    return p.Set(has_aux_atten=has_aux_atten, mask_self_atten=mask_self_atten)

  @classmethod
  def SetFPropDtype(cls, p: hyperparams.Params, fprop_dtype: tf.DType | None) -> Any:
    """Sets the type in which the layer and its blocks compute, and returns `p`."""
    for block in filter(None, [p.tr_atten_tpl, p.tr_self_atten_tpl, p.tr_fflayer_tpl]):
      block.cls.SetFPropDtype(block, fprop_dtype)
    return p.Set(fprop_dtype=fprop_dtype)

  @classmethod
  def SetCanonicalShardingParams(
    cls, params: hyperparams.Params, reshape_dim: bool = False, shard_atten_w: bool = True
  ) -> None:
    """Sets the usual mappings for a 2-D `device_mesh`. `reshape_dim` is not needed."""
    atten, dense = params.tr_atten_tpl.atten_tpl, params.tr_fflayer_tpl.fflayer_tpl
    both = 1 not in params.device_mesh.shape[:2]
    outputs = [0, -1, 1] if both else [1, -1, -1]
    atten.weight_split_dims_mapping = [0, 1, -1] if shard_atten_w else [-1, -1, -1]
    atten.activation_split_dims_mapping.Set(blnh=[0, -1, 1, -1] if both else None, bld=outputs)
    dense.weight_split_dims_mapping_list = [[0, 1], [1, 0]]
    dense.activation_split_dims_mapping_list = [[0, -1, 1], outputs]

  @classmethod
  def SetNumInputNodes(cls, p: hyperparams.Params, num_input_nodes: int) -> None:
    """Sets the channels in."""
    p.input_dim = num_input_nodes

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out."""
    return p.output_dim or p.input_dim

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')

    # A template's input_dim is replaced unasked, as no other one could work.
    def Attention(field: str, name: str, input_dim: Any, **fields: Any) -> hyperparams.Params:
      block = self.check.Filled(field, **fields).Set(name=name, input_dim=input_dim)
      self.check.Filled(f'{field}.atten_tpl')
      block.num_heads = p.num_heads or block.num_heads
      block.atten_tpl.packed_input = p.packed_input
      return block

    own = 'tr_self_atten_tpl' if p.tr_self_atten_tpl else 'tr_atten_tpl'
    self.CreateChild(
      'self_atten',
      Attention(own, 'multihead_self_atten', input_dim=dim, is_masked=p.mask_self_atten),
    )
    if p.has_aux_atten:
      aux = p.aux_atten_input_dim or dim
      dims = aux if isinstance(aux, dict) else {'query': dim, 'key': aux, 'value': aux}
      cross = Attention('tr_atten_tpl', 'multihead_cross_atten', input_dim=dims, is_masked=False)
      if cross.atten_tpl.rope_tpl or cross.atten_tpl.sliding_window:
        self.check.Fail(
          'tr_atten_tpl', 'without rope_tpl and sliding_window; give those to tr_self_atten_tpl'
        )
      self.CreateChild('cross_atten', cross)
    else:
      self.check.Choice('aux_atten_input_dim', [None])
    width = self.check.Integer('output_dim', minimum=0) or dim
    resizes = width != dim or getattr(p.tr_fflayer_tpl, 'output_dim', 0)
    dense = self.check.Filled('tr_fflayer_tpl', output_dim=width if resizes else None)
    self.CreateChild('fflayer', dense.Set(name='tr_fflayer', input_dim=dim))

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    paddings: tf.Tensor | None,
    aux_vec: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    per_step_padding_override: tf.Tensor | None = None,
    aux_per_step_padding_override: tf.Tensor | None = None,
    segment_mask: tf.Tensor | None = None,
    aux_segment_mask: tf.Tensor | None = None,
    context_vecs: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Returns the outputs, and the weights of `self_atten` and `aux_atten`.

    `TransformerAttentionLayer.FProp` describes the arguments. Those with `aux` in their names are
    for the second sequence. If that has fewer rows, row i attends to its row i % batch.
    """
    self.check.Choice('has_aux_atten', [aux_vec is not None])
    if segment_mask is None or (aux_vec is not None and aux_segment_mask is None):
      self.check.Choice('packed_input', [False])
    probs = NestedMap()
    x, probs.self_atten = self.self_atten.FProp(
      theta.self_atten,
      query_vec,
      None,
      paddings,
      per_step_padding_override,
      segment_mask,
      **({} if context_vecs is None else {'context_vecs': context_vecs}),
    )
    if aux_vec is not None:
      rows, batch = x.shape[0], self._GetSourceBatchSize(aux_vec)
      if rows and isinstance(batch, int) and 1 < batch < rows:
        aux_vec, aux_paddings = tf.nest.map_structure(
          lambda y: y if y is None else tf.concat([y] * (rows // batch), 0), (aux_vec, aux_paddings)
        )
      x, probs.aux_atten = self.cross_atten.FProp(
        theta.cross_atten, x, aux_vec, aux_paddings, aux_per_step_padding_override, aux_segment_mask
      )
    own = None
    if paddings is not None and getattr(self.fflayer, 'mixes_positions', True):
      own = paddings[:, -shapes.GetShape(x)[1] :]
    return self.fflayer.FProp(theta.fflayer, x, own), probs

  def InitStates(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Returns an empty cache, given `target_batch_size` and `target_max_length`."""
    return self.self_atten.InitStates(theta.self_atten, *args, **kwargs)

  def ProjectAux(self, theta: NestedMap, aux_vec: tf.Tensor, aux_paddings: tf.Tensor) -> NestedMap:
    """Returns what `ExtendStep` takes in place of `aux_vec`, so as not to project it each time."""
    return self.cross_atten.ProjectSource(theta.cross_atten, aux_vec, aux_paddings)

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    aux_vec: Any,
    aux_paddings: tf.Tensor | None,
    cached_states: NestedMap | None,
    time_step: Any,
    per_step_padding: Any = None,
    use_short_seq_opt: Any = None,
    *,
    compute_atten_probs: bool = True,
    segment_mask: tf.Tensor | None = None,
    aux_segment_mask: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor | None, NestedMap]:
    """Takes one step [rows, 1, input_dim], of which row i has the second sequence i % batch.

    `conventions` says when a sequence's rows lie together instead. The masks are [rows, 1, keys].

    Returns:
      The output, the weights on the second sequence or None, and the next cache.
    """
    self.check.Choice('has_aux_atten', [aux_vec is not None])
    per_step_padding, use_short_seq_opt = conventions.InOrder(per_step_padding, use_short_seq_opt)
    rest, more = conventions.AfterTime(self, per_step_padding, use_short_seq_opt)
    more |= conventions.Given(segment_mask=segment_mask)
    x, cache = self.self_atten.ExtendStep(
      theta.self_atten, query_vec, cached_states, time_step, *rest, **more
    )
    probs, projected = None, self._IsProjected(aux_vec)
    together = conventions.AreLingvos(self, use_short_seq_opt) or aux_segment_mask is not None
    if projected and aux_segment_mask is not None:
      raise errors.UserError(f'{self.path} takes an aux_segment_mask only without ProjectAux.')
    if aux_vec is not None and together and not projected:
      x, probs = self._AttendByGroups(theta, x, aux_vec, aux_paddings, aux_segment_mask)
    elif aux_vec is not None:
      aux = aux_vec if projected else self.ProjectAux(theta, aux_vec, aux_paddings)
      x, probs = self.cross_atten.AttendStep(theta.cross_atten, x, aux, aux_paddings)
    x = self.fflayer.FProp(theta.fflayer, x, None)
    return x, probs if compute_atten_probs else None, cache

  def _AttendByGroups(
    self, theta: NestedMap, x: tf.Tensor, aux_vec: Any, paddings: Any, mask: tf.Tensor | None
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Takes the rows that share a second sequence as one row of queries."""
    (rows, _, dim), batch = shapes.GetShape(x), self._GetSourceBatchSize(aux_vec)
    keys = self._GetSourceLength(aux_vec)
    mask = None if mask is None else tf.reshape(mask, [batch, 1, -1, keys])
    x, probs = self.cross_atten.FProp(
      theta.cross_atten, tf.reshape(x, [batch, -1, dim]), aux_vec, paddings, segment_mask=mask
    )
    probs = tf.reshape(tf.transpose(probs, [0, 2, 1, 3]), [rows, probs.shape[1], 1, keys])
    return tf.reshape(x, [rows, 1, dim]), probs

  def _IsProjected(self, aux_vec: Any) -> bool:
    return isinstance(aux_vec, dict)

  def _GetSourceBatchSize(self, aux_vec: Any) -> Any:
    return shapes.GetShape(aux_vec)[0]

  def _GetSourceLength(self, aux_vec: Any) -> Any:
    return shapes.GetShape(aux_vec)[1]


class TransformerDecoderLayer(TransformerLayer):
  """A masked layer with attention to the encoder."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(has_aux_atten=True, mask_self_atten=True)


class StackedTransformerLayers(stacks.Stack):
  """An encoder or a decoder. `x_layers` is the list of its layers, or if `stacked` the one."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_layers', 0, 'Number of layers.')
    p.Define('mdl_dim', None, 'Channels in and out.')
    p.Define('hidden_dim', None, 'Channels within the feed-forward blocks.')
    p.Define('num_atten_heads', None, 'Number of heads.')
    p.Define('dropout_prob', None, "If set, replaces every chance of dropout in the layers' own.")
    p.Define('has_aux_atten', False, 'Whether to attend to a second sequence.')
    p.Define('mask_self_atten', False, 'Whether a position is kept from seeing later ones.')
    p.Define('add_unnormalized_input', True, 'Whether skip connections avoid the attention norm.')
    p.Define('packed_input', False, 'Whether `FProp` needs segment masks.')
    p.Define('final_layer_norm', False, 'Whether the output is normalised.')
    p.Define('layernorm_tpl', normalization.LayerNorm.Params(), 'Template of that norm.')
    p.Define(
      'transformer_layer_params_tpl',
      TransformerLayer.Params(),
      'Template of the layers, or a list of them, each for an equal run of layers.',
    )
    p.Define('full_attention_layers', None, 'Numbers of the layers that have no sliding window.')
    p.Define(
      'stochastic_depth_droppath_prob',
      None,
      "If set, the last layer's residual_droppath_prob, to which the others' rises from 0.",
    )
    carried.Hints(p, 'There is one layer norm, which is fused.', use_fused_layernorm=False)
    carried.Hints(p, 'It only places the layers.', splits=None)
    carried.Refused(
      p,
      'Put a FunnelPoolingLayer between two stacks, which pools the keys too: another model.',
      funnel_pool_strides=None,
      funnel_pool_begin_intacts=None,
    )
    carried.Refused(
      p,
      'Use a TransformerMoeLayer as tr_fflayer_tpl, which routes otherwise and has other weights.',
      moe_layers=[],
      moe_layer_tpl=None,
    )
    carried.Hints(
      p, 'It is of the moe_layers alone.', num_experts=0, num_groups=1, min_group_size=None
    )
    return p

  @classmethod
  def GetSplitForLayer(cls, buckets: list[int], layer_index: int) -> int:
    """Returns the part that has a layer, given the last layer of each."""
    if layer_index > buckets[-1]:
      raise errors.Refused(f'layer {layer_index} lies past the splits {buckets}.')
    return bisect.bisect_left(buckets, layer_index)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, count = self.params, self.check.Integer('num_layers')
    numbers = (
      self.check.Integers('full_attention_layers', minimum=0) if p.full_attention_layers else []
    )
    if any(i >= count for i in numbers):
      self.check.Fail('full_attention_layers', f'numbers below {count}')
    field, depth = 'transformer_layer_params_tpl', 'stochastic_depth_droppath_prob'
    kinds = len(p.Get(field)) if isinstance(p.Get(field), list) else 0
    if kinds and count % kinds:
      self.check.Fail('num_layers', f'a multiple of the number of templates, {kinds}')
    last = self.check.Number(depth, 0, 1, '[)', optional=True)
    first, others = self._Layer(f'{field}[0]' if kinds else field), {}
    for i in range(count):
      if i in numbers or last or kinds > 1:
        others[i] = own = self._Layer(f'{field}[{i * kinds // count}]' if kinds else field)
        if i in numbers:
          (own.tr_self_atten_tpl or own.tr_atten_tpl).atten_tpl.sliding_window = None
        for block in filter(None, [own.tr_atten_tpl, own.tr_self_atten_tpl, own.tr_fflayer_tpl]):
          if last:
            block.residual_droppath_prob = last * i / max(count - 1, 1)
    self.CreateBlocks('x_layers', first, count, others)
    if p.final_layer_norm:
      self.CreateChild('final_ln', self.check.Filled('layernorm_tpl', input_dim=first.input_dim))

  def _Layer(self, template: str) -> hyperparams.Params:
    """Returns the template at a path, filled in."""
    p = self.params
    layer = self.check.Filled(
      template,
      input_dim=p.mdl_dim,
      num_heads=p.num_atten_heads,
      has_aux_atten=p.has_aux_atten,
      mask_self_atten=p.mask_self_atten,
      packed_input=p.packed_input,
    )
    dense, chance = layer.tr_fflayer_tpl, self.check.Number('dropout_prob', 0, 1, '[)', True)
    dense.hidden_dim = p.hidden_dim or dense.hidden_dim
    for block in filter(None, [layer.tr_atten_tpl, layer.tr_self_atten_tpl]):
      block.add_unnormalized_input &= p.add_unnormalized_input
      if chance is not None:
        block.Set(atten_dropout_prob=chance, residual_dropout_prob=chance)
        dense.Set(relu_dropout_prob=chance, residual_dropout_prob=chance)
    if layer.output_dim not in (0, layer.input_dim):
      self.check.Fail(f'{template}.output_dim', f'0 or {layer.input_dim} in a stack')
    return layer.Set(name='layer')

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    paddings: tf.Tensor | None = None,
    *args: Any,
    collect_per_layer_output: bool = False,
    **kwargs: Any,
  ) -> tuple[Any, ...]:
    """Takes the arguments of `FPropWithWeights`, and returns the outputs and `paddings`.

    With `collect_per_layer_output` a list of the layers' outputs follows, and a None is left out.
    """
    if collect_per_layer_output:
      x, outputs = self._Run('outputs', theta, query_vec, paddings, *args, **kwargs)
      outputs = tf.unstack(outputs) if self.params.stacked else outputs
      return (x, outputs) if paddings is None else (x, paddings, outputs)
    # A loop would keep the weights of all its layers, and remat would differentiate them.
    own = base_layer.Overrides(type(self), StackedTransformerLayers, 'FPropWithWeights')
    bare = self.params.stacked or (self.params.remat != 'none' and not own)
    run = functools.partial(self._Run, None) if bare else self.FPropWithWeights
    return run(theta, query_vec, paddings, *args, **kwargs)[0], paddings

  def FPropWithWeights(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    paddings: tf.Tensor | None = None,
    aux_vec: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    per_step_padding_override: tf.Tensor | None = None,
    segment_mask: tf.Tensor | None = None,
    aux_segment_mask: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, list[NestedMap]]:
    """Is `TransformerLayer.FProp`, with a list of each layer's attention weights."""
    given = paddings, aux_vec, aux_paddings, per_step_padding_override
    x, weights = self._Run('weights', theta, query_vec, *given, segment_mask, aux_segment_mask)
    if self.params.stacked:
      weights = [weights.Transform(lambda y, i=i: y[i]) for i in range(self.params.num_layers)]
    return x, weights

  def _Run(
    self,
    kept: str | None,
    theta: NestedMap,
    query_vec: tf.Tensor,
    paddings: tf.Tensor | None = None,
    aux_vec: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    per_step_padding_override: tf.Tensor | None = None,
    segment_mask: tf.Tensor | None = None,
    aux_segment_mask: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, Any]:
    def Block(layer: Any, own: NestedMap, x: tf.Tensor, shared: Any, _: None) -> tuple[Any, Any]:
      x, probs = layer.FProp(own, self._Shard(x, ['batch', 'length', 'embed']), *shared)
      return x, {'weights': probs, 'outputs': x, None: None}[kept]

    masks = per_step_padding_override, None, segment_mask, aux_segment_mask
    shared = paddings, aux_vec, aux_paddings, *masks
    free = self.do_eval and query_vec.shape[1] is None and not kept
    x, weights = self.RunBlocks(theta, Block, query_vec, shared, None, paddings, unrolled=free)
    return self.Finish(theta, x), weights

  def Finish(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    """Maps the last layer's output to the stack's."""
    return self.final_ln.FProp(theta.final_ln, x) if self.params.final_layer_norm else x

  def InitStates(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Returns an empty cache, given `target_batch_size` and `target_max_length`."""
    if self.params.stacked:  # A search wants the rows first. These caches do not grow.
      if conventions.AreLingvos(self):
        self.check.Fail('stacked', 'False for a BeamSearchHelper, which wants the time first')
      one = self.x_layers.InitStates(passes.Map(lambda w: w[0], theta.x_layers), *args, **kwargs)
      count = self.params.num_layers
      return NestedMap(x_layers=NestedMap(one).Transform(lambda y: tf.repeat(y[:, None], count, 1)))
    pairs = zip(self.x_layers, theta.x_layers, strict=True)
    return NestedMap(x_layers=[layer.InitStates(own, *args, **kwargs) for layer, own in pairs])

  def Prefill(
    self, theta: NestedMap, query_vec: tf.Tensor, paddings: tf.Tensor, room: int
  ) -> NestedMap:
    """Returns the cache after [batch, time, mdl_dim], read in one pass, with `room` more steps."""
    self.check.Choice('has_aux_atten', [False])

    def Block(layer: Any, own: NestedMap, x: tf.Tensor, hidden: Any, _: None) -> tuple[Any, Any]:
      x, _, cache = layer.ExtendStep(own, x, None, None, None, 0, hidden)
      return x, caches.KeyValues(cache.Transform(lambda y: caches.Longer(y, room)))

    grows = query_vec.shape[1] is None
    _, found = self.RunBlocks(theta, Block, query_vec, paddings[:, None], unrolled=grows)
    return NestedMap(x_layers=found if isinstance(found, list) else _Turned(found))

  def ProjectAux(self, theta: NestedMap, aux_vec: tf.Tensor, aux_paddings: tf.Tensor) -> Any:
    """Returns what `ExtendStep` takes in place of `aux_vec`, so as not to project it each time."""

    def Block(layer: Any, own: NestedMap, x: tf.Tensor, paddings: Any, _: None) -> tuple[Any, Any]:
      return x, layer.ProjectAux(own, x, paddings)

    return self.RunBlocks(theta, Block, aux_vec, aux_paddings)[1]

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    aux_vec: Any,
    aux_paddings: tf.Tensor | None,
    cached_states: NestedMap,
    time_step: Any,
    per_step_padding: Any = None,
    use_short_seq_opt: Any = None,
    **kwargs: Any,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Is `TransformerLayer.ExtendStep`, and returns the output and the next cache."""
    given = conventions.InOrder(per_step_padding, use_short_seq_opt)
    rest, more = conventions.AfterTime(self, *given)
    kwargs |= more
    stacked = self.params.stacked and not isinstance(cached_states.x_layers, list)
    projected = isinstance(aux_vec, (dict, list) if self.params.stacked else list)

    def Block(layer: Any, own: NestedMap, x: tf.Tensor, _: None, part: Any) -> tuple[Any, Any]:
      cache, aux = part[0], part[1] if projected else aux_vec
      x, _, cache = layer.ExtendStep(own, x, aux, aux_paddings, cache, time_step, *rest, **kwargs)
      return x, cache

    parts = [_Turned(cached_states.x_layers) if stacked else cached_states.x_layers]
    parts += [aux_vec] * projected
    each = parts if stacked else list(zip(*parts, strict=True))
    x, found = self.RunBlocks(theta, Block, query_vec, each=each, unrolled=not stacked)
    return self.Finish(theta, x), NestedMap(x_layers=_Turned(found) if stacked else found)


def _Turned(cache: NestedMap) -> NestedMap:
  """Swaps the rows and the layers."""
  return NestedMap(cache).Transform(lambda y: tf.transpose(y, [1, 0, *range(2, y.shape.rank)]))
