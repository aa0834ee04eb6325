"""A job's devices as a grid with named axes. Importing this does not import TensorFlow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import dataclasses
import math
import re
from typing import Any

from ciklo.core.base import errors

# From the outermost to the innermost, whose devices are neighbours and exchange the most.
AXES = ('data', 'fsdp', 'stage', 'expert', 'model')
REPLICAS = ('data', 'fsdp')
# The axes of the mesh that cut a tensor's named axis. Each cuts a tensor once: the first rule wins.
RULES: Mapping[str, tuple[str, ...]] = {
  'layers': ('stage',),
  'expert': ('expert',),
  'batch': ('data', 'fsdp', 'expert'),
  'heads': ('model',),
  'mlp': ('model',),
  'vocab': ('model',),
  'channels': ('model',),
  'embed': ('fsdp', 'expert'),
  'length': (),
}
MOST_DEVICES = 1 << 16

# For each axis of a tensor, the axes of the mesh that cut it.
Layout = tuple[tuple[str, ...], ...]


@dataclasses.dataclass(frozen=True)
class Mesh:
  """The default is a single device.

  Attributes:
    sizes: the axes that have several devices, the outermost first.
    rules: as `RULES`.
    order: the numbers of the devices as they fill the grid, if not rising.
  """

  sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)
  rules: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=lambda: RULES)
  order: tuple[int, ...] = ()

  def __str__(self) -> str:
    return ','.join(f'{axis}={size}' for axis, size in self.sizes.items()) or 'data=1'

  @property
  def size(self) -> int:
    """The number of devices."""
    return self.Size(self.sizes)

  @property
  def replicas(self) -> int:
    """The number of batches in a step."""
    return self.Size(REPLICAS)

  @property
  def cuts_weights(self) -> bool:
    """Whether it has an axis other than `data`."""
    return self.size > self.Size(['data'])

  def Size(self, axes: Iterable[str]) -> int:
    """Returns the number of pieces into which some axes cut."""
    return math.prod(self.sizes.get(axis, 1) for axis in axes)

  def Present(self, axes: Iterable[str]) -> tuple[str, ...]:
    """Returns those of `axes` that have several devices."""
    return tuple(axis for axis in axes if axis in self.sizes)

  def Resized(self, **sizes: int) -> 'Mesh':
    """Returns the mesh with other sizes for some axes."""
    merged = {**dict.fromkeys(AXES, 1), **self.sizes, **sizes}
    return dataclasses.replace(self, sizes={k: x for k, x in merged.items() if x > 1})

  def Alternatives(self, devices: int) -> Iterator['Mesh']:
    """Yields the meshes of `devices` that cut no finer within a replica, the most alike first."""
    stages, experts, models = (_Divisors(self.Size([axis])) for axis in AXES[2:])
    inner = [
      (s, e, m) for s in stages for e in experts for m in models if not devices % (s * e * m)
    ]
    for stage, expert, model in sorted(inner, key=math.prod, reverse=True):
      rest = devices // (stage * expert * model)
      for fsdp in _Divisors(rest) if self.cuts_weights else [1]:
        yield Mesh(rules=self.rules).Resized(
          data=rest // fsdp, fsdp=fsdp, stage=stage, expert=expert, model=model
        )

  def AxesOfGrid(self, shape: Sequence[int]) -> Layout:
    """Returns the axes that make up each dimension of one of Lingvo's `device_mesh`es."""
    rest, found = list(self.sizes), list[tuple[str, ...]]()
    for size in reversed(shape):
      own: tuple[str, ...] = ()
      while rest and self.Size(own) < size:
        own = (rest.pop(), *own)
      if self.Size(own) != size:
        raise errors.UserError(
          f'a device_mesh of shape {list(shape)} does not fit the mesh {self}, whose last axes '
          'have to multiply to those sizes. Leave the mesh out, and it follows the device_mesh.'
        )
      found.insert(0, own)
    return tuple(found)


def Parse(text: Any, source: str = '--mesh') -> Mesh:
  """Reads a text such as `fsdp=4,model=2`, in which the order does not matter."""
  sizes: dict[str, int] = {}
  for item in str(text).split(','):
    if not (match := re.fullmatch(r'\s*(\w+)\s*=\s*([1-9][0-9]{0,8})\s*', item)):
      raise errors.UserError(
        f'{source} has {errors.Excerpt(item)}; it has to be like fsdp=4,model=2, with sizes from 1.'
      )
    if (axis := match[1]) not in AXES:
      raise errors.UserError(
        f'{source} has the unknown axis {errors.Excerpt(axis)}.{errors.Suggest(axis, AXES)} The '
        f'axes are {", ".join(AXES)}.'
      )
    if axis in sizes:
      raise errors.UserError(f'{source} names {axis} twice.')
    sizes[axis] = int(match[2])
  if (mesh := Mesh().Resized(**sizes)).size > MOST_DEVICES:
    raise errors.UserError(f'{source} has {mesh.size:,} devices; the limit is {MOST_DEVICES:,}.')
  return mesh


def ParseRules(changes: Any, source: str) -> dict[str, tuple[str, ...]]:
  """Returns `RULES` with changes such as {'length': 'model', 'embed': ['fsdp'], 'vocab': None}."""
  if not isinstance(changes, Mapping):
    raise errors.UserError(f"{source} has to be a dict such as {{'length': 'model'}}.")
  rules = dict(RULES)
  for name, given in changes.items():
    axes = tuple(given) if isinstance(given, (list, tuple)) else () if given is None else (given,)
    if not all(axis in AXES for axis in axes) or len(set(axes)) < len(axes):
      raise errors.UserError(
        f'{source} maps {name!r} to {given!r}; it takes some of {", ".join(AXES)}, each once.'
      )
    rules[name] = axes
  return rules


def _Divisors(number: int) -> list[int]:
  return [x for x in range(number, 0, -1) if not number % x]
