"""Tells how much training has taken from each source of a mixture."""

import logging
import re

from ciklo.executors.programs import training

log = logging.getLogger('ciklo')


def Scalars(trainer: training.TrainProgram, steps_ago: int = 0) -> dict[str, float]:
  """Returns each source's examples and epochs, under a name that trackers accept."""
  shares, scalars = trainer.Shares(steps_ago), dict[str, float]()
  names = [re.sub(r'[^\w-]+', '_', share.name, flags=re.ASCII).strip('_') for share in shares]
  for i, (name, share) in enumerate(zip(names, shares, strict=True)):
    tag = f'mixture/{name}' if name and names.count(name) == 1 else f'mixture/{name}.{i + 1}'
    scalars |= {f'{tag}/examples': share.taken, f'{tag}/epochs': share.epochs}
  return scalars


def Log(trainer: training.TrainProgram) -> None:
  """Logs a line for each source."""
  for share in trainer.Shares():
    so_far = f' So far {share.taken:,} are taken: {share.epochs:,.2f} epochs.' * bool(share.taken)
    log.info(
      '%s', f'{share.name}: {share.weight:.1%} of the mixture, {share.size:,} examples.{so_far}'
    )
