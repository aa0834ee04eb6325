"""Batch-major Transformer layers in the forms that Lingvo repeats and pipelines."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import normalization
from ciklo.core.layers import stacks
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import transformer
from ciklo.core.state import passes
from ciklo.core.tensors import shapes


class RepeatedTransformerLayer(stacks.Stack):
  """Copies of a layer. Their attention weights and caches are stacked on a first axis."""

  STEPS_AS_LINGVO = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(stacked=True)
    p.Define('body', transformer.TransformerLayer.Params(), 'The layer.')
    p.Define('repeat', 1, 'Number of copies.')
    p.Define('per_layer_vars', False, 'Whether each has its own variables, not a part of a stack.')
    p.Define('atten_prob_aggregation', None, "With 'mean', the copies' weights are averaged.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('atten_prob_aggregation', [None, 'mean'])
    self.check.Choice('stacked', [True])
    body, count = self.check.Filled('body'), self.check.Integer('repeat')
    if not params.per_layer_vars:
      self.CreateBlocks('body', body.Set(name=body.name or 'body'), count)
      return
    self.check.Choice('remat', ['none'])
    self.check.Choice('micro_batches', [None])
    for name in self._Copies():
      self.CreateChild(name, body)

  def _child_variable_scope_override(self) -> dict[str, list[Any]]:
    return {name: [self.params.name, name.removeprefix('body_')] for name in self._Copies()}

  def FProp(
    self, theta: NestedMap, query_vec: tf.Tensor, paddings: tf.Tensor | None, **kwargs: Any
  ) -> tuple[tf.Tensor, Any]:
    """Is the body's `FProp`."""

    def Block(layer: Any, own: NestedMap, x: tf.Tensor, shared: Any, _: None) -> Any:
      return layer.FProp(own, x, **shared)

    x, probs = self._Run(theta, Block, query_vec, {'paddings': paddings, **kwargs})
    return x, self._Aggregated(probs)

  def InitStates(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Returns an empty cache, given `target_batch_size` and `target_max_length`."""
    if names := self._Copies():
      layer, own = self.children[names[0]], theta[names[0]]
    else:
      layer, own = self.body, passes.Map(lambda w: w[0], theta.body)
    one = layer.InitStates(own, *args, **kwargs)
    return passes.Map(lambda x: tf.stack([x] * self.params.repeat), one)

  def ExtendStep(
    self, theta: NestedMap, query_vec: tf.Tensor, *, cached_states: NestedMap, **kwargs: Any
  ) -> tuple[tf.Tensor, Any, NestedMap]:
    """Is the body's `ExtendStep`."""

    def Block(layer: Any, own: NestedMap, x: tf.Tensor, shared: Any, cache: Any) -> Any:
      x, *rest = layer.ExtendStep(own, x, cached_states=cache, **shared)
      return x, rest

    x, (probs, cache) = self._Run(theta, Block, query_vec, kwargs, cached_states)
    return x, self._Aggregated(probs), cache

  def _Copies(self) -> list[str]:
    p = self.params
    return [f'body_iter_{i:05d}' for i in range(p.repeat) if p.per_layer_vars]

  def _Run(
    self, theta: NestedMap, fn: Callable[..., Any], x: tf.Tensor, shared: Any, each: Any = None
  ) -> tuple[tf.Tensor, Any]:
    if not self.params.per_layer_vars:
      return self.RunBlocks(theta, fn, x, shared, each, shared.get('paddings'))
    found = []
    for i, name in enumerate(self._Copies()):
      x, y = fn(self.children[name], theta[name], x, shared, passes.Map(itemgetter(i), each))
      found.append(passes.Leaves(y))
    return x, found[0].Pack(map(tf.stack, zip(*(y.tensors for y in found), strict=True)))

  def _Aggregated(self, probs: Any) -> Any:
    mean = self.params.atten_prob_aggregation
    return passes.Map(lambda x: tf.reduce_mean(x, 0), probs) if mean else probs


class GPipeBatchMajorTransformerLayer(transformer.TransformerLayer):
  """A layer that takes and returns all the tensors of an encoder and a decoder."""

  STEPS_AS_LINGVO = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('output_layer_norm', False, 'Whether the output is normalised.')
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of that norm.')
    return p

  @classmethod
  def SetupDeterministicDropout(cls, params: hyperparams.Params) -> hyperparams.Params:
    """Returns `params`, as every dropout repeats its draws."""
    return params

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if params.output_layer_norm:
      norm = self.check.Filled('ln_tpl', input_dim=self.NumOutputNodes(params))
      self.CreateChild('layer_norm', norm.Set(name='output_ln'))

  def FProp(  # type: ignore[override]
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    target_vecs: tf.Tensor | None,
    target_paddings: tf.Tensor | None,
    encoder_self_atten_segment_mask: tf.Tensor | None,
    decoder_self_atten_segment_mask: tf.Tensor | None,
    decoder_cross_atten_segment_mask: tf.Tensor | None,
  ) -> tuple[Any, ...]:
    """Returns its arguments with new `target_vecs` if `has_aux_atten`, and else new `source_vecs`.

    The masks are [batch, 1, queries, keys], and 1 for hidden keys. Only `packed_input` reads them.
    """
    given = [
      encoder_self_atten_segment_mask,
      decoder_self_atten_segment_mask,
      decoder_cross_atten_segment_mask,
    ]
    source, target, cross = (
      x * masks.GetDtypeMin(x.dtype) if self.params.packed_input and x is not None else None
      for x in given
    )
    if self.params.has_aux_atten:
      both = target_vecs, target_paddings, source_vecs, source_paddings
      x, _ = super().FProp(theta, *both, segment_mask=target, aux_segment_mask=cross)
      target_vecs = self._Finish(theta, x)
    else:
      x, _ = super().FProp(theta, source_vecs, source_paddings, segment_mask=source)
      source_vecs = self._Finish(theta, x)
    return source_vecs, source_paddings, target_vecs, target_paddings, *given

  def ExtendStep(  # type: ignore[override]
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    aux_vec: tf.Tensor,
    aux_paddings: tf.Tensor,
    cached_states: NestedMap,
    time_step: Any,
    use_short_seq_opt: bool = False,
  ) -> tuple[tf.Tensor, tf.Tensor | None, NestedMap]:
    """Is that of the base class, with weights [batch, heads, rows of an example, keys]."""
    aux = aux_vec if self.params.has_aux_atten else None
    x, probs, cache = super().ExtendStep(
      theta, query_vec, aux, aux_paddings, cached_states, time_step, None, use_short_seq_opt
    )
    if probs is not None:
      _, heads, _, keys = shapes.GetShape(probs)
      probs = tf.reshape(probs, [self._GetSourceBatchSize(aux), -1, heads, keys])
      probs = tf.transpose(probs, [0, 2, 1, 3])
    return self._Finish(theta, x), probs, cache

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: Any, *args: Any) -> NestedMap:
    """Returns rough `flops`, and the `out_shapes`, for inputs of these shapes."""
    return NestedMap(flops=5 * inputs[1] * inputs.num_elements(), out_shapes=(inputs, *args))

  def _Finish(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    return self.layer_norm.FProp(theta.layer_norm, x) if self.params.output_layer_norm else x
