"""Prepared data on disk, of which any part can be read without holding the rest."""

from collections.abc import Callable, Mapping
import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import threading
from typing import Any
import weakref

import numpy as np
import tensorflow as tf

from ciklo.core.base import files
from ciklo.core.data import fingerprint
from ciklo.core.text import corpus_writer

FOLDER, FACTS = 'corpus', 'facts.json'
# Adds values to the end of the named array.
Append = Callable[[str, Any], None]
Writer = corpus_writer.Writer
_COSTLY_BYTES = 10 << 20


class Corpus:
  """Flat arrays in a folder, one file each, and `facts.json`, which is written last.

  Attributes:
    folder: where it is.
    facts: what the builder returned.
    fingerprint: of the arrays' content.
  """

  def __init__(
    self, folder: str, dtypes: Mapping[str, Any], build: Callable[[Writer], dict[str, Any]]
  ) -> None:
    """Opens `folder` after building what it lacks. '' stands for a temporary one."""
    self._dtypes = {name: np.dtype(dtype).newbyteorder('<') for name, dtype in dtypes.items()}
    self._lock = threading.Lock()
    cleanup = contextlib.ExitStack()
    weakref.finalize(self, cleanup.close)
    folder = folder or cleanup.enter_context(tempfile.TemporaryDirectory())
    self.folder, self.facts = folder, self._Stored(folder) or self._Build(folder, build)
    self.fingerprint: int = self.facts['fingerprint']
    self._files = {name: cleanup.enter_context(_Local(f'{folder}/{name}')) for name in dtypes}

  def Length(self, name: str) -> int:
    """Returns the number of values in an array."""
    return self.facts['bytes'][name] // self._dtypes[name].itemsize

  def Read(self, name: str, start: int, stop: int) -> np.ndarray:
    """Returns a slice of an array."""
    dtype, file = self._dtypes[name], self._files[name]
    with self._lock:
      file.seek(int(start) * dtype.itemsize)
      return np.frombuffer(file.read(int(stop - start) * dtype.itemsize), dtype)

  def _Stored(self, folder: str) -> dict[str, Any] | None:
    try:
      facts = json.loads(files.ReadIfPresent(f'{folder}/{FACTS}') or '')
      sizes = {name: tf.io.gfile.stat(f'{folder}/{name}').length for name in self._dtypes}
      return facts if facts['bytes'] == sizes and 'fingerprint' in facts else None
    except (ValueError, KeyError, TypeError, tf.errors.NotFoundError):
      return None

  def _Build(self, folder: str, build: Callable[[Writer], dict[str, Any]]) -> dict[str, Any]:
    with corpus_writer.Lock(folder) as alone:
      if facts := self._Stored(folder):  # The job that held the lock has built it.
        return facts
      writer = Writer(folder, self._dtypes)
      if alone:
        files.Remove(f'{folder}/{FACTS}')
      with writer.InPlace() if alone else writer.Whole():
        facts = build(writer) | {'bytes': writer.sizes}
      filled = sorted(name for name, size in writer.sizes.items() if size)
      facts['fingerprint'] = fingerprint.Of(*(writer.digests[name].digest() for name in filled))
      files.Publish(f'{folder}/{FACTS}', json.dumps(facts) + '\n')
      files.Remove(f'{folder}/{corpus_writer.KEPT}')
      files.ClearTemporaries(folder, superseded_only=not alone)
    return facts


def FolderFor(logdir: str, about: bytes) -> str:
  """Returns the folder of the corpus that depends on `about` alone, or '' without a `logdir`."""
  return logdir and f'{logdir}/{FOLDER}/{NameFor(about)}'


def NameFor(about: bytes) -> str:
  """Returns the name of that folder."""
  return hashlib.blake2b(about, digest_size=8).hexdigest()


def IsCostly(folder: str) -> bool:
  """Whether a folder holds too much work to be undone with a start that has failed."""
  with contextlib.suppress(ValueError, KeyError):
    sizes = json.loads(files.ReadIfPresent(f'{folder}/{FACTS}') or '')['bytes']
    return sum(sizes.values()) >= _COSTLY_BYTES
  return False


def IsObsolete(folder: str) -> bool:
  """Whether a folder holds a whole corpus in a form that is no longer read."""
  facts = files.ReadIfPresent(f'{folder}/{FACTS}')
  return facts is not None and '"fingerprint"' not in facts


def IdType(count: int) -> np.dtype:
  """Returns the smallest type for the numbers below `count`."""
  return np.min_scalar_type(count - 1)


def _Local(path: str) -> Any:
  """Opens a file. One in an object store, where seeking is slow, is copied to this machine."""
  if os.path.exists(path):
    return open(path, 'rb', buffering=0)
  copy = tempfile.TemporaryFile()  # noqa: SIM115  The caller closes it.
  with tf.io.gfile.GFile(path, 'rb') as file:
    shutil.copyfileobj(file, copy)
  return copy
