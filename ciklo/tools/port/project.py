"""The files that are being ported, and the task folders of Lingvo's that they import."""

import ast
from collections.abc import Iterator, Sequence
import dataclasses
import os
import pathlib

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.tools.port import imports

MAX_BYTES = 16 << 20
# The package of the user's project that Lingvo's task folders are copied into.
TASKS = 'lingvo_tasks'


@dataclasses.dataclass
class Source:
  """A Python file.

  Attributes:
    path: where it is, or is to be.
    before: what it holds.
    after: the same with Ciklo's imports.
    tree: that of `after`, unless it cannot be read.
    problem: why it cannot.
    copied: whether it is still in the checkout alone.
  """

  path: str
  before: bytes = b''
  after: bytes = b''
  tree: ast.Module | None = None
  problem: str = ''
  copied: bool = False

  def Imports(self) -> Iterator[str]:
    """Yields the dotted path of all that it imports."""
    for node in ast.walk(self.tree) if self.tree else ():
      if isinstance(node, (ast.Import, ast.ImportFrom)):
        yield from (self.PathOf(node, alias) for alias in node.names)

  def PathOf(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    """Returns the dotted path of one name of an import."""
    if isinstance(node, ast.Import):
      return alias.name
    around = Module(self.path, keep_init=True).split('.')[: -node.level] if node.level else []
    return '.'.join(filter(None, [*around, node.module, alias.name]))


def Module(path: str, keep_init: bool = False) -> str:
  """Returns a file's whole path with dots. An import of it is an end of that."""
  dotted = '.'.join(pathlib.Path(os.path.abspath(path)).with_suffix('').parts[1:])
  return dotted if keep_init else dotted.removesuffix('.__init__')


class Project:
  """Reads the files, and changes none.

  Attributes:
    own: those that were named.
    borrowed: those of the task folders that they import, also through each other.
    data: the other files of those folders that are still to be copied, by their new paths.
    root: the folder from which the files are imported.
  """

  def __init__(self, paths: Sequence[str], checkout: str = '') -> None:
    found = dict.fromkeys(os.path.normpath(x) for path in paths for x in _Files(path))
    self.root = _Root(paths[0])
    self._home = os.path.normpath(os.path.join(self.root, TASKS))
    self._tasks = _TasksOf(checkout) if checkout else None
    is_borrowed = {path: TASKS in pathlib.Path(path).parts[:-1] for path in found}
    self.own = [self._Read(path) for path in found if not is_borrowed[path]]
    self.borrowed = [self._Read(path) for path in found if is_borrowed[path]]
    self.data: dict[str, pathlib.Path] = {}
    folders: set[str] = set()
    while wanted := {x for one in self.sources for x in _FoldersOf(one)} - folders:
      folders |= wanted
      for folder in sorted(wanted):
        self._Borrow(folder)

  @property
  def sources(self) -> list[Source]:
    """All the Python files."""
    return self.own + self.borrowed

  def Find(self, dotted: str) -> tuple[Source, list[str]] | None:
    """Returns the file that a dotted path starts with, and the names after it."""
    parts = dotted.split('.')
    for end in range(len(parts), 0, -1):
      suffix = '.' + '.'.join(parts[:end])
      matches = [x for x in self.sources if f'.{Module(x.path)}'.endswith(suffix)]
      if matches:
        return min(matches, key=lambda x: len(Module(x.path))), parts[end:]
    return None

  def Reached(self) -> list[Source]:
    """Returns `own`, and what they import of `borrowed`."""
    reached = list(self.own)
    for source in reached:
      found = (
        self.Find(x)
        for x in source.Imports()
        if x.startswith(f'{TASKS}.') or source in self.borrowed
      )
      for other in (x[0] for x in found if x):
        reached += [] if any(other is x for x in reached) else [other]
    return reached

  def _Borrow(self, folder: str) -> None:
    """Takes in a task folder. A copy that the project has already is kept as it is."""
    target = os.path.join(self._home, folder)
    known = {os.path.abspath(x.path) for x in self.sources}
    if os.path.isdir(target):
      self.borrowed += [self._Read(x) for x in _Files(target) if os.path.abspath(x) not in known]
    elif self._tasks and (self._tasks / folder).is_dir():
      for path in sorted(x for x in (self._tasks / folder).rglob('*') if x.is_file()):
        new = os.path.join(self._home, path.relative_to(self._tasks))
        if path.suffix == '.py' and not path.name.endswith('_test.py'):
          self.borrowed.append(self._Read(new, str(path)))
        elif path.suffix not in ('.py', '.pyc') and path.name != 'BUILD':
          self.data[new] = path
      licence = self._tasks.parents[1] / 'LICENSE'
      if licence.is_file() and not os.path.exists(f'{self._home}/LICENSE'):
        self.data[f'{self._home}/LICENSE'] = licence

  def _Read(self, path: str, origin: str = '') -> Source:
    try:
      before = files.ReadBytes(origin or path, MAX_BYTES)
      tree, tasks = imports.Parse(before, origin or path), TASKS if self._tasks else ''
      after = imports.Rewrite(before, tree, tasks)
      tree = tree if after == before else imports.Parse(after, path)
      return Source(path, before, after, tree, copied=bool(origin))
    except errors.UserError as error:
      return Source(path, problem=str(error))


def _FoldersOf(source: Source) -> set[str]:
  return {x.split('.')[1] for x in source.Imports() if x.startswith(f'{TASKS}.')}


def _Files(path: str) -> Iterator[str]:
  if not os.path.exists(path):
    raise errors.UserError(f'{path} does not exist.')
  if not os.path.isdir(path):
    yield path
  for at, folders, names in os.walk(path):
    folders[:] = sorted(
      x for x in folders if x[0] != '.' and not os.path.exists(f'{at}/{x}/pyvenv.cfg')
    )
    yield from (os.path.join(at, name) for name in sorted(names) if name.endswith('.py'))


def _Root(path: str) -> str:
  """Returns the nearest folder around a path that is no package."""
  folder = pathlib.Path(os.path.abspath(path))
  for candidate in [folder] * folder.is_dir() + list(folder.parents):
    if not (candidate / '__init__.py').exists():
      break
  return os.path.relpath(candidate)


def _TasksOf(checkout: str) -> pathlib.Path:
  root = pathlib.Path(os.path.abspath(checkout))
  for tasks in (root / 'lingvo/tasks', root / 'tasks'):
    if tasks.is_dir():
      return tasks
  raise errors.UserError(f"--lingvo: {checkout} has no lingvo/tasks. Name a checkout of Lingvo's.")
