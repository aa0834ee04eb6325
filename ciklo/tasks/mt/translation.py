"""The task of turning one text into another."""

import logging
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import search
from ciklo.core.inputs import text_input
from ciklo.core.summaries import plot
from ciklo.core.task import base_model
from ciklo.core.tensors import shapes
from ciklo.core.text import notices
from ciklo.core.text import scores
from ciklo.tasks.mt import transformer

_BLEU_TOKENIZERS = ['13a', 'intl', 'zh', 'char', 'none']


class Translation(base_model.BaseTask):
  """Trains on a `PairInput`, and scores its decodes with BLEU and chrF."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('encoder', 'decoder')
    p.Define('model', transformer.Transformer.Params(), "The model, sized to the input's ids.")
    p.Define('search', search.Search.Params(), "The search; max_length 0 is the target's.")
    p.Define('bleu_tokenizer', '13a', f'How sacreBLEU finds the words: one of {_BLEU_TOKENIZERS}.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.check.Choice('bleu_tokenizer', _BLEU_TOKENIZERS)
    model = self.check.Filled('model', vocab_size=self.input.tokenizer.vocab_size)
    self.CreateChild('model', model, share_scope=True)
    longest = p.search.max_length or p.input.target_max_length
    self.CreateChild('search', p.search.Copy().Set(max_length=longest))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    encoded = self.model.Encode(theta.model, input_batch.src)
    return self.model.FProp(theta.model, encoded, input_batch.src, input_batch.tgt)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    xent = self.model.softmax.XentLossFromLogits(
      theta.model.softmax,
      predictions.logits,
      self.LogitWeights(input_batch),
      input_batch.tgt.labels,
    )
    tokens = xent.total_weight
    return {'loss': (xent.avg_xent, tokens), 'log_pplx': (xent.avg_nll, tokens)}, {}

  def LogitWeights(self, input_batch: NestedMap) -> tf.Tensor:
    """Returns how much each position of the target counts, [batch, target length]."""
    return input_batch.tgt.weights * input_batch.weight[:, None]

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    theta, src, tokenizer = self.theta, input_batch.src, self.input.tokenizer
    length, [batch] = self.search.params.max_length, shapes.GetShape(src.ids, 1)
    encoded, starts = self.model.Encode(theta.model, src), tf.fill([batch], tokenizer.sos_id)
    step, state = self.model.StartDecoding(theta.model, encoded, src, length)
    found = self.search.FProp(theta.search, step, state, starts, tokenizer.eos_id, has_caches=True)
    ids = found.ids[:, 0]
    # One more pass gives the attention, which the search thus need not carry along.
    forced = self.model.Force(
      theta.model, encoded, src, tf.concat([starts[:, None], ids[:, :-1]], 1)
    )
    return NestedMap(
      ids=ids,
      length=found.lengths[:, 0],
      score=found.scores[:, 0],
      unfinished=notices.Unfinished(ids, found.lengths[:, 0], tokenizer.eos_id),
      attention=forced.attention,
      source_ids=src.ids,
      source_length=tf.reduce_sum(tf.cast(src.weights, tf.int32), 1),
      source=src.text,
      reference=input_batch.tgt.text,
    )

  def Inference(self) -> base_model.Subgraphs:
    """Takes `text`, and gives its `hypothesis` with a `score`."""
    text = tf.compat.v1.placeholder(tf.string, [None])
    src = self.input.InGraph(text)
    out = self.Decode(NestedMap(src=src, tgt=NestedMap(text=text)))
    found = self.input.prepared_tokenizer.DecodeInGraph(out.ids, out.length)
    noticed = NestedMap(src.get(notices.KEY, {}), unfinished=out.get('unfinished'))
    outputs = {'hypothesis': found, 'score': out.score, notices.KEY: noticed}
    return {'default': (outputs, {'text': text})}

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    return {
      'bleu': scores.Bleu(self.params.bleu_tokenizer),
      'chrf': scores.ChrF(),
      'attention': scores.AttentionMaps(),
    }

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    tokenizer, maps, results = self.input.prepared_tokenizer, decoder_metrics['attention'], []
    for i, length in enumerate(out.length):
      ids = out.ids[i, :length]
      record = {name: plot.ToUnicode(out[name][i]) for name in ('source', 'reference')}
      record['hypothesis'] = tokenizer.Decode(ids)
      for name in ('bleu', 'chrf'):
        decoder_metrics[name].Update(record['reference'], record['hypothesis'])
      if not maps.full:
        sources = tokenizer.Pieces(out.source_ids[i, : out.source_length[i]])
        maps.Update(out.attention[i], sources, tokenizer.Pieces(ids))
      row = {**text_input.Origin(out, i), **record, 'score': round(float(out.score[i]), 4)}
      results.append(notices.Noted(row, unfinished='unfinished' in out and out.unfinished[i]))
    return results

  def DecodeFinalize(self, decode_finalize_args: base_model.DecodeFinalizeArgs) -> None:
    # No cause for a warning: early in any run, some outputs go round in circles.
    notices.ReportRows(decode_finalize_args.decode_out, 'unfinished', logging.INFO)
