"""Finds the examples in the files, folders and pipes that `ciklo predict` is given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
import contextlib
import functools
import io
import itertools
import json
import logging
import mimetypes
import os
import re
import shutil
import stat
import sys
import tempfile
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.data import archives
from ciklo.core.data import pictures
from ciklo.core.text import lines
from ciklo.core.text import records
from ciklo.core.text import served
from ciklo.executors.export import examples

log = logging.getLogger('ciklo')

Specs = Mapping[str, tf.TensorSpec]
Read = Callable[[], dict[str, Any]]
STANDARD_INPUT = '-'
_MAX_LINE_CHARACTERS = 1 << 24


class Item(NamedTuple):
  """One example: where it is, and a function that gives a value for each input."""

  place: dict[str, Any]
  read: Read


def CheckExists(path: str) -> None:
  """Raises UserError if there is nothing at a path."""
  exists = os.path.exists if files.IsLocal(path) else tf.io.gfile.exists
  if path != STANDARD_INPUT and not exists(path):
    raise errors.UserError(f'{files.Printable(path)} does not exist.')


def Items(specs: Specs, path: str, kind: str | None, column: str = '') -> Iterator[Item]:
  """Yields the examples of a path, for a model with those inputs. `kind` overrides the suffix."""
  if path != STANDARD_INPUT and files.IsFolder(path):
    if kind not in (None, 'image'):
      raise errors.UserError(f'{path} is a folder, which is read for images. Name its files.')
    for name in _Images(path):
      yield from Items(specs, f'{path.rstrip("/")}/{name}', 'image', column)
    return
  place, kind = {'file': files.Printable(path)}, kind or _Kind(path)
  if column and (kind in ('text', 'image') or len(specs) > 1):
    raise errors.UserError(f'{place["file"]} has no one column to choose for this model.')
  if kind == 'image':
    key, spec = _OnlyInput(specs, 'images', _TakesImage)
    yield Item(place, lambda: {key: _Image(path, spec)})
    return
  with _Readable(path) as readable:
    read = _Lines if kind in ('text', 'jsonl') else _Rows
    for number, one in read(specs, readable, kind, column):
      yield Item(place | {'line': number}, one)


def Reader(paths: Sequence[str]) -> Callable[[Specs, int], list[dict[str, Any]]]:
  """Returns a function that gives up to so many of the first examples of some paths."""
  for path in paths:
    CheckExists(path)

  def First(specs: Specs, most: int) -> list[dict[str, Any]]:
    rows = []
    for item in itertools.islice((x for path in paths for x in Items(specs, path, None)), most):
      try:
        rows.append({k: examples.Row(k, x, specs[k]) for k, x in item.read().items()})
      except errors.UserError as error:
        raise errors.UserError(f'{":".join(map(str, item.place.values()))}: {error}') from None
    return rows

  return First


def _Kind(path: str) -> str:
  name = path.lower().removesuffix('.gz')
  if name.endswith(pictures.SUFFIXES):
    return 'image'
  return 'jsonl' if name.endswith('.json') else served.NamedFormat(name)


def _Images(folder: str) -> list[str]:
  names = [name for name in files.Names(folder) if not files.IsHidden(name)]
  found = [name for name in names if name.lower().endswith(pictures.SUFFIXES)]
  if not found:
    raise errors.UserError(f'{folder} holds no PNG or JPEG images.')
  if others := sorted(set(names) - set(found)):
    images = [x for x in others if (mimetypes.guess_type(x)[0] or '').startswith('image/')]
    log.log(
      logging.WARNING if images else logging.INFO,
      f'{len(others):,} of the {len(names):,} entries of %s are left out as no PNG or JPEG, such '
      'as %s.',
      folder,
      files.Printable((images or others)[0]),
    )
  return found


@contextlib.contextmanager
def _Readable(path: str) -> Iterator[str]:
  """Yields a path that can be opened, which that of a socket on standard input cannot."""
  if path != STANDARD_INPUT:
    yield path
  elif os.isatty(0) or stat.S_ISFIFO(os.fstat(0).st_mode):
    yield '/dev/stdin'
  else:
    with tempfile.NamedTemporaryFile() as copy:
      shutil.copyfileobj(sys.stdin.buffer, copy)
      copy.flush()
      try:
        yield copy.name
      except errors.UserError as error:
        raise errors.UserError(str(error).replace(copy.name, '/dev/stdin')) from None


def _Lines(specs: Specs, path: str, kind: str, column: str) -> Iterator[tuple[int, Read]]:
  key = _OnlyInput(specs, 'lines of text', _TakesText)[0] if kind == 'text' else None

  def Parse(line: str) -> dict[str, Any]:
    if lines.UNREADABLE in line or '\0' in line:
      raise errors.UserError('not valid text. Save the file as UTF-8.')
    if len(line) > _MAX_LINE_CHARACTERS:
      raise errors.UserError(f'the line has more than {_MAX_LINE_CHARACTERS:,} characters.')
    return {key: line} if key else _FromJson(specs, line, column)

  for number, line in enumerate(lines.Read(path, lenient=True), 1):
    if key and number == 1 and re.match(rf'\{{.*"{re.escape(key)}"\s*:', line):
      log.warning('the lines look like JSON, and are read as text. Give --format=jsonl.')
    if line.strip():
      yield number, functools.partial(Parse, line)


def _Rows(specs: Specs, path: str, kind: str, column: str) -> Iterator[tuple[int, Read]]:
  if not all(_TakesText(*x) for x in specs.items()):
    raise _Unfit(specs, f'the texts of a {kind} file')
  columns = [int(column) if column.isdecimal() else column] if column else list(specs)
  try:
    for record in records.Files(kind, [[path]], columns).Read():
      yield record.line, dict(zip(specs, record.values, strict=True)).copy
  except errors.UserError as error:
    advice = 'Give --column a name, or a number from 0 if there is no header; or --format=text.'
    raise errors.UserError(re.sub(r'Set input\.columns.*', advice, str(error))) from None


def _FromJson(specs: Specs, line: str, column: str) -> dict[str, Any]:
  try:
    record = json.loads(line)
  except (ValueError, RecursionError) as error:
    cause = getattr(error, 'msg', 'too deeply nested, or too long a number')
    raise errors.UserError(f'JSON Lines needs one whole value on each line ({cause}).') from None
  if not isinstance(record, dict) and len(specs) == 1 and not column:
    return dict.fromkeys(specs, record)
  keys = [column] if column else list(specs)
  if not isinstance(record, dict) or keys - record.keys():
    raise errors.UserError(f'the model takes an object with the keys {keys}.')
  return {
    name: _Joined(name, specs[name], record[key]) for name, key in zip(specs, keys, strict=True)
  }


def _Joined(name: str, spec: tf.TensorSpec, value: Any) -> Any:
  """A list of strings stands for a text, as in a file for training."""
  is_words = isinstance(value, list) and all(isinstance(x, str) for x in value)
  return ' '.join(value) if is_words and _TakesText(name, spec) else value


def _TakesText(name: str, spec: tf.TensorSpec) -> bool:
  return spec.dtype == tf.string and spec.shape.rank == 1 and 'image' not in name


def _TakesImage(name: str, spec: tf.TensorSpec) -> bool:
  if spec.dtype == tf.string:
    return 'image' in name
  coloured = spec.shape.rank == 4 and spec.shape[3] in (1, 3)
  return (coloured or spec.shape.rank == 3) and (spec.dtype.is_floating or spec.dtype == tf.uint8)


def _OnlyInput(specs: Specs, what: str, fits: Any) -> tuple[str, Any]:
  inputs = list(specs.items())
  if len(inputs) != 1 or not fits(*inputs[0]):
    raise _Unfit(specs, what)
  return inputs[0]


def _Unfit(specs: Specs, what: str) -> errors.UserError:
  shown = ', '.join(f'{name} ({spec.dtype.name} {spec.shape})' for name, spec in specs.items())
  return errors.UserError(
    f'the model takes {shown}, and not {what}. Give it JSON Lines with those keys: a .jsonl '
    'file, or --format=jsonl.'
  )


def _Image(path: str, spec: tf.TensorSpec) -> Any:
  """Returns an image as an input takes it: as a PNG, or scaled, as bytes or from 0 to 1."""
  from PIL import Image

  with _Readable(path) as readable:
    pixels = pictures.Decode(files.ReadBytes(readable, archives.MAX_FILE_BYTES), readable)
  if spec.dtype == tf.string:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), 'PNG', compress_level=1)
    return buffer.getvalue()
  height, width = (
    wanted or own for wanted, own in zip(spec.shape[1:3], pixels.shape, strict=False)
  )
  x = pictures.Resize(pixels, height, width)
  x = x if spec.shape[3:] == [3] else x.mean(-1, keepdims=spec.shape.rank == 4)
  return x / 255 if spec.dtype.is_floating else np.round(x)
