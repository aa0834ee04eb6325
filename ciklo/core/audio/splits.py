"""Divides the recordings of a data folder into those for training, tuning and testing."""

from collections.abc import Iterator
import functools
import heapq
import logging
import os
import re

from ciklo.core.audio import layouts
from ciklo.core.audio import lists
from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.data import fingerprint
from ciklo.core.text import patterns

log = logging.getLogger('ciklo')

SPLITS = ('train', 'dev', 'test')
# A split that the data lack gets a tenth of the training recordings, up to this many.
MOST_HELD_OUT = 2000
_MAX_TEXT_BYTES = 1 << 24


class Splits:
  """The entries of each split. They are read anew each time, and none is held.

  Attributes:
    folder: that from which the entries' paths lead.
  """

  def __init__(self, data_dir: str, pattern: str = '', columns: lists.Columns = None) -> None:
    """`pattern` names the lists, with {split} if each split has its own. Else they are found."""
    self.folder, self._columns = os.path.expanduser(data_dir), columns
    self._refusal: errors.UserError | None = None
    if pattern:
      self._lists = self._Matching(pattern)
    elif not data_dir:
      raise errors.UserError('--data_dir is needed: the folder with the recordings and texts.')
    elif files.IsFolder(self.folder):
      self._lists, self._refusal = layouts.FindLists(self.folder, columns)
    else:
      files.Stamp(self.folder)  # Refuses what does not exist.
      if not (kind := lists.Format(self.folder)):
        raise errors.UserError(
          f'{self.folder} is neither a folder nor a TSV, CSV or JSON Lines list. If it is an '
          'archive, unpack it.'
        )
      self.folder, name = os.path.split(self.folder)
      self._lists = [layouts.List(name, kind, '')]
    if columns and not self._lists:
      raise self._Nothing('holds no list for input.columns to apply to')

  def Read(self, split: str, whole: bool = False) -> Iterator[layouts.Entry]:
    """Yields a split's entries with their texts. If `whole`, data without splits are all of it."""
    given, held = self._survey
    if whole and given == {''}:
      entries = self._Entries('train')
    elif split == 'train' or split not in given:
      if not given & {'', 'train'}:
        raise errors.UserError(
          f"{self.folder} has no split '{split}', only {sorted(given)}. Add it, or give --data_dir "
          'the list or folder of one split, to have that divided.'
        )
      if held is None:
        raise errors.UserError(
          f'{self.folder} has too few recordings to hold out a dev and a test set.'
        )
      entries = self._Entries('train')
      entries = (x for x in entries if (held.get(_Key(x), 'train') if held else 'train') == split)
    else:
      entries = self._Entries(split)
    for entry in entries:
      text = entry.text
      if entry.source and not entry.line:
        text = files.ReadText(layouts.Join(self.folder, entry.source), _MAX_TEXT_BYTES)
      yield entry._replace(text=' '.join(text.split()))

  def Describe(self, split: str, whole: bool = False) -> str:
    """Returns where a split's entries come from, for the log."""
    given, held = self._survey
    paths = [x.path for x in self._lists if x.split in ('', split if split in given else 'train')]
    shown = ', '.join(paths[:4]) + f' and {len(paths) - 4:,} more' * (len(paths) > 4)
    place = files.Printable(f'{shown} in {self.folder or "."}' if paths else self.folder)
    if whole and given == {''}:
      return place
    if split == 'train' and held:
      lacking = ' and '.join(f"'{x}'" for x in SPLITS[1:] if x not in given)
      return f'{place}, less {len(held):,} that are held out for {lacking}'
    if split != 'train' and split not in given:
      return f'{place}, held out of training, since the data have no such split'
    return place

  def _Matching(self, pattern: str) -> list[layouts.List]:
    found, refusal = [], None
    for split in SPLITS if '{split}' in pattern else ['']:
      try:
        kind, paths = patterns.Match(pattern.replace('{split}', split), self.folder)
      except errors.UserError as error:
        if not str(error).startswith('there is no file'):
          raise
        refusal = refusal or error
        continue
      for path in paths:
        own = kind if re.match(f'{kind}:', pattern) else lists.Format(path)
        if own not in ('tsv', 'csv', 'jsonl'):
          raise errors.UserError(
            f"{path} is no list by its name. If it is one, start input.file_pattern with 'tsv:', "
            "'csv:' or 'jsonl:'."
          )
        found.append(layouts.List(layouts.Relative(self.folder, path), own, split))
    if refusal and not found:
      raise refusal
    return found

  def _Entries(self, split: str | None, report: bool = False) -> Iterator[layouts.Entry]:
    """Yields those that the data put in a split, or all. Those in none count as 'train'."""
    sources = [
      layouts.Listed(self.folder, one, self._columns)
      for one in self._lists
      if one.split in ('', split)
    ]
    for source in sources if self._lists else [layouts.Unlisted(self.folder, report)]:
      yield from (x for x in source if split in (None, x.split or 'train'))

  @functools.cached_property
  def _survey(self) -> tuple[set[str], dict[int, str] | None]:
    """The splits that the data have, and that of each held-out key; None if there are too few."""
    given, has_texts = {one.split for one in self._lists if one.split}, bool(self._lists)
    for entry in self._Entries(None, report=True):
      given.add(entry.split)
      has_texts = has_texts or bool(entry.source)
    if not has_texts or not given:
      raise self._Nothing(
        'holds no recordings with texts: neither a TSV, CSV or JSON Lines list of them, nor sound '
        "files with a .txt beside each, nor LibriSpeech's .trans.txt"
      )
    if not (lacking := [split for split in ('test', 'dev') if split not in given]):
      return given, {}
    count, most, lowest = 0, len(lacking) * MOST_HELD_OUT + 1, set()
    for entry in self._Entries('train'):
      count += 1
      lowest.add(_Key(entry))
      if len(lowest) > 2 * most:
        lowest = set(heapq.nsmallest(most, lowest))
    keys = sorted(lowest)
    each = min(max(count // 10, 1), MOST_HELD_OUT, (len(keys) - 1) // len(lacking))
    if each < 1:
      return given, None
    return given, {key: lacking[i // each] for i, key in enumerate(keys[: each * len(lacking)])}

  def _Nothing(self, problem: str) -> errors.UserError:
    return self._refusal or errors.UserError(f'{self.folder} {problem}.')


def _Key(entry: layouts.Entry) -> int:
  """Returns a number that depends on neither the order of the entries nor their format."""
  return fingerprint.Of(os.path.splitext(entry.audio)[0], entry.offset or 0.0)
