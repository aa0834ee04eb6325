"""Values that are read or made a piece at a time, so that nobody has to hold them whole."""

from collections.abc import Iterator, Sequence
import dataclasses
import itertools
import math
from typing import Any

import numpy as np

# A part of an array: a start and a stop for each axis.
Box = tuple[tuple[int, int], ...]


class Array:
  """A subclass defines `Read`. `np.asarray` reads all of it."""

  shape: tuple[int, ...]
  dtype: np.dtype

  def Read(self, box: Box) -> np.ndarray:
    """Returns a part."""
    raise NotImplementedError

  @property
  def ndim(self) -> int:
    return len(self.shape)

  @property
  def nbytes(self) -> int:
    return math.prod(self.shape) * self.dtype.itemsize

  def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.asarray(self.Read(Whole(self.shape)), dtype)


@dataclasses.dataclass
class Stacked(Array):
  """Arrays of one shape, lazy or not, along a new first axis."""

  parts: Sequence[Any]

  def __post_init__(self) -> None:
    self.shape, self.dtype = (len(self.parts), *self.parts[0].shape), self.parts[0].dtype

  def Read(self, box: Box) -> np.ndarray:
    result = np.empty(Sizes(box), self.dtype)
    for i, part in enumerate(self.parts[slice(*box[0])]):
      result[i] = Read(part, box[1:])
    return result


@dataclasses.dataclass
class Row(Array):
  """`source[index]`."""

  source: Any
  index: int

  def __post_init__(self) -> None:
    self.shape, self.dtype = self.source.shape[1:], self.source.dtype

  def Read(self, box: Box) -> np.ndarray:
    return Read(self.source, ((self.index, self.index + 1), *box))[0, ...]


def Read(value: Any, box: Box) -> np.ndarray:
  """Returns a part of an `Array`, or a view of one of NumPy's."""
  return value.Read(box) if isinstance(value, Array) else np.asarray(value)[Index(box)]


def Whole(shape: Sequence[int]) -> Box:
  """Returns the box of everything."""
  return tuple((0, size) for size in shape)


def Sizes(box: Box) -> tuple[int, ...]:
  """Returns a box's shape."""
  return tuple(stop - start for start, stop in box)


def Index(box: Box, within: Box | None = None) -> tuple[Any, ...]:
  """Returns the index of a box in the whole array, or in its part `within`."""
  origins = [start for start, _ in within] if within else [0] * len(box)
  return (*(slice(a - x, b - x) for (a, b), x in zip(box, origins, strict=True)), ...)


def Overlap(a: Box, b: Box) -> Box | None:
  """Returns what two boxes share, if anything."""
  box = tuple((max(x[0], y[0]), min(x[1], y[1])) for x, y in zip(a, b, strict=True))
  return box if all(start < stop for start, stop in box) else None


def Blocks(box: Box, most: int) -> Iterator[Box]:
  """Cuts a box into runs of at most `most` values, in the order in which they lie in memory."""
  sizes = Sizes(box)
  if math.prod(sizes) <= most:
    yield box
    return
  axis = next(i for i in range(len(box)) if math.prod(sizes[i + 1 :]) <= most)
  (start, stop), step = box[axis], most // math.prod(sizes[axis + 1 :])
  for place in itertools.product(*(range(*x) for x in box[:axis])):
    for first in range(start, stop, step):
      yield (*((i, i + 1) for i in place), (first, min(first + step, stop)), *box[axis + 1 :])
