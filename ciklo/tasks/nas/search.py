"""One-level architecture search: weights and gates learn from the same loss and backward pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.scoring import basic
from ciklo.core.state import step_context
from ciklo.core.summaries import plot
from ciklo.core.summaries import summary_utils
from ciklo.core.training import learner
from ciklo.core.training import optimizer
from ciklo.core.training import schedule
from ciklo.tasks.image import classifier
from ciklo.tasks.nas import costs
from ciklo.tasks.nas import network

_GATES = r'/gates/logits/var$'


class Search(classifier.Classifier):
  """Searches `encoder`. With `encoder.architecture` set, it trains that network as it is."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.encoder = network.Network.Params()
    gate_learner = learner.Learner.Params().Set(
      name='gates',
      loss_name='loss',
      bprop_variable_filter=_GATES,
      learning_rate=0.02,
      lr_schedule=schedule.Constant.Params(),
      optimizer=optimizer.Adam.Params().Set(beta1=0.5),
    )
    p.Define('gate_learner', gate_learner, "The gates' learner. `train` describes the weights'.")
    p.Define('cost_budget', None, 'If set, the most multiply-adds an image that a search may find.')
    p.Define('cost_weight', 1.0, 'Weight of the loss log(expected cost / budget)^2, above it.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('cost_weight')
    if self.check.Number('cost_budget', ends='(]', optional=True) is None:
      if params.cost_weight != 1:
        self.check.Fail('cost_budget', 'set for cost_weight to act')
    elif self._searches and params.encoder.gates.distribution != 'categorical':
      self.check.Fail('encoder.gates.distribution', "'categorical' in a search with a cost_budget")

  @property
  def _searches(self) -> bool:
    return self.params.encoder.architecture is None

  def LearnerParams(self) -> dict[str, hyperparams.Params]:
    found = super().LearnerParams()
    if not self._searches:
      return found
    for p in found.values():
      p.bprop_variable_exclusion = '|'.join(filter(None, [p.bprop_variable_exclusion, _GATES]))
    return {**found, 'gate_learner': self.params.gate_learner}

  def Costs(self, height: int, width: int) -> costs.Costs:
    """Returns the multiply-adds of the encoder and the softmax, for images of that size."""
    own, budget = self.encoder.Costs(height, width), self.params.cost_budget
    own = own._replace(fixed=own.fixed + costs.AtOnePosition(self.softmax))
    if self._searches and budget and budget < own.Least():
      self.check.Fail('cost_budget', f'at least {own.Least()}, the cost of the cheapest network')
    return own

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    p = self.params
    if self._searches and p.cost_budget and not self.do_eval:
      own = self.Costs(*input_batch.image.shape[1:3])
      chances = self.encoder.gates.Probabilities(theta.encoder.gates)
      expected = own.fixed + tf.reduce_sum(chances * own.table.astype(np.float32))
      summary_utils.scalar('gates/expected_multiply_adds', expected)
      excess = tf.nn.relu(tf.math.log(expected / p.cost_budget))
      step_context.AddAuxLoss('cost', p.cost_weight * tf.square(excess))
    return super().ComputePredictions(theta, input_batch)

  def Decode(self, input_batch: NestedMap) -> NestedMap:
    out = super().Decode(input_batch)
    if self._searches:
      chances = self.encoder.gates.Probabilities(self.theta.encoder.gates)
      out.gates = tf.tile(chances[None], [input_batch.label.shape[0], 1, 1])
    return out

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    own = {'gates': _Choice(self.encoder.names)} if self._searches else {}
    return {**super().CreateDecoderMetrics(), 'multiply_adds': basic.AverageMetric(), **own}

  def PostProcessDecodeOut(self, out: NestedMap, decoder_metrics: dict[str, Any]) -> list[Any]:
    own, budget = self.Costs(*out.image.shape[1:3]), self.params.cost_budget
    chosen: Any = True
    if self._searches:
      chances = out.gates[0]
      chosen = own.Likeliest(chances, budget) if budget else self.encoder.gates.Choose(chances)
      decoder_metrics['gates'].Update(chances, chosen)
    decoder_metrics['multiply_adds'].Update(own.Of(chosen))
    return super().PostProcessDecodeOut(out, decoder_metrics)


class _Choice(basic.BaseMetric):
  """The gates as a figure, and the chosen architecture as an overrides file."""

  def __init__(self, names: Sequence[str]) -> None:
    self._names = names

  def Update(self, chances: np.ndarray, chosen: np.ndarray) -> None:
    self._chances, self._chosen = chances, chosen

  def Files(self) -> dict[str, str]:
    edges = [[self._names[i] for i in np.flatnonzero(row).tolist()] for row in self._chosen]
    return {'architecture.txt': f'task.encoder.architecture : {edges}\n'}

  def Summary(self, name: str) -> summary_utils.Summary:
    edges, candidates = self._chances.shape
    with plot.NewFigure((1.5 + 0.9 * candidates, 1.2 + 0.5 * edges)) as fig:
      axes = fig.add_subplot()
      axes.imshow(self._chances, cmap='Blues', vmin=0, vmax=1, aspect='auto')
      axes.set_xticks(range(candidates), self._names)
      axes.set_yticks(range(edges))
      for (edge, i), chance in np.ndenumerate(self._chances):
        text = f'[{chance:.2f}]' if self._chosen[edge, i] else f'{chance:.2f}'
        axes.text(i, edge, text, ha='center', va='center', color='w' if chance > 0.6 else 'k')
      plot.Label(axes, 'Chance that a gate is open; [chosen]', '', 'edge', fontsize='medium')
      return plot.FigureToSummary(name, fig)
