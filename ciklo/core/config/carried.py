"""Fields that a class has only because Lingvo's does: hints, refused ones, and rare ones.

At its default, such a field has no line in the text of params. A subclass may `Define` it again,
and then answers for it.
"""

from collections.abc import Collection, Iterator
from typing import Any

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.config import tree

NO_QUANTISATION = (
  'Quantisation is not supported by this layer. `train.quantize` reaches those within it that can.'
)
NO_PRUNING = 'Pruning is not supported by these fields. Name the weights in `train.pruned_weights`.'
NO_COMPRESSION = 'Weights are only pruned by their magnitude, as `train.pruning_hparams_dict` says.'


def Hints(params: tree.Tree, why: str, /, **defaults: Any) -> None:
  """Declares fields that take any value, since none can change a result. `why` is a sentence."""
  for name, default in defaults.items():
    params.Carry(name, default, tree.Carried(False, why), f'A hint without effect. {why}')


def Refused(params: tree.Tree, way_out: str, /, **defaults: Any) -> None:
  """Declares fields that have to keep their defaults. `way_out` is a sentence for the error."""
  for name, default in defaults.items():
    params.Carry(name, default, tree.Carried(True, way_out), f'Refused when set. {way_out}')


def Rare(params: tree.Tree, name: str, default: Any, description: str) -> None:
  """Declares a field that is implemented, and that hardly any model sets."""
  params.Carry(name, default, tree.Carried(False, ''), description)


def Group(params: tree.Tree, name: str, description: str) -> Any:
  """Declares and returns params that are to hold such fields alone."""
  params.Carry(name, hyperparams.Params(), tree.Carried(False, '', group=True), description)
  return params.Get(name)


def Quantisation(params: tree.Tree, /, *domains: str) -> None:
  """Refuses `qdomain.default` and any further domains, for a layer that marks no values."""
  if 'qdomain' not in params:
    Group(params, 'qdomain', f'Refused when set. {NO_QUANTISATION}')
  Refused(params.Get('qdomain'), NO_QUANTISATION, **dict.fromkeys(['default', *domains]))


def Find(params: tree.Tree, path: str = '') -> Iterator[tuple[str, tree.Carried, bool]]:
  """Yields the path and note of each hint and refused field, and whether it is set.

  A layer's templates are not opened.
  """
  for name, value in params.IterParams():
    note = params.CarriedAs(name)
    if note and note.text:
      yield path + name, note, not params.IsIdle(name)
    elif isinstance(value, tree.Tree) and not hasattr(getattr(value, 'cls', None), '_Instantiate'):
      yield from Find(value, f'{path}{name}.')


def Reset(params: tree.Tree, path: str = '', kept: Collection[str] = ()) -> None:
  """Gives each such field of the node at `path` its default, unless its own path is `kept`."""
  for name in params.GetKeys():
    own = f'{path}.{name}'.lstrip('.')
    if (note := params.CarriedAs(name)) and note.group:
      Reset(params.Get(name), own, kept)
    elif note and not params.IsIdle(name) and own not in kept:
      params.Set(**{name: params.DefaultOf(name)})


def Check(params: tree.Tree, owner: str) -> None:
  """Raises UserError if a refused field is set."""
  for path, note, is_set in Find(params):
    if note.refused and is_set:
      raise errors.UserError(
        f'{owner}.{path} is {params.Get(path)!r}, which Ciklo does not implement. {note.text}'
      )
