"""Permutation language modelling (Yang et al., 2019)."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.state import randomness
from ciklo.core.state import step_context
from ciklo.core.state import weight_init
from ciklo.core.task import base_model
from ciklo.core.tensors import border
from ciklo.core.tensors import shapes
from ciklo.core.text import notices
from ciklo.tasks.lm import language_model
from ciklo.tasks.lm import transformer_xl


class XLNet(language_model.TokenTask):
  """Predicts the last tokens of a random order of each row from those before them in that order.

  The content stream holds the tokens. The query stream holds only a position, and reads the content
  stream of what it may know. The tokens that are not predicted all see each other.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.body = transformer_xl.TransformerXL.Params()
    p.Define('predicted_share', 1 / 3, "Share of a row's tokens that are predicted.")
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    self.check.Number('predicted_share', 0, 1, '(]')
    self.CreateVariable(
      'query', weight_init.WeightParams([p.body.model_dim], p.params_init, p.dtype)
    )

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns `logits` [batch, length, ids], and `weights`, which are 1 for the targets."""
    shape = shapes.GetShape(input_batch.labels)
    # Evaluation draws the same orders at every step, so that its scores can be compared.
    with step_context.GlobalStepContext(0 if self.do_eval else step_context.GetGlobalStep()):
      draws = randomness.Uniform(shape, self.NextSeed())
    places = tf.argsort(tf.argsort(draws, stable=True), stable=True)
    known = shape[1] - max(1, round(self.params.predicted_share * shape[1]))
    return self.PredictInOrder(theta, input_batch, tf.maximum(places - known + 1, 0))

  def PredictInOrder(self, theta: NestedMap, batch: NestedMap, ranks: tf.Tensor) -> NestedMap:
    """`ranks` [batch, length] is 0 for a token that is given, and else its turn, from 1."""
    padded = batch.weights[:, None] <= 0
    content_hidden = padded | (ranks[:, None, :] > ranks[:, :, None])
    query_hidden = padded | (ranks[:, None, :] >= ranks[:, :, None])
    content = self.softmax.EmbLookup(theta.softmax, batch.labels)
    query = tf.zeros_like(content) + theta.query
    x = self.body.Streams(
      theta.body, batch.starts, [content, query], [content_hidden, query_hidden]
    )
    # Attention to nothing is an average of everything, the target included.
    documents = tf.cumsum(batch.starts, 1)
    sees = tf.reduce_any(~query_hidden & tf.equal(documents[:, None], documents[:, :, None]), -1)
    logits = self.softmax.Logits(theta.softmax, x * tf.cast(sees[..., None], x.dtype))
    return NestedMap(logits=logits, weights=batch.weights * tf.cast(sees, tf.float32))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    return self._Metrics(theta, predictions.logits, predictions.weights, input_batch.labels), {}

  def Inference(self) -> base_model.Subgraphs:
    """Takes `text`, and gives an `embedding` of it: what a classifier would start from."""
    text, length = tf.compat.v1.placeholder(tf.string, [None]), self.params.input.sequence_length
    tokens, found = self.input.TokensInGraph(text, length)
    ids = tokens.to_tensor(self.input.tokenizer.eos_id, shape=[None, length])
    ids, counts = border.Mark(ids=ids, length=found.tokens)
    paddings = 1 - tf.sequence_mask(counts + 1, length, tf.float32)
    outputs = {'embedding': self._ReadBothWays(self.theta, ids, paddings), notices.KEY: found}
    return {'default': (outputs, {'text': text})}
