"""The rule that picks a process's engine. Importing this does not import TensorFlow."""

from typing import NamedTuple

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.executors.base import environment

SESSION = 'session'
PJRT = 'pjrt'
ENGINES = (SESSION, PJRT)


class NeedsSession(errors.UserError):
  """The engine pjrt cannot do something that the engine session may."""


class Wishes(NamedTuple):
  """What the flags ask for.

  Attributes:
    engine: the engine, if they name one.
    kind: 'cpu', 'gpu' or 'tpu', if they name the devices.
    session_flag: one of them that only the engine session has, or ''.
    pjrt_flag: likewise.
  """

  engine: str | None = None
  kind: str | None = None
  session_flag: str = ''
  pjrt_flag: str = ''

  def WithMesh(self, mesh: mesh_lib.Mesh | None) -> 'Wishes':
    """A mesh asks for the engine pjrt, but one of a single device gives way to any other wish."""
    for_session = self.session_flag or ('--engine=session' if self.engine == SESSION else '')
    if mesh and mesh.size > 1 and for_session:
      raise errors.UserError(
        f'the mesh {mesh} is for the engine pjrt, and clashes with {for_session}. --mesh=data=1 '
        "takes the place of an experiment's own."
      )
    return (
      self._replace(pjrt_flag=self.pjrt_flag or f'the mesh {mesh}')
      if mesh and not for_session
      else self
    )


class Choice(NamedTuple):
  """An engine, why it is taken, and its kind of device where that is settled.

  One that is `tentative` gives way to the engine session on `NeedsSession`.
  """

  engine: str
  reason: str
  kind: str | None
  tentative: bool = False


def Choose(wishes: Wishes, facts: environment.Facts, recorded: str | None = None) -> Choice:
  """Returns the engine for some flags on a machine, and for a run that has `recorded` one."""
  engine, reason = Asked(wishes) or (recorded, 'the run has been on it so far')
  usable_gpu = wishes.kind in (None, 'gpu') and facts.gpu and facts.jax_gpu_plugin
  tentative = not engine and usable_gpu
  if not engine:
    engine, reason = _ByDevice(wishes.kind, facts, usable_gpu)
  if engine == SESSION:
    return Choice(engine, reason, wishes.kind)
  kind = wishes.kind or ('gpu' if usable_gpu else 'cpu')
  if not facts.jax or (kind == 'gpu' and not facts.jax_gpu_plugin):
    way = '' if wishes.engine or wishes.pjrt_flag else ', or use --engine=session'
    raise errors.UserError(f'the engine pjrt is needed, as {reason}. {HowToInstall(kind)}{way}.')
  return Choice(engine, reason, kind, tentative)


def HowToInstall(kind: str | None) -> str:
  """Returns the sentence, without its full stop, that brings the engine pjrt for some devices."""
  return f"Install it with pip install 'ciklo[{kind if kind in ('gpu', 'tpu') else PJRT}]'"


def Asked(wishes: Wishes) -> tuple[str, str] | None:
  """Returns the engine that the flags settle, if they do, and the reason."""
  named = [(wishes.engine, f'--engine={wishes.engine}')] if wishes.engine else []
  flags = [*named, (SESSION, wishes.session_flag), (PJRT, wishes.pjrt_flag)]
  asked = [(engine, flag) for engine, flag in flags if flag]
  for engine, flag in asked[1:]:
    if engine != asked[0][0]:
      raise errors.UserError(f'{flag} is for the engine {engine}, and clashes with {asked[0][1]}.')
  return (asked[0][0], f'{asked[0][1]} asks for it') if asked else None


def _ByDevice(kind: str | None, facts: environment.Facts, usable_gpu: bool) -> tuple[str, str]:
  if kind == 'tpu' and facts.tensorflow_tpu:
    return SESSION, "the installed libtpu is tensorflow-tpu's"
  if kind == 'tpu':
    return PJRT, 'it is the one for a local TPU'
  if usable_gpu:
    return PJRT, 'it is the one for GPUs'
  if kind == 'gpu' or (kind is None and facts.gpu):
    return SESSION, 'JAX has no plug-in for the GPU'
  return SESSION, 'it is the one for a CPU'
