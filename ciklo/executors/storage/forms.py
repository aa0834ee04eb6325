"""Finds a stack's variables in a checkpoint of its other form.

Those of the plain form have a part `<name>_<i>` in their names where the stacked one has `<name>`.
Slots and averages follow, as their names extend their weight's.
"""

from collections.abc import Collection, Iterator, Mapping
import itertools
import re
from typing import Any

from ciklo.core.state import lazy


def Converted(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
  """Returns `values` with those of `names` that it has in the other form, in that one's place."""
  result, rows_taken = dict(values), dict[str, set[int]]()
  for name in (x for x in names if x not in values):
    for before, part, after in _Parts(name):
      numbered = (f'{before}{part}_{i}{after}' for i in itertools.count())
      layers = list(itertools.takewhile(lambda x: x in values and x not in names, numbered))
      if layers and len({values[x].shape for x in layers}) == 1:
        result[name] = lazy.Stacked([values[x] for x in layers])
        result = {k: x for k, x in result.items() if k not in layers}
        break
      match = re.fullmatch(r'(.+)_(0|[1-9][0-9]{0,8})', part)
      if not match or (stack := f'{before}{match[1]}{after}') not in values or stack in names:
        continue
      if (index := int(match[2])) < sum(values[stack].shape[:1]):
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
