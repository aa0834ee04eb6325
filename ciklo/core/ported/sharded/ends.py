"""The first and last layers of a Transformer in cells.

Like those between them, each takes all the tensors of an encoder and a decoder, and hands them on.
"""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import softmax
from ciklo.core.model import base_layer
from ciklo.core.ported.builders import meta
from ciklo.core.tensors import shapes


class _Embeddings(base_layer.BaseLayer):
  """Has `<side>_token_emb`, `<side>_pos_emb` and `<side>_dropout` for the sides `src` and `tgt`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('token_emb', embedding.SimpleEmbeddingLayer.Params(), 'Template of the tables.')
    p.Define('position_emb', embedding.PositionalEmbeddingLayer.Params(), 'That of the positions.')
    p.Define('dropout_tpl', dropout.DropoutLayer.Params(), 'That of the dropout on their sum.')
    p.Define('input_dropout_prob', 0.0, 'Chance of that dropout.')
    p.Define('add_tgt_embedding_layer', False, 'Whether there are targets to embed too.')
    p.Define('target_vocab_size', 0, "Their number of ids, if not the sources'.")
    p.Define('packed_input', False, 'Whether positions are given, since rows hold segments.')
    carried.Hints(p, 'Any position can be embedded.', max_seq_len=300)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for side in ['src', 'tgt'][: 1 + bool(p.add_tgt_embedding_layer)]:
      tokens = self.check.Filled('token_emb').Set(name=f'{side}_token_emb')
      if side == 'tgt' and p.target_vocab_size:
        tokens.vocab_size = p.target_vocab_size
      self.CreateChild(tokens.name, tokens)
      positions = self.check.Filled('position_emb').Set(name=f'{side}_position_emb')
      self.CreateChild(f'{side}_pos_emb', positions)
      drop = dropout.WithChance(self.check, 'input_dropout_prob', p.dropout_tpl)
      self.CreateChild(f'{side}_dropout', drop.Set(name=f'{side}_dropout'))

  def GetEmbeddings(
    self,
    emb_theta: NestedMap,
    emb: Any,
    pos_emb_theta: NestedMap,
    pos_emb: Any,
    dropout_theta: NestedMap,
    dropout: Any,
    input_ids: tf.Tensor,
    input_segment_pos: tf.Tensor | None,
    task_emb_theta: NestedMap | None = None,
    task_emb: Any = None,
    task_ids: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Embeds ids of rank 2 with one side's layers. Positions count from 0 unless they are given."""
    if input_segment_pos is None:
      batch_dim = getattr(self.params, 'batch_dim', 0)
      length = shapes.GetShape(input_ids)[1 - batch_dim]
      added = tf.expand_dims(pos_emb.FProp(pos_emb_theta, length), batch_dim)
    else:
      added = pos_emb.FPropWithPosition(pos_emb_theta, input_segment_pos)
    if task_emb and task_ids is not None:
      added += task_emb.EmbLookup(task_emb_theta, task_ids)
    return dropout.FProp(dropout_theta, emb.EmbLookup(emb_theta, input_ids) + added)

  def _Embedded(
    self, theta: NestedMap, side: str, ids: tf.Tensor, positions: Any = None, tasks: Any = None
  ) -> tf.Tensor:
    def Pair(kind: str) -> tuple[Any, Any]:
      return theta.get(f'{side}_{kind}'), self.children.get(f'{side}_{kind}')

    layers = *Pair('token_emb'), *Pair('pos_emb'), *Pair('dropout')
    of_tasks = (*Pair('task_emb'), tasks) if 'enc_task_emb' in self.params else ()
    return self.GetEmbeddings(*layers, ids, positions, *of_tasks)

  def _Side(self, theta: NestedMap, side: str, ids: Any, positions: Any, tasks: Any = None) -> Any:
    """Is `_Embedded` as `FProp` needs it."""
    if f'{side}_token_emb' not in self.children:
      return None
    if self.params.packed_input and positions is None:
      self.check.Fail('packed_input', 'False unless FProp gets the positions within the segments')
    if tasks is None and f'{side}_task_emb' in self.children:
      self.check.Fail('enc_task_emb' if side == 'src' else 'dec_task_emb', 'None without task ids')
    return self._Embedded(theta, side, ids, positions if self.params.packed_input else None, tasks)

  @classmethod
  def _Meta(cls, p: hyperparams.Params, source: meta.Shape, args: Any, rest: Any) -> NestedMap:
    dim, (paddings, target, target_paddings) = p.token_emb.embedding_dim, args[:3]
    target = target + [dim] if p.add_tgt_embedding_layer else None
    flops = 2 * source.size * dim * p.token_emb.vocab_size
    return meta.Result(flops, [source + [dim], paddings, target, target_paddings, *rest])


class GPipeTransformerEmbeddingLayer(_Embeddings):
  """Embeds ids [time, batch], for `GPipeTransformerLayer`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('batch_dim', 1, "The batch's axis, 0 or 1.")
    p.Define('enc_task_emb', None, "If set, a table whose row for a source's task is added.")
    p.Define('dec_task_emb', None, 'The same for a target.')
    p.Define('ret_task_ids', False, 'Whether the task ids are handed on.')
    carried.Hints(p, 'The layers that follow start the merged sum.', is_transparent=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('batch_dim', [0, 1])
    if params.enc_task_emb:
      self.CreateChild('src_task_emb', params.enc_task_emb)
    if params.dec_task_emb and params.add_tgt_embedding_layer:
      self.CreateChild('tgt_task_emb', params.dec_task_emb)

  def GetEncoderEmbeddingsDefaultTheta(
    self, input_ids: tf.Tensor, task_ids: Any = None
  ) -> tf.Tensor:
    """Embeds sources that are not packed."""
    return self._Embedded(self.theta, 'src', input_ids, None, task_ids)

  def GetDecoderEmbeddingsDefaultTheta(
    self, input_ids: tf.Tensor, task_ids: Any = None, t: Any = None
  ) -> tf.Tensor:
    """Embeds targets that are not packed, or the one step at the position `t`."""
    positions = None if t is None else tf.fill(tf.shape(input_ids), t)
    return self._Embedded(self.theta, 'tgt', input_ids, positions, task_ids)

  def FProp(
    self,
    theta: NestedMap,
    source_id: tf.Tensor,
    source_paddings: tf.Tensor,
    target_id: tf.Tensor | None,
    target_paddings: tf.Tensor | None,
    source_segment_id: tf.Tensor | None,
    target_segment_id: tf.Tensor | None,
    source_segment_pos: tf.Tensor | None,
    target_segment_pos: tf.Tensor | None,
    source_task_id: tf.Tensor | None,
    target_task_id: tf.Tensor | None,
  ) -> tuple[Any, ...]:
    """Returns the arguments of `GPipeTransformerLayer.FProp`."""
    source = self._Side(theta, 'src', source_id, source_segment_pos, source_task_id)
    target = self._Side(theta, 'tgt', target_id, target_segment_pos, target_task_id)
    tasks = (source_task_id, target_task_id) if self.params.ret_task_ids else ()
    segments = source_segment_id, target_segment_id
    return source, source_paddings, target, target_paddings, *segments, None, None, *tasks

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: meta.Shape, *args: Any) -> NestedMap:
    tasks = args[7:] if p.ret_task_ids else ()
    return cls._Meta(p, inputs, args, [*args[3:5], None, None, *tasks])


class GPipeBatchMajorTransformerEmbeddingLayer(_Embeddings):
  """Embeds ids [batch, time], for `GPipeBatchMajorTransformerLayer`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(add_tgt_embedding_layer=True, packed_input=True)
    p.token_emb.scale_sqrt_depth = True
    return p

  def GetEncoderEmbeddingsDefaultTheta(self, input_ids: tf.Tensor) -> tf.Tensor:
    """Embeds sources that are not packed."""
    return self._Embedded(self.theta, 'src', input_ids)

  def GetDecoderEmbeddingsDefaultTheta(self, input_ids: tf.Tensor, t: Any) -> tf.Tensor:
    """Embeds targets at the positions `t`, or from 0 if that is None."""
    return self._Embedded(self.theta, 'tgt', input_ids, t)

  def FProp(
    self,
    theta: NestedMap,
    source_id: tf.Tensor,
    source_paddings: tf.Tensor,
    target_id: tf.Tensor | None,
    target_paddings: tf.Tensor | None,
    encoder_self_atten_segment_mask: tf.Tensor | None,
    decoder_self_atten_segment_mask: tf.Tensor | None,
    decoder_cross_atten_segment_mask: tf.Tensor | None,
    source_segment_pos: tf.Tensor | None,
    target_segment_pos: tf.Tensor | None,
  ) -> tuple[Any, ...]:
    """Returns the arguments of `GPipeBatchMajorTransformerLayer.FProp`."""
    source = self._Side(theta, 'src', source_id, source_segment_pos)
    target = self._Side(theta, 'tgt', target_id, target_segment_pos)
    own = encoder_self_atten_segment_mask, decoder_self_atten_segment_mask
    return source, source_paddings, target, target_paddings, *own, decoder_cross_atten_segment_mask

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: meta.Shape, *args: Any) -> NestedMap:
    return cls._Meta(p, inputs, args, args[3:6])


class GPipeTransformerSoftmaxLayer(softmax.SimpleFullSoftmax):
  """Returns the logits of what the last `GPipeTransformerLayer` handed on."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('inputs_from_decoder', False, "Whether they are the targets' and not the sources'.")
    return p

  def FProp(  # type: ignore[override]
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    target_vecs: tf.Tensor | None,
    *unused: Any,
    **also_unused: Any,
  ) -> tf.Tensor:
    return self.Logits(theta, target_vecs if self.params.inputs_from_decoder else source_vecs)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: meta.Shape, *args: Any) -> NestedMap:
    x = args[1] if p.inputs_from_decoder else inputs
    return meta.Result(2 * x.size * p.num_classes, [x[:2] + [p.num_classes]])


class GPipeBatchMajorTransformerSoftmaxLayer(GPipeTransformerSoftmaxLayer):
  """The same after a `GPipeBatchMajorTransformerLayer`."""
