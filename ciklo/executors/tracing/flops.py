"""Counts the floating-point operations of a traced step's products and convolutions.

It reads the graph that the compiler is given. XLA's own count takes the body of a loop once, and a
session gives it only for a second compilation.
"""

from collections.abc import Collection
import math
import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import marks

_MATMULS = frozenset(['MatMul', 'BatchMatMul', 'BatchMatMulV2', 'BatchMatMulV3'])
_CONVOLUTION = re.compile(r'(Conv[23]D|DepthwiseConv2dNative)(?:Backprop(Input|Filter)(?:V2)?)?')
# The products in attention's plain form, and the place of the query among the operands.
_ATTENTION = {marks.ATTENTION.encode(): (2, 0), marks.ATTENTION_GRADIENT.encode(): (4, 3)}
_CALLS = frozenset(['PartitionedCall', 'StatefulPartitionedCall'])
_CHOICES = frozenset(['If', 'StatelessIf', 'Case', 'StatelessCase'])
_LOOPS = frozenset(['While', 'StatelessWhile'])
# All that the condition of a loop has that runs to its `maximum_iterations`.
_OF_COUNTING = frozenset(['Const', 'Identity', 'Less', 'LogicalAnd', 'NoOp', 'Placeholder'])


def Count(function: Any) -> float | None:
  """Returns those of a call of a concrete function, or None if they depend on the data.

  A multiplication and an addition are two. What no output needs is left out, as the compiler drops
  it. Of a choice the cheapest branch counts, so the optimizer's update does not.
  """
  total, _ = _Walk().Graph(function.graph, range(len(function.graph.outputs)))
  return None if math.isnan(total) else total


class _Walk:
  """Goes back from some outputs. It finds the work for them, or NaN, and the inputs they need."""

  def __init__(self) -> None:
    self._copies: dict[tf.Operation, Any] = {}
    self._originals: dict[Any, Any] = {}

  def Graph(self, graph: Any, wanted: Collection[int]) -> tuple[float, set[int]]:
    total, needed = 0.0, {graph.outputs[i].name for i in wanted}
    for op in reversed(graph.get_operations()):
      if outputs := {i for i, y in enumerate(op.outputs) if y.name in needed}:
        work, used = self._Op(op, outputs)
        total += work
        needed.update(x.name for i, x in enumerate(op.inputs) if i in used)
    return total, {i for i, x in enumerate(graph.inputs) if x.name in needed}

  def _Op(self, op: tf.Operation, wanted: set[int]) -> tuple[float, Collection[int]]:
    def Inner(attribute: Any) -> Any:
      # No public name leads to a function's graph, and a copy has only its definition.
      return self._originals.get(op.graph, op.graph)._get_function(attribute.name).graph

    if op.type in _CALLS:
      work, used = self.Graph(callee := Inner(op.get_attr('f')), wanted)
      if math.isnan(work) and op not in self._copies:
        self._copies[op] = _WithConstants(callee, op)
        self._originals[self._copies[op]] = callee
      return self.Graph(self._copies[op], wanted)[0] if math.isnan(work) else work, used
    if op.type in _CHOICES:
      two = op.type.endswith('If')
      named = map(op.get_attr, ['then_branch', 'else_branch']) if two else op.get_attr('branches')
      works, needs = zip(*(self.Graph(Inner(x), wanted) for x in named), strict=True)
      least = min((x for x in works if not math.isnan(x)), default=math.nan)
      return least, {0, *(i + 1 for some in needs for i in some)}
    if op.type in _LOOPS:
      condition, body = Inner(op.get_attr('cond')), Inner(op.get_attr('body'))
      carried = wanted | self.Graph(condition, [0])[1]
      while not (found := self.Graph(body, carried))[1] <= carried:
        carried |= found[1]
      return found[0] and found[0] * _Trips(op, condition), carried
    return 2 * _Multiplications(op), range(len(op.inputs))


def _WithConstants(graph: Any, call: tf.Operation) -> Any:
  """Returns a copy whose shapes follow from a call's constants, as `tf.vectorized_map` needs."""

  def Import() -> list[tf.Tensor]:
    known = {}
    for x, given in zip(graph.inputs, call.inputs, strict=True):
      if x.dtype == tf.int32 and x.shape.num_elements() == 1:
        while given.op.type in ('Reshape', 'StridedSlice') and _Size(given.op.inputs[0]) == 1:
          given = given.op.inputs[0]
        if (value := tf.get_static_value(given)) is not None:
          known[x.name] = tf.constant(value, shape=x.shape)
    return tf.import_graph_def(graph.as_graph_def(), known, [y.name for y in graph.outputs])

  return tf.compat.v1.wrap_function(Import, []).graph


def _Trips(loop: tf.Operation, condition: Any) -> float:
  most = tf.get_static_value(loop.inputs[1])  # A gradient's loop has that of the forward one.
  counts = all(op.type in _OF_COUNTING for op in condition.get_operations())
  return float(most) if counts and most is not None and most >= 0 else math.nan


def _Multiplications(op: tf.Operation) -> float:
  if op.type in _MATMULS:
    transposed = op.get_attr('transpose_a' if op.type == 'MatMul' else 'adj_x')
    return _Size(op.outputs[0]) * _Size(op.inputs[0], -2 if transposed else -1)
  if op.type == 'Einsum' and len(op.inputs) == 2:
    left, right, result = re.split(',|->', op.get_attr('equation').decode())
    before, _, after = left.partition('...')
    axes = {x: i for i, x in [*enumerate(before), *enumerate(after, -len(after))]}
    summed = (_Size(op.inputs[0], i) for x, i in axes.items() if x in right and x not in result)
    return _Size(op.outputs[0]) * math.prod(summed)
  if op.type == 'XlaCustomCallV2' and op.get_attr('call_target_name') in _ATTENTION:
    products, query = _ATTENTION[op.get_attr('call_target_name')]
    return products * _Size(op.inputs[query]) * _Size(op.inputs[query + 1], 1)
  if match := _CONVOLUTION.fullmatch(op.type):
    kernel = op.outputs[0] if match[2] == 'Filter' else op.inputs[1]
    image = op.inputs[2] if match[2] else op.outputs[0]
    channels = _Size(kernel, -1) * (_Size(kernel, -2) if 'Depthwise' in op.type else 1)
    return _Size(image) * _Size(kernel) / channels
  return 0


def _Size(x: tf.Tensor, axis: int | None = None) -> float:
  size = x.shape.num_elements() if axis is None or x.shape.rank is None else x.shape[axis]
  return math.nan if size is None else size
