"""An index of recordings on disk, in which each has been decoded once and found whole."""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import itertools
import json
import logging
from typing import Any, NamedTuple
import zlib

import numpy as np

from ciklo.core.audio import layouts
from ciklo.core.audio import sound
from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.base import progress
from ciklo.core.data import fingerprint
from ciklo.core.data import workers
from ciklo.core.text import corpus

log = logging.getLogger('ciklo')

# Changes whenever the same files would give another index.
_VERSION = 1
_DTYPES = {'samples': np.float32, 'entries': np.uint8, 'ends': np.int64}
_GROUP = 16
# Longer recordings are never held whole while the index is built, and are not kept in it.
_LONGEST_KEPT_SECONDS = 60
# A duration without an offset stands for the whole file if it is as near as this to its seconds.
_ROUNDED_DURATION = 1.0
_NAMED = 5

Entries = Callable[[], Iterator[layouts.Entry]]


class Recording(NamedTuple):
  """What is known of one without reading it. `place` is for messages."""

  name: str
  place: str
  text: str
  samples: int


class _Decoded(NamedTuple):
  entry: layouts.Entry
  length: int = 0
  checksum: int = 0
  samples: np.ndarray | None = None
  problem: str = ''
  doubt: str = ''


class Index:
  """The recordings of one split, by number.

  Attributes:
    corpus: where they are.
    fingerprint: of their samples and texts, wherever the files lie and however many are kept.
  """

  def __init__(
    self, folder: str, entries: Entries, rate: int, logdir: str, kept_bytes: int, skip: bool
  ) -> None:
    """Opens the index, after building it if no job has.

    Args:
      folder: that from which the entries' paths lead.
      entries: yields the same ones each time.
      rate: samples a second.
      logdir: the run's directory, or '' for a temporary one.
      kept_bytes: the room for decoded samples. Recordings past it are read from their files.
      skip: whether those that cannot be read are left out, or refused.
    """
    self._folder, self._entries, self._rate = folder, entries, rate
    self._kept_bytes, self._skip, self._total_bytes, self._has_remote = kept_bytes, skip, 0, False
    about = repr(
      ['recordings', _VERSION, rate, kept_bytes, skip, fingerprint.OfAll(self._Stamps())]
    )
    self.corpus = corpus.Corpus(corpus.FolderFor(logdir, about.encode()), _DTYPES, self._Build)
    facts = self.corpus.facts
    self.fingerprint: int = facts['content']
    if skipped := facts['skipped']:
      log.warning(
        '%s of %s recordings cannot be read, and are left out. %s%s',
        f'{skipped:,}',
        f'{skipped + len(self):,}',
        f'The first {_NAMED}: ' * (skipped > _NAMED),
        ' '.join(facts['problems']),
      )
    if facts['doubted']:
      log.warning('%s (%s in all).', facts['doubt'].rstrip('.'), f'{facts["doubted"]:,}')

  def __len__(self) -> int:
    return self.corpus.Length('ends') - 1

  def __getitem__(self, number: int) -> Recording:
    entry, length, _ = self._Row(number)
    place = f'{entry.name} ({entry.source}:{entry.line})' if entry.line else entry.name
    return Recording(entry.name, files.Printable(place), entry.text, length)

  def Samples(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """Yields float32 [samples] for each of some recordings."""
    rows = list(map(self._Row, numbers))
    if all(start is not None for _, _, start in rows):
      return map(self._Samples, rows)
    return workers.Map(self._Samples, rows, threads=True)

  def _Row(self, number: int) -> tuple[layouts.Entry, int, int | None]:
    """Returns an entry, its number of samples, and where they start if they are kept."""
    data = self.corpus.Read('entries', *self.corpus.Read('ends', number, number + 2))
    entry, length, start = json.loads(data.tobytes())
    return layouts.Entry(*entry), length, start

  def _Samples(self, row: tuple[layouts.Entry, int, int | None]) -> np.ndarray:
    entry, length, start = row
    if start is not None:
      return self.corpus.Read('samples', start, start + length)
    samples = np.concatenate(list(self._Blocks(entry, lambda doubt: None)))
    if len(samples) != length:
      raise errors.UserError(f'{self._Path(entry.audio)} has changed since this job started.')
    return samples

  def _Path(self, path: str) -> str:
    return layouts.Join(self._folder, path)

  def _Blocks(self, entry: layouts.Entry, doubt: Callable[[str], None]) -> Iterator[np.ndarray]:
    path, duration = self._Path(entry.audio), entry.duration
    if duration and entry.offset is None:
      duration = None if abs(sound.Seconds(path) - duration) < _ROUNDED_DURATION else duration
    return sound.Blocks(path, self._rate, entry.offset or 0.0, duration, doubt)

  def _Stamp(self, entry: layouts.Entry) -> tuple[int, int]:
    with contextlib.suppress(errors.UserError):  # Decoding names the cause.
      return files.Stamp(self._Path(entry.audio))
    return 0, 0

  def _Stamps(self) -> Iterator[Any]:
    for entry in self._entries():
      stamp = self._Stamp(entry)
      self._total_bytes += stamp[0]
      self._has_remote |= not files.IsLocal(self._Path(entry.audio))
      progress.Beat()
      yield tuple(entry), stamp

  def _Decode(self, entry: layouts.Entry, keep: bool) -> _Decoded:
    length, checksum, blocks, doubts = 0, 0, [], list[str]()
    if not entry.source:
      return _Decoded(entry, problem=f'{self._Path(entry.audio)} has no text: no .txt beside it.')
    try:
      for block in self._Blocks(entry, doubts.append):
        length, checksum = length + len(block), zlib.crc32(block.tobytes(), checksum)
        if keep := keep and length <= _LONGEST_KEPT_SECONDS * self._rate:
          blocks.append(block)
    except errors.UserError as error:
      where = f'{self._Path(entry.source)}:{entry.line}: ' if entry.line else ''
      return _Decoded(entry, problem=f'{where}{error}')
    samples = np.concatenate(blocks) if keep else None
    return _Decoded(entry, length, checksum, samples, doubt=''.join(doubts))

  def _Build(self, append: corpus.Writer) -> dict[str, Any]:
    sound.Libraries()  # Their absence is no fault of a file.
    state = append.state
    if not state:
      state.update(read=0, file_bytes=0, content=0, seconds=0.0, full=not self._kept_bytes)
      state.update(skipped=0, problems=[], doubted=0, doubt='')
      append('ends', [0])
    rest = itertools.islice(self._entries(), state['read'], None)
    groups = iter(lambda: list(itertools.islice(rest, _GROUP)), [])
    # A forked worker must not call TensorFlow, which reads what is not local.
    decoded = workers.Map(
      lambda part: [self._Decode(entry, part[1]) for entry in part[0]],
      ((group, not state['full']) for group in groups),
      threads=self._has_remote,
    )
    label = f'Checking the recordings in {self._folder}'
    with contextlib.closing(decoded), progress.Reading(label, {self._folder: self._total_bytes}):
      for group in decoded:
        for one in group:
          self._Add(append, one)
          state['file_bytes'] += self._Stamp(one.entry)[0]
        state['read'] += len(group)
        progress.Reached(self._folder, position=state['file_bytes'])
        append.Keep()
    return dict(state)

  def _Add(self, append: corpus.Writer, one: _Decoded) -> None:
    state, start = append.state, None
    if problem := files.Printable(one.problem):
      if not self._skip:
        raise errors.UserError(
          f'{problem} To leave out such recordings, set input.skip_bad_files : True.'
        )
      state.update(skipped=state['skipped'] + 1, problems=[*state['problems'], problem][:_NAMED])
      return
    if one.doubt:
      state.update(doubted=state['doubted'] + 1, doubt=state['doubt'] or one.doubt)
    if one.samples is not None and not state['full']:
      state['full'] = append.sizes['samples'] + one.samples.nbytes > self._kept_bytes
      if not state['full']:
        start = append.sizes['samples'] // one.samples.itemsize
        append('samples', one.samples)
    append('entries', np.frombuffer(json.dumps([one.entry, one.length, start]).encode(), np.uint8))
    append('ends', [append.sizes['entries']])
    state['content'] = fingerprint.Of(state['content'], one.length, one.checksum, one.entry.text)
    state['seconds'] += one.length / self._rate
