"""A learner turns the gradients of some weights into their update."""

from collections.abc import Callable, Mapping, Sequence
import functools
import re
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import checks
from ciklo.core.training import by_hand
from ciklo.core.training import optimizer
from ciklo.core.training import schedule
from ciklo.core.training import sparse

# Scalars of each learner: one has a weight for each update that was due, and the other is the share
# of those that `grad_norm_to_clip_to_zero` or the tracker left out.
GRAD_NORM, DROPPED = 'grad_norm/all', 'dropped_updates'


def DefineFields(p: hyperparams.Params) -> None:
  """Declares the fields that `task.train` shares with a learner."""
  p.Define('learning_rate', 0.0, 'The rate, which `lr_schedule` multiplies.')
  p.Define('lr_schedule', schedule.ContinuousSchedule.Params(), 'A factor for each step.')
  p.Define('optimizer', optimizer.Adam.Params(), 'The update rule.')
  p.Define(
    'l2_regularizer_weight', None, 'If set, adds this times half the sum of w^2 to the loss.'
  )
  p.Define('l1_regularizer_weight', None, 'If set, adds this times the sum of |w| to the loss.')
  p.Define('clip_gradient_norm_to_value', 0.0, 'If above 0, a cap on the norm of all gradients.')
  p.Define('clip_gradient_single_norm_to_value', 0.0, 'If above 0, a cap on the norm of each.')
  p.Define('grad_norm_to_clip_to_zero', 0.0, 'If above 0, a larger norm leaves out the update.')
  p.Define('bprop_variable_filter', None, 'If set, only weights whose names contain this pattern.')
  p.Define('bprop_variable_exclusion', None, 'If set, no weights whose names contain this pattern.')
  carried.Rare(p, 'grad_norm_tracker', None, 'A `GradNormTracker`, which leaves out odd updates.')
  carried.Rare(p, 'scale_gradients', True, 'If False, gradients are neither adjusted nor clipped.')
  carried.Rare(p, 'learner_use_variable_scope', True, "Whether its state's names hold its own.")
  carried.Hints(
    p,
    'Gradients are summed in a fixed order.',
    grad_aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE,
    gate_gradients=False,
    colocate_gradients_with_ops=True,
  )


class Learner(by_hand.ByHand, base_layer.BaseLayer):
  """Accumulates, regularises and clips gradients, in that order, and applies its optimizer."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'loss'
    p.Define('loss_name', None, "The metric to minimise; by default the learner's name.")
    DefineFields(p)
    carried.Rare(p, 'gradient_combiner', None, 'Joins the gradients if `loss_name` is a list.')
    carried.Refused(p, 'A gradient of 0 counts like any other.', skip_zero_gradients=None)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, number = self.params, self.check.Number
    number('learning_rate')
    number('l1_regularizer_weight', optional=True)
    number('l2_regularizer_weight', optional=True)
    number('grad_norm_to_clip_to_zero', optional=True)
    caps = [number(f'clip_gradient_{x}_to_value', optional=True) for x in ('norm', 'single_norm')]
    if all(caps):
      self.check.Fail('clip_gradient_single_norm_to_value', '0 with clip_gradient_norm_to_value')
    several = isinstance(p.loss_name, (list, tuple))
    if several != bool(p.gradient_combiner):
      self.check.Fail('gradient_combiner', 'set if and only if loss_name is a list')
    self.loss_names: list[str] = list(p.loss_name) if several else [p.loss_name or p.name]
    self.loss_name = self.loss_names[0]
    self.CreateChild('lr_schedule', p.lr_schedule)
    self.CreateChild('optimizer', p.optimizer)
    for name in ('gradient_combiner', 'grad_norm_tracker'):
      if p.Get(name):
        self.CreateChild(name, p.Get(name))

  def _child_variable_scope_override(self) -> dict[str, list[Any]]:
    bare = [] if self.params.learner_use_variable_scope else ['grad_norm_tracker', 'lr_schedule']
    return super()._child_variable_scope_override() | {name: [] for name in bare}

  def Combined(
    self, vmap: NestedMap, losses: Mapping[str, Any], grads: Mapping[str, Mapping[Any, Any]]
  ) -> tuple[dict[Any, Any], dict[str, Any]]:
    """Returns the gradients by `variable.ref()` that the combiner makes, and its metrics.

    Args:
      vmap: the weights.
      losses: (value, weight) by name.
      grads: by the same names, the gradients that there are, by `variable.ref()`.
    """
    given = {
      name: NestedMap(
        loss_metric=losses[name], grads=vmap.Pack(grads[name].get(v.ref()) for v in vmap.Flatten())
      )
      for name in self.loss_names
    }
    joined, metrics = self.gradient_combiner.Combine(vmap, given)
    pairs = zip(vmap.Flatten(), NestedMap(joined).Flatten(), strict=True)
    return {v.ref(): sparse.Merge(grad) for v, grad in pairs if grad is not None}, dict(metrics)

  def LearningRate(self) -> tf.Tensor:
    """Returns the rate at the global step."""
    return self.params.learning_rate * tf.cast(self.lr_schedule.Value(), tf.float32)

  def Select(self, weights: Sequence[tf.Variable]) -> list[tf.Variable]:
    """Returns those of `weights` that this learner trains."""
    names = [variables.SpecOf(weight).name for weight in weights]
    chosen = set(names)
    for field, wanted in (('bprop_variable_filter', True), ('bprop_variable_exclusion', False)):
      if (pattern := self.params.Get(field)) is None:
        continue
      try:
        matches = set(filter(re.compile(pattern).search, names))
      except (re.error, TypeError):
        self.check.Fail(field, 'a regular expression')
      if not matches:
        self.check.Fail(field, f'a pattern that matches a weight, such as {names[:3]}')
      chosen = chosen & matches if wanted else chosen - matches
    if not chosen:
      raise errors.UserError(f'{self.path} has no weights to train.')
    return [weight for weight, name in zip(weights, names, strict=True) if name in chosen]

  def Update(
    self,
    grads: Mapping[Any, Any],
    squares: list[tf.Tensor],
    weight: tf.Tensor,
    accepted: tf.Tensor,
    adjust: Callable[[list[optimizer.VarGrad]], list[optimizer.VarGrad]],
  ) -> tf.Tensor:
    """Takes one step's gradients, and returns whether the weights were updated.

    Args:
      grads: gradients of the global batch, by `variable.ref()`.
      squares: their squared norms.
      weight: the weight of the batch's loss.
      accepted: false if the step has bad numbers.
      adjust: the task's change to the gradients, after their joint norm is taken.
    """
    given = [optimizer.VarGrad(ref.deref(), grad) for ref, grad in grads.items()]
    outcome = self._Step(given, squares, weight, accepted, adjust)
    for name, pair in outcome.scalars.items():
      summary_utils.scalar(f'{name}/{self.params.name}', *pair)
    return outcome.due

  def _Step(
    self,
    given: list[optimizer.VarGrad],
    squares: list[tf.Tensor],
    weight: tf.Tensor,
    accepted: tf.Tensor,
    adjust: Callable[[list[optimizer.VarGrad]], list[optimizer.VarGrad]],
    factors: Mapping[str, Any] | None = None,
  ) -> by_hand.Outcome:
    """The one update, in a step or outside. `factors` multiply gradients, by the weights' names."""
    pairs, due = self.optimizer.Accumulate(given, weight, accepted)
    weight_squares = [sparse.SquaredNorm(step_context.Read(pair.var)) for pair in pairs]
    pairs, penalties = self._Regularize(pairs, weight_squares, factors)
    squares = [
      square if pair.grad is before.grad else sparse.SquaredNorm(pair.grad)
      for pair, before, square in zip(pairs, given, squares, strict=True)
    ]
    lr, var_norm = self.LearningRate(), tf.sqrt(_Total(weight_squares))
    # Always true. XLA updates the weights in place only if it sees that their norm comes first.
    clipped = self._Clip(pairs, squares, due & tf.not_equal(var_norm, -1), adjust)
    plain = {**penalties, 'learning_rate': lr, 'var_norm/all': var_norm}
    return clipped._replace(
      scalars={name: (value, 1.0) for name, value in plain.items()} | clipped.scalars,
      ops=clipped.ops + self.optimizer.Update(lr, clipped.pairs, clipped.due),
    )

  def _Clip(
    self,
    pairs: list[optimizer.VarGrad],
    squares: list[tf.Tensor],
    due: tf.Tensor,
    adjust: Callable[[list[optimizer.VarGrad]], list[optimizer.VarGrad]],
  ) -> by_hand.Outcome:
    """Adjusts and clips gradients, and finds whether an update is still due."""
    p, norm, ops = self.params, tf.sqrt(_Total(squares)), list[Any]()
    scalars, scale = {GRAD_NORM: (norm, due)}, 1.0
    if not p.scale_gradients:
      return by_hand.Outcome(pairs, due, scale, scalars, ops)
    adjusted = adjust(pairs)
    if not all(a.grad is b.grad for a, b in zip(adjusted, pairs, strict=True)):
      pairs = [optimizer.VarGrad(variable, sparse.Merge(grad)) for variable, grad in adjusted]
      squares = [sparse.SquaredNorm(pair.grad) for pair in pairs]
      sound = tf.math.is_finite(_Total(squares)) | ~due
      ops.append(checks.Check(sound, 'AdjustGradients returned a NaN or an infinity.'))
    too_large = [norm > p.grad_norm_to_clip_to_zero] if p.grad_norm_to_clip_to_zero else []
    if p.grad_norm_tracker:
      too_large.append(self.grad_norm_tracker.FPropDefaultTheta(norm, ~due) <= 0)
    if too_large:
      scalars[DROPPED] = functools.reduce(tf.logical_or, too_large), due
      due &= ~scalars[DROPPED][0]
    if cap := p.clip_gradient_norm_to_value:
      scale = cap / tf.maximum(norm, cap)
      pairs = [optimizer.VarGrad(variable, sparse.Scale(grad, scale)) for variable, grad in pairs]
    elif cap := p.clip_gradient_single_norm_to_value:
      pairs = [
        optimizer.VarGrad(
          one.var, sparse.Scale(one.grad, cap / tf.maximum(_Norm(one, square), cap))
        )
        for one, square in zip(pairs, squares, strict=True)
      ]
    return by_hand.Outcome(pairs, due, scale, scalars, ops)

  def _Regularize(
    self,
    pairs: Sequence[optimizer.VarGrad],
    weight_squares: list[tf.Tensor],
    factors: Mapping[str, Any] | None = None,
  ) -> tuple[list[optimizer.VarGrad], dict[str, tf.Tensor]]:
    """Adds the penalties' gradients: once an update, however many replicas and batches it has."""
    l1, l2 = self.params.l1_regularizer_weight, self.params.l2_regularizer_weight
    result, l1_terms, l2_terms = [], [], []
    for (variable, grad), square in zip(pairs, weight_squares, strict=True):
      w = step_context.Read(variable)
      if l2 and variables.SpecOf(variable).regularize:
        grad = tf.convert_to_tensor(grad) + l2 * w
        l2_terms.append(l2 / 2 * square)
      if l1 and variables.SpecOf(variable).regularize:
        grad = tf.convert_to_tensor(grad) + l1 * tf.sign(w)
        l1_terms.append(l1 * tf.cast(tf.reduce_sum(tf.abs(w)), tf.float32))
      grad = sparse.Scale(grad, factors[variable.name]) if factors else grad
      result.append(optimizer.VarGrad(variable, grad))
    terms = {'l1_loss': l1_terms, 'l2_loss': l2_terms}
    return result, {name: _Total(own) for name, own in terms.items() if own}


def ExtractLearnerFromLegacyParams(
  tp: hyperparams.Params, cls: type[Learner] = Learner, remove_legacy_params: bool = False
) -> Any:
  """Returns the params of the learner that the fields of `task.train` describe.

  With `remove_legacy_params` those fields become None.
  """
  DefineFields(shared := hyperparams.Params())
  own = hyperparams.CopyFieldsSubsetTo(tp, cls.Params(), shared.GetKeys())
  if remove_legacy_params:
    tp.Set(**dict.fromkeys(shared.GetKeys()))
  return own


def _Norm(pair: optimizer.VarGrad, square: tf.Tensor) -> tf.Tensor:
  """Returns a gradient's norm; for a stacked weight, that of each layer."""
  if variables.SpecOf(pair.var).stacked:
    grad = tf.cast(tf.convert_to_tensor(pair.grad), tf.float32)
    square = tf.reduce_sum(tf.square(grad), range(1, grad.shape.rank), keepdims=True)
  return tf.sqrt(square)


def _Total(scalars: list[tf.Tensor]) -> tf.Tensor:
  # Not `add_n`, whose order of addition depends on which buffers happen to be free.
  return tf.reduce_sum(tf.stack(scalars))
