"""The tables and the chart of `speed`."""

from collections.abc import Callable, Mapping, Sequence
import statistics
from typing import NamedTuple

from matplotlib import figure

from benchmarks import timing

Runs = Mapping[str, Mapping[str, Sequence[timing.Run]]]  # By workload, then by system.
SAME_FILE, ARRAYS, LINGVO = "Ciklo, Lingvo's task file", 'Ciklo, from arrays', 'Lingvo as shipped'
PJRT = 'Ciklo on pjrt, from arrays'
RELEASED, HALF, AUTOCAST = 'Ciklo at f470017', 'Ciklo, bfloat16', 'PyTorch, bfloat16'
_OWN = (SAME_FILE, ARRAYS, PJRT, HALF, RELEASED)
_FASTEST = 'the fastest peer'


class Workload(NamedTuple):
  """`products` counts the multiplications in the matrix products of one forward pass."""

  parameters: int
  products: int
  first_products: int = 0  # Those of them on the input, which needs no gradient.

  @property
  def flops(self) -> int:
    """The matrix work of a training step: each product has two more in the backward pass."""
    return 2 * (3 * self.products - self.first_products)


WORKLOADS = {
  'Mlp': Workload(4_810, 32 * 64 * (64 + 10), 32 * 64 * 64),
  'Conv': Workload(
    763_880, 256 * (28**2 * 25 * 20 + 14**2 * 25 * 20 * 50 + 2460 * 300), 256 * 28**2 * 25 * 20
  ),
  'Lstm': Workload(4_651_600, 20 * 20 * (2 * 400 * 800 + 200 * 10_000)),
  'Transformer': Workload(809_921, 12 * 64 * 128 * (4 * (4 * 128 + 2 * 512 + 2 * 64) + 65)),
  # Half of its attention is masked, and not counted.
  'Long': Workload(809_921, 4096 * 128 * (4 * (4 * 128 + 2 * 512 + 4096) + 65)),
}


def _Rate(runs: Sequence[timing.Run]) -> float:
  return statistics.median(run.steps_per_second for run in runs)


def _Systems(runs: Runs) -> list[str]:
  names = dict.fromkeys(system for own in runs.values() for system in own)
  return sorted(names, key=lambda system: system not in _OWN)


def Tables(runs: Runs, matmul_rates: Mapping[str, Sequence[float]]) -> str:
  """Returns Markdown. `matmul_rates` has the FLOP/s that were measured beside each workload."""

  def Table(title: str, rows: Sequence[str], cell: Callable[[str, str], str]) -> str:
    lines = [[title, *runs], ['---'] * (1 + len(runs))]
    for row in rows:
      lines.append([row, *(cell(x, row) if cell is Ratio or row in runs[x] else '' for x in runs)])
    return '\n'.join(f'| {" | ".join(line)} |' for line in lines)

  def Ratio(workload: str, row: str) -> str:
    rates = {system: _Rate(own) for system, own in runs[workload].items()}
    peers = [x for x in rates if x not in _OWN and not x.startswith(AUTOCAST)]
    own, others = {
      LINGVO: (SAME_FILE, [LINGVO]),
      _FASTEST: (ARRAYS, peers),
      RELEASED: (ARRAYS, [RELEASED]),
      AUTOCAST: (HALF, [x for x in rates if x.startswith(AUTOCAST)]),
    }[row]
    ours, theirs = rates.get(own), max((rates.get(x, 0) for x in others), default=0)
    return f'{ours / theirs:.2f}' if ours and theirs else 'not run'

  def Share(workload: str, system: str) -> str:
    flops = _Rate(runs[workload][system]) * WORKLOADS[workload].flops
    return f'{flops / statistics.median(matmul_rates[workload]):.0%}'

  def Of(field: str) -> Callable[[str, str], str]:
    return lambda workload, system: timing.Spread(
      [getattr(x, field) for x in runs[workload][system]]
    )

  systems, all_rates = _Systems(runs), [x / 1e9 for own in matmul_rates.values() for x in own]
  tables = [
    Table("Ciklo's speed over that of", [LINGVO, _FASTEST, RELEASED, AUTOCAST], Ratio),
    Table('Steps per second', systems, Of('steps_per_second')),
    Table('Share of the matmul rate', systems, Share),
    f'The matmul rate was {timing.Spread(all_rates)} GFLOP/s.',
    Table('Seconds to the first step', systems, Of('first_step_seconds')),
    Table('Peak memory, MiB', systems, Of('peak_mib')),
    Table('MiB above the bare import', systems, Of('added_mib')),
  ]
  return '\n\n'.join(tables)


def Chart(runs: Runs, path: str) -> None:
  """Draws each median as a bar, and each run as a dot."""
  systems = _Systems(runs)
  drawing = figure.Figure((2.4 + 2.3 * len(runs), 1 + len(systems) / 4), layout='constrained')
  colors = ['#2a6fb0' if system in _OWN else '#b4b4b4' for system in systems]
  row = drawing.subplots(1, len(runs), sharey=True, squeeze=False)[0]
  for axes, (workload, own) in zip(row, runs.items(), strict=True):
    axes.barh(systems, [_Rate(own[x]) if x in own else 0 for x in systems], color=colors)
    for system in own:
      rates = [run.steps_per_second for run in own[system]]
      axes.plot(rates, [system] * len(rates), '.', color='black', markersize=4)
    axes.set(title=workload, xlabel='steps per second')
    axes.spines[['top', 'right']].set_visible(False)
  row[0].invert_yaxis()
  drawing.savefig(path, dpi=100)
