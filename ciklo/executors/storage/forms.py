"""Finds a stack's variables in a checkpoint of its other form.

Those of the plain form have a part `<name>_<i>` in their names where the stacked one has `<name>`.
Slots and averages follow, as their names extend their weight's.
"""

from collections.abc import Iterator, Mapping
import re
from typing import Any

from ciklo.core.state import lazy


def Converted(values: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
  """Returns `values` with each of `wanted` that it has in the other form, in that one's place.

  Both map names to things with a shape.
  """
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


def _Parts(name: str) -> Iterator[tuple[str, str, str]]:
  """Yields each layer's name in a variable's, with what stands before and after it."""
  for match in re.finditer(r'[^/]+(?=/.+/var(/|$))', name):
    yield name[: match.start()], match[0], name[match.end() :]
