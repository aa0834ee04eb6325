"""Finds the Parquet and Arrow files of a split, in the layouts of `datasets` and of the hub."""

import collections
import json
import re

from ciklo.core.base import errors
from ciklo.core.base import files

_STATE, _MAX_STATE_BYTES = 'state.json', 16 << 20
_TABLE = re.compile(r'\.(parquet|arrow)$', re.IGNORECASE)
_SHARD = re.compile(r'(.*)-([0-9]{5})-of-([0-9]{5})\b.*')
# What else may stand for a name. '' is the folder itself, if it has no splits.
_OTHER_NAMES = {
  'dev': ['validation', 'valid', 'val'],
  'train': [''],
  'input': ['train', ''],
  '*': ['train', ''],
}
_OF_A_SPLIT = re.compile(r'(train|dev|val|valid|validation|test|prompts)(\b|_)')


def Find(folder: str, name: str) -> list[str]:
  """Returns the files of a split or other name, if any. `folder` is empty or ends in a slash."""
  for own in [name, *_OTHER_NAMES.get(name, [])]:
    for place in (folder, f'{folder}data/'):
      if found := _Named(place, own):
        return found
  return []


def _Named(folder: str, name: str) -> list[str]:
  if not name:
    found = _Within(folder)
    return [] if any(_OF_A_SPLIT.match(x.removeprefix(folder)) for x in found) else found
  own = re.compile(rf'{re.escape(name)}(-[0-9].*)?')
  names = [x for x in _Tables(folder) if own.fullmatch(_TABLE.sub('', x))]
  return _Whole(folder, names) or _Within(f'{folder}{name}/')


def _Names(folder: str) -> list[str]:
  return files.Names(folder or '.') if files.IsFolder(folder or '.') else []


def _Tables(folder: str) -> list[str]:
  return [x for x in _Names(folder) if _TABLE.search(x) and not files.IsHidden(x)]


def _Within(folder: str) -> list[str]:
  """A saved data set lists its files, beside which `datasets` keeps caches in the same format."""
  if not (tables := _Tables(folder)) or _STATE not in _Names(folder):
    return _Whole(folder, tables)
  path = folder + _STATE
  text = files.ReadText(path, _MAX_STATE_BYTES)
  try:
    names = [entry['filename'] for entry in json.loads(text)['_data_files']]
  except (ValueError, KeyError, TypeError, RecursionError):
    raise errors.UserError(f'{path} does not list files as `save_to_disk` does.') from None
  if missing := [name for name in names if name not in tables]:
    raise errors.UserError(f'{path} lists {errors.Excerpt(str(missing[0]))}, which is not there.')
  return [folder + name for name in names]


def _Whole(folder: str, names: list[str]) -> list[str]:
  """Returns the paths, unless a shard is missing."""
  found = collections.defaultdict[tuple[str, ...], set[int]](set)
  for shard in filter(None, map(_SHARD.fullmatch, names)):
    found[shard.group(1, 3)].add(int(shard[2]))
  for (stem, count), numbers in found.items():
    if len(numbers) < int(count):
      raise errors.UserError(
        f'the shard {folder}{stem}-{min(set(range(int(count))) - numbers):05}-of-{count} is '
        'missing. To read only some, name them with a glob in input.file_pattern.'
      )
  return [folder + name for name in names]
