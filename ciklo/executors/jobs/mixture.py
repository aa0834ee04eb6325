"""Tells how much training has taken from each task, and from each source of a mixture."""

import logging
import re

from ciklo.executors.programs import multitask
from ciklo.executors.programs import training

log = logging.getLogger('ciklo')


def Scalars(trainer: multitask.Trainer, step: int, steps_ago: int = 0) -> dict[str, float]:
  """Returns the curves' points at `step`, which was `steps_ago`."""
  if not isinstance(trainer, multitask.MultiTaskProgram):
    return _OfSources(trainer, steps_ago)
  scalars = {f'task_probability/{k}': x for k, x in trainer.mix.Chances(step).items()}
  for member in trainer.members:
    own = _OfSources(member, steps_ago) | {'steps': member.StepsTaken()}
    scalars |= {member.prefix + name: value for name, value in own.items()}
  return scalars


def _OfSources(trainer: training.TrainProgram, steps_ago: int) -> dict[str, float]:
  """Returns each source's examples and epochs, under a name that trackers accept."""
  shares, scalars = trainer.Shares(steps_ago), dict[str, float]()
  names = [re.sub(r'[^\w-]+', '_', share.name, flags=re.ASCII).strip('_') for share in shares]
  for i, (name, share) in enumerate(zip(names, shares, strict=True)):
    tag = f'mixture/{name}' if name and names.count(name) == 1 else f'mixture/{name}.{i + 1}'
    scalars |= {f'{tag}/examples': share.taken, f'{tag}/epochs': share.epochs}
  return scalars


def Log(trainer: multitask.Trainer) -> None:
  """Logs a line for each source, and one for the tasks."""
  taken = {x.owner: x.StepsTaken() for x in trainer.members if x.owner}
  if any(taken.values()):
    log.info('Steps by task: %s.', ', '.join(f'{k} {x:,}' for k, x in taken.items()))
  for share in (x for member in trainer.members for x in member.Shares()):
    so_far = f' So far {share.taken:,} are taken: {share.epochs:,.2f} epochs.' * bool(share.taken)
    log.info(
      '%s', f'{share.name}: {share.weight:.1%} of the mixture, {share.size:,} examples.{so_far}'
    )
