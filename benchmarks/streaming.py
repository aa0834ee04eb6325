"""Measures memory and time to the first steps on large corpora, at a first start and a second.

The text is drawn from 50,000 made-up words with Zipf's law. The models are tiny, so that the
figures are the input's.
"""

import argparse
import os
import pathlib
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks import timing

_CASES = {
  'lm.shakespeare.Transformer': "input.file_pattern : 'train.*'; task.body.num_layers : 1",
  'mt.text.Transformer': (
    'task.model.model_dim : 32; task.model.num_encoder_layers : 1; '
    'task.model.num_decoder_layers : 1; datasets[Train].batch_size : 2'
  ),
}


def Write(folder: pathlib.Path, megabytes: int) -> None:
  """Writes made-up parallel text."""
  rng = np.random.RandomState(0)
  letters = list('abcdefghijklmnopqrstuvwxyz')
  words = np.array(
    [''.join(rng.choice(letters, rng.randint(2, 9))) + ' ' for _ in range(50_000)], object
  )
  chances = 1 / np.arange(1, len(words) + 1)
  with (folder / 'train.src').open('w') as src, (folder / 'train.tgt').open('w') as tgt:
    while src.tell() + tgt.tell() < megabytes * 10**6:
      ends = rng.randint(4, 30, 2000).cumsum() - 1
      for file in (src, tgt):
        drawn = rng.choice(words, ends[-1] + 1, p=chances / chances.sum())
        drawn[ends] += '\n'
        file.write(''.join(drawn))
  for side in ('src', 'tgt'):
    (folder / f'dev.{side}').write_text('one line\n')


def _Run(*flags: str) -> str:
  start = time.monotonic()
  with tempfile.TemporaryFile('w+') as output:
    trainer = subprocess.Popen([*timing.TRAINER, *flags], stdout=output, stderr=output)
    _, status, usage = os.wait4(trainer.pid, 0)
    if status:
      output.seek(0)
      sys.exit(output.read())
  return f'{time.monotonic() - start:.0f} s, {usage.ru_maxrss / 1024:,.0f} MiB'


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('megabytes', nargs='*', type=int, default=[1, 100, 1000])
  for megabytes in parser.parse_args().megabytes:
    with tempfile.TemporaryDirectory() as name:
      Write(pathlib.Path(name), megabytes)
      for key, overrides in _CASES.items():
        flags = [f'--model={key}', f'--data_dir={name}', f'--logdir={name}/{key}', '--job=trainer']
        flags.append(f'--model_params_override={overrides}; train.max_steps : ')
        first, second = (_Run(*flags[:-1], flags[-1] + steps) for steps in ('200', '400'))
        disk = sum(x.stat().st_size for x in pathlib.Path(name).glob(f'{key}/corpus/*/*')) / 1e6
        print(
          f'{key}, {megabytes} MB: first {first}; second {second}; {disk:.0f} MB kept', flush=True
        )


if __name__ == '__main__':
  Main()
