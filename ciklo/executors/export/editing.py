"""Replaces what a graph computes from its variables alone, also within its loops and branches."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping
import contextlib
import copy
import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.executors.base import graph_ops
from ciklo.executors.export import subgraphs
from ciklo.executors.session import sessions

# By an op that calls functions: the first of its inputs that they get, and the list of their types.
_CALLS = {
  **dict.fromkeys(['While', 'StatelessWhile'], (0, 'T')),
  **dict.fromkeys(['If', 'StatelessIf', 'Case', 'StatelessCase'], (1, 'Tin')),
  **dict.fromkeys(['PartitionedCall', 'StatefulPartitionedCall'], (0, 'Tin')),
}
_FED = 'Placeholder', 'PlaceholderWithDefault'


class Fixed(NamedTuple):
  """A tensor that no input changes.

  Attributes:
    name: what `Editor.Evaluating` knows it by.
    variables: the names of those that it comes from.
    nodes: the ops that make it, in order.
  """

  name: str
  variables: frozenset[str]
  nodes: tuple[Any, ...]


class Use(NamedTuple):
  """An input of an op that comes from variables alone, where another of its inputs does not."""

  scope: Scope
  node: Any
  place: int
  value: Fixed

  def Feed(self, tensor: str) -> None:
    """Gives the op another tensor of its scope."""
    self.node.input[self.place] = tensor


class Editor:
  """A copy of some subgraphs, to change."""

  def __init__(self, built: subgraphs.Subgraphs) -> None:
    self._built, self.graph_def = built, copy.deepcopy(built.graph_def)
    self.variables = {_Producer(tensor): name for name, tensor in built.weights.items()}
    self.fed = {_Producer(x) for _, inputs in built.signatures.values() for x in inputs.values()}
    self.constants = tf.compat.v1.GraphDef()  # The fixed ops of all scopes, side by side.
    self.functions = {x.signature.name: x for x in self.graph_def.library.function}
    self.numbers, self.OpDef = itertools.count(), tf.Graph().op_def_for_type
    self._weights = dict(built.weights)
    self.top = Scope(self, self.graph_def.node)
    self.uses = [use for scope in self.top.Walk() for use in scope.Uses()]

  @contextlib.contextmanager
  def Evaluating(self, values: Mapping[str, Any]) -> Iterator[Callable[[str], np.ndarray]]:
    """Yields a function from the name of a fixed tensor to its value, for these variables."""
    with tf.Graph().as_default() as graph:
      tf.import_graph_def(self.constants, name='')
    feed = {
      f'{node.name}:0': values[self.variables[node.name]]
      for node in self.constants.node
      if node.name in self.variables
    }
    config = sessions.CpuConfig()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with sessions.Open(graph, config) as session:
      yield lambda name: np.asarray(session.run(name, feed))

  def AddWeight(self, name: str, like: np.ndarray) -> str:
    """Returns a placeholder of the top scope for one more stored array."""
    self._weights[name] = self.top.Build(lambda: tf.compat.v1.placeholder(like.dtype, like.shape))
    return self._weights[name]

  def Finish(self) -> subgraphs.Subgraphs:
    """Returns the subgraphs without the ops and variables that nothing needs any more."""
    sides = (side for pair in self._built.signatures.values() for side in pair)
    self.top.Prune([*(x for side in sides for x in side.values()), *self._built.initializers])
    subgraphs.Tidy(self.graph_def)
    kept = {node.name for node in self.graph_def.node}
    weights = {name: x for name, x in self._weights.items() if _Producer(x) in kept}
    return dataclasses.replace(self._built, graph_def=self.graph_def, weights=weights)


class Scope:
  """The top of a graph, or a function as one op calls it."""

  def __init__(
    self, editor: Editor, nodes: Any, function: Any = None, call: _Call | None = None
  ) -> None:
    self._editor, self.nodes, self.function, self._call = editor, nodes, function, call
    self._by_name = {node.name: node for node in nodes}
    self._prefix = f'ciklo_{next(editor.numbers)}/' if function else ''
    self._copied: dict[str, Fixed] = {}
    arguments = function.signature.input_arg if function else []
    self._outside = {x.name: call and call.Outside(i) for i, x in enumerate(arguments)}
    users = collections.defaultdict[str, list[str]](list)
    for node in nodes:
      for tensor in _Data(node):
        users[_Producer(tensor)].append(node.name)
    sources = [name for name, x in self._outside.items() if not x]
    sources += [node.name for node in nodes if self._Moves(node)]
    self._moving = graph_ops.Closure(sources, users.__getitem__)
    self._calls = [_Call(editor, self, node) for node in nodes if node.op in _CALLS]

  def Walk(self) -> Iterator[Scope]:
    """Yields this scope and those within it."""
    yield self
    for scope in (scope for call in self._calls for scope in call.scopes):
      yield from scope.Walk()

  def Uses(self) -> Iterator[Use]:
    """Yields where this scope's ops take something that comes from variables alone."""
    for node in self.nodes:
      if node.name in self._moving and node.op not in _CALLS:
        for i, tensor in enumerate(_Data(node)):
          if self.IsFixed(tensor) and (value := self.ValueOf(tensor)).variables:
            yield Use(self, node, i, value)

  def IsFixed(self, tensor: str) -> bool:
    """Whether no input of the graph changes a tensor."""
    return _Producer(tensor) not in self._moving

  def ValueOf(self, tensor: str) -> Fixed:
    """Returns a fixed tensor, whose ops it copies to the editor's `constants`."""
    name, *place = tensor.split(':')
    if name in self._outside:
      scope, outer = self._outside[name]  # type: ignore[misc]
      return scope.ValueOf(outer)
    node = self._by_name[name]
    if name not in self._copied:
      inputs, own = [self.ValueOf(x) for x in _Data(node)], self._editor.constants.node.add()
      own.CopyFrom(node)
      own.name, own.input[:] = self._prefix + name, [x.name for x in inputs]
      own.attr.pop('_class', None)
      variables = [self._editor.variables[name]] if node.op == 'Placeholder' else []
      earlier = {one.name: one for x in inputs for one in x.nodes}
      self._copied[name] = Fixed(
        own.name,
        frozenset(variables).union(*(x.variables for x in inputs)),
        (*earlier.values(), own),
      )
    index = int(place[-1]) if place else 0
    if len(place) == 2:  # A function counts from the name of an output.
      index += [x.name for x in self._editor.OpDef(node.op).output_arg].index(place[0])
    return self._copied[name]._replace(name=f'{self._copied[name].name}:{index}')

  def Constant(self, tensor: str) -> np.ndarray | None:
    """Returns the value of a tensor that a constant op of this scope gives."""
    node = self._by_name.get(_Producer(tensor))
    return tf.make_ndarray(node.attr['value'].tensor) if node and node.op == 'Const' else None

  def Build(self, fn: Callable[..., tf.Tensor], *inputs: tuple[str, Any]) -> str:
    """Adds the ops of `fn` on tensors of this scope, each with its type, and returns its result."""
    prefix = f'ciklo_{next(self._editor.numbers)}/'
    with tf.Graph().as_default() as graph:
      given = [tf.compat.v1.placeholder(dtype) for _, dtype in inputs]
      result = fn(*given)
    names = {x.op: name for x, (name, _) in zip(given, inputs, strict=True)}

    def Name(x: tf.Tensor) -> str:
      output = f':{x.op.op_def.output_arg[0].name}' * bool(self.function)
      return names.get(x.op) or f'{prefix}{x.op.name}{output}:{x.value_index}'

    for op in (op for op in graph.get_operations() if op not in names):
      node = self.nodes.add()
      node.CopyFrom(op.node_def)
      node.name, node.input[:] = prefix + op.name, list(map(Name, op.inputs))
    return Name(result)

  def Become(self, node: Any, tensor: str, dtype: tf.DType) -> None:
    """Has an op with one output give another tensor of this scope in its place."""
    renamed = self._editor.OpDef(node.op).output_arg[0].name != 'output'
    node.op, node.input[:] = 'Identity', [tensor, *node.input[len(_Data(node)) :]]
    node.ClearField('attr')
    node.attr['T'].type = dtype.as_datatype_enum
    if self.function and renamed:  # A function knows an output by its name.
      own = {node.name: f'{node.name}:output:0'}
      for user in self.nodes:
        user.input[:] = [own.get(x.partition(':')[0], x) for x in user.input]
      for key, x in list(self.function.ret.items()):
        self.function.ret[key] = own.get(x.partition(':')[0], x)

  def FromTop(self, tensor: str, spec: tf.TensorSpec) -> str:
    """Returns this scope's name for a tensor of the top one."""
    if not self._call:
      return tensor
    return self.function.signature.input_arg[self._call.Pass(tensor, spec)].name

  def Prune(self, ends: list[str]) -> None:
    """Drops the ops that `ends` do not need."""
    self._Keep(ends)
    alive = {node.name for node in self.nodes}
    for call in (call for call in self._calls if call.name in alive):
      call.Prune()
    self._Keep(ends)

  def _Keep(self, ends: list[str]) -> None:
    needs = {node.name: list(map(_Producer, node.input)) for node in self.nodes}
    alive = graph_ops.Closure(map(_Producer, ends), lambda name: needs.get(name, []))
    for i, name in reversed(list(enumerate(needs))):
      if name not in alive:
        del self.nodes[i]

  def _Moves(self, node: Any) -> bool:
    editor = self._editor
    if not self.function and (node.op in _FED or node.name in editor.fed):
      return node.name not in editor.variables
    calls = node.op in editor.functions or node.op in _FED or _Functions(node)
    return bool(calls or editor.OpDef(node.op).is_stateful)


class _Call:
  """An op with its functions, all of which take the same arguments."""

  def __init__(self, editor: Editor, outer: Scope, node: Any) -> None:
    self.name, self._outer, self._node = node.name, outer, node
    (self._first, self._types), self._passed = _CALLS[node.op], dict[str, int]()
    self._functions = [self._Own(editor, x) for x in _Functions(node)]
    self._body: Any = editor.functions[node.attr['body'].func.name] if 'body' in node.attr else None
    if self._body:
      self._ReturnDirectly()
    self._fixed = [i for i in range(len(node.attr[self._types].list.type)) if self.Outside(i)]
    self.scopes = [Scope(editor, x.node_def, x, self) for x in self._functions]

  def Outside(self, index: int) -> tuple[Scope, str] | None:
    """Returns what an argument is outside, if that is fixed and no iteration changes it."""
    tensor = self._node.input[self._first + index]
    own = self._body and self._body.signature
    if own and self._body.ret[own.output_arg[index].name] != own.input_arg[index].name:
      return None
    return (self._outer, tensor) if self._outer.IsFixed(tensor) else None

  def Pass(self, tensor: str, spec: tf.TensorSpec) -> int:
    """Makes a tensor of the top scope an argument, and returns its place."""
    if tensor not in self._passed:
      types, dtype = self._node.attr[self._types].list.type, spec.dtype.as_datatype_enum
      index = self._passed[tensor] = len(types)
      types.append(dtype)
      self._node.input.insert(self._first + index, self._outer.FromTop(tensor, spec))
      for function in self._functions:
        function.signature.input_arg.add(name=f'ciklo_in_{index}', type=dtype)
      if self._body:
        self._body.signature.output_arg.add(name=f'ciklo_out_{index}', type=dtype)
        self._body.ret[f'ciklo_out_{index}'] = f'ciklo_in_{index}'
      self._SetShape(index, spec.shape)
    return self._passed[tensor]

  def Prune(self) -> None:
    """Prunes the functions. A fixed argument that none of them needs becomes a zero."""
    for scope in self.scopes:
      scope.Prune([*scope.function.ret.values(), *scope.function.control_ret.values()])
    for index in (i for i in self._fixed if not self._Needs(i)):
      if (dtype := tf.as_dtype(self._node.attr[self._types].list.type[index])).is_floating:
        self._node.input[self._first + index] = self._outer.Build(lambda x=dtype: tf.zeros([], x))
        self._SetShape(index, tf.TensorShape([]))

  def _Needs(self, index: int) -> bool:
    def Taken(nodes: Any, function: Any) -> list[str]:
      return [
        *(x for node in nodes for x in node.input),
        *(function.ret.values() if function else []),
      ]

    for function in self._functions:
      name = function.signature.input_arg[index].name
      if Taken(function.node_def, function).count(name) > (function is self._body):
        return True
    result = {f'{self.name}:{index}', f'{self.name}:output:{index}', *[self.name] * (not index)}
    return bool(self._body and result & set(Taken(self._outer.nodes, self._outer.function)))

  def _SetShape(self, index: int, shape: tf.TensorShape) -> None:
    lists = [x.attr['_input_shapes'] for x in self._functions if '_input_shapes' in x.attr]
    if self._body:
      lists.append(self._node.attr['output_shapes'])
      self._node.attr.pop('_output_shapes', None)
    for shapes in (x.list.shape for x in lists if x.list.shape):
      (shapes[index] if index < len(shapes) else shapes.add()).CopyFrom(shape.as_proto())
    for function in self._functions:
      shapes = function.arg_attr[index].attr['_output_shapes'].list.shape
      (shapes[0] if shapes else shapes.add()).CopyFrom(shape.as_proto())

  def _ReturnDirectly(self) -> None:
    """Has the body return an argument that it only copies, so that this shows."""
    body = self._body
    copies = {x.name: x.input[0] for x in body.node_def if x.op == 'Identity' and len(x.input) == 1}
    for taken, given in zip(body.signature.input_arg, body.signature.output_arg, strict=True):
      tensor = body.ret[given.name]
      while _Producer(tensor) in copies:
        tensor = copies[_Producer(tensor)]
      if tensor == taken.name:
        body.ret[given.name] = tensor

  @staticmethod
  def _Own(editor: Editor, called: Any) -> Any:
    """Returns a copy of a function for one caller, as another may give it other weights."""
    function = editor.graph_def.library.function.add()
    function.CopyFrom(editor.functions[called.name])
    called.name = function.signature.name = f'{called.name}_{next(editor.numbers)}'
    editor.functions[called.name] = function
    return function


def _Producer(tensor: str) -> str:
  return tensor.lstrip('^').partition(':')[0]


def _Data(node: Any) -> list[str]:
  return [x for x in node.input if not x.startswith('^')]


def _Functions(node: Any) -> list[Any]:
  attrs = (node.attr[key] for key in sorted(node.attr))
  return [f for x in attrs for f in (x.func, *x.list.func) if f.name]
