"""Measures the peak memory and the CPU time of `ciklo predict` on recordings of several lengths.

They are bursts of noise between pauses, in two channels at 44.1 kHz, so that they are resampled.
"""

import argparse
import os
import subprocess
import sys
import tempfile

import numpy as np
import soundfile

_RATE = 44100


def Write(path: str, seconds: int) -> None:
  """Writes a recording, a second at a time."""
  rng = np.random.default_rng(0)
  with soundfile.SoundFile(path, 'w', _RATE, 2) as file:
    for _ in range(seconds):
      file.write(rng.normal(0, rng.choice([0.001, 0.05, 0.1]), [_RATE, 2]))


def _Run(model: str, path: str) -> str:
  command = [sys.executable, '-m', 'ciklo.tools.cli', 'predict', model, path]
  with tempfile.TemporaryFile('w+') as output:
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=output).pid, 0)
    if status:
      output.seek(0)
      sys.exit(output.read())
  return f'{usage.ru_maxrss / 1024:,.0f} MiB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU'


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('model', help="a recogniser's export")
  parser.add_argument('minutes', nargs='*', type=int, default=[1, 60])
  args = parser.parse_args()
  for minutes in args.minutes:
    with tempfile.TemporaryDirectory() as folder:
      Write(path := f'{folder}/noise.flac', 60 * minutes)
      print(f'{minutes} min: {_Run(args.model, path)}', flush=True)


if __name__ == '__main__':
  Main()
