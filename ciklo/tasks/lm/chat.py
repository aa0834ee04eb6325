"""A model that answers conversations, from a `conversations.ChatInput`."""

from collections.abc import Sequence
import json
import logging
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import caches
from ciklo.core.decoding import interface
from ciklo.core.inputs import text_input
from ciklo.core.summaries import plot
from ciklo.core.task import base_model
from ciklo.core.tensors import border
from ciklo.core.text import notices
from ciklo.core.text import scores
from ciklo.tasks.lm import generation
from ciklo.tasks.lm import llama

_BY_TOKEN = ('ids', 'labels', 'weights', 'starts', 'paddings')


class Chat(llama.Llama):
  """Learns the tokens that its input marks. The decoder answers, and scores that by ROUGE."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('inference_prepends_sos')  # The template decides.
    p.Define('rouge_tokenizer', 'ascii', "What ROUGE sees: 'ascii' words, or 'unicode' ones.")
    p.Define('rouge_stemming', False, 'Whether ROUGE compares the stems of English words.')
    p.search.max_new_tokens = 128
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('rouge_tokenizer', ['ascii', 'unicode'])

  def FPropTower(
    self, theta: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    if caches.MayGrow():  # An evaluation's rows are mostly padding, which need not be computed.
      rows = [x for key, x in input_batch.FlattenItems() if key.split('.')[-1] == 'paddings']
      length = tf.reduce_max(tf.math.count_nonzero(1 - tf.concat(rows, 0), 1, dtype=tf.int32))
      input_batch = input_batch.TransformWithKey(
        lambda key, x: x[:, : tf.maximum(length, 1)] if key.split('.')[-1] in _BY_TOKEN else x
      )
    return super().FPropTower(theta, input_batch)

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    ids = tf.concat([input_batch.ids[:, :1], input_batch.labels], 1)
    return self._Continue(ids, input_batch.prompt_length)

  def Inference(self) -> base_model.Subgraphs:
    """Takes a user's `prompt`, and gives the `text` of the answer and the `finish_reason`."""
    if reason := self.input.WhyNotInGraph():
      return self._InferenceOnIds(reason)
    prompt, length = tf.compat.v1.placeholder(tf.string, [None]), self._ServedLength()
    tokens, found = self.input.PromptsInGraph(prompt, length)
    ids, counts = border.Mark(ids=tokens.to_tensor(shape=[None, length]), length=found.tokens)
    out = self._Continue(ids, counts - 1)
    out.length -= tf.cast(tf.equal(out.ending, interface.Ending.END.value), tf.int32)
    out.ids, out.length = border.Mark(ids=out.ids, length=out.length)
    answers, width = self._NewIds(out), out.ids.shape[1]
    found.update(
      cut=found.cut | (found.tokens > width),
      no_room=out.prompt_length >= width,
      unfinished=tf.equal(out.ending, interface.Ending.LENGTH.value),
    )
    text = self._TextInGraph(answers.to_tensor(), tf.cast(answers.row_lengths(), tf.int32))
    return {
      'default': ({'text': text, notices.KEY: found} | self._Reasons(out), {'prompt': prompt})
    }

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    options = self.params.rouge_tokenizer == 'unicode', self.params.rouge_stemming
    rouges = {f'rouge_{x.lower()}': scores.Rouge(f'rouge{x}', *options) for x in '12L'}
    return super().CreateDecoderMetrics() | rouges

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    self._WarnOfFailures(out)
    results = []
    for i, (ids, given, ending) in enumerate(
      zip(out.ids, out.prompt_length, out.ending, strict=True)
    ):
      text = self._Text(ids[given : out.length[i] - (ending == interface.Ending.END)])
      prompt, references = plot.ToUnicode(out.prompt[i]), json.loads(out.references[i])
      decoder_metrics['samples'].Update(f'{prompt}\n\n{text}')
      for name in ('rouge_1', 'rouge_2', 'rouge_l') if references else ():
        decoder_metrics[name].Update(references, text)
      record = {'prompt': prompt, 'references': references, 'text': text}
      record['finish_reason'] = generation.REASONS[ending]
      found = {'cut': given > len(ids), 'no_room': given >= len(ids)}
      found['unfinished'] = ending == interface.Ending.LENGTH
      results.append(notices.Noted(text_input.Origin(out, i) | record, **found))
    return results

  def DecodeFinalize(self, decode_finalize_args: base_model.DecodeFinalizeArgs) -> None:
    super().DecodeFinalize(decode_finalize_args)
    notices.ReportRows(decode_finalize_args.decode_out, 'unfinished', logging.INFO)

  def _EndIds(self) -> Sequence[int]:
    return self.input.end_ids
