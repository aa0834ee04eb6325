"""Text for language models. A batch has these, each [batch, length]:

ids: the token before each label, or the start at the beginning of a document.
labels: the tokens to predict.
weights: 1, and 0 past the end of the text.
starts: 1 where nothing earlier may be seen: a document begins, or the row does not continue the
  same row of the step before.

`prompt_length` [batch] is the number of labels that the decoder is given.
"""

from collections.abc import Sequence
import functools
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import sequence_input
from ciklo.core.inputs import text_input
from ciklo.core.text import corpus
from ciklo.core.text import records


def Spec(length: int) -> NestedMap:
  """Returns the specs of one row."""
  integers, floats = tf.TensorSpec([length], tf.int32), tf.TensorSpec([length])
  count = tf.TensorSpec([], tf.int32)
  return NestedMap(
    ids=integers, labels=integers, weights=floats, starts=floats, prompt_length=count
  )


class StreamInput(text_input.TextInput):
  """All documents, one after the other, cut into rows. Each token is a label once in an epoch.

  A tokenizer that drops line feeds ends each line that is not blank with its end id.
  """

  SPANS_LINES = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sequence_length', 64, 'Tokens in a row.')
    p.Define('portion', (0.0, 1.0), 'The part of the tokens to use, from and to.')
    p.Define(
      'documents',
      None,
      "What a document is: a 'file', a 'paragraph' or a 'record', which in plain text is a line. "
      "None is 'file' for plain text and 'record' otherwise.",
    )
    p.Define(
      'continuous',
      False,
      'Whether each row goes on where it ended in the step before, as a memory needs. The text is '
      'then cut into one lane for each row of the global batch. It needs shuffle=False.',
    )
    p.Define('prompt_length', 16, 'Tokens of each row from which the decoder goes on.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self._length = self.check.Integer('sequence_length')
    self._lanes = self.GlobalBatchSize() if p.continuous else 0
    self.check.Integer('prompt_length', minimum=0)
    self.check.Choice('documents', [None, 'file', 'paragraph', 'record'])
    if p.continuous and p.shuffle:
      self.check.Fail('shuffle', 'False for continuous rows')
    low, high = self.check.Numbers('portion', 2)
    if not 0 <= low < high <= 1:
      self.check.Fail('portion', 'two rising numbers from 0 to 1')

  def ExampleSpec(self) -> NestedMap:
    return Spec(self._length)

  def NumExamples(self) -> int:
    rows, lanes = -(-len(self._span) // self._length), self._lanes or 1
    return -(-rows // lanes) * lanes

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    span, length = self._span, self._length
    if self._lanes:
      steps, lanes = np.divmod(indices, self._lanes)
      edges = np.arange(self._lanes + 1) * len(span) // self._lanes
      firsts, ends, begins = edges[lanes] + steps * length, edges[lanes + 1], steps == 0
    else:
      firsts, ends, begins = indices * length, np.full(len(indices), len(span)), True
    counts = np.clip(ends - firsts, 0, length)
    marked = np.zeros([len(indices), length + 1], np.int64)
    for row, first, count in zip(marked, span.start + firsts, counts, strict=True):
      row[: count + 1] = self._corpus.Read('tokens', first, first + count + 1)
    tokens, starts = np.divmod(marked, 2)
    ids, starts = np.where(starts[:, 1:], self.tokenizer.sos_id, tokens[:, :-1]), starts[:, 1:]
    starts[:, 0] |= begins
    return NestedMap(
      ids=ids,
      labels=tokens[:, 1:],
      weights=np.arange(length) < counts[:, None],
      starts=starts,
      prompt_length=np.minimum(counts, self.params.prompt_length),
    )

  def CountTokens(self, batch: NestedMap) -> int:
    return int(np.count_nonzero(batch.weights))

  @functools.cached_property
  def _span(self) -> range:
    total = self._corpus.Length('tokens') - 1
    span = range(*(int(total * share) for share in self.params.portion))
    if not span:
      raise errors.UserError(
        f'{self.files.paths[0][0]} has {total:,} tokens, too few for {self.params.portion} of them.'
      )
    return span

  @functools.cached_property
  def _corpus(self) -> corpus.Corpus:
    """A 0, then twice each id, plus 1 if it is the first of a document."""
    dtypes = {'tokens': corpus.IdType(2 * self.tokenizer.vocab_size)}
    return self._OpenCorpus(dtypes, self.params.documents, self._Build)

  def _Build(self, append: corpus.Append) -> dict[str, Any]:
    tokenizer, plain = self.prepared_tokenizer, self.files.format == 'text'
    unit = self.params.documents or ('file' if plain else 'record')
    keeps_lines, end = tokenizer.KEEPS_LINE_ENDS, [tokenizer.eos_id]
    append('tokens', [0])
    path, within, found = None, False, False
    for group in self._Groups():
      values = [record.values[0] for record in group]
      whole = [x + '\n' if keeps_lines and plain else x for x in values]  # type: ignore[operator]
      parts, firsts, size = [], [], 0
      for record, ids in zip(group, self._Encode(group, whole), strict=True):
        blank = record.blank
        found = found or not blank
        if within and (record.path != path or unit == 'record' or (blank and unit == 'paragraph')):
          within = False
          if keeps_lines and unit != 'file':
            parts.append(end)
            size += 1
        path = record.path
        if not blank or (within and keeps_lines):
          firsts += [] if within else [size]
          parts += [ids] if keeps_lines else [ids, end]
          within, size = True, size + len(ids) + (not keeps_lines)
      marked = 2 * text_input.Joined(parts)
      marked[firsts] += 1
      append('tokens', marked)
    if not found:
      raise self._Empty()
    if within and keeps_lines and unit != 'file':
      append('tokens', [2 * tokenizer.eos_id])
    return {}


class PromptInput(sequence_input.SequenceInput):
  """One text in each row, for the decoder to go on from."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sequence_length', 64, 'Tokens in a row. A prompt has fewer.')
    p.Define('prepend_sos', True, 'Whether the start id comes ahead of a prompt.')
    return p

  def _LengthFields(self) -> Sequence[str]:
    return ['sequence_length']

  def _Settings(self) -> list[Any]:
    return [*super()._Settings(), self._TrainInput()._EndsLines()]

  def _Encode(self, group: Sequence[records.Record], values: Sequence[records.Value]) -> list[Any]:
    """The lines within a prompt end as those of the training text do."""
    if not self._TrainInput()._EndsLines():
      return super()._Encode(group, values)
    result = []
    for record, value in zip(group, values, strict=True):
      *whole, rest = value.split('\n') if isinstance(value, str) else [value]
      lines = [*(x for x in whole if isinstance(x, str) and x.strip()), rest]
      encoded = super()._Encode([record] * len(lines), lines)
      result.append([i for ids in encoded for i in (*ids, self.tokenizer.eos_id)][:-1])
    return result

  def CountTokens(self, batch: NestedMap) -> int:
    return int(np.count_nonzero(batch.weights))

  def ExampleSpec(self) -> NestedMap:
    spec = Spec(self.check.Integer('sequence_length', minimum=2))
    return spec if self.training else NestedMap(spec, origin=text_input.ORIGIN_SPEC)

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    batch = super().ReadExamples(indices)
    text = batch.pop('text')
    ids, labels = text.ids, text.labels
    last = text.weights > np.pad(text.weights[:, 1:], [(0, 0), (0, 1)])
    weights = text.weights * ~(last & (labels == self.tokenizer.eos_id))
    if not self.params.prepend_sos:
      ids, labels, weights = (
        labels,
        *(np.pad(x[:, 1:], [(0, 0), (0, 1)]) for x in (labels, weights)),
      )
    starts = np.broadcast_to(np.arange(ids.shape[1]) == 0, ids.shape)
    return NestedMap(
      batch, ids=ids, labels=labels, weights=weights, starts=starts, prompt_length=weights.sum(1)
    )
