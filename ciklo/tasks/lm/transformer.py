"""The Transformer as the body of a language model."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import stacks
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import transformer
from ciklo.core.tensors import shapes
from ciklo.tasks.lm import body


class StackBody(body.Body):
  """What the Transformers share: `stack`, and the `dropout` on its input."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('hidden_dim', 512, 'Channels within the feed-forward blocks.')
    p.Define('num_heads', 4, 'Number of attention heads.')
    p.Define('layer_tpl', transformer.TransformerLayer.Params(), 'Template of the layers.')
    p.layer_tpl.tr_atten_tpl.atten_tpl.enable_per_dim_scale = False
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('dropout', dropout.WithChance(self.check, 'dropout_prob'))
    layer = self._Layer()
    for block in (layer.tr_atten_tpl, layer.tr_fflayer_tpl):
      block.residual_dropout_prob = block.residual_dropout_prob or p.dropout_prob
    stack = transformer.StackedTransformerLayers.Params().Set(
      num_layers=p.num_layers,
      mdl_dim=p.model_dim,
      hidden_dim=p.hidden_dim,
      num_atten_heads=p.num_heads,
      mask_self_atten=True,
      final_layer_norm=True,
      layernorm_tpl=layer.tr_fflayer_tpl.ln_tpl.Copy(),
      transformer_layer_params_tpl=layer,
      **self._StackFields(),
    )
    self.CreateChild('stack', stack)

  def _Layer(self) -> hyperparams.Params:
    return self.params.layer_tpl.Copy()

  def _StackFields(self) -> dict[str, Any]:
    return {}


class Transformer(StackBody):
  """A decoder, by default with a learned vector for each position (Radford et al., 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('max_positions', 0, 'The longest context; 0 is the length of a row.')
    p.Define('learned_positions', True, 'Whether it has those. Rotary attention needs none.')
    p.Define('full_attention_layers', None, 'Numbers of the layers that have no sliding window.')
    carried.Rare(
      p,
      'separate_documents',
      True,
      "If False, attention and positions run on through a row's documents, as in GPT-2's training.",
    )
    stacks.DefineFields(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, length = self.params, self.params.batch_shape[1]
    self._context = self.check.Integer('max_positions', minimum=0) or length
    if self._context < length:
      self.check.Fail('max_positions', f'at least input.sequence_length, {length}')
    table = embedding.SimpleEmbeddingLayer.Params()
    if self.check.Choice('learned_positions', [True, False]):
      self.CreateChild('position', table.Set(vocab_size=self._context, embedding_dim=p.model_dim))

  def _StackFields(self) -> dict[str, Any]:
    p = self.params
    return {**stacks.FieldsOf(p), 'full_attention_layers': p.full_attention_layers}

  @property
  def remembers(self) -> bool:
    return False

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    if self.check.Choice('separate_documents', [True, False]):
      return self._ByDocument(theta, inputs, starts)
    x = self._Placed(theta, inputs, tf.range(shapes.GetShape(starts)[1]))
    return self.stack.FProp(theta.stack, self.dropout.FProp(theta.dropout, x))[0]

  def _ByDocument(self, theta: NestedMap, inputs: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    documents = tf.cumsum(starts, 1)
    apart = masks.SegmentMask(documents, documents)
    earlier = (apart[:, 0] >= 0) & (masks.CausalPadding(shapes.GetShape(starts)[1]) < 1)
    x = self._Placed(theta, inputs, tf.reduce_sum(tf.cast(earlier, tf.int32), -1) - 1)
    x = self.dropout.FProp(theta.dropout, x)
    return self.stack.FProp(theta.stack, x, segment_mask=apart)[0]

  def InitStates(self, theta: NestedMap, batch_size: int, max_length: int) -> Any:
    if max_length <= self._context:
      return self.stack.InitStates(theta.stack, batch_size, max_length)
    # Each step then moves all positions, so nothing can be cached but the inputs.
    window = tf.zeros([batch_size, self._context, self.params.model_dim])
    return NestedMap(window=self._CastToFPropDtype(window))

  def ExtendStep(
    self, theta: NestedMap, inputs: tf.Tensor, state: Any, time: tf.Tensor
  ) -> tuple[tf.Tensor, Any]:
    if 'window' in state:
      window = tf.concat([state.window[:, 1:], inputs[:, None]], 1)
      starts = tf.one_hot([tf.maximum(self._context - 1 - time, 0)], self._context)
      read = self.FProp if self.params.separate_documents else self._ByDocument
      return read(theta, window, starts)[:, -1], NestedMap(window=window)
    if 'skipped' not in state:
      x = self._Placed(theta, inputs, time)
      x, state = self.stack.ExtendStep(theta.stack, x[:, None], None, None, state, time)
      return x[:, 0], state
    x, room = self._Placed(theta, inputs, time - state.skipped), state.cache.Flatten()[0]
    hidden = tf.range(shapes.GetShape(room)[-2]) < state.skipped[:, None, None]
    x, cache = self.stack.ExtendStep(
      theta.stack, x[:, None], None, None, state.cache, time, tf.cast(hidden, tf.float32)
    )
    return x[:, 0], NestedMap(state, cache=cache)

  def CanPrefill(self, max_length: int) -> bool:
    """Not if a step would see the others of its pass, or is written by a subclass."""
    methods = 'InitStates', 'ExtendStep', 'ProjectSource'
    found = (getattr(type(x), name, Transformer) for x in self.Walk() for name in methods)
    mixes = any(getattr(x, 'mixes_positions', False) for x in self.Walk())
    ours = all(x.__module__.startswith('ciklo.') for x in found)
    return max_length <= self._context and ours and not mixes

  def Prefill(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, steps: int
  ) -> NestedMap:
    """Returns the state after [batch, time, model_dim], padded on the left, for `steps` more.

    `ExtendStep` then counts the padding in its time. If that has no static size, the caches grow.
    """
    skipped = tf.reduce_sum(tf.cast(paddings, tf.int32), 1)
    x = self._Placed(theta, inputs, tf.range(shapes.GetShape(inputs)[1]) - skipped[:, None])
    room = 0 if inputs.shape[1] is None else steps
    return NestedMap(cache=self.stack.Prefill(theta.stack, x, paddings, room), skipped=skipped)

  def _Placed(self, theta: NestedMap, x: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    if not self.params.learned_positions:
      return x
    # Only padding, and the steps of a row that has ended, lie outside the table.
    inside = tf.clip_by_value(positions, 0, self._context - 1)
    return x + self.position.EmbLookup(theta.position, inside)
