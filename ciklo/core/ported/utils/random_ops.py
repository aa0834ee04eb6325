"""TensorFlow's random ops, such that a job's step repeats and resumes bit for bit.

In a step each draws from `randomness.NextSeed`, and calls with one `seed` draw alike, as in a
graph. Elsewhere each is TensorFlow's own. So it is within a `tf.function` or `tf.map_fn`, whose one
trace stands for many calls; the executor warns of that.
"""

from collections.abc import Callable, Sequence
import functools
import inspect
import math
from typing import Any

import tensorflow as tf

from ciklo.core.ported.utils import seeds
from ciklo.core.state import randomness
from ciklo.core.state import step_context
from ciklo.core.tensors import checks
from ciklo.core.tensors import shapes

_Op = Callable[..., tf.Tensor]


def _InStepFor(original: _Op) -> Callable[[_Op], _Op]:
  """Decorates a function of a seed pair and of the original's arguments, but `seed` and `name`."""

  def Decorate(stateless: _Op) -> _Op:
    @functools.wraps(original, updated=())
    def Draw(*args: Any, **kwargs: Any) -> tf.Tensor:
      step = step_context.Current()
      if step is None or not step.reachable:
        return original(*args, **kwargs)
      given = inspect.signature(original).bind(*args, **kwargs)
      given.apply_defaults()
      seed, name = given.arguments.pop('seed'), given.arguments.pop('name')
      path = f'tf.random.{stateless.__name__}/{seed}'
      if seed is not None:
        step.calls[path] = 0
      pair = randomness.NextSeed(tf.compat.v1.get_default_graph().seed, path)
      return tf.identity(stateless(pair, *given.arguments.values()), name)

    return Draw

  return Decorate


@_InStepFor(tf.random.uniform)
def uniform(pair: tf.Tensor, shape: Any, minval: Any, maxval: Any, dtype: tf.DType) -> tf.Tensor:
  if dtype != tf.float32:
    return tf.random.stateless_uniform(shape, pair, minval, maxval, dtype)
  low, high = (tf.convert_to_tensor(x, dtype) for x in (minval, 1 if maxval is None else maxval))
  return low + (high - low) * randomness.Uniform(shape, pair)


@_InStepFor(tf.random.normal)
def normal(pair: tf.Tensor, shape: Any, mean: Any, stddev: Any, dtype: tf.DType) -> tf.Tensor:
  return tf.cast(randomness.Normal(shape, pair), dtype) * stddev + mean


@_InStepFor(tf.random.truncated_normal)
def truncated_normal(
  pair: tf.Tensor, shape: Any, mean: Any, stddev: Any, dtype: tf.DType
) -> tf.Tensor:
  within = math.erf(math.sqrt(2))  # The chance of a value between -2 and 2.
  draws = tf.math.ndtri(0.5 + within * (randomness.Uniform(shape, pair) - 0.5))
  return tf.cast(draws, dtype) * stddev + mean


def _Classes(pair: tf.Tensor, logits: Any, num_samples: Any, dtype: tf.DType | None) -> tf.Tensor:
  return tf.random.stateless_categorical(logits, num_samples, pair, dtype or tf.int64)


categorical = _InStepFor(tf.random.categorical)(_Classes)
multinomial = _InStepFor(tf.compat.v1.multinomial)(_Classes)


@_InStepFor(tf.random.shuffle)
def shuffle(pair: tf.Tensor, value: Any) -> tf.Tensor:
  value = tf.convert_to_tensor(value)
  keys = tf.random.stateless_uniform(tf.shape(value)[:1], pair, 0, tf.int32.max, tf.int32)
  return tf.ensure_shape(tf.gather(value, tf.argsort(keys)), value.shape)


@_InStepFor(tf.random.gamma)
def gamma(pair: tf.Tensor, shape: Any, alpha: Any, beta: Any, dtype: tf.DType) -> tf.Tensor:
  each = tf.broadcast_dynamic_shape(tf.shape(alpha), tf.shape(1 if beta is None else beta))
  return tf.random.stateless_gamma(_Joined(shape, each), pair, alpha, beta, dtype)


@_InStepFor(tf.random.poisson)
def poisson(pair: tf.Tensor, shape: Any, lam: Any, dtype: tf.DType) -> tf.Tensor:
  return tf.random.stateless_poisson(_Joined(shape, tf.shape(lam)), pair, lam, dtype)


def _Joined(shape: Any, each: tf.Tensor) -> tf.Tensor:
  return tf.concat([tf.cast(shape, tf.int32), each], 0)


@_InStepFor(tf.nn.dropout)
def dropout(pair: tf.Tensor, x: Any, rate: Any, noise_shape: Any) -> tf.Tensor:
  x = tf.convert_to_tensor(x)
  if noise_shape is not None or tf.is_tensor(rate) or not (x.shape.rank and 0.01 <= rate <= 0.99):
    return seeds.DeterministicDropout(x, 1 - rate, pair, noise_shape)
  # 16 bits hold such a rate to within a thousandth of it, and take half the time to draw.
  dropped = round(rate * 2**16)
  kept = randomness.BytesByRow(shapes.GetShape(x), lambda: pair, tf.int16) >= dropped - 2**15
  return x * (tf.cast(kept, x.dtype) * (2**16 / (2**16 - dropped)))


def MixByWeight(
  inputs: Sequence[Callable[[], Any]], weights: Any, seed: int | None = None
) -> tuple[Any, tf.Tensor]:
  """Calls one of `inputs`, chosen by `weights`. Returns its result, and the choice as one-hot."""
  weights = tf.ensure_shape(tf.cast(weights, tf.float32), [len(inputs)])
  sound = checks.Compare('greater_equal', weights, 0.0, 'MixByWeight got a negative weight')
  ends = tf.cumsum(checks.with_dependencies([sound], weights))
  chosen = tf.reduce_sum(tf.cast(uniform([], 0, ends[-1], seed=seed) >= ends[:-1], tf.int32))
  return tf.switch_case(chosen, list(inputs)), tf.one_hot(chosen, len(inputs))
