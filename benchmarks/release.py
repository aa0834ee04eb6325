"""Today's training speed over that of the release, in turns short enough for drift to cancel."""

import argparse
import statistics

from benchmarks import speed_report
from benchmarks import timing
from benchmarks import turns
from benchmarks.peers import install


def Main() -> None:
  workloads = list(speed_report.WORKLOADS)
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('folder', metavar='DIR', help="where the peers' environments are kept")
  parser.add_argument('--workloads', nargs='+', choices=workloads, default=['Lstm', 'Transformer'])
  parser.add_argument('--rounds', type=int, default=3, help='new processes of each')
  parser.add_argument('--seconds', type=float, default=8, help='timed, for each in a round')
  args = parser.parse_args()
  released = ['env', f'--chdir={install.Release(args.folder)}']
  for workload in args.workloads:
    own = [*timing.TRAINER, f'--model=benchmarks.from_arrays.{workload}']
    rates = [turns.Rates([[own], [released + own]], args.seconds) for _ in range(args.rounds)]
    ratios = [today / then for today, then in rates]
    spread = f'{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})'
    print(f'{workload}: {spread}', flush=True)


if __name__ == '__main__':
  Main()
