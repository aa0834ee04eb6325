"""Finds the files that a pattern names, and tells their format."""

import collections
from collections.abc import Iterator
import fnmatch
import functools
import itertools
import logging
import os
import re

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.text import arrow
from ciklo.core.text import saved

log = logging.getLogger('ciklo')

FORMATS = ('text', 'tsv', 'csv', 'jsonl', 'tfrecord', *arrow.FORMATS)
_SUFFIXES = {**{name: name for name in FORMATS}, 'ndjson': 'jsonl', 'tfrecords': 'tfrecord'}


def Match(pattern: str, folder: str, split: str = 'train') -> tuple[str, list[str]]:
  """Returns the format and the paths of `[format:]glob[,glob...]`, relative to `folder`.

  Without a prefix, the suffix tells the format, and is otherwise taken for text. `name@3` stands
  for three shards, and a glob that matches nothing is also tried with `.gz`. Hidden files need
  a glob that starts with a dot. Pipes are refused, since data files are read more than once.
  A folder stands for its Parquet or Arrow files, of `split` if it has several. So does a name that
  is missing, for those that `saved.Find` has in its place.
  """
  prefix = re.match(rf'({"|".join(FORMATS)}):', pattern)
  whole = pattern[prefix.end() if prefix else 0 :]
  wanted = split if not prefix or prefix[1] in arrow.FORMATS else ''
  paths = [x for glob in _Globs(whole, folder) for x in _Paths(glob.strip(), folder, wanted)]
  if prefix:
    return prefix[1], paths
  found = {_Format(path): path for path in paths}
  if len(found) > 1:
    raise errors.UserError(f'{pattern} matches files of several formats: {list(found.values())}.')
  return next(iter(found)), paths


def ShardedFilePatternToGlob(file_pattern: str) -> str:
  """Turns `name@3` or `name@*` into a glob for `name-00000-of-00003` and its like."""
  stem, _, count = file_pattern.rpartition('@')
  if not stem or not re.fullmatch(r'[0-9]{1,5}|\*', count):
    return file_pattern
  return f'{stem}-?????-of-{count if count == "*" else count.zfill(5)}'


def _Format(path: str) -> str:
  match = re.search(r'\.(\w+)(-\d+-of-\d+)?(\.gz)?$', path.lower().removesuffix('.gz'))
  return _SUFFIXES.get(match[1] if match else '', 'text')


def _Globs(pattern: str, folder: str) -> Iterator[str]:
  """Splits at the commas that are not within the name of a file or folder that exists."""
  first, *others = pattern.split(',')
  for i, piece in enumerate(others):
    ends = itertools.accumulate(','.join(others[i:]).partition('/')[0].split(','), '{},{}'.format)
    if any(_Exists(''.join(_Place(f'{first},{end}'.strip(), folder))) for end in ends):
      first += f',{piece}'
    else:
      yield first
      first = piece
  yield first


def _Place(glob: str, folder: str) -> tuple[str, str]:
  """Returns where to look, which is empty or ends in a slash, and what for."""
  glob = os.path.expanduser(glob)
  inside = bool(folder) and not (os.path.isabs(glob) or '://' in glob)
  return os.path.expanduser(folder).rstrip('/') + '/' if inside else '', glob


def _Paths(given: str, folder: str, split: str) -> list[str]:
  """Without a `split`, only the files that are named will do."""
  start, glob = _Place(ShardedFilePatternToGlob(given), folder)
  for name in (glob, f'{glob}.gz'):
    if paths := [path for path in _Expand(start, name) if not files.IsFolder(path)]:
      _RefuseMissingShards(given, paths)
      return list(map(_Checked, paths))
  if not folder and not os.path.isabs(glob) and '://' not in glob:
    raise errors.UserError(f'--data_dir is needed: the folder with {glob}.')
  parent, name = os.path.split(start + glob)
  if split and files.IsFolder(start + glob):
    inner = os.path.join(start + glob, '')
    if paths := saved.Find(inner, split) or saved.Find(inner, ''):
      return list(map(_Checked, paths))
    raise errors.UserError(
      f"{start}{glob} is a folder without Parquet or Arrow files of the split '{split}'. Name its "
      'files, as with a glob.'
    )
  stem = os.path.splitext(name)[0]
  if split and stem and (paths := saved.Find(os.path.join(parent, ''), stem)):
    _Announce(start + glob, paths[0], len(paths))
    return list(map(_Checked, paths))
  names = files.Names(parent)
  hint = errors.Suggest(name, names) if names else f' {parent} is no folder with files in it.'
  raise errors.UserError(f'there is no file {start}{glob}.{hint}')


@functools.cache  # Several inputs look for the same files.
def _Announce(missing: str, first: str, count: int) -> None:
  log.info('In place of %s: %s%s.', missing, first, f' and {count - 1:,} more' * (count > 1))


def _RefuseMissingShards(given: str, paths: list[str]) -> None:
  if ShardedFilePatternToGlob(given) == given:
    return
  shards = [re.fullmatch(r'(.*)-([0-9]{5})-of-([0-9]{5})(.*)', path) for path in paths]
  found = collections.defaultdict[tuple[str, ...], set[int]](set)
  for shard in filter(None, shards):
    found[shard.group(1, 3, 4)].add(int(shard[2]))
  for (stem, count, suffix), numbers in found.items():
    if len(numbers) < int(count):
      raise errors.UserError(
        f'{given} has {len(numbers):,} of its {int(count):,} shards: there is no '
        f'{stem}-{min(set(range(int(count))) - numbers):05}-of-{count}{suffix}. To read only some, '
        'name them with a glob.'
      )


def _Expand(start: str, glob: str) -> list[str]:
  """Returns the sorted matches of `glob` after `start`, which is taken as it is."""
  if _Exists(start + glob):
    return [start + glob]
  part, slash, rest = glob.partition('/')
  if not re.search(r'[*?[\\]', part) or _Exists(start + part):
    names = [part]
  else:
    # As in a shell, a backslash escapes, and only a dot matches the dot of a hidden file.
    wanted = re.sub(r'\\(.)|\[\^', lambda x: f'[{x[1]}]' if x[1] else '[!', part)
    names = fnmatch.filter(files.Names(start or '.'), wanted)
    names = [name for name in names if part[0] == '.' or not files.IsHidden(name)]
    if not slash:
      return [start + name for name in names]
  return sorted(path for name in names if slash for path in _Expand(f'{start}{name}/', rest))


def _Exists(path: str) -> bool:
  if files.IsLocal(path):
    return os.path.lexists(path)
  try:
    return tf.io.gfile.exists(path)
  except tf.errors.OpError as error:
    raise errors.UserError(f'cannot look for {path}: {error.message}') from None


def _Checked(path: str) -> str:
  if files.Printable(path) != path:
    raise errors.UserError(f'the name {files.Printable(path)} is not UTF-8. Rename the file.')
  files.Stamp(path)  # Refuses pipes and broken links.
  return path
