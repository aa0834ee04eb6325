"""Fields that a class has only because Lingvo's does: hints, and what Ciklo does not implement.

At its default, such a field has no line in the text of params. A subclass may `Define` it again,
and then answers for it.
"""

from collections.abc import Iterator
from typing import Any

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.config import tree

NO_QUANTISATION = 'Quantisation is not supported.'
NO_PRUNING = 'Pruning is not supported.'


def Hints(params: tree.Tree, why: str, /, **defaults: Any) -> None:
  """Declares fields that take any value, since none can change a result. `why` is a sentence."""
  for name, default in defaults.items():
    params.Carry(name, default, tree.Carried(False, why), f'A hint without effect. {why}')


def Refused(params: tree.Tree, way_out: str, /, **defaults: Any) -> None:
  """Declares fields that have to keep their defaults. `way_out` is a sentence for the error."""
  for name, default in defaults.items():
    params.Carry(name, default, tree.Carried(True, way_out), f'Refused when set. {way_out}')


def Quantisation(params: tree.Tree, /, *domains: str) -> None:
  """Declares `qdomain`, with `default` and any further domains, all of them refused."""
  if 'qdomain' not in params:
    note = tree.Carried(False, NO_QUANTISATION, group=True)
    params.Carry('qdomain', hyperparams.Params(), note, f'Refused when set. {NO_QUANTISATION}')
  Refused(params.Get('qdomain'), NO_QUANTISATION, **dict.fromkeys(['default', *domains]))


def Find(params: tree.Tree, path: str = '') -> Iterator[tuple[str, tree.Carried, bool]]:
  """Yields the path and note of each, and whether it is set. A layer's templates are not opened."""
  for name, value in params.IterParams():
    note = params.CarriedAs(name)
    if note and not (note.group and isinstance(value, tree.Tree)):
      yield path + name, note, not params.IsIdle(name)
    elif isinstance(value, tree.Tree) and not hasattr(getattr(value, 'cls', None), '_Instantiate'):
      yield from Find(value, f'{path}{name}.')


def Check(params: tree.Tree, owner: str) -> None:
  """Raises UserError if a refused field is set."""
  for path, note, is_set in Find(params):
    if note.refused and is_set:
      raise errors.UserError(
        f'{owner}.{path} is {params.Get(path)!r}, which Ciklo does not implement. {note.text}'
      )
