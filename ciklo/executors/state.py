"""The values of a job's variables: starting, reading, replacing and snapshotting them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.state import variables
from ciklo.executors import sessions

Values = dict[str, np.ndarray]
# Values cross the session in groups of about this size, far below gRPC's limit on a message.
_GROUP_BYTES = 64 << 20


class State:
  """The store's variables, and their mirrors on the other replicas' devices."""

  def __init__(
    self, store: variables.Store, host: str, session: Callable[[], sessions.Session]
  ) -> None:
    self._store, self._host, self._session = store, host, session
    self._mirrors: dict[tuple[str, str], tf.Variable] = {}
    self._started: set[Any] = set()
    self._setters: dict[str, tuple[tf.Tensor, tf.Operation]] = {}
    self._shadows: dict[str, tuple[tf.Operation, tf.Tensor, tf.Operation]] = {}

  def Mirror(self, variable: tf.Variable, device: str) -> tf.Variable:
    """Returns the copy of `variable` on `device`."""
    if device in ('', self._store.device):
      return variable
    key = variables.SpecOf(variable).name, device
    if key not in self._mirrors:
      with tf.init_scope(), self._store.graph.device(None), tf.device(device):
        self._mirrors[key] = tf.Variable(variable.read_value(), trainable=False, name='mirror')
    return self._mirrors[key]

  def Start(self) -> None:
    """Gives its first value to each variable and mirror that has none."""
    for group in (self._store.by_name, self._mirrors):
      if fresh := [key for key in group if key not in self._started]:
        self._session().run([group[key].initializer for key in fresh])  # type: ignore[index]
        self._started.update(fresh)

  def Read(self, names: Sequence[str] | None = None) -> Values:
    """Returns the values of the named variables, or of all."""
    self.Start()
    by_name, values = self._store.by_name, {}
    for group in self._Groups(list(by_name) if names is None else names):
      values.update(self._session().run({name: by_name[name] for name in group}))
    return values

  def Write(self, values: Mapping[str, Any]) -> None:
    """Sets variables, on all replicas."""
    with self._store.graph.as_default(), tf.device(self._store.device):
      for name in sorted(values.keys() - self._setters.keys()):
        variable = self._store.by_name[name]
        value = tf.compat.v1.placeholder(variable.dtype, variable.shape)
        self._setters[name] = value, variable.assign(value, read_value=False)
    for group in self._Groups(list(values)):
      # Copied, since a variable would share the memory of an array that the caller may change.
      feed = {self._setters[name][0]: np.array(values[name]) for name in group}
      self._session().run([self._setters[name][1] for name in group], feed)
    self._started.update(values)
    self._started -= {key for key in self._mirrors if key[0] in values}

  def Snapshot(self) -> Callable[[], Values]:
    """Holds the present values, and returns a function with which any thread collects them, once.

    On a CPU this copies nothing: a step gives its variables new buffers, and the snapshot keeps the
    old ones. Take the next snapshot only after collecting this one.
    """
    self.Start()
    names = list(self._store.by_name)
    with self._store.graph.as_default(), tf.device(self._host):
      for name in names:
        if name not in self._shadows:
          self._shadows[name] = _Shadow(name, self._store.by_name[name])
    session = self._session()
    session.run([self._shadows[name][0] for name in names])

    def Collect() -> Values:
      values = {}
      for group in self._Groups(names):
        values.update(session.run({name: self._shadows[name][1] for name in group}))
      session.run([self._shadows[name][2] for name in names])
      return values

    return Collect

  def _Groups(self, names: Sequence[str]) -> Iterator[list[str]]:
    group: list[str] = []
    size = 0
    for name in names:
      variable = self._store.by_name[name]
      group.append(name)
      size += variable.shape.num_elements() * variable.dtype.size
      if size >= _GROUP_BYTES:
        yield group
        group, size = [], 0
    if group:
      yield group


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
