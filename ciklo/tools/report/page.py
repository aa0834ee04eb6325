"""Lays runs out as one page without scripts or outside files. All text goes through `_Text`."""

import base64
from collections.abc import Iterable, Sequence
import html
import json
import statistics
from typing import Any

from ciklo.executors.jobs import throughput
from ciklo.tools.report import charts
from ciklo.tools.report import reading

Runs = Sequence[reading.Run]
_LONGEST_TEXT, _MOST_STEPS, _MOST_CHARTS = 1000, 30, 60
_RATES = {
  'global_step/sec': ('steps/s', ',.2f'),
  'examples/sec': ('examples/s', ',.1f'),
  throughput.TOKENS: ('tokens/s', ',.0f'),
  throughput.FLOPS: ('FLOP/s', '.3g'),
  throughput.SHARE: ('share of the peak', '.1%'),
}
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'">
<title>Ciklo report</title><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff;
  max-width: 1200px; margin: 0 auto; padding: 1em; overflow-wrap: break-word }
h2 { border-bottom: 1px solid #ccc; margin-top: 1.8em } h3 { font-size: 1em }
nav a { margin: 0 1em 1em 0; display: inline-block } .scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .25em .8em .25em 0;
  border-bottom: 1px solid #e4e4e4; white-space: pre-wrap; unicode-bidi: plaintext }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(270px, 1fr)); gap: 1em }
figure { margin: 0 0 1em } figcaption { font-size: .9em; color: #444 } img { max-width: 100% }
.mark { display: inline-block; height: .8em; width: .8em; margin-right: .4em }
</style></head><body><h1>Ciklo report</h1>
"""


class _Html(str):
  """Markup that this module has made."""


def Render(runs: Runs) -> str:
  """Returns the page."""
  rows = [[_Name(runs, run), run.model, run.state] for run in runs]
  sections = {
    'Scores': _Scores(runs),
    'Curves': _Curves(runs),
    'Figures': _Figures(runs),
    'Clips': _Clips(runs),
    'Decoded examples': _Examples(runs),
    'Speed': _Speed(runs),
    'Time': _Time(runs),
    'Params that differ': _Params(runs),
  }
  shown = [(title.split()[0].lower(), title, body) for title, body in sections.items() if body]
  links = ''.join(f'<a href="#{key}">{title}</a>' for key, title, _ in shown)
  parts = (f'<h2 id="{key}">{title}</h2>\n{body}\n' for key, title, body in shown)
  table = _Table(['run', 'experiment', 'state'], rows)
  return f'{_HEAD}<nav>{links}</nav>{table}{"".join(parts)}</body></html>\n'


def _Scores(runs: Runs) -> str:
  parts = []
  for job in dict.fromkeys(job for run in runs for job, _ in run.curves if job != 'train'):
    names = list(dict.fromkeys(name for run in runs for own, name in run.curves if own == job))
    rows = []
    for run in runs:
      curves = [run.curves.get((job, name), {}) for name in names]
      for step in sorted(set().union(*curves), reverse=True)[:_MOST_STEPS]:
        values = (f'{curve[step]:.6g}' if step in curve else '' for curve in curves)
        rows.append([_Name(runs, run), f'{step:,}', *values])
    parts.append(f'<h3>{_Text(job)}</h3>' + _Table(['run', 'step', *names], rows))
  return ''.join(parts)


def _Curves(runs: Runs) -> str:
  def Changes(key: tuple[str, str]) -> bool:
    return len({x for run in runs for x in run.curves.get(key, {}).values()}) > 1

  keys = dict.fromkeys(key for run in runs for key in run.curves if key[1] != 'total_samples')
  drawn = [key for key in keys if key[1] == 'loss' or Changes(key)]
  figures = (
    _Figure(': '.join(key), charts.Draw([run.curves.get(key, {}) for run in runs]))
    for key in drawn[:_MOST_CHARTS]
  )
  more = f'<p>{len(drawn) - _MOST_CHARTS} more are in TensorBoard.</p>' * (
    len(drawn) > _MOST_CHARTS
  )
  legend = ' &ensp; '.join(_Name(runs, run) for run in runs)
  return f'<p>{legend}</p><div class="charts">{"".join(figures)}</div>{more}' if drawn else ''


def _Figures(runs: Runs) -> str:
  return ''.join(
    _Figure(f'{run.name}, {job}: {name} at step {step:,}', png)
    for run in runs
    for (job, name), (step, png) in run.figures.items()
  )


def _Clips(runs: Runs) -> str:
  def Player(wav: bytes) -> _Html:
    data = base64.b64encode(wav).decode()
    return _Html(f'<audio controls src="data:audio/wav;base64,{data}"></audio>')

  def Lines(label: str) -> _Html:
    return _Html('\n'.join(map(_Text, label.split('\n'))))  # A long one does not hide the next.

  rows = [
    [_Name(runs, run), job, f'{step:,}', Player(wav), Lines(label)]
    for run in runs
    for (job, _), (step, wav, label) in run.clips.items()
  ]
  return _Table(['run', 'job', 'step', 'clip', 'text'], rows) if rows else ''


def _Examples(runs: Runs) -> str:
  parts = []
  for run in runs:
    for job, (step, records) in run.records.items():
      if names := list(dict.fromkeys(name for record in records for name in record)):
        title = f'{_Name(runs, run)}, {_Text(job)}: the first {len(records)} at step {step:,}'
        rows = ([record.get(name, '') for name in names] for record in records)
        parts.append(f'<h3>{title}</h3>' + _Table(names, rows))
  return ''.join(parts)


def _Speed(runs: Runs) -> str:
  def Median(run: reading.Run, name: str) -> str:
    curve = run.curves.get(('train', name))
    return format(statistics.median(curve.values()), _RATES[name][1]) if curve else ''

  names = [name for name in _RATES if any(('train', name) in run.curves for run in runs)]
  rows = [[_Name(runs, run), *(Median(run, name) for name in names)] for run in runs]
  return _Table(['run, at the median', *(_RATES[x][0] for x in names)], rows) if names else ''


def _Time(runs: Runs) -> str:
  phases = list(dict.fromkeys(phase for run in runs for phase in run.seconds))
  rows = [
    [_Name(runs, run), f'{total:,.1f} s', *(f'{run.seconds.get(x, 0) / total:.0%}' for x in phases)]
    for run in runs
    if (total := sum(run.seconds.values()))
  ]
  return _Table(['run', 'trainer, all starts', *phases], rows) if rows else ''


def _Params(runs: Runs) -> str:
  if len(runs) < 2:
    return ''
  keys = sorted({key for run in runs for key in run.params})
  rows = [[key, *(run.params.get(key, '') for run in runs)] for key in keys]
  shared, own = (
    [x for x in rows if len(set(x[1:])) > 1 and all(x) == whole] for whole in (True, False)
  )
  head = ['param', *(_Name(runs, run) for run in runs)]
  rest = (
    f'<details><summary>{len(own):,} that some runs lack</summary>{_Table(head, own)}</details>'
  )
  return (_Table(head, shared) if shared else '<p>None that all runs have.</p>') + rest * bool(own)


def _Name(runs: Runs, run: reading.Run) -> _Html:
  colour = charts.Colour([x.name for x in runs].index(run.name))
  return _Html(f'<span class="mark" style="background:{colour}"></span>{_Text(run.name)}')


def _Figure(caption: str, png: bytes) -> str:
  text, data = _Text(caption), base64.b64encode(png).decode()
  return (
    f'<figure><figcaption>{text}</figcaption>'
    f'<img alt="{text}" src="data:image/png;base64,{data}"></figure>\n'
  )


def _Table(head: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
  def Row(tag: str, cells: Sequence[Any]) -> str:
    return '<tr>' + ''.join(f'<{tag}>{_Text(cell)}</{tag}>' for cell in cells) + '</tr>\n'

  body = Row('th', head) + ''.join(Row('td', row) for row in rows)
  return f'<div class="scroll"><table>{body}</table></div>'


def _Text(value: Any) -> str:
  if isinstance(value, _Html):
    return value
  text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
  text = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + '...'
  return html.escape(text.encode(errors='backslashreplace').decode())
