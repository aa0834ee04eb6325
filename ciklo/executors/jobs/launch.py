"""Turns roles into jobs, after checking all of them against the experiment."""

import functools

from ciklo.core import errors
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
        context.experiment.CheckDecodes()
      jobs[role.text] = functools.partial(side.Score, context, role)
    elif role.trains:
      jobs[role.text] = functools.partial(training.Run, context, role)
    elif not context.trains:  # A trainer does the controller's work too.
      jobs[role.text] = functools.partial(side.Control, context, role)
  return jobs
