"""Refuses a mesh that does not fit a model, before any step is traced."""

from collections.abc import Sequence

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.config import hyperparams
from ciklo.core.state import layouts
from ciklo.core.state import specs


def Require(
  all_specs: Sequence[specs.Spec], mesh: mesh_lib.Mesh, params: hyperparams.Params
) -> None:
  """Raises UserError, with a mesh of as many devices that would fit."""
  for name in mesh.rules.keys() - mesh_lib.RULES.keys():
    if not any(name in spec.axes for spec in all_specs):
      known = {*mesh_lib.RULES, *(x for spec in all_specs for x in spec.axes if x)}
      raise errors.UserError(
        f'train.mesh_rules maps the axis {name!r}, which no variable has.'
        f'{errors.Suggest(str(name), known)}'
      )
  if problem := _Problem(all_specs, mesh, params):
    fitting = (x for x in mesh.Alternatives(mesh.size) if _Fits(all_specs, x, params))
    raise errors.UserError(
      f'the mesh {mesh} does not fit: {problem}. The mesh {next(fitting, mesh_lib.Mesh())} would.'
    )


def _Problem(
  all_specs: Sequence[specs.Spec], mesh: mesh_lib.Mesh, params: hyperparams.Params
) -> str:
  try:
    used = {axis for spec in all_specs for axes in layouts.Of(spec, mesh) for axis in axes}
  except layouts.Misfit as error:
    return str(error)
  if 'stage' not in mesh.sizes or 'stage' in used or any(spec.split for spec in all_specs):
    return ''
  fields: list[str] = []
  params.Visit(lambda key, value: fields.extend([key] * (key.endswith('.stacked') and not value)))
  way = f', as with {fields[0]} : True' if fields else ', as in a RepeatLayer'
  return f'its stages need stacked blocks{way}'


def _Fits(all_specs: Sequence[specs.Spec], mesh: mesh_lib.Mesh, params: hyperparams.Params) -> bool:
  try:
    return not _Problem(all_specs, mesh, params)
  except errors.UserError:  # It is not of the shape of a `device_mesh`.
    return False
