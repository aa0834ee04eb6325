"""Descriptions of programs, and of the schedule over them. `ciklo.executors` runs them."""

from collections.abc import Sequence
from typing import Any

from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams

OTHER_ARGUMENTS = (
  'train_summary_interval_steps',
  'async_postprocess',
  'experimental_async_postprocess',
  'spmd',
  'train_max_metrics',
)
_FROM_THE_JOB = 'Leave it to the job.'


class BaseProgram:
  """One kind of step, in a loop over one data set."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = hyperparams.InstantiableParams(cls)
    p.Define('dataset_name', '', "The experiment's method that gives the input.")
    p.Define(
      'steps_per_loop',
      None,
      'In training, the steps of one run of the program. Otherwise the most batches in one device '
      'call, and all that are read from an input of unknown size; None or -1 sets no limit.',
    )
    carried.Hints(
      p,
      'The executor sizes and names its programs.',
      name='base_program',
      num_threads=1,
      max_metrics=256,
      spmd=False,
    )
    carried.Hints(p, 'A job reports how long it waits for input.', write_train_input_stats=False)
    carried.Refused(
      p,
      _FROM_THE_JOB,
      task=None,
      task_name=None,
      logdir=None,
      num_splits_per_client=None,
      ml_perf=None,
    )
    return p


class TrainProgram(BaseProgram):
  """Updates the weights."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Rare(p, 'summary_interval_steps', None, "If set, replaces the task's.")
    return p


class EvalProgram(BaseProgram):
  """Averages the metrics of `ComputeLoss` over a data set."""


class DecodeProgram(BaseProgram):
  """Runs `Decode` over a data set, and `PostProcessDecodeOut` on the host."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Refused(p, "Set the input's `resettable`.", decode_until_out_of_range=False)
    carried.Refused(p, 'Gather the batches in a metric.', postprocess_all_at_once=False)
    carried.Refused(p, 'Run a decoder as a side job.', trigger_offset=0, trigger_interval=1)
    return p


class FusedTrainDecodeProgram(TrainProgram):
  """A train loop and then a decode loop, joined by a control dependency in one session call."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('decode_program', DecodeProgram.Params(), 'The decode half. Its data stay in memory.')
    p.Define('num_epochs_per_session_run', 1, 'Pairs of loops in one call.')
    return p


class SimpleProgramSchedule:
  """Runs the train program, then each eval and decode program, until training ends."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = hyperparams.InstantiableParams(cls)
    p.Define('train_program', None, 'Params of a TrainProgram or FusedTrainDecodeProgram.')
    p.Define('train_executions_per_eval', 1, 'Runs of the train program between evaluations.')
    p.Define('eval_programs', [], 'Params of EvalPrograms and DecodePrograms.')
    carried.Hints(p, 'Each program names its data set.', dataset_names=[])
    carried.Hints(p, 'Each batch is post-processed in turn.', async_postprocess=True)
    carried.Refused(
      p, _FROM_THE_JOB, task_dict=None, task_name=None, logdir=None, num_splits_per_client=None
    )
    carried.Refused(p, 'Read the scores from the log directory.', emails=[], summary_exporter=None)
    carried.Refused(p, 'Use `--job=evaler_once_<ds>@STEP`.', checkpoint_to_load=None)
    ml_perf = carried.Group(p, 'ml_perf', "Lingvo's settings for MLPerf.")
    carried.Hints(
      ml_perf,
      "MLPerf's log is not written.",
      benchmark_name=None,
      submission_metadata=None,
      steps_per_epoch=None,
    )
    carried.Refused(
      ml_perf,
      'Set `train.max_steps` and `train.early_stop`.',
      decoder_metric_name=None,
      decoder_metric_success_threshold=None,
      max_steps_to_train=None,
    )
    return p


class MultiTaskProgramSchedule:
  """A schedule for each of several tasks. They may differ in their eval and decode programs."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = hyperparams.InstantiableParams(cls)
    p.Define('program_schedule_dict', {}, "By the task's name, a `SimpleProgramSchedule`.")
    return p


def SimpleProgramScheduleForTask(
  train_dataset_name: str,
  train_steps_per_loop: int,
  eval_dataset_names: Sequence[str],
  eval_steps_per_loop: int | Sequence[int] | None,
  decode_steps_per_loop: int | Sequence[int] | None = 0,
  **others: Any,
) -> hyperparams.InstantiableParams[SimpleProgramSchedule]:
  """Describes training, with an eval and a decode program for each of `eval_dataset_names`.

  The last two arguments are one value, or one for each data set. 0 leaves the program out.
  `others` may be Lingvo's `train_summary_interval_steps`, or one of its hints.
  """
  interval = others.pop('train_summary_interval_steps', None)
  if unknown := [name for name, value in others.items() if value and name not in OTHER_ARGUMENTS]:
    raise errors.UserError(
      f'SimpleProgramScheduleForTask has no {", ".join(unknown)}. A decoder reads '
      'its whole data set, and post-processes each batch in turn.'
    )
  p = SimpleProgramSchedule.Params()
  p.train_program = TrainProgram.Params().Set(
    dataset_name=train_dataset_name,
    steps_per_loop=train_steps_per_loop,
    summary_interval_steps=interval,
  )
  for i, name in enumerate(eval_dataset_names):
    for cls, steps in ((EvalProgram, eval_steps_per_loop), (DecodeProgram, decode_steps_per_loop)):
      if isinstance(steps, Sequence):
        if len(steps) != len(eval_dataset_names):
          raise errors.UserError(f'{list(steps)} needs one value for each of {eval_dataset_names}.')
        steps = steps[i]
      if steps:
        p.eval_programs.append(cls.Params().Set(dataset_name=name, steps_per_loop=steps))
  return p


def FusedProgramScheduleForTask(
  train_dataset_name: str,
  train_steps_per_loop: int,
  decode_dataset_name: str,
  decode_steps_per_loop: int = -1,
  num_epochs_per_session_run: int = 1,
) -> hyperparams.InstantiableParams[SimpleProgramSchedule]:
  """Describes a schedule of one `FusedTrainDecodeProgram`."""
  fused = FusedTrainDecodeProgram.Params().Set(
    dataset_name=train_dataset_name,
    steps_per_loop=train_steps_per_loop,
    num_epochs_per_session_run=num_epochs_per_session_run,
  )
  fused.decode_program.Set(dataset_name=decode_dataset_name, steps_per_loop=decode_steps_per_loop)
  return SimpleProgramSchedule.Params().Set(train_program=fused)


MLPerfProgramScheduleForTask = FusedProgramScheduleForTask
