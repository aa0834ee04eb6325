"""What the executor asks of a device, and the way CPUs and GPUs provide it."""

from collections.abc import Callable, Sequence
import functools
import itertools
from typing import Any

import tensorflow as tf

from ciklo.core.state import step_context
from ciklo.executors.session import feeds
from ciklo.executors.session import sessions
from ciklo.executors.tracing import loop

# Maps (seats, shared arguments, arguments by seat) to (shared results, results by seat).
Computation = Callable[[Sequence[loop.Seat], Any, list[Any]], tuple[Any, list[Any]]]
_QUEUE_CAPACITY = 2


class Device:
  """Data-parallel replicas, one on each of some TensorFlow devices, joined by collective ops.

  One loop holds all replicas, and each has its own copy of the variables.

  Attributes:
    kind: 'CPU', 'GPU' or 'TPU'.
    replica_devices: the device of each replica.
    hosts: by host CPU, the replicas that it feeds.
    variable_device: where the variables that checkpoints hold are.
    target: the server that the session connects to, or ''.
    config: the session's settings.
    sum_dtype: the type in which metrics are summed over a loop.
  """

  sum_dtype = tf.float64

  def __init__(
    self, replica_devices: Sequence[str], config: sessions.Config, target: str = ''
  ) -> None:
    self.replica_devices, self.config, self.target = list(replica_devices), config, target
    specs = [tf.DeviceSpec.from_string(name) for name in replica_devices]
    self.kind = specs[0].device_type
    self.hosts: dict[str, list[int]] = {}
    for replica, spec in enumerate(specs):
      host = spec.replace(device_type='CPU', device_index=0).to_string()
      self.hosts.setdefault(host, []).append(replica)
    # Grappler also rewrites the functions that XLA is to compile, into ops that XLA lacks.
    may_compile = self.num_replicas == 1 and self.kind != 'TPU'
    config.graph_options.rewrite_options.disable_meta_optimizer = may_compile
    # It would merge sums of two into longer ones, whose order of addition varies.
    config.graph_options.rewrite_options.arithmetic_optimization = 'OFF'
    config.graph_options.optimizer_options.do_function_inlining = self.kind != 'TPU'
    self.variable_device = self.replica_devices[0]
    self._instance_keys = itertools.count(1)

  @property
  def num_replicas(self) -> int:
    """The number of replicas."""
    return len(self.replica_devices)

  @property
  def default_feed(self) -> feeds.Feed:
    """Infeed for several replicas, since it moves each batch straight to its own device."""
    return feeds.Feed.STAGED if self.num_replicas == 1 else feeds.Feed.INFEED

  def Describe(self) -> str:
    """Names the devices."""
    count, names = self.num_replicas, self.replica_devices
    shown = names if count <= 8 else [names[0], '...', names[-1]]
    return f'{count} {self.kind} replica{"s" * (count > 1)} ({", ".join(shown)})'

  def Replicas(self, index: tf.Tensor) -> step_context.Replicas:
    """Returns the view of the replica `index`."""
    return step_context.Replicas() if self.num_replicas == 1 else _Replicas(self, index)

  def AllReduce(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    """Sums tensors of one type over the replicas, in one message."""
    _KeepLoopsFolded()
    wide = tensors[0].dtype if tensors[0].dtype in (tf.float64, tf.int64) else None
    wide = wide or (tf.float32 if tensors[0].dtype.is_floating else tf.int64)
    packed = tf.concat([tf.reshape(tf.cast(x, wide), [-1]) for x in tensors], 0)
    total = tf.raw_ops.CollectiveReduceV2(
      input=packed,
      group_size=self.num_replicas,
      group_key=1,
      instance_key=next(self._instance_keys),
      ordering_token=[],
      merge_op='Add',
      final_op='Id',
      # NCCL needs all replicas to start their sums in one order. A traced function keeps that of
      # its stateful ops. A TensorFlow without NCCL uses the ring.
      communication_hint='nccl' if self.kind == 'GPU' else 'ring',
    )
    parts = tf.split(total, [x.shape.num_elements() for x in tensors])
    return [tf.cast(tf.reshape(y, x.shape), x.dtype) for x, y in zip(tensors, parts, strict=True)]

  def Replicate(
    self,
    computation: Computation,
    shared: Any,
    by_replica: list[Any],
    mirror: Callable[..., Any],
    per_replica: Sequence[tf.Variable] = (),
  ) -> tuple[Any, list[Any], list[Any]]:
    """Builds `computation` for all replicas. Returns its results, and more that has to be run.

    `mirror` gives a variable's copy on a device. `per_replica` lists those whose copies differ.
    """
    seats = [
      loop.Seat(i, i, name, functools.partial(mirror, device=name))
      for i, name in enumerate(self.replica_devices)
    ]
    return *computation(seats, shared, by_replica), []

  def Infeed(self, specs: Sequence[tf.TensorSpec]) -> feeds.Channel:
    """Returns a channel from the hosts to the replicas."""
    return Queues(self, specs)

  def Outfeed(self, specs: Sequence[tf.TensorSpec]) -> feeds.Channel:
    """Returns a channel from the replicas to the hosts."""
    return Queues(self, specs)

  def Explain(self, error: tf.errors.OpError) -> Exception:
    """Returns a clearer error in place of one that the device caused."""
    return error


class _Replicas(step_context.Replicas):
  def __init__(self, device: Device, index: tf.Tensor) -> None:
    self._device, self.count, self.index = device, device.num_replicas, index

  def Sum(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    @tf.custom_gradient
    def Total(*parts: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., Any]]:
      # Every replica's loss depends on the sum, so its gradient is a sum over them too.
      def Gradient(*grads: tf.Tensor | None) -> list[tf.Tensor]:
        pairs = zip(parts, grads, strict=True)
        dense = [tf.zeros_like(x) if g is None else tf.ensure_shape(g, x.shape) for x, g in pairs]
        return self._device.AllReduce(dense)

      return self._device.AllReduce(list(parts)), Gradient

    result = list(tensors)
    for dtype in dict.fromkeys(x.dtype for x in tensors):
      places = [i for i, x in enumerate(tensors) if x.dtype == dtype and x.shape != [0]]
      if places:
        for i, total in zip(places, Total(*(tensors[i] for i in places)), strict=True):
          result[i] = total
    return result


def _KeepLoopsFolded() -> None:
  """Keeps each inner loop around the present op from being unfolded into the graph.

  Unfolded, each replica's loop is a frame of its own, and sums of other frames never meet.
  """

  def Keep(graph: tf.Graph) -> None:
    for op in graph.get_operations():
      if op.type == 'While' and _HasSum(graph, op.get_attr('body').name):
        op._clear_attr('_lower_using_switch_merge')

  # A loop's op is made after its body, and can be changed until the function around it is whole.
  graph = tf.compat.v1.get_default_graph()
  while (graph := getattr(graph, 'outer_graph', None)) and graph.building_function:
    graph._add_scope_exit_callback(functools.partial(Keep, graph))


def _HasSum(graph: tf.Graph, function: str) -> bool:
  nodes = graph._get_function(function).cached_definition.node_def
  called = (
    x for node in nodes for attr in node.attr.values() for x in (attr.func, *attr.list.func)
  )
  return any(node.op == 'CollectiveReduceV2' for node in nodes) or any(
    _HasSum(graph, x.name) for x in called if x.name
  )


class Queues:
  """A channel made of one bounded queue for each replica, on its host."""

  def __init__(self, device: Device, specs: Sequence[tf.TensorSpec]) -> None:
    self._specs = specs
    self._queues: dict[int, tf.queue.FIFOQueue] = {}
    for host, replicas in device.hosts.items() if specs else ():
      with tf.device(host):
        for replica in replicas:
          self._queues[replica] = tf.queue.FIFOQueue(_QUEUE_CAPACITY, [s.dtype for s in specs])

  def Put(self, replica: int, tensors: Sequence[tf.Tensor]) -> tf.Operation:
    queue = self._queues[replica]
    with tf.device(queue.queue_ref.device):
      return queue.enqueue(list(tensors))

  def Get(self, replica: int) -> list[tf.Tensor]:
    queue = self._queues[replica]
    with tf.device(queue.queue_ref.device):
      tensors = tf.nest.flatten(queue.dequeue())
      return [tf.ensure_shape(x, spec.shape) for x, spec in zip(tensors, self._specs, strict=True)]
