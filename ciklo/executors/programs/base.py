"""What all programs share: a task instance, its input, its calls and its summaries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
import contextlib
import dataclasses
import functools
import time
from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.summaries import summary_utils
from ciklo.core.task import base_model
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.task import hooks
from ciklo.core.training import update
from ciklo.executors.base import graph_ops
from ciklo.executors.base import memory
from ciklo.executors.base import monitor
from ciklo.executors.engine import choice
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import joined
from ciklo.executors.inputs import source as source_lib
from ciklo.executors.inputs import streams
from ciklo.executors.programs import fitting
from ciklo.executors.programs import results
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import steps

Phase = monitor.Phase

# A stack of batches is at most this large, and a device call takes about this long at most.
_STACK_BYTES = 32 << 20
_CALL_SECONDS = 2.0


class Pacer:
  """Sizes device calls so that a stop is seen within seconds. Results do not depend on it."""

  def __init__(self) -> None:
    self.steps = 1

  @contextlib.contextmanager
  def Timing(self, steps: int) -> Iterator[None]:
    start = time.monotonic()
    yield
    rate = steps / max(time.monotonic() - start, 1e-6)
    # A short call overstates the cost of a step, so only a slow one lowers the size.
    fitting = max(1, int(rate * _CALL_SECONDS))
    self.steps = fitting if steps > fitting else max(self.steps, fitting)


class Program:
  """One instance of the task, over the job's variables, with one data set.

  Attributes:
    name: the program's folder in the log directory.
    owner: the name of its task, if the model has several, and else ''.
    task: the task.
    step: its traced step; with buckets, that of one shape.
  """

  step: steps.Step

  def __init__(
    self,
    runtime: protocol.Engine,
    experiment: experiment_lib.Experiment,
    params: Any,
    kind: str,
    reads_data: bool = False,
  ) -> None:
    """With `reads_data` it may open its input now, and so traces no shape that never comes."""
    self._engine, self.params = runtime, params
    self.dataset = experiment.DatasetName(params.dataset_name)
    training = kind == 'train'
    self.owner = experiment.OwnerOf(self.dataset)
    self.name = f'{kind}_{(self.owner if training else self.dataset).lower()}'.removesuffix(
      '_' * training
    )
    self._do_eval = not training
    with runtime.Mode(self._do_eval):
      static = not runtime.runs_any_shape
      self.source = streams.MakeSource(self.dataset, experiment.Input(self.dataset), static)
    if self.source.varies:
      runtime.AllowVaryingShapes(f"the batches of '{self.dataset}'")
    self._all_params = experiment.params
    self.has_buckets = isinstance(self.source, source_lib.Bucketed)
    if not self.has_buckets:
      self._Require(f"a batch of '{self.dataset}'", self.source.spec.FlattenItems())
    with runtime.Building(self._do_eval):
      variables.GlobalStep()
      task = experiment.Task(self.dataset)
      if runtime.joined > 1:
        joined.Enlarge(task.input, runtime.joined)
      self.task = task.Instantiate()
      model = self.task.parent or self.task
      hooks.Refuse([model, self.source.generator, *(self.task.learners if training else [])])
      if runtime.target.mesh.size > 1:
        specs = list(map(variables.SpecOf, self.task.variables))
        fitting.Require(specs, runtime.target.mesh, experiment.params)
      self._Require('the weights', runtime.store.by_name.items())
      steps.NameOpsByLayer(self.task)
      wants_update = training or experiment.averages_weights
      learners = self.task.learners if wants_update else []
      with variables.OwnedBy(self.owner):
        self.update = update.Update(self.task, learners) if learners else None
    self._Require('the weights and their state in training', runtime.store.by_name.items())
    averages = self.update.averages if self.update and not training else {}
    self._tracer = steps.Tracer(
      runtime.store,
      runtime.Replicas,
      self.source.spec,
      self.source.batch_size,
      training,
      averages,
      list(filter(variables.IsPerReplica, self.task.variables)),
      self.task,
    )
    self.examples_per_step = self.source.batch_size * runtime.num_replicas
    self._pacer = Pacer()
    self._steps: dict[batches.Bucket, steps.Step] = {}
    self._calls: dict[batches.Bucket, protocol.Call] = {}
    self._summary_calls: dict[batches.Bucket, protocol.Call] = {}
    self._first = self.source.whole
    if reads_data and self.has_buckets:
      self._first = self.buckets[-1]

  @functools.cached_property
  def buckets(self) -> list[batches.Bucket]:
    """The shapes that its steps take, as far as they are known ahead."""
    return self.source.Buckets()

  def Calls(self) -> list[protocol.Call]:
    """Returns every call that running the program makes."""
    return [*self.Loops(), *self.SummaryCalls()]

  def SummaryCalls(self) -> list[protocol.Call]:
    """Returns those for the summaries that are not scalars."""
    return list(
      dict.fromkeys(map(self._SummaryCallOf, self.buckets if self.step.renderers else []))
    )

  def Loops(self) -> list[protocol.Call]:
    """Returns the calls that run the program's loop on its buckets."""
    return list(dict.fromkeys(map(self._CallOf, self.buckets)))

  @property
  def call(self) -> protocol.Call:
    """The call that runs the program's loop; with buckets, the last one's."""
    return self._CallOf(self.buckets[-1])

  @property
  def summary_call(self) -> protocol.Call:
    """The same for the summaries that are not scalars."""
    return self._SummaryCallOf(self.buckets[-1])

  def StepOf(self, bucket: batches.Bucket | None) -> steps.Step:
    """Returns the step for batches of one shape, which it traces once."""
    if (bucket := self._Traced(bucket)) not in self._steps:
      self._steps[bucket] = self._TraceStep(bucket)
    return self._steps[bucket]

  @property
  def capacity(self) -> int:
    """The most steps in one call."""
    raise NotImplementedError

  def Summaries(self, stack: batches.Batches) -> list[summary_utils.Summary]:
    """Returns the summaries that are not scalars, from the first batch of `stack`."""
    if not self.step.renderers:
      return []
    with self._engine.monitor.In(Phase.SUMMARIZE):
      call = self._SummaryCallOf(stack.bucket)
      [result], step = call.Run([stack[:1]]), call.segments[0].step
      arrays = step.PackOutputs([x[0] for x in result.outputs[0]], {})
      return [render(arrays, stack.Strings(0, 0)) for render in step.renderers.values()]

  def _Forward(self, batch: NestedMap) -> tuple[Any, Any]:
    """Returns the metrics and the outputs of one batch."""
    if base_layer.Overrides(type(self.task), base_model.BaseTask, 'FPropDefaultTheta'):
      returned = self.task.FPropDefaultTheta(batch)
    else:
      returned = self.task.FProp(self.task.theta, batch)
    metrics, per_example = results.CheckLossResult(returned, type(self.task).__name__)
    return metrics, self.task.FilterPerExampleTensors(per_example)

  def _Traced(self, bucket: batches.Bucket | None) -> batches.Bucket:
    """Returns the shape of the step that takes a bucket's batches."""
    if bucket is None or bucket is self.source.whole:
      return self.source.whole
    return self._shared.get(bucket, bucket)

  @functools.cached_property
  def _shared(self) -> dict[batches.Bucket, batches.Bucket]:
    """A loop that is not compiled gains nothing from static shapes, so buckets may share it."""
    engine, shared = self._engine, dict[batches.Bucket, batches.Bucket]()
    if self.task.TAKES_ANY_LENGTH and engine.runs_any_shape and engine.target.kind == 'CPU':
      for size in {bucket.batch_size for bucket in self.buckets}:
        own = [bucket for bucket in self.buckets if bucket.batch_size == size]
        shared |= dict.fromkeys(own, batches.Common(own))
    return shared

  def _TraceStep(self, bucket: batches.Bucket) -> steps.Step:
    raise NotImplementedError

  def _Plan(self, step: steps.Step) -> protocol.Call:
    return self._engine.Plan(step.name, [protocol.Segment(step, self.capacity)])

  def _CallOf(self, bucket: batches.Bucket | None) -> protocol.Call:
    if (bucket := self._Traced(bucket)) not in self._calls:
      step = self.StepOf(bucket)
      if self.has_buckets and bucket is self.source.whole:  # For given arrays; it needs no data.
        self._calls[bucket] = self._engine.Plan(step.name, [protocol.Segment(step, 1)])
      else:
        self._calls[bucket] = self._Plan(step)
    return self._calls[bucket]

  def _Stage(self, stack: batches.Batches) -> batches.Batches:
    """Runs on the reading thread, which may not trace."""
    call = self._calls.get(self._Traced(stack.bucket))
    return call.Stage(stack) if call else stack

  def _Trace(
    self, name: str, body: steps.Body, bucket: batches.Bucket, **options: bool
  ) -> steps.Step:
    name += bucket.suffix
    if bucket.suffix:
      self._Require(f'a batch of {name}', bucket.spec.FlattenItems())
    tracer = dataclasses.replace(self._tracer, spec=bucket.spec, batch_size=bucket.batch_size)

    def Scoped(batch: NestedMap) -> Any:
      with self.task.StepScope():
        return body(batch)

    with self._engine.Building(self._do_eval):
      step = tracer.Trace(name, Scoped, **options)
      self._CheckBatchSize()
    if self.has_buckets and not bucket.suffix:  # It may never run.
      return step
    largest = max(
      (x for op in graph_ops.LiveOps(step.function) for x in op.outputs), key=memory.Bytes
    )
    # XLA may never hold a tensor whole, so only one far beyond the memory is sure to fail.
    if memory.Bytes(largest) > 4 * memory.Available():
      self._Require(f'a tensor of {name}', [(largest.op.name, largest)])
    return step

  def _CheckBatchSize(self) -> None:
    """A task that has asked its input may have divided by the answer."""
    asked = vars(self.task).get('input_generator') if self._engine.joined > 1 else None
    if asked and asked.InfeedBatchSize() != self.source.batch_size:
      raise choice.NeedsSession(
        f'on {self._engine.joined} devices a step takes {self.source.batch_size:,} rows, but '
        f'{type(asked).__name__}.InfeedBatchSize() gives {asked.InfeedBatchSize():,}. Have it '
        'follow batch_size, or use --engine=session.'
      )

  def _Require(self, what: str, arrays: Iterable[tuple[str, Any]]) -> None:
    kind, cut = self._engine.target.kind, self._engine.target.mesh.cuts_weights
    # A preflight's machine is not the one that will run, and shards on GPUs never meet on a host.
    if kind != 'TPU' and not (cut and kind == 'GPU'):
      memory.Require(what, arrays, self._all_params, self._engine.hosts if cut else 1)

  def _SummaryCallOf(self, bucket: batches.Bucket | None) -> protocol.Call:
    def Body(batch: NestedMap) -> tuple[Any, Any]:
      self._Forward(batch)
      context = step_context.Current()
      assert context is not None
      return {}, context.Recorded(step_context.Effect.SUMMARY)

    if (bucket := self._Traced(bucket)) not in self._summary_calls:
      step = self._Trace(f'{self.name} summaries', Body, bucket)
      self._summary_calls[bucket] = self._engine.Plan(step.name, [protocol.Segment(step, 1)])
    return self._summary_calls[bucket]

  def _Fitting(self, steps: int) -> int:
    """Returns how many of `steps` steps fit in a stack, and their outputs in another."""
    if self.source.varies:
      return 1
    return max(1, min(steps, _STACK_BYTES // (self._step_bytes * self._engine.num_replicas)))

  @functools.cached_property
  def _step_bytes(self) -> int:
    outputs = (sum(map(memory.Bytes, self.StepOf(x).output_specs)) for x in self.buckets)
    return max(*(bucket.Bytes() for bucket in self.buckets), *outputs, 1)

  def _Rows(self, stack: batches.Batches) -> int:
    """Returns the size of one replica's batches in a stack."""
    return (
      int(stack.examples[0]) if self.source.varies else (stack.bucket or self.source).batch_size
    )

  def _Process(
    self, stack: batches.Batches, result: protocol.Result, global_step: int
  ) -> results.Means:
    """Hands one loop's results to the task, and returns its metrics."""
    step, per_example = self.StepOf(stack.bucket), {}
    means = results.Means.Of(step, result.totals)
    if tf.nest.flatten(step.outputs):
      per_example = results.Join(results.ByBatch(step, stack, result, self._Rows(stack)))
    with self._engine.Mode(self._do_eval):
      self.task.ProcessFPropResults(self._engine.Session(), global_step, means.Pairs(), per_example)
    return means
