"""A lowered program with its arguments, in one file. It needs no TensorFlow."""

import functools
import json
import pathlib
from typing import Any, NamedTuple

import jax
import numpy as np

from ciklo.core.base import mesh
from ciklo.executors.base import cache
from ciklo.executors.pjrt import compiling


class Bundle(NamedTuple):
  """A call of the engine pjrt for one device.

  Attributes:
    source: the program. It takes the state, [loops, 2] of steps and first rows, and the stacks.
    state: the names of the state.
    arrays: lists of arrays, by what they are.
    notes: whatever JSON can hold.
  """

  source: compiling.Source
  state: list[str]
  arrays: dict[str, list[np.ndarray]]
  notes: dict[str, Any]

  def Write(self, path: pathlib.Path) -> None:
    """Writes a file for `Read`."""
    specs = {key: [(x.shape, x.dtype.name) for x in some] for key, some in self.arrays.items()}
    about = json.dumps([self.source, self.state, specs, self.notes]).encode()
    # As bytes, since NumPy's files know no bfloat16.
    parts = [about, *(x.tobytes() for some in self.arrays.values() for x in some)]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, *(np.frombuffer(x, np.uint8) for x in parts))

  def Compile(self) -> Any:
    """Returns the executable for JAX's first device, as the engine makes and keeps it."""
    grid = _OneDevice()
    key = compiling.Key(self.source, grid.jax_mesh)
    compiled, entry = compiling.Compile(self.source, grid, cache.Read(key))
    if entry:
      cache.Write(key, entry)
    return compiled


def Read(path: pathlib.Path) -> Bundle:
  """Reads what `Bundle.Write` has written."""
  with np.load(path) as file:
    parts = (file[f'arr_{i}'] for i in range(len(file)))
    (text, layouts, written), state, specs, notes = json.loads(next(parts).tobytes())
    arrays = {
      key: [next(parts).view(dtype).reshape(shape) for shape, dtype in some]
      for key, some in specs.items()
    }
  whole = tuple(((),) * len(layout) for layout in layouts)
  return Bundle(compiling.Source(text, whole, written), state, arrays, notes)


def Place(arrays: Any) -> Any:
  """Copies a nest of arrays to the device."""
  with jax.enable_x64(True):
    return jax.device_put(jax.tree.map(np.array, arrays), _OneDevice().Sharding(()))


def Call(compiled: Any, *arguments: Any) -> Any:
  """Runs a program to its end."""
  with jax.enable_x64(True):
    return jax.block_until_ready(compiled(*arguments))


@functools.cache
class _OneDevice:
  """A `compiling.Grid`."""

  def __init__(self) -> None:
    self.mesh, self.jax_mesh = mesh.Mesh(), jax.sharding.Mesh(jax.devices()[:1], ('data',))

  def Sharding(self, layout: mesh.Layout) -> Any:
    return jax.sharding.NamedSharding(self.jax_mesh, jax.sharding.PartitionSpec())
