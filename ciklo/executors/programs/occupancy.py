"""Says what a mesh gives each device to hold and to do."""

import logging

from ciklo.core.layers import stacks
from ciklo.core.state import layouts
from ciklo.core.state import pipeline
from ciklo.core.state import variables
from ciklo.executors.base import memory
from ciklo.executors.engine import protocol
from ciklo.executors.programs import multitask

log = logging.getLogger('ciklo')

_LARGE_BYTES = 4 << 20


def StateBytes(engine: protocol.Engine) -> int:
  """Returns what one device holds of all variables."""
  specs = map(variables.SpecOf, engine.store.by_name.values())
  return sum(layouts.ShardBytes(spec, engine.target.mesh) for spec in specs)


def Pipelines(engine: protocol.Engine, trainer: multitask.Trainer) -> dict[str, pipeline.Schedule]:
  """Returns the schedule of each stack that has stages, by its path."""
  with engine.Mode(do_eval=False):
    schedules = {
      x.path: x.Schedule(member.source.batch_size)
      for member in trainer.members
      for x in member.task.Walk()
      if isinstance(x, stacks.Stack)
    }
  return {path: x for path, x in schedules.items() if x.stages > 1}


def Report(engine: protocol.Engine, trainer: multitask.Trainer) -> None:
  """Logs the bytes on a device and the pipelines' idle shares, and warns of what is not cut."""
  if (mesh := engine.target.mesh).size == 1:
    return
  whole = sum(map(memory.Bytes, engine.store.by_name.values()))
  own = StateBytes(engine)
  log.info(
    f'Mesh {mesh}: each device holds {own:,} bytes ({memory.Text(own)}) of the '
    f'{memory.Text(whole)} of weights and their state.'
  )
  for path, schedule in Pipelines(engine, trainer).items():
    log.info(
      f'Pipeline of {path}: {schedule.micro_batches} micro-batches through {schedule.stages} '
      f'stages, each of which is idle for {schedule.idle_share:.0%} of the time.'
    )
  sizes = {member.source.batch_size // mesh.replicas for member in trainer.members}
  for rows in sorted(x for x in sizes if x % mesh.Size(['expert'])):
    log.warning(
      f'expert={mesh.sizes["expert"]} does not divide the batch size, {rows:,}, so outside the '
      'experts its devices all do the same work.'
    )
  weights = sorted(trainer.task.trainable_variables, key=memory.Bytes, reverse=True)
  cuts = {v.ref(): sum(layouts.Of(variables.SpecOf(v), mesh), ()) for v in weights}
  left = [v for v in weights if memory.Bytes(v) >= _LARGE_BYTES and not cuts[v.ref()]]
  if left and mesh.cuts_weights:
    name, more = variables.SpecOf(left[0]).name, f' So are {len(left) - 1:,} more large ones.'
    log.warning(
      f'{name}, {left[0].shape.as_list()}, is left whole on each device, where it takes '
      f'{memory.Text(memory.Bytes(left[0]))}.{more * (len(left) > 1)} The mesh cuts only an axis '
      'that it divides, and `model` only one that is named.'
    )
  used = {axis for axes in cuts.values() for axis in axes}
  if idle := [axis for axis in mesh.Present(['fsdp', 'expert', 'model']) if axis not in used]:
    log.warning(
      f'{idle[0]}={mesh.sizes[idle[0]]} cuts no weight of this model, so it saves no memory.'
    )
