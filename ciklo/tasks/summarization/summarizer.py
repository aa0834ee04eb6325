"""What the summarization tasks share: the search, the scores and minimum-risk training."""

import logging
import operator
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import cluster_factory
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import interface
from ciklo.core.decoding import risk
from ciklo.core.decoding import search
from ciklo.core.inputs import text_input
from ciklo.core.summaries import plot
from ciklo.core.task import base_model
from ciklo.core.tensors import shapes
from ciklo.core.text import notices
from ciklo.core.text import scores
from ciklo.tasks.summarization import bert_score


def Mean(values: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns a weighted mean as a metric."""
  total = tf.reduce_sum(weights)
  return tf.math.divide_no_nan(tf.reduce_sum(tf.cast(values, tf.float32) * weights), total), total


class Summarizer(base_model.BaseTask):
  """A subclass defines the methods that raise NotImplementedError."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('search', search.Search.Params(), "The search; max_length 0 is the target's.")
    p.Define('risk_weight', 0.0, "The share of the loss that is the risk of the beam's outputs.")
    p.Define('risk_sharpness', 0.3, "The power of an output's probability by which it counts.")
    p.Define('rouge_tokenizer', 'standard', "'standard' sees a-z and 0-9, 'unicode' any script.")
    p.Define('rouge_stemming', False, 'Whether ROUGE compares English words by their stems.')
    p.Define('bert_score_encoder', '', "If set, the folder or hub name of BERTScore's BERT.")
    p.Define('bert_score_layer', None, 'The number of its layers to use, if not all.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    check.Choice('rouge_tokenizer', ['standard', 'unicode'])
    check.Choice('rouge_stemming', [False, True])
    check.Number('risk_sharpness', ends='(]')
    if check.Number('risk_weight', 0, 1):
      check.Choice('search.method', ['beam'])
      check.Integer('search.num_hyps_per_beam', minimum=2)
    else:
      check.Choice('risk_sharpness', [Summarizer.Params().risk_sharpness])
    if check.Integer('bert_score_layer', optional=True) and not p.bert_score_encoder:
      check.Fail('bert_score_layer', 'None without a bert_score_encoder')
    longest = p.search.max_length or p.input.target_max_length
    self.CreateChild('search', p.search.Copy().Set(max_length=longest))
    self._bert_scorer: bert_score.Scorer | None = None

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    return self._Encode(theta, input_batch.src)

  def ComputeLoss(
    self, theta: NestedMap, predictions: tf.Tensor, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    tgt, share = input_batch.tgt, self.params.risk_weight
    tgt = NestedMap(tgt, weights=tgt.weights * input_batch.weight[:, None])
    metrics = self._Losses(theta, predictions, input_batch.src, tgt)
    if share:
      # Each example counts by its tokens here too, so that any split of a batch gives one mean.
      risks = self._Risk(theta, predictions, input_batch.src, input_batch.tgt)
      metrics['risk'] = expected, tokens = Mean(risks[:, None], tgt.weights)
      metrics['loss'] = (1 - share) * metrics['loss'][0] + share * expected, tokens
    return metrics, {}

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    theta, src = self.theta, input_batch.src
    encoded = self._Encode(theta, src)
    found = self._Search(theta, encoded, src)
    ids, length = found.ids[:, 0], found.lengths[:, 0]
    out = self._Finish(theta, encoded, src, ids, length)
    out.update(length=out.get('length', length), score=found.scores[:, 0], source=src.text)
    out.unfinished = notices.Unfinished(ids, length, self.input.tokenizer.eos_id)
    return NestedMap(out, reference=input_batch.tgt.text)

  def Inference(self) -> base_model.Subgraphs:
    """Takes `text`, and gives its `hypothesis` with a `score`, and any `draft`."""
    text = tf.compat.v1.placeholder(tf.string, [None])
    src = self.input.InGraph(text)
    out = self.Decode(NestedMap(src=src, tgt=NestedMap(text=text)))
    noticed = NestedMap(src.get(notices.KEY, {}), unfinished=out.get('unfinished'))
    outputs = {**self._TextsInGraph(out), 'score': out.score, notices.KEY: noticed}
    return {'default': (outputs, {'text': text})}

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    p = self.params
    result = {**self._Rouges(), 'attention': scores.AttentionMaps()}
    if p.bert_score_encoder:
      own = self._bert_scorer or bert_score.Scorer(p.bert_score_encoder, p.bert_score_layer)
      self._bert_scorer, result['bert_score'] = own, bert_score.BertScore(own)
    return result

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    maps, records = decoder_metrics['attention'], []
    for i in range(len(out.length)):
      row = out.Transform(operator.itemgetter(i))
      row.source = plot.ToUnicode(row.source)
      record = {
        **text_input.Origin(out, i),
        'source': row.source,
        'reference': plot.ToUnicode(row.reference),
        **self._Texts(row),
      }
      for name, metric in decoder_metrics.items():
        if metric is not maps:
          text = record['draft' if name.startswith('draft_') else 'hypothesis']
          metric.Update(record['reference'], text)
      if not maps.full:
        maps.Update(row.attention, *self._Labels(row))
      record['score'] = round(float(row.score), 4)
      records.append(notices.Noted(record, unfinished=row.get('unfinished')))
    return records

  def DecodeFinalize(self, decode_finalize_args: base_model.DecodeFinalizeArgs) -> None:
    notices.ReportRows(decode_finalize_args.decode_out, 'unfinished', logging.INFO)

  def _Rouges(self, prefix: str = '') -> dict[str, Any]:
    options = self.params.rouge_tokenizer == 'unicode', self.params.rouge_stemming
    return {f'{prefix}rouge_{x.lower()}': scores.Rouge(f'rouge{x}', *options) for x in '12L'}

  def _Search(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, count: int = 1
  ) -> interface.Hypotheses:
    own = self.input.tokenizer
    starts = tf.fill(shapes.GetShape(encoded, 1), own.sos_id)
    step, state = self._Start(theta, encoded, src)
    return self.search.FProp(
      theta.search, step, state, starts, own.eos_id, count=count, has_caches=True
    )

  def _Risk(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, tgt: NestedMap
  ) -> tf.Tensor:
    """Returns [batch]: 1 minus the mean of ROUGE-1 and ROUGE-2 on ids, expected over the beam."""
    count, end = self.search.params.num_hyps_per_beam, self.input.tokenizer.eos_id
    with cluster_factory.SetEval(True):
      found = self._Search(theta.Transform(tf.stop_gradient), tf.stop_gradient(encoded), src, count)

    def Repeat(x: Any) -> Any:
      if not tf.is_tensor(x):
        return x
      copies = tf.tile(x[:, None], [1, count] + [1] * (x.shape.rank - 1))
      return tf.reshape(copies, [-1, *x.shape[1:]])

    def Words(ids: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      return ids, tf.reduce_sum(tf.cast((weights > 0) & tf.not_equal(ids, end), tf.int32), 1)

    ids = tf.reshape(found.ids, [-1, found.ids.shape[-1]])
    weights = tf.sequence_mask(tf.reshape(found.lengths, [-1]), ids.shape[1], tf.float32)
    # The search has no gradient, so its outputs are scored again.
    log_probs = self._LogProbs(theta, Repeat(encoded), src.Transform(Repeat), ids) * weights
    own, wanted = Words(ids, weights), Words(Repeat(tgt.labels), Repeat(tgt.weights))
    risks = 1 - (risk.Overlap(*own, *wanted, 1) + risk.Overlap(*own, *wanted, 2)) / 2
    totals, risks = (tf.reshape(x, [-1, count]) for x in (tf.reduce_sum(log_probs, 1), risks))
    return risk.Expected(found, totals, risks, self.params.risk_sharpness)

  def _Inputs(self, labels: tf.Tensor) -> tf.Tensor:
    """Returns the ids that come before `labels` [batch, steps]."""
    return tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=self.input.tokenizer.sos_id)

  def _Encode(self, theta: NestedMap, src: NestedMap) -> tf.Tensor:
    """Returns [batch, source, channels]."""
    raise NotImplementedError

  def _Losses(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, tgt: NestedMap
  ) -> base_model.Metrics:
    """Returns the metrics with teacher forcing, 'loss' among them."""
    raise NotImplementedError

  def _LogProbs(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, labels: tf.Tensor
  ) -> tf.Tensor:
    """Returns the log-probability of each of `labels` [batch, steps], given those before it."""
    raise NotImplementedError

  def _Start(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap
  ) -> tuple[interface.StepFn, Any]:
    """Returns the step and the first state of a search."""
    raise NotImplementedError

  def _Finish(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, ids: tf.Tensor, length: tf.Tensor
  ) -> NestedMap:
    """Returns `attention` [batch, steps, source] and what `_Texts` needs, for a search's output.

    A `length` among those replaces the search's.
    """
    raise NotImplementedError

  def _Texts(self, row: NestedMap) -> dict[str, str]:
    """Returns the `hypothesis`, and any `draft`, from one example's outputs of `Decode`."""
    raise NotImplementedError

  def _TextsInGraph(self, out: NestedMap) -> dict[str, tf.Tensor]:
    """Is `_Texts` for the tensors of a batch."""
    raise NotImplementedError

  def _Labels(self, row: NestedMap) -> tuple[list[str], list[str]]:
    """Returns the labels of the source's tokens and of the output's, for the figure."""
    raise NotImplementedError
