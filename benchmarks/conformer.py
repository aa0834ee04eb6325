"""Times a Conformer's training step in Ciklo and in PyTorch, in turns, on the same arrays."""

import argparse
import contextlib
import statistics

from benchmarks import timing
from benchmarks import turns
from benchmarks.peers import install

# By peer: its environment, and the model of Ciklo's that has the same kind of positions.
_PEERS = {'torchaudio': ('conformer', 'Plain'), 'transformers': ('torch', 'Relative')}
# The models differ in a few biases and scales.
_SIZE_TOLERANCE = 0.005


def _Compare(folder: str, peer: str, rounds: int, seconds: float) -> None:
  environment, model = _PEERS[peer]
  script = str(timing.FOLDER / 'peers/conformer_torch.py')
  commands = {
    'Ciklo': [*timing.TRAINER, f'--model=benchmarks.conformer_workload.{model}'],
    peer: [install.Python(folder, environment), script, peer],
  }
  sizes = []
  for name, command in commands.items():
    with contextlib.closing(timing.Steps(command)) as steps:
      first = next(steps)
    sizes.append(first.parameters)
    print(f'{name}: {first.parameters:,} parameters, first step after {first.seconds:.1f} s')
  if abs(sizes[0] / sizes[1] - 1) > _SIZE_TOLERANCE:
    raise SystemExit('The models are not of the same size.')
  rates = [turns.Rates([[x] for x in commands.values()], seconds) for _ in range(rounds)]
  own, other = (timing.Spread([1000 / x for x in side]) for side in zip(*rates, strict=True))
  ratio = statistics.median(a / b for a, b in rates)
  print(f'A step: Ciklo {own} ms, {peer} {other} ms, ratio {ratio:.2f}', flush=True)


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('folder', metavar='DIR', help="where the peers' environments are kept")
  parser.add_argument('--peers', nargs='+', choices=_PEERS, default=list(_PEERS))
  parser.add_argument('--rounds', type=int, default=3, help='new processes of each')
  parser.add_argument('--seconds', type=float, default=15, help='timed, for each in a round')
  args = parser.parse_args()
  if args.rounds < 1 or args.seconds <= 0:
    parser.error('--rounds and --seconds have to be above 0.')
  for peer in args.peers:
    _Compare(args.folder, peer, args.rounds, args.seconds)


if __name__ == '__main__':
  Main()
