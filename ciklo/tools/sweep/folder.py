"""A sweep's folder. Its locks are the kernel's, so that each ends with the process that has it."""

import contextlib
import dataclasses
import fcntl
import itertools
import json
import os
import pathlib
from typing import BinaryIO

from ciklo.core.base import errors
from ciklo.tools.sweep import plan as plan_lib

FORMAT_VERSION = 1
_LOCKS = 'locks'
_PLAN = 'sweep.json'


class Folder:
  """Making this object checks the folder and writes nothing.

  Attributes:
    path: the folder.
    journal: Optuna's file.
    table: the trials, as JSON Lines.
    plot: their picture.
    best: the overrides of the best.
  """

  def __init__(self, path: str) -> None:
    if '://' in path or not path:
      raise errors.UserError(
        f'--logdir is {errors.Excerpt(path)}; a sweep needs a folder on a local or network disk.'
      )
    self.path = pathlib.Path(os.path.expanduser(path))
    names = ('journal.jsonl', 'trials.jsonl', 'trials.png', 'best.txt')
    self.journal, self.table, self.plot, self.best = (self.path / name for name in names)
    if self.path.exists() and not self.path.is_dir():
      raise errors.UserError(f"the sweep's folder {path} is a file.")
    present = {x.name for x in self.path.iterdir()} if self.path.exists() else set()
    # A shell may have made a file there for the output.
    if not present & {_LOCKS, _PLAN} and present & {'control', 'train', 'trials', *names}:
      raise errors.UserError(f'{path} holds a run or other results. Give a sweep its own --logdir.')
    self.Plan()

  def Plan(self) -> plan_lib.Plan | None:
    """Returns what the sweep began as, if it has."""
    path = self.path / _PLAN
    try:
      stored = json.loads(path.read_bytes())
      if (version := stored['format_version']) == FORMAT_VERSION:
        return plan_lib.Plan(**stored['plan'])
    except (FileNotFoundError, NotADirectoryError):
      return None
    except (KeyError, TypeError, ValueError):
      raise errors.UserError(f'{path} is damaged. Restore it, or use a new --logdir.') from None
    raise errors.UserError(
      f'{self.path} has format version {version!r}, and this Ciklo reads sweeps of version '
      f'{FORMAT_VERSION}. Nothing was changed; upgrade Ciklo to use it.'
    )

  def SetPlan(self, plan: plan_lib.Plan) -> None:
    """Replaces `Plan`."""
    stored = {'format_version': FORMAT_VERSION, 'plan': dataclasses.asdict(plan)}
    Publish(self.path / _PLAN, (json.dumps(stored, indent=1) + '\n').encode())

  def Run(self, number: int) -> pathlib.Path:
    """Returns a trial's log directory."""
    return self.path / 'trials' / f'{number:03d}'

  def Output(self, number: int) -> pathlib.Path:
    """Returns the file with what a trial's trainer has printed."""
    (self.path / 'output').mkdir(exist_ok=True)
    return self.path / 'output' / f'{number:03d}.txt'

  def Scratch(self, number: int) -> pathlib.Path:
    """Returns a path that the owner of a trial may use for a while."""
    return self.path / f'scratch-{number:03d}'

  def Locked(self) -> BinaryIO:
    """Waits for the lock under which the plan, the journal and the results are read and written."""
    return self._Wait('sweep', fcntl.LOCK_EX)

  def Member(self) -> BinaryIO:
    """Returns a file that counts this process among the sweep's while it is open."""
    return self._Wait('members', fcntl.LOCK_SH)

  def HasMembers(self) -> bool:
    """Whether any process is a `Member`."""
    with self._Try('members') or contextlib.nullcontext() as lock:
      return lock is None

  def Own(self, number: int) -> BinaryIO | None:
    """Makes a trial this process's until the file is closed, unless a live one has it."""
    return self._Try(f'owner-{number:03d}')

  def Training(self, number: int) -> BinaryIO:
    """Waits until a trial has no trainer, as a killed sweep's may still be saving."""
    return self._Wait(f'trainer-{number:03d}', fcntl.LOCK_EX)

  def Outdate(self, count: int) -> pathlib.Path:
    """Moves the journal and its `count` trials out of the way, and returns where to."""
    for number in range(count):
      self.Training(number).close()
    target = next(
      x for n in itertools.count(1) if not (x := self.path / 'outdated' / str(n)).exists()
    )
    target.mkdir(parents=True)
    # The journal goes after the runs, so that no new trial can find an old one's checkpoints.
    for name in ('trials', 'output', self.table, self.plot, self.best, self.journal, _PLAN):
      with contextlib.suppress(FileNotFoundError):
        (self.path / os.path.basename(name)).rename(target / os.path.basename(name))
    return target

  def _Try(self, name: str) -> BinaryIO | None:
    try:
      return self._Wait(name, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
      return None

  def _Wait(self, name: str, operation: int) -> BinaryIO:
    with contextlib.ExitStack() as stack:
      try:
        (self.path / _LOCKS).mkdir(parents=True, exist_ok=True)
        file = stack.enter_context((self.path / _LOCKS / name).open('a+b'))
        fcntl.flock(file, operation)
      except BlockingIOError:
        raise
      except OSError as error:
        raise errors.UserError(
          f'cannot make and lock files in {self.path}: {error.strerror}. Use another --logdir.'
        ) from None
      stack.pop_all()
    return file


def Publish(path: pathlib.Path, content: bytes) -> None:
  """Writes a file so that readers see its earlier content or all of the new. It needs the lock."""
  temporary = path.with_name(f'{path.name}.tmp')
  with temporary.open('wb') as file:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())
  temporary.replace(path)
