"""Transformer layers and stacks, on [batch, time, channels]."""

import functools
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import caches
from ciklo.core.layers import normalization
from ciklo.core.layers import stacks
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
    p.Define('output_dim', 0, 'Channels out: 0 or input_dim.')
    p.Define('num_heads', None, "If set, replaces the attention templates' own.")
    p.Define('has_aux_atten', False, 'Whether to attend to a second sequence.')
    p.Define('aux_atten_input_dim', None, 'Its channels, if not input_dim.')
    p.Define('mask_self_atten', False, 'Whether a position is kept from seeing later ones.')
    p.Define('packed_input', False, 'Whether `FProp` needs segment masks.')
    p.Define('tr_atten_tpl', sublayers.TransformerAttentionLayer.Params(), 'Attention template.')
    p.Define('tr_self_atten_tpl', None, 'If set, replaces that for the self-attention.')
    p.Define('tr_fflayer_tpl', sublayers.TransformerFeedForwardLayer.Params(), 'The last block.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    self.check.Choice('output_dim', [0, dim])

    def Attention(field: str, name: str, **fields: Any) -> hyperparams.Params:
      block = self.check.Filled(field, **fields).Set(name=name)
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
      dims = {'query': dim, 'key': aux, 'value': aux}
      cross = Attention('tr_atten_tpl', 'multihead_cross_atten', input_dim=dims, is_masked=False)
      if cross.atten_tpl.rope_tpl or cross.atten_tpl.sliding_window:
        self.check.Fail(
          'tr_atten_tpl', 'without rope_tpl and sliding_window; give those to tr_self_atten_tpl'
        )
      self.CreateChild('cross_atten', cross)
    else:
      self.check.Choice('aux_atten_input_dim', [None])
    dense = self.check.Filled('tr_fflayer_tpl', input_dim=dim)
    self.CreateChild('fflayer', dense.Set(name='tr_fflayer'))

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
    for the second sequence.
    """
    self.check.Choice('has_aux_atten', [aux_vec is not None])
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
    per_step_padding: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor | None, NestedMap]:
    """Takes one step [rows, 1, input_dim], of which row i has the second sequence i % batch.

    Returns:
      The output, the weights on the second sequence or None, and the next cache.
    """
    self.check.Choice('has_aux_atten', [aux_vec is not None])
    x, cache = self.self_atten.ExtendStep(
      theta.self_atten, query_vec, cached_states, time_step, per_step_padding
    )
    probs = None
    if aux_vec is not None:
      aux = aux_vec if isinstance(aux_vec, dict) else self.ProjectAux(theta, aux_vec, aux_paddings)
      x, probs = self.cross_atten.AttendStep(theta.cross_atten, x, aux, aux_paddings)
    return self.fflayer.FProp(theta.fflayer, x, None), probs, cache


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
    p.Define('transformer_layer_params_tpl', TransformerLayer.Params(), 'Template of the layers.')
    p.Define('full_attention_layers', None, 'Numbers of the layers that have no sliding window.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    layer = self.check.Filled(
      'transformer_layer_params_tpl',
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
    count, full = self.check.Integer('num_layers'), layer.Set(name='layer').Copy()
    numbers = (
      self.check.Integers('full_attention_layers', minimum=0) if p.full_attention_layers else []
    )
    if any(i >= count for i in numbers):
      self.check.Fail('full_attention_layers', f'numbers below {count}')
    if numbers:
      (full.tr_self_atten_tpl or full.tr_atten_tpl).atten_tpl.sliding_window = None
    self.CreateBlocks('x_layers', layer, count, dict.fromkeys(numbers, full))
    if p.final_layer_norm:
      self.CreateChild('final_ln', self.check.Filled('layernorm_tpl', input_dim=layer.input_dim))

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    paddings: tf.Tensor | None = None,
    *args: Any,
    **kwargs: Any,
  ) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Takes the arguments of `FPropWithWeights`, and returns the outputs and `paddings`."""
    # A loop would keep the weights of all its layers.
    run = functools.partial(self._Run, False) if self.params.stacked else self.FPropWithWeights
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
    x, weights = self._Run(True, theta, query_vec, *given, segment_mask, aux_segment_mask)
    if self.params.stacked:
      weights = [weights.Transform(lambda y, i=i: y[i]) for i in range(self.params.num_layers)]
    return x, weights

  def _Run(
    self,
    with_weights: bool,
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
      return x, probs if with_weights else None

    masks = per_step_padding_override, None, segment_mask, aux_segment_mask
    shared = paddings, aux_vec, aux_paddings, *masks
    free = self.do_eval and query_vec.shape[1] is None and not with_weights
    x, weights = self.RunBlocks(theta, Block, query_vec, shared, None, paddings, unrolled=free)
    return self.Finish(theta, x), weights

  def Finish(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    """Maps the last layer's output to the stack's."""
    return self.final_ln.FProp(theta.final_ln, x) if self.params.final_layer_norm else x

  def InitStates(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Returns an empty cache, given `target_batch_size` and `target_max_length`."""
    if self.params.stacked:  # A search wants the rows first. These caches do not grow.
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
    per_step_padding: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Is `TransformerLayer.ExtendStep`, and returns the output and the next cache."""
    stacked = self.params.stacked and not isinstance(cached_states.x_layers, list)
    projected = isinstance(aux_vec, (dict, list))

    def Block(layer: Any, own: NestedMap, x: tf.Tensor, _: None, part: Any) -> tuple[Any, Any]:
      cache, aux = part[0], part[1] if projected else aux_vec
      x, _, cache = layer.ExtendStep(own, x, aux, aux_paddings, cache, time_step, per_step_padding)
      return x, cache

    parts = [_Turned(cached_states.x_layers) if stacked else cached_states.x_layers]
    parts += [aux_vec] * projected
    each = parts if stacked else list(zip(*parts, strict=True))
    x, found = self.RunBlocks(theta, Block, query_vec, each=each, unrolled=not stacked)
    return self.Finish(theta, x), NestedMap(x_layers=_Turned(found) if stacked else found)


def _Turned(cache: NestedMap) -> NestedMap:
  """Swaps the rows and the layers."""
  return NestedMap(cache).Transform(lambda y: tf.transpose(y, [1, 0, *range(2, y.shape.rank)]))
