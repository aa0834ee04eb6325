"""Reads columns of TSV and CSV files."""

from collections.abc import Iterable, Iterator, Sequence
import csv
import itertools
import re

from ciklo.core.base import errors
from ciklo.core.text import lines
from ciklo.core.text import tsv

MAX_FIELD_CHARACTERS = 1 << 24
_SEPARATORS = ',;\t|'
_SNIFFED_LINES = 100
_NO_SEPARATOR = '\uffff'  # Unicode's promise is that it never stands for a character.
Rows = Iterator[tuple[int, list[str]]]


def Read(path: str, kind: str, columns: Sequence[str | int]) -> Rows:
  """Yields each row's line and wanted fields. Columns with names are looked up in the first row."""
  named = any(isinstance(column, str) for column in columns)
  rows = (row for row in _Rows(path, kind, columns) if any(map(str.strip, row[1])))
  if (first := next(rows, None)) is None:
    return
  header = [name.strip() for name in first[1]]
  columns = [_AsSpelt(column, header) for column in columns]
  for column in columns:
    if column not in header and column not in range(len(header)):
      raise MissingColumn(f'{path}:{first[0]}', column, header if named else range(len(header)))
    if header.count(column) > 1:  # type: ignore[arg-type]
      raise errors.UserError(f'{path}:{first[0]}: two columns are called {column!r}.')
  places = [header.index(x) if isinstance(x, str) else x for x in columns]
  for line, fields in rows if named else itertools.chain([first], rows):
    if len(fields) != len(header) and (len(fields) <= max(places) or any(fields[len(header) :])):
      raise errors.UserError(
        f'{path}:{line}: the row has {len(fields)} columns, and the first row has {len(header)}.'
        + ' A cell with a tab or a line end needs quotes around it.' * (kind == 'tsv')
      )
    yield line, [fields[place] for place in places]


def FirstRow(path: str, kind: str) -> tuple[int, list[str]]:
  """Returns the line and the cells of the first row of a table with several columns, if any."""
  rows = ((line, [cell.strip() for cell in cells]) for line, cells in _Rows(path, kind, (0, 1)))
  return next((row for row in rows if any(row[1])), (0, []))


def MissingColumn(where: str, column: str | int, known: Iterable[str | int]) -> errors.UserError:
  """Returns the error for a column that a record lacks."""
  shown = [errors.Excerpt(x, 30) if isinstance(x, str) else x for x in itertools.islice(known, 20)]
  return errors.UserError(
    f'{where}: there is no column {column!r}, only {", ".join(map(str, shown)) or "none"}. '
    'Set input.columns to names, or to numbers from 0 if the file has no header.'
  )


def _AsSpelt(column: str | int, header: Sequence[str]) -> str | int:
  """Returns the header's name for a column, in whatever case it has it."""
  if isinstance(column, int) or column in header:
    return column
  return next((name for name in header if name.casefold() == column.casefold()), column)


def _Rows(path: str, kind: str, columns: Sequence[str | int]) -> Rows:
  rest = lines.Read(path)
  head = list(itertools.islice(rest, _SNIFFED_LINES))
  stated = re.fullmatch(r'sep=(.)', head[0]) if head else None  # Excel's way to say so.
  head[:1] = [''] if stated else head[:1]
  filled = [line for line in head if line.strip()]
  separator = stated[1] if stated else _Separator(filled, kind, columns)
  fields = (field for line in filled for field in line.split('\t'))
  if kind == 'tsv' and separator == '\t' and not all(map(tsv.WRAPPED.fullmatch, fields)):
    return tsv.Rows(head, rest)
  spaced = separator != _NO_SEPARATOR and all(
    line.count(separator) == line.count(f'{separator} ') for line in filled[:1]
  )
  return _CsvRows(path, itertools.chain(head, rest), separator, spaced)


def _Separator(head: list[str], kind: str, columns: Sequence[str | int]) -> str:
  """Returns the separator under which the first rows have the columns, and as many each."""

  def Fit(separator: str) -> tuple[bool, bool]:
    try:
      rows = list(csv.reader(head, delimiter=separator)) or [[]]
    except csv.Error:
      return False, False
    header = [name.strip() for name in rows[0]]
    found = all(_AsSpelt(x, header) in header or x in range(len(header)) for x in columns)
    return found, len(set(map(len, rows))) == 1 and len(rows[0]) > 1

  if kind == 'tsv' and (len(columns) == 1 or any('\t' in line for line in head)):
    return '\t'
  best = max(_SEPARATORS, key=Fit)
  alone = len(columns) == 1 and not Fit(best)[1] and _IsOneColumn(head, best, columns[0])
  return _NO_SEPARATOR if alone else best


def _IsOneColumn(head: list[str], separator: str, column: str | int) -> bool:
  """Whether lines are whole cells. A spreadsheet that separates by `;` leaves commas unquoted."""
  bare = tsv.WRAPPED.sub('', '\n'.join(head)).split('\n')
  counts = [line.count(separator) for line in bare]
  as_in_prose = 2 * sum(line.count(f'{separator} ') for line in bare) > sum(counts)
  if isinstance(column, str):  # Rows that all have more cells than the header are no prose.
    return not counts[0] and (as_in_prose or len(set(counts[1:])) != 1 or not counts[1])
  return column == 0 and (as_in_prose or 0 in counts)


def _CsvRows(path: str, texts: Iterable[str], separator: str, spaced: bool) -> Rows:
  """If `spaced`, the spaces after a separator belong to it."""
  csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
  ended, line = (text + '\n' for text in texts), 1
  reader = csv.reader(ended, delimiter=separator, skipinitialspace=spaced, strict=True)
  try:
    for fields in reader:
      yield line, fields
      line = reader.line_num + 1
  except csv.Error as error:
    raise errors.UserError(
      f'{path}:{line}: not valid CSV ({error}). A field that starts with a quote has to end with '
      'one, and to double those within.'
    ) from None
