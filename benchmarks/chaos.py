"""Kills the default experiment 50 times, and compares it with a run that never stopped."""

import pathlib
import tempfile

from ciklo.executors import process
from tests.support import commands

_OPTIONS = {'model': 'image.digits.ConvNet'}
_OVERRIDES = (
  'train.save_interval_steps : 25; train.tpu_steps_per_loop : 200; train.max_steps : 6000'
)


def Main() -> None:
  process.ImportTensorFlow()
  from tests.support import chaos
  from tests.support import runs

  with tempfile.TemporaryDirectory() as folder, commands.Commands(pathlib.Path(folder)) as cli:
    ended_by = chaos.Run(cli, _OVERRIDES, kills=50, seed=0, longest_wait=2.0, **_OPTIONS)
    reached = runs.Steps(cli.logdir / 'train')[-1]
    cli.Train(_OVERRIDES, **_OPTIONS)
    cli.Train(_OVERRIDES, logdir=cli.folder / 'calm', **_OPTIONS)
    chaos.AssertSameRun(cli.logdir, cli.folder / 'calm')
    print(f'Bit-identical after {dict(ended_by)}, all within the first {reached:,} steps.')


if __name__ == '__main__':
  Main()
