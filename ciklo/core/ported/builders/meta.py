"""What `FPropMeta` reckons with: shapes, whose sizes may be symbols, and counts of flops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.ported.builders import symbols


class Shape:
  """Sizes, each an int or an expression. A string makes a new symbol; only that needs SymPy."""

  def __init__(self, dims: Iterable[Any]) -> None:
    self._dims = [_Size(dim) for dim in dims]

  @property
  def rank(self) -> int:
    """The number of axes."""
    return len(self._dims)

  @property
  def size(self) -> Any:
    """The product of the sizes."""
    return math.prod(self._dims)

  def num_elements(self) -> Any:
    """Is `size`, under the name that `tf.TensorShape` has for it."""
    return self.size

  def Subs(self, bindings: Any) -> Shape:
    """Returns the shape with values in place of some symbols."""
    return Shape(x.subs(bindings) if symbols.IsExpr(x) else x for x in self._dims)

  def ToTensorShape(self) -> tf.TensorShape:
    """Returns it with None for each size that is not known."""
    return tf.TensorShape([x if isinstance(x, int) else None for x in self._dims])

  def __getitem__(self, key: int | slice) -> Any:
    return Shape(self._dims[key]) if isinstance(key, slice) else self._dims[key]

  def __iter__(self) -> Iterator[Any]:
    return iter(self._dims)

  def __add__(self, other: Iterable[Any]) -> Shape:
    return Shape([*self, *other])

  def __radd__(self, other: Iterable[Any]) -> Shape:
    return Shape([*other, *self])

  def __repr__(self) -> str:
    return str(self._dims)


def _Size(dim: Any) -> Any:
  if isinstance(dim, str):
    return symbols.Sympy().Dummy(dim, integer=True)
  dim = symbols.Plain(tf.compat.dimension_value(dim))
  if dim is None:
    raise errors.Refused('a Shape cannot have the size None; name an unknown size by a string.')
  return int(dim) if isinstance(dim, (float, np.number)) and dim == int(dim) else dim


def Result(flops: Any, out_shapes: Iterable[Any]) -> NestedMap:
  """Returns what `FPropMeta` does. Each of the shapes may be a nest of them, or None."""
  return NestedMap(flops=flops, out_shapes=tuple(out_shapes))


def Of(params: hyperparams.Params, *shapes: Any) -> NestedMap:
  """Calls the `FPropMeta` of a layer's class."""
  return params.cls.FPropMeta(params, *shapes)


def OfChain(subs: Iterable[hyperparams.Params], *shapes: Any) -> NestedMap:
  """Is `Of` for layers of which each takes the outputs of the last."""
  flops = 0
  for sub in subs:
    found = Of(sub, *shapes)
    flops, shapes = flops + found.flops, found.out_shapes
  return Result(flops, shapes)
