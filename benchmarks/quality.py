"""Trains registered experiments in full, and prints their scores."""

import argparse
import pathlib
import random
import subprocess
import sys
import tempfile
import time

from benchmarks import timing

_CANDIDATES = ['avg_pool', 'conv1', 'conv3', 'conv5', 'identity', 'max_pool']


def Report(label: str, logdir: pathlib.Path, scorer: str, *flags: str) -> dict[str, float]:
  """Trains, and then runs one role such as `decoder_once_test`, whose scores it prints."""
  command, start = [*timing.TRAINER, f'--logdir={logdir}', *flags], time.monotonic()
  for job in ('trainer', scorer):
    done = subprocess.run([*command, f'--job={job}'], capture_output=True, text=True)
    if done.returncode:
      sys.exit(done.stderr)
  folder = scorer.replace('evaler', 'eval').replace('_once', '')
  lines = max(logdir.glob(f'{folder}/score-*.txt')).read_text().splitlines()
  print(f'{label}: {", ".join(lines)} after {time.monotonic() - start:.0f} s', flush=True)
  return {name: float(value) for name, value in (line.split(': ') for line in lines)}


def _Search(folder: pathlib.Path, scorer: str, *flags: str) -> None:
  """Searches, then trains the found network and three random ones from scratch."""
  Report('the search', folder / 'search', scorer, *flags)
  rng = random.Random(0)
  found = next(folder.glob('search/decoder_*/architecture.txt')).read_text().strip()
  drawn = [[[rng.choice(_CANDIDATES)] for _ in range(4)] for _ in range(3)]
  for i, line in enumerate([found, *(f'task.encoder.architecture : {x}' for x in drawn)]):
    label = f'{"random" if i else "found"} {line.partition(": ")[2]}'
    Report(label, folder / str(i), scorer, *flags, f'--model_params_override={line}')


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags are the trainer's.")
  parser.add_argument('model', metavar='KEY')
  parser.add_argument('--dataset', default='test', help='the data set to score')
  parser.add_argument('--logdir', help='keeps the run there, or continues it')
  args, flags = parser.parse_known_args()
  label, flags = ' '.join([args.model, *flags]), [f'--model={args.model}', *flags]
  by_loss = args.model.startswith('lm.') and not args.model.startswith('lm.llama.Chat')
  scorer = f'{"evaler" if by_loss else "decoder"}_once_{args.dataset}'
  with tempfile.TemporaryDirectory() as temporary:
    folder = pathlib.Path(args.logdir or temporary)
    if args.model.startswith('nas.'):
      _Search(folder, scorer, *flags)
    else:
      Report(label, folder, scorer, *flags)


if __name__ == '__main__':
  Main()
