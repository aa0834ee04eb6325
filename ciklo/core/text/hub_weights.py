"""A pretrained model's safetensors, and the variables that they go to."""

import json
import math
import re
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.core.text import hub_files

_WEIGHTS, _INDEX = 'model.safetensors', 'model.safetensors.index.json'
_MAX_WEIGHT_BYTES = 16 << 30


def ReadWeights(model: str) -> dict[str, np.ndarray]:
  """Returns the arrays of a model's safetensors, whole or in shards. No other format is read."""
  if hub_files.Find(model, _WEIGHTS) or not (index := hub_files.Find(model, _INDEX)):
    return _ReadArrays(hub_files.Locate(model, _WEIGHTS))
  shards = hub_files.ReadJson(index).get('weight_map')
  if not isinstance(shards, dict) or not shards:
    raise errors.UserError(f'{index} has no weight_map.')
  for shard in shards.values():
    if not re.fullmatch(r'[^/\\:\0]+\.safetensors', str(shard)):
      raise errors.UserError(f'{index} names {shard!r}, which is no safetensors file beside it.')
  paths = {shard: hub_files.Locate(model, shard) for shard in sorted(set(shards.values()))}
  result: dict[str, np.ndarray] = {}
  for shard, path in paths.items():
    result |= {name: x for name, x in _ReadArrays(path).items() if shards.get(name) == shard}
  return result


def _ReadArrays(path: str) -> dict[str, np.ndarray]:
  """A local file is mapped, so that only what is used is read."""
  safetensors, half = hub_files.Import('safetensors'), tf.bfloat16.as_numpy_dtype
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
