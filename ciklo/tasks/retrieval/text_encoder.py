"""A tower for text."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import stacks
from ciklo.core.layers.attention import transformer
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class TextEncoder(base_layer.BaseLayer):
  """Embeddings, Transformer layers, and the mean over the tokens.

  Attributes:
    output_dim: channels out.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, "Number of ids. A DualEncoder sets it to the input's.")
    p.Define('model_dim', 128, 'Channels between the layers, and out.')
    p.Define('hidden_dim', 256, 'Channels within the feed-forward blocks.')
    p.Define('num_heads', 4, 'Number of attention heads.')
    p.Define(
      'num_layers', 1, 'Number of layers. With 0 the order of the tokens counts for nothing.'
    )
    p.Define('dropout_prob', 0.1, 'Chance of dropout on the embeddings.')
    p.Define('layer_tpl', transformer.TransformerLayer.Params(), 'Template of the layers.')
    p.layer_tpl.tr_atten_tpl.atten_tpl.enable_per_dim_scale = False
    stacks.DefineFields(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.output_dim = dim = self.check.Integer('model_dim')
    if weight_init.IsDefaultParamInit(p.params_init):
      p.params_init = weight_init.WeightInit.Gaussian(0.6 * dim**-0.5)
    table = embedding.SimpleEmbeddingLayer.Params().Set(scale_sqrt_depth=True)
    self.CreateChild('tokens', table.Set(vocab_size=p.vocab_size, embedding_dim=dim))
    coarse = dropout.DropoutLayer.Params().Set(coarse=True)
    self.CreateChild('dropout', dropout.WithChance(self.check, 'dropout_prob', coarse))
    if self.check.Integer('num_layers', minimum=0):
      waves = embedding.PositionalEmbeddingLayer.Params().Set(embedding_dim=dim)
      self.CreateChild('position', waves)
      stack = transformer.StackedTransformerLayers.Params().Set(
        transformer_layer_params_tpl=p.layer_tpl, final_layer_norm=True, **stacks.FieldsOf(p)
      )
      stack.Set(num_layers=p.num_layers, num_atten_heads=p.num_heads)
      self.CreateChild('stack', stack.Set(mdl_dim=dim, hidden_dim=p.hidden_dim))

  def FProp(self, theta: NestedMap, ids: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
    """Maps [batch, time] each to [batch, model_dim]."""
    x = self.dropout.FProp(theta.dropout, self.tokens.EmbLookup(theta.tokens, ids))
    if self.params.num_layers:
      x += self.position.FPropWithPosition(theta.position, tf.range(shapes.GetShape(ids)[1]))
      x, _ = self.stack.FProp(theta.stack, x, paddings)
    total = tf.reduce_sum(tf.cast(padding.ApplyPadding(paddings[..., None], x), tf.float32), 1)
    tokens = tf.reduce_sum(1 - tf.cast(paddings, tf.float32), 1, keepdims=True)
    return tf.cast(total / tf.maximum(tokens, 1), x.dtype)
