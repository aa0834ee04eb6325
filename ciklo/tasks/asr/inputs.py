"""Recordings with their texts: a user's files, or generated tones."""

from collections.abc import Iterable, Iterator, Sequence
import functools
import logging
import math
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.audio import recordings
from ciklo.core.audio import sound
from ciklo.core.audio import splits
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.data import fingerprint
from ciklo.core.inputs import bucketed_input
from ciklo.core.text import corpus
from ciklo.core.text import tokenizer
from ciklo.core.text import word_lists
from ciklo.tasks.asr import tones
from ciklo.tasks.asr import transcripts

log = logging.getLogger('ciklo')

SPLITS = splits.SPLITS
# Lengths and the bounds of buckets count frames of 10 ms.
FRAMES_PER_SECOND = 100
_FILE_FIELDS = ('data_dir', 'file_pattern', 'columns', 'skip_bad_files', 'max_kept_bytes')


class SpeechInput(bucketed_input.BucketedInputGenerator):
  """Reads lists of sound files, a LibriSpeech folder, or sound files with a .txt beside each.

  An example has `waveform` [time] in [-1, 1], which is 0 past its `samples`; `labels`
  [max_length], the ids and then the end, of which `length` count; its `text` and its `name`.
  On first use each file is checked and indexed into the log directory.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(num_buckets=4)
    p.Define('data_dir', '', 'The folder with the recordings and their texts, or one list of them.')
    p.Define('split', 'train', f'One of {SPLITS}. One that the data lack is held out of training.')
    p.Define(
      'file_pattern',
      '',
      "'[format:]glob[,glob]' of the lists, in which {split} stands for the split. Without it, "
      'they are found by their names.',
    )
    p.Define(
      'columns',
      None,
      "The names or numbers of a list's columns for the file and the text, if not the usual ones.",
    )
    p.Define(
      'skip_bad_files',
      False,
      'Whether recordings that are missing, empty, damaged or without a text are left out with a '
      'warning, or refused.',
    )
    p.Define(
      'max_kept_bytes',
      4 << 30,
      "The room in the log directory for a split's decoded samples, of four bytes each. Recordings "
      'past it are decoded each time they are read.',
    )
    p.Define('sample_rate', 16000, 'The samples a second to which all recordings are brought.')
    p.Define(
      'max_seconds',
      30.0,
      'The longest recording that the model takes at once. Training leaves out longer ones, and '
      'says so; an evaluation keeps them whole.',
    )
    p.Define('max_length', 512, 'The most labels of a text, with its end. Longer ones fare alike.')
    p.Define(
      'max_labels_per_second',
      None,
      'The most that the model can give, if it has a limit. Texts that need more fare alike. The '
      'task sets it.',
    )
    p.Define(
      'repeats_take_two',
      False,
      'Whether a label that equals the one before counts twice against that limit, as under CTC.',
    )
    p.Define('text_case', None, "'lower' or 'upper' puts the labels in that case, but not `text`.")
    p.Define('tokenizer', word_lists.CharTokenizer.Params().Set(vocab_size=128), 'The tokenizer.')
    p.Define('train_input', None, 'The input to learn a vocabulary from. The executor sets it.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    check.Choice('split', SPLITS)
    check.Choice('text_case', [None, 'lower', 'upper'])
    if check.Integer('sample_rate', sound.LOWEST_RATE) > sound.HIGHEST_RATE:
      check.Fail('sample_rate', f'at most {sound.HIGHEST_RATE:,}')
    p.Set(sample_rate=check.Integer('sample_rate'), max_length=check.Integer('max_length', 2))
    check.Number('max_seconds', 1 / FRAMES_PER_SECOND, 3600)
    if p.max_labels_per_second is not None:
      check.Number('max_labels_per_second', 0, p.sample_rate)
    elif p.repeats_take_two:
      check.Fail('repeats_take_two', 'False without max_labels_per_second')
    self.CreateChild('tokenizer', p.tokenizer)
    # The data are read later, and in another thread.
    self._logdir, self.training = self.cluster.logdir, not self.do_eval
    self._made_in = self.cluster

  @functools.cached_property
  def prepared_tokenizer(self) -> tokenizer.BaseTokenizer:
    """`tokenizer`, with its vocabulary."""
    self.tokenizer.Prepare(self._logdir, self._VocabularyTexts)
    return self.tokenizer

  def LabelText(self, text: str) -> str:
    """Returns a transcript as it goes into the tokenizer."""
    case = self.params.text_case
    return text.lower() if case == 'lower' else text.upper() if case == 'upper' else text

  def NumExamples(self) -> int:
    return len(self._transcripts)

  def Fingerprint(self) -> int:
    content = self._recordings.fingerprint, self._transcripts.corpus.fingerprint
    return fingerprint.Of(*content, self.params.sample_rate, self.params.num_samples)

  def Corpora(self) -> list[corpus.Corpus]:
    opened = [vars(self).get(name) for name in ('_recordings', '_transcripts')]
    return [one.corpus for one in opened if one is not None and hasattr(one, 'corpus')]

  def Lengths(self, indices: np.ndarray) -> np.ndarray:
    """Returns [len(indices), 2]: the frames of 10 ms, and the labels with their end."""
    rows = self._transcripts.Rows(indices)
    return np.stack([self._Frames(rows.samples), rows.tokens + 1], 1)

  def ExampleSpec(self) -> NestedMap:
    return self.BucketSpec(self._largest)

  def BucketSpec(self, sizes: Sequence[int]) -> NestedMap:
    frames, length = map(int, sizes)
    number, text = tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.string)
    return NestedMap(
      waveform=tf.TensorSpec([self._Width(frames)], tf.float32),
      samples=number,
      labels=tf.TensorSpec([length], tf.int32),
      length=number,
      text=text,
      name=text,
    )

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    return self.ReadBucket(indices, self._largest)

  def ReadBucket(self, indices: np.ndarray, sizes: Sequence[int]) -> NestedMap:
    (frames, length), rows = map(int, sizes), self._transcripts.Rows(indices)
    found = [self._recordings[number] for number in rows.number]
    batch = NestedMap(
      waveform=np.zeros([len(found), self._Width(frames)], np.float32),
      samples=rows.samples.astype(np.int32),
      labels=np.full([len(found), length], self.prepared_tokenizer.eos_id, np.int32),
      length=rows.tokens.astype(np.int32) + 1,
      text=np.array([one.text.encode() for one in found], object),
      name=np.array([one.name.encode() for one in found], object),
    )
    for i, samples in enumerate(self._recordings.Samples(rows.number.tolist())):
      if len(samples) > batch.waveform.shape[1] or batch.length[i] > length:
        raise errors.UserError(
          f'{found[i].place} has {self._Frames(len(samples)):,} frames and {batch.length[i]:,} '
          f'labels, and does not fit a batch of {frames:,} and {length:,}.'
        )
      batch.waveform[i, : len(samples)] = samples
      batch.labels[i, : rows.tokens[i]] = self._transcripts.Ids(rows.start[i], rows.tokens[i])
    return batch

  @property
  def _max_samples(self) -> int:
    return math.floor(round(self.params.max_seconds * self.params.sample_rate, 6))

  @property
  def _largest(self) -> tuple[int, int]:
    return self._Frames(self._max_samples), self.params.max_length

  def _Frames(self, samples: Any) -> Any:
    return -(-samples * FRAMES_PER_SECOND // self.params.sample_rate)

  def _Width(self, frames: int) -> int:
    return -(-frames * self.params.sample_rate // FRAMES_PER_SECOND)

  @functools.cached_property
  def _transcripts(self) -> transcripts.Transcripts:
    p, found = self.params, self._recordings
    limits = transcripts.Limits(
      p.sample_rate,
      self._max_samples,
      p.max_length,
      p.max_labels_per_second,
      bool(p.repeats_take_two),
      leave_out=self.training,
    )
    own = transcripts.Transcripts(
      found, self.prepared_tokenizer, self.LabelText, limits, self._logdir
    )
    own.Report(p.split, one_shape=not self.has_buckets)
    return own

  @functools.cached_property
  def _splits(self) -> splits.Splits:
    p, check = self.params, self.check
    if not isinstance(p.file_pattern, str):
      check.Fail('file_pattern', 'one string, with commas between its globs')
    kinds = list(map(type, p.columns)) if isinstance(p.columns, (list, tuple)) else None
    if p.columns is not None and kinds not in ([str, str], [int, int]):
      check.Fail('columns', "two names or two numbers: the file's column and the text's")
    return splits.Splits(p.data_dir, p.file_pattern, p.columns)

  @functools.cached_property
  def _recordings(self) -> transcripts.Recordings:
    p, other = self.params, self.params.train_input
    # Other data than training's need nothing held out.
    whole = bool(other) and any(
      x not in other or other.Get(x) != p.Get(x) for x in ('data_dir', 'file_pattern')
    )
    index = recordings.Index(
      self._splits.folder,
      functools.partial(self._splits.Read, p.split, whole),
      p.sample_rate,
      self._logdir,
      self.check.Integer('max_kept_bytes', minimum=0),
      bool(p.skip_bad_files),
    )
    origin, minutes = self._splits.Describe(p.split, whole), index.corpus.facts['seconds'] / 60
    if not len(index):
      raise errors.UserError(f"there are no recordings for '{p.split}' in {origin}.")
    log.info(f"'%s' has {len(index):,} recordings, {minutes:,.1f} minutes: %s.", p.split, origin)
    return index

  def _VocabularyTexts(self) -> Iterator[str]:
    other, source = self.params.train_input, self
    if other and issubclass(other.cls, SpeechInput):
      with self._made_in:
        source = other.Instantiate()
    yield from map(source.LabelText, source._TrainingTexts())

  def _TrainingTexts(self) -> Iterable[str]:
    return (entry.text for entry in self._splits.Read('train'))


class SyntheticSpeech(SpeechInput):
  """Words of tones, one pitch for each letter. It needs no files, and is quickly learned."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Delete(*_FILE_FIELDS).Set(max_seconds=2.0, max_length=16, num_buckets=2)
    p.Define('num_recordings', 512, 'How many there are.')
    p.Define('max_words', 3, 'The most words of one. A word takes up to 0.64 seconds.')
    p.tokenizer.vocab_size = 16
    return p

  @functools.cached_property
  def _recordings(self) -> transcripts.Recordings:
    p, check = self.params, self.check
    rate = check.Integer('sample_rate', tones.LOWEST_RATE)
    count, words = check.Integer('num_recordings'), check.Integer('max_words')
    return tones.Tones(SPLITS.index(p.split), count, words, rate)

  def _TrainingTexts(self) -> Iterable[str]:
    return [' '.join(tones.WORDS)]
