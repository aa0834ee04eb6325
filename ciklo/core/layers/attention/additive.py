"""Attention for recurrent decoders."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core import base_layer
from ciklo.core import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import linear
from ciklo.core.layers.attention import masks
from ciklo.core.nested_map import NestedMap
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class AdditiveAttention(base_layer.BaseLayer):
  """Scores a source vector s for a query q by v . tanh(W s + U q) (Bahdanau et al., 2015)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'Channels of a source vector.')
    p.Define('query_dim', 0, 'Channels of a query.')
    p.Define('hidden_dim', 0, 'Channels in which the two are added.')
    p.Define('atten_dropout_prob', 0.0, 'Chance that a weight is dropped in training.')
    p.Define('packed_input', False, 'Whether a query sees only the sources of its own segment.')
    p.params_init = weight_init.WeightInit.GaussianSqrtDim()
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('dropout', dropout.WithChance(self.check, 'atten_dropout_prob'))

  def _CreateLayerVariables(self) -> None:
    p, size = self.params, self.check.Integer
    rows = {'source_var': [size('source_dim')], 'query_var': [size('query_dim')], 'hidden_var': []}
    for name, first in rows.items():
      shape = [*first, size('hidden_dim')]
      self.CreateVariable(name, weight_init.WeightParams(shape, p.params_init, p.dtype))

  def PackSource(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_contexts: tf.Tensor,
    source_padding: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    """Does the work that all queries share.

    Args:
      theta: the layer's weights.
      source_vecs: [time, batch, source_dim], which are scored.
      source_contexts: [time, batch, channels], which are averaged.
      source_padding: [time, batch].
      source_segment_id: [time, batch], with `packed_input`.
    """
    self.check.Choice('packed_input', [source_segment_id is not None])
    vecs, contexts = (
      tf.transpose(padding.ApplyPadding(source_padding[..., None], x), [1, 0, 2])
      for x in self._CastToFPropDtype([source_vecs, source_contexts])
    )
    packed = NestedMap(
      source_vecs=linear.Affine(vecs, theta.source_var),
      source_contexts=contexts,
      source_padding=tf.transpose(source_padding),
    )
    if source_segment_id is not None:
      packed.source_segment_id = tf.transpose(source_segment_id)
    return packed

  def InitForSourcePacked(
    self, theta: NestedMap, *args: tf.Tensor, **kwargs: tf.Tensor
  ) -> NestedMap:
    """Returns `PackSource`, and keeps it for `ComputeContextVector`."""
    self._packed = self.PackSource(theta, *args, **kwargs)
    return self._packed

  def ZeroAttentionState(self, source_length: int, decoder_batch_size: int) -> tf.Tensor:
    """Returns a placeholder for the state that this kind of attention does not have."""
    return tf.zeros([decoder_batch_size, 1], base_layer.FPropDtype(self.params))

  def ComputeContextVector(
    self, theta: NestedMap, *args: tf.Tensor | None, **kwargs: tf.Tensor | None
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
    """Returns `ComputeContextVectorWithSource` of the source of `InitForSourcePacked`."""
    return self.ComputeContextVectorWithSource(theta, self._packed, *args, **kwargs)

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: tf.Tensor | None = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
    """Returns the contexts [queries, channels], the weights [queries, time] and the state.

    Args:
      theta: the layer's weights.
      packed_src: from `PackSource`.
      query_vec: [queries, query_dim]. Query i belongs to the source i % batch.
      attention_state: is handed back.
      per_step_source_padding: [queries, time], more positions to leave out.
      query_segment_id: [queries], with `packed_input`.
    """
    self.check.Choice('packed_input', [query_segment_id is not None])
    batch, time, dim = shapes.GetShape(packed_src.source_vecs)
    query = linear.Affine(self._CastToFPropDtype(query_vec), theta.query_var)
    summed = tf.tanh(packed_src.source_vecs + tf.reshape(query, [-1, batch, 1, dim]))
    hidden = packed_src.source_padding > 0
    if per_step_source_padding is not None:
      hidden |= tf.reshape(per_step_source_padding, [-1, batch, time]) > 0
    if query_segment_id is not None:
      own = tf.reshape(query_segment_id, [-1, batch, 1])
      hidden |= tf.not_equal(own, packed_src.source_segment_id)
    probs = masks.Softmax(tf.tensordot(summed, theta.hidden_var, 1), hidden)
    probs = self.dropout.FProp(theta.dropout, probs)
    contexts = tf.einsum('kbt,btc->kbc', probs, packed_src.source_contexts)
    flat = tf.reshape(contexts, [-1, contexts.shape[-1]])
    return flat, tf.reshape(probs, [-1, time]), attention_state
