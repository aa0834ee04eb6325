"""The values of a job's variables: starting, reading, replacing and snapshotting them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
import dataclasses
import functools
import logging
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import memory
from ciklo.executors.engine import protocol
from ciklo.executors.session import sessions

log = logging.getLogger('ciklo')

Values: TypeAlias = protocol.Values
# Values cross the session in groups of about this size, far below gRPC's limit on a message.
_GROUP_BYTES = 64 << 20


class State:
  """The arrays of the store's variables, and their mirrors on the other replicas' devices.

  The value of a per-replica variable is that of all its copies, joined along the first axis.

  Attributes:
    first_values: gives, by name, values that replace the initial ones of a new run.
  """

  def __init__(
    self,
    store: variables.Store,
    host: str,
    session: Callable[[], sessions.Session],
    replica_devices: Sequence[str],
  ) -> None:
    self._store, self._host, self._session = store, host, session
    self._replica_devices = replica_devices
    self.first_values: Callable[[], Values] | None = None
    self._declared, self._holds_snapshot = 0, False
    self._arrays: dict[str, tf.Variable] = {}
    self._copies: dict[tuple[Any, str], tf.Variable] = {}
    self._mirrors: dict[tuple[str, str], tf.Variable] = {}
    self._started: set[Any] = set()
    self._given: set[str] = set()
    self._setters: dict[Any, tuple[tf.Tensor, tf.Operation]] = {}
    self._shadows: dict[str, list[tuple[tf.Operation, tf.Tensor, tf.Operation]]] = {}

  def Mirror(self, variable: tf.Variable, device: str) -> tf.Variable:
    """Returns the copy of `variable` on `device`."""
    if variables.IsPerReplica(variable):
      return self._Copy(variable, device)
    if device in ('', self._store.device):
      return self._store.ArrayOf(variable)
    key = variables.SpecOf(variable).name, device
    if key not in self._mirrors:
      with tf.init_scope(), self._store.graph.device(None), tf.device(device):
        self._mirrors[key] = tf.Variable(variable.read_value(), trainable=False, name='mirror')
    return self._mirrors[key]

  def MakeArrays(self) -> None:
    """Adds the variables that are declared so far to the graph."""
    for name, variable in self._store.by_name.items():
      if not variables.IsPerReplica(variable):
        self._arrays[name] = self._store.ArrayOf(variable)
      self._Parts(variable)
    self._declared = len(self._store.by_name)

  def Start(self) -> None:
    """Gives its first value to each variable and mirror that has none."""
    if self.first_values and variables.GLOBAL_STEP not in self._given:
      self.Write({k: x for k, x in self.first_values().items() if k not in self._given})
    self.first_values = None
    if self._declared < len(self._store.by_name):
      self.MakeArrays()
    for group in (self._arrays, self._mirrors, self._copies):
      if fresh := [key for key in group if key not in self._started]:
        self._Initialize([group[key] for key in fresh])  # type: ignore[index]
        self._started.update(fresh)

  def Read(self, names: Sequence[str] | None = None) -> Values:
    """Returns the values of the named variables, or of all."""
    self.Start()
    by_name, values = self._store.by_name, {}
    for group in self._Groups(list(by_name) if names is None else names):
      values.update(self._Fetch({name: self._Parts(by_name[name]) for name in group}))
    return values

  def View(self, names: Sequence[str]) -> dict[str, Any]:
    """Is `Read`, but lazy for more than one group. Read in their order, each is fetched once."""
    groups = list(map(tuple, self._Groups(names)))
    if len(groups) < 2 or any(variables.IsPerReplica(self._store.by_name[x]) for x in names):
      return self.Read(names)
    held: Values = {}

    def Fetch(group: Sequence[str], name: str) -> np.ndarray:
      if name not in held:
        held.clear()
        held.update(self.Read(group))
      return held[name]

    return {
      name: _View(self._store.by_name[name], functools.partial(Fetch, group, name))
      for group in groups
      for name in group
    }

  def Write(self, values: Mapping[str, Any]) -> None:
    """Sets variables, on all replicas."""
    pieces = {name: self._Split(self._store.by_name[name], x) for name, x in values.items()}
    with self._store.graph.as_default():
      for ref in (ref for own in pieces.values() for ref in own if ref not in self._setters):
        with tf.device(ref.deref().device):
          value = tf.compat.v1.placeholder(ref.deref().dtype, ref.deref().shape)
          self._setters[ref] = value, ref.deref().assign(value, read_value=False)
    for group in self._Groups(list(values)):
      pairs = [(self._setters[ref], x) for name in group for ref, x in pieces[name].items()]
      # Copied, since a variable would share the memory of an array that the caller may change.
      feed = {placeholder: np.array(x) for (placeholder, _), x in pairs}
      self._session().run([assign for (_, assign), _ in pairs], feed)
    self._given.update(values)
    written = {self._store.by_name[name].ref() for name in values}
    self._started |= {*values, *(key for key in self._copies if key[0] in written)}
    self._started -= {key for key in self._mirrors if key[0] in values}

  def Clear(self, per_replica: Sequence[tf.Variable]) -> None:
    """Puts all replicas' copies of some variables back to zero, ahead of the next call."""
    self._started -= {(v.ref(), device) for v in per_replica for device in self._replica_devices}

  def Snapshot(self, *without: str) -> Callable[[], Values]:
    """Holds the present values, and returns a function with which any thread collects them, once.

    On a CPU this copies nothing: a step gives its variables new buffers, and the snapshot keeps the
    old ones. Take the next snapshot only after collecting this one.
    """
    self.Start()
    names = self._AllBut(without)
    with self._store.graph.as_default(), tf.device(self._host):
      for name in names:
        if name not in self._shadows:
          parts = self._Parts(self._store.by_name[name])
          self._shadows[name] = [_Shadow(f'{name}/{i}', part) for i, part in enumerate(parts)]
    session = self._session()
    session.run([hold for name in names for hold, _, _ in self._shadows[name]])
    self._holds_snapshot = True

    def Collect() -> Values:
      values = {}
      for group in self._Groups(names):
        values.update(self._Fetch({name: [x for _, x, _ in self._shadows[name]] for name in group}))
      session.run([release for name in names for _, _, release in self._shadows[name]])
      self._holds_snapshot = False
      return values

    return Collect

  def Store(self, stem: str, without: Collection[str] = ()) -> bundle_writing.Finish:
    """Returns what writes the present values. While a snapshot waits, they are read at once.

    If they are too large to be held beside the next ones, they are also written at once.
    """
    names = sorted(self._AllBut(without))
    if sum(memory.Bytes(self._store.by_name[x]) for x in names) > bundle_writing.Allowance():
      return [bundle_writing.Write(f'{stem}.0', self.View(names))].pop
    waits = self._holds_snapshot
    collect = [self.Read(names)].pop if waits else self.Snapshot(*without)
    return lambda: bundle_writing.Write(f'{stem}.0', collect())

  def StoreNow(self, stem: str, names: Sequence[str]) -> list[str]:
    """Writes some variables, a group at a time."""
    return bundle_writing.Write(f'{stem}.0', self.View(sorted(names)))

  def _AllBut(self, names: Collection[str]) -> list[str]:
    left_out = set(names)
    return [name for name in self._store.by_name if name not in left_out]

  def _Copy(self, variable: tf.Variable, device: str) -> tf.Variable:
    key = variable.ref(), device
    if key not in self._copies:
      graph = self._store.graph
      with graph.as_default(), tf.init_scope(), graph.device(None), tf.device(device):
        zeros = tf.zeros(variable.shape, variable.dtype)
        self._copies[key] = tf.Variable(zeros, trainable=False, name='per_replica')
    return self._copies[key]

  def _Parts(self, variable: tf.Variable) -> list[tf.Variable]:
    """Returns the variables that hold the value of `variable`."""
    if not variables.IsPerReplica(variable):
      return [self._store.ArrayOf(variable)]
    return [self._Copy(variable, device) for device in self._replica_devices]

  def _Fetch(self, parts: Mapping[str, list[Any]]) -> Values:
    found = self._session().run(parts)
    return {name: x[0] if len(x) == 1 else np.concatenate(x) for name, x in found.items()}

  def _Split(self, variable: tf.Variable, value: Any) -> dict[Any, Any]:
    """Returns the value of each of `_Parts`, by `ref()`."""
    if not variables.IsPerReplica(variable):
      return {self._store.ArrayOf(variable).ref(): value}
    refs = [part.ref() for part in self._Parts(variable)]
    shape = (len(refs) * variable.shape[0], *variable.shape[1:])
    if np.shape(value) != shape:
      name = variables.SpecOf(variable).name
      log.warning('%s was %s and is now %s, so it starts empty.', name, np.shape(value), shape)
      value = np.zeros(shape, variable.dtype.as_numpy_dtype)
    return dict(zip(refs, np.split(np.asarray(value), len(refs)), strict=True))

  def _Initialize(self, arrays: Sequence[tf.Variable]) -> None:
    # Unless its value is fed, a fill is folded into a constant, of which the session keeps copies.
    fills = (x.op for one in arrays for x in one.initializer.inputs if x.op.type == 'Fill')
    values = (op.inputs[1] for op in fills if op.inputs[1].op.type == 'Const')
    feed = {x: tf.make_ndarray(x.op.get_attr('value')) for x in values if x.graph.is_feedable(x)}
    self._session().run([x.initializer for x in arrays], feed)

  def _Groups(self, names: Sequence[str]) -> Iterator[list[str]]:
    group: list[str] = []
    size = 0
    for name in names:
      variable = self._store.by_name[name]
      group.append(name)
      size += variable.shape.num_elements() * variable.dtype.size * len(self._Parts(variable))
      if size >= _GROUP_BYTES:
        yield group
        group, size = [], 0
    if group:
      yield group


@dataclasses.dataclass
class _View(lazy.Array):
  variable: tf.Variable
  fetch: Callable[[], np.ndarray]

  def __post_init__(self) -> None:
    self.shape = tuple(self.variable.shape)
    self.dtype = np.dtype(self.variable.dtype.as_numpy_dtype)

  def Read(self, box: lazy.Box) -> np.ndarray:
    return lazy.Read(self.fetch(), box)


def _Shadow(name: str, variable: tf.Variable) -> tuple[tf.Operation, tf.Tensor, tf.Operation]:
  """Returns the op that holds a variable's value, that value, and the op that lets it go."""
  handle = tf.raw_ops.VarHandleOp(
    dtype=variable.dtype, shape=variable.shape, shared_name=f'snapshot/{name}'
  )
  return (
    tf.raw_ops.AssignVariableOp(resource=handle, value=variable.read_value()),
    tf.raw_ops.ReadVariableOp(resource=handle, dtype=variable.dtype),
    tf.raw_ops.DestroyResourceOp(resource=handle),
  )
