"""Follows a project's classes to Ciklo's, to find the members and hooks that those lack."""

import ast
from collections.abc import Iterator
import importlib
import inspect
from typing import Any, NamedTuple

from ciklo.core.base import cluster_factory
from ciklo.core.inputs import base_input_generator
from ciklo.core.task import hooks
from ciklo.core.task import lacking
from ciklo.tools.port import project as project_lib

_INPUTS = ('input', 'input_generator')


class Lineage(NamedTuple):
  """A class's ancestors: the project's, itself first, and the nearest of Ciklo's."""

  own: list[ast.ClassDef]
  bases: list[type]


class Classes:
  """The classes of a project. Only Ciklo's own code is run."""

  def __init__(self, project: project_lib.Project) -> None:
    self._project = project
    self._homes = {
      node: source
      for source in project.sources
      for node in (ast.walk(source.tree) if source.tree else ())
      if isinstance(node, ast.ClassDef)
    }
    self._lineages: dict[ast.ClassDef, Lineage] = {}
    self._defined = {node: set(_Defined(node)) for node in self._homes}

  def Lineage(self, node: ast.ClassDef) -> Lineage:
    """Returns as much of it as is known."""
    if node not in self._lineages:
      found = self._lineages[node] = Lineage([node], [])
      for base in (self._Resolve(self._homes[node], ast.unparse(x)) for x in node.bases):
        if isinstance(base, ast.ClassDef) and base is not node:
          found.own.extend(self.Lineage(base).own)
          found.bases.extend(self.Lineage(base).bases)
        elif inspect.isclass(base):
          found.bases.append(base)
    return self._lineages[node]

  def Gaps(self, source: project_lib.Source) -> Iterator[tuple[int, str]]:
    """Yields the line and a message for each in one file."""
    for node in (x for x, home in self._homes.items() if home is source):
      own, bases = self.Lineage(node)
      family = own + [x for x in self._homes if node in self.Lineage(x).own]
      for base in bases:
        yield from self._Hooks(node, base, family)
        for use in (x for x in ast.walk(node) if isinstance(x, ast.Attribute)):
          if isinstance(use.ctx, ast.Load) and (message := self._Use(use, base, own, family)):
            yield use.end_lineno or 0, message

  def _Hooks(
    self, node: ast.ClassDef, base: type, family: list[ast.ClassDef]
  ) -> Iterator[tuple[int, str]]:
    for method in (x for x in node.body if isinstance(x, ast.FunctionDef)):
      way_out = hooks.WayOut(base, method.name)
      if not way_out and lacking.Of(base).get(method.name) and not _Calls(family, method.name):
        way_out = hooks.CALL_IT
      if way_out:
        yield method.lineno, f'a job does not call {method.name}. {way_out}'

  def _Use(
    self, use: ast.Attribute, base: type, own: list[ast.ClassDef], family: list[ast.ClassDef]
  ) -> str | None:
    holder, name = ast.unparse(use.value), use.attr
    if holder == 'self.cluster' and not hasattr(cluster_factory.Cluster(), name):
      return f'a cluster has no {name}.'
    if holder.removeprefix('self.') in _INPUTS and holder.startswith('self.'):
      base, family = base_input_generator.BaseSequenceInputGenerator, list(self._homes)
    elif holder.startswith('super('):
      family = own[1:]
    elif holder not in ('self', 'cls'):
      return None
    if name in lacking.Of(base) and not any(name in self._defined[x] for x in family):
      return f"Ciklo's {base.__name__} has no {name}."
    return None

  def _Resolve(self, source: project_lib.Source, dotted: str, depth: int = 0) -> Any:
    """Returns the class that a name stands for in a file: the project's, Ciklo's or None."""
    first, *rest = dotted.split('.')
    for node in reversed(source.tree.body if source.tree and depth < 8 else []):
      if isinstance(node, ast.ClassDef) and node.name == first and not rest:
        return node
      for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
        if (alias.asname or alias.name.partition('.')[0]) != first:
          continue
        whole = isinstance(node, ast.Import) and not alias.asname
        path = dotted if whole else '.'.join([source.PathOf(node, alias), *rest])  # type: ignore[arg-type]
        if path.startswith('ciklo.'):
          return _OfCiklo(path)
        if (found := self._project.Find(path)) and found[1]:
          return self._Resolve(found[0], '.'.join(found[1]), depth + 1)
    return None


def _OfCiklo(path: str) -> Any:
  module, _, name = path.rpartition('.')
  try:
    return getattr(importlib.import_module(module), name, None)
  except ImportError:
    return None


def _Defined(node: ast.ClassDef) -> Iterator[str]:
  """Yields the names that a class may give itself: of methods, attributes and children."""
  for x in ast.walk(node):
    if isinstance(x, ast.FunctionDef):
      yield x.name
    elif isinstance(x, (ast.Attribute, ast.Name)) and isinstance(x.ctx, ast.Store):
      yield x.attr if isinstance(x, ast.Attribute) else x.id
    elif isinstance(x, ast.Call) and x.args and 'Child' in getattr(x.func, 'attr', ''):
      yield str(getattr(x.args[0], 'value', ''))


def _Calls(family: list[ast.ClassDef], name: str) -> bool:
  """Whether a method other than that one names it."""
  methods = (x for node in family for x in node.body if getattr(x, 'name', '') != name)
  return any(getattr(x, 'attr', '') == name for method in methods for x in ast.walk(method))
