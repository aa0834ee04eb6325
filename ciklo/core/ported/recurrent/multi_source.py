"""A cell that attends to several sources. All is time-major."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import additive
from ciklo.core.ported.attention import merging
from ciklo.core.ported.recurrent import attending
from ciklo.core.ported.recurrent import loop
from ciklo.core.ported.recurrent import sequences
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes


class MultiSourceFRNNWithAttention(attending.AttendingCell):
  """A cell that takes the merged contexts of its last output, one from each source."""

  _UNSCOPED = 'cell', 'attentions', 'atten_merger'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('attention_tpl', additive.AdditiveAttention.Params(), 'Template of the attentions.')
    p.Define('atten_merger', merging.MergerLayer.Params(), 'What joins the contexts.')
    p.Define('source_names', None, "A list of the sources' keys, in the merger's order.")
    p.Define('share_attention', False, 'Whether one attention serves all sources.')
    p.Define('source_name_to_attention_params', None, 'By key, what replaces attention_tpl.')
    p.cell.params_init = weight_init.WeightInit.Uniform(0.04)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, special = self.params, params.source_name_to_attention_params or {}
    sequences.RefusePacking(self.check, p)
    if not (isinstance(p.source_names, list) and p.source_names):
      self.check.Fail('source_names', 'a list of at least one name')
    if p.share_attention and special:
      self.check.Fail('source_name_to_attention_params', 'None with share_attention')
    self.CreateChild('cell', p.cell)
    attentions = []
    for name in ['shared'] if p.share_attention else p.source_names:
      own = special.get(name, p.attention_tpl).Copy().Set(name=f'atten_{name}')
      if own.params_init is None:
        own.params_init = weight_init.WeightInit.Gaussian((own.source_dim + own.query_dim) ** -0.5)
      attentions.append(own)
    self.CreateChildren('attentions', attentions)
    self.CreateChild('atten_merger', self.check.Filled('atten_merger').Set(name='atten_merger'))

  @property
  def attention(self) -> list[Any]:
    """The children `attentions`."""
    return self.attentions

  def InitAttention(
    self, theta: NestedMap, src_encs: NestedMap, src_paddings: NestedMap, batch_size: Any
  ) -> tuple[NestedMap, NestedMap]:
    """Returns the first state, with `rnn` and the context `atten`, and the packed sources."""
    packed = NestedMap()
    for name, attention, own in self._BySource(theta):
      source = src_encs[name]
      packed[name] = attention.InitForSourcePacked(own, source, source, src_paddings[name])
    query = self._Zeros(batch_size, self.params.cell.num_output_nodes)
    context, _ = self._Attend(theta, packed, query, self._FirstStates(theta, src_encs, batch_size))
    return NestedMap(rnn=self.cell.zero_state(theta.cell, batch_size), atten=context), packed

  def FProp(
    self,
    theta: NestedMap,
    src_encs: NestedMap,
    src_paddings: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the merged contexts and the cell's outputs, both [time, batch, channels].

    Args:
      theta: the layer's weights.
      src_encs: by name, [source time, source batch, channels].
      src_paddings: by name, [source time, source batch].
      inputs: [time, batch, channels].
      paddings: [time, batch, 1]. Steps at either end that are padded in all rows give zeros.
    """
    batch = shapes.GetShape(inputs, 2)[1]
    first, packed = self.InitAttention(theta, src_encs, src_paddings, batch)

    def Step(theta: NestedMap, state: NestedMap, step: NestedMap) -> tuple[NestedMap, NestedMap]:
      step.act = self._WithContext(step.act, state.atten)
      rnn, _ = self.cell.FProp(theta.cell, state.rnn, step)
      context, own = self._Attend(theta, packed, self.cell.GetOutput(rnn), state.atten_states)
      return NestedMap(rnn=rnn, atten=context, atten_states=own), NestedMap()

    first = NestedMap(first, atten_states=self._FirstStates(theta, src_encs, batch))
    states, _ = loop.Recurrent(theta, first, NestedMap(act=inputs, padding=paddings), Step)
    return states.atten, self.cell.GetOutput(states.rnn)

  def _BySource(self, theta: NestedMap) -> list[tuple[str, Any, NestedMap]]:
    """Returns the name of each source, with its attention and that one's `theta`."""
    count = len(self.attentions)
    named = enumerate(self.params.source_names)
    return [(name, self.attentions[i % count], theta.attentions[i % count]) for i, name in named]

  def _FirstStates(self, theta: NestedMap, src_encs: NestedMap, batch: Any) -> list[Any]:
    return [
      attention.ZeroAttentionState(shapes.GetShape(src_encs[name], 1)[0], batch)
      for name, attention, _ in self._BySource(theta)
    ]

  def _Attend(
    self, theta: NestedMap, packed: NestedMap, query: tf.Tensor, states: list[Any]
  ) -> tuple[tf.Tensor, list[Any]]:
    """Returns the merged context, and the attentions' next states."""
    found = [
      attention.ComputeContextVectorWithSource(own, packed[name], query, state)
      for (name, attention, own), state in zip(self._BySource(theta), states, strict=True)
    ]
    contexts, _, after = map(list, zip(*found, strict=True))
    return self.atten_merger.FProp(theta.atten_merger, contexts, query), after
