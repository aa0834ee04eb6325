"""Trains registered experiments in full, and prints their test accuracy."""

import argparse
import pathlib
import random
import subprocess
import sys
import tempfile
import time

from benchmarks import timing

_CANDIDATES = ['avg_pool', 'conv1', 'conv3', 'conv5', 'identity', 'max_pool']


def _Report(label: str, logdir: pathlib.Path, *flags: str) -> None:
  """Trains, and then decodes the test set once."""
  command = [*timing.TRAINER, f'--logdir={logdir}', '--job=trainer,decoder_once_test', *flags]
  start = time.monotonic()
  done = subprocess.run(command, capture_output=True, text=True)
  if done.returncode:
    sys.exit(done.stderr)
  scores = max(logdir.glob('decoder_test/score-*.txt')).read_text().splitlines()
  print(f'{label}: {scores[0]} after {time.monotonic() - start:.0f} s', flush=True)


def _Search(folder: pathlib.Path, *flags: str) -> None:
  """Searches, then trains the found network and three random ones from scratch."""
  _Report('the search', folder / 'search', *flags)
  rng = random.Random(0)
  found = (folder / 'search/decoder_test/architecture.txt').read_text().strip()
  drawn = [[[rng.choice(_CANDIDATES)] for _ in range(4)] for _ in range(3)]
  for i, line in enumerate([found, *(f'task.encoder.architecture : {x}' for x in drawn)]):
    label = f'{"random" if i else "found"} {line.partition(": ")[2]}'
    _Report(label, folder / str(i), *flags, f'--model_params_override={line}')


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags are the trainer's.")
  parser.add_argument('model', metavar='KEY')
  args, flags = parser.parse_known_args()
  with tempfile.TemporaryDirectory() as folder:
    if args.model.startswith('nas.'):
      _Search(pathlib.Path(folder), f'--model={args.model}', *flags)
    else:
      _Report(' '.join([args.model, *flags]), pathlib.Path(folder), f'--model={args.model}', *flags)


if __name__ == '__main__':
  Main()
