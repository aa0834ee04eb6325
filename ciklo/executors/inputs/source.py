"""The executor's view of an input generator."""

from collections.abc import Callable, Iterator
import contextlib

import numpy as np

from ciklo.core.nested_map import NestedMap

# Returns that many replica batches as arrays [batches, ...], and the number of real rows in them.
# Fewer, or none, come at the end of the data. Rows after the real ones hold anything.
Read = Callable[[int], tuple[NestedMap, int]]


class Source:
  """Batches of one data set.

  Attributes:
    name: the data set's name.
    batch_size: rows in one replica's batch.
    spec: a `tf.TensorSpec` for each field of that batch.
    exact: whether training can continue from any position.
    varies: whether `spec` has sizes that change. Each read then gives one batch, as it comes.
    may_end_early: whether a pass may have fewer examples than `Size`.
  """

  name: str
  batch_size: int
  spec: NestedMap
  exact: bool
  varies = may_end_early = False

  def Size(self) -> float | None:
    """Returns the number of examples, infinity for "until it ends", or None if unknown."""
    raise NotImplementedError

  @contextlib.contextmanager
  def Open(self, position: int | None) -> Iterator[Read]:
    """Starts the training stream after `position` examples, or for None one pass in order."""
    raise NotImplementedError

  def BytesPerBatch(self) -> int:
    """Returns the size of the numbers in one replica's batch."""
    numeric = [s for s in self.spec.Flatten() if s.dtype.as_numpy_dtype is not np.object_]
    return sum(s.shape.num_elements() * s.dtype.size for s in numeric)
