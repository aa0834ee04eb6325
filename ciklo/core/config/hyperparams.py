"""`Params`: the hierarchical configuration from which every layer is made."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Generic, TypeVar

from typing_extensions import Self

from ciklo.core.config import hyperparams_pb2
from ciklo.core.config import literals
from ciklo.core.config import proto
from ciklo.core.config import text as text_form
from ciklo.core.config import tree

T = TypeVar('T', covariant=True)
_BLANKS: dict[Any, Any] = {'bool': False, 'int': 0, 'float': 0.0, 'str': '', 'NoneType': None}


class Params(tree.Tree):
  """A tree of declared fields with a text form and a proto form.

  p = Params()
  p.Define('dim', 8, 'Width of the layer.')
  wide = p.Copy().Set(dim=64)
  """

  def ToText(self, include_types: bool = False, separator: str = ':') -> Any:
    """Returns sorted `path : value` lines; with `include_types`, also each path's type name."""
    leaves = dict(text_form.Leaves(self))
    text = ''.join(f'{key} {separator} {text_form.Render(leaves[key])}\n' for key in sorted(leaves))
    if include_types:
      return text, {key: type(value).__name__ for key, value in leaves.items()}
    return text

  def ToTextWithTypes(self) -> str:
    """Returns `ToText`, two blank lines, and a `path : type` line for each value."""
    text, types = self.ToText(include_types=True)
    return text + '\n\n' + ''.join(f'{key} : {types[key]}\n' for key in sorted(types))

  def FromTextWithTypes(self, text: str) -> Self:
    """Applies the result of `ToTextWithTypes`."""
    values, _, types = text.rpartition('\n\n\n')
    return self.FromText(values, {entry.key: entry.text for entry in literals.Entries(types)})

  def FromText(self, text: str, type_overrides: Mapping[str, str] | None = None) -> Self:
    """Applies `path : value` lines. On an error, which names the path, nothing is changed.

    A value is read as the type that its field holds, or as the one that `type_overrides` names.
    """
    self._CheckMutable()
    entries = list(literals.Entries(text))
    for target in (self.Copy(), self):
      for entry in entries:
        if (kind := (type_overrides or {}).get(entry.key)) in _BLANKS:
          target.Set(**{entry.key: _BLANKS[kind]})
        text_form.Apply(target, entry, definitions=True)
    return self

  def TextDiff(self, other: Params) -> str:
    """Lists what differs: '>' marks this tree's values, '<' the other's, and '?' opens a node."""
    return ''.join(text_form.NestedDiff(self, other))

  def ToProto(self) -> Any:
    """Returns a `Hyperparam` message, as `config/hyperparams.proto` defines it."""
    message = hyperparams_pb2.Hyperparam()  # type: ignore[attr-defined]
    proto.Write(self, message)
    return message

  @classmethod
  def FromProto(cls, message: Any) -> Any:
    """Restores `ToProto`'s tree. Classes from outside Ciklo have to be imported already."""
    return proto.Read(message, _FromValues)

  def __str__(self) -> str:
    return _Outline(self, '')

  def __repr__(self) -> str:
    owner = f' of {self.cls.__name__}' if isinstance(getattr(self, 'cls', None), type) else ''
    return f'<Params{owner}>'


class InstantiableParams(Params, Generic[T]):
  """Params that know the class they configure."""

  def __init__(self, cls: type[T] | None = None) -> None:
    super().__init__()
    self.Define('cls', cls, 'The class that these params build.')

  def Instantiate(self, **kwargs: Any) -> T:
    """Builds the object. A layer comes with its variables."""
    if self.cls is None:
      raise ValueError('These params have no class to instantiate.')
    if hasattr(self.cls, '_Instantiate'):
      return self.cls._Instantiate(self, **kwargs)
    return self.cls(self, **kwargs)


def CopyFieldsTo(
  from_p: Params,
  to_p: Any,
  skip: Collection[str] | str | None = None,
  ignore_unknown_keys: bool = False,
) -> Any:
  """Copies every field but `cls` and those in `skip` to `to_p`, and returns it."""
  left_out = {'cls', *([skip] if isinstance(skip, str) else skip or ())}
  names = [
    x for x in from_p.GetKeys() if x not in left_out and (x in to_p or not ignore_unknown_keys)
  ]
  return CopyFieldsSubsetTo(from_p, to_p, names)


def CopyFieldsSubsetTo(from_p: Params, to_p: Any, fields_to_set: Collection[str] | str) -> Any:
  """Copies those of the named fields that `from_p` has, but `cls`, and returns `to_p`."""
  source, names = (
    from_p.Copy(),
    [fields_to_set] if isinstance(fields_to_set, str) else fields_to_set,
  )
  return to_p.Set(**{name: source.Get(name) for name in names if name in source and name != 'cls'})


def _Outline(value: Any, indent: str) -> str:
  def Plain(x: Any) -> Any:
    if isinstance(x, (tree.Tree, dict)):
      return {k: Plain(v) for k, v in sorted(x.items() if isinstance(x, dict) else x.IterParams())}
    return tree.Rebuild(x, list(map(Plain, x))) if isinstance(x, (list, tuple)) else x

  if not isinstance(value, tree.Tree):
    return f'"{value}"' if isinstance(value, str) else str(Plain(value))
  lines = (f'{indent}  {k}: {_Outline(value.Get(k), indent + "  ")}\n' for k in value.GetKeys())
  return f'{{\n{"".join(lines)}{indent}}}'


def _FromValues(values: dict[str, Any]) -> Params:
  params = InstantiableParams(values.pop('cls')) if 'cls' in values else Params()
  for name, value in values.items():
    params.Define(name, value, '')
  return params
