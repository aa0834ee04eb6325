"""The labels of recordings on disk, and the count of those that do not fit a model."""

from collections.abc import Callable, Iterator, Sequence
import logging
import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from ciklo.core.audio import recordings
from ciklo.core.base import errors
from ciklo.core.base import progress
from ciklo.core.data import fingerprint
from ciklo.core.inputs import building
from ciklo.core.text import corpus
from ciklo.core.text import notices
from ciklo.core.text import served
from ciklo.core.text import tokenizer

log = logging.getLogger('ciklo')

# Changes whenever the same recordings and vocabulary would give other rows.
_VERSION = 1
_GROUP = 1000
# What is said of those past each limit, given the most that any of them needs.
_EXCESSES = {
  'seconds': 'are longer than input.max_seconds ({:g} would fit all)',
  'labels': 'have a text that is too long for input.max_length ({:,} would fit all)',
  'pace': (
    'have a transcript that is too long for its audio (up to {:g} labels a second, against '
    'input.max_labels_per_second)'
  ),
}


class Recordings(Protocol):
  """What an input needs of a `recordings.Index`."""

  fingerprint: int

  def __len__(self) -> int: ...

  def __getitem__(self, number: int) -> recordings.Recording: ...

  def Samples(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """Yields float32 [samples] for each of some recordings."""


class Limits(NamedTuple):
  """Those of a `SpeechInput`, and whether the examples past them are left out."""

  rate: int
  samples: int
  length: int
  labels_per_second: float | None
  repeats_take_two: bool
  leave_out: bool


class Rows(NamedTuple):
  """Each [examples]: the recording's number and samples, and the start and count of its ids."""

  number: np.ndarray
  samples: np.ndarray
  start: np.ndarray
  tokens: np.ndarray


class Transcripts:
  """The examples of an input, by index."""

  def __init__(
    self,
    found: Recordings,
    own: tokenizer.BaseTokenizer,
    spell: Callable[[str], str],
    limits: Limits,
    logdir: str,
  ) -> None:
    """Opens their corpus, after building it if no job has. `spell` goes ahead of the tokenizer."""
    self._found, self._tokenizer, self._spell, self._limits = found, own, spell, limits
    texts = fingerprint.OfAll(spell(found[i].text) for i in range(len(found)))
    about = ['transcripts', _VERSION, found.fingerprint, texts, limits, own.params.ToText()]
    folder = corpus.FolderFor(logdir, repr([*about, own.companions]).encode() + own.vocabulary)
    self.corpus = corpus.Corpus(folder, {'rows': np.int64, 'ids': np.int32}, self._Build)

  def __len__(self) -> int:
    return self.corpus.Length('rows') // len(Rows._fields)

  def Rows(self, indices: np.ndarray) -> Rows:
    """Returns those of some examples."""
    indices, width = np.asarray(indices, np.int64), len(Rows._fields)
    if len(indices) and not 0 <= indices.min() <= indices.max() < len(self):
      raise IndexError(f'there are {len(self)} examples.')
    runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    parts = [self.corpus.Read('rows', x[0] * width, (x[-1] + 1) * width) for x in runs if len(x)]
    return Rows(*np.concatenate([np.zeros(0, np.int64), *parts]).reshape(-1, width).T)

  def Ids(self, start: int, count: int) -> np.ndarray:
    """Returns those of one example, without an end."""
    return self.corpus.Read('ids', start, start + count)

  def Report(self, split: str, one_shape: bool) -> None:
    """Logs what does not go through as it is. With `one_shape`, refuses what would be cut."""
    facts, leave_out = self.corpus.facts, self._limits.leave_out

    def Say(kind: str, what: str) -> str:
      return (
        f"{facts[kind]:,} of the {len(self._found):,} recordings of '{split}' {what}. The first "
        f'is {self._found[facts[f"first_{kind}"]].place}.'
      )

    for kind in (x for x in _EXCESSES if x in facts):
      text = Say(kind, _EXCESSES[kind].format(facts[f'longest_{kind}']))
      if leave_out and not len(self):
        raise errors.UserError(f'{text} None is left to train on.')
      if one_shape and not leave_out and kind != 'pace':
        raise errors.UserError(
          f'{text} An evaluation cuts nothing: raise that limit, or set input.num_buckets above 0.'
        )
      log.warning('%s They are %s.', text, 'left out of training' if leave_out else 'kept whole')
    if 'empty' in facts:
      level = logging.WARNING if 2 * facts['empty'] > len(self._found) else logging.INFO
      log.log(level, '%s', Say('empty', 'have an empty text, which stands for silence'))
    if 'unknown' in facts:
      unknown, tokens = facts['unknown_tokens'], facts['tokens']
      text = Say('unknown', f'have tokens unknown to the vocabulary, {unknown:,} of {tokens:,}')
      if unknown < notices.LARGE_SHARE * tokens:
        log.info('%s', text)
      else:
        log.warning(
          '%s Check that the vocabulary is made for such text, input.text_case, and that '
          'input.tokenizer.vocab_size leaves it room.',
          text,
        )

  def _Build(self, append: corpus.Writer) -> dict[str, Any]:
    own, start = self._tokenizer, 0
    unknown_spelling = served.UnknownSpelling(own)
    with building.Noting({}) as facts:
      for first in range(0, len(self._found), _GROUP):
        progress.Beat()
        numbers = range(first, min(first + _GROUP, len(self._found)))
        group = [self._found[number] for number in numbers]
        texts = [self._spell(one.text) for one in group]
        for number, one, text, ids in zip(numbers, group, texts, own.Encode(texts), strict=True):
          ids = np.asarray(ids, np.int32)
          building.Note(tokens=len(ids))
          if not one.text:
            building.Note(empty=1, first_empty=number)
          if unknown_spelling is not None:
            unknown = int((ids == own.unk_id).sum()) - text.split().count(unknown_spelling)
            if unknown > 0:
              building.Note(unknown=1, first_unknown=number, unknown_tokens=unknown)
          needs = self._Needs(one.samples, ids)
          for kind, need in needs.items():
            building.Note(**{kind: 1, f'first_{kind}': number, f'longest_{kind}': need})
          if not (needs and self._limits.leave_out):
            append('rows', [number, one.samples, start, len(ids)])
            append('ids', ids)
            start += len(ids)
    return facts

  def _Needs(self, samples: int, ids: np.ndarray) -> dict[str, float]:
    """Returns what an example needs of each limit that it is past."""
    limits, needs = self._limits, dict[str, float]()
    if samples > limits.samples:
      needs['seconds'] = math.ceil(100 * samples / limits.rate) / 100
    if len(ids) >= limits.length:
      needs['labels'] = len(ids) + 1
    steps = len(ids) + limits.repeats_take_two * int((ids[1:] == ids[:-1]).sum())
    pace = steps * limits.rate / samples
    if limits.labels_per_second is not None and pace > limits.labels_per_second:
      needs['pace'] = math.ceil(10 * pace) / 10
    return needs
