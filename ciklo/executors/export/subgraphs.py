"""Builds a task's `Inference` as a graph whose weights are placeholders."""

from collections.abc import Mapping, Sequence
import dataclasses
from typing import Any

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.layers import pruned
from ciklo.core.layers import stacks
from ciklo.core.model import base_layer
from ciklo.core.state import as_eager
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.task import base_model
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.text import notices

# A subgraph's notices are left to a second signature with this suffix, so that the clients of the
# first get the outputs that they expect.
WITH_NOTICES = '_with_notices'
NOTICES = {f'{notices.KEY}.{name}': name for name in notices.NAMES}
_KEYS = tf.compat.v1.GraphKeys
_PYTHON_OPS = frozenset(['EagerPyFunc', 'PyFunc', 'PyFuncStateless'])


@dataclasses.dataclass
class Subgraphs:
  """What the subgraphs need of the graph, with the names of its tensors.

  Attributes:
    graph_def: the ops.
    signatures: by subgraph, its outputs and its inputs.
    model: all the task's variables, by name.
    weights: by a variable's name, the placeholder for its value, if that is used.
    initializers: the ops that fill tables.
    assets: the paths of the files that those read.
    generator: the input generator, if the task has used it, as for its vocabulary.
  """

  graph_def: Any
  signatures: dict[str, tuple[dict[str, str], dict[str, str]]]
  model: dict[str, tf.Variable]
  weights: dict[str, str]
  initializers: list[str]
  assets: list[str]
  generator: Any = None


def Check(experiment: experiment_lib.Experiment) -> None:
  """Raises UserError unless the task defines `Inference`."""
  if not base_layer.Overrides(experiment.task.cls, base_model.BaseTask, 'Inference'):
    raise errors.UserError(
      f'{experiment.key} cannot be exported: {experiment.task.cls.__name__} has no Inference(). It '
      "has to return {'default': (outputs, placeholders)}, both as dicts."
    )


def Build(
  experiment: experiment_lib.Experiment,
  logdir: str,
  fprop_dtype: Any = None,
  unstack: bool = False,
  only: Sequence[str] = (),
) -> Subgraphs:
  """Returns the subgraphs. `logdir` has the vocabulary.

  With `unstack`, each block of a stack has variables and ops of its own. `only` leaves out the
  other subgraphs with their weights; unless it has the default, its first becomes that too.
  """
  graph = tf.Graph()
  store, cluster = variables.Store(graph, ''), cluster_factory.Cluster(True, logdir=logdir)
  p = experiment.Task(experiment.schedule.train_program.dataset_name).Set(is_inference=True)
  p.fprop_dtype = fprop_dtype or p.fprop_dtype
  for layer in base_layer.RecursiveFindLayerParams(p) if unstack else ():
    if all(field in layer for field in stacks.FIELDS):
      layer.Set(stacked=False, micro_batches=None)
  with graph.as_default(), store.Scope(), cluster, as_eager.Scope():
    variables.GlobalStep()
    task = p.Instantiate()
    pruned.Detach(task)  # `weights.Open` gives them their zeros, so no mask is stored.
    model = dict(store.by_name)
    given = {
      name: tf.compat.v1.placeholder(v.dtype, v.shape, f'ciklo/{name}') for name, v in model.items()
    }
    with step_context.StepContext({model[k].ref(): x for k, x in given.items()}).Scope() as context:
      with task.StepScope():
        returned = task.Inference()
    if not (isinstance(returned, Mapping) and returned and all(map(_IsPair, returned.values()))):
      raise errors.UserError(
        f"{type(task).__name__}.Inference() has to return {{'default': (outputs, placeholders)}}, "
        'both as dicts.'
      )
    returned = _Only(returned, only) if only else returned
    failures = context.Recorded(step_context.Effect.FAILURE)
    signatures = {name: _Signature(name, x[0], x[1], failures) for name, x in returned.items()}
  for name, (outputs, inputs) in list(signatures.items()):
    if outputs.keys() & NOTICES:
      signatures[name] = {k: x for k, x in outputs.items() if k not in NOTICES}, inputs
      signatures[name + WITH_NOTICES] = outputs, inputs
  tensors = [x for pair in signatures.values() for side in pair for x in side.values()]
  initializers = [op.name for op in graph.get_collection(_KEYS.TABLE_INITIALIZERS)]
  ends = [name.partition(':')[0] for name in tensors] + initializers
  graph_def = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), ends)
  Tidy(graph_def)
  _CheckOps(graph_def)
  kept = {f'{node.name}:0' for node in graph_def.node}
  weights = {name: x.name for name, x in given.items() if x.name in kept}
  assets = [x.name for x in graph.get_collection(_KEYS.ASSET_FILEPATHS) if x.name in kept]
  return Subgraphs(
    graph_def, signatures, model, weights, initializers, assets, vars(task).get('input_generator')
  )


def _Only(returned: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
  names = ['default' if name == 'serving_default' else name for name in names]
  for name in (name for name in names if name not in returned):
    raise errors.UserError(f"the task has no subgraph '{name}'; it has {', '.join(returned)}.")
  return {'default': returned[names[0]]} | {name: returned[name] for name in names}


def _IsPair(value: Any) -> bool:
  is_pair = isinstance(value, (list, tuple)) and len(value) == 2
  return is_pair and all(isinstance(side, Mapping) for side in value) and bool(value[0])


def _Signature(
  name: str, outputs: Any, inputs: Any, failures: Mapping[str, tf.Tensor]
) -> tuple[dict[str, str], dict[str, str]]:
  outputs, inputs = (dict(NestedMap(side).FlattenItems()) for side in (outputs, inputs))
  outputs = {key: tf.convert_to_tensor(x) for key, x in outputs.items() if x is not None}
  fed = {x.op for x in inputs.values()}
  if unfed := _Unfed(list(outputs.values()), fed):
    raise errors.UserError(f"the subgraph '{name}' needs {unfed}, which is not among its inputs.")
  checks = [
    tf.debugging.Assert(tf.equal(count, 0), [message])
    for message, count in failures.items()
    if not _Unfed([count], fed)
  ]
  with tf.control_dependencies(checks):
    outputs = {
      key: tf.identity(tf.cast(x, tf.float32) if x.dtype in (tf.bfloat16, tf.float16) else x)
      for key, x in outputs.items()
    }
  return {k: x.name for k, x in outputs.items()}, {k: x.name for k, x in inputs.items()}


def _Unfed(tensors: list[tf.Tensor], fed: set[tf.Operation]) -> str | None:
  """Returns the name of a placeholder or an iterator that the tensors need."""
  seen, waiting = set(fed), [x.op for x in tensors]
  while waiting:
    if (op := waiting.pop()) not in seen:
      seen.add(op)
      if op.type in ('Placeholder', 'IteratorGetNext') and not op.name.startswith('ciklo/'):
        return op.name
      waiting += [*(x.op for x in op.inputs), *op.control_inputs]
  return None


def Tidy(graph_def: Any) -> None:
  """Drops the functions that nothing calls, and the names of gradients, which loading warns of."""
  functions = {x.signature.name: x for x in graph_def.library.function}
  used, waiting = set[str](), list(graph_def.node)
  while waiting:
    node = waiting.pop()
    node.attr.pop('_gradient_op_type', None)
    called = (f.name for x in node.attr.values() for f in (x.func, *x.list.func))
    for name in ({node.op, *called} & functions.keys()) - used:
      used.add(name)
      waiting += functions[name].node_def
  for i, name in reversed(list(enumerate(functions))):
    if name not in used:
      del graph_def.library.function[i]
  graph_def.library.ClearField('gradient')


def _CheckOps(graph_def: Any) -> None:
  for node in graph_def.node:
    if node.op == 'VarHandleOp':
      raise errors.UserError(
        f'Inference() uses the variable {node.name} directly. Read it from `theta`.'
      )
  inner = (node for function in graph_def.library.function for node in function.node_def)
  for node in (*graph_def.node, *inner):
    if node.op in _PYTHON_OPS:
      raise errors.UserError(f'Inference() calls Python in {node.name}, which an export cannot do.')
