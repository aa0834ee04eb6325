"""What the attentions over a source of [time, batch, channels] have in common."""

from collections.abc import Callable
import functools
from typing import Any

from absl import logging
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import quantizable
from ciklo.core.layers.attention import masks
from ciklo.core.model import base_layer
from ciklo.core.tensors import shapes

# The contexts [queries, channels], the weights [queries, time] and the next state.
Attended = tuple[tf.Tensor, tf.Tensor, Any]


def IsSet(padding: Any) -> tf.Tensor:
  """Returns a padding of any type as booleans."""
  padding = tf.convert_to_tensor(padding)
  return padding if padding.dtype == tf.bool else padding > 0


def Average(probs: tf.Tensor, contexts: tf.Tensor, queries: int | None) -> tuple[tf.Tensor, ...]:
  """Weighs [batch, time, channels] by [queries / batch, batch, time].

  Returns:
    [queries, channels], and the weights as [queries, time].
  """
  _, time, channels = shapes.GetShape(contexts)
  rows = queries or -1  # A loop has to know them even where it does not know the time.
  averaged = tf.einsum('kbt,btc->kbc', probs, contexts)
  return tf.reshape(averaged, [rows, channels]), tf.reshape(probs, [rows, time])


class BaseAttentionLayer(quantizable.QuantizableLayer):
  """Packs a source once, and then answers any number of queries with averages of it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('atten_dropout_prob', 0.0, 'Chance that a weight is dropped in training.')
    p.Define('packed_input', False, 'Whether a query sees only the sources of its own segment.')
    carried.Hints(p, 'Dropout always repeats.', atten_dropout_deterministic=False)
    carried.Quantisation(p, 'softmax', 'fullyconnected')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._packed_src: NestedMap | None = None
    self._has_warned = False
    self.TrackQActs('logits', domain='fullyconnected')

  def PackSource(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_contexts: tf.Tensor,
    source_padding: tf.Tensor | None,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    """Does the work that all queries share. Here that is `LayOutSource` alone.

    Args:
      theta: the layer's weights.
      source_vecs: [time, batch, source_dim], which are scored.
      source_contexts: [time, batch, channels], which are averaged.
      source_padding: [time, batch].
      source_segment_id: [time, batch], with `packed_input`.
    """
    vecs, contexts = self._CastToFPropDtype([source_vecs, source_contexts])
    return self.LayOutSource(vecs, contexts, source_padding, source_segment_id)

  def LayOutSource(
    self, vecs: tf.Tensor, contexts: tf.Tensor, paddings: tf.Tensor | None, ids: tf.Tensor | None
  ) -> NestedMap:
    """Returns time-major tensors as a packed source, in which only the contexts are batch-major."""
    vecs = shapes.HasRank(vecs, 3)
    sizes = vecs.shape.as_list()[:2]
    contexts = tf.transpose(shapes.HasShape(contexts, [*sizes, None]), [1, 0, 2])
    packed = NestedMap(source_vecs=vecs, source_contexts=contexts)
    for name, x in (('source_padding', paddings), ('source_segment_id', ids)):
      if x is not None:
        packed[name] = shapes.HasShape(x, sizes)
    return packed

  def InitForSourcePacked(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Returns `PackSource`, and keeps it for `ComputeContextVector`."""
    self._packed_src = self.PackSource(theta, *args, **kwargs)
    return self._packed_src

  def GetInitializationSourceState(self) -> NestedMap:
    """Returns the packed source that is kept."""
    if self._packed_src is None:
      raise errors.Refused(f'{self.path} has no source yet. Call InitForSourcePacked first.')
    return self._packed_src

  def SetInitializationSourceState(self, new_init_state: NestedMap) -> None:
    """Keeps another packed source."""
    self._packed_src = new_init_state.DeepCopy()

  def ZeroAttentionState(self, source_length: Any, decoder_batch_size: Any) -> Any:
    """Returns the first state: [queries, 1] as a placeholder, where an attention has none."""
    return tf.zeros([decoder_batch_size, 1], base_layer.FPropDtype(self.params))

  def ComputeContextVector(self, theta: NestedMap, *args: Any, **kwargs: Any) -> Attended:
    """Returns `ComputeContextVectorWithSource` of the source that is kept."""
    packed_src = self.GetInitializationSourceState()
    return self.ComputeContextVectorWithSource(theta, packed_src, *args, **kwargs)

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: Any = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> Attended:
    """Returns the contexts [queries, channels], the weights [queries, time] and the state.

    Args:
      theta: the layer's weights.
      packed_src: from `PackSource`.
      query_vec: [queries, query_dim]. Query i belongs to the source i % batch.
      attention_state: from `ZeroAttentionState` or the last step.
      per_step_source_padding: [queries, time], more positions to leave out.
      query_segment_id: [queries], with `packed_input`.
    """
    raise NotImplementedError(f'{type(self).__name__} does not say how to attend.')

  def _PaddedSoftmax(self, logits: tf.Tensor, padding: tf.Tensor | None) -> tf.Tensor:
    """Normalises the last axis, without what is set in `padding`, which is broadcast."""
    return masks.Softmax(logits, None if padding is None else IsSet(padding))

  def _UpdatePaddingWithPackedInputMask(
    self, padding: tf.Tensor, source_segment_id: tf.Tensor, query_segment_id: tf.Tensor
  ) -> tf.Tensor:
    """For subclasses: pads [time, queries / batch, batch] outside each query's segment."""
    own = tf.reshape(query_segment_id, [-1, shapes.GetShape(source_segment_id)[1]])
    return tf.where(tf.equal(source_segment_id[:, None], own), padding, tf.ones([], padding.dtype))

  def _Hidden(
    self,
    packed_src: NestedMap,
    per_step_padding: tf.Tensor | None,
    query_ids: tf.Tensor | None,
    of_source: Callable[[tf.Tensor], tf.Tensor],
    of_queries: Callable[[tf.Tensor, Any], tf.Tensor],
  ) -> tf.Tensor | None:
    """Joins the kinds of mask into booleans.

    Args:
      packed_src: from `PackSource`.
      per_step_padding: [queries, time].
      query_ids: [queries].
      of_source: makes a padding of `packed_src` broadcast against the logits.
      of_queries: does that for [queries, n], given n.
    """
    paddings, source_ids = packed_src.get('source_padding'), packed_src.get('source_segment_id')
    parts = [] if paddings is None else [of_source(IsSet(paddings))]
    if per_step_padding is not None:
      hidden = shapes.HasShape(IsSet(per_step_padding), [..., packed_src.source_contexts.shape[1]])
      parts.append(of_queries(hidden, shapes.GetShape(packed_src.source_contexts)[1]))
    ids = [] if source_ids is None else [of_source(source_ids)]
    ids += [] if query_ids is None else [of_queries(query_ids, 1)]
    self._WarnOfSegments(len(ids))
    if ids and self.params.packed_input:
      parts.append(tf.not_equal(ids[0], tf.cast(ids[1] if ids[1:] else 0, ids[0].dtype)))
    return functools.reduce(tf.logical_or, parts) if parts else None

  def _WarnOfSegments(self, given: int) -> None:
    """It is no error, since a model that trains on packed rows decodes plain ones."""
    packed = bool(self.params.packed_input)
    if given != 2 * packed and not self._has_warned:
      self._has_warned = True
      outcome = 'the segment ids that are missing count as 0' if packed else 'its ids are unused'
      logging.warning('%s.packed_input is %s, so %s.', self.path, packed, outcome)
