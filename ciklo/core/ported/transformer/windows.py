"""Batch-major attention within chunks, and near given times."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import local
from ciklo.core.layers.attention import masks
from ciklo.core.tensors import checks
from ciklo.core.tensors import shapes


def CrossAttentionPaddingWithTimestamp(
  timestamp: tf.Tensor, source_paddings: tf.Tensor, left_context: int, right_context: int
) -> tf.Tensor:
  """Returns [batch, queries, keys], which is 1 for the keys that a query may not see.

  Args:
    timestamp: [batch, queries], the key at which each query stands.
    source_paddings: [batch, keys].
    left_context: the keys that it sees up to its own, with that.
    right_context: those that it sees after its own.
  """
  keys = shapes.GetShape(source_paddings)[1]
  inside = checks.Check((timestamp >= 0) & (timestamp < keys), 'A timestamp is outside the source.')
  back = checks.with_dependencies([inside], timestamp)[..., None] - tf.range(keys)
  far = (back >= left_context) | (back < -right_context)
  return tf.cast(far | masks.IsSet(source_paddings[:, None]), tf.float32)


class ChunkwiseSelfAttention(local.LocalSelfAttention):
  """Local attention whose contexts count from the ends of a query's chunk."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(left_context=1)
    p.Define('chunk_size', 1, 'Positions in a chunk. The weights come in blocks of that size.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if params.block_size is not None:
      self.check.Fail('block_size', 'None, as a block is a chunk')
    self.params.block_size = self.check.Integer('chunk_size')

  def ExtendStep(self, *args: Any, **kwargs: Any) -> tuple[tf.Tensor, NestedMap]:
    self.check.Choice('chunk_size', [1])  # A step cannot see the rest of its chunk.
    return super().ExtendStep(*args, **kwargs)

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Is for a stream that comes in whole chunks, which do not see each other."""
    self.check.Choice('left_context', [1])
    self.check.Choice('right_context', [0])
    return NestedMap()

  def _Stream(
    self, theta: NestedMap, query_vec: tf.Tensor, key_vec: tf.Tensor, paddings: Any, state0: Any
  ) -> tuple[tf.Tensor, NestedMap]:
    return self.FProp(theta, query_vec, key_vec, key_vec, paddings)[0], self.zero_state(None)

  def _WithinReach(self, hidden: Any, queries: Any, keys: Any, first: Any) -> Any:
    p = self.params
    if p.chunk_size == 1:
      return super()._WithinReach(hidden, queries, keys, first)
    places = tf.range(keys)
    back = (places - places % p.chunk_size)[:, None] - places
    far = (back >= p.left_context) | (-back >= p.chunk_size + p.right_context)
    return far if hidden is None else far | hidden


class ChunkwiseSelfAttentionXL(ChunkwiseSelfAttention, local.LocalSelfAttentionXL):
  """The same with the scores of distances that `MultiHeadedAttentionXL` has."""

  def _Logits(
    self, theta: NestedMap, query: tf.Tensor, key: tf.Tensor, first_position: Any
  ) -> tf.Tensor:
    if self.params.skip_term_b:  # Lingvo's checkpoints of this layer were trained so.
      theta = NestedMap(theta, v=theta.u)
    return super()._Logits(theta, query, key, first_position)
