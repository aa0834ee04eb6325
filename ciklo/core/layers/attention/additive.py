"""Attention for recurrent decoders."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import linear
from ciklo.core.layers.attention import masks
from ciklo.core.model import base_layer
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
      attention_state: from `ZeroAttentionState` or the last step.
      per_step_source_padding: [queries, time], more positions to leave out.
      query_segment_id: [queries], with `packed_input`.
    """
    self.check.Choice('packed_input', [query_segment_id is not None])
    batch, time, dim = shapes.GetShape(packed_src.source_vecs)
    query = linear.Affine(self._CastToFPropDtype(query_vec), theta.query_var)
    summed = packed_src.source_vecs + tf.reshape(query, [-1, batch, 1, dim])
    hidden = packed_src.source_padding > 0
    if per_step_source_padding is not None:
      hidden |= tf.reshape(per_step_source_padding, [-1, batch, time]) > 0
    if query_segment_id is not None:
      own = tf.reshape(query_segment_id, [-1, batch, 1])
      hidden |= tf.not_equal(own, packed_src.source_segment_id)
    probs = masks.Softmax(self._Logits(theta, summed, attention_state), hidden)
    probs = self.dropout.FProp(theta.dropout, probs)
    contexts = tf.einsum('kbt,btc->kbc', probs, packed_src.source_contexts)
    rows = query.shape[0] or -1  # A loop has to know them even where it does not know the time.
    flat = tf.reshape(contexts, [rows, contexts.shape[-1]])
    probs = tf.reshape(probs, [rows, time])
    return flat, probs, self._NextState(attention_state, probs)

  def _Logits(self, theta: NestedMap, summed: tf.Tensor, state: Any) -> tf.Tensor:
    """Maps [queries / batch, batch, time, hidden_dim] to the same without the last axis."""
    return tf.tensordot(tf.tanh(summed), theta.hidden_var, 1)

  def _NextState(self, state: Any, probs: tf.Tensor) -> Any:
    return state


class CoverageAttention(AdditiveAttention):
  """Also scores the weight that a position has had so far, its state (See et al., 2017)."""

  def _CreateLayerVariables(self) -> None:
    super()._CreateLayerVariables()
    p = self.params
    shape = [p.hidden_dim]
    self.CreateVariable('coverage_var', weight_init.WeightParams(shape, p.params_init, p.dtype))

  def ZeroAttentionState(self, source_length: int, decoder_batch_size: int) -> tf.Tensor:
    return tf.zeros([decoder_batch_size, source_length], base_layer.FPropDtype(self.params))

  def _Logits(self, theta: NestedMap, summed: tf.Tensor, state: Any) -> tf.Tensor:
    coverage = tf.matmul(tf.reshape(state, [-1, 1]), theta.coverage_var[None])
    return super()._Logits(theta, summed + tf.reshape(coverage, shapes.GetShape(summed)), state)

  def _NextState(self, state: Any, probs: tf.Tensor) -> Any:
    return state + probs


class ForwardAttention(AdditiveAttention):
  """Moves through the source from its start (Zhang et al., 2018; Battenberg et al., 2020).

  The last weights, which are the state, are spread by a learned distribution of forward moves. The
  result is a prior on the next weights, so a long source is aligned early in training.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('max_move', 12, 'The longest move that the prior expects.')
    return p

  def _CreateLayerVariables(self) -> None:
    super()._CreateLayerVariables()
    shape, zeros = [self.check.Integer('max_move') + 1], weight_init.WeightInit.Constant(0.0)
    self.CreateVariable('moves', weight_init.WeightParams(shape, zeros, self.params.dtype))

  def ZeroAttentionState(self, source_length: int, decoder_batch_size: int) -> tf.Tensor:
    first = tf.zeros([decoder_batch_size], tf.int32)
    return tf.one_hot(first, source_length, dtype=base_layer.FPropDtype(self.params))

  def _Logits(self, theta: NestedMap, summed: tf.Tensor, state: Any) -> tf.Tensor:
    (rows, time), count = shapes.GetShape(state), theta.moves.shape[0]
    # Rows that are cut one shorter start one column further right each.
    copies = tf.tile(tf.pad(tf.cast(state, tf.float32), [[0, 0], [0, count]]), [1, count])
    shifted = tf.reshape(copies[:, :-count], [rows, count, time + count - 1])
    moves = tf.nn.softmax(tf.cast(theta.moves, tf.float32))
    # The floor lets the content call for any other jump.
    prior = tf.math.log(tf.reduce_sum(shifted * moves[:, None], 1)[:, :time] + 1e-6)
    logits = super()._Logits(theta, summed, state)
    return logits + tf.reshape(tf.cast(prior, logits.dtype), shapes.GetShape(logits))

  def _NextState(self, state: Any, probs: tf.Tensor) -> Any:
    return probs
