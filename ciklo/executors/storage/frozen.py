"""Weights that training never changes, in files of their own that many checkpoints share.

`frozen-<fingerprint>` is in the format of a checkpoint. The fingerprint is that of its index, which
has a checksum of each value, so no host reads another's shards to get it. A checkpoint holds the
fingerprint as a scalar, in place of the weights.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
import contextlib
import os
import re
from typing import Any
import uuid

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.data import fingerprint
from ciklo.core.state import lazy
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import bundles
from ciklo.executors.base import graph_ops
from ciklo.executors.engine import protocol
from ciklo.executors.storage import outdated

FOLDER = 'frozen'
REFERENCE = 'frozen_weights'
_NAME = re.compile(r'frozen-[0-9a-f]{16}')
_LEFTOVER = re.compile(rf'frozen{re.escape(files.TEMPORARY_MARK)}[0-9a-f]{{8}}\..*')
_CHECKPOINT = re.compile(r'(ckpt-\d+)\.index')


def Of(checkpoint: str) -> str | None:
  """Returns the prefix of the frozen weights that a checkpoint needs, once they prove to be its."""
  if not (name := _Needed(checkpoint)):
    return None
  places = [f'{folder}/{name}' for folder in _Folders(checkpoint.rpartition('/')[0] or '.')]
  try:
    found = next((x for x in places if tf.io.gfile.exists(f'{x}.index')), None)
    if found and _Name(_Fingerprint(found)) == name:
      return found
  except tf.errors.OpError as error:
    raise errors.CikloError(f'cannot read {name}: {graph_ops.Cause(error)}.') from None
  if not tf.io.gfile.exists(f'{checkpoint}.index'):  # Both have just expired.
    raise bundles.DamagedError(f'the checkpoint {checkpoint} is gone')
  fault = f'{found}.index is damaged or of others' if found else f'{places[1]}.index is missing'
  raise errors.UserError(
    f'{checkpoint} needs its frozen weights, and {fault}. Put the files {name}.* of its run there.'
  )


def In(folder: str) -> list[str]:
  """Returns the prefixes of the frozen weights in a folder."""
  names = (x.removesuffix('.index') for x in files.List(folder))
  return [f'{folder}/{name}' for name in names if _NAME.fullmatch(name)]


def Holds(value: Any) -> bool:
  """Whether a lazy value is read from frozen weights alone, and so from files that never change."""
  if isinstance(value, lazy.Stacked):
    return all(map(Holds, value.parts))
  if isinstance(value, lazy.Row):
    return Holds(value.source)
  return isinstance(value, bundles.Stored) and bool(_NAME.fullmatch(_Last(value.prefix)))


def Copy(prefix: str, logdir: str) -> None:
  """Gives a run some frozen weights, unless it has them."""
  folder, (source, _, name) = f'{logdir}/{FOLDER}', prefix.rpartition('/')
  if tf.io.gfile.exists(f'{folder}/{name}.index'):
    return
  data = [x.removeprefix(name) for x in files.List(source) if x.startswith(f'{name}.data-')]
  bundles.Open(prefix)  # It says so if they are gone.
  with _Writing(folder) as stem:
    for suffix in (*data, '.index'):
      tf.io.gfile.copy(prefix + suffix, stem + suffix)
      tf.io.gfile.rename(stem + suffix, f'{folder}/{name}{suffix}', overwrite=True)


def CheckpointFolders(logdir: str) -> Iterator[str]:
  """Yields the folders whose checkpoints look for frozen weights in those of a run."""
  yield from (f'{logdir}/{name}' for name in files.List(logdir))
  moved = f'{logdir}/{outdated.FOLDER}'
  yield from (f'{moved}/{number}/best' for number in files.List(moved))


class Keeper:
  """A `protocol.Snapshots` that writes some variables once, and in later stores only names them."""

  def __init__(
    self,
    engine: protocol.Engine,
    names: Sequence[str],
    folder: str,
    before_writing: Callable[[], None] = lambda: None,
  ) -> None:
    self._engine, self._names, self._folder = engine, names, folder
    self._before_writing = before_writing
    self._fingerprint = fingerprint.UNKNOWN

  def Adopt(self, checkpoint: str) -> None:
    """Goes on with the file of the checkpoint that was loaded, if it has just these variables."""
    own = f'{self._folder}/{_Needed(checkpoint)}'
    if own in In(self._folder) and bundles.Open(own).keys() == set(self._names):
      self._fingerprint = _Fingerprint(own)

  def Store(self, stem: str) -> bundle_writing.Finish:
    if not self._names:
      return self._engine.Store(stem)
    self._fingerprint = self._fingerprint or self._Write()
    finish, own = self._engine.Store(stem, self._names), {REFERENCE: np.int64(self._fingerprint)}
    return lambda: finish() + bundle_writing.Write(f'{stem}.{FOLDER}', own)

  def Tidy(self, folders: Iterable[str]) -> None:
    """Deletes what a write has left, and the weights that no checkpoint in `folders` needs."""
    _ClearLeftovers(self._folder)
    present = [x for x in files.List(self._folder) if _NAME.fullmatch(x.partition('.')[0])]
    unused = {x.partition('.')[0] for x in present} - {_Name(self._fingerprint)}
    try:
      for folder in filter(tf.io.gfile.isdir, folders if unused else ()):
        for match in filter(None, map(_CHECKPOINT.fullmatch, files.List(folder))):
          if not (unused := unused - {_Needed(f'{folder}/{match[1]}')}):
            return
    except (errors.CikloError, tf.errors.OpError):
      return  # One that cannot be read now may need any.
    for name in reversed(present):  # An index goes ahead of its data.
      if name.partition('.')[0] in unused:
        files.Remove(f'{self._folder}/{name}')

  def _Write(self) -> int:
    self._before_writing()
    with _Writing(self._folder) as stem:
      parts = self._engine.StoreNow(stem, self._names)
      temporary, *suffixes = bundle_writing.Merge(parts, stem)
      own = _Fingerprint(temporary)
      for suffix in suffixes:
        tf.io.gfile.rename(temporary + suffix, f'{self._folder}/{_Name(own)}{suffix}', True)
    return own


@contextlib.contextmanager
def _Writing(folder: str) -> Iterator[str]:
  """Yields a temporary prefix."""
  try:
    tf.io.gfile.makedirs(folder)
    yield f'{folder}/frozen{files.TEMPORARY_MARK}{uuid.uuid4().hex[:8]}'
  except tf.errors.OpError as error:
    with contextlib.suppress(tf.errors.OpError):
      _ClearLeftovers(folder)
    raise errors.CikloError(
      f'cannot save the frozen weights in {folder}: {graph_ops.Cause(error)}. Earlier checkpoints '
      'are whole.'
    ) from None


def _ClearLeftovers(folder: str) -> None:
  for name in filter(_LEFTOVER.fullmatch, files.List(folder)):
    files.Remove(f'{folder}/{name}')


def _Needed(checkpoint: str) -> str | None:
  own = bundles.Open(checkpoint)
  return _Name(int(np.asarray(own[REFERENCE]))) if REFERENCE in own else None


def _Folders(own: str) -> list[str]:
  """Returns where the checkpoints of a folder look: there, and in the run that it is part of."""

  def Above(path: str) -> str:
    return os.path.normpath(f'{path}/..') if files.IsLocal(path) else path.rpartition('/')[0]

  runs = [Above(own)]
  if _Last(moved := Above(runs[0])) == outdated.FOLDER:
    runs.append(Above(moved))
  if os.path.islink(own):
    runs.append(Above(os.path.realpath(own)))
  return [own, *(f'{run}/{FOLDER}' for run in runs)]


def _Fingerprint(prefix: str) -> int:
  with tf.io.gfile.GFile(f'{prefix}.index', 'rb') as file:
    return fingerprint.Of(file.read())


def _Name(number: int) -> str:
  return f'frozen-{number:016x}'


def _Last(path: str) -> str:
  return path.rpartition('/')[2]
