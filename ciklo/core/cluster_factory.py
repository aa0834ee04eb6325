"""What a layer may know about the job that is building it."""

from collections.abc import Iterator
import contextlib
import contextvars
import dataclasses


@dataclasses.dataclass(frozen=True)
class Cluster:
  """The mode and size of the job.

  Attributes:
    do_eval: whether layers are to act as in evaluation, without dropout for instance.
    num_splits_per_client: the number of data-parallel replicas.
    device_kind: what the graph is meant for: 'CPU', 'GPU' or 'TPU'; or '' outside a job.
    logdir: the job's log directory, or '' outside a job.
  """

  do_eval: bool = False
  num_splits_per_client: int = 1
  device_kind: str = ''
  logdir: str = ''

  @contextlib.contextmanager
  def Scope(self) -> Iterator['Cluster']:
    """Makes this the current cluster of the thread."""
    token = _CURRENT.set(self)
    try:
      yield self
    finally:
      _CURRENT.reset(token)


_CURRENT = contextvars.ContextVar[Cluster]('cluster')


def Current() -> Cluster:
  """Returns the innermost cluster; outside any, one replica in training."""
  return _CURRENT.get(Cluster())


def SetEval(mode: bool) -> contextlib.AbstractContextManager[Cluster]:
  """Returns a scope within which `do_eval` is `mode`."""
  return dataclasses.replace(Current(), do_eval=mode).Scope()


def UseTpu() -> bool:
  """Whether the graph that is being built is meant for a TPU."""
  return Current().device_kind == 'TPU'
