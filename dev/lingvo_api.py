"""Describes the modules of Lingvo or of Ciklo in one form, so that the two can be compared.

DIR/python dev/lingvo_api.py    renews tests/vectors/lingvo_api.json, with Lingvo's Python
"""

import ast
import enum
import importlib
import inspect
import json
import pathlib
import pkgutil
import textwrap
from typing import Any

ROOT = pathlib.Path(__file__).absolute().parents[1]
TABLE = ROOT / 'tests/vectors/lingvo_api.json'
BASE = 'base_layer.BaseLayer'


def Defaults(params: Any, path: str = '') -> dict[str, str]:
  """Returns the text of each default by its path. A template gives its class and its changes."""
  found = {}
  for name, value in params.IterParams():
    if not hasattr(value, 'IterParams'):
      found[path + name] = Text(value)
    elif 'cls' in value:
      found[path + name] = Text(value)
      usual, own = (Defaults(x, f'{path}{name}.') for x in (value.cls.Params(), value))
      found |= {key: text for key, text in own.items() if usual.get(key) != text}
    else:
      found |= Defaults(value, f'{path}{name}.') or {path + name: 'Params'}
  found.pop(f'{path}cls', None)
  return found


def Text(value: Any) -> str:
  """Returns a default as text that is the same in both libraries."""
  if hasattr(value, 'IterParams'):
    return f'{value.cls.__name__}.Params' if 'cls' in value else str(Defaults(value))
  if isinstance(value, (list, tuple)):
    return f'[{", ".join(map(Text, value))}]'
  if isinstance(value, (bool, str, enum.Enum)) or value is None:
    return repr(value)
  if isinstance(value, (int, float)):
    return f'{value:.9g}'
  return getattr(value, '__name__', None) or getattr(value, 'name', None) or str(value)


def _Key(cls: type) -> str:
  return f'{cls.__module__.removeprefix("lingvo.core.")}.{cls.__name__}'


def _Class(cls: type, inherited: dict[str, str]) -> dict[str, Any]:
  """Returns its `bases`, its own `members`, those that it `calls` on self, and its `fields`."""
  try:
    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))))
  except (OSError, SyntaxError):  # A named tuple, or lines of a string at the margin.
    nodes = []
  members, calls = {name for name in vars(cls) if not name.startswith('__')}, set()
  for node in nodes:
    target = node.func if isinstance(node, ast.Call) else node
    if isinstance(target, ast.Attribute) and getattr(target.value, 'id', '') == 'self':
      if isinstance(target.ctx, ast.Store):
        members.add(target.attr)
      elif target is not node:
        calls.add(target.attr)
        if target.attr in ('CreateChild', 'CreateChildren') and node.args:
          members.add(getattr(node.args[0], 'value', 'params'))
  found = {
    'bases': ' '.join(_Key(x) for x in cls.__bases__ if x.__module__.startswith('lingvo.')),
    'members': ' '.join(sorted(x for x in members if isinstance(x, str))),
    'calls': ' '.join(sorted(calls)),
  }
  if hasattr(cls, 'Params') and not any(
    x.default is x.empty for x in inspect.signature(cls.Params).parameters.values()
  ):
    found['fields'] = {k: x for k, x in Defaults(cls.Params()).items() if inherited.get(k) != x}
  return {key: value for key, value in found.items() if value != ''}


def _Record() -> None:
  core = importlib.import_module('lingvo.core')
  base = importlib.import_module('lingvo.core.base_layer').BaseLayer
  modules, classes, inherited = {}, {}, Defaults(base.Params())
  for name in sorted(x.name for x in pkgutil.iter_modules(core.__path__)):
    modules[name] = None
    if not any((ROOT / 'ciklo/core' / x).exists() for x in (f'{name}.py', f'{name}/__init__.py')):
      continue
    module = importlib.import_module(f'lingvo.core.{name}')
    own = {
      key: value
      for key, value in vars(module).items()
      if key[0] != '_' and (inspect.isclass(value) or inspect.isfunction(value))
      if value.__module__.startswith('lingvo.')
    }
    modules[name] = ' '.join(sorted(own))
    for cls in (x for value in own.values() for x in getattr(value, '__mro__', [])):
      if cls.__module__.startswith('lingvo.') and _Key(cls) not in classes:
        classes[_Key(cls)] = _Class(cls, {} if cls is base else inherited)

  def Lines(entries: dict[str, Any]) -> str:
    return ',\n'.join(f'"{key}": {json.dumps(entries[key])}' for key in sorted(entries))

  TABLE.write_text(
    f'{{"modules": {{\n{Lines(modules)}\n}}, "classes": {{\n{Lines(classes)}\n}}}}\n'
  )


if __name__ == '__main__':
  _Record()
