"""Where a layer's variables are named, and whether other layers may share them."""

from collections.abc import Iterable, Iterator
import contextlib
import re
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import context
from ciklo.core.base import errors

_v1 = tf.compat.v1


class Scope(NamedTuple):
  """The start of some variables' names.

  Attributes:
    prefix: '' or names that each end in a slash. It follows TensorFlow's variable scopes.
    plain: the same of the layers' names alone, which key the initial values.
    reuse: whether making a variable that exists gives that one.
  """

  prefix: str = ''
  plain: str = ''
  reuse: bool = False

  def Child(self, name: str) -> 'Scope':
    """Returns the scope of a layer in this one."""
    legal = name.removeprefix('_').replace('[', '_').replace(']', '')
    return Scope(f'{self.prefix}{legal}/', f'{self.plain}{name}/', self.reuse)

  @contextlib.contextmanager
  def Open(self) -> Iterator[None]:
    """Makes this TensorFlow's variable scope, so that a layer's own `with` blocks extend it."""
    own = _v1.VariableScope(_v1.AUTO_REUSE if self.reuse else False, self.prefix.removesuffix('/'))
    with context.With(naming=self), _v1.variable_scope(own, auxiliary_name_scope=False):
      yield

  def Here(self) -> 'Scope':
    """Returns this scope, with the variable scopes that were entered since it was opened."""
    present = _Present(self.plain)
    # Eagerly TensorFlow has `reuse` on in every scope, so it counts only in the layer's own.
    unchanged = tf.executing_eagerly() and present.prefix == self.prefix
    return self if unchanged or context.Current().naming != self else present

  def Through(self, scopes: Iterable[Any], plain: str) -> 'Scope':
    """Returns where some names or `tf.variable_scope`s lead from here."""
    graph = tf.Graph().as_default() if tf.executing_eagerly() else contextlib.nullcontext()
    with graph, self.Open(), contextlib.ExitStack() as stack:
      for scope in scopes:
        stack.enter_context(_v1.variable_scope(scope) if isinstance(scope, str) else scope)
      return _Present(plain)


class Stacking(NamedTuple):
  """One block that stands for several, with a first axis on each of its variables.

  Attributes:
    blocks: their number.
    plain: the block's `Scope.plain`, which ends in its name. Block i's name would end in `_i`.
  """

  blocks: int
  plain: str

  def Names(self, plain_name: str) -> list[str]:
    """Returns the names that a variable's layers would have as variables of their own."""
    rest = plain_name.removeprefix(self.plain)
    return [f'{self.plain[:-1]}_{i}/{rest}' for i in range(self.blocks)]


class Renaming:
  """Rules (pattern, name with a `%s` for each group) for the variables that are made in `Scope`."""

  def __init__(self, rules: Iterable[Any], field: str) -> None:
    self._field, self._used, self._seen = field, set[str](), list[str]()
    try:
      self._rules = [(re.compile(pattern), name) for pattern, name in rules]
      for pattern, name in self._rules:
        _ = name % (('',) * pattern.groups)
    except (re.error, TypeError, ValueError) as error:
      raise errors.UserError(
        f'{field} has to hold pairs of a pattern and a name with one %s for each of its groups: '
        f'{error}.'
      ) from None

  def Scope(self) -> contextlib.AbstractContextManager[None]:
    """Returns the scope in which they apply."""
    return context.With(renamings=(*context.Current().renamings, self))

  def Names(self, name: str) -> Iterator[str]:
    """Yields what each rule that matches makes of a name."""
    self._seen.append(name)
    for pattern, new in self._rules:
      if match := pattern.match(name):
        self._used.add(pattern.pattern)
        yield new % match.groups('')

  def RequireUsed(self) -> None:
    """Raises UserError if a rule has matched nothing."""
    for pattern in (x.pattern for x, _ in self._rules if x.pattern not in self._used):
      raise errors.UserError(
        f'{self._field}: {pattern!r} matches no variable. Their names are like '
        f'{", ".join(self._seen[:3])}.'
      )


def Renamed(name: str) -> str:
  """Returns a variable's name, without its `/var`, after the last rule that matches it."""
  return [name, *(new for one in context.Current().renamings for new in one.Names(name))][-1]


def OfRoot() -> Scope:
  """Returns the scope around a layer that has no parent: the caller's own, if it entered one."""
  opened, present = context.Current().naming, _Present('')
  if opened is None:
    return present if present.prefix or not tf.executing_eagerly() else Scope()
  return Scope() if present.prefix == opened.prefix else present


def _Present(plain: str) -> Scope:
  scope = _v1.get_variable_scope()
  return Scope(scope.name and f'{scope.name}/', plain, bool(scope.reuse))
