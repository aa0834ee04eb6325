"""A training step's update, in its one order.

Weight, scale, differentiate, all-reduce, unscale (`gradients`); check finite (`bad_steps`);
accumulate, regularise, clip, update (`learner`); average (`averaging`); prune (`pruning`).
"""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.config import validation
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import checks
from ciklo.core.training import averaging
from ciklo.core.training import bad_steps
from ciklo.core.training import gradients
from ciklo.core.training import learner as learner_lib
from ciklo.core.training import optimizer
from ciklo.core.training import pruning
from ciklo.core.training import sparse


class Update:
  """Owns all of a task's training state: slots, loss scales, averages and the bad-step record.

  Attributes:
    averages: by `variable.ref()`, the moving average that stands in for it in evaluation.
    weights: those that each learner trains.
    without_gradient: after `Apply`, those of them on which their loss does not depend.
    checked: after `Apply`, names of the tensors that the bad-step record refers to by index.
  """

  def __init__(self, task: base_layer.BaseLayer, learners: Sequence[learner_lib.Learner]) -> None:
    check = validation.Validator(task.params.train, 'task.train')
    self._task, self.learners = task, learners
    self.bad_steps = bad_steps.BadSteps(check.Integer('max_bad_steps_in_a_row'))
    self.checked: list[str] = []
    self.without_gradient: list[tf.Variable] = []
    everything = task.variables
    free = [v for v in everything if v.trainable and not variables.IsFrozen(v)]
    self.weights = _Divide(free, learners)

    self._scales: dict[str, gradients.LossScale] = {}
    if any(base_layer.FPropDtype(layer.params) == tf.float16 for layer in task.Walk()):
      losses = _Losses(learners)
      self._scales = {name: gradients.LossScale(f'loss_scale/{name}') for name in losses}

    decay = check.Number('ema_decay', 0, 1, '[)')
    if task.params.train.ema_schedule:
      check.Choice('ema_decay', [0])
      decay = task.params.train.ema_schedule.Instantiate().Value
    whole = check.Choice('ema_decay_moving_vars', [None, False, True] if decay else [None, False])
    state = averaging.State(everything, whole)
    self._averages = []
    for i, (learner, weights) in enumerate(zip(learners, self.weights, strict=True)):
      prefix = f'{learner.params.name}/' if i else ''
      learner.optimizer.CreateSlots(weights, prefix)
      if decay:
        self._averages.append(
          averaging.MovingAverages(weights + ([] if i else state), decay, prefix)
        )
    self.averages = {ref: v for group in self._averages for ref, v in group.by_source.items()}
    self._pruner = pruning.Pruner(task)

  def Apply(self, metrics: Mapping[str, tuple[Any, Any]]) -> None:
    """Updates the weights from the losses among `metrics`, within a step."""
    context = step_context.Current()
    assert context is not None, 'An update is part of a step.'
    passes = {name: self._Differentiate(name, metrics, context) for name in _Losses(self.learners)}
    squares = {name: _Squares(one) for name, one in passes.items()}

    self.checked = [f"the loss '{name}'" for name in passes]
    flags = [tf.math.is_finite(tf.stack([one.loss + 0 * one.weight for one in passes.values()]))]
    for name, one in passes.items():
      self.checked += [f'the gradient of {variables.SpecOf(ref.deref()).name}' for ref in one.grads]
      finite = tf.math.is_finite(tf.stack(list(squares[name].values())))
      flags.append(finite | tf.equal(one.weight, 0))
    accepted = context.accepted = self.bad_steps.Judge(tf.concat(flags, 0))
    for name, finite in zip(self._scales, flags[1:], strict=False):
      summary_utils.scalar(f'loss_scale/{name}', self._scales[name].Value())
      self._scales[name].Update(tf.reduce_all(flags[0]) & ~tf.reduce_all(finite), accepted)

    context.SettleState()
    self.without_gradient = []
    for i, (learner, weights) in enumerate(zip(self.learners, self.weights, strict=True)):
      one, own_squares = passes[learner.loss_name], squares[learner.loss_name]
      if learner.params.gradient_combiner:
        one = self._Combined(learner, weights, passes)
        own_squares = _Squares(one)
        sound = tf.reduce_all(tf.math.is_finite(list(own_squares.values()))) | ~accepted
        checks.Check(
          sound | (one.weight <= 0), 'a gradient_combiner returned a NaN or an infinity.'
        )
      refs = [weight.ref() for weight in weights if weight.ref() in one.grads]
      self.without_gradient += [weight for weight in weights if weight.ref() not in one.grads]
      if not refs:
        raise errors.UserError(f"'{learner.loss_name}' depends on no weight of {learner.path}.")
      updated = learner.Update(
        {ref: one.grads[ref] for ref in refs},
        [own_squares[ref] for ref in refs],
        one.weight,
        accepted,
        self._Adjust,
      )
      if self._averages:
        self._averages[i].Update(updated)
    self._pruner.Update(accepted, self.averages)

  def _Combined(
    self,
    learner: learner_lib.Learner,
    weights: Sequence[tf.Variable],
    passes: Mapping[str, gradients.Gradients],
  ) -> gradients.Gradients:
    refs, own = {v.ref() for v in weights}, [passes[name] for name in learner.loss_names]
    grads, metrics = learner.Combined(
      variables.Distinct(self._task.vars).Filter(lambda v: v.ref() in refs),
      {name: (one.loss, one.weight) for name, one in passes.items()},
      {name: one.grads for name, one in passes.items()},
    )
    for name, pair in metrics.items():
      summary_utils.scalar(f'{name}/{learner.params.name}', *pair)
    return gradients.Gradients(own[0].loss, sum(one.weight for one in own), grads)

  def _Adjust(self, pairs: list[optimizer.VarGrad]) -> list[optimizer.VarGrad]:
    """Hands the gradients to the task's `AdjustGradients`, in the nest of its variables."""
    by_ref = {pair.var.ref(): pair for pair in pairs}
    own = variables.Distinct(self._task.vars).Filter(lambda v: v.ref() in by_ref)
    nest = own.Transform(lambda v: by_ref[v.ref()])
    changed = {v.ref(): grad for v, grad in self._task.AdjustGradients(nest).Flatten()}
    if changed.keys() != by_ref.keys():
      raise errors.UserError('AdjustGradients has to return a gradient for each that it is given.')
    return [optimizer.VarGrad(v, changed[v.ref()]) for v, _ in pairs]

  def _Differentiate(
    self, name: str, metrics: Mapping[str, tuple[Any, Any]], context: step_context.StepContext
  ) -> gradients.Gradients:
    """Makes the one backward pass that all learners of the loss `name` share."""
    if name not in metrics:
      raise errors.UserError(
        f"a learner wants the loss '{name}', but ComputeLoss returns {sorted(metrics)}."
      )
    loss, weight = metrics[name]
    if name == self.learners[0].loss_name:
      loss = sum(context.Recorded(step_context.Effect.LOSS).values(), tf.cast(loss, tf.float32))
    pairs = zip(self.learners, self.weights, strict=True)
    weights = [w for learner, own in pairs if name in learner.loss_names for w in own]
    result = gradients.Compute(loss, weight, weights, self._scales.get(name))
    if not result.grads:
      raise errors.UserError(
        f"'{name}' depends on no weight that is being trained. Layers have to compute from `theta`."
      )
    return result


def _Losses(learners: Sequence[learner_lib.Learner]) -> list[str]:
  return list(dict.fromkeys(name for learner in learners for name in learner.loss_names))


def _Squares(one: gradients.Gradients) -> dict[Any, tf.Tensor]:
  return {ref: sparse.SquaredNorm(grad) for ref, grad in one.grads.items()}


def _Divide(
  weights: list[tf.Variable], learners: Sequence[learner_lib.Learner]
) -> list[list[tf.Variable]]:
  """Returns each learner's weights, after checking that none has two learners."""
  names = [learner.params.name for learner in learners]
  if len(set(names)) < len(names):
    raise errors.UserError(f'the learners need different names, but have {names}.')
  owners: dict[Any, str] = {}
  shares = [learner.Select(weights) for learner in learners]
  for name, share in zip(names, shares, strict=True):
    for weight in share:
      if owners.setdefault(weight.ref(), name) != name:
        raise errors.UserError(
          f"the learners '{owners[weight.ref()]}' and '{name}' both train "
          f'{variables.SpecOf(weight).name}; their bprop_variable_filter may not overlap.'
        )
  return shares
