"""Opens a job's engine. Above the engines, this is the only module that names one.

The engine pjrt, and with it JAX, is imported when it is first asked for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.executors.base import environment
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import choice
from ciklo.executors.engine import options as options_lib
from ciklo.executors.engine import protocol
from ciklo.executors.session import runtime
from ciklo.executors.session.devices import device as device_lib
from ciklo.executors.session.devices import local

if TYPE_CHECKING:
  from ciklo.executors.pjrt import devices

  Device: TypeAlias = device_lib.Device | devices.Devices
else:
  Device = Any  # Annotations that name it can be evaluated without JAX.

# JAX divides the CPU once, so a program's first engine leaves some parts for its later ones.
_CPU_DEVICES = 8


def Local(
  name: str | None = None, num_replicas: int | None = None, mesh: mesh_lib.Mesh | None = None
) -> Device:
  """Returns this machine's GPUs, or else its CPU, for an engine: session, or pjrt for a mesh."""
  name = name or (choice.PJRT if mesh else choice.SESSION)
  if name == choice.SESSION:
    choice.Asked(choice.Wishes(name).WithMesh(mesh))
    return local.Open(None, num_replicas or (1 if mesh else None))
  if name != choice.PJRT:
    raise errors.UserError(f'there is no engine {name!r}, only {" and ".join(choice.ENGINES)}.')
  kind = choice.Choose(choice.Wishes(name), environment.Survey()).kind
  assert kind
  from ciklo.executors.pjrt import devices

  devices.Prepare(kind, max(mesh.size if mesh else num_replicas or 1, _CPU_DEVICES))
  return devices.Open(kind, num_replicas, mesh=mesh)


def Open(
  device: Device | None,
  options: options_lib.Options,
  monitor: monitor_lib.Monitor,
  seed: int,
  logdir: str = '',
) -> protocol.Engine:
  """Returns the engine that `device` is of; by default session, on `Local`'s devices."""
  if device is None or isinstance(device, device_lib.Device):
    return runtime.Runtime(device or local.Open(), options, monitor, seed, logdir)
  from ciklo.executors.pjrt import engine

  return engine.Engine(device, options, monitor, seed, logdir)


def Follow(engine: protocol.Engine, open_rows: protocol.OpenRows) -> None:
  """Has the engine of a host that does not lead work for the one that does, until that ends."""
  from ciklo.executors.pjrt import engine as pjrt

  assert isinstance(engine, pjrt.Engine)
  engine.Follow(open_rows)
