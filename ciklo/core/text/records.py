"""Reads the wanted columns of each record, in any of the formats of `patterns`."""

from collections.abc import Iterable, Iterator, Sequence
import contextlib
import dataclasses
import itertools
import json
import math
import re
from typing import Any, NamedTuple

from google.protobuf import message
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import progress
from ciklo.core.text import arrow
from ciklo.core.text import lines
from ciklo.core.text import tables
from ciklo.core.text import tfrecords

Value = str | list[int]  # A text, or the ids of one that is already tokenised.
_BLOCK_ROWS = 256


class Record(NamedTuple):
  """One example as the file has it. `line` counts from 1: in a binary file, its rows."""

  path: str
  line: int
  values: Sequence[Value]

  @property
  def blank(self) -> bool:
    """Whether it holds nothing but white space."""
    for x in self.values:  # noqa: SIM110  This is three times as fast.
      if x and not (isinstance(x, str) and x.isspace()):
        return False
    return True

  @property
  def filled(self) -> list[bool]:
    """Whether each value holds more than that."""
    return [bool(x.strip() if isinstance(x, str) else x) for x in self.values]

  @property
  def place(self) -> str:
    """The file's name, without its folder, and the line."""
    return f'{self.path.rpartition("/")[2]}:{self.line}'

  def Error(self, problem: str) -> errors.UserError:
    """Returns an error that says where the record is."""
    return errors.UserError(f'{self.path}:{self.line}: {problem}')


class Block(NamedTuple):
  """Records of one column that follow each other in a file, without an object for each."""

  path: str
  lines: Sequence[int]
  values: list[Any]

  def Records(self) -> list[Record]:
    """Returns them one by one."""
    return [Record(self.path, n, (x,)) for n, x in zip(self.lines, self.values, strict=True)]


@dataclasses.dataclass(frozen=True)
class Files:
  """The files of a data set.

  Attributes:
    format: one of `patterns.FORMATS`.
    paths: for text, a list of files for each column; otherwise one list.
    columns: the names or numbers of the wanted columns, in the formats that have any.
    roles: what each column is for, if its name does not say. Only a 'label' may be true or false.
  """

  format: str
  paths: Sequence[Sequence[str]]
  columns: Sequence[str | int]
  roles: Sequence[str] = ()

  def Read(self) -> Iterator[Record]:
    """Yields the records in order. Only a lone text file has blank ones."""
    for paths in zip(*self.paths, strict=True):
      path = paths[0]
      if self.format == 'text' and len(paths) > 1:
        rows: Any = _Parallel(paths)
      elif self.format == 'text':
        rows = enumerate(zip(lines.Read(path)), 1)
      elif self.format in ('tsv', 'csv'):
        rows = tables.Read(path, self.format, self.columns)
      elif self.format == 'jsonl':
        rows = _JsonLines(path, self.columns, self.roles or self.columns)
      elif self.format in arrow.FORMATS:
        rows = (
          row
          for numbers, columns in self._Table(path)
          for row in zip(numbers, zip(*columns, strict=True), strict=True)
        )
      else:
        rows = _Examples(path, self.columns)
      for line, values in rows:
        yield Record(path, line, values)

  def Blocks(self, size: int, file: int = 0, line: int = 0) -> Iterator[tuple[int, Block]]:
    """Is `Read` for one column, from after a line of a file. Each block has its file's number.

    A block has values of at least `size` in length, unless it ends a file.
    """
    for number, path in enumerate(self.paths[0]):
      if number < file:
        progress.Reached(path, 1)
        continue
      numbers, values, length = list[int](), list[Any](), 0
      for block in self._Blocks(path, line if number == file else 0):
        own = sum(map(len, block.values)) + len(block.values)
        if own >= size and not values:
          yield number, block
          continue
        numbers += block.lines
        values += block.values
        if (length := length + own) >= size:
          yield number, Block(path, numbers, values)
          numbers, values, length = [], [], 0
      if values:
        yield number, Block(path, numbers, values)

  def Objects(self) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Yields each row's path, line and whole object, with nested lists and objects as they are."""
    for path in self.paths[0]:
      if self.format == 'jsonl':
        yield from ((path, line, row) for line, row in _JsonObjects(path))
      elif self.format in arrow.FORMATS:
        for numbers, columns in arrow.Read(path, self.format):
          for line, *row in zip(numbers, *columns.values(), strict=True):
            yield path, line, {k: x for k, x in zip(columns, row, strict=True) if x is not None}
      else:
        raise errors.UserError(
          f'{path} is read as {self.format}, and this input needs whole objects: JSON Lines, '
          "Parquet or Arrow. If it holds JSON Lines, start file_pattern with 'jsonl:'."
        )

  def _Blocks(self, path: str, after: int) -> Iterator[Block]:
    if self.format in arrow.FORMATS:
      yield from (Block(path, numbers, x) for numbers, [x] in self._Table(path, after))
    elif self.format in ('text', 'jsonl'):
      done = 0
      for texts in lines.Blocks(path):
        skipped, done = max(after - done, 0), done + len(texts)
        block = Block(path, range(done - len(texts) + 1, done + 1)[skipped:], texts[skipped:])
        yield block if self.format == 'text' else _JsonBlock(block, self.columns[0])
    else:
      own = dataclasses.replace(self, paths=[[path]]).Read()
      yield from InBlocks(record for record in own if record.line > after)

  def _Table(self, path: str, after: int = 0) -> Iterator[tuple[range, list[list[Value]]]]:
    """Yields the numbers of some rows of a Parquet or Arrow file, and each wanted column."""
    spelt: list[tuple[str, str]] = []  # Each column's name or path, and the field that holds it.

    def Choose(names: Sequence[str]) -> list[str]:
      for column in self.columns:
        key = names[column] if isinstance(column, int) and 0 <= column < len(names) else column
        if (field := key if key in names else str(key).partition('.')[0]) not in names:
          raise tables.MissingColumn(f'{path}:1', column, names)
        spelt.append((str(key), str(field)))
      return list(dict.fromkeys(field for _, field in spelt))

    for numbers, fields in arrow.Read(path, self.format, Choose, after):
      columns = []
      for (key, field), role in zip(spelt, self.roles or self.columns, strict=True):
        values = fields[field]
        if key != field or set(map(type, values)) != {str}:
          rows = zip(numbers, values, strict=True)
          values = [_JsonValue({field: x}, key, role == 'label', f'{path}:{n}') for n, x in rows]
        columns.append(values)
      yield numbers, columns


def InBlocks(found: Iterable[Record]) -> Iterator[Block]:
  """Yields the first column of some records."""
  for path, own in itertools.groupby(found, lambda record: record.path):
    while some := list(itertools.islice(own, _BLOCK_ROWS)):
      yield Block(path, [x.line for x in some], [x.values[0] for x in some])


def _Parallel(paths: Sequence[str]) -> Iterator[tuple[int, Sequence[str]]]:
  lengths, one_sided = [0] * len(paths), list[int]()
  for number, row in enumerate(itertools.zip_longest(*map(lines.Read, paths)), 1):
    filled = [bool(text and not text.isspace()) for text in row]
    lengths = [number if full else n for full, n in zip(filled, lengths, strict=True)]
    if any(filled) and None in row:
      counts = [sum(1 for _ in lines.Read(path)) for path in paths]
      short, long = counts.index(min(counts)), counts.index(max(counts))
      raise errors.UserError(
        f'{paths[long]}:{number}: {paths[long]} has {counts[long]:,} lines and {paths[short]} has '
        f'{counts[short]:,}; a parallel corpus needs the same number in both.'
        + (f' Line {one_sided[0]:,} is blank in only one.' if one_sided else '')
      )
    if any(filled):
      one_sided += [] if all(filled) or one_sided else [number]
      yield number, row
  if len(set(lengths)) > 1 and one_sided[0] <= min(lengths):
    raise errors.UserError(
      f'{paths[0]}:{one_sided[0]}: the line is blank in only one of {" and ".join(paths)}, and '
      'their last texts are on different lines, so they seem to be out of step.'
    )


class _Fraction(NamedTuple):
  """A JSON number as it is spelt, so that 1.10 does not become 1.1."""

  text: str


_JSON = json.JSONDecoder(parse_float=_Fraction)
_SURROGATE = re.compile(r'\\u[dD][89a-fA-F]')


def _JsonLines(
  path: str, columns: Sequence[str | int], roles: Sequence[str | int]
) -> Iterator[tuple[int, list[Value]]]:
  wanted = [(column, role == 'label') for column, role in zip(columns, roles, strict=True)]
  for number, _, record in _Decoded(path, _JSON):
    where = f'{path}:{number}'
    yield number, [_JsonValue(record, column, is_label, where) for column, is_label in wanted]


def _JsonBlock(block: Block, column: str | int) -> Block:
  """Takes lines, and returns a column of them."""
  numbers, values = [], []
  for number, _, row in _Decoded(block.path, _JSON, zip(block.lines, block.values, strict=True)):
    value = row.get(column) if isinstance(row, dict) else None
    plain = isinstance(value, str) and value.isascii()
    numbers.append(number)
    values.append(value if plain else _JsonValue(row, column, False, f'{block.path}:{number}'))
  return Block(block.path, numbers, values)


def _JsonObjects(path: str) -> Iterator[tuple[int, dict[str, Any]]]:
  for number, line, row in _Decoded(path, json.JSONDecoder()):
    if not isinstance(row, dict):
      raise errors.UserError(f'{path}:{number}: the row has to be an object, in {{...}}.')
    try:
      if _SURROGATE.search(line):
        json.dumps(row, ensure_ascii=False).encode()
    except UnicodeEncodeError:
      raise errors.UserError(f'{path}:{number}: a text holds half of a surrogate pair.') from None
    yield number, row


def _Decoded(
  path: str, decoder: json.JSONDecoder, numbered: Iterable[tuple[int, str]] | None = None
) -> Iterator[tuple[int, str, Any]]:
  for number, line in numbered or enumerate(lines.Read(path), 1):
    if line and not line.isspace():
      try:
        yield number, line, decoder.decode(line)
      except (ValueError, RecursionError) as error:
        cause = getattr(error, 'msg', 'too deeply nested, or too long a number')
        raise errors.UserError(
          f'{path}:{number}: JSON Lines needs one whole JSON value on each line ({cause}).'
        ) from None


def _JsonValue(node: Any, column: str | int, is_label: bool, where: str) -> Value:
  """Looks up a key, a path such as `translation.en`, or a place in a list."""
  whole = not isinstance(column, str) or (isinstance(node, dict) and column in node)
  for key in [column] if whole else str(column).split('.'):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    if key not in keys:
      raise tables.MissingColumn(where, column, keys)
    node = node[key]
  if isinstance(node, list) and node and all(isinstance(x, str) for x in node):
    node = ' '.join(node)
  if isinstance(node, str):
    try:
      node.encode()
    except UnicodeEncodeError:
      raise errors.UserError(f'{where}: {column!r} holds half of a surrogate pair.') from None
    return node
  if isinstance(node, list) and all(type(x) is int for x in node):
    return node
  if isinstance(node, _Fraction):
    return node.text
  number = type(node) is int or (type(node) is float and math.isfinite(node))
  if number or (is_label and isinstance(node, bool)):
    return json.dumps(node)
  kinds: dict[Any, str] = {dict: 'an object', list: 'a list of other things'}
  simple = node is None or isinstance(node, (bool, float))
  found = json.dumps(node) if simple else kinds.get(type(node), type(node).__name__)
  raise errors.UserError(
    f'{where}: {column!r} has to be a text, a list of its words or a list of ids, not {found}.'
  )


def _Examples(path: str, columns: Sequence[str | int]) -> Iterator[tuple[int, list[Value]]]:
  for number, record in enumerate(tfrecords.Read(path), 1):
    where = f'{path}:{number}'
    try:
      features = tf.train.Example.FromString(record).features.feature
    except message.DecodeError:
      features = None
    if not features:
      raise errors.UserError(f'{where}: the record is no tf.Example.')
    yield number, [_Feature(features, column, where) for column in columns]


def _Feature(features: Any, column: str | int, where: str) -> Value:
  if not isinstance(column, str) or column not in features:
    raise tables.MissingColumn(where, column, sorted(features))
  feature = features[column]
  if feature.HasField('int64_list'):
    return list(feature.int64_list.value)
  if not feature.HasField('float_list'):
    with contextlib.suppress(UnicodeDecodeError):
      return b' '.join(feature.bytes_list.value).decode()
  raise errors.UserError(f'{where}: {column!r} has to be UTF-8 text, its words, or int64 ids.')
