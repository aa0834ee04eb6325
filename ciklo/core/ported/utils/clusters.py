"""A cluster that is described by params, as Lingvo's is. A job takes its own from its flags."""

from __future__ import annotations

from collections.abc import Callable
import contextlib
import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import context
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.ported.utils import thread_state

_EXECUTORS = 'executor_tpu', 'host_driven_executor_tpu'
_SIDE_JOBS = 'controller', 'train_summaries', 'evaler', 'decoder'
_JOBS = 'trainer', 'trainer_client', 'worker', *_EXECUTORS, *_SIDE_JOBS
_INFEEDS = thread_state.ThreadLocalStack()


def _JobSpec(replicas: int) -> hyperparams.Params:
  p = hyperparams.Params()
  p.Define('name', '/job:localhost', "The start of its devices' names.")
  p.Define('replicas', replicas, 'Number of its processes.')
  p.Define('targets', '', 'Their addresses, between commas.')
  p.Define('cpus_per_replica', 1, 'CPU devices of each.')
  p.Define('gpus_per_replica', 0, 'GPUs of each.')
  p.Define('devices_per_split', 1, 'Devices that share one copy of the model.')
  p.Define('tpus_per_replica', 0, 'TPU cores of each.')
  p.Define('num_tpu_hosts', 0, 'Machines that hold those cores.')
  p.Define('additional_worker_names', [], 'Further names, for `all_worker_names`.')
  return p


class _Following:
  """An attribute that follows the params. What is assigned to it waits in the instance's dict."""

  def __init__(self, read: Callable[[Any], Any]) -> None:
    self._read = read

  def __set_name__(self, owner: type, name: str) -> None:
    self._name = name

  def __get__(self, cluster: Any, owner: type | None = None) -> Any:
    return self if cluster is None else self._read(cluster)

  def __set__(self, cluster: Any, value: Any) -> None:
    vars(cluster)[self._name] = value


def _Read(read: Callable[[Any], Any]) -> Any:
  """Returns a `_Following`, which stands for an attribute of any type."""
  return _Following(read)


def _Field(name: str) -> Any:
  return _Read(lambda cluster: cluster.params.Get(name))


def _Splits(cluster: Cluster) -> int:
  together = cluster.synchronous and cluster.job in ('trainer_client', *_EXECUTORS)
  return cluster.num_splits_per_replica * (cluster.job_spec.replicas if together else 1)


def _AddsSummary(cluster: Cluster) -> bool:
  wanted = cluster.params.add_summary
  return cluster.job in _SIDE_JOBS if wanted is None else wanted


@dataclasses.dataclass(frozen=True, eq=False)
class Cluster(cluster_factory.Cluster):
  """Is made from `Cluster.Params()`, or from the attributes of its base. It follows its `params`.

  No device is used. In a job, which places all ops itself, the methods that place give ''.
  """

  described_by: Any = dataclasses.field(default=None, repr=False)

  do_eval = _Read(lambda self: bool(self.params.do_eval))
  in_unit_test = _Read(lambda self: bool(self.params.in_unit_test))
  add_summary = _Read(_AddsSummary)
  num_splits_per_client = _Read(_Splits)
  sequential = _Field('require_sequential_input_order')
  logdir, mode, job, task = map(_Field, ['logdir', 'mode', 'job', 'task'])
  reporting_job, tf_data_service_address = map(_Field, ['reporting_job', 'tf_data_service_address'])

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Any]:
    """Returns the description of one CPU that trains."""
    p = hyperparams.InstantiableParams(cls)
    p.Define('mode', 'async', "With 'sync', one client drives all workers.")
    p.Define('job', 'trainer', f'The role of this process: {_JOBS}.')
    p.Define('task', 0, 'Its number among those of that role.')
    p.Define('logdir', '', 'The log directory.')
    present = 'controller', 'train_summaries', 'worker', 'ps'
    for name in (*present, 'input', 'evaler', 'decoder'):
      p.Define(name, _JobSpec(int(name in present)), 'The machines of that role.')
    p.Define('tf_data_service_address', '', 'For an input of your own to read.')
    p.Define('add_summary', None, 'Whether summaries are wanted. None: unless the role trains.')
    p.Define('do_eval', None, 'Whether layers act as in evaluation.')
    p.Define('in_unit_test', None, 'Whether a test is running.')
    p.Define('split_id', 0, 'Which copy of the model is being built.')
    p.Define('require_sequential_input_order', None, 'Whether inputs keep order. None: do_eval.')
    p.Define('xla_device', None, "With 'tpu', layers act as for one.")
    p.Define('reporting_job', 'evaler', 'The role whose scores a tuner would read.')
    carried.Hints(p, 'Checks are always on.', enable_asserts=None, enable_check_numerics=None)
    return p

  def __post_init__(self) -> None:
    given = vars(self)
    if isinstance(given['do_eval'], hyperparams.Params):
      around = cluster_factory.Current()  # It knows what params cannot say.
      given |= {x.name: getattr(around, x.name) for x in dataclasses.fields(around)} | {
        'described_by': given['do_eval'].MutableCopy()
      }
      check = validation.Validator(self.params, 'cluster')
      check.Choice('mode', ['sync', 'async'])
      check.Choice('job', _JOBS)
      return
    p = given['described_by'] = (given['described_by'] or self.Params()).MutableCopy()
    if given['num_splits_per_client'] != self.num_splits_per_client:
      p.Set(mode='sync', job='trainer_client', worker=_JobSpec(given['num_splits_per_client']))
    p.require_sequential_input_order = given['sequential']
    for name in ('do_eval', 'in_unit_test', 'add_summary', 'logdir'):
      if given[name] != getattr(self, name):
        p.Set(**{name: given[name]})

  def __enter__(self) -> Cluster:
    if self.params.xla_device == 'tpu':
      vars(self)['device_kind'] = 'TPU'
    super().__enter__()
    return self

  @staticmethod
  def Top() -> Cluster | None:
    """Returns the innermost cluster that was entered, if any."""
    return Current() if context.Current().clusters else None

  @property
  def params(self) -> Any:
    """The cluster's own copy of its params."""
    return self.described_by

  @property
  def job_spec(self) -> Any:
    """The machines of this role."""
    return self.params.Get(self.job if self.job in _SIDE_JOBS else 'worker')

  is_executor_tpu = property(lambda self: self.job in _EXECUTORS)
  tpus_per_replica = property(lambda self: self.job_spec.tpus_per_replica)
  num_tpu_hosts = property(lambda self: self.job_spec.num_tpu_hosts)
  num_devices_per_split = property(lambda self: self.job_spec.devices_per_split)
  num_devices_per_replica = property(lambda self: _Devices(self.job_spec))

  @property
  def num_splits_per_replica(self) -> int:
    """How many copies of the model one process has."""
    splits, rest = divmod(self.num_devices_per_replica, self.num_devices_per_split)
    if rest:
      raise errors.Refused(
        f'devices_per_split is {self.num_devices_per_split}, which does not divide the '
        f'{self.num_devices_per_replica} devices of a replica.'
      )
    return splits

  @property
  def total_worker_devices(self) -> int:
    """The devices of all workers, whatever this role is."""
    return self.params.worker.replicas * _Devices(self.params.worker)

  @property
  def all_worker_names(self) -> list[str]:
    """The names of this role's jobs."""
    return [self.job_spec.name, *self.job_spec.additional_worker_names]

  @property
  def input_targets(self) -> list[str]:
    """The addresses of the input machines."""
    return list(filter(None, self.params.input.targets.split(',')))

  @property
  def worker_cluster_def(self) -> Any:
    """The `ClusterDef` of the workers' addresses, or None without any."""
    worker = self.params.worker
    addresses = [x.removeprefix('grpc://') for x in worker.targets.split(',') if x]
    jobs = {worker.name.removeprefix('/job:'): addresses}
    return tf.train.ClusterSpec(jobs).as_cluster_def() if addresses else None

  def ListDevices(self, job_spec: Any) -> np.ndarray:
    """Returns the names of a role's devices, as [replica, device]."""
    kind, count = 'GPU', job_spec.gpus_per_replica
    if not count:
      kind, count = 'CPU', job_spec.num_tpu_hosts or job_spec.cpus_per_replica
    names = np.empty([job_spec.replicas, count], object)
    for i, j in np.ndindex(names.shape):
      replica, task = (i, 0) if self.job in ('evaler', 'decoder') else (0, i)
      names[i, j] = MakeDeviceString(job_spec.name, replica, task, kind, j)
    return names

  @property
  def available_devices(self) -> np.ndarray:
    """Those of `ListDevices` that this process computes on."""
    if self.tpus_per_replica:
      cores = range(self.num_devices_per_split)
      return np.array([[f'device:TPU_REPLICATED_CORE:{i}' for i in cores]], object)
    devices = self.ListDevices(self.job_spec)
    together = self.job in ('trainer_client', *_EXECUTORS)
    return devices if together else devices[self.task : self.task + 1]

  @property
  def input_device(self) -> str:
    """Where inputs are read, or ''."""
    own = self.synchronous and self.params.input.replicas and not _InJob()
    return self.ListDevices(self.params.input)[0, 0] if own else ''

  def WorkerDeviceInModelSplit(self, device_index: int) -> str:
    """Returns one of the devices of the model's copy `split_id`. The index wraps around."""
    devices, split, size = self.available_devices, self.params.split_id, self.num_devices_per_split
    if _InJob() or not devices.size:
      return ''
    if split not in range(self.num_splits_per_client):
      raise errors.UserError(f'split_id is {split}, but there are {self.num_splits_per_client}.')
    return devices.flat[(split * size + device_index % size) % devices.size]

  def GetPlacer(self, strategy: None = None) -> Any:
    """Returns an argument for `tf.device` that puts each variable on the emptiest `ps` device."""
    if strategy is not None:
      raise errors.UserError(f'GetPlacer has no strategy {strategy!r}.')
    if _InJob():
      return ''
    own = self.ListDevices(self.job_spec)[self.task, 0]
    if self.job in ('evaler', 'decoder'):
      return own
    loads = dict.fromkeys(sorted(self.ListDevices(self.params.ps).flat), 0)

    def Place(op: tf.Operation) -> str:
      if op.device or op.type not in ('VarHandleOp', 'VariableV2'):
        return op.device or own
      emptiest = min(loads, key=loads.__getitem__)
      values = tf.TensorShape(op.get_attr('shape')).num_elements()
      loads[emptiest] += op.get_attr('dtype').size * (2**24 if values is None else values)
      return emptiest

    return Place


def _Devices(job_spec: Any) -> int:
  return job_spec.gpus_per_replica or job_spec.tpus_per_replica or job_spec.cpus_per_replica


def _InJob() -> bool:
  return context.Current().store is not None


_class = Cluster


def SetCluster(cls: type[Cluster]) -> None:
  """Has the functions of this module return a subclass."""
  global _class
  _class = cls


def Current() -> Cluster:
  """Returns the innermost cluster. For a job's, or outside any, that is a copy."""
  own = cluster_factory.Current()
  if isinstance(own, Cluster):
    return own
  p: Any = _class.Params().Set(
    do_eval=own.do_eval, in_unit_test=own.in_unit_test, logdir=own.logdir
  )
  if context.Current().clusters:
    p.Set(mode=own.mode, job=own.job, add_summary=own.add_summary)
    p.worker.Set(replicas=own.num_splits_per_client, tpus_per_replica=own.tpus_per_replica)
  return _class(p.Set(require_sequential_input_order=own.sequential))


def _Changed(**values: Any) -> Cluster:
  current = Current()
  cluster = type(current)(current.params)
  cluster.params.Set(**values)
  return cluster


def SetEval(mode: bool) -> Cluster:
  """Returns a scope within which `do_eval` is `mode`."""
  return _Changed(do_eval=mode)


def SetRequireSequentialInputOrder(mode: bool) -> Cluster:
  """Returns a scope within which `require_sequential_input_order` is `mode`."""
  return _Changed(require_sequential_input_order=mode)


def SetModelSplit(split_id: int) -> Cluster:
  """Returns a scope within which another copy of the model is being built."""
  return _Changed(split_id=split_id)


def ForTestingWorker(
  mode: str | None = None,
  job: str | None = None,
  gpus: int | None = None,
  split_size: int | None = None,
  tpus: int | None = None,
  add_summary: bool | None = None,
  cpus: int | None = None,
  do_eval: bool | None = None,
  num_tpu_hosts: int | None = None,
) -> Cluster:
  """Returns the current cluster, with a worker of those devices, `split_size` to a model's copy."""
  worker = {
    'gpus_per_replica': gpus,
    'tpus_per_replica': tpus,
    'cpus_per_replica': cpus,
    'devices_per_split': split_size,
    'num_tpu_hosts': 1 if num_tpu_hosts is None and tpus is not None else num_tpu_hosts,
  }
  given = {'mode': mode, 'job': job, 'add_summary': add_summary, 'do_eval': do_eval}
  given |= {f'worker.{name}': value for name, value in worker.items()}  # type: ignore[misc]
  return _Changed(**{path: value for path, value in given.items() if value is not None})


def MakeDeviceString(
  job_name: str, replica_id: int, task_id: int, device_name: str, device_id: int
) -> str:
  """Returns a device's full name. `job_name` is such as '/job:worker'."""
  return f'{job_name}/replica:{replica_id}/task:{task_id}/device:{device_name}:{device_id}'


def ParseDeviceString(device_str: str) -> NestedMap:
  """Returns those of `job`, `replica`, `task` and the kind of `device` that a name has."""
  spec = tf.DeviceSpec.from_string(device_str)
  parts = NestedMap(job=spec.job, replica=spec.replica, task=spec.task, device=spec.device_type)
  return parts.Filter(lambda part: part is not None)


class InfeedContext(NamedTuple):
  """Which of several readers an input is."""

  infeed_host_index: int
  num_infeed_hosts: int


def InfeedContextScope(
  infeed_host_index: int, num_infeed_hosts: int
) -> contextlib.AbstractContextManager[InfeedContext]:
  """Within it, `GetInfeedContext` returns these."""
  return _INFEEDS.Pushed(InfeedContext(infeed_host_index, num_infeed_hosts))


def GetInfeedContext() -> InfeedContext:
  """Returns the innermost scope's. A job opens none: its input gives the whole of each batch."""
  return _INFEEDS.Top(InfeedContext(0, 1))
