"""A cell made of narrower ones."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers.recurrent import cells


class LSTMCellGrouped(cells.RNNCell):
  """Cells side by side (Kuchaiev and Ginsburg, 2017). The state has a list of theirs, `groups`."""

  @classmethod
  def Params(
    cls, child_cell_cls: type[cells.RNNCell] = cells.LSTMCellSimple
  ) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Quantisation(p)
    p.Define(
      'child_lstm_tpl', child_cell_cls.Params(), "Template of a group's cell, without sizes."
    )
    p.Define('num_hidden_nodes', 0, 'If above 0, the size of `c` over all groups.')
    p.Define('split_inputs', True, 'Whether a group gets its share of each input, or all of it.')
    p.Define('num_groups', 0, 'Number of cells.')
    p.Define('num_shuffle_shards', 1, "Number of parts of a group's output, which are dealt out.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, count = self.params, self.check.Integer('num_groups')
    self._Share('num_output_nodes', count * self.check.Integer('num_shuffle_shards'))
    self.check.Choice('child_lstm_tpl.num_input_nodes', [0])
    self.check.Choice('child_lstm_tpl.num_output_nodes', [0])
    cell = p.child_lstm_tpl.Copy().Set(
      num_input_nodes=self._Share('num_input_nodes', count if p.split_inputs else 1),
      num_output_nodes=self._Share('num_output_nodes', count),
      num_hidden_nodes=p.num_hidden_nodes // count,
      reset_cell_state=p.reset_cell_state,
    )
    if p.zero_state_init_params != cells.RNNCell.Params().zero_state_init_params:
      self.check.Fail('zero_state_init_params', 'left alone; set that of child_lstm_tpl')
    self.CreateChildren('groups', [cell.Copy().Set(name=f'group_{i}') for i in range(count)])

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    pairs = zip(self.groups, theta.groups, strict=True)
    return NestedMap(groups=[cell.zero_state(own, batch_size) for cell, own in pairs])

  def GetOutput(self, state: NestedMap) -> tf.Tensor:
    outputs = (cell.GetOutput(own) for cell, own in zip(self.groups, state.groups, strict=True))
    shards = [shard for x in outputs for shard in tf.split(x, self.params.num_shuffle_shards, -1)]
    return tf.concat(self._ShuffleShards(shards), -1)

  def FProp(
    self, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> tuple[NestedMap, NestedMap]:
    acts = zip(*map(self._ForEachGroup, inputs.act), strict=True)
    after = [
      cell.FProp(own, state, NestedMap(inputs, act=list(act)))[0]
      for cell, own, state, act in zip(self.groups, theta.groups, state0.groups, acts, strict=True)
    ]
    return NestedMap(groups=after), NestedMap()

  def ProjectsInputs(self) -> bool:
    # Several inputs are each split, which cannot be done once they are joined.
    own = (x.ProjectsInputs() and x.params.inputs_arity == 1 for x in self.groups)
    return self._IsStock('FProp') and all(own)

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[list[tf.Tensor], NestedMap]:
    """Returns the results of each group's `ProjectInputs`."""
    given = zip(self.groups, theta.groups, self._ForEachGroup(x), strict=True)
    found = [cell.ProjectInputs(own, share) for cell, own, share in given]
    return [projected for projected, _ in found], NestedMap(groups=[own for _, own in found])

  def Step(self, recurrent: NestedMap, state0: NestedMap, inputs: NestedMap) -> NestedMap:
    """Is `FProp` from the results of `ProjectInputs`."""
    given = zip(self.groups, recurrent.groups, state0.groups, inputs.act, strict=True)
    return NestedMap(
      groups=[cell.Step(own, state, NestedMap(inputs, act=x)) for cell, own, state, x in given]
    )

  def _ShuffleShards(self, shards: list[Any]) -> list[Any]:
    """Gives each group the j-th shard of the group that is j further on."""
    each = self.params.num_shuffle_shards
    return [shards[(i + i % each * each) % len(shards)] for i in range(len(shards))]

  def _ForEachGroup(self, x: tf.Tensor) -> list[tf.Tensor]:
    return tf.split(x, len(self.groups), -1) if self.params.split_inputs else [x] * len(self.groups)

  def _Share(self, field: str, parts: int) -> int:
    if self.check.Integer(field) % parts:
      self.check.Fail(field, f'a multiple of {parts}')
    return self.check.Integer(field) // parts
