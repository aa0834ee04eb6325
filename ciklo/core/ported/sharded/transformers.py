"""Whole Transformers in cells: embeddings, an encoder, a decoder and a softmax."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.layers.attention import masks
from ciklo.core.model import base_layer
from ciklo.core.ported.sharded import blocks
from ciklo.core.ported.sharded import cells
from ciklo.core.ported.sharded import ends
from ciklo.core.ported.transformer import stacked
from ciklo.core.tensors import shapes


class _Stack(cells.PipeliningLayer):
  """Makes `cell_tpl` from its other fields. `cell_0` has `emb`, and the last cell `softmax`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('splits', 1, 'The number of cells, or for each the number of layers up to its end.')
    p.Define('num_encoder_layers', 0, 'Layers over the source. A language model has only these.')
    p.Define('num_decoder_layers', 0, 'Layers over the target.')
    p.Define('emb_tpl', None, 'Template of the embeddings.')
    p.Define('encoder_tpl', None, "Template of the encoder's layers.")
    p.Define('decoder_tpl', None, "Template of the decoder's.")
    p.Define('softmax_tpl', None, 'Template of the softmax. With None, FProp returns its inputs.')
    p.Define('label_smoothing', None, 'If set, params of the layer that smooths the labels.')
    p.Define('packed_input', False, 'Whether a row holds several segments.')
    carried.Hints(p, 'The templates have the sizes.', model_dim=1024)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    p = params.MutableCopy()
    check = validation.Validator(p, p.name)
    encoders, decoders = (check.Integer(f'num_{x}_layers', 0) for x in ('encoder', 'decoder'))
    check.Choice('cell_tpl', [[]])
    check.Choice('encoder_tpl.has_aux_atten', [False])
    check.Choice('decoder_tpl.has_aux_atten', [True])
    p.decoder_tpl.mask_self_atten = True
    subs = [p.encoder_tpl.Copy().Set(name=f'encoder_{i}') for i in range(encoders)]
    subs += [p.decoder_tpl.Copy().Set(name=f'decoder_{i}') for i in range(decoders)]
    p.emb_tpl.Set(name='emb', packed_input=p.packed_input, add_tgt_embedding_layer=decoders > 0)
    self._Configure(p, subs[:encoders], subs[encoders:])
    p.splits = _Ends(check, p.splits, len(subs))
    parts = [subs[start:end] for start, end in zip([0, *p.splits], p.splits, strict=False)]
    parts[0].insert(0, p.emb_tpl)
    if p.softmax_tpl:
      parts[-1].append(p.softmax_tpl.Set(name='softmax', inputs_from_decoder=decoders > 0))
    cell = cells.FeatureExtractionLayer.Params()
    p.cell_tpl = [cell.Copy().Set(name=f'cell_{i}', sub=part) for i, part in enumerate(parts)]
    super().__init__(p)
    if p.label_smoothing:
      self.CreateChild('smoother', p.label_smoothing)

  def _child_variable_scope_override(self) -> dict[str, list[Any]]:
    return super()._child_variable_scope_override() | {'smoother': []}

  def _Configure(self, p: hyperparams.Params, encoders: list[Any], decoders: list[Any]) -> None:
    """Changes the params of the layers, and `p.emb_tpl`."""
    raise NotImplementedError

  def GetEncoders(self) -> list[base_layer.BaseLayer]:
    """Returns the encoder's layers, from all cells."""
    return self._Layers('encoder', self.params.num_encoder_layers)

  def GetDecoders(self) -> list[base_layer.BaseLayer]:
    """Returns the decoder's."""
    return self._Layers('decoder', self.params.num_decoder_layers)

  def Logits(self, theta: NestedMap, inputs: Any) -> tf.Tensor:
    """Is that of the softmax."""
    last = self._cells[-1]
    return self.children[last].softmax.Logits(theta[last].softmax, inputs)

  def _Layers(self, kind: str, count: int) -> list[base_layer.BaseLayer]:
    by_name = {k: x for cell in self._cells for k, x in self.children[cell].children.items()}
    return [by_name[f'{kind}_{i}'] for i in range(count)]

  def _Need(self, target: Any, segments: Any) -> None:
    if self.params.num_decoder_layers and target is None:
      self.check.Fail('num_decoder_layers', '0 unless FProp gets a target_input')
    if self.params.packed_input and segments is None:
      self.check.Fail('packed_input', 'False unless FProp gets a source_segment_id')

  def _Scored(self, theta: NestedMap, logits: Any, paddings: Any, labels: Any, weights: Any) -> Any:
    """Returns each label's loss with the logits, or without a softmax what the cells gave."""
    p, last, probs = self.params, self._cells[-1], None
    if not p.softmax_tpl:
      return logits
    *sizes, classes = shapes.GetShape(logits)
    if p.label_smoothing:
      by_row = [tf.transpose(x) if p.batch_dim else x for x in (paddings, labels)]
      probs = self.smoother.FProp(theta.smoother, *by_row, target_ids=None)
      probs = tf.reshape(tf.transpose(probs, [1, 0, 2]) if p.batch_dim else probs, [-1, classes])
    flat = tf.reshape(logits, [-1, classes]), tf.reshape(weights, [-1]), tf.reshape(labels, [-1])
    scores = self.children[last].softmax.XentLossFromLogits(theta[last].softmax, *flat, probs)
    losses = scores[0] if isinstance(scores, tuple) else scores.per_example_xent
    return tf.reshape(losses, sizes), logits


def _Ends(check: validation.Validator, splits: Any, layers: int) -> list[int]:
  if not isinstance(splits, (list, tuple)):
    count = check.Integer('splits')
    return [min(-(-layers // count) * (i + 1), layers) for i in range(count)]
  ends = check.Integers('splits', minimum=0)
  if ends != sorted(ends) or ends[-1:] != [layers]:
    check.Fail('splits', f'a list that rises to the number of layers, {layers}')
  return ends


class GPipeTransformerStack(_Stack):
  """One of `GPipeTransformerLayer`s, over ids [time, batch]."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(batch_dim=1)
    p.emb_tpl = ends.GPipeTransformerEmbeddingLayer.Params()
    p.encoder_tpl = blocks.GPipeTransformerLayer.Params()
    p.decoder_tpl = p.encoder_tpl.Copy().Set(has_aux_atten=True, mask_self_atten=True)
    p.softmax_tpl = ends.GPipeTransformerSoftmaxLayer.Params()
    p.Define('normalize_encoder', False, "Whether the encoder's output is normalised.")
    p.Define('is_transparent', False, "Whether it is a learned sum over the encoder's layers.")
    merger = blocks.DeterministicWeightsLayer.Params()
    p.Define('transparent_merger_tpl', merger, "Template of that sum's shares.")
    p.Define('transparent_merger_dropout_prob', 0.1, 'Chance of dropout on their weights.')
    carried.Hints(p, 'The first cell always embeds.', use_pipelined_embeddings=True)
    return p

  def _Configure(self, p: hyperparams.Params, encoders: list[Any], decoders: list[Any]) -> None:
    p.emb_tpl.batch_dim = p.batch_dim
    for layer in encoders + decoders:
      layer.packed_input = p.packed_input or layer.packed_input
    if encoders and p.normalize_encoder:
      encoders[-1].normalize_output = True
    if encoders and p.is_transparent:
      for layer in encoders:
        layer.Set(is_transparent=True, final_enc_layer=layer is encoders[-1])
      merger = p.transparent_merger_tpl.Copy().Set(num_sources=len(encoders) + 1)
      merger.dropout_tpl.keep_prob = 1 - p.transparent_merger_dropout_prob
      encoders[0].transparent_merger_tpl = merger

  def EncoderEmbedFPropDefaultTheta(
    self, source_id: tf.Tensor, source_task_id: Any = None
  ) -> tf.Tensor:
    """Embeds sources, for decoding."""
    return self.cell_0.emb.GetEncoderEmbeddingsDefaultTheta(source_id, source_task_id)

  def DecoderEmbedFPropDefaultTheta(
    self, tgt_id: tf.Tensor, tgt_task_id: Any = None, t: Any = None
  ) -> tf.Tensor:
    """Embeds targets, or their step `t`."""
    return self.cell_0.emb.GetDecoderEmbeddingsDefaultTheta(tgt_id, tgt_task_id, t)

  def EncoderFPropDefaultTheta(
    self,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
    source_task_id: tf.Tensor | None = None,
    target_task_id: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Runs the encoder alone on embedded sources."""
    args = source_vecs, source_paddings, None, None, source_segment_id, None, None, None
    for layer in self.GetEncoders():
      args = layer.FPropDefaultTheta(*args[:8], source_task_id, target_task_id)
    return args[0]

  def FProp(
    self,
    theta: NestedMap,
    source_input: tf.Tensor,
    source_paddings: tf.Tensor,
    target_input: tf.Tensor | None = None,
    target_paddings: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    target_segment_id: tf.Tensor | None = None,
    labels: tf.Tensor | None = None,
    label_weights: tf.Tensor | None = None,
    source_segment_pos: tf.Tensor | None = None,
    target_segment_pos: tf.Tensor | None = None,
    source_task_id: tf.Tensor | None = None,
    target_task_id: tf.Tensor | None = None,
  ) -> Any:
    """Maps tensors [time, batch] to each label's loss, and the logits [time, batch, classes]."""
    self._Need(target_input, source_segment_id)
    both = source_input, source_paddings, target_input, target_paddings
    segments = source_segment_id, target_segment_id, source_segment_pos, target_segment_pos
    logits = super().FProp(theta, *both, *segments, source_task_id, target_task_id)
    paddings = source_paddings if target_paddings is None else target_paddings
    return self._Scored(theta, logits, paddings, labels, label_weights)


class GPipeEvolvedTransformerStack(GPipeTransformerStack):
  """The same with the Evolved Transformer's layers."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.encoder_tpl = blocks.GPipeEvolvedTransformerEncoderLayer.Params()
    p.decoder_tpl = blocks.GPipeEvolvedTransformerDecoderLayer.Params()
    return p


class GPipeBatchMajorTransformerStack(_Stack):
  """One of `GPipeBatchMajorTransformerLayer`s, over ids [batch, time]. Each half ends in a norm."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(packed_input=True)
    p.emb_tpl = ends.GPipeBatchMajorTransformerEmbeddingLayer.Params()
    p.encoder_tpl = stacked.GPipeBatchMajorTransformerLayer.Params()
    p.decoder_tpl = p.encoder_tpl.Copy().Set(has_aux_atten=True, mask_self_atten=True)
    p.softmax_tpl = ends.GPipeBatchMajorTransformerSoftmaxLayer.Params()
    return p

  def _Configure(self, p: hyperparams.Params, encoders: list[Any], decoders: list[Any]) -> None:
    validation.Validator(p, p.name).Choice('batch_dim', [0])
    for layer in encoders + decoders:
      layer.packed_input = p.packed_input
    for last in encoders[-1:] + decoders[-1:]:
      last.output_layer_norm = True

  def EncoderEmbedFPropDefaultTheta(self, source_id: tf.Tensor) -> tf.Tensor:
    """Embeds sources, for decoding."""
    return self.cell_0.emb.GetEncoderEmbeddingsDefaultTheta(source_id)

  def DecoderEmbedFPropDefaultTheta(self, tgt_id: tf.Tensor, t: Any = None) -> tf.Tensor:
    """Embeds targets, at the positions `t` if those are given."""
    return self.cell_0.emb.GetDecoderEmbeddingsDefaultTheta(tgt_id, t)

  def EncoderFPropDefaultTheta(
    self,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    encoder_self_atten_segment_mask: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Runs the encoder alone on embedded sources."""
    args = source_vecs, source_paddings, None, None, encoder_self_atten_segment_mask, None, None
    for layer in self.GetEncoders():
      args = layer.FPropDefaultTheta(*args)
    return args[0]

  def FProp(
    self,
    theta: NestedMap,
    source_input: tf.Tensor,
    source_paddings: tf.Tensor,
    target_input: tf.Tensor | None = None,
    target_paddings: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    target_segment_id: tf.Tensor | None = None,
    labels: tf.Tensor | None = None,
    label_weights: tf.Tensor | None = None,
    source_segment_pos: tf.Tensor | None = None,
    target_segment_pos: tf.Tensor | None = None,
  ) -> Any:
    """Maps tensors [batch, time] to each label's loss, and the logits [batch, time, classes]."""
    p = self.params
    self._Need(target_input, source_segment_id)
    source, target = (source_segment_id, target_segment_id) if p.packed_input else (None, None)
    dtype = base_layer.FPropDtype(p)
    pairs = (source, source), (target, target), (target, source)
    hidden = [masks.SegmentMask(*pair, dtype, apply_dtype_min=False) for pair in pairs]
    if target is not None:
      hidden[1] = tf.maximum(hidden[1], masks.CausalPadding(shapes.GetShape(target)[1], dtype))
    both = source_input, source_paddings, target_input, target_paddings
    logits = super().FProp(theta, *both, *hidden, source_segment_pos, target_segment_pos)
    paddings = source_paddings if target_paddings is None else target_paddings
    return self._Scored(theta, logits, paddings, labels, label_weights)
