"""Losses, and metrics as (value, weight) pairs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.tensors import shapes

Metrics = Mapping[str, tuple[Any, Any]]


def SoftmaxCrossEntropyFocalLoss(
  logits: Any,
  label_ids: Any = None,
  label_probs: Any = None,
  alpha: Any = None,
  gamma: float | None = None,
  stop_gradient_on_focal_loss_coefficient: bool = False,
) -> tf.Tensor:
  """Returns -alpha (1 - p)^gamma log p for each position (Lin et al., 2017).

  Args:
    logits: [..., classes].
    label_ids: [...].
    label_probs: [..., classes], in place of `label_ids`.
    alpha: a weight for each class.
    gamma: how little the easy positions count.
    stop_gradient_on_focal_loss_coefficient: whether (1 - p)^gamma takes no gradient.
  """
  if label_probs is None:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(label_ids, logits)
  else:
    losses = -tf.nn.log_softmax(logits)
  if gamma:
    focus = (1 - tf.exp(-losses)) ** gamma
    losses *= tf.stop_gradient(focus) if stop_gradient_on_focal_loss_coefficient else focus
  if alpha is not None:
    alpha = tf.cast(alpha, losses.dtype)
    losses *= tf.gather(alpha, label_ids) if label_probs is None else tf.reshape(alpha, [-1])
  return losses if label_probs is None else tf.reduce_sum(losses * label_probs, -1)


def SigmoidCrossEntropyFocalLoss(
  logits: Any, labels: Any, alpha: Any = None, gamma: float | None = None
) -> tf.Tensor:
  """Is the focal loss of each label of 0 or 1. A 1 has the weight `alpha`, and a 0 the rest."""
  losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
  focus = tf.sigmoid((1 - 2 * labels) * logits) ** gamma if gamma else 1
  return losses * focus * (1 if alpha is None else 1 - alpha + labels * (2 * alpha - 1))


def ComputeNceAndAuc(probs: Any, targets: Any, mask: Any) -> tuple[tf.Tensor, tf.Tensor]:
  """Scores one batch's confidences, where `targets` is 1 for a right token.

  Returns:
    The normalised cross entropy, and the area under precision by recall at 200 thresholds.
  """

  def Entropy(p: Any, q: Any) -> tf.Tensor:
    logs = [tf.math.log(tf.clip_by_value(x, 1e-8, 1)) for x in (q, 1 - q)]
    return -p * logs[0] - (1 - p) * logs[1]

  probs, targets, mask = (tf.reshape(tf.cast(x, tf.float32), [-1]) for x in (probs, targets, mask))
  share = WeightedAvg(targets, mask)[0]
  nce = 1 - WeightedAvg(Entropy(targets, probs), mask)[0] / Entropy(share, share)
  thresholds = np.array([-1e-7, *np.linspace(0, 1, 200)[1:-1], 1 + 1e-7])
  above = tf.cast(probs > tf.constant(thresholds[:, None], tf.float32), tf.float32) * mask
  right = tf.reduce_sum(above * targets, 1) + 1e-6
  precision, recall = right / (tf.reduce_sum(above, 1) + 1e-6), right / right[0]
  return nce, tf.reduce_sum((recall[:-1] - recall[1:]) * (precision[:-1] + precision[1:]) / 2)


def WeightedAvg(
  values: Any,
  weights: Any,
  sum_reduction_fn: Callable[..., tf.Tensor] = tf.reduce_sum,
  axis: int | None = None,
  name: str = '',
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the mean of `values`, which is 0 without weight, and the sum of the weights."""
  try:
    values = shapes.HasShape(values, shapes.GetShape(weights))
  except ValueError as error:
    raise ValueError(f'The values and weights of the metric {name!r} differ. {error}') from None
  wide = tf.float64 if values.dtype == tf.float64 else tf.float32
  weighted = sum_reduction_fn(tf.cast(weights, wide) * tf.cast(values, wide), axis=axis)
  total = sum_reduction_fn(weights, axis=axis)
  return tf.cast(tf.math.divide_no_nan(weighted, tf.cast(total, wide)), values.dtype), total


def _ByName(maps: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
  return {name: [x[name] for x in maps if name in x] for name in sorted(set().union(*maps))}


def WeightedAvgOfMetrics(metrics: Sequence[Metrics]) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
  """Returns the metrics of a whole from those of its parts."""
  return {
    name: WeightedAvg(tf.stack([x for x, _ in own]), tf.stack([w for _, w in own]), name=name)
    for name, own in _ByName(metrics).items()
  }


def ConcatPerExampleTensors(per_example: Sequence[Mapping[str, Any]]) -> dict[str, tf.Tensor]:
  """Joins the tensors of each name along their first axis."""
  return {name: tf.concat(own, 0) for name, own in _ByName(per_example).items()}


def CombineMetrics(loss_metric_weight_pairs: Iterable[tuple[Metrics, Any]]) -> dict[str, Any]:
  """Averages the metrics that all of some (metrics, factor) pairs have, and keeps those of one."""
  pairs = list(loss_metric_weight_pairs)
  scaled = [{name: (*x[name], factor) for name in x} for x, factor in pairs]
  combined = {}
  for name, own in _ByName(scaled).items():
    if len(own) == 1:
      combined[name] = own[0][:2]
    elif len(own) < len(pairs):
      raise ValueError(f'The metric {name!r} is in {len(own)} of {len(pairs)}, not in one or all.')
    else:
      total = sum(factor * weight for _, weight, factor in own)
      combined[name] = sum(factor * x * weight for x, weight, factor in own) / total, total
  return combined
