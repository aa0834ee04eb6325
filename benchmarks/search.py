"""Holds an architecture search to random networks of equal cost, all trained from scratch alike."""

import argparse
import ast
from concurrent import futures
import gc
import json
import multiprocessing
import pathlib
import statistics
from typing import Any, NamedTuple

import numpy as np

from ciklo.executors import process

_BAND = 0.03  # A random network's cost is within this share of the found one's.
_DRAWS = 1_000_000


class Result(NamedTuple):
  """One network, trained from scratch."""

  kind: str  # 'found', 'random' or 'uniform'.
  budget: int
  seed: int
  operations: list[str]
  multiply_adds: int
  accuracy: float


class Bench:
  """Searches and trains in this process, which spares each network the start-up."""

  def __init__(self, key: str, overrides: str, data_dir: str, dataset: str) -> None:
    process.ImportTensorFlow()
    self._key, self._overrides, self._data_dir, self._dataset = key, overrides, data_dir, dataset
    task = self._Experiment('task.cost_budget : None').Task('Train').Instantiate()
    self.names: list[str] = task.encoder.names
    self.costs = task.Costs(*task.input.ExampleSpec().image.shape[:2])

  def _Experiment(self, overrides: str) -> Any:
    from ciklo import model_registry

    both = f'{self._overrides}\n{overrides}'
    return model_registry.GetExperiment(self._key, both, data_dir=self._data_dir)

  def _Run(self, dataset: str, seed: int, overrides: str) -> Any:
    from ciklo.core.task import program
    from ciklo.executors import driver

    gc.collect()  # The last network's graphs and images.
    experiment = self._Experiment(f'task.random_seed : {seed}; {overrides}')
    with driver.Driver(experiment) as running:
      running.Train(experiment.task.train.max_steps)
      return running.Scorer(program.DecodeProgram, dataset).Run(running.step)

  def Search(self, budget: int, seed: int) -> list[str]:
    """Returns the operation that a search finds for each edge. It sees only the training set."""
    scores = self._Run('Train', seed, f'task.cost_budget : {budget}; eval.samples_per_summary : 1')
    edges = ast.literal_eval(scores.files['architecture.txt'].partition(': ')[2])
    return [name for [name] in edges]

  def Train(self, kind: str, budget: int, seed: int, operations: list[str]) -> Result:
    """Trains a network from scratch, and scores its last step."""
    given = f'task.encoder.architecture : {[[name] for name in operations]}'
    scores = self._Run(self._dataset, seed, given).values
    return Result(
      kind, budget, seed, operations, round(scores['multiply_adds']), scores['accuracy']
    )

  def Near(self, cost: int, count: int, seed: int) -> list[list[str]]:
    """Draws evenly, with replacement, from all networks of about that cost."""
    edges, candidates = self.costs.table.shape
    picks = np.random.default_rng([cost, seed]).integers(candidates, size=[_DRAWS, edges])
    totals = self.costs.fixed + self.costs.table[np.arange(edges), picks].sum(1)
    near = picks[np.abs(totals / cost - 1) <= _BAND][:count]
    if len(near) < count:
      raise SystemExit(f'hardly any network costs about {cost:,}; choose another budget.')
    return [[self.names[i] for i in row] for row in near]


def Compare(args: argparse.Namespace, budget: int | None) -> list[Result]:
  """Trains the found and random networks of a budget; for None, one of each single operation."""
  bench = Bench(args.model, args.model_params_override, args.data_dir, args.dataset)
  results: list[Result] = []

  def Train(*network: Any) -> None:
    results.append(bench.Train(*network))
    print(json.dumps(results[-1]._asdict()), flush=True)

  if budget is None:
    for name in bench.names:
      Train('uniform', 0, args.seeds[0], [name] * len(bench.costs.table))
    return results
  for seed in args.seeds:
    Train('found', budget, seed, bench.Search(budget, seed))
    for operations in bench.Near(results[-1].multiply_adds, args.random, seed):
      Train('random', budget, seed, operations)
  return results


def _Spread(results: list[Result]) -> str:
  values = [100 * x.accuracy for x in results]
  return f'{statistics.mean(values):.2f} ({min(values):.2f} to {max(values):.2f})'


def Table(results: list[Result]) -> str:
  """Returns Markdown with a row for each budget."""
  rows = [
    ['Budget', 'Cost, found', 'Cost, random', 'Found', 'Random', 'Lead, by seed', 'Beaten'],
    ['---'] * 7,
  ]
  for budget in sorted({x.budget for x in results if x.kind == 'found'}):
    found, drawn = (
      [x for x in results if (x.kind, x.budget) == (kind, budget)] for kind in ('found', 'random')
    )
    margins = [[x.accuracy - y.accuracy for y in drawn if y.seed == x.seed] for x in found]
    rows += [
      [
        f'{budget:,}',
        *(f'{statistics.mean(x.multiply_adds for x in own):,.0f}' for own in (found, drawn)),
        _Spread(found),
        _Spread(drawn),
        ', '.join(f'{100 * statistics.mean(own):+.2f}' for own in margins),
        f'{sum(x > 0 for own in margins for x in own)} of {len(drawn)}',
      ]
    ]
  return '\n'.join(f'| {" | ".join(row)} |' for row in rows)


def Plot(results: list[Result], dataset: str, path: str) -> None:
  """Draws accuracy against cost."""
  process.ImportTensorFlow()
  from ciklo.core.summaries import plot

  styles = {
    'random': {'label': 'random, of equal cost', 'marker': 'o', 'color': '#999999', 's': 18},
    'uniform': {'label': 'one operation throughout', 'marker': 's', 'color': '#d95f02', 's': 22},
    'found': {'label': 'found by a search', 'marker': '*', 'color': '#1f5fa8', 's': 110},
  }
  with plot.NewFigure((6.8, 4.0)) as fig:
    axes = fig.add_subplot(xscale='log')
    for kind, style in styles.items():
      own = [x for x in results if x.kind == kind]
      points = [(x.multiply_adds / 1e6, 100 * x.accuracy) for x in own]
      axes.scatter(*zip(*points, strict=True), linewidths=0, **style)
      for one, point in zip(own, points, strict=True) if kind == 'uniform' else ():
        place = {'xytext': (0, -11), 'textcoords': 'offset points', 'ha': 'center'}
        axes.annotate(one.operations[0], point, color=style['color'], fontsize='x-small', **place)
    axes.xaxis.set_major_formatter('{x:g}')
    axes.xaxis.set_minor_formatter(lambda x, _: f'{x:g}' if f'{x:e}'[0] in '25' else '')
    axes.margins(0.07)
    axes.grid(alpha=0.25, which='both')
    axes.legend(loc='lower right', fontsize='small')
    plot.Label(axes, '', 'million multiply-adds an image', f'{dataset} accuracy, %', 'medium')
    fig.savefig(path)


def Main(argv: list[str] | None = None) -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('--model', default='nas.fashion_mnist.BudgetSearch')
  parser.add_argument('--model_params_override', default='')
  parser.add_argument('--data_dir', default='')
  parser.add_argument('--dataset', default='test', help='the data set to score')
  parser.add_argument('--budgets', type=int, nargs='+', default=[100_000, 200_000, 400_000])
  parser.add_argument('--seeds', type=int, nargs='+', default=[0, 1, 2], help='one search each')
  parser.add_argument('--random', type=int, default=3, help='random networks for each found one')
  parser.add_argument('--plot', metavar='PNG', help='where to draw accuracy against cost')
  args = parser.parse_args(argv)
  if args.random < 1:
    parser.error('--random has to be at least 1')
  if args.plot and not pathlib.Path(args.plot).parent.is_dir():
    parser.error(f'the folder of {args.plot} does not exist')
  results: list[Result] = []
  for budget in [*args.budgets, None]:
    # TensorFlow keeps some memory for each network, so each budget has a process of its own.
    with futures.ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
      results += pool.submit(Compare, args, budget).result()
  print(Table(results))
  if args.plot:
    Plot(results, args.dataset, args.plot)


if __name__ == '__main__':
  Main()
