"""Reads what a loop returns: metrics, failed checks and per-example outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import checks
from ciklo.executors.engine import protocol
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import loop
from ciklo.executors.tracing import steps


class Scores(NamedTuple):
  """The result of one pass over a data set."""

  values: dict[str, float]
  summaries: list[summary_utils.Summary]
  files: dict[str, str]


class Means:
  """Weighted means that add up over loops."""

  def __init__(self, sums: dict[str, np.ndarray] | None = None) -> None:
    self._sums = sums or {}

  @classmethod
  def Of(cls, step: steps.Step, totals: loop.Totals) -> Means:
    """Returns the metrics and scalar summaries of one loop. A metric wins a shared name."""
    pairs = np.asarray(totals.sums[:-1], np.float64).reshape(-1, 2)
    return cls(dict(reversed(list(zip(step.metrics + step.scalars, pairs, strict=True)))))

  def __add__(self, other: Means) -> Means:
    return Means({**self._sums, **{k: v + self._sums.get(k, 0) for k, v in other._sums.items()}})

  def Under(self, prefix: str) -> Means:
    """Returns the same with a start for each name."""
    return Means({prefix + name: sums for name, sums in self._sums.items()})

  def Pairs(self) -> dict[str, tuple[float, float]]:
    """Returns (mean, weight) by name, for the names that have any weight."""
    return {k: (float(total / w), float(w)) for k, (total, w) in sorted(self._sums.items()) if w}

  def Values(self) -> dict[str, float]:
    """Returns the means by name."""
    return {name: mean for name, (mean, _) in self.Pairs().items()}


def CheckLossResult(returned: Any, task: str) -> tuple[dict[str, Any], Any]:
  """Returns what `ComputeLoss` returned, if it has the right form."""
  if not (
    isinstance(returned, (tuple, list)) and len(returned) == 2 and isinstance(returned[0], dict)
  ):
    raise errors.UserError(f'{task}.ComputeLoss has to return two dicts: metrics and per-example.')
  for name, pair in returned[0].items():
    is_pair = isinstance(pair, (tuple, list)) and len(pair) == 2
    if not is_pair or any(
      tf.convert_to_tensor(x).shape.num_elements() not in (1, None) for x in pair
    ):
      raise errors.UserError(
        f"the metric '{name}' of {task} has to be two scalars: (value, weight)."
      )
  return returned[0], returned[1]


def RaiseFailures(step: steps.Step, totals: loop.Totals, global_step: int) -> None:
  """Raises for the first check that failed in a loop that started at `global_step`."""
  failed = [
    (i, message) for i, message in zip(totals.failed_at, step.checks, strict=True) if i >= 0
  ]
  if failed:
    i, message = min(failed, key=lambda pair: pair[0])
    at = global_step + i + 1 if step.trains else global_step
    kind = errors.UserError if isinstance(message, checks.Mistake) else errors.CikloError
    raise kind(f'{step.name} failed at step {at:,}: {message}')


def ByBatch(
  step: steps.Step,
  stack: batches.Batches,
  result: protocol.Result,
  batch_size: int,
  add_strings: bool = False,
) -> Iterator[Any]:
  """Yields the outputs of each replica's batch in the order of the examples, without filler rows.

  With `add_strings`, a dict of outputs also gets the batch's string fields that it lacks.
  """
  for i, examples in enumerate(stack.examples):
    for replica, arrays in enumerate(result.outputs):
      real = min(examples - replica * batch_size, batch_size)
      if real <= 0:
        break
      strings = {k: _Trim(x, real, batch_size) for k, x in stack.Strings(i, replica).items()}
      outputs = step.PackOutputs([_Trim(x[i], real, batch_size) for x in arrays], strings)
      if add_strings and isinstance(outputs, dict):
        host = NestedMap()
        for path, rows in strings.items():
          if '[' not in path:
            host.Set(path, rows)
        outputs.update({name: rows for name, rows in host.items() if name not in outputs})
      yield outputs


def Join(outputs: Iterable[Any]) -> Any:
  """Joins the outputs of several batches along their rows."""
  parts = list(outputs)
  if not parts:
    return {}
  return tf.nest.map_structure(lambda *xs: np.concatenate(list(map(np.atleast_1d, xs))), *parts)


def _Trim(x: Any, real: int, batch_size: int) -> Any:
  """Cuts off the filler. An output may have several rows for each example, as a beam does."""
  return x[: len(x) // batch_size * real] if np.ndim(x) and len(x) % batch_size == 0 else x
