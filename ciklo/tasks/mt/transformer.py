"""The encoder and decoder of a translation Transformer (Vaswani et al., 2017)."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import interface
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import softmax
from ciklo.core.layers import stacks
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import sublayers
from ciklo.core.layers.attention import transformer
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes


class Transformer(base_layer.BaseLayer):
  """Two stacks around one table, which embeds both languages and gives the logits.

  `src` and `tgt` are those of a `PairInput`'s batch.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, 'Number of ids.')
    p.Define('model_dim', 256, 'Channels between the layers.')
    p.Define('hidden_dim', 512, 'Channels within the feed-forward blocks.')
    p.Define('num_heads', 4, 'Number of attention heads.')
    p.Define('num_encoder_layers', 3, 'Layers of the encoder.')
    p.Define('num_decoder_layers', 3, 'Layers of the decoder.')
    p.Define('dropout_prob', 0.1, "Chance of dropout on embeddings and on each block's output.")
    p.Define('label_smoothing', 0.1, 'Share of a training label that is spread over all ids.')
    p.Define('layer_tpl', transformer.TransformerLayer.Params(), 'Template of the layers.')
    p.layer_tpl.tr_atten_tpl.atten_tpl.enable_per_dim_scale = False
    stacks.DefineFields(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('model_dim')
    if weight_init.IsDefaultParamInit(p.params_init):
      p.params_init = weight_init.WeightInit.Gaussian(0.6 * dim**-0.5)
    table = softmax.SharedSoftmaxLayer.Params().Set(
      input_dim=dim, num_classes=p.vocab_size, scale_sqrt_depth=True
    )
    table.softmax.Set(use_num_classes_major_weight=True, label_smoothing=p.label_smoothing)
    self.CreateChild('softmax', table)
    self.CreateChild('position', embedding.PositionalEmbeddingLayer.Params().Set(embedding_dim=dim))
    self.CreateChild('dropout', dropout.WithChance(self.check, 'dropout_prob'))
    layer = p.layer_tpl.Copy()
    for block in (layer.tr_atten_tpl, layer.tr_fflayer_tpl):
      block.residual_dropout_prob = block.residual_dropout_prob or p.dropout_prob
    for name in ('encoder', 'decoder'):
      stack = transformer.StackedTransformerLayers.Params().Set(
        num_layers=self.check.Integer(f'num_{name}_layers'),
        mdl_dim=dim,
        hidden_dim=p.hidden_dim,
        num_atten_heads=p.num_heads,
        has_aux_atten=name == 'decoder',
        mask_self_atten=name == 'decoder',
        final_layer_norm=True,
        transformer_layer_params_tpl=layer,
        **stacks.FieldsOf(p),
      )
      self.CreateChild(name, stack)

  def Encode(self, theta: NestedMap, src: NestedMap) -> tf.Tensor:
    """Returns [batch, source length, model_dim]."""
    x = self._Embed(theta, src.ids, src.segment_pos)
    apart = masks.SegmentMask(src.segment_ids, src.segment_ids)
    return self.encoder.FProp(theta.encoder, x, self._Paddings(src), segment_mask=apart)[0]

  def FProp(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, tgt: NestedMap
  ) -> NestedMap:
    """Returns `logits` [batch, target length, ids] and `attention` [batch, target, source length].

    The attention is the last layer's, averaged over its heads.
    """
    x, weights = self.decoder.FPropWithWeights(
      theta.decoder,
      self._Embed(theta, tgt.ids, tgt.segment_pos),
      self._Paddings(tgt),
      aux_vec=encoded,
      segment_mask=masks.SegmentMask(tgt.segment_ids, tgt.segment_ids),
      aux_segment_mask=masks.SegmentMask(tgt.segment_ids, src.segment_ids),
    )
    attention = tf.reduce_mean(tf.cast(weights[-1].aux_atten, tf.float32), 1)
    return NestedMap(logits=self.softmax.Logits(theta.softmax, x), attention=attention)

  def Force(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, ids: tf.Tensor
  ) -> NestedMap:
    """Is `FProp` for the decoder's inputs [batch, steps], of one example in each row."""
    tgt = NestedMap(ids=ids, segment_ids=tf.ones_like(ids), segment_pos=tf.range(ids.shape[1]))
    return self.FProp(theta, encoded, src, tgt)

  def StartDecoding(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, max_length: int
  ) -> tuple[interface.StepFn, NestedMap]:
    """Returns the step and the first state for a search over unpacked sources."""
    source = self.decoder.ProjectAux(theta.decoder, encoded, src.paddings)

    def Step(ids: tf.Tensor, time: tf.Tensor, cache: NestedMap) -> tuple[tf.Tensor, NestedMap]:
      x = self._Embed(theta, ids[:, None], time)
      x, cache = self.decoder.ExtendStep(theta.decoder, x, source, src.paddings, cache, time)
      return self.softmax.Logits(theta.softmax, x[:, 0]), cache

    return Step, self.decoder.InitStates(theta.decoder, shapes.GetShape(encoded)[0], max_length)

  def _Paddings(self, side: NestedMap) -> tf.Tensor | None:
    """The segment masks hide the padding from attention, but experts have to be told of it."""
    routed = issubclass(self.params.layer_tpl.tr_fflayer_tpl.cls, sublayers.TransformerMoeLayer)
    return tf.cast(tf.equal(side.segment_ids, 0), tf.float32) if routed else None

  def _Embed(self, theta: NestedMap, ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    x = self.softmax.EmbLookup(theta.softmax, ids)
    x += self.position.FPropWithPosition(theta.position, positions)
    return self.dropout.FProp(theta.dropout, x)
