"""Reads `--job`. Importing this does not import TensorFlow."""

import enum
import re
from typing import NamedTuple

from ciklo.core.base import errors


class Kind(enum.Enum):
  """What a role does. The values of the side jobs start their folders' names."""

  EXECUTOR = 'executor'  # Trains, and runs the schedule's eval and decode programs.
  TRAINER = 'trainer'  # Only trains.
  CONTROLLER = 'controller'
  WORKER = 'worker'
  EVALER = 'eval'
  DECODER = 'decoder'


class Role(NamedTuple):
  """One item of `--job`. The last three fields are a side job's."""

  text: str
  kind: Kind
  dataset: str = ''
  once: bool = False
  step: int | None = None

  @property
  def trains(self) -> bool:
    return self.kind in (Kind.EXECUTOR, Kind.TRAINER)

  @property
  def folder(self) -> str:
    """A side job's folder in the log directory."""
    return f'{self.kind.value}_{self.dataset.lower()}'


_PLAIN = {
  'executor': Kind.EXECUTOR,
  'executor_tpu': Kind.EXECUTOR,
  'trainer': Kind.TRAINER,
  'trainer_client': Kind.TRAINER,
  'controller': Kind.CONTROLLER,
  'worker': Kind.WORKER,
}
_SIDE = re.compile(r'(evaler|decoder)(_once)?(?:_(\w+))?(?:@(.*))?')
_INSTEAD = {
  'ps': 'Every replica holds the weights; start --job=worker on each host.',
  'input': 'The trainer reads the input itself; leave the role out.',
  'host_driven_executor': 'Use --job=executor_tpu --feed=staged.',
}


def Parse(text: str) -> list[Role]:
  """Returns the comma-separated roles, after checking that they can share a process."""
  roles = [_ParseOne(item.strip()) for item in text.split(',')]
  if len(trainers := [role.text for role in roles if role.trains]) > 1:
    raise errors.UserError(f'--job has both {trainers[0]} and {trainers[1]}; one role trains.')
  if len(roles) > 1 and any(role.kind is Kind.WORKER for role in roles):
    raise errors.UserError('a worker needs a process of its own; run --job=worker apart.')
  RequireDistinct(roles)
  return roles


def RequireDistinct(roles: list[Role]) -> None:
  """Raises UserError if two roles would write the same scores."""
  keys = [(role.folder, role.step) for role in roles]
  for i, role in enumerate(roles):
    if keys[i] in keys[:i]:
      raise errors.UserError(f'--job names the work of {role.text} twice.')


def _ParseOne(text: str) -> Role:
  if text in _PLAIN:
    return Role(text, _PLAIN[text])
  if text in _INSTEAD:
    raise errors.UserError(f"Ciklo has no '{text}' role. {_INSTEAD[text]}")
  match = _SIDE.fullmatch(text)
  if not match:
    dataset = text.rpartition('_')[2]
    hint = errors.Suggest(text, [*_PLAIN, f'evaler_{dataset}', f'decoder_{dataset}'])
    raise errors.UserError(
      f'unknown role {errors.Excerpt(text)} in --job.{hint} The roles are {", ".join(_PLAIN)}, '
      'evaler_<ds>, decoder_<ds>, evaler_once_<ds>[@step] and decoder_once_<ds>[@step].'
    )
  name, once, dataset, step = match.groups()
  if not dataset:
    raise errors.UserError(f"the role '{text}' needs a data set, as in {name}{once or ''}_test.")
  if step is not None and not (once and re.fullmatch(r'[0-9]{1,18}', step)):
    raise errors.UserError(f"'{text}' is no role; name a step as in {name}_once_{dataset}@100.")
  kind = Kind.EVALER if name == 'evaler' else Kind.DECODER
  return Role(text, kind, dataset, bool(once), None if step is None else int(step))
