"""Watches the gradient's norm for outliers."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import checks

_STATE = 'log_mean', 'log_mean_squared', 'total_weight', 'total_rejections'
_WARM = 0.75  # The weight that the averages need before they count.


class GradNormTracker(base_layer.BaseLayer):
  """Keeps moving moments of log(1 + norm), and rejects a step that is far above their mean."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('decay', 0.995, 'Share of the moments that a step keeps.')
    p.Define('grad_norm_lower_cap', 0.01, 'A smaller norm counts as this.')
    p.Define('clip_threshold', 4.0, 'The bound, in standard deviations above the mean.')
    p.Define('grad_norm_clip_cap_min', 0.0, 'A norm up to this is never rejected.')
    p.Define('dry_run', False, 'Whether to count rejections without making them.')
    return p

  def _CreateLayerVariables(self) -> None:
    self.check.Number('decay', 0, 1)
    for field in ('grad_norm_lower_cap', 'clip_threshold', 'grad_norm_clip_cap_min'):
      self.check.Number(field)
    zero = weight_init.WeightParams([], weight_init.WeightInit.Constant(0.0))
    for name in _STATE:
      # Not averaged state, which a rejected step would leave as it was.
      self.CreateVariable(name, zero, trainable=False, kind=variables.Kind.TRAINER)

  def FProp(self, theta: NestedMap, grad_norm: Any, has_nan: Any = None) -> tf.Tensor:
    """Takes in a norm, the same on all replicas, and returns the gradient's factor: 1 or 0.

    A step with `has_nan`, or whose norm is not finite, is rejected and moves no moment.
    """
    p, state = self.params, [self.vars[name] for name in _STATE]
    *sums, rejections = map(step_context.Read, state)
    mean, square = (x / tf.maximum(sums[2], 1e-6) for x in sums[:2])
    deviation = tf.sqrt(tf.maximum(square - tf.square(mean), 1e-6))
    margin = p.clip_threshold * deviation
    summary_utils.scalar('log_grad_norm_mean', mean)
    summary_utils.scalar('log_grad_norm_std', deviation)
    summary_utils.scalar('clip_ratio_threshold', tf.exp(margin))
    summary_utils.scalar('clip_threshold', tf.math.expm1(mean + margin))
    summary_utils.scalar('total_rejections', rejections)

    norm = tf.cast(grad_norm, tf.float32)
    bad = ~tf.math.is_finite(norm) | (False if has_nan is None else has_nan)
    size = tf.math.log1p(tf.maximum(norm, p.grad_norm_lower_cap))
    bound = tf.maximum(mean + margin, math.log1p(p.grad_norm_clip_cap_min))
    rejected = tf.cast(bad | ((size > bound) & (sums[2] > _WARM)), tf.float32)
    size = tf.minimum(size, bound)
    pairs = zip(sums, [size, tf.square(size), 1.0], strict=True)
    moved = [tf.where(bad, old, old + (1 - p.decay) * (new - old)) for old, new in pairs]
    writes = list(map(step_context.Write, state, [*moved, rejections + rejected]))
    return checks.with_dependencies(writes, 1.0 if p.dry_run else 1 - rejected)
