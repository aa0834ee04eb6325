"""The programs that change the weights: train, and train fused with decode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
import contextlib
import dataclasses
import functools
import logging
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import host_field
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import validation
from ciklo.core.data import fingerprint
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.summaries import summary_utils
from ciklo.core.task import base_model
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.training import bad_steps
from ciklo.core.training import update
from ciklo.executors.base import graph_ops
from ciklo.executors.base import memory
from ciklo.executors.base import monitor
from ciklo.executors.engine import protocol
from ciklo.executors.inputs import prefetch
from ciklo.executors.inputs import shares
from ciklo.executors.inputs import source as source_lib
from ciklo.executors.inputs import streams
from ciklo.executors.programs import base
from ciklo.executors.programs import results
from ciklo.executors.programs import scoring
from ciklo.executors.storage import provenance
from ciklo.executors.storage import teacher
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import costs
from ciklo.executors.tracing import loop as loop_lib
from ciklo.executors.tracing import steps as steps_lib

log = logging.getLogger('ciklo')
Phase = monitor.Phase

INPUT_POSITION = 'input_position'
_MOST_PARTS = 16
# To save less than this is not worth checkpoints that need a second file.
_LEAST_UNTRAINED_BYTES = 1 << 20


@dataclasses.dataclass
class Trained:
  """What one train loop gave.

  Attributes:
    step: the global step after it.
    steps: its length.
    means: its metrics.
    last_batch: its last step's batch.
    decoded: in a fused program, the decode loop that followed it.
    skipped: how many of its steps had bad numbers.
    tokens: those in its batches, if the input counts them.
  """

  step: int
  steps: int
  means: results.Means
  last_batch: batches.Batches
  decoded: scoring.Loop | None = None
  skipped: int = 0
  tokens: int | None = None


class TrainProgram(base.Program):
  """Updates the weights.

  Attributes:
    steps_per_run: the steps of one run of the program.
    epoch_steps: the steps of one train loop. A run is `epochs_per_call` of them.
    decoder: the decode half of a fused program, or None.
    settled: false from the start of a device call until its results are found good.
    prefix: starts the names of its curves, if it is one of several tasks.
    key: the path of its task's params, for messages.
  """

  update: update.Update
  decoder: scoring.DecodeProgram | None = None
  epochs_per_call = 1
  settled = True

  def __init__(
    self,
    runtime: protocol.Engine,
    experiment: experiment_lib.Experiment,
    params: Any,
    reads_data: bool = False,
  ) -> None:
    super().__init__(runtime, experiment, params, 'train', reads_data)
    self.steps_per_run = self.epoch_steps = int(params.steps_per_loop)
    self._summary_interval = int(experiment.task.train.summary_interval_steps)
    self.prefix = f'{self.owner}/' * bool(self.owner)
    self.key = f'task.task_params.{self.owner}' if self.owner else 'task'
    with runtime.Building():
      self._counts = [variables.GlobalStep()]
      if self.owner or self.task.params.task_global_step:
        self._counts.append(variables.Scalar(self.task.step_count_name, variables.Kind.TRAINER))
      with variables.OwnedBy(self.owner):
        self._position = variables.Scalar(INPUT_POSITION, variables.Kind.TRAINER)
    self.step = self.StepOf(self._first)
    # After the trace, so that the step does not take them.
    with runtime.Building(), variables.OwnedBy(self.owner):
      self._fingerprints = [provenance.EXAMPLES, *provenance.Tokenizers(self.source.generator)]
      for name in self._fingerprints:
        variables.Scalar(name, variables.Kind.TRAINER)
      self._teacher = teacher.Teacher(experiment, self.task, self.source)
    runtime.StartFrom(self.PretrainedValues)
    self._prefetcher: prefetch.Prefetcher | None = None
    self._warned = False

  @property
  def members(self) -> list[TrainProgram]:
    """The program of each task."""
    return [self]

  @property
  def capacity(self) -> int:
    if self._parts:
      return self._parts.number * self._parts.steps
    most = min(int(self.params.steps_per_loop), self._summary_interval)
    if isinstance(self.source, source_lib.Bucketed) and len(self.buckets) > 1:
      most = min(most, self.source.run_steps)
    return self._Fitting(most)

  def MeanOverSteps(self, of: Callable[[batches.Bucket], float]) -> float:
    """Returns the mean over training's steps of something that depends on their shape."""
    pairs = zip(self.buckets, self.source.StepShares(), strict=True)
    return sum(share * of(bucket) for bucket, share in pairs)

  def _TraceStep(self, bucket: batches.Bucket) -> steps_lib.Step:
    body = functools.partial(self._Train, self.source.Stride(bucket) * self._engine.num_replicas)
    return self._Trace(self.name, body, bucket, commit=True)

  def _Plan(self, step: steps_lib.Step) -> protocol.Call:
    return self._engine.Plan(step.name, [protocol.Segment(step, self.capacity, parts=self._parts)])

  @property
  def trained(self) -> list[tf.Variable]:
    """The weights that some learner trains."""
    return [weight for own in self.update.weights for weight in own]

  @functools.cached_property
  def frozen(self) -> list[str]:
    """The names of the weights that a run stores once."""
    return Frozen(self.task, [self])

  @property
  def watched(self) -> bool:
    """Whether the task gets each call's results, and with them a session."""
    return base_layer.Overrides(type(self.task), base_model.BaseTask, 'ProcessFPropResults')

  @functools.cached_property
  def _parts(self) -> loop_lib.Parts | None:
    """Lets a call of tiny steps span several summary intervals, if none needs its own state."""
    if self.has_buckets:
      return None
    interval = self._summary_interval
    number = min(self._Fitting(int(self.params.steps_per_loop)) // interval, _MOST_PARTS)
    counts = any(variables.SpecOf(v).kind is variables.Kind.SUMMED for v in self.step.writes)
    if number < 2 or self.watched or counts or self.decoder or not costs.IsTiny(self.step):
      return None
    return loop_lib.Parts(number, interval)

  def Advance(self, step: int, limit: int) -> list[Trained]:
    """Makes one device call that trains from `step` towards `limit`."""
    stack = self.Take(step, self._CallLength(step, limit), own_loops=True)
    self.settled = False
    with self._engine.monitor.In(Phase.TRAIN):
      with self._pacer.Timing(len(stack)):
        [result] = self._CallOf(stack.bucket).Run([stack])
      trained = self._Finish(step, stack, result)
    self.settled = True
    return trained

  def Summaries(self, stack: batches.Batches) -> list[summary_utils.Summary]:
    if stack.own_rows and self.step.renderers:  # It is of the last step, which is read whole.
      position = self._Position() - int(stack.examples[0])
      with contextlib.closing(streams.Training(self.source, 1, position, 0, 1)) as stream:
        stack = next(stream)
    return super().Summaries(stack)

  def Fingerprints(self) -> dict[str, int]:
    """Returns those that the state has."""
    names = {variables.Owned(name, self.owner): name for name in self._fingerprints}
    return {names[k]: int(x) for k, x in self._engine.Read(list(names)).items()}

  def StepsTaken(self) -> int:
    """Returns how many steps have trained this task."""
    return int(self._Value(self._counts[-1]))

  def BadSteps(self) -> bad_steps.Report:
    """Returns the record of those of them that were rejected."""
    return bad_steps.Decode(self._Value(self.update.bad_steps.variable))

  def Bind(self, of: str = 'the model') -> bool:
    """Notes the input in the state. Returns whether it is other data than `of` was trained on."""
    self.source.Size()
    self._teacher.Review(self._engine, of)
    generator, stored = self.source.generator, self.Fingerprints()
    own = {provenance.EXAMPLES: generator.Fingerprint(), **provenance.OfVocabularies(generator)}
    if all(stored[name] == value for name, value in own.items()):
      return False
    step = int(self._Value(self._counts[0]))
    if step or any(stored.values()):
      provenance.CheckVocabularies(generator, stored, of)
    if changed := fingerprint.Differ(stored[provenance.EXAMPLES], own[provenance.EXAMPLES]):
      log.warning(
        f"the examples of '{self.dataset}' are not those that {of} was trained on. Training goes "
        f'on with the new ones from step {step:,}, and does not repeat a run that had only either.'
      )
    self._engine.Write({variables.Owned(k, self.owner): np.int64(x) for k, x in own.items()})
    return changed

  def Shares(self, steps_ago: int = 0) -> list[source_lib.Share]:
    """Returns the sources of a mixture, with what training has taken from each. Else nothing."""
    if not self.source.Shares(0):
      return []
    return self.source.Shares(self._Position() - steps_ago * self.examples_per_step)

  def Rewind(self) -> None:
    """Drops the batches that were read ahead, as is needed when the state is replaced."""
    if self._prefetcher:
      self._prefetcher.Close()
      self._prefetcher = None

  def _Train(self, examples: int, batch: NestedMap) -> tuple[Any, Any]:
    metrics, outputs = self._Forward(batch)
    self.update.Apply(metrics)
    for variable, increment in [
      *((count, 1) for count in self._counts),
      (self._position, examples),
    ]:
      step_context.Write(variable, step_context.Read(variable) + increment)
    return metrics, outputs

  def PretrainedValues(self) -> dict[str, Any]:
    """Returns the task's, and the same for their averages, by name."""
    with self._engine.Mode(do_eval=False):
      values = self.task.PretrainedValues()
      values |= self._teacher.FirstValues(values)
    averages = self.update.averages
    values |= {averages[ref].ref(): x for ref, x in values.items() if ref in averages}
    return {variables.SpecOf(ref.deref()).name: x for ref, x in values.items()}

  def _CallLength(self, step: int, limit: int) -> int:
    to_summary = self._summary_interval - step % self._summary_interval
    most = min(limit - step, self.capacity, self._pacer.steps)
    if self._parts and to_summary == self._summary_interval and most > to_summary:
      return most - most % to_summary
    return min(most, to_summary)

  def Take(self, step: int, count: int, own_loops: bool = False) -> batches.Batches:
    """Returns the batches of up to `count` steps. With `own_loops`, the first call compiles."""
    if self._prefetcher is None:
      self._WarnIfInexact()
      self.Bind()
      calls, stream = self.Loops() if own_loops else [], self._Stream(step)
      self._prefetcher = prefetch.Prefetcher(stream, self._engine.monitor, self._Stage)
      for call in calls:
        call.Compile()
    stack = self._prefetcher.Take(count)
    assert stack is not None, 'A training stream ends only with an error.'
    return stack

  def _Position(self) -> int:
    return int(self._Value(self._position))

  def _Value(self, variable: tf.Variable) -> np.ndarray:
    name = variables.SpecOf(variable).name
    return self._engine.Read([name])[name]

  def _Stream(self, step: int) -> streams.Stream:
    engine, position = self._engine, self._Position()
    wants_text = any(
      isinstance(x, host_field.HostField) for x in tf.nest.flatten(self.step.outputs)
    )
    if shares.CanShare(self.source) and not wants_text:
      start = protocol.InputStart(position, step, self.capacity, provenance.OfInput(self.source))
      if share := engine.ShareInput(start):
        return shares.OwnRows(self.source, share, start)
    return streams.Training(
      self.source, engine.num_replicas, position, step, self.capacity, engine.monitor
    )

  def _WarnIfInexact(self) -> None:
    if not self._warned and not self.source.exact:
      log.warning(
        "the input of '%s' %s, so a stopped run cannot be resumed exactly. An "
        'IndexedInputGenerator can.',
        self.dataset,
        self.source.obstacle,
      )
    if not self._warned and (found := self.step.op_types & graph_ops.STATEFUL_RANDOM):
      log.warning(
        'the model uses the stateful op %s, so a resumed run draws other numbers. Use '
        'tf.random.stateless_* with self.NextSeed().',
        min(found),
      )
    self._warned = True

  def _Finish(self, start: int, stack: batches.Batches, result: protocol.Result) -> list[Trained]:
    results.RaiseFailures(self.StepOf(stack.bucket), result.totals, start)
    rows = np.atleast_2d(result.totals.sums)
    if skipped := int(rows[:, -1].sum()):
      self.ReportBadSteps(start, start + len(stack), skipped)
    trained, size = [], self._parts.steps if self._parts else len(stack)
    for first, sums in zip(range(0, len(stack), size), rows, strict=False):
      last, totals = min(first + size, len(stack)), result.totals._replace(sums=sums)
      if self._parts:  # No hook of the task wants the results.
        means = results.Means.Of(self.step, totals)
      else:
        means = self._Process(stack, result, start + last)
      own = start + last, last - first, means, stack[last - 1 : last]
      tokens = self.source.generator.CountTokens(stack[first:last].arrays)
      if tokens is not None:  # The other hosts' rows are taken to be as full as this one's.
        tokens = int(tokens) * (self._engine.hosts if stack.own_rows else 1)
      trained.append(Trained(*own, skipped=int(sums[-1]), tokens=tokens))
    return trained

  def ReportBadSteps(self, start: int, end: int, count: int) -> None:
    """Warns of `count` rejected steps between two others, and raises if too many were in a row."""
    report, whose = self.BadSteps(), f' of the task {self.owner}' * bool(self.owner)

    def Describe(entry: tuple[int, int]) -> str:
      return f'step {entry[0] + 1:,}, in {self.update.checked[entry[1]]}{whose}'

    labelled = 'SparseSoftmaxCrossEntropyWithLogits' in self.step.op_types
    hint = ' A label out of range gives one too.' * labelled
    if report.in_a_row >= self.update.bad_steps.limit:
      raise errors.CikloError(
        f'{report.in_a_row} steps in a row had a NaN or an infinity; the first was '
        f'{Describe(report.first_in_row)}. None of them changed the weights or a checkpoint.{hint}'
      )
    entries = [entry for entry in report.recent if start <= entry[0] < end]
    listed = '; '.join(map(Describe, entries[-3:]))
    more = f'; and {count - len(entries[-3:])} earlier' if count > len(entries[-3:]) else ''
    log.warning('skipped for a NaN or an infinity: %s%s.%s', listed, more, hint)


def Frozen(model: base_layer.BaseLayer, programs: Sequence[TrainProgram]) -> list[str]:
  """Returns the names of the weights that a run of these programs stores once.

  Those that the learners merely leave out count if nothing else can change them.
  """
  changing = {v.ref() for one in programs for v in (*one.trained, *one.step.writes)}
  own = (v for v in model.variables if v.trainable or variables.IsFrozen(v))
  still = [v for v in own if v.ref() not in changing]
  if any(x.watched for x in programs) or sum(map(memory.Bytes, still)) < _LEAST_UNTRAINED_BYTES:
    still = list(filter(variables.IsFrozen, still))
  return [variables.SpecOf(v).name for v in still]


class FusedProgram(TrainProgram):
  """Follows each train loop with a decode loop in the same call."""

  decoder: scoring.DecodeProgram

  def __init__(
    self,
    runtime: protocol.Engine,
    experiment: experiment_lib.Experiment,
    params: Any,
    reads_data: bool = False,
  ) -> None:
    super().__init__(runtime, experiment, params, reads_data)
    experiment.CheckDecodes()
    self.decoder = scoring.DecodeProgram(runtime, experiment, params.decode_program)
    if self.source.varies or self.decoder.source.varies:
      raise errors.UserError('a fused program needs batches of one shape; pad them.')
    if self.has_buckets or self.decoder.has_buckets:
      raise errors.UserError(
        'a fused program needs batches of one shape. Take the buckets off its inputs, or schedule '
        'training and decoding as two programs.'
      )
    self.epochs_per_call = validation.Validator(params, 'train_program').Integer(
      'num_epochs_per_session_run'
    )
    self._max_steps = int(experiment.task.train.max_steps)
    self.steps_per_run *= self.epochs_per_call

  @property
  def capacity(self) -> int:
    return super().capacity if self.epochs_per_call == 1 else self.epoch_steps

  def Calls(self) -> list[protocol.Call]:
    own = [self.decoder.summary_call] if self.decoder.step.renderers else []
    return super().Calls() + own

  def _Plan(self, step: steps_lib.Step) -> protocol.Call:
    staged = self._engine.stages_batches
    decode = protocol.Segment(self.decoder.step, self.decode_steps if staged else 0, fresh=True)
    pair = [protocol.Segment(step, self.capacity), decode]
    return self._engine.Plan(f'train and {self.decoder.name}', pair * self.epochs_per_call)

  @functools.cached_property
  def decode_steps(self) -> int:
    """The length of a decode loop. A staged call is compiled for it."""
    return len(self._decode_set)

  @functools.cached_property
  def _decode_set(self) -> batches.Batches:
    with self._engine.monitor.In(Phase.INPUT):
      return batches.Concatenate(list(self.decoder.Stream()))

  @functools.cached_property
  def _staged_set(self) -> batches.Batches:
    return self.call.Stage(self._decode_set, segment=1)

  def Advance(self, step: int, limit: int) -> list[Trained]:
    stacks: list[batches.Batches | None] = []
    position = step
    while position < limit and len(stacks) < 2 * self.epochs_per_call:
      end = min(limit, position - position % self.epoch_steps + self.epoch_steps)
      wanted = self._CallLength(position, end) if self.epochs_per_call == 1 else end - position
      stack = self.Take(position, wanted, own_loops=True)
      position += len(stack)
      due = position % self.epoch_steps == 0 or position == self._max_steps
      stacks += [stack, self._staged_set if due and position >= self.decoder.first_step else None]
      if len(stack) < wanted:
        break
    self.settled = False
    with self._engine.monitor.In(Phase.TRAIN), self._pacer.Timing(position - step):
      loops = self.call.Run(stacks + [None] * (2 * self.epochs_per_call - len(stacks)))
    trained = []
    for i in range(0, len(stacks), 2):
      stack, decoded = stacks[i : i + 2]  # type: ignore[assignment]
      trained += self._Finish(step, stack, loops[i])
      step = trained[-1].step
      if decoded:
        results.RaiseFailures(self.decoder.step, loops[i + 1].totals, step)
        trained[-1].decoded = decoded, loops[i + 1]
    self.settled = True
    return trained
