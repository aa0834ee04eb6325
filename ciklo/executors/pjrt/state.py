"""The values of a job's variables, as arrays on a machine's devices."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
import dataclasses
import logging
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.state import first_values as first_values_lib
from ciklo.core.state import layouts
from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import memory
from ciklo.executors.engine import protocol
from ciklo.executors.pjrt import shards as shards_lib
from ciklo.executors.session import sessions

log = logging.getLogger('ciklo')

_GROUP_BYTES = 64 << 20  # Values go to the hosts in groups of about this size.
_T = TypeVar('_T')


class State:
  """A per-replica variable is one array with all replicas' rows, which the devices share.

  Attributes:
    first_values: gives, by name, values that replace the initial ones of a new run.
  """

  def __init__(
    self, store: variables.Store, shards: shards_lib.Shards, mesh: mesh_lib.Mesh
  ) -> None:
    self._store, self._shards, self._mesh = store, shards, mesh
    self.first_values: Callable[[], protocol.Values] | None = None
    self._unsaved: dict[Any, str] = {}  # The names of the evaluations' own state.
    self._given: set[str] = set()
    self._started = 0

  def NameOf(self, variable: tf.Variable) -> str:
    """Returns the name of a variable's array."""
    name = variables.SpecOf(variable).name
    if self._store.by_name.get(name) is variable:
      return name
    return self._unsaved.setdefault(variable.ref(), f'{name}:{len(self._unsaved)}')

  def LayoutOf(self, variable: tf.Variable) -> mesh_lib.Layout:
    """Returns how the mesh cuts a variable."""
    return layouts.Of(variables.SpecOf(variable), self._mesh)

  def Start(self) -> None:
    """Gives its first value to each variable that has none."""
    if self.first_values and variables.GLOBAL_STEP not in self._given:
      self.Write({k: x for k, x in self.first_values().items() if k not in self._given})
    self.first_values = None
    if self._started < len(self._store.by_name) + len(self._unsaved):
      known = [*self._store.by_name.values(), *(ref.deref() for ref in self._unsaved)]
      self._Initialize([v for v in known if self.NameOf(v) not in self._shards.arrays])
      self._started = len(known)

  def Read(self, names: Sequence[str] | None = None) -> protocol.Values:
    """Returns the values of the named variables, or of all."""
    views = self.View(list(self._store.by_name) if names is None else names)
    found: protocol.Values = {}
    for group in _Groups(views, lambda name: views[name].nbytes):
      arrays = self._shards.Get([(name, lazy.Whole(views[name].shape)) for name in group])
      found |= {name: x[()] for name, x in zip(group, arrays, strict=True)}
    return found

  def View(self, names: Sequence[str]) -> dict[str, Any]:
    """Is `Read` for lazy values."""
    self.Start()
    return {name: _View(self._shards, name) for name in names}

  def WithNan(self, names: Sequence[str]) -> list[str]:
    """Returns those of some variables that hold a NaN."""
    self.Start()
    return self._shards.WithNan(names)

  def Store(self, stem: str, without: Collection[str] = ()) -> bundle_writing.Finish:
    """Has each host write its shards of the present values."""
    self.Start()
    return self._shards.Store(stem, sorted(self._store.by_name.keys() - set(without)))

  def StoreNow(self, stem: str, names: Sequence[str]) -> list[str]:
    """Has each host write its shards of some variables, and waits for all."""
    self.Start()
    return self._shards.Store(stem, names, now=True)()

  def Write(self, values: Mapping[str, Any]) -> None:
    """Sets variables."""
    self._Put([(self._store.by_name[name], x) for name, x in values.items()])
    self._given.update(values)

  def Clear(self, per_replica: Sequence[tf.Variable]) -> None:
    """Puts some variables back to zero."""
    self._Put([(v, _Zeros(v)) for v in per_replica])

  def _Put(self, pairs: Sequence[tuple[tf.Variable, Any]]) -> None:
    # A list, so that nothing is set if one does not fit.
    entries = [
      shards_lib.Entry(self.NameOf(v), self.LayoutOf(v), _Dtype(v), _Fitted(v, value))
      for v, value in pairs
    ]
    for group in _Groups(entries, lambda entry: entry.value.nbytes):
      self._shards.Put(group)

  def _Initialize(self, fresh: Sequence[tf.Variable]) -> None:
    """TensorFlow's own kernels make the values, so that both engines start from the same bits."""
    pairs = [(v, variables.SpecOf(v).initializer) for v in fresh]
    self._Put([(v, first) for v, first in pairs if isinstance(first, lazy.Array)])
    if not (
      others := [(v, first) for v, first in pairs if first and not isinstance(first, lazy.Array)]
    ):
      return
    graph = self._store.graph
    with graph.as_default(), tf.init_scope(), tf.name_scope('first_values'):
      made = [(v, tf.convert_to_tensor(first(), v.dtype)) for v, first in others]
    config = sessions.CpuConfig()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1  # It would keep each as a constant.
    with sessions.Open(graph, config) as session:
      for group in _Groups(made, lambda pair: memory.Bytes(pair[0])):
        values = session.run([x for _, x in group])
        self._Put([(v, value) for (v, _), value in zip(group, values, strict=True)])


@dataclasses.dataclass
class _View(lazy.Array):
  shards: shards_lib.Shards
  name: str

  def __post_init__(self) -> None:
    array = self.shards.arrays[self.name]
    self.shape, self.dtype = array.shape, array.dtype

  def Read(self, box: lazy.Box) -> np.ndarray:
    return self.shards.Get([(self.name, box)])[0]


def _Groups(items: Iterable[_T], size: Callable[[_T], int]) -> Iterator[list[_T]]:
  group, total = list[_T](), 0
  for item in items:
    group.append(item)
    if (total := total + size(item)) >= _GROUP_BYTES:
      yield group
      group, total = [], 0
  if group:
    yield group


def _Dtype(variable: tf.Variable) -> np.dtype:
  return np.dtype(variable.dtype.as_numpy_dtype)


def _Zeros(variable: tf.Variable) -> lazy.Array:
  return first_values_lib.Filled(tuple(variable.shape), 0, _Dtype(variable))


def _Fitted(variable: tf.Variable, value: Any) -> Any:
  if not isinstance(value, (lazy.Array, np.ndarray)):
    value = np.asarray(value, _Dtype(variable))
  name, shape = variables.SpecOf(variable).name, tuple(variable.shape)
  if value.shape == shape:
    return value
  if not variables.IsPerReplica(variable):
    raise errors.UserError(f'{name} is {list(shape)}, and cannot be set to {list(value.shape)}.')
  log.warning('%s was %s and is now %s, so it starts empty.', name, value.shape, shape)
  return _Zeros(variable)
