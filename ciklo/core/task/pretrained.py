"""What a pretrained model's `config.json` says of the params, and the way a run keeps that.

A layer takes part if it has a field `pretrained` and a class method `PretrainedFields(params,
config)`. That returns values by their paths below the layer, or below `input.` for the data sets.
"""

from collections.abc import Mapping
import json
import logging
from typing import Any, NamedTuple

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import hyperparams
from ciklo.core.config import text
from ciklo.core.text import hub_files

log = logging.getLogger('ciklo')

FILE = 'control/pretrained.json'
TEACHER, STUDENT = 'task.teacher', 'task.student'


class Origin(NamedTuple):
  """The model that a layer starts from.

  Attributes:
    model: its folder or its name on the hub; or the run of a teacher.
    config: its `config.json`; or the key and the params of that run.
    fields: the overrides that it calls for: the text of each value, by its key.
  """

  model: str
  config: dict[str, Any]
  fields: dict[str, str]


def Layers(task: hyperparams.Params) -> dict[str, Any]:
  """Returns the params of the task, or of those of its layers, that name a model, by path."""
  found = {}

  def Enter(path: str, node: Any) -> bool:
    is_layer = isinstance(node, hyperparams.InstantiableParams) and 'pretrained' in node
    if is_layer and node.pretrained and hasattr(node.cls, 'PretrainedFields'):
      found[f'task.{path}'.rstrip('.')] = node
    return True

  task.Visit(lambda *_: None, Enter)
  return found


def Read(path: str, layer: Any) -> Origin:
  """Reads the model that a layer's params name. Raises `hub_files.Missing` if it is not there."""
  config = hub_files.ReadConfig(layer.pretrained, {})
  fields = layer.cls.PretrainedFields(layer, config)
  rendered = {hub_files.Key(path, field): text.Render(x) for field, x in fields.items()}
  return Origin(layer.pretrained, config, rendered)


def InForce(task: hyperparams.Params, path: str, origin: Origin) -> Origin:
  """Returns an origin without the fields that another settles: a student's input is its own."""
  if path != TEACHER or STUDENT not in Layers(task):
    return origin
  return origin._replace(fields={k: x for k, x in origin.fields.items() if k.startswith('task.')})


def Choose(path: str, layer: Any, kept: Origin | None, trained: bool) -> Origin | None:
  """Returns the origin of a run's layer: what the run has `kept`, if it has `trained` with that."""
  if trained and (kept is None or kept.model == layer.pretrained):
    return kept  # A run of Ciklo 0.1 has none, and gives the sizes as overrides.
  try:
    named = Read(path, layer)
  except hub_files.Missing:
    if kept and (trained or kept.model == layer.pretrained):
      return kept
    raise
  if not (kept and trained):
    return named
  for key in sorted(kept.fields.keys() & named.fields.keys()):
    if kept.fields[key] != named.fields[key]:
      raise errors.UserError(
        f'the run began from {kept.model}, with {key} {kept.fields[key]}, but {path}.pretrained is '
        f'now {named.model}, with {named.fields[key]}. Undo the change, or use a new --logdir.'
      )
  if path == TEACHER:
    log.warning(
      f'the run goes on with its copy of the teacher {kept.model}. If {named.model} has other '
      'weights, use a new --logdir.'
    )
  return kept._replace(model=named.model)


def Keep(logdir: str, origins: Mapping[str, Origin]) -> None:
  """Writes what `Kept` returns."""
  if origins:
    content = {path: origin._asdict() for path, origin in origins.items()}
    files.Publish(f'{logdir}/{FILE}', json.dumps(content, indent=2) + '\n')
  else:
    files.Remove(f'{logdir}/{FILE}')


def Kept(logdir: str) -> dict[str, Origin]:
  """Returns the origins of a run's layers, by path."""
  path = f'{logdir}/{FILE}'
  try:
    stored = json.loads(files.ReadIfPresent(path) or '{}')
    return {
      layer: Origin(x['model'], dict(x['config']), {k: str(v) for k, v in x['fields'].items()})
      for layer, x in stored.items()
    }
  except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
    raise errors.UserError(
      f'{path} is damaged. Delete it, and give the sizes in control/params.txt as overrides.'
    ) from None
