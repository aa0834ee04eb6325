"""Conversations and preferences for a pretrained language model. This needs the extra `hub`.

A row has the fields of `inputs`, and `paddings`. Its `weights` are 1 where the label is part of an
answer, and `ids[:prompt_length + 1]` is the prompt for the last answer of its first conversation.

An evaluation has one conversation in each row, and these strings too, which stay on the host:
  origin: for `text_input.Origin`.
  prompt: what the user said last.
  references: the JSON of a list of right answers, which may be empty.
"""

import collections
from collections.abc import Iterator, Sequence
import functools
import itertools
import json
import logging
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import text_input
from ciklo.core.text import chat_rows
from ciklo.core.text import chat_template
from ciklo.core.text import corpus
from ciklo.core.text import hub
from ciklo.core.text import packing
from ciklo.core.text import records
from ciklo.core.text import served
from ciklo.tasks.lm import inputs

log = logging.getLogger('ciklo')

_TEXTS = ('prompt', 'references')
_REMARKS = chat_template.REMARKS | {
  'blank': 'have a blank prompt or answer, and are kept',
  'several': 'have several answers, of which the loss counts the first',
}


class ConversationInput(text_input.TextInput):
  """The base of the inputs whose examples are one conversation, or a few that belong together."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(file_pattern='{split}.jsonl', tokenizer=hub.HubTokenizer.Params())
    p.Define('sequence_length', 512, 'Tokens in a row.')
    p.Define(
      'too_long',
      'skip',
      "What training does with a longer example: 'skip', 'cut' or 'refuse'. Evaluation cuts it, "
      "unless this is 'refuse'. Both report how many there are.",
    )
    p.Define('system', '', 'A system message for the conversations that do not start with one.')
    p.Define('user_format', chat_rows.PLACE, 'Each text of the user takes the place of {prompt}.')
    p.Define(
      'plain',
      False,
      'Whether a prompt and an answer that are texts are joined as they are, without the chat '
      'template. For a model that has no template they always are.',
    )
    p.Define('template_args', {}, 'More variables for the template, such as date_string.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self._length = self.check.Integer('sequence_length', minimum=2)
    self.check.Choice('too_long', ['skip', 'cut', 'refuse'])
    if not isinstance(self.tokenizer, hub.HubTokenizer):
      self.check.Fail('tokenizer.cls', 'HubTokenizer')
    if not isinstance(p.user_format, str) or chat_rows.PLACE not in p.user_format:
      self.check.Fail('user_format', 'a text with {prompt} in it')
    if not isinstance(p.system, str) or (p.system and p.plain):
      self.check.Fail('system', "a text, and '' if plain is set")
    if not isinstance(p.template_args, dict) or (p.template_args and p.plain):
      self.check.Fail('template_args', 'a dict, and empty if plain is set')

  @property
  def packed(self) -> bool:
    """Whether a row holds as many conversations as fit."""
    return False

  @functools.cached_property
  def end_ids(self) -> list[int]:
    """The ids that end an answer: those of the template and of the model's configs."""
    own = self.prepared_tokenizer
    with self._Form() as form:
      found = [*form.EndIds(), *own.settings.end_ids, own.eos_id]
    return [i for i in dict.fromkeys(found) if 0 <= i < own.vocab_size]

  def WhyNotInGraph(self) -> str | None:
    """Returns None if `PromptsInGraph` works, and else the reason."""
    try:
      return self.prepared_tokenizer.WhyNotInGraph() if self._frame else None
    except errors.UserError as error:
      return str(error)

  def PromptsInGraph(self, texts: tf.Tensor, length: int) -> tuple[tf.RaggedTensor, NestedMap]:
    """Returns up to `length` ids of the prompt for each of a user's texts [batch], and notices."""
    texts, cut = self.TextsInGraph(texts, length)
    first, *others = self.params.user_format.split(chat_rows.PLACE)
    texts = tf.strings.join([first, *(texts + x for x in others)])
    ids = self._frame.InGraph(self.prepared_tokenizer, texts)
    counts = tf.cast(ids.row_lengths(), tf.int32)
    return ids[:, :length], NestedMap(
      cut=cut | (counts > length),
      tokens=tf.minimum(counts, length),
      unknown_tokens=tf.zeros_like(counts),
    )

  def TextsInGraph(self, texts: tf.Tensor, max_tokens: int) -> tuple[tf.Tensor, tf.Tensor]:
    return served.Shortened(texts, max_tokens)  # A message may hold any string.

  def NumExamples(self) -> int:
    return self._corpus.Length('rows') - 1

  def _Conversations(self, row: dict[str, Any]) -> list[chat_rows.Conversation]:
    """Returns those of one example. The first is the one to decode."""
    raise NotImplementedError

  def _Encoded(self, form: Any, own: list[chat_rows.Conversation]) -> list[chat_template.Encoded]:
    return [form.Encode(x.Framed(self.params.system, self.params.user_format)) for x in own]

  def _RowSpec(self) -> NestedMap:
    return NestedMap(inputs.Spec(self._length), paddings=tf.TensorSpec([self._length]))

  def _HostSpec(self) -> NestedMap:
    return NestedMap(dict.fromkeys(('origin', *_TEXTS), text_input.ORIGIN_SPEC))

  def _Sequences(self, indices: np.ndarray) -> list[list[np.ndarray]]:
    """Returns each row's conversations, in the form of `_Stored`."""
    return [self._Parts('tokens', *self._corpus.Read('rows', i, i + 2)) for i in indices]

  def _Rows(self, rows: Sequence[Sequence[np.ndarray]]) -> NestedMap:
    out = self._RowSpec().Transform(
      lambda x: np.zeros([len(rows), *x.shape], x.dtype.as_numpy_dtype)
    )
    out.paddings += 1
    for i, row in enumerate(rows):
      end = 0
      for stored in row:
        start, end = end, end + len(stored) - 1
        out.ids[i, start:end], out.labels[i, start:end] = stored[:-1] >> 2, stored[1:] >> 2
        out.weights[i, start:end], out.starts[i, start] = stored[1:] & 1, 1
      out.paddings[i, :end] = 0
      out.prompt_length[i] = np.count_nonzero(row[0][1:-1] & 2)
    return out

  def _HostFields(self, indices: np.ndarray) -> NestedMap:
    out = NestedMap(origin=self._ReadOrigins(self._corpus, indices))
    texts = [self._Parts('text', len(_TEXTS) * i, len(_TEXTS) * (i + 1)) for i in indices]
    for column, name in enumerate(_TEXTS):
      out[name] = np.array([row[column].tobytes() for row in texts], object)
    return out

  def _Parts(self, name: str, start: int, stop: int) -> list[np.ndarray]:
    ends = self._corpus.Read(f'{name}_ends', start, stop + 1)
    return np.split(self._corpus.Read(name, ends[0], ends[-1]), ends[1:-1] - ends[0])

  def _Form(self) -> chat_template.Plain | chat_template.Template:
    p, own = self.params, self.prepared_tokenizer
    if p.plain:
      return chat_template.Plain(own, 'input.plain is set')
    if found := own.settings.Template():
      return chat_template.Template(own, found[0], found[1], p.template_args)
    why = f'{own.params.pretrained} has none. Name a file in input.tokenizer.chat_template'
    if p.system or p.template_args:
      raise errors.UserError(f'input.system and template_args need a chat template, and {why}.')
    return chat_template.Plain(own, why)

  @functools.cached_property
  def _frame(self) -> chat_template.Frame:
    with self._Form() as form:
      return form.Frame(self.params.system)

  def _Read(self) -> Iterator[records.Record]:
    """Yields records whose one value is the JSON of a row."""
    found, picks = self.files, self.params.columns is not None
    if found.format in ('text', 'tsv', 'csv', 'tfrecord'):
      for x in found.Read():
        yield x._replace(values=[json.dumps(dict(zip(self.COLUMNS, x.values, strict=True)))])
      return
    for path, line, row in found.Objects():
      try:
        own = chat_rows.Picked(row, found.columns, self.COLUMNS) if picks else row
        chat_rows.CheckDepth(own)
      except errors.UserError as error:
        raise records.Record(path, line, ()).Error(str(error)) from None
      # What JSON cannot hold, such as a table's dates, must not pass for a text.
      text = json.dumps(own, default=lambda x: {'type': type(x).__name__})
      yield records.Record(path, line, [text])

  @functools.cached_property
  def _corpus(self) -> corpus.Corpus:
    p, own = self.params, self.prepared_tokenizer
    dtypes = {'tokens': corpus.IdType(4 * own.vocab_size), 'text': np.uint8}
    dtypes |= dict.fromkeys(['rows', 'tokens_ends', 'text_ends'], np.int64)
    settings = [self._length, p.too_long, p.system, p.user_format, p.plain, p.template_args]
    settings += [p.columns, self.packed, self.training]
    opened = self._OpenCorpus(dtypes, settings, self._Build)
    self._Report(opened)
    return opened

  def _Build(self, append: corpus.Writer) -> dict[str, Any]:
    return self._BuildByGroups(append, self._BuildGroup, ['rows', 'tokens_ends', 'text_ends'])

  def _BuildGroup(
    self, append: corpus.Append, group: list[records.Record], before: int
  ) -> dict[str, Any]:
    facts = collections.defaultdict[str, Any](int)
    with self._Form() as form:
      examples = [self._Example(form, record, facts) for record in group]
    rows = [x.sequences for x in examples if x.sequences]
    if self.packed and rows:
      lengths = np.array([[len(x) - 1] for [x] in rows])
      packs = packing.Pack(lengths, [self._length], before + len(group))
      rows = [[rows[i][0] for i in pack] for pack in packs]
    if not self.training:
      texts = [x[name].encode() for x in examples for name in _TEXTS]
      append('text', np.frombuffer(b''.join(texts), np.uint8))
      append('text_ends', list(map(len, texts)))
      self._AppendOrigins(append, group, [x.cut for x in examples])
    sequences = list(itertools.chain(*rows))
    append('tokens', text_input.Joined(sequences))
    append('tokens_ends', list(map(len, sequences)))
    append('rows', list(map(len, rows)))
    return facts

  def _Example(self, form: Any, record: records.Record, facts: dict[str, Any]) -> NestedMap:
    """Returns a record's `sequences`, none if it is left out, and its texts. Adds to `facts`."""
    p = self.params
    try:
      own = self._Conversations(json.loads(str(record.values[0])))
      encoded = self._Encoded(form, own)
    except errors.UserError as error:
      raise record.Error(str(error)) from None
    first, sequences = own[0], [self._Stored(x) for x in encoded]
    need = max(map(len, sequences)) - 1
    if self.training and not all(x.counted[1:].any() for x in encoded):
      raise record.Error("there is no answer to learn: a 'completion', or the assistant's message.")
    if need > self._length and p.too_long == 'refuse':
      raise record.Error(f'the example needs an input.sequence_length of {need:,}.')
    sequences = [x[: self._length + 1] for x in sequences]
    fits = need <= self._length or (p.too_long == 'cut' and all((x & 1).any() for x in sequences))
    found = {
      'blank': not all(x.strip() for one in own for x in (one.prompt, *one.references)),
      'several': self.training and len(first.references) > 1,
      'too_long': need > self._length,
      'left_out': self.training and not fits,
    }
    for name in {x for x in found if found[x]}.union(*(x.remarks for x in encoded)):
      facts[name] += 1
      facts.setdefault(f'first_{name}', record.place)
    facts['examples'] += 1
    facts['longest'] = max(facts['longest'], need)
    return NestedMap(
      sequences=[] if found['left_out'] else sequences,
      prompt=first.prompt,
      references=json.dumps(first.references),
      cut=encoded[0].prompt > self._length,
    )

  def _Stored(self, encoded: chat_template.Encoded) -> np.ndarray:
    """Returns four times each id, plus 2 if it is part of the prompt, plus 1 if it counts."""
    stored = 4 * np.array(encoded.ids, np.int64) + encoded.counted
    stored[: encoded.prompt] += 2
    if len(stored) <= max(encoded.prompt, 1):  # The prompt's last id needs some label.
      return np.append(stored, 4 * self.tokenizer.eos_id)
    return stored

  def _Report(self, opened: corpus.Corpus) -> None:
    facts, path = collections.defaultdict[str, Any](int, opened.facts), self.files.paths[0][0]

    def Share(name: str, what: str) -> str:
      count = f'{facts[name]:,} of the {facts["examples"]:,} examples of {path}'
      return f'{count} {what}. The first is at {facts[f"first_{name}"]}.'

    if facts['too_long']:
      fates = {'left out of training': facts['left_out']}
      fates['cut'] = facts['too_long'] - facts['left_out']
      fate = ' and '.join(f'{n:,} are {x}' for x, n in fates.items() if n)
      text = Share('too_long', f'are too long for input.sequence_length: {fate}')
      text += f' The longest needs {facts["longest"]:,}.'
      if facts['left_out'] == facts['examples']:
        raise errors.UserError(text)
      log.warning('%s', text)
    for name, what in _REMARKS.items():
      if facts[name]:
        log.warning('%s', Share(name, what))
    if self.training and not (self.params.plain or self.tokenizer.settings.Template()):
      log.info('The model has no chat template, so each answer follows its prompt directly.')
    if self.packed:
      rows, kept = opened.Length('rows') - 1, facts['examples'] - facts['left_out']
      padding = 1 - (opened.Length('tokens') - kept) / (rows * self._length)
      log.info(f'Packed {kept:,} examples into {rows:,} rows; %.1f%% is padding.', 100 * padding)


class ChatInput(ConversationInput):
  """Rows with `messages`, or with a `prompt` and a `completion`."""

  COLUMNS = ('prompt', 'completion')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('packed', True, 'Whether a row in training holds as many conversations as fit.')
    return p

  @property
  def packed(self) -> bool:
    return self.params.packed and self.training

  def ExampleSpec(self) -> NestedMap:
    return NestedMap(self._RowSpec(), **({} if self.training else self._HostSpec()))

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    batch = self._Rows(self._Sequences(indices))
    return batch if self.training else NestedMap(batch, **self._HostFields(indices))

  def CountTokens(self, batch: NestedMap) -> int:
    return int(np.count_nonzero(batch.paddings == 0))

  def _Conversations(self, row: dict[str, Any]) -> list[chat_rows.Conversation]:
    return [chat_rows.Chat(row)]


class PreferenceInput(ConversationInput):
  """Rows with a `prompt`, and a `chosen` and a `rejected` answer.

  A batch has `chosen` and `rejected`, each a row without `prompt_length`. An evaluation's batch
  also is that of a `ChatInput` for the chosen answer.
  """

  COLUMNS = ('prompt', 'chosen', 'rejected')

  def ExampleSpec(self) -> NestedMap:
    spec = self._Batch(self._RowSpec(), self._RowSpec())
    return spec if self.training else NestedMap(spec, **self._HostSpec())

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    pairs = self._Sequences(indices)
    batch = self._Batch(self._Rows([x[:1] for x in pairs]), self._Rows([x[1:] for x in pairs]))
    return batch if self.training else NestedMap(batch, **self._HostFields(indices))

  def CountTokens(self, batch: NestedMap) -> int:
    return sum(int(np.count_nonzero(batch[x].paddings == 0)) for x in ('chosen', 'rejected'))

  def _Batch(self, chosen: NestedMap, rejected: NestedMap) -> NestedMap:
    batch = NestedMap() if self.training else NestedMap(chosen)
    del chosen['prompt_length'], rejected['prompt_length']
    return NestedMap(batch, chosen=chosen, rejected=rejected)

  def _Conversations(self, row: dict[str, Any]) -> list[chat_rows.Conversation]:
    return chat_rows.Preference(row)

  def _Encoded(self, form: Any, own: list[chat_rows.Conversation]) -> list[chat_template.Encoded]:
    """Where one answer takes in the prompt's last token, that token counts in both."""
    pair = super()._Encoded(form, own)
    starts = [int(x.counted.argmax()) for x in pair]
    for one, start in zip(pair, starts, strict=True):
      if any('seam' in x.remarks for x in pair):
        one.counted[min(starts) : start] = True
    return pair
