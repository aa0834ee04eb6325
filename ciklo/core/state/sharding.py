"""Tells the partitioner how a tensor within a step is cut. On one device this adds no op."""

from collections.abc import Callable, Sequence
import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.ops.parallel_for import pfor

from ciklo.core.base import errors
from ciklo.core.base import marks
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.base import target
from ciklo.core.state import layouts
from ciklo.core.state import passes
from ciklo.core.state import specs
from ciklo.core.state import step_context


def Shard(x: tf.Tensor, axes: Sequence[Any]) -> tf.Tensor:
  """Returns `x`, cut as the rules say of its axes' names, such as ['batch', ..., 'mlp'].

  None leaves an axis whole, and so does a mesh that does not divide it.
  """
  if not Applies(x):
    return x
  mesh, names = target.Current().mesh, list(axes)
  if ... in names:
    at = names.index(...)
    names[at : at + 1] = [None] * (x.shape.rank - len(names) + 1)
  if len(names) != x.shape.rank:
    raise errors.UserError(f'a tensor of shape {x.shape.as_list()} cannot have the axes {axes}.')
  for name in (name for name in names if name is not None and name not in mesh.rules):
    raise errors.UserError(
      f'no rule maps the axis {name!r} to the mesh.{errors.Suggest(name, mesh.rules)} Add it to '
      'train.mesh_rules.'
    )
  rules = {name: _Unshared(own, name, mesh) for name, own in mesh.rules.items()}
  return Constrain(x, layouts.OfNames(x.shape, names, mesh_lib.Mesh(mesh.sizes, rules)))


def ForUse(value: tf.Tensor, spec: specs.Spec) -> tf.Tensor:
  """Returns a weight, or one layer of a stacked one, gathered from the devices of other examples.

  Left to itself, the partitioner may gather the batch instead.
  """
  mesh = target.Current().mesh
  if spec.split or not mesh.cuts_weights:
    return value
  names, stored = spec.axes or [None] * len(spec.shape), layouts.Of(spec, mesh)
  used = tuple(_Unshared(axes, name, mesh) for axes, name in zip(stored, names, strict=True))
  stored, used = stored[spec.stacked :], used[spec.stacked :]
  # The first is for the gradient, which would otherwise stay whole.
  return value if used == stored else Constrain(Constrain(value, stored), used)


def MeshSplit(x: tf.Tensor, device_mesh: Any, tensor_split_dims_mapping: Any) -> tf.Tensor:
  """Returns `x` with its axis i cut over the dimension `mapping[i]` of `device_mesh`, or -1."""
  if device_mesh is None or tensor_split_dims_mapping is None or not Applies(x):
    return x
  split = _Split(device_mesh, tensor_split_dims_mapping, x.shape, 'an activation')
  layout = layouts.OfMapping(*split, target.Current().mesh)
  return Constrain(x, layout) if any(layout) else x


def WithAxes(spec: specs.Spec, weight: Any, device_mesh: Any, stacked: bool) -> specs.Spec:
  """Returns a spec with what its `WeightParams`, and its layer's `device_mesh`, say of its axes."""
  given = dict(weight.IterParams())
  axes, split = tuple(given.get('axes') or ()), None
  if len(axes) not in (0, len(weight.shape)):
    raise errors.UserError(f'{spec.name} is {weight.shape}, but names the axes {list(axes)}.')
  if (grid := device_mesh if given.get('device_mesh') is None else weight.device_mesh) is not None:
    sizes, dims = _Split(grid, given.get('tensor_split_dims_mapping'), weight.shape, spec.name)
    split = sizes, (-1,) * stacked + dims
  if stacked:
    axes = ('layers', *(axes or [None] * len(weight.shape)))
  return dataclasses.replace(spec, axes=axes, stacked=stacked, split=split)


def _Split(
  device_mesh: Any, mapping: Any, shape: Sequence[int], subject: str
) -> tuple[tuple[int, ...], tuple[int, ...]]:
  """Returns the arguments of `layouts.OfMapping`, after checking them. No mapping cuts nothing."""
  grid, dims = np.shape(device_mesh), [-1] * len(shape) if mapping is None else mapping
  valid = isinstance(dims, (list, tuple)) and all(i in range(-1, len(grid)) for i in dims)
  if not valid or len(dims) != len(shape) or any(i >= 0 and dims.count(i) > 1 for i in dims):
    raise errors.UserError(
      f'{subject} is {list(shape)}, and its split_dims_mapping is {mapping!r}. That needs for each '
      f'axis -1 or another dimension of the device_mesh, which is {list(grid)}.'
    )
  return grid, tuple(map(int, dims))


def Applies(x: Any) -> bool:
  """Whether `x` is a tensor of a step that several devices share."""
  shared = target.Current().mesh.size > 1 and step_context.Current() is not None
  return shared and isinstance(x, tf.Tensor) and x.shape.is_fully_defined()


def Constrain(x: tf.Tensor, layout: mesh_lib.Layout) -> tf.Tensor:
  """Returns `x` in a layout, which its gradient gets too."""
  if not (layout and Applies(x)):
    return x
  text = ''.join('+'.join(axes) + ';' for axes in layout)

  def Forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    return _Mark(x, text), lambda grad: _Mark(passes.Dense([grad], [x])[0], text)

  return tf.custom_gradient(Forward)(x) if x.dtype.is_floating else _Mark(x, text)


def _Unshared(axes: tuple[str, ...], name: str | None, mesh: mesh_lib.Mesh) -> tuple[str, ...]:
  """What shares out the examples cannot cut the channels that they are computed with."""
  if name in ('batch', 'expert'):
    return axes
  return tuple(axis for axis in axes if axis not in mesh.rules['batch'])


def _Mark(x: tf.Tensor, text: str) -> tf.Tensor:
  return xla.custom_call_v2(marks.LAYOUT, [x], [tf.TensorSpec(x.shape, x.dtype)], text)[0]


@pfor.RegisterPFor('XlaCustomCallV2')
def _AcrossStages(call: Any) -> Any:
  """Only a pipeline maps a block over a new first axis."""
  if call.get_attr('call_target_name') != marks.LAYOUT.encode():
    raise pfor.ConversionNotImplementedError('Only a layout is known to be element-wise.')
  mesh = target.Current().mesh
  x = tf.ensure_shape(call.stacked_input(0), [mesh.Size(['stage']), *call.op.inputs[0].shape])
  stage = '+'.join(mesh.Present(['stage']))
  return pfor.wrap(_Mark(x, f'{stage};{call.get_attr("backend_config").decode()}'), True)
