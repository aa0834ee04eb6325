"""Trains registered experiments in full, and prints their scores."""

import argparse
import pathlib
import subprocess
import sys
import tempfile
import time

from benchmarks import timing


def Report(label: str, logdir: pathlib.Path, scorer: str, *flags: str) -> dict[str, float]:
  """Trains, and then runs one role such as `decoder_once_test`, whose scores it prints."""
  command, start = [*timing.TRAINER, f'--logdir={logdir}', *flags], time.monotonic()
  for job in ('trainer', scorer):
    done = subprocess.run([*command, f'--job={job}'], capture_output=True, text=True)
    if done.returncode:
      sys.exit(done.stderr)
  folder = scorer.replace('evaler', 'eval').replace('_once', '')
  lines = []
  for found in sorted(logdir.glob(f'{folder}*')):  # Each of several tasks has its own.
    task = found.name.removeprefix(folder).lstrip('_')
    own = max(found.glob('score-*.txt')).read_text().splitlines()
    lines += [f'{task}{"/" * bool(task)}{line}' for line in own]
  print(f'{label}: {", ".join(lines)} after {time.monotonic() - start:.0f} s', flush=True)
  return {name: float(value) for name, value in (line.split(': ') for line in lines)}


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
    Report(label, pathlib.Path(args.logdir or temporary), scorer, *flags)


if __name__ == '__main__':
  Main()
