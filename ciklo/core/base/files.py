"""Reads users' files and publishes Ciklo's own, on any file system that `tf.io.gfile` reaches."""

import codecs
from collections.abc import Callable, Iterable, Iterator
import contextlib
import io
import mimetypes
import os
import re
import shutil
from typing import Any
import uuid

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import progress

TEMPORARY_MARK = '.tmp-'

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
  (codecs.BOM_UTF32_LE, 'utf-32'),
  (codecs.BOM_UTF32_BE, 'utf-32'),
  (codecs.BOM_UTF16_LE, 'utf-16'),
  (codecs.BOM_UTF16_BE, 'utf-16'),
)
_CHUNK_BYTES = 1 << 24
_CONTROL = re.compile(r'[\0-\x08\x0e-\x1a\x1c-\x1f]')
_MOST_LINKS = 40


class _Reader(io.RawIOBase):
  """Gives `start` and then the rest of a file, and names the file if reading fails."""

  def __init__(self, path: str, read: Callable[[int], bytes], start: bytes = b'') -> None:
    self._path, self._read, self._start = path, read, start
    self._position = 0

  def readable(self) -> bool:
    return True

  def readinto(self, buffer: Any) -> int:
    with _Reading(self._path):
      data = self._start or self._read(min(len(buffer), _CHUNK_BYTES))
    data, self._start = data[: len(buffer)], data[len(buffer) :]
    buffer[: len(data)] = data
    self._position += len(data)
    progress.Reached(self._path, position=self._position)
    return len(data)


@contextlib.contextmanager
def _Reading(path: str) -> Iterator[None]:
  try:
    yield
  except (FileNotFoundError, tf.errors.NotFoundError):
    if os.path.islink(path):
      raise errors.UserError(
        f'{path} is a link to {os.readlink(path)}, which does not exist.'
      ) from None
    raise errors.UserError(f'{path} does not exist.') from None
  except (OSError, tf.errors.OpError) as error:
    raise errors.UserError(f'cannot read {path}: {_Cause(error)}') from None


def _Cause(error: Exception) -> str:
  return str(getattr(error, 'strerror', None) or getattr(error, 'message', error))


def IsLocal(path: str) -> bool:
  """Whether the operating system opens a path itself, unlike one such as `gs://bucket/name`."""
  return '://' not in path


def IsFolder(path: str) -> bool:
  """Whether a path, whose name need not be UTF-8, leads to a folder."""
  return os.path.isdir(path) if IsLocal(path) else tf.io.gfile.isdir(path)


def IsStream(path: str) -> bool:
  """Whether a path leads to a pipe or a device, whose content passes only once."""
  return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def Stamp(path: str) -> tuple[int, int]:
  """Returns the size of a file that can be read again, and its time of change in nanoseconds."""
  if IsStream(path):
    raise errors.UserError(
      f'{path} is a pipe or a device, and this input is read more than once. Save it to a file.'
    )
  with _Reading(path):
    if IsLocal(path):  # `gfile` would round the time to seconds, and miss a quick edit.
      return (found := os.stat(path)).st_size, found.st_mtime_ns
    return (remote := tf.io.gfile.stat(path)).length, remote.mtime_nsec


@contextlib.contextmanager
def Open(path: str) -> Iterator[tuple[bytes, io.BufferedReader]]:
  """Yields the first bytes of a file or pipe that the user named, and a reader of all of them.

  The first bytes are at least eight, unless a line or the file ends sooner.
  """
  with contextlib.ExitStack() as stack:
    with _Reading(path):
      if IsFolder(path):
        raise errors.UserError(f'{path} is a folder; a file is needed.')
      if IsLocal(path):
        read = stack.enter_context(open(path, 'rb', buffering=0)).read
      else:
        read = stack.enter_context(tf.io.gfile.GFile(path, 'rb')).read
      start = b''
      while len(start) < 8 and b'\n' not in start and (more := read(io.DEFAULT_BUFFER_SIZE)):
        start += more
    yield start, io.BufferedReader(_Reader(path, read, start))


def ReadBytes(path: str, max_bytes: int) -> bytes:
  """Returns the content of a file or pipe that the user named."""
  with Open(path) as (_, file):
    size = 0 if IsStream(path) else Stamp(path)[0]
    if size > max_bytes:
      raise errors.UserError(f'{path} has {size:,} bytes; the limit is {max_bytes:,}.')
    parts, left = [file.read(size)], max_bytes - size
    while left >= 0 and file.peek(1):
      parts.append(file.read(min(left + 1, _CHUNK_BYTES)))
      left -= len(parts[-1])
  if left < 0:
    raise errors.UserError(f'{path} has more than the limit of {max_bytes:,} bytes.')
  return b''.join(parts)


def EncodingOf(start: bytes) -> str:
  """Returns the codec for a file that starts so: UTF-8, unless a byte-order mark names another."""
  return next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), 'utf-8-sig')


def RefuseBinary(start: bytes, path: str) -> None:
  """Raises UserError if a file that starts so is no text at all, as against a flawed one."""
  text = start[:4096].decode(EncodingOf(start), 'replace')
  controls = len(_CONTROL.findall(text))
  dense = controls >= max(8, len(text) / 50) and ('\0' in text or '\ufffd' in text[:-1])
  if dense or re.match(r'%PDF-\d', text):
    kind = 'application/pdf' if text.startswith('%PDF') else mimetypes.guess_type(path)[0]
    known = kind and not kind.startswith('text/') and 'json' not in kind
    what = f'({kind})' if known else 'or UTF-16 without a byte-order mark'
    raise errors.UserError(f'{path} is a binary file {what}, and UTF-8 text is needed.')


def ReadText(path: str, max_bytes: int) -> str:
  """Returns a UTF-8, UTF-16 or UTF-32 file as text whose lines end in a line feed."""
  return DecodeText(ReadBytes(path, max_bytes), path)


def DecodeText(data: bytes, path: str) -> str:
  """Is `ReadText` for the content of a file."""
  RefuseBinary(data, path)
  try:
    text = data.decode(EncodingOf(data))
  except UnicodeDecodeError as error:
    line = data.count(b'\n', 0, error.start) + 1
    raise errors.UserError(f'{path}:{line}: not valid text. Save the file as UTF-8.') from None
  if '\0' in text:
    raise errors.UserError(
      f'{path} holds NUL bytes, as UTF-16 without a byte-order mark does. Save it as UTF-8.'
    )
  return text.replace('\r\n', '\n').replace('\r', '\n')


@contextlib.contextmanager
def Publishing(path: str) -> Iterator[Callable[[str | bytes], None]]:
  """Yields a `write` function. Readers see the file's earlier content until the block ends well.

  A link stays, and its target is replaced. A pipe, a device or an open descriptor such as
  /dev/stdout gets each write at once.
  """

  def Do(action: Callable[..., Any], *args: object) -> Any:
    try:
      return action(*args)
    except BrokenPipeError:
      raise
    except (OSError, tf.errors.OpError) as error:
      raise errors.CikloError(f'cannot write {path}: {_Cause(error).rpartition("; ")[2]}') from None

  if os.path.isdir(path):
    raise errors.UserError(f'cannot write {path}: it is a folder.')
  target = _Target(path)
  if isinstance(target, int) or IsStream(target):
    descriptor = Do(os.dup, target) if isinstance(target, int) else Do(os.open, target, os.O_WRONLY)
    try:
      yield lambda content: Do(_WriteAll, descriptor, tf.compat.as_bytes(content))
    finally:
      os.close(descriptor)
    return
  temporary = f'{target}{TEMPORARY_MARK}{uuid.uuid4().hex[:8]}'
  file = tf.io.gfile.GFile(temporary, 'wb')
  try:
    Do(tf.io.gfile.makedirs, target.rpartition('/')[0] or '.')
    Do(file.write, b'')
    with contextlib.suppress(OSError):  # There may be no earlier file, or no such thing as a mode.
      shutil.copymode(target, temporary)
    yield lambda content: Do(file.write, content)
    Do(file.close)
    Do(_Rename, temporary, target)
  except BaseException:
    with contextlib.suppress(tf.errors.OpError):
      Remove(temporary)
    raise


def _Target(path: str) -> str | int:
  """Follows links to a path that is none, or to a descriptor of this process."""
  target = path
  for _ in range(_MOST_LINKS):
    folder, name = os.path.split(target)
    if name.isdecimal() and IsAmong(folder, ['/dev/fd']):
      return int(name)
    if not os.path.islink(target):
      return target
    target = os.path.join(os.path.realpath(folder), os.readlink(target))
  raise errors.UserError(f'cannot write {path}: its links go round in a circle.')


def _WriteAll(descriptor: int, data: bytes) -> None:
  rest = memoryview(data)
  while rest:
    rest = rest[os.write(descriptor, rest) :]


def _Rename(temporary: str, path: str) -> None:
  try:
    tf.io.gfile.rename(temporary, path, overwrite=True)
  except tf.errors.NotFoundError:
    # Another job has published the same file, and cleared this copy away.
    if not tf.io.gfile.exists(path):
      raise


def Publish(path: str, content: str | bytes) -> None:
  """Writes a file so that readers see either its earlier content or all of the new."""
  with Publishing(path) as write:
    write(content)


def ClearTemporaries(folder: str, superseded_only: bool = False) -> None:
  """Deletes the files of `Publishing` blocks that never ended.

  Where another job may be writing, `superseded_only` spares those whose file does not exist yet.
  """
  names = set(List(folder))
  for name in names:
    match = re.fullmatch(rf'(.*){re.escape(TEMPORARY_MARK)}[0-9a-f]{{8}}', name)
    if match and (match[1] in names or not superseded_only):
      Remove(f'{folder}/{name}')


def ReadIfPresent(path: str) -> str | None:
  """Returns a published text file, or None if there is none."""
  try:
    with tf.io.gfile.GFile(path, 'rb') as file:
      return file.read().decode('utf-8', 'replace')
  except (tf.errors.NotFoundError, tf.errors.FailedPreconditionError):
    return None


def List(folder: str) -> list[str]:
  """Returns the sorted names in `folder`, which need not exist."""
  try:
    return sorted(name.rstrip('/') for name in tf.io.gfile.listdir(folder))
  except UnicodeError:  # TensorFlow takes every name for UTF-8.
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []
  except (tf.errors.NotFoundError, tf.errors.FailedPreconditionError):
    return []


def ListDeep(folder: str) -> list[str]:
  """Is `List` for files, with the relative paths of those in the folders below."""
  found = []
  for name in List(folder):
    inner = tf.io.gfile.isdir(f'{folder}/{name}')
    found += [f'{name}/{x}' for x in ListDeep(f'{folder}/{name}')] if inner else [name]
  return found


def Names(folder: str) -> list[str]:
  """Is `List` for a folder of the user's, which may be closed to them."""
  with _Reading(folder):
    return List(folder)


def IsHidden(name: str) -> bool:
  """Whether a file or folder of this name is the system's, and no part of the user's data."""
  return name.startswith('.') or name in ('__MACOSX', 'lost+found')


def Printable(name: str) -> str:
  """Returns a file's name with escapes in place of bytes that are not UTF-8."""
  return name.encode(errors='surrogateescape').decode(errors='backslashreplace')


def IsAmong(path: str, others: Iterable[str]) -> bool:
  """Whether a path names the same file as another."""
  return os.path.realpath(path) in map(os.path.realpath, others)


def Remove(path: str) -> None:
  """Deletes a file if it is there."""
  try:
    tf.io.gfile.remove(path)
  except tf.errors.OpError:
    if tf.io.gfile.exists(path):
      raise
