"""Batch and layer normalisation. Both take their moments in at least 32 bits."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import target
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.tensors import fused
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

_BATCH_NORM_EPSILON = 1e-3


def _Widen(x: tf.Tensor) -> tf.Tensor:
  x = tf.convert_to_tensor(x)
  return tf.cast(x, tf.float32) if x.dtype.size < 4 else x


class BatchNormLayer(base_layer.BaseLayer):
  """Normalises each channel over all unpadded positions (Ioffe and Szegedy, 2015).

  The output is (1 + gamma) * (x - mean) / sqrt(variance + 0.001) + beta. Training takes the
  moments of the global batch and updates moving averages of them, which evaluation uses.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dim', 0, 'Number of channels.')
    p.Define('decay', 0.999, 'Share of the moving moments that a training step keeps.')
    p.Define(
      'enable_cross_replica_sum_on_tpu',
      True,
      "Whether moments span all replicas, on any device, rather than each replica's own batch.",
    )
    p.Define(
      'use_moving_avg_in_training',
      False,
      'Whether training also normalises by the moving moments. There is then no gamma or beta.',
    )
    p.Define('freeze_bn_stats', False, 'Whether training uses the moving moments and keeps them.')
    p.Define('gamma_zero_init', False, 'Whether the scale is gamma, from 0, instead of 1 + gamma.')
    p.Define('gamma_one_init', False, 'Whether the scale is gamma, from 1, instead of 1 + gamma.')
    p.Define('set_padded_output_to_zero', True, 'Whether padded positions come out as 0.')
    p.Define(
      'use_fused_batch_norm_for_eval',
      False,
      "Whether evaluation calls TensorFlow's fused kernel instead of one multiply and add.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('dim')
    self.check.Number('decay', 0, 1)
    if params.gamma_zero_init and params.gamma_one_init:
      self.check.Fail('gamma_one_init', 'False when gamma_zero_init is set')

  def _CreateLayerVariables(self) -> None:
    p = self.params

    def Filled(value: float) -> hyperparams.Params:
      return weight_init.WeightParams([p.dim], weight_init.WeightInit.Constant(value), p.dtype)

    if not p.use_moving_avg_in_training:
      self.CreateVariable('beta', Filled(0.0))
      self.CreateVariable('gamma', Filled(float(p.gamma_one_init)))
    self.CreateVariable('moving_mean', Filled(0.0), trainable=False)
    self.CreateVariable('moving_variance', Filled(1.0), trainable=False)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [..., dim] to [..., dim]. `paddings` is [..., 1], and may broadcast."""
    p = self.params
    x = _Widen(shapes.HasShape(inputs, [..., p.dim]))
    # Whatever the padded positions hold, NaN included, reaches no moment and no gradient.
    clean = x if paddings is None else padding.ApplyPadding(paddings, x)
    mean, variance = (_Widen(v) for v in (theta.moving_mean, theta.moving_variance))
    if p.use_moving_avg_in_training:
      scale, beta = tf.ones_like(mean), tf.zeros_like(mean)
    else:
      scale, beta = tf.cast(theta.gamma, x.dtype), tf.cast(theta.beta, x.dtype)
      scale = scale if p.gamma_zero_init or p.gamma_one_init else 1 + scale
    frozen = self.do_eval or p.freeze_bn_stats
    if not frozen:
      if paddings is None and not p.use_moving_avg_in_training and self._CanFuse(x):
        return self._CastToFPropDtype(self._FusedTraining(x, scale, beta))
      moments = self._UpdateMoments(clean, paddings)
      if not p.use_moving_avg_in_training:
        mean, variance = moments

    if paddings is not None:
      x = clean if p.set_padded_output_to_zero else tf.where(tf.math.is_finite(x), x, clean)
    if frozen and p.use_fused_batch_norm_for_eval:
      rows = tf.reshape(x, [-1, 1, 1, p.dim])
      out, _, _ = tf.compat.v1.nn.fused_batch_norm(
        rows, scale, beta, mean, variance, _BATCH_NORM_EPSILON, is_training=False
      )
      out = tf.reshape(out, shapes.GetShape(x))
    else:
      out = tf.nn.batch_normalization(x, mean, variance, beta, scale, _BATCH_NORM_EPSILON)
    if paddings is not None and p.set_padded_output_to_zero:
      out = padding.ApplyPadding(paddings, out)
    return self._CastToFPropDtype(out)

  def _Replicas(self) -> step_context.Replicas:
    spans = self.params.enable_cross_replica_sum_on_tpu
    if not spans and self.cluster.joined > 1:
      self.check.Fail(
        'enable_cross_replica_sum_on_tpu', 'True on several devices, or --engine=session'
      )
    return step_context.CurrentReplicas() if spans else step_context.Replicas()

  def _CanFuse(self, x: tf.Tensor) -> bool:
    images = x.shape.rank == 4 and x.dtype == tf.float32 and x.shape.is_fully_defined()
    # XLA's partitioner would gather the whole batch for the fused op.
    alone = self._Replicas().count == 1 == target.Current().mesh.size
    return images and x.shape[:-1].num_elements() > 1 and alone

  def _FusedTraining(self, x: tf.Tensor, scale: tf.Tensor, beta: tf.Tensor) -> tf.Tensor:
    """Normalises one replica's unpadded images in one kernel, and moves the averages."""
    out, mean, unbiased = tf.compat.v1.nn.fused_batch_norm(
      x, scale, beta, epsilon=_BATCH_NORM_EPSILON
    )
    self._MoveAverages(mean, unbiased * (1 - 1 / x.shape[:-1].num_elements()), 1)
    return out

  def _UpdateMoments(self, x: tf.Tensor, paddings: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the mean and variance of `x`, which is 0 where padded, and moves the averages."""
    replicas, axes = self._Replicas(), list(range(x.shape.rank - 1))
    present = tf.ones(shapes.GetShape(x)[:-1] + [1], x.dtype)
    if paddings is not None:
      present = padding.ApplyPadding(paddings, present)
    total, count = replicas.Sum([tf.reduce_sum(x, axes), tf.stop_gradient(tf.reduce_sum(present))])
    divisor = tf.maximum(count, 1)
    mean = total / divisor
    # The deviations sum to zero, so the variance has no gradient through the mean.
    deviations = x - tf.stop_gradient(mean)
    if paddings is not None:
      deviations *= present
    variance = replicas.Sum([tf.reduce_sum(tf.square(deviations), axes)])[0] / divisor
    self._MoveAverages(mean, variance, tf.cast(count > 0, x.dtype))
    return mean, variance

  def _MoveAverages(self, mean: tf.Tensor, variance: tf.Tensor, share: tf.Tensor | int) -> None:
    rate = share * (1 - self.params.decay)
    for variable, moment in ((self.vars.moving_mean, mean), (self.vars.moving_variance, variance)):
      average = tf.cast(step_context.Read(variable), moment.dtype)
      step_context.Write(variable, average + rate * (tf.stop_gradient(moment) - average))


class LayerNorm(base_layer.BaseLayer):
  """Normalises each position over its channels (Ba et al., 2016)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Number of channels.')
    p.Define('epsilon', 1e-6, 'Added to the variance.')
    p.Define('direct_scale', False, 'Whether to multiply by scale, from 1, instead of 1 + scale.')
    p.Define('bias', True, 'Whether to add a learned bias.')
    p.Define('center', True, 'Whether to subtract the mean. If not, this is RMS normalisation.')
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    self.check.Number('epsilon')
    starts = {'scale': float(p.direct_scale), **({'bias': 0.0} if p.bias else {})}
    for name, value in starts.items():
      init, spared = weight_init.WeightInit.Constant(value), [variables.SKIP_LP_REGULARIZATION]
      shape = [self.check.Integer('input_dim')]
      self.CreateVariable(name, weight_init.WeightParams(shape, init, p.dtype, spared))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., input_dim] to [..., input_dim]."""
    p = self.params
    x = _Widen(shapes.HasShape(inputs, [..., p.input_dim]))
    x = fused.Standardize(x, p.epsilon, p.center)
    x *= tf.cast(theta.scale, x.dtype) + (0 if p.direct_scale else 1)
    return self._CastToFPropDtype(x + tf.cast(theta.bias, x.dtype) if p.bias else x)
