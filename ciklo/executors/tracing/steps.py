"""Traces a task's step once, as a pure function that every replica and loop form calls."""

import collections
from collections.abc import Callable, Mapping, Sequence
import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import host_field
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.executors.base import graph_ops
from ciklo.executors.tracing import batches

Effect = step_context.Effect
# Maps a batch to the metrics, as (value, weight) pairs, and to a nest of outputs for the host.
Body = Callable[[NestedMap], tuple[Mapping[str, tuple[Any, Any]], Any]]


class StepResult(NamedTuple):
  """What one call gives. Only `outputs` and per-replica state differ between the replicas."""

  writes: list[tf.Tensor]  # The next values of `Step.writes`.
  sums: (
    tf.Tensor
  )  # [value * weight, weight] for each of `metrics` and `scalars`; then 1 if rejected.
  failures: tf.Tensor  # For each of `checks`, how often it failed.
  outputs: list[tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Step:
  """A traced step.

  Attributes:
    name: names it in messages.
    function: the traced function, for questions about its ops; `Run` calls it.
    reads: the variables that it takes.
    writes: the variables that it changes.
    feed: what it takes from the feed: the batch's numeric fields, then its share, if `scored`.
    trains: whether it keeps all its changes, and not only those of per-replica state.
    scored: whether its metrics are over a set whose last batch may be filled up.
    metrics: names of the task's metrics.
    scalars: names of the scalar summaries.
    checks: messages of the checks.
    outputs: the nest of outputs, with a `tf.TensorSpec` for each that the device makes.
    renderers: the summaries that the host renders.
    counts_filler: whether some metric ignores example weights.
    late: stand-ins for the values of the last of `reads`, which were made during the trace, as a
      counter is. The function has captured them, and takes the others as arguments.
    task: the layer whose ops it runs, if `NameOpsByLayer` has named them.
  """

  name: str
  reads: list[tf.Variable]
  feed: list[tf.TensorSpec]
  trains: bool
  scored: bool
  function: Any = None
  writes: list[tf.Variable] = dataclasses.field(default_factory=list)
  metrics: list[str] = dataclasses.field(default_factory=list)
  scalars: list[str] = dataclasses.field(default_factory=list)
  checks: list[str] = dataclasses.field(default_factory=list)
  outputs: Any = None
  renderers: dict[str, Callable[..., Any]] = dataclasses.field(default_factory=dict)
  counts_filler: bool = False
  late: Sequence[tf.Tensor] = ()
  task: base_layer.BaseLayer | None = None

  def Run(self, index: tf.Tensor, values: list[tf.Tensor], fed: list[tf.Tensor]) -> StepResult:
    """Builds one call, from the replica's index, the values of `reads` and those of `feed`."""
    count, captured = len(values) - len(self.late), list(self.function.captured_inputs)
    given = {x.ref(): value for x, value in zip(self.late, values[count:], strict=True)}
    self.function.set_external_captures([given.get(x.ref(), x) for x in captured])
    try:
      return self.function(index, values[:count], fed)
    finally:
      self.function.set_external_captures(captured)

  def LayerOf(self, op_names: Sequence[str]) -> str:
    """Names the layer whose `FProp` made the first of some ops that any did."""
    if self.task is None:
      return self.name
    by_scope = {ScopeOf(layer): layer for layer in self.task.Walk()}
    scopes = (scope for name in op_names for scope in reversed(name.split('/')))
    layer = next((by_scope[scope] for scope in scopes if scope in by_scope), self.task)
    return f'the layer {layer.path} ({type(layer).__name__})'

  @property
  def num_sums(self) -> int:
    """The length of `StepResult.sums`."""
    return 2 * (len(self.metrics) + len(self.scalars)) + 1

  @property
  def per_replica(self) -> list[tf.Variable]:
    """Those of `reads` of which each replica has its own."""
    return list(filter(variables.IsPerReplica, self.reads))

  @property
  def output_specs(self) -> list[tf.TensorSpec]:
    """The specs of `StepResult.outputs`."""
    return [leaf for leaf in tf.nest.flatten(self.outputs) if isinstance(leaf, tf.TensorSpec)]

  @functools.cached_property
  def op_types(self) -> set[str]:
    """The types of the ops that it runs."""
    return graph_ops.OpTypes(self.function)

  def FeedArrays(self, stack: batches.Batches) -> list[np.ndarray]:
    """Returns the values of `feed` as [steps, replicas, ...]."""
    arrays = [x for x in stack.arrays.Flatten() if x.dtype != object]
    if self.scored:
      arrays.append(np.broadcast_to(stack.shares[:, None], stack.arrays.Flatten()[0].shape[:2]))
    return arrays

  def PackOutputs(self, arrays: Sequence[np.ndarray], strings: Mapping[str, np.ndarray]) -> Any:
    """Returns the nest of outputs, from the device's arrays and the batch's host fields."""
    remaining = iter(arrays)

    def Fill(leaf: Any) -> Any:
      if isinstance(leaf, host_field.HostField):
        return strings[leaf.path]
      return next(remaining) if isinstance(leaf, tf.TensorSpec) else leaf

    return tf.nest.map_structure(Fill, self.outputs)


@dataclasses.dataclass(frozen=True)
class Tracer:
  """Traces the steps of one program.

  Attributes:
    store: the job's variables.
    make_replicas: given the replica's index, the device's way to sum over replicas.
    spec: the batch of one replica.
    batch_size: its number of rows.
    training: whether the steps see the optimizers' state.
    stand_ins: by `variable.ref()`, another variable whose value it takes.
    per_replica: the program's own state of that kind.
    task: that field of the steps.
  """

  store: variables.Store
  make_replicas: Callable[[tf.Tensor], step_context.Replicas]
  spec: NestedMap
  batch_size: int
  training: bool
  stand_ins: Mapping[Any, tf.Variable]
  per_replica: Sequence[tf.Variable] = ()
  task: base_layer.BaseLayer | None = None

  def Trace(self, name: str, body: Body, commit: bool = False, scored: bool = False) -> Step:
    """Returns the step. Unless `commit`, only a `scored` one keeps its per-replica state."""
    variables.GlobalStep()
    standing_in = {variable.ref() for variable in self.stand_ins.values()}
    seen = [
      variable
      for variable in self.store.by_name.values()
      if (self.training or variables.SpecOf(variable).kind is not variables.Kind.TRAINER)
      and variable.ref() not in standing_in
      and not variables.IsPerReplica(variable)
    ] + list(self.per_replica)
    feed = [spec for spec in self.spec.Flatten() if spec.dtype != tf.string]
    feed += [tf.TensorSpec([])] * scored
    late, described = _Late(self.store), list[dict[str, Any]]()

    def Run(index: tf.Tensor, values: list[tf.Tensor], fed: list[tf.Tensor]) -> StepResult:
      tensors = iter(fed)
      batch = self.spec.TransformWithKey(
        lambda path, spec: host_field.HostField(path) if spec.dtype == tf.string else next(tensors)
      )
      weights = [batch[field] for field in batches.WeightFields(self.spec, self.batch_size)]
      by_ref = {variable.ref(): value for variable, value in zip(seen, values, strict=True)}
      with step_context.StepContext(
        collections.ChainMap(by_ref, late), self.make_replicas(index)
      ).Scope() as context:
        metrics, outputs = body(batch)
        writes = _Commit(context) if commit else {}
        writes |= _KeptByReplicas(context) if commit or scored else {}
        sums, failures, fields = _Reduce(context, metrics, next(tensors, None), weights)
      fields |= {'writes': [ref.deref() for ref in writes], 'renderers': context.renderers}
      # A traced function can return tensors alone.
      described.append(fields | {'outputs': tf.nest.map_structure(_SpecOrValue, outputs)})
      device_outputs = [
        tf.convert_to_tensor(x) for x in tf.nest.flatten(outputs) if tf.is_tensor(x)
      ]
      return StepResult(list(writes.values()), sums, failures, device_outputs)

    Run.__name__ = name.replace(' ', '_')
    function = tf.function(Run, autograph=False).get_concrete_function(
      tf.TensorSpec([], tf.int32), [tf.TensorSpec(v.shape, v.dtype) for v in seen], feed
    )
    reads = [self.stand_ins.get(v.ref(), v) for v in seen] + [ref.deref() for ref in late]
    [fields] = described
    fields |= {'late': list(late.values()), 'task': self.task}
    step = Step(name, reads, feed, commit, scored, function, **fields)
    self._CheckCaptures(step)
    return step

  def _CheckCaptures(self, step: Step) -> None:
    for variable in step.function.variables:
      name = variables.SpecOf(variable).name
      raise errors.UserError(
        f'{step.name} uses the variable {name} directly. Read it from `theta`, and change it with '
        'py_utils.UpdateState.'
        if name in self.store.by_name
        else f'{step.name} uses the variable {name}, which no layer made with CreateVariable.'
      )


class _Late(dict[Any, tf.Tensor]):
  """Gives a placeholder for the value of each variable that a store gains from now on."""

  def __init__(self, store: variables.Store) -> None:
    super().__init__()
    self._store, self._known = store, set(store.by_name)

  def __missing__(self, ref: Any) -> tf.Tensor:
    spec = variables.SpecOf(ref.deref())
    if spec.name in self._known or spec.name not in self._store.by_name:
      raise KeyError(spec.name)
    with tf.init_scope():
      return self.setdefault(ref, tf.compat.v1.placeholder(spec.dtype, spec.shape))


def NameOpsByLayer(root: base_layer.BaseLayer) -> None:
  """Has each layer under `root` put the ops of its `FProp` in a name scope, for messages."""

  def Scoped(scope: str, fprop: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with tf.name_scope(scope + '/'):
      return fprop(*args, **kwargs)

  for layer in root.Walk():
    scoped = functools.partial(Scoped, ScopeOf(layer), layer.FProp)
    vars(layer)['FProp'] = functools.update_wrapper(scoped, layer.FProp)


def ScopeOf(layer: base_layer.BaseLayer) -> str:
  """Returns a layer's path in the characters that an op's name may have."""
  path = layer.path.replace('[', '.').replace(']', '')
  return ''.join(
    c if c.isascii() and c.isalnum() else '.' if c == '.' else '_' for c in path
  ).lstrip('_')


def _SpecOrValue(leaf: Any) -> Any:
  return tf.TensorSpec(leaf.shape, leaf.dtype) if tf.is_tensor(leaf) else leaf


def _Commit(context: step_context.StepContext) -> dict[Any, tf.Tensor]:
  """Returns the next value of each variable that the step changes."""
  context.SettleState()
  writes, increments = context.Recorded(Effect.WRITE), context.Recorded(Effect.INCREMENT)
  for ref in writes:
    spec = variables.SpecOf(ref.deref())
    if spec.frozen:
      raise errors.UserError(f'a step cannot set {spec.name}, which is frozen.')
    if spec.kind in (variables.Kind.SUMMED, variables.Kind.HOST):
      raise errors.UserError(
        f'a step cannot set {spec.name}, which is of the kind {spec.kind.name}.'
      )
  for ref, total in zip(increments, context.replicas.Sum(list(increments.values())), strict=True):
    writes[ref] = context.ValueOf(ref.deref()) + total
  return writes


def _KeptByReplicas(context: step_context.StepContext) -> dict[Any, tf.Tensor]:
  """Returns the next per-replica state. A rejected step may have filled it with NaN."""
  accepted = context.accepted
  return {
    ref: value if accepted is None else tf.where(accepted, value, tf.zeros([], value.dtype))
    for ref, value in context.Recorded(Effect.WRITE).items()
    if variables.IsPerReplica(ref.deref())
  }


def _Reduce(
  context: step_context.StepContext,
  metrics: Mapping[str, tuple[Any, Any]],
  share: tf.Tensor | None,
  weights: list[tf.Tensor],
) -> tuple[tf.Tensor, tf.Tensor, dict[str, Any]]:
  """Returns the `sums` and `failures` of all replicas, and the fields of `Step` that name them."""
  scalars = context.Recorded(Effect.SCALAR)
  for name, loss in context.Recorded(Effect.LOSS).items():
    weight = metrics['loss'][1] if 'loss' in metrics else 1
    scalars[f'aux_loss/{name}'] = step_context.Weighted(loss, weight)
  failures = context.Recorded(Effect.FAILURE)
  fields: dict[str, Any] = {'metrics': [*metrics], 'scalars': [*scalars], 'checks': [*failures]}
  pairs = [step_context.Weighted(*pair) for pair in metrics.values()] + list(scalars.values())
  flags = tf.stack(list(failures.values())) if failures else tf.zeros([0])
  if share is not None:
    weighted = graph_ops.Downstream(weights)
    fields['counts_filler'] = any(pair.op not in weighted for pair in pairs)
    pairs = [tf.where(share > 0, x, 0.0) if x.op in weighted else x * share for x in pairs]
    flags = tf.where(share > 0, flags, 0.0)
  sums = tf.concat([tf.zeros([0]), *pairs], 0)
  if pairs or failures:
    sums, flags = context.replicas.Sum([sums, flags])
  accepted = tf.constant(True) if context.accepted is None else context.accepted
  sums = tf.concat([tf.where(accepted, sums, 0.0), [tf.cast(~accepted, tf.float32)]], 0)
  return sums, flags, fields
