"""The output layer of a classifier."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import embedding
from ciklo.core.layers import linear
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import weight_init
from ciklo.core.tensors import checks
from ciklo.core.tensors import fused
from ciklo.core.tensors import shapes


class SimpleFullSoftmax(base_layer.BaseLayer):
  """Logits over all classes and their cross-entropy, both in at least 32 bits."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('num_classes', 0, 'Number of classes.')
    p.Define('num_shards', 1, 'Number of variables that the weights are cut into, by class.')
    p.Define('logits_abs_max', None, 'If set, logits are clipped to this magnitude.')
    p.Define('logits_soft_max', 0.0, 'If above 0, logits are squashed by tanh to this magnitude.')
    p.Define('use_bias', True, 'Whether the logits have a bias.')
    p.Define('bias_init', 0.0, 'Initial value of the bias.')
    p.Define('use_num_classes_major_weight', False, 'Whether weights have a row for each class.')
    p.Define('label_smoothing', 0.0, 'Share of a training label that is spread over all classes.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('input_dim')
    self.check.Number('logits_abs_max', ends='(]', optional=True)
    self.check.Number('logits_soft_max')
    self.check.Number('label_smoothing', 0, 1, '[)')
    if self.check.Integer('num_classes') % self.check.Integer('num_shards'):
      self.check.Fail('num_shards', 'a divisor of num_classes')

  def _CreateLayerVariables(self) -> None:
    p = self.params
    sizes, names = [p.input_dim, p.num_classes // p.num_shards], ['embed', 'vocab']
    dims = [1, 0] if p.use_num_classes_major_weight else [0, 1]
    shape, axes = [sizes[i] for i in dims], [names[i] for i in dims]
    for i in range(p.num_shards):
      self.CreateVariable(f'weight_{i}', self._WeightParams(shape, p.params_init, axes, dims))
      if p.use_bias:
        init = weight_init.WeightInit.Constant(p.bias_init)
        self.CreateVariable(f'bias_{i}', self._WeightParams(sizes[1:], init, names[1:], [1]))

  def Weights(self, theta: NestedMap) -> tf.Tensor:
    """Returns the shards of the weights, joined."""
    p = self.params
    shards = [theta[f'weight_{i}'] for i in range(p.num_shards)]
    return tf.concat(shards, 0 if p.use_num_classes_major_weight else 1)

  def Logits(self, theta: NestedMap, inputs: Any) -> tf.Tensor:
    """Maps [..., input_dim], or a list of tensors that join to it, to [..., num_classes]."""
    p = self.params
    x = tf.concat(inputs, -1) if isinstance(inputs, list) else inputs
    x = self._CastToFPropDtype(shapes.HasShape(x, [..., p.input_dim]))
    bias = tf.concat([theta[f'bias_{i}'] for i in range(p.num_shards)], 0) if p.use_bias else None
    logits = linear.Affine(x, self.Weights(theta), bias, p.use_num_classes_major_weight)
    axes = ['batch', ..., 'vocab'] if logits.shape.rank > 1 else None
    logits = self._Shard(logits, axes)
    if logits.dtype.size < 4:
      logits = tf.cast(logits, tf.float32)
    if p.logits_abs_max is not None:
      logits = tf.clip_by_value(logits, -p.logits_abs_max, p.logits_abs_max)
    if p.logits_soft_max:
      logits = p.logits_soft_max * tf.tanh(logits / p.logits_soft_max)
    return logits

  def FProp(
    self,
    theta: NestedMap,
    inputs: Any,
    class_weights: tf.Tensor,
    class_ids: tf.Tensor | None = None,
    class_probabilities: tf.Tensor | None = None,
  ) -> NestedMap:
    """Returns `XentLossFromLogits` of the logits of `inputs` [..., input_dim]."""
    logits = self.Logits(theta, inputs)
    return self.XentLossFromLogits(theta, logits, class_weights, class_ids, class_probabilities)

  XentLoss = base_layer.BaseLayer.FPropDefaultTheta

  def XentLossFromLogits(
    self,
    theta: NestedMap,
    logits: tf.Tensor,
    class_weights: tf.Tensor,
    class_ids: tf.Tensor | None = None,
    class_probabilities: tf.Tensor | None = None,
  ) -> NestedMap:
    """Scores logits against labels, or against distributions if those are given.

    Args:
      theta: the layer's weights.
      logits: [..., num_classes].
      class_weights: [...] or [..., 1]. A position of weight 0 may hold any label.
      class_ids: [...] or [..., 1]. A label out of range fails the job, and elsewhere gives NaN.
      class_probabilities: [..., num_classes].

    Returns:
      `logits`; `log_probs` [positions, num_classes]; `per_example_xent`, `per_example_weight` and
      `per_example_argmax`, each [...]; and the scalars `total_xent`, `total_weight`, `avg_xent`.
      `avg_nll` is the last without label smoothing.
    """
    classes = self.params.num_classes
    leading = shapes.GetShape(logits)[:-1]
    rows = tf.reshape(logits, [-1, classes])
    weights = tf.cast(tf.reshape(class_weights, [-1]), rows.dtype)
    smoothing = 0.0 if self.do_eval else self.params.label_smoothing
    if class_probabilities is not None:
      targets = tf.cast(tf.reshape(class_probabilities, [-1, classes]), rows.dtype)
      nll = xent = -tf.reduce_sum(targets * tf.nn.log_softmax(rows), -1)
      if smoothing:
        xent += smoothing * (tf.reduce_sum(targets * rows, -1) - tf.reduce_mean(rows, -1))
    elif class_ids is not None:
      ids = tf.cast(tf.reshape(class_ids, [-1]), tf.int32)
      # Clipped so that all devices act alike: a gather raises on a CPU, and does not under XLA.
      safe_ids = tf.clip_by_value(ids, 0, classes - 1)
      valid = tf.equal(ids, safe_ids) | tf.equal(weights, 0)
      if (context := step_context.Current()) and context.reachable:
        message = (
          f'a label is not in 0 to {classes - 1:,}, as {self.path} has num_classes {classes:,}. '
          'Correct the data or num_classes, or give such positions the weight 0.'
        )
        checks.Check(valid, checks.Mistake(message))
      both = fused.CrossEntropy(rows, safe_ids, smoothing)
      nll, xent = (tf.where(valid, x, float('nan')) for x in both)
    else:
      raise ValueError(f'{self.path} needs class_ids or class_probabilities.')
    total_nll = tf.reduce_sum(nll * weights)
    total_xent, total_weight = tf.reduce_sum(xent * weights), tf.reduce_sum(weights)
    return NestedMap(
      logits=logits,
      log_probs=tf.nn.log_softmax(rows),
      per_example_argmax=tf.argmax(logits, -1),
      per_example_xent=tf.reshape(xent, leading),
      per_example_weight=tf.reshape(weights, leading),
      total_xent=total_xent,
      total_weight=total_weight,
      avg_xent=tf.math.divide_no_nan(total_xent, total_weight),
      avg_nll=tf.math.divide_no_nan(total_nll, total_weight),
    )


class SharedSoftmaxLayer(base_layer.BaseLayer):
  """A softmax whose weights are also the embeddings of its classes (Press and Wolf, 2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels of an embedding.')
    p.Define('num_classes', 0, 'Number of ids.')
    p.Define('embedding_dim', 0, 'Another name for input_dim.')
    p.Define('vocab_size', 0, 'Another name for num_classes.')
    p.Define('scale_sqrt_depth', False, 'Whether embeddings are multiplied by the root of that.')
    p.Define('tied', True, 'If False, the embeddings have a table of their own after all.')
    p.Define('softmax', SimpleFullSoftmax.Params(), 'Template of the softmax.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    p.Set(input_dim=p.input_dim or p.embedding_dim, num_classes=p.num_classes or p.vocab_size)
    self.check.Choice('embedding_dim', [0, p.input_dim])
    self.check.Choice('vocab_size', [0, p.num_classes])
    softmax = self.check.Filled('softmax', input_dim=p.input_dim, num_classes=p.num_classes)
    if p.weight_split_dims_mapping is not None:
      softmax.weight_split_dims_mapping = p.weight_split_dims_mapping
    self.CreateChild('softmax', softmax, share_scope=True)
    if not self.check.Choice('tied', [True, False]):
      table = embedding.SimpleEmbeddingLayer.Params()
      for field in (
        'weight_split_dims_mapping',
        'activation_split_dims_mapping',
        'scale_sqrt_depth',
      ):
        table.Set(**{field: p.Get(field)})
      if p.weight_split_dims_mapping is not None:  # The softmax's names the channels first.
        table.weight_split_dims_mapping = p.weight_split_dims_mapping[::-1]
      self.CreateChild('emb', table.Set(vocab_size=p.num_classes, embedding_dim=p.input_dim))

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] to [..., input_dim]."""
    if not self.params.tied:
      return self.emb.EmbLookup(theta.emb, ids)
    p, weights = self.params, self.softmax.Weights(theta.softmax)
    # Either op makes the gradient dense, so that it is added to the softmax's in a fixed order.
    by_class = p.softmax.use_num_classes_major_weight
    table = tf.reshape(weights, weights.shape) if by_class else tf.transpose(weights)
    rows = tf.gather(table, embedding.CheckedIds(ids, p.num_classes, self.path))
    rows = self._Shard(rows, None, p.activation_split_dims_mapping)
    return rows * math.sqrt(p.input_dim) if p.scale_sqrt_depth else rows

  def Logits(self, theta: NestedMap, inputs: Any) -> tf.Tensor:
    """Is `SimpleFullSoftmax.Logits`."""
    return self.softmax.Logits(theta.softmax, inputs)

  def FProp(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Is `SimpleFullSoftmax.FProp`."""
    return self.softmax.FProp(theta.softmax, *args, **kwargs)

  def XentLossFromLogits(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Is `SimpleFullSoftmax.XentLossFromLogits`."""
    return self.softmax.XentLossFromLogits(theta.softmax, *args, **kwargs)
