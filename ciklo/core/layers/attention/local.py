"""Self-attention to nearby positions, with the interface of Lingvo's blocked form."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import multi_headed
from ciklo.core.tensors import shapes


def ByBlocks(probs: tf.Tensor, size: int, before: int, after: int) -> tf.Tensor:
  """Maps [batch, heads, time, time] to [batch, heads, blocks, size, before + size + after]."""
  batch, heads, time, _ = shapes.GetShape(probs)
  blocks = -(-time // size)
  probs = tf.pad(probs, [[0, 0], [0, 0], [0, blocks * size - time], [0, 0]])
  seen = tf.range(blocks)[:, None] * size + tf.range(-before, size + after)
  picks = tf.one_hot(seen, time, dtype=probs.dtype)
  return tf.einsum('bnuws,ucs->bnuwc', tf.reshape(probs, [batch, heads, blocks, size, time]), picks)


class LocalSelfAttention(multi_headed.MultiHeadedAttention):
  """Attention within `left_context` and `right_context`, which stand in for any causal mask."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(right_context=0)
    p.Define('block_size', None, 'Queries in a block of the weights, if not left_context - 1.')
    p.Define('force_consistent_probs_shape', False, 'Whether the weights are not cut into blocks.')
    carried.Hints(
      p,
      "A stream's state has one form, and takes chunks of any length.",
      inference_step_max_length=None,
      use_3d_recurrent_state=False,
      minimize_state_size=False,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('right_context', minimum=0)
    least = max(self.check.Integer('left_context') - 1, 1)
    self.params.block_size = self.check.Integer('block_size', optional=True) or least

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    key_vec: tf.Tensor,
    value_vec: tf.Tensor,
    paddings: tf.Tensor | None,
    segment_mask: tf.Tensor | None = None,
    per_step_padding: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the outputs, and the weights as `ByBlocks` has them. `per_step_padding` is unused."""
    p = self.params
    out, probs = super().FProp(theta, query_vec, key_vec, value_vec, paddings, segment_mask)
    if not p.force_consistent_probs_shape:
      probs = ByBlocks(probs, p.block_size, p.left_context - 1, p.right_context)
    return out, probs

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    cached_states: NestedMap | None,
    paddings: tf.Tensor | None,
    segment_mask: tf.Tensor | None = None,
    per_step_padding: tf.Tensor | None = None,
    time_step: Any = None,
    use_short_seq_opt: bool | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    self.check.Choice('right_context', [0])
    masks = paddings, segment_mask, per_step_padding
    return super().ExtendStep(theta, query_vec, cached_states, *masks, time_step, use_short_seq_opt)

  def IsInferenceStepStatic(self) -> bool:
    """Whether the chunks of a stream were said to have a longest length."""
    return bool(self.params.inference_step_max_length)

  def StreamStep(  # type: ignore[override]
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    query_paddings: tf.Tensor,
    key_vec: Any,
    key_paddings: tf.Tensor | None = None,
    state0: NestedMap | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Takes the keys' chunk apart from the queries', or else the arguments of the base class."""
    if state0 is None:
      return super().StreamStep(theta, query_vec, query_paddings, key_vec)
    out, state1 = self._Stream(theta, query_vec, key_vec, key_paddings, state0)
    return out, query_paddings, state1

  def StreamStepAddSkipConnection(
    self, input_to_add: tf.Tensor, output: tf.Tensor, state0: NestedMap, state1: NestedMap
  ) -> tuple[tf.Tensor, NestedMap]:
    """Returns the sum and `state1`, as a stream's output does not lag behind its input."""
    return input_to_add + output, state1


class LocalSelfAttentionXL(LocalSelfAttention, multi_headed.MultiHeadedAttentionXL):
  """The same with the scores of distances that `MultiHeadedAttentionXL` has."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Delete('pos_atten_logits_tpl')
