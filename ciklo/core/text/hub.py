"""Pretrained models in the layout of the Hugging Face hub. This needs the extra `hub`."""

from collections.abc import Iterable, Mapping, Sequence
import importlib
import json
import os
import re
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core import errors
from ciklo.core import files
from ciklo.core import hyperparams
from ciklo.core.text import byte_pair_ops
from ciklo.core.text import tokenizer

_MAX_CONFIG_BYTES, _MAX_WEIGHT_BYTES = 16 << 20, 16 << 30


def Locate(model: str, name: str) -> str:
  """Returns the path of a model's file. `model` is a folder, or else a name to download."""
  folder = os.path.expanduser(model)
  if tf.io.gfile.isdir(folder) or not re.fullmatch(r'\w[\w.-]*(/[\w.-]+)?', model):
    if not tf.io.gfile.exists(f'{folder}/{name}'):
      raise errors.UserError(f'the pretrained model needs {folder}/{name}, which does not exist.')
    return f'{folder}/{name}'
  hub = _Import('huggingface_hub')
  try:
    return hub.hf_hub_download(model, name)
  except Exception as error:  # Its errors, and those of its HTTP client, vary by version.
    raise errors.UserError(
      f'{model} is no folder, and its {name} cannot be downloaded: '
      f'{(str(error).strip().splitlines() or [type(error).__name__])[0]}'
    ) from None


def ReadConfig(model: str, fixed: Mapping[str, Any]) -> dict[str, Any]:
  """Returns a model's `config.json`, which may not contradict `fixed`."""
  path = Locate(model, 'config.json')
  try:
    config = dict(json.loads(files.ReadText(path, _MAX_CONFIG_BYTES)))
  except (json.JSONDecodeError, RecursionError, TypeError) as error:
    raise errors.UserError(f'{path} is no JSON object: {error}.') from None
  for key, wanted in fixed.items():
    if config.get(key, wanted) != wanted:
      raise errors.UserError(f'{model} has {key} {config[key]!r}; this model needs {wanted!r}.')
  return config


def CheckSizes(model: str, fields: Mapping[str, tuple[Any, Any]]) -> None:
  """Takes (its value, the model's) for each param, and names the overrides that are needed."""
  if needed := [
    f'{field} : {wanted!r}' for field, (own, wanted) in fields.items() if own != wanted
  ]:
    raise errors.UserError(f"{model} needs the overrides '{'; '.join(needed)}'.")


def ReadWeights(model: str) -> dict[str, np.ndarray]:
  """Returns the arrays of a model's `model.safetensors`. No other format is read."""
  path, safetensors = Locate(model, 'model.safetensors'), _Import('safetensors')
  dtypes = {'F32': np.float32, 'F16': np.float16, 'BF16': tf.bfloat16.as_numpy_dtype}
  try:
    tensors = safetensors.deserialize(files.ReadBytes(path, _MAX_WEIGHT_BYTES))
  except safetensors.SafetensorError as error:
    raise errors.UserError(f'{path} is no whole safetensors file: {error}.') from None
  return {
    name: np.frombuffer(x['data'], dtypes[x['dtype']]).reshape(x['shape'])
    for name, x in tensors
    if x['dtype'] in dtypes
  }


class Weights:
  """Deals a model's arrays, named without `prefix`, to variables.

  Attributes:
    values: the arrays so far, by `variable.ref()`.
  """

  def __init__(self, model: str, prefix: str) -> None:
    self._model, self._stored = model, {}
    for name, array in ReadWeights(model).items():
      name = name.replace('Norm.gamma', 'Norm.weight').replace('Norm.beta', 'Norm.bias')
      self._stored[name.removeprefix(prefix)] = array
    self.values: dict[Any, np.ndarray] = {}

  def Take(self, name: str, *targets: Any, transposed: bool = False) -> None:
    """Deals the columns of a stored array to variables."""
    size = sum(target.shape.num_elements() for target in targets)
    if name not in self._stored or self._stored[name].size != size:
      raise errors.UserError(f'{self._model}/model.safetensors has no {name} of {size:,} numbers.')
    array = self._stored[name].T if transposed else self._stored[name]
    for target, part in zip(targets, np.split(array, len(targets), -1), strict=True):
      self.values[target.ref()] = part.reshape(target.shape).astype(target.dtype.as_numpy_dtype)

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
    return self._Read(Locate(self.params.pretrained, self.FILE))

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
