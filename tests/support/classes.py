"""Finds the classes of a kind, for the guards that none is missing from its suite."""

import importlib
import pkgutil

import ciklo


def Below(*bases, ported=False):
  """Returns the public subclasses that `ciklo.core` and `ciklo.tasks` define.

  Those of `core.ported` are left to `tests/ported`, which holds them to Lingvo.
  """
  names = [x.name for x in pkgutil.walk_packages(ciklo.__path__, 'ciklo.')]
  return {
    x
    for name in names
    if name.startswith(('ciklo.core.', 'ciklo.tasks.'))
    for x in vars(importlib.import_module(name)).values()
    if isinstance(x, type) and issubclass(x, bases) and x not in bases and x.__name__[0] != '_'
    if x.__module__.startswith('ciklo.core.ported.') == ported
  }


def Missing(wanted, tested):
  """Returns the names of the wanted classes that are neither tested nor the base of one that is."""
  return sorted(x.__name__ for x in wanted if not any(issubclass(y, x) for y in tested))
