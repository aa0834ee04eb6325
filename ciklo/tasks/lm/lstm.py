"""A recurrent language model (Zaremba et al., 2014)."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import memory
from ciklo.core.layers.recurrent import cells
from ciklo.core.layers.recurrent import rnns
from ciklo.core.nested_map import NestedMap
from ciklo.tasks.lm import body


class Lstm(body.Body):
  """Stacked cells, whose state goes on from step to step."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cell', cells.LSTMCellSimple.Params(), 'Template of the cells.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('model_dim')
    drop = dropout.WithChance(self.check, 'dropout_prob')
    self.CreateChild('dropout', drop)
    stack = rnns.StackedFRNNLayerByLayer.Params().Set(
      num_layers=p.num_layers,
      cell_tpl=self.check.Filled('cell', num_input_nodes=dim, num_output_nodes=dim),
      dropout=drop,
      skip_start=-1,
      packed_input=True,
    )
    self.CreateChild('rnn', stack)
    cell = self.rnn.rnn[0].cell
    self._widths = [cell.hidden_size, cell.output_size] * p.num_layers
    shape = [p.batch_shape[0], sum(self._widths)]
    self.CreateChild('state', memory.SegmentMemory.Params().Set(shape=shape))

  @property
  def remembers(self) -> bool:
    return True

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    kept = self.state.FProp(theta.state) * self._CastToFPropDtype(1 - starts[:, :1])
    state = self.InitStates(theta, 1, 1).Pack(tf.split(kept, self._widths, 1))
    x = tf.transpose(self.dropout.FProp(theta.dropout, inputs), [1, 0, 2])
    documents = tf.transpose(tf.cumsum(starts, 1))[..., None]
    outputs, state = self.rnn.FProp(theta.rnn, x, None, state, documents)
    self.state.Keep(tf.concat(state.Flatten(), 1))
    return tf.transpose(outputs, [1, 0, 2])

  def InitStates(self, theta: NestedMap, batch_size: int, max_length: int) -> Any:
    return self.rnn.zero_state(theta.rnn, batch_size)

  def ExtendStep(
    self, theta: NestedMap, inputs: tf.Tensor, state: Any, time: tf.Tensor
  ) -> tuple[tf.Tensor, Any]:
    states, ones = [], tf.ones_like(inputs[:, :1])
    for rnn, own, before in zip(self.rnn.rnn, theta.rnn.rnn, state.rnn, strict=True):
      step = NestedMap(act=[inputs], padding=0 * ones, reset_mask=ones)
      states.append(rnn.cell.FProp(own.cell, before, step)[0])
      inputs = rnn.cell.GetOutput(states[-1])
    return inputs, NestedMap(rnn=states)
