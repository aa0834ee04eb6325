"""A tree of declared fields, addressed by dotted and indexed paths."""

from __future__ import annotations

from collections.abc import Callable, Iterator
import copy
import dataclasses
import difflib
import re
from typing import Any, NamedTuple

from google.protobuf import message
import numpy as np
from typing_extensions import Self

from ciklo.core.base import errors

_FIELD_NAME = re.compile(r'[a-z_][a-z0-9_]*')
_STEP = re.compile(r"""(?:^|(?<=.)\.)(\w+)|\[(?:'([^']*)'|"([^"]*)"|([^\]]+))\]""")


class PathError(AttributeError):
  """A path that leads to no field."""


class _ThroughLeaf(PathError, AssertionError):
  """A path that goes on past a value, for which Lingvo raises AssertionError."""


class Carried(NamedTuple):
  """What `carried` notes of a field. One that is implemented, or a `group`, has no `text`."""

  refused: bool
  text: str
  group: bool = False


@dataclasses.dataclass
class _Field:
  value: Any
  description: str
  # Whether text may set it to None: so if it was declared without a scalar default.
  optional: bool
  carried: Carried | None = None
  default: Any = None  # Only of one that is carried.


class Tree:
  """Named fields that have to be declared before they are read or set."""

  _fields: dict[str, _Field]
  _frozen: bool

  def __init__(self) -> None:
    vars(self).update(_fields={}, _frozen=False)

  def Define(self, name: str, default_value: Any, description: str) -> None:
    """Declares a field."""
    self._CheckMutable()
    if not (isinstance(name, str) and _FIELD_NAME.fullmatch(name)):
      raise errors.Refused(f'Invalid param name {name!r}: use lower-case letters, digits and "_".')
    if name in self._fields and not self._fields[name].carried:
      raise AttributeError(f'Parameter {name} is already defined')
    optional = not isinstance(default_value, (bool, int, float, str))
    self._fields[name] = _Field(default_value, description, optional)

  def Carry(self, name: str, default_value: Any, note: Carried, description: str) -> None:
    """Declares a field for Lingvo's sake; see `carried`."""
    self.Define(name, default_value, description)
    self._fields[name].carried, self._fields[name].default = note, _CopyValue(default_value)

  def CarriedAs(self, name: str) -> Carried | None:
    """Returns the note that `Carry` gave a field, if any."""
    return self._fields[name].carried

  def DefaultOf(self, name: str) -> Any:
    """Returns the value that `Carry` gave a field."""
    return _CopyValue(self._fields[name].default)

  def IsIdle(self, name: str) -> bool:
    """Whether a field is one of `Carry`, and has its default. None counts as False."""
    field = self._fields[name]
    if field.carried and field.carried.group and isinstance(field.value, Tree):
      return all(map(field.value.IsIdle, field.value.GetKeys()))
    both = [False if x is None else x for x in (field.value, field.default)]
    same = both[0] is both[1] if both[1] is False and field.default is None else Equal(*both)
    return bool(field.carried) and same

  def Get(self, path: str) -> Any:
    """Returns the value at a path such as `layers[0].dim`."""
    return Locate(self, path).value

  def Set(self, **values: Any) -> Self:
    """Sets the value at each path and returns `self`."""
    self._CheckMutable()
    for path, value in values.items():
      Locate(self, path).Assign(value)
    return self

  def Delete(self, *paths: str) -> Self:
    """Removes the field at each path and returns `self`."""
    self._CheckMutable()
    for path in paths:
      place = Locate(self, path)
      if not isinstance(place.holder, Tree):
        raise PathError(f"'{path}' is an item, not a field, and cannot be deleted.")
      place.holder._CheckMutable()
      del place.holder._fields[place.key]
    return self

  def Copy(self) -> Self:
    """Copies the tree and its containers. Other values, such as tensors, are shared."""
    result = object.__new__(type(self))
    fields = {
      name: _Field(_CopyValue(x.value), x.description, x.optional, x.carried, x.default)
      for name, x in self._fields.items()
    }
    vars(result).update(vars(self), _fields=fields)
    return result

  def MutableCopy(self) -> Self:
    """Like `Copy`, but not frozen."""
    result = self.Copy()
    vars(result)['_frozen'] = False
    return result

  def Freeze(self) -> None:
    """Forbids changes to this node's own fields, here and in copies."""
    vars(self)['_frozen'] = True

  def IsImmutable(self) -> bool:
    """Whether `Freeze` was called."""
    return self._frozen

  def IterParams(self) -> Iterator[tuple[str, Any]]:
    """Yields (name, value) in the order of declaration."""
    return ((name, field.value) for name, field in self._fields.items())

  def GetKeys(self) -> list[str]:
    """Returns the sorted field names."""
    return sorted(self._fields)

  def ParamIsSet(self, key: str) -> bool:
    """Whether the value at a path is not None."""
    return self.Get(key) is not None

  def MergeCommonKeysFrom(self, other: Tree) -> Self:
    """Takes copies of those of the other's fields that this tree has too, but for `cls`."""
    return self.Set(**{k: v for k, v in other.Copy().IterParams() if k in self and k != 'cls'})

  def Visit(
    self,
    visit_fn: Callable[[str, Any], None],
    enter_fn: Callable[[str, Any], bool] | None = None,
    exit_fn: Callable[[str, Any], None] | None = None,
  ) -> None:
    """Calls `visit_fn(path, value)` for each leaf.

    Trees and containers are opened between `enter_fn` and `exit_fn`, if the first returns true.
    """

    def Walk(path: str, node: Any) -> None:
      branches = _Branches(path, node)
      if branches is None or (enter_fn and not enter_fn(path, node)):
        return visit_fn(path, node)
      for branch in branches:
        Walk(*branch)
      if exit_fn:
        exit_fn(path, node)

    Walk('', self)

  def Describe(self, name: str) -> str:
    """Returns the description that a field was declared with."""
    getattr(self, name)
    return self._fields[name].description

  def __getattr__(self, name: str) -> Any:
    # Looked up through __dict__ because copy and pickle probe instances that are not set up.
    fields = self.__dict__.get('_fields', {})
    if name not in fields:
      raise PathError(f"unknown param '{name}'.{errors.Suggest(name, fields)}")
    return fields[name].value

  def __setattr__(self, name: str, value: Any) -> None:
    self._CheckMutable()
    if name not in self._fields:
      if len(near := difflib.get_close_matches(name, self._fields, cutoff=0.8)) > 1:
        raise PathError(f'{name} (did you mean: [{",".join(sorted(near))}])')
      raise PathError(f"unknown param '{name}'.{errors.Suggest(name, self._fields)}")
    self._fields[name].value = value

  def __contains__(self, name: str) -> bool:
    return name in self._fields

  def __len__(self) -> int:
    return len(self._fields)

  def __dir__(self) -> list[str]:
    return [*self._fields, *super().__dir__()]

  def __deepcopy__(self, memo: dict) -> Self:
    return self.Copy()

  def __eq__(self, other: object) -> bool:
    return isinstance(other, Tree) and Equal(dict(self.IterParams()), dict(other.IterParams()))

  def _CheckMutable(self) -> None:
    if self._frozen:
      raise TypeError('This Params instance is immutable.')


class Place(NamedTuple):
  """Where a value sits: a field of a tree, or an item of a list, tuple or dict."""

  holder: Any
  key: Any
  parent: Place | None

  @property
  def value(self) -> Any:
    if isinstance(self.holder, Tree):
      return getattr(self.holder, self.key)
    return self.holder[self.key]

  @property
  def optional(self) -> bool:
    return not isinstance(self.holder, Tree) or self.holder._fields[self.key].optional

  def Assign(self, value: Any) -> None:
    """Replaces the value. A container is replaced too, since others may share it."""
    if isinstance(self.holder, Tree):
      setattr(self.holder, self.key, value)
      return
    assert self.parent is not None
    items = list(self.holder) if isinstance(self.holder, tuple) else copy.copy(self.holder)
    items[self.key] = value
    self.parent.Assign(Rebuild(self.holder, items) if isinstance(self.holder, tuple) else items)


def Locate(root: Tree, path: str) -> Place:
  """Follows `path` from `root`. Raises PathError, with the nearest name, where it breaks off."""
  place: Place | None = None
  node: Any = root
  position = 0
  while place is None or position < len(path):
    step = _STEP.match(path, position)
    if not step:
      raise PathError(f'{errors.Excerpt(path)} is not a param path, such as a.b[0].c.')
    walked, name = path[:position], step[1]
    if name is None:
      place = _LocateItem(node, step[2] or step[3] or step[4], place, walked)
    elif not isinstance(node, Tree):
      raise _ThroughLeaf(f"Cannot introspect '{walked}' for the param '{path}': it has no fields.")
    elif name not in node:
      hint = errors.Suggest(name, node.GetKeys(), walked and walked + '.')
      raise PathError(f"unknown param '{path[: step.end()]}'.{hint}")
    else:
      place = Place(node, name, place)
    node, position = place.value, step.end()
  return place


def _LocateItem(node: Any, index: str, parent: Place | None, walked: str) -> Place:
  if isinstance(node, dict):
    for key in node:
      if str(key) == index:
        return Place(node, key, parent)
    raise PathError(f"'{walked}' has no item '{index}'; it has {list(node)}.")
  if not isinstance(node, (list, tuple)):
    raise PathError(f"'{walked}' is not a list or dict, so it has no item [{index}].")
  if re.fullmatch(r'-?\d{1,9}', index or '') and -len(node) <= int(index) < len(node):
    return Place(node, int(index), parent)
  for i, item in enumerate(node):
    if IsNamedTree(item) and item[0] == index:
      return Place(item, 1, Place(node, i, parent))
  raise PathError(f"'{walked}' has {len(node)} items, and no item [{index}].")


def IsNamedTree(item: Any) -> bool:
  """Whether `item` is a (name, tree) pair. A list of those is indexed by name."""
  return (
    isinstance(item, tuple)
    and len(item) == 2
    and isinstance(item[0], str)
    and isinstance(item[1], Tree)
  )


def Rebuild(like: list | tuple, items: list) -> Any:
  """Returns `items` as the same kind of sequence as `like`, which may be a named tuple."""
  return type(like)(*items) if hasattr(like, '_fields') else type(like)(items)


def RecordFields(cls: type) -> list[str] | None:
  """Returns the names that a named tuple or dataclass is made from, or None for another class."""
  if dataclasses.is_dataclass(cls):
    return [field.name for field in dataclasses.fields(cls) if field.init]
  return list(cls._fields) if issubclass(cls, tuple) and hasattr(cls, '_fields') else None


def _Branches(path: str, node: Any) -> list[tuple[str, Any]] | None:
  if isinstance(node, Tree):
    return [(f'{path}.{name}'.lstrip('.'), value) for name, value in node.IterParams()]
  if isinstance(node, dict):
    return [(f'{path}[{key!r}]', value) for key, value in node.items()]
  if (fields := RecordFields(type(node))) is not None:
    return [(f'{path}[{name}]', getattr(node, name)) for name in fields]
  if isinstance(node, (list, tuple, range)):
    items: Any = (item if IsNamedTree(item) else (i, item) for i, item in enumerate(node))
    return [(f'{path}[{key}]', value) for key, value in items]
  return None


def _CopyValue(value: Any) -> Any:
  if isinstance(value, Tree):
    return value.Copy()
  if isinstance(value, (list, tuple)):
    return Rebuild(value, [_CopyValue(item) for item in value])
  if isinstance(value, dict):
    result = copy.copy(value)
    result.update({key: _CopyValue(item) for key, item in value.items()})
    return result
  if isinstance(value, (set, np.ndarray, message.Message)) or (
    dataclasses.is_dataclass(value) and not isinstance(value, type)
  ):
    return copy.deepcopy(value)
  return value


def Equal(a: Any, b: Any) -> bool:
  """Whether two values of fields, which may be arrays, are equal."""
  if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
    return np.array_equal(a, b)
  if isinstance(a, dict) and isinstance(b, dict):
    return a.keys() == b.keys() and all(Equal(a[key], b[key]) for key in a)
  return a is b or bool(a == b)
