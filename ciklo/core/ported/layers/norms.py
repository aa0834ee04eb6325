"""Further kinds of batch and layer normalisation."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import embedding
from ciklo.core.layers import group_norm
from ciklo.core.layers import normalization
from ciklo.core.state import accumulator
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.tensors import checks
from ciklo.core.tensors import shapes


class AddingAccumulator(accumulator.Accumulator):
  """A sum that starts at zero."""

  def __init__(self, shape: Sequence[int], dtype: tf.DType) -> None:
    self.shape, self.dtype = shape, dtype

  def DefaultValue(self) -> tf.Tensor:
    return tf.zeros(self.shape, self.dtype)

  def Update(self, value: Any) -> None:
    """Adds to it."""
    self.SetValue(self.GetValue() + tf.cast(value, self.dtype))


def ComputeMoments(
  inputs: tf.Tensor,
  padding: tf.Tensor,
  reduce_over_dims: Any,
  cumulative_axis: int | None = None,
  enable_cross_replica_sum_on_tpu: bool = False,
  keepdims: bool = False,
  cumsum_window_size: int | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the mean and the variance of the unpadded values.

  Args:
    inputs: the values.
    padding: of their rank, and broadcast against them.
    reduce_over_dims: the axes to average over.
    cumulative_axis: if given, an axis along which each position also takes in the earlier ones,
      each with its deviation from the mean that it had itself.
    enable_cross_replica_sum_on_tpu: whether the moments span all replicas, on any device.
    keepdims: whether the averaged axes stay, with the size 1.
    cumsum_window_size: if given, the number of those positions.
  """
  x = tf.convert_to_tensor(inputs)
  padded = shapes.HasRank(padding, x.shape.rank) > 0
  spans = enable_cross_replica_sum_on_tpu
  replicas = step_context.CurrentReplicas() if spans else step_context.Replicas()

  def Total(values: tf.Tensor) -> tf.Tensor:
    total = tf.reduce_sum(tf.where(padded, tf.zeros([], x.dtype), values), reduce_over_dims, True)
    if cumulative_axis is not None and cumsum_window_size:
      total = group_norm.WindowSums(total, cumsum_window_size, cumulative_axis)
    elif cumulative_axis is not None:
      total = tf.cumsum(total, cumulative_axis)
    return replicas.Sum([total])[0]

  count = tf.maximum(Total(tf.ones_like(x)), 1)
  mean = Total(x) / count
  variance = Total(tf.square(tf.where(padded, mean, x) - mean)) / count
  # A sum over axes of size 1 drops them, even if they are given as a tensor.
  return tuple(tf.reduce_sum(y, reduce_over_dims, keepdims) for y in (mean, variance))


class CategoricalBN(normalization.BatchNormLayer):
  """A batch norm with a scale and an offset for each class of rows (de Vries et al., 2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('class_emb_dim', None, 'Number of classes.')
    return p.Set(add_stats_to_moving_average_variables=True)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('use_moving_avg_in_training', [False])
    self.check.Choice('use_fused_batch_norm_for_eval', [False])

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: Any = None, class_emb: Any = None
  ) -> tf.Tensor:
    """Maps [batch, ..., dim] to the same. `class_emb` is one-hot, [batch, class_emb_dim]."""
    if class_emb is None:
      raise errors.Refused(f'{self.path} needs class_emb.')
    return self._CastToFPropDtype(self._Normalize(theta, inputs, paddings, class_emb=class_emb))

  def _GetWeightShape(self) -> list[int]:
    return [self.check.Integer('class_emb_dim'), self.params.dim]

  def _GetBetaGamma(self, theta: NestedMap, inputs: tf.Tensor, **kwargs: Any) -> tuple[Any, Any]:
    p = self.params
    rows = shapes.HasShape(kwargs['class_emb'], [shapes.GetShape(inputs)[0], p.class_emb_dim])
    ids = tf.argmax(rows, 1)
    one_hot = tf.equal(rows, tf.one_hot(ids, p.class_emb_dim, dtype=rows.dtype))
    check = checks.Check(one_hot, checks.Mistake(f'the class_emb of {self.path} is not one-hot.'))
    ids = tf.reshape(checks.with_dependencies([check], ids), [-1] + [1] * (inputs.shape.rank - 2))
    beta, gamma = super()._GetBetaGamma(theta, inputs)
    return tf.gather(beta, ids), tf.gather(gamma, ids)


class BatchNormLayerNoPadding(normalization.BatchNormLayer):
  """A batch norm of images, whose output has the type of its input."""

  _WEIGHT_COLLECTIONS = (variables.SKIP_LP_REGULARIZATION,)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('epsilon', 1e-3, 'Added to the variance.')
    p.Define('bn_group_size', 1, 'Number of replicas that share their moments: 1, or all.')
    p.Set(decay=0.997, add_stats_to_moving_average_variables=True)
    return p.Delete('enable_cross_replica_sum_on_tpu')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('bn_group_size')
    self._epsilon, self.params.fprop_dtype = self.check.Number('epsilon'), None

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:  # type: ignore[override]
    """Maps [..., dim] to [..., dim]."""
    return tf.cast(self._Normalize(theta, inputs, None), inputs.dtype)

  def _Replicas(self) -> step_context.Replicas:
    replicas, size = step_context.CurrentReplicas(), self.params.bn_group_size
    if size == 1 == self.cluster.joined:
      return step_context.Replicas()
    if (count := replicas.count * self.cluster.joined) not in (1, size):
      self.check.Fail(
        'bn_group_size', f'{count}, the number of replicas, or 1 with --engine=session'
      )
    return replicas


class ReshapedLayerNorm(normalization.LayerNorm):
  """A layer norm whose channels may come as two axes."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('center', [True])

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Keeps the shape [batch, time, input_dim], or [batch, time, n, input_dim / n]."""
    shape = shapes.GetShape(inputs)
    if len(shape) == 3:
      return super().FProp(theta, inputs)
    joined = tf.reshape(inputs, [*shape[:-2], shape[-2] * shape[-1]])
    return tf.reshape(super().FProp(theta, joined), shape)


class CategoricalLayerNorm(normalization.LayerNorm):
  """A layer norm with several scales and biases, of which `theta.class_index` picks one."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_classes', 1, 'Their number.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('num_classes')
    self.check.Choice('bias', [True])
    self.AddExtraTheta('class_index', 0)

  def _InitialValues(self) -> dict[str, float]:
    of_one = super()._InitialValues().items()
    return {f'{name}_{i}': value for i in range(self.params.num_classes) for name, value in of_one}

  def _GetScaleAndBias(self, theta: NestedMap) -> tuple[tf.Tensor, tf.Tensor]:
    count = self.params.num_classes
    index = embedding.CheckedIds(theta.class_index, count, self.path)
    scales, biases = ([theta[f'{x}_{i}'] for i in range(count)] for x in ('scale', 'bias'))
    return tf.gather(tf.stack(scales), index), tf.gather(tf.stack(biases), index)
