"""What a layer may know about the job that is building it."""

import contextlib
import dataclasses

from ciklo.core.base import context


@dataclasses.dataclass(frozen=True)
class Cluster:
  """The mode and size of the job. Within `with cluster:` it is the thread's current one.

  Attributes:
    do_eval: whether layers are to act as in evaluation, without dropout for instance.
    num_splits_per_client: the number of data-parallel replicas.
    device_kind: the `kind` of the job's `target.Target`, which is what layers ask.
    logdir: the job's log directory, or '' outside a job.
    add_summary: whether summaries are collected, as they are in a job.
    in_unit_test: whether a `test_utils.TestCase` is running.
    sequential: if set, replaces `require_sequential_input_order`.
    uncompiled_eval: that field of the target.
    joined: how many replicas' batches a step sees as one.
    pads_to_buckets: whether `GenericInput` pads to a few sizes, and not to a batch's longest.
  """

  do_eval: bool = False
  num_splits_per_client: int = 1
  device_kind: str = ''
  logdir: str = ''
  add_summary: bool = False
  in_unit_test: bool = False
  sequential: bool | None = None
  uncompiled_eval: bool = False
  joined: int = 1
  pads_to_buckets: bool = False

  @property
  def num_replicas(self) -> int:
    """The same as `num_splits_per_client`."""
    return self.num_splits_per_client

  @property
  def require_sequential_input_order(self) -> bool:
    """Whether an input may not shuffle."""
    return self.do_eval if self.sequential is None else self.sequential

  def Scope(self) -> contextlib.AbstractContextManager['Cluster']:
    """Returns a scope within which this is the current cluster."""
    return self

  def __enter__(self) -> 'Cluster':
    context.Set(clusters=(*context.Current().clusters, self))
    return self

  def __exit__(self, *unused: object) -> None:
    context.Set(clusters=context.Current().clusters[:-1])


_OUTSIDE = Cluster()


def Current() -> Cluster:
  """Returns the innermost cluster; outside any, one replica in training."""
  return (context.Current().clusters or [_OUTSIDE])[-1]


def SetEval(mode: bool) -> Cluster:
  """Returns a scope within which `do_eval` is `mode`."""
  return dataclasses.replace(Current(), do_eval=mode)


def SetRequireSequentialInputOrder(mode: bool) -> Cluster:
  """Returns a scope within which `require_sequential_input_order` is `mode`."""
  return dataclasses.replace(Current(), sequential=mode)


def ForTestingWorker(
  *,
  gpus: int | None = None,
  tpus: int | None = None,
  cpus: int | None = None,
  add_summary: bool = False,
  do_eval: bool = False,
  mode: str = 'sync',
  job: str = 'trainer_client',
) -> Cluster:
  """Returns a scope in which layers see a replica for each device. No device is used."""
  replicas = (tpus or gpus or cpus or 1) if (mode, job) == ('sync', 'trainer_client') else 1
  own = {'do_eval': bool(do_eval), 'add_summary': bool(add_summary)}
  return dataclasses.replace(Current(), num_splits_per_client=replicas, **own)  # type: ignore[arg-type]


def UseTpu() -> bool:
  """Whether the graph that is being built is meant for a TPU."""
  return Current().device_kind == 'TPU'
