"""Reads columns of TSV and CSV files."""

from collections.abc import Iterable, Iterator, Sequence
import csv
import itertools
import re

from ciklo.core import errors
from ciklo.core.text import lines

MAX_FIELD_CHARACTERS = 1 << 24
_SEPARATORS = ',;\t|'
_SNIFFED_LINES = 100
_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')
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
        + " If quoted fields hold tabs or line ends, start the pattern with 'csv:'."
        * (kind == 'tsv')
      )
    yield line, [fields[place] for place in places]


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
  everything = itertools.chain(head, rest)
  fields = (field for line in filled for field in line.split('\t'))
  if kind == 'tsv' and separator == '\t' and not all(map(_QUOTED.fullmatch, fields)):
    return enumerate((list(map(_Unquoted, line.split('\t'))) for line in everything), 1)
  spaced = all(line.count(separator) == line.count(f'{separator} ') for line in filled[:1])
  return _CsvRows(path, everything, separator, spaced)


def _Unquoted(field: str) -> str:
  """In a TSV file quotes are text, but for those with which a spreadsheet has wrapped others."""
  wrapped = '""' in field[1:-1] and _QUOTED.fullmatch(field)
  return field[1:-1].replace('""', '"') if wrapped else field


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
  return max(_SEPARATORS, key=Fit)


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
