"""An LSTM with an embedding of its own."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers.recurrent import cells
from ciklo.core.ported.recurrent import embedding_steps
from ciklo.core.tensors import checks


class EmbeddingAugmentedLayerNormalizedLSTMCellSimple(cells.LayerNormalizedLSTMCellSimple):
  """A normalised LSTM that also takes `inputs.ids` [batch]. Its state also has `emb`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('emb', embedding_steps.StatefulEmbeddingStep.Params(), 'The embedding of the ids.')
    p.Define(
      'inject_emb_method',
      'add',
      "'add' adds it to the input. With 'concat' it is the last of num_input_nodes, which the "
      'input leaves out or has as zeros.',
    )
    return p.Set(name='embedding_augmented_lstm')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('inject_emb_method', ['add', 'concat'])
    if not issubclass(params.emb.cls, embedding_steps.StatefulEmbeddingStep):
      self.check.Fail('emb.cls', 'a StatefulEmbeddingStep')
    self.CreateChild('emb', params.emb)

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    own = self.emb.ZeroState(theta.emb, None, batch_size)
    return NestedMap(super().zero_state(theta, batch_size), emb=own)

  def FProp(
    self, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> tuple[NestedMap, NestedMap]:
    p, (x, *others) = self.params, inputs.act
    found, emb = self.emb.FProp(theta.emb, None, NestedMap(inputs=[inputs.ids]), None, state0.emb)
    if p.inject_emb_method == 'add':
      x += found.output
    else:
      if x.shape[-1] == p.num_input_nodes:
        x, room = tf.split(x, [-1, p.emb.embedding_dim], -1)
        message = f'{self.path} needs zeros in the channels of its input where the embedding goes.'
        x = checks.with_dependencies([checks.Check(tf.equal(room, 0), message)], x)
      x = tf.concat([x, found.output], -1)
    state1, extras = super().FProp(theta, state0, NestedMap(inputs, act=[x, *others]))
    return NestedMap(state1, emb=emb), extras

  def ProjectsInputs(self) -> bool:
    return False
