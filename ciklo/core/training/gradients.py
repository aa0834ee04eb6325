"""One backward pass: weight, scale, differentiate, all-reduce, unscale."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import target
from ciklo.core.state import layouts
from ciklo.core.state import sharding
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.training import sparse


class Gradients(NamedTuple):
  """The result for the global batch, equal on all replicas."""

  loss: tf.Tensor
  weight: tf.Tensor
  grads: dict[Any, Any]  # By `variable.ref()`, for the weights that the loss depends on.


class LossScale:
  """Keeps float16 gradients in range: halves on overflow, doubles after a calm spell."""

  START, HIGHEST, CALM_STEPS = 2.0**15, 2.0**24, 2000

  def __init__(self, name: str) -> None:
    self._scale = variables.Scalar(name, variables.Kind.TRAINER, self.START, tf.float32)
    self._calm = variables.Scalar(f'{name}_calm_steps', variables.Kind.TRAINER)

  def Value(self) -> tf.Tensor:
    """Returns the factor for this step's loss."""
    return step_context.Read(self._scale)

  def Update(self, overflowed: tf.Tensor, accepted: tf.Tensor) -> None:
    """Moves the factor. A bad loss is no overflow, and leaves it alone."""
    calm = step_context.Read(self._calm) + tf.cast(accepted, tf.int64)
    grow = calm >= self.CALM_STEPS
    scale = self.Value() * tf.where(overflowed, 0.5, tf.where(grow, 2.0, 1.0))
    step_context.Write(self._scale, tf.clip_by_value(scale, 1, self.HIGHEST))
    step_context.Write(self._calm, calm * tf.cast(~(overflowed | grow), tf.int64))


def Compute(
  loss: tf.Tensor, weight: Any, weights: Sequence[tf.Variable], scale: LossScale | None
) -> Gradients:
  """Differentiates the mean of `loss` over the replicas, each counting by its `weight`."""
  context = step_context.Current()
  assert context is not None, 'Gradients are taken within a step.'
  replicas = context.replicas
  loss = tf.reshape(tf.cast(loss, tf.float32), [])
  weight = tf.stop_gradient(tf.reshape(tf.cast(weight, tf.float32), []))
  [total] = replicas.Sum([weight])
  empty = tf.equal(weight, 0)
  if replicas.count > 1:
    loss *= tf.math.divide_no_nan(weight, total)
  scaled = loss * scale.Value() if scale else loss

  # Sums are taken two at a time. The order within a longer one depends on which buffers are free.
  pairwise = tf.AggregationMethod.EXPERIMENTAL_TREE
  # Unlike `tf.gradients`, this colocates nothing. Inner loops would tie the replicas to one device.
  raw = tf.compat.v1.gradients(
    scaled, list(map(context.ValueOf, weights)), aggregation_method=pairwise
  )
  found = {
    variable.ref(): _Tidy(grad, variable, replicas.count)
    for variable, grad in zip(weights, raw, strict=True)
    if grad is not None
  }
  grads, loss = list(found.values()), tf.where(empty, 0.0, loss)
  if replicas.count > 1:
    # A replica without examples may have divided 0 by 0.
    values = list(map(sparse.Values, grads))
    if target.Current().kind == 'TPU':  # Its bridge fails on a branch that returns a loop's stack.
      cleaned = [tf.where(empty, _WithoutNan(x), x) for x in values]
    else:
      cleaned = tf.cond(empty, lambda: list(map(_WithoutNan, values)), lambda: values)
    grads = list(map(sparse.WithValues, grads, tf.nest.flatten(cleaned)))
    loss, *grads = _SumOverReplicas([loss, *grads], replicas)
  if scale:
    grads = [sparse.Scale(grad, 1 / scale.Value()) for grad in grads]
  return Gradients(loss, total, dict(zip(found, map(sparse.Merge, grads), strict=True)))


def _WithoutNan(x: tf.Tensor) -> tf.Tensor:
  return tf.where(tf.math.is_nan(x), tf.zeros([], x.dtype), x)


def _Tidy(grad: Any, variable: tf.Variable, num_replicas: int) -> Any:
  """Gives a gradient a static shape and its weight's layout. It stays sparse if that is smaller."""
  mesh = target.Current().mesh
  if sparse.IsSparse(grad):
    rows = grad.indices.shape[0] or grad.values.shape[0]
    if rows is None:
      smaller = step_context.IsUncompiledAndAlone()
    else:
      smaller = not mesh.cuts_weights and rows * num_replicas < variable.shape[0]
    if smaller:
      values = tf.reshape(grad.values, [rows or -1, *variable.shape[1:]])
      indices = tf.cast(tf.reshape(grad.indices, [rows or -1]), tf.int32)
      return tf.IndexedSlices(values, indices, tf.constant(variable.shape.as_list()))
    grad = tf.math.unsorted_segment_sum(grad.values, grad.indices, variable.shape[0])
  grad = tf.ensure_shape(grad, variable.shape)
  if not mesh.cuts_weights:
    return grad
  return sharding.Constrain(grad, layouts.Of(variables.SpecOf(variable), mesh))


def _SumOverReplicas(grads: list[Any], replicas: step_context.Replicas) -> list[Any]:
  """Sums dense gradients. Of sparse ones, every replica gets all slices."""

  def InOwnPlace(x: tf.Tensor) -> tf.Tensor:
    mine = tf.equal(tf.range(replicas.count), replicas.index)
    spread = tf.where(tf.reshape(mine, [-1] + [1] * x.shape.rank), x[None], tf.zeros([], x.dtype))
    return tf.reshape(spread, [-1, *x.shape[1:]])

  parts = [
    [InOwnPlace(g.values), InOwnPlace(g.indices)] if sparse.IsSparse(g) else g for g in grads
  ]
  sums = tf.nest.pack_sequence_as(parts, replicas.Sum(tf.nest.flatten(parts)))
  return [
    tf.IndexedSlices(*total, grad.dense_shape) if sparse.IsSparse(grad) else total
    for grad, total in zip(grads, sums, strict=True)
  ]
