"""Draws a sweep: the trials' curves, their scores in turn, and the scores against each range."""

from collections.abc import Sequence
import io
import math
from typing import Any
import warnings

import matplotlib
from matplotlib import figure
from matplotlib import lines
from matplotlib import ticker

from ciklo.tools.sweep import plan as plan_lib
from ciklo.tools.sweep import ranges as ranges_lib
from ciklo.tools.sweep import study as study_lib
from ciklo.tools.sweep import table

_STYLES: dict[str, dict[str, Any]] = {
  'best': {'color': '#d55e00', 'marker': '*', 'markersize': 12, 'zorder': 5},
  'baseline': {'color': '#000000', 'marker': 's', 'zorder': 4},
  study_lib.FINISHED: {'color': '#0072b2', 'marker': 'o', 'zorder': 3},
  study_lib.PRUNED: {'color': '#999999', 'marker': 'o', 'fillstyle': 'none', 'zorder': 2},
  study_lib.FAILED: {'color': '#cc79a7', 'marker': 'x', 'zorder': 2},
}
# Users' text is no TeX. Both fonts come with Matplotlib.
_SETTINGS: Any = {
  'text.parse_math': False,
  'text.usetex': False,
  'font.family': ['DejaVu Sans', 'STIXGeneral'],
  'font.size': 9,
}
_LONGEST_LABEL, _LONGEST_TICK = 48, 16
# Scores that span more than this factor get a logarithmic axis.
_WIDE = 30


def Png(plan: plan_lib.Plan, ranked: Sequence[study_lib.Trial]) -> bytes:
  """Returns the picture of some ended trials, of which the first is the best."""
  buffer = io.BytesIO()
  with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
    # A script that the fonts lack is drawn as boxes; the table has it.
    warnings.filterwarnings('ignore', 'Glyph .* missing|Matplotlib currently does not support')
    Figure(plan, ranked).savefig(buffer, format='png')
  return buffer.getvalue()


def Figure(plan: plan_lib.Plan, ranked: Sequence[study_lib.Trial]) -> figure.Figure:
  """Is `Png` before the drawing."""
  count = 2 + len(plan.ranges)
  columns = 2 if count == 4 else 3
  rows = math.ceil(count / columns)
  fig = figure.Figure((3.8 * columns, 2.8 * rows + 0.6), dpi=120, layout='constrained')
  curves, in_turn, *by_range = (fig.add_subplot(rows, columns, i + 1) for i in range(count))
  kinds = ['best', *(_Kind(x) for x in ranked[1:])]
  for trial, kind in zip(ranked, kinds, strict=True):
    style = _STYLES[kind]
    steps, scores = list(trial.curve), list(trial.curve.values())
    curves.plot(steps, scores, '.-', color=style['color'], zorder=style['zorder'], markersize=3)
    _Mark(in_turn, trial.number, trial, style)
    for axes, one in zip(by_range, plan.ranges, strict=True):
      if (value := one.Find((trial.values or plan.own)[one.key])) is not None:
        place = one.options.index(str(value)) if isinstance(one, ranges_lib.Choices) else value
        _Mark(axes, place, trial, style)
  curves.set_xlabel('step')
  in_turn.set_xlabel('trial')
  in_turn.locator_params(axis='x', integer=True)
  for axes, one in zip(by_range, plan.ranges, strict=True):
    _LabelRange(axes, one)
  ends = [x.end.score for x in ranked if x.end.score is not None]
  for axes in fig.axes:
    scores = [y for x in ranked for y in x.curve.values()] if axes is curves else ends
    if scores and 0 < _WIDE * min(scores) < max(scores):
      axes.set_yscale('log')
      _PlainTicks(axes.yaxis)
    axes.spines[['top', 'right']].set_visible(False)
    axes.grid(alpha=0.25)
  better = 'lower' if plan.direction == 'min' else 'higher'
  fig.suptitle(f'{table.Printable(plan.model, _LONGEST_LABEL)} ({better} is better)')
  fig.supylabel(table.Printable(plan.objective, _LONGEST_LABEL), size='medium')
  keys = [lines.Line2D([], [], ls='', label=x, **_STYLES[x]) for x in _STYLES if x in kinds]
  fig.legend(handles=keys, loc='outside lower center', ncols=len(keys), frameon=False)
  return fig


def _Kind(trial: study_lib.Trial) -> str:
  return trial.end.state if trial.values or trial.end.score is None else 'baseline'


def _Mark(axes: Any, x: Any, trial: study_lib.Trial, style: dict[str, Any]) -> None:
  """A trial without a score stands on the axis."""
  if trial.end.score is None:
    axes.plot(x, 0, transform=axes.get_xaxis_transform(), clip_on=False, **style)
  else:
    axes.plot(x, trial.end.score, **style)


def _LabelRange(axes: Any, one: ranges_lib.Range) -> None:
  axes.set_xlabel(table.Printable(one.key, _LONGEST_LABEL))
  if isinstance(one, ranges_lib.Choices):
    labels = [table.Printable(x, _LONGEST_TICK) for x in one.options]
    axes.set_xticks(range(len(labels)), labels, rotation=45 * (len(''.join(labels)) > 36))
    axes.set_xlim(-0.5, len(labels) - 0.5)
  elif one.log:
    margin = (one.high / one.low) ** 0.05
    axes.set(xscale='log', xlim=(one.low / margin, one.high * margin))
    _PlainTicks(axes.xaxis)
  else:
    margin = (one.high - one.low) * 0.05
    axes.set_xlim(one.low - margin, one.high + margin)


def _PlainTicks(axis: Any) -> None:
  """Matplotlib writes the ticks of a logarithmic axis in TeX, which is off."""
  low, high = axis.get_view_interval()
  if high / low < 100:
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
  axis.set_major_formatter('{x:g}')
  axis.set_minor_formatter('')
