"""One host's part of the devices: the arrays and programs on them. It knows nothing of steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ciklo.executors.base import cache
from ciklo.executors.pjrt import compiling
from ciklo.executors.pjrt import grid as grid_lib
from ciklo.executors.pjrt import shards


class Feed(NamedTuple):
  """The batches of one loop: the rows from `first` of stacks that `Machine.Stage` has returned.

  The stacks may also be NumPy arrays [steps, ...] of whole batches, or None for no steps.
  """

  steps: int = 0
  stacks: Sequence[Any] | None = None
  first: int = 0
  own_rows: bool = False  # Whether every host has read its own share of them.


class Machine:
  """With several hosts, all call `Load` and `Run` in the same order.

  Attributes:
    grid: the devices of all hosts.
    share: this host's rows of a batch.
    shards: the state.
    programs: the executables, by name.
  """

  def __init__(self, grid: grid_lib.Grid, caches: bool = True) -> None:
    self.grid, self._caches, self._mesh = grid, caches, grid.jax_mesh
    self._shares = {host: grid.ShareOf(host) for host in grid.hosts}
    self.share = self._shares.get(jax.process_index(), self._shares[grid.hosts[0]])
    self.shards = shards.Shards(grid)
    self.programs: dict[str, Any] = {}
    self._blanks: dict[Any, Any] = {}

  def KeyOf(self, source: compiling.Source) -> str:
    """Returns the name in the cache of a program as this host compiles it."""
    return compiling.Key(source, self._mesh)

  def Load(self, name: str, source: compiling.Source) -> None:
    """Compiles a program, unless the cache has it."""
    key = self.KeyOf(source) if self._caches else None
    entry = self.Compile(name, source, cache.Read(key) if key else None)
    if key and entry:
      cache.Write(key, entry)

  def Compile(self, name: str, source: compiling.Source, entry: bytes | None) -> bytes | None:
    """Adds a program, and returns what to keep of it if `entry` was of no use."""
    self.programs[name], new = compiling.Compile(source, self.grid, entry)
    return new

  def OwnRows(self, stacks: Sequence[np.ndarray], host: int | None = None) -> list[np.ndarray]:
    """Returns this host's share, or another's, of whole batches [steps, rows, ...]."""
    number, count = self.share if host is None else self._shares[host]
    return [np.split(x, count, 1)[number] if x.ndim > 1 < count else x for x in stacks]

  def Stage(self, stacks: Sequence[np.ndarray], capacity: int) -> list[Any]:
    """Sends this host's share of some steps to its devices. Any thread may."""

    def Filled(x: np.ndarray) -> np.ndarray:
      short = capacity - len(x)
      return np.concatenate([x, np.zeros([short, *x.shape[1:]], x.dtype)]) if short > 0 else x

    def Place(x: np.ndarray, layout: Any) -> Any:
      shape = (capacity, *(n * self.share.hosts for n in x.shape[1:2]), *x.shape[2:])
      return jax.make_array_from_process_local_data(layout, x, shape)

    whole, layouts = (
      list(map(Filled, stacks)),
      [self.grid.Sharding(self.grid.FeedLayout(x.ndim)) for x in stacks],
    )
    with jax.enable_x64(True):
      if len(self.grid.hosts) == 1:
        return jax.device_put(whole, layouts)
      return list(map(Place, whole, layouts))

  def Run(
    self, program: str, state: Sequence[str], written: int, feeds: Sequence[tuple[int, Feed]]
  ) -> list[Any]:
    """Runs a program to its end, and returns the results that are not state.

    Args:
      program: its name.
      state: the names of its first arguments.
      written: how many of those it replaces.
      feeds: for each loop the number of its stacks, and the batches.
    """
    compiled, arguments = self.programs[program], [self.shards.arrays[name] for name in state]
    arguments.append(np.array([[x.steps, x.first] for _, x in feeds], np.int32))
    for count, feed in feeds:
      stacks = feed.stacks
      if stacks is None or any(isinstance(x, np.ndarray) for x in stacks):
        specs = compiled.args_info[0][len(arguments) :][:count]
        stacks = (
          list(map(self._Blank, specs))
          if stacks is None
          else self.Stage(stacks if feed.own_rows else self.OwnRows(stacks), specs[0].shape[0])
        )
      arguments += stacks
    with jax.enable_x64(True):
      results = compiled(*arguments)
    self.shards.arrays.update(zip(state[:written], results, strict=False))
    results[-1].block_until_ready()
    return results[written:]

  def Close(self) -> None:
    """Frees the devices."""
    self.shards.arrays, self.programs, self._blanks = {}, {}, {}

  def _Blank(self, spec: Any) -> Any:
    key = spec.shape, spec.dtype
    if key not in self._blanks:
      [self._blanks[key]] = self.Stage(self.OwnRows([np.zeros(*key)]), spec.shape[0])
    return self._blanks[key]
