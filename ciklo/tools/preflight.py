"""Compiles the calls that a trainer would make on a TPU, and reports whether they fit."""

from __future__ import annotations

import dataclasses
import logging
import os
import time
from typing import TYPE_CHECKING, Any

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.model import model_analysis
from ciklo.core.state import variables
from ciklo.core.task import experiment as experiment_lib
from ciklo.executors import driver
from ciklo.executors.base import environment
from ciklo.executors.base import graph_ops
from ciklo.executors.base import memory
from ciklo.executors.engine import choice
from ciklo.executors.programs import occupancy
from ciklo.executors.programs import training
from ciklo.executors.session import calls
from ciklo.executors.session import feeds
from ciklo.executors.session import runtime
from ciklo.executors.session.devices import tpu
from ciklo.executors.session.devices import tpu_compiler

if TYPE_CHECKING:
  from ciklo.executors.pjrt import ahead

log = logging.getLogger('ciklo')


class Open(tpu_compiler.Compiler):
  """The compiler for a slice, such as `v5e:2x2`, in a process that has kept libtpu out."""

  def __init__(self, name: str) -> None:
    os.environ.pop(environment.LOAD_LIBTPU, None)  # It was for TensorFlow; the compiler is libtpu.
    super().__init__(name)


@dataclasses.dataclass
class Program:
  """One compiled call. Sizes are those of the first replica, and None where compiling failed.

  `hbm_bytes` includes `resident_bytes`: the variables that the call does not take, and the code
  of the other calls.
  """

  name: str
  infeed_bytes_per_step: int
  hbm_bytes: int | None = None
  flops_per_step: float | None = None
  compile_seconds: float = 0.0
  problem: str | None = None
  resident_bytes: int = 0
  scratch_bytes: int | None = None
  collectives: dict[str, dict[str, int]] | None = None


@dataclasses.dataclass
class Report:
  """The result for one experiment on one slice. `compiler` says whose the figures are."""

  model: str
  topology: str | None
  replicas: int
  hosts: int | None
  hbm_bytes_available: int | None
  programs: list[Program]
  engine: str = choice.SESSION
  compiler: str = ''
  estimates: bool = False
  parameters: int = 0
  devices: int = 0
  mesh: str | None = None
  state_bytes: int = 0
  idle_share: float = 0.0

  @property
  def problems(self) -> list[str]:
    """Why programs cannot run."""
    return [program.problem for program in self.programs if program.problem]

  def ToJson(self) -> dict[str, Any]:
    """Returns the fields, with `fits`, the largest sizes and the train program's collectives."""
    largest = {
      key: max(
        (getattr(x, key) for x in self.programs if getattr(x, key) is not None), default=None
      )
      for key in ('hbm_bytes', 'scratch_bytes')
    }
    own = {'fits': not self.problems, **largest, 'collectives': self.programs[0].collectives}
    return own | dataclasses.asdict(self)

  def ToText(self) -> str:
    """Returns a table."""
    rows = [
      ('program', 'HBM needed', 'resident', 'HBM present', 'FLOPs/step', 'infeed/step', 'compile')
    ]
    rows += [
      (
        x.name,
        _Bytes(x.hbm_bytes),
        _Bytes(x.resident_bytes),
        _Bytes(self.hbm_bytes_available),
        '-' if x.flops_per_step is None else f'{x.flops_per_step:.3g}',
        _Bytes(x.infeed_bytes_per_step),
        f'{x.compile_seconds:.1f} s',
      )
      for x in self.programs
    ]
    width = max(len(row[0]) for row in rows)
    table = [f'  {name:{width}}' + ''.join(f'{x:>13}' for x in rest) for name, *rest in rows]
    verdict = 'cannot run' if self.problems else 'fits' if self.topology else 'compiles'
    hosts = f'; hosts: {self.hosts}' if self.hosts else ''
    where = ', '.join(filter(None, [self.topology, self.mesh and f'the mesh {self.mesh}']))
    lines = [f'{self.model} on {where} ({self.replicas} replicas{hosts}): {verdict}', *table]
    sizes = f'{_Bytes(self.state_bytes)} of state'
    if (scratch := self.ToJson()['scratch_bytes']) is not None:
      sizes += f' and {_Bytes(scratch)} of scratch'
    lines.append(f'  {self.parameters:,} parameters; {sizes} on each of {self.devices:,} devices.')
    for kind, total in (self.programs[0].collectives or {}).items():
      lines.append(f'  {kind}: {total["count"]:,} in the train step, of {_Bytes(total["bytes"])}.')
    if self.idle_share:
      lines.append(f'  A stage of the pipeline is idle for {self.idle_share:.0%} of the time.')
    return '\n'.join([*lines, f'  For the engine {self.engine}, by {self.compiler}.'])


def Check(
  experiment: experiment_lib.Experiment, compiler: tpu_compiler.Compiler, feed: str
) -> Report:
  """Builds the experiment's programs for the compiler's slice, and compiles each of their calls."""
  device = compiler.Device()
  with driver.Driver(experiment, device, runtime.Options(feed=feeds.Feed(feed))) as running:
    compiled = [_Compile(call, running.engine.store, compiler) for call in _Calls(running)]
    facts = _Facts(running, device.num_replicas)
  sizes = device.num_replicas, len(device.hosts), compiler.hbm_bytes
  programs = _Together(compiled, compiler.hbm_bytes)
  return Report(
    experiment.key, compiler.name, *sizes, programs, choice.SESSION, compiler.maker, **facts
  )


def OpenAhead(name: str | None, mesh: mesh_lib.Mesh | None = None) -> ahead.Compiler:
  """Is `Open` for the engine pjrt."""
  choice.Choose(choice.Wishes(choice.PJRT, 'cpu'), environment.Survey())  # It has to be installed.
  from ciklo.executors.pjrt import ahead

  return ahead.Compiler(name, mesh)


def CheckAhead(experiment: experiment_lib.Experiment, compiler: ahead.Compiler) -> Report:
  """Is `Check` for the engine pjrt."""
  with driver.Driver(experiment, compiler.devices) as running:
    compiled = [_CompileAhead(call, running.engine) for call in _Calls(running)]
    mesh = compiler.devices.mesh
    facts = _Facts(running, mesh.size)
  facts.update(mesh=str(mesh), estimates=compiler.estimates)
  sizes = mesh.replicas, compiler.hosts, compiler.hbm_bytes
  programs = _Together(compiled, compiler.hbm_bytes)
  return Report(
    experiment.key, compiler.name, *sizes, programs, choice.PJRT, compiler.maker, **facts
  )


def _Facts(running: driver.Driver, devices: int) -> dict[str, Any]:
  schedules = occupancy.Pipelines(running.engine, running.trainer).values()
  return {
    'parameters': model_analysis.NumParameters(running.trainer.task),
    'devices': devices,
    'state_bytes': occupancy.StateBytes(running.engine),
    'idle_share': max((x.idle_share for x in schedules), default=0.0),
  }


def _Calls(running: driver.Driver) -> list[Any]:
  trainer = running.trainer
  if isinstance(trainer, training.FusedProgram) and running.engine.stages_batches:
    try:
      _ = trainer.decode_steps
    except errors.UserError as error:
      trainer.decode_steps = steps = trainer.decoder.capacity
      log.warning(f'{trainer.decoder.name} is compiled for {steps} batches, not its own: {error}')
  for program in (x for x in [*trainer.members, *running.ScheduledScorers()] if x.has_buckets):
    try:
      _ = program.buckets
    except errors.UserError as error:
      program.buckets = [dataclasses.replace(program.source.whole, suffix=' at its longest')]
      log.warning(f'{program.name} is compiled for its longest shape, not its buckets: {error}')
  return list(dict.fromkeys(call for program in running.Programs() for call in program.Calls()))


def _Together(compiled: list[tuple[Program, int]], available: int | None) -> list[Program]:
  """Adds to each program what stays on the device beside it, given the size of each one's code."""
  all_code = sum(code for _, code in compiled)
  for program, code in compiled:
    program.resident_bytes += all_code - code
    if program.hbm_bytes is not None:
      program.hbm_bytes += program.resident_bytes
      program.problem = _TooLarge(program, available) or program.problem
  return [program for program, _ in compiled]


def _CompileAhead(call: Any, engine: Any) -> tuple[Program, int]:
  from ciklo.executors.pjrt import ahead

  result = Program(call.name, tpu.BytesPerStep(call.segments[0].step.feed) // engine.joined)
  start, code_bytes = time.monotonic(), 0
  try:
    figures = ahead.Measure(engine, call)
    result.hbm_bytes, result.flops_per_step, code_bytes, result.resident_bytes = figures[:4]
    result.scratch_bytes, result.collectives = figures[4:]
  except errors.UserError as error:
    result.problem = str(error)
  result.compile_seconds = round(time.monotonic() - start, 2)
  return result, code_bytes


def _Compile(
  call: calls.Call, store: variables.Store, compiler: tpu_compiler.Compiler
) -> tuple[Program, int]:
  """Returns what the call needs on a core of its own, and the size of its code."""
  result, code_bytes = Program(call.name, tpu.BytesPerStep(call.segments[0].step.feed)), 0
  result.resident_bytes, start = _IdleBytes(call, store), time.monotonic()
  try:
    result.hbm_bytes, result.flops_per_step, _, code_bytes = compiler.Compile(call.GraphDef())
  except tpu_compiler.CompileError as error:
    result.hbm_bytes = error.hbm_bytes
    result.problem = f"the program '{call.name}' does not compile: {_Blame(error, call)}."
  result.compile_seconds = round(time.monotonic() - start, 2)
  return result, code_bytes


def _IdleBytes(call: calls.Call, store: variables.Store) -> int:
  """Returns the size of the variables that stay on the first core, and are not the call's."""
  taken = set()
  for step in (segment.step for segment in call.segments):
    # The bridge drops the arguments that a step leaves unused. The first is the replica's index.
    live, arguments = set(graph_ops.LiveOps(step.function)), step.function.inputs[1:]
    count = len(step.reads) - len(step.late)
    taken |= {v.ref() for v, x in zip(step.reads[:count], arguments, strict=False) if x.op in live}
    taken |= {v.ref() for v in step.reads[count:]}
  return sum(
    x.shape.num_elements() * x.dtype.size for x in store.by_name.values() if x.ref() not in taken
  )


def _TooLarge(program: Program, available: int | None) -> str | None:
  if available is None or (program.hbm_bytes or 0) <= available:
    return None
  return (
    f"the program '{program.name}' does not fit: it needs at least {_Bytes(program.hbm_bytes)} of "
    f'HBM, with {_Bytes(program.resident_bytes)} that other programs keep there, and a device '
    f'has {_Bytes(available)}. Cut the weights with --mesh, set remat, or make the batch smaller.'
  )


def _Blame(error: tpu_compiler.CompileError, call: calls.Call) -> str:
  """Names the op at fault and its layer, where they can be told."""
  all_steps = [segment.step for segment in call.segments]
  if error.op_type:
    found = ((step, graph_ops.NamesOf(step.function, error.op_type)) for step in all_steps)
    step, names = max(found, key=lambda pair: bool(pair[1]))
    return f'a TPU cannot run {error.op_type}, in {step.LayerOf(names)}'
  for step in all_steps:
    for op in (x for x in graph_ops.LiveOps(step.function) if x.type in graph_ops.SHAPED_BY_DATA):
      return f'the shape of {op.type}, in {step.LayerOf([op.name])}, depends on the data'
  return str(error)


def _Bytes(count: int | None) -> str:
  return '-' if count is None else memory.Text(count)
