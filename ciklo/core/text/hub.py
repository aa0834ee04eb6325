"""Pretrained models in the layout of the Hugging Face hub. This needs the extra `hub`."""

from collections.abc import Iterable, Mapping, Sequence
import importlib
import json
import logging
import math
import os
import re
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import hyperparams
from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.core.text import byte_pair_ops
from ciklo.core.text import tokenizer

log = logging.getLogger('ciklo')

TOKENIZER_CONFIG = 'tokenizer_config.json'
_WEIGHTS, _INDEX = 'model.safetensors', 'model.safetensors.index.json'
_MAX_CONFIG_BYTES, _MAX_WEIGHT_BYTES = 64 << 20, 16 << 30
# These would change any kind of model: code of its own, or weights in another form.
_PLAIN = dict.fromkeys(['auto_map', 'pruned_heads', 'quantization_config', 'transformers_weights'])
USUAL_DROPOUT = 0.1


def Locate(model: str, name: str) -> str:
  """Returns the path of a model's file. `model` is a folder, or else a name to download."""
  if path := Find(model, name):
    return path
  folder = os.path.expanduser(model)
  raise errors.UserError(f'the pretrained model needs {folder}/{name}, which does not exist.')


def Find(model: str, name: str) -> str | None:
  """Is `Locate`, but returns None if the model has no such file."""
  folder = os.path.expanduser(model)
  if tf.io.gfile.isdir(folder) or not re.fullmatch(r'\w[\w.-]*(/[\w.-]+)?', model):
    return f'{folder}/{name}' if tf.io.gfile.exists(f'{folder}/{name}') else None
  hub, kinds = _Import('huggingface_hub'), _Import('huggingface_hub.utils')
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
    raise errors.UserError(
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
  for key, wanted in (fixed or {}).items():
    if (value := config.get(key, wanted)) != wanted and (value or wanted):
      raise errors.UserError(f'{path} has {key} {value!r}; this model needs {wanted!r}.')
  return config


def ReadConfig(model: str, fixed: Mapping[str, Any]) -> dict[str, Any]:
  """Returns a model's `config.json`, which may not contradict `fixed`."""
  return ReadJson(Locate(model, 'config.json'), {**fixed, **_PLAIN})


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


def ReadWeights(model: str) -> dict[str, np.ndarray]:
  """Returns the arrays of a model's safetensors, whole or in shards. No other format is read."""
  if Find(model, _WEIGHTS) or not (index := Find(model, _INDEX)):
    return _ReadArrays(Locate(model, _WEIGHTS))
  shards = ReadJson(index).get('weight_map')
  if not isinstance(shards, dict) or not shards:
    raise errors.UserError(f'{index} has no weight_map.')
  for shard in shards.values():
    if not re.fullmatch(r'[^/\\:\0]+\.safetensors', str(shard)):
      raise errors.UserError(f'{index} names {shard!r}, which is no safetensors file beside it.')
  paths = {shard: Locate(model, shard) for shard in sorted(set(shards.values()))}
  result: dict[str, np.ndarray] = {}
  for shard, path in paths.items():
    result |= {name: x for name, x in _ReadArrays(path).items() if shards.get(name) == shard}
  return result


def _ReadArrays(path: str) -> dict[str, np.ndarray]:
  """A local file is mapped, so that only what is used is read."""
  safetensors, half = _Import('safetensors'), tf.bfloat16.as_numpy_dtype
  dtypes = {'F64': np.float64, 'F32': np.float32, 'F16': np.float16, 'BF16': half}
  try:
    if files.IsLocal(path):
      safetensors.safe_open(path, 'numpy')  # It checks the header against the file.
      data = np.asarray(np.memmap(path, np.uint8, 'c'))
    else:
      safetensors.deserialize(content := files.ReadBytes(path, _MAX_WEIGHT_BYTES))
      data = np.frombuffer(content, np.uint8)
  except (safetensors.SafetensorError, OSError) as error:
    raise errors.UserError(f'{path} is no whole safetensors file: {error}.') from None
  start = 8 + int.from_bytes(data[:8].tobytes(), 'little')
  return {
    name: data[start:][slice(*x['data_offsets'])].view(dtypes[x['dtype']]).reshape(x['shape'])
    for name, x in json.loads(data[8:start].tobytes()).items()
    if name != '__metadata__' and x['dtype'] in dtypes
  }


class Weights:
  """Deals a model's arrays, named without `prefix`, to variables.

  Attributes:
    values: the arrays so far, by `variable.ref()`: views of the files, in their types.
  """

  def __init__(self, model: str, prefix: str) -> None:
    self._model, self._stored = model, {}
    for name, array in ReadWeights(model).items():
      name = name.replace('Norm.gamma', 'Norm.weight').replace('Norm.beta', 'Norm.bias')
      self._stored[name.removeprefix(prefix)] = array
    self.values: dict[Any, Any] = {}

  def Take(self, name: str, *targets: Any, transposed: bool = False) -> None:
    """Deals the columns of a stored array to variables; to a stacked one, as its next layer."""
    specs = list(map(variables.SpecOf, targets))
    size = sum(math.prod(spec.shape[spec.stacked :]) for spec in specs)
    if name not in self._stored or self._stored[name].size != size:
      raise errors.UserError(f'the safetensors of {self._model} have no {name} of {size:,} floats.')
    array = self._stored[name].T if transposed else self._stored[name]
    for target, spec, part in zip(targets, specs, np.split(array, len(targets), -1), strict=True):
      ref, value = target.ref(), part.reshape(spec.shape[spec.stacked :])
      earlier = self.values[ref].parts if spec.stacked and ref in self.values else []
      self.values[ref] = lazy.Stacked([*earlier, value]) if spec.stacked else value

  def CheckTied(self, name: str, other: str) -> None:
    """Refuses an array that is stored apart from the one it is tied to, with other values."""
    if name in self._stored and not np.array_equal(self._stored[name], self._stored.get(other, [])):
      raise errors.UserError(f'{self._model} has its own {name}; this model ties it to {other}.')

  def TakeLayers(self, name: str, *layers: Any, transposed: bool = False) -> None:
    """Deals a weight and a bias to the `vars` of affine maps or layer norms."""
    weight, bias = ('scale', 'bias') if 'scale' in layers[0] else ('w', 'b')
    self.Take(f'{name}.weight', *(x[weight] for x in layers), transposed=transposed)
    self.Take(f'{name}.bias', *(x[bias] for x in layers))


class HubTokenizer(tokenizer.BaseTokenizer):
  """The `tokenizer.json` of a pretrained model that keeps all of a text, as GPT-2's does."""

  FILE = 'tokenizer.json'
  KEEPS_LINE_ENDS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', "The model's folder, or its name on the hub.")
    return p

  def Encode(self, texts: Sequence[str]) -> list[Any]:
    return [x.ids for x in self._own.encode_batch(list(texts), add_special_tokens=False)]

  def Decode(self, ids: Iterable[int]) -> str:
    return self._own.decode([int(i) for i in ids if i not in (self.sos_id, self.eos_id)])

  def EncodeInGraph(self, texts: tf.Tensor) -> tf.RaggedTensor:
    return byte_pair_ops.Graph(json.loads(self.vocabulary)).Encode(texts)

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    return byte_pair_ops.Graph(json.loads(self.vocabulary)).Decode(ids)

  def _Learn(self, texts: Iterable[str]) -> bytes:
    path = Locate(self.params.pretrained, self.FILE)
    if config := Find(self.params.pretrained, TOKENIZER_CONFIG):  # It would overrule the file.
      prefix = (ReadJson(path).get('pre_tokenizer') or {}).get('add_prefix_space', False)
      ReadJson(config, {'add_prefix_space': prefix, 'split_special_tokens': False})
    return self._Read(path)

  def _Load(self, data: bytes, path: str) -> int:
    library = _Import('tokenizers')
    try:
      uncut = {**json.loads(data), 'padding': None, 'truncation': None}
      own = library.Tokenizer.from_str(json.dumps(uncut))
      self._own = own.compile() if hasattr(own, 'compile') else own  # From version 1.0 on.
    except Exception as error:  # Earlier versions raise no narrower class.
      raise errors.UserError(f'cannot use {self.params.pretrained}/{self.FILE}: {error}.') from None
    return self._own.get_vocab_size()


def _Import(name: str) -> Any:
  try:
    return importlib.import_module(name)
  except ImportError:
    raise errors.UserError(f"pretrained models need {name}: pip install 'ciklo[hub]'.") from None
