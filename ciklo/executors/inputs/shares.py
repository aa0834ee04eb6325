"""Reads one host's rows of each training batch."""

from ciklo.executors.engine import protocol
from ciklo.executors.inputs import bucketed
from ciklo.executors.inputs import indexed
from ciklo.executors.inputs import joined
from ciklo.executors.inputs import source as source_lib
from ciklo.executors.inputs import streams


def CanShare(source: source_lib.Source) -> bool:
  """Whether some rows of a batch can be read without the others."""
  inner = source.inner if isinstance(source, joined.JoinedSource) else None
  return isinstance(inner, indexed.IndexedSource) or isinstance(source, bucketed.BucketedSource)


def OwnRows(
  source: source_lib.Source, share: protocol.Share, start: protocol.InputStart
) -> streams.Stream:
  """Yields a share of the steps that `streams.Training` does."""
  if isinstance(source, bucketed.BucketedSource):
    yield from source.Steps(1, start.position, start.step, start.chunk, share)
    return
  assert isinstance(source, joined.JoinedSource) and isinstance(source.inner, indexed.IndexedSource)
  order, per_step = source.inner.TrainingOrder(), source.batch_size
  position, steps = start.position, start.chunk - start.step % start.chunk
  while True:
    yield source.inner.OwnRows(order(position, position + steps * per_step), steps, share)
    position, steps = position + steps * per_step, start.chunk
