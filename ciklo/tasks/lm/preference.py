"""Direct preference optimisation (Rafailov et al., 2023), from a `PreferenceInput`."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import cluster_factory
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.task import base_model
from ciklo.core.tensors import shapes
from ciklo.tasks.lm import chat


class Dpo(chat.Chat):
  """Trains adapters. The reference is the same model without them, so it costs no memory.

  An answer's reward is `beta` times the logarithm of how much likelier they have made it.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('beta', 0.1, 'The higher, the closer the model stays to the reference.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('beta', ends='(]')
    if not self.params.train.lora.rank:
      self.check.Fail('train.lora.rank', 'above 0, as the weights themselves are the reference')
    if self.params.train.lora.also_train is not None:
      self.check.Fail('train.lora.also_train', 'None, as it would change the reference')

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Returns the `log_probs` of the chosen and the rejected answers, and the `reference`'s.

    Each is [batch, 2].
    """

    def Rows(*pair: tf.Tensor) -> tf.Tensor:  # A pair stays on one device.
      return tf.reshape(tf.stack(pair, 1), [-1, shapes.GetShape(pair[0])[1]])

    rows = tf.nest.map_structure(Rows, input_batch.chosen, input_batch.rejected)

    def LogProbs(theta: NestedMap) -> tf.Tensor:
      logits = super(Dpo, self).ComputePredictions(theta, rows).logits
      xent = self.softmax.XentLossFromLogits(theta.softmax, logits, rows.weights, rows.labels)
      return -tf.reshape(tf.reduce_sum(xent.per_example_xent * rows.weights, 1), [-1, 2])

    with cluster_factory.SetEval(True):
      reference = tf.stop_gradient(LogProbs(self.ThetaWithoutAdapters()))
    return NestedMap(log_probs=LogProbs(theta), reference=reference)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, Any]]:
    rewards = self.params.beta * (predictions.log_probs - predictions.reference)
    margins = rewards[:, 0] - rewards[:, 1]
    weights = tf.cast(tf.reduce_any(input_batch.chosen.weights > 0, 1), margins.dtype)
    by_pair = {
      'loss': tf.nn.softplus(-margins),
      'preference_accuracy': tf.cast(margins > 0, margins.dtype),
      'reward/chosen': rewards[:, 0],
      'reward/rejected': rewards[:, 1],
      'reward/margin': margins,
    }
    total = tf.reduce_sum(weights)
    means = (tf.math.divide_no_nan(tf.reduce_sum(x * weights), total) for x in by_pair.values())
    return {name: (mean, total) for name, mean in zip(by_pair, means, strict=True)}, {}
