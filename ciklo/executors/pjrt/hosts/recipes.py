"""Tells another host how to read a lazy value for itself, or else deals it its parts."""

from collections.abc import Iterator, Sequence
import dataclasses
from typing import Any

import numpy as np

from ciklo.core.state import first_values
from ciklo.core.state import lazy
from ciklo.executors.base import bundles

_NONE: Iterator[np.ndarray] = iter(())
_KINDS: list[type] = [
  lazy.Stacked,
  lazy.Row,
  first_values.Filled,
  first_values.Drawn,
  bundles.Stored,
]


@dataclasses.dataclass
class _Dealt(lazy.Array):
  shape: tuple[int, ...]
  dtype: np.dtype
  parts: dict[lazy.Box, np.ndarray]

  def Read(self, box: lazy.Box) -> np.ndarray:
    result = np.empty(lazy.Sizes(box), self.dtype)
    for own, part in self.parts.items():
      if (shared := lazy.Overlap(own, box)) is not None:
        result[lazy.Index(shared, box)] = part[lazy.Index(shared, own)]
    return result


def Pack(value: Any, boxes: Sequence[lazy.Box]) -> tuple[Any, list[np.ndarray]]:
  """Returns JSON and arrays from which `Unpack` gives some boxes of a value."""
  try:
    return _Described(value), []
  except LookupError:
    dealt = {'shape': value.shape, 'dtype': value.dtype.name, 'boxes': boxes}
    return dealt, [lazy.Read(value, box) for box in boxes]


def Unpack(data: Any, arrays: Iterator[np.ndarray] = _NONE) -> Any:
  """Undoes `Pack`, and takes its arrays. Lists become the tuples that they were."""
  if isinstance(data, list):
    return tuple(Unpack(x, arrays) for x in data)
  if not isinstance(data, dict):
    return data
  if 'kind' in data:
    return _KINDS[data['kind']](*Unpack(data['fields'], arrays))
  if 'boxes' in data:
    parts = {box: next(arrays) for box in Unpack(data['boxes'], arrays)}
    return _Dealt(tuple(data['shape']), np.dtype(data['dtype']), parts)
  return np.dtype(data['dtype'])


def _Described(x: Any) -> Any:
  if isinstance(x, (list, tuple)):
    return list(map(_Described, x))
  if isinstance(x, np.dtype):
    return {'dtype': x.name}
  if isinstance(x, (int, float, str)):
    return x
  for kind in (i for i, cls in enumerate(_KINDS) if isinstance(x, cls)):
    fields = [getattr(x, field.name) for field in dataclasses.fields(x) if field.init]
    return {'kind': kind, 'fields': _Described(fields)}
  raise LookupError(type(x))
