"""Numbers that tell one content from another, and are the same on every machine."""

from collections.abc import Iterable
import hashlib
from typing import Any

import numpy as np

UNKNOWN = 0


def Of(*parts: Any) -> int:
  """Returns 63 bits, never `UNKNOWN`, of some arrays, bytes and values with a stable `repr`."""
  return OfAll(parts)


def OfAll(parts: Iterable[Any]) -> int:
  """Is `Of`, for parts that need not all be held at once."""
  digest = hashlib.sha256()
  for part in parts:
    if isinstance(part, (np.ndarray, np.generic)) and part.dtype != object:
      digest.update(repr((part.dtype.name, part.shape)).encode())
      digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
    elif isinstance(part, bytes):
      digest.update(b'%d:' % len(part) + part)
    elif isinstance(part, np.ndarray):  # The `repr` of other objects may hold their address.
      digest.update(ascii([x for x in part.flat if isinstance(x, (str, bytes))]).encode())
    else:
      digest.update(ascii(part).encode())
  return int.from_bytes(digest.digest()[:8], 'little') >> 1 or 1


def Differ(a: Any, b: Any) -> bool:
  """Whether two fingerprints are both known, and not the same."""
  return bool(a and b and a != b)
