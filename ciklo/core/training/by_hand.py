"""A learner's methods for use outside a job, as in a unit test."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.model import base_layer
from ciklo.core.state import variables
from ciklo.core.training import optimizer
from ciklo.core.training import sparse

Adjuster = Callable[[NestedMap], NestedMap]
# `Apply` updates with the results of these if a subclass has its own, which a job would refuse.
_STAGES = ('AdjustGradients', 'ScaleGradients')


class Outcome(NamedTuple):
  """What a learner has made of some gradients."""

  pairs: list[optimizer.VarGrad]  # Adjusted and clipped.
  due: tf.Tensor  # Whether they are to move the weights.
  scale: Any  # The factor that the cap on their joint norm has put on all.
  scalars: dict[str, tuple[Any, Any]]  # What to report, as (value, weight).
  ops: list[Any]  # Outside a step, what has to run.


class ByHand:
  """Lingvo's methods of `Learner`. They call its one update on variables in a graph."""

  _var_grads: NestedMap | None = None

  def GetTrainableVariables(self: Any, vmap: NestedMap) -> NestedMap:
    """Returns those of a nest's variables that this learner trains."""
    vmap = variables.Distinct(vmap)
    chosen = {v.ref() for v in self.Select([v for v in vmap.Flatten() if v.trainable])}
    return vmap.Filter(lambda variable: variable.ref() in chosen)

  def GetVarGrads(self) -> NestedMap | None:
    """Returns the `VarGrad`s of the last `Apply`, adjusted and clipped."""
    return self._var_grads

  def ComputeLosses(self: Any, metrics: Mapping[str, Any]) -> list[tf.Tensor]:
    """Returns the value of each loss."""
    for name in (x for x in self.loss_names if x not in metrics):
      raise errors.UserError(f"the loss '{name}' is not among {sorted(metrics)}.")
    return [metrics[name][0] for name in self.loss_names]

  def Apply(
    self: Any,
    metrics: Mapping[str, Any],
    vmap: NestedMap,
    gradient_mask: Mapping[str, Any] | None = None,
    gradient_adjuster: Adjuster | None = None,
  ) -> tuple[list[tf.Tensor], tf.Operation, dict[str, Any]]:
    """Returns `ComputeLosses`, the op that updates the variables of `vmap`, and metrics."""
    losses, own = self.ComputeLosses(metrics), self.GetTrainableVariables(vmap)

    def Gradients(loss: Any) -> dict[Any, Any]:
      return dict(
        zip((v.ref() for v in own.Flatten()), tf.gradients(loss, own.Flatten()), strict=True)
      )

    if self.params.gradient_combiner:
      each = dict(zip(self.loss_names, map(Gradients, losses), strict=True))
      grads, combining = self.Combined(own, metrics, each)
    else:
      grads, combining = Gradients(losses), {}
    var_grads = own.Filter(lambda v: grads.get(v.ref()) is not None)
    var_grads = var_grads.Transform(lambda v: optimizer.VarGrad(v, grads[v.ref()]))
    weight = sum(tf.cast(metrics[name][1], tf.float32) for name in self.loss_names)
    # What is reported is of this batch alone, also while an optimizer accumulates.
    self._var_grads, stats = self.AdjustGradients(var_grads, gradient_mask, gradient_adjuster)
    # A tracker has taken the step's norm in by now, and may not do so twice.
    if self.params.grad_norm_tracker or any(
      base_layer.Overrides(type(self), ByHand, x) for x in _STAGES
    ):
      op = self.optimizer.Apply(self.LearningRate(), self._var_grads, weight)
    else:
      given, squares, finite = _Measured(var_grads)
      self.optimizer.CreateSlots([variable for variable, _ in given])
      adjust = _OnLists(gradient_adjuster, var_grads)
      outcome = self._Step(given, squares, weight, finite, adjust, gradient_mask)
      op = tf.group([op for op in outcome.ops if op is not None])
    stats |= _Metrics(learning_rate=self.LearningRate(), lr_schedule=self.lr_schedule.Value())
    return losses, op, stats | combining

  def AdjustGradients(
    self: Any,
    var_grads: NestedMap,
    gradient_mask: Mapping[str, Any] | None = None,
    gradient_adjuster: Adjuster | None = None,
  ) -> tuple[NestedMap, dict[str, Any]]:
    """Adds the penalties, applies factors by variable name, and clips. Also returns metrics."""
    pairs = _Measured(var_grads)[0]
    squares = [sparse.SquaredNorm(variable) for variable, _ in pairs]
    pairs, penalties = self._Regularize(pairs, squares, gradient_mask)
    scaled = self.ScaleGradients(var_grads.Pack(pairs), gradient_adjuster)
    return scaled.final_var_grads, _Metrics(**penalties) | scaled.stats

  def ScaleGradients(
    self: Any, var_grads: NestedMap, gradient_adjuster: Adjuster | None = None
  ) -> NestedMap:
    """Returns `final_var_grads`, clipped or zeroed if not finite; `grad_scale`; and `stats`."""
    pairs, squares, finite = _Measured(var_grads)
    outcome = self._Clip(pairs, squares, finite, _OnLists(gradient_adjuster, var_grads))
    var_norm = tf.sqrt(sum(sparse.SquaredNorm(variable) for variable, _ in pairs))
    stats = _Stats(outcome, finite) | _Metrics(**{'var_norm/all': var_norm})
    return NestedMap(
      final_var_grads=_Applied(outcome, var_grads),
      grad_scale=stats['grad_scale_all'][0],
      stats=stats,
    )


def _Measured(var_grads: NestedMap) -> tuple[list[optimizer.VarGrad], list[tf.Tensor], tf.Tensor]:
  """Returns the pairs, their gradients' squared norms, and whether all are finite."""
  pairs = [optimizer.VarGrad(v, sparse.Merge(grad)) for v, grad in var_grads.Flatten()]
  squares = [sparse.SquaredNorm(grad) for _, grad in pairs]
  return pairs, squares, tf.reduce_all(tf.math.is_finite(squares))


def _OnLists(adjuster: Adjuster | None, like: NestedMap) -> Callable[[list[Any]], list[Any]]:
  def Adjust(pairs: list[Any]) -> list[Any]:
    return (
      [optimizer.VarGrad(*x) for x in adjuster(like.Pack(pairs)).Flatten()] if adjuster else pairs
    )

  return Adjust


def _Applied(outcome: Outcome, like: NestedMap) -> NestedMap:
  """Returns the gradients as a nest, in which they are 0 if no update is due."""

  def Kept(grad: Any) -> Any:
    return sparse.WithValues(
      grad, tf.where(outcome.due, sparse.Values(grad), tf.zeros([], grad.dtype))
    )

  return like.Pack(optimizer.VarGrad(variable, Kept(grad)) for variable, grad in outcome.pairs)


def _Stats(outcome: Outcome, finite: tf.Tensor) -> dict[str, Any]:
  return _Metrics(
    **{name: value for name, (value, _) in outcome.scalars.items()},
    grad_scale_all=tf.where(outcome.due, outcome.scale, 0.0),
    has_nan_or_inf=~finite,
    grad_norm_is_nan_or_inf=~finite,
  )


def _Metrics(**values: tf.Tensor) -> dict[str, Any]:
  return {name: (value, tf.constant(1.0)) for name, value in values.items()}
