"""A task: a model together with its losses, its decoding and the way it is trained."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, NamedTuple

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.layers import adapters
from ciklo.core.layers import integer
from ciklo.core.layers import pruned
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.training import averaging
from ciklo.core.training import early_stop
from ciklo.core.training import learner
from ciklo.core.training import pruning

# By name: (value, weight). Values are averaged over steps and replicas by their weights.
Metrics = dict[str, tuple[Any, Any]]
# By name: (the outputs, the placeholders), each by name.
Subgraphs = dict[str, tuple[dict[str, Any], dict[str, Any]]]
EVAL_COUNTS = (
  'samples_per_summary',
  'decoder_samples_per_summary',
  'start_eval_after',
  'start_decoder_after',
)
# The fields of `train` that Lingvo's model has too.
_OF_THE_MODEL = """
  async_checkpointing checkpoint_finite_check early_stop ema_decay ema_decay_moving_vars
  ema_schedule enqueue_max_steps init_from_checkpoint_override init_from_checkpoint_rules max_steps
  save_interval_seconds save_interval_steps save_keep_checkpoint_every_n_hours save_max_to_keep
  start_up_delay_steps summary_interval_steps tpu_computation_shape tpu_device_order_mode
  tpu_steps_per_loop
""".split()  # noqa: SIM905


class DecodeFinalizeArgs(NamedTuple):
  """A path without a suffix for files of one pass, and all of its records."""

  decode_out_path: str
  decode_out: list[Any]


def _TrainParams() -> hyperparams.Params:
  p = hyperparams.Params()
  p.Define('max_steps', 4_000_000, 'The step at which training ends.')
  p.Define('tpu_steps_per_loop', 1000, 'Training steps between evaluations, on any device.')
  p.Define('summary_interval_steps', 100, 'Steps that one point of a training curve covers.')
  p.Define('mesh', None, "The devices to train on, such as 'fsdp=4,model=2'.")
  p.Define(
    'mesh_rules', None, "Changes to the mesh's axes for each named one, as {'length': 'model'}."
  )
  learner.DefineFields(p)
  p.Define('learner', None, 'Params of a Learner or a list of them, in place of the fields above.')
  p.Define(
    'max_bad_steps_in_a_row', 25, 'The job fails after this many steps with NaN or infinity.'
  )
  p.Define('ema_decay', 0.0, 'If above 0, evaluation uses moving averages of the weights.')
  p.Define('ema_decay_moving_vars', None, "Whether to average layers' state, such as moments, too.")
  p.Define('lora', adapters.Settings(), 'Low-rank adapters, to train in place of the weights.')
  p.Define('vn_std', 0.0, 'If above 0, the standard deviation of noise on all weights.')
  p.Define('vn_start_step', 200_000_000, 'The first step with that noise.')
  p.Define('early_stop', early_stop.EarlyStop.Params(), 'When to stop ahead of max_steps.')
  p.Define('keep_best_checkpoint', False, "Whether best/ keeps the best by early_stop's metric.")
  p.Define('save_interval_steps', None, 'If set, saves at each multiple of this.')
  p.Define('save_interval_seconds', 600.0, 'Saves when this long has passed since the last save.')
  p.Define('save_max_to_keep', 100, 'Number of recent checkpoints to keep; 0 keeps all.')
  p.Define('save_keep_checkpoint_every_n_hours', 0.5, 'Keeps older ones this far apart; 0 none.')
  p.Define('async_checkpointing', True, 'Whether training goes on while a checkpoint is written.')
  p.Define(
    'init_from_checkpoint_rules',
    {},
    'Warm start: {checkpoint: ([(pattern, name in the checkpoint), ...], [patterns to leave])}.',
  )
  carried.Rare(
    p,
    'init_from_checkpoint_override',
    None,
    'Replaces the one checkpoint named there. Without rules, all weights start from it.',
  )
  carried.Rare(p, 'ema_schedule', None, 'A schedule of the decay, in place of `ema_decay`.')
  carried.Hints(p, 'All replicas start together.', start_up_delay_steps=200)
  carried.Hints(
    p, 'The mesh places the devices.', tpu_device_order_mode=None, tpu_computation_shape=None
  )
  carried.Hints(p, 'No step with a NaN or an infinity is applied.', checkpoint_finite_check=False)
  carried.Refused(p, 'Set `max_steps`.', enqueue_max_steps=-1)
  carried.Refused(
    p, 'Return the losses from `FilterPerExampleTensors`.', keep_per_example_loss=False
  )
  pruning.DefineFields(p)
  integer.DefineSettings(p)
  return p


def _EvalParams() -> hyperparams.Params:
  p = hyperparams.Params()
  p.Define(
    'samples_per_summary',
    None,
    'Most examples to evaluate. 0 is all; None is all, or 1,000 of an input of unknown size.',
  )
  p.Define('decoder_samples_per_summary', None, 'The same for decoding, if it differs.')
  p.Define('start_eval_after', 0, 'Steps before this one are not evaluated.')
  p.Define('start_decoder_after', 0, 'Steps before this one are not decoded.')
  carried.Hints(
    p, 'Side jobs score every checkpoint.', eval_all_checkpoints=False, decode_all_checkpoints=False
  )
  carried.Refused(p, 'Use `--job=evaler_once_<ds>@STEP`.', load_checkpoint_from='')
  return p


class BaseTask(base_layer.BaseLayer):
  """A subclass defines `ComputePredictions` and `ComputeLoss`, and to decode, three more."""

  # Whether it can be traced without knowing the sizes in which its input's buckets differ. On a CPU
  # they then share one uncompiled loop, which starts far sooner than one for each.
  TAKES_ANY_LENGTH = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input', None, "Params of the program's input. The executor fills this in.")
    p.Define('encoder', None, "Params of the task's encoder, if it has one.")
    p.Define('decoder', None, "Params of the task's decoder, if it has one.")
    p.Define('train', _TrainParams(), 'How to train.')
    p.Define('eval', _EvalParams(), 'How to evaluate and decode.')
    carried.Rare(p, 'online_encoder', None, "Params of the task's streaming encoder, if any.")
    carried.Group(p, 'ml_perf', "Fields that a task declares for MLPerf's logs.")
    carried.Rare(p, 'task_global_step', False, "Whether its schedules count only the task's steps.")
    carried.Refused(p, 'Each step adds 1 to the global step.', defer_global_step_update=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    if (train := params.train) and validation.Validator(train, 'task.train').Number('vn_std'):
      params = params.MutableCopy()
      params.vn.Set(scale=train.vn_std, start_step=train.vn_start_step)
      params.vn.global_vn |= not params.vn.per_step_vn
    super().__init__(params)
    self._added: tuple[Metrics, dict[str, Any]] = {}, {}
    self._own_step = None
    if params.task_global_step:
      self._own_step = variables.Scalar(self.step_count_name, variables.Kind.COMMON)

  @classmethod
  def _Instantiate(cls, params: hyperparams.Params, **kwargs: Any) -> Self:
    task = super()._Instantiate(params, **kwargs)
    if 'pruned_weights' in (task.params.train or ()):
      pruned.Attach(task, task.params.train, 'task.train')
    if 'quantize' in (task.params.train or ()):
      integer.Attach(task, task.params.train.quantize, 'task.train.quantize')
    if 'lora' in (task.params.train or ()):
      adapters.Attach(task, task.params.train.lora, 'task.train.lora')
    return task

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    """Sets those fields of a data set's params that follow from the task's; by default none."""

  @classmethod
  def UpdateTargetVocabSize(cls, p: Any, vocab_size: int, wpm_model: str | None = None) -> Any:
    """Has the decoder's class do that to `p.decoder`, and returns `p`."""
    return p.Set(decoder=p.decoder.cls.UpdateTargetVocabSize(p.decoder, vocab_size, wpm_model))

  @functools.cached_property
  def input_generator(self) -> Any:
    """An instance of `params.input`, for its sizes and vocabularies. Batches come from the feed."""
    with tf.init_scope():  # In a step, an iterator that it makes would be run each time.
      return self.params.input.Instantiate()

  @property
  def input(self) -> Any:
    """The same as `input_generator`."""
    return self.input_generator

  @property
  def step_count_name(self) -> str:
    """Names the variable that counts this task's steps, where there is one."""
    return f'{self.path.rpartition(".")[2]}_global_step/var'

  def StepScope(self) -> contextlib.AbstractContextManager[None]:
    """Returns the scope of the task's ops. With `task_global_step`, that is the step in it."""
    if self._own_step is None:
      return contextlib.nullcontext()
    return step_context.GlobalStepContext(self.global_step)

  @functools.cached_property
  def learners(self) -> list[learner.Learner]:
    """The learners that `LearnerParams` describes."""
    return [self._NewChild(p, path, 'loss', False) for path, p in self.LearnerParams().items()]

  def LearnerParams(self) -> dict[str, hyperparams.Params]:
    """Returns copies of `train.learner`, or one learner from the fields of `train`, by path."""
    train, defaults = self.params.train.Copy(), hyperparams.Params()
    learner.DefineFields(defaults)
    if train.learner is None:
      return {'train': learner.ExtractLearnerFromLegacyParams(train)}
    given = train.learner if isinstance(train.learner, (list, tuple)) else [train.learner]
    for name in defaults.GetKeys():
      # The task's class may have its own default, and a learner may have been made from these.
      if train.Get(name) not in [
        None,
        *(x.Get(name) for x in (defaults, self.Params().train, *given)),
      ]:
        raise errors.UserError(
          f'task.train.{name} has no effect when task.train.learner is set; set it on the learner.'
        )
    if isinstance(train.learner, (list, tuple)):
      return {f'train.learner[{i}]': p for i, p in enumerate(train.learner)}
    return {'train.learner': train.learner}

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> Any:
    """Returns the model's outputs for one replica's batch."""
    raise NotImplementedError(f'{type(self).__name__} does not define ComputePredictions.')

  def ComputeLoss(
    self, theta: NestedMap, predictions: Any, input_batch: NestedMap
  ) -> tuple[Metrics, dict[str, Any]]:
    """Returns the metrics, 'loss' among them, and tensors with a row for each example."""
    raise NotImplementedError(f'{type(self).__name__} does not define ComputeLoss.')

  def FPropTower(self, theta: NestedMap, input_batch: NestedMap) -> tuple[Metrics, dict[str, Any]]:
    """Returns `ComputeLoss` of `ComputePredictions`."""
    return self.ComputeLoss(theta, self.ComputePredictions(theta, input_batch), input_batch)

  def FProp(self, theta: NestedMap, input_batch: NestedMap) -> tuple[Metrics, dict[str, Any]]:
    """The forward pass of a train or eval step."""
    self._added = {}, {}
    returned = self.FPropTower(theta, input_batch)
    if not any(self._added):
      return returned
    return {**returned[0], **self._added[0]}, {**returned[1], **self._added[1]}

  def AddEvalMetric(
    self, name: str, value: Any, weight: Any, raise_if_already_added: bool = True
  ) -> None:
    """Adds a metric to those that the running `FProp` returns."""
    if raise_if_already_added and name in self._added[0]:
      raise errors.UserError(f"{type(self).__name__} adds the metric '{name}' twice.")
    self._added[0][name] = value, weight

  def AddPerExampleTensor(self, name: str, value: tf.Tensor) -> None:
    """The same for a tensor with a row for each example."""
    self._added[1][name] = value

  def AdjustGradients(self, vars_gradients: NestedMap) -> NestedMap:
    """May change the `VarGrad`s, which are nested as `vars` is, ahead of clipping."""
    return vars_gradients

  def DeriveScores(self, means: dict[str, float]) -> dict[str, float]:
    """Returns further scores, such as a perplexity, from the means over a whole evaluation."""
    return {}

  def PretrainedValues(self) -> dict[Any, Any]:
    """Returns arrays that replace initial weights, by `variable.ref()`. Only a new run asks."""
    return {}

  def FilterPerExampleTensors(self, per_example: dict[str, Any]) -> dict[str, Any]:
    """Returns those per-example tensors that `ProcessFPropResults` is to get; by default none."""
    return {}

  def ProcessFPropResults(
    self, sess: Any, global_step: int, metrics: Metrics, per_example: dict[str, Any]
  ) -> None:
    """Runs on the host after each device call of a train or eval program, with its results."""

  def Decode(self, input_batch: NestedMap) -> dict[str, Any]:
    """Returns a nest of tensors with a row for each example of the batch."""
    return self.DecodeWithTheta(self.theta, input_batch)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, Any]:
    """May be defined in place of `Decode`."""
    raise NotImplementedError(f'{type(self).__name__} does not define Decode.')

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    """Returns new `metrics.BaseMetric`s, by name, for one pass over a data set."""
    return {}

  def PostProcessDecodeOut(self, decode_out_dict: Any, decode_metrics_dict: dict[str, Any]) -> Any:
    """Updates the metrics from one batch of `Decode`'s outputs, as arrays.

    Returns:
      Records for the decoder's JSON Lines file, as dicts or (key, value) pairs; or None.
    """
    raise NotImplementedError(f'{type(self).__name__} does not define PostProcessDecodeOut.')

  def DecodeFinalize(self, decode_finalize_args: DecodeFinalizeArgs) -> None:
    """Runs on the host after each pass of a decoder."""

  def Inference(self) -> Subgraphs:
    """Builds what an export computes, from placeholders. 'default' is the main subgraph."""
    raise NotImplementedError(f'{type(self).__name__} does not define Inference.')

  # The rest is for use outside a job, as in a unit test.

  @property
  def global_step(self) -> tf.Tensor:
    """The number of finished training steps; with `task_global_step`, of this task's."""
    if self._own_step is None:
      return step_context.GetGlobalStep()
    context = step_context.Current()
    return context.ValueOf(self._own_step) if context else self._own_step

  def GetInputBatch(self) -> NestedMap:
    """Returns the next batch of `input_generator`."""
    return self.input_generator.GetPreprocessedInputBatch()

  def FPropDefaultTheta(self, input_batch: NestedMap | None = None) -> Any:
    """Runs `FProp`, by default on the next batch. Sets `loss` and `eval_metrics`.

    With an input, the metrics also have `num_samples_in_batch`.
    """
    batch = self.GetInputBatch() if input_batch is None else input_batch
    [batch] = batch if isinstance(batch, list) else [batch]  # As `SplitInputBatch` gives it.
    with self.StepScope():
      metrics, per_example = self.FProp(self.theta, batch)
    if self.params.input and 'num_samples_in_batch' not in metrics:
      own, replicas = (
        self.input_generator.GetPerBatchSize(batch),
        self.cluster.num_splits_per_client,
      )
      size = self.input_generator.GlobalBatchSize() if own is None else own * replicas
      size = tf.convert_to_tensor(size)
      metrics = {**metrics, 'num_samples_in_batch': (size, tf.constant(1.0))}
    self.eval_metrics, self.per_example_tensors = dict(metrics), dict(per_example)
    self.loss = self.eval_metrics.get('loss', [None])[0]
    return metrics, per_example

  def BProp(self) -> None:
    """Sets `train_op`, which takes a training step on the batch of `FPropDefaultTheta`."""
    model = self.parent if isinstance(self.parent, SingleTaskModel) else None
    if self.params.train.ema_decay and not model:
      self.check.Fail('train.ema_decay', '0 for BProp, unless a SingleTaskModel holds the task')
    self.check.Choice('train.ema_schedule', [None])
    self.check.Choice('train.pruning_hparams_dict', [None, {}])
    ops = tf.compat.v1.get_collection(step_context.STATE_UPDATES)
    free = self.vars.Filter(lambda v: not variables.IsFrozen(v))
    for one in self.learners:
      with self.StepScope():
        _, op, stats = one.Apply(self.eval_metrics, free, None, self.AdjustGradients)
      self.eval_metrics |= {f'{name}/{one.params.name}': pair for name, pair in stats.items()}
      ops.append(op)
    with tf.control_dependencies(ops):
      ops = [self.PostTrainingStepUpdate()]
    if model and model.ema:
      with tf.control_dependencies(ops):
        ops = [model.ema.apply(model.variables_for_ema)]
      with tf.control_dependencies(ops):
        ops = [tf.group(*ops, self.PostEmaUpdate())]
    with tf.control_dependencies(ops):
      counts = [x for x in (variables.GlobalStep(), self._own_step) if x is not None]
      self.train_op = tf.group([x.assign_add(1, read_value=False) for x in counts])


class BaseModel(base_layer.BaseLayer):
  """Holds tasks with their input. A job builds one only for several tasks."""

  NAMES_ITS_VARIABLES = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='model')
    train = _TrainParams()
    p.Define('input', None, 'The input.')
    p.Define(
      'train', train.Delete(*set(train.GetKeys()) - set(_OF_THE_MODEL)), "Replaces the task's."
    )
    carried.Hints(p, 'The job knows this itself.', model=None, cluster=None, build_data=None)
    return p

  @property
  def global_step(self) -> tf.Tensor:
    """The number of finished training steps."""
    return step_context.GetGlobalStep()


class SingleTaskModel(BaseModel):
  """A model of one task."""

  @classmethod
  def Params(cls, task_params: Any = None) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('task', task_params, 'The task.')
    if task_params:
      p.Set(name=task_params.name or p.name, input=task_params.input)
      hyperparams.CopyFieldsSubsetTo(task_params.train or p.train, p.train, _OF_THE_MODEL)
    return p

  @staticmethod
  def TaskParams(p: hyperparams.Params) -> Any:
    """Returns the params of the task, with what was set on the model."""
    task = base_layer.BaseLayer.CopyBaseParams(p, p.task.MutableCopy())
    hyperparams.CopyFieldsSubsetTo(p.train, task.train, _OF_THE_MODEL)
    return task

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    p.task = p.task.MutableCopy().Set(input=p.input or p.task.input)
    self.CreateChild('task', p.task)
    self._task, self.tasks = self.task, [self.task]
    decay, self.ema = p.task.train and p.task.train.ema_decay, None
    if decay:  # It makes its variables in `BProp`.
      self.ema = tf.train.ExponentialMovingAverage(decay, num_updates=variables.GlobalStep())
    for layer in self.task.Walk():
      vars(layer).setdefault('ema', self.ema)

  @property
  def variables_for_ema(self) -> list[tf.Variable]:
    """Those that `ema` averages."""
    weights = [v for v in self.trainable_variables if not variables.IsFrozen(v)]
    whole = self.task.params.train.ema_decay_moving_vars
    return weights + averaging.State(self.variables, whole)

  def GetTask(self, task_name: None = None) -> Any:
    """Returns the task."""
    if task_name:
      raise errors.Refused(f'a single task has no name to be asked for, such as {task_name!r}.')
    return self.task

  def SampleTask(self, global_step: Any) -> Any:
    """Returns the task of a step, which is always the one."""
    return self.task

  def ConstructFPropGraph(self) -> None:
    """Calls the task's `FPropDefaultTheta`."""
    self.task.FPropDefaultTheta()

  def ConstructFPropBPropGraph(self) -> None:
    """Calls the task's `FPropDefaultTheta` and `BProp`."""
    self.task.FPropDefaultTheta()
    self.task.BProp()

  def ConstructDecodeGraph(
    self, task_name: None = None, input_batch: Any = None
  ) -> tuple[Any, Any]:
    """Returns a batch, by default the next, and the task's `Decode` of it."""
    batch = input_batch or self.GetTask(task_name).GetInputBatch()
    return batch, self.task.Decode(batch)
