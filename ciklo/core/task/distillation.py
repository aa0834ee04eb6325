"""Distillation (Hinton et al., 2015): a student learns from labels and from a teacher's outputs."""

from __future__ import annotations

from collections.abc import Collection, Iterator
import contextlib
import logging
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import cluster_factory
from ciklo.core.base import context as context_lib
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.task import base_model
from ciklo.core.tensors import checks
from ciklo.core.training import schedule

log = logging.getLogger('ciklo')

Effect = step_context.Effect
# The fields of `train` that add variables to a model, and so have to stay with a teacher.
_SHAPING = ('lora', 'pruned_weights', 'quantize')


class DistillationTask(base_model.BaseTask):
  """Trains on a mix of the student's own loss and `ComputeDistillationLoss`.

  Evaluation, decoding and exports are the student's alone. A student may define two more methods:
  `Augmented(theta, batch)` returns the training batch that both models are to see, and
  `LogitWeights(batch)` a weight for each row of its `logits`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('student', None, 'The task to train, with its `train` and `eval` set to None.')
    p.Define('teacher', None, 'The same for the teacher. Those of `teacher_run` take their place.')
    p.Define(
      'distillation_loss_weight',
      schedule.ConstantOne.Params(),
      "A schedule of the teacher's share in the loss, from 0 to 1. The rest is the labels'.",
    )
    p.Define(
      'teacher_target_type',
      'truth',
      "'truth' gives both models the batch. With 'beam' the student gets the one that the "
      "teacher's `ComputeBeamPredictions` returns.",
    )
    p.Define('beam_search_temperature', 1.0, 'An argument of `ComputeBeamPredictions`.')
    p.Define('train_teacher', False, 'Whether the teacher is trained too, and so is not frozen.')
    p.Define(
      'teacher_run',
      '',
      "The log directory with the teacher's params and weights, as DIR, DIR@STEP or DIR@best.",
    )
    # A subclass that was written for Lingvo is likely to define this itself.
    carried.Rare(p, 'temperature', 1.0, "Divides both models' logits, to soften their outputs.")
    return p

  @classmethod
  def Around(cls, student: hyperparams.Params, teacher: Any = None) -> Any:
    """Returns params with the name, the seed, the `train` and the `eval` of a plain task's."""
    p = hyperparams.CopyFieldsSubsetTo(
      student, cls.Params(), ['name', 'random_seed', 'train', 'eval']
    )
    p.student = student.MutableCopy().Set(name='', random_seed=None, train=None, eval=None)
    return p.Set(teacher=teacher and AsTeacher(teacher))

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    """Has the student do that, and then the teacher, unless a pretrained tokenizer is chosen."""
    if IsTask(params.student):
      params.student.cls.ConfigureInput(params.student, input_params)
    chosen = getattr(getattr(input_params, 'tokenizer', None), 'pretrained', '')
    if IsTask(params.teacher) and not chosen:
      with _OfAnotherKind(params):
        params.teacher.cls.ConfigureInput(params.teacher, input_params)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, is_plain = self.params, type(self) is DistillationTask
    self.check.Choice('train_teacher', [False, True])
    self.check.Choice('teacher_target_type', ['truth'] + ['beam'] * (not is_plain))
    self.check.Number('beam_search_temperature', ends='(]')
    if is_plain and p.beam_search_temperature != 1:
      self.check.Fail('beam_search_temperature', '1 without a search; set `temperature`')
    if p.teacher_run and self.parent and not isinstance(self.parent, base_model.SingleTaskModel):
      self.check.Fail('teacher_run', "'' in one of several tasks; give it a `teacher`")
    # A job that only scores or exports thus never loads the teacher. A subclass might look at it.
    if p.train_teacher or not (is_plain and self.do_eval and context_lib.Current().store):
      self._CreateTeacher()
    student = self._Child('student')
    for field in ('train', 'eval'):
      if p.student.Get(field) not in (None, student.Get(field)):
        self.check.Fail(f'student.{field}', f"None, as the outer task's `{field}` holds")
      student.Set(**{field: p.Get(field) or student.Get(field)})
    self.CreateChild('student', student)
    self.CreateChild('distillation_loss_weight', p.distillation_loss_weight)
    if 'input_generator' in vars(self.student):  # An export checks the vocabulary of this one.
      self.input_generator = self.student.input_generator
    tasks = [x for x in self.children.values() if isinstance(x, base_model.BaseTask)]
    self.TAKES_ANY_LENGTH = is_plain and all(x.TAKES_ANY_LENGTH for x in tasks)
    if 'teacher' in self.children and not self.do_eval:
      self._Review()

  @classmethod
  def _Instantiate(cls, params: hyperparams.Params, **kwargs: Any) -> Self:
    # `BaseTask` would give both models adapters. The student has made its own.
    task = super(base_model.BaseTask, cls)._Instantiate(params, **kwargs)
    if 'teacher' in task.children and not task.params.train_teacher:
      for layer in task.teacher.Walk():
        layer.evaluates_only = True
      for variable in task.teacher_variables:
        variables.Freeze(variable)
    return task

  @property
  def teacher_variables(self) -> list[tf.Variable]:
    """The teacher's weights, statistics and masks, but for those that the student shares."""
    shared = {v.ref() for v in self.student.variables}
    kinds = variables.Kind.WEIGHT, variables.Kind.AVERAGED, variables.Kind.COMMON
    own = (v for v in self.teacher.variables if v.ref() not in shared)
    return [v for v in own if variables.SpecOf(v).kind in kinds]

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns those of the `teacher` and of the `student`; after a search, `teacher_beam_prob`."""
    p, out = self.params, NestedMap()
    if hasattr(self.student, 'Augmented'):
      input_batch = self.student.Augmented(theta.student, input_batch)
    with self._Teaching():
      if p.teacher_target_type == 'truth':
        out.teacher = self.teacher.ComputePredictions(theta.teacher, input_batch)
      else:
        out.teacher, input_batch, out.teacher_beam_prob = self.teacher.ComputeBeamPredictions(
          theta.teacher, input_batch, p.beam_search_temperature
        )
    out.student = self.student.ComputePredictions(theta.student, input_batch)
    return out

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    """Mixes the metrics that both losses have, and keeps the others as they are."""
    truth, rows = self.student.ComputeLoss(theta.student, predictions.student, input_batch)
    truth = {**truth, 'student_groundtruth_loss': truth['loss']}
    if self.params.train_teacher:
      with _Without([Effect.INCREMENT]):  # Counters go by their names, and the student has counted.
        own = self.teacher.ComputeLoss(theta.teacher, predictions.teacher, input_batch)[0]['loss']
      truth |= {'teacher_groundtruth_loss': own, 'loss': _Mean(own, truth['loss'], 1, 1)}
    taught, more_rows = self.ComputeDistillationLoss(theta, predictions, input_batch)
    share = tf.cast(self.distillation_loss_weight.Value(), tf.float32)
    message = f'{self.path}.distillation_loss_weight has to stay between 0 and 1.'
    checks.Check(tf.abs(share - 0.5) < 0.5001, checks.Mistake(message))
    both = [name for name in truth if name in taught]
    mixed = {name: _Mean(truth[name], taught[name], 1 - share, share) for name in both}
    return {**truth, **taught, 'distillation_loss': taught['loss'], **mixed}, {**rows, **more_rows}

  def ComputeDistillationLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    """Returns metrics with a 'loss', and per-example tensors, as `ComputeLoss` does.

    This one is T^2 KL(softmax(teacher / T) || softmax(student / T)) of their `logits`, at the
    temperature T. The factor keeps the gradient's size as T changes.
    """
    teacher, student, weights = self._Comparable(predictions, input_batch)
    temperature = self.check.Number('temperature', ends='(]')
    wanted, found = (tf.nn.log_softmax(x / temperature) for x in (teacher, student))
    # A class that the teacher rules out may have the logit -inf.
    divergence = tf.reduce_sum(tf.math.multiply_no_nan(wanted - found, tf.exp(wanted)), -1)
    agrees = tf.cast(tf.equal(tf.argmax(teacher, -1), tf.argmax(student, -1)), tf.float32)
    total = tf.reduce_sum(weights)
    return {
      name: (tf.math.divide_no_nan(tf.reduce_sum(x * weights), total), total)
      for name, x in {'loss': temperature**2 * divergence, 'teacher_agreement': agrees}.items()
    }, {}

  def FPropTower(
    self, theta: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    """In evaluation, is the student's `FProp`."""
    if self.do_eval:
      return self.student.FProp(theta.student, input_batch)
    self.student._added, self.teacher._added = self._added, ({}, {})
    return super().FPropTower(theta, input_batch)

  def PretrainedValues(self) -> dict[Any, Any]:
    """Returns those of both models. A teacher that comes from a run is not asked."""
    given = {} if self.params.teacher_run else self.teacher.PretrainedValues()
    return given | self.student.PretrainedValues()

  def AdjustGradients(self, vars_gradients: NestedMap) -> NestedMap:
    own = (name for name in ('teacher', 'student') if vars_gradients.get(name))
    changed = {name: self.children[name].AdjustGradients(vars_gradients[name]) for name in own}
    return NestedMap(vars_gradients, **changed)

  def DeriveScores(self, means: dict[str, float]) -> dict[str, float]:
    return self.student.DeriveScores(means)

  def FilterPerExampleTensors(self, per_example: dict[str, Any]) -> dict[str, Any]:
    return self.student.FilterPerExampleTensors(per_example)

  def ProcessFPropResults(
    self, sess: Any, global_step: int, metrics: base_model.Metrics, per_example: dict[str, Any]
  ) -> None:
    self.student.ProcessFPropResults(sess, global_step, metrics, per_example)

  def Decode(self, input_batch: NestedMap) -> dict[str, Any]:
    if base_layer.Overrides(type(self), DistillationTask, 'DecodeWithTheta'):
      return super().Decode(input_batch)
    return self.student.Decode(input_batch)

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    return self.student.CreateDecoderMetrics()

  def PostProcessDecodeOut(self, dec_out_dict: Any, dec_metrics_dict: dict[str, Any]) -> Any:
    return self.student.PostProcessDecodeOut(dec_out_dict, dec_metrics_dict)

  def DecodeFinalize(self, decode_finalize_args: base_model.DecodeFinalizeArgs) -> None:
    self.student.DecodeFinalize(decode_finalize_args)

  def Inference(self) -> base_model.Subgraphs:
    if not base_layer.Overrides(type(self.student), base_model.BaseTask, 'Inference'):
      name = type(self.student).__name__
      raise errors.UserError(f'the student cannot be exported: {name} has no Inference().')
    return self.student.Inference()

  def _Child(self, name: str) -> Any:
    """Returns a model's params on this task's input, with its class's `train` and `eval`."""
    own = self.params.Get(name)
    if not IsTask(own) or issubclass(own.cls, DistillationTask):
      other = ', unless `teacher_run` names a run' * (name == 'teacher')
      self.check.Fail(name, f'the params of a task other than a DistillationTask{other}')
    own = own.MutableCopy().Set(name=name, input=self.params.input or own.input)
    return hyperparams.CopyFieldsSubsetTo(own.cls.Params(), own, ['train', 'eval'])

  def _CreateTeacher(self) -> None:
    teacher, given = self._Child('teacher'), self.params.teacher
    if given.eval not in (None, teacher.eval):
      self.check.Fail('teacher.eval', 'None')
    if given.train not in (None, teacher.train):
      if set(given.train.GetKeys()) - set(_SHAPING):
        self.check.Fail('teacher.train', 'None, or as `DistillationTask.Around` leaves it')
      teacher.train.MergeCommonKeysFrom(given.train)
    with _OfAnotherKind(self.params):
      self.CreateChild('teacher', teacher)

  def _Review(self) -> None:
    """Names what would keep the two models from meaning the same."""
    p = self.params
    if p.teacher_target_type == 'beam' and not hasattr(self.teacher, 'ComputeBeamPredictions'):
      name = type(self.teacher).__name__
      self.check.Fail('teacher_target_type', f"'truth', as {name} has no ComputeBeamPredictions")
    names = [list(getattr(x, 'class_names', None) or []) for x in (p.teacher, p.student)]
    if all(names) and names[0] != names[1]:
      log.warning(
        "the teacher's class_names, %s, are not the student's, %s. Classes are paired by position.",
        *(errors.Excerpt(str(x)) for x in names),
      )
    for method in (self.student.FProp, self.student.FPropTower):
      if not method.__module__.startswith('ciklo.'):
        log.warning(
          "only evaluation calls the student's %s; training calls ComputePredictions and "
          'ComputeLoss.',
          method.__qualname__,
        )

  @contextlib.contextmanager
  def _Teaching(self) -> Iterator[None]:
    """A frozen teacher acts as in evaluation, and adds nothing to the losses and the summaries."""
    with _OfAnotherKind(self.params), contextlib.ExitStack() as stack:
      if not self.params.train_teacher:
        stack.enter_context(cluster_factory.SetEval(True))
        stack.enter_context(_Without(set(Effect) - {Effect.WRITE, Effect.FAILURE}))
      yield

  def _Comparable(self, predictions: NestedMap, batch: NestedMap) -> list[tf.Tensor]:
    """Returns the teacher's and the student's logits [..., classes], and their weights [...]."""
    way_out = 'or define ComputeDistillationLoss in a subclass of DistillationTask.'
    if 'teacher_beam_prob' in predictions:
      raise errors.UserError(f"set {self.path}.teacher_target_type to 'truth', {way_out}")
    logits: list[Any] = []
    for name in ('teacher', 'student'):
      own = predictions[name]
      logits.append(own.get('logits') if isinstance(own, dict) else None)
      if not tf.is_tensor(logits[-1]):
        owner = type(self.children[name]).__name__
        raise errors.UserError(
          f'{owner}.ComputePredictions returns no NestedMap with `logits`. Change it, {way_out}'
        )
    teacher, student = logits
    if not teacher.shape.is_compatible_with(student.shape):
      raise errors.UserError(
        f"the teacher's logits are {teacher.shape} and the student's {student.shape}. Give both "
        f'the same classes, {way_out}'
      )
    if hasattr(self.student, 'LogitWeights'):
      weights = self.student.LogitWeights(batch)
    elif student.shape.rank == 2 and 'weight' in batch:
      weights = tf.reshape(batch.weight, [-1])
    else:
      weights = None
    if weights is None or not weights.shape.is_compatible_with(student.shape[:-1]):
      raise errors.UserError(
        f'it is not known which rows of the logits count. Have {type(self.student).__name__}.'
        f'LogitWeights(batch) return weights of the shape {student.shape[:-1]}, {way_out}'
      )
    return [tf.cast(x, tf.float32) for x in (tf.stop_gradient(teacher), student, weights)]


def IsTask(params: Any) -> bool:
  """Whether `params` are those of a task."""
  return base_layer.IsLayerParams(params) and issubclass(params.cls, base_model.BaseTask)


def Distils(params: Any) -> bool:
  """Whether `params` are those of a `DistillationTask`."""
  return IsTask(params) and issubclass(params.cls, DistillationTask)


def Decoding(params: Any) -> Any:
  """Returns the params of the task that defines how a task decodes: its own, or its student's."""
  if not (Distils(params) and IsTask(params.student)):
    return params
  methods = 'Decode', 'DecodeWithTheta'
  own = any(base_layer.Overrides(params.cls, DistillationTask, x) for x in methods)
  return params if own else params.student


def AsTeacher(task: Any) -> Any:
  """Returns a copy of the params of a task, or of its student, without the way it is trained."""
  model = (task.student if Distils(task) else task).MutableCopy()
  train, usual = task.train and task.train.MutableCopy(), model.cls.Params().train
  kept = [
    name for name in _SHAPING if train and name in train and train.Get(name) != usual.Get(name)
  ]
  train = train.Delete(*set(train.GetKeys()) - set(kept)) if kept else None
  return model.Set(name='', input=None, train=train, eval=None)


def _Mean(a: Any, b: Any, share_of_a: Any, share_of_b: Any) -> tuple[tf.Tensor, tf.Tensor]:
  """Joins two metrics, each with its weight multiplied by its share."""
  sums = share_of_a * step_context.Weighted(*a) + share_of_b * step_context.Weighted(*b)
  return tf.math.divide_no_nan(sums[0], sums[1]), sums[1]


@contextlib.contextmanager
def _Without(kinds: Collection[Effect]) -> Iterator[None]:
  """Discards some of the side effects that a block asks for."""
  if (context := step_context.Current()) is None:
    yield
    return
  earlier = {key: x for key, x in context.effects.items() if key[0] in kinds}
  renderers = dict(context.renderers)
  yield
  context.effects = earlier | {key: x for key, x in context.effects.items() if key[0] not in kinds}
  if Effect.SUMMARY in kinds:
    context.renderers = renderers


@contextlib.contextmanager
def _OfAnotherKind(params: Any) -> Iterator[None]:
  """A teacher that has trained has sound code, so a field that it misses is one of the input."""
  try:
    yield
  except AttributeError as error:
    if not params.teacher_run:
      raise
    raise errors.UserError(
      f'the teacher of {params.teacher_run}, a {params.teacher.cls.__name__}, cannot read the '
      f'input of this run: {str(error).rstrip(".")}. Name a run of the same kind of task.'
    ) from None
