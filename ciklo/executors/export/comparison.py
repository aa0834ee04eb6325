"""Tells how far an export's outputs are from those of the run's own model."""

from collections.abc import Mapping, Sequence
import logging
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.executors.export import examples
from ciklo.executors.export import loading
from ciklo.executors.export import subgraphs
from ciklo.executors.session import sessions

log = logging.getLogger('ciklo')

# From here on, an output's root mean square difference over its own is cause for a warning.
_FAR = 0.1


class Comparison:
  """Examples for each subgraph that has any, with the answers of the run's model.

  Attributes:
    batches: by subgraph.
  """

  def __init__(
    self, built: subgraphs.Subgraphs, values: Mapping[str, Any], read: examples.Reader, given: bool
  ) -> None:
    """`given` says that the examples are the user's, so that they have to fit some subgraph."""
    self.batches: dict[str, list[examples.Batch]] = {}
    self._wanted: dict[str, list[loading.Arrays]] = {}
    lacking = {}
    with tf.Graph().as_default() as graph:
      tf.import_graph_def(built.graph_def, name='')
    weights = {tensor: values[name] for name, tensor in built.weights.items()}
    with sessions.Open(graph, sessions.CpuConfig()) as session:
      session.run(built.initializers)
      for name, (outputs, inputs) in built.signatures.items():
        if name.endswith(subgraphs.WITH_NOTICES):
          continue
        fed = {key: graph.get_tensor_by_name(x) for key, x in inputs.items()}
        try:
          batches = examples.Batches(
            read, {k: tf.TensorSpec(x.shape, x.dtype) for k, x in fed.items()}
          )
          feeds = (weights | {inputs[k]: x for k, x in batch.items()} for batch in batches)
          self._wanted[name] = [session.run(outputs, feed) for feed in feeds]
          self.batches[name] = batches
        except errors.UserError as error:
          lacking[name] = error
        except tf.errors.InvalidArgumentError as error:
          lacking[name] = loading.Refusal(error)
        except (OSError, tf.errors.NotFoundError) as error:  # A user's input has lost its files.
          lacking[name] = errors.UserError(str(getattr(error, 'message', error)).split('\n')[0])
    if given and lacking and not any(batches[0] for batches in self.batches.values()):
      raise next(iter(lacking.values()))
    for name, reason in lacking.items():
      log.warning(
        "the subgraph '%s' is not tried or calibrated, for want of examples: %s Give --examples.",
        name,
        f'{str(reason).rstrip(".")}.',
      )

  def SetAside(self) -> dict[str, list[examples.Batch]]:
    """Returns half of each subgraph's batches, which are then not compared, unless it has one."""
    aside = {name: x[: max(len(x) // 2, 1)] for name, x in self.batches.items()}
    self.batches = {name: x[len(x) // 2 :] for name, x in self.batches.items()}
    self._wanted = {name: x[len(x) // 2 :] for name, x in self._wanted.items()}
    return aside

  def With(
    self, export: Mapping[str, loading.Signature], advice: str, rounded: bool = True
  ) -> dict[str, Any]:
    """Returns, by subgraph, the number of `examples` and a `Difference` for its `outputs`.

    A large difference is a warning if the export is `rounded`, and else an error.
    """
    report = {}
    for name, batches in self.batches.items():
      try:
        found = list(map(export[name].run, batches))
      except errors.UserError as error:
        raise errors.UserError(
          f"the export fails on the subgraph '{name}': {error} {advice}"
        ) from None
      outputs = {
        key: Difference([x[key] for x in self._wanted[name]], [x[key] for x in found])
        for key in sorted(self._wanted[name][0].keys() - subgraphs.NOTICES)
      }
      for key, difference in outputs.items():
        if difference is None:
          raise errors.UserError(
            f"the export gives NaN or infinity for '{key}', and the run's model does not. {advice}"
          )
        if difference.get('relative', 0) > _FAR:
          message = f"'{key}' differs by {difference['relative']:.0%} from that of the run's model."
          if not rounded:
            raise errors.UserError(f'the conversion has changed the model: {message} {advice}')
          log.warning('%s %s', message, advice)
      rows = (max((len(x) for x in batch.values() if x.ndim), default=1) for batch in batches)
      report[name] = {'examples': sum(rows), 'outputs': outputs}
    return report


def Difference(wanted: Sequence[Any], found: Sequence[Any]) -> dict[str, float] | None:
  """Compares one output over some batches. None says that only `found` has a NaN or an infinity.

  Returns:
    For floats of equal shapes the `largest` difference, and their root mean square `relative` to
    that of `wanted`. Otherwise the share of the rows that are the `same`.
  """
  pairs = [(np.atleast_1d(x), np.atleast_1d(y)) for x, y in zip(wanted, found, strict=True)]
  if pairs[0][0].dtype.kind != 'f' or any(x.shape != y.shape for x, y in pairs):
    same = [i < len(y) and np.array_equal(row, y[i]) for x, y in pairs for i, row in enumerate(x)]
    return {'same': float(np.mean(same or [True]))}
  x, y = (
    np.concatenate(list(map(np.ravel, side))).astype(float) for side in zip(*pairs, strict=True)
  )
  x, y = x[np.isfinite(x)], y[np.isfinite(x)]
  if not np.isfinite(y).all():
    return None
  size = float(np.linalg.norm(x))
  return {
    'largest': float(np.abs(x - y).max(initial=0)),
    'relative': float(np.linalg.norm(x - y)) / size if size else float(y.any()),
  }
