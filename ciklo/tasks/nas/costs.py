"""What the networks of a search space cost, in multiply-adds for one image."""

from typing import NamedTuple

import numpy as np

from ciklo.core.layers import adapters
from ciklo.core.model import base_layer


def AtOnePosition(layer: base_layer.BaseLayer) -> int:
  """Counts the entries of a layer's filters and matrices. Adapters merge into those, for free."""
  owners = (x for x in layer.Walk() if not isinstance(x, adapters.LowRank))
  weights = (w for owner in owners for w in owner.OwnVariables().values() if w.trainable)
  return sum(w.shape.num_elements() for w in weights if w.shape.rank > 1)


class Costs(NamedTuple):
  """The part that all networks have, and each candidate's as [edges, candidates]."""

  fixed: int
  table: np.ndarray

  def Of(self, chosen: np.ndarray | bool) -> int:
    """Returns the cost of a network, given which gates [edges, candidates] are open."""
    return self.fixed + int((self.table * chosen).sum())

  def Least(self) -> int:
    """Returns the cost of the cheapest network."""
    return self.fixed + int(self.table.min(1).sum())

  def Likeliest(self, chances: np.ndarray, budget: float) -> np.ndarray:
    """Returns the open gates, one on each edge, of the likeliest network within a budget.

    That is a knapsack problem. Edge by edge, it keeps the beginnings that no cheaper one beats.
    """
    surprises = -np.log(np.fmax(chances.astype(np.float64), 1e-300))
    front: list[tuple[int, float, tuple[int, ...]]] = [(self.fixed, 0.0, ())]
    for prices, own in zip(self.table.tolist(), surprises.tolist(), strict=True):
      longer = sorted(
        (cost + price, surprise + own[i], (*picks, i))
        for cost, surprise, picks in front
        for i, price in enumerate(prices)
        if cost + price <= budget
      )
      front = longer[:1]
      for one in longer:
        if one[1] < front[-1][1]:
          front.append(one)
    return np.eye(chances.shape[1], dtype=bool)[list(front[-1][2])]
