"""Functions whose gradients are written out, since the derived ones are slower."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from ciklo.core.base import cluster_factory
from ciklo.core.base import target
from ciklo.core.state import step_context

_TINY_PRODUCT = 1 << 18  # Multiplications; a few microseconds' worth.


def Standardize(x: tf.Tensor, epsilon: float, center: bool = True) -> tf.Tensor:
  """Gives the last axis a mean square of 1 and, if `center`, a mean of 0."""

  def Mean(y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(y, -1, keepdims=True)

  def Forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    # Apart, the moments are kept. Else the backward pass takes them again, and stores float32 rows.
    kept = _Apart if _SparesBytes() else lambda y: y
    deviations = x - kept(Mean(x)) if center else x
    scale = kept(tf.math.rsqrt(Mean(tf.square(deviations)) + epsilon))
    unit = deviations * scale

    def Gradient(grad: Any) -> tf.Tensor:
      grad = tf.convert_to_tensor(grad)
      across = grad - unit * Mean(grad * unit)
      return (across - Mean(grad) if center else across) * scale

    return unit, Gradient

  return Call(Forward, x)


def Recomputed(fn: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
  """Returns a cheap `fn(x)` without side effects, of which a GPU's backward pass keeps only `x`."""
  if not _SparesBytes():
    return fn(x)

  def Forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    def Gradient(grad: Any) -> tf.Tensor:
      again = _Apart(x)
      return tf.gradients(fn(again), again, tf.convert_to_tensor(grad))[0]

    return fn(x), Gradient

  return tf.custom_gradient(Forward)(x)


def CrossEntropy(logits: tf.Tensor, ids: tf.Tensor, smoothing: float = 0.0) -> list[tf.Tensor]:
  """Maps [rows, classes] and [rows] to the cross-entropy [rows], without and with smoothing."""
  classes = logits.shape[1]

  def Forward(x: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., tf.Tensor]]:
    top = tf.stop_gradient(tf.reduce_max(x, 1))
    odds = tf.exp(x - top[:, None])
    total = tf.reduce_sum(odds, 1)
    if target.Current().mesh.size > 1:  # The devices would have to exchange what a gather takes.
      wanted = tf.reduce_sum(tf.where(tf.equal(ids[:, None], tf.range(classes)), x, 0), 1)
    else:
      wanted = tf.gather(x, ids, batch_dims=1)
    plain = tf.math.log(total) + (top - wanted)
    # The normaliser is the same for the label and for the uniform distribution, and cancels.
    smoothed = plain + (smoothing * (wanted - tf.reduce_mean(x, 1)) if smoothing else 0)

    def Gradient(of_plain: Any, of_smoothed: Any) -> tf.Tensor:
      of_plain, of_smoothed = map(tf.convert_to_tensor, (of_plain, of_smoothed))
      both, spread = (of_plain + of_smoothed)[:, None], smoothing * of_smoothed[:, None]
      if x.shape[0] is None:  # Uncompiled, each op is a pass over all the logits.
        grad = odds * (both / total[:, None])
        places = tf.stack([tf.range(tf.size(ids)), tf.cast(ids, tf.int32)], 1)
        grad = grad - spread / classes if smoothing else grad
        return tf.tensor_scatter_nd_sub(grad, places, (both - spread)[:, 0])
      labels = tf.one_hot(ids, classes, dtype=x.dtype)
      grad = odds * (both / total[:, None]) - labels * (both - spread)
      return grad - spread / classes if smoothing else grad

    return [plain, smoothed], Gradient

  return Call(Forward, logits)


def Product(x: tf.Tensor, w: tf.Tensor, transposed: bool = False) -> tf.Tensor:
  """Multiplies [rows, m] by weights [m, n], or by [n, m] if `transposed`."""
  rows = x.shape[0] or 0
  # On a CPU, XLA hands a product with a transposed first factor to another thread, however small.
  tiny = rows > 1 and rows * w.shape[0] * w.shape[1] <= _TINY_PRODUCT
  tiny &= target.Current().mesh.size == 1  # Its way around that cuts across the devices' rows.
  # There a tall matrix's gradient also takes up to half as long again as that of a wide one.
  tall = rows >= w.shape[0] > w.shape[1]
  # And with a transposed first factor, it does not use the instructions for bfloat16.
  half = rows > 1 and x.dtype == tf.bfloat16 and target.Current().mesh.size == 1
  if not (tiny or tall or half) or not target.Current().has_whole_weights_on_cpu:
    return tf.matmul(x, w, transpose_b=transposed)

  def Forward(x: tf.Tensor, w: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
    def Gradient(grad: Any) -> tuple[tf.Tensor, tf.Tensor]:
      grad = tf.convert_to_tensor(grad)
      left, right = (grad, x) if transposed else (x, grad)
      if tiny or (half and w.shape[0] <= w.shape[1]):
        of_w = tf.matmul(_Transposed(left, rows), right)
      elif half:
        of_w = _Transposed(tf.matmul(_Transposed(right, rows), left), w.shape[1])
      else:
        of_w = _Transposed(tf.matmul(right, left, transpose_a=True), w.shape[1])
      return tf.matmul(grad, w, transpose_b=not transposed), of_w

    return tf.matmul(x, w, transpose_b=transposed), Gradient

  return Call(Forward, x, tf.convert_to_tensor(w))


def Batched(x: tf.Tensor, y: tf.Tensor, transposed: bool = False) -> tf.Tensor:
  """Multiplies [..., rows, m] by [..., m, n], or by [..., n, m] if `transposed`.

  On a CPU, XLA's fast kernels take no transposed first factor. So the gradient of a narrow `y`, as
  keys and values are, comes from a transposed copy of the narrow one of its two factors.
  """
  x, y = tf.convert_to_tensor(x), tf.convert_to_tensor(y)
  where, static = target.Current(), x.shape.is_fully_defined() and y.shape.is_fully_defined()
  suits = (
    static and x.shape[:-2] == y.shape[:-2] and 1 < y.shape[-1] <= min(x.shape[-2], y.shape[-2])
  )
  if not suits or where.kind != 'CPU' or where.mesh.size > 1:
    return tf.matmul(x, y, transpose_b=transposed)

  def Forward(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
    def Gradient(grad: Any) -> tuple[tf.Tensor, tf.Tensor]:
      grad = tf.convert_to_tensor(grad)
      narrow, wide = (x, grad) if transposed else (grad, x)
      of_y = _Transposed(tf.matmul(_Transposed(narrow, x.shape[-2]), wide), y.shape[-1])
      return tf.matmul(grad, y, transpose_b=not transposed), of_y

    return tf.matmul(x, y, transpose_b=transposed), Gradient

  return Call(Forward, x, y)


class Recurrence:
  """The product of a loop's state with weights [m, n] that are the same in each step.

  The weights' gradient is then one large product after the loop, in place of a thin one and a sum
  in each step. For that, each step has to add its product to its own row of `addends`, and use
  that row for nothing else. It needs `WritesGradients()`.

  Attributes:
    addends: [steps, batch, n], for the loop to take in place of those that were given.
    states: [steps, batch, m], what the steps multiplied. The caller sets it after the loop.
  """

  states: tf.Tensor

  def __init__(self, w: tf.Tensor, addends: tf.Tensor) -> None:
    def Forward(w: tf.Tensor, addends: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
      def Gradient(grad: Any) -> tuple[tf.Tensor, tf.Tensor]:
        grad, (m, n) = tf.convert_to_tensor(grad), w.shape
        factors = tf.reshape(self.states, [-1, m]), tf.reshape(grad, [-1, n])
        return tf.matmul(*factors, transpose_a=True), grad

      return tf.identity(addends), Gradient

    self.addends = tf.custom_gradient(Forward)(w, addends)
    self._w, self._transposed = tf.stop_gradient(w), tf.transpose(w)

  def Multiply(self, state: tf.Tensor) -> tf.Tensor:
    """Maps [batch, m] to [batch, n], within the loop."""

    def Forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
      return tf.matmul(x, self._w), lambda grad: tf.matmul(grad, self._transposed)

    return tf.custom_gradient(Forward)(state)


def WritesGradients() -> bool:
  """Whether this module's gradients are used, rather than the derived ones."""
  # An export cannot hold a custom gradient, and an eager tape would get its derivative wrong.
  return not (tf.executing_eagerly() or cluster_factory.Current().do_eval)


def _SparesBytes() -> bool:
  """Whether XLA compiles a train step for a GPU, where simple ops cost only the bytes they move."""
  where = target.Current()
  in_step = where.takes_marks and step_context.Current() is not None and WritesGradients()
  return in_step and where.kind == 'GPU' and 'stage' not in where.mesh.sizes


def _Apart(x: tf.Tensor) -> tf.Tensor:
  """Returns `x`, as a value that XLA cannot trace back to how it was computed."""

  def Forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    return tf.ensure_shape(xla.optimization_barrier(x)[0], x.shape), lambda grad: grad

  return tf.custom_gradient(Forward)(x)


def _Transposed(x: tf.Tensor, rows: int) -> tf.Tensor:
  # In two halves, or XLA would fold the transposition back into the product next to it.
  halves = tf.split(x, [rows // 2, -1], -2)
  return tf.concat([tf.linalg.matrix_transpose(half) for half in halves], -1)


def Call(forward: Callable[..., Any], *inputs: tf.Tensor) -> Any:
  """Returns the result of a `forward` that gives its gradient too, as for `tf.custom_gradient`."""
  return tf.custom_gradient(forward)(*inputs) if WritesGradients() else forward(*inputs)[0]
