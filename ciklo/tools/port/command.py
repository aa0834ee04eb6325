"""Ports files and folders."""

from collections.abc import Sequence
import difflib
import logging
import os
import shutil

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.tools.port import checking
from ciklo.tools.port import gaps
from ciklo.tools.port import members
from ciklo.tools.port import project as project_lib

log = logging.getLogger('ciklo')


def Run(paths: Sequence[str], write: bool, checkout: str = '', check: bool = False) -> None:
  """Prints a diff, or writes it. Raises UserError at the end if anything is left to do by hand.

  Args:
    paths: Python files, or folders of them.
    write: whether to change them.
    checkout: one of Lingvo's, from which the task folders that they import are copied.
    check: whether then to take a step of each experiment that they register.
  """
  project = project_lib.Project(paths, checkout)
  changed = [x for x in project.sources if x.after != x.before and not x.copied]
  copied = [x for x in project.borrowed if x.copied]
  if check and not write and (changed or copied):
    raise errors.UserError('--check runs the ported files, so it needs --write as well.')
  if write:
    _Write(project, changed, copied)
  for source in [] if write else changed:
    before, after = (x.decode(errors='replace').splitlines() for x in (source.before, source.after))
    lines = difflib.unified_diff(before, after, source.path, source.path, lineterm='')
    print(*lines, sep='\n', flush=True)
  done = 'Rewrote' if write else 'With --write, this rewrites'
  log.info('%s %d of %d files.', done, len(changed), len(project.sources) - len(copied))
  if copied:
    home = os.path.normpath(os.path.join(project.root, project_lib.TASKS))
    folders = sorted({os.path.relpath(x.path, home).split(os.sep)[0] for x in copied})
    done = 'Copied' if write else 'It copies'
    log.info("%s Lingvo's task folders %s into %s.", done, ', '.join(folders), home)
  problems = _ListWhatIsLeft(project)
  if check and (failed := checking.Run(project)):
    raise errors.UserError(f'{failed} of the experiments above cannot take a step yet.')
  if problems:
    raise errors.UserError(
      f'{problems} of the lines above need a change by hand; see docs/lingvo.md.'
    )


def _ListWhatIsLeft(project: project_lib.Project) -> int:
  classes, reached, problems, idle = members.Classes(project), project.Reached(), 0, []
  for source in project.sources:
    notes = _Notes(source, project, classes)
    if any(source is x for x in reached):
      problems += len(notes)
      for note in notes:
        log.info('%s', note)
    elif notes:
      idle.append(source.path)
  if idle:
    log.info('These need changes too, but none of your files imports them: %s.', ', '.join(idle))
  return problems


def _Notes(
  source: project_lib.Source, project: project_lib.Project, classes: members.Classes
) -> list[str]:
  if source.tree is None:
    return [source.problem]
  try:
    found = {*gaps.Find(source.tree, classes.Lineage), *classes.Gaps(source)}
  except RecursionError:
    return [f'{source.path}: the code is too deeply nested.']
  notes = [f'{source.path}:{line}: {message}' for line, message in sorted(found)]
  for path in dict.fromkeys(x for x in source.Imports() if x.startswith(f'{project_lib.TASKS}.')):
    found_file = project.Find(path)
    if not found_file or (found_file[0].path.endswith('__init__.py') and found_file[1]):
      original = path.replace(project_lib.TASKS, 'lingvo.tasks', 1)
      notes.append(f'{source.path}: it imports {original}, which is not among the copied files.')
  return notes


def _Write(
  project: project_lib.Project,
  changed: list[project_lib.Source],
  copied: list[project_lib.Source],
) -> None:
  """The copies come first, so that no file of the user's imports what is not there."""
  for path in [*(x.path for x in copied), *project.data]:
    os.makedirs(os.path.dirname(path), exist_ok=True)
  for source in copied:
    files.Publish(source.path, source.after)
  for path, origin in project.data.items():
    shutil.copyfile(origin, path)
  for source in changed:
    path = os.path.realpath(source.path)
    mode = os.stat(path).st_mode
    files.Publish(path, source.after)
    os.chmod(path, mode)
