"""Sources and summaries for models that copy."""

import collections
from collections.abc import Sequence
import functools
import itertools
import logging
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import bucketed_input
from ciklo.core.inputs import text_input
from ciklo.core.tensors import border
from ciklo.core.text import corpus
from ciklo.core.text import records
from ciklo.core.text import spans

log = logging.getLogger('ciklo')


class CopyInput(text_input.TextInput, bucketed_input.BucketedInputGenerator):
  """Pairs in which a token that cannot be generated is known by its first place in the source.

  Its copy id is `num_generated` plus that place. An example has these, and the `text` of each side:
    src.ids, src.copy_ids, src.paddings: [source_max_length], from a start to an end.
    tgt.labels, tgt.weights: [target_max_length], copy ids and an end.
  Longer texts are cut. Buckets go by the source. An evaluation's batch has each example's `origin`.

  Unknown tokens of a source can be copied, so they are reported only where they are most of it.
  """

  COLUMNS = ('src', 'tgt')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.tokenizer = spans.PunctuatedTokenizer.Params()
    p.Define('source_max_length', 128, 'Source tokens in an example, with a start and an end.')
    p.Define('target_max_length', 64, 'Summary tokens in an example, with an end.')
    p.Define('num_generated', None, 'If set, ids from this one on can only be copied.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, own = self.params, self.tokenizer
    if not isinstance(own, spans.SpanTokenizer):
      self.check.Fail('tokenizer.cls', 'PunctuatedTokenizer or BertTokenizer')
    for field in ('source_max_length', 'target_max_length'):
      p.Set(**{field: self.check.Integer(field, minimum=3)})
    least = max(own.unk_id, own.sos_id, own.eos_id) + 1
    self.check.Number('num_generated', least, own.vocab_size, optional=True)
    self.num_generated = int(p.num_generated or own.vocab_size)

  def NumExamples(self) -> int:
    return self._corpus.Length('ends') // 2

  def ExampleSpec(self) -> NestedMap:
    source, target = [self.params.source_max_length], [self.params.target_max_length]
    text, ids = tf.TensorSpec([], tf.string), tf.TensorSpec(source, tf.int32)
    spec = NestedMap(
      src=NestedMap(ids=ids, copy_ids=ids, paddings=tf.TensorSpec(source), text=text),
      tgt=NestedMap(
        labels=tf.TensorSpec(target, tf.int32), weights=tf.TensorSpec(target), text=text
      ),
    )
    return spec if self.training else NestedMap(spec, origin=text_input.ORIGIN_SPEC)

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    rows = []
    for index in indices:
      ends = itertools.pairwise(self._corpus.Read('ends', 2 * index, 2 * index + 3))
      rows.append(self.Example(*(self._corpus.Read('text', *x).tobytes().decode() for x in ends)))
    batch = tf.nest.map_structure(lambda *xs: np.stack(xs), *rows)
    if not self.training:
      batch.origin = self._ReadOrigins(self._corpus, indices)
    return batch

  def Lengths(self, indices: np.ndarray) -> np.ndarray:
    rows = (self.ReadExamples(np.array([index])) for index in indices)
    return np.array([[np.sum(x.src.paddings == 0), np.sum(x.tgt.weights > 0)] for x in rows])

  def BucketSpec(self, sizes: Sequence[int]) -> NestedMap:
    spec = self.ExampleSpec()
    fields = (spec.src, ['ids', 'copy_ids', 'paddings']), (spec.tgt, ['labels', 'weights'])
    for (side, names), length in zip(fields, sizes, strict=True):
      side.update({name: bucketed_input.Shortened(side[name], length) for name in names})
    return spec

  def CountTokens(self, batch: NestedMap) -> int:
    return int(np.count_nonzero(batch.src.paddings == 0) + np.count_nonzero(batch.tgt.weights))

  def Example(self, source: str, summary: str) -> NestedMap:
    """Returns the arrays of one pair."""
    p, own = self.params, self.prepared_tokenizer
    tokens = [
      (own.sos_id, None),
      *self._Tokens(source)[: p.source_max_length - 2],
      (own.eos_id, None),
    ]
    rare = {key: self.num_generated + i for i, (_, key) in reversed(list(enumerate(tokens)))}

    def CopyIds(pairs: list[Any]) -> list[int]:
      return [i if key is None else rare.get(key, own.unk_id) for i, key in pairs]

    def Padded(values: list[int], length: int) -> np.ndarray:
      return np.array(values + [own.eos_id] * (length - len(values)), np.int32)

    labels = [*CopyIds(self._Tokens(summary)), own.eos_id][: p.target_max_length]
    src = NestedMap(
      ids=Padded([i for i, _ in tokens], p.source_max_length),
      copy_ids=Padded(CopyIds(tokens), p.source_max_length),
      paddings=(np.arange(p.source_max_length) >= len(tokens)).astype(np.float32),
      text=np.array(source.encode(), object),
    )
    tgt = NestedMap(
      labels=Padded(labels, p.target_max_length),
      weights=(np.arange(p.target_max_length) < len(labels)).astype(np.float32),
      text=np.array(summary.encode(), object),
    )
    return NestedMap(src=src, tgt=tgt)

  def InGraph(self, texts: tf.Tensor) -> NestedMap:
    """Returns the `src` of texts [batch], with its `notices`."""
    own, length = self.prepared_tokenizer, self.params.source_max_length
    texts, cut = self.TextsInGraph(texts, length)
    tokens, margins = own.TokensInGraph(texts), [[0, 0], [1, 1]]
    counts = tf.minimum(tf.cast(tokens.ids.row_lengths(), tf.int32), length - 2)
    ids = tf.pad(
      tokens.ids.to_tensor(own.eos_id, shape=[None, length - 2]),
      margins,
      constant_values=own.eos_id,
    )
    ids = tf.where(tf.range(length) > 0, ids, own.sos_id)
    surfaces = tf.pad(
      tokens.surfaces.to_tensor('', shape=[None, length - 2]), margins, constant_values=''
    )
    keys = tf.where(tf.equal(ids, own.unk_id), ' ' + surfaces, tf.strings.as_string(ids))
    first = tf.argmax(tf.equal(keys[:, None], keys[..., None]), -1, tf.int32)
    rare = tf.equal(ids, own.unk_id) | (ids >= self.num_generated)
    unknown = tf.math.count_nonzero(tf.equal(ids, own.unk_id), 1, dtype=tf.int32)
    copy_ids = tf.where(rare, self.num_generated + first, ids)
    ids, copy_ids, real = border.Mark(ids=ids, copy_ids=copy_ids, length=counts + 2)
    return NestedMap(
      ids=ids,
      copy_ids=copy_ids,
      paddings=1 - tf.sequence_mask(real, length, tf.float32),
      text=texts,
      notices=NestedMap(
        cut=cut | (tokens.ids.row_lengths() > length - 2),
        tokens=counts,
        unknown_tokens=tf.where(2 * unknown > counts, unknown, 0),
      ),
    )

  def _Tokens(self, text: str) -> list[tuple[int, Any]]:
    """Returns each token's id and, if it can only be copied, what tells it from others."""
    own = self.prepared_tokenizer
    return [
      (i, text[start:end] if i == own.unk_id else i if i >= self.num_generated else None)
      for i, start, end in own.Spans(text)
    ]

  @functools.cached_property
  def _corpus(self) -> corpus.Corpus:
    limits = self.params.source_max_length - 2, self.params.target_max_length - 1
    build = functools.partial(self._Build, limits)
    opened = self._OpenCorpus({'text': np.uint8, 'ends': np.int64}, [limits, self.training], build)
    facts, path = collections.defaultdict[str, Any](int, opened.facts), self.files.paths[0][0]
    for side in ('source', 'target'):
      if facts[f'long_{side}']:
        log.warning(
          f'{facts[f"long_{side}"]:,} of the {opened.Length("ends") // 2:,} examples of %s are too '
          f'long for input.{side}_max_length, and are cut. The first is at %s, and the longest '
          f'needs {facts[f"longest_{side}"]:,}.',
          path,
          facts[f'first_long_{side}'],
        )
    if 2 * facts['unknown_read'] > facts['read']:
      log.warning(
        f'{facts["unknown_read"]:,} of the {facts["read"]:,} source tokens of %s are unknown to '
        'the vocabulary, and can only be copied. Check that it is made for such text, and that '
        'input.tokenizer.vocab_size leaves it room.',
        path,
      )
    if 'first_gap' in opened.facts:
      log.warning(
        '%s is blank on one side only. Such examples are kept.', opened.facts['first_gap']
      )
    return opened

  def _Build(self, limits: tuple[int, int], append: corpus.Writer) -> dict[str, Any]:
    return self._BuildByGroups(append, functools.partial(self._BuildGroup, limits), ['ends'])

  def _BuildGroup(
    self, limits: tuple[int, int], append: corpus.Append, group: list[records.Record], _: int
  ) -> dict[str, Any]:
    facts, texts, noticed = collections.defaultdict[str, Any](int), [], []
    for record in group:
      values = [x for x in record.values if isinstance(x, str)]
      if len(values) < 2:
        raise record.Error('a model that copies needs texts, not ids.')
      noticed.append(self._Count(values, record.place, limits, facts))
      if not all(record.filled):
        facts.setdefault('first_gap', record.place)
      texts += [x.encode() for x in values]
    append('text', np.frombuffer(b''.join(texts), np.uint8))
    append('ends', list(map(len, texts)))
    if not self.training:
      self._AppendOrigins(append, group, *np.transpose(noticed))
    return facts

  def _Count(
    self, texts: list[str], place: str, limits: tuple[int, int], facts: dict[str, Any]
  ) -> tuple[bool, int]:
    """Adds a pair to `facts`. Returns its notices `cut` and `unknown_tokens`."""
    both = list(map(self._Tokens, texts))
    for side, tokens, limit, ends in zip(('source', 'target'), both, limits, (2, 1), strict=True):
      if len(tokens) > limit:
        facts[f'long_{side}'] += 1
        facts[f'longest_{side}'] = max(facts[f'longest_{side}'], len(tokens) + ends)
        facts.setdefault(f'first_long_{side}', place)
    source, summary = (tokens[:limit] for tokens, limit in zip(both, limits, strict=True))
    unknown, copied = sum(i == self.tokenizer.unk_id for i, _ in source), {x for _, x in source}
    facts['read'] += len(source)
    facts['unknown_read'] += unknown
    # Of a summary, those tokens count as unknown that can be neither generated nor copied.
    facts['tokens'] += len(summary)
    if lost := sum(key is not None and key not in copied for _, key in summary):
      facts['unknown_tokens'] += lost
      facts.setdefault('first_unknown', place)
    return len(both[0]) > limits[0], unknown if 2 * unknown > len(source) else 0
