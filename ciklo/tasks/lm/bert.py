"""BERT (Devlin et al., 2019) from pretrained weights."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import normalization
from ciklo.core.layers.attention import transformer
from ciklo.core.model import base_layer
from ciklo.core.tensors import shapes
from ciklo.core.text import hub_files
from ciklo.core.text import hub_weights

# What `config.json` has to say, if anything, for these layers to compute the same.
_FIXED = {
  'model_type': 'bert',
  'hidden_act': 'gelu',
  'position_embedding_type': 'absolute',
  'is_decoder': False,
  'is_causal': False,
  'add_cross_attention': False,
}
# By field: its key there, and the value if that is absent.
_SIZES = {
  'vocab_size': ('vocab_size', 30522),
  'model_dim': ('hidden_size', 768),
  'hidden_dim': ('intermediate_size', 3072),
  'num_heads': ('num_attention_heads', 12),
  'num_layers': ('num_hidden_layers', 12),
  'max_positions': ('max_position_embeddings', 512),
  'num_token_types': ('type_vocab_size', 2),
}


def SizesOf(model: str) -> dict[str, Any]:
  """Returns the fields of `Bert` that a pretrained model needs."""
  return Bert.PretrainedFields(Bert.Params().Set(pretrained=model), hub_files.ReadConfig(model, {}))


class Bert(base_layer.BaseLayer):
  """The encoder. Its sizes are params, which are filled in from the model's `config.json`."""

  WEIGHTS_PREFIX = 'bert.'
  # What an export's `config.json` says, whatever the first one did.
  HUB_CONFIG: Mapping[str, Any] = {'model_type': 'bert', 'architectures': ['BertModel']}

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', 'A folder, or a name on the hub, with the weights and vocab.txt.')
    p.Define('vocab_size', 30522, 'Number of ids.')
    p.Define('model_dim', 128, 'Channels between the layers.')
    p.Define('hidden_dim', 512, 'Channels within the feed-forward blocks.')
    p.Define('num_heads', 2, 'Number of attention heads.')
    p.Define('num_layers', 2, 'Number of layers.')
    p.Define('max_positions', 512, 'Length of the longest input.')
    p.Define('num_token_types', 2, 'Rows of the table of token types. The first is used.')
    p.Define('epsilon', 1e-12, 'Added to the variance in each layer norm.')
    p.Define('dropout_prob', 0.1, "Chance of dropout on embeddings and on each block's output.")
    p.Define('atten_dropout_prob', None, 'That on the attention weights, if it is another.')
    p.Define('frozen', False, 'Whether training leaves the weights as they are.')
    return p

  @classmethod
  def PretrainedFields(
    cls, params: hyperparams.Params, config: Mapping[str, Any]
  ) -> dict[str, Any]:
    """Returns the values that a `config.json` calls for, by field."""
    hub_files.CheckConfig(params.pretrained, config, _FIXED)
    sizes = {field: hub_files.Size(params.pretrained, config, *x) for field, x in _SIZES.items()}
    return {**sizes, 'epsilon': config.get('layer_norm_eps', 1e-12)}

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    table = embedding.SimpleEmbeddingLayer.Params().Set(embedding_dim=p.model_dim)
    rows = {'words': p.vocab_size, 'positions': p.max_positions, 'types': p.num_token_types}
    for name, count in rows.items():
      self.CreateChild(name, table.Copy().Set(vocab_size=count))
    norm = normalization.LayerNorm.Params().Set(epsilon=p.epsilon, direct_scale=True)
    self.CreateChild('norm', norm.Copy().Set(input_dim=p.model_dim))
    self.CreateChild('dropout', dropout.WithChance(self.check, 'dropout_prob'))
    stack = transformer.StackedTransformerLayers.Params().Set(
      num_layers=p.num_layers,
      mdl_dim=p.model_dim,
      hidden_dim=p.hidden_dim,
      num_atten_heads=p.num_heads,
    )
    layer = stack.transformer_layer_params_tpl
    layer.tr_atten_tpl.atten_tpl.enable_per_dim_scale = False
    chance = self.check.Number('atten_dropout_prob', 0, 1, '[)', optional=True)
    self._atten_dropout = p.dropout_prob if chance is None else chance
    layer.tr_atten_tpl.atten_dropout_prob = self._atten_dropout
    layer.tr_fflayer_tpl.activation = 'GELU'
    for block in (layer.tr_atten_tpl, layer.tr_fflayer_tpl):
      block.Set(ln_tpl=norm.Copy(), pre_layer_norm=False, residual_dropout_prob=p.dropout_prob)
    self.CreateChild('stack', stack)

  def Embed(self, theta: NestedMap, ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """Maps ids [...] and their positions to the first layer's input [..., model_dim]."""
    theta = self._Theta(theta)
    x = self.words.EmbLookup(theta.words, ids) + theta.types.wm[0]
    x += self.positions.EmbLookup(theta.positions, positions)
    return self.dropout.FProp(theta.dropout, self.norm.FProp(theta.norm, x))

  def FProp(
    self, theta: NestedMap, ids: tf.Tensor, paddings: tf.Tensor, depth: int | None = None
  ) -> tf.Tensor:
    """Maps [batch, time] to the output [batch, time, model_dim] of the first `depth` layers."""
    if (ids.shape[1] or 0) > self.params.max_positions:
      self.check.Fail('max_positions', f'at least {ids.shape[1]}, the length of its input')
    x = self.Embed(theta, ids, tf.range(shapes.GetShape(ids)[1]))
    for i, layer in enumerate(self.stack.x_layers[:depth]):
      x, _ = layer.FProp(self._Theta(theta.stack.x_layers[i]), x, paddings)
    return x

  def PretrainedValues(self) -> dict[Any, Any]:
    """Returns the pretrained arrays, by `variable.ref()`."""
    p, path = self.params, 'task.' + self.path.partition('.')[2]
    config = hub_files.ReadConfig(p.pretrained, {})
    hub_files.CheckFields(self, config)
    chances = {
      'hidden_dropout_prob': ([f'{path}.dropout_prob'], p.dropout_prob),
      'attention_probs_dropout_prob': ([f'{path}.atten_dropout_prob'], self._atten_dropout),
    }
    hub_files.CheckDropout(p.pretrained, config, chances)
    weights = hub_weights.Weights(p.pretrained, self.WEIGHTS_PREFIX)
    self.DealWeights(weights)
    return weights.values

  def DealWeights(self, weights: hub_weights.Dealer) -> None:
    """Says which stored array holds which variables."""
    own = self.vars
    for name, table in (
      ('word', own.words),
      ('position', own.positions),
      ('token_type', own.types),
    ):
      weights.Take(f'embeddings.{name}_embeddings.weight', table.wm)
    weights.TakeLayers('embeddings.LayerNorm', own.norm)
    for i, layer in enumerate(own.stack.x_layers):
      at, attention = f'encoder.layer.{i}', layer.self_atten.atten
      for name in ('query', 'key', 'value'):
        weights.TakeLayers(f'{at}.attention.self.{name}', attention[name], transposed=True)
      weights.TakeLayers(f'{at}.attention.output.dense', attention.post)
      weights.TakeLayers(f'{at}.attention.output.LayerNorm', layer.self_atten.layer_norm)
      for name, dense in zip(('intermediate', 'output'), layer.fflayer.fflayer.fc, strict=True):
        weights.TakeLayers(f'{at}.{name}.dense', dense, transposed=True)
      weights.TakeLayers(f'{at}.output.LayerNorm', layer.fflayer.layer_norm)

  def _Theta(self, theta: NestedMap) -> NestedMap:
    return theta.Transform(tf.stop_gradient) if self.params.frozen else theta
