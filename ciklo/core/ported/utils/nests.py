"""Nests as `tf.nest` sees them. Unlike in a NestedMap's methods, a tuple is an inner node."""

from collections.abc import Callable, Iterator, Mapping, Sequence
import itertools
from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap

_nest = tf.__internal__.nest


def _Outline(x: Any) -> Any:
  """Returns a nest like `x`, in which a `VarGrad` is one leaf."""
  return _nest.get_traverse_shallow_structure(
    lambda node: not (isinstance(node, tuple) and type(node).__name__ == 'VarGrad'), x
  )


def Flatten(x: Any) -> list[Any]:
  """Returns the leaves."""
  return _nest.flatten_up_to(_Outline(x), x)


def Pack(tmpl: Any, values: Sequence[Any]) -> Any:
  """Returns a nest like `tmpl` whose leaves are `values`."""
  return tf.nest.pack_sequence_as(_Outline(tmpl), values)


def Transform(fn: Callable[..., Any], *v: Any) -> Any:
  """Returns a nest like each of `v`, of `fn` of their leaves."""
  for other in v[1:]:
    tf.nest.assert_same_structure(_Outline(v[0]), _Outline(other))
  return Pack(v[0], list(map(fn, *map(Flatten, v))))


def IsCompatible(lhs: Any, rhs: Any) -> bool:
  """Whether two nests differ in their leaves alone."""
  try:
    tf.nest.assert_same_structure(_Outline(lhs), _Outline(rhs))
  except (TypeError, ValueError):
    return False
  return True


def AssertIsCompatible(a: NestedMap, b: NestedMap) -> None:
  """Raises AssertionError unless both have leaves at the same paths."""
  if not a.IsCompatible(b):
    raise AssertionError(f'One map has {a.Keys()}, and the other {b.Keys()}.')


def SetShapes(dst_nmap: NestedMap, src_nmap: NestedMap) -> None:
  """Tells each tensor of the first map what is known of its namesake's shape."""
  AssertIsCompatible(src_nmap, dst_nmap)
  for path, x in dst_nmap.FlattenItems():
    x.set_shape(src_nmap.GetItem(path).shape)


def Dtypes(nmap_list: Any) -> list[tf.DType]:
  """Returns the type of each leaf."""
  return [x.dtype for x in Flatten(nmap_list)]


def TensorSpecs(nmap: Any, keep_shape: bool = True) -> Any:
  """Returns a `tf.TensorSpec` for each leaf, and None for None."""
  if nmap is None:
    return None
  return Transform(lambda x: tf.TensorSpec(x.shape if keep_shape else None, x.dtype), nmap)


def ToPlaceholders(nmap: NestedMap, dtype: tf.DType | None = None) -> NestedMap:
  """Returns a placeholder for each leaf, of which only the last axis has a known size."""
  return nmap.Transform(
    lambda x: tf.compat.v1.placeholder(dtype or x.dtype, [None] * len(x.shape[1:]) + [x.shape[-1]])
  )


def ConvertNoneGradientToZeros(xs: Any, dxs: Any) -> Any:
  """Returns the gradients `dxs` of `xs`, with zeros for None."""
  return Transform(lambda x, dx: dx if dx is not None else tf.zeros_like(x), xs, dxs)


def Distinct(nmap: NestedMap) -> NestedMap:
  """Returns a map without None, in which an object is only in its first place."""
  first = {id(x): path for path, x in reversed(nmap.FlattenItems())}
  return nmap.FilterKeyVal(lambda path, x: x is not None and first[id(x)] == path)


def ToUniqueList(nmap: NestedMap) -> list[Any]:
  """Returns the leaves other than None, each object once."""
  return Distinct(nmap).Flatten()


def SplitRecursively(x: Any, num_splits: int, axis: int = -1) -> list[Any]:
  """Returns nests like `x`, each with an equal part of every tensor."""
  leaves = Flatten(x)
  if odd := [leaf for leaf in leaves if not tf.is_tensor(leaf)]:
    raise TypeError(f'SplitRecursively takes nests of tensors, not of {type(odd[0])}.')
  parts = [tf.split(leaf, num_splits, axis) for leaf in leaves]
  return [Pack(x, [own[i] for own in parts]) for i in range(num_splits)]


def ConcatRecursively(splits: Sequence[Any], axis: int = -1) -> Any:
  """Undoes `SplitRecursively`."""
  if not splits:
    raise ValueError('ConcatRecursively needs at least one nest.')
  return Transform(lambda *parts: tf.concat(parts, axis), *splits)


def StackTensorsRecursively(values: Sequence[NestedMap]) -> NestedMap:
  """Returns one map, whose tensors have a new first axis for those of `values`."""
  return values[0].Pack(map(tf.stack, zip(*(x.Flatten() for x in values), strict=True)))


def CreateLocalTheta(
  theta: NestedMap, device_list: Sequence[str] | None = None, label: str | None = None
) -> NestedMap:
  """Copies tensors to the devices in turn, under the name `label`. Variables stay as they are."""
  devices = itertools.cycle(device_list or [''])

  def Copy(x: Any) -> Any:
    if isinstance(x, tf.Variable):
      return x
    with tf.compat.v1.device(next(devices)):
      return tf.identity(x, label and label.replace(' ', '_'))

  return theta.Transform(Copy)


def Chunked(values: Sequence[Any]) -> list[tuple[Any, Any]]:
  """Returns [a, b, c, d] as [(a, b), (c, d)]."""
  return [(values[i - 1], values[i]) for i in range(1, len(values), 2)]


def MergeDictsWithValueCheck(dict1: Mapping[Any, Any], dict2: Mapping[Any, Any]) -> dict[Any, Any]:
  """Returns the items of both. A key that both have has to stand for one object."""
  merged = dict(dict1)
  for key, value in dict2.items():
    if merged.setdefault(key, value) is not value:
      raise RuntimeError(f'{key!r} corresponds to different values: {merged[key]} and {value}.')
  return merged


class ReadOnlyAttrDictView:
  """Shows the items of a dict, also as attributes, and changes none."""

  def __init__(self, backing: Mapping[str, Any]) -> None:
    vars(self)['_backing'] = backing

  def __getitem__(self, key: str) -> Any:
    return self._backing[key]

  def __getattr__(self, key: str) -> Any:
    if key not in vars(self).get('_backing', ()):
      raise AttributeError(key)
    return self[key]

  def __len__(self) -> int:
    return len(self._backing)

  def __iter__(self) -> Iterator[str]:
    return iter(self._backing)

  def _Refuse(self, *unused: Any) -> None:
    raise AttributeError('This view of a dict is read-only.')

  __setattr__ = __setitem__ = __delattr__ = __delitem__ = _Refuse
