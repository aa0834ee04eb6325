"""What the API reference holds: its pages, their names, and the fields of each class."""

import ast
from collections.abc import Iterator
import functools
import importlib
import inspect
import pkgutil
import re
import types
from typing import Any, NamedTuple

from ciklo.core.config import hyperparams
from ciklo.core.config import text

# What users import besides the faces and the tasks, relative to `ciklo`.
_SECTIONS = {
  'Experiments and exports': 'model_registry executors.driver executors.process predictor compat',
  'Further parts of a model': (
    'core.base.target core.state.specs core.state.randomness core.decoding.search '
    'core.decoding.interface core.decoding.caches core.decoding.risk '
    'core.tensors.border core.layers.activations core.layers.adapters '
    'core.layers.recurrent.attending core.layers.recurrent.cells '
    'core.layers.speech.speed core.layers.speech.subsampling '
    'core.inputs.text_input core.inputs.sequence_input core.inputs.bucketed_input '
    'core.text.hub core.text.spans core.text.word_lists core.text.scores '
    'core.ported.recurrent.embedding_steps'
  ),
  'Bases that several layers share': (
    'core.inputs.file_sources core.layers.attention.additive core.layers.embedding '
    'core.layers.padded_conv core.layers.recurrent.rnns core.layers.recurrent.stepping '
    'core.ported.builders.containers core.ported.layers.softmaxes '
    'core.ported.recurrent.attending core.ported.transformer.blocks core.ported.unbuilt'
  ),
  'The engine protocol': (
    'executors.engine.protocol executors.engine.options executors.tracing.steps '
    'executors.tracing.loop executors.tracing.batches'
  ),
}


class Field(NamedTuple):
  """A row of a class's table. `default` is text, or the class of a layer's params."""

  path: str
  default: str | type
  description: str


def Modules(package: str) -> list[types.ModuleType]:
  """Imports and returns all that lies under a package."""
  found = pkgutil.walk_packages(importlib.import_module(package).__path__, f'{package}.')
  return [importlib.import_module(info.name) for info in found]


@functools.cache
def Faces() -> list[types.ModuleType]:
  """Returns the modules in the root of `core`, and `layers`."""
  in_root = (x for x in Modules('ciklo.core') if x.__name__.count('.') == 2)
  return [x for x in in_root if not hasattr(x, '__path__') or x.__name__ == 'ciklo.core.layers']


@functools.cache
def Sections() -> dict[str, list[types.ModuleType]]:
  """Returns the modules that have a page, under the index's headings."""
  listed = {
    title: [importlib.import_module(f'ciklo.{name}') for name in names.split()]
    for title, names in _SECTIONS.items()
  }
  tasks = [x for x in Modules('ciklo.tasks') if not hasattr(x, '__path__')]
  return {"Lingvo's modules, and the other faces of core": Faces(), **listed, 'Tasks': tasks}


def Pages() -> list[types.ModuleType]:
  """Returns the modules of all sections."""
  return [module for section in Sections().values() for module in section]


@functools.cache
def Names(module: types.ModuleType) -> dict[str, Any]:
  """Returns what a face hands on, or what another module defines."""
  names = []
  for node in ast.parse(inspect.getsource(module)).body:
    if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
      names.append(node.name)
    elif isinstance(node, (ast.Assign, ast.AnnAssign)):
      targets = node.targets if isinstance(node, ast.Assign) else [node.target]
      names += [x.id for x in targets if isinstance(x, ast.Name) and x.id[0].isupper()]
    elif isinstance(node, ast.ImportFrom) and module in Faces():
      names += [alias.asname or alias.name for alias in node.names]
  return {name: getattr(module, name) for name in names if not name.startswith('_')}


def IsDefinition(value: Any) -> bool:
  """Whether it is one of Ciklo's classes or functions, not a constant, an alias or a message."""
  defined = inspect.isfunction(value) or inspect.isclass(value)
  return defined and value.__module__.startswith('ciklo.') and '_pb2' not in value.__module__


@functools.cache
def Homes() -> dict[Any, tuple[str, str]]:
  """Returns the page and the name under which each class and function is described."""

  faces = {module.__name__ for module in Faces()}

  def Rank(place: tuple[Any, str, str]) -> tuple[bool, ...]:
    value, page, name = place
    own_page = page.rpartition('.')[2] == value.__module__.rpartition('.')[2]
    return page not in faces, not own_page, page != 'ciklo.core.py_utils', name != value.__name__

  places = [
    (value, module.__name__, name)
    for module in Pages()
    for name, value in Names(module).items()
    if IsDefinition(value)
  ]
  return {value: (page, name) for value, page, name in sorted(places, key=Rank)[::-1]}


def HasParams(value: Any) -> bool:
  """Whether it is a class that is configured by `Params`."""
  return inspect.isclass(value) and inspect.ismethod(getattr(value, 'Params', None))


def Fields(cls: type) -> tuple[list[Field], list[Field]]:
  """Returns the fields that a class adds or changes, and those that it only inherits."""
  bases = [base for base in cls.__mro__[1:] if base in Homes() and HasParams(base)]
  of_base = set(_Fields(bases[0].Params())) if bases else set()
  fields = list(_Fields(cls.Params()))
  return [x for x in fields if x not in of_base], [x for x in fields if x in of_base]


def _Text(value: Any) -> str:
  """Returns a default as an override would give it."""
  return re.sub(r"'NoneType'|^NoneType$", 'None', text.Render(value))


def _Fields(params: hyperparams.Params, prefix: str = '', unless: Any = ()) -> Iterator[Field]:
  """Yields the fields; of a template among them, only those that are not at its class's default."""
  for name, value in params.IterParams():
    path, description = prefix + name, params.Describe(name)
    if name == 'cls':
      continue
    if not isinstance(value, hyperparams.Params):
      rows = [Field(path, _Text(value), description)]
    elif 'cls' in value:
      plain = set(_Fields(value.cls.Params(), f'{path}.'))
      rows = [Field(path, value.cls, description), *_Fields(value, f'{path}.', plain)]
    else:
      rows = [Field(path, '', description), *_Fields(value, f'{path}.')]
    yield from (row for row in rows if row not in unless)
