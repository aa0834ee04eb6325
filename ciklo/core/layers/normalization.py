"""Batch and layer normalisation. Both take their moments in at least 32 bits."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import target
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.model import by_hand
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.tensors import fused
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

FOLDING = (
  'Whether a quantisation domain gets the weights with the batch norm folded in. None: if the '
  'default domain is set. Without a domain the result is the same either way.'
)


def _Widen(x: tf.Tensor) -> tf.Tensor:
  x = tf.convert_to_tensor(x)
  return tf.cast(x, tf.float32) if x.dtype.size < 4 else x


class BatchNormLayer(base_layer.BaseLayer):
  """Normalises each channel over all unpadded positions (Ioffe and Szegedy, 2015).

  The output is (1 + gamma) * (x - mean) / sqrt(variance + 0.001) + beta. Training takes the
  moments of the global batch and updates moving averages of them, which evaluation uses.
  """

  _WEIGHT_COLLECTIONS: tuple[str, ...] = ()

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
    carried.Rare(
      p,
      'add_stats_to_moving_average_variables',
      None,
      'Whether train.ema_decay averages the moving moments too, as it does the weights.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('dim')
    self._decay, self._epsilon = self.check.Number('decay', 0, 1), 1e-3
    if params.gamma_zero_init and params.gamma_one_init:
      self.check.Fail('gamma_one_init', 'False when gamma_zero_init is set')

  def _CreateLayerVariables(self) -> None:
    p = self.params
    averaged = [tf.compat.v1.GraphKeys.MOVING_AVERAGE_VARIABLES]
    moving = ['moving_vars', *averaged * bool(p.add_stats_to_moving_average_variables)]

    def Filled(value: float, shape: list[int], collections: Any) -> hyperparams.Params:
      init = weight_init.WeightInit.Constant(value)
      return weight_init.WeightParams(shape, init, p.dtype, collections)

    if not p.use_moving_avg_in_training:
      for name, value in {'beta': 0.0, 'gamma': float(p.gamma_one_init)}.items():
        self.CreateVariable(name, Filled(value, self._GetWeightShape(), self._WEIGHT_COLLECTIONS))
    self.CreateVariable('moving_mean', Filled(0.0, [p.dim], moving), trainable=False)
    self.CreateVariable('moving_variance', Filled(1.0, [p.dim], moving), trainable=False)

  @property
  def epsilon(self) -> float:
    """What is added to the variance."""
    return self._epsilon

  FPropMeta: Any = classmethod(by_hand.OfTenOperations)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [..., dim] to [..., dim]. `paddings` is [...] or [..., 1], and may broadcast."""
    return self._CastToFPropDtype(self._Normalize(theta, inputs, paddings))

  def GetCurrentMoments(self, theta: NestedMap) -> tuple[Any, Any, Any, Any]:
    """Returns the moving mean and variance, then the offset and the scale."""
    mean, variance = _Widen(theta.moving_mean), _Widen(theta.moving_variance)
    return mean, variance, *BatchNormLayer._GetBetaGamma(self, theta, mean)

  def ComputeAndUpdateMoments(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None, **kwargs: Any
  ) -> tuple[Any, Any, Any, Any]:
    """Returns the mean, variance, offset and scale for `inputs`. Training moves the averages."""
    p, x = self.params, _Widen(inputs)
    moments = _Widen(theta.moving_mean), _Widen(theta.moving_variance)
    if not (self.do_eval or p.freeze_bn_stats):
      # Whatever the padded positions hold, NaN included, reaches no moment and no gradient.
      clean = x if paddings is None else padding.ApplyPadding(paddings, x)
      own = self._UpdateMoments(clean, paddings)
      moments = moments if p.use_moving_avg_in_training else own
    return *moments, *self._GetBetaGamma(theta, x, **kwargs)

  def _GetWeightShape(self) -> list[int]:
    return [self.params.dim]

  def _GetBetaGamma(self, theta: NestedMap, inputs: tf.Tensor, **kwargs: Any) -> tuple[Any, Any]:
    p = self.params
    if p.use_moving_avg_in_training:
      return tf.zeros([p.dim], inputs.dtype), tf.ones([p.dim], inputs.dtype)
    beta, gamma = tf.cast(theta.beta, inputs.dtype), tf.cast(theta.gamma, inputs.dtype)
    return beta, gamma if p.gamma_zero_init or p.gamma_one_init else 1 + gamma

  def _Normalize(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None, **kwargs: Any
  ) -> tf.Tensor:
    p = self.params
    x = _Widen(shapes.HasShape(inputs, [..., p.dim]))
    if paddings is not None and tf.convert_to_tensor(paddings).shape.rank == x.shape.rank - 1:
      paddings = tf.expand_dims(paddings, -1)
    batchwise = not (self.do_eval or p.freeze_bn_stats or p.use_moving_avg_in_training)
    if batchwise and paddings is None and self._CanFuse(x):
      beta, gamma = self._GetBetaGamma(theta, x)
      return self._FusedTraining(x, gamma, beta)
    mean, variance, beta, gamma = self.ComputeAndUpdateMoments(theta, x, paddings, **kwargs)
    return self._ComputeBN(x, paddings, gamma, beta, mean, variance)

  def _ComputeBN(
    self,
    inputs: tf.Tensor,
    paddings: tf.Tensor | None,
    gamma: tf.Tensor,
    beta: tf.Tensor,
    norm_mean: tf.Tensor,
    norm_variance: tf.Tensor,
  ) -> tf.Tensor:
    p, x = self.params, inputs
    if paddings is not None:
      clean = padding.ApplyPadding(paddings, x)
      x = clean if p.set_padded_output_to_zero else tf.where(tf.math.is_finite(x), x, clean)
    if p.use_fused_batch_norm_for_eval and (self.do_eval or p.freeze_bn_stats):
      rows = tf.reshape(x, [-1, 1, 1, p.dim])
      out, _, _ = tf.compat.v1.nn.fused_batch_norm(
        rows, gamma, beta, norm_mean, norm_variance, self.epsilon, is_training=False
      )
      out = tf.reshape(out, shapes.GetShape(x))
    else:
      out = tf.nn.batch_normalization(x, norm_mean, norm_variance, beta, gamma, self.epsilon)
    zeroed = paddings is not None and p.set_padded_output_to_zero
    return padding.ApplyPadding(paddings, out) if zeroed else out

  def _Replicas(self) -> step_context.Replicas:
    spans = self.params.enable_cross_replica_sum_on_tpu
    if not spans and self.cluster.joined > 1:
      self.check.Fail(
        'enable_cross_replica_sum_on_tpu', 'True on several devices, or --engine=session'
      )
    return step_context.CurrentReplicas() if spans else step_context.Replicas()

  def _CanFuse(self, x: tf.Tensor) -> bool:
    hooks = 'ComputeAndUpdateMoments', '_GetBetaGamma', '_ComputeBN'
    if any(base_layer.Overrides(type(self), BatchNormLayer, hook) for hook in hooks):
      return False
    images = x.shape.rank == 4 and x.dtype == tf.float32 and x.shape.is_fully_defined()
    # XLA's partitioner would gather the whole batch for the fused op.
    alone = self._Replicas().count == 1 == target.Current().mesh.size
    return images and x.shape[:-1].num_elements() > 1 and alone

  def _FusedTraining(self, x: tf.Tensor, scale: tf.Tensor, beta: tf.Tensor) -> tf.Tensor:
    """Normalises one replica's unpadded images in one kernel, and moves the averages."""
    out, mean, unbiased = tf.compat.v1.nn.fused_batch_norm(x, scale, beta, epsilon=self.epsilon)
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
    rate = share * (1 - self._decay)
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
    carried.Rare(p, 'trainable_scale_and_bias', True, 'If False, both keep their values.')
    carried.Hints(
      p,
      'There is one way to compute it.',
      use_fused_layernorm=False,
      use_defun=True,
      use_batch_norm_backend=False,
    )
    return p

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out."""
    return p.input_dim

  def _CreateLayerVariables(self) -> None:
    p = self.params
    self.check.Number('epsilon')
    if not p.center and (p.use_fused_layernorm or p.use_batch_norm_backend):
      self.check.Fail('center', 'True with use_fused_layernorm or use_batch_norm_backend')
    for name, value in self._InitialValues().items():
      init, spared = weight_init.WeightInit.Constant(value), [variables.SKIP_LP_REGULARIZATION]
      weights = weight_init.WeightParams([self.check.Integer('input_dim')], init, p.dtype, spared)
      self.CreateVariable(name, weights, trainable=p.trainable_scale_and_bias)

  FPropMeta: Any = classmethod(by_hand.OfTenOperations)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., input_dim] to [..., input_dim]."""
    p = self.params
    x = _Widen(shapes.HasShape(inputs, [..., p.input_dim]))
    x = fused.Standardize(x, p.epsilon, p.center)
    scale, bias = self._GetScaleAndBias(theta)
    x *= tf.cast(scale, x.dtype) + (0 if p.direct_scale else 1)
    biased = p.bias or base_layer.Overrides(type(self), LayerNorm, '_GetScaleAndBias')
    return self._CastToFPropDtype(x + tf.cast(bias, x.dtype) if biased else x)

  def _InitialValues(self) -> dict[str, float]:
    return {'scale': float(self.params.direct_scale), **({'bias': 0.0} if self.params.bias else {})}

  def _GetScaleAndBias(self, theta: NestedMap) -> tuple[tf.Tensor, tf.Tensor]:
    return theta.scale, theta.bias if self.params.bias else tf.zeros_like(theta.scale)
