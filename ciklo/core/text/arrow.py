"""Streams the rows of Parquet and Arrow files. This needs the extra `parquet`."""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import json
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.base import progress

FORMATS = ('parquet', 'arrow')
_BATCH_ROWS, _BATCH_BYTES = 1024, 1 << 20
_ENCODED = b'ARROW:extension:name'
# Takes the names of a file's columns, and returns those to read.
Choose = Callable[[Sequence[str]], Sequence[str]]


class _Remote(tf.io.gfile.GFile):
  closed = False  # PyArrow asks.


def Read(
  path: str, kind: str, choose: Choose = list, after: int = 0
) -> Iterator[tuple[range, dict[str, list[Any]]]]:
  """Yields the numbers of some rows, from 1, and their values by column. It skips `after` rows.

  A table has null wherever a row lacks a key, so such keys are left out of nested objects.
  """
  try:
    import pyarrow as pa
  except ImportError:
    raise errors.UserError(f"{path} needs PyArrow: pip install 'ciklo[parquet]'.") from None
  done, size = 0, files.Stamp(path)[0]
  try:
    with pa.OSFile(path) if files.IsLocal(path) else _Remote(path, 'rb') as file:
      batches = _Parquet(file, choose) if kind == 'parquet' else _Arrow(file, choose, size)
      for whole, share in batches:
        progress.Reached(path, share)
        count = _RowsAtOnce(len(whole), whole.nbytes)
        for start in range(max(after - done, 0), len(whole), count):
          batch = whole.slice(start, count)
          rows = range(done + start + 1, done + start + len(batch) + 1)
          columns = zip(batch.schema, batch.columns, strict=True)
          yield rows, {x.name: _Values(path, rows, x, column) for x, column in columns}
        done += len(whole)
  except (pa.ArrowException, OSError, UnicodeError, tf.errors.OpError) as error:
    raise errors.UserError(
      f'{path}:{done + 1}: cannot be read as {kind.title()}: {" ".join(str(error).split())[:300]}'
    ) from None


def _RowsAtOnce(rows: int, size: int) -> int:
  return min(2 * _BATCH_BYTES * rows // max(size, 1) + 1, _BATCH_ROWS)


def _Parquet(file: Any, choose: Choose) -> Iterator[tuple[Any, float]]:
  from pyarrow import parquet

  table, done = parquet.ParquetFile(file, buffer_size=_BATCH_BYTES, pre_buffer=False), 0
  names = choose(table.schema_arrow.names)
  for group in range(table.num_row_groups):  # A reader of several holds on to what it has read.
    facts = table.metadata.row_group(group)
    count = _RowsAtOnce(facts.num_rows, facts.total_byte_size)
    for batch in table.iter_batches(count, [group], names, use_threads=False):
      done += len(batch)
      yield batch, done / table.metadata.num_rows


def _Arrow(file: Any, choose: Choose, size: int) -> Iterator[tuple[Any, float]]:
  from pyarrow import ipc

  indexed = file.read(6) == b'ARROW1'  # `datasets` writes the other form, a stream.
  file.seek(0)
  table = ipc.open_file(file) if indexed else ipc.open_stream(file)
  names = choose(table.schema.names)
  for batch in map(table.get_batch, range(table.num_record_batches)) if indexed else table:
    batch.validate(full=True)  # Its buffers are the file's bytes, and may point anywhere.
    yield batch.select(names), file.tell() / size


def _Values(path: str, rows: range, field: Any, column: Any) -> list[Any]:
  with contextlib.suppress(ValueError, OverflowError, RecursionError):
    values = column.to_pylist()
    return [_Plain(x, field) for x in values] if _IsComposite(field) else values
  for number, cell in zip(rows, column, strict=True):
    try:
      _Plain(cell.as_py(), field)
    except (ValueError, OverflowError, RecursionError) as error:
      raise errors.UserError(f'{path}:{number}: cannot read {field.name!r}: {error}') from None
  raise errors.UserError(f'{path}:{rows[0]}: cannot read {field.name!r}.')


def _IsJson(field: Any) -> bool:
  name = (field.metadata or {}).get(_ENCODED, b'').decode()  # Of a type that PyArrow lacks.
  return getattr(field.type, 'extension_name', name) == 'arrow.json'


def _IsComposite(field: Any) -> bool:
  """Whether its values are, or hold, objects or JSON."""
  inner = getattr(field.type, 'value_field', None)
  return _IsComposite(inner) if inner else bool(field.type.num_fields) or _IsJson(field)


def _Plain(value: Any, field: Any) -> Any:
  if isinstance(value, dict):
    return {k: _Plain(x, field.type.field(k)) for k, x in value.items() if x is not None}
  if isinstance(value, list) and hasattr(field.type, 'item_field'):  # A map.
    return {k: _Plain(x, field.type.item_field) for k, x in value}
  if isinstance(value, list) and hasattr(field.type, 'value_field'):
    return [_Plain(x, field.type.value_field) for x in value]
  return json.loads(value) if isinstance(value, str) and _IsJson(field) else value
