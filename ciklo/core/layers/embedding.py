"""Vectors for ids and for positions."""

from collections.abc import Sequence
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import pruned
from ciklo.core.layers import quantizable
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


def RowsOfShards(shards: Sequence[tf.Tensor], ids: tf.Tensor, dealt: bool) -> tf.Tensor:
  """Maps ids [...] to rows [..., channels] of a table that is cut into equal shards.

  If `dealt`, the shards take a row each in turn. If not, they follow one another. The table is
  joined, and its gradient dense, only if there are about as many ids as a shard has rows.
  """
  count, (rows, channels) = len(shards), shards[0].shape
  if count == 1:
    return tf.gather(shards[0], ids)
  if not ids.shape.is_fully_defined():
    return tf.compat.v1.nn.embedding_lookup(list(shards), ids, 'mod' if dealt else 'div')
  if ids.shape.num_elements() >= rows:
    return tf.gather(tf.reshape(tf.stack(shards, int(dealt)), [-1, channels]), ids)
  # To keep all shapes static, each shard is asked for every id.
  owners, places = (ids % count, ids // count) if dealt else (ids // rows, ids % rows)
  found = tf.zeros([], shards[0].dtype)
  for i, shard in enumerate(shards):
    own = tf.equal(owners, i)
    found = tf.where(own[..., None], tf.gather(shard, tf.where(own, places, 0)), found)
  return found


def Sinusoids(positions: Any, dim: int, shortest: float = 1, longest: float = 10_000) -> tf.Tensor:
  """Maps [...] to float32 [..., dim]: sines, then cosines, on a geometric range of timescales."""
  count = dim // 2
  rates = tf.exp(-tf.range(float(count)) * math.log(longest / shortest) / max(count - 1, 1))
  angles = tf.cast(positions, tf.float32)[..., None] * rates * shortest
  return tf.concat([tf.sin(angles), tf.cos(angles)], -1)


class Table(base_layer.BaseLayer):
  """A vector for each id. A subclass defines `_Rows`."""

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

  def _Weights(self, shards: int = 1) -> hyperparams.Params:
    shape = [-(-self.check.Integer('vocab_size') // shards), self.check.Integer('embedding_dim')]
    return self._WeightParams(shape, self.params.params_init, ['vocab', 'embed'], [0, 1])

  def _Rows(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    raise NotImplementedError


class SimpleEmbeddingLayer(Table, quantizable.QuantizableLayer):
  """A learned row for each id."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('use_matmul', False, 'Whether to look rows up by a product with one-hot vectors.')
    p.Define('fprop_mode', None, "'matmul' or 'gather', in place of use_matmul. 'loop' gathers.")
    carried.Hints(p, 'The table is a matrix on every device.', use_3d_weight_tensor=False)
    pruned.DefineFields(p, 'the table')
    return p

  def _CreateLayerVariables(self) -> None:
    self.check.Choice('fprop_mode', [None, 'gather', 'loop', 'matmul'])
    self.CreateVariable('wm', self._Weights())
    if self.params.apply_pruning:
      pruned.AddMask(self, 'wm')
    self.TrackQWeight('wm', [self.params.vocab_size, self.params.embedding_dim], -1)

  def EmbLookupDefaultThetaOnCpu(self, ids: tf.Tensor) -> tf.Tensor:
    """Is `EmbLookupDefaultTheta`."""
    return self.EmbLookupDefaultTheta(ids)

  def _Rows(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    p, table = self.params, self.ToAqtWeight('wm', self._QTracked('wm', theta.wm), -1)
    if p.fprop_mode == 'matmul' or (p.use_matmul and not p.fprop_mode):
      rows = tf.tensordot(tf.one_hot(ids, p.vocab_size, dtype=table.dtype), table, 1)
    else:
      rows = tf.gather(table, ids)
    return self.FromAqtWeight('wm', rows)


class _Shards(NestedMap):
  """Has the keys `var_<i>`, and gives their list as `wm`, where Lingvo keeps them."""

  def __missing__(self, key: str) -> list[Any]:
    if key != 'wm':
      raise KeyError(key)
    return [self[f'var_{i}'] for i in range(len(self)) if f'var_{i}' in self]

  def __getattr__(self, key: str) -> Any:
    return self[key] if key == 'wm' else super().__getattr__(key)


class EmbeddingLayer(Table):
  """The same in n variables, of which `var_<i>` has the rows i, i + n, i + 2 * n and so on."""

  MIN_PARAMS_PER_SHARD = 1 << 18

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('max_num_shards', 0, 'The most variables; a small table takes fewer. 0 counts as 1.')
    carried.Hints(p, 'There are no parameter servers.', on_ps=True)
    return p

  def _CreateLayerVariables(self) -> None:
    worthwhile = -(-math.prod(self._Weights().shape) // self.MIN_PARAMS_PER_SHARD)
    count = min(self.check.Integer('max_num_shards', minimum=0) or 1, worthwhile)
    for i in range(count):
      self.CreateVariable(f'var_{i}', self._Weights(count))

  def _Gather(self, *args: Any, **kwargs: Any) -> NestedMap:
    return _Shards(super()._Gather(*args, **kwargs))

  def _Rows(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    return RowsOfShards(_Shards(theta).wm, ids, dealt=True)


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
    carried.Rare(p, 'frequency_scaling', False, 'Whether to learn a factor on all frequencies.')
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    if self.check.Integer('embedding_dim') % 2:
      self.check.Fail('embedding_dim', 'even')
    self.check.Number('max_timescale', self.check.Number('min_timescale', ends='(]'))
    zero = weight_init.WeightParams([1], weight_init.WeightInit.Constant(0.0), p.dtype)
    if p.trainable_scaling:
      self.CreateVariable('scale', zero)
    if p.frequency_scaling:
      self.CreateVariable('freq_scale', zero)

  def FProp(self, theta: NestedMap, seq_length: Any) -> tf.Tensor:
    """Returns [seq_length, embedding_dim]."""
    if base_layer.Overrides(type(self), PositionalEmbeddingLayer, '_PosEmbeddingsFromPositions'):
      return self.FPropWithPosition(theta, tf.range(seq_length)[None])[0]  # It expects a batch.
    return self.FPropWithPosition(theta, tf.range(seq_length))

  def FPropWithPosition(self, theta: NestedMap, position_tensor: tf.Tensor) -> tf.Tensor:
    """Maps positions [...] to [..., embedding_dim]."""
    return self._PosEmbeddingsFromPositions(theta, tf.cast(position_tensor, tf.float32))

  def _PosEmbeddingsFromPositions(self, theta: NestedMap, position: tf.Tensor) -> tf.Tensor:
    p = self.params
    if p.frequency_scaling:
      position *= 1 + tf.cast(theta.freq_scale[0], position.dtype)
    waves = Sinusoids(position, p.embedding_dim, p.min_timescale, p.max_timescale)
    waves = self._CastToFPropDtype(waves)
    return waves * (p.trainable_scaling_init + theta.scale) if p.trainable_scaling else waves
