"""The base of the inputs that read text: files, then a vocabulary, then a corpus on disk."""

from collections.abc import Iterator, Mapping, Sequence
import contextlib
import functools
import itertools
import json
import logging
import os
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base import files as files_lib
from ciklo.core.base import progress
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.data import fingerprint
from ciklo.core.inputs import base_input_generator
from ciklo.core.inputs import building
from ciklo.core.text import arrow
from ciklo.core.text import corpus
from ciklo.core.text import notices
from ciklo.core.text import patterns
from ciklo.core.text import records
from ciklo.core.text import served
from ciklo.core.text import subwords

log = logging.getLogger('ciklo')

# Records are tokenised in groups of this many, or of this many characters.
_GROUP_RECORDS, _GROUP_SIZE = 20_000, 4 << 20
# Changes whenever the same files and params would give another corpus.
_CORPUS_VERSION = 2
# Other folders may have files of the same name, size and time, so a shared corpus samples them.
_SAMPLED_FILES, _SAMPLED_BYTES = 8, 1 << 16
# An evaluation's batch may have `origin`, which stays on the host and which `Origin` reads.
ORIGIN_SPEC = tf.TensorSpec([], tf.string)
_ORIGIN_NUMBERS = 4


class TextInput(base_input_generator.IndexedInputGenerator):
  """On first use it learns the vocabulary and tokenises its files, both into the log directory."""

  # The columns that a subclass reads, by their default names.
  COLUMNS: Sequence[str] = ('text',)
  # Whether the lines of a plain text run on into each other, and are no examples of their own.
  SPANS_LINES = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('data_dir', '', 'The folder in which relative patterns are looked for.')
    p.Define(
      'file_pattern',
      '',
      "'[format:]glob[,glob]', or for parallel text a list with one for each column. The formats "
      'are text, tsv, csv, jsonl, tfrecord, parquet and arrow.',
    )
    p.Define(
      'mixture',
      None,
      'In place of file_pattern, a dict of patterns with their weights: their shares of the rows '
      'in training. An evaluation reads all of each.',
    )
    p.Define(
      'corpus_dir', '', "A folder of tokenised text that runs share, if not the log directory's."
    )
    p.Define('split', '', 'Takes the place of {split} in file_pattern.')
    p.Define(
      'held_out_rows',
      0,
      'If above 0 and file_pattern has no {split}, the first tenth of the rows, up to this many, '
      "is the split 'test', as many again are 'dev', and the rest is 'train'.",
    )
    p.Define('columns', None, f'Names or numbers of the columns, if not {list(cls.COLUMNS)}.')
    pieces = subwords.SentencePieceTokenizer.Params().Set(vocab_size=subwords.LEARNED_PIECES)
    p.Define('tokenizer', pieces, 'The tokenizer.')
    p.Define('train_input', None, 'The input to learn a vocabulary from. The executor sets it.')
    carried.Rare(p, 'vocabulary_inputs', None, "In its place, all tasks' that share a vocabulary.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('tokenizer', self.params.tokenizer)
    # The data are read later, and in another thread.
    self._logdir, self.training = self.cluster.logdir, not self.do_eval
    self._made_in = self.cluster

  @property
  def weights(self) -> dict[str, float]:
    """Those of `mixture`, by pattern, in the order of `sources`. Empty if there is none."""
    given = self.params.mixture if 'mixture' in self.params else None
    if given is None:
      return {}
    if not isinstance(given, dict) or not all(
      k and isinstance(k, str) and type(x) in (int, float) and 0 < x < 1e30
      for k, x in given.items()
    ):
      self.check.Fail('mixture', "patterns with weights above 0, as in {'a.txt': 3, 'b.txt': 1}")
    return dict(sorted(given.items()))  # As the params' text has them.

  @property
  def sources(self) -> list['TextInput']:
    """An input for each pattern of `mixture`, or else this one. Only these have examples."""
    return self._mixed or [self]

  @functools.cached_property
  def _mixed(self) -> list['TextInput']:
    def Source(pattern: str) -> TextInput:
      p = self.params.Copy().Set(mixture=None, file_pattern=pattern)
      # Sources of one size would otherwise be shuffled alike.
      p.random_seed = fingerprint.Of(p.random_seed or 0, list(self.weights).index(pattern)) >> 32
      return p.Set(train_input=p.train_input or self.params.Copy()).Instantiate()

    with self._made_in:
      return list(map(Source, self.weights))

  def Corpora(self) -> list[corpus.Corpus]:
    return super().Corpora() + [one for source in self._mixed for one in source.Corpora()]

  def Fingerprint(self) -> int:
    if not self._mixed:
      return super().Fingerprint()
    weights = [float(weight) for weight in self.weights.values()]
    return fingerprint.Of(weights, *(source.Fingerprint() for source in self._mixed))

  @functools.cached_property
  def prepared_tokenizer(self) -> Any:
    """`tokenizer`, with its vocabulary."""
    shared = self.params.vocabulary_inputs if 'vocabulary_inputs' in self.params else None
    inputs = [p.Instantiate() for p in shared or []] or [self._TrainInput()]
    self.tokenizer.Prepare(
      self._logdir, lambda: (x for one in inputs for x in one.VocabularyTexts())
    )
    return self.tokenizer

  @functools.cached_property
  def files(self) -> records.Files:
    """The files that `file_pattern` matches."""
    p, count = self.params, len(self.COLUMNS)
    if self.weights:
      raise errors.UserError(f'{self.path} is a mixture, so its files are those of its `sources`.')
    matches = self._Matches()
    if any(map(self._ReadsFilesOf, self._TrainInput().sources)):
      log.warning("the split '%s' reads the training files. Put {split} in file_pattern.", p.split)
    if matches[0][0] in arrow.FORMATS and matches[1:] == matches[:-1]:
      matches = matches[:1]  # One table stands for the files of all columns.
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
    return records.Files(kind, paths, tuple(columns), self.COLUMNS)

  def VocabularyTexts(self) -> Iterator[str]:
    """Yields the texts from which to learn a vocabulary."""
    for source in self.sources:
      with source._Showing('Reading {} for the vocabulary'):
        yield from source._Texts()

  def _Texts(self) -> Iterator[str]:
    empty = True
    for record in self._Records():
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

  def TextsInGraph(self, texts: tf.Tensor, max_tokens: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns texts [batch] as if read from this input's files, and whether each was cut.

    Only what lies far past the first `max_tokens` is cut.
    """
    texts, cut = served.Shortened(texts, max_tokens)
    if (kind := self._NamedFormat()) in ('text', 'tsv', 'csv'):  # The others hold any string.
      texts = served.Tidied(texts, kind != 'csv' and not self.SPANS_LINES)
    return texts, cut

  def TokensInGraph(self, texts: tf.Tensor, max_tokens: int) -> tuple[tf.RaggedTensor, NestedMap]:
    """Returns up to `max_tokens` ids for each of texts [batch], and their `notices`."""
    texts, cut = self.TextsInGraph(texts, max_tokens)
    ids, found = served.Tokens(self.prepared_tokenizer, texts, max_tokens, self._EndsLines())
    return ids, NestedMap(found, cut=found.cut | cut)

  def _EndsLines(self) -> bool:
    """Whether the end id stands for a line feed."""
    plain = self._NamedFormat() == 'text'
    return self.SPANS_LINES and plain and not self.tokenizer.KEEPS_LINE_ENDS

  def _NamedFormat(self) -> str:
    return served.NamedFormat(str(np.ravel([self.sources[0].params.file_pattern or ''])[0]))

  def _TrainInput(self) -> 'TextInput':
    other = self.params.train_input
    return other.Instantiate() if other and issubclass(other.cls, TextInput) else self

  def _Patterns(self) -> list[str]:
    p = self.params
    given = list(p.file_pattern) if isinstance(p.file_pattern, (list, tuple)) else [p.file_pattern]
    if len(given) not in (1, len(self.COLUMNS)) or not all(isinstance(x, str) and x for x in given):
      self.check.Fail('file_pattern', f'a pattern, or one for each of {list(self.COLUMNS)}')
    return [pattern.replace('{split}', p.split) for pattern in given]

  def _Matches(self) -> list[tuple[str, list[str]]]:
    p = self.params
    split = 'train' if self._HoldsOut() else p.split or 'train'
    return [patterns.Match(pattern, p.data_dir, split) for pattern in self._Patterns()]

  def _ReadsFilesOf(self, other: 'TextInput') -> bool:
    """Whether the two are different splits, and still the same text."""
    own, theirs = ((x._Patterns(), x.params.data_dir) for x in (self, other))
    if own == theirs and other.params.split != self.params.split and not self._HoldsOut():
      with contextlib.suppress(errors.UserError):  # A folder may have only this split.
        return self._Matches() == other._Matches()
    return False

  def _Tokenised(self, record: records.Record) -> Sequence[records.Value]:
    """Returns those of a record's values that go through the tokenizer."""
    return record.values

  def _Showing(self, label: str) -> contextlib.AbstractContextManager[None]:
    paths = [path for paths in self.files.paths for path in paths]
    name = paths[0] + f' and {len(paths) - 1:,} more' * (len(paths) > 1)
    return progress.Reading(label.format(name), {x: files_lib.Stamp(x)[0] for x in paths})

  def _HoldsOut(self) -> bool:
    wanted = self.check.Integer('held_out_rows', minimum=0)
    return bool(wanted) and '{split}' not in str(self.params.file_pattern)

  def _Read(self) -> Iterator[records.Record]:
    """Yields the records of all splits. A subclass may make its own from `files.Objects()`.

    It has to yield the same records each time. Their values may be of any kind that has a length.
    """
    return self.files.Read()

  def _Records(self) -> Iterator[records.Record]:
    """Yields those of this split."""
    if not self._HoldsOut():
      return self._Read()
    paths, most = self.files.paths[0], int(self.params.held_out_rows)
    if len({'train' in path.rpartition('/')[2].lower() for path in paths}) > 1:
      self.check.Fail('file_pattern', f'a pattern with {{split}}, since it matches {list(paths)}')
    total = sum(1 for _ in itertools.islice(self._Read(), 10 * most))
    if total < 3:
      raise errors.UserError(f'{paths[0]} has {total} rows, too few for three splits.')
    held = max(total // 10, 1)
    bounds = {'train': (2 * held, None), 'dev': (held, 2 * held), 'test': (0, held)}
    return itertools.islice(self._Read(), *bounds[self.check.Choice('split', bounds)])

  def _Groups(self, skipped: int = 0) -> Iterator[list[records.Record]]:
    group, size = [], 0
    for record in itertools.islice(self._Records(), skipped, None):
      group.append(record)
      size += sum(map(len, record.values))
      if len(group) == _GROUP_RECORDS or size >= _GROUP_SIZE:
        yield group
        group, size = [], 0
    if group:
      yield group

  def _BuildByGroups(
    self, append: corpus.Writer, build: building.BuildGroup, ends: Sequence[str] = ()
  ) -> dict[str, Any]:
    """Is a `build` for `_OpenCorpus` by way of `building.ByGroups`, which notes the facts."""
    if not building.ByGroups(append, self._Groups, build, ends):
      raise self._Empty()
    return {}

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
      if unknown := self._CountUnknown(value, ids):
        building.Note(unknown_tokens=unknown, first_unknown=record.place)
      result.append(ids)
    building.Note(tokens=sum(map(len, result)))
    return result

  @functools.cached_property
  def _unknown_spelling(self) -> str | None:
    return served.UnknownSpelling(self.prepared_tokenizer)

  def _CountUnknown(self, value: records.Value, ids: Any) -> int:
    """Counts the unknown ids of a value, but for those that it spells out."""
    if self._unknown_spelling is None or not isinstance(value, str):
      return 0
    unk_id = self.prepared_tokenizer.unk_id
    count = ids.count(unk_id) if isinstance(ids, list) else int(np.equal(ids, unk_id).sum())
    return count and max(count - value.split().count(self._unknown_spelling), 0)

  def _AppendOrigins(
    self, append: corpus.Append, group: Sequence[records.Record], cut: Any = 0, unknown: Any = 0
  ) -> None:
    """Adds examples' places to the corpus, with the `notices` of what the model is to read."""
    numbers = {path: i for i, path in enumerate(self.files.paths[0])}
    places = [numbers[x.path] for x in group], [x.line for x in group]
    append('origins', np.stack(np.broadcast_arrays(*places, cut, unknown), 1))

  def _ReadOrigins(self, opened: corpus.Corpus, indices: np.ndarray) -> np.ndarray:
    """Returns the `origin` of a batch."""
    folder, rows = self.params.data_dir and self.params.data_dir.rstrip('/') + '/', []
    for start in np.asarray(indices) * _ORIGIN_NUMBERS:
      file, line, cut, unknown = opened.Read('origins', start, start + _ORIGIN_NUMBERS).tolist()
      place = {'file': self.files.paths[0][file].removeprefix(folder), 'line': line}
      rows.append(json.dumps(notices.Noted(place, cut=bool(cut), unknown_tokens=unknown)).encode())
    return np.array(rows, object)

  def _OpenCorpus(self, dtypes: Mapping[str, Any], settings: Any, build: Any) -> corpus.Corpus:
    """Returns the corpus of these files, this vocabulary and `settings`, building it only once."""
    found, own = self.files, self.prepared_tokenizer
    parts = _CORPUS_VERSION, type(self).__name__, self._Stamps(), found.format, found.columns
    rows = [self.params.split, self.params.held_out_rows] * self._HoldsOut()
    about = repr([parts, settings, own.params.ToText(), *rows, *own.companions.items()]).encode()

    def Build(append: corpus.Writer) -> dict[str, Any]:
      noted = append.state.setdefault('facts', {})
      with self._Showing('Tokenising {}'), building.Noting(noted):
        facts = build(append)
      return noted | facts

    if not isinstance(shared := self.params.corpus_dir or '', str):
      self.check.Fail('corpus_dir', 'the path of a folder')
    if shared:
      name = corpus.NameFor(about + own.vocabulary + self._Sample())
      folder = f'{os.path.expanduser(shared).rstrip("/")}/{name}'
    else:
      folder = corpus.FolderFor(self._logdir, about + own.vocabulary)
    opened = corpus.Corpus(folder, {**dtypes, 'origins': np.int64}, Build)
    self._ReportUnknown(opened.facts)
    return opened

  def _ReportUnknown(self, facts: Mapping[str, Any]) -> None:
    if not (unknown := facts.get('unknown_tokens')):
      return
    text = (
      f'{unknown:,} of the {facts["tokens"]:,} tokens of {self.files.paths[0][0]} are unknown to '
      f'the vocabulary. The first is at {facts["first_unknown"]}.'
    )
    if unknown < notices.LARGE_SHARE * facts['tokens']:
      log.info('%s', text)
    else:
      log.warning(
        '%s Check that the vocabulary is made for such text, and that input.tokenizer.vocab_size '
        'leaves it room.',
        text,
      )

  def _Stamps(self) -> list[tuple[str, int, int]]:
    paths = itertools.chain.from_iterable(self.files.paths)
    folder = self.params.data_dir.rstrip('/')  # Left out, so that the data may be moved.
    return [(path.removeprefix(folder), *files_lib.Stamp(path)) for path in paths]

  def _Sample(self) -> bytes:
    starts = []
    for path in [path for paths in self.files.paths for path in paths[:_SAMPLED_FILES]]:
      with files_lib.Open(path) as (_, file):
        starts.append(file.read(_SAMPLED_BYTES))
    return b''.join(starts)

  def _Empty(self) -> errors.UserError:
    return errors.UserError(f'{self.files.paths[0][0]} holds no text.')


def Origin(decode_out: Mapping[str, Any], row: int) -> dict[str, Any]:
  """Returns the `file`, `line` and any `notices` of a row, for `PostProcessDecodeOut`."""
  return json.loads(decode_out['origin'][row] or '{}') if 'origin' in decode_out else {}


def Joined(sequences: Sequence[Any]) -> np.ndarray:
  """Returns sequences of ids as one int32 array."""
  return np.concatenate([np.zeros(0), *sequences], dtype=np.int32, casting='unsafe')
