"""The architecture parameters, and the gates that are drawn from them."""

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import distributions
from ciklo.core.training import schedule


class Gates(base_layer.BaseLayer):
  """One logit for each candidate on each edge. Training draws gates; evaluation takes means."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('shape', (0, 0), 'Edges and candidates. The network fills this in.')
    p.Define(
      'distribution',
      'categorical',
      "'categorical': an edge's candidates compete. 'bernoulli': each stays or goes by itself.",
    )
    p.Define('temperature', schedule.Constant.Params(), 'By step. Lower draws nearer to 0 and 1.')
    p.Define(
      'hard', False, 'Whether a draw is rounded to 0 or 1. Its gradient stays that of the draw.'
    )
    p.Define('binary_loss_weight', 0.0, 'Weight of the mean of 4 p (1 - p), which is 0 at 0 and 1.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._competing = (
      self.check.Choice('distribution', ['categorical', 'bernoulli']) == 'categorical'
    )
    self.check.Choice('hard', [False, True])
    self.check.Number('binary_loss_weight')
    self.CreateChild('temperature', params.temperature)

  def _CreateLayerVariables(self) -> None:
    zeros, spared = weight_init.WeightInit.Constant(0.0), [variables.SKIP_LP_REGULARIZATION]
    self.CreateVariable('logits', weight_init.WeightParams(self.params.shape, zeros, None, spared))

  def Probabilities(self, theta: NestedMap) -> tf.Tensor:
    """Returns the chance [edges, candidates] that each gate is open."""
    return (tf.nn.softmax if self._competing else tf.sigmoid)(tf.cast(theta.logits, tf.float32))

  def FProp(self, theta: NestedMap) -> tf.Tensor:
    """Returns this step's gates [edges, candidates]."""
    chances = self.Probabilities(theta)
    if self.do_eval:
      return self._CastToFPropDtype(chances)
    undecided, temperature = tf.reduce_mean(4 * chances * (1 - chances)), self.temperature.Value()
    summary_utils.scalar('gates/undecided', undecided)
    summary_utils.scalar('gates/temperature', temperature)
    if self.params.binary_loss_weight:
      step_context.AddAuxLoss('binary_gates', self.params.binary_loss_weight * undecided)
    draw = distributions.RelaxedOneHot if self._competing else distributions.RelaxedBernoulli
    drawn = draw(tf.cast(theta.logits, tf.float32), temperature, self.NextSeed())
    if self.params.hard:
      best = tf.one_hot(tf.argmax(drawn, 1, tf.int32), drawn.shape[1])
      rounded = best if self._competing else tf.round(drawn)
      drawn = tf.stop_gradient(rounded) + (drawn - tf.stop_gradient(drawn))
    return self._CastToFPropDtype(drawn)

  def Choose(self, chances: np.ndarray) -> np.ndarray:
    """Returns which gates stay open: each edge's best and, unless they compete, all above 1/2."""
    best = np.arange(chances.shape[1]) == chances.argmax(1)[:, None]
    return best if self._competing else best | (chances > 0.5)
