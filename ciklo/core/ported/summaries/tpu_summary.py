"""Values that layers hand to whoever has opened a `context`. Else scalars go to the step."""

from collections.abc import Iterator
import contextlib
import dataclasses
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.state import step_context
from ciklo.core.summaries import summary_utils

# The graph's collection that holds the open context. Inner functions and loops inherit it.
_OPEN = 'tpu_summary_context'


@dataclasses.dataclass(frozen=True)
class _Entry:
  name: str
  scope: str
  value: tf.Tensor
  is_pw: bool


@contextlib.contextmanager
def context(
  rewrite_while_loop: bool = False, max_loop_vars: int = 16, loop_vars_dtype: tf.DType = tf.float32
) -> Iterator[None]:
  """Gathers values for `merge_all`. No loop is rewritten, so the arguments change nothing."""
  opened = tf.compat.v1.get_collection_ref(_OPEN)
  if opened:
    raise errors.Refused('a tpu_summary.context is open already.')
  opened.append([])
  try:
    yield
  finally:
    tf.compat.v1.get_default_graph().clear_collection(_OPEN)


def scalar(name: str, value: Any, while_loop_reduce: str = 'mean') -> None:
  """Hands on a scalar. Without a context it is a summary of the step, averaged over a `Scan`."""
  if while_loop_reduce not in ('mean', 'sum'):
    raise errors.Refused(f"while_loop_reduce is 'mean' or 'sum', not {while_loop_reduce!r}.")
  value, step = tf.convert_to_tensor(value), step_context.Current()
  if not value.shape.is_compatible_with([]):
    raise errors.UserError(f'{name!r} is {value.shape}, and no scalar. Use tpu_summary.tensor.')
  if _Add(name, value) or not (step and step.reachable):
    return
  if step.iterations and while_loop_reduce == 'sum':
    raise errors.UserError(
      f'{name!r} is to be summed over a loop, whose summaries are means. Carry the sum yourself.'
    )
  summary_utils.scalar(str(name), value)


def tensor(name: str, value: Any) -> None:
  """Hands a tensor to the open context, if there is one."""
  _Add(name, value)


def pw_tensor(name: str, value: Any) -> None:
  """Is `tensor` for one that `merge_all_pw_tensor` returns too."""
  _Add(name, value, is_pw=True)


def merge_all() -> dict[str, tf.Tensor]:
  """Returns the values of the open context, by `<name>/<name scope>`."""
  return {f'{x.name}/{x.scope}': _Reachable(x) for x in _Entries()}


def merge_all_pw_tensor() -> dict[str, tf.Tensor]:
  """Returns those of `pw_tensor`, by `<name scope>/<name>` with `__` for each slash."""
  return {f'{x.scope}/{x.name}'.replace('/', '__'): _Reachable(x) for x in _Entries() if x.is_pw}


def _Add(name: str, value: Any, is_pw: bool = False) -> bool:
  opened = tf.compat.v1.get_collection(_OPEN)
  for entries in opened:
    entries.append(
      _Entry(str(name), tf.get_current_name_scope(), tf.convert_to_tensor(value), is_pw)
    )
  return bool(opened)


def _Entries() -> list[_Entry]:
  return [x for entries in tf.compat.v1.get_collection(_OPEN) for x in entries]


def _Reachable(entry: _Entry) -> tf.Tensor:
  graph = tf.compat.v1.get_default_graph()
  if getattr(entry.value, 'graph', graph) is not graph:
    raise errors.UserError(
      f'the tpu_summary {entry.name!r} is inside a loop or function, which it cannot leave. Return '
      'it from there, or use summary_utils.scalar in a py_utils.Scan.'
    )
  return entry.value
