"""Cuts subgraphs into the model, which has only numbers, and what a host does around it."""

from collections.abc import Callable, Iterable, Mapping
import copy
import dataclasses
from typing import NamedTuple

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.tensors import border
from ciklo.executors.base import graph_ops
from ciklo.executors.export import subgraphs

# The host's signatures for a subgraph. The first maps its inputs to the model's. The second takes
# them again, and the model's outputs under `FromModel` of their names, and gives its outputs.
BEFORE, AFTER = '_before', '_after'
FROM_MODEL = 'model_'

Tensors = dict[str, tf.Tensor]


def FromModel(output: str) -> str:
  """Returns the name under which the host takes an output of the model."""
  return FROM_MODEL + output.replace('.', '_')


class _Cut(NamedTuple):
  """One subgraph's.

  Attributes:
    inputs: the model's.
    outputs: the model's.
    handed: the names of those outputs that the host cannot make itself.
    checks: the assertions that need no weight.
  """

  inputs: Tensors
  outputs: Tensors
  handed: list[str]
  checks: list[tf.Operation]


def Split(built: subgraphs.Subgraphs) -> tuple[subgraphs.Subgraphs, subgraphs.Subgraphs]:
  """Returns the model, without its checks, and the host's part, which has no weights."""
  with tf.Graph().as_default() as graph:
    tf.import_graph_def(built.graph_def, name='')
    weights = [graph.get_tensor_by_name(x).op for x in built.weights.values()]
    weighty = graph_ops.Closure(weights, _Users)
    # A check belongs to the weights also by what it waits for.
    waiting = graph_ops.Closure(weights, _Followers(graph))
    model, host, entrances, exits = {}, {}, list[tf.Tensor](), list[tf.Tensor]()
    for name, sides in built.signatures.items():
      outputs, inputs = ({k: graph.get_tensor_by_name(x) for k, x in s.items()} for s in sides)
      cut = _CutOne(name, outputs, inputs, weighty, waiting)
      fed = {x.op for x in inputs.values()}
      entrances += [x for x in cut.inputs.values() if x.op not in fed]
      exits += [cut.outputs[key] for key in cut.handed]
      model[name] = {k: tf.identity(x) for k, x in cut.outputs.items()}, cut.inputs
      host[name + AFTER] = outputs, inputs | {FromModel(k): cut.outputs[k] for k in cut.handed}
      with tf.control_dependencies(cut.checks):
        checked = {k: tf.identity(x) for k, x in cut.inputs.items()}
      host |= {name + BEFORE: (checked, inputs)} if checked else {}
  of_weights = {op.name for op in waiting}
  return (
    _Part(dataclasses.replace(built, initializers=[]), graph, model, entrances, lambda name: False),
    _Part(built, graph, host, exits, lambda name: name not in of_weights),
  )


def _CutOne(
  name: str,
  outputs: Tensors,
  inputs: Tensors,
  weighty: set[tf.Operation],
  waiting: set[tf.Operation],
) -> _Cut:
  fed = {x.op for x in inputs.values()}
  ends = [x.op for x in outputs.values()]
  own = graph_ops.Closure(ends, lambda op: [] if op in fed else _Sources(op))
  strings = [op for op in own if _IsTheHosts(op)]
  marks = {op for op in own if border.NameOf(op)}

  def Within(allowed: set[tf.Operation]) -> Callable[[tf.Operation], list[tf.Operation]]:
    return lambda op: [user for user in _Users(op) if user in allowed and user not in fed]

  early = graph_ops.Closure(set(strings) - weighty, Within(own - weighty - marks))
  late = weighty & {*strings, *ends, *(user for op in marks & weighty for user in _Users(op))}
  late = graph_ops.Closure(late & own, Within(own))
  of_inputs = graph_ops.Closure(fed, _Users)
  # An output is a copy of its value, which waits for the checks.
  results = {k: x.op.inputs[0] for k, x in outputs.items() if x.op.inputs[0].op not in late | early}
  for op in _InOrder(late):
    for x in (x for x in op.inputs if x.op in weighty and x.op not in late):
      if x.op not in of_inputs:
        raise errors.UserError(
          f"LiteRT cannot run the subgraph '{name}': {op.name} ({op.type}) uses weights after "
          'an op on strings. Keep strings to the start and the end of Inference(), or export a '
          'SavedModel.'
        )
      _Add(results, border.NameOf(x.op) or 'output', x)
  if not results:
    raise errors.UserError(f"the subgraph '{name}' computes no numbers, which is all LiteRT does.")
  stops = fed | early | (marks - weighty)
  inner = graph_ops.Closure(
    [x.op for x in results.values()], lambda op: [] if op in stops else _Sources(op)
  )
  given = {k: x for k, x in inputs.items() if x.op in inner}
  for x in [*(x for op in _InOrder(inner - stops) for x in op.inputs), *results.values()]:
    if x.op in stops:
      _Add(given, border.NameOf(x.op) or 'input', x)
  checks = _InOrder({check for op in own for check in op.control_inputs} - waiting)
  return _Cut(given, results, [k for k, x in results.items() if x.op in weighty], checks)


def _Part(
  built: subgraphs.Subgraphs,
  graph: tf.Graph,
  signatures: Mapping[str, tuple[Tensors, Tensors]],
  cut: Iterable[tf.Tensor],
  keeps_check: Callable[[str], bool],
) -> subgraphs.Subgraphs:
  """Returns what some signatures need of a graph, once placeholders stand for the tensors `cut`."""
  graph_def, new = copy.deepcopy(graph.as_graph_def()), dict[str, str]()
  for x in (x for x in cut if x.name not in new):
    node = graph_def.node.add(name=f'ciklo_given_{len(new)}', op='Placeholder')
    node.attr['dtype'].type = x.dtype.as_datatype_enum
    node.attr['shape'].shape.CopyFrom(x.shape.as_proto())
    new[x.name] = f'{node.name}:0'
  for node in graph_def.node:
    kept = (x for x in node.input if not x.startswith('^') or keeps_check(x[1:]))
    node.input[:] = [new.get(x if ':' in x else f'{x}:0', x) for x in kept]
  named = {
    name: tuple({k: new.get(x.name, x.name) for k, x in side.items()} for side in pair)
    for name, pair in signatures.items()
  }
  ends = [x.partition(':')[0] for pair in named.values() for side in pair for x in side.values()]
  graph_def = tf.compat.v1.graph_util.extract_sub_graph(graph_def, ends + built.initializers)
  subgraphs.Tidy(graph_def)
  left = {f'{node.name}:0' for node in graph_def.node}
  return dataclasses.replace(
    built,
    graph_def=graph_def,
    signatures=named,  # type: ignore[arg-type]
    weights={name: x for name, x in built.weights.items() if x in left},
    assets=[x for x in built.assets if x in left],
  )


def _IsTheHosts(op: tf.Operation) -> bool:
  strings = any(x.dtype in (tf.string, tf.resource) for x in (*op.inputs, *op.outputs))
  return strings or op.type.startswith('Ragged')


def _Add(tensors: Tensors, name: str, x: tf.Tensor) -> None:
  if not any(x is other for other in tensors.values()):
    names = (name, *(f'{name}_{i + 2}' for i in range(len(tensors))))
    tensors[next(one for one in names if one not in tensors)] = x


def _InOrder(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
  return sorted(ops, key=lambda op: op.name)


def _Sources(op: tf.Operation) -> list[tf.Operation]:
  return [x.op for x in op.inputs]


def _Users(op: tf.Operation) -> list[tf.Operation]:
  return [user for x in op.outputs for user in x.consumers()]


def _Followers(graph: tf.Graph) -> Callable[[tf.Operation], list[tf.Operation]]:
  later: dict[tf.Operation, list[tf.Operation]] = {}
  for op in graph.get_operations():
    for earlier in op.control_inputs:
      later.setdefault(earlier, []).append(op)
  return lambda op: _Users(op) + later.get(op, [])
