"""Variational noise: Gaussian noise on the weights in training (Graves, 2011)."""

import tensorflow as tf

from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.state import randomness
from ciklo.core.state import step_context

NORMS = (None, 'L2', 'Linf', 'PerChannelLinf')


def VariationalNoiseParams(
  scale: float | None,
  global_vn: bool = False,
  per_step_vn: bool = False,
  seed: int | None = None,
  start_step: int = 0,
  *,
  deterministic: bool | None = None,
  use_uniform_noise: bool = False,
  weight_norm_type: str | None = None,
  weight_norm_stop_grad: bool = True,
) -> hyperparams.Params:
  """Describes the noise of a layer and its children."""
  p = hyperparams.Params()
  p.Define('scale', scale, 'Standard deviation of the noise.')
  p.Define('global_vn', global_vn, 'Whether each training step adds noise to all of `theta`.')
  p.Define('per_step_vn', per_step_vn, 'Whether `AddVN(per_step=True)` adds noise, anew each time.')
  p.Define('seed', seed, "Replaces the layer's random_seed for the noise.")
  p.Define('start_step', start_step, 'The first step with noise.')
  carried.Rare(p, 'use_uniform_noise', False, 'Whether it is even in [-scale / 2, scale / 2].')
  carried.Rare(p, 'weight_norm_type', None, f'A norm of the weight that scales it: {NORMS}.')
  carried.Rare(p, 'weight_norm_stop_grad', True, 'Whether that norm takes no gradient.')
  carried.Hints(p, 'Random numbers always repeat.', deterministic=None)
  p.Set(deterministic=deterministic, use_uniform_noise=use_uniform_noise)
  return p.Set(weight_norm_type=weight_norm_type, weight_norm_stop_grad=weight_norm_stop_grad)


def DefaultVN() -> hyperparams.Params:
  """Returns the params of a layer that takes its parent's noise."""
  return VariationalNoiseParams(None)


def DisableVN() -> hyperparams.Params:
  """Returns the params of a layer that has no noise, whatever its parent's."""
  return VariationalNoiseParams(0.0)


def Add(
  vn: hyperparams.Params,
  value: tf.Tensor,
  name: str,
  seed: int | None,
  per_step: bool = False,
  channel_reverse: bool = False,
) -> tf.Tensor:
  """Returns `value` with noise, if `vn` has that kind.

  Global noise is this step's for the weight `name`, the same on all replicas. Noise `per_step` is
  new at each call. With `channel_reverse` the first axis has the channels, and else the others.
  """
  if not (IsOn(vn) and (vn.per_step_vn if per_step else vn.global_vn)):
    return value
  step, seed = tf.cast(step_context.GetGlobalStep(), tf.int32), seed if vn.seed is None else vn.seed
  if per_step:
    key = randomness.NextSeed(seed, name)
  else:
    key = tf.stack([randomness.Hash(seed or 0, name, 'vn'), step])
  scale = tf.where(step >= vn.start_step, tf.cast(vn.scale, tf.float32), 0.0)
  if vn.weight_norm_type:
    norm = _Norm(tf.cast(value, tf.float32), vn.weight_norm_type, channel_reverse)
    scale *= tf.stop_gradient(norm) if vn.weight_norm_stop_grad else norm
  shape = value.shape if value.shape.is_fully_defined() else tf.shape(value)
  draws = (
    randomness.Uniform(shape, key) - 0.5 if vn.use_uniform_noise else randomness.Normal(shape, key)
  )
  return value + tf.cast(scale * draws, value.dtype)


def IsOn(vn: hyperparams.Params) -> bool:
  """Whether the noise has a size."""
  return tf.is_tensor(vn.scale) or bool(vn.scale)


def _Norm(x: tf.Tensor, kind: str, channel_reverse: bool) -> tf.Tensor:
  if kind == 'L2':
    return tf.sqrt(tf.reduce_mean(tf.square(x)))
  axes = None if kind == 'Linf' else list(range(1, x.shape.rank)) if channel_reverse else [0]
  return tf.reduce_max(tf.abs(x), axes, keepdims=True)
