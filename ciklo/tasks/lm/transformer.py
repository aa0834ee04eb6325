"""Transformer language models with absolute positions."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import stacks
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import transformer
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
  """A decoder with a learned vector for each position (Radford et al., 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('max_positions', 0, 'The longest context; 0 is the length of a row.')
    stacks.DefineFields(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, length = self.params, self.params.batch_shape[1]
    self._context = self.check.Integer('max_positions', minimum=0) or length
    if self._context < length:
      self.check.Fail('max_positions', f'at least input.sequence_length, {length}')
    table = embedding.SimpleEmbeddingLayer.Params()
    self.CreateChild('position', table.Set(vocab_size=self._context, embedding_dim=p.model_dim))

  def _StackFields(self) -> dict[str, Any]:
    return stacks.FieldsOf(self.params)

  @property
  def remembers(self) -> bool:
    return False

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    documents = tf.cumsum(starts, 1)
    apart = masks.SegmentMask(documents, documents)
    earlier = (apart[:, 0] >= 0) & (masks.CausalPadding(starts.shape[1]) < 1)
    x = inputs + self.position.EmbLookup(
      theta.position, tf.reduce_sum(tf.cast(earlier, tf.int32), -1) - 1
    )
    return self.stack.FProp(theta.stack, self.dropout.FProp(theta.dropout, x), segment_mask=apart)[
      0
    ]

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
      return self.FProp(theta, window, starts)[:, -1], NestedMap(window=window)
    x = inputs + self.position.EmbLookup(theta.position, time)
    x, state = self.stack.ExtendStep(theta.stack, x[:, None], None, None, state, time)
    return x[:, 0], state
