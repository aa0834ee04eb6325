"""Reads the sources of a mixture by turns, in an order that depends on the position alone."""

from collections.abc import Sequence
import fractions
import functools
import math

import numpy as np

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.inputs import text_input
from ciklo.executors.inputs import indexed
from ciklo.executors.inputs import shuffling
from ciklo.executors.inputs import source


class MixedSource(indexed.IndexedSource):
  """The examples of all sources are numbered in one row.

  In training each source goes through its own epochs. An evaluation reads every example once, and
  takes the sources by turns too, so that one that stops early has seen them all.
  """

  generator: text_input.TextInput

  def __init__(self, name: str, generator: text_input.TextInput) -> None:
    super().__init__(name, generator)
    self._parts = [indexed.IndexedSource(name, one) for one in generator.sources]
    self._weights = Whole([fractions.Fraction(str(x)) for x in generator.weights.values()])

  @functools.cached_property
  def _sizes(self) -> list[int]:
    assert self.generator.prepared_tokenizer  # A run notes the vocabulary of the whole.
    return [part.Size() for part in self._parts]

  def Size(self) -> int:
    return sum(self._sizes)

  def Shares(self, position: int) -> list[source.Share]:
    counts = Counts(self._weights, np.array([position]))[:, 0].tolist()
    weights = [weight / sum(self._weights) for weight in self._weights]
    return list(map(source.Share, self.generator.weights, weights, self._sizes, counts))

  def Parts(self) -> list[indexed.Part]:
    firsts = np.cumsum([0, *self._sizes]).tolist()
    return list(map(indexed.Part, self._parts, self._weights, firsts))

  def TrainingOrder(self) -> shuffling.Slicer:
    return ByTurns(self._weights, [_From(x.first, x.source.TrainingOrder()) for x in self.Parts()])

  def PassOrder(self) -> shuffling.Slicer:
    return ByTurns(self._sizes, [_From(part.first, np.arange) for part in self.Parts()])

  def Ask(self, indices: np.ndarray, question: indexed.Question) -> NestedMap:
    firsts = np.cumsum([0, *self._sizes])
    owners = np.searchsorted(firsts, indices, 'right') - 1
    read = [
      NestedMap(question(self._parts[i].generator, indices[owners == i] - firsts[i]))
      for i in np.unique(owners)
    ]
    places = np.argsort(np.argsort(owners, kind='stable'))
    fields = zip(*(one.Flatten() for one in read), strict=True)
    return read[0].Pack(np.concatenate(field)[places] for field in fields)


def _From(first: int, order: shuffling.Slicer) -> shuffling.Slicer:
  return lambda start, stop: first + order(start, stop)


def Whole(weights: Sequence[fractions.Fraction]) -> list[int]:
  """Returns integers in the same proportions."""
  scale = math.lcm(*(weight.denominator for weight in weights))
  return [int(weight * scale) for weight in weights]


def ByTurns(weights: Sequence[int], orders: Sequence[shuffling.Slicer]) -> shuffling.Slicer:
  """Returns the order that takes from each of `orders` in proportion to its weight."""

  def Between(start: int, stop: int) -> np.ndarray:
    indices, counts = np.empty(stop - start, np.int64), Counts(weights, np.arange(start, stop + 1))
    for order, own in zip(orders, counts, strict=True):
      if own[-1] > own[0]:
        indices[np.diff(own) > 0] = order(int(own[0]), int(own[-1]))
    return indices

  return Between


def Counts(weights: Sequence[int], totals: np.ndarray) -> np.ndarray:
  """Returns [sources, totals]: how many of the first so many examples come from each source.

  The sources are halved again and again, and each half gets its share, rounded. So a count never
  falls as the total grows, and it is off by at most a half for each halving.
  """
  if len(weights) == 1:
    return totals[None]
  left, right = weights[: len(weights) // 2], weights[len(weights) // 2 :]
  whole = sum(weights)
  taken = ((2 * sum(left) * totals.astype(object) + whole) // (2 * whole)).astype(np.int64)
  return np.concatenate([Counts(left, taken), Counts(right, totals - taken)])
