"""Stateless draws from TensorFlow Probability's distributions, which load on first use."""

import functools
from typing import Any
import warnings

import tensorflow as tf


@functools.cache
def _Distributions() -> Any:
  # The import builds ops and switches modes, which a graph under construction must not see.
  with warnings.catch_warnings(), tf.Graph().as_default():
    warnings.simplefilter('ignore')
    import tensorflow_probability as tfp

    return tfp.distributions


def Beta(alpha: float, count: int, seed: tf.Tensor) -> tf.Tensor:
  """Returns [count] draws from Beta(alpha, alpha)."""
  draws = _Distributions().Beta(float(alpha), float(alpha)).sample(count, seed)
  return tf.ensure_shape(tf.stop_gradient(draws), [count])


def RelaxedOneHot(logits: tf.Tensor, temperature: Any, seed: tf.Tensor) -> tf.Tensor:
  """Returns a differentiable draw that sums to 1 along the last axis (Jang et al., 2017)."""
  return _Distributions().RelaxedOneHotCategorical(temperature, logits).sample(seed=seed)


def RelaxedBernoulli(logits: tf.Tensor, temperature: Any, seed: tf.Tensor) -> tf.Tensor:
  """Returns a differentiable draw in (0, 1) for each logit (Maddison et al., 2017)."""
  return _Distributions().RelaxedBernoulli(temperature, logits).sample(seed=seed)
