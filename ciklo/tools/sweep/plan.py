"""What defines a sweep, and what may change when it goes on."""

import dataclasses
import functools
import re
import shlex

from ciklo.core.base import errors
from ciklo.core.config import literals
from ciklo.tools.sweep import ranges as ranges_lib

# Params that leave a trial's scores as they are. `--data_dir` is compared among the flags.
_HARMLESS = re.compile(r'.*\.(data_dir|corpus_dir|train\.(save_\w+|async_checkpointing))')
# A field that Ciklo has gained since, and that has one of these values, is switched off.
_OFF = ('NoneType', 'False', '0', '0.0')
_MOST_NAMED = 5


@dataclasses.dataclass(frozen=True)
class Plan:
  """A checked sweep, in types that JSON has.

  Attributes:
    model: the experiment's key.
    params: the text of its params, before any range.
    spans: the text of each range, by key.
    own: the text of the value that each swept field has in `params`, or '' if that shows none.
    job: the folder of the objective's scores, such as `eval_dev`.
    score: the objective's name.
    direction: 'min' or 'max'.
    take: whether a trial counts by its 'last' score or by its 'best'.
    baseline: whether trial 0 has the experiment's own values.
    sampler: 'tpe' or 'random'.
    seed: the sampler's.
    prune_after: the first step at which a trial may be stopped, or None if none is.
    overrides: the trainer's flags that change params.
    flags: its others.
  """

  model: str
  params: str
  spans: dict[str, str]
  own: dict[str, str]
  job: str
  score: str
  direction: str
  take: str
  baseline: bool
  sampler: str
  seed: int
  prune_after: int | None
  overrides: list[str]
  flags: list[str]

  @functools.cached_property
  def ranges(self) -> list[ranges_lib.Range]:
    """The ranges, in the user's order."""
    return ranges_lib.Parse([(ranges_lib.Overrides(self.spans), '')])

  @property
  def objective(self) -> str:
    """The objective, as its flag spells it."""
    return f'{self.job}:{self.score}'

  def Cost(self, score: float) -> float:
    """Returns a number that is lower for a better score."""
    return score if self.direction == 'min' else -score


def Conflicts(old: Plan, new: Plan) -> str:
  """Names the changes after which trials could not be compared, if there are any."""

  def Terms(plan: Plan) -> dict[str, str]:
    return {
      '--model': plan.model,
      '--objective': plan.objective,
      '--direction': plan.direction,
      '--take': plan.take,
      '--baseline': str(plan.baseline),
      **{f"the range of '{key}'": text for key, text in plan.spans.items()},
    }

  before, after = (
    {x.key: x.text for x in literals.Entries(plan.params) if not _HARMLESS.fullmatch(x.key)}
    for plan in (old, new)
  )
  after = {key: text for key, text in after.items() if key in before or text not in _OFF}
  return _Differences(Terms(old) | before, Terms(new) | after)


def Drift(old: Plan, new: Plan) -> str:
  """Names the other changes, if there are any."""

  def Terms(plan: Plan) -> dict[str, str]:
    return {
      '--sampler': plan.sampler,
      '--seed': str(plan.seed),
      'pruning': 'off' if plan.prune_after is None else f'from step {plan.prune_after:,}',
      "the list of the trainer's flags": shlex.join(plan.flags),
    }

  return _Differences(Terms(old), Terms(new))


def _Differences(old: dict[str, str], new: dict[str, str]) -> str:
  def Shown(terms: dict[str, str], name: str) -> str:
    return errors.Excerpt(terms[name], 200) if terms.get(name) else 'absent'

  names = [name for name in old | new if old.get(name) != new.get(name)]
  told = [f'{x} was {Shown(old, x)} and is {Shown(new, x)}' for x in names[:_MOST_NAMED]]
  return '; '.join(told + [f'and {len(names) - len(told):,} more'] * (len(names) > len(told)))
