"""All that is implicit while a thread builds a model, as one value.

Lingvo's API passes none of it to `__init__` or `FProp`, so it cannot be an argument. Each field
belongs to a module of a later package, which alone sets it and hands it out.
"""

from collections.abc import Iterator
import contextlib
import contextvars
import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class Context:
  """What encloses the code that is running.

  Attributes:
    clusters: the `cluster_factory.Cluster`s that were entered, the innermost last.
    target: the `target.Target` that the graph is built for.
    store: the `variables.Store` of the job.
    placement: where `base_layer` puts the layer that is being constructed.
    naming: the `naming.Scope` of that layer.
    step: the `step_context.StepContext` that is being traced.
    global_step: what stands in for the step count.
    set_aside: the earlier values of the accumulators that an inner trace has set.
    as_eager: whether `as_eager` applies.
    stacking: the `naming.Stacking` of the block that is being constructed for a stack.
    block: the `randomness.Block` of a stack that is being traced.
    renamings: the `naming.Renaming`s in force, the innermost last.
    owner: the task, one of several, whose training state `variables` is declaring.
  """

  clusters: tuple[Any, ...] = ()
  target: Any = None
  store: Any = None
  placement: Any = None
  naming: Any = None
  step: Any = None
  global_step: Any = None
  set_aside: Any = None
  as_eager: bool = False
  stacking: Any = None
  block: Any = None
  renamings: tuple[Any, ...] = ()
  owner: str = ''


_CURRENT = contextvars.ContextVar('context', default=Context())  # noqa: B039  It is frozen.


def Current() -> Context:
  """Returns the thread's context."""
  return _CURRENT.get()


def Set(**fields: Any) -> None:
  """Changes some fields, until an enclosing `With` of them ends."""
  _CURRENT.set(dataclasses.replace(Current(), **fields))


@contextlib.contextmanager
def With(**fields: Any) -> Iterator[None]:
  """Changes some fields for a block."""
  earlier = {name: getattr(Current(), name) for name in fields}
  Set(**fields)
  try:
    yield
  finally:
    Set(**earlier)
