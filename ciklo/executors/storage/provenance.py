"""What a checkpoint says it was trained with, and whether an input is still that."""

from collections.abc import Mapping
import logging
from typing import Any

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.data import fingerprint
from ciklo.core.model import base_layer
from ciklo.core.state import variables
from ciklo.core.text import hub_settings
from ciklo.core.text import tokenizer
from ciklo.executors.inputs import source as source_lib
from ciklo.executors.storage import checkpoints

log = logging.getLogger('ciklo')

EXAMPLES = f'{checkpoints.FINGERPRINTS}examples'
TEACHER = f'{checkpoints.FINGERPRINTS}teacher'
_VOCABULARY = f'{checkpoints.FINGERPRINTS}vocabulary'


def Tokenizers(generator: base_layer.BaseLayer) -> dict[str, tokenizer.BaseTokenizer]:
  """Returns an input's tokenizers that take a vocabulary, by the name of its fingerprint."""
  return {
    _VOCABULARY + _Slashed(layer.path.removeprefix(generator.path)): layer
    for layer in generator.Walk()
    if isinstance(layer, tokenizer.BaseTokenizer) and layer.FILE
  }


def _Slashed(path: str) -> str:
  return path.replace('.', '/').replace('[', '_').replace(']', '')


def OfVocabularies(generator: base_layer.BaseLayer) -> dict[str, int]:
  """Returns the fingerprints of the vocabularies that an input has loaded."""
  found = Tokenizers(generator).items()
  return {name: fingerprint.Of(one.vocabulary) for name, one in found if one.vocabulary}


def OfInput(source: source_lib.Source) -> dict[str, int]:
  """Returns all that tells an input from another that the same params give elsewhere."""
  size, generator = source.Size() or 0, source.generator
  return {'size': int(size), EXAMPLES: generator.Fingerprint(), **OfVocabularies(generator)}


def Read(prefix: str, task_name: str = '') -> dict[str, int]:
  """Returns a checkpoint's fingerprints, or one task's. Ciklo 0.1 and Lingvo wrote none."""
  start, end = checkpoints.FINGERPRINTS, variables.Owned('', task_name)
  names = [x for x in checkpoints.Shapes(prefix) if x.startswith(start) and x.endswith(end)]
  return {k.removesuffix(end): int(x) for k, x in checkpoints.Read(prefix, names).items()}


def OtherVocabulary(a: Mapping[str, Any], b: Mapping[str, Any]) -> str | None:
  """Returns the name of a vocabulary on which two sets of fingerprints disagree."""
  names = (x for x in a if x.startswith(_VOCABULARY))
  return next((x for x in names if fingerprint.Differ(a[x], b.get(x))), None)


def LacksVocabulary(stored: Mapping[str, Any], own: Mapping[str, Any]) -> bool:
  """Is `OtherVocabulary` for all fingerprints of a run, of which any task may have the same."""
  for name in (x for x in own if x.startswith(_VOCABULARY)):
    known = [x for key, x in stored.items() if x and name in (key, key.rpartition('/')[0])]
    if known and all(fingerprint.Differ(own[name], x) for x in known):
      return True
  return False


def VocabularyFiles(folder: str) -> list[str]:
  """Returns the paths in a run's `vocab/`, without those of settings."""
  settings = (tokenizer.SETTINGS, *hub_settings.FILES)
  return [
    f'{folder}/{name}' for name in files.ListDeep(folder) if name.rpartition('/')[2] not in settings
  ]


def FoldersDiffer(a: str, b: str) -> bool:
  """Compares two runs' `vocab/`, for checkpoints without fingerprints. A missing one is unknown."""
  first, second = ([files.ReadBytes(path, 1 << 30) for path in VocabularyFiles(x)] for x in (a, b))
  return bool(first and second) and first != second


def CheckVocabularies(generator: base_layer.BaseLayer, stored: Mapping[str, Any], of: str) -> None:
  """Names a vocabulary that is not the one of some weights, and refuses one that a run keeps."""
  own = Tokenizers(generator)
  if name := OtherVocabulary(OfVocabularies(generator), stored):
    one, meaning = own[name], f'{of} was trained with, so its ids would mean other text'
    if not one.kept_in:
      log.warning('%s has another vocabulary than %s.', one.path, meaning)
      return
    if not one.is_new:
      raise errors.UserError(f'{one.kept_in} is not the vocabulary that {meaning}. Put that back.')
    for file in (tokenizer.SETTINGS, one.FILE):
      files.Remove(f'{one.kept_in}/{file}')
    raise errors.UserError(
      f'{one.kept_in} is missing, and the files now give another vocabulary than {meaning}. Put '
      'the folder back, or the files that it came from.'
    )
  for name, one in own.items():
    if one.kept_in and one.is_new and not stored.get(name):
      log.warning(
        '%s was missing and is made anew. It fits %s only if the files are as they were then.',
        one.kept_in,
        of,
      )
    one.is_new = False
