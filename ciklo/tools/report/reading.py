"""Reads what a report shows from a log directory."""

from collections.abc import Iterator
import contextlib
import dataclasses
import itertools
import json
import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import literals
from ciklo.core.summaries import clips
from ciklo.core.text import lines
from ciklo.executors.storage import logdir
from ciklo.executors.storage import scores

MOST_RECORDS = 20
_MAX_FIGURE_BYTES = 16 << 20
Curve = dict[int, float]


@dataclasses.dataclass
class Run:
  """One log directory.

  Attributes:
    name: its path.
    model: its experiment's key.
    state: how far it is.
    params: the text of each value, by path.
    curves: by job and name, the training curves and the scores.
    figures: by job and name, the step and the PNG of the latest.
    records: by job, the step and the first records of the latest decode.
    seconds: the trainer's time, by phase.
    clips: by job and name, the step, the WAV file and the label of the latest.
  """

  name: str
  model: str
  state: str
  params: dict[str, str]
  curves: dict[tuple[str, str], Curve] = dataclasses.field(default_factory=dict)
  figures: dict[tuple[str, str], tuple[int, bytes]] = dataclasses.field(default_factory=dict)
  records: dict[str, tuple[int, list[dict[str, Any]]]] = dataclasses.field(default_factory=dict)
  seconds: dict[str, float] = dataclasses.field(default_factory=dict)
  clips: dict[tuple[str, str], tuple[int, bytes, str]] = dataclasses.field(default_factory=dict)


def Read(path: str) -> Run:
  """Returns a run, which may still be going."""
  folder = logdir.LogDir(path)
  jobs = [x for x in files.List(folder.path) if re.fullmatch('train|(eval|decoder)_.+', x)]
  if not jobs:
    raise errors.UserError(f'{path} is no log directory: it has no train/, eval_*/ or decoder_*/.')
  entries = literals.Entries(folder.StoredParams() or '', f'{folder.control}/params.txt')
  finish, params = folder.Finished(), {entry.key: entry.text for entry in entries}
  state = (
    f'{"stopped early" if finish.early else "finished"} at step {finish.step:,}'
    if finish
    else 'not finished'
  )
  model = (files.ReadIfPresent(f'{folder.control}/model.txt') or '').strip()
  run = Run(folder.path, model, state, params, seconds=folder.Seconds())
  for job in sorted(jobs, key=lambda job: (job != 'train', job)):
    own = folder.Folder(job)
    curves = _TrainingCurves(own) if job == 'train' else _Scores(scores.ScoreFolder(own))
    run.curves |= {
      (job, name): curves[name] for name in sorted(curves, key=lambda x: (x != 'loss', x))
    }
    named = (re.fullmatch(r'(.+)-(\d{8,})\.png', name) for name in files.List(f'{own}/figures'))
    for name, match in {x[1]: x for x in named if x}.items():
      png = files.ReadBytes(f'{own}/figures/{match[0]}', _MAX_FIGURE_BYTES)
      run.figures[job, name] = int(match[2]), png
    if job.startswith('decoder_'):
      run.clips |= {(job, name): clip for name, clip in _Clips(own).items()}
    if decodes := [x for x in files.List(own) if re.fullmatch(r'decoder_out_\d+\.jsonl', x)]:
      run.records[job] = int(decodes[-1][12:-6]), _Records(f'{own}/{decodes[-1]}')
  return run


def _Events(folder: str) -> Iterator[Any]:
  for name in (x for x in files.List(folder) if 'tfevents' in x):
    with contextlib.suppress(tf.errors.DataLossError):  # A killed run may end within a record.
      yield from tf.compat.v1.train.summary_iterator(f'{folder}/{name}')


def _Clips(folder: str) -> dict[str, tuple[int, bytes, str]]:
  latest: dict[str, tuple[int, bytes, str]] = {}
  for event in _Events(folder):
    found = {name: (event.step, wav, label) for name, wav, label in clips.Read(event.summary)}
    latest = found or latest
  return latest


def _TrainingCurves(folder: str) -> dict[str, Curve]:
  curves: dict[str, Curve] = {}
  for event in _Events(folder):
    if event.session_log.status == tf.compat.v1.SessionLog.START:
      curves = {k: {s: x for s, x in c.items() if s < event.step} for k, c in curves.items()}
    for entry in (x for x in event.summary.value if x.HasField('simple_value')):
      curves.setdefault(entry.tag, {})[event.step] = entry.simple_value
  return {name: curve for name, curve in curves.items() if curve}


def _Scores(folder: scores.ScoreFolder) -> dict[str, Curve]:
  curves: dict[str, Curve] = {}
  for step in folder.Steps():
    for name, value in folder.Read(step).items():
      curves.setdefault(name, {})[step] = value
  return curves


def _Records(path: str) -> list[dict[str, Any]]:
  result = []
  for number, line in enumerate(itertools.islice(lines.Read(path), MOST_RECORDS), 1):
    try:
      record = json.loads(line or '{}')
    except (ValueError, RecursionError):
      raise errors.UserError(f'{path}:{number}: the line is no JSON.') from None
    result.append(record if isinstance(record, dict) else {'record': record})
  return result
