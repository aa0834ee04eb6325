"""Traces a function with its gradient, and cuts that graph into a forward and a backward pass."""

from collections.abc import Callable, Collection, Sequence
import enum
from typing import Any

import tensorflow as tf

Tensors = list[tf.Tensor]
_PRODUCTS = frozenset(['BatchMatMulV2', 'BatchMatMulV3', 'Conv2D', 'Einsum', 'MatMul'])
_OF_SHAPES = frozenset(['OnesLike', 'Rank', 'Shape', 'ShapeN', 'Size', 'ZerosLike'])
# To keep the result of one of these would be to keep its input twice.
_FREE = frozenset(
  ['EnsureShape', 'ExpandDims', 'Identity', 'IdentityN', 'Reshape', 'Squeeze', 'XlaCustomCallV2']
)


class Remat(enum.Enum):
  """What the backward pass computes again, so that the forward pass need not keep it."""

  NONE = 'none'
  BLOCKS = 'blocks'  # All, from the inputs.
  KEEP_PRODUCTS = 'keep_products'  # All but the products of an activation and a weight.


class Passes:
  """The passes of `fn(inputs) -> outputs`. It is traced once, so both draw the same numbers.

  What does not follow from an activation, such as a weight in another type, is never kept.

  Attributes:
    captured: the floating-point tensors that `fn` takes from around it.
    outputs: the specs of its outputs.
    differentiated: the places, in the inputs followed by `captured`, that get a gradient.
  """

  def __init__(
    self,
    fn: Callable[[Tensors], Tensors],
    inputs: Sequence[tf.TensorSpec],
    activations: Collection[int],
    remat: Remat | None,
  ) -> None:
    """`activations` are places among `inputs`. With no `remat` there is no backward pass."""
    found: list[Tensors] = []

    def Trace(*xs: tf.Tensor) -> None:
      found.extend([list(xs), list(map(tf.identity, fn(list(xs))))])

    traced = tf.compat.v1.wrap_function(Trace, inputs, name='block')
    (xs, ys), graph = found, traced.graph
    forward = graph.get_operations()
    floating = [pair for pair in graph.captures if pair[1].dtype.is_floating]
    self.captured = [outer for outer, _ in floating]
    self.outputs = [tf.TensorSpec(y.shape, y.dtype) for y in ys]
    self.differentiated: list[int] = []
    kept: Tensors = []
    if remat:
      sources = xs + [inner for _, inner in floating]
      with graph.as_default():
        incoming, grads = _Gradients(ys, sources)
      self.differentiated = list(grads)
      keepable = _Keepable(forward, [xs[i] for i in activations], remat)
      kept = _Reached(list(grads.values()), keepable)
      self._given = [i for i in range(len(xs)) if i not in activations]
      feeds = [xs[i] for i in self._given] + kept + incoming
      self._backward = traced.prune(feeds, list(grads.values()), name='backward')
    # An assertion has no output that would hold on to it.
    effects = [op for op in forward if op.op_def.is_stateful]
    self._forward = traced.prune(xs, [ys, kept, effects], name='forward')

  def Forward(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
    """Returns the outputs, and what to keep."""
    outputs, kept, _ = self._forward(*inputs)
    return outputs, kept

  def Backward(self, inputs: Sequence[Any], kept: Tensors, incoming: Tensors) -> Tensors:
    """Returns the gradients of `differentiated`, from those of the floating-point outputs.

    The activations among `inputs` are not read, as `kept` has those that are needed.
    """
    return self._backward(*(inputs[i] for i in self._given), *kept, *incoming)


class Leaves:
  """The tensors of a nest, which may hold other things too."""

  def __init__(self, nest: Any, takes: Callable[[Any], bool] = tf.is_tensor) -> None:
    self._nest, self._takes = nest, takes
    self.tensors = [tf.convert_to_tensor(x) for x in tf.nest.flatten(nest) if takes(x)]

  def Pack(self, tensors: Any) -> Any:
    """Returns the nest with other tensors, of which it takes as many as it needs."""
    rest = iter(tensors)
    return tf.nest.map_structure(lambda x: next(rest) if self._takes(x) else x, self._nest)


def Map(fn: Callable[[tf.Tensor], Any], nest: Any) -> Any:
  """Returns a nest with `fn` of each of its tensors."""
  leaves = Leaves(nest)
  return leaves.Pack(map(fn, leaves.tensors))


def Dense(grads: Sequence[Any], outputs: Sequence[tf.Tensor]) -> Tensors:
  """Returns the gradients of those of `outputs` that are floating-point, as tensors."""
  return [
    tf.zeros_like(y) if grad is None else tf.ensure_shape(_Whole(grad), y.shape)
    for grad, y in zip(grads, outputs, strict=True)
    if y.dtype.is_floating
  ]


def _Whole(grad: Any) -> tf.Tensor:
  if isinstance(grad, tf.IndexedSlices):  # Converting a large one would print a warning.
    return tf.math.unsorted_segment_sum(grad.values, grad.indices, grad.dense_shape[0])
  return grad


def _Gradients(ys: Tensors, sources: Tensors) -> tuple[Tensors, dict[int, tf.Tensor]]:
  """Returns placeholders for the gradients of `ys`, and those of `sources` by their places."""
  ys = [y for y in ys if y.dtype.is_floating]
  incoming = [tf.compat.v1.placeholder(y.dtype, y.shape) for y in ys]
  places = [i for i, x in enumerate(sources) if x.dtype.is_floating]
  pairwise = tf.AggregationMethod.EXPERIMENTAL_TREE  # As the learner's, for a fixed order.
  grads = tf.compat.v1.gradients(
    ys, [sources[i] for i in places], incoming, aggregation_method=pairwise
  )
  return incoming, {
    i: Dense([grad], [sources[i]])[0]
    for i, grad in zip(places, grads, strict=True)
    if grad is not None
  }


def _Keepable(forward: Sequence[tf.Operation], activations: Tensors, remat: Remat) -> set[str]:
  """Returns the names of the tensors that the backward pass may take from the forward one."""
  keepable = {x.name for x in activations}
  active = set(keepable)
  for op in forward:
    follows = [x.name in active for x in op.inputs]
    if not any(follows) or op.type in _OF_SHAPES:
      continue
    active.update(y.name for y in op.outputs)
    by_weight = remat is Remat.KEEP_PRODUCTS and op.type in _PRODUCTS and not all(follows)
    # An inner loop leaves lists for its gradient, which cannot be stacked. It runs again.
    plain = all(y.shape.is_fully_defined() and y.dtype != tf.variant for y in op.outputs)
    if plain and (by_weight or (remat is Remat.NONE and op.type not in _FREE)):
      keepable.update(y.name for y in op.outputs)
  return keepable


def _Reached(ends: Tensors, stops: set[str]) -> Tensors:
  """Returns those tensors named in `stops` that `ends` reach without passing another."""
  pending, seen, found = list(ends), set(), {}
  while pending:
    x = pending.pop()
    if x.name in stops:
      found[x.name] = x
    elif x.op not in seen:
      seen.add(x.op)
      pending += [*x.op.inputs, *(y for op in _Awaited(x.op) for y in op.inputs)]
  return [found[name] for name in sorted(found)]


def _Awaited(op: tf.Operation) -> list[tf.Operation]:
  return [one for direct in op.control_inputs for one in (direct, *_Awaited(direct))]
