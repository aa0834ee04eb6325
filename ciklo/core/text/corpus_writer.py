"""Writes the arrays of a corpus: one process at a time, each going on where the last stopped."""

from collections.abc import Callable, Iterator, Mapping
import contextlib
import fcntl
import hashlib
import json
import logging
import os
import time
from typing import Any

import numpy as np

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.base import progress

log = logging.getLogger('ciklo')

KEPT, _LOCK = 'unfinished.json', 'lock'
_KEEP_SECONDS, _POLL_SECONDS = 1.0, 0.1
_CHUNK_BYTES = 1 << 24


class Writer:
  """Calling it adds values to the end of the named array.

  Attributes:
    sizes: the bytes of each array so far.
    digests: the hash of each so far.
    state: for a builder's own use. It starts as that of an earlier build's last `Keep`, if any.
  """

  def __init__(self, folder: str, dtypes: Mapping[str, np.dtype]) -> None:
    self._folder, self._dtypes = folder, dtypes
    self._write: dict[str, Callable[[Any], Any]] = {}
    self._next_keep = float('inf')
    self._Reset()

  def __call__(self, name: str, values: Any) -> None:
    data = np.asarray(values, self._dtypes[name]).tobytes()
    self.sizes[name] += len(data)
    self.digests[name].update(data)
    self._write[name](data)

  def Keep(self) -> None:
    """Says that a later build may go on from here, with `state`, which has to be JSON."""
    progress.Beat()
    if time.monotonic() >= self._next_keep:
      kept = {'bytes': self.sizes, 'digests': self._Digests(), 'state': self.state}
      files.Publish(f'{self._folder}/{KEPT}', json.dumps(kept))
      self._next_keep = time.monotonic() + _KEEP_SECONDS

  @contextlib.contextmanager
  def Whole(self) -> Iterator[None]:
    """Writes files that appear when the block ends well. Others may be doing the same."""
    with contextlib.ExitStack() as stack:
      for name in self._dtypes:
        self._write[name] = stack.enter_context(files.Publishing(f'{self._folder}/{name}'))
      yield

  @contextlib.contextmanager
  def InPlace(self) -> Iterator[None]:
    """Writes files that stay if the process ends. It needs the folder's `Lock`."""
    paths, kept = (
      {name: f'{self._folder}/{name}' for name in self._dtypes},
      f'{self._folder}/{KEPT}',
    )
    if not self._Resume(paths):
      self._Reset()
      for path in [kept, *paths.values()]:
        files.Remove(path)
    self._next_keep = time.monotonic() + _KEEP_SECONDS
    try:
      with contextlib.ExitStack() as stack:
        for name, path in paths.items():
          self._write[name] = stack.enter_context(_Appending(path, self.sizes[name]))
        yield
    except BaseException as error:
      if isinstance(error, errors.UserError) or not os.path.exists(kept):  # None would go on.
        for path in [kept, *paths.values()]:
          files.Remove(path)
      raise

  def _Reset(self) -> None:
    self.sizes = dict.fromkeys(self._dtypes, 0)
    self.digests = {name: hashlib.sha256() for name in self._dtypes}
    self.state: dict[str, Any] = {}

  def _Digests(self) -> dict[str, str]:
    return {name: digest.hexdigest() for name, digest in self.digests.items()}

  def _Resume(self, paths: Mapping[str, str]) -> bool:
    """Takes up what was kept, if the files still hold it: they may not after a power cut."""
    if (text := files.ReadIfPresent(f'{self._folder}/{KEPT}')) is None:
      return False
    with contextlib.suppress(ValueError, KeyError, TypeError, OSError):
      kept = json.loads(text)
      for name, path in paths.items():
        with open(path, 'rb') as file:
          while data := file.read(min(kept['bytes'][name] - self.sizes[name], _CHUNK_BYTES)):
            self.sizes[name] += len(data)
            self.digests[name].update(data)
            os.utime(f'{self._folder}/{_LOCK}')  # For those who wait.
            progress.Beat()
      if self._Digests() == kept['digests']:
        self.state = kept['state']
        log.info(
          f'Going on with %s, of which {sum(self.sizes.values()):,} bytes are done.', self._folder
        )
        return True
    log.warning('the unfinished %s is damaged, and is begun anew.', self._folder)
    return False


@contextlib.contextmanager
def _Writing(path: str) -> Iterator[None]:
  try:
    yield
  except OSError as error:
    raise errors.CikloError(f'cannot write {path}: {error.strerror}') from None


@contextlib.contextmanager
def _Appending(path: str, size: int) -> Iterator[Callable[[bytes], None]]:
  def Write(data: bytes) -> None:
    rest = memoryview(data)
    with _Writing(path):
      while rest:
        rest = rest[file.write(rest) :]

  with contextlib.ExitStack() as stack:
    with _Writing(path):
      file = stack.enter_context(open(path, 'ab', buffering=0))
      file.truncate(size)
    yield Write


@contextlib.contextmanager
def Lock(folder: str) -> Iterator[bool]:
  """Waits for any other builder of a folder. Yields False where the file system has no locks."""
  path = f'{folder}/{_LOCK}'
  with _Writing(folder):
    descriptor = _Acquire(folder, path) if files.IsLocal(folder) else None
  try:
    yield descriptor is not None
  finally:
    if descriptor is not None:
      files.Remove(path)
      fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked process may have the descriptor too.
      os.close(descriptor)


def _Acquire(folder: str, path: str) -> int | None:
  seen = None
  while True:
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
      fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
      if os.path.samestat(os.fstat(descriptor), os.stat(path)):  # Or its holder has removed it.
        return descriptor
    except (BlockingIOError, FileNotFoundError):
      pass
    except OSError:
      os.close(descriptor)
      files.Remove(path)
      return None
    os.close(descriptor)
    with contextlib.suppress(FileNotFoundError):
      now = [entry.stat().st_mtime_ns for entry in os.scandir(folder)]
      if seen is None:
        log.info('Waiting for another job, which is preparing %s.', folder)
      if now != seen:
        progress.Beat()
      seen = now
    time.sleep(_POLL_SECONDS)
