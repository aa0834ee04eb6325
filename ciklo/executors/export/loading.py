"""Opens an export, of either kind, as functions of arrays."""

from collections.abc import Callable, Mapping
import functools
import json
import logging
import re
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.executors.export import host_part
from ciklo.executors.export import litert_file
from ciklo.executors.export import saving
from ciklo.executors.export import subgraphs

log = logging.getLogger('ciklo')

FORMAT_VERSION = 1
MANIFEST, HOST = 'assets.extra/ciklo.json', 'assets.extra/host'

Arrays = dict[str, np.ndarray]


class Signature(NamedTuple):
  """One subgraph. `run` raises UserError for inputs that it refuses."""

  inputs: dict[str, tf.TensorSpec]
  outputs: dict[str, tf.TensorSpec]
  run: Callable[[Mapping[str, np.ndarray]], Arrays]


def IsExport(path: str) -> bool:
  """Whether a folder holds a SavedModel or a LiteRT file."""
  return any(tf.io.gfile.exists(f'{path}/{name}') for name in ('saved_model.pb', litert_file.NAME))


def Open(path: str) -> dict[str, Signature]:
  """Returns an export's subgraphs, by name."""
  if lite := not tf.io.gfile.exists(f'{path}/saved_model.pb'):
    litert_file.Library()
  try:
    about = json.loads(files.ReadIfPresent(f'{path}/{MANIFEST}') or '{}')
    if (version := about.get('format_version', 1)) == FORMAT_VERSION:
      if 'notices' not in about and re.match(r'(mt|lm|summarization)\.', about.get('model', '')):
        log.info('%s is too old to tell when it cuts a text. A new export of its run does.', path)
      return _OfLiteRt(path) if lite else OfSavedModel(path)
  except Exception as error:  # A damaged file raises one of many kinds.
    raise errors.UserError(f'the export {path} cannot be loaded: {str(error)[:200]}') from None
  raise errors.UserError(f'{path} has format version {version}; upgrade Ciklo to use it.')


def OfSavedModel(path: str) -> dict[str, Signature]:
  """Is `Open` for any SavedModel."""
  loaded = tf.saved_model.load(path)

  def Run(name: str, inputs: Mapping[str, np.ndarray]) -> Arrays:
    try:  # `loaded` has to outlive its functions, as it owns the variables.
      found = loaded.signatures[name](**{key: tf.constant(x) for key, x in inputs.items()})
    except tf.errors.InvalidArgumentError as error:
      raise Refusal(error) from None
    return {key: np.asarray(x.numpy()) for key, x in found.items()}

  return {
    'default' if name == saving.DEFAULT else name: Signature(
      dict(sorted(function.structured_input_signature[1].items())),
      {k: tf.TensorSpec(x.shape, x.dtype) for k, x in sorted(function.structured_outputs.items())},
      functools.partial(Run, name),
    )
    for name, function in loaded.signatures.items()
  }


def Refusal(error: tf.errors.OpError) -> errors.UserError:
  """Returns the error for an input that an op has refused."""
  # The cause comes after the stack of the op, and ahead of its name.
  cause = re.sub(r'(?s)\s*\[\[.*', '', error.message).strip().rpartition('\n')[2]
  return errors.UserError(f'the model refuses this input: {cause}')


def _OfLiteRt(path: str) -> dict[str, Signature]:
  model = litert_file.Model(files.ReadBytes(f'{path}/{litert_file.NAME}', 1 << 31))
  host, found = OfSavedModel(f'{path}/{HOST}'), {}

  def Run(name: str, inputs: Mapping[str, np.ndarray]) -> Arrays:
    before, after = host.get(name + host_part.BEFORE), host[name + host_part.AFTER]
    numbers = before.run(inputs) if before else {}
    try:
      outputs = model.Run(saving.SignatureName(name), numbers)
    except (RuntimeError, ValueError) as error:
      raise errors.UserError(f"LiteRT's interpreter fails: {str(error).strip()[:300]}") from None
    handed = {host_part.FromModel(key): x for key, x in outputs.items()}
    return after.run({key: {**handed, **inputs}[key] for key in after.inputs})

  for key, after in ((k, x) for k, x in host.items() if k.endswith(host_part.AFTER)):
    name = key.removesuffix(host_part.AFTER)
    before = host.get(name + host_part.BEFORE)
    whole = Signature(before.inputs if before else {}, after.outputs, functools.partial(Run, name))
    plain = {k: x for k, x in after.outputs.items() if k not in subgraphs.NOTICES}
    found[name] = whole._replace(outputs=plain)
    found |= {name + subgraphs.WITH_NOTICES: whole} if len(plain) < len(after.outputs) else {}
  return found
