"""The state on one host's devices. It comes and goes a shard at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from ciklo.core.base import mesh as mesh_lib
from ciklo.core.state import lazy
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import bundles
from ciklo.executors.pjrt import grid as grid_lib

Request = tuple[str, lazy.Box]


class Entry(NamedTuple):
  """A variable to set. `value` is an array, lazy or not, which is cast to `dtype`."""

  name: str
  layout: mesh_lib.Layout
  dtype: np.dtype
  value: Any


class Shards:
  """With several hosts, the first one's `hosts.leader.LeadingShards` speaks for all.

  Attributes:
    arrays: the state, by name.
  """

  def __init__(self, grid: grid_lib.Grid) -> None:
    self._grid, self.arrays = grid, dict[str, Any]()

  def Put(self, entries: Sequence[Entry]) -> None:
    """Reads what this host's devices hold of some values."""
    for name, layout, dtype, value in entries:
      self.arrays.pop(name, None)  # A device need not hold both.
      sharding, placed = self._grid.Sharding(layout), []
      holders = self.BoxesOf(jax.process_index(), layout, value.shape)
      with jax.enable_x64(True):
        for box, part in zip(holders, _ReadAll(value, list(holders)), strict=True):
          # A copy each, since a CPU's array would share memory with its source.
          placed += [jax.device_put(np.array(part, dtype, order='C'), x) for x in holders[box]]
        self.arrays[name] = jax.make_array_from_single_device_arrays(value.shape, sharding, placed)
      self.arrays[name].block_until_ready()

  def BoxesOf(self, host: int, layout: mesh_lib.Layout, shape: Any) -> dict[lazy.Box, list[Any]]:
    """Returns the shards that a host has, with its devices that have each."""
    holders = self._grid.Holders(self._grid.Sharding(layout), tuple(shape))
    own = {box: [x for x in all if x.process_index == host] for box, all in holders.items()}
    return {box: devices for box, devices in own.items() if devices}

  def Get(self, requests: Sequence[Request]) -> list[np.ndarray]:
    """Returns copies of some boxes of variables, whichever hosts have them."""
    results = [np.empty(lazy.Sizes(box), self.arrays[name].dtype) for name, box in requests]
    asked: dict[int, list[tuple[Request, np.ndarray]]] = {}
    for (name, box), result in zip(requests, results, strict=True):
      for shard, devices in self._Holders(name).items():
        if (part := lazy.Overlap(box, shard)) is not None:
          place, hosts = result[lazy.Index(part, box)], [x.process_index for x in devices]
          if jax.process_index() in hosts:
            place[...] = self.Local(name, part)
          else:
            asked.setdefault(hosts[0], []).append(((name, part), place))
    for host, wanted in asked.items():
      for (_, place), sent in zip(wanted, self._Fetch(host, [x for x, _ in wanted]), strict=True):
        place[...] = sent
    return results

  def Local(self, name: str, box: lazy.Box) -> np.ndarray:
    """Returns a part of one of this host's shards. On a CPU it is a view, for use at once."""
    array = self.arrays[name]
    own = {x.device: x.data for x in array.addressable_shards}
    shard, data = next(
      (shard, own[x])
      for shard, devices in self._Holders(name).items()
      for x in devices
      if x in own and lazy.Overlap(box, shard) is not None
    )
    with jax.enable_x64(True):  # An array keeps its copy on the host for as long as it lives.
      brief = jax.make_array_from_single_device_arrays(data.shape, data.sharding, [data])
    return np.asarray(brief)[lazy.Index(box, shard)]

  def Owned(self, host: int, names: Sequence[str]) -> list[Request]:
    """Returns the shards for which a host answers. Of several that have one, the first does."""
    found = ((name, *pair) for name in names for pair in self._Holders(name).items())
    return [(name, box) for name, box, devices in found if devices[0].process_index == host]

  def WithNan(self, names: Sequence[str]) -> list[str]:
    """Returns those of some variables that hold a NaN."""
    own = self.Owned(jax.process_index(), names)
    return [name for name, box in own if np.isnan(self.Local(name, box)).any()]

  def Store(self, stem: str, names: Sequence[str], now: bool = False) -> bundle_writing.Finish:
    """Begins to write variables: this host's shards, and whole those that a file cannot slice.

    With `now`, none is copied to be written later.
    """
    whole = [name for name in names if not bundles.CanSlice(self.arrays[name].dtype)]
    own = self.Owned(jax.process_index(), [name for name in names if name not in whole])
    pieces = [self._Piece(name, box, self.Local) for name, box in own]
    for name in whole:
      box = lazy.Whole(self.arrays[name].shape)
      pieces.append(self._Piece(name, box, lambda *request: self.Get([request])[0]))
    pieces.sort(key=lambda x: x.name)
    return bundle_writing.Hold(f'{stem}.{jax.process_index()}', pieces, 0 if now else None)

  def _Piece(self, name: str, box: lazy.Box, read: Callable[..., Any]) -> bundle_writing.Piece:
    array = self.arrays[name]
    return bundle_writing.Piece(
      name, array.shape, array.dtype, box, functools.partial(read, name, box)
    )

  def _Holders(self, name: str) -> Mapping[lazy.Box, list[Any]]:
    return self._grid.Holders(self.arrays[name].sharding, self.arrays[name].shape)

  def _Fetch(self, host: int, requests: Sequence[Request]) -> Sequence[np.ndarray]:
    raise NotImplementedError('Only the leading host asks others.')


def _ReadAll(value: Any, boxes: Sequence[lazy.Box]) -> Iterator[np.ndarray]:
  """Yields some parts. Small ones that fill a box between them are read at once."""
  around = tuple((min(x)[0], max(x)[1]) for x in zip(*boxes, strict=True))
  count, wanted = math.prod(lazy.Sizes(around)), sum(math.prod(lazy.Sizes(x)) for x in boxes)
  if count == wanted and count * value.dtype.itemsize <= bundle_writing.PART_BYTES:
    whole = lazy.Read(value, around)
    return (whole[lazy.Index(box, around)] for box in boxes)
  return (lazy.Read(value, box) for box in boxes)
