"""Spells a symbolic size in plain values. Reading those back runs no code that they hold."""

import importlib
import sys
from typing import Any

from ciklo.core.base import errors


def IsOne(value: Any) -> bool:
  """Whether `value` is an expression of SymPy's, which is only loaded by those who use it."""
  return 'sympy' in sys.modules and isinstance(value, sys.modules['sympy'].Expr)


def Spell(x: Any) -> Any:
  """Returns a float, [numerator, denominator], or a tuple that starts with a class."""
  if x.is_Float:
    return float(x)
  if x.is_Rational:
    return [int(x.p), int(x.q)]
  if x.is_Symbol:
    identity = {'dummy_index': x.dummy_index} if x.is_Dummy else {}
    return type(x), x.name, identity | x.assumptions0
  return type(x), *map(Spell, x.args)


def Read(spelled: Any) -> Any:
  """Is the inverse of `Spell`."""
  sympy = importlib.import_module('sympy')
  match spelled:
    case float():
      return sympy.Float(spelled)
    case [int(), int()]:
      return sympy.Rational(*spelled)
    # `symbolic.Symbol` only becomes one of SymPy's when it is called.
    case (type() as cls, str(name), dict(options)) if any(map(_IsSymbol, cls.__mro__)):
      return cls(name, **options)
    case (type() as cls, *args) if issubclass(cls, sympy.Expr):
      return cls(*map(Read, args))
  raise errors.UserError(f'{errors.Excerpt(str(spelled))} is no symbolic expression.')


def _IsSymbol(cls: type) -> bool:
  return cls.__name__ == 'Symbol' and cls.__module__.startswith(('sympy.', 'ciklo.'))
