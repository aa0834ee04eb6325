"""Finds a stack's variables in a checkpoint of its other form.

Those of the plain form have a part `<name>_<i>` in their names where the stacked one has `<name>`.
Slots and averages follow, as their names extend their weight's.

An `EmbeddingLayer` of Ciklo 0.1 had its whole table in `var_0`, which is dealt to today's shards.
Its `GRUCell` had no bias on its projection unless the gates had one.
"""

from collections.abc import Iterator, Mapping
import dataclasses
import itertools
import re
from typing import Any

import numpy as np

from ciklo.core.state import lazy


def Converted(values: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
  """Returns `values` with each of `wanted` that it has in the other form, in that one's place.

  Both map names to things with a shape.
  """
  values = {**values, **dict(_Dealt(values, wanted))}
  result, rows_taken = dict(values), dict[str, set[int]]()

  def Shape(name: str) -> tuple[int, ...] | None:
    return tuple(values[name].shape) if name in values and name not in wanted else None

  for name, shape in ((k, tuple(x.shape)) for k, x in wanted.items() if k not in values):
    for before, part, after in _Parts(name):
      layers: list[str] = []
      while Shape(layer := f'{before}{part}_{len(layers)}{after}') == shape[1:]:
        layers.append(layer)
      if layers and shape:
        result[name] = lazy.Stacked([result.pop(x, values[x]) for x in layers])
        break
      match = re.fullmatch(r'(.+)_(0|[1-9][0-9]{0,8})', part)
      stored = Shape(stack := f'{before}{match[1]}{after}') if match else None
      if match and stored and stored[1:] == shape and (index := int(match[2])) < stored[0]:
        result[name] = lazy.Row(values[stack], index)
        rows_taken.setdefault(stack, set()).add(index)
        break
  # One with more layers than the model has stays, and is reported.
  used_up = {name for name, rows in rows_taken.items() if len(rows) == values[name].shape[0]}
  return {name: x for name, x in result.items() if name not in used_up}


def Gained(values: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
  """Returns zeros for each such bias of a GRU that `values` lacks, and None for its slots."""
  found = {}
  for name, variable in wanted.items():
    match = re.fullmatch(r'(.*/)b_proj/var(/.+)?', name)
    if match and f'{match[1]}w_r/var' in values and f'{match[1]}b_proj/var' not in values:
      is_slot = match[2] not in (None, '/ExponentialMovingAverage')
      found[name] = None if is_slot else np.zeros(variable.shape, variable.dtype.as_numpy_dtype)
  return found


def _Parts(name: str) -> Iterator[tuple[str, str, str]]:
  """Yields each layer's name in a variable's, with what stands before and after it."""
  for match in re.finditer(r'[^/]+(?=/.+/var(/|$))', name):
    yield name[: match.start()], match[0], name[match.end() :]


@dataclasses.dataclass
class _Shard(lazy.Array):
  """Every `count`th row of `source` along `axis`, from `first` on."""

  source: Any
  axis: int
  first: int
  count: int

  def __post_init__(self) -> None:
    shape = list(self.source.shape)
    shape[self.axis] = -(-shape[self.axis] // self.count)
    self.shape, self.dtype = tuple(shape), self.source.dtype

  def Read(self, box: lazy.Box) -> np.ndarray:
    # A spare row repeats the last one, since zeros are no valid value of every slot.
    last = self.source.shape[self.axis] - 1
    rows = np.minimum(np.arange(*box[self.axis]) * self.count + self.first, last)
    span = (*box[: self.axis], (int(rows[0]), int(rows[-1]) + 1), *box[self.axis + 1 :])
    return lazy.Read(self.source, span).take(rows - rows[0], self.axis)


def _Dealt(values: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
  """Yields the shards of each table, slot and average that is stored whole."""
  for name, whole in values.items():
    match = re.fullmatch(r'(.*/var_)0(/var(?:/.+)?)', name)
    if not match or f'{match[1]}1/var' in values:
      continue
    names = (f'{match[1]}{i}{match[2]}' for i in itertools.count())
    shards = list(itertools.takewhile(wanted.__contains__, names))
    for i, shard in enumerate(shards if len(shards) > 1 else []):
      forms = [_Shard(whole, max(len(whole.shape) - 2, 0), i, len(shards))] if whole.shape else []
      # A factored slot may lack the axis of the ids, and then serves every shard.
      forms += [whole] * (match[2] != '/var')
      if fitting := [x for x in forms if tuple(x.shape) == tuple(wanted[shard].shape)]:
        yield shard, fitting[0]
