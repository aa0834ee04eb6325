"""Times a trainer from outside, by the steps that it logs. It needs Linux."""

from collections.abc import Iterator, Mapping, Sequence
import contextlib
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple

FOLDER = pathlib.Path(__file__).absolute().parent
TRAINER = [sys.executable, '-m', 'ciklo.trainer']
# These match the lines of Ciklo and the peers' scripts, and then Lingvo's.
_STEP = re.compile(r'(?:^step |\bstep: *)([\d,]+)')
_PARAMETERS = re.compile(r'([\d,]+) parameters|total #params: *([\d,]+)')
# Ciklo logs 2 seconds after its first step, and then every 10.
_WARM_UP_SECONDS, _TIMED_SECONDS = 1.5, 9.5


class Point(NamedTuple):
  """A logged step."""

  seconds: float  # Since the process was started.
  step: int
  pid: int
  parameters: int | None


class Run(NamedTuple):
  """What one run of a trainer measured."""

  steps_per_second: float
  first_step_seconds: float
  peak_mib: float
  parameters: int | None
  import_mib: float = 0.0  # The peak of a process that only imports the library.

  @property
  def added_mib(self) -> float:
    """What training needs above the bare import."""
    return self.peak_mib - self.import_mib


@contextlib.contextmanager
def Started(
  command: Sequence[Any], env: Mapping[str, str] | None = None, **options: Any
) -> Iterator[subprocess.Popen]:
  """Yields a process, and kills it afterwards."""
  env = {**os.environ, 'NO_GCE_CHECK': 'true', **(env or {})}
  with subprocess.Popen(command, env=env, text=True, errors='replace', **options) as process:
    try:
      yield process
    finally:
      process.kill()


def Steps(command: Sequence[str], cwd: Any = FOLDER.parent, **options: Any) -> Iterator[Point]:
  """Trains in a new directory, and yields each step that is logged."""
  options |= {'stdout': subprocess.PIPE, 'stderr': subprocess.STDOUT, 'cwd': cwd}
  with tempfile.TemporaryDirectory() as logdir:
    start, line, parameters = time.monotonic(), '', None
    with Started([*command, f'--logdir={logdir}'], **options) as process:
      for line in process.stdout:
        if found := _PARAMETERS.search(line):
          parameters = _Number(found[1] or found[2])
        if step := StepOf(line):
          yield Point(time.monotonic() - start, step, process.pid, parameters)
  raise SystemExit(f'{" ".join(command)} has ended: {line}')


def StepOf(line: str) -> int:
  """Returns the step that a line of a trainer's log reports, or 0."""
  found = _STEP.search(line)
  return _Number(found[1]) if found else 0


def Measure(command: Sequence[str], seconds: float = _TIMED_SECONDS, **options: Any) -> Run:
  """Times at least `seconds` of training, after a warm-up."""
  with contextlib.closing(Steps(command, **options)) as steps:
    first = next(steps)
    start = next(x for x in steps if x.seconds > first.seconds + _WARM_UP_SECONDS)
    end = next(x for x in steps if x.seconds > start.seconds + seconds)
    rate = (end.step - start.step) / (end.seconds - start.seconds)
    return Run(rate, first.seconds, Mib(end.pid, 'VmHWM'), end.parameters)


def Mib(pid: int, field: str) -> float:
  """Returns a process's resident memory: 'VmRSS' for the present and 'VmHWM' for the peak."""
  status = pathlib.Path(f'/proc/{pid}/status').read_text()
  return int(status.partition(f'{field}:')[2].split()[0]) / 1024


def _Number(text: str) -> int:
  return int(text.replace(',', ''))


def Spread(values: Sequence[float]) -> str:
  """Returns the median, with the lowest and the highest."""
  digits = int(statistics.median(values) < 100)
  middle, low, high = (f'{pick(values):,.{digits}f}' for pick in (statistics.median, min, max))
  return f'{middle} ({low} to {high})'
