"""Further vectors for ids and for positions."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import embedding
from ciklo.core.model import base_layer
from ciklo.core.ported.layers import labels
from ciklo.core.state import weight_init


class SingleShardEmbeddingLayer(embedding.Table):
  """A learned row for each id, in the variable `emb_var`."""

  def _CreateLayerVariables(self) -> None:
    self.CreateVariable('emb_var', self._Weights())

  def _Rows(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    return tf.gather(theta.emb_var, ids)


class EinsumEmbeddingLayer(embedding.SimpleEmbeddingLayer):
  """One that looks rows up by a product with one-hot vectors, and starts even in [-1, 1]."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(use_matmul=True, params_init=weight_init.WeightInit.Uniform(1.0))


class OneHotEmbeddingLayer(embedding.Table):
  """Gives each id a channel of its own. It has no weights."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('uncertainty', 0.0, 'The share that is spread over the other channels.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('embedding_dim', [self.check.Integer('vocab_size', minimum=2)])
    self.check.Number('uncertainty', 0, 1)

  def _Rows(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    p = self.params
    return self._CastToFPropDtype(labels.Smoothed(ids, p.vocab_size, p.uncertainty))


class LearnablePositionalEmbeddingLayer(base_layer.BaseLayer):
  """A learned row for each position."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('embedding_dim', 0, 'Channels out.')
    p.Define('max_pos', 0, 'Number of positions.')
    return p

  def _CreateLayerVariables(self) -> None:
    p, shape = self.params, list(map(self.check.Integer, ['max_pos', 'embedding_dim']))
    self.CreateVariable('pos_embs', weight_init.WeightParams(shape, p.params_init, p.dtype))

  def FProp(self, theta: NestedMap, seq_length: Any) -> tf.Tensor:
    """Returns [seq_length, embedding_dim]."""
    return self.FPropWithPosition(theta, tf.range(seq_length))

  def FPropWithPosition(self, theta: NestedMap, position_tensor: tf.Tensor) -> tf.Tensor:
    """Maps positions [...] to [..., embedding_dim]."""
    positions = embedding.CheckedIds(position_tensor, self.params.max_pos, self.path)
    return tf.gather(theta.pos_embs, positions)


class RelativePositionalEmbeddingLayer(base_layer.BaseLayer):
  """A learned row for each signed distance (Shaw et al., 2018). They start at 0."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('radius', None, 'Longer distances count as this one.')
    p.Define('dim', None, 'Channels out.')
    return p

  def _CreateLayerVariables(self) -> None:
    shape = [2 * self.check.Integer('radius') + 1, self.check.Integer('dim')]
    zero = weight_init.WeightInit.Constant(0.0)
    self.CreateVariable('w', weight_init.WeightParams(shape, zero, self.params.dtype))

  def FProp(self, theta: NestedMap, relative_distance: tf.Tensor) -> tf.Tensor:
    """Maps whole numbers [...] to [..., dim]."""
    radius = self.params.radius
    return tf.gather(theta.w, tf.clip_by_value(relative_distance, -radius, radius) + radius)


class SinusoidalPositionalEmbeddingLayer(base_layer.BaseLayer):
  """Sines, then cosines, that make 1, 2, 3 and more turns over the sequence."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('embedding_dim', 0, 'Channels out; an even number.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self.check.Integer('embedding_dim') % 2:
      self.check.Fail('embedding_dim', 'even')

  def FProp(self, theta: NestedMap, seq_length: Any) -> tf.Tensor:
    """Returns [seq_length, embedding_dim]."""
    steps = tf.range(seq_length)[:, None] * tf.range(1, self.params.embedding_dim // 2 + 1)
    angles = 2 * math.pi * tf.cast(steps % seq_length, tf.float32) / tf.cast(seq_length, tf.float32)
    return self._CastToFPropDtype(tf.concat([tf.sin(angles), tf.cos(angles)], 1))
