"""A dict with attribute access, for nests of tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
import dataclasses
import re
from typing import Any

from absl import logging
import numpy as np

from ciklo.core.base import errors

_NAME = re.compile(r'[A-Za-z_][^.\[\]]*')
_PART = re.compile(rf'({_NAME.pattern})((?:\[-?\d+\])*)')
_RESERVED = frozenset(dir(dict))
_DROP = object()


class _ThroughLeaf(KeyError, TypeError):
  """A path goes on past a leaf, for which Lingvo raises TypeError."""


class NestedMap(dict[str, Any]):
  """A tree whose inner nodes are dicts and lists. All else, tuples included, is a leaf.

  Leaves are visited in the order of sorted keys, and are addressed by paths such as `a.b[0].c`.
  """

  def __init__(self, *args: Any, **kwargs: Any) -> None:
    super().__init__(*args, **kwargs)
    for key in _RESERVED.intersection(self):
      self.CheckKey(key)

  @staticmethod
  def CheckKey(key: Any) -> None:
    """Raises unless `key` starts as an attribute does, and hides none."""
    if not isinstance(key, str) or not _NAME.match(key):
      raise errors.Refused(f'Invalid NestedMap key {key!r}: it has to start with a letter or _.')
    if key in _RESERVED:
      raise errors.Refused(f'{key!r} is a reserved key of a NestedMap: it names a method of dict.')

  def __setitem__(self, key: str, value: Any) -> None:
    self.CheckKey(key)
    super().__setitem__(key, value)

  def __setattr__(self, key: str, value: Any) -> None:
    self[key] = value

  def __getattr__(self, key: str) -> Any:
    if key not in self:
      raise AttributeError(self._Lacks(key))
    return self[key]

  def __missing__(self, key: str) -> Any:
    raise KeyError(self._Lacks(key))

  def _Lacks(self, key: Any) -> str:
    known = sorted(map(str, self))
    hint = errors.Suggest(str(key), known)
    return f'NestedMap has no key {key!r}; available attributes: {known}.{hint}'

  def __dir__(self) -> list[str]:
    return [*self.Keys(), *super().__dir__()]

  def __deepcopy__(self, memo: dict[int, Any]) -> NestedMap:
    """Is `DeepCopy`, but copies arrays too."""
    return self.Transform(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf)

  def __delattr__(self, key: str) -> None:
    getattr(self, key)
    del self[key]

  def copy(self) -> NestedMap:
    return type(self)(self)

  def DeepCopy(self) -> NestedMap:
    """Copies the inner nodes and shares the leaves."""
    return self.Transform(lambda leaf: leaf)

  @staticmethod
  def FromNestedDict(tree: Any) -> Any:
    """Turns every dict in `tree` into a NestedMap."""
    return _Retype(tree, NestedMap)

  @staticmethod
  def FromNestedDataclass(x: Any) -> NestedMap:
    """Turns a dataclass, and every dataclass and dict in it, into a NestedMap."""
    if not dataclasses.is_dataclass(x):
      raise ValueError(f'{x!r} is no dataclass.')
    fields = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    return NestedMap.FromNestedDict(fields).Transform(
      lambda leaf: NestedMap.FromNestedDataclass(leaf) if dataclasses.is_dataclass(leaf) else leaf
    )

  @staticmethod
  def SquareBracketIndex(key: str) -> tuple[str, int | None]:
    """Splits 'a[3]' into ('a', 3), and 'a' into ('a', None)."""
    match = re.fullmatch(r'(\w+)\[(\d+)\]', key)
    return (match[1], int(match[2])) if match else (key, None)

  def GetSlice(self, keys: Iterable[str]) -> NestedMap:
    """Returns a map with the nodes at these paths alone."""
    result = NestedMap()
    for path in sorted(keys):
      result.Set(path, self.GetItem(path))
    return result

  def VLog(self, level: int | None = None, prefix: str | None = None) -> None:
    """Logs `DebugString` at a verbosity of absl's."""
    for line in self.DebugString().split('\n'):
      logging.vlog(level or 0, '%s %s', prefix or 'nmap: ', line)

  def ToNestedDict(self) -> dict[str, Any]:
    """Turns every NestedMap into a plain dict."""
    return _Retype(self, dict)

  def GetItem(self, path: str) -> Any:
    """Returns the node at `path`. Raises KeyError or IndexError if there is none."""
    node: Any = self
    for part in _Split(path):
      if not isinstance(node, (list, tuple) if isinstance(part, int) else dict):
        raise _ThroughLeaf(path)
      node = node[part]
    return node

  def Get(self, path: str, default: Any = None) -> Any:
    """Returns the node at `path`, or `default`."""
    try:
      return self.GetItem(path)
    except (LookupError, ValueError):
      return default

  def Has(self, path: str) -> bool:
    """Whether there is a node at `path`."""
    return self.Get(path, _DROP) is not _DROP

  def Set(self, path: str, value: Any) -> None:
    """Puts `value` at `path`, making maps on the way and growing lists by one."""
    parts = _Split(path)
    node: Any = self
    for part, following in zip(parts, [*parts[1:], None], strict=True):
      fresh = value if following is None else [] if isinstance(following, int) else NestedMap()
      if not isinstance(node, list if isinstance(part, int) else dict):
        raise ValueError(f'Cannot set {path!r}: it passes through a {type(node).__name__}.')
      if isinstance(part, int) and part >= len(node):
        if part > len(node):
          raise ValueError(f'Cannot set {path!r}: the list has only {len(node)} items.')
        node[part:] = [fresh]
      elif following is None or (isinstance(part, str) and part not in node):
        node[part] = fresh
      node = node[part]

  def FlattenItems(self) -> list[tuple[str, Any]]:
    """Returns (path, leaf) pairs."""
    return list(_Leaves(self, ''))

  def Flatten(self) -> list[Any]:
    """Returns the leaves."""
    return [leaf for _, leaf in _Leaves(self, '')]

  def Keys(self) -> list[str]:
    """Returns the leaves' paths."""
    return [path for path, _ in _Leaves(self, '')]

  def Pack(self, leaves: Iterable[Any]) -> NestedMap:
    """Returns a map of this structure that holds `leaves`; the inverse of `Flatten`."""
    leaves = list(leaves)
    if len(leaves) != len(self.Flatten()):
      raise ValueError(f'Cannot pack {len(leaves)} values into {len(self.Flatten())} leaves.')
    remaining = iter(leaves)
    return self.Transform(lambda _: next(remaining))

  def Transform(self, fn: Callable[[Any], Any]) -> NestedMap:
    """Returns a map of this structure that holds `fn(leaf)`."""
    return _Map(self, '', lambda _, leaf: fn(leaf))

  def TransformWithKey(self, fn: Callable[[str, Any], Any]) -> NestedMap:
    """Returns a map of this structure that holds `fn(path, leaf)`."""
    return _Map(self, '', fn)

  def Filter(self, fn: Callable[[Any], bool]) -> NestedMap:
    """Returns the leaves for which `fn(leaf)` holds, without the nodes that this empties."""
    return self.FilterKeyVal(lambda _, leaf: fn(leaf))

  def FilterKeyVal(self, fn: Callable[[str, Any], bool]) -> NestedMap:
    """Like `Filter`, with `fn(path, leaf)`."""
    kept = _Map(self, '', lambda path, leaf: leaf if fn(path, leaf) else _DROP)
    return type(self)() if kept is _DROP else kept

  def IsCompatible(self, other: NestedMap) -> bool:
    """Whether both have leaves at the same paths."""
    return self.Keys() == other.Keys()

  def Update(self, other: NestedMap) -> NestedMap:
    """Sets each leaf of `other` in this map, and returns it."""
    for path, leaf in other.FlattenItems():
      self.Set(path, leaf)
    return self

  def Union(self, other: NestedMap) -> NestedMap:
    """Returns the leaves of both; `other` wins where they meet."""
    return self.DeepCopy().Update(other)

  def DebugString(self) -> str:
    """Returns a table of paths and leaves."""
    items = self.FlattenItems()
    width = max((len(path) for path, _ in items), default=0) + 4
    return '\n'.join(sorted(f'{path:{width}}{leaf}' for path, leaf in items))


def _Split(path: str) -> list[Any]:
  parts: list[Any] = []
  for piece in path.split('.'):
    match = _PART.fullmatch(piece)
    if not match:
      raise ValueError(f'Invalid NestedMap path {path!r}.')
    parts += [match[1], *map(int, re.findall(r'-?\d+', match[2]))]
  return parts


def _Branches(node: dict | list, path: str) -> list[tuple[Any, str]]:
  if isinstance(node, dict):
    return [(key, f'{path}.{key}' if path else key) for key in sorted(node)]
  return [(i, f'{path}[{i}]') for i in range(len(node))]


def _Leaves(node: Any, path: str) -> Iterator[tuple[str, Any]]:
  if isinstance(node, (dict, list)):
    for key, branch in _Branches(node, path):
      yield from _Leaves(node[key], branch)
  else:
    yield path, node


def _Map(node: Any, path: str, fn: Callable[[str, Any], Any]) -> Any:
  if not isinstance(node, (dict, list)):
    return fn(path, node)
  mapped = ((key, _Map(node[key], branch, fn)) for key, branch in _Branches(node, path))
  kept = {key: child for key, child in mapped if child is not _DROP}
  if node and not kept:
    return _DROP
  if isinstance(node, list):
    return list(kept.values())
  return type(node)(kept) if isinstance(node, NestedMap) else kept


def _Retype(node: Any, map_type: type) -> Any:
  if isinstance(node, Mapping):
    return map_type({key: _Retype(child, map_type) for key, child in node.items()})
  if type(node) in (list, tuple):
    return type(node)(_Retype(child, map_type) for child in node)
  return node
