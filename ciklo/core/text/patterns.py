"""Finds the files that a pattern names, and tells their format."""

import os
import re

import tensorflow as tf

from ciklo.core import errors
from ciklo.core import files

FORMATS = ('text', 'tsv', 'csv', 'jsonl', 'tfrecord')
_SUFFIXES = {**{name: name for name in FORMATS}, 'ndjson': 'jsonl', 'tfrecords': 'tfrecord'}


def Match(pattern: str, folder: str) -> tuple[str, list[str]]:
  """Returns the format and the paths of `[format:]glob[,glob...]`, relative to `folder`.

  Without a prefix, the suffix tells the format, and is otherwise taken for text. `name@3` stands
  for three shards, and a glob that matches nothing is also tried with `.gz`.
  """
  prefix = re.match(rf'({"|".join(FORMATS)}):', pattern)
  globs = pattern[prefix.end() if prefix else 0 :].split(',')
  paths = [path for glob in globs for path in _Paths(glob.strip(), folder)]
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


def _Paths(glob: str, folder: str) -> list[str]:
  glob = os.path.expanduser(ShardedFilePatternToGlob(glob))
  inside = bool(folder) and not (os.path.isabs(glob) or '://' in glob)
  start = os.path.expanduser(folder).rstrip('/') + '/' if inside else ''
  try:
    for name in (glob, f'{glob}.gz'):
      if tf.io.gfile.exists(start + name):
        paths = [start + name]
      else:
        paths = sorted(tf.io.gfile.glob(re.sub(r'([*?[\\])', r'\\\1', start) + name))
      if paths := [path for path in paths if not tf.io.gfile.isdir(path)]:
        return paths
  except tf.errors.NotFoundError:
    pass
  except tf.errors.OpError as error:
    raise errors.UserError(f'cannot look for {start}{glob}: {error.message}') from None
  if not folder and not os.path.isabs(glob) and '://' not in glob:
    raise errors.UserError(f'--data_dir is needed: the folder with {glob}.')
  parent, name = os.path.split(start + glob)
  names = files.List(parent)
  hint = errors.Suggest(name, names) if names else f' {parent} is no folder with files in it.'
  raise errors.UserError(f'there is no file {start}{glob}.{hint}')
