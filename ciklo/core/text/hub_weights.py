"""A pretrained model's safetensors, and the variables that they go to."""

from collections.abc import Iterator, Sequence
import contextlib
import itertools
import json
import math
import operator
import re
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.core.text import hub_files

WEIGHTS, INDEX = 'model.safetensors', 'model.safetensors.index.json'
_CHUNK_BYTES = 1 << 24


def ReadWeights(model: str) -> dict[str, np.ndarray]:
  """Returns the arrays of a model's safetensors, whole or in shards. No other format is read."""
  if hub_files.Find(model, WEIGHTS) or not (index := hub_files.Find(model, INDEX)):
    return _ReadArrays(hub_files.Locate(model, WEIGHTS))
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
  """The file is mapped, so that only what is used is read, and no size is too large."""
  safetensors, half = hub_files.Import('safetensors'), tf.bfloat16.as_numpy_dtype
  dtypes = {'F64': np.float64, 'F32': np.float32, 'F16': np.float16, 'BF16': half}
  try:
    with _OnDisk(path) as local:
      safetensors.safe_open(local, 'numpy')  # It checks the header against the file.
      data = np.asarray(np.memmap(local, np.uint8, 'r'))
  except (safetensors.SafetensorError, OSError) as error:
    raise errors.UserError(f'{path} is no whole safetensors file: {error}.') from None
  start = 8 + int.from_bytes(data[:8].tobytes(), 'little')
  return {
    name: data[start:][slice(*x['data_offsets'])].view(dtypes[x['dtype']]).reshape(x['shape'])
    for name, x in json.loads(data[8:start].tobytes()).items()
    if name != '__metadata__' and x['dtype'] in dtypes
  }


@contextlib.contextmanager
def _OnDisk(path: str) -> Iterator[str]:
  """Yields a local path. A remote file's copy takes room for as long as it is mapped."""
  if files.IsLocal(path):
    yield path
    return
  with files.Open(path) as (_, file), tempfile.TemporaryDirectory() as folder:
    with files.Publishing(f'{folder}/{WEIGHTS}') as write:
      while chunk := file.read(_CHUNK_BYTES):
        write(chunk)
    yield f'{folder}/{WEIGHTS}'


class Dealer:
  """What a layer's `DealWeights` tells which stored array holds which of its variables.

  A stored matrix is a variable as [shape[0], -1], or the transpose of that. A stored bias is the
  variable flattened. A filter [1, time, channels in, channels out] is stored without its first
  axis. Several variables in one array lie side by side, along their last axis.
  """

  def Take(self, name: str, *targets: Any, transposed: bool = False) -> None:
    """Deals the columns of a stored array to variables; to a stacked one, as its next layer."""
    raise NotImplementedError

  def TakeLayers(self, name: str, *layers: Any, transposed: bool = False) -> None:
    """Deals a weight, and a bias if they have one, to the `vars` of affine maps or norms."""
    weight, bias = ('scale', 'bias') if 'scale' in layers[0] else ('w', 'b')
    self.Take(f'{name}.weight', *(x[weight] for x in layers), transposed=transposed)
    if bias in layers[0]:
      self.Take(f'{name}.bias', *(x[bias] for x in layers))

  def CheckTied(self, name: str, other: str) -> None:
    """Refuses an array that is stored apart from the one it is tied to, with other values."""

  def CheckAllTaken(self, unless: str = '') -> None:
    """Refuses arrays that nothing has taken, `unless` that pattern is found in their names."""


class Weights(Dealer):
  """Deals a model's arrays, named without `prefix`, to variables.

  Attributes:
    values: the arrays so far, by `variable.ref()`: views of the files, in their types. An engine
      reads and converts one at a time.
  """

  def __init__(self, model: str, prefix: str) -> None:
    self._model, self._stored = model, {}
    for name, array in ReadWeights(model).items():
      name = name.replace('Norm.gamma', 'Norm.weight').replace('Norm.beta', 'Norm.bias')
      self._stored[name.removeprefix(prefix)] = array
    self._taken: set[str] = set()
    self.values: dict[Any, Any] = {}

  def Take(self, name: str, *targets: Any, transposed: bool = False) -> None:
    specs = list(map(variables.SpecOf, targets))
    shapes = [spec.shape[spec.stacked :] for spec in specs]
    wanted = list(StoredShape(name, shapes, transposed))
    if name not in self._stored:
      raise errors.UserError(f'the safetensors of {self._model} have no {name} of floats {wanted}.')
    array = self._stored[name].T if transposed else self._stored[name]
    whole = array.size == math.prod(wanted) and not array.shape[-1] % len(targets)
    parts = np.split(array, len(targets), -1) if whole else []
    if not (whole and all(map(_Regroups, (x.shape for x in parts), shapes))):
      raise errors.UserError(
        f'the safetensors of {self._model} have {name} as {list(self._stored[name].shape)}, and '
        f'its {hub_files.CONFIG} calls for {wanted}.'
      )
    self._taken.add(name)
    for target, spec, part, shape in zip(targets, specs, parts, shapes, strict=True):
      ref, value = target.ref(), part.reshape(shape)
      earlier = self.values[ref].parts if spec.stacked and ref in self.values else []
      self.values[ref] = lazy.Stacked([*earlier, value]) if spec.stacked else value

  def CheckTied(self, name: str, other: str) -> None:
    if name in self._stored and not np.array_equal(self._stored[name], self._stored.get(other, [])):
      raise errors.UserError(f'{self._model} has its own {name}; this model ties it to {other}.')
    self._taken.add(name)

  def CheckAllTaken(self, unless: str = '') -> None:
    rest = sorted(self._stored.keys() - self._taken)
    if rest := [name for name in rest if not (unless and re.search(unless, name))]:
      more = f' and {len(rest) - 1:,} more arrays' * (len(rest) > 1)
      raise errors.UserError(
        f'the safetensors of {self._model} have {rest[0]}{more}, for which the model of its '
        f'{hub_files.CONFIG} has no place.'
      )


def StoredShape(name: str, shapes: Sequence[Sequence[int]], transposed: bool) -> tuple[int, ...]:
  """Returns the shape of the array that holds variables of these shapes."""
  size = sum(map(math.prod, shapes))
  if name.endswith('bias') or len(shapes[0]) < 2:
    return (size,)
  if len(shapes[0]) == 4:
    return tuple(shapes[0][1:])[:: -1 if transposed else 1]
  return (shapes[0][0], size // shapes[0][0])[:: -1 if transposed else 1]


def _Regroups(a: Sequence[int], b: Sequence[int]) -> bool:
  """Whether one shape is the other with some neighbouring axes joined."""
  first, second = ({1, *itertools.accumulate(shape, operator.mul)} for shape in (a, b))
  return first <= second or second <= first
