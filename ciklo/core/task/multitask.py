"""Models of several tasks, and the ways in which those share layers or variables."""

from typing import Any

from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.model import base_layer
from ciklo.core.state import naming
from ciklo.core.task import base_model
from ciklo.core.training import task_scheduler

# The fields of a task's `train` that are about the whole run, beyond those that any model has.
_OF_THE_RUN = ('keep_best_checkpoint', 'mesh', 'mesh_rules')
_WARM_START = ('init_from_checkpoint_override', 'init_from_checkpoint_rules')


class MultiTaskModel(base_model.BaseModel):
  """Holds tasks, each with its own input and learners. A step trains one of them.

  They share what a subclass gives them with `AddChild`, and variables that come to one name.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('task_params', hyperparams.Params(), 'A field for each task, with its params.')
    p.Define('task_probs', hyperparams.Params(), 'A field for each, with its share of the steps.')
    p.Define('task_schedule', None, "A `TaskScheduler`'s params, in place of `task_probs`.")
    p.Define('task_global_step', False, "Whether a task's schedules count only its own steps.")
    p.Define('task_name_var_scope', True, "Whether variables' names start with that of the task.")
    p.Define('share_vocabulary', False, "Whether one is learned from all tasks' text, for all.")
    carried.Rare(p, 'only_task', '', 'If set, no other trains. `--model_task_name` sets it.')
    carried.Hints(p, 'Each program builds the whole model.', share_model_object=False)
    train = base_model.BaseTask.Params().train
    for name in _OF_THE_RUN:
      p.train.Define(name, train.Get(name), train.Describe(name))
    return p

  @staticmethod
  def TaskNames(params: hyperparams.Params) -> list[str]:
    """Returns the names in `task_params`, sorted."""
    return params.task_params.GetKeys()

  @staticmethod
  def TaskParams(params: hyperparams.Params, task_name: str) -> Any:
    """Returns the params of one task, with what was set on the model."""
    task = params.task_params.Get(task_name)
    if not (base_layer.IsLayerParams(task) and issubclass(task.cls, base_model.BaseTask)):
      raise errors.Refused(f"task_params.{task_name} has to be a BaseTask's Params, not {task!r}.")
    task = base_layer.BaseLayer.CopyBaseParams(params, task.MutableCopy())
    task.Set(name=task.name or task_name)
    task.task_global_step |= params.task_global_step
    hyperparams.CopyFieldsSubsetTo(params.train, task.train, RunFields(params))
    return task

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, self.task_names, self.ema = self.params, self.TaskNames(params), None
    if len(self.task_names) < 2:
      raise errors.Refused(f'{self.path}.task_params needs two tasks or more.')
    if not isinstance(p.input, hyperparams.Params) or p.input.GetKeys() != self.task_names:
      raise errors.Refused(f'{self.path}.input needs a field for each of {self.task_names}.')
    for name in self.task_names:
      if name in vars(self) or hasattr(type(self), name) or name == 'task_schedule':
        raise errors.UserError(f"a task cannot be named '{name}', as the model uses that name.")
      validation.Validator(p.task_params.Get(name), f'task_params.{name}').Choice('input', [None])
      self.CreateChild(name, self.TaskParams(p, name).Set(input=p.input.Get(name)))
    self.CreateChild('task_schedule', self._ScheduleParams())
    for layer in self.task_schedule.Walk():
      for name in getattr(layer, 'tasks', []):
        self.GetTask(name, asker=layer.path)

  @property
  def tasks(self) -> list[Any]:
    """The tasks, in the order of `task_names`."""
    return [self.children[name] for name in self.task_names]

  def GetTask(self, task_name: str, asker: str = '') -> Any:
    """Returns one task. An error names the `asker`."""
    if task_name not in self.task_names:
      raise errors.Refused(
        f'{asker}{": " * bool(asker)}there is no task {task_name!r}; the model has '
        f'{", ".join(self.task_names)}.{errors.Suggest(str(task_name), self.task_names)}'
      )
    return self.children[task_name]

  def SampleTask(self, global_step: int) -> Any:
    """Returns the task that follows so many finished steps."""
    return self.GetTask(self.task_schedule.Sample(global_step), asker=self.task_schedule.path)

  def ConstructFPropGraph(self) -> None:
    """Calls each task's `FPropDefaultTheta`."""
    for task in self.tasks:
      task.FPropDefaultTheta()

  def ConstructFPropBPropGraph(self) -> None:
    """Calls each task's `FPropDefaultTheta` and `BProp`."""
    for task in self.tasks:
      task.FPropDefaultTheta()
      task.BProp()

  def ConstructDecodeGraph(self, task_name: Any = None) -> tuple[Any, Any]:
    """Returns the next batch of one task, and its `Decode` of that."""
    task = self.GetTask(task_name)
    batch = task.GetInputBatch()
    with task.StepScope():
      return batch, task.Decode(batch)

  def _ScheduleParams(self) -> Any:
    p = self.params
    if p.task_schedule is not None and not p.only_task:
      return p.task_schedule
    if not p.only_task and (lacking := set(self.task_names) - set(p.task_probs.GetKeys())):
      raise errors.UserError(
        f"task_probs has no share for '{min(lacking)}'. Define one for each task, or set "
        'task_schedule.'
      )
    shares = [(p.only_task, 1)] if p.only_task else sorted(p.task_probs.IterParams())
    return task_scheduler.ConstantScheduler.Params().Set(task_probs=shares)

  def _ScopeAround(self, child: str) -> naming.Scope:
    scope = super()._ScopeAround(child)
    named = self.params.task_name_var_scope and child in self.task_names
    overridden = child in self._child_variable_scope_override()
    return scope.Child(child) if named and not overridden else scope

  def _Share(self, child: str, field: str) -> None:
    """Gives all tasks the `child` of the one that `field` names."""
    owner = self.GetTask(self.params.Get(field), asker=field)
    for task in self.tasks:
      if (child in task.children) != (task is owner):
        raise errors.Refused(
          f'{task.path} has {"no" if task is owner else "its own"} {child}. The task that {field} '
          'names has to make one, and no other.'
        )
      if task is not owner:
        task.AddChild(child, owner.children[child])


def RunFields(params: hyperparams.Params) -> list[str]:
  """Returns the fields of `train` in which a model's value takes the place of its tasks'."""
  shared = set(params.train.GetKeys()) & set(base_model.BaseTask.Params().train.GetKeys())
  return sorted(shared - set(_WARM_START))


class SharedEncoderModel(MultiTaskModel):
  """One task makes an `encoder`, and all use it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('encoder_to_share', None, 'The name of the task that makes it.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._Share('encoder', 'encoder_to_share')


class SharedEncoderDecoderModel(SharedEncoderModel):
  """The same for a `decoder` too."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('decoder_to_share', None, 'The name of the task that makes that.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._Share('decoder', 'decoder_to_share')


class RegExSharedVariableModel(MultiTaskModel):
  """Renames variables by patterns. Those that come to one name are one variable."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'variable_renaming_rules',
      None,
      'Pairs of a pattern for the start of a name, without its `/var`, and the new name, with a '
      "`%s` for each group: [(r'\\w+/mt/(encoder/.*)', 'shared/%s')]. The last match counts.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    renaming = naming.Renaming(params.variable_renaming_rules or [], 'variable_renaming_rules')
    with renaming.Scope():
      super().__init__(params)
    renaming.RequireUsed()

  def _ScopeAround(self, child: str) -> naming.Scope:
    return super()._ScopeAround(child)._replace(reuse=True)
