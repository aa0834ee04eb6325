"""Finds the recordings and texts in a data folder, however it is laid out."""

from collections.abc import Iterator, Sequence
import contextlib
import logging
import os
import re
from typing import NamedTuple

from ciklo.core.audio import lists
from ciklo.core.audio import sound
from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.text import lines

log = logging.getLogger('ciklo')

# In a name with words of several splits, such as cv-valid-train, the first of these counts.
_WORDS = {
  'train': {'train', 'training'},
  'test': {'test', 'testing'},
  'dev': {'dev', 'development', 'val', 'valid', 'validation', 'eval'},
}
# Lists are looked for this many folders down, as in cv-corpus/en/train.tsv.
_LIST_DEPTH = 2
_CHAPTER = '.trans.txt'


class Entry(NamedTuple):
  """One recording. Its paths are relative to the data folder, unless they lie outside of it.

  Attributes:
    audio: its sound file.
    source: the file that has its text, or '' if none does.
    line: its line in that, or 0 if the whole file is the text.
    text: what is said, if it has a line.
    split: the one that the data put it in, or ''.
    offset: the second of the file at which it starts, if that is stated.
    duration: its seconds, if they are stated.
  """

  audio: str
  source: str
  line: int = 0
  text: str = ''
  split: str = ''
  offset: float | None = None
  duration: float | None = None

  @property
  def name(self) -> str:
    """What it is called in outputs."""
    return files.Printable(self.audio) + (f'@{self.offset:.10g}' if self.offset else '')


class List(NamedTuple):
  """A list of recordings: its path from the data folder, its format, and its split or ''."""

  path: str
  kind: str
  split: str


def SplitOf(*names: str) -> str:
  """Returns the split of the first of these names of files or folders that tells one, or ''."""
  for name in names:
    words = set(re.findall('[a-z]+', name.lower()))
    if found := [split for split, own in _WORDS.items() if words & own]:
      return found[0]
  return ''


def Join(folder: str, path: str) -> str:
  """Returns where a path from `folder` leads."""
  return os.path.join(folder, path) if files.IsLocal(path) else path


def Relative(folder: str, path: str) -> str:
  """Returns a path from `folder` if it lies within it, and else as it is."""
  if folder and files.IsLocal(folder) and os.path.isabs(path):
    folder = os.path.abspath(folder)
  return path.removeprefix(os.path.join(folder, ''))


def FindLists(folder: str, columns: lists.Columns) -> tuple[list[List], errors.UserError | None]:
  """Returns the lists in a folder, and why the first of the other tables is none."""
  found, refusals = list[List](), dict[str, errors.UserError]()

  def Usable(one: List) -> bool:
    try:
      lists.Check(Join(folder, one.path), one.kind, columns)
    except errors.UserError as error:
      refusals.setdefault(one.split, error)
      return False
    return True

  for inner, names, folders in _Walk(folder):
    above = inner.split('/')[:-1]
    tables = [List(inner + x, kind, SplitOf(x)) for x in names if (kind := lists.Format(x))]
    own = [x for x in tables if x.split]
    if not any(map(Usable, own)):
      own = list(filter(Usable, (x._replace(split=x.split or SplitOf(*above)) for x in tables)))
      _RefuseSeveral(folder, own)
    for split in _WORDS:  # Beside train.tsv, train_small.tsv is taken for a part of it.
      plain = [x for x in own if x.path[len(inner) :].split('.')[0].lower() in _WORDS[split]]
      _RefuseSeveral(folder, plain)
      own = [x for x in own if not plain or x.split != split or x in plain]
    found += own
    if own or len(above) == _LIST_DEPTH:
      folders.clear()
  lacking = [x for x in _WORDS if x in refusals and all(one.split not in (x, '') for one in found)]
  if found and lacking:  # That split would be held out of training, though the data have it.
    raise refusals[lacking[0]]
  return found, next(iter(refusals.values()), None)


def _RefuseSeveral(folder: str, found: Sequence[List]) -> None:
  if len(found) > 1:
    raise errors.UserError(
      f'{folder} has both {found[0].path} and {found[1].path}. Set input.file_pattern to the list '
      'that is to be read, with {split} for the name of a split.'
    )


def Listed(folder: str, one: List, columns: lists.Columns) -> Iterator[Entry]:
  """Yields a list's entries. Files are looked for beside it, in clips/, and from the top."""
  beside = os.path.join(os.path.dirname(one.path), '')
  starts = list(dict.fromkeys([beside, f'{beside}clips/', '']))
  if files.IsFolder(Join(folder, starts[1])):  # So that a missing file is named where it belongs.
    starts[:2] = starts[1::-1]
  for row in lists.Read(Join(folder, one.path), one.kind, columns):
    spellings = dict.fromkeys([row.audio, row.audio.replace('\\', '/')])
    paths = [Join(start, x.removeprefix('./')) for x in spellings for start in starts]
    path = next((x for x in paths if _Exists(Join(folder, x))), None)
    path = path or paths[starts.index(beside) if '/' in row.audio else 0]
    if _IsOutside(path):
      path = Relative(folder, path)
    above = [] if _IsOutside(path) else path.split('/')[:-1]
    split = one.split or SplitOf(row.split, *above)
    yield Entry(path, one.path, row.line, row.text, split, row.offset, row.duration)


def Unlisted(folder: str, report: bool = False) -> Iterator[Entry]:
  """Yields the sound files under a folder, whose texts are in a .txt or a .trans.txt beside them.

  With `report`, a warning counts the texts that lack a sound file.
  """
  first_spare, spare = '', 0
  for inner, names, _ in _Walk(folder):
    split = SplitOf(*inner.split('/'))
    texts = {x[:-4]: x for x in names if x.lower().endswith('.txt')}
    sounds = [x for x in names if x.lower().endswith(sound.SUFFIXES)]
    by_stem, listed = {x.rpartition('.')[0]: x for x in sounds}, set()
    for chapter in [inner + texts.pop(x[:-4]) for x in names if x.lower().endswith(_CHAPTER)]:
      for number, line in enumerate(lines.Read(Join(folder, chapter)), 1):
        if words := line.split():
          listed.add(words[0])
          audio = inner + by_stem.get(words[0], f'{words[0]}.flac')
          yield Entry(audio, chapter, number, ' '.join(words[1:]), split)
    for name in sounds:
      if (stem := name.rpartition('.')[0]) not in listed:
        text = texts.get(stem) or texts.get(name)
        yield Entry(inner + name, inner + text if text else '', split=split)
    if sounds and (unused := sorted(texts.keys() - by_stem.keys() - set(sounds))):
      first_spare, spare = first_spare or inner + texts[unused[0]], spare + len(unused)
  if spare and report:
    path = files.Printable(Join(folder, first_spare))
    log.warning('%s has no sound file beside it, and is left out (%s in all).', path, f'{spare:,}')


def _Walk(
  top: str, inner: str = '', above: Sequence[str] = ()
) -> Iterator[tuple[str, list[str], list[str]]]:
  """Yields each folder's path from `top`, its files, and its folders, which may be cleared.

  Links are followed, except back to a folder `above`. Hidden files are left out.
  """
  path, names, folders = Join(top, inner), list[str](), list[str]()
  for name in files.Names(path):
    if name and not files.IsHidden(name):
      known = name.lower().endswith((*sound.SUFFIXES, '.txt'))  # That spares most look-ups.
      (names if known or not files.IsFolder(Join(path, name)) else folders).append(name)
  yield inner, names, folders
  for name in folders:
    if not files.IsAmong(Join(path, name), [*above, path]):
      yield from _Walk(top, f'{inner}{name}/', [*above, path])


def _IsOutside(path: str) -> bool:
  return path.startswith(('/', '../')) or not files.IsLocal(path)


def _Exists(path: str) -> bool:
  with contextlib.suppress(errors.UserError):
    return bool(files.Stamp(path))
  return False
