"""Recall at k and the mean reciprocal rank, where each query is held against a whole data set."""

from collections.abc import Callable, Hashable, Iterator, Sequence
import functools
from typing import Any, NamedTuple

import numpy as np

from ciklo.core.scoring import basic
from ciklo.core.text import notices
from ciklo.tasks.retrieval import contrastive

_SCORES_AT_ONCE = 1 << 22


class _Found(NamedTuple):
  """For each query: its rank and its best partner's score, and the nearest items with theirs."""

  rank: np.ndarray
  score: np.ndarray
  nearest: np.ndarray
  nearest_score: np.ndarray
  nearest_right: np.ndarray


class _Side:
  """The distinct items of one tower, and which of them each pair has."""

  def __init__(self) -> None:
    self.numbers: dict[Hashable, int] = {}
    self.embeddings: list[np.ndarray] = []
    self.descriptions: list[dict[str, Any]] = []
    self.of_pair: list[int] = []


class Pool(basic.BaseMetric):
  """Gathers the pairs of a data set, and searches them in both directions.

  An item that comes several times is one query and one candidate, and any of its partners is a
  right answer. Its rank is 1 plus the number of wrong candidates that are not behind the best right
  one, so ties and NaNs count against the model.
  """

  def __init__(self, towers: Sequence[str], num_neighbours: int = 0) -> None:
    first, second = towers
    self.directions = [(first, second), (second, first)]
    self._sides, self._num_neighbours = {name: _Side() for name in towers}, num_neighbours
    self._found: dict[tuple[str, str], _Found] = {}

  def Update(
    self, tower: str, key: Hashable, embedding: np.ndarray, description: dict[str, Any]
  ) -> None:
    """Adds one tower's item of its next pair. Equal items have equal keys."""
    side, self._found = self._sides[tower], {}
    side.of_pair.append(side.numbers.setdefault(key, len(side.numbers)))
    if len(side.numbers) > len(side.embeddings):
      side.embeddings.append(embedding)
      side.descriptions.append(description)

  def Size(self, tower: str) -> int:
    """Returns how many items a tower has been given, equal ones included."""
    return len(self._sides[tower].of_pair)

  def Ranks(self, query: str, result: str) -> np.ndarray:
    """Returns the rank of each distinct query, from 1."""
    return self._Search(query, result).rank

  def Scores(self, recall_at: Sequence[int]) -> dict[str, basic.BaseMetric]:
    """Returns `recall_at_<k>` and `mrr`: for each direction, and as the mean of the two."""
    measures: dict[str, Any] = {
      f'recall_at_{k}': functools.partial(np.greater_equal, k) for k in recall_at
    }
    measures['mrr'] = functools.partial(np.divide, 1)
    scores: dict[str, basic.BaseMetric] = {}
    for name, measure in measures.items():
      scores[name] = _Mean(self, self.directions, measure)
      for query, result in self.directions:
        scores[f'{name}_{query}_to_{result}'] = _Mean(self, [(query, result)], measure)
    return scores

  def Records(self) -> Iterator[dict[str, Any]]:
    """Yields each query with its `rank`, its partner's `score` and the `nearest` candidates."""
    for query, result in self.directions:
      candidates = [
        {k: x for k, x in one.items() if k != notices.KEY}
        for one in self._sides[result].descriptions
      ]
      rows = zip(self._sides[query].descriptions, *self._Search(query, result), strict=True)
      for description, rank, score, *neighbours in rows:
        nearest = [
          candidates[i] | {'score': round(float(cosine), 4), 'right': bool(right)}
          for i, cosine, right in zip(*neighbours, strict=True)
        ]
        found = {'rank': int(rank), 'score': round(float(score), 4), 'nearest': nearest}
        yield {'tower': query, **description, **found}

  def _Search(self, query: str, result: str) -> _Found:
    if (query, result) not in self._found:
      blocks = zip(*self._Blocks(self._sides[query], self._sides[result]), strict=True)
      self._found[query, result] = _Found(*map(np.concatenate, blocks))
    return self._found[query, result]

  def _Blocks(self, queries: _Side, results: _Side) -> Iterator[_Found]:
    """Takes some queries at a time, so that memory does not grow with the square of the set."""
    candidates = np.stack(results.embeddings)
    rows, columns = np.array([queries.of_pair, results.of_pair])
    size = max(_SCORES_AT_ONCE // len(candidates), 1)
    count = min(self._num_neighbours, len(candidates))
    for start in range(0, len(queries.embeddings), size):
      scores = np.stack(queries.embeddings[start : start + size]) @ candidates.T
      right, here = np.zeros(scores.shape, bool), (start <= rows) & (rows < start + size)
      right[rows[here] - start, columns[here]] = True
      best = np.where(right, scores, -np.inf).max(1)
      ranks = 1 + np.sum(~right & ~(scores < best[:, None] - contrastive.TIE), 1)
      order = (
        right * contrastive.TIE - scores
      )  # A right answer comes after those that it ties with.
      nearest = np.argpartition(order, max(count - 1, 0), 1)[:, :count].copy()
      nearest = np.take_along_axis(nearest, np.take_along_axis(order, nearest, 1).argsort(1), 1)
      yield _Found(
        ranks, best, nearest, *(np.take_along_axis(x, nearest, 1) for x in (scores, right))
      )


class _Mean(basic.BaseMetric):
  """A function of the rank, averaged over the queries and then over some directions."""

  def __init__(
    self,
    pool: Pool,
    directions: Sequence[tuple[str, str]],
    measure: Callable[[np.ndarray], np.ndarray],
  ) -> None:
    self._pool, self._directions, self._measure = pool, directions, measure

  @property
  def value(self) -> float:
    return float(np.mean([self._measure(self._pool.Ranks(*x)).mean() for x in self._directions]))
