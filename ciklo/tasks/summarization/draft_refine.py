"""Summarization in two stages around one BERT (Zhang et al., 2019)."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import interface
from ciklo.core.state import randomness
from ciklo.core.task import base_model
from ciklo.core.tensors import shapes
from ciklo.tasks.summarization import drafting
from ciklo.tasks.summarization import mixture


class DraftRefine(drafting.Drafter):
  """A decoder writes a draft from left to right, and then predicts each of its tokens again.

  For that, BERT reads the draft with the token masked. Training uses the reference as the draft.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('refine_weight', 1.0, 'Factor on the loss of the second stage.')
    p.Define('refine_samples', 4, "How many of a summary's tokens a training step masks; 0 is all.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('refine_weight')
    self.CreateChild('refine_input', self._Dense())

  def _Losses(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, tgt: NestedMap
  ) -> base_model.Metrics:
    words = tgt.weights * tf.cast(tf.not_equal(tgt.labels, self.input.tokenizer.eos_id), tf.float32)
    places, weights = self._Masked(words)
    refined = self._Refine(theta, encoded, src, tgt.labels, words > 0, places)
    drafted = self._Force(theta, encoded, src, tgt.labels)
    hidden = tf.gather(tgt.labels, places, batch_dims=1)
    metrics = self._StageMetrics('draft', drafted, tgt.labels, tgt.weights)
    metrics |= self._StageMetrics('refine', refined, hidden, weights)
    (draft, tokens), (refine, masked) = metrics['draft_loss'], metrics['refine_loss']
    # Both are sums over the draft's tokens, so that any split of a batch gives one mean.
    loss = draft + self.params.refine_weight * refine * tf.math.divide_no_nan(masked, tokens)
    return {'loss': (loss, tokens), **metrics}

  def _Masked(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the places [batch, count] to mask, and weights with the sum of `words`."""
    count = self.check.Integer('refine_samples', minimum=0)
    if self.do_eval or not 0 < count < words.shape[1]:
      return _AllPlaces(words), words
    noise = randomness.Uniform(shapes.GetShape(words), self.NextSeed())
    places = tf.math.top_k(tf.where(words > 0, noise, -1.0), count).indices
    chosen = tf.gather(words, places, batch_dims=1)
    total, part = (tf.reduce_sum(x, 1, keepdims=True) for x in (words, chosen))
    return places, chosen * tf.math.divide_no_nan(total, part)

  def _Refine(
    self,
    theta: NestedMap,
    encoded: tf.Tensor,
    src: NestedMap,
    draft: tf.Tensor,
    is_word: tf.Tensor,
    places: tf.Tensor,
  ) -> mixture.Mixture:
    """Returns the distribution at `places` [batch, count], each given the rest of the draft."""
    own, length, count = self.input.tokenizer, draft.shape[1] + 2, places.shape[1]
    ids = tf.where(is_word, self._TokenIds(draft, src), own.eos_id)
    ids = self._Inputs(tf.pad(ids, [[0, 0], [0, 2]], constant_values=own.eos_id))
    masked = tf.where(
      tf.equal(places[..., None] + 1, tf.range(length)), own.params.mask_id, ids[:, None]
    )
    paddings = tf.pad(1 - tf.cast(is_word, tf.float32), [[0, 0], [2, 0]])
    paddings = tf.tile(paddings[:, None], [1, count, 1])
    x = self.encoder.FProp(
      theta.encoder, *(tf.reshape(x, [-1, length]) for x in (masked, paddings))
    )
    picks = tf.one_hot(tf.reshape(places + 1, [-1, 1]), length, dtype=x.dtype)
    x = tf.reshape(tf.matmul(picks, x), [-1, count, x.shape[-1]])
    # The places do not attend to each other, since each has seen the tokens of the others.
    x, _ = self.decoder.FProp(
      theta.decoder,
      self.refine_input.FProp(theta.refine_input, x),
      aux_vec=encoded,
      aux_paddings=src.paddings,
      per_step_padding_override=1 - tf.eye(count)[None],
    )
    return self._Point(theta, x, encoded, src)

  def _Finish(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, ids: tf.Tensor, length: tf.Tensor
  ) -> NestedMap:
    own = self.input.tokenizer
    is_word = tf.sequence_mask(length, ids.shape[1]) & tf.not_equal(ids, own.eos_id)
    given = self._Refine(theta, encoded, src, ids, is_word, _AllPlaces(ids))
    log_probs = given.All()
    no_word = tf.reduce_sum(tf.one_hot([own.sos_id, own.eos_id], log_probs.shape[-1]), 0)
    refined = tf.argmax(log_probs + no_word * interface.IMPOSSIBLE, -1, tf.int32)
    draft = super()._Finish(theta, encoded, src, ids, length)
    del draft.attention
    return NestedMap(self._Located(tf.where(is_word, refined, ids), given), draft=draft)


def _AllPlaces(like: tf.Tensor) -> tf.Tensor:
  return tf.zeros_like(like, tf.int32) + tf.range(like.shape[1])
