"""Kills the default experiment 50 times, and compares it with a run that never stopped."""

import argparse
import pathlib
import tempfile

from ciklo.executors import process
from tests.support import commands

_KILLS, _SEED, _LONGEST_WAIT = 50, 0, 2.0
_OVERRIDES = (
  'train.save_interval_steps : 25; train.tpu_steps_per_loop : 200; train.max_steps : 6000'
)


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('--engine', choices=['session', 'pjrt'], default='session')
  flag, model = f'--engine={parser.parse_args().engine}', 'image.digits.ConvNet'
  process.ImportTensorFlow()
  from tests.support import chaos
  from tests.support import runs

  with tempfile.TemporaryDirectory() as folder, commands.Commands(pathlib.Path(folder)) as cli:
    ended_by = chaos.Run(cli, _OVERRIDES, _KILLS, _SEED, _LONGEST_WAIT, flag, model=model)
    reached = runs.Steps(cli.logdir / 'train')[-1]
    cli.Train(_OVERRIDES, flag, model=model)
    cli.Train(_OVERRIDES, flag, logdir=cli.folder / 'calm', model=model)
    chaos.AssertSameRun(cli.logdir, cli.folder / 'calm')
    print(f'Bit-identical after {dict(ended_by)}, all within the first {reached:,} steps.')


if __name__ == '__main__':
  Main()
