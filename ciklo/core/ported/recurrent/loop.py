"""Lingvo's loops over a cell function, on top of `scan.Scan`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.state import passes
from ciklo.core.state import scan
from ciklo.core.state import step_context

CellFn = Callable[[NestedMap, NestedMap, NestedMap], tuple[NestedMap, NestedMap]]
_REPEATABLE = frozenset(['Assert', 'ReadVariableOp', 'ResourceGather'])


class DevicePair(NamedTuple):
  """The names of the devices at both ends of a link."""

  send: str
  recv: str


def FlattenPadding(padding: tf.Tensor | None) -> tf.Tensor | None:
  """Maps [time, ...] to [time], which is set where all of a step is padded."""
  if padding is None:
    return None
  padding = tf.convert_to_tensor(padding)
  rank = tf.rank(padding) if padding.shape.rank is None else padding.shape.rank
  return (tf.reduce_all if padding.dtype == tf.bool else tf.reduce_min)(padding, tf.range(1, rank))


def Recurrent(
  theta: NestedMap,
  state0: NestedMap,
  inputs: NestedMap,
  cell_fn: CellFn,
  cell_grad: Callable[..., tuple] | None = None,
  cell_type: str | None = None,
  stop_fn: Callable[[tf.Tensor, NestedMap, NestedMap], Any] | None = None,
  extras: NestedMap | None = None,
  check_stateful_ops: bool = False,
  accumulator_layer: Any = None,
  allow_implicit_capture: bool = False,
  allowed_tensor_captures: Any = None,
  backward_cleanup: Callable[[], Sequence[Any]] | None = None,
  return_acc_extras: bool = False,
) -> tuple[NestedMap, ...]:
  """Runs `state, extras = cell_fn(theta, state, inputs[t])` over the first axis of `inputs`.

  The steps at either end where all of `inputs.padding` is set are not run, nor are those after a
  stop. Their rows in the result are zeros. A lone step is always run.

  Args:
    theta: what all steps share.
    state0: the first state. `cell_fn` keeps its structure and shapes.
    inputs: tensors of [time, ...].
    cell_fn: the step. It may do all that the body of `scan.Scan` may.
    cell_grad: maps (theta, state0, inputs, extras, the next state's gradient) of one step to the
      gradients of the first three and a fourth value, which is not read. By default it is derived.
    cell_type: has no effect.
    stop_fn: maps (t, theta, state) to whether to stop ahead of step t. All of it has to be true.
    extras: has no effect, as the structure is that which `cell_fn` returns.
    check_stateful_ops: whether an op with hidden state in `cell_fn` is an error.
    accumulator_layer: has no effect, as the accumulators of every layer are carried.
    allow_implicit_capture: has no effect. `cell_fn` may use any tensor, which gets its gradient.
    allowed_tensor_captures: the same.
    backward_cleanup: returns ops to run after the backward pass, ahead of the inputs' gradients.
    return_acc_extras: whether to return the extras of all steps too. They take no gradient.

  Returns:
    The states after each step, as [time, ...], and the last state.
  """
  if check_stateful_ops:
    cell_fn = _RefusingStatefulOps(cell_fn)
  if cell_grad:
    theta, cell_fn = passes.Map(tf.identity, theta), _WithGradient(cell_fn, cell_grad)
  state0, inputs = (x.Transform(tf.convert_to_tensor) for x in (state0, inputs))
  if backward_cleanup:
    inputs = _CleanedUp(inputs, backward_cleanup)
  if not (cell_grad or stop_fn) and all(x.shape[:1] == [1] for x in inputs.Flatten()):
    last, own = cell_fn(theta.DeepCopy(), state0, inputs.Transform(lambda x: x[0]))
    states, all_extras = (x.Transform(lambda y: tf.expand_dims(y, 0)) for x in (last, own))
  else:
    states, last, all_extras = _Run(theta, state0, inputs, cell_fn, stop_fn, return_acc_extras)
  if return_acc_extras:
    return states, last, all_extras.Transform(tf.stop_gradient)
  return states, last


def StackedRecurrent(
  devices: Sequence[str],
  cell_fns: Any,
  cell_grads: Any,
  cell_outs: Any,
  cell_out_grads: Any,
  thetas: Sequence[NestedMap],
  init_states: Sequence[NestedMap],
  inputs: NestedMap,
  accumulator_layers: Any = None,
  unused_acc_state: bool = False,
) -> tuple[NestedMap, Any]:
  """Is `Recurrent` for layers that each take the output of the one before, in one loop.

  Args:
    devices: one name for each layer. They place nothing.
    cell_fns: a `cell_fn` for each layer, or one for all. So are the next three.
    cell_grads: a `cell_grad`, or None.
    cell_outs: maps a layer's state to its output.
    cell_out_grads: maps the gradient of that output to that of the state, or is None.
    thetas: each layer's `theta`.
    init_states: each layer's first state.
    inputs: those of the first layer. Its `padding` says which steps all layers run.
    accumulator_layers: has no effect.
    unused_acc_state: has no effect.

  Returns:
    The last layer's outputs as [time, ...], and a list of the last states; of one layer, its state.
  """
  count = len(devices)
  given = [cell_fns, cell_grads, cell_outs, cell_out_grads, list(thetas), list(init_states)]
  lists: list[Any] = [x if isinstance(x, (list, tuple)) else [x] * count for x in given]
  if not count or any(len(x) != count for x in lists):
    raise errors.Refused(
      f'StackedRecurrent has {count} devices, and lists of the lengths {[len(x) for x in lists]}; '
      'each needs one item for each layer.'
    )
  fns, grads, outs, out_grads, thetas, init_states = lists
  # Through one op, so that a weight that no layer uses has the gradient 0 rather than None.
  leaves = passes.Leaves([thetas, inputs])
  thetas, inputs = leaves.Pack(tf.identity_n(leaves.tensors))
  if count == 1:
    states, last = Recurrent(thetas[0], init_states[0], inputs, fns[0], grads[0])
    return outs[0](states), last

  def Layers(theta: NestedMap, state0: NestedMap, x: NestedMap) -> tuple[NestedMap, NestedMap]:
    after: list[NestedMap] = []
    for i in range(count):
      if i:
        x = _Output(outs[i - 1], out_grads[i - 1], after[-1].DeepCopy())
      fn = _WithGradient(fns[i], grads[i]) if grads[i] else fns[i]
      after.append(fn(theta.layers[i], state0.layers[i], x)[0])
    return NestedMap(layers=after), NestedMap()

  first = NestedMap(layers=init_states).Transform(tf.convert_to_tensor)
  states, last, _ = _Run(NestedMap(layers=thetas), first, inputs, Layers)
  return outs[-1](states.layers[-1]), last.layers


def _Run(
  theta: NestedMap,
  state0: NestedMap,
  inputs: NestedMap,
  cell_fn: CellFn,
  stop_fn: Callable[..., Any] | None = None,
  keeps_extras: bool = False,
) -> tuple[NestedMap, NestedMap, NestedMap]:
  """Returns all states, the last one, and all extras."""
  lengths = {path: x.shape[0] for path, x in inputs.FlattenItems() if x.shape.rank}
  if not inputs.Flatten() or len(set(lengths.values()) - {None}) > 1:
    raise errors.UserError(f'the inputs of Recurrent need one length, and have {lengths}.')

  def Step(before: list[tf.Tensor], x: list[tf.Tensor]) -> tuple[Any, Any]:
    # Each call gets maps of its own, which it may change.
    state1, extras = cell_fn(theta.DeepCopy(), state0.Pack(before), inputs.Pack(x))
    if not state0.IsCompatible(state1):
      raise errors.UserError(f'cell_fn got the state {state0.Keys()} and gave {state1.Keys()}.')
    after = list(map(_Like, state1.Flatten(), before))
    return after, [after, extras if keeps_extras else NestedMap()]

  first, end = _Extent(inputs.get('padding'))

  def GoesOn(t: tf.Tensor, state: list[tf.Tensor]) -> tf.Tensor:
    if stop_fn is None:
      return t < end
    own = t if cluster_factory.UseTpu() else tf.cast(t, tf.int64)
    return (t < end) & ~tf.reduce_all(stop_fn(own, theta.DeepCopy(), state0.Pack(state)))

  part = scan.Part(first, GoesOn, state0.Flatten()) if stop_fn or 'padding' in inputs else None
  last, (states, extras) = scan.Scan(Step, state0.Flatten(), inputs.Flatten(), part=part)
  return state0.Pack(states), state0.Pack(last), extras


def _Like(new: Any, old: tf.Tensor) -> tf.Tensor:
  new = tf.convert_to_tensor(new, dtype_hint=old.dtype)
  return new if new.shape.is_subtype_of(old.shape) else tf.ensure_shape(new, old.shape)


def _Extent(padding: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the first step that holds data, and the one after the last."""
  if padding is None:
    return tf.constant(0), tf.constant(tf.int32.max)
  padded = tf.cast(FlattenPadding(tf.stop_gradient(padding)), tf.bool)
  steps, time = tf.range(tf.size(padded)), tf.size(padded)
  firsts, ends = tf.where(padded, time, steps), tf.where(padded, 0, steps + 1)
  context = step_context.Current()
  if context and context.replicas.count > 1 and context.reachable and not context.iterations:
    # The steps of the whole batch, since a sum over the replicas within one needs them all there.
    own = tf.cast([[tf.reduce_min(firsts)], [tf.reduce_max(ends)]], tf.float32)
    [found] = context.replicas.Sum(
      [own * tf.one_hot(context.replicas.index, context.replicas.count)]
    )
    firsts, ends = tf.unstack(tf.cast(found, tf.int32))
  return tf.reduce_min(firsts), tf.reduce_max(ends)


def _Floats(nest: Any) -> passes.Leaves:
  return passes.Leaves(nest, lambda x: tf.is_tensor(x) and x.dtype.is_floating)


def _Differentiated(
  fn: Callable[..., tuple[NestedMap, NestedMap]], gradient: Callable[..., Any], *args: NestedMap
) -> tuple[NestedMap, NestedMap]:
  """Returns `out, extras = fn(*args)`, where `gradient(*args, extras, d_out)` gives `d_args`."""
  out, extras = fn(*passes.Map(tf.stop_gradient, args))
  sources, results = _Floats([x.Flatten() for x in args]), _Floats(out)
  count = len(sources.tensors)

  @tf.custom_gradient
  def Attached(*tensors: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., Any]]:
    def Gradient(*grads: Any) -> list[Any]:
      incoming = passes.Dense(grads, results.tensors)
      d_out = _Floats(passes.Map(tf.zeros_like, out)).Pack(incoming)
      # Copies in the gradient's graph, by which `gradient` may differentiate.
      found = gradient(*passes.Map(tf.identity, (*args, extras)), d_out)
      own = []
      for x, d_x in zip(args, found, strict=False):
        if not x.IsCompatible(d_x):
          raise errors.UserError(f'a gradient for {x.Keys()} was given as {d_x.Keys()}.')
        pairs = zip(x.Flatten(), d_x.Flatten(), strict=True)
        own += [d for leaf, d in pairs if _Floats(leaf).tensors]
      # Those of `out` go on to whatever `fn` took from around it.
      return own + incoming

    return list(map(tf.identity, tensors[count:])), Gradient

  return results.Pack(Attached(*sources.tensors, *results.tensors)), extras


def _WithGradient(cell_fn: CellFn, cell_grad: Callable[..., Any]) -> CellFn:
  return lambda *args: _Differentiated(cell_fn, cell_grad, *args)


def _Output(cell_out: Callable[..., NestedMap], grad: Any, state: NestedMap) -> NestedMap:
  if grad is None:
    return cell_out(state)
  return _Differentiated(lambda x: (cell_out(x), NestedMap()), lambda *x: [grad(x[-1])], state)[0]


def _CleanedUp(inputs: NestedMap, cleanup: Callable[[], Sequence[Any]]) -> NestedMap:
  def Gradient(_: NestedMap, extras: NestedMap, grads: NestedMap) -> list[NestedMap]:
    with tf.control_dependencies(grads.Flatten()):
      ops = cleanup()
    with tf.control_dependencies(ops):
      return [grads.Transform(tf.identity)]

  return _Differentiated(lambda x: (x, NestedMap()), Gradient, inputs)[0]


def _RefusingStatefulOps(cell_fn: CellFn) -> CellFn:
  def Checked(*args: NestedMap) -> tuple[NestedMap, NestedMap]:
    graph = tf.compat.v1.get_default_graph()
    earlier = len(graph.get_operations())
    result = cell_fn(*args)
    added = [op for op in graph.get_operations()[earlier:] if op.type not in _REPEATABLE]
    if found := [(op.name, op.type) for op in added if op.op_def.is_stateful]:
      raise errors.UserError(
        f'check_stateful_ops is set, and cell_fn contains stateful ops: {found}.'
      )
    return result

  return Checked
