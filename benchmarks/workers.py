"""Examples per second of one worker process and of two, a core each. It needs Linux."""

import contextlib
import os
import statistics
import subprocess

from benchmarks import timing
from tests.support import commands

_BATCH = 256


def _Rate(count: int) -> float:
  spec = f'--cluster_spec=worker={",".join(commands.FreeAddresses(count))}'
  with contextlib.ExitStack() as stack:
    for task, core in enumerate(sorted(os.sched_getaffinity(0))[:count]):
      worker = ['taskset', '-c', str(core), *timing.TRAINER, '--job=worker', f'--task={task}', spec]
      stack.enter_context(timing.Started(worker, stderr=subprocess.DEVNULL))
    run = timing.Measure([*timing.TRAINER, '--model=benchmarks.workloads.Conv', spec])
    return count * _BATCH * run.steps_per_second


def Main() -> None:
  one, two = zip(*((_Rate(1), _Rate(2)) for _ in range(3)), strict=True)
  ratio = statistics.median(two) / statistics.median(one)
  print(f'One worker {timing.Spread(one)}, two {timing.Spread(two)} examples/s: {ratio:.2f} times')


if __name__ == '__main__':
  Main()
