"""Summarization in two stages, of which the second can change a draft's length."""

from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers.recurrent import rnns
from ciklo.core.state import weight_init
from ciklo.core.task import base_model
from ciklo.tasks.summarization import drafting
from ciklo.tasks.summarization import edits
from ciklo.tasks.summarization import mixture
from ciklo.tasks.summarization import summarizer


class DraftEdit(drafting.Drafter):
  """A tagger gives each word of the source its chance of being in the summary.

  Where it is sure enough, it overrules the draft. It never reads one, so training needs none.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tagger', rnns.BidirectionalFRNN.Params(), "Reads the encoder's output.")
    p.tagger.fwd.num_output_nodes = p.tagger.bak.num_output_nodes = 64
    p.Define('tag_weight', 1.0, "Factor on the tagger's loss.")
    p.Define('drop_below', 0.2, 'A copied word with a lower chance leaves the draft.')
    p.Define('add_above', 0.6, 'A word of the source with a higher chance joins the draft.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    check.Number('tag_weight', ends='(]')
    check.Number('add_above', check.Number('drop_below', 0, 1), 1)
    dim = p.encoder.model_dim
    cells = {x: check.Filled(f'tagger.{x}', num_input_nodes=dim) for x in ('fwd', 'bak')}
    self.CreateChild('tagger', p.tagger.Copy().Set(**cells))
    tag = linear.FCLayer.Params().Set(output_dim=1, activation='NONE')
    self.CreateChild('tag', tag.Set(input_dim=sum(x.num_output_nodes for x in cells.values())))

  def _CreateLayerVariables(self) -> None:
    # A variable, so that a graph can be built and compiled without the vocabulary.
    shape, zeros = [self.params.encoder.vocab_size], weight_init.WeightInit.Constant(0)
    table = weight_init.WeightParams(shape, zeros, tf.int32)
    self.CreateVariable('continuations', table, trainable=False)

  def PretrainedValues(self) -> dict[Any, Any]:
    table = self.vars.continuations
    pieces = np.isin(np.arange(table.shape[0]), self.input.prepared_tokenizer.Continuations())
    return super().PretrainedValues() | {table.ref(): pieces.astype(np.int32)}

  def _Losses(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, tgt: NestedMap
  ) -> base_model.Metrics:
    given = self._Force(theta, encoded, src, tgt.labels)
    metrics = self._StageMetrics('draft', given, tgt.labels, tgt.weights)
    places = self._Places(tgt.labels, tgt.weights > 0, given.attention, src)
    wanted, logits = edits.Used(places, src.ids.shape[1]), self._Tags(theta, encoded, src)
    losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(wanted, tf.float32), logits)
    counts = tf.cast(self._IsText(src.ids), tf.float32) * tgt.weights[:, :1]
    metrics['tag_loss'] = tags, tagged = summarizer.Mean(losses, counts)
    metrics['tag_accuracy'] = summarizer.Mean(tf.equal(logits > 0, wanted), counts)
    draft, tokens = metrics['draft_loss']
    # Both are sums over the draft's tokens, so that any split of a batch gives one mean.
    loss = draft + self.params.tag_weight * tags * tf.math.divide_no_nan(tagged, tokens)
    return {'loss': (loss, tokens), **metrics}

  def _Finish(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, ids: tf.Tensor, length: tf.Tensor
  ) -> NestedMap:
    p, draft = self.params, super()._Finish(theta, encoded, src, ids, length)
    attention, width = draft.pop('attention'), src.ids.shape[1]
    written = tf.sequence_mask(length, ids.shape[1])
    places = self._Places(ids, written, attention, src)
    draft.update(length=length, places=tf.where(places < 0, -1, places - 1))  # Less the start.

    def Tokens(ids: tf.Tensor, shown: Any = True) -> edits.Tokens:
      return edits.Tokens(self._IsText(ids) & shown, tf.gather(theta.continuations, ids) > 0)

    own, source = Tokens(self._TokenIds(ids, src), written), Tokens(src.ids)
    chances = tf.sigmoid(self._Tags(theta, encoded, src))
    order, count = edits.Choose(own, source, places, chances, p.drop_below, p.add_above)

    def Edited(of_draft: tf.Tensor, of_source: tf.Tensor) -> tf.Tensor:
      return tf.gather(tf.concat([of_draft, of_source], 1), order, batch_dims=1)

    everywhere = tf.zeros_like(src.ids) + tf.range(width)
    return NestedMap(
      ids=Edited(ids, src.copy_ids),
      places=Edited(draft.places, everywhere - 1),
      attention=Edited(attention, tf.one_hot(everywhere, width)),
      length=count,
      draft=draft,
    )

  def _Tags(self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap) -> tf.Tensor:
    """Returns the logit [batch, source] that a token is in the summary."""
    x, paddings = tf.transpose(encoded, [1, 0, 2]), tf.transpose(src.paddings)[..., None]
    x = self.tag.FProp(theta.tag, self.tagger.FProp(theta.tagger, x, paddings))
    return tf.cast(tf.transpose(x[..., 0]), tf.float32)

  def _Places(
    self, ids: tf.Tensor, shown: tf.Tensor, attention: tf.Tensor, src: NestedMap
  ) -> tf.Tensor:
    matches = mixture.Matches(ids, src.copy_ids, src.paddings)
    matches *= tf.cast(shown[..., None] & self._IsText(src.ids)[:, None], tf.float32)
    return edits.Align(matches, tf.cast(attention, tf.float32))

  def _IsText(self, ids: tf.Tensor) -> tf.Tensor:
    """Returns which of the tokenizer's ids are neither a start, nor an end or padding."""
    own = self.input.tokenizer
    return tf.not_equal(ids, own.sos_id) & tf.not_equal(ids, own.eos_id)
