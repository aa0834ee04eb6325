"""Builds a corpus part by part: on all cores, and from where an earlier build was stopped."""

from collections.abc import Callable, Iterator, Mapping, Sequence
import contextlib
import threading
from typing import Any

import numpy as np

from ciklo.core.data import workers
from ciklo.core.text import corpus
from ciklo.core.text import records

# Takes the place in the records from which to go on, or None. Yields parts, each with the place
# after it.
Parts = Callable[[Any], Iterator[tuple[Any, Any]]]
# Takes an `append` for one group, its records, of which none is blank, and the number of those
# before. Returns the group's facts.
BuildGroup = Callable[[corpus.Append, list[records.Record], int], Mapping[str, Any]]
_own_thread = threading.local()


def Note(**more: Any) -> None:
  """Adds to the facts of what this thread is building.

  Of those named `first...` the first counts, of `longest...` the largest, and others are summed.
  """
  facts = getattr(_own_thread, 'facts', {})
  for name, value in more.items():
    if name.startswith('first'):
      facts.setdefault(name, value)
    else:
      both = facts.get(name, 0), value
      facts[name] = max(both) if name.startswith('longest') else sum(both)


@contextlib.contextmanager
def Noting(facts: dict[str, Any]) -> Iterator[dict[str, Any]]:
  """Has `Note` add to `facts`, and yields them."""
  outer, _own_thread.facts = getattr(_own_thread, 'facts', {}), facts
  try:
    yield facts
  finally:
    _own_thread.facts = outer


def Worked(
  append: corpus.Writer, parts: Parts, work: Callable[[Any], Any], threads: bool = False
) -> Iterator[Any]:
  """Yields `work` of each part, in order. It is done as `workers.Map` says, and may `Note` facts.

  A build that was stopped goes on after the last part that it kept, so a builder holds whatever it
  carries from one part to the next in `append.state`.
  """

  def Noted(item: tuple[Any, Any]) -> tuple[Any, dict[str, Any], Any]:
    with Noting({}) as facts:
      return work(item[0]), facts, item[1]

  with contextlib.closing(workers.Map(Noted, parts(append.state.get('place')), threads)) as results:
    for result, facts, place in results:
      Note(**facts)
      yield result
      append.state['place'] = place
      append.Keep()


def ByGroups(
  append: corpus.Writer,
  groups: Callable[[int], Iterator[list[records.Record]]],
  build: BuildGroup,
  ends: Sequence[str],
) -> bool:
  """Builds from groups of records that need not know of each other. Returns if there were any.

  Args:
    append: that of the corpus.
    groups: yields those that follow so many records.
    build: its facts are given to `Note`.
    ends: the arrays to which `build` appends lengths. They hold 0 and then the running sums.
  """

  def Groups(place: Any) -> Iterator[tuple[Any, Any]]:
    read, kept = place or (0, 0)
    for group in groups(read):
      filled = [record for record in group if not record.blank]
      read, kept = read + len(group), kept + len(filled)
      if filled:
        yield (filled, kept - len(filled)), (read, kept)

  def Work(part: tuple[list[records.Record], int]) -> list[tuple[str, np.ndarray]]:
    arrays: list[tuple[str, np.ndarray]] = []
    Note(**build(lambda name, values: arrays.append((name, np.asarray(values))), *part))
    return arrays

  totals = append.state.setdefault('totals', {})
  for name in (x for x in ends if x not in totals):
    append(name, [totals.setdefault(name, 0)])
  for arrays in Worked(append, Groups, Work):
    for name, values in arrays:
      if name in ends and len(values):
        values = totals[name] + np.cumsum(values)
        totals[name] = int(values[-1])
      append(name, values)
  return 'place' in append.state
