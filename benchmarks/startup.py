"""Seconds to the default experiment's first step, and to build graphs of 4 to 40 layers."""

import contextlib
import subprocess
import sys
import time

from benchmarks import timing
from ciklo.executors import process

_IMPORT = 'from ciklo.executors import process; process.ImportTensorFlow(); print(flush=True)'


def _ImportSeconds() -> float:
  start = time.monotonic()
  with timing.Started([sys.executable, '-c', _IMPORT], stdout=subprocess.PIPE) as importing:
    if not importing.stdout.readline():
      raise SystemExit('TensorFlow could not be imported.')
    return time.monotonic() - start


def _FirstStepSeconds() -> float:
  with contextlib.closing(timing.Steps(timing.TRAINER)) as steps:
    return next(steps).seconds


def Main() -> None:
  imports, firsts = zip(*((_ImportSeconds(), _FirstStepSeconds()) for _ in range(3)), strict=True)
  print(
    f'TensorFlow: {timing.Spread(imports)} s. First step: {timing.Spread(firsts)} s.', flush=True
  )
  process.ImportTensorFlow()
  from ciklo import model_registry
  from ciklo.executors import driver

  for layers in (4, 10, 20, 40):
    start, overrides = time.monotonic(), f'task.num_layers : {layers}'
    with driver.Driver(
      model_registry.GetExperiment('benchmarks.scaled.Deep', overrides)
    ) as running:
      call, built = running.trainer.call, time.monotonic()
      call.Compile()
      seconds = f'built in {built - start:.1f} s, compiled in {time.monotonic() - built:.1f} s'
    print(f'{layers} layers: {seconds}', flush=True)


if __name__ == '__main__':
  Main()
