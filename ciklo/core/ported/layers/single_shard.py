"""Softmaxes whose weights are those of two children, `linear` and `bias`."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import embedding
from ciklo.core.ported.builders import simple
from ciklo.core.ported.layers import softmaxes
from ciklo.core.tensors import shapes


class SingleShardFullSoftmax(softmaxes.WholeSoftmax):
  """A plain softmax."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, mapping = self.params, params.weight_split_dims_mapping
    dim, classes = map(self.check.Integer, ['input_dim', 'num_classes'])
    matrix = simple.LinearLayer.Params().Set(input_dims=dim, output_dims=classes)
    self.CreateChild('linear', matrix.Set(weight_split_dims_mapping=p.weight_split_dims_mapping))
    bias = simple.BiasLayer.Params().Set(dims=classes)
    self.CreateChild('bias', bias.Set(weight_split_dims_mapping=mapping and mapping[1:]))

  def DenseWeights(self, theta: NestedMap) -> NestedMap:
    return NestedMap(wm=theta.linear.w, bias=theta.bias.b)

  def XentLossFromLogits(
    self,
    theta: NestedMap,
    logits: tf.Tensor,
    class_ids: Any = None,
    class_probabilities: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each position's loss and argmax. It knows no weights, so all labels have to exist."""
    loss, _ = self._CrossEntropy(logits, None, class_ids, class_probabilities)
    return softmaxes.WithArgmax(loss, logits)

  def XentLossByChunk(
    self, theta: NestedMap, activation: tf.Tensor, class_ids: Any, class_probabilities: Any
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """The same from [..., input_dim], all at once."""
    logits = self.Logits(theta, activation)
    return self.XentLossFromLogits(theta, logits, class_ids, class_probabilities)

  def _Score(self, *args: Any) -> tuple[tf.Tensor, tf.Tensor]:
    theta, logits, _, ids, probabilities = args
    ids = None if ids is None else tf.reshape(ids, shapes.GetShape(logits)[:-1])
    return self.XentLossFromLogits(theta, logits, ids, probabilities)


class SingleShardSharedEmbeddingSoftmax(SingleShardFullSoftmax):
  """One whose weights are also the embeddings of its classes."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, 'The same as num_classes.')
    p.Define('embedding_dim', 0, 'The same as input_dim.')
    p.Define('scale_sqrt_depth', False, 'Whether embeddings are multiplied by the root of that.')
    carried.Hints(p, 'Rows are gathered.', emb_with_matmul=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('vocab_size', [params.num_classes])
    self.check.Choice('embedding_dim', [params.input_dim])

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] to [..., embedding_dim]."""
    p = self.params
    ids = embedding.CheckedIds(ids, p.vocab_size, self.path)
    rows = tf.gather(tf.transpose(theta.linear.w), ids)
    return rows * math.sqrt(p.embedding_dim) if p.scale_sqrt_depth else rows

  def EmbLookupDefaultTheta(self, ids: tf.Tensor) -> tf.Tensor:
    """Calls `EmbLookup` with the layer's own `theta`."""
    return self.EmbLookup(self.theta, ids)
