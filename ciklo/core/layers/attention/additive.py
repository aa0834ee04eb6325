"""Attention for recurrent decoders."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import linear
from ciklo.core.layers.attention import time_major
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class SummingAttention(time_major.BaseAttentionLayer):
  """The base of those that score a source vector s for a query q from W s + U q."""

  # The graph collection of the variables.
  _COLLECTION = 'AdditiveAttention_vars'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'Channels of a source vector.')
    p.Define('query_dim', 0, 'Channels of a query.')
    p.Define('hidden_dim', 0, 'Channels in which the two are added.')
    p.params_init = weight_init.WeightInit.GaussianSqrtDim()
    return p

  def _CreateLayerVariables(self) -> None:
    size = self.check.Integer
    rows = {'source_var': [size('source_dim')], 'query_var': [size('query_dim')], 'hidden_var': []}
    for name, first in rows.items():
      self._CreateWeight(name, [*first, size('hidden_dim')], self.params.params_init)

  def _CreateWeight(self, name: str, shape: Sequence[int], init: hyperparams.Params) -> None:
    described = weight_init.WeightParams(shape, init, self.params.dtype, [self._COLLECTION])
    self.CreateVariable(name, described)

  def PackSource(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_contexts: tf.Tensor,
    source_padding: tf.Tensor | None,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    pair = self._CastToFPropDtype([source_vecs, source_contexts])
    if source_padding is not None:
      source_padding = shapes.HasRank(source_padding, 2)
      pair = [padding.ApplyPadding(source_padding[..., None], x) for x in pair]
    packed = self.LayOutSource(pair[0], pair[1], source_padding, source_segment_id)
    packed.source_vecs = linear.Affine(packed.source_vecs, theta.source_var)
    return packed

  def _WithStepNoise(self, theta: NestedMap, *names: str) -> NestedMap:
    return NestedMap({**theta, **{x: self.AddVN(theta[x], per_step=True) for x in names}})

  def _Summed(
    self, theta: NestedMap, vecs: tf.Tensor, query_vec: tf.Tensor, time_axis: int = 0
  ) -> tf.Tensor:
    """Adds each query to its packed `vecs`, which get a first axis of queries / batch."""
    sizes = shapes.GetShape(vecs)
    sizes[time_axis] = 1
    query = linear.Affine(self._CastToFPropDtype(query_vec), theta.query_var)
    return vecs + tf.reshape(query, [-1, *sizes])


def Scores(summed: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
  """Maps [..., hidden_dim] to [...]."""
  return tf.tensordot(tf.tanh(summed), v, 1)


class AdditiveAttention(SummingAttention):
  """Scores a source vector s for a query q by v . tanh(W s + U q) (Bahdanau et al., 2015).

  A subclass that defines `_Logits` gets its source packed wholly batch-major, as its state is.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Hints(p, 'One form serves any number of queries.', same_batch_size=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('dropout', dropout.WithChance(self.check, 'atten_dropout_prob'))
    self._is_batch_major = base_layer.Overrides(type(self), AdditiveAttention, '_Logits')

  def LayOutSource(
    self, vecs: tf.Tensor, contexts: tf.Tensor, paddings: tf.Tensor | None, ids: tf.Tensor | None
  ) -> NestedMap:
    packed = super().LayOutSource(vecs, contexts, paddings, ids)
    for name in sorted(packed.keys() - {'source_contexts'}) if self._is_batch_major else ():
      packed[name] = tf.transpose(packed[name], [1, 0, 2][: packed[name].shape.rank])
    return packed

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: Any = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> time_major.Attended:
    theta = self._WithStepNoise(theta, 'hidden_var', 'query_var')
    query_vec = shapes.HasRank(query_vec, 2)
    batch = shapes.GetShape(packed_src.source_contexts)[0]
    summed = self._Summed(theta, packed_src.source_vecs, query_vec, int(self._is_batch_major))
    logits = self._Logits(theta, summed, attention_state)
    hidden = self._Hidden(
      packed_src,
      per_step_source_padding,
      query_segment_id,
      lambda x: x if self._is_batch_major else tf.transpose(x),
      lambda x, n: tf.reshape(x, [-1, batch, n]),
    )
    if not self._is_batch_major:
      logits = tf.transpose(logits, [0, 2, 1])
    probs = self.dropout.FProp(theta.get('dropout'), self._PaddedSoftmax(logits, hidden))
    contexts, probs = time_major.Average(probs, packed_src.source_contexts, query_vec.shape[0])
    return contexts, probs, self._NextState(attention_state, probs)

  def _Logits(self, theta: NestedMap, summed: tf.Tensor, state: Any) -> tf.Tensor:
    """Maps [queries / batch, batch, time, hidden_dim] to the same without the last axis."""
    return Scores(summed, theta.hidden_var)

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
