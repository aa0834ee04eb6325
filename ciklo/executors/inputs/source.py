"""The executor's view of an input generator."""

from collections.abc import Callable, Iterator
import contextlib
from typing import NamedTuple

import numpy as np

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.inputs import base_input_generator

# Returns that many replica batches as arrays [batches, ...], and the number of real rows in them.
# Fewer, or none, come at the end of the data. Rows after the real ones hold anything.
Read = Callable[[int], tuple[NestedMap, int]]


class Share(NamedTuple):
  """One source of a mixture: its share of the examples, its size, and how many have been taken."""

  name: str
  weight: float
  size: int
  taken: int

  @property
  def epochs(self) -> float:
    """How often it has been gone through."""
    return self.taken / self.size


class Source:
  """Batches of one data set.

  Attributes:
    name: the data set's name.
    generator: the input generator.
    batch_size: rows in one replica's batch.
    spec: a `tf.TensorSpec` for each field of that batch.
    varies: whether `spec` has sizes that change. Each read then gives one batch, as it comes.
    may_end_early: whether a pass may have fewer examples than `Size`.
  """

  name: str
  generator: base_input_generator.BaseInputGenerator
  batch_size: int
  spec: NestedMap
  varies = may_end_early = False

  @property
  def obstacle(self) -> str:
    """What keeps a resumed run from getting the same batches, such as 'calls Python', or ''."""
    return ''

  @property
  def exact(self) -> bool:
    """Whether a resumed run gets the batches of one that never stopped, up to `ReplayLimit`."""
    return not self.obstacle

  def ReplayLimit(self) -> int | None:
    """Returns the last position that can be reached by reading, or None if there is no need to."""
    return None

  def Replayed(self, position: int) -> int:
    """Returns how many batches have to be read and dropped after `Open(position)`."""
    return 0

  def Size(self) -> float | None:
    """Returns the number of examples, infinity for "until it ends", or None if unknown."""
    raise NotImplementedError

  @contextlib.contextmanager
  def Open(self, position: int | None) -> Iterator[Read]:
    """Starts the training stream after `position` examples, or for None one pass in order."""
    raise NotImplementedError

  def Shares(self, position: int) -> list[Share]:
    """Returns the sources of a mixture, as they stand after so many examples of training."""
    return []

  def BytesPerBatch(self) -> int:
    """Returns the size of the numbers in one replica's batch."""
    numeric = [s for s in self.spec.Flatten() if s.dtype.as_numpy_dtype is not np.object_]
    return sum(s.shape.num_elements() * s.dtype.size for s in numeric)
