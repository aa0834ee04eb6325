"""A recogniser that attends to the recording as it spells."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import interface
from ciklo.core.decoding import search
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import softmax as softmax_lib
from ciklo.core.layers.attention import additive
from ciklo.core.layers.recurrent import attending
from ciklo.core.state import weight_init
from ciklo.core.task import base_model
from ciklo.core.tensors import ctc
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.tasks.asr import listener
from ciklo.tasks.asr import recognizer


class Las(recognizer.Recognizer):
  """Listen, Attend and Spell (Chan et al., 2016), with a joint CTC loss (Kim et al., 2017)."""

  TAKES_ANY_LENGTH = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.encoder = listener.Listener.Params()
    p.decoder = attending.AttendingRnn.Params().Set(input_dim=32)
    p.decoder.cell.num_output_nodes = 128
    p.decoder.attention = additive.ForwardAttention.Params().Set(hidden_dim=48, max_move=32)
    p.Define('ctc_weight', 0.5, "The CTC loss's share of the loss.")
    p.Define(
      'ctc_rescoring',
      0.5,
      "CTC's share of the score by which a text is chosen among the beam's and CTC's own. It is "
      'not fooled by attention that skips or repeats.',
    )
    p.Define('label_smoothing', 0.1, 'Share of a training label that is spread over all ids.')
    p.Define('dropout_prob', 0.2, "Chance of dropout on the decoder's inputs and outputs.")
    p.Define(
      'search',
      search.Search.Params(),
      "The search; max_length 0 is the input's. An output has no more ids than the encoder frames.",
    )
    return p

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    most = listener.Listener.FramesPerSecond(params.encoder)
    input_params.Set(max_labels_per_second=most, repeats_take_two=bool(params.ctc_weight))

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check, classes = self.params, self.check, self.input.tokenizer.vocab_size
    self.CreateChild('encoder', check.Filled('encoder', sample_rate=p.input.sample_rate))
    self.CreateChild('decoder', check.Filled('decoder', source_dim=self.encoder.output_dim))
    table = embedding.SimpleEmbeddingLayer.Params().Set(
      vocab_size=classes,
      embedding_dim=p.decoder.input_dim,
      params_init=weight_init.WeightInit.Gaussian(0.5),
    )
    self.CreateChild('embedding', table)
    self.CreateChild('dropout', dropout.WithChance(check, 'dropout_prob'))
    softmax = softmax_lib.SimpleFullSoftmax.Params().Set(num_classes=classes)
    if check.Number('ctc_weight', 0, 1, '[)'):
      self.CreateChild('ctc', softmax.Copy().Set(input_dim=self.encoder.output_dim))
    if check.Number('ctc_rescoring', 0, 1) and not p.ctc_weight:
      check.Fail('ctc_rescoring', '0 if ctc_weight is')
    softmax.Set(input_dim=self.decoder.output_dim, label_smoothing=p.label_smoothing)
    self.CreateChild('softmax', softmax)
    longest = p.search.max_length or p.input.max_length
    self.CreateChild('search', p.search.Copy().Set(max_length=longest))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    encoded, paddings = self.encoder.FProp(theta.encoder, input_batch.waveform, input_batch.samples)
    output = self._Force(theta, encoded, paddings, input_batch.labels).output
    logits = self.softmax.Logits(theta.softmax, self.dropout.FProp(theta.dropout, output))
    return NestedMap(encoded=encoded, paddings=paddings, logits=logits)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    labels, length, weight = input_batch.labels, input_batch.length, input_batch.weight
    weights = tf.sequence_mask(length, shapes.GetShape(labels)[1], tf.float32) * weight[:, None]
    xent = self.softmax.XentLossFromLogits(theta.softmax, predictions.logits, weights, labels)
    values = {'loss': xent.avg_xent, 'log_pplx': xent.avg_nll}
    if share := self.params.ctc_weight:
      frames = padding.LengthsFromPaddings(predictions.paddings)
      logits = self.ctc.Logits(theta.ctc, predictions.encoded)
      losses = ctc.Loss(logits, frames, labels, length - 1, self.input.tokenizer.sos_id)
      values['ctc_loss'] = tf.math.divide_no_nan(tf.reduce_sum(losses * weight), xent.total_weight)
      values['loss'] += share * (values['ctc_loss'] - values['loss'])
    return {name: (value, xent.total_weight) for name, value in values.items()}, {}

  def Transcribe(self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor) -> NestedMap:
    p, tokenizer = self.search.params, self.input.tokenizer
    encoded, paddings = self.encoder.FProp(theta.encoder, waveform, samples)
    packed, first = self.decoder.Start(theta.decoder, encoded, paddings)

    def Step(ids: tf.Tensor, time: tf.Tensor, state: NestedMap) -> tuple[tf.Tensor, NestedMap]:
      x = self.embedding.EmbLookup(theta.embedding, ids)
      state, out = self.decoder.Step(theta.decoder, packed, state, x)
      return self.softmax.Logits(theta.softmax, out.output), state

    frames, starts = padding.LengthsFromPaddings(paddings), samples * 0 + tokenizer.sos_id
    problem = interface.Problem(Step, first, starts, tokenizer.eos_id, limits=frames + 1)
    steps = min(p.max_length, (encoded.shape[1] or p.max_length) + 1)
    rescores = p.method == 'beam' and self.params.ctc_rescoring
    count = p.num_hyps_per_beam if rescores else 1
    found, endings = self.search.Generate(problem, steps, count=count)
    ended = tf.equal(endings, interface.Ending.END.value)
    out = NestedMap(found._asdict(), ended=ended)
    if rescores:
      logits = self.ctc.Logits(theta.ctc, encoded)
      greedy = self._AsHypothesis(ctc.Greedy(logits, frames, tokenizer.sos_id), steps)
      out = tf.nest.map_structure(lambda x, y: tf.concat([x, y[:, None]], 1), out, greedy)
    if encoded.shape[1] is None:  # Where shapes may change, no work is spent past the last end.
      out.ids = out.ids[..., : tf.reduce_max(out.lengths) + 1]
    choices, (batch, _, width) = count + bool(rescores), shapes.GetShape(out.ids)
    rows = out.Transform(lambda x: tf.reshape(x, [batch * choices, *[width] * (x.shape.rank - 2)]))
    # One more pass gives the attention, which the search thus need not carry along.
    encoded, paddings = (tf.repeat(x, choices, 0) for x in (encoded, paddings))
    forced = self._Force(theta, encoded, paddings, rows.ids)
    rows.attended = tf.argmax(forced.attention, -1)
    rows.length = rows.lengths - tf.cast(rows.ended, tf.int32)
    if rescores:
      heard = (tf.repeat(x, choices, 0) for x in (logits, frames))
      rows.scores = self._Rescored(theta, rows, forced.output, *heard)
    picks = tf.argmax(tf.reshape(rows.scores, [batch, choices]), 1, tf.int32)
    best = rows.Transform(lambda x: tf.gather(x, tf.range(batch) * choices + picks))
    times = tf.cast(best.attended, tf.float32) * self.encoder.frame_seconds
    ids, times = (shapes.PadSequenceDimension(x, steps, 0) for x in (best.ids, times))
    return NestedMap(
      ids=ids, length=best.length, score=best.scores, times=times, unfinished=~best.ended
    )

  def _AsHypothesis(self, path: ctc.Path, steps: int) -> NestedMap:
    """Gives CTC's own text an end. It is there to be chosen when the whole beam has gone astray."""
    fits, ids = path.lengths < steps, tf.pad(path.ids, [[0, 0], [0, steps]])[:, :steps]
    ids = tf.where(
      tf.equal(tf.range(steps), path.lengths[:, None]), self.input.tokenizer.eos_id, ids
    )
    lengths = tf.where(fits, path.lengths + 1, 0)
    scores = tf.fill(tf.shape(fits), interface.IMPOSSIBLE)
    return NestedMap(ids=ids, lengths=lengths, scores=scores, ended=fits)

  def _Rescored(
    self, theta: NestedMap, rows: NestedMap, output: tf.Tensor, logits: tf.Tensor, frames: tf.Tensor
  ) -> tf.Tensor:
    """Returns a weighted mean of both log-probabilities for each hypothesis."""
    share, blank = self.params.ctc_rescoring, self.input.tokenizer.sos_id
    log_probs = tf.nn.log_softmax(tf.cast(self.softmax.Logits(theta.softmax, output), tf.float32))
    counts = tf.sequence_mask(rows.lengths, shapes.GetShape(rows.ids)[1])
    own = tf.reduce_sum(tf.where(counts, tf.gather(log_probs, rows.ids, batch_dims=2), 0.0), 1)
    losses = ctc.Loss(logits, frames, rows.ids, rows.length, blank, too_long=1e9)
    return tf.where(rows.lengths > 0, (1 - share) * own - share * losses, rows.scores)

  def _Force(
    self, theta: NestedMap, encoded: tf.Tensor, paddings: tf.Tensor, labels: tf.Tensor
  ) -> NestedMap:
    """Runs the decoder with each label as the input of the next step."""
    ids = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=self.input.tokenizer.sos_id)
    x = self.dropout.FProp(theta.dropout, self.embedding.EmbLookup(theta.embedding, ids))
    return self.decoder.FProp(theta.decoder, x, encoded, paddings)
