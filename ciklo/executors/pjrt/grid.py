"""A mesh on real devices: which of them holds which part of an array, and which host which rows."""

from collections.abc import Sequence
import functools
from typing import Any

import jax
import numpy as np

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.state import lazy
from ciklo.executors.engine import protocol


class Grid:
  """All hosts make the same one.

  Attributes:
    mesh: its axes.
    jax_mesh: the same with the devices.
    hosts: JAX's `process_index` of each host.
  """

  def __init__(self, devices: Sequence[Any], mesh: mesh_lib.Mesh) -> None:
    placed = np.array(devices)
    if mesh.order:
      placed = placed.reshape(-1, len(mesh.order))[:, list(mesh.order)]
    sizes = mesh.sizes or {'data': 1}
    self.mesh = mesh
    self.jax_mesh = jax.sharding.Mesh(placed.reshape(list(sizes.values())), tuple(sizes))
    self.hosts = sorted({x.process_index for x in devices})
    self.Sharding = functools.cache(self._Sharding)
    self.Holders = functools.cache(self._Holders)

  def ShareOf(self, host: int) -> protocol.Share:
    """Returns a host's rows of a batch. Hosts within one replica have the same."""
    replicas = self.jax_mesh.devices.reshape(self.mesh.replicas, -1)
    own = [i for i, row in enumerate(replicas) if any(x.process_index == host for x in row)]
    count, each = len(own), self.mesh.size // len(self.hosts)
    aligned = not (each % replicas.shape[1] and replicas.shape[1] % each)
    if not aligned or own[-1] - own[0] >= count or own[0] % count or len(replicas) % count:
      raise errors.UserError(
        f'a replica of the mesh {self.mesh} has {replicas.shape[1]} devices and a host has {each}, '
        f'so the hosts cannot share out the batch. fsdp={self.mesh.size} would fit.'
      )
    return protocol.Share(own[0] // count, len(replicas) // count)

  def FeedLayout(self, rank: int) -> mesh_lib.Layout:
    """Returns the layout of a stack of batches."""
    return ((), self.mesh.Present(mesh_lib.REPLICAS)) if rank > 1 else ()

  def _Sharding(self, layout: mesh_lib.Layout) -> Any:
    spec = jax.sharding.PartitionSpec(*(axes or None for axes in layout))
    return jax.sharding.NamedSharding(self.jax_mesh, spec)

  def _Holders(self, sharding: Any, shape: tuple[int, ...]) -> dict[lazy.Box, list[Any]]:
    """Returns the devices that have each shard."""
    holders: dict[lazy.Box, list[Any]] = {}
    indices = sharding.devices_indices_map(shape)
    for device in sorted(indices, key=lambda x: (x.process_index, x.id)):
      box = tuple(x.indices(size)[:2] for x, size in zip(indices[device], shape, strict=True))
      holders.setdefault(box, []).append(device)
    return holders
