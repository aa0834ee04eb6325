"""Trains several tasks: in one loop that branches where their steps allow, and else in turns."""

from __future__ import annotations

import collections
from collections.abc import Callable
import functools
import itertools
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.state import variables
from ciklo.core.summaries import summary_utils
from ciklo.core.task import experiment as experiment_lib
from ciklo.executors.base import monitor
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import streams
from ciklo.executors.programs import base
from ciklo.executors.programs import mixing
from ciklo.executors.programs import results
from ciklo.executors.programs import training
from ciklo.executors.storage import provenance
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import switch

Phase = monitor.Phase


class _Member(training.TrainProgram):
  """One task's part. Its input goes by the task's own count of steps."""

  _parts = None

  def _Stream(self, step: int) -> streams.Stream:
    engine, own = self._engine, self.StepsTaken()
    return streams.Training(
      self.source, engine.num_replicas, self._Position(), own, self.capacity, engine.monitor
    )


class MultiTaskProgram:
  """Stands for a `TrainProgram`, whose docstrings hold here.

  Attributes:
    members: the program of each task.
    task: the whole model.
    mix: gives the task of each step.
    obstacle: why each device call trains only one task, or ''.
  """

  name = 'train'
  decoder = None
  epochs_per_call = 1
  settled = True

  def __init__(
    self,
    runtime: protocol.Engine,
    experiment: experiment_lib.Experiment,
    params: Any,
    reads_data: bool = False,
  ) -> None:
    self._engine, self.params, self.dataset = runtime, params, params.dataset_name
    self.members: list[training.TrainProgram] = [
      _Member(runtime, experiment, params.Copy().Set(dataset_name=name), reads_data)
      for name in experiment.training_sets
    ]
    self.task = self.members[0].task.parent
    self.steps_per_run = self.epoch_steps = int(params.steps_per_loop)
    self._train, self.mix = experiment.task.train, mixing.Mix(runtime, self.task)
    runtime.StartFrom(self._PretrainedValues)
    self.obstacle = self._Obstacle()
    self._pacer, self._bound = base.Pacer(), False
    self._last: dict[training.TrainProgram, batches.Batches] = {}

  @property
  def buckets(self) -> list[batches.Bucket]:
    return [bucket for member in self.members for bucket in member.buckets]

  @property
  def trained(self) -> list[tf.Variable]:
    return list({v.ref(): v for member in self.members for v in member.trained}.values())

  @functools.cached_property
  def frozen(self) -> list[str]:
    return training.Frozen(self.task, self.members)

  @functools.cached_property
  def shares(self) -> list[float]:
    """The part of the steps that are left which each member is expected to take."""
    step = int(self._engine.Read([variables.GLOBAL_STEP])[variables.GLOBAL_STEP])
    return self.mix.Shares(step, int(self._train.max_steps))

  def StepOf(self, bucket: batches.Bucket) -> Any:
    return next(x for x in self.members if bucket in x.buckets).StepOf(bucket)

  def MeanOverSteps(self, of: Callable[[batches.Bucket], float]) -> float:
    pairs = zip(self.members, self.shares, strict=True)
    return sum(share * member.MeanOverSteps(of) for member, share in pairs)

  def Loops(self) -> list[protocol.Call]:
    if self.obstacle:
      return [call for member in self.members for call in member.Loops()]
    return [self._call]

  def Calls(self) -> list[protocol.Call]:
    return [*self.Loops(), *(call for member in self.members for call in member.SummaryCalls())]

  def Bind(self, of: str = 'the model') -> bool:
    changed, self._bound = [member.Bind(of) for member in self.members], True
    for first, second in itertools.combinations(self.members, 2):
      _CompareVocabularies(first, second)
    return any(changed)

  def Rewind(self) -> None:
    self._last.clear()
    for member in self.members:
      member.Rewind()

  def Advance(self, step: int, limit: int) -> list[training.Trained]:
    if not self._bound:
      self.Bind()
    interval = int(self._train.summary_interval_steps)
    count = min(limit - step, interval - step % interval)
    try:
      return [self._OfOneTask(step, count) if self.obstacle else self._OfAll(step, count)]
    except BaseException:
      self.Rewind()  # Some tasks may have given batches for steps that were never taken.
      raise

  def Summaries(self, stack: batches.Batches) -> list[summary_utils.Summary]:
    """Returns each task's, from its own last batch."""
    found = [(x, summary) for x, last in self._last.items() for summary in x.Summaries(last)]
    for member, summary in found:
      for value in summary.value:
        value.tag = member.prefix + value.tag
    return [summary for _, summary in found]

  def _OfOneTask(self, step: int, most: int) -> training.Trained:
    [first], count = self.mix.Tasks(step, 1), 1
    member = self.members[first]
    while count < min(most, member.capacity) and self.mix.Tasks(step + count, 1) == [first]:
      count += 1
    try:
      [trained] = member.Advance(step, step + count)
    finally:
      self.settled = member.settled
    self._last[member], trained.means = trained.last_batch, trained.means.Under(member.prefix)
    return trained

  def _OfAll(self, step: int, most: int) -> training.Trained:
    chosen = self.mix.Tasks(step, min(most, self._pacer.steps, self._call.segments[0].capacity))
    counts, end = collections.Counter(chosen), step + len(chosen)
    stacks = {i: self._Take(self.members[i], step, n) for i, n in sorted(counts.items())}
    joint = self._switch.Stack(chosen, stacks)
    self._call.Compile()
    self.settled = False
    with self._engine.monitor.In(Phase.TRAIN), self._pacer.Timing(len(chosen)):
      [result] = self._call.Run([joint])
    trained = training.Trained(end, len(chosen), results.Means(), joint[-1:])
    for i, stack in stacks.items():
      member, totals = self.members[i], self._switch.Totals(i, result.totals)
      results.RaiseFailures(member.step, totals, step)
      if skipped := int(totals.sums[-1]):
        member.ReportBadSteps(step, end, skipped)
      trained.skipped += skipped
      trained.means += results.Means.Of(member.step, totals).Under(member.prefix)
      if (tokens := member.source.generator.CountTokens(stack.arrays)) is not None:
        trained.tokens = (trained.tokens or 0) + int(tokens)
      self._last[member] = stack[-1:]
    self.settled = True
    return trained

  def _Take(self, member: training.TrainProgram, step: int, count: int) -> batches.Batches:
    parts = []
    while count:
      parts.append(member.Take(step, count))
      count -= len(parts[-1])
    return batches.Concatenate(parts)

  @functools.cached_property
  def _switch(self) -> switch.Switch:
    with self._engine.Building():
      return switch.Switch(self.name, [member.step for member in self.members], self.task)

  @functools.cached_property
  def _call(self) -> protocol.Call:
    capacity = min(member.capacity for member in self.members)
    return self._engine.Plan(self.name, [protocol.Segment(self._switch.step, capacity)])

  def _Obstacle(self) -> str:
    for member in self.members:
      if member.has_buckets:
        return f"'{member.dataset}' has buckets"
      if member.watched:
        return f'the task {member.owner} has ProcessFPropResults'
    return switch.Obstacle([member.step for member in self.members])

  def _PretrainedValues(self) -> dict[str, Any]:
    return {k: x for member in self.members for k, x in member.PretrainedValues().items()}


Trainer = training.TrainProgram | MultiTaskProgram


def _CompareVocabularies(first: training.TrainProgram, second: training.TrainProgram) -> None:
  """Refuses two tasks that share a weight over ids, which mean other text to each."""
  own, theirs = (
    set(provenance.OfVocabularies(x.source.generator).values()) for x in (first, second)
  )
  if own and theirs and not own & theirs:
    shared = {v.ref() for v in first.task.variables} & {v.ref() for v in second.task.variables}
    specs = (variables.SpecOf(ref.deref()) for ref in shared)
    if names := sorted(spec.name for spec in specs if 'vocab' in spec.axes):
      raise errors.UserError(
        f'the tasks {first.owner} and {second.owner} share {names[0]}, but not their vocabulary. '
        'Set task.share_vocabulary : True, or give their tokenizers the same file.'
      )
