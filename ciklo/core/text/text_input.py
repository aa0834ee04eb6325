"""The base of the inputs that read text: files, then a vocabulary, then a corpus on disk."""

from collections.abc import Iterator, Mapping, Sequence
import functools
import itertools
import logging
import sys
from typing import Any

import numpy as np
import tensorflow as tf
import tqdm
from typing_extensions import Self

from ciklo.core import base_input_generator
from ciklo.core import errors
from ciklo.core import hyperparams
from ciklo.core.text import corpus
from ciklo.core.text import patterns
from ciklo.core.text import records
from ciklo.core.text import subwords

log = logging.getLogger('ciklo')

# Records are tokenised in groups of this many, or of this many characters.
_GROUP_RECORDS, _GROUP_SIZE = 20_000, 4 << 20
# Changes whenever the same files and params would give another corpus.
_CORPUS_VERSION = 1
_ANNOUNCED_BYTES = 20 << 20


class TextInput(base_input_generator.IndexedInputGenerator):
  """On first use it learns the vocabulary and tokenises its files, both into the log directory."""

  # The columns that a subclass reads, by their default names.
  COLUMNS: Sequence[str] = ('text',)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('data_dir', '', 'The folder in which relative patterns are looked for.')
    p.Define(
      'file_pattern',
      '',
      "'[format:]glob[,glob]', or for parallel text a list with one for each column. The formats "
      'are text, tsv, csv, jsonl and tfrecord.',
    )
    p.Define('split', '', 'Takes the place of {split} in file_pattern.')
    p.Define(
      'held_out_rows',
      0,
      'If above 0 and file_pattern has no {split}, the first tenth of the rows, up to this many, '
      "is the split 'test', as many again are 'dev', and the rest is 'train'.",
    )
    p.Define('columns', None, f'Names or numbers of the columns, if not {list(cls.COLUMNS)}.')
    p.Define('tokenizer', subwords.SentencePieceTokenizer.Params(), 'The tokenizer.')
    p.Define('train_input', None, 'The input to learn a vocabulary from. The executor sets it.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('tokenizer', self.params.tokenizer)
    # The data are read later, and in another thread.
    self._logdir, self.training = self.cluster.logdir, not self.do_eval

  @functools.cached_property
  def prepared_tokenizer(self) -> Any:
    """`tokenizer`, with its vocabulary."""
    self.tokenizer.Prepare(self._logdir, self._TrainInput().VocabularyTexts)
    return self.tokenizer

  @functools.cached_property
  def files(self) -> records.Files:
    """The files that `file_pattern` matches."""
    p, count = self.params, len(self.COLUMNS)
    other = self._TrainInput()
    same = other._Patterns() == self._Patterns() and other.params.data_dir == p.data_dir
    if same and other.params.split != p.split and not self._HoldsOut():
      log.warning("the split '%s' reads the training files. Put {split} in file_pattern.", p.split)
    matches = [patterns.Match(pattern, p.data_dir) for pattern in self._Patterns()]
    (kind, *other_kinds), paths = zip(*matches, strict=True)
    if kind == 'text' and len(paths) < count:
      self.check.Fail(
        'file_pattern',
        f'a list with a pattern for each of {list(self.COLUMNS)}, or start with a format such as '
        "'tsv:', since it names plain text",
      )
    if other_kinds and {kind, *other_kinds} != {'text'}:
      self.check.Fail('file_pattern', 'one pattern, unless it names plain text')
    if len(set(map(len, paths))) > 1:
      self.check.Fail('file_pattern', f'patterns that match as many files each, not {list(paths)}')
    columns = self.COLUMNS if p.columns is None else p.columns
    if kind == 'text' and p.columns is not None:
      self.check.Fail('columns', 'None for plain text')
    if not isinstance(columns, (list, tuple)) or [type(x) in (str, int) for x in columns] != (
      [True] * count
    ):
      self.check.Fail('columns', f'a list with a name or number for each of {list(self.COLUMNS)}')
    return records.Files(kind, paths, tuple(columns))

  def VocabularyTexts(self) -> Iterator[str]:
    """Yields the texts from which to learn a vocabulary."""
    empty = True
    for record in self._Records('vocabulary'):
      for value in self._Tokenised(record):
        if not isinstance(value, str):
          raise record.Error(
            'no vocabulary can be learned from ids. Give the tokenizer its file, or use an '
            'IdTokenizer.'
          )
        empty = empty and not value.strip()
        yield value
    if empty:
      raise self._Empty()

  def _TrainInput(self) -> 'TextInput':
    other = self.params.train_input
    return other.Instantiate() if other and issubclass(other.cls, TextInput) else self

  def _Patterns(self) -> list[str]:
    p = self.params
    given = list(p.file_pattern) if isinstance(p.file_pattern, (list, tuple)) else [p.file_pattern]
    if len(given) not in (1, len(self.COLUMNS)) or not all(isinstance(x, str) and x for x in given):
      self.check.Fail('file_pattern', f'a pattern, or one for each of {list(self.COLUMNS)}')
    return [pattern.replace('{split}', p.split) for pattern in given]

  def _Tokenised(self, record: records.Record) -> Sequence[records.Value]:
    """Returns those of a record's values that go through the tokenizer."""
    return record.values

  def _Records(self, purpose: str) -> Iterator[records.Record]:
    first = self.files.paths[0][0]
    if sum(size for _, size, _ in self._Stamps()) < _ANNOUNCED_BYTES:
      return self._OwnRecords()
    log.info('Reading %s for the %s; a later start need not.', first, purpose)
    bar = {'unit': ' records', 'unit_scale': True, 'disable': not sys.stderr.isatty()}
    return iter(tqdm.tqdm(self._OwnRecords(), leave=False, **bar))

  def _HoldsOut(self) -> bool:
    wanted = self.check.Integer('held_out_rows', minimum=0)
    return bool(wanted) and '{split}' not in str(self.params.file_pattern)

  def _OwnRecords(self) -> Iterator[records.Record]:
    if not self._HoldsOut():
      return self.files.Read()
    paths, most = self.files.paths[0], int(self.params.held_out_rows)
    if len({'train' in path.rpartition('/')[2].lower() for path in paths}) > 1:
      self.check.Fail('file_pattern', f'a pattern with {{split}}, since it matches {list(paths)}')
    total = sum(1 for _ in itertools.islice(self.files.Read(), 10 * most))
    if total < 3:
      raise errors.UserError(f'{paths[0]} has {total} rows, too few for three splits.')
    held = max(total // 10, 1)
    bounds = {'train': (2 * held, None), 'dev': (held, 2 * held), 'test': (0, held)}
    return itertools.islice(self.files.Read(), *bounds[self.check.Choice('split', bounds)])

  def _Groups(self) -> Iterator[list[records.Record]]:
    group, size = [], 0
    for record in self._Records('ids'):
      group.append(record)
      size += sum(map(len, record.values))
      if len(group) == _GROUP_RECORDS or size >= _GROUP_SIZE:
        yield group
        group, size = [], 0
    if group:
      yield group

  def _Encode(self, group: Sequence[records.Record], values: Sequence[records.Value]) -> list[Any]:
    """Returns the ids of one value of each record, without start or end."""
    own = self.prepared_tokenizer
    encoded = iter(own.Encode([value for value in values if isinstance(value, str)]))
    result = []
    for record, value in zip(group, values, strict=True):
      ids = next(encoded) if isinstance(value, str) else value
      if ids is value or not own.FILE:
        if wrong := [i for i in ids if not 0 <= i < own.vocab_size]:
          raise record.Error(f'the id {wrong[0]} is not below vocab_size, {own.vocab_size:,}.')
        ids = ids[ids[:1] == [own.sos_id] : len(ids) - (ids[-1:] == [own.eos_id])]
      result.append(ids)
    return result

  def _OpenCorpus(self, dtypes: Mapping[str, Any], settings: Any, build: Any) -> corpus.Corpus:
    """Returns the corpus of these files, this vocabulary and `settings`, building it only once."""
    found, own = self.files, self.prepared_tokenizer
    parts = _CORPUS_VERSION, type(self).__name__, self._Stamps(), found.format, found.columns
    rows = [self.params.split, self.params.held_out_rows] * self._HoldsOut()
    about = repr([parts, settings, own.params.ToText(), *rows]).encode()
    return corpus.Corpus(corpus.FolderFor(self._logdir, about + own.vocabulary), dtypes, build)

  def _Stamps(self) -> list[tuple[str, int, int]]:
    stats = [(path, tf.io.gfile.stat(path)) for paths in self.files.paths for path in paths]
    folder = self.params.data_dir.rstrip('/')  # Left out, so that the data may be moved.
    return [(path.removeprefix(folder), stat.length, stat.mtime_nsec) for path, stat in stats]

  def _Empty(self) -> errors.UserError:
    return errors.UserError(f'{self.files.paths[0][0]} holds no text.')


def Joined(sequences: Sequence[Any]) -> np.ndarray:
  """Returns sequences of ids as one int32 array."""
  return np.concatenate([np.zeros(0), *sequences], dtype=np.int32, casting='unsafe')
