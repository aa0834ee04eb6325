"""Functions whose gradients are written out, since the derived ones are slower."""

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


def Product(x: tf.Tensor, w: tf.Tensor, transposed: bool = False) -> tf.Tensor:
  """Multiplies [rows, m] by weights [m, n], or by [n, m] if `transposed`."""
  # On a CPU a tall matrix's gradient takes up to half as long again as that of a wide one.
  tall = (x.shape[0] or 0) >= w.shape[0] > w.shape[1]
  if not tall or cluster_factory.Current().device_kind != 'CPU':
    return tf.matmul(x, w, transpose_b=transposed)

  def Forward(x: tf.Tensor, w: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
    def Gradient(grad: Any) -> tuple[tf.Tensor, tf.Tensor]:
      grad = tf.convert_to_tensor(grad)
      wide = tf.matmul(*((x, grad) if transposed else (grad, x)), transpose_a=True)
      # In two halves, or XLA would fold the transposition back into the product.
      halves = tf.split(wide, [w.shape[1] // 2, -1])
      of_w = tf.concat([tf.transpose(half) for half in halves], 1)
      return tf.matmul(grad, w, transpose_b=not transposed), of_w

    return tf.matmul(x, w, transpose_b=transposed), Gradient

  return _Call(Forward, x, tf.convert_to_tensor(w))


def _Call(forward: Callable[..., Any], *inputs: tf.Tensor) -> Any:
  # An export cannot hold a custom gradient, and an eager tape would get its derivative wrong.
  derived = tf.executing_eagerly() or cluster_factory.Current().do_eval
  return forward(*inputs)[0] if derived else tf.custom_gradient(forward)(*inputs)
