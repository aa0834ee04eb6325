"""Reads users' files and publishes Ciklo's own, on any file system that `tf.io.gfile` reaches."""

import codecs
from collections.abc import Callable, Iterable, Iterator
import contextlib
import os
import re
import uuid

import tensorflow as tf

from ciklo.core import errors

TEMPORARY_MARK = '.tmp-'

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
  (codecs.BOM_UTF32_LE, 'utf-32'),
  (codecs.BOM_UTF32_BE, 'utf-32'),
  (codecs.BOM_UTF16_LE, 'utf-16'),
  (codecs.BOM_UTF16_BE, 'utf-16'),
)


def ReadBytes(path: str, max_bytes: int) -> bytes:
  """Returns the content of a file that the user named."""
  try:
    if tf.io.gfile.isdir(path):
      raise errors.UserError(f'{path} is a folder; a file is needed.')
    with tf.io.gfile.GFile(path, 'rb') as file:
      if file.size() > max_bytes:
        raise errors.UserError(f'{path} has {file.size():,} bytes; the limit is {max_bytes:,}.')
      return file.read()
  except tf.errors.NotFoundError:
    raise errors.UserError(f'{path} does not exist.') from None
  except tf.errors.OpError as error:
    raise errors.UserError(f'cannot read {path}: {error.message}') from None


def EncodingOf(start: bytes) -> str:
  """Returns the codec for a file that starts so: UTF-8, unless a byte-order mark names another."""
  return next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), 'utf-8-sig')


def ReadText(path: str, max_bytes: int) -> str:
  """Returns a UTF-8, UTF-16 or UTF-32 file as text whose lines end in a line feed."""
  return DecodeText(ReadBytes(path, max_bytes), path)


def DecodeText(data: bytes, path: str) -> str:
  """Is `ReadText` for the content of a file."""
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
  """Yields a `write` function. Readers see the file's earlier content until the block ends well."""
  temporary = f'{path}{TEMPORARY_MARK}{uuid.uuid4().hex[:8]}'
  file = tf.io.gfile.GFile(temporary, 'wb')

  def Do(action: Callable[..., object], *args: object) -> None:
    try:
      action(*args)
    except tf.errors.OpError as error:
      raise errors.CikloError(f'cannot write {path}: {error.message.rpartition("; ")[2]}') from None

  try:
    Do(tf.io.gfile.makedirs, path.rpartition('/')[0] or '.')
    Do(file.write, b'')
    yield lambda content: Do(file.write, content)
    Do(file.close)
    Do(_Rename, temporary, path)
  except BaseException:
    with contextlib.suppress(tf.errors.OpError):
      Remove(temporary)
    raise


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
  except (tf.errors.NotFoundError, tf.errors.FailedPreconditionError):
    return []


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
