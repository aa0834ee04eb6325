"""The params of a run of several tasks."""

from collections.abc import Iterator, Mapping
import logging
from typing import Any

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import literals
from ciklo.core.config import text
from ciklo.core.config import validation
from ciklo.core.model import base_layer
from ciklo.core.task import base_model
from ciklo.core.task import base_model_params
from ciklo.core.task import experiment
from ciklo.core.task import multitask
from ciklo.core.task import program
from ciklo.core.text import tokenizer

log = logging.getLogger('ciklo')

_TASKS = 'task.task_params.'


class MultiTaskExperiment(experiment.Experiment):
  """Its `task` is a `MultiTaskModel`, and `input` and `datasets` have a field for each task.

  To programs and jobs, `Dev` of the task `a` is the data set `Dev_a`.
  """

  def __init__(self, key: str, definition: base_model_params.MultiTaskModelParams) -> None:
    model = definition.Model()
    if not (base_layer.IsLayerParams(model) and issubclass(model.cls, multitask.MultiTaskModel)):
      raise errors.UserError(f"{key}.Model() has to return a MultiTaskModel's Params.")
    names, datasets = model.cls.TaskNames(model), definition.GetAllDatasetParams()
    if len({name.lower() for name in names}) < len(names):
      raise errors.UserError(f"the names of {key}'s tasks have to differ in more than case.")
    for dataset, inputs in datasets.items():
      for name in set(inputs.GetKeys()) - set(names):
        raise errors.UserError(f"{key}.{dataset}() has an input for '{name}', which is no task.")
    own = definition.ProgramSchedule()
    schedule = _Joined(key, _Schedules(key, model, datasets, own), datasets)
    self._Hold(key, definition.SIZES_OF, model, datasets, schedule, chose=own is not None)
    for name in set(names) - set(self.params.input.GetKeys()):
      raise errors.UserError(f"{key}.{self._train_name}() has no input for the task '{name}'.")
    self._told = False

  @property
  def task_names(self) -> list[str]:
    return self.task.cls.TaskNames(self.task)

  @property
  def datasets(self) -> dict[str, Any]:
    return {name: self.params.Get(path) for name, (path, _) in self._Places().items()}

  @property
  def training_sets(self) -> list[str]:
    return [f'{self._train_name}_{name}' for name in self.task_names]

  def DatasetName(self, name: str) -> str:
    if own := self._Spelled(name):
      raise errors.UserError(f"{self.key} has a '{name}' for each task: {', '.join(own)}.")
    return super().DatasetName(name)

  def DatasetsOf(self, name: str, task_name: str = '') -> list[str]:
    if task_name:
      return [self.DatasetName(f'{name}_{self._Known(task_name)}')]
    return self._Spelled(name) or [self.DatasetName(name)]

  def OwnerOf(self, dataset: str) -> str:
    return self._Places()[self.DatasetName(dataset)][1]

  def OfTask(self, task_name: str) -> experiment.Experiment:
    if not task_name:
      raise errors.UserError(
        f'{self.key} has several tasks. Name one with --model_task_name: '
        f'{", ".join(self.task_names)}.'
      )
    return _OneTask(self, self._Known(task_name))

  def Input(self, dataset: str) -> Any:
    p, name = self._Configured(dataset), self.OwnerOf(dataset)
    train = f'{self._train_name}_{name}'
    if 'train_input' in p and p.train_input is None and self.DatasetName(dataset) != train:
      p.train_input = self._Configured(train)
    if self.task.share_vocabulary and 'vocabulary_inputs' in p:
      every = map(self._Configured, self.training_sets)
      p.vocabulary_inputs = [x for x in every if 'vocabulary_inputs' in x]
    return p

  def Task(self, dataset: str) -> Any:
    name, model = self.OwnerOf(dataset), self.task.Copy()
    model.input = hyperparams.Params()
    for other, train in zip(self.task_names, self.training_sets, strict=True):
      model.input.Define(other, self.Input(dataset if other == name else train), 'Its input.')
    return _InModel.Of(model, name)

  def TaskOf(self, dataset: str) -> Any:
    return self.task.cls.TaskParams(self.task, self.OwnerOf(dataset))

  def WarmStartRules(self) -> dict[str, Any]:
    joined = dict(super().WarmStartRules())
    for name in self.task_names:
      owner = f'{_TASKS}{name}.train'
      for path, rules in experiment.WarmStartRules(self.params.Get(owner), owner).items():
        if joined.setdefault(path, rules) != rules:
          raise errors.UserError(
            f'{owner}.init_from_checkpoint_rules is the second with rules for {path}. Give them '
            'all in train.init_from_checkpoint_rules.'
          )
    return joined

  def TrainOnly(self, task_name: str) -> None:
    self.task.only_task = self._Known(task_name)
    log.info('Only the task %s trains, as --model_task_name names it.', task_name)

  def Validate(self) -> None:
    super().Validate()
    model = self.task
    if model.share_vocabulary:
      self._CheckSharing()
    if self._told:
      return
    self._told = True
    if model.task_schedule is not None and len(model.task_probs):
      log.warning('task_probs has no effect, as task_schedule is set.')
    defaults = base_model.BaseTask.Params().train
    asked = {key.split('.')[2] for key in self._overridden if key.startswith('task.train.')}
    for name in self.task_names:
      own = model.task_params.Get(name).train
      if fields := [
        x
        for x in multitask.RunFields(model)
        if x not in asked and own.Get(x) not in (defaults.Get(x), model.train.Get(x))
      ]:
        log.warning(
          f'task_params.{name} sets train.{", train.".join(fields)}, but the run follows the '
          "model's `train` in that."
        )

  def _TaskKeys(self) -> list[str]:
    return [_TASKS + name for name in self.task_names]

  def _Qualified(self, key: str) -> str:
    own = ('task_params.', 'task_probs.', 'task_schedule.')
    return f'task.{key}' if key.startswith(own) else super()._Qualified(key)

  def _Targets(self, entry: literals.Entry) -> list[str]:
    """`input.x` and a task's `train.x` reach each task that has them, and `input.a.x` only `a`."""
    key, names = entry.key, self.task_names
    root, dot, rest = key.partition('.')
    if (root == 'input' or root.startswith('datasets[')) and rest.partition('.')[0] not in names:
      keys = [entry._replace(key=f'{root}.{name}{dot}{rest}') for name in names]
      found = [path for one in keys for path in experiment.Experiment._Targets(self, one)]
      return list(filter(self._Has, found)) or found[:1]
    if root == 'input' and rest.partition('.')[2] in ('cls', 'name'):
      return [key]
    if root == 'task' and not self._Has(key):
      return list(filter(self._Has, (f'{x}.{rest}' for x in self._TaskKeys()))) or [key]
    return super()._Targets(entry)

  def _FieldKey(self, path: str, field: str) -> str:
    name = path.removeprefix(_TASKS).partition('.')[0]
    return field.replace('input.', f'input.{name}.', 1) if field.startswith('input.') else field

  def _Places(self) -> dict[str, tuple[str, str]]:
    """Returns the path and the task of each input, by the name of its data set."""
    roots = {self._train_name: 'input'} | {x: f"datasets['{x}']" for x in self.params.datasets}
    return {
      f'{dataset}_{name}': (f'{root}.{name}', name)
      for dataset, root in roots.items()
      for name in self.params.Get(root).GetKeys()
    }

  def _Spelled(self, dataset: str) -> list[str]:
    """Returns each task's data set of that name."""
    found = self._Places().items()
    return [name for name, (_, task) in found if name.lower() == f'{dataset}_{task}'.lower()]

  def _Known(self, task_name: str) -> str:
    if task_name not in self.task_names:
      raise errors.UserError(
        f"{self.key} has no task '{task_name}'; it has {', '.join(self.task_names)}."
        + errors.Suggest(task_name, self.task_names)
      )
    return task_name

  def _Configured(self, dataset: str) -> Any:
    p = experiment.Configured(self.TaskOf(dataset), self.datasets[self.DatasetName(dataset)])
    if not (self.task.share_vocabulary and 'vocabulary_inputs' in p):
      for one in _Tokenizers(p):
        one.vocab_folder = self.OwnerOf(dataset)
    return p

  def _CheckSharing(self) -> None:
    inputs = {x: self.datasets[x] for x in self.training_sets}
    texts = {x: p.tokenizer for x, p in inputs.items() if 'vocabulary_inputs' in p}
    if len(texts) < 2:
      validation.Validator(self.task, 'task').Fail(
        'share_vocabulary', 'False, unless two tasks read text files'
      )
    (first, wanted), *others = texts.items()
    for name, own in others:
      if diff := text.Diff(wanted.ToText(), own.ToText()):
        raise errors.UserError(
          f"with share_vocabulary, '{first}' (>) and '{name}' (<) need equal tokenizers:\n"
          + diff.rstrip()
        )


class _InModel(hyperparams.InstantiableParams[Any]):
  """A task's params. Instantiating them builds its whole model, with which it may share parts."""

  @classmethod
  def Of(cls, model: Any, name: str) -> Any:
    own, task = object.__new__(cls), model.cls.TaskParams(model, name)
    vars(own).update(vars(task.Set(input=model.input.Get(name))), _whole=(model, name))
    return own

  def Instantiate(self, **kwargs: Any) -> Any:
    original, name = vars(self)['_whole']
    model, task = original.Copy(), object.__new__(hyperparams.InstantiableParams)
    vars(task).update(vars(self.Copy()))
    model.input.Set(**{name: task.input})
    model.task_params.Set(**{name: task.Set(input=None)})
    # An export asks this of the task, and so of the layers that others have made for it.
    model.is_inference = task.is_inference
    if task.fprop_dtype != original.cls.TaskParams(original, name).fprop_dtype:
      for _, other in model.task_params.IterParams():
        other.fprop_dtype = task.fprop_dtype
    return model.Instantiate(**kwargs).GetTask(name)


class _OneTask(experiment.Experiment):
  """One task of several, as an export takes it."""

  def __init__(self, whole: MultiTaskExperiment, name: str) -> None:
    self._whole, self.task_name, end = whole, name, f'_{name}'
    own = {x.removesuffix(end): p for x, p in whole.datasets.items() if whole.OwnerOf(x) == name}
    task, schedule = whole.task.cls.TaskParams(whole.task, name), whole.schedule.Copy()
    kept = [p for p in schedule.eval_programs if whole.OwnerOf(p.dataset_name) == name]
    schedule.eval_programs = [p.Set(dataset_name=p.dataset_name[: -len(end)]) for p in kept]
    self._Hold(whole.key, '', task, own, schedule, whole.chose_schedule)
    self.origins = {
      'task' + path.removeprefix(_TASKS + name): origin
      for path, origin in whole.origins.items()
      if f'{path}.'.startswith(f'{_TASKS}{name}.')
    }
    if not (whole.task.share_vocabulary and 'vocabulary_inputs' in self.params.input):
      self.vocabulary_folder = f'{tokenizer.FOLDER}/{name}'

  def Input(self, dataset: str) -> Any:
    return self._whole.Input(f'{self.DatasetName(dataset)}_{self.task_name}')

  def Task(self, dataset: str) -> Any:
    return self._whole.Task(f'{self.DatasetName(dataset)}_{self.task_name}')


def _Tokenizers(p: hyperparams.Params) -> Iterator[Any]:
  layers = base_layer.RecursiveFindLayerParams(p)
  return (x for x in layers if issubclass(x.cls, tokenizer.BaseTokenizer) and x.cls.FILE)


def _Schedules(key: str, model: Any, datasets: Mapping[str, Any], own: Any) -> dict[str, Any]:
  """Returns a `SimpleProgramSchedule` for each task. One for all gives each what it can run."""
  names = model.cls.TaskNames(model)
  if own and issubclass(own.cls, program.MultiTaskProgramSchedule):
    if sorted(own.program_schedule_dict) != names:
      raise errors.UserError(f"{key}'s program_schedule_dict needs an entry for each of {names}.")
    return dict(own.program_schedule_dict)
  others = [x for x in datasets if x != 'Train']
  steps, found = model.train.tpu_steps_per_loop, {}
  schedule = own or program.SimpleProgramScheduleForTask('Train', steps, others, -1, -1)
  for name in names:
    decodes = experiment.Decodes(model.cls.TaskParams(model, name))
    found[name] = schedule.MutableCopy().Set(
      eval_programs=[
        p
        for p in schedule.eval_programs
        if name in datasets[experiment.Resolve(p.dataset_name, datasets, key)]
        if decodes or not issubclass(p.cls, program.DecodeProgram)
      ]
    )
  return found


def _Joined(key: str, schedules: Mapping[str, Any], datasets: Mapping[str, Any]) -> Any:
  """Returns one schedule with the scoring programs of all."""
  (first, joined), *others = (
    (k, p.MutableCopy().Set(eval_programs=[])) for k, p in schedules.items()
  )
  if joined.train_program and issubclass(joined.train_program.cls, program.FusedTrainDecodeProgram):
    raise errors.UserError(f'{key} has several tasks, so it cannot fuse training with decoding.')
  for name, own in others:
    carried.Check(own, f'the schedule of {name}')
    for p in (joined, own):  # Each program names its data set.
      p.dataset_names = []
    if diff := text.Diff(joined.ToText(), own.ToText()):
      raise errors.UserError(
        f"the task is chosen at each step, so the schedules of '{first}' (>) and '{name}' (<) may "
        f'differ only in their eval_programs. Set the shares with task_probs.\n{diff.rstrip()}'
      )
  for name, own in schedules.items():
    for p in own.eval_programs:
      dataset = experiment.Resolve(p.dataset_name, datasets, key)
      joined.eval_programs.append(p.MutableCopy().Set(dataset_name=f'{dataset}_{name}'))
  return joined
