"""The TPU slices that preflight knows, by names such as `v5e:2x2`."""

import math
import re
from typing import Any, NamedTuple

from ciklo.core.base import errors

_GIB = 1 << 30
# By generation: the HBM of one chip that a program may use, and the number of axes of a slice.
_GENERATIONS = {
  'v4': (int(30.75 * _GIB), 3),
  'v5e': (int(15.75 * _GIB), 2),
  'v5p': (int(95.73 * _GIB), 3),
  'v6e': (int(31.24 * _GIB), 2),
}
MEMORY = {name: hbm_bytes for name, (hbm_bytes, _) in _GENERATIONS.items()}
_MAX_CHIPS = 1024


class Slice(NamedTuple):
  """A slice's number of chips, the memory of each, and libtpu's options for describing it."""

  chips: int
  hbm_bytes: int
  options: dict[str, Any]


def Parse(name: str) -> Slice:
  """Returns a slice of a known generation. Only libtpu knows which shapes are built."""
  generation, _, shape = name.partition(':')
  hbm_bytes, axes = _GENERATIONS.get(generation, (0, 0))
  sizes = shape.split('x')
  if len(sizes) != axes or not all(re.fullmatch(r'[1-9][0-9]{0,3}', size) for size in sizes):
    raise errors.UserError(
      f'unknown topology {errors.Excerpt(name)}. Examples: v4:2x2x1, v5e:2x2, v5p:2x2x2, v6e:4x4.'
    )
  if (chips := math.prod(map(int, sizes))) > _MAX_CHIPS:
    raise errors.UserError(f'{name} is too large; the limit is {_MAX_CHIPS:,} chips.')
  # A v4 or v5p chip has two cores, which run one replica together.
  return Slice(chips, hbm_bytes, {'chip_config_name': 'megacore'} if axes == 3 else {})
