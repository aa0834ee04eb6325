"""Reads what the devices exchange from the text of a compiled program."""

from collections.abc import Iterator
import math
import re
from typing import NamedTuple

KINDS = 'all-gather', 'all-reduce', 'all-to-all', 'collective-permute', 'reduce-scatter'
# An op that runs in the background has its result in its second half.
_OP = re.compile(rf'(?m)^\s*(?:ROOT )?\S+ = (.*?) ({"|".join(KINDS)})(?:-done)?\(')
_ARRAY = re.compile(r'\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]')


class Exchange(NamedTuple):
  """One array that an op gives to a device."""

  kind: str
  shape: tuple[int, ...]
  bytes: int


def Ops(text: str) -> Iterator[list[Exchange]]:
  """Yields the arrays of each collective op. One in a loop counts once."""
  for types, kind in _OP.findall(text):
    shapes = [
      (int(bits or 8), tuple(map(int, re.findall(r'\d+', x)))) for bits, x in _ARRAY.findall(types)
    ]
    yield [Exchange(kind, shape, math.prod(shape) * bits // 8) for bits, shape in shapes]


def Totals(text: str) -> dict[str, dict[str, int]]:
  """Returns the `count` of ops and the `bytes` of their results, for each kind that occurs."""
  totals: dict[str, dict[str, int]] = {}
  for arrays in Ops(text):
    own = totals.setdefault(arrays[0].kind, {'count': 0, 'bytes': 0})
    own['count'] += 1
    own['bytes'] += sum(x.bytes for x in arrays)
  return dict(sorted(totals.items()))
