"""Finds the names in a file that Lingvo has and Ciklo lacks."""

import ast
from collections.abc import Callable, Iterator
import importlib
import inspect
import types
from typing import Any

from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.ported import unbuilt
from ciklo.core.task import program
from ciklo.tools.port import advice
from ciklo.tools.port import imports

_UNKNOWN = object()


def Find(tree: ast.Module, lineage: Callable[[Any], Any] | None = None) -> list[tuple[int, str]]:
  """Returns the line and a message for each. Only Ciklo's own code is run.

  `lineage` is that of `members.Classes`, for the classes whose bases are in other files.
  """
  return sorted(set(_Finder(lineage).Run(tree)))


class _Finder:
  """Follows imported names through attributes, and params through assignments and `Set`."""

  def __init__(self, lineage: Callable[[Any], Any] | None) -> None:
    self._lineage = lineage
    self._names: dict[str, Any] = {}
    self._found: list[tuple[int, str]] = []

  def Run(self, tree: ast.Module) -> Iterator[tuple[int, str]]:
    self._Visit(tree, None)
    yield from self._found

  def _Visit(self, node: ast.AST, owner: Any) -> None:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
      self._Import(node)
    elif isinstance(node, ast.expr):
      self._Value(node, owner)
    elif isinstance(node, ast.Assign):
      value = self._Value(node.value, owner)
      for target in node.targets:
        self._Assign(target, value, owner, node.value)
    else:
      outer = self._names
      if isinstance(node, ast.ClassDef):
        owner = self._Class(node)
      elif isinstance(node, ast.FunctionDef):
        arguments = (x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg))
        self._names = outer | dict.fromkeys(arguments, _UNKNOWN)
      for child in ast.iter_child_nodes(node):
        self._Visit(child, owner)
      self._names = outer

  def _Class(self, node: ast.ClassDef) -> Any:
    """Returns the params of a class of the file's, if its base is known."""
    bases = [self._Value(base, None) for base in node.bases]
    base: Any = bases[0] if len(bases) == 1 else _UNKNOWN
    cls = base.cls if isinstance(base, _Own) else base
    self._names[node.name] = _UNKNOWN
    family, from_ciklo = self._lineage(node) if self._lineage else ([node], [])
    if base is _UNKNOWN and len(from_ciklo) == 1 and all(len(x.bases) == 1 for x in family):
      base = cls = from_ciklo[0]
    if not (inspect.isclass(cls) and issubclass(cls, base_layer.BaseLayer)):
      return None
    own = self._names[node.name] = _Own(cls, base.Params())
    for call in (x for one in family for x in ast.walk(one) if isinstance(x, ast.Call) and x.args):
      name = getattr(call.args[0], 'value', None)
      if (
        getattr(call.func, 'attr', '') == 'Define' and isinstance(name, str) and name.isidentifier()
      ):
        own.Add(name, ast.unparse(call.func))
    return own

  def _Import(self, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
      is_from = isinstance(node, ast.ImportFrom)
      path = f'{node.module}.{alias.name}' if isinstance(node, ast.ImportFrom) else alias.name
      if not getattr(node, 'level', 0) and imports.IsTask(path):
        self._found.append((alias.lineno, f'{path} is not part of Ciklo. {advice.TASKS}'))
      elif not getattr(node, 'level', 0) and (
        imports.IsLingvo(path) or path.partition('.')[0] == 'ciklo'
      ):
        root = value = importlib.import_module('ciklo')
        for part in path.removesuffix('.*').split('.')[1:]:
          value = self._Attribute(value, part, alias.lineno)
        bound = alias.asname or (alias.name if is_from else alias.name.partition('.')[0])
        self._names[bound] = value if is_from or alias.asname else root

  def _Assign(self, target: ast.expr, value: Any, owner: Any, given: ast.expr) -> None:
    if isinstance(target, ast.Name):
      self._names[target.id] = value
    elif isinstance(target, ast.Attribute):
      self._Put(self._Value(target.value, owner), target.attr, value, given)
    else:
      self._Value(target, owner)

  def _Put(self, holder: Any, name: str, value: Any, given: ast.expr) -> None:
    if isinstance(holder, hyperparams.Params):
      self._Attribute(holder, name, given.lineno)
      if name in holder:
        note = holder.CarriedAs(name)
        if note and note.refused and _IsSet(holder, name, given):
          self._found.append((given.lineno, f'the field {name} is refused when set. {note.text}'))
        holder.Set(**{name: value if isinstance(value, hyperparams.Params) else None})

  def _Value(self, node: ast.AST, owner: Any) -> Any:
    if isinstance(node, ast.Name):
      if isinstance(node.ctx, ast.Store):
        self._names[node.id] = _UNKNOWN
      return self._names.get(node.id, _UNKNOWN)
    if isinstance(node, ast.Attribute):
      return self._Attribute(self._Value(node.value, owner), node.attr, node.end_lineno or 0)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
      return self._Call(node, node.func, owner)
    for child in ast.iter_child_nodes(node):
      self._Value(child, owner)
    return _UNKNOWN

  def _Call(self, node: ast.Call, method: ast.Attribute, owner: Any) -> Any:
    is_super = (
      isinstance(method.value, ast.Call) and getattr(method.value.func, 'id', '') == 'super'
    )
    holder = (owner or _UNKNOWN) if is_super else self._Value(method.value, owner)
    function = (
      _UNKNOWN if is_super else self._Attribute(holder, method.attr, method.end_lineno or 0)
    )
    for argument in node.args:
      self._Value(argument, owner)
    given = [(x.arg, self._Value(x.value, owner), x.value) for x in node.keywords]
    if isinstance(holder, hyperparams.Params) and method.attr in ('Set', 'Copy'):
      for name, value, expression in (x for x in given if x[0]):
        self._Put(holder, str(name), value, expression)
      return holder.Copy() if method.attr == 'Copy' else holder
    if isinstance(holder, hyperparams.Params) and method.attr == 'Define':
      name = getattr(node.args[0], 'value', None) if node.args else None
      if isinstance(name, str) and name.isidentifier() and name.islower() and name not in holder:
        holder.Define(name, None, '')
    if method.attr == 'Params' and not node.args and hasattr(holder, 'Params'):
      if inspect.isclass(holder) and issubclass(holder, unbuilt.Unbuilt):
        self._found.append((node.lineno, f'{holder.__name__} cannot be built. {holder.WAY_OUT}'))
      return holder.Params()
    if inspect.isfunction(function) and function.__module__.startswith('ciklo.'):
      known = inspect.signature(function).parameters
      taken = [*known, *(program.OTHER_ARGUMENTS if 'others' in known else ())]
      if not any(x.kind is x.VAR_KEYWORD and x.name != 'others' for x in known.values()):
        for name, _, expression in (x for x in given if x[0] and x[0] not in taken):
          self._found.append((expression.lineno, f'{method.attr} has no argument {name}.'))
    return _UNKNOWN

  def _Attribute(self, holder: Any, name: str, line: int) -> Any:
    if isinstance(holder, hyperparams.Params):
      if not hasattr(holder, name):
        cls = getattr(holder, 'cls', None)
        subject = f'{cls.__name__} has no field' if cls else 'there is no field'
        self._found.append((line, f'{subject} {name}. {advice.ForField(name, holder.GetKeys())}'))
      return getattr(holder, name, _UNKNOWN)
    module = (
      holder.__name__ if isinstance(holder, types.ModuleType) else getattr(holder, '__module__', '')
    )
    if not (inspect.ismodule(holder) or inspect.isclass(holder)) or module.split('.')[0] != 'ciklo':
      return _UNKNOWN
    if not hasattr(holder, name) and hasattr(holder, '__path__'):
      try:
        return importlib.import_module(f'{module}.{name}')
      except ImportError:
        pass
    if not hasattr(holder, name):
      short = holder.__name__.removeprefix('ciklo').removeprefix('.core').replace('.compat', 'tf')
      full = f'{short}.{name}'.lstrip('.')
      public = [x for x in dir(holder) if not x.startswith('_')]
      self._found.append((line, f'there is no {full}. {advice.ForName(full, public)}'))
    return getattr(holder, name, _UNKNOWN)


def _IsSet(params: hyperparams.Params, name: str, given: ast.expr) -> bool:
  """Whether a refused field gets a literal other than its default, or a layer's params."""
  try:
    return not params.Copy().Set(**{name: ast.literal_eval(given)}).IsIdle(name)
  except (ValueError, TypeError):  # A name may only hand the default on; `--check` tells.
    return isinstance(given, ast.Call)


class _Own:
  """Stands for a layer that the file defines."""

  def __init__(self, cls: type, params: hyperparams.Params) -> None:
    self.cls, self._params = cls, params
    # Its own `Params` may replace any template by another.
    for name, value in list(params.IterParams()):
      if isinstance(value, hyperparams.InstantiableParams):
        params.Set(**{name: None})

  def Add(self, name: str, call: str) -> None:
    """Declares a field. `call` may be on any part of the params, through any alias."""
    parts = [x for _, x in self._params.IterParams() if isinstance(x, hyperparams.Params)]
    for holder in [self._params, *(parts if call != 'p.Define' else [])]:
      if (name not in holder or holder.CarriedAs(name)) and name == name.lower() and name.isascii():
        holder.Define(name, None, '')

  def Params(self) -> hyperparams.Params:
    return self._params.Copy()
