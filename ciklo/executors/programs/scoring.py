"""The programs that go once over a data set: eval and decode."""

from __future__ import annotations

from collections.abc import Callable, Iterable
import contextlib
import logging
import math
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.data import fingerprint
from ciklo.core.model import base_layer
from ciklo.core.state import variables
from ciklo.core.task import base_model
from ciklo.core.task import experiment as experiment_lib
from ciklo.executors.base import monitor
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import prefetch
from ciklo.executors.inputs import streams
from ciklo.executors.programs import base
from ciklo.executors.programs import results
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import steps as steps_lib

log = logging.getLogger('ciklo')
Phase = monitor.Phase
Sink = Callable[[Any], None]
Loop = tuple[batches.Batches, protocol.Result]

_SCORING_STEPS_PER_CALL = 100
_EXAMPLES_OF_UNKNOWN_INPUT = 1000


def Discard(record: Any) -> None:
  """The sink that keeps nothing."""


class ScoringProgram(base.Program):
  """Goes once over a data set, from the step `first_step` on."""

  first_step: int
  _warned = False

  @property
  def capacity(self) -> int:
    return self._Fitting(self._BatchLimit() or _SCORING_STEPS_PER_CALL)

  def Run(self, global_step: int, sink: Sink = Discard, loop: Loop | None = None) -> results.Scores:
    """Returns the scores of the present weights, or of `loop`. `sink` gets the decoded records."""
    with self._engine.monitor.In(Phase.EVALUATE):
      if loop:
        return self.Score([loop], global_step, sink)
      with contextlib.closing(self._Pass(self.Stream(), global_step, self.Loops())) as loops:
        return self.Score(loops, global_step, sink)

  def Score(self, loops: Iterable[Loop], global_step: int, sink: Sink) -> results.Scores:
    """Returns the scores of the loops of one pass."""
    raise NotImplementedError

  @property
  def weights(self) -> dict[str, tf.Variable]:
    """The layers' own variables, by name."""
    kinds = variables.Kind.WEIGHT, variables.Kind.AVERAGED
    specs = ((variables.SpecOf(variable), variable) for variable in self.task.variables)
    return {spec.name: variable for spec, variable in specs if spec.kind in kinds}

  def Weights(self) -> dict[str, Any]:
    """Returns the present values of `weights`, which may be lazy."""
    return self._engine.View(list(self.weights))

  def ExamplesFingerprint(self) -> int:
    """Returns the fingerprint of the examples of a pass."""
    own = self.source.generator.Fingerprint()
    return own and fingerprint.Of(own, self._WantedSamples() or 0)

  def Stream(self) -> streams.Stream:
    """Returns the steps of one pass."""
    replicas, cancel = self._engine.num_replicas, self.step.counts_filler
    return streams.OnePass(self.source, replicas, self._Limit(), self.capacity, cancel)

  def _TraceStep(self, bucket: batches.Bucket) -> steps_lib.Step:
    return self._Trace(self.name, self._Forward, bucket, scored=True)

  def _Pass(self, stream: streams.Stream, global_step: int, calls: list[protocol.Call]) -> Any:
    for call in calls:
      call.Compile()
    self._engine.Clear(self.step.per_replica)
    with prefetch.Prefetcher(stream, self._engine.monitor, self._Stage) as prefetcher:
      while stack := prefetcher.Take(min(self._pacer.steps, calls[0].segments[0].capacity)):
        self._engine.monitor.RaiseIfStopped()
        # Entered for each call, so that the stall deadline is a call's and not the pass's.
        with self._engine.monitor.In(Phase.EVALUATE), self._pacer.Timing(len(stack)):
          [result] = self._CallOf(stack.bucket).Run([stack])
        results.RaiseFailures(self.StepOf(stack.bucket), result.totals, global_step)
        yield stack, result

  def _BatchLimit(self) -> int | None:
    steps = self.params.steps_per_loop
    return int(steps) if steps and steps > 0 else None

  def _WantedSamples(self) -> int | None:
    own = self.source.generator.params.eval_samples_per_summary
    return self.task.params.eval.samples_per_summary if own is None else own

  def _Limit(self) -> float:
    wanted, size = self._WantedSamples(), self.source.Size()
    if wanted is not None or size is not None:
      return min(wanted or math.inf, size or math.inf)
    return (self._BatchLimit() or 0) * self.examples_per_step or _EXAMPLES_OF_UNKNOWN_INPUT

  def _Scores(self, means: results.Means, examples: int) -> results.Scores:
    unbounded = self._WantedSamples() is None and self.source.Size() is None
    if unbounded and not self._BatchLimit() and examples == self._Limit() and not self._warned:
      self._WarnOfCut()
    return results.Scores({**means.Values(), 'total_samples': examples}, [], {})

  def _WarnOfCut(self) -> None:
    self._warned = True
    log.warning(
      "%s takes the first %s examples of '%s', whose size is unknown. Set the input's num_samples, "
      'or resettable=True if it ends.',
      self.name,
      f'{_EXAMPLES_OF_UNKNOWN_INPUT:,}',
      self.dataset,
    )


class EvalProgram(ScoringProgram):
  """Averages the task's metrics."""

  def __init__(
    self,
    runtime: protocol.Engine,
    experiment: experiment_lib.Experiment,
    params: Any,
    reads_data: bool = False,
  ) -> None:
    super().__init__(runtime, experiment, params, 'eval', reads_data)
    self.first_step = self.task.params.eval.start_eval_after or 0
    self.step = self.StepOf(self._first)

  def Score(self, loops: Iterable[Loop], global_step: int, sink: Sink) -> results.Scores:
    means, examples, summaries = results.Means(), 0, None
    for stack, result in loops:
      means += self._Process(stack, result, global_step)
      examples += int(stack.examples.sum())
      summaries = self.Summaries(stack) if summaries is None else summaries
    scores = self._Scores(means, examples)
    scores.values.update(self.task.DeriveScores(dict(scores.values)))
    return scores._replace(summaries=summaries or [])


class DecodeProgram(ScoringProgram):
  """Decodes on the device, and scores the outputs on the host."""

  def __init__(
    self,
    runtime: protocol.Engine,
    experiment: experiment_lib.Experiment,
    params: Any,
    reads_data: bool = False,
  ) -> None:
    super().__init__(runtime, experiment, params, 'decoder', reads_data)
    self.first_step = self.task.params.eval.start_decoder_after or 0
    self.step = self.StepOf(self._first)

  def Score(self, loops: Iterable[Loop], global_step: int, sink: Sink) -> results.Scores:
    means, examples, summaries = results.Means(), 0, None
    with self._engine.Mode(do_eval=True):
      metrics, kept = self.task.CreateDecoderMetrics(), list[Any]()
      finalizes = base_layer.Overrides(type(self.task), base_model.BaseTask, 'DecodeFinalize')

      def Emit(records: Any) -> None:
        for record in records.items() if isinstance(records, dict) else records or []:
          sink(record)
          kept.extend([record] * finalizes)

      for stack, result in loops:
        step = self.StepOf(stack.bucket)
        means += results.Means.Of(step, result.totals)
        examples += int(stack.examples.sum())
        summaries = self.Summaries(stack) if summaries is None else summaries
        for outputs in results.ByBatch(step, stack, result, self._Rows(stack), True):
          Emit(self.task.PostProcessDecodeOut(outputs, metrics))
      for metric in metrics.values():
        Emit(metric.Records())
      if finalizes:
        path = f'{self.task.cluster.logdir or "."}/{self.name}/decoder_out_{global_step:09d}'
        self.task.DecodeFinalize(base_model.DecodeFinalizeArgs(path, kept))
    scores = self._Scores(means, examples)
    scores.values.update({k: float(m.value) for k, m in metrics.items() if m.value is not None})
    for metric in metrics.values():
      scores.files.update(metric.Files())
    with self._engine.monitor.In(Phase.SUMMARIZE):
      drawn = [metric.Summary(name) for name, metric in metrics.items()]
    return scores._replace(summaries=(summaries or []) + drawn)

  def Predict(self, examples: NestedMap, global_step: int) -> Any:
    """Returns the outputs of `Decode` for arrays [examples, ...]."""
    if self.source.varies:
      raise errors.UserError('the batches of this task vary in shape; use a Predictor.')
    stream = streams.Given(self.source, self._engine.num_replicas, examples)
    return results.Join(
      outputs
      for stack, result in self._Pass(stream, global_step, [self._CallOf(None)])
      for outputs in results.ByBatch(self.StepOf(None), stack, result, self.source.batch_size)
    )

  def _Forward(self, batch: NestedMap) -> tuple[Any, Any]:
    outputs = self.task.Decode(batch)
    for path in self.source.generator.GetCpuPassthroughKeys():
      if batch.Get(path) is None:
        raise errors.UserError(f"the cpu_passthrough_keys have '{path}', and a batch does not.")
      outputs = NestedMap(outputs)
      outputs.Set(path, outputs.Get(path, batch.Get(path)))
    return {}, outputs

  def _WantedSamples(self) -> int | None:
    owners = self.source.generator.params, self.task.params.eval
    given = [p.decoder_samples_per_summary for p in owners]
    return next((x for x in given if x is not None), super()._WantedSamples())
