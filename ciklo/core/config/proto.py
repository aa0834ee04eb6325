"""Converts between a params tree and the `Hyperparam` message."""

from collections.abc import Callable
import enum
import inspect
from typing import Any

from google.protobuf import message as message_lib
import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.config import expressions
from ciklo.core.config import names
from ciklo.core.config import text
from ciklo.core.config import tree

_SCALARS = {
  bool: 'bool_val',
  int: 'int_val',
  float: 'float_val',
  str: 'string_val',
  bytes: 'bytes_val',
}
MakeTree = Callable[[dict[str, Any]], tree.Tree]


class _OnlyText(errors.UserError, TypeError):
  """A value cannot be restored, for which Lingvo raises TypeError."""


def Write(node: tree.Tree, message: Any) -> None:
  """Fills a `Hyperparam` message from `node`."""
  message.SetInParent()
  for name, value in node.IterParams():
    _WriteValue(value, message.items[name])


def Read(message: Any, make_tree: MakeTree) -> Any:
  """Returns the tree that a `Hyperparam` holds; `make_tree` makes each node from its values."""
  return make_tree({k: _ReadValue(message.items[k], make_tree) for k in sorted(message.items)})


def _WriteValue(value: Any, out: Any) -> None:
  if isinstance(value, np.generic):
    value = value.item()
  if value is None:
    out.SetInParent()
  elif type(value) is int and abs(value) >= 2**63:
    out.long_val = hex(value)
  elif type(value) in _SCALARS:
    setattr(out, _SCALARS[type(value)], value)
  elif isinstance(value, tree.Tree):
    Write(value, out.param_val)
  elif isinstance(value, tf.DType):
    out.dtype_val = value.name
  elif inspect.isclass(value) or inspect.isfunction(value):
    out.type_val = names.Of(value)
  elif isinstance(value, enum.Enum):
    out.enum_val.type, out.enum_val.name = names.Of(type(value)), value.name
  elif isinstance(value, message_lib.Message):
    out.proto_val.type = names.Of(type(value))
    out.proto_val.val = value.SerializeToString(deterministic=True)
  elif expressions.IsOne(value):
    _WriteValue(expressions.Spell(value), spelled := type(out)())
    out.symbolic_val = spelled.SerializeToString(deterministic=True)
  elif (fields := tree.RecordFields(type(value))) is not None:
    out.named_tuple_val.type = names.Of(type(value))
    for name in fields:
      _WriteValue(getattr(value, name), out.named_tuple_val.items.add())
  elif isinstance(value, (list, tuple, range)):
    sequence = out.tuple_val if isinstance(value, tuple) else out.list_val
    sequence.SetInParent()
    for item in value:
      _WriteValue(item, sequence.items.add())
  elif isinstance(value, dict):
    out.dict_val.SetInParent()
    named = all(isinstance(key, str) for key in value)
    for key, item in value.items():
      _WriteValue(key, out.dict_val.keys.add())
      _WriteValue(item, out.dict_val.items[key] if named else out.dict_val.values.add())
  elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
    out.array_val.dtype, out.array_val.data = value.dtype.str, value.tobytes()
    out.array_val.shape.extend(value.shape)
  else:
    # A memory address would make the files of equal runs differ.
    out.string_repr_val = text.Render(value) if ' at 0x' in repr(value) else repr(value)


def _ReadValue(message: Any, make_tree: MakeTree) -> Any:
  kind = message.WhichOneof('kind')
  if kind is None:
    return None
  value = getattr(message, kind)

  def ReadAll(items: Any) -> list[Any]:
    return [_ReadValue(item, make_tree) for item in items]

  match kind:
    case 'param_val':
      return Read(value, make_tree)
    case 'list_val':
      return ReadAll(value.items)
    case 'tuple_val':
      return tuple(ReadAll(value.items))
    case 'dict_val':
      keys = ReadAll(value.keys) or sorted(value.items)
      items = [value.items[key] for key in keys] if value.items else value.values
      return dict(zip(keys, ReadAll(items), strict=True))
    case 'long_val':
      return int(value, 16)
    case 'type_val':
      return names.Find(value)
    case 'dtype_val':
      return tf.as_dtype(value)
    case 'array_val':
      return np.frombuffer(value.data, value.dtype).reshape(value.shape).copy()
    case 'enum_val':
      return names.FindClass(value.type, enum.Enum)[value.name]
    case 'proto_val':
      return names.FindClass(value.type, message_lib.Message).FromString(value.val)
    case 'named_tuple_val':
      return _Record(names.Find(value.type), ReadAll(value.items))
    case 'symbolic_val':
      return expressions.Read(_ReadValue(type(message).FromString(value), make_tree))
    case 'instance_val':
      if isinstance(cls := names.Find(value.type), enum.EnumMeta):
        return cls[value.member]
      return _Record(cls, dict(zip(value.fields, ReadAll(value.fields.values()), strict=True)))
    case 'string_repr_val' | 'opaque_val':
      raise _OnlyText(f'a value was stored only as the text {errors.Excerpt(value)}.')
  return value


def _Record(cls: Any, values: Any) -> Any:
  """Returns a named tuple or dataclass, whose values are given by name or in order."""
  if not (inspect.isclass(cls) and (fields := tree.RecordFields(cls)) is not None):
    raise errors.UserError(f'{names.Of(cls)} is not an enum, a named tuple or a dataclass.')
  return cls(**(values if isinstance(values, dict) else dict(zip(fields, values, strict=True))))
