"""`ciklo port --check`: builds each experiment of a project, and takes a step."""

import ast
import contextlib
import logging
import os
import sys
import traceback

from ciklo import model_registry
from ciklo.core.base import errors
from ciklo.executors import driver
from ciklo.tools.port import project as project_lib

log = logging.getLogger('ciklo')


def Run(project: project_lib.Project) -> int:
  """Says how each experiment has fared, and returns how many have failed. It runs their code."""
  keys = [key for source in project.own for key in _Keys(source, project.root)]
  if not keys:
    raise errors.UserError('--check: none of these files registers an experiment.')
  with contextlib.ExitStack() as stack:
    stack.callback(os.chdir, os.getcwd())
    os.chdir(project.root)  # As for the trainer: modules and relative paths start there.
    return sum(not _Steps(key) for key in keys)


def _Keys(source: project_lib.Source, root: str) -> list[str]:
  module = os.path.relpath(source.path, root).removesuffix('.py').replace(os.sep, '.')
  return [
    f'{module}.{node.name}'
    for node in (source.tree.body if source.tree else [])
    if isinstance(node, ast.ClassDef)
    if any(
      ast.unparse(x).endswith(('RegisterSingleTaskModel', 'RegisterMultiTaskModel'))
      for x in node.decorator_list
    )
  ]


def _Steps(key: str) -> bool:
  try:
    with driver.Driver(model_registry.GetExperiment(key)) as run:
      found, members = run.Train(1), run.trainer.members
      [name] = (x.prefix + x.task.learners[0].loss_name for x in members if x.StepsTaken())
      if (loss := found.get(name)) is None:
        raise errors.UserError(f"its first step has no finite '{name}' with a weight.")
  except errors.CikloError as error:
    log.info('%s fails: %s', key, error)
  except Exception as error:  # The user's code may raise anything, and the others are still tried.
    frames = traceback.extract_tb(sys.exc_info()[2])
    own = [
      x for x in frames if x.filename.startswith(os.getcwd()) and 'site-packages' not in x.filename
    ]
    at, cause = (own or frames)[-1], str(error).strip().partition('\n')[0]
    log.info(
      '%s fails at %s:%d: %s: %s',
      key,
      os.path.relpath(at.filename),
      at.lineno,
      type(error).__name__,
      cause,
    )
  else:
    log.info('%s takes a step: %s is %.4g.', key, name, loss)
    return True
  return False
