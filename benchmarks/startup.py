"""Seconds to each workload's first step, cold and warm, and to build graphs of 4 to 40 layers."""

import contextlib
import subprocess
import sys
import tempfile
import time

from benchmarks import timing
from ciklo.executors import process

_ROUNDS = 3
_COMMANDS = {
  '`import tensorflow`': ['-c', 'import tensorflow; print(flush=True)'],
  "the trainer's import of it": [
    '-c',
    'from ciklo.executors import process; process.ImportTensorFlow(); print(flush=True)',
  ],
  '`ciklo-trainer --help`': ['-um', 'ciklo.trainer', '--help'],
}


def _FirstLineSeconds(arguments: list[str]) -> float:
  start, pipes = time.monotonic(), {'stdout': subprocess.PIPE, 'stderr': subprocess.DEVNULL}
  with timing.Started([sys.executable, *arguments], **pipes) as started:
    if not started.stdout.readline():
      raise SystemExit(f'Python has failed on {arguments}.')
    return time.monotonic() - start


def _ColdAndWarm(workload: str) -> list[float]:
  command, seconds = [*timing.TRAINER, f'--model=benchmarks.from_arrays.{workload}'], []
  with tempfile.TemporaryDirectory() as cache:
    for _ in range(2):
      with contextlib.closing(timing.Steps(command, env={'CIKLO_CACHE_DIR': cache})) as steps:
        seconds.append(next(steps).seconds)
  return seconds


def Main() -> None:
  for name, arguments in _COMMANDS.items():
    seconds = [_FirstLineSeconds(arguments) for _ in range(_ROUNDS)]
    print(f'{name}: {timing.Spread(seconds)} s', flush=True)
  for workload in ('Mlp', 'Conv', 'Lstm', 'Transformer'):
    runs = [_ColdAndWarm(workload) for _ in range(_ROUNDS)]
    cold, warm = map(timing.Spread, zip(*runs, strict=True))
    print(f'{workload}: cold {cold} s, warm {warm} s', flush=True)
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
