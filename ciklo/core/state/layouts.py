"""How a mesh cuts a variable, from the names of its axes."""

from collections.abc import Iterable, Sequence
import math

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.state import specs

Layout = mesh_lib.Layout
# The data gives these their sizes, so a weight that has one is cut only where it can be.
_ANY_SIZE = frozenset(['vocab', 'channels'])
# Gathering a shorter vector, or one for each head, costs more than its copies.
_SHORT = 1 << 14


class Misfit(errors.UserError):
  """A mesh does not divide an axis that it has to cut."""


def Of(spec: specs.Spec, mesh: mesh_lib.Mesh) -> Layout:
  """Returns a variable's layout, or raises `Misfit`."""
  if mesh.size == 1:
    return ((),) * len(spec.shape)
  if spec.follows:
    source, kept = spec.follows
    layout = Of(source, mesh)
    return tuple(layout[i] for i in kept)
  if spec.split:
    return _Checked(spec, OfMapping(*spec.split, mesh), mesh)
  names = spec.axes or (None,) * len(spec.shape)
  if spec.kind is specs.Kind.PER_REPLICA:
    return OfNames(spec.shape, ['batch', *names[1:]], mesh, usable=mesh_lib.REPLICAS)
  if unknown := [x for x in names if x is not None and x not in mesh.rules and mesh.cuts_weights]:
    raise errors.UserError(
      f'{spec.name} names the axis {unknown[0]!r}, which no rule maps to the mesh.'
      f'{errors.Suggest(unknown[0], mesh.rules)} Add it to train.mesh_rules.'
    )
  vector = len(spec.shape) - spec.stacked < 2
  if (vector or ('heads' in names and 'embed' not in names)) and math.prod(spec.shape) < _SHORT:
    return OfNames(spec.shape, names, mesh, usable=('stage', 'model'))
  if not (vector or _ANY_SIZE.intersection(names)):
    _Checked(spec, OfNames([0] * len(names), names, mesh), mesh)
  return _WithFsdp(spec, OfNames(spec.shape, names, mesh), mesh)


def OfNames(
  shape: Sequence[int],
  names: Sequence[str | None],
  mesh: mesh_lib.Mesh,
  usable: Iterable[str] = mesh_lib.AXES,
) -> Layout:
  """Follows the rules wherever they divide an axis."""
  free, layout = set(mesh.Present(usable)), [tuple[str, ...]() for _ in shape]
  for name, axes in mesh.rules.items():
    for i in (i for i, own in enumerate(names) if own == name):
      for axis in axes:
        if axis in free and not shape[i] % mesh.Size([*layout[i], axis]):
          layout[i] += (axis,)
          free.remove(axis)
  return tuple(layout)


def OfMapping(grid: Sequence[int], mapping: Sequence[int], mesh: mesh_lib.Mesh) -> Layout:
  """Reads Lingvo's form: for each axis, a dimension of a `device_mesh` of that shape, or -1."""
  axes = mesh.AxesOfGrid(grid)
  return tuple(axes[i] if i >= 0 else () for i in mapping)


def ShardBytes(spec: specs.Spec, mesh: mesh_lib.Mesh) -> int:
  """Returns what one device holds of a variable."""
  return math.prod(spec.shape) * spec.dtype.size // mesh.Size(sum(Of(spec, mesh), ()))


def _WithFsdp(spec: specs.Spec, layout: Layout, mesh: mesh_lib.Mesh) -> Layout:
  """Gives what cuts `embed`, and has cut nothing yet, the longest other axis that it divides."""
  result = list(layout)
  for axis in mesh.Present(mesh.rules['embed']):
    lengths = {i: spec.shape[i] // mesh.Size(result[i]) for i in range(spec.stacked, len(result))}
    fitting = [i for i, length in lengths.items() if not length % mesh.sizes[axis]]
    if fitting and axis not in sum(result, ()):
      result[max(fitting, key=lengths.__getitem__)] += (axis,)
  return tuple(result)


def _Checked(spec: specs.Spec, layout: Layout, mesh: mesh_lib.Mesh) -> Layout:
  for i, axes in enumerate(layout):
    if spec.shape[i] % mesh.Size(axes):
      name = f"'{spec.axes[i]}'" if spec.axes and not spec.split else i
      cuts = ' and '.join(f'{axis}={mesh.sizes[axis]}' for axis in axes)
      raise Misfit(
        f'{spec.name} is {list(spec.shape)}, and {cuts} cannot cut its axis {name} of '
        f'{spec.shape[i]:,} evenly'
      )
  return layout
