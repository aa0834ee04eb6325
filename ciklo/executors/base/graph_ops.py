"""Questions about traced graphs and their errors."""

from collections.abc import Callable, Iterable
import re
from typing import Any

import tensorflow as tf

STATEFUL_RANDOM = frozenset(
  [
    'Multinomial',
    'ParameterizedTruncatedNormal',
    'RandomGamma',
    'RandomPoissonV2',
    'RandomShuffle',
    'RandomStandardNormal',
    'RandomUniform',
    'RandomUniformInt',
    'TruncatedNormal',
  ]
)
# XLA either refuses these or silently drops them.
NOT_FOR_XLA = frozenset(
  ['Assert', 'CheckNumerics', 'EagerPyFunc', 'Print', 'PrintV2', 'PyFunc', 'PyFuncStateless']
)
SHAPED_BY_DATA = frozenset(['DynamicPartition', 'ListDiff', 'Unique', 'UniqueV2', 'Where'])


def Closure(start: Iterable[Any], neighbours: Callable[[Any], Iterable[Any]]) -> set[Any]:
  """Returns `start` and all that can be reached from it."""
  seen = set(start)
  pending = list(seen)
  while pending:
    fresh = set(neighbours(pending.pop())) - seen
    seen |= fresh
    pending += fresh
  return seen


def Downstream(tensors: Iterable[tf.Tensor]) -> set[tf.Operation]:
  """Returns the ops whose values depend on those of `tensors`."""

  def Users(op: tf.Operation) -> list[tf.Operation]:
    users = (user for x in op.outputs for user in x.consumers())
    return [user for user in users if user.type not in ('Shape', 'Size', 'OnesLike', 'ZerosLike')]

  return Closure([x.op for x in tensors], Users)


def CutsByData(function: Any) -> bool:
  """Whether a concrete function slices a tensor to a size that depends on its inputs' values."""
  cuts = [
    op
    for op in LiveOps(function)
    if op.type in ('Slice', 'StridedSlice') and not op.outputs[0].shape.is_fully_defined()
  ]
  from_data = Downstream(function.graph.inputs) if cuts else set()
  return any(op.inputs[2].op in from_data for op in cuts)


def LiveOps(function: Any) -> list[tf.Operation]:
  """Returns the ops that a call of a concrete function runs, without those of inner functions."""
  ends = [x.op for x in function.graph.outputs] + list(function.graph.control_outputs)
  live = Closure(ends, lambda op: [x.op for x in op.inputs] + op.control_inputs)
  return [op for op in function.graph.get_operations() if op in live]


def OpTypes(function: Any) -> set[str]:
  """Returns the types of a concrete function's live ops and of all ops in its inner functions."""
  inner = function.graph.as_graph_def().library.function
  return {op.type for op in LiveOps(function)} | {node.op for f in inner for node in f.node_def}


def NamesOf(function: Any, op_type: str) -> list[str]:
  """Returns the names of the ops of one type in a concrete function and its inner functions."""
  inner = (node for f in function.graph.as_graph_def().library.function for node in f.node_def)
  own = [op.name for op in LiveOps(function) if op.type == op_type]
  return own + [node.name for node in inner if node.op == op_type]


def Cause(error: tf.errors.OpError) -> str:
  """Returns the line of a TensorFlow error that says what went wrong."""
  message = error.message.rpartition('Node: ')[2].partition('\n')[2] or error.message
  message = re.sub(r'\{\{\w+ [^}]*\}\}|\[\[.*', '', message)
  return next((line.strip() for line in message.splitlines() if line.strip()), type(error).__name__)
