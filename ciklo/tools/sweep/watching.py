"""Reads what a trial's trainer leaves, without TensorFlow: its scores, params and output."""

from collections.abc import Iterator
import contextlib
import math
import os
import pathlib
import re

from ciklo.core.config import literals

_TAIL_BYTES = 1 << 20
_TRACEBACK = 'Traceback (most recent call last):\n'


class Start:
  """One start of a trainer. It is made just before it.

  Attributes:
    logdir: its log directory.
    output: the file to which its output is added.
  """

  def __init__(self, logdir: pathlib.Path, output: pathlib.Path) -> None:
    self.logdir, self.output = logdir, output
    self._params = logdir / 'control' / 'params.txt'
    self._earlier_params = self._Stamp()
    self._earlier_output = output.stat().st_size if output.exists() else 0

  def Scores(self, job: str, after: int = -1) -> Iterator[tuple[int, dict[str, float]]]:
    """Yields the scores of each step past `after`, in rising order."""
    # A trainer that finds no checkpoint moves the scores away, and takes them again.
    with contextlib.suppress(FileNotFoundError):
      found = (re.fullmatch(r'score-(\d{8,})\.txt', x) for x in os.listdir(self.logdir / job))
      for step, name in sorted((int(x[1]), x[0]) for x in found if x and int(x[1]) > after):
        text = (self.logdir / job / name).read_text('utf-8', 'replace')
        lines = (line.rpartition(':') for line in text.split('\n') if line.strip())
        yield step, {score: float(value) for score, _, value in lines}

  def MaxSteps(self) -> float:
    """Returns the step at which the run is to end."""
    with contextlib.suppress(FileNotFoundError):
      for entry in literals.Entries(self._params.read_text('utf-8', 'replace')):
        if entry.key == 'task.train.max_steps':
          return float(entry.text)
    return math.inf

  def HasBegun(self) -> bool:
    """Whether the trainer has accepted its flags, params and data, and has compiled the model."""
    return self._Stamp() != self._earlier_params

  def Warnings(self) -> list[str]:
    """Returns the first line of each warning."""
    return re.findall('^warning: (.*)', self._Printed(), re.MULTILINE)

  def Complaint(self) -> str:
    """Returns the first line of the trainer's error or exception, or ''."""
    text = self._Printed()
    if told := re.findall('^error: (.*)', text, re.MULTILINE):
      return told[-1]
    _, raised, rest = text.rpartition(_TRACEBACK)
    return next((x for x in rest.split('\n') if raised and x[:1].strip()), '')

  def _Printed(self) -> str:
    """Returns this start's output, in words that are the same for any log directory."""
    with self.output.open('rb') as file:
      file.seek(max(self._earlier_output, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
      return file.read().decode(errors='replace').replace(str(self.logdir), 'LOGDIR')

  def _Stamp(self) -> tuple[int, int] | None:
    try:
      return (found := self._params.stat()).st_ino, found.st_mtime_ns
    except FileNotFoundError:
      return None
