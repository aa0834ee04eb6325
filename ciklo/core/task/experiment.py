"""Everything that defines a run, as one params tree: the task, its data sets and its schedule."""

from collections.abc import Iterable, Mapping
import dataclasses
import inspect
import logging
import re
from typing import Any

import numpy as np

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import literals
from ciklo.core.config import text
from ciklo.core.config import tree
from ciklo.core.config import validation
from ciklo.core.model import base_layer
from ciklo.core.task import base_model
from ciklo.core.task import base_model_params
from ciklo.core.task import distillation
from ciklo.core.task import hooks
from ciklo.core.task import pretrained
from ciklo.core.task import program
from ciklo.core.task import teachers
from ciklo.core.text import hub_files
from ciklo.core.text import tokenizer

log = logging.getLogger('ciklo')

_STEPS_PER_LOOP = 'task.train.tpu_steps_per_loop'
_PROGRAM_STEPS_PER_LOOP = 'program_schedule.train_program.steps_per_loop'
_SUMMARY_STEPS = 'task.train.summary_interval_steps'
_PROGRAM_SUMMARY_STEPS = 'program_schedule.train_program.summary_interval_steps'
# Each of these is built in Python, long before the size of the weights is known.
_COUNT_OF_PARTS = re.compile(r'^task.*\.(num_(\w+_)?(layers|blocks|stages|shards)|\w+_per_stage)$')
_MOST_PARTS = 10_000


class Experiment:
  """The params of a run.

  Attributes:
    key: the experiment's name.
    params: a tree of `task`, `input` (the training set), `datasets` (the others, by name) and
      `program_schedule`. Its text is what `control/params.txt` holds.
    origins: the pretrained models that have been followed, by the path of the layer.
    chose_schedule: whether the definition has a `ProgramSchedule`.
    teacher: follows the run of a teacher, if the task names one.
    task_name: if this is what `OfTask` has given, that name.
    vocabulary_folder: where in the log directory the task's vocabulary is.
  """

  task_name = ''
  vocabulary_folder = tokenizer.FOLDER

  def __init__(self, key: str, definition: base_model_params.SingleTaskModelParams) -> None:
    task = _Task(key, definition)
    if not (isinstance(task, hyperparams.InstantiableParams) and 'train' in task):
      raise errors.UserError(f"{key}.Task() has to return a BaseTask's Params, not {task!r}.")
    datasets, own = definition.GetAllDatasetParams(), definition.ProgramSchedule()
    schedule = own or _DefaultSchedule(task, datasets)
    self._Hold(key, definition.SIZES_OF, task, datasets, schedule, chose=own is not None)

  def _Hold(
    self, key: str, sizes_of: str, task: Any, given: Mapping[str, Any], schedule: Any, chose: bool
  ) -> None:
    self.key, self._sizes_of, self.chose_schedule = key, sizes_of, chose
    self.origins: dict[str, pretrained.Origin] = {}
    self._followed: dict[str, str] = {}  # By path, the value of `pretrained` that needs no reading.
    self._overridden: set[str] = set()
    datasets = {name: p.MutableCopy() for name, p in given.items()}
    if schedule.train_program is None:
      raise errors.UserError(f'the ProgramSchedule of {key} needs a train_program.')
    self._train_name = Resolve(schedule.train_program.dataset_name, datasets, key)
    self.params = hyperparams.Params()
    self.params.Define('task', task.MutableCopy(), 'The model and how it is trained.')
    self.params.Define('input', datasets.pop(self._train_name), 'The training set.')
    self.params.Define('datasets', datasets, 'The other data sets.')
    self.params.Define('program_schedule', schedule.MutableCopy(), 'The programs.')
    self.task.train.tpu_steps_per_loop = schedule.train_program.steps_per_loop
    if (steps := schedule.train_program.summary_interval_steps) is not None:
      self.params.Set(**{_SUMMARY_STEPS: steps, _PROGRAM_SUMMARY_STEPS: None})
    self.teacher = teachers.Follower(self.params, self.origins)

  @property
  def task(self) -> Any:
    """The task's params."""
    return self.params.task

  @property
  def schedule(self) -> Any:
    """The program schedule's params."""
    return self.params.program_schedule

  @property
  def datasets(self) -> dict[str, Any]:
    """The params of every input, by the name of its data set."""
    return {self._train_name: self.params.input, **self.params.datasets}

  @property
  def task_names(self) -> list[str]:
    """Those of a model of several tasks, and else none."""
    return []

  @property
  def training_sets(self) -> list[str]:
    """The data set that each task trains on."""
    return [self._train_name]

  def DatasetsOf(self, name: str, task_name: str = '') -> list[str]:
    """Returns the data sets that a side job for `name` scores: the named task's, or each one's."""
    return [self.OfTask(task_name).DatasetName(name)]

  def OwnerOf(self, dataset: str) -> str:
    """Returns the name of a data set's task, if there are several, and else ''."""
    return ''

  def TaskOf(self, dataset: str) -> Any:
    """Returns the params of a data set's task, to be read only."""
    return self.task

  def OfTask(self, task_name: str) -> 'Experiment':
    """Returns one of several tasks as an experiment to export. A single one has the name ''."""
    if task_name:
      raise errors.UserError(f'{self.key} has one task, so leave out --model_task_name.')
    return self

  def TrainOnly(self, task_name: str) -> None:
    """Has no other task take a step."""
    self.OfTask(task_name)

  def DatasetName(self, name: str) -> str:
    """Returns the data set that `name` spells in any case."""
    return Resolve(name, self.datasets, self.key)

  def Input(self, dataset: str) -> Any:
    """Returns a copy of a data set's params, with the task's seed unless it has its own."""
    name = self.DatasetName(dataset)
    p = Configured(self.task, self.datasets[name])
    if 'train_input' in p and p.train_input is None and name != self._train_name:
      p.train_input = self.Input(self._train_name)
    return p

  def WarmStartRules(self) -> dict[str, Any]:
    """Returns `train.init_from_checkpoint_rules`, after `init_from_checkpoint_override`."""
    return WarmStartRules(self.task.train, 'task.train')

  def Task(self, dataset: str) -> Any:
    """Returns a copy of the task's params for a program on `dataset`."""
    return self.task.Copy().Set(input=self.Input(dataset))

  def Override(self, overrides: str, source: str = '') -> 'Experiment':
    """Applies `key : value` entries, and returns `self`. Errors name `source` and the line.

    `train.x` is `task.train.x`. `input.x` reaches every data set that has the field, and
    `datasets['Dev'].x` only that one, whatever the order of the two.
    """
    entries = self.teacher.Hold(literals.Entries(overrides, source))
    for entry in sorted(entries, key=lambda entry: entry.key.startswith('datasets')):
      for key in self._Targets(entry._replace(key=self._Qualified(entry.key))):
        text.Apply(self.params, entry._replace(key=key))
        self._overridden.add(_Unquoted(key))
    return self

  def FollowPretrained(self, required: bool = True) -> 'Experiment':
    """Sets the fields that each pretrained model's `config.json` calls for, and returns `self`.

    The definition's `SIZES_OF` is not read. Nor is a model that is missing, unless `required`.
    """
    self.teacher.Follow(required)
    for path, layer in pretrained.Layers(self.task).items():
      if layer.pretrained != self._followed.get(path, self._sizes_of):
        try:
          self._SetOrigin(path, layer, pretrained.Read(path, layer))
        except hub_files.Missing:
          if required:
            raise
      if path in self.origins:
        self._Fill(path, pretrained.InForce(self.task, path, self.origins[path]))
    return self

  def FollowRun(self, logdir: str, trained: bool) -> 'Experiment':
    """Is `FollowPretrained` for a run. One that has `trained` goes by what it has kept."""
    self.teacher.FollowRun(logdir, trained)
    layers = pretrained.Layers(self.task)
    kept = pretrained.Kept(logdir) if layers else {}
    if layers and trained and not (kept or files.ReadIfPresent(f'{logdir}/control/params.txt')):
      return self.FollowPretrained(required=False)  # Checkpoints alone, as a `Driver` saves them.
    for path, layer in layers.items():
      self._SetOrigin(path, layer, pretrained.Choose(path, layer, kept.get(path), trained))
    return self.FollowPretrained()

  def Restore(self, stored: str, source: str) -> None:
    """Sets all params to those of a run's `params.txt`."""
    entries = self.teacher.Hold(literals.Entries(stored, source))
    paths = {x.key[: end.start()] for x in entries for end in re.finditer(r'[.[]|$', x.key)}
    in_parts = paths - {x.key for x in entries}  # Such as a layer's params, which no text can make.

    def Enter(path: str, node: Any) -> bool:
      if isinstance(node, list) and path not in paths:  # The text has no line for an empty list.
        self.params.Set(**{path: []})
      # Nor has it any for the parts of a value that is written whole.
      return not path or (path in paths and all(path != x.key for x in entries))

    def Leave(path: str, node: Any) -> None:
      if isinstance(node, tree.Tree):  # Nor has it any for such fields at their defaults.
        carried.Reset(node, path, in_parts)

    self.params.Visit(lambda *_: None, Enter, Leave)
    for entry in entries:
      text.Apply(self.params, entry)

  def SetDataDir(self, data_dir: str) -> None:
    """Points every input that has a `data_dir` at this one."""
    inputs = [p for p in self.datasets.values() if 'data_dir' in p]
    if not inputs:
      raise errors.UserError(f'{self.key} reads no files, so --data_dir would have no effect.')
    for p in inputs:
      p.data_dir = data_dir

  def Mesh(self, text: str | None = None) -> mesh_lib.Mesh | None:
    """Returns the mesh of `text`, of `train.mesh` or of the layers' `device_mesh`, if any."""
    train = self.task.train
    rules = mesh_lib.ParseRules(train.mesh_rules or {}, 'task.train.mesh_rules')
    text, grids = train.mesh if text is None else text, _DeviceMeshes(self.task)
    if text is not None:
      mesh = mesh_lib.Parse(text, 'task.train.mesh')
    elif grids:  # All its devices share one batch.
      finest = max(grids, key=np.ndim).shape
      mesh = mesh_lib.Mesh({f'device_mesh_{i}': size for i, size in enumerate(finest) if size > 1})
    else:
      return None
    for grid in grids if mesh.size > 1 else []:
      mesh.AxesOfGrid(grid.shape)
    order = tuple(grids[0].ravel().tolist()) if grids and mesh.size > 1 else ()
    return dataclasses.replace(mesh, rules=rules, order=order)

  def Validate(self) -> None:
    """Checks the fields that no layer owns."""
    self.params.Visit(_RefuseAbsurd)
    carried.Check(self.task.train, 'task.train')
    for key in self._TaskKeys():
      for part in ('train', 'eval'):  # The task answers for its other fields when it is built.
        carried.Check(self.params.Get(f'{key}.{part}'), f'{key}.{part}')
      own = validation.Validator(self.params.Get(key), key)
      for field in base_model.EVAL_COUNTS:
        own.Integer(f'eval.{field}', minimum=0, optional=True)
      own.Choice('input', [None])
    hooks.RefusePrograms([self.schedule, self.schedule.train_program, *self.ScoringPrograms()])
    carried.Check(self.schedule, 'program_schedule')
    for i, p in enumerate(self.schedule.eval_programs):
      carried.Check(p, f'program_schedule.eval_programs[{i}]')
    check = validation.Validator(self.task.train, 'task.train')
    self.Mesh()
    check.Integer('max_steps', minimum=0)
    check.Integer('tpu_steps_per_loop')
    check.Integer('summary_interval_steps')
    check.Integer('save_interval_steps', optional=True)
    check.Number('save_interval_seconds')
    check.Integer('save_max_to_keep', minimum=0)
    check.Number('save_keep_checkpoint_every_n_hours')
    validation.Validator(self.task, 'task').Choice('input', [None])
    validation.Validator(self.schedule, 'program_schedule').Integer('train_executions_per_eval')
    known = [self._train_name, *self.params.datasets]
    if Resolve(self.schedule.train_program.dataset_name, known, self.key) != self._train_name:
      raise errors.UserError('to train on another data set, name it in ProgramSchedule().')
    for p in self.ScoringPrograms():
      self.DatasetName(p.dataset_name)
      if p.steps_per_loop != -1:
        validation.Validator(p, p.cls.__name__).Integer('steps_per_loop', optional=True)

  @property
  def averages_weights(self) -> bool:
    """Whether training keeps moving averages."""
    return bool(self.task.train.ema_decay or self.task.train.ema_schedule)

  @property
  def decodes(self) -> bool:
    """Whether the task, or one of them, defines `Decode`."""
    return any(Decodes(self.TaskOf(name)) for name in self.training_sets)

  def CheckDecodes(self, dataset: str = '') -> None:
    """Raises UserError unless the task, or that of a data set, defines `Decode`."""
    if not (Decodes(self.TaskOf(dataset)) if dataset else self.decodes):
      task = f'its task {self.OwnerOf(dataset) if dataset else ""}'.rstrip()
      raise errors.UserError(f'{self.key} cannot be decoded: {task} has no Decode.')

  def ScoringPrograms(self) -> list[Any]:
    """Returns the params of the schedule's eval and decode programs, a fused one's first."""
    train = self.schedule.train_program
    return [
      *([train.decode_program] if 'decode_program' in train else []),
      *self.schedule.eval_programs,
    ]

  def _SetOrigin(self, path: str, layer: Any, origin: pretrained.Origin | None) -> None:
    self._followed[path] = layer.pretrained
    if origin:
      self.origins[path] = origin

  def _TaskKeys(self) -> list[str]:
    """Returns the path of each task's params."""
    return ['task']

  def _Qualified(self, key: str) -> str:
    """Returns an override's key without its shorthand."""
    return f'task.{key}' if key.startswith(('train.', 'eval.')) else key

  def _FieldKey(self, path: str, field: str) -> str:
    """Returns the override's key for a field that the pretrained layer at `path` calls for."""
    return field

  def _Fill(self, path: str, origin: pretrained.Origin) -> None:
    source, filled, changes = f'{origin.model}/{hub_files.CONFIG}', self.params.Copy(), {}
    for field, value in origin.fields.items():
      [entry] = literals.Entries(f'{self._FieldKey(path, field)} : {value}')
      entry = entry._replace(where=f'{source}: ')
      for key in self._Targets(entry):
        if field.startswith('input.') and not self._Has(key):
          continue
        text.Apply(filled, entry._replace(key=key))
        own, wanted = self.params.Get(key), filled.Get(key)
        if text.Render(own) == text.Render(wanted) or own == wanted:
          continue
        if any(f'{x}['.startswith(f'{_Unquoted(key)}[') for x in self._overridden):
          raise errors.UserError(
            f"the override '{key} : {text.Render(own)}' contradicts {source}, which calls for "
            f'{value}. Leave it out.'
          )
        changes[key] = field, wanted
    self.params.Set(**{key: wanted for key, (_, wanted) in changes.items()})
    if told := dict(changes.values()):
      log.info('%s sets %s.', source, '; '.join(f'{k} : {text.Render(x)}' for k, x in told.items()))

  def _Targets(self, entry: literals.Entry) -> list[str]:
    """Returns the paths that an override's key stands for."""
    key = entry.key
    if key in (_STEPS_PER_LOOP, _PROGRAM_STEPS_PER_LOOP):
      return [_STEPS_PER_LOOP, _PROGRAM_STEPS_PER_LOOP]
    if key == _PROGRAM_SUMMARY_STEPS:
      return [_SUMMARY_STEPS]
    for spelling in (f"['{self._train_name}']", f'[{self._train_name}]'):
      if key.startswith(f'datasets{spelling}.'):
        return ['input' + key.removeprefix(f'datasets{spelling}')]
    if key.startswith('input.') and key not in ('input.cls', 'input.name'):
      roots = ['input', *(f"datasets['{name}']" for name in self.params.datasets)]
      keys = [root + key.removeprefix('input') for root in roots]
      return [path for path in keys if self._Has(path)] or [key]
    if not self._Has(key):
      for prefix in ('task', 'task.train', 'input'):
        if self._Has(f'{prefix}.{key}'):
          raise errors.UserError(
            f"{entry.where}unknown param '{key}'. Did you mean '{prefix}.{key}'?"
          )
    return [key]

  def _Has(self, path: str) -> bool:
    try:
      self.params.Get(path)
    except tree.PathError:
      return False
    return True


def _Task(key: str, definition: base_model_params.SingleTaskModelParams) -> Any:
  own = base_layer.Overrides(type(definition), base_model_params.SingleTaskModelParams, 'Model')
  # A method of that name may be a helper with another meaning.
  model = definition.Model() if own and not inspect.signature(definition.Model).parameters else None
  if not (
    model and base_layer.IsLayerParams(model) and issubclass(model.cls, base_model.BaseModel)
  ):
    return definition.Task()
  if model.cls is not base_model.SingleTaskModel:
    raise errors.UserError(f'{key}.Model() has to be a SingleTaskModel; a job builds no other.')
  return base_model.SingleTaskModel.TaskParams(model)


def Configured(task: Any, input_params: Any) -> Any:
  """Returns a copy of an input's params, with what follows from its task's."""
  task.cls.ConfigureInput(task, p := input_params.Copy())
  return p.Set(random_seed=task.random_seed if p.random_seed is None else p.random_seed)


def WarmStartRules(train: Any, owner: str) -> dict[str, Any]:
  """Returns the rules in the params `train`, whose path is `owner`."""
  if not (path := train.init_from_checkpoint_override):
    return train.init_from_checkpoint_rules
  if not train.init_from_checkpoint_rules:
    return {path: ([('(.*)', '%s')], [])}
  if len(train.init_from_checkpoint_rules) != 1:
    wanted = 'the rules of one checkpoint, which init_from_checkpoint_override replaces'
    validation.Validator(train, owner).Fail('init_from_checkpoint_rules', wanted)
  return dict.fromkeys([path], *train.init_from_checkpoint_rules.values())


def _Unquoted(key: str) -> str:
  return re.sub('[\'"]', '', key)


def _RefuseAbsurd(key: str, value: Any) -> None:
  if _COUNT_OF_PARTS.search(key) and isinstance(value, (int, float)) and value > _MOST_PARTS:
    raise errors.UserError(f'{key} is {value:,.0f}; a model can have {_MOST_PARTS:,} at most.')


def _DeviceMeshes(task: hyperparams.Params) -> list[np.ndarray]:
  found: list[np.ndarray] = []

  def Visit(key: str, value: Any) -> None:
    if key.endswith('device_mesh') and value is not None:
      found.append(grid := np.array(value, object))
      if not grid.ndim or set(map(str, grid.flat)) != set(map(str, range(grid.size))):
        raise errors.UserError(f'task.{key} has to hold each number from 0 to its size once.')
      if list(grid.flat) != list(found[0].flat):
        raise errors.UserError(f'task.{key} has to list the devices of the other layers, in order.')

  task.Visit(Visit, lambda key, _: not key.endswith('device_mesh'))
  return found


def IsOfLingvo(params_text: str) -> bool:
  """Whether Lingvo wrote a `params.txt`. Its tree is another than Ciklo's."""
  return 'type/lingvo.core.base_model/' in params_text


def Resolve(name: str, known: Iterable[str], key: str) -> str:
  """Returns the one of an experiment's data sets that `name` spells in any case."""
  for candidate in known:
    if candidate.lower() == name.lower():
      return candidate
  raise errors.UserError(
    f"{key} has no data set '{name}'; it has {', '.join(known) or 'none'}."
    + errors.Suggest(name, known)
  )


def Decodes(task: Any) -> bool:
  """Whether the class of a task's params defines `Decode`."""
  task = distillation.Decoding(task)
  return any(
    base_layer.Overrides(task.cls, base_model.BaseTask, x) for x in ('Decode', 'DecodeWithTheta')
  )


def _DefaultSchedule(task: Any, datasets: Iterable[str]) -> hyperparams.Params:
  others = [name for name in datasets if name != 'Train']
  steps = task.train.tpu_steps_per_loop
  return program.SimpleProgramScheduleForTask(
    'Train', steps, others, -1, -1 if Decodes(task) else 0
  )
