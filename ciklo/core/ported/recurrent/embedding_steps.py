"""Embeddings that are looked up one step at a time."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import embedding
from ciklo.core.model import base_layer
from ciklo.core.ported.recurrent import loop


class EmbeddingStep(base_layer.BaseLayer):
  """An embedding with the methods of Lingvo's steps."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('emb', embedding.EmbeddingLayer.Params().Set(max_num_shards=1), 'The embedding.')
    carried.Hints(p, 'An embedding reads neither.', adaptive_task_ids=None, adaptive_task_dim=0)
    return p.Set(name='emb_step')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('emb', self.params.emb)

  def PrepareExternalInputs(self, theta: NestedMap, external_inputs: NestedMap | None) -> NestedMap:
    """Returns a copy of them, as there is nothing to prepare."""
    return NestedMap(external_inputs or {}).DeepCopy()

  def ZeroState(self, theta: NestedMap, prepared_inputs: Any, batch_size: int) -> NestedMap:
    """Returns the state before the first step."""
    return NestedMap()

  def FProp(
    self, theta: NestedMap, prepared_inputs: Any, step_inputs: NestedMap, padding: Any, state0: Any
  ) -> tuple[NestedMap, NestedMap]:
    """Maps `step_inputs.inputs`, a list of one [batch], to `output` [batch, dim] and the state."""
    [ids] = step_inputs.inputs
    return NestedMap(output=self.emb.EmbLookup(theta.emb, ids)), NestedMap()


class StatefulEmbeddingStep(EmbeddingStep):
  """An embedding of the latest ids. The state has `prev_ids`, newest first, and `embedding`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('target_sos_id', 1, 'The id that stands for those ahead of the first step.')
    p.Define('num_prev_tokens', 0, 'Number of earlier ids that are embedded.')
    p.Define('include_current_token', False, "Whether the step's own id is embedded too.")
    p.Define('embedding_dim', None, 'Channels that `emb` gives for them together.')
    p.Define('vocab_size', None, 'For the layer that owns this one; it is set to that of `emb`.')
    return p.Set(name='stateful_emb_step')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, own = self.params, int(params.include_current_token)
    p.vocab_size = p.emb.vocab_size
    self.check.Choice('embedding_dim', [getattr(p.emb, 'output_dim', None) or p.emb.embedding_dim])
    self.num_tokens = getattr(p.emb, 'num_tokens', 1)
    if p.num_prev_tokens + own != self.num_tokens:
      wanted = f'{self.num_tokens - own}, since emb takes {self.num_tokens} in all'
      self.check.Fail('num_prev_tokens', wanted)

  def ZeroState(self, theta: NestedMap, prepared_inputs: Any, batch_size: int) -> NestedMap:
    p = self.params
    return NestedMap(
      prev_ids=tf.fill([batch_size, p.num_prev_tokens], float(p.target_sos_id)),
      embedding=tf.zeros([batch_size, p.embedding_dim], base_layer.FPropDtype(p)),
    )

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    """Returns `ZeroState`."""
    return self.ZeroState(theta, None, batch_size)

  def FProp(
    self, theta: NestedMap, prepared_inputs: Any, step_inputs: NestedMap, padding: Any, state0: Any
  ) -> tuple[NestedMap, NestedMap]:
    p, [ids] = self.params, step_inputs.inputs
    latest = tf.concat([tf.cast(x, tf.int32) for x in (ids[:, None], state0.prev_ids)], 1)
    found = self.emb.EmbLookup(theta.emb, latest if p.include_current_token else latest[:, 1:])
    found = tf.reshape(found, [-1, p.embedding_dim])
    state1 = NestedMap(state0, prev_ids=tf.cast(latest[:, :-1], tf.float32), embedding=found)
    return NestedMap(output=found), state1

  def EmbLookup(
    self, theta: NestedMap, ids: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, NestedMap]:
    """Maps [time, batch] to [time, batch, embedding_dim] and the last state."""

    def Step(theta: NestedMap, state: NestedMap, inputs: NestedMap) -> tuple[NestedMap, NestedMap]:
      return self.FProp(theta, None, inputs, None, state)[1], NestedMap()

    states, last = loop.Recurrent(theta, state0, NestedMap(inputs=[ids]), Step)
    return states.embedding, last
