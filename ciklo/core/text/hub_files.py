"""Finds and reads the small files of a model in the layout of the Hugging Face hub."""

from collections.abc import Mapping
import contextlib
import importlib
import json
import logging
import os
import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files

log = logging.getLogger('ciklo')

CONFIG, TOKENIZER_CONFIG = 'config.json', 'tokenizer_config.json'
_MAX_CONFIG_BYTES = 64 << 20
# These would change any kind of model: code of its own, or weights in another form.
_PLAIN = dict.fromkeys(['auto_map', 'pruned_heads', 'quantization_config', 'transformers_weights'])
USUAL_DROPOUT = 0.1


class Missing(errors.UserError):
  """A model's file is not there, or cannot be fetched."""


def Locate(model: str, name: str) -> str:
  """Returns the path of a model's file. `model` is a folder, or else a name to download."""
  if path := Find(model, name):
    return path
  folder = os.path.expanduser(model)
  raise Missing(f'the pretrained model needs {folder}/{name}, which does not exist.')


def Find(model: str, name: str) -> str | None:
  """Is `Locate`, but returns None if the model has no such file."""
  folder = os.path.expanduser(model)
  if tf.io.gfile.isdir(folder) or not re.fullmatch(r'\w[\w.-]*(/[\w.-]+)?', model):
    return f'{folder}/{name}' if tf.io.gfile.exists(f'{folder}/{name}') else None
  hub, kinds = Import('huggingface_hub'), Import('huggingface_hub.utils')
  try:
    return hub.hf_hub_download(model, name)
  except Exception as error:  # Its errors, and those of its HTTP client, vary by version.
    if isinstance(error, kinds.LocalEntryNotFoundError):
      # A mirror may give a bare 404. With no answer at all, the cache may know of an absence.
      status = getattr(getattr(error.__cause__, 'response', None), 'status_code', None)
      if status == 404 or hub.try_to_load_from_cache(model, name) is not None:
        return None
    elif isinstance(error, kinds.EntryNotFoundError):
      return None
    raise Missing(
      f'{model} is no folder, and its {name} cannot be downloaded: '
      f'{(str(error).strip().splitlines() or [type(error).__name__])[0]}'
    ) from None


def ReadJson(path: str, fixed: Mapping[str, Any] | None = None) -> dict[str, Any]:
  """Returns a file's object, which may not contradict `fixed`. There, None is anything empty."""
  text = files.ReadText(path, _MAX_CONFIG_BYTES)
  try:
    config = dict(json.loads(text))
  except (ValueError, RecursionError, TypeError) as error:
    raise errors.UserError(f'{path} is no JSON object: {error}.') from None
  return _Checked(path, config, fixed or {})


def _Checked(path: str, config: dict[str, Any], fixed: Mapping[str, Any]) -> dict[str, Any]:
  for key, wanted in fixed.items():
    if (value := config.get(key, wanted)) != wanted and (value or wanted):
      raise errors.UserError(f'{path} has {key} {value!r}; this model needs {wanted!r}.')
  return config


def ReadConfig(model: str, fixed: Mapping[str, Any]) -> dict[str, Any]:
  """Returns a model's `config.json`, which may not contradict `fixed`."""
  return ReadJson(Locate(model, CONFIG), {**fixed, **_PLAIN})


def CheckConfig(model: str, config: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
  """Raises UserError if a `config.json` that was read contradicts `fixed`."""
  _Checked(f'{model}/{CONFIG}', dict(config), fixed)


def Size(model: str, config: Mapping[str, Any], key: str, default: int | None = None) -> int:
  """Returns a whole number above 0 from a `config.json`, or `default` if it has none."""
  value = default if config.get(key) is None else config[key]
  if type(value) is not int or value < 1:
    raise errors.UserError(
      f'{model}/{CONFIG} has {key} {errors.Excerpt(json.dumps(value))}; a whole number above 0 is '
      'needed.'
    )
  return value


def ReadWordPieces(path: str) -> list[str]:
  """Returns the entries of a `tokenizer.json` of BERT's kind, by id."""
  config = ReadJson(path)
  ids = (config.get('model') or {}).get('vocab')
  if not isinstance(ids, dict) or set(ids.values()) != set(range(len(ids))):
    raise errors.UserError(f'{path} has no list of word pieces, and there is no vocab.txt.')
  for added in config.get('added_tokens') or []:
    if not added.get('special'):
      raise errors.UserError(f'{path} adds {added.get("content")!r}; added tokens are not read.')
  return sorted(ids, key=ids.__getitem__)


def CheckDropout(model: str, config: Mapping[str, Any], fields: Mapping[str, Any]) -> None:
  """Warns where a chance that was left at its default is not that of the model's `config`.

  Args:
    model: its name, for the message.
    config: its `config.json`.
    fields: for each key there, the names of the params and the chance that is in effect.
  """
  for key, (names, own) in fields.items():
    if own == USUAL_DROPOUT != config.get(key, USUAL_DROPOUT):
      overrides = '; '.join(f'{name} : {config[key]!r}' for name in names)
      log.warning(
        f'{model} has {key} {config[key]!r}, but this run trains with {own}. To follow the model, '
        f"override '{overrides}'."
      )


def CheckSizes(model: str, fields: Mapping[str, tuple[Any, Any]]) -> None:
  """Takes (its value, the model's) for each param, and names the overrides that are needed."""
  if needed := [
    f'{field} : {wanted!r}' for field, (own, wanted) in fields.items() if own != wanted
  ]:
    raise errors.UserError(f"{model} needs the overrides '{'; '.join(needed)}'.")


def CheckFields(layer: Any, config: Mapping[str, Any]) -> None:
  """Is `CheckSizes` for a layer's `PretrainedFields`, for params that nothing has filled in."""
  p, path = layer.params, f'task.{layer.path.partition(".")[2]}'.rstrip('.')
  fields = {}
  for field, wanted in layer.PretrainedFields(p, config).items():
    if path.endswith('.teacher') and field.startswith('input.tokenizer.target_'):
      continue  # It takes its student's rows, with their start and end.
    with contextlib.suppress(AttributeError):  # An input need not have each field.
      fields[Key(path, field)] = p.Get(field), wanted
  CheckSizes(p.pretrained, fields)


def Key(path: str, field: str) -> str:
  """Returns the key of an override for one of the `PretrainedFields` of the layer at `path`."""
  return field if field.startswith('input.') else f'{path}.{field}'


def Import(name: str) -> Any:
  try:
    return importlib.import_module(name)
  except ImportError:
    raise Missing(f"pretrained models need {name}: pip install 'ciklo[hub]'.") from None
