"""Attentions that only move forward through the source."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers.attention import additive
from ciklo.core.layers.attention import time_major
from ciklo.core.model import base_layer
from ciklo.core.ported.attention import location
from ciklo.core.ported.attention import refusals
from ciklo.core.state import randomness
from ciklo.core.state import scan
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

_LARGEST_LOG_VARIANCE = 20.0


def SafeCumprod(
  x: Any, axis: int = 0, exclusive: bool = False, use_einsum: bool = False
) -> tf.Tensor:
  """Returns the running product of values in [0, 1], with a finite gradient even at 0.

  `use_einsum` is a hint without effect.
  """
  x = tf.convert_to_tensor(x)
  wide = _Wide(x)
  tiny = 2.0 ** (-1022 if wide.dtype == tf.float64 else -126)
  logs = tf.math.log(tf.clip_by_value(wide, tiny, 1))
  return tf.cast(tf.exp(tf.cumsum(logs, axis, exclusive)), x.dtype)


def MonotonicAttentionProb(p_choose_i: Any, previous_attention: Any, mode: str) -> tf.Tensor:
  """Returns the chance to stop at each position, going on from the last stop (Raffel et al., 2017).

  Args:
    p_choose_i: [batch, time], the chance to stop at a position once there.
    previous_attention: [batch, time], the chance that the last stop was there.
    mode: 'recursive' is an exact loop. 'parallel' is faster, but loses what lies behind positions
      that are passed with a chance below 1e-10. 'hard' is for chances of 0 and 1 alone.
  """
  stops, previous = map(tf.convert_to_tensor, (p_choose_i, previous_attention))
  if mode == 'hard':
    stops *= tf.cumsum(previous, 1)
    return stops * tf.math.cumprod(1 - stops, 1, exclusive=True)
  if mode == 'parallel':
    reached = SafeCumprod(1 - _Wide(stops), 1, exclusive=True)
    reached *= tf.cumsum(_Wide(previous) / tf.clip_by_value(reached, 1e-10, 1), 1)
    return stops * tf.cast(reached, stops.dtype)
  if mode != 'recursive':
    raise errors.UserError(f"mode must be 'recursive', 'parallel', or 'hard', not {mode!r}.")

  def Visit(moving: tf.Tensor, column: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    stop, starting = column
    here = tf.ensure_shape(moving + starting, moving.shape)
    return here * (1 - stop), here * stop

  columns = [tf.transpose(stops), tf.transpose(previous)]
  return tf.transpose(scan.Scan(Visit, tf.zeros_like(stops[:, 0] + previous[:, 0]), columns)[1])


def _Wide(x: tf.Tensor) -> tf.Tensor:
  return tf.cast(x, tf.float32) if x.dtype.size < 4 else x


class MonotonicAttention(additive.SummingAttention):
  """Decides at each position whether to stop (Raffel et al., 2017). Weights sum to at most 1.

  The state is `emit_probs` [queries, time], the last weights. Evaluation decides hard.
  """

  _COLLECTION = 'MonotonicAttention_vars'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pre_sigmoid_noise', 0, 'Standard deviation of the noise on a soft decision.')
    p.Define('hidden_bias_init', -1, 'Initial value of the bias of all decisions.')
    p.Define('hard_sigmoid', False, 'Whether training too stops at the first positive score.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    refusals.RequirePlainWeights(self)
    self.check.Number('pre_sigmoid_noise')

  def _CreateLayerVariables(self) -> None:
    super()._CreateLayerVariables()
    p, constant = self.params, weight_init.WeightInit.Constant
    self._CreateWeight('energy_bias_var', [p.hidden_dim], constant(0.0))
    self._CreateWeight('hidden_scale_var', [], constant(p.hidden_dim**-0.5))
    self._CreateWeight('hidden_bias_var', [], constant(p.hidden_bias_init))

  def ZeroAttentionState(self, source_length: Any, decoder_batch_size: Any) -> NestedMap:
    return NestedMap(emit_probs=location.AtStart(self, [decoder_batch_size], source_length))

  def ComputeProbabilities(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    merged_source_padding: tf.Tensor,
    query_vec: tf.Tensor,
    attention_state: NestedMap,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Returns the weights and the next state, from packed vectors and paddings [queries, time]."""
    p = self.params
    summed = self._Summed(theta, source_vecs, query_vec) + theta.energy_bias_var
    v = theta.hidden_scale_var * tf.math.l2_normalize(theta.hidden_var, 0)
    logits = tf.transpose(additive.Scores(summed, v), [0, 2, 1]) + theta.hidden_bias_var
    shape = shapes.GetShape(merged_source_padding)
    logits, is_hard = tf.reshape(logits, shape), p.hard_sigmoid or self.do_eval
    if p.pre_sigmoid_noise and not is_hard:
      noise = p.pre_sigmoid_noise * randomness.Normal(shape, self.NextSeed())
      logits += tf.cast(noise, logits.dtype)
    stops = tf.cast(logits > 0, logits.dtype) if is_hard else tf.sigmoid(logits)
    probs = MonotonicAttentionProb(
      padding.ApplyPadding(merged_source_padding, stops),
      self._CastToFPropDtype(attention_state.emit_probs),
      'hard' if is_hard else 'parallel',
    )
    return probs, NestedMap(emit_probs=probs)

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: Any = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> time_major.Attended:
    paddings = location.PaddingByQuery(packed_src, per_step_source_padding, query_vec)
    probs, state = self.ComputeProbabilities(
      theta, packed_src.source_vecs, paddings, query_vec, refusals.State(self, attention_state)
    )
    return location.Averaged(probs, packed_src), probs, state


class GmmMonotonicAttention(time_major.BaseAttentionLayer):
  """Weighs positions by a mixture of Gaussians, which the query moves on (Graves, 2013).

  The state is [queries, num_mixtures, 4]: each one's mean, last move, variance and share.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'Channels of a source vector. Their values are not scored.')
    p.Define('query_dim', 0, 'Channels of a query.')
    p.Define('hidden_dim', 128, 'Channels within the network from a query to the mixture.')
    p.Define('max_offset', -1, 'If above 0, the longest move, which is then a sigmoid.')
    p.Define('num_mixtures', 5, 'Number of Gaussians.')
    p.Define('normalize_probs', False, "Whether a query's weights are scaled to sum to 1.")
    p.params_init = weight_init.WeightInit.Xavier(0.1)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    refusals.RequirePlainWeights(self)
    size = self.check.Integer
    net = linear.FeedForwardNet.Params().Set(name=self.params.name, input_dim=size('query_dim'))
    net.hidden_layer_dims = [size('hidden_dim'), 3 * size('num_mixtures')]
    self.CreateChild('GMM', net.Set(activation=['SIGMOID', 'NONE']))

  def ZeroAttentionState(self, source_length: Any, decoder_batch_size: Any) -> tf.Tensor:
    first = tf.constant([[[0, 0, 1, 0]]], base_layer.FPropDtype(self.params))
    return tf.tile(first, [decoder_batch_size, int(self.params.num_mixtures), 1])

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: Any = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> time_major.Attended:
    p = self.params
    before = tf.convert_to_tensor(refusals.State(self, attention_state))
    shares, moves, spreads = tf.split(_Wide(self.GMM.FProp(theta.GMM, query_vec)), 3, 1)
    shares, variances = tf.nn.softmax(shares), tf.exp(tf.minimum(spreads, _LARGEST_LOG_VARIANCE))
    moves = p.max_offset * tf.sigmoid(moves) if p.max_offset > 0 else tf.exp(moves)
    means = tf.cast(before[:, :, 0], moves.dtype) + moves
    paddings = location.PaddingByQuery(packed_src, per_step_source_padding, query_vec)
    places = tf.cast(tf.range(shapes.GetShape(paddings)[1]), means.dtype)
    bells = tf.exp(-tf.square(places - means[..., None]) / (2 * variances[..., None] + 1e-8))
    heights = shares * tf.math.rsqrt(2 * math.pi * variances + 1e-8)
    probs = padding.ApplyPadding(paddings, tf.reduce_sum(heights[..., None] * bells, 1))
    if p.normalize_probs:
      probs /= tf.maximum(tf.reduce_sum(probs, 1, keepdims=True), 1e-12)
    probs, state = self._CastToFPropDtype(probs), tf.stack([means, moves, variances, shares], 2)
    return location.Averaged(probs, packed_src), probs, tf.cast(state, before.dtype)
