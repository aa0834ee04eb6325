"""Keeps a run that has learned nothing, or whose numbers are lost, from ending as a success."""

from collections.abc import Mapping, Sequence
import logging
import math

from ciklo.core.base import errors
from ciklo.core.state import variables
from ciklo.core.training import learner
from ciklo.executors import driver as driver_lib
from ciklo.executors.programs import results
from ciklo.executors.programs import training

log = logging.getLogger('ciklo')

# So many bad steps at the very end are put down to the weights, and not to the data.
_BAD_AT_END = 5
# Fewer steps than this may all have been dropped by chance.
_TELLING_STEPS = 25
_REMEDY = 'Lower the learning rate or clip the gradients, and check the data.'


class Verdict:
  """Follows the steps of one start of the trainer."""

  def __init__(self, driver: driver_lib.Driver, step: int) -> None:
    self._driver, self._first = driver, step
    self._means, self._steps, self._skipped = results.Means(), 0, 0
    self._warned: set[str] = set()
    self._members = {x: member for member in driver.trainer.members for x in member.task.learners}

  def Add(self, loops: Sequence[training.Trained]) -> None:
    """Takes the results of one device call, and warns once if most updates are dropped."""
    for loop in loops:
      self._means += loop.means
      self._steps, self._skipped = self._steps + loop.steps, self._skipped + loop.skipped
    for one in self._members if self._steps >= _TELLING_STEPS else []:
      watched = one.params.grad_norm_to_clip_to_zero and one.path not in self._warned
      if watched and (share := self._Dropped(one)) > 0.5:
        self._warned.add(one.path)
        log.warning('%s', self._DescribeDrops(one, share))

  def Futility(self) -> str | None:
    """Returns why no step has changed the weights, unless some has or bad numbers are why."""
    if self._steps - self._skipped < (_TELLING_STEPS if self._first else 1):
      return None
    learners, found = list(self._members), self._means.Values()
    due = [one for one in learners if self._Curve(one, learner.GRAD_NORM) in found]
    if any(self._Dropped(one) < 1 for one in due):
      return None
    if due:
      cause = self._DescribeDrops(due[0], 1)
    elif any(member.prefix + x.loss_name in found for x, member in self._members.items()):
      cause = "the optimizer's accumulation never filled. Raise train.max_steps."
    else:
      cause = f"the loss '{learners[0].loss_name}' had the weight 0 in each. Check the paddings."
    return f'none of the {self._steps:,} steps changed a weight: {cause}'

  def RequireSoundState(self, step: int) -> None:
    """Raises if the state at the end shows that training has diverged."""
    for member in self._driver.trainer.members:
      report, checked, taken = member.BadSteps(), member.update.checked, member.StepsTaken()
      some = f'{report.total:,} of the {taken:,} steps' + f' of {member.owner}' * bool(member.owner)
      if report.total and (2 * report.total >= taken or report.in_a_row >= _BAD_AT_END):
        at, culprit = report.recent[-1]
        raise errors.CikloError(
          f'{some} were rejected for a NaN or an infinity, the last {report.in_a_row:,} in a row; '
          f'step {at + 1:,} had it in {checked[culprit % len(checked)]}. {_REMEDY}'
        )
      if report.total:
        log.warning(f'{some} were skipped for bad numbers.')
    kinds = variables.Kind.WEIGHT, variables.Kind.AVERAGED
    specs = map(variables.SpecOf, self._driver.trainer.task.variables)
    trained = [x.name for x in specs if step and x.kind in kinds and x.dtype.is_floating]
    still = set(self._driver.trainer.frozen)
    for name in self._driver.engine.WithNan([name for name in trained if name not in still]):
      raise errors.CikloError(f'{name} holds a NaN at step {step:,}. {_REMEDY}')

  def _Curve(self, one: learner.Learner, name: str) -> str:
    return f'{self._members[one].prefix}{name}/{one.params.name}'

  def _Dropped(self, one: learner.Learner) -> float:
    return self._means.Values().get(self._Curve(one, learner.DROPPED), 0.0)

  def _DescribeDrops(self, one: learner.Learner, share: float) -> str:
    norm, member = self._means.Values()[self._Curve(one, learner.GRAD_NORM)], self._members[one]
    owner = member.key + one.path.removeprefix(member.task.path)
    return (
      f'{owner}.grad_norm_to_clip_to_zero, {one.params.grad_norm_to_clip_to_zero:g}, has left out '
      f"{share:.0%} of the updates. Set it well above the gradients' mean norm, {norm:.3g}."
    )


def RequireFiniteLoss(name: str, step: int, scores: Mapping[str, float]) -> None:
  """Raises if a job's last scores have a loss that is no number."""
  for key in ('loss', 'log_pplx'):
    if not math.isfinite(scores.get(key, 0)):
      raise errors.CikloError(
        f'the {key} of {name} is {scores[key]} at step {step:,}: training has diverged, or that '
        'data set holds such numbers.'
      )
