"""A job's `metrics.jsonl`: one line of scalars for each step that has any, in rising order."""

from collections.abc import Iterable, Iterator, Mapping
import re
import time

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.summaries import summary_utils
from ciklo.executors.base import graph_ops
from ciklo.executors.storage import scores

NAME = 'metrics.jsonl'
# A killed job may leave a part of a line.
_WHOLE = re.compile(rb'\{"step": (\d{1,19}), .*\}\r?\n')


def Scalars(
  values: Mapping[str, float], summaries: Iterable[summary_utils.Summary]
) -> dict[str, float]:
  """Returns `values`, and the plain numbers among `summaries` that have other names."""
  scalars = {name: float(value) for name, value in values.items()}
  for entry in (x for one in summaries for x in one.value if x.HasField('simple_value')):
    scalars.setdefault(entry.tag, entry.simple_value)
  return scalars


def Line(step: int, scalars: Mapping[str, float], wall_time: float | None) -> bytes:
  """Returns a step's line. A scalar that is named like one of its first two keys gets a prefix."""
  row = {'step': step, 'wall_time': wall_time and round(wall_time, 3)}
  row |= {f'scalar/{name}' if name in row else name: x for name, x in scalars.items()}
  return scores.JsonLine(row).encode()


def Append(folder: str, lines: Iterable[bytes]) -> None:
  """Adds lines to the trainer's file."""
  try:
    with tf.io.gfile.GFile(f'{folder}/{NAME}', 'ab') as file:
      file.write(b''.join(lines))
  except tf.errors.OpError as error:
    raise errors.CikloError(f'cannot write {folder}/{NAME}: {graph_ops.Cause(error)}') from None


def Cut(folder: str, step: int) -> None:
  """Drops the trainer's lines from `step` on."""
  if tf.io.gfile.exists(f'{folder}/{NAME}'):
    with files.Publishing(f'{folder}/{NAME}') as write:
      for own, line in _Lines(folder):
        if own < step:
          write(line)


def Mirror(folder: scores.ScoreFolder, new: Mapping[int, Mapping[str, float]]) -> None:
  """Gives a scoring job's file a line for each step that has a score file or is `new`, alone.

  Such a job takes steps in any order, and beside other jobs, so it replaces the whole file.
  """
  stored = dict(_Lines(folder.path))
  lines = {step: Line(step, scalars, time.time()) for step, scalars in new.items()}
  for step in set(folder.Steps()) - set(new):
    lines[step] = stored.get(step) or Line(step, folder.Read(step), None)
  if lines != stored:
    files.Publish(f'{folder.path}/{NAME}', b''.join(lines[step] for step in sorted(lines)))


def _Lines(folder: str) -> Iterator[tuple[int, bytes]]:
  if tf.io.gfile.exists(f'{folder}/{NAME}'):
    with files.Open(f'{folder}/{NAME}') as (_, file):
      yield from ((int(match[1]), line) for line in file if (match := _WHOLE.fullmatch(line)))
