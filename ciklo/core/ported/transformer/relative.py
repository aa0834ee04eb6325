"""Batch-major attention with learned vectors for distances, and the switch between its kinds."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import local
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import multi_headed
from ciklo.core.layers.attention import transformer
from ciklo.core.ported.layers import embeddings
from ciklo.core.tensors import shapes

ATTEN_TRANSFORMER_XL = 'transformer_xl'
ATTEN_RPE = 'rpe'
_XL_OF: dict[Any, Any] = {
  multi_headed.MultiHeadedAttention: multi_headed.MultiHeadedAttentionXL,
  local.LocalSelfAttention: local.LocalSelfAttentionXL,
}


class MultiHeadedAttentionRPE(multi_headed.MultiHeadedAttention):
  """Adds a vector for its distance from the query to each key and value (Shaw et al., 2018)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rel_pos_emb_dim', None, 'If not hidden_dim, channels of a vector that is projected.')
    p.Define('rel_pos_radius', None, 'Longer distances count as this one.')
    p.Define('skip_value_emb', False, 'Whether only the keys get such vectors.')
    carried.Hints(p, 'Layers of different names share nothing either way.', use_global_emb=True)
    carried.Refused(p, carried.NO_QUANTISATION, pos_atten_logits_tpl=None)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.check.Choice('num_kv_heads', [None, p.num_heads])
    dim = self.check.Integer('rel_pos_emb_dim', optional=True) or p.hidden_dim
    table = embeddings.RelativePositionalEmbeddingLayer.Params()
    table.Set(radius=self.check.Integer('rel_pos_radius'), dim=dim)
    for side in ['key'] + ['value'] * (not p.skip_value_emb):
      self.CreateChild(f'{side}_emb', table)
      if dim != p.hidden_dim:
        self.CreateChild(f'{side}_pos_proj', self._Projection(dim).Set(use_bias=False))

  def _Logits(
    self, theta: NestedMap, query: tf.Tensor, key: tf.Tensor, first_position: Any
  ) -> tf.Tensor:
    vectors = self._Vectors(theta, 'key', self._Distances(query, key, first_position))
    relative = tf.einsum('...nqh,...qknh->...nqk', query, vectors)
    return super()._Logits(theta, query, key, first_position) + relative

  def _Context(
    self, theta: NestedMap, probs: tf.Tensor, value: tf.Tensor, first_position: Any
  ) -> tf.Tensor:
    out = super()._Context(theta, probs, value, first_position)
    if self.params.skip_value_emb:
      return out
    vectors = self._Vectors(theta, 'value', -self._Distances(probs, value, first_position))
    return out + tf.einsum('...nqk,...qknh->...nqh', probs, vectors)

  def _Distances(self, asking: tf.Tensor, asked: tf.Tensor, first: Any) -> tf.Tensor:
    """Returns [batch or 1, queries, keys], by the lengths of two [batch, heads, time, ...]."""
    queries, keys = shapes.GetShape(asking)[2], shapes.GetShape(asked)[2]
    back = masks.Distances(keys - queries if first is None else first, queries, keys)
    return back[None] if back.shape.rank == 2 else back[:, 0]

  def _Vectors(self, theta: NestedMap, side: str, distances: tf.Tensor) -> tf.Tensor:
    """Maps [...] to [..., heads, dim_per_head]. Each row of the table is projected once."""
    radius = self.params.rel_pos_radius
    rows = self.children[f'{side}_emb'].FProp(theta[f'{side}_emb'], tf.range(-radius, radius + 1))
    if (name := f'{side}_pos_proj') in self.children:
      rows = self.children[name].FProp(theta[name], rows)
    rows = tf.reshape(rows, [2 * radius + 1, self.params.num_heads, self.dim_per_head])
    return tf.gather(rows, tf.clip_by_value(distances, -radius, radius) + radius)


def UseRelativeAttentionInTransformerLayer(
  transformer_params: hyperparams.Params,
  rel_pos_emb_dim: int,
  atten_type: str = ATTEN_TRANSFORMER_XL,
) -> Any:
  """Returns a copy of a layer's params whose self-attention is relative, of any kind it has."""
  if atten_type not in (ATTEN_TRANSFORMER_XL, ATTEN_RPE):
    raise errors.UserError(f"atten_type is {atten_type!r}; it has to be 'transformer_xl' or 'rpe'.")
  p = _WithOwnSelfAttention(transformer_params)
  block, kind = p.tr_self_atten_tpl, p.tr_self_atten_tpl.atten_tpl.cls
  if kind not in (MultiHeadedAttentionRPE, *_XL_OF.values()):
    relative = MultiHeadedAttentionRPE if atten_type == ATTEN_RPE else _XL_OF.get(kind)
    if relative is None:
      raise errors.UserError(f'{kind.__name__} has no Transformer-XL form.')
    block.atten_tpl = hyperparams.CopyFieldsTo(block.atten_tpl, relative.Params())
  block.atten_tpl.rel_pos_emb_dim = rel_pos_emb_dim
  return p


def ClearRelativeAttentionInTransformerLayer(transformer_params: hyperparams.Params) -> Any:
  """Returns a copy of a layer's params whose self-attention is no longer Transformer-XL's."""
  p = _WithOwnSelfAttention(transformer_params)
  block, kind = p.tr_self_atten_tpl, p.tr_self_atten_tpl.atten_tpl.cls
  plain = next((cls for cls, xl in _XL_OF.items() if xl is kind), None)
  if plain is None:
    raise errors.UserError(f'{kind.__name__} is no Transformer-XL attention.')
  block.atten_tpl = hyperparams.CopyFieldsTo(
    block.atten_tpl, plain.Params(), ignore_unknown_keys=True
  )
  return p


def _WithOwnSelfAttention(params: Any) -> Any:
  if not issubclass(params.cls, transformer.TransformerLayer):
    raise errors.UserError(f'{params.cls.__name__} is no batch-major TransformerLayer.')
  return params.Copy().Set(
    tr_self_atten_tpl=(params.tr_self_atten_tpl or params.tr_atten_tpl).Copy()
  )
