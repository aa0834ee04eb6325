"""Decisions taken from a metric's history: which step was best, and whether to stop."""

from collections.abc import Iterator, Sequence
import math

from typing_extensions import Self

from ciklo.core import hyperparams
from ciklo.core.config import validation

# (step, value) pairs in rising order of the step.
History = Sequence[tuple[int, float]]


def BestSteps(history: History, minimize: bool, tolerance: float = 0) -> Iterator[tuple[int, int]]:
  """Yields each step with the last one up to it that beat the best by more than `tolerance`."""
  best, best_step = math.inf, history[0][0] if history else 0
  for step, value in history:
    if (cost := value if minimize else -value) + tolerance < best:
      best, best_step = cost, step
    yield step, best_step


class MetricHistory:
  """Names one metric of one eval or decode job. Its history is that job's score files."""

  @classmethod
  def Params(cls) -> hyperparams.Params:
    p = hyperparams.Params()
    p.Define('jobname', 'eval_dev', "The job's folder: eval_<dataset> or decoder_<dataset>.")
    p.Define('metric', 'log_pplx', 'Name of the metric.')
    p.Define('minimize', True, 'Whether lower is better.')
    return p

  @staticmethod
  def Validate(params: hyperparams.Params, owner: str, jobs: Sequence[str]) -> None:
    """Raises UserError unless `params` names one of `jobs`."""
    validation.Validator(params, owner).Choice('jobname', jobs)


class EarlyStop:
  """Stops training once a metric has not improved for a number of steps."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = hyperparams.InstantiableParams(cls)
    p.Define('name', 'EarlyStop', 'Names these params in messages.')
    p.Define('metric_history', MetricHistory.Params(), 'The metric to watch.')
    p.Define('tolerance', 0.0, 'A smaller gain than this is no improvement.')
    p.Define('window', 0, 'Stop after more than this many steps without one. 0 never stops.')
    p.Define('min_steps', 0, 'Do not stop before this step.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    self.params = params.Copy()
    check = validation.Validator(params, params.name)
    check.Integer('window', minimum=0)
    check.Number('tolerance')

  def PlateauSince(self, history: History) -> int | None:
    """Returns the best step if training should stop after `history`, and None otherwise."""
    p = self.params
    if not p.window or not history:
      return None
    *_, (step, best_step) = BestSteps(history, p.metric_history.minimize, p.tolerance)
    return best_step if step - best_step > p.window and step >= p.min_steps else None
