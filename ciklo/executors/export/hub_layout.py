"""Where `transformers` keeps each variable of a layer: the reverse of loading its weights."""

import collections
import functools
import re
from typing import Any, NamedTuple

import numpy as np

from ciklo.core.base import errors
from ciklo.core.config import text
from ciklo.core.layers import adapters
from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.core.task import base_model
from ciklo.core.task import pretrained
from ciklo.core.text import hub_files
from ciklo.core.text import hub_weights
from ciklo.executors.export import tensor_files
from ciklo.executors.export import weights

_HEAD = 'lm_head.'  # It lies beside the model that the prefix names.
# Fields that say how a layer is trained, stored or run, and not which function it is.
_HARMLESS = re.compile(
  r'(^|\.)(params_init|vn|dropout_tpl|\w*split_dims_mapping\w*)(\.|\[|$)|(^|\.)(\w*dropout\w*|'
  r'(fprop_)?dtype|name|random_seed|device_mesh|stacked|remat|micro_batches|label_smoothing|'
  r'skip_lp_regularization|bias_init|is_inference|\w*chunk\w*)$'
)


class Part(NamedTuple):
  """A variable, or one layer of a stacked one."""

  variable: Any
  row: int | None

  @property
  def shape(self) -> tuple[int, ...]:
    return variables.SpecOf(self.variable).shape[self.row is not None :]


class Entry(NamedTuple):
  """What a stored array is made of, as `hub_weights.Dealer` describes it."""

  parts: list[Part]
  transposed: bool


class Layout(hub_weights.Dealer):
  """The arrays of a layer that has `DealWeights`, with their values in a checkpoint.

  Attributes:
    entries: by the name of the array.
    tied: the names of those that serve under a second name too.
    adapters: by the `ref()` of the adapted variable.
  """

  def __init__(self, layer: Any, values: dict[str, Any], checkpoint: str) -> None:
    # A task has a head. Any other layer is a bare model, whose names have no prefix.
    self._prefix = layer.WEIGHTS_PREFIX * isinstance(layer, base_model.BaseTask)
    self._values, self._checkpoint = values, checkpoint
    self._rows = collections.Counter[Any]()
    self.entries: dict[str, Entry] = {}
    self.tied: set[str] = set()
    self.adapters = {one.weight.ref(): one for one in adapters.Of(layer)}
    layer.DealWeights(self)
    placed = {*self._rows}
    for ref in placed & self.adapters.keys():
      placed |= {self.adapters[ref].a.ref(), self.adapters[ref].b.ref()}
    for variable in layer.variables:
      spec = variables.SpecOf(variable)
      if variable.ref() not in placed and spec.kind is not variables.Kind.PER_REPLICA:
        raise errors.UserError(
          f'{spec.name} has no place in the model of `transformers`, which would compute '
          'something else without it. Export a SavedModel.'
        )

  def Take(self, name: str, *targets: Any, transposed: bool = False) -> None:
    parts = [Part(x, self._rows[x.ref()] if variables.SpecOf(x).stacked else None) for x in targets]
    self._rows.update(x.ref() for x in targets)
    self.entries[self._Full(name)] = Entry(parts, transposed)

  def CheckTied(self, name: str, other: str) -> None:
    self.tied.add(self._Full(other))

  def Read(self, part: Part) -> np.ndarray:
    """Returns a part's value."""
    name = variables.SpecOf(part.variable).name
    value = self._values[name] if part.row is None else lazy.Row(self._values[name], part.row)
    return weights.Read(value, name, self._checkpoint)

  def Factors(self, part: Part) -> list[np.ndarray]:
    """Returns `a` and `b` of a part's adapter."""
    one = self.adapters[part.variable.ref()]
    return [self.Read(Part(x, part.row)).astype(np.float32) for x in (one.a, one.b)]

  def Merged(self, name: str) -> tensor_files.Planned:
    """Returns an array with its adapters added."""
    parts, transposed = self.entries[name]
    shape = hub_weights.StoredShape(name, [x.shape for x in parts], transposed)
    return tensor_files.Planned(shape, functools.partial(self._Join, parts, shape, transposed))

  def _Join(self, parts: list[Part], shape: tuple[int, ...], transposed: bool) -> np.ndarray:
    columns = []
    for part in parts:
      value = self.Read(part)
      if one := self.adapters.get(part.variable.ref()):
        value = value + one.Delta(*self.Factors(part))
      columns.append(value.reshape(*shape[:: -1 if transposed else 1][:-1], -1))
    whole = np.concatenate(columns, -1) if len(columns) > 1 else columns[0]
    return whole.T if transposed else whole

  def _Full(self, name: str) -> str:
    return name if name.startswith(_HEAD) else self._prefix + name


def CheckParams(path: str, layer: Any, params: Any, origin: pretrained.Origin) -> None:
  """Refuses a param of a layer's children that makes it another model than `config.json` says."""
  own, usual = (
    {key: text.Render(x) for key, x in text.Leaves(p)} for p in (params, params.cls.Params())
  )
  children = tuple(f'{name}.' for name, x in layer.vars.items() if x)
  for key in (key for key in usual if key.startswith(children)):
    value = own.get(key, 'changed')
    is_set = any(f'{path}.{key}.'.startswith((f'{x}.', f'{x}[')) for x in origin.fields)
    if value != usual[key] and not is_set and not _HARMLESS.search(key):
      raise errors.UserError(
        f'{path}.{key} is {value}, which a {hub_files.CONFIG} cannot say: `transformers` would '
        f'compute with {usual[key]}. Export a SavedModel, or accept that with '
        f'--model_params_override="{path}.{key} : {usual[key]}".'
      )
