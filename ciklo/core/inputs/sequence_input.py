"""Inputs with one or more short texts in each example."""

from collections.abc import Sequence
import functools
import itertools
import logging
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import bucketed_input
from ciklo.core.inputs import text_input
from ciklo.core.tensors import border
from ciklo.core.text import corpus
from ciklo.core.text import packing
from ciklo.core.text import records

log = logging.getLogger('ciklo')

_INTEGERS, _FLOATS = ('ids', 'labels', 'segment_ids', 'segment_pos'), ('paddings', 'weights')


class SequenceInput(text_input.TextInput):
  """Rows of a fixed length, for the columns that `_LengthFields` names. They come first.

  Training leaves out the examples that are too long; evaluation cuts them. Both report how many.
  For each such column a batch has these, all [batch, length]:
    ids: the start, then the tokens.
    labels: the tokens, then the end.
    paddings, weights: 1 and 0 past the end.
    segment_ids: the example's number within its row, from 1; 0 past the end.
    segment_pos: the position within the example.
  Unless examples are packed, each column also has its `text` [batch], uncut. An evaluation's batch
  has each example's `origin`.
  """

  @property
  def packed(self) -> bool:
    """Whether a row holds as many examples as fit."""
    return False

  def _LengthFields(self) -> Sequence[str]:
    """Returns the params that hold the length of each tokenised column."""
    raise NotImplementedError

  def _Checked(self, record: records.Record) -> records.Record:
    """Returns the record as it is to be kept, or raises."""
    return record

  def NumExamples(self) -> int:
    return self._corpus.Length('rows') - 1

  def ExampleSpec(self) -> NestedMap:
    spec = NestedMap({name: NestedMap() for name in self.COLUMNS})
    for name, limit in zip(self.COLUMNS, self._limits, strict=False):
      for field in _INTEGERS + _FLOATS:
        spec[name][field] = tf.TensorSpec([limit], tf.float32 if field in _FLOATS else tf.int32)
    for name in () if self.packed else self.COLUMNS:
      spec[name].text = tf.TensorSpec([], tf.string)
    if not self.training:
      spec.origin = text_input.ORIGIN_SPEC
    return spec

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    batch = NestedMap({name: NestedMap() for name in self.COLUMNS})
    spans = [self._corpus.Read('rows', i, i + 2) for i in indices]
    rows = [self._Parts('tokens', *span * len(self._limits)) for span in spans]
    for column, limit in enumerate(self._limits):
      own = [row[column :: len(self._limits)] for row in rows]
      batch[self.COLUMNS[column]] = self._Rows(own, limit)
    if not self.packed:
      texts = [self._Parts('text', *span * len(self.COLUMNS)) for span in spans]
      for column, name in enumerate(self.COLUMNS):
        batch[name].text = np.array([row[column].tobytes() for row in texts], object)
    if not self.training:
      batch.origin = self._ReadOrigins(self._corpus, indices)
    return batch

  def CountTokens(self, batch: NestedMap) -> int:
    tokenised = self.COLUMNS[: len(self._limits)]
    return sum(int(np.count_nonzero(batch[name].weights)) for name in tokenised)

  def InGraph(self, texts: tf.Tensor, column: int = 0) -> NestedMap:
    """Returns an evaluation's batch for texts [batch] of one column, with its `notices`."""
    own, limit = self.tokenizer, self._limits[column]
    tokens, found = self.TokensInGraph(texts, limit)
    labels = tokens.to_tensor(own.eos_id, shape=[None, limit])
    labels, length = border.Mark(ids=labels, length=found.tokens)
    real = tf.sequence_mask(length + 1, limit, tf.int32)
    numbers = {
      'ids': tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=own.sos_id),
      'labels': labels,
      'segment_ids': 1,
      'segment_pos': tf.range(limit),
    }
    out, weights = NestedMap(numbers).Transform(lambda x: x * real), tf.cast(real, tf.float32)
    found.cut |= found.tokens >= limit  # There is no room for the end.
    return NestedMap(out, paddings=1 - weights, weights=weights, text=texts, notices=found)

  @functools.cached_property
  def _limits(self) -> list[int]:
    return [self.check.Integer(field, minimum=2) for field in self._LengthFields()]

  def _Tokenised(self, record: records.Record) -> Sequence[records.Value]:
    return record.values[: len(self._limits)]

  def _Rows(self, rows: list[list[np.ndarray]], limit: int) -> NestedMap:
    out = NestedMap({name: np.zeros([len(rows), limit], np.int32) for name in _INTEGERS})
    for i, row in enumerate(rows):
      end = 0
      for number, labels in enumerate(row, 1):
        start, end = end, end + len(labels)
        out.labels[i, start:end], out.segment_ids[i, start:end] = labels, number
        out.segment_pos[i, start:end] = np.arange(len(labels))
    real = out.segment_ids > 0
    out.ids = np.where(out.segment_pos, np.roll(out.labels, 1, 1), self.tokenizer.sos_id) * real
    out.weights, out.paddings = real.astype(np.float32), (~real).astype(np.float32)
    return out

  def _Parts(self, name: str, start: int, stop: int) -> list[np.ndarray]:
    ends = self._corpus.Read(f'{name}_ends', start, stop + 1).tolist()
    values = self._corpus.Read(name, ends[0], ends[-1])
    return [values[a - ends[0] : b - ends[0]] for a, b in itertools.pairwise(ends)]

  @functools.cached_property
  def _corpus(self) -> corpus.Corpus:
    dtypes = {'tokens': corpus.IdType(self.tokenizer.vocab_size), 'text': np.uint8}
    dtypes |= dict.fromkeys(['rows', 'tokens_ends', 'text_ends'], np.int64)
    opened = self._OpenCorpus(dtypes, self._Settings(), self._Build)
    facts, path = opened.facts, self.files.paths[0][0]
    fields = ' and '.join(f'input.{field}' for field in self._LengthFields())
    if facts['too_long']:
      fate = 'left out of training' if self.training else 'cut'
      text = (
        f'{facts["too_long"]:,} of the {facts["examples"]:,} examples of {path} are too long for '
        f'{fields}, and are {fate}. The first is at {facts["first_too_long"]}, and the longest '
        f'needs {facts["longest"]:,}.'
      )
      if self.training and facts['too_long'] == facts['examples']:
        raise errors.UserError(text)
      log.warning('%s', text)
    if 'first_gap' in facts:
      log.warning('%s is blank on one side only. Such examples are kept.', facts['first_gap'])
    if self.packed:
      rows = opened.Length('rows') - 1
      padding = 1 - opened.Length('tokens') / (rows * sum(self._limits))
      kept = facts['examples'] - facts['too_long']
      log.info(f'Packed {kept:,} examples into {rows:,} rows; %.1f%% is padding.', 100 * padding)
    return opened

  def _Settings(self) -> list[Any]:
    """Returns what else the corpus depends on."""
    return [self._limits, self.packed, self.training]

  def _Build(self, append: corpus.Writer) -> dict[str, Any]:
    return self._BuildByGroups(append, self._BuildGroup, ['rows', 'tokens_ends', 'text_ends'])

  def _BuildGroup(
    self, append: corpus.Append, group: list[records.Record], before: int
  ) -> dict[str, Any]:
    group = list(map(self._Checked, group))
    examples, lengths = self._Labels(group)
    too_long = (lengths > self._limits).any(1)
    facts: dict[str, Any] = {'examples': len(group), 'too_long': int(too_long.sum())}
    if too_long.any():
      facts['first_too_long'] = group[too_long.argmax()].place
    if gap := next((record for record in group if not all(record.filled)), None):
      facts['first_gap'] = gap.place
    kept = np.flatnonzero(~too_long | (not self.training))
    if self.packed:
      rows = [kept[row] for row in packing.Pack(lengths[kept], self._limits, before)]
    else:
      rows = list(kept[:, None])
      texts = [self._Text(value).encode() for i in kept for value in group[i].values]
      append('text', np.frombuffer(b''.join(texts), np.uint8))
      append('text_ends', list(map(len, texts)))
    if not self.training:
      firsts = zip(group, examples, strict=True)
      unknown = [self._CountUnknown(record.values[0], labels[0]) for record, labels in firsts]
      self._AppendOrigins(append, group, lengths[:, 0] > self._limits[0], unknown)
    tokens = [labels for row in rows for i in row for labels in examples[i]]
    append('tokens', text_input.Joined(tokens))
    append('tokens_ends', list(map(len, tokens)))
    append('rows', list(map(len, rows)))
    return facts | {'longest': int(lengths.max())}

  def _Labels(self, group: list[records.Record]) -> tuple[list[Any], np.ndarray]:
    """Returns each record's labels by column, cut to the limits, and their uncut lengths."""
    columns, lengths, end = [], [], self.tokenizer.eos_id
    for column, limit in enumerate(self._limits):
      encoded = self._Encode(group, [record.values[column] for record in group])
      lengths.append([len(ids) + 1 for ids in encoded])
      columns.append([[*ids[:limit], end][:limit] for ids in encoded])
    return list(zip(*columns, strict=True)), np.transpose(lengths)

  def _Text(self, value: records.Value) -> str:
    return value if isinstance(value, str) else self.prepared_tokenizer.Decode(value)


class BucketedSequences(SequenceInput, bucketed_input.BucketedInputGenerator):
  """A `SequenceInput` that may have buckets. An example's length is that of its longest column."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self.has_buckets and self.packed:
      self.check.Fail('packed_input', 'False with buckets; packed rows are all full')

  def Lengths(self, indices: np.ndarray) -> np.ndarray:
    count, read = len(self._limits), self._corpus.Read
    own = np.array([np.diff(read('tokens_ends', i * count, (i + 1) * count + 1)) for i in indices])
    return np.concatenate([own.max(1, keepdims=True), own], 1)

  def BucketSpec(self, sizes: Sequence[int]) -> NestedMap:
    spec = self.ExampleSpec()
    for name, length in zip(self.COLUMNS, sizes[1:], strict=False):
      for field in _INTEGERS + _FLOATS:
        spec[name][field] = bucketed_input.Shortened(spec[name][field], length)
    return spec


class PairInput(BucketedSequences):
  """A source `src` and a target `tgt`. As an encoder needs no start, `src.ids` is `src.labels`."""

  COLUMNS = ('src', 'tgt')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_max_length', 128, 'Source tokens in a row, with an end for each example.')
    p.Define('target_max_length', 128, 'The same for the target.')
    p.Define('packed_input', True, 'Whether a row in training holds as many examples as fit.')
    return p

  @property
  def packed(self) -> bool:
    return self.params.packed_input and self.training

  def _LengthFields(self) -> Sequence[str]:
    return 'source_max_length', 'target_max_length'

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    batch = super().ReadExamples(indices)
    batch.src.ids = batch.src.labels
    return batch

  def InGraph(self, texts: tf.Tensor, column: int = 0) -> NestedMap:
    side = super().InGraph(texts, column)
    return side if column else NestedMap(side, ids=side.labels)
