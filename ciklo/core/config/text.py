"""Writes a params tree as `path : value` lines, and applies such lines with type checks."""

from collections.abc import Iterator
import enum
import inspect
import itertools
import math
from typing import Any

from google.protobuf import message
from google.protobuf import text_format
import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.config import literals
from ciklo.core.config import names
from ciklo.core.config import tree

_MISSING = object()


class _WrongType(Exception):
  """Says what the field takes."""


class _Dict(dict):
  """Prints its strings as a field's."""

  def __repr__(self) -> str:
    shown = (f'{k!r}: {Render(x) if type(x) is str else repr(x)}' for k, x in self.items())
    return '{' + ', '.join(shown) + '}'


def Leaves(node: Any, path: str = '') -> Iterator[tuple[str, Any]]:
  """Yields (path, value) for each line of the text form. Empty lists and idle fields have none."""
  branches: list[tuple[str, Any]]
  if isinstance(node, tree.Tree):
    branches = [(f'{path}.{name}' if path else name, value) for name, value in _Shown(node)]
  elif isinstance(node, dict) and node and all(isinstance(v, tree.Tree) for v in node.values()):
    branches = [(f"{path}['{key}']", value) for key, value in node.items()]
  elif isinstance(node, (list, tuple)) and all(isinstance(v, tree.Tree) for v in node):
    branches = [(f'{path}[{i}]', value) for i, value in enumerate(node)]
  elif isinstance(node, (list, tuple)) and all(tree.IsNamedTree(v) for v in node):
    branches = [(f'{path}[{name}]', value) for name, value in node]
  else:
    yield path, node
    return
  for branch, value in branches:
    yield from Leaves(value, branch)


def _Shown(node: tree.Tree) -> list[tuple[str, Any]]:
  return [(k, x) for k, x in node.IterParams() if not (node.CarriedAs(k) and node.IsIdle(k))]


def Render(value: Any) -> str:
  """Returns the text of one value. It holds no memory address, so equal runs print alike."""
  if isinstance(value, enum.Enum):
    return f'{type(value).__name__}.{value.name}'
  if isinstance(value, str):
    quote = '"' if value.count("'") > value.count('"') else "'"
    escaped = value.replace('\\', '\\\\').replace(quote, '\\' + quote).replace('\r', '\\r')
    return quote + escaped + quote
  return str(_Plain(value))


def _Plain(value: Any) -> Any:
  if isinstance(value, (np.ndarray, np.generic)):
    return value.tolist()
  if isinstance(value, (bool, int, float, str, bytes, enum.Enum)):
    return value
  if isinstance(value, tree.Tree):
    return _Plain(dict(_Shown(value)))
  if isinstance(value, dict):
    return _Dict({key: _Plain(value[key]) for key in sorted(value, key=str)})
  if (fields := tree.RecordFields(type(value))) is not None:
    return _Plain({name: getattr(value, name) for name in fields})
  if isinstance(value, (set, frozenset)):
    return _Plain(sorted(value, key=str))
  if isinstance(value, (list, tuple)):
    return (list if isinstance(value, list) else tuple)(_Plain(item) for item in value)
  if isinstance(value, tf.DType):
    return value.name
  if inspect.isclass(value):
    return f'type/{names.Module(value)}/{value.__name__}'
  if inspect.isfunction(value):
    return f'function/{names.Module(value)}/{value.__name__}'
  if isinstance(value, message.Message):
    return f'proto/{names.Of(type(value))}/{text_format.MessageToString(value, as_one_line=True)}'
  return type(value).__name__


def Diff(before: str, after: str) -> str:
  """Compares two params texts: '> ' marks a value of the first, '< ' one of the second."""
  old, new = ({e.key: e.text for e in literals.Entries(text)} for text in (before, after))
  return ''.join(
    f'{mark} {key}: {side[key]}\n'
    for key in sorted(old.keys() | new.keys())
    if old.get(key) != new.get(key)
    for mark, side in (('>', old), ('<', new))
    if key in side
  )


def NestedDiff(a: Any, b: Any, key: str | None = None, indent: str = ' ') -> Iterator[str]:
  """Yields the lines of `Params.TextDiff` for two values, of which one may be missing."""
  both = [dict(x.IterParams()) if isinstance(x, tree.Tree) else x for x in (a, b)]
  if all(isinstance(x, dict) for x in both):
    inner = indent if key is None else indent + '  '
    lines = [
      line
      for name in sorted(both[0].keys() | both[1].keys(), key=str)
      for line in NestedDiff(both[0].get(name, _MISSING), both[1].get(name, _MISSING), name, inner)
    ]
    yield from [f'?{indent}{key}:\n'] * bool(lines and key is not None) + lines
  elif all(isinstance(x, (list, tuple)) for x in both):
    for i, (x, y) in enumerate(itertools.zip_longest(a, b, fillvalue=_MISSING)):
      yield from NestedDiff(x, y, f'{key}[{i}]', indent)
  elif not tree.Equal(a, b):
    sides = ('>', a), ('<', b)
    yield from (f'{mark}{indent}{key}: {x!s}\n' for mark, x in sides if x is not _MISSING)


def Apply(root: tree.Tree, entry: literals.Entry, definitions: bool = False) -> None:
  """Sets the field that `entry` names to its value, read as the type that the field holds.

  Only with `definitions` may it name a class, a function or a message's type.
  """
  try:
    place = tree.Locate(root, entry.key)
  except tree.PathError as error:
    raise errors.UnknownName(f'{entry.where}{error}') from None
  if entry.text == Render(place.value):
    return
  try:
    named = definitions and entry.text.startswith(('type/', 'function/', 'proto/'))
    replaceable = callable(place.value) or isinstance(place.value, (message.Message, type(None)))
    place.Assign(_Definition(entry.text) if named and replaceable else _Read(entry.text, place))
  except _WrongType as error:
    raise errors.UserError(
      f"{entry.where}'{entry.key}' takes {error}, not {errors.Excerpt(entry.text)}."
    ) from None
  except (literals.ParseError, text_format.ParseError) as error:
    raise errors.UserError(
      f"{entry.where}cannot read {errors.Excerpt(entry.text)} for '{entry.key}': {error}."
    ) from None


def _Definition(text: str) -> Any:
  kind, module, name, content, *_ = *text.split('/', 3), '', ''
  if kind != 'proto':
    return names.Find(f'{module}/{name}')
  return text_format.Parse(content, names.FindClass(f'{module}/{name}', message.Message)())


def _Read(text: str, place: tree.Place) -> Any:
  old = place.value
  if type(old) is str and not text.startswith(('"', "'")):
    if text.startswith(('\u2018', '\u201c')):
      raise _WrongType('a string in straight quotes')
    if text.startswith(('["', "['")):  # Such as an activation for each layer.
      return _ConvertSequence(literals.Parse(text), [old])
    return None if place.optional and text in ('None', 'NoneType') else text
  new = literals.Parse(text)
  if new is None and place.optional and not isinstance(old, (tree.Tree, list, tuple, dict)):
    return None
  new = _Convert(new, old)
  if type(old) is int and not isinstance(new, int) and not place.optional:
    raise _WrongType('a whole number')
  return new


def _Convert(new: Any, old: Any) -> Any:
  """Returns the parsed value `new` as the type of `old`."""
  word = new.text if isinstance(new, literals.Word) else new
  if isinstance(old, enum.Enum):
    members = type(old).__members__
    if isinstance(word, str) and word.removeprefix(type(old).__name__ + '.') in members:
      return members[word.rpartition('.')[2]]
    raise _WrongType('one of ' + ', '.join(members))
  if isinstance(old, tf.DType):
    return _DType(word, 'a dtype, such as float32')
  if isinstance(old, (bool, np.bool_)):
    if isinstance(new, bool):
      return new
    raise _WrongType('True or False')
  if isinstance(old, (int, float, np.number)):
    if isinstance(new, bool) or not isinstance(new, (int, float)):
      raise _WrongType('a whole number' if isinstance(old, int) else 'a number')
    if isinstance(old, (float, np.floating)):
      return float(new)
    return int(new) if math.isfinite(new) and new == int(new) else new
  if isinstance(old, str):
    if isinstance(word, str):
      return word
    raise _WrongType('a string')
  if isinstance(new, dict) and (fields := tree.RecordFields(type(old))) is not None:
    if new.keys() != set(fields):
      raise _WrongType(f'a value for each of {fields}')
    return type(old)(**{name: _ConvertField(new[name], getattr(old, name)) for name in fields})
  if isinstance(old, (list, tuple)):
    return _ConvertSequence(new, old)
  if isinstance(old, dict):
    if not isinstance(new, dict):
      raise _WrongType("a dict, such as {'a': 1}")
    return {_Convert(k, None): _ConvertItem(v, old.get(k)) for k, v in new.items()}
  if isinstance(old, tree.Tree):
    raise _WrongType('values for its fields, one by one')
  if old is not None:
    raise _WrongType('a value that only Python code can give')
  if isinstance(new, literals.Word):
    return _DType(word, 'a number, True, False, None, a quoted string, a list, a dict or a dtype')
  return _Convert(new, type(new)()) if isinstance(new, (list, tuple, dict)) else new


def _ConvertSequence(new: Any, old: list | tuple) -> Any:
  if not isinstance(new, (list, tuple)):
    raise _WrongType('a list, such as [1, 2]')
  if len(old) == len(new):
    return tree.Rebuild(old, [_ConvertItem(*pair) for pair in zip(new, old, strict=True)])
  if hasattr(old, '_fields'):
    raise _WrongType(f'{len(old)} items')
  like = old[0] if len({type(item) for item in old}) == 1 else None
  return type(old)(_ConvertItem(item, like) for item in new)


def _ConvertItem(new: Any, old: Any) -> Any:
  if new is None or new == 'NoneType':
    return None
  try:
    return _Convert(new, old)
  except _WrongType as error:
    raise _WrongType(f'items that are each {error}') from None


def _ConvertField(new: Any, old: Any) -> Any:
  """A record's field takes any type, so its old value only says what a name stands for."""
  return _ConvertItem(
    new, old if isinstance(new, (str, literals.Word)) or type(new) is type(old) else None
  )


def _DType(name: Any, wanted: str) -> tf.DType:
  dtype = getattr(tf.dtypes, name.removeprefix('tf.'), None) if isinstance(name, str) else None
  if not isinstance(dtype, tf.DType):
    raise _WrongType(wanted)
  return dtype
