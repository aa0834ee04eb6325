"""What a layer may know about the job that is building it."""

import contextlib
import dataclasses
from typing import Any, ClassVar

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

  # In Lingvo's terms, every job is one client whose replicas each have one device.
  mode: ClassVar[Any] = 'sync'
  job: ClassVar[Any] = 'trainer_client'
  task: ClassVar[Any] = 0
  is_executor_tpu: ClassVar[Any] = False
  num_tpu_hosts: ClassVar[Any] = 0
  num_devices_per_split: ClassVar[Any] = 1
  num_devices_per_replica: ClassVar[Any] = 1
  num_splits_per_replica: ClassVar[Any] = 1
  input_device: ClassVar[Any] = ''
  input_targets: ClassVar[Any] = ()
  tf_data_service_address: ClassVar[Any] = ''

  @property
  def num_replicas(self) -> int:
    """The same as `num_splits_per_client`."""
    return self.num_splits_per_client

  @property
  def total_worker_devices(self) -> int:
    """The same as `num_splits_per_client`."""
    return self.num_splits_per_client

  @property
  def tpus_per_replica(self) -> int:
    """1 in a graph for a TPU, and else 0."""
    return int(self.device_kind == 'TPU')

  @property
  def synchronous(self) -> bool:
    """Whether the replicas take each step together."""
    return self.mode == 'sync'

  @property
  def asynchronous(self) -> bool:
    """The opposite."""
    return not self.synchronous

  def WorkerDeviceInModelSplit(self, device_index: int) -> str:
    """Returns '', with which `tf.device` leaves an op where the executor puts it."""
    return ''

  def GetPlacer(self, strategy: None = None) -> Any:
    """The same."""
    return ''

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


def UseTpu() -> bool:
  """Whether the graph that is being built is meant for a TPU."""
  return Current().device_kind == 'TPU'
