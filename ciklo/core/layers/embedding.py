"""Vectors for ids and for positions."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import weight_init
from ciklo.core.tensors import checks


def CheckedIds(ids: Any, size: int, owner: str) -> tf.Tensor:
  """Returns `ids`, and fails the job on every device if one is not in [0, size)."""
  ids = tf.cast(ids, tf.int32)
  if (context := step_context.Current()) and not context.reachable:
    return ids  # In a search, the check would be an assertion, which keeps XLA from compiling it.
  safe = tf.clip_by_value(ids, 0, size - 1)
  check = checks.Check(
    tf.equal(ids, safe), checks.Mistake(f'an id is not among the {size:,} of {owner}.')
  )
  return checks.with_dependencies([check], safe)


def Sinusoids(positions: Any, dim: int, shortest: float = 1, longest: float = 10_000) -> tf.Tensor:
  """Maps [...] to float32 [..., dim]: sines, then cosines, on a geometric range of timescales."""
  count = dim // 2
  rates = tf.exp(-tf.range(float(count)) * math.log(longest / shortest) / max(count - 1, 1))
  angles = tf.cast(positions, tf.float32)[..., None] * rates * shortest
  return tf.concat([tf.sin(angles), tf.cos(angles)], -1)


class _Table(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, 'Number of ids.')
    p.Define('embedding_dim', 0, 'Channels out.')
    p.Define('scale_sqrt_depth', False, 'Whether to multiply by the root of embedding_dim.')
    return p

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] to [..., embedding_dim]."""
    p = self.params
    rows = self._Rows(theta, CheckedIds(ids, p.vocab_size, self.path))
    rows = self._Shard(rows, None, p.activation_split_dims_mapping)
    return rows * math.sqrt(p.embedding_dim) if p.scale_sqrt_depth else rows

  def EmbLookupDefaultTheta(self, ids: tf.Tensor) -> tf.Tensor:
    """Calls `EmbLookup` with the layer's own `theta`."""
    return self.EmbLookup(self.theta, ids)

  def FProp(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """The same as `EmbLookup`."""
    return self.EmbLookup(theta, ids)

  def _Weights(self) -> hyperparams.Params:
    shape = [self.check.Integer('vocab_size'), self.check.Integer('embedding_dim')]
    return self._WeightParams(shape, self.params.params_init, ['vocab', 'embed'], [0, 1])

  def _Rows(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    raise NotImplementedError


class SimpleEmbeddingLayer(_Table):
  """A learned row for each id."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('use_matmul', False, 'Whether to look rows up by a product with one-hot vectors.')
    p.Define('fprop_mode', None, "'matmul' or 'gather', in place of use_matmul.")
    return p

  def _CreateLayerVariables(self) -> None:
    self.check.Choice('fprop_mode', [None, 'gather', 'matmul'])
    self.CreateVariable('wm', self._Weights())

  def _Rows(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    p = self.params
    if p.fprop_mode == 'matmul' or (p.use_matmul and not p.fprop_mode):
      return tf.tensordot(tf.one_hot(ids, p.vocab_size, dtype=theta.wm.dtype), theta.wm, 1)
    return tf.gather(theta.wm, ids)


class EmbeddingLayer(_Table):
  """The same under the variable name of Lingvo's sharded table, as one shard."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('max_num_shards', 0, 'An upper bound on the number of shards, which one meets.')
    return p

  def _CreateLayerVariables(self) -> None:
    self.check.Integer('max_num_shards', minimum=0)
    self.CreateVariable('var_0', self._Weights())

  def _Rows(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    return tf.gather(theta.var_0, ids)


class PositionalEmbeddingLayer(base_layer.BaseLayer):
  """Sinusoids of the position (Vaswani et al., 2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('embedding_dim', 0, 'Channels out; an even number.')
    p.Define('min_timescale', 1, 'Radians for each position of the fastest wave.')
    p.Define('max_timescale', 10_000, 'The slowest wave is this over min_timescale times slower.')
    p.Define('trainable_scaling', False, 'Whether to learn a factor on the output.')
    p.Define('trainable_scaling_init', 1.0, 'Initial value of that factor.')
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    if self.check.Integer('embedding_dim') % 2:
      self.check.Fail('embedding_dim', 'even')
    self.check.Number('max_timescale', self.check.Number('min_timescale', ends='(]'))
    if p.trainable_scaling:
      zero = weight_init.WeightInit.Constant(0.0)
      self.CreateVariable('scale', weight_init.WeightParams([1], zero, p.dtype))

  def FProp(self, theta: NestedMap, seq_length: Any) -> tf.Tensor:
    """Returns [seq_length, embedding_dim]."""
    return self.FPropWithPosition(theta, tf.range(seq_length))

  def FPropWithPosition(self, theta: NestedMap, position_tensor: tf.Tensor) -> tf.Tensor:
    """Maps positions [...] to [..., embedding_dim]."""
    p = self.params
    waves = Sinusoids(position_tensor, p.embedding_dim, p.min_timescale, p.max_timescale)
    waves = self._CastToFPropDtype(waves)
    return waves * (p.trainable_scaling_init + theta.scale) if p.trainable_scaling else waves
