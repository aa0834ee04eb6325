"""A scatter that gives the same bits each time on a GPU, as for an embedding's gradient.

Told to repeat, XLA's own sorts every number of the updates, and adds them in their own type. This
one sorts only the rows, adds in at least 32 bits, and leaves XLA indices that all differ.
"""

from collections.abc import Callable
import functools
import math
from typing import Any

from jax import lax
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
import numpy as np


def Repeatable(op: Any) -> Callable[..., Any] | None:
  """Returns a function for a scatter that adds to or sets whole rows, as TensorFlow's do."""
  if len(op.operands) != 3:
    return None
  table, indices, updates = (x.type for x in op.operands)
  dims = stablehlo.ScatterDimensionNumbers(op.attributes['scatter_dimension_numbers'])
  first, block = list(range(len(dims.inserted_window_dims))), op.regions[0].blocks[0]
  leading = updates.rank - table.rank + len(first)
  by_rows = (
    list(dims.inserted_window_dims) == list(dims.scattered_dims_to_operand_dims) == first
    and list(dims.update_window_dims) == list(range(leading, updates.rank))
    and updates.shape[leading:] == table.shape[len(first) :]
    and dims.index_vector_dim == leading
    and not dims.input_batching_dims
    and table.rank > len(first)
  )
  static = all(x.has_static_shape and 0 not in x.shape for x in (table, indices, updates))
  *steps, end = (x.operation for x in block.operations)
  floats = isinstance(table.element_type, ir.FloatType)  # Whole numbers add up in any order.
  adds = floats and [x.name for x in steps] == ['stablehlo.add']
  sets = not steps and end.operands[0] == block.arguments[1]
  return (
    functools.partial(Scatter, len(first), adds) if by_rows and static and (adds or sets) else None
  )


def Scatter(depth: int, adds: bool, table: Any, indices: Any, updates: Any) -> list[Any]:
  """Adds `updates` at `indices` [..., depth] into the first axes of `table`, or the last one wins.

  An index outside the table is left out.
  """
  rows, indices = math.prod(table.shape[:depth]), indices.reshape(-1, depth)
  count, keys, inside = len(indices), 0, True
  wide = np.int32 if rows + count < 2**31 else np.int64
  for axis, size in enumerate(table.shape[:depth]):
    inside &= (indices[:, axis] >= 0) & (indices[:, axis].astype(np.int64) < size)
    keys = keys * size + indices[:, axis].astype(wide)
  numbers = lax.iota(wide, count)
  keys, order = lax.sort((lax.select(inside, keys, rows + numbers), numbers), num_keys=2)
  values = updates.reshape(count, -1).at[order].get(mode='promise_in_bounds')
  if adds:
    precise = values.astype(np.float32) if values.dtype.itemsize < 4 else values
    values = lax.associative_scan(_AddWithinRun, (keys[:, None], precise))[1].astype(values.dtype)
  ends_run = lax.pad(keys[:-1] != keys[1:], True, [(0, 1, 0)])
  places = table.reshape(rows, -1).at[lax.select(ends_run & (keys < rows), keys, rows + numbers)]
  change = places.add if adds else places.set
  return [change(values, mode='drop', unique_indices=True).reshape(table.shape)]


def _AddWithinRun(earlier: tuple[Any, Any], later: tuple[Any, Any]) -> tuple[Any, Any]:
  same = lax.broadcast_in_dim(earlier[0] == later[0], later[1].shape, (0, 1))
  return later[0], lax.select(same, earlier[1] + later[1], later[1])
