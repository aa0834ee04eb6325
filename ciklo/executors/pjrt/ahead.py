"""Compiles a job's programs for a TPU slice that is not there, and tells what they would need."""

import importlib.metadata
import os
from typing import NamedTuple

from jax.experimental import topologies

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.state import layouts
from ciklo.core.state import variables
from ciklo.executors import process
from ciklo.executors.base import environment
from ciklo.executors.base import slices
from ciklo.executors.engine import choice
from ciklo.executors.pjrt import calls
from ciklo.executors.pjrt import collectives
from ciklo.executors.pjrt import devices
from ciklo.executors.pjrt import engine as engine_lib


class Compiler:
  """libtpu's for a slice, such as `v5e:2x2`; else the CPU's, for as many devices or for a mesh.

  Attributes:
    name: the slice, a kind of chip alone, or None.
    hbm_bytes: the memory that one chip has, if it is named.
    maker: says which of the two it is.
    estimates: whether that is the CPU's.
    hosts: the number of the slice's hosts, which only libtpu knows.
    devices: those to build a job for. Nothing can run on them.
  """

  def __init__(self, name: str | None, mesh: mesh_lib.Mesh | None = None) -> None:
    self.name, self.hosts, self.hbm_bytes = name, None, slices.MEMORY.get(name or '')
    libtpu, cause = None, 'no slice is named'
    if not mesh or not (name is None or self.hbm_bytes):
      chips, self.hbm_bytes, options = slices.Parse(name or '')
      mesh = mesh or mesh_lib.Mesh().Resized(data=chips)
      devices.RequireSize(mesh, chips, f'{name} has')
      libtpu = next(iter(importlib.metadata.distributions(name='libtpu')), None)
      cause = 'libtpu is not installed'
    self.estimates = libtpu is None
    devices.Prepare('cpu', 1 if libtpu else mesh.size)
    if libtpu is None:
      found = devices.Open('cpu', mesh.size).all
      self.maker = f"XLA's compiler for the CPU, as {cause}; its figures are estimates of a TPU's"
    else:
      os.environ.pop(environment.LOAD_LIBTPU, None)  # It was for TensorFlow.
      os.environ.update(environment.NO_TPU, ALLOW_MULTIPLE_LIBTPU_LOAD='1')
      try:
        with process.HeldBackStderr():
          described = topologies.get_topology_desc(name, 'tpu', **options)
      except RuntimeError as error:
        raise errors.UserError(f'there is no slice {name}: {calls.Cause(error)}') from None
      found = sorted(described.devices, key=lambda x: (x.process_index, x.id))
      self.maker, self.hosts = f'libtpu {libtpu.version}', len({x.process_index for x in found})
    self.devices = devices.Devices(found, 'TPU', mesh, present=False)


class Figures(NamedTuple):
  """What a program takes of one device."""

  hbm_bytes: int  # Its arguments, results, temporaries and code.
  flops: float  # With each loop's body counted once.
  code_bytes: int
  idle_bytes: int  # The variables that stay on the device, and that it does not take.
  scratch_bytes: int  # Its temporaries.
  collectives: dict[str, dict[str, int]]


def Measure(engine: engine_lib.Engine, call: calls.Call) -> Figures:
  """Compiles a call as a run would."""
  if call.varies:
    raise choice.NeedsSession(
      f'the batches of {call.name} vary in shape, so it cannot be compiled ahead. Pad them to one.'
    )
  loaded = call.Program()
  compiled = engine.machine.programs[loaded.name]
  stats = compiled.memory_analysis()
  code = stats.generated_code_size_in_bytes
  buffers = stats.argument_size_in_bytes + stats.output_size_in_bytes - stats.alias_size_in_bytes
  idle = sum(
    layouts.ShardBytes(variables.SpecOf(x), engine.target.mesh)
    for name, x in engine.store.by_name.items()
    if name not in loaded.state
  )
  flops = max((compiled.cost_analysis() or {}).get('flops', 0), 0)
  scratch, exchanged = stats.temp_size_in_bytes, collectives.Totals(compiled.as_text())
  return Figures(buffers + scratch + code, flops, code, idle, scratch, exchanged)
