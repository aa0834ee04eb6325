"""The executor's view of an input generator."""

from collections.abc import Callable, Generator, Iterator
import contextlib
import functools
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.inputs import base_input_generator
from ciklo.executors.engine import protocol
from ciklo.executors.tracing import batches

# Returns that many replica batches as arrays [batches, ...], and the number of real rows in them.
# Fewer, or none, come at the end of the data. Rows after the real ones hold anything.
Read = Callable[[int], tuple[NestedMap, int]]
Stream = Generator[batches.Batches, None, None]


def AsBatch(result: Any, method: str) -> NestedMap:
  """Returns the tensors that a method of an input gave."""
  if not isinstance(result, dict):
    raise errors.UserError(f'{method} has to return a NestedMap, not a {type(result).__name__}.')
  return NestedMap(result).Filter(lambda x: x is not None).Transform(tf.convert_to_tensor)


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
    first_step: what `StartAt` was told.
  """

  name: str
  generator: base_input_generator.BaseInputGenerator
  batch_size: int
  spec: NestedMap
  varies = may_end_early = False
  first_step = 0

  @functools.cached_property
  def whole(self) -> batches.Bucket:
    """The shape of a batch that is of no bucket."""
    return batches.Bucket(self.batch_size, self.spec)

  def Buckets(self) -> list[batches.Bucket]:
    """Returns the shapes that steps take. Finding them may need the data."""
    return [self.whole]

  def Stride(self, bucket: batches.Bucket) -> int:
    """Returns how far one replica's batch of a bucket moves the position."""
    return bucket.batch_size

  def StepShares(self) -> list[float]:
    """Returns the part of training's steps that each of `Buckets` takes."""
    return [1.0]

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

  def StartAt(self, step: int) -> None:
    """Tells which training step the position that is opened next belongs to."""
    self.first_step = step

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
    """Returns the size of the numbers in one replica's largest batch."""
    return max(bucket.Bytes() for bucket in self.Buckets())


class Bucketed(Source):
  """One whose steps differ in shape. No stack holds two shapes, and each names its own.

  Attributes:
    run_steps: the most training steps in a row that surely have one shape.
  """

  run_steps = 1

  def Dropped(self, position: int) -> int:
    """Returns how far `Steps` has to be read and dropped to reach `position`."""
    return 0

  def Describe(self) -> str:
    """Returns a line about the buckets."""
    raise NotImplementedError

  def Steps(
    self, replicas: int, position: int, step: int, chunk: int, share: protocol.Share | None = None
  ) -> Stream:
    """Yields training's steps after `position` examples, or one host's rows of them."""
    raise NotImplementedError

  def Pass(self, replicas: int, limit: float, chunk: int) -> Stream:
    """Yields each of the first `limit` examples once, in stacks of up to `chunk` steps."""
    raise NotImplementedError
