"""Writes what follows from comparing Ciklo with Lingvo's API: `python -m dev.lingvo_tables`.

That is the tables of docs/lingvo-api.md, and the list of members that Ciklo's classes lack.
"""

import collections
from collections.abc import Iterable, Iterator
import functools
import importlib
import inspect
import json
import re
from typing import Any

from ciklo.core.config import carried
from ciklo.core.ported import unbuilt
from ciklo.core.task import hooks
from ciklo.core.task import lacking
from ciklo.tools.port import advice
from dev import lingvo_api

PAGE = lingvo_api.ROOT / 'docs/lingvo-api.md'
_MARK = '<!-- Written by dev/lingvo_tables.py from here on. -->\n'


@functools.cache
def Lingvo() -> dict[str, Any]:
  """Returns what `lingvo_api` has recorded."""
  return json.loads(lingvo_api.TABLE.read_text())


def Own(key: str) -> Any:
  """Returns Ciklo's `module` or `module.name`, or None."""
  module, _, name = key.partition('.')
  try:
    face = importlib.import_module(f'ciklo.core.{module}')
  except ModuleNotFoundError:
    return None
  return getattr(face, name, None) if name else face


def Classes() -> dict[str, type]:
  """Returns Ciklo's class for each of Lingvo's that it has."""
  return {key: own for key in Lingvo()['classes'] if inspect.isclass(own := Own(key))}


def Differences(key: str) -> dict[str, tuple[str, str | None]]:
  """Returns Lingvo's default and Ciklo's, for the fields of a class in which they differ."""
  p, classes = Own(key).Params(), Lingvo()['classes']
  wanted = classes[key].get('fields', {})
  if lingvo_api.BASE in _Lineage(key):
    replaced = {path.partition('.')[0] for path in wanted} - {'vn', 'params_init'}
    wanted = {
      k: x for k, x in classes[lingvo_api.BASE]['fields'].items() if k not in replaced
    } | wanted
  own = lingvo_api.Defaults(p)
  for path in wanted.keys() - own.keys():  # A template's field, which Ciklo's has at its default.
    try:
      own[path] = lingvo_api.Text(p.Get(path))
    except AttributeError:
      continue
  return {path: (text, own.get(path)) for path, text in wanted.items() if own.get(path) != text}


def _Lineage(key: str) -> list[str]:
  bases = Lingvo()['classes'][key].get('bases', '').split()
  return [key, *(x for base in bases if base != key for x in _Lineage(base))]


def _Words(key: str, part: str) -> set[str]:
  return {x for one in _Lineage(key) for x in Lingvo()['classes'][one].get(part, '').split()}


@functools.cache
def _Assigned(cls: type) -> set[str]:
  """Returns the attributes and children that the methods of a class may give an instance."""
  try:
    source = inspect.getsource(cls)
  except (OSError, TypeError):
    return set()
  return {a or b for a, b in re.findall(r"""self\.(\w+)|['"](\w+)['"]""", source)}


def _Lacked(key: str, cls: type) -> set[str]:
  calls, has = _Words(key, 'calls'), {*dir(cls)}.union(*map(_Assigned, cls.__mro__))
  return {name + '()' * (name in calls) for name in _Words(key, 'members') - has}


def Lacking() -> str:
  """Returns the text of `lacking.FILE`. A line leaves out what that of a base class has."""
  by_class: dict[type, set[str]] = collections.defaultdict(set)
  for key, cls in Classes().items():
    by_class[cls] |= _Lacked(key, cls)
  lines = []
  for cls, names in by_class.items():
    if own := names.difference(*(by_class.get(base, ()) for base in cls.__mro__[1:])):
      lines.append(f'{lacking.Key(cls)} {" ".join(sorted(own))}\n')
  return '# Written by dev/lingvo_tables.py; lacking.py says what it is.\n' + ''.join(sorted(lines))


def _Code(names: Iterable[str]) -> str:
  return ', '.join(f'`{name}`' for name in names)


def _Table(head: str, rows: Iterable[Iterable[str]]) -> str:
  lines = [head.split(', '), ['---'] * len(head.split(', ')), *rows]
  return ''.join(f'| {" | ".join(cells)} |\n' for cells in lines)


def _IsUnbuilt(value: Any) -> bool:
  return inspect.isclass(value) and issubclass(value, unbuilt.Unbuilt)


def _Modules() -> Iterator[list[str]]:
  for module, names in Lingvo()['modules'].items():
    if names and Own(module):
      own = {name: Own(f'{module}.{name}') for name in names.split()}
      missing = [name for name, value in own.items() if value is None]
      working = [name for name, value in own.items() if value is not None and not _IsUnbuilt(value)]
      yield [f'`{module}`', f'{len(working)} of {len(own)}', _Code(working), _Code(missing)]


def _Fields(refused: bool) -> Iterator[list[str]]:
  """Yields a row for each reason, with the classes that are the first to have its fields."""
  fields: dict[str, dict[str, None]] = collections.defaultdict(dict)
  owners: dict[str, dict[str, None]] = collections.defaultdict(dict)

  def Notes(cls: type) -> dict[str, Any]:
    found = carried.Find(cls.Params()) if hasattr(cls, 'Params') else []
    return {path: note for path, note, _ in found if note.refused == refused}

  public = set(Classes().values())
  for cls in (x for x in dict.fromkeys(Classes().values()) if not _IsUnbuilt(x)):
    inherited = [Notes(base) for base in cls.__mro__[1:] if base in public]
    for path, note in Notes(cls).items():
      if all(x.get(path) != note for x in inherited):
        fields[note.text][re.sub(r'^(train|eval)\.|(?<=qdomain)\..*', '', path)] = None
        owners[note.text][cls.__name__] = None
  for text in fields:
    names = list(owners[text])
    more = f' and {len(names) - 3} more' if len(names) > 4 else ''
    yield [_Code(fields[text]), _Code(names[:3] if more else names) + more, text]


def Tables() -> str:
  """Returns the end of the page."""
  absent = [name for name in Lingvo()['modules'] if not Own(name)]
  unbuilt_ones = collections.defaultdict(list)
  for key, cls in Classes().items():
    if _IsUnbuilt(cls):
      unbuilt_ones[cls.WAY_OUT].append(key)
  instead = [[_Code(names.split()), text] for names, text in advice.NAMES.items()]
  refused_hooks = [
    [_Code(f'{base.__name__}.{name}' for name in names.split()), text]
    for base, names, text in hooks.HOOKS
  ]
  parts = {
    'Modules': _Table('Module, Names, Supported, Missing', _Modules())
    + f'\nThese modules are missing: {_Code(absent)}.\n',
    'In place of missing names': _Table('Name, Instead', instead),
    'Refused classes': 'Their params can be written, and building one is an error.\n\n'
    + _Table('Class, Instead', ([_Code(keys), text] for text, keys in unbuilt_ones.items())),
    'Hints': 'These fields take any value, and cannot change a result.\n\n'
    + _Table('Field, Of, Why', _Fields(False)),
    'Refused fields': 'Setting one of these away from its default is an error.\n\n'
    + _Table('Field, Of, Instead', _Fields(True)),
    'Refused methods': 'A job would not call these, and refuses a class that defines one.\n\n'
    + _Table('Method, Instead', refused_hooks),
  }
  return ''.join(f'\n## {title}\n\n{text}' for title, text in parts.items())


def Contents() -> dict[Any, str]:
  """Returns the text of each file."""
  return {PAGE: PAGE.read_text().partition(_MARK)[0] + _MARK + Tables(), lacking.FILE: Lacking()}


if __name__ == '__main__':
  for path, text in Contents().items():
    path.write_text(text)
