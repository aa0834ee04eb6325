"""Runs recorded calls on this machine's device, and holds them to the CPU's and to themselves."""

import hashlib
import pathlib
from typing import Any, NamedTuple

import numpy as np

from benchmarks.accelerator import bundle as bundle_lib

# As between the two engines. Adam magnifies the rounding of a gradient near zero.
_MOST_FOR_STATE, _MOST_FOR_RESULTS = 0.02, 5e-3


class Outcome(NamedTuple):
  """What one call has shown.

  Attributes:
    state: the distance from the CPU's new state, over how far that has moved.
    results: the largest distance of another result, over the CPU's norm of it.
    integers: how many whole numbers differ from the CPU's.
    repeats: whether it gave the same bits each time, and in two halves if it trains.
    digest: of those bits, to compare with another process or machine.
  """

  state: float
  results: float
  integers: int
  repeats: bool
  digest: str

  @property
  def good(self) -> bool:
    close = self.state <= _MOST_FOR_STATE and self.results <= _MOST_FOR_RESULTS
    return close and self.repeats and not self.integers


def Check(path: pathlib.Path) -> Outcome:
  """Compiles and runs the call in a file of `lowering.Record`."""
  bundle = bundle_lib.Read(path)
  compiled, written, at = bundle.Compile(), bundle.source.written, len(bundle.state)
  given, wanted = bundle.arrays['arguments'], bundle.arrays['results']

  def Run(arguments: list[np.ndarray]) -> list[np.ndarray]:
    return list(map(np.array, bundle_lib.Call(compiled, *bundle_lib.Place(arguments))))

  found = Run(given)
  repeats = all(_Digest(Run(given)) == _Digest(found) for _ in range(4))
  if path.name.endswith('.train.npz') and len(given[at]) == 1:
    [[steps, first]], state = given[at], given[:written]
    for span in ([steps // 2, first], [steps - steps // 2, first + steps // 2]):
      state = Run([*state, *given[written:at], np.int32([span]), *given[at + 1 :]])[:written]
    repeats &= _Digest(state) == _Digest(found[:written])

  floats = [i for i, x in enumerate(wanted) if x.dtype.kind not in 'biu']
  own = [i for i in floats if i < written]
  state = _Distance(found, wanted, own) / (_Distance(given, wanted, own) or 1)
  zeros = list(map(np.zeros_like, wanted))
  others = [_Distance(found, wanted, [i]) / (_Distance(zeros, wanted, [i]) or 1) for i in floats]
  whole = [np.sum(x != y) for x, y in zip(found, wanted, strict=True) if y.dtype.kind in 'biu']
  return Outcome(state, np.max(others[len(own) :]), int(sum(whole)), repeats, _Digest(found))


def _Distance(xs: list[Any], ys: list[Any], places: list[int]) -> float:
  pairs = ((xs[i].astype(float), ys[i].astype(float)) for i in places)
  with np.errstate(invalid='ignore'):  # Equal infinities, as of a search's empty places, agree.
    return np.sqrt(sum(np.sum(np.where(x == y, 0, x - y) ** 2) for x, y in pairs))


def _Digest(arrays: list[np.ndarray]) -> str:
  return hashlib.sha256(b''.join(x.tobytes() for x in arrays)).hexdigest()[:8]
