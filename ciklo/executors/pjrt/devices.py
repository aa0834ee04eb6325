"""Finds PJRT's devices, and keeps TensorFlow off them."""

from collections.abc import Sequence
import contextlib
import dataclasses
import logging
import os
from typing import Any

import jax
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.executors.base import environment
from ciklo.executors.engine import choice
from ciklo.executors.pjrt.hosts import party as party_lib

log = logging.getLogger('ciklo')

_PLATFORMS = {'cpu': 'cpu', 'gpu': 'cuda', 'tpu': 'tpu'}


@dataclasses.dataclass(frozen=True)
class Devices:
  """The devices of a job.

  Attributes:
    all: JAX's devices, host by host.
    kind: 'CPU', 'GPU' or 'TPU'.
    mesh: how they share the work.
    party: the hosts, if there are several.
    present: whether programs can run on them, and not only be compiled.
  """

  all: Sequence[Any]
  kind: str
  mesh: mesh_lib.Mesh
  party: party_lib.Party | None = None
  present: bool = True

  def Describe(self) -> str:
    """Says how many there are, of what and where."""
    model = '' if self.kind == 'CPU' else f' ({self.all[0].device_kind})'
    hosts = f' of {self.party.size} hosts' if self.party else ''
    return f'{len(self.all)} {self.kind} device{"s" * (len(self.all) > 1)}{model}{hosts}'


def Prepare(kind: str, cpu_devices: int, trains: bool = True) -> None:
  """Tells JAX, before its first use, which devices the process takes.

  Args:
    kind: 'cpu', 'gpu' or 'tpu'.
    cpu_devices: how many devices to make of the CPU.
    trains: if not, a GPU's memory is taken as it is needed, and so left to the trainer.
  """
  if kind == 'tpu':
    environment.ReturnTpu(os.environ)
  if kind == 'gpu':
    with contextlib.suppress(RuntimeError):  # It has them already, but only grows as it needs.
      tf.config.set_visible_devices([], 'GPU')
    if not trains:
      os.environ.setdefault('XLA_PYTHON_CLIENT_PREALLOCATE', 'false')
  with contextlib.suppress(RuntimeError):  # JAX is in use, and `Open` takes what it has.
    jax.config.update('jax_num_cpu_devices', cpu_devices)
  jax.config.update('jax_use_shardy_partitioner', True)  # The constraints are in its dialect.
  jax.config.update('jax_platforms', ','.join(dict.fromkeys([_PLATFORMS[kind], 'cpu'])))


def Open(
  kind: str,
  count: int | None,
  party: party_lib.Party | None = None,
  mesh: mesh_lib.Mesh | None = None,
) -> Devices:
  """Returns `count` devices of each host in the party, or of this one.

  By default they are those that the mesh needs; without one all, or 1 CPU, each for a replica.
  """
  try:
    platform = _PLATFORMS[kind]
    found = jax.devices(platform) if party else jax.local_devices(backend=platform)
  except RuntimeError as error:
    cause = str(error).strip().partition('\n')[0].partition(' (set JAX_PLATFORMS')[0].rstrip('. ')
    raise choice.NeedsSession(
      f'JAX can use no {kind.upper()}: {cause}. Check that this machine has one which no other '
      f'process holds, and the plug-in. {choice.HowToInstall(kind)}.'
    ) from None
  hosts: dict[int, list[Any]] = {}
  for device in sorted(found, key=lambda x: (x.process_index, x.id)):
    hosts.setdefault(device.process_index, []).append(device)
  fewest, most = min(map(len, hosts.values())), max(map(len, hosts.values()))
  if mesh:
    count = _ShareOfMesh(mesh, kind, count, len(hosts), fewest)
  if not count and fewest < most:
    raise errors.UserError(f'the hosts have {fewest} to {most} devices. Set --num_replicas.')
  if fewest < (count := count or (1 if kind == 'cpu' else most)):
    hint = ' A process sets that number once, when it first uses JAX.' * (kind == 'cpu')
    raise errors.UserError(
      f'{count} {kind.upper()} devices were asked for, and JAX sees {fewest}.{hint}'
    )
  taken = [x for own in hosts.values() for x in own[:count]]
  return Devices(taken, kind.upper(), mesh or mesh_lib.Mesh().Resized(data=len(taken)), party)


def RequireSize(mesh: mesh_lib.Mesh, devices: int, has: str) -> None:
  """Refuses a mesh of another size. `has` says where the devices are."""
  if mesh.size != devices:
    raise errors.UserError(
      f'the mesh {mesh} needs {mesh.size:,} devices, and {has} {devices:,}. The mesh '
      f'{next(mesh.Alternatives(devices))} has as many.'
    )


def _ShareOfMesh(
  mesh: mesh_lib.Mesh, kind: str, asked: int | None, hosts: int, present: int
) -> int:
  """Returns the number of devices on each host."""
  if asked and asked * hosts != mesh.replicas:
    RequireSize(mesh, asked * hosts, '--num_replicas or --worker_gpus gives')
  if kind == 'tpu' or (kind == 'gpu' and mesh.size > hosts * present):
    RequireSize(mesh, hosts * present, f'the {kind.upper()}s number')
  if mesh.size % hosts:
    RequireSize(mesh, -(-mesh.size // hosts) * hosts, f'{hosts} equal hosts would have')
  if kind == 'gpu' and mesh.size < hosts * present:
    log.warning(f'the mesh {mesh} takes {mesh.size:,} of the {hosts * present:,} GPUs.')
  return mesh.size // hosts
