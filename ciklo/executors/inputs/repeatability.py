"""Tells from an input's graph whether it gives the same batches in every run."""

import collections
from collections.abc import Iterable, Iterator
import hashlib
import re
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.core.framework import dataset_options_pb2

from ciklo.core.data import omissions

# Stateful ops whose effect is the same at each call, and those whose state moves by a fixed rule.
_STEADY = re.compile(
  r'Assert|PrintV2|If|While|Case|StatefulPartitionedCall|TensorArray\w*|ReadFile|MatchingFiles'
  r'|DeepCopy|Empty|Inplace(Add|Sub|Update)'
  r'|Print|CheckNumerics\w*|RestoreV2'
  r'|HashTable\w*|InitializeTable\w*|LookupTable(Find|Size|Import|Export)\w*'
  r'|VarHandleOp|VariableV2|VarIsInitializedOp|ReadVariableOp|ResourceGather\w*|DisableCopyOnRead'
)
_MOVING = re.compile(
  r'(?!DataService|RegisterDataset|Sql)\w*(Dataset|Iterator|SeedGenerator)\w*|Dummy\w+'
  r'|Assign\w*|ResourceScatter\w+|(Resource)?CountUpTo|Rng\w+|Stateful\w+'
)
_PARALLEL = re.compile(r'\w*(Parallel(Map|Interleave|Filter)|MapAndBatch)Dataset\w*')
RACES = 'draws random numbers or changes state in parallel calls (num_parallel_calls)'


class Survey(NamedTuple):
  """What a graph's ops show.

  Attributes:
    has_state: whether a batch may depend on how many went before it.
    has_iterator: whether it reads a `tf.data` pipeline.
    constants: a digest of what Python computed while it built the graph.
    obstacle: what may make the batches differ between two runs, or '' if nothing does.
  """

  has_state: bool
  has_iterator: bool
  constants: bytes
  obstacle: str


def Of(graph: tf.Graph) -> Survey:
  """Looks at a graph and the functions that it calls, but not at Ciklo's own calls of Python."""
  ops, digest = _Ops(graph), hashlib.sha256()
  for node in ops.nodes:
    if node.op == 'Const':
      digest.update(node.attr['value'].SerializeToString())
  has_iterator = any('Iterator' in node.op for node in ops.nodes)
  return Survey(any(map(ops.Moves, ops.nodes)), has_iterator, digest.digest(), ops.Obstacle())


class _Ops:
  def __init__(self, graph: tf.Graph) -> None:
    self._graph, definition = graph, graph.as_graph_def()
    self._functions = {f.signature.name: f.node_def for f in definition.library.function}
    self._top = definition.node
    self.nodes = list(self._Under(self._top, set()))

  def Obstacle(self) -> str:
    for node in self.nodes:
      if _CallsPython(node):
        return 'calls Python, whose state is unknown'
      if _IsRandom(node) and not (node.attr['seed'].i or node.attr['seed2'].i):
        return f'has no seed for the op {node.op}'
      if _IsUnordered(node):
        return 'lets tf.data hand examples on in any order (deterministic=False)'
      if _PARALLEL.fullmatch(node.op):
        inner = self._Under([node], set())
        if any(self.Moves(x) and 'Dataset' not in x.op for x in inner):
          return RACES
      if self.Moves(node) and not (_IsRandom(node) or _MOVING.fullmatch(node.op)):
        return f'uses the op {node.op}, whose state is unknown'
    readers = collections.Counter(x.input[0] for x in self._top if x.op == 'IteratorGetNext')
    return 'calls get_next twice on one iterator' * (max(readers.values(), default=0) > 1)

  def Moves(self, node: Any) -> bool:
    if node.op in self._functions or _STEADY.fullmatch(node.op):
      return False
    return bool(self._graph.op_def_for_type(node.op).is_stateful) or _CallsPython(node)

  def _Under(self, nodes: Iterable[Any], seen: set[str]) -> Iterator[Any]:
    for node in nodes:
      if omissions.REPEATABLE not in node.name:
        yield node
        values = [node.attr[key] for key in sorted(node.attr)]
        for name in [node.op, *(f.name for x in values for f in (x.func, *x.list.func))]:
          if name in self._functions and name not in seen:
            seen.add(name)
            yield from self._Under(self._functions[name], seen)


def _CallsPython(node: Any) -> bool:
  """With `stateful=False`, the user vouches for a function."""
  return 'PyFunc' in node.op and node.op != 'PyFuncStateless'


def _IsRandom(node: Any) -> bool:
  return 'seed2' in node.attr


def _IsUnordered(node: Any) -> bool:
  if node.op == 'OptionsDataset':
    options = dataset_options_pb2.Options.FromString(node.attr['serialized_options'].s)
    return options.HasField('deterministic') and not options.deterministic
  return ('deterministic' in node.attr and node.attr['deterministic'].s == b'false') or (
    'sloppy' in node.attr and node.attr['sloppy'].b
  )
