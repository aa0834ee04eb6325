"""Reads lists of recordings and their texts: TSV, CSV and JSON Lines."""

from collections.abc import Iterable, Iterator, Sequence
import contextlib
import math
import re
from typing import Any, NamedTuple

from ciklo.core.audio import sound
from ciklo.core.base import errors
from ciklo.core.text import records
from ciklo.core.text import tables

# Of the names that a list has, the first counts.
AUDIO_COLUMNS = (
  'audio_filepath',
  'audio',
  'path',
  'file_name',
  'wav_filename',
  'audio_path',
  'filename',
  'file',
  'wav',
)
TEXT_COLUMNS = ('text', 'sentence', 'transcription', 'transcript')
_OTHER_COLUMNS = ('offset', 'duration', 'split')
_FORMATS = {'tsv': 'tsv', 'csv': 'csv', 'jsonl': 'jsonl', 'ndjson': 'jsonl', 'json': 'jsonl'}
_MOST_SECONDS = 1e7

Columns = Sequence[str | int] | None


class Row(NamedTuple):
  """One recording, as the list spells it. Times are in seconds."""

  line: int
  audio: str
  text: str
  offset: float | None
  duration: float | None
  split: str


def Format(path: str) -> str:
  """Returns the format of a list of this name, or '' if it is none."""
  stem, _, suffix = path.lower().removesuffix('.gz').rpartition('.')
  return _FORMATS.get(suffix, '') if stem else ''


def Read(path: str, kind: str, columns: Columns = None) -> Iterator[Row]:
  """Yields the rows. `columns` are those of the file and the text, if they have no usual names."""
  for line, row in _Rows(path, kind, columns):
    where, audio, text = f'{path}:{line}', row['file'], row['text']
    audio = audio.get('path') if isinstance(audio, dict) else audio  # As `datasets` writes it.
    if not isinstance(audio, str) or not audio.strip() or '\0' in audio:
      raise errors.UserError(f'{where}: the row names no sound file.')
    if type(text) not in (str, int):
      raise errors.UserError(f'{where}: the text has to be a string, and "" for silence.')
    offset, duration = (_Seconds(row.get(x), x, where) for x in ('offset', 'duration'))
    yield Row(line, audio.strip(), str(text), offset, duration or None, str(row.get('split') or ''))


def Check(path: str, kind: str, columns: Columns = None) -> None:
  """Raises UserError unless a file has the columns of a list, and a row."""
  if not any(_Rows(path, kind, columns)):
    raise errors.UserError(f'{path} lists no recordings.')


def _Rows(path: str, kind: str, columns: Columns) -> Iterator[tuple[int, dict[str, Any]]]:
  return _Objects(path, columns) if kind == 'jsonl' else _Table(path, kind, columns)


def _Objects(path: str, columns: Columns) -> Iterator[tuple[int, dict[str, Any]]]:
  for _, line, row in records.Files('jsonl', [[path]], ()).Objects():
    chosen = _Choose(list(row), columns, f'{path}:{line}')
    if missing := [key for key in chosen.values() if key not in row]:
      raise tables.MissingColumn(f'{path}:{line}', missing[0], row)
    yield line, {role: row[str(key)] for role, key in chosen.items()}


def _Table(path: str, kind: str, columns: Columns) -> Iterator[tuple[int, dict[str, Any]]]:
  line, header = tables.FirstRow(path, kind)
  if not header:
    return
  is_file = [cell.lower().endswith(sound.SUFFIXES) for cell in header]
  if columns is None and sorted(is_file) == [False, True]:  # It has no header.
    columns = is_file.index(True), is_file.index(False)
  chosen = _Choose(header, columns, f'{path}:{line}')
  for line, cells in tables.Read(path, kind, list(chosen.values())):
    yield line, dict(zip(chosen, cells, strict=True))


def _Choose(names: Sequence[str], columns: Columns, where: str) -> dict[str, str | int]:
  """Returns the column for each role that has one."""
  spelt = {re.sub(r'[ -]', '_', name.strip().casefold()): name for name in reversed(names)}

  def First(usual: Iterable[str], what: str) -> str:
    if found := [spelt[name] for name in usual if name in spelt]:
      return found[0]
    raise errors.UserError(
      f'{where}: there is no column for the {what}, such as {", ".join(map(repr, usual))}; only '
      f'{", ".join(errors.Excerpt(x, 30) for x in names[:20]) or "none"}. Set input.columns to '
      'the names of the two for the file and the text, or to numbers from 0 if there is no header.'
    )

  audio, text = columns or (First(AUDIO_COLUMNS, 'sound file'), First(TEXT_COLUMNS, 'text'))
  chosen = {'file': audio, 'text': text}
  if isinstance(audio, str):
    chosen |= {name: spelt[name] for name in _OTHER_COLUMNS if name in spelt}
  # In other lists than NeMo's, a duration alone only describes the file, and in any unit.
  if 'offset' not in chosen and audio != spelt.get('audio_filepath'):
    chosen.pop('duration', None)
  return chosen


def _Seconds(value: Any, name: str, where: str) -> float | None:
  if value is None or not str(value).strip():
    return None
  seconds = math.nan
  with contextlib.suppress(ValueError):
    seconds = float(str(value))
  if not 0 <= seconds <= _MOST_SECONDS:
    raise errors.UserError(
      f'{where}: the {name} has to be a number of seconds such as 1.5, not '
      f'{errors.Excerpt(str(value))}.'
    )
  return seconds
