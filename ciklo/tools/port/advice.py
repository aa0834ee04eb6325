"""What to use in place of Lingvo's names. None of it changes a result without saying so."""

from collections.abc import Iterable

from ciklo.core.base import errors

TASKS = 'With --lingvo=CHECKOUT, its folder is copied into your project.'
# Each key holds names between spaces.
NAMES = {
  'predictor inference_graph_exporter': 'Use `ciklo export` and `ciklo.predictor.Predictor`.',
}
FIELDS: dict[str, str] = {}  # A class has all of Lingvo's, and says itself why one is refused.


def ForName(name: str, neighbours: Iterable[str]) -> str:
  """Returns advice on a module's or a class's missing attribute, given those that it has."""
  if name.startswith('tasks.'):
    return TASKS
  known = next((text for names, text in NAMES.items() if name in names.split()), None)
  # A name that is merely near may compute something else, so only one in another case is offered.
  same = [x for x in neighbours if x.lower() == name.rpartition('.')[2].lower()]
  return known or errors.Suggest(name.rpartition('.')[2], same).strip() or 'Copy it from Lingvo.'


def ForField(name: str, neighbours: Iterable[str]) -> str:
  """The same for a field of params."""
  return 'Lingvo 0.14.2 has none either.' + errors.Suggest(name, neighbours)
