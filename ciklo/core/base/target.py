"""All that a layer may know of the device: enough to choose a faster way to the same result."""

import contextlib
import dataclasses

from ciklo.core.base import cluster_factory
from ciklo.core.base import context
from ciklo.core.base import mesh as mesh_lib


@dataclasses.dataclass(frozen=True)
class Target:
  """What a graph is built for.

  Attributes:
    kind: 'CPU', 'GPU' or 'TPU'; or '' if it may run anywhere, as an export does.
    uncompiled_eval: whether evaluation is sure to run without XLA, so that shapes may change.
    mesh: the devices that share a step.
    takes_marks: whether a step is sure to be compiled by the engine that knows those of `marks`.
    has_lists: whether the runtime has lists of tensors, as LiteRT has not.
  """

  kind: str = ''
  uncompiled_eval: bool = False
  mesh: mesh_lib.Mesh = dataclasses.field(default_factory=mesh_lib.Mesh, hash=False)
  takes_marks: bool = False
  has_lists: bool = True

  @property
  def has_whole_weights_on_cpu(self) -> bool:
    """Whether a form may be used that is faster there, but that a partitioner could not cut."""
    return self.kind == 'CPU' and not self.mesh.cuts_weights

  def Scope(self) -> contextlib.AbstractContextManager[None]:
    """Returns a scope within which this is the current target."""
    return context.With(target=self)


def Current() -> Target:
  """Returns the engine's target. Outside a job a `Cluster` may stand in for one."""
  cluster = cluster_factory.Current()
  return context.Current().target or Target(cluster.device_kind, cluster.uncompiled_eval)
