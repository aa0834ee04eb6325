"""The task of reading a line of text."""

import logging
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import search
from ciklo.core.layers import embedding
from ciklo.core.layers import softmax as softmax_lib
from ciklo.core.layers.attention import additive
from ciklo.core.layers.recurrent import attending
from ciklo.core.scoring import basic
from ciklo.core.state import weight_init
from ciklo.core.summaries import plot
from ciklo.core.task import base_model
from ciklo.core.tensors import border
from ciklo.core.tensors import ctc
from ciklo.core.tensors import padding
from ciklo.core.text import notices
from ciklo.core.text import scores
from ciklo.tasks.ocr import encoder
from ciklo.tasks.ocr import figures
from ciklo.tasks.ocr import inputs


class Reader(base_model.BaseTask):
  """A convolutional encoder and an attending RNN, with an auxiliary CTC loss (Kim et al., 2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.encoder = encoder.LineEncoder.Params()
    p.decoder = attending.AttendingRnn.Params().Set(input_dim=32)
    p.decoder.cell.num_output_nodes = 128
    p.decoder.attention = additive.ForwardAttention.Params().Set(hidden_dim=32)
    p.Define('ctc_weight', 0.5, "The CTC loss's share of the loss.")
    p.Define('label_smoothing', 0.05, 'Share of a training label that is spread over all ids.')
    p.Define('search', search.Search.Params(), "The search; max_length 0 is the input's.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, classes = self.params, self.input.tokenizer.vocab_size
    self.CreateChild('encoder', self.check.Filled('encoder', height=p.input.height))
    dim = self.encoder.output_dim
    self.CreateChild('decoder', self.check.Filled('decoder', source_dim=dim))
    table = embedding.SimpleEmbeddingLayer.Params().Set(
      vocab_size=classes,
      embedding_dim=p.decoder.input_dim,
      params_init=weight_init.WeightInit.Gaussian(0.5),
    )
    self.CreateChild('embedding', table)
    softmax = softmax_lib.SimpleFullSoftmax.Params().Set(num_classes=classes)
    if self.check.Number('ctc_weight', 0, 1, '[)'):
      self.CreateChild('ctc', softmax.Copy().Set(input_dim=dim))
    softmax.Set(input_dim=self.decoder.output_dim, label_smoothing=p.label_smoothing)
    self.CreateChild('softmax', softmax)
    longest = p.search.max_length or p.input.max_length
    self.CreateChild('search', p.search.Copy().Set(max_length=longest))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    frames, paddings = self.encoder.FProp(theta.encoder, input_batch.ink, input_batch.width)
    forced = self._Force(theta, frames, paddings, input_batch.labels)
    logits = self.softmax.Logits(theta.softmax, forced.output)
    return NestedMap(frames=frames, paddings=paddings, logits=logits)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    labels, length, share = input_batch.labels, input_batch.length, self.params.ctc_weight
    weights = tf.sequence_mask(length, labels.shape[1], tf.float32) * input_batch.weight[:, None]
    xent = self.softmax.XentLossFromLogits(theta.softmax, predictions.logits, weights, labels)
    values = {'loss': xent.avg_xent, 'log_pplx': xent.avg_nll}
    if share:
      logits = self.ctc.Logits(theta.ctc, predictions.frames)
      frames = padding.LengthsFromPaddings(predictions.paddings)
      losses = ctc.Loss(logits, frames, labels, length - 1, blank=self.input.tokenizer.sos_id)
      total = tf.reduce_sum(losses * input_batch.weight)
      values['ctc_loss'] = tf.math.divide_no_nan(total, xent.total_weight)
      values['loss'] += share * (values['ctc_loss'] - values['loss'])
    return {name: (value, xent.total_weight) for name, value in values.items()}, {}

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    theta, ink, width = self.theta, input_batch.ink, input_batch.width
    tokenizer = self.input.tokenizer
    frames, paddings = self.encoder.FProp(theta.encoder, ink, width)
    packed, first = self.decoder.Start(theta.decoder, frames, paddings)

    def Step(ids: tf.Tensor, time: tf.Tensor, state: NestedMap) -> tuple[tf.Tensor, NestedMap]:
      x = self.embedding.EmbLookup(theta.embedding, ids)
      state, out = self.decoder.Step(theta.decoder, packed, state, x)
      return self.softmax.Logits(theta.softmax, out.output), state

    starts = tf.zeros_like(width) + tokenizer.sos_id
    found = self.search.FProp(theta.search, Step, first, starts, tokenizer.eos_id)
    # One more pass gives the attention, which the search thus need not carry along.
    attention = self._Force(theta, frames, paddings, found.ids[:, 0]).attention
    return NestedMap(
      ids=found.ids[:, 0],
      length=found.lengths[:, 0],
      score=found.scores[:, 0],
      unfinished=notices.Unfinished(found.ids[:, 0], found.lengths[:, 0], tokenizer.eos_id),
      attention=tf.cast(attention, tf.float32),
      ink=ink,
      width=width,
    )

  def Inference(self) -> base_model.Subgraphs:
    """Takes the bytes of a PNG or JPEG `image`, and gives its `hypothesis` with a `score`."""
    image, p = tf.compat.v1.placeholder(tf.string, [None]), self.params.input
    ink, width = inputs.InkAndFullWidths(image, p.height, p.max_width)
    ink, within = border.Mark(ink=ink, width=tf.minimum(width, p.max_width))
    out = self.Decode(NestedMap(ink=ink, width=within))
    found = self.input.prepared_tokenizer.DecodeInGraph(out.ids, out.length)
    noticed = {'squeezed': width > p.max_width, 'unfinished': out.get('unfinished')}
    outputs = {'hypothesis': found, 'score': out.score, notices.KEY: noticed}
    return {'default': (outputs, {'image': image})}

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    return {
      'cer': scores.ErrorRate(),
      'exact_match': basic.AverageMetric(),
      'attention': figures.AttentionOverLines(self.encoder.stride),
    }

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    tokenizer, figure, records = self.input.prepared_tokenizer, decoder_metrics['attention'], []
    for i, length in enumerate(out.length):
      ids, reference = out.ids[i, :length], plot.ToUnicode(out.text[i])
      found = tokenizer.Decode(ids)
      decoder_metrics['cer'].Update(reference, found)
      decoder_metrics['exact_match'].Update(found == reference)
      if not figure.full:
        characters = [tokenizer.Decode([one]) for one in ids]
        figure.Update(out.ink[i, : out.width[i]], out.attention[i], characters, reference)
      name, score = plot.ToUnicode(out.name[i]), round(float(out.score[i]), 4)
      record = {'name': name, 'reference': reference, 'hypothesis': found, 'score': score}
      squeezed = isinstance(self.input, inputs.LineInput) and self.input.IsSqueezed(name)
      unfinished = 'unfinished' in out and out.unfinished[i]
      records.append(notices.Noted(record, squeezed=squeezed, unfinished=unfinished))
    return records

  def DecodeFinalize(self, decode_finalize_args: base_model.DecodeFinalizeArgs) -> None:
    notices.ReportRows(decode_finalize_args.decode_out, 'unfinished', logging.INFO)

  def _Force(
    self, theta: NestedMap, frames: tf.Tensor, paddings: tf.Tensor, labels: tf.Tensor
  ) -> NestedMap:
    """Runs the decoder with each label as the input of the next step."""
    ids = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=self.input.tokenizer.sos_id)
    x = self.embedding.EmbLookup(theta.embedding, ids)
    return self.decoder.FProp(theta.decoder, x, frames, paddings)
