"""Sizes that are SymPy expressions until a `SymbolToValueMap` gives their symbols values."""

import functools
import sys
import threading
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors

STATIC_VALUES = 'static'
TENSOR_VALUES = 'tensor'
VALUE_TYPES = (STATIC_VALUES, TENSOR_VALUES)


def Sympy() -> Any:
  """Returns the module, which is optional and slow to load."""
  try:
    import sympy
  except ImportError:
    raise errors.UserError("symbolic sizes need SymPy: pip install 'ciklo[symbolic]'.") from None
  return sympy


class Symbol:
  """A `sympy.Dummy`: a named unknown that equals no other, even of the same name."""

  __slots__ = ()

  def __new__(cls, *args: Any, **assumptions: Any) -> Any:
    return _WithDummy(cls)(*args, **assumptions)  # type: ignore[arg-type]


@functools.cache
def _WithDummy(cls: type) -> type:
  """The base cannot be named in the class statement without loading SymPy on import."""

  def Reduce(symbol: Any, protocol: int) -> tuple[Any, ...]:
    """Another process finds `cls` by its name, and not the class that is made here."""
    args, assumptions = symbol.__getnewargs_ex__()
    return functools.partial(cls, **assumptions), args

  return type(cls.__name__, (Sympy().Dummy, cls), {'__reduce_ex__': Reduce})


def IsSymbol(x: Any) -> bool:
  """Whether `x` is a `Symbol`."""
  return isinstance(x, Symbol)


def IsExpr(x: Any) -> bool:
  """Whether `x` is an expression of SymPy's, which it cannot be unless that is loaded."""
  sympy = sys.modules.get('sympy')
  return sympy is not None and isinstance(x, sympy.Expr)


class _Stacks(threading.local):
  def __init__(self) -> None:
    self.by_type: dict[str, list[dict[Any, Any]]] = {kind: [{}] for kind in VALUE_TYPES}


_STACKS = _Stacks()


class SymbolToValueMap:
  """A `with` block in which symbols have values of one type, on top of those around it."""

  def __init__(self, value_type: str, symbol_to_value_map: dict[Any, Any]) -> None:
    self.value_type = value_type
    self.merged = {**self.Get(value_type), **symbol_to_value_map}

  @staticmethod
  def Stack(value_type: str) -> list[dict[Any, Any]]:
    """Returns the maps that this thread has entered, the innermost last."""
    if value_type not in VALUE_TYPES:
      raise errors.Refused(f'value_type is {value_type!r}; it has to be one of {VALUE_TYPES}.')
    return _STACKS.by_type[value_type]

  @staticmethod
  def Get(value_type: str) -> dict[Any, Any]:
    """Returns the values that hold here, by symbol."""
    return SymbolToValueMap.Stack(value_type)[-1]

  def __enter__(self) -> None:
    self.Stack(self.value_type).append(self.merged)

  def __exit__(self, *unused: Any) -> None:
    self.Stack(self.value_type).pop()


def Plain(x: Any) -> Any:
  """Returns a number of SymPy's as Python's, and anything else as it is."""
  if not (IsExpr(x) and x.is_number):
    return x
  return int(x) if x.is_integer else float(x)


def EvalExpr(value_type: str, x: Any) -> Any:
  """Puts values into an expression, or a list or tuple of them. Symbols without one remain."""
  if isinstance(x, (list, tuple)):
    return type(x)(EvalExpr(value_type, item) for item in x)
  if not IsExpr(x):
    return x
  known = SymbolToValueMap.Get(value_type)
  x = x.xreplace({k: Sympy().sympify(v) for k, v in known.items() if not tf.is_tensor(v)})
  tensors = {k: v for k, v in known.items() if tf.is_tensor(v) and k in x.free_symbols}
  return _OfTensors(x, tensors) if tensors else Plain(x)


def ToStatic(expr: Any) -> Any:
  """Is `EvalExpr` with the static values."""
  return EvalExpr(STATIC_VALUES, expr)


def ToTensor(expr: Any) -> Any:
  """Is `EvalExpr` with the values that are tensors."""
  return EvalExpr(TENSOR_VALUES, expr)


def _OfTensors(x: Any, tensors: dict[Any, tf.Tensor]) -> tf.Tensor:
  sympy = Sympy()
  if unknown := x.free_symbols - tensors.keys():
    names = ', '.join(sorted(symbol.name for symbol in unknown))
    raise errors.UserError(f'{x} cannot be a tensor while {names} has no value.')
  formula = sympy.lambdify(list(tensors), x, [{'floor': tf.floor, 'ceiling': tf.math.ceil}, 'math'])
  dtype = next(iter(tensors.values())).dtype
  if not (dtype.is_integer and x.has(sympy.floor, sympy.ceiling)):
    return formula(*tensors.values())
  # SymPy writes `n // 2` as floor(n / 2), which integer tensors cannot compute.
  return tf.cast(formula(*(tf.cast(value, tf.float64) for value in tensors.values())), dtype)
