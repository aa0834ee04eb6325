"""How stored params name a class or a function."""

import importlib
import sys
from typing import Any

from ciklo.core.base import errors
from ciklo.core.base import moved


def Module(definition: Any) -> str:
  """Returns the module from which users import a definition."""
  return moved.PublicName(definition.__module__).replace(
    '.config.hyperparams_pb2', '.hyperparams_pb2'
  )


def Of(definition: Any) -> str:
  """Returns `module/qualified.name`."""
  return f'{Module(definition)}/{definition.__qualname__}'


def Find(name: str) -> Any:
  """Is the inverse of `Of`."""
  module, _, qualified_name = name.partition('/')
  # Importing runs code, so a stored file may bring in Ciklo's own modules only.
  if module not in sys.modules and not module.startswith('ciklo.'):
    raise errors.UserError(f"the params name {name}; import '{module}' before reading them.")
  try:
    found = sys.modules.get(module) or importlib.import_module(module)
    for attribute in qualified_name.split('.'):
      found = getattr(found, attribute)
  except (AttributeError, ImportError):
    raise errors.UserError(f'the params name {name}, which cannot be found.') from None
  return found


def FindClass(name: str, base: type) -> Any:
  """Is `Find` for a class that is to be called, and so has to be of the kind that is expected."""
  found = Find(name)
  if not (isinstance(found, type) and issubclass(found, base)):
    raise errors.UserError(f'the params name {name}, which is no {base.__name__}.')
  return found
