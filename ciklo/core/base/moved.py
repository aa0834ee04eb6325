"""Keeps the import paths of Ciklo 0.1 working, and the class paths in stored params as they are."""

from collections.abc import Mapping
import importlib
import importlib.abc
import importlib.machinery
import re
import sys
import types
from typing import Any

# The modules that were in the root of `core`, where they have left a face.
_FACED = re.compile(
  r'ciklo\.core\.\w+\.(base_input_generator|base_layer|base_model|base_model_params|cluster_factory'
  r'|datasource|early_stop|errors|experiment|files|generic_input|hooks|host_field|hyperparams'
  r'|learner|model_analysis|nested_map|optimizer|plot|program|schedule|summary_utils|test_utils)'
)
# The modules that were split off, with the one that still hands their names on.
_SPLIT = {'ciklo.core.layers.attention.projections': 'ciklo.core.layers.attention.multi_headed'}


class _Forwarder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
  """Imports a module in place of the one that it has replaced."""

  def __init__(self) -> None:
    self.moves: dict[str, str] = {}

  def find_spec(self, name: str, *unused: Any) -> importlib.machinery.ModuleSpec | None:
    return importlib.machinery.ModuleSpec(name, self) if name in self.moves else None

  def exec_module(self, module: types.ModuleType) -> None:
    sys.modules[module.__name__] = importlib.import_module(self.moves[module.__name__])


_FORWARDER = _Forwarder()
sys.meta_path.insert(0, _FORWARDER)


def Forward(package: str, moves: Mapping[str, str]) -> None:
  """Has each former module of a package stand for its present one."""
  _FORWARDER.moves |= {f'{package}.{old}': f'{package}.{new}' for old, new in moves.items()}


def PublicName(module: str) -> str:
  """Returns the path under which params name what a module defines."""
  if match := _FACED.fullmatch(module):
    return f'ciklo.core.{match[1]}'
  return next(
    (old for old, new in _FORWARDER.moves.items() if new == module), _SPLIT.get(module, module)
  )
