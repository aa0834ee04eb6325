"""What all speech recognisers share: decoding, scores and serving."""

import functools
import logging
import math
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.summaries import plot
from ciklo.core.task import base_model
from ciklo.core.tensors import border
from ciklo.core.tensors import resampling
from ciklo.core.tensors import shapes
from ciklo.core.text import error_rates
from ciklo.core.text import notices
from ciklo.tasks.asr import figures
from ciklo.tasks.asr import pieces

# What `tf.strings.strip` takes off.
_SPACES = ' \t\n\v\f\r'
# Lossy formats and filters overshoot 1 by less than this.
_LOUDEST = 4.0
_RATES = {'wer': 'word', 'cer': 'character'}


class Recognizer(base_model.BaseTask):
  """A subclass defines `ComputePredictions`, `ComputeLoss` and `Transcribe`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'normalization',
      'basic',
      "What is done to references and hypotheses ahead of scoring. 'basic' takes NFKC, folds case "
      "and turns punctuation into spaces, but for apostrophes within words; 'none' does nothing.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('normalization', list(error_rates.NORMALIZATIONS))

  @property
  def max_samples(self) -> int:
    """The most samples that `Transcribe` is given."""
    p = self.params.input
    return math.floor(round(p.max_seconds * p.sample_rate, 6))

  def Transcribe(self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor) -> NestedMap:
    """Hears recordings of at most `input.max_seconds`. It may be called within a `Scan`.

    Args:
      theta: the weights.
      waveform: float32 [batch, time], from -1 to 1, at `input.sample_rate`.
      samples: int32 [batch], how many of them count. The result for none is not used.

    Returns:
      ids: int32 [batch, length].
      length: int32 [batch], how many of them count, without an end.
      score: [batch].
      times: [batch, length], the second at which each id was heard.
      unfinished: bool [batch], whether a limit cut the output.
    """
    raise NotImplementedError(f'{type(self).__name__} does not define Transcribe.')

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns what `pieces.Cutter.Transcribe` does, and the start of each `waveform`."""
    error_rates.Edits([], [])  # A missing library is named now, and not after training.
    out = self._InPieces(theta, input_batch.waveform, input_batch.samples)
    out.waveform = input_batch.waveform[:, : figures.SECONDS * self.params.input.sample_rate]
    return out

  def Inference(self) -> base_model.Subgraphs:
    """Takes a `waveform` and its `rate`, and gives its `hypothesis` with a `score`.

    'padded' also takes each row's number of `samples`. 'pieces' takes them at the model's rate,
    stops after `count` pieces, and says at which sample they `end`. 'limits' gives the model's
    `rate`, and the most `samples` of a piece.
    """
    v1, own_rate = tf.compat.v1, self.params.input.sample_rate
    waveform = v1.placeholder(tf.float32, [None, None])
    batch, time = shapes.GetShape(waveform)
    # The subgraphs feed different ones of these, so that the model is built once.
    rate = v1.placeholder_with_default(own_rate, [])
    samples = v1.placeholder_with_default(tf.fill([batch], time), [None])
    count = v1.placeholder_with_default(tf.int32.max, [])
    with tf.control_dependencies(_Checks(waveform, samples, count)):
      checked = [tf.identity(x) for x in (waveform, samples, count)]
    heard, lengths = resampling.Resample(checked[0], checked[1], rate, own_rate)
    heard = tf.pad(heard, [[0, 0], [0, tf.maximum(1 - tf.shape(heard)[1], 0)]])
    heard, lengths = border.Mark(resampled=heard, length=lengths)
    out = self._InPieces(self.theta, heard, lengths, checked[2])
    outputs = {
      'hypothesis': self._TextsInGraph(out.ids, out.length),
      'score': out.score,
      notices.KEY: {'unfinished': out.unfinished},
    }
    message = "'waveform' takes values from -1 to 1. Divide samples of 16 bits by 32768."
    with tf.control_dependencies([_Assert(tf.abs(checked[0]) <= _LOUDEST, message)]):
      scaled = tf.nest.map_structure(tf.identity, outputs)
    return {
      'default': (scaled, {'waveform': waveform, 'rate': rate}),
      'padded': (scaled, {'waveform': waveform, 'rate': rate, 'samples': samples}),
      'pieces': (
        {**outputs, 'end': out.end},
        {'waveform': waveform, 'samples': samples, 'count': count},
      ),
      'limits': ({'rate': tf.constant(own_rate), 'samples': tf.constant(self.max_samples)}, {}),
    }

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    metrics: dict[str, Any] = {name: error_rates.ErrorsByKind() for name in _RATES}
    for name, unit in _RATES.items():
      for kind in error_rates.KINDS.values():
        metrics[f'{unit}_{kind}'] = error_rates.Count(metrics[name], kind)
    metrics['errors'] = error_rates.AlignedErrors()
    metrics['samples'] = figures.Samples(self.params.input.sample_rate)
    return metrics

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    tokenizer, records = self.input.prepared_tokenizer, []
    normalize = error_rates.NORMALIZATIONS[self.params.normalization]
    for i, lengths in enumerate(out.length):
      name, reference = plot.ToUnicode(out.name[i]), plot.ToUnicode(out.text[i])
      texts = (tokenizer.Decode(x[:n]) for x, n in zip(out.ids[i], lengths, strict=True))
      found = ' '.join(filter(None, (text.strip(_SPACES) for text in texts)))
      said, heard = normalize(reference), normalize(found)
      words = error_rates.Words(said), error_rates.Words(heard)
      decoder_metrics['wer'].Update(*words)
      decoder_metrics['cer'].Update(said.strip(), heard.strip())
      decoder_metrics['errors'].Update(name, *words)
      shown = functools.partial(self._Heard, out, i, name, reference, found)
      decoder_metrics['samples'].Update(name, shown)
      record = {
        'name': name,
        'reference': reference,
        'hypothesis': found,
        'score': round(float(out.score[i]), 4),
        'errors': len(error_rates.Edits(*words)),
      }
      records.append(notices.Noted(record, unfinished=out.unfinished[i]))
    return records

  def DecodeFinalize(self, decode_finalize_args: base_model.DecodeFinalizeArgs) -> None:
    notices.ReportRows(decode_finalize_args.decode_out, 'unfinished', logging.INFO)

  def _InPieces(
    self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor, most: Any = None
  ) -> NestedMap:
    cutter = pieces.Cutter(self.max_samples, self.params.input.sample_rate)
    return cutter.Transcribe(functools.partial(self.Transcribe, theta), waveform, samples, most)

  def _TextsInGraph(self, ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Joins the texts of ids [batch, pieces, length], as `PostProcessDecodeOut` does."""
    batch, count, width = shapes.GetShape(ids)
    rows = tf.reshape(ids, [batch * count, width]), tf.reshape(lengths, [-1])
    texts = tf.strings.strip(self.input.prepared_tokenizer.DecodeInGraph(*rows))
    spaced = tf.where(tf.equal(texts, ''), texts, texts + ' ')
    return tf.strings.strip(tf.strings.reduce_join(tf.reshape(spaced, [batch, count]), 1))

  def _Heard(self, out: NestedMap, i: int, name: str, reference: str, found: str) -> figures.Heard:
    counts = np.arange(out.ids.shape[2]) < out.length[i][:, None]
    labels = self.input.prepared_tokenizer.Pieces(out.ids[i][counts])
    waveform = out.waveform[i, : out.end[i]].copy()
    seconds = int(out.end[i]) / self.params.input.sample_rate
    return figures.Heard(name, waveform, seconds, reference, found, labels, out.times[i][counts])


def _Checks(waveform: tf.Tensor, samples: tf.Tensor, count: tf.Tensor) -> list[tf.Operation]:
  """Returns assertions, for the model to wait for."""
  batch, time = shapes.GetShape(waveform)
  conditions = {
    "'waveform' has no rows.": batch > 0,
    "'waveform' holds a NaN or an infinity.": tf.math.is_finite(waveform),
    "'samples' needs a number for each row of 'waveform'.": tf.equal(tf.size(samples), batch),
    "'samples' has to be from 0 to the length of 'waveform'.": (samples >= 0) & (samples <= time),
    "'count' has to be at least 1.": count > 0,
  }
  return [_Assert(holds, message) for message, holds in conditions.items()]


def _Assert(holds: tf.Tensor, message: str) -> tf.Operation:
  return tf.debugging.Assert(tf.reduce_all(holds), [message])
