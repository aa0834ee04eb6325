"""Muon: momentum whose matrices are made nearly orthogonal."""

import math
import re
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.config import hyperparams
from ciklo.core.state import variables
from ciklo.core.training import optimizer

Tensors = optimizer.Tensors
# Of the polynomial a s + b s^3 + c s^5 that each iteration applies to the singular values.
_A, _B, _C = 3.4445, -4.775, 2.0315
_LEAST_NORM = 1e-7


class Muon(optimizer.AdamW):
  """w -= lr * update_rms * sqrt(max(rows, columns)) * orthogonal(m)  (Jordan et al., 2024).

  m is the moving mean of g. The factor gives a step the size of AdamW's (Liu et al., 2025), so that
  one rate serves the matrices and the weights that AdamW moves: vectors, and those with the axis
  'vocab', which embeddings and softmax layers have.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('momentum', 0.95, "Decay of a matrix's m. The betas and epsilon are AdamW's.")
    p.Define('use_nesterov', True, 'Whether to look ahead, by averaging g into m once more.')
    p.Define('num_iterations', 5, 'Newton-Schulz iterations in an update.')
    p.Define('update_rms', 0.2, 'The root mean square of an orthogonal update, before the rate.')
    p.Define('adamw_pattern', None, 'If set, AdamW also moves the weights whose names contain it.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('momentum', 0, 1, '[)')
    self.check.Choice('use_nesterov', [False, True])
    self.check.Number('update_rms', ends='(]')
    self._iterations, pattern = self.check.Integer('num_iterations'), self.params.adamw_pattern
    try:
      self._pattern = None if pattern is None else re.compile(pattern)
    except (re.error, TypeError):
      self.check.Fail('adamw_pattern', 'a regular expression')

  def CreateSlots(self, weights: Any, prefix: str = '') -> None:
    names = [variables.SpecOf(weight).name for weight in weights]
    if self._pattern and not any(map(self._pattern.search, names)):
      self.check.Fail('adamw_pattern', f'a pattern that matches a weight, such as {names[:3]}')
    super().CreateSlots(weights, prefix)

  def _MatrixShape(self, weight: tf.Variable) -> list[int] | None:
    """Returns a weight's shape as [any layers and experts, rows, columns], or None for AdamW."""
    spec = variables.SpecOf(weight)
    if 'vocab' in spec.axes or (self._pattern and self._pattern.search(spec.name)):
      return None
    first = spec.stacked + (spec.axes[spec.stacked :][:1] == ('expert',))
    # Attention is [dim, heads, dim of a head]. A filter has all but its last axis as inputs.
    split = spec.axes.index('heads') if 'heads' in spec.axes else len(spec.shape) - 1
    rows, columns = math.prod(spec.shape[first:split]), math.prod(spec.shape[split:])
    return [*spec.shape[:first], rows, columns] if min(rows, columns) > 1 else None

  def _Slots(self, weight: tf.Variable) -> list[optimizer.Slot]:
    return [optimizer.Slot('Muon')] if self._MatrixShape(weight) else super()._Slots(weight)

  def _StepOf(
    self, weight: tf.Variable, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors
  ) -> Tensors:
    if not (shape := self._MatrixShape(weight)):
      return super()._StepOf(weight, lr, w, g, slots, scalars)
    p = self.params
    m = p.momentum * slots[0] + (1 - p.momentum) * g
    ahead = p.momentum * m + (1 - p.momentum) * g if p.use_nesterov else m
    direction = tf.reshape(_Orthogonal(tf.reshape(ahead, shape), self._iterations), w.shape)
    return [w - lr * p.update_rms * math.sqrt(max(shape[-2:])) * direction, m]


def _Orthogonal(x: tf.Tensor, iterations: int) -> tf.Tensor:
  """Brings the singular values of each matrix of [..., rows, columns] near 1."""
  x /= tf.maximum(tf.sqrt(tf.reduce_sum(tf.square(x), [-2, -1], keepdims=True)), _LEAST_NORM)
  tall = x.shape[-2] > x.shape[-1]
  for _ in range(iterations):
    gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)  # The smaller of the two.
    factor = _B * gram + _C * tf.matmul(gram, gram)
    x = _A * x + (tf.matmul(x, factor) if tall else tf.matmul(factor, x))
  return x
