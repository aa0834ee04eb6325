"""Streams the lines of a text file, however it was saved."""

import codecs
from collections.abc import Iterator
import contextlib
import gzip
import itertools
import re
from typing import Any
import zlib

from ciklo.core.base import errors
from ciklo.core.base import files

MAX_LINE_CHARACTERS = 1 << 27
GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
UNREADABLE, _MARK_UNREADABLE = '\udcff', 'ciklo.mark'
codecs.register_error(_MARK_UNREADABLE, lambda error: (UNREADABLE, error.end))
GZIP_MAGIC = b'\x1f\x8b\x08'
_CHUNK_BYTES = 1 << 20
_OFFICE = re.compile(rb'\[Content_Types\]\.xml|_rels/|docProps/|xl/work|mimetypeapplication/vnd')
_OTHER_ARCHIVES = {
  b'PK\x03\x04': 'zip',
  b'\xfd7zXZ': 'xz',
  b'BZh91AY': 'bzip2',
  b'(\xb5/\xfd': 'zstd',
}


@contextlib.contextmanager
def Open(path: str) -> Iterator[Any]:
  """Yields a reader of the bytes of a file or pipe, unzipped if they are gzipped."""
  with files.Open(path) as (start, file):
    for magic, kind in _OTHER_ARCHIVES.items():
      if start.startswith(magic):
        if kind == 'zip' and _OFFICE.search(start):
          raise errors.UserError(
            f'{path} is a spreadsheet or document in a binary format. Save it as CSV or as text, '
            'in UTF-8.'
          )
        raise errors.UserError(f'{path} is a {kind} archive. Unpack it; only gzip is read.')
    yield gzip.GzipFile(fileobj=file, mode='rb') if start.startswith(GZIP_MAGIC) else file


def Read(path: str, keep_marks: bool = False, lenient: bool = False) -> Iterator[str]:
  """Yields each line without its end.

  A line ends at a line feed, with any carriage returns before it. Another carriage return counts
  as a space, unless the file starts with no line feeds at all. Nothing else, U+2028 say, ends one.
  Joined files have byte-order marks at the starts of later lines, which go unless `keep_marks`.
  If `lenient`, NUL stays, and what cannot be decoded becomes `UNREADABLE`. A binary file is
  refused all the same. The lines of a pipe come as they arrive.
  """
  for block in Blocks(path, keep_marks, lenient):
    yield from block


def Blocks(path: str, keep_marks: bool = False, lenient: bool = False) -> Iterator[list[str]]:
  """Is `Read`, for many lines at a time."""
  done, pending, size, end = 0, list[str](), 0, ''
  mark = '' if keep_marks else '\ufeff'

  def Tidy(line: str) -> str:
    return line.removeprefix(mark).rstrip('\r').replace('\r', ' ')

  try:
    for text in _Decoded(path, _MARK_UNREADABLE if lenient else 'strict'):
      end = end or ('\n' if '\n' in text else '\r' if '\r' in text[:-1] else '')
      if '\0' in text and not lenient:
        line = done + text.count(end or '\n', 0, text.index('\0')) + 1
        raise errors.UserError(
          f'{path}:{line}: holds NUL bytes, as a binary file or UTF-16 without a byte-order mark '
          'does. Save it as UTF-8.'
        )
      *whole, rest = text.split(end or '\n')
      if whole:
        whole[0], pending, size = ''.join([*pending, whole[0]]), [], 0
        done += len(whole)
        untidy = any('\r' in x or '\ufeff' in x for x in (text, whole[0]))
        yield list(map(Tidy, whole)) if untidy else whole
      pending.append(rest)
      if (size := size + len(rest)) > MAX_LINE_CHARACTERS:
        raise errors.UserError(
          f'{path}:{done + 1}: the line has more than {MAX_LINE_CHARACTERS:,} characters.'
        )
  except UnicodeDecodeError as error:
    raise errors.UserError(
      f'{path}:{done + 1}: not valid {error.encoding.upper()} text. Save the file as UTF-8.'
    ) from None
  except GZIP_ERRORS as error:
    raise errors.UserError(f'{path}:{done + 1}: the gzip data is damaged ({error}).') from None
  if last := Tidy(''.join(pending)):
    yield [last]


def _Decoded(path: str, on_error: str) -> Iterator[str]:
  """Yields the text in pieces. That before a bad byte comes ahead of the error."""
  with Open(path) as file:
    first = file.read(0 if files.IsStream(path) else _CHUNK_BYTES)
    while len(first) < _CHUNK_BYTES and b'\n' not in first and (more := file.read1(_CHUNK_BYTES)):
      first += more
    files.RefuseBinary(first, path)
    decoder = codecs.getincrementaldecoder(files.EncodingOf(first))(on_error)
    for chunk in itertools.chain([first], iter(lambda: file.read1(_CHUNK_BYTES), b''), [b'']):
      before = decoder.getstate()
      try:
        yield decoder.decode(chunk, final=not chunk)
      except UnicodeDecodeError:
        decoder.setstate(before)
        yield from (decoder.decode(chunk[i : i + 1]) for i in range(len(chunk)))
        raise
