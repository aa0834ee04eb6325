"""Text for language models. A batch has these, each [batch, length]:

ids: the token before each label, or the start at the beginning of a document.
labels: the tokens to predict.
weights: 1, and 0 past the end of the text.
starts: 1 where nothing earlier may be seen: a document begins, or the row does not continue the
  same row of the step before.

`prompt_length` [batch] is the number of labels that the decoder is given.
"""

from collections.abc import Iterator, Sequence
import functools
import itertools
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import building
from ciklo.core.inputs import sequence_input
from ciklo.core.inputs import text_input
from ciklo.core.model import base_layer
from ciklo.core.text import corpus
from ciklo.core.text import hub
from ciklo.core.text import records

# Blocks of records are tokenised together up to this many characters.
_PART_SIZE = 1 << 19


def Spec(length: int) -> NestedMap:
  """Returns the specs of one row."""
  integers, floats = tf.TensorSpec([length], tf.int32), tf.TensorSpec([length])
  count = tf.TensorSpec([], tf.int32)
  return NestedMap(
    ids=integers, labels=integers, weights=floats, starts=floats, prompt_length=count
  )


def PrependsSos(asked: bool | None, source: text_input.TextInput) -> bool:
  """Returns whether a prompt follows the start id: as `asked`, or else as the tokenizer has it."""
  return getattr(source.prepared_tokenizer, 'adds_sos', False) if asked is None else asked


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
    if p.continuous and self.weights:
      self.check.Fail('mixture', 'None for continuous rows')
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

  def _Build(self, append: corpus.Writer) -> dict[str, Any]:
    own, state = self.prepared_tokenizer, append.state
    unit = self.params.documents or ('file' if self.files.format == 'text' else 'record')
    if 'found' not in state:
      append('tokens', [0])
      state.update(path=None, within=False, found=False)
    for path, ids, lengths, filled in building.Worked(append, self._Parts, self._Ids, self._flat):
      # Whether a document is open ahead of each record, and after the last.
      within = np.concatenate([[state['within'] and path == state['path']], filled])
      within = np.logical_or.accumulate(within) if unit == 'file' else within & (unit != 'record')
      firsts = filled & ~within[:-1]
      kept = within[1:] if unit == 'file' and own.KEEPS_LINE_ENDS else filled
      if not kept.all():
        ids, lengths, firsts = ids[np.repeat(kept, lengths)], lengths[kept], firsts[kept]
      starts = np.cumsum(lengths) - lengths
      if not own.KEEPS_LINE_ENDS or unit == 'record':
        ends = starts + lengths
        starts += np.arange(len(starts))
      elif unit == 'paragraph':  # It is known to have ended when the next begins.
        closing = firsts & ((np.cumsum(firsts) > 1) | state['found'])
        ends = starts[closing]
        starts += np.cumsum(closing)
      else:
        ends = starts[:0]
      marked = 2 * (np.insert(ids, ends, own.eos_id) if len(ends) else ids)
      marked[starts[firsts & (starts < len(marked))]] += 1
      append('tokens', marked)
      state.update(path=path, within=bool(within[-1]), found=state['found'] or bool(filled.any()))
    if not state['found']:
      raise self._Empty()
    if own.KEEPS_LINE_ENDS and unit == 'paragraph':
      append('tokens', [2 * own.eos_id])
    return {}

  def _Parts(self, place: Any) -> Iterator[tuple[records.Block, Any]]:
    """A place is a file's number and a line, or the number of records that a subclass has made."""
    if self._HoldsOut() or base_layer.Overrides(type(self), text_input.TextInput, '_Read'):
      done = place or 0
      for block in records.InBlocks(itertools.islice(self._Records(), done, None)):
        yield block, (done := done + len(block.values))
      return
    for file, block in self.files.Blocks(_PART_SIZE, *(place or ())):
      yield block, (file, block.lines[-1])

  @property
  def _flat(self) -> bool:
    """Whether the tokenizer gives one array for many texts, and works on all cores by itself."""
    cls = type(self.tokenizer)
    base = hub.HubTokenizer
    return issubclass(cls, base) and not base_layer.Overrides(cls, base, 'Encode')

  def _Ids(self, block: records.Block) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Returns a number for the block's file, its ids, each record's count and if it is filled."""
    own, values = self.prepared_tokenizer, block.values
    end = '\n' * (own.KEEPS_LINE_ENDS and self.files.format == 'text')
    file = self.files.paths[0].index(block.path)
    if self._flat and set(map(type, values)) == {str}:
      ids, counts = own.EncodeFlat(values, end)
      if self._unknown_spelling is None or own.unk_id not in ids:
        building.Note(tokens=len(ids))
        return file, ids, counts, np.fromiter(map(bool, map(str.strip, values)), bool, len(values))
    group = block.Records()
    encoded = self._Encode(group, [x + end for x in values] if end else values)
    lengths, filled = list(map(len, encoded)), [not record.blank for record in group]
    return file, text_input.Joined(encoded), np.array(lengths), np.array(filled)


class PromptInput(sequence_input.SequenceInput):
  """One text in each row, for the decoder to go on from."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Delete('mixture')  # An override for the text is none for the prompts.
    p.Define('sequence_length', 64, 'Tokens in a row. A prompt has fewer.')
    p.Define(
      'prepend_sos',
      True,
      "Whether the start id comes ahead of a prompt. None: if a hub's tokenizer puts it there.",
    )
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
    if not PrependsSos(self.params.prepend_sos, self):
      ids, labels, weights = (
        labels,
        *(np.pad(x[:, 1:], [(0, 0), (0, 1)]) for x in (labels, weights)),
      )
    starts = np.broadcast_to(np.arange(ids.shape[1]) == 0, ids.shape)
    return NestedMap(
      batch, ids=ids, labels=labels, weights=weights, starts=starts, prompt_length=weights.sum(1)
    )
