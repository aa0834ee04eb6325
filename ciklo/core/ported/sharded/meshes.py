"""Arrays of devices' numbers, and how they cut tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
import dataclasses
import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.state import sharding
from ciklo.core.state import variables
from ciklo.core.tensors import shapes

_LARGEST_SPM = 1 << 30


def MeshSplit(
  x: tf.Tensor,
  device_mesh: Any,
  tensor_split_dims_mapping: Any,
  use_sharding_op: bool = True,
  unspecified_dims: Sequence[int] | None = None,
) -> tf.Tensor:
  """Returns `x` with its axis i cut over the dimension `mapping[i]` of `device_mesh`, or -1.

  The last two arguments are hints: an axis that is not cut is kept whole.
  """
  return sharding.MeshSplit(x, device_mesh, tensor_split_dims_mapping)


def Split(
  x: tf.Tensor,
  split_dimension: int,
  num_devices: int | None,
  use_sharding_op: bool = True,
  input_shape: Sequence[int] | None = None,
) -> tf.Tensor:
  """Returns `x` with one axis cut over so many devices. The last two arguments are hints."""
  if not (num_devices and sharding.Applies(x)):
    return x
  mapping = [-1] * x.shape.rank
  mapping[split_dimension] = 0
  return sharding.MeshSplit(x, np.arange(num_devices), mapping)


def Replicate(x: tf.Tensor, use_sharding_op: bool = True) -> tf.Tensor:
  """Returns `x`, whole on each device."""
  return sharding.Shard(x, [...])


def ZigzagOrderOnDeviceMesh(device_mesh: np.ndarray, zigzag_mesh_dim: int) -> np.ndarray:
  """Folds a line of devices into a ring: along one dimension, the even ones and back by the odd."""
  line = list(range(device_mesh.shape[zigzag_mesh_dim]))
  return np.take(device_mesh, line[::2] + line[1::2][::-1], zigzag_mesh_dim)


def GetNonPod2dMesh(
  device_mesh_shape: Sequence[int], physical_mesh_shape: Sequence[int]
) -> np.ndarray:
  """Returns a mesh with rings in both dimensions, for [x, y, cores] that do not wrap around."""
  wanted, present = list(device_mesh_shape), list(physical_mesh_shape)
  if (len(wanted), len(present), math.prod(wanted)) != (2, 3, math.prod(present)):
    raise errors.Refused(
      f'GetNonPod2dMesh takes shapes of 2 and 3 sizes with one product, not {wanted} and {present}.'
    )
  by_core = np.arange(math.prod(present)).reshape(present).swapaxes(1, 2)
  # A ring goes out over the chips' first cores, and comes back over their second.
  by_core[:, 1:2] = np.flip(by_core[:, 1:2], -1)
  return ZigzagOrderOnDeviceMesh(by_core.reshape(wanted), 0)


def ReshapeDim(x: tf.Tensor, dim: int, dim_reshape_segments: int | None = None) -> tf.Tensor:
  """Makes two axes of one, the first of which has `dim_reshape_segments`, unless that is None."""
  if dim_reshape_segments is None:
    return x
  shape = shapes.GetShape(x)
  size, dim = shape[dim], dim % len(shape)
  if not tf.is_tensor(size) and size % dim_reshape_segments:
    raise errors.Refused(f'axis {dim} of {x.shape} is not {dim_reshape_segments} equal segments.')
  shape[dim : dim + 1] = dim_reshape_segments, size // dim_reshape_segments
  return tf.reshape(x, shape)


@dataclasses.dataclass(frozen=True, eq=False)
class TensorShardingSpec:
  """How a tensor is cut. Without a mapping or a mesh, it is whole on each device.

  Attributes:
    split_dims_mapping: for each axis, the dimension of `device_mesh` that cuts it, or -1.
    device_mesh: an array of the devices' numbers.
    uneven_padding: for each axis, what it lacks to be cut evenly.
  """

  split_dims_mapping: Any = None
  device_mesh: Any = None
  uneven_padding: list[int] | None = None

  @classmethod
  def ReplicatedSpec(cls) -> TensorShardingSpec:
    """Returns the spec that cuts nothing."""
    return cls()

  @classmethod
  def FromFullShape(
    cls, full_shape: Sequence[int], split_dims_mapping: list[int], device_mesh: np.ndarray
  ) -> TensorShardingSpec:
    """Returns a spec with the `uneven_padding` of a tensor of that shape."""
    pieces = cls(split_dims_mapping, device_mesh)._Pieces()
    missing = [-size % count for size, count in zip(full_shape, pieces, strict=True)]
    return cls(split_dims_mapping, device_mesh, missing)

  @property
  def is_replicated(self) -> bool:
    """Whether no axis is cut."""
    unset = self.device_mesh is None or self.split_dims_mapping is None
    return unset or math.prod(self._Pieces()) == 1

  @property
  def mesh_dim_to_tensor_dim_mapping(self) -> dict[int, int]:
    """The inverse of `split_dims_mapping`."""
    mapping = [] if self.is_replicated else self.split_dims_mapping
    return {dim: axis for axis, dim in enumerate(mapping) if dim >= 0}

  def ShardShape(self, full_shape: Sequence[int]) -> Sequence[int]:
    """Returns the shape of what one device holds."""
    if self.is_replicated:
      return full_shape
    return [-(-size // count) for size, count in zip(full_shape, self._Pieces(), strict=True)]

  def ApplyToTensor(self, tensor: tf.Tensor, use_sharding_op: bool = True) -> tf.Tensor:
    """Returns the tensor, cut like this."""
    if self.is_replicated:
      return Replicate(tensor)
    return sharding.MeshSplit(tensor, self.device_mesh, self.split_dims_mapping)

  def ApplyToVariable(self, variable: tf.Variable) -> tf.Variable:
    """Has an engine store a variable like this, and returns it. Call it while a model is built."""
    whole = (), (-1,) * len(variable.shape)
    cut = whole if self.is_replicated else (self.device_mesh.shape, tuple(self.split_dims_mapping))
    variable.ciklo_spec = dataclasses.replace(variables.SpecOf(variable), split=cut)
    return variable

  def AddLeadingDims(self, num_dims: int = 1) -> TensorShardingSpec:
    """Returns the spec of a tensor with more axes in front, which are whole."""
    return self._Edited(lambda values, whole: [whole] * num_dims + values)

  def RemoveLeadingDims(self, num_dims: int = 1) -> TensorShardingSpec:
    """Returns the spec of a tensor without the first axes."""
    return self._Edited(lambda values, _: values[num_dims:])

  def RemoveDim(self, dim: int) -> TensorShardingSpec:
    """Returns the spec of a tensor without one axis."""
    return self._Edited(lambda values, _: np.delete(values, dim).tolist())

  def _Pieces(self) -> list[int]:
    return [self.device_mesh.shape[dim] if dim >= 0 else 1 for dim in self.split_dims_mapping]

  def _Edited(self, edit: Callable[[list[int], int], list[int]]) -> TensorShardingSpec:
    """`edit` gets a list with a value for each axis, and the value of an axis that is whole."""
    if self.is_replicated:
      return self
    missing = self.uneven_padding and edit(list(self.uneven_padding), 0)
    return TensorShardingSpec(edit(list(self.split_dims_mapping), -1), self.device_mesh, missing)


def GetVarSharding(var: tf.Variable) -> TensorShardingSpec:
  """Returns how a `device_mesh` cuts a variable. The devices are numbered in rising order."""
  if (split := variables.SpecOf(var).split) is None:
    return TensorShardingSpec.ReplicatedSpec()
  grid, mapping = split
  devices = np.arange(math.prod(grid)).reshape(grid)
  return TensorShardingSpec.FromFullShape(var.shape.as_list(), list(mapping), devices)


@functools.cache
def LoadSpm(model_file: str) -> Any:
  """Returns the `SentencePieceProcessor` of a file, which is read once."""
  import sentencepiece

  return sentencepiece.SentencePieceProcessor(model_proto=files.ReadBytes(model_file, _LARGEST_SPM))
