"""A transducer's prediction network."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import linear
from ciklo.core.layers.recurrent import cells
from ciklo.core.layers.recurrent import rnns
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes


class Predictor(base_layer.BaseLayer):
  """Sums up the labels so far: all of them by an RNN, or the last few (Ghodsi et al., 2020)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, 'Number of ids.')
    p.Define('start_id', 0, 'The id that stands ahead of the first label.')
    p.Define('output_dim', 0, 'Channels out.')
    p.Define('context', 4, 'How many of the last labels are seen. With 0, `cell` sees them all.')
    p.Define('cell', cells.LSTMCellSimple.Params(), 'The cell, if context is 0.')
    p.Define('embedding_dim', 32, 'Channels of a label.')
    p.Define('hidden_dim', 128, 'Channels of the cell, or of the hidden layer in its place.')
    p.Define('dropout_prob', 0.1, 'Chance of dropout in the embeddings and the hidden channels.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    dim, hidden = check.Integer('embedding_dim'), check.Integer('hidden_dim')
    p.context = check.Integer('context', minimum=0)
    table = embedding.SimpleEmbeddingLayer.Params().Set(
      vocab_size=p.vocab_size, embedding_dim=dim, params_init=weight_init.WeightInit.Gaussian(1.0)
    )
    self.CreateChild('embedding', table)
    cell = check.Filled('cell', num_input_nodes=dim, num_output_nodes=hidden)
    dense = linear.FCLayer.Params()
    if not p.context:
      self.CreateChild('rnn', rnns.FRNN.Params().Set(cell=cell))
    elif p.cell.ToText() != self.Params().cell.ToText():
      check.Fail('context', '0 if the cell is changed, which is otherwise not used')
    else:
      self.CreateChild('hidden', dense.Copy().Set(input_dim=p.context * dim, output_dim=hidden))
    self.CreateChild('dropout', dropout.WithChance(check, 'dropout_prob'))
    self.CreateChild('out', dense.Set(input_dim=hidden, output_dim=p.output_dim, activation='NONE'))

  def FProp(self, theta: NestedMap, labels: tf.Tensor) -> tf.Tensor:
    """Maps [batch, length] to [batch, length + 1, output_dim], after each number of labels."""
    p, places = self.params, shapes.GetShape(labels)[1] + 1
    ids = tf.pad(labels, [[0, 0], [max(p.context, 1), 0]], constant_values=p.start_id)
    x = self._Embedded(theta, ids)
    if p.context:
      windows = tf.concat([x[:, i : i + places] for i in range(p.context)], -1)
      return self._Output(theta, self.hidden.FProp(theta.hidden, windows))
    x, _ = self.rnn.FProp(theta.rnn, tf.transpose(x, [1, 0, 2]), None)
    return self._Output(theta, tf.transpose(x, [1, 0, 2]))

  def Start(self, theta: NestedMap, batch: int | tf.Tensor) -> NestedMap:
    """Returns the state ahead of the first label. Its `output` is [batch, output_dim]."""
    p = self.params
    if p.context:
      memory = tf.fill([batch, p.context], p.start_id)
    else:
      memory = self.rnn.zero_state(theta.rnn, batch)
    return self.Step(theta, NestedMap(memory=memory), tf.fill([batch], p.start_id))

  def Step(self, theta: NestedMap, state: NestedMap, labels: tf.Tensor) -> NestedMap:
    """Returns the state after one more label [batch]."""
    p = self.params
    if p.context:
      memory = tf.concat([state.memory[:, 1:], labels[:, None]], 1)
      window = tf.reshape(self._Embedded(theta, memory), [-1, self.hidden.params.input_dim])
      x = self.hidden.FProp(theta.hidden, window)
    else:
      none = tf.zeros_like(labels[:, None], tf.float32)
      inputs = NestedMap(act=[self._Embedded(theta, labels)], padding=none)
      memory, _ = self.rnn.cell.FProp(theta.rnn.cell, state.memory, inputs)
      x = self.rnn.cell.GetOutput(memory)
    return NestedMap(memory=memory, output=self._Output(theta, x))

  def _Embedded(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    return self.dropout.FProp(theta.dropout, self.embedding.EmbLookup(theta.embedding, ids))

  def _Output(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    return self.out.FProp(theta.out, self.dropout.FProp(theta.dropout, x))
