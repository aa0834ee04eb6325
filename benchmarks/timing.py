"""Times a trainer from outside, by the steps that it logs."""

from collections.abc import Iterator, Sequence
import contextlib
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

FOLDER = pathlib.Path(__file__).absolute().parent
TRAINER = [sys.executable, '-m', 'ciklo.trainer']
ENDLESS = '--model_params_override=task.train.max_steps:1000000000'
_STEP = re.compile(r'(?:^step |\bstep: *)([\d,]+)')  # Ciklo's lines, and Lingvo's.


@contextlib.contextmanager
def Started(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen]:
  """Yields a process, and kills it afterwards."""
  env = os.environ | {'NO_GCE_CHECK': 'true'}
  with subprocess.Popen(command, env=env, text=True, errors='replace', **options) as process:
    try:
      yield process
    finally:
      process.kill()


def Steps(command: Sequence[str], cwd: Any = FOLDER) -> Iterator[tuple[float, int, int]]:
  """Trains in a new directory, and yields (time, step, process id) for each step that is logged."""
  pipes = {'stdout': subprocess.PIPE, 'stderr': subprocess.STDOUT}
  with tempfile.TemporaryDirectory() as logdir:
    with Started([*command, f'--logdir={logdir}'], cwd=cwd, **pipes) as process:
      line = ''
      for line in process.stdout:
        if found := _STEP.search(line):
          yield time.monotonic(), int(found[1].replace(',', '')), process.pid
  raise SystemExit(f'{" ".join(command)} has ended: {line}')


def StepsPerSecond(command: Sequence[str], cwd: Any = FOLDER) -> float:
  """Returns the rate over about 20 seconds, which start 5 or more after the first logged step."""
  with contextlib.closing(Steps(command, cwd)) as steps:
    first = next(point for point in steps if point[1])
    start = next(point for point in steps if point[0] > first[0] + 5)
    end = next(point for point in steps if point[0] > start[0] + 19)
  return (end[1] - start[1]) / (end[0] - start[0])


def Spread(values: Sequence[float]) -> str:
  """Returns the median, with the lowest and the highest."""
  return f'{statistics.median(values):,.1f} ({min(values):,.1f} to {max(values):,.1f})'
