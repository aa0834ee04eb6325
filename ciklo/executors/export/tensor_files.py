"""Writes safetensors one array at a time, where the library would need all of a file's at once."""

from collections.abc import Callable, Mapping
import json
import math
from typing import NamedTuple

import numpy as np

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.text import hub_weights

SHARD_BYTES = 5 * 10**9
_TYPES = {'float64': 'F64', 'float32': 'F32', 'float16': 'F16', 'bfloat16': 'BF16'}
_CHUNK_BYTES = 1 << 24


class Planned(NamedTuple):
  """An array that is made when its turn comes."""

  shape: tuple[int, ...]
  make: Callable[[], np.ndarray]


def WriteModel(
  folder: str, arrays: Mapping[str, Planned], dtype: np.dtype, about: Mapping[str, str]
) -> None:
  """Writes `model.safetensors`, or above `SHARD_BYTES` shards with an index."""
  sizes = {name: math.prod(x.shape) * dtype.itemsize for name, x in arrays.items()}
  shards: list[dict[str, Planned]] = []
  room = -1
  for name, array in arrays.items():
    if sizes[name] > room:
      shards.append({})
      room = SHARD_BYTES
    shards[-1][name], room = array, room - sizes[name]
  if len(shards) == 1:
    return Write(f'{folder}/{hub_weights.WEIGHTS}', arrays, dtype, about)
  places: dict[str, str] = {}
  for i, shard in enumerate(shards, 1):
    file = f'model-{i:05d}-of-{len(shards):05d}.safetensors'
    Write(f'{folder}/{file}', shard, dtype, about)
    places |= dict.fromkeys(shard, file)
  index = {'metadata': {'total_size': sum(sizes.values())}, 'weight_map': places}
  files.Publish(f'{folder}/{hub_weights.INDEX}', json.dumps(index, indent=2) + '\n')


def Write(
  path: str, arrays: Mapping[str, Planned], dtype: np.dtype, about: Mapping[str, str]
) -> None:
  """Writes one file, with `about` in its header."""
  entries, end = {}, 0
  for name, (shape, _) in arrays.items():
    start, end = end, end + math.prod(shape) * dtype.itemsize
    entries[name] = {'dtype': _TYPES[dtype.name], 'shape': shape, 'data_offsets': [start, end]}
  # `transformers` asks for the 'format', which says that the layouts are PyTorch's.
  header = json.dumps({'__metadata__': {'format': 'pt', **about}, **entries}).encode()
  header += b' ' * (-len(header) % 8)
  with files.Publishing(path) as write:
    write(len(header).to_bytes(8, 'little') + header)
    for name, (shape, make) in arrays.items():
      with np.errstate(over='ignore'):
        array = np.ascontiguousarray(make(), dtype).reshape(shape)
      if not np.isfinite(array).all():
        raise errors.UserError(f'{name} has values that are too large for {dtype.name}.')
      data = array.reshape(-1).view(np.uint8)
      for start in range(0, len(data), _CHUNK_BYTES):
        write(data[start : start + _CHUNK_BYTES].tobytes())
