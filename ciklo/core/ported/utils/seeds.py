"""Lingvo's step seeds, and what draws from them.

In a job's step they come from `randomness.NextSeed`. Elsewhere each graph counts its draws.
"""

import contextlib
import hashlib
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.model import base_layer
from ciklo.core.ported.utils import thread_state
from ciklo.core.state import noise
from ciklo.core.state import randomness
from ciklo.core.state import step_context
from ciklo.core.tensors import shapes

_PATH = 'step seed'
_INCREMENTS = thread_state.ThreadLocalStack()


def GenerateSeedFromName(name: str | bytes) -> np.int64:
  """Returns the 31-bit seed that Lingvo derives from a name."""
  digest = hashlib.md5(tf.compat.as_bytes(name), usedforsecurity=False).digest()
  return np.int64(int.from_bytes(digest, 'big') % (2**31 - 1))


def GetStepSeed() -> tf.Tensor:
  """Returns how far the draws have come, for `ResetStepSeed`."""
  if step := step_context.Current():
    seed = tf.constant(step.calls.total(), tf.int64)
    seed.ciklo_calls = step.calls.copy()
    return seed
  return tf.cast(getattr(tf.compat.v1.get_default_graph(), 'ciklo_step_seed', 0), tf.int64)


def ResetStepSeed(seed: Any = 0) -> None:
  """Has the next draws repeat those after `GetStepSeed`, or with 0 the first ones."""
  if (step := step_context.Current()) is None:
    tf.compat.v1.get_default_graph().ciklo_step_seed = seed
  elif hasattr(seed, 'ciklo_calls') or tf.get_static_value(seed) == 0:
    step.calls.clear()
    step.calls.update(getattr(seed, 'ciklo_calls', {}))
  else:
    raise errors.UserError(
      'in a step, ResetStepSeed takes 0 or what GetStepSeed has returned. For a seed of your own, '
      'use tf.random.stateless_*.'
    )


def MaybeResetStepSeed(seed: Any) -> None:
  """Is `ResetStepSeed`, unless code is running eagerly."""
  if not tf.executing_eagerly():
    ResetStepSeed(seed)


def StepSeedIncrementContext(step: int) -> contextlib.AbstractContextManager[int]:
  """Within it, each draw outside a job moves the step seed `step` times as far."""
  return _INCREMENTS.Pushed(step)


def GetIncStepSeed() -> tf.Tensor:
  """Returns a number that differs at each call."""
  if step_context.Current():
    return tf.cast(randomness.NextSeed(None, _PATH)[0], tf.int64)
  seed = getattr(tf.compat.v1.get_default_graph(), 'ciklo_step_seed', 0)
  ResetStepSeed(seed + math.prod(_INCREMENTS.stack))
  return tf.cast(seed, tf.int64)


def GenerateStepSeedPair(p: Any, op_seed: Any = None) -> tf.Tensor:
  """Returns a new seed for a `tf.random.stateless_*` op of the layer with the params `p`."""
  if step_context.Current() or (p.is_inference and p.random_seed is None):
    pair = randomness.NextSeed(p.random_seed, _PATH)
  else:
    step = tf.cast(step_context.GetGlobalStep(), tf.int64)
    pair = tf.stack([step, GetIncStepSeed()]) + (p.random_seed or 0)
  dtype = tf.int32 if cluster_factory.UseTpu() else tf.int64
  return tf.cast(pair, dtype) + tf.cast(0 if op_seed is None else op_seed, dtype)


def DeterministicDropout(
  x: Any, keep_prob: Any, seeds: Any, noise_shape: Any = None, name: str | None = None
) -> tf.Tensor:
  """Is dropout by the seed `seeds`. The mask has `noise_shape`, where None is the size of `x`."""
  if not tf.is_tensor(keep_prob):
    if not 0 < keep_prob <= 1:
      raise errors.UserError(f'keep_prob is {keep_prob}, but has to be in (0, 1].')
    if keep_prob == 1:
      return x
  x, keep_prob = tf.convert_to_tensor(x), tf.cast(keep_prob, tf.float32)
  shape = shapes.GetShape(x) if noise_shape is None else noise_shape
  if isinstance(shape, (list, tuple)):
    shape = [tf.shape(x)[i - len(shape)] if n is None else n for i, n in enumerate(shape)]
  kept = randomness.Uniform(shape, tf.cast(seeds, tf.int32)) + keep_prob >= 1
  factors = tf.cast(tf.cast(kept, tf.float32) / keep_prob, x.dtype)
  return tf.ensure_shape(x * factors, x.shape, name)


def DeterministicVN(
  params: Any,
  noise_shape: Any,
  mean: float = 0.0,
  scale: float = 1.0,
  use_uniform_noise: bool = False,
  name: str | None = None,
) -> tf.Tensor:
  """Returns `mean + scale * draws`, which are standard normal, or even in [-0.5, 0.5)."""
  seed = tf.cast(GenerateStepSeedPair(params, params.vn.seed), tf.int32)
  if use_uniform_noise:
    draws = randomness.Uniform(noise_shape, seed) - 0.5
  else:
    draws = randomness.Normal(noise_shape, seed)
  return tf.cast(mean + scale * draws, base_layer.FPropDtype(params), name)


def AddVN(p: Any, x: Any, per_step: bool = False, channel_reverse: bool = False) -> tf.Tensor:
  """Returns `x` with the noise of `p.vn` in training, as `noise.Add` says."""
  if cluster_factory.Current().do_eval or not (p.vn.per_step_vn if per_step else p.vn.global_vn):
    return x
  if p.vn.scale is None:
    raise errors.UserError('vn.scale is None, but vn.global_vn or vn.per_step_vn asks for noise.')
  # No name tells the weights apart, so the order of the calls does.
  step, graph = step_context.Current(), tf.compat.v1.get_default_graph()
  if step:
    step.calls['AddVN'] += 1
  name = f'AddVN_{step.calls["AddVN"]}' if step else graph.unique_name('AddVN')
  return noise.Add(p.vn, tf.convert_to_tensor(x), name, p.random_seed, per_step, channel_reverse)
