"""Name-based TensorFlow checkpoints, published whole and checked when read.

A checkpoint is `ckpt-<step>.index` with its data files. All are written under a temporary prefix,
and the index is renamed last, so a checkpoint exists exactly when its index does. The `checkpoint`
file lists those that Ciklo wrote; no others are ever deleted.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
import contextlib
import re
import time
from typing import Any
import uuid

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.state import variables
from ciklo.core.training import averaging
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import bundles
from ciklo.executors.base import graph_ops
from ciklo.executors.storage import forms
from ciklo.executors.storage import from_lingvo
from ciklo.executors.storage import frozen

Values = dict[str, np.ndarray]
# Scalars that say what the weights were trained with. One that a checkpoint lacks is unknown.
FINGERPRINTS = 'fingerprint/'
_DATA = re.compile(r'(ckpt-\d{8,})\.data-\d+-of-\d+')
_INDEX = re.compile(r'ckpt-(\d{8,})\.index')
_LEFTOVER = re.compile(rf'(ckpt-\d{{8,}}|checkpoint){files.TEMPORARY_MARK}[0-9a-f]{{8}}(\..*)?')
_MAY_START_AT_ZERO = (variables.Kind.SUMMED, variables.Kind.PER_REPLICA)
DamagedError = bundles.DamagedError
# Values by name, lazy or not; or an engine's `Store`, which writes its own.
Content = Mapping[str, Any] | Callable[[str], bundle_writing.Finish]


def CheckPath(path: str) -> None:
  """Refuses a path that TensorFlow's checkpoint reader would take for a pattern, or not at all."""
  if found := re.search(r'[*?[\\\ud800-\udfff]', path):
    raise errors.UserError(
      f'TensorFlow cannot read checkpoints under {files.Printable(path)}, because of '
      f"'{files.Printable(found[0])}'."
    )


def Open(prefix: str) -> dict[str, Any]:
  """Is `Read` for lazy values, which are read and checked when they are needed."""
  own = bundles.Open(prefix)
  if own.pop(frozen.REFERENCE, None) and (shared := frozen.Of(prefix)):
    return bundles.Open(shared) | own
  return own


def OpenToCopy(prefix: str, logdir: str) -> dict[str, Any]:
  """Is `Open` for a copy in `logdir`, which gets the frozen weights. The values only name those."""
  if shared := frozen.Of(prefix):
    frozen.Copy(shared, logdir)
  return bundles.Open(prefix)


def Shapes(prefix: str) -> dict[str, list[int]]:
  """Returns the shape of each variable of a checkpoint."""
  return {name: list(x.shape) for name, x in Open(prefix).items()}


def Read(prefix: str, names: Collection[str] | None = None) -> Values:
  """Returns a checkpoint's variables, frozen ones too, or those among `names`, all checked."""
  return Loaded({k: x for k, x in Open(prefix).items() if names is None or k in names})


def Loaded(values: Mapping[str, Any]) -> Values:
  """Reads lazy values."""
  return {name: np.asarray(x)[()] for name, x in values.items()}


def OpenFor(prefix: str, wanted: Mapping[str, tf.Variable]) -> dict[str, Any]:
  """Returns what a checkpoint has of some variables and their averages, by the model's names."""
  names = {name + end: x for name, x in wanted.items() for end in ('', averaging.SUFFIX)}
  found = forms.Converted(_Renamed(Open(prefix), wanted), names)
  return {name: x for name, x in found.items() if name in names}


def _Renamed(values: Values, wanted: Mapping[str, tf.Variable]) -> Values:
  """Moves each variable that is stored under its former name, with its slots, to its own."""
  moves = {
    spec.former_name: name
    for name, variable in wanted.items()
    if name not in values and (spec := variables.SpecOf(variable)).former_name in values
  }

  def Moved(name: str) -> str:
    old = next((old for old in moves if f'{name}/'.startswith(f'{old}/')), None)
    return name if old is None else moves[old] + name[len(old) :]

  return {Moved(name): value for name, value in values.items()}


def Fit(
  values: Values, wanted: Mapping[str, tf.Variable], prefix: str, whole: bool = True
) -> Values:
  """Returns the values for `wanted`, or raises UserError if the checkpoint is of another model.

  With `whole`, the checkpoint may not hold weights that the model lacks either.
  """
  unknown: Values = {x: np.zeros([], np.int64) for x in wanted if x.startswith(FINGERPRINTS)}
  values = forms.Converted(_Renamed(values, wanted), wanted)
  gained = forms.Gained(values, wanted)
  values |= {name: x for name, x in gained.items() if x is not None}
  wanted = {name: x for name, x in wanted.items() if gained.get(name, x) is not None}
  values, wanted = from_lingvo.Completed(unknown | values, wanted, prefix)
  problems = []
  for name, variable in wanted.items():
    if name not in values:
      if variables.SpecOf(variable).kind not in _MAY_START_AT_ZERO:
        problems.append(f'{name} is in the model but not in the checkpoint')
    elif variables.IsPerReplica(variable):
      continue  # Its size follows the batch's, which a resumed run may change.
    elif variable.shape != np.shape(values[name]) or variable.dtype != values[name].dtype:
      problems.append(
        f'{name} is {variable.dtype.name}{variable.shape.as_list()} in the model and '
        f'{values[name].dtype}{list(np.shape(values[name]))} in the checkpoint'
      )
  if whole:
    extra = [name for name in values if name not in wanted and np.ndim(values[name])]
    weights = [name for name in extra if name.endswith('/var') and '/var/' not in name]
    problems += [f'{name} is in the checkpoint but not in the model' for name in sorted(weights)]
  if problems:
    more = f' (and {len(problems) - 1} more)' if len(problems) > 1 else ''
    raise errors.UserError(
      f'{prefix} does not fit the model: {problems[0]}{more}. Undo the change, or use a new '
      '--logdir; init_from_checkpoint_rules can carry weights over.'
    )
  return {name: values[name] for name in wanted if name in values}


def Locate(path: str) -> str:
  """Returns `path` if it is a prefix, or else the newest checkpoint of that folder or run."""
  CheckPath(path)
  path = path.removesuffix('.index').rstrip('/')
  if tf.io.gfile.exists(f'{path}.index'):
    return path
  for folder in (Folder(path), Folder(f'{path}/train')):
    if steps := folder.Steps():
      return folder.Prefix(steps[-1])
  if tf.io.gfile.isdir(path) and (latest := tf.train.latest_checkpoint(path)):
    return latest
  raise errors.UserError(f'there is no checkpoint at {path}.')


def OfRun(logdir: str, step: int | str | None) -> str:
  """Returns the prefix of a run's newest checkpoint, of that of a step, or of 'best'."""
  folder = Folder(f'{logdir}/{"best" if step == "best" else "train"}')
  if not (steps := folder.Steps()):
    hint = ' Train with train.keep_best_checkpoint.' * (step == 'best')
    raise errors.UserError(f'{folder.path} has no checkpoint.{hint}')
  if step in (None, 'best'):
    return folder.Prefix(steps[-1])
  if str(step) not in map(str, steps):
    raise errors.UserError(
      f'{folder.path} has no checkpoint of step {step}; its latest are of the steps '
      f'{", ".join(map(str, steps[-10:]))}.'
    )
  return folder.Prefix(int(step or 0))


def RunOf(prefix: str) -> str:
  """Returns the log directory that a checkpoint lies in, if it lies in one."""
  return prefix.rpartition('/')[0].rpartition('/')[0] or '.'


class Folder:
  """The checkpoints in one folder."""

  def __init__(self, path: str, max_to_keep: int = 0, keep_every_hours: float = 0) -> None:
    CheckPath(path)
    self.path, self._max_to_keep, self._keep_every = path, max_to_keep, 3600 * keep_every_hours

  def Prefix(self, step: int) -> str:
    """Returns the prefix of the checkpoint of `step`."""
    return f'{self.path}/ckpt-{step:08d}'

  def Steps(self) -> list[int]:
    """Returns the steps that have a checkpoint, in rising order."""
    return sorted(int(match[1]) for match in map(_INDEX.fullmatch, files.List(self.path)) if match)

  def Save(self, step: int, values: Content) -> str:
    """Publishes a checkpoint, deletes those that have expired, and returns its prefix."""
    return self.Begin(step, values)()

  def Begin(self, step: int, values: Content) -> Callable[[], str]:
    """Does the part of `Save` that needs an engine to stand still. Any thread may do the rest."""
    prefix = self.Prefix(step)
    stem = f'{prefix}{files.TEMPORARY_MARK}{uuid.uuid4().hex[:8]}'
    with self._Saving(step):
      tf.io.gfile.makedirs(self.path)
      write = (
        values(stem) if callable(values) else lambda: bundle_writing.Write(f'{stem}.0', values)
      )

    def Finish() -> str:
      with self._Saving(step):
        temporary, *suffixes = bundle_writing.Merge(write(), stem)
        self._Remove(step)
        for suffix in suffixes:
          tf.io.gfile.rename(temporary + suffix, prefix + suffix, overwrite=True)
      self.Adopt(step)
      return prefix

    return Finish

  def Adopt(self, step: int) -> None:
    """Lists a checkpoint as the newest, and deletes those before it that have expired."""
    listed, start = self._Listed()
    listed.setdefault(step, time.time())
    self._List(listed, step, start)
    if expired := self._Expired(listed, step, start):
      self._Delete(expired, step)

  def Delete(self, step: int, newest: int) -> None:
    """Deletes a checkpoint, and lists `newest` as the one to read."""
    self._Delete([step], newest)

  def _Delete(self, steps: Collection[int], newest: int) -> None:
    for step in steps:
      self._Remove(step)
    listed, start = self._Listed()
    self._List({k: x for k, x in listed.items() if k not in steps}, newest, start)

  def _Remove(self, step: int) -> None:
    files.Remove(f'{self.Prefix(step)}.index')
    for match in filter(None, map(_DATA.fullmatch, files.List(self.path))):
      if match[1] == f'ckpt-{step:08d}':
        files.Remove(f'{self.path}/{match[0]}')

  @contextlib.contextmanager
  def _Saving(self, step: int) -> Iterator[None]:
    try:
      yield
    except tf.errors.OpError as error:
      with contextlib.suppress(tf.errors.OpError):
        self.ClearLeftovers()
      raise errors.CikloError(
        f'cannot save {self.Prefix(step)}: {graph_ops.Cause(error)}. Earlier checkpoints are whole.'
      ) from None

  def ClearLeftovers(self) -> None:
    """Deletes what a save that was cut short has left."""
    names = set(files.List(self.path))
    for name in names:
      orphan = _DATA.fullmatch(name)
      if _LEFTOVER.fullmatch(name) or (orphan and f'{orphan[1]}.index' not in names):
        files.Remove(f'{self.path}/{name}')

  def _Expired(self, listed: Mapping[int, float], newest: int, last_kept: float) -> list[int]:
    # Later ones, which a fall-back has passed over, do not count towards the limit.
    earlier = sorted(step for step in listed if step <= newest)
    expired = []
    for step in earlier[: -self._max_to_keep] if self._max_to_keep else []:
      if self._keep_every and listed[step] - last_kept >= self._keep_every:
        last_kept = listed[step]
      else:
        expired.append(step)
    return expired

  def _Listed(self) -> tuple[dict[int, float], float]:
    """Returns when each listed checkpoint was written, and when the list was begun."""
    if (state := tf.train.get_checkpoint_state(self.path)) is None:
      return {}, time.time()
    pairs = zip(
      state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps, strict=False
    )
    steps = {path.rpartition('ckpt-')[2]: written for path, written in pairs}
    listed = {int(step): written for step, written in steps.items() if step.isdecimal()}
    return listed, state.last_preserved_timestamp or time.time()

  def _List(self, listed: Mapping[int, float], newest: int, start: float) -> None:
    """Writes the file that `tf.train.latest_checkpoint` reads, with relative paths."""
    lines = [f'model_checkpoint_path: "ckpt-{newest:08d}"']
    lines += [f'all_model_checkpoint_paths: "ckpt-{step:08d}"' for step in sorted(listed)]
    lines += [f'all_model_checkpoint_timestamps: {listed[step]:.3f}' for step in sorted(listed)]
    lines.append(f'last_preserved_timestamp: {start:.3f}')
    files.Publish(f'{self.path}/checkpoint', '\n'.join(lines) + '\n')
