"""Turns roles into jobs, after checking all of them against the experiment."""

from collections.abc import Sequence
import contextlib
import functools

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.task import experiment as experiment_lib
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.jobs import context as context_lib
from ciklo.executors.jobs import roles
from ciklo.executors.jobs import side
from ciklo.executors.jobs import supervisor
from ciklo.executors.jobs import training


def Jobs(context: context_lib.Context) -> dict[str, supervisor.Job]:
  """Returns the process's jobs, by role."""
  context.experiment.Validate()
  max_steps = int(context.experiment.task.train.max_steps)
  if context.profile and context.profile.first > max_steps:
    raise errors.UserError(
      f'--profile starts at step {context.profile.first:,}, but train.max_steps is {max_steps:,}.'
    )
  jobs: dict[str, supervisor.Job] = {}
  for role in context.roles:
    if role.dataset:
      context.experiment.DatasetName(role.dataset)
      if role.kind is roles.Kind.DECODER:
        context.experiment.CheckDecodes(role.dataset)
      jobs[role.text] = functools.partial(side.Score, context, role)
    elif role.trains:
      jobs[role.text] = functools.partial(training.Run, context, role)
    elif not context.trains:  # A trainer does the controller's work too.
      jobs[role.text] = functools.partial(side.Control, context, role)
  return {name: functools.partial(_Undoing, context, job) for name, job in jobs.items()}


def ForTasks(
  given: Sequence[roles.Role], experiment: experiment_lib.Experiment, task_name: str
) -> list[roles.Role]:
  """Returns the roles, each side job once for the named task or for each that it can score."""
  found = []
  for role in given:
    if role.trains and task_name:
      experiment.TrainOnly(task_name)
    if not (role.dataset and (task_name or experiment.task_names)):
      found.append(role)
      continue
    names = experiment.DatasetsOf(role.dataset, task_name)
    if role.kind is roles.Kind.DECODER:
      names = [x for x in names if experiment_lib.Decodes(experiment.TaskOf(x))] or names
    texts = {x: f'{role.text} of {experiment.OwnerOf(x)}' for x in names}
    found += [role._replace(text=text, dataset=name) for name, text in texts.items()]
  if task_name and not any(role.dataset or role.trains for role in given):
    raise errors.UserError('a controller is for all tasks, so leave out --model_task_name.')
  roles.RequireDistinct(found)
  return found


def _Undoing(
  context: context_lib.Context, job: supervisor.Job, monitor: monitor_lib.Monitor
) -> None:
  try:
    job(monitor)
  except errors.Interrupted:
    raise
  except Exception:
    with contextlib.suppress(errors.CikloError, tf.errors.OpError):  # The first is the one to tell.
      context.logdir.opening.Undo()
    raise
