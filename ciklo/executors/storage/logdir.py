"""The layout of a log directory, and the files under `control/`."""

import collections
import json
import logging
import re
from typing import NamedTuple

from google.protobuf import text_format
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import text
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.task import pretrained
from ciklo.executors.engine import choice
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import opening

log = logging.getLogger('ciklo')

FORMAT_VERSION = 1
# That of a run whose checkpoints leave out frozen weights. Others stay open to earlier releases.
FROZEN_FORMAT_VERSION = 2
# For `ShortDiff`: the params that say what a checkpoint's weights mean.
MODEL_KEYS = (
  r'task\.(?!(task_params\.\w+\.)?(train\.(?!ema_|lora\.)|eval\.)'
  r'|task_(probs|schedule)\.|only_task)'
)
_DIFF_LINES = 20
_OFF = re.compile(r'< (.*\w): (False|None|0|0\.0|\'?none\'?)')


class Finish(NamedTuple):
  """How training ended."""

  step: int
  early: bool


class LogDir:
  """One run's directory. Making this object checks it and writes nothing.

  Attributes:
    opening: what it held when this object was made.
  """

  def __init__(self, path: str) -> None:
    self.path = path if path.endswith('://') else path.rstrip('/') or '/'
    checkpoints.CheckPath(path)
    self.control, self.train, self.best = map(self.Folder, ('control', 'train', 'best'))
    self._format = f'{self.control}/format_version.txt'
    self._seconds = f'{self.control}/seconds.json'
    self._engine = f'{self.control}/engine.txt'
    self._finished = f'{self.control}/finished.json'
    try:
      if tf.io.gfile.exists(self.path) and not tf.io.gfile.isdir(self.path):
        raise errors.UserError(f'the log directory {path} is a file.')
      version = (files.ReadIfPresent(self._format) or str(FORMAT_VERSION)).strip()
    except tf.errors.OpError as error:
      raise errors.UserError(f'cannot use the log directory {path}: {error.message}') from None
    if version not in (str(FORMAT_VERSION), str(FROZEN_FORMAT_VERSION)):
      raise errors.UserError(
        f'{path} has format version {errors.Excerpt(version)}, and this Ciklo reads up to version '
        f'{FROZEN_FORMAT_VERSION}. Nothing was changed; upgrade Ciklo to use it.'
      )
    self.opening = opening.Opening(self.path)

  def Folder(self, name: str) -> str:
    """Returns the path of a job's folder."""
    return f'{self.path}/{name}'

  def ScoreFolders(self) -> list[str]:
    """Returns the names of the folders of eval and decode jobs."""
    return [name for name in files.List(self.path) if name.startswith(('eval_', 'decoder_'))]

  def Create(self) -> None:
    """States the directory's format, if it is new."""
    if not tf.io.gfile.exists(self._format):
      try:
        tf.io.gfile.makedirs(self.control)
      except tf.errors.OpError as error:
        raise errors.UserError(
          f'cannot make the log directory {self.path}: {error.message}'
        ) from None
      files.Publish(self._format, f'{FORMAT_VERSION}\n')

  def FollowPretrained(self, experiment: experiment_lib.Experiment) -> None:
    """Fills in the sizes of pretrained models: those that the run has kept, once it has trained."""
    experiment.FollowRun(self.path, trained=bool(checkpoints.Folder(self.train).Steps()))

  def AllowFrozenWeights(self) -> None:
    """States the format in which a checkpoint may leave them out."""
    files.Publish(self._format, f'{FROZEN_FORMAT_VERSION}\n')

  def StoredParams(self) -> str | None:
    """Returns the text of the params that training last ran with."""
    return files.ReadIfPresent(f'{self.control}/params.txt')

  def RecordParams(self, experiment: experiment_lib.Experiment, analysis: str, step: int) -> None:
    """Writes the params in force from `step`. Earlier ones that differ are shown and kept."""
    params = experiment.params
    earlier, current = self.StoredParams(), params.ToText()
    if earlier not in (None, current):
      stem = f'{self.control}/params-until-{step:08d}'
      names = (f'{stem}{f"-{n}" if n else ""}.txt' for n in range(1 << 30))
      kept = next(name for name in names if files.ReadIfPresent(name) in (None, earlier))
      files.Publish(kept, earlier)
      if diff := ShortDiff(earlier, current):
        log.warning('the params have changed; the earlier ones are in %s\n%s', kept, diff)
    pretrained.Keep(self.path, experiment.origins)
    files.Publish(f'{self.control}/model.txt', f'{experiment.key}\n')
    files.Publish(f'{self.control}/params.pbtxt', text_format.MessageToString(params.ToProto()))
    files.Publish(f'{self.control}/model_analysis.txt', analysis)
    files.Publish(f'{self.control}/params.txt', current)

  def Engine(self) -> str | None:
    """Returns the engine that the run has trained on, or None if it has no checkpoint."""
    if not checkpoints.Folder(self.train).Steps():
      return None
    name = (files.ReadIfPresent(self._engine) or choice.SESSION).strip()  # Ciklo 0.1 had no other.
    if name not in choice.ENGINES:
      raise errors.UserError(
        f'{self._engine} names the unknown engine {errors.Excerpt(name)}. Choose one with --engine.'
      )
    return name

  def SetEngine(self, name: str) -> None:
    """Replaces `Engine`."""
    if files.ReadIfPresent(self._engine) != f'{name}\n':
      files.Publish(self._engine, f'{name}\n')

  def Seconds(self) -> dict[str, float]:
    """Returns the time that all starts of the trainer have spent, by phase."""
    try:
      stored = json.loads(files.ReadIfPresent(self._seconds) or '')
      return {phase: float(seconds) for phase, seconds in stored.items()}
    except (AttributeError, TypeError, ValueError):
      return {}

  def SetSeconds(self, seconds: dict[str, float]) -> None:
    """Replaces `Seconds`."""
    files.Publish(self._seconds, json.dumps({k: round(x, 3) for k, x in seconds.items()}) + '\n')

  def Finished(self) -> Finish | None:
    """Returns how training ended, or None while it has not."""
    try:
      return Finish(**json.loads(files.ReadIfPresent(self._finished) or ''))
    except (TypeError, ValueError):
      return None

  def SetFinished(self, finish: Finish | None) -> None:
    """Tells side jobs that training has ended, or that it goes on."""
    if finish is None:
      files.Remove(self._finished)
    else:
      files.Publish(self._finished, json.dumps(finish._asdict()) + '\n')


def ShortDiff(earlier: str, current: str, keys: str = '') -> str:
  """Returns the first lines in which two params texts differ, of the keys that match `keys`."""
  if experiment_lib.IsOfLingvo(earlier):
    return ''
  try:
    lines = [x for x in text.Diff(earlier, current).splitlines() if re.match(keys, x[2:])]
  except errors.UserError:
    return '  (the earlier params cannot be read)'
  # A field that was added to Ciklo since, and is switched off, has changed nothing.
  changed = collections.Counter(x[2:].partition(': ')[0] for x in lines)
  lines = [x for x in lines if not ((new := _OFF.fullmatch(x)) and changed[new[1]] == 1)]
  more = [f'... and {len(lines) - _DIFF_LINES} more lines'] if len(lines) > _DIFF_LINES else []
  return '\n'.join(f'  {line}' for line in lines[:_DIFF_LINES] + more)
