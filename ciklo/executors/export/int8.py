"""Finds the weights of a graph's products, convolutions and tables, and stores them in 8 bits.

A weight is whatever such an op takes that comes from variables alone. So a mask, an adapter or a
norm is applied once, ahead of the rounding, and is not stored.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.executors.export import editing
from ciklo.executors.export import grids
from ciklo.executors.export import subgraphs

FAKE_QUANT = 'FakeQuantWithMinMaxVars', 'FakeQuantWithMinMaxVarsPerChannel'
_LEAST_IN_A_CHANNEL = 4  # With fewer values, their scale would take all that they save.
_FILTERS = {
  'Conv2D': [0, 1, 2],
  'Conv3D': [0, 1, 2, 3],
  'Conv2DBackpropInput': [0, 1, 3],
  'DepthwiseConv2dNative': [0, 1],
}

Evaluate = Callable[[str], np.ndarray]


class Stored(NamedTuple):
  """Subgraphs with the arrays that they take, and `Report` of those."""

  built: subgraphs.Subgraphs
  arrays: dict[str, np.ndarray]
  report: dict[str, Any]


def GridOf(
  use: editing.Use, value: np.ndarray, evaluate: Evaluate, values: Mapping[str, Any]
) -> grids.Grid | None:
  """Returns a weight's codes, with a scale for each output channel or as it was trained.

  None says that it is no weight, or that it is better left as it is.
  """
  within = AxesOfAChannel(use, value.ndim) if tf.as_dtype(value.dtype).is_floating else None
  if within is None or not 0 < value.size <= sum(values[x].size for x in use.value.variables):
    return None
  value = value.astype(np.float32)
  if quantisers := [node for node in use.value.nodes if node.op in FAKE_QUANT]:
    if max(map(Bits, quantisers)) > 8:
      return None
    known = [StepsOf(x, evaluate(x.input[1]), evaluate(x.input[2])) for x in quantisers]
    return grids.Recovered(value, within, known)
  large = np.prod([value.shape[axis] for axis in within]) >= _LEAST_IN_A_CHANNEL
  return grids.Symmetric(value, within) if large else None


def Bits(node: Any) -> int:
  """Returns the `num_bits` of a fake quantisation."""
  return node.attr['num_bits'].i


def StepsOf(node: Any, low: np.ndarray, high: np.ndarray) -> grids.Steps:
  """Returns the grid of a fake quantisation with this range."""
  return grids.OfRange(low, high, Bits(node), node.attr['narrow_range'].b)


def NameOf(use: editing.Use, built: subgraphs.Subgraphs) -> str:
  """Returns the variable that a weight mainly comes from."""
  model = built.model
  return max(
    sorted(use.value.variables), key=lambda x: (model[x].shape.num_elements(), model[x].trainable)
  )


def Store(built: subgraphs.Subgraphs, values: Mapping[str, Any]) -> Stored:
  """Has the subgraphs take codes and scales, from which they make their weights at each call."""
  editor, arrays = editing.Editor(built), {name: np.asarray(values[name]) for name in built.weights}
  made: dict[bytes, tuple[str, grids.Grid]] = {}
  codes: dict[str, grids.Grid] = {}
  with editor.Evaluating(values) as evaluate:
    for use in (use for use in editor.uses if AxesOfAChannel(use, 2) is not None):
      value = evaluate(use.value.name)
      if not (grid := GridOf(use, value, evaluate, values)):
        continue
      if grid.key not in made:
        stem = NameOf(use, built)
        name = next(
          x for i in range(len(codes) + 1) if (x := f'{stem}/int8{f"_{i}" * bool(i)}') not in codes
        )
        own = {name: grid.codes, f'{name}/scale': grid.scale}
        own |= {f'{name}/zero': grid.zero} if grid.zero.any() else {}
        inputs = [(editor.AddWeight(key, x), x.dtype) for key, x in own.items()]
        made[grid.key], codes[name] = (editor.top.Build(Decoded, *inputs), grid), grid
        arrays |= own
      tensor = _Arranged(editor.top, *made[grid.key], grid, tf.as_dtype(value.dtype))
      use.Feed(use.scope.FromTop(tensor, tf.TensorSpec(value.shape, value.dtype)))
  edited = editor.Finish()
  arrays = {name: arrays[name] for name in edited.weights}
  others = {name: x.nbytes for name, x in arrays.items() if name in built.weights}
  report = {
    'float_bytes': FloatBytes(built, values),
    'bytes': sum(x.nbytes for x in arrays.values()),
    'int8_arrays': len(codes),
    'trained_arrays': sum(x.trained for x in codes.values()),
    'left_float': dict(sorted(others.items(), key=lambda pair: -pair[1])),
  }
  return Stored(edited, arrays, report)


def FloatBytes(built: subgraphs.Subgraphs, values: Mapping[str, Any]) -> int:
  """Returns the size of the variables that a plain export holds."""
  return sum(values[name].nbytes for name in built.weights)


def Decoded(codes: tf.Tensor, scale: Any, zero: Any = None) -> tf.Tensor:
  """Is `Grid.Values` in a graph."""
  steps = tf.cast(codes, tf.float32)
  return (steps if zero is None else steps - tf.cast(zero, tf.float32)) * scale


def _Arranged(
  top: editing.Scope, tensor: str, first: grids.Grid, grid: grids.Grid, dtype: tf.DType
) -> str:
  """Returns the values of a stored grid as another has them, such as a table that gives logits."""

  def Arrange(x: tf.Tensor) -> tf.Tensor:
    if (first.codes.shape, first.order) != (grid.codes.shape, grid.order):
      x = tf.reshape(tf.transpose(x, first.order), grid.codes.transpose(grid.order).shape)
      x = tf.transpose(x, np.argsort(grid.order))
    return tf.cast(x, dtype)

  return top.Build(Arrange, (tensor, tf.float32))


def AxesOfAChannel(use: editing.Use, rank: int) -> list[int] | None:
  """Returns the axes of an operand that one output sums over, or of a table those of a row."""
  node, index = use.node, use.place
  if rank < 2:
    return None
  if node.op in ('MatMul', 'BatchMatMul', 'BatchMatMulV2', 'BatchMatMulV3'):
    flags = ['transpose_a', 'transpose_b'] if node.op == 'MatMul' else ['adj_x', 'adj_y']
    return [rank - 1 if node.attr[flags[index]].b == bool(index) else rank - 2]
  if node.op == 'Einsum':
    operands, _, result = node.attr['equation'].s.decode().partition('->')
    letters = operands.split(',')[index]
    letters = letters.replace('...', '.' * (rank - len(letters) + 3))
    return [i for i, letter in enumerate(letters) if letter not in f'{result}.']
  if node.op == 'GatherV2' and index == 0 and not node.attr['batch_dims'].i:
    return list(range(1, rank)) if use.scope.Constant(node.input[2]) == 0 else None
  return _FILTERS.get(node.op) if index == 1 else None
