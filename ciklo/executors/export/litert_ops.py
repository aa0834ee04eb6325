"""Rewrites the ops that LiteRT's converter refuses or gets wrong, as others that do the same."""

from collections.abc import Mapping
import functools
from typing import Any

import tensorflow as tf

from ciklo.executors.export import editing

# The ops that only pass their input on, each with the attribute that holds its type.
_COPIES = {
  **dict.fromkeys(['CheckNumerics', 'EnsureShape', 'PreventGradient', 'StopGradient'], 'T'),
  'PlaceholderWithDefault': 'dtype',
}
# What each makes of an old value, and of the sum and the number of its updates.
_SCATTERS = {
  'TensorScatterAdd': lambda old, total, count: old + total,
  'TensorScatterSub': lambda old, total, count: old - total,
  'TensorScatterUpdate': lambda old, total, count: tf.where(
    count > 0, total / tf.maximum(count, 1.0), old
  ),
}
_PRODUCTS = 'BatchMatMulV2', 'BatchMatMulV3', 'Conv2D', 'Einsum', 'MatMul'
_MASKS = 'begin_mask', 'end_mask', 'ellipsis_mask', 'shrink_axis_mask'


def Simplify(editor: editing.Editor) -> None:
  """Does that in all scopes."""
  for scope in editor.top.Walk():
    nodes = {x.name: x for x in scope.nodes if scope.function or x.name not in editor.fed}
    for node in nodes.values():
      if node.op in _COPIES:
        scope.Become(node, node.input[0], tf.as_dtype(node.attr[_COPIES[node.op]].type))
      elif node.op == 'StridedSlice' and node.attr['new_axis_mask'].i:
        _SliceThenExpand(scope, node, nodes)
      elif node.op in _SCATTERS and node.attr['T'].type == tf.float32:
        types = tf.float32, tf.as_dtype(node.attr['Tindices'].type), tf.float32
        scatter = functools.partial(_Scatter, _SCATTERS[node.op])
        scope.Become(node, scope.Build(scatter, *zip(node.input, types, strict=False)), tf.float32)
      elif node.op == 'Transpose' and scope.function:
        # The converter would move it ahead of an elementwise op, and take along into the loop a
        # constant that ops outside share.
        given = node.input[0], tf.as_dtype(node.attr['T'].type)
        node.input[0] = scope.Build(tf.identity, given)


def ShieldConstants(editor: editing.Editor) -> None:
  """Keeps the converter from rounding a factor that is no weight, such as a bank of mel filters.

  It would round the other factor too, and a spectrum spans far more than 8 bits.
  """

  def Varying(constant: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return constant + tf.minimum(tf.reduce_sum(tf.abs(x)), 0.0)

  for scope in editor.top.Walk():
    for node in [x for x in scope.nodes if x.op in _PRODUCTS and x.attr['T'].type == tf.float32]:
      if node.op == 'Einsum' and node.attr['N'].i < 2:
        continue
      x, factor = node.input[:2]
      if scope.IsFixed(factor) and not (scope.IsFixed(x) or scope.ValueOf(factor).variables):
        node.input[1] = scope.Build(Varying, (factor, tf.float32), (x, tf.float32))


def _Scatter(combine: Any, x: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
  """The converter's own form is wrong for an index that occurs twice."""
  shape, indices = tf.shape(x), tf.cast(indices, tf.int32)
  return combine(x, *(tf.scatter_nd(indices, y, shape) for y in (updates, tf.ones_like(updates))))


def _SliceThenExpand(scope: editing.Scope, node: Any, nodes: Mapping[str, Any]) -> None:
  """The converter adds an axis by a reshape, which it cannot if two sizes are unknown."""
  strides: Any = scope.Constant(node.input[3])
  if (maker := nodes.get(node.input[3].partition(':')[0])) and maker.op == 'Pack':
    strides = [scope.Constant(x) for x in maker.input[: maker.attr['N'].i]]
  if strides is None:
    return

  def Set(mask: str) -> list[int]:
    return [i for i in range(len(strides)) if node.attr[mask].i >> i & 1]

  new = Set('new_axis_mask')
  kept = [i for i in range(len(strides)) if i not in new]
  masks = {mask: sum(1 << kept.index(i) for i in Set(mask) if i in kept) for mask in _MASKS}
  axes = [i for i in range(len(strides)) if i in new or i not in Set('shrink_axis_mask')]
  ellipsis = min(Set('ellipsis_mask'), default=len(strides))
  places = [axes.index(i) for i in new if i < ellipsis]
  places += [axes.index(i) - len(axes) for i in reversed(new) if i > ellipsis]
  whole = {*Set('ellipsis_mask')}
  whole |= {i for i in Set('begin_mask') if i in Set('end_mask') and i in axes and strides[i] == 1}

  def Slice(x: tf.Tensor, *bounds: tf.Tensor) -> tf.Tensor:
    if not whole.issuperset(kept):
      x = tf.strided_slice(x, *(tf.gather(one, kept) for one in bounds), **masks)
    for axis in places:
      x = tf.expand_dims(x, axis)
    return x

  dtype, index = (tf.as_dtype(node.attr[key].type) for key in ('T', 'Index'))
  given = zip(node.input, (dtype, index, index, index), strict=False)
  scope.Become(node, scope.Build(Slice, *given), dtype)
