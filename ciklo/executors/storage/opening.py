"""The time from a process's start until it begins its work, in which it may still be refused."""

import contextlib
import logging
import os
import threading

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.text import corpus
from ciklo.core.text import tokenizer
from ciklo.executors.storage import caches
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import claim

log = logging.getLogger('ciklo')

_FOLDERS = ('control', tokenizer.FOLDER, corpus.FOLDER)


class Opening:
  """Notes what a log directory holds, so that a start that fails can leave it as it was."""

  def __init__(self, path: str) -> None:
    self._path, self._vocab = path, f'{path}/{tokenizer.FOLDER}'
    self._before = {name: set(self._List(name)) for name in _FOLDERS}
    self._made = [x for x in (*(f'{path}/{x}' for x in _FOLDERS), path) if not os.path.exists(x)]
    self._unbound: dict[str, bytes] = {}
    self._lock = threading.Lock()
    self._begun = self._undone = False

  def UnbindVocabulary(self) -> None:
    """Has a vocabulary that no checkpoint depends on made anew, from the files as they are now.

    One that was put into a new directory, and so is not that of an earlier start, stays.
    """
    marks = list(filter(_IsMark, self._before[tokenizer.FOLDER]))
    if marks and not self._HasCheckpoints():
      if self._before['control']:
        self._unbound = self._Vocabulary()
        for name in marks:
          files.Remove(f'{self._vocab}/{name}')
      else:
        log.info('The vocabulary is the one that was put into %s.', self._vocab)

  def Begin(self) -> None:
    """Ends the opening: from here on, what the process writes stays."""
    with self._lock:
      if self._undone:
        raise errors.Interrupted('Another job of this process has failed.')
      self._begun = True

  def ReportVocabulary(self) -> None:
    """Says so if `UnbindVocabulary` has led to another vocabulary."""
    if self._unbound and self._unbound != self._Vocabulary():
      log.info('%s was of a start that left no checkpoint, and is made anew.', self._vocab)

  def Undo(self) -> None:
    """Removes what the process has added, unless it has begun or a trainer may count on it."""
    with self._lock:
      if self._begun:
        return
      self._undone = True
      others = claim.Claims(f'{self._path}/control').values()
      if not all(claim.IsOwn(one) or claim.IsKnownDead(one) for one in others):
        return
      for name in self._New(corpus.FOLDER):
        folder = f'{self._path}/{corpus.FOLDER}/{name}'
        names = files.List(folder)  # One without facts may be another job's build.
        if not names or (corpus.FACTS in names and not corpus.IsCostly(folder)):
          caches.Delete(folder)
      if not self._HasCheckpoints():
        for folder in (tokenizer.FOLDER, 'control'):
          for name in self._New(folder):
            files.Remove(f'{self._path}/{folder}/{name}')
        for name, content in self._unbound.items():
          files.Publish(f'{self._vocab}/{name}', content)
      for folder in [*(f'{self._vocab}/{x}' for x in files.List(self._vocab)), *self._made]:
        with contextlib.suppress(OSError):  # It is not empty, or was never made.
          os.rmdir(folder)

  def _New(self, folder: str) -> set[str]:
    return set(self._List(folder)) - self._before[folder]

  def _List(self, folder: str) -> list[str]:
    return (files.ListDeep if folder == tokenizer.FOLDER else files.List)(f'{self._path}/{folder}')

  def _HasCheckpoints(self) -> bool:
    return bool(checkpoints.Folder(f'{self._path}/train').Steps())

  def _Vocabulary(self) -> dict[str, bytes]:
    names = sorted(files.ListDeep(self._vocab), key=_IsMark)
    return {name: files.ReadBytes(f'{self._vocab}/{name}', 1 << 30) for name in names}


def _IsMark(name: str) -> bool:
  """Whether it is the file that is written last, and marks a vocabulary as whole."""
  return name.rpartition('/')[2] == tokenizer.SETTINGS
