"""The output layer of a classifier."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core import base_layer
from ciklo.core import hyperparams
from ciklo.core.layers import linear
from ciklo.core.nested_map import NestedMap
from ciklo.core.state import weight_init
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
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('input_dim')
    self.check.Number('logits_abs_max', ends='(]', optional=True)
    self.check.Number('logits_soft_max')
    if self.check.Integer('num_classes') % self.check.Integer('num_shards'):
      self.check.Fail('num_shards', 'a divisor of num_classes')

  def _CreateLayerVariables(self) -> None:
    p = self.params
    weight, classes = weight_init.WeightParams, p.num_classes // p.num_shards
    for i in range(p.num_shards):
      self.CreateVariable(f'weight_{i}', weight([p.input_dim, classes], p.params_init, p.dtype))
      if p.use_bias:
        init = weight_init.WeightInit.Constant(p.bias_init)
        self.CreateVariable(f'bias_{i}', weight([classes], init, p.dtype))

  def Logits(self, theta: NestedMap, inputs: Any) -> tf.Tensor:
    """Maps [..., input_dim], or a list of tensors that join to it, to [..., num_classes]."""
    p = self.params
    x = tf.concat(inputs, -1) if isinstance(inputs, list) else inputs
    x = self._CastToFPropDtype(shapes.HasShape(x, [..., p.input_dim]))

    def Joined(name: str) -> tf.Tensor:
      return tf.concat([theta[f'{name}_{i}'] for i in range(p.num_shards)], -1)

    logits = linear.Affine(x, Joined('weight'), Joined('bias') if p.use_bias else None)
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
      class_ids: [...] or [..., 1]. A label out of range gives NaN.
      class_probabilities: [..., num_classes].

    Returns:
      `logits`; `log_probs` [positions, num_classes]; `per_example_xent`, `per_example_weight` and
      `per_example_argmax`, each [...]; and the scalars `total_xent`, `total_weight`, `avg_xent`.
    """
    classes = self.params.num_classes
    leading = shapes.GetShape(logits)[:-1]
    rows = tf.reshape(logits, [-1, classes])
    weights = tf.cast(tf.reshape(class_weights, [-1]), rows.dtype)
    if class_probabilities is not None:
      targets = tf.cast(tf.reshape(class_probabilities, [-1, classes]), rows.dtype)
      xent = -tf.reduce_sum(targets * tf.nn.log_softmax(rows), -1)
    elif class_ids is not None:
      ids = tf.cast(tf.reshape(class_ids, [-1]), tf.int32)
      # Clipped so that all devices act alike: the op raises on a CPU, and does not under XLA.
      safe_ids = tf.clip_by_value(ids, 0, classes - 1)
      xent = tf.nn.sparse_softmax_cross_entropy_with_logits(safe_ids, rows)
      xent = tf.where(tf.equal(ids, safe_ids) | tf.equal(weights, 0), xent, float('nan'))
    else:
      raise ValueError(f'{self.path} needs class_ids or class_probabilities.')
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
    )
