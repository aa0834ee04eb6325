"""Tasks over a body and one table, which embeds the ids and gives the logits."""

from collections.abc import Sequence
import itertools
import logging
import math
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import interface
from ciklo.core.decoding import search
from ciklo.core.inputs import text_input
from ciklo.core.layers import softmax
from ciklo.core.scoring import basic
from ciklo.core.task import base_model
from ciklo.core.tensors import border
from ciklo.core.tensors import checks
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.text import notices
from ciklo.tasks.lm import generation
from ciklo.tasks.lm import inputs
from ciklo.tasks.lm import transformer

log = logging.getLogger('ciklo')


class TokenTask(base_model.BaseTask):
  """Has `softmax` and `body`, so that the weights of one subclass can start another."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'lm'
    p.Delete('encoder', 'decoder')
    p.Define('body', transformer.Transformer.Params(), 'The layers between table and logits.')
    p.Define('softmax', softmax.SharedSoftmaxLayer.Params(), 'Template of the table.')
    p.softmax.softmax.use_num_classes_major_weight = True
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, source = self.params, self.input
    sizes = {'input_dim': p.body.model_dim, 'num_classes': source.tokenizer.vocab_size}
    self.CreateChild('softmax', self.check.Filled('softmax', **sizes))
    shape = [source.InfeedBatchSize(), source.check.Integer('sequence_length')]
    self.CreateChild('body', self.check.Filled('body', batch_shape=shape))
    if self.body.remembers and 'continuous' in p.input and not p.input.continuous:
      raise errors.UserError(
        f'a {type(self.body).__name__} with a memory needs input.continuous and no input.shuffle.'
      )

  def _ReadBothWays(self, theta: NestedMap, ids: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
    """Returns the largest value of each channel of a `TransformerXL` that sees a whole text."""
    x, hidden = self.softmax.EmbLookup(theta.softmax, ids), paddings[:, None] > 0
    x = self.body.Streams(theta.body, tf.zeros_like(paddings), [x], [hidden], alone=True)
    return tf.reduce_max(padding.ApplyPadding(paddings[..., None], x, x.dtype.min), 1)

  def _Metrics(
    self, theta: NestedMap, logits: tf.Tensor, weights: tf.Tensor, labels: tf.Tensor
  ) -> base_model.Metrics:
    xent = self.softmax.XentLossFromLogits(theta.softmax, logits, weights, labels)
    return {
      'loss': (xent.avg_xent, xent.total_weight),
      'log_pplx': (xent.avg_nll, xent.total_weight),
    }


class LanguageModel(TokenTask):
  """Predicts each token from those before it. The decoder goes on from prompts."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('search', search.Search.Params(), "The decoder's search.")
    p.search.Set(method='sample', max_length=128)
    p.Define(
      'inference_prepends_sos',
      True,
      "Whether an export puts the start id ahead of a prompt. None: if a hub's tokenizer does.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('search', self.params.search)

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns `logits` [batch, length, ids]."""
    x = self.softmax.EmbLookup(theta.softmax, input_batch.ids)
    x = self.body.FProp(theta.body, x, input_batch.starts)
    return NestedMap(logits=self.softmax.Logits(theta.softmax, x))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    return self._Metrics(theta, predictions.logits, input_batch.weights, input_batch.labels), {}

  def LogitWeights(self, input_batch: NestedMap) -> tf.Tensor:
    """Returns how much each position counts in distillation, [batch, length]."""
    return input_batch.weights

  def DeriveScores(self, means: dict[str, float]) -> dict[str, float]:
    return {'perplexity': math.exp(min(means['log_pplx'], 700))} if 'log_pplx' in means else {}

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    length = shapes.GetShape(input_batch.ids)[1]
    # A prompt stops short of the end of its document.
    ends = tf.cast(tf.equal(input_batch.labels, self._StopId()), tf.float32)
    within = tf.cumsum(ends + input_batch.starts, 1) <= input_batch.starts[:, :1]
    given = within & (tf.range(length) < input_batch.prompt_length[:, None])
    taken = tf.reduce_sum(tf.cast(given, tf.int32), 1)
    ids = tf.concat([input_batch.ids[:, :1], input_batch.labels], 1)
    return NestedMap(self._Continue(ids, taken), prompt_cut=taken < input_batch.prompt_length)

  def Inference(self) -> base_model.Subgraphs:
    """Takes a `prompt`, and gives the `text` that goes on from it.

    The subgraph `with_finish_reason` also says why it ended. A second output of `default` would
    change the form of the replies that its clients get from TensorFlow Serving.
    """
    own = self.input.prepared_tokenizer
    if reason := own.WhyNotInGraph():
      return self._InferenceOnIds(reason)
    prompt, length = tf.compat.v1.placeholder(tf.string, [None]), self._ServedLength()
    tokens, found = self.input.TokensInGraph(prompt, length)
    labels = tokens.to_tensor(own.eos_id, shape=[None, length])
    labels, counts = border.Mark(ids=labels, length=found.tokens)
    ids = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=own.sos_id)
    if not inputs.PrependsSos(self.params.inference_prepends_sos, self.input):
      ids, labels, counts = labels, tf.roll(labels, -1, 1), counts - 1
    starts = tf.one_hot([0], length)
    out = self.Decode(NestedMap(ids=ids, labels=labels, starts=starts, prompt_length=counts))
    found.update(
      cut=found.cut | (counts >= tf.minimum(out.prompt_length, out.ids.shape[1])),
      no_room=out.prompt_length >= out.ids.shape[1],
    )
    outputs = {'text': self._TextInGraph(out.ids, out.length), notices.KEY: found}
    subgraphs = {'default': (outputs, {'prompt': prompt})}
    if reasons := self._Reasons(out):
      subgraphs['with_finish_reason'] = outputs | reasons, {'prompt': prompt}
    return subgraphs

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    return {'samples': Samples()}

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    results = []
    self._WarnOfFailures(out)
    for i, (ids, given) in enumerate(zip(out.ids, out.prompt_length, strict=True)):
      texts = {'prompt': self._Text(ids[:given]), 'text': self._Text(ids[: out.length[i]])}
      if 'ending' in out:
        texts['finish_reason'] = generation.REASONS[out.ending[i]]
      origin = text_input.Origin(out, i)
      # A row of running text has no origin, and is not meant to be taken whole.
      cut = bool(origin) and (given > len(ids) or ('prompt_cut' in out and out.prompt_cut[i]))
      results.append(notices.Noted(origin | texts, cut=cut, no_room=given >= len(ids)))
      decoder_metrics['samples'].Update(texts['text'])
    return results

  def DecodeFinalize(self, decode_finalize_args: base_model.DecodeFinalizeArgs) -> None:
    for name in ('cut', 'no_room'):
      notices.ReportRows(decode_finalize_args.decode_out, name)

  def _Continue(self, ids: tf.Tensor, counts: tf.Tensor) -> NestedMap:
    """Is `generation.Continue`, with `prompt_length`."""
    out = generation.Continue(self, self.theta, ids, counts, self._EndIds(), self._Longest())
    return NestedMap(out, prompt_length=1 + counts)

  def _InferenceOnIds(self, reason: str) -> base_model.Subgraphs:
    """Takes `prompt_ids` [batch, time] with `prompt_length`, and gives the new `ids`."""
    log.warning('the export takes and gives ids, not texts: %s.', reason.rstrip('.'))
    ids = tf.compat.v1.placeholder(tf.int32, [None, None])
    lengths, most = tf.compat.v1.placeholder(tf.int32, [None]), self._ServedLength()
    fits = tf.reduce_all((lengths >= 1) & (lengths <= tf.shape(ids)[1]))
    check = checks.Check(fits, 'prompt_length has to be from 1 to the width of prompt_ids.')
    padded = tf.pad(checks.with_dependencies([check], ids), [[0, 0], [0, most]])
    padded = tf.ensure_shape(padded[:, :most], [None, most])
    out = self._Continue(padded, tf.minimum(lengths, most) - 1)
    new, width = self._NewIds(out), out.ids.shape[1]
    found = {'cut': lengths > min(most, width), 'no_room': out.prompt_length >= width}
    outputs = {'ids': new.to_tensor(), 'length': tf.cast(new.row_lengths(), tf.int32)}
    outputs |= {notices.KEY: found, **self._Reasons(out)}
    return {'default': (outputs, {'prompt_ids': ids, 'prompt_length': lengths})}

  def _NewIds(self, out: NestedMap) -> tf.RaggedTensor:
    places = tf.range(out.ids.shape[1])
    new = (out.prompt_length[:, None] <= places) & (places < out.length[:, None])
    return tf.ragged.boolean_mask(out.ids, new)

  def _Reasons(self, out: NestedMap) -> dict[str, tf.Tensor]:
    if 'ending' not in out:
      return {}
    return {'finish_reason': tf.gather(generation.REASONS, *border.Mark(ending=out.ending))}

  def _WarnOfFailures(self, out: NestedMap) -> None:
    if lost := np.sum(out.get('ending') == interface.Ending.FAILED):
      log.warning(f'{lost:,} texts of a batch are empty, because the model gave NaN for them.')

  def _ServedLength(self) -> int:
    """Returns the most ids in an export's prompt."""
    return (self.search.params.max_length or self.input.params.sequence_length) + 1

  def _Longest(self) -> int | None:
    """Returns the length at which a text ends, whatever the search's limits."""
    return None

  def _EndIds(self) -> int | Sequence[int]:
    return self._StopId()

  def _StopId(self) -> int:
    """Returns the id that ends a document, or -1 if that id only ends a line."""
    tokenizer = self.input.tokenizer
    return tokenizer.eos_id if tokenizer.KEEPS_LINE_ENDS else -1

  def _Text(self, ids: Any) -> str:
    tokenizer = self.input.prepared_tokenizer
    if tokenizer.KEEPS_LINE_ENDS:
      return tokenizer.Decode(ids)
    runs = itertools.groupby(ids, lambda i: i == tokenizer.eos_id)
    return '\n'.join(tokenizer.Decode(run) for is_end, run in runs if not is_end)

  def _TextInGraph(self, ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Is `_Text` for the first `lengths` [batch] of ids [batch, time]."""
    own = self.input.prepared_tokenizer
    if own.KEEPS_LINE_ENDS:
      return own.DecodeInGraph(ids, lengths)
    ids, lengths = border.Mark(ids=ids, length=lengths)
    batch, time = shapes.GetShape(ids)
    rows, ends = tf.RaggedTensor.from_tensor(ids, lengths), tf.equal(ids, own.eos_id)
    numbers = tf.cumsum(tf.cast(ends, tf.int32), 1) + time * tf.range(batch)[:, None]
    words = tf.not_equal(rows.values, own.eos_id)
    keys, places = tf.unique(tf.RaggedTensor.from_tensor(numbers, lengths).values[words])
    lines = tf.RaggedTensor.from_value_rowids(rows.values[words], places, tf.size(keys))
    texts = own.DecodeInGraph(lines.to_tensor(), lines.row_lengths())
    return tf.strings.unsorted_segment_join(texts, keys // time, batch, '\n')


class Samples(basic.BaseMetric):
  """Writes the first texts into `samples.txt`, for people to read."""

  _MOST = 100

  def __init__(self) -> None:
    self._texts: list[str] = []

  def Update(self, text: str) -> None:
    """Adds a text."""
    self._texts += [text] if len(self._texts) < self._MOST else []

  def Files(self) -> dict[str, str]:
    return {'samples.txt': f'\n{"-" * 40}\n'.join(self._texts) + '\n'}
