"""Memories of small networks, which are chosen by a locality-sensitive hash."""

from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import linear
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init


class _Memory(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('output_dim', 0, 'Channels out; 0 is as many as come in.')
    p.Define('log_num_buckets', 6, 'Bits of a hash.')
    p.Define('num_hash_fn', 2, 'Number of hashes.')
    p.Define('grid_size', 1, 'Number of thresholds on each random projection: 0, 1 and so on.')
    p.Define('rank', 0, "Hidden channels of a bucket's network; with 0 it has none.")
    p.Define('memory_act', 'RELU', 'Their activation.')
    p.Define('add_bias', True, 'Whether each bucket has a vector too.')
    p.Define('lsh_u_init', weight_init.DefaultParamInit(), 'Initialiser of the first matrices.')
    p.Define('lsh_v_init', weight_init.DefaultParamInit(), 'Initialiser of the second ones.')
    p.Define('lsh_b_init', weight_init.WeightInit.Constant(0.0), 'Initialiser of the vectors.')
    p.Define('seed', 0, 'Seed of the hashes.')
    return p


class LSHMemoryRankKOneHotTaskLayer(_Memory):
  """For each hash, a sequence goes through the mean network of its positions' buckets."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'shuffle_before_rehash',
      True,
      "Whether a bucket's bits are a fixed random choice among those of all thresholds. If not, "
      'they are those of the first.',
    )
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    dim, hashes, bits = map(self.check.Integer, ['input_dim', 'num_hash_fn', 'log_num_buckets'])
    self.check.Choice('memory_act', activations.BY_NAME)
    planes = weight_init.WeightInit.Gaussian(1.0, p.seed)
    planes = weight_init.WeightParams([dim, hashes, bits], planes, p.dtype)
    self.CreateVariable('hp_coef', planes, trainable=False)
    out, rank = p.output_dim or dim, self.check.Integer('rank', minimum=0)
    sizes = {'u': [dim, rank], 'v': [rank, out]} if rank else {}
    if p.add_bias:
      sizes['b'] = [out]
    if not sizes:
      self.check.Fail('rank', 'above 0 without add_bias')
    for x, shape in sizes.items():
      table = weight_init.WeightParams([2**bits, *shape], p.Get(f'lsh_{x}_init'), p.dtype)
      self.CreateVariable(f'lsh_{x}_emb', table)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., time, input_dim] to [..., time, output_dim]; with rank 0, to one position."""
    p, x = self.params, self._CastToFPropDtype(inputs)
    buckets = tf.one_hot(self._Buckets(theta, x), 2**p.log_num_buckets, dtype=x.dtype)
    shares, parts = tf.reduce_mean(buckets, -3), []
    if p.rank:
      u, v = (tf.tensordot(shares, w, 1) for w in (theta.lsh_u_emb, theta.lsh_v_emb))
      hidden = activations.GetFn(p.memory_act)(tf.einsum('...tm,...hmr->...thr', x, u))
      parts.append(tf.einsum('...thr,...hrn->...tn', hidden, v))
    if p.add_bias:
      parts.append(tf.tensordot(tf.reduce_sum(shares, -2, keepdims=True), theta.lsh_b_emb, 1))
    return sum(parts)

  def _Buckets(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    """Returns [..., num_hash_fn]."""
    p, grid = self.params, self.check.Integer('grid_size')
    heights = tf.tensordot(x, tf.cast(theta.hp_coef, x.dtype), 1)
    bits = tf.cast(tf.concat([heights > level for level in range(grid)], -1), tf.int32)
    places = np.arange(grid * p.log_num_buckets)
    if p.shuffle_before_rehash:
      np.random.RandomState(p.seed).shuffle(places)
    worth = [2 ** int(i) * int(i < p.log_num_buckets) for i in places]
    return tf.reduce_sum(bits * worth, -1)


class LSHTaskWithMultiplierLayer(_Memory):
  """Such a memory times a learned gate for each position."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    memory = LSHMemoryRankKOneHotTaskLayer.Params()
    own = set(_Memory.Params().GetKeys()) - set(base_layer.BaseLayer.Params().GetKeys())
    self.CreateChild('lsh', memory.Set(**{name: params.Get(name) for name in own}))
    gate = linear.FCLayer.Params().Set(activation='SIGMOID', batch_norm=True)
    self.CreateChild('multiplier', gate.Set(input_dim=params.input_dim, output_dim=1))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any = None) -> tf.Tensor:
    """Maps [..., time, input_dim] to [..., time, output_dim]. Padded positions count too."""
    return self.multiplier.FProp(theta.multiplier, inputs) * self.lsh.FProp(theta.lsh, inputs)
