"""The trials of a sweep as text."""

from collections.abc import Sequence
import json
import shlex

from ciklo.tools.sweep import folder as folder_lib
from ciklo.tools.sweep import plan as plan_lib
from ciklo.tools.sweep import ranges as ranges_lib
from ciklo.tools.sweep import study as study_lib

_LONGEST_VALUE, _LONGEST_REASON = 40, 200
_ORDER = (study_lib.FINISHED, study_lib.PRUNED, study_lib.FAILED)


def Printable(text: str, limit: int | None = None) -> str:
  """Returns users' text on one line, with escapes for what would steer a terminal."""
  text = ''.join(x if x.isprintable() else ascii(x)[1:-1] for x in text)
  return text if limit is None or len(text) <= limit else text[: limit - 3] + '...'


def Ranked(plan: plan_lib.Plan, trials: Sequence[study_lib.Trial]) -> list[study_lib.Trial]:
  """Returns the finished trials from the best, the pruned from the longest, and the failed."""

  def Rank(trial: study_lib.Trial) -> tuple[float, ...]:
    end = trial.end
    lasted = (end.step or 0) * (end.state == study_lib.PRUNED)
    return _ORDER.index(end.state), -lasted, plan.Cost(end.score or 0), trial.number

  return sorted(trials, key=Rank)


def Text(plan: plan_lib.Plan, ranked: Sequence[study_lib.Trial]) -> str:
  """Returns a table with a row for each trial."""
  rows = [['trial', 'state', Printable(plan.objective), 'step', *map(Printable, plan.spans), '']]
  for number, values, _, end in ranked:
    scored = ['', ''] if end.score is None else [f'{end.score:.6g}', f'{end.step:,}']
    shown = (Printable((values or plan.own)[key], _LONGEST_VALUE) for key in plan.spans)
    note = ': '.join(filter(None, ['' if values else 'baseline', end.reason]))
    rows.append([str(number), end.state, *scored, *shown, Printable(note, _LONGEST_REASON)])
  widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
  return '\n'.join('  '.join(map(str.ljust, row, widths)).rstrip() for row in rows)


def JsonLines(
  folder: folder_lib.Folder, plan: plan_lib.Plan, ranked: Sequence[study_lib.Trial]
) -> str:
  """Returns the same with nothing cut, for programs."""
  rows = (
    {
      'trial': number,
      'state': end.state,
      'score': end.score,
      'step': end.step,
      'values': values or plan.own,
      'baseline': not values,
      'reason': end.reason,
      'logdir': str(folder.Run(number).relative_to(folder.path)),
    }
    for number, values, _, end in ranked
  )
  return ''.join(json.dumps(row) + '\n' for row in rows)


def Verdict(
  folder: folder_lib.Folder, plan: plan_lib.Plan, ranked: Sequence[study_lib.Trial]
) -> str:
  """Says which trial is the best, and how to get it again."""
  best = ranked[0]
  line = f'The best is trial {best.number}, with {Printable(plan.score)} {best.end.score:.6g}'
  for baseline in (x for x in ranked[1:] if not x.values and x.end.score is not None):
    line += f" against the baseline's {baseline.end.score:.6g}"
  line += f'. Its run is {Printable(str(folder.Run(best.number)))}'
  if not best.values:
    return f"{line}\nIt is the baseline: no trial has beaten the experiment's own values."
  flag = f'--model_params_override={shlex.quote(Printable(ranges_lib.Overrides(best.values)))}'
  return f"{line}\nAdd this to the trainer's command:\n  {flag}"
