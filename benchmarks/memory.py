"""The trainer's resident memory as steps go on. It needs Linux."""

import contextlib
import itertools
import pathlib

from benchmarks import timing


def Main() -> None:
  for model in ('workloads.Mlp', 'workloads.Conv'):
    command = [*timing.TRAINER, f'--model={model}', timing.ENDLESS]
    with contextlib.closing(timing.Steps(command)) as steps:
      for _, step, pid in itertools.islice(steps, 1, 10, 2):
        status = pathlib.Path(f'/proc/{pid}/status').read_text()
        resident = int(status.partition('VmRSS:')[2].split()[0]) >> 10
        print(f'{model} at step {step:,}: {resident:,} MiB', flush=True)


if __name__ == '__main__':
  Main()
