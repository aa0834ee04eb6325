"""Attention that also scores where it has been."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers.attention import additive
from ciklo.core.layers.attention import time_major
from ciklo.core.model import base_layer
from ciklo.core.ported.attention import refusals
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes

_FEATURES = 'PREV_PROBS', 'CUMULATIVE_PROBS'


def MergeSourcePaddingWithPerStepSourcePadding(
  source_padding: tf.Tensor, per_step_source_padding: tf.Tensor | None, tb: Any
) -> tf.Tensor:
  """Returns [tb, time], the larger of [time, batch] and [tb, time]. Row i has source i % batch."""
  time, batch = shapes.GetShape(source_padding, 2)
  merged = tf.reshape(tf.tile(tf.transpose(source_padding), [tb // batch, 1]), [tb, time])
  if per_step_source_padding is None:
    return merged
  more = tf.cast(shapes.HasShape(per_step_source_padding, merged.shape.as_list()), merged.dtype)
  return merged | more if merged.dtype == tf.bool else tf.maximum(merged, more)


def PaddingByQuery(
  packed_src: NestedMap, per_step_padding: tf.Tensor | None, query_vec: tf.Tensor
) -> tf.Tensor:
  """Returns [queries, time] of a packed source, which may have no padding."""
  if (paddings := packed_src.get('source_padding')) is None:
    paddings = tf.zeros(shapes.GetShape(packed_src.source_vecs, 2))
  queries = shapes.GetShape(query_vec, 1)[0]
  return MergeSourcePaddingWithPerStepSourcePadding(paddings, per_step_padding, queries)


def Averaged(probs: tf.Tensor, packed_src: NestedMap) -> tf.Tensor:
  """Maps weights [queries, time] to [queries, channels]."""
  contexts = packed_src.source_contexts
  by_source = tf.reshape(probs, [-1, *shapes.GetShape(contexts, 2)])
  return time_major.Average(by_source, contexts, probs.shape[0])[0]


def AtStart(layer: base_layer.BaseLayer, shape: list[Any], time: Any) -> tf.Tensor:
  """Returns weights [*shape, time] that lie wholly on the first position."""
  return tf.one_hot(tf.zeros(shape, tf.int32), time, dtype=base_layer.FPropDtype(layer.params))


class LocationSensitiveAttention(additive.SummingAttention):
  """Additive attention with a convolution of its earlier weights (Chorowski et al., 2015).

  The state is [queries, location_features, time].
  """

  _COLLECTION = 'LocationSensitiveAttention_vars'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('location_filter_size', 0, 'Positions that the convolution spans; an odd number.')
    p.Define('location_num_filters', 0, 'Channels out of the convolution.')
    p.Define(
      'location_features',
      ['PREV_PROBS'],
      "Its channels in: the last weights, 'PREV_PROBS', and the sum of all, 'CUMULATIVE_PROBS'.",
    )
    carried.Hints(p, 'One form serves any number of queries.', same_batch_size=False)
    carried.Quantisation(p, 'atten_context')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    refusals.RequirePlainWeights(self)
    features = self.params.location_features
    known = features and set(features) <= set(_FEATURES)
    refusals.Require(self, known, 'location_features', f'a list of some of {_FEATURES}')

  def _CreateLayerVariables(self) -> None:
    super()._CreateLayerVariables()
    p, init = self.params, weight_init.WeightInit.Uniform(0.05)
    size, filters = map(self.check.Integer, ['location_filter_size', 'location_num_filters'])
    refusals.Require(self, size % 2, 'location_filter_size', 'odd')
    self._CreateWeight('location_filter_var', [size, len(p.location_features), filters], init)
    self._CreateWeight('location_var', [filters, p.hidden_dim], init)

  def ZeroAttentionState(self, source_length: Any, decoder_batch_size: Any) -> tf.Tensor:
    return AtStart(self, [decoder_batch_size, len(self.params.location_features)], source_length)

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: Any = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> time_major.Attended:
    names = self.params.location_features
    weights = 'hidden_var', 'query_var', 'location_filter_var', 'location_var'
    theta = self._WithStepNoise(theta, *weights)
    state = shapes.HasShape(refusals.State(self, attention_state), [None, len(names), None])
    state = self._CastToFPropDtype(state)
    time, batch = shapes.GetShape(packed_src.source_vecs, 2)
    seen = tf.nn.conv1d(tf.transpose(state, [0, 2, 1]), theta.location_filter_var, 1, 'SAME')
    seen = tf.transpose(tf.reshape(seen, [-1, batch, time, seen.shape[2]]), [0, 2, 1, 3])
    summed = self._Summed(theta, packed_src.source_vecs, query_vec)
    logits = additive.Scores(summed + linear.Affine(seen, theta.location_var), theta.hidden_var)
    paddings = PaddingByQuery(packed_src, per_step_source_padding, query_vec)
    logits = tf.reshape(tf.transpose(logits, [0, 2, 1]), shapes.GetShape(paddings))
    probs = self._PaddedSoftmax(logits, paddings)
    features = [probs if x == 'PREV_PROBS' else probs + state[:, i] for i, x in enumerate(names)]
    return Averaged(probs, packed_src), probs, tf.stack(features, 1)
