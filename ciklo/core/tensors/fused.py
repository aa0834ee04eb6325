"""Functions whose gradients are written out, since they take fewer passes than derived ones."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ciklo.core import cluster_factory


def Standardize(x: tf.Tensor, epsilon: float, center: bool = True) -> tf.Tensor:
  """Gives the last axis a mean square of 1 and, if `center`, a mean of 0."""

  def Mean(y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(y, -1, keepdims=True)

  def Forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    deviations = x - Mean(x) if center else x
    scale = tf.math.rsqrt(Mean(tf.square(deviations)) + epsilon)
    unit = deviations * scale

    def Gradient(grad: Any) -> tf.Tensor:
      grad = tf.convert_to_tensor(grad)
      across = grad - unit * Mean(grad * unit)
      return (across - Mean(grad) if center else across) * scale

    return unit, Gradient

  return _Call(Forward, x)


def CrossEntropy(logits: tf.Tensor, ids: tf.Tensor, smoothing: float = 0.0) -> list[tf.Tensor]:
  """Maps [rows, classes] and [rows] to the cross-entropy [rows], without and with smoothing."""
  classes = logits.shape[1]

  def Forward(x: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., tf.Tensor]]:
    top = tf.stop_gradient(tf.reduce_max(x, 1))
    odds = tf.exp(x - top[:, None])
    total, wanted = tf.reduce_sum(odds, 1), tf.gather(x, ids, batch_dims=1)
    plain = tf.math.log(total) + (top - wanted)
    # The normaliser is the same for the label and for the uniform distribution, and cancels.
    smoothed = plain + (smoothing * (wanted - tf.reduce_mean(x, 1)) if smoothing else 0)

    def Gradient(of_plain: Any, of_smoothed: Any) -> tf.Tensor:
      of_plain, of_smoothed = map(tf.convert_to_tensor, (of_plain, of_smoothed))
      both, spread = (of_plain + of_smoothed)[:, None], smoothing * of_smoothed[:, None]
      labels = tf.one_hot(ids, classes, dtype=x.dtype)
      grad = odds * (both / total[:, None]) - labels * (both - spread)
      return grad - spread / classes if smoothing else grad

    return [plain, smoothed], Gradient

  return _Call(Forward, logits)


def _Call(forward: Callable[[tf.Tensor], Any], x: tf.Tensor) -> Any:
  # An export cannot hold a custom gradient, and an eager tape would get its derivative wrong.
  derived = tf.executing_eagerly() or cluster_factory.Current().do_eval
  return forward(x)[0] if derived else tf.custom_gradient(forward)(x)
