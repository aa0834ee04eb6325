"""Tells whether a sound file is whole. The decoders read most that are not without a word."""

import os
import re
from typing import NamedTuple

import tensorflow as tf

from ciklo.core.base import files

# The decoder's log has these where a header promises more bytes of sound than there are.
_SHORT = re.compile(r'^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)', re.M)
# A program that writes to a pipe cannot go back to its header, and leaves a size near these in it.
_UNKNOWN_SIZES, _NEAR = (0x7F000000, 1 << 31, 1 << 32), 1 << 13
_OGG_HEADER, _LONGEST_OGG_PAGE, _OGG_LAST_PAGE = 27, 65_307, 4
_HEAD_BYTES = 4096


class Ending(NamedTuple):
  """What is known of a file before it is decoded. The texts follow its name in a sentence."""

  problem: str = ''
  doubt: str = ''
  counted: bool = True  # Whether the decoder's number of samples is exact, and no estimate.


def Of(path: str, kind: str, report: str) -> Ending:
  """Takes the decoder's name for a file's format, and its log of the header."""
  if kind == 'OGG':
    return _Ogg(path)
  if kind == 'MP3':
    return _Mp3(path)
  if kind == 'FLAC':  # The last 36 bits of these hold the number of samples, or 0.
    count = int.from_bytes(_Bytes(path, TagBytes(path) + 21, 5), 'big') % (1 << 36)
    return Ending(counted=count > 0)
  sizes = _Sphere(path) if kind == 'NIST' else _SHORT.findall(report)
  for stated, found in (map(int, pair) for pair in sizes):
    if stated > found + 1 and all(abs(stated - x) > _NEAR for x in _UNKNOWN_SIZES):
      return Ending(f'is cut off: it has {found:,} of the {stated:,} bytes that its header states')
  return Ending()


def TagBytes(path: str) -> int:
  """Returns the size of the ID3 tags with which a file starts."""
  start = 0
  while (head := _Bytes(path, start, 10)).startswith(b'ID3'):
    start += 10 + sum(byte << 7 * i for i, byte in enumerate(reversed(head[6:])))
  return start


def _Ogg(path: str) -> Ending:
  tail = _Bytes(path, max(files.Stamp(path)[0] - 2 * _LONGEST_OGG_PAGE, 0), 2 * _LONGEST_OGG_PAGE)
  for at in reversed([found.start() for found in re.finditer(b'OggS\0', tail)]):
    header = tail[at : at + _OGG_HEADER]
    body = at + _OGG_HEADER + header[-1]
    end = body + sum(tail[at + _OGG_HEADER : body])
    if end > len(tail):
      continue
    if header[14:18] != _Bytes(path, 14, 4):
      return Ending('holds several streams, as joined files do. Convert it to one')
    if header[5] & _OGG_LAST_PAGE:
      return Ending()
    if end == len(tail):
      return Ending(doubt='may be cut off: it lacks the mark of its end, which some recorders omit')
    break
  return Ending('is cut off: it ends within a page')


def _Mp3(path: str) -> Ending:
  """The first frame may say how many there are, and then how many bytes."""
  start, size = TagBytes(path), files.Stamp(path)[0]
  if not (found := re.search(rb'(?s)(?:Xing|Info)\0\0\0(.)....(....)', _Bytes(path, start, 64))):
    return Ending(counted=False)
  flags, stated = found[1][0], int.from_bytes(found[2], 'big')
  is_longer = flags & 3 == 3 and stated and size - start > stated + _HEAD_BYTES
  if is_longer and b'APETAGEX' not in _Bytes(path, size - _HEAD_BYTES, _HEAD_BYTES):
    return Ending('holds more than its header states, as joined files do. Convert it anew')
  return Ending(counted=bool(flags & 1))


def _Sphere(path: str) -> list[tuple[int, int]]:
  """Returns the bytes of sound that a NIST header states and those that follow, if it does."""
  head = _Bytes(path, 0, _HEAD_BYTES)
  fields = rb'NIST_1A\n', b'sample_count -i', b'channel_count -i', rb'sample_n_bytes -\w+'
  found = [int(x[1]) for field in fields if (x := re.search(field + rb' +(\d+)', head))]
  if len(found) < len(fields):
    return []
  return [(found[1] * found[2] * found[3], files.Stamp(path)[0] - found[0])]


def _Bytes(path: str, start: int, count: int) -> bytes:
  with open(path, 'rb') if os.path.exists(path) else tf.io.gfile.GFile(path, 'rb') as file:
    file.seek(start)
    return file.read(count)
