"""Cells run over time. Tensors are time-major, and only the cells' names are in the variables'."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import quantizable
from ciklo.core.layers.recurrent import cells
from ciklo.core.layers.recurrent import stepping
from ciklo.core.model import base_layer
from ciklo.core.state import scan
from ciklo.core.tensors import fused
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


def GeneratePackedInputResetMask(segment_id: tf.Tensor, is_reverse: bool = False) -> tf.Tensor:
  """Maps [time, batch, 1] to the same: 0 at a step that enters another segment, and else 1."""
  segment_id = tf.convert_to_tensor(segment_id)
  same = tf.cast(tf.equal(segment_id[1:], segment_id[:-1]), segment_id.dtype)
  first = tf.ones_like(segment_id[:1])
  return tf.concat([same, first] if is_reverse else [first, same], 0)


class Rnn(base_layer.BaseLayer):
  """A layer that runs cells."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('packed_input', False, 'Whether the state starts anew where `segment_id` changes.')
    return p


class FRNN(Rnn):
  """One cell in one direction."""

  NAMES_ITS_VARIABLES = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cell', cells.LSTMCellSimple.Params(), 'The cell.')
    p.Define('reverse', False, 'Whether to run from the last step to the first.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('cell', p.cell.Copy().Set(reset_cell_state=p.packed_input))

  @property
  def rnn_cell(self) -> cells.RNNCell:
    """The child `cell`."""
    return self.cell

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    """Returns the state before the first step."""
    return self.cell.zero_state(theta.cell, batch_size)

  def FProp(
    self,
    theta: NestedMap,
    inputs: Any,
    paddings: tf.Tensor | None,
    state0: NestedMap | None = None,
    segment_id: tf.Tensor | None = None,
    input_ids: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Returns the outputs [time, batch, channels] and the last state.

    Args:
      theta: the layer's weights.
      inputs: [time, batch, channels], or a list of such.
      paddings: [time, batch, 1], or None. A padded step repeats the state before it.
      state0: the state to start from, if not zeros.
      segment_id: [time, batch, 1], which counts only with `packed_input`.
      input_ids: [time, batch], for a cell that reads `inputs.ids`.
    """
    p, cell = self.params, self.cell
    steps = NestedMap(act=list(inputs) if isinstance(inputs, (list, tuple)) else [inputs])
    if paddings is not None:
      steps.act = [padding.ApplyPadding(stepping.ForRankOf(paddings, x), x) for x in steps.act]
      steps.padding = paddings
    if p.packed_input:
      steps.reset_mask = self._ResetMask(segment_id, paddings)
    if not state0:
      state0 = self.zero_state(theta, self._BatchSize(steps))
    if in_one_product := isinstance(cell, cells.RNNCell) and cell.ProjectsInputs():
      steps.act, recurrent = cell.ProjectInputs(theta.cell, tf.concat(steps.act, -1))
    else:
      if paddings is None:
        steps.padding = tf.zeros([*shapes.GetShape(steps.act[0], 2), 1], steps.act[0].dtype)
      steps.setdefault('reset_mask', tf.zeros_like(steps.padding))
      steps.update({} if input_ids is None else {'ids': input_ids})
    if fuses := in_one_product and cell.AddsOneProduct() and fused.WritesGradients():
      recurrent.recurrence = fused.Recurrence(recurrent.wm, steps.act)
      steps.act = recurrent.recurrence.addends

    def Step(state: NestedMap, step: NestedMap) -> tuple[NestedMap, tf.Tensor]:
      if in_one_product:
        state = cell.Step(recurrent, state, step)
      else:
        state, _ = cell.FProp(theta.cell, state, step)
      return state, cell.GetOutput(state)

    state, outputs = scan.Scan(Step, state0, steps, p.reverse)
    if fuses:
      first = tf.expand_dims(state0.m, 0)
      before = tf.concat([outputs[1:], first] if p.reverse else [first, outputs[:-1]], 0)
      recurrent.recurrence.states = before * tf.cast(steps.get('reset_mask', 1), before.dtype)
    return outputs, state

  def _ResetMask(self, segment_id: tf.Tensor | None, paddings: tf.Tensor | None) -> tf.Tensor:
    p = self.params
    if segment_id is None:
      raise errors.Refused(f'{self.path}.packed_input is True, so FProp needs a segment_id.')
    same = GeneratePackedInputResetMask(segment_id, p.reverse) > 0
    if paddings is not None:  # The padding at a row's end is no segment, whatever its id.
      real = tf.cast(paddings <= 0, tf.int32)
      same |= tf.cumsum(real, exclusive=p.reverse, reverse=True) < 1
    return tf.cast(same, base_layer.FPropDtype(self.cell.params))

  def _BatchSize(self, steps: NestedMap) -> Any:
    if base_layer.Overrides(type(self.cell), cells.RNNCell, 'batch_size'):
      return self.cell.batch_size(steps.Transform(lambda x: x[0]))
    return shapes.GetShape(steps.act[0])[1]


class BidirectionalFRNN(Rnn):
  """Two cells in opposite directions, whose outputs are joined."""

  NAMES_ITS_VARIABLES = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('fwd', cells.LSTMCellSimple.Params(), 'The cell that runs forwards.')
    p.Define('bak', cells.LSTMCellSimple.Params(), 'The cell that runs backwards.')
    p.Define('rnn', FRNN.Params(), 'Template of the layers that run them.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for name, cell in (('fwd', p.fwd), ('bak', p.bak)):
      rnn = p.rnn.Copy().Set(reverse=name == 'bak', packed_input=p.packed_input)
      self.CreateChild(f'{name}_rnn', rnn.Set(cell=cell.Copy().Set(name=cell.name or name)))

  def FProp(
    self,
    theta: NestedMap,
    inputs: Any,
    paddings: tf.Tensor | None,
    segment_id: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Takes the arguments of `FRNN`, and returns [time, batch, the channels of both]."""
    forwards, _ = self.fwd_rnn.FProp(theta.fwd_rnn, inputs, paddings, segment_id=segment_id)
    backwards, _ = self.bak_rnn.FProp(theta.bak_rnn, inputs, paddings, segment_id=segment_id)
    return tf.concat([forwards, backwards], -1)


class StackedRNNBase(Rnn):
  """RNNs that are each followed by dropout, with residual connections."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_layers', 1, 'Number of RNNs.')
    p.Define('num_input_nodes', -1, "If above 0, the first cell's; its layer then skips nothing.")
    p.Define('num_output_nodes', -1, "If above 0, the last cell's; its layer then skips nothing.")
    p.Define('skip_start', 1, 'The first layer that adds its input to its output; -1 for none.')
    p.Define(
      'cell_tpl',
      cells.LSTMCellSimple.Params(),
      'Template of the cells, or a list with one for each, of which the last repeats.',
    )
    p.Define('dropout', dropout.DropoutLayer.Params(), 'The dropout after each layer.')
    return p

  def _GetCellTpls(self) -> list[Any]:
    """Returns a template for each layer."""
    p, count = self.params, self.check.Integer('num_layers', minimum=0)
    given = list(p.cell_tpl) if isinstance(p.cell_tpl, (list, tuple)) else [p.cell_tpl]
    if count and not 0 < len(given) <= count:
      self.check.Fail(
        'num_layers', f'at least the length of cell_tpl, {len(given)}, and that not 0'
      )
    own = (given + given[-1:] * count)[:count]
    return [cell.Copy().Set(reset_cell_state=p.packed_input) for cell in own]

  def _SizedCells(self, directions: int) -> list[Any]:
    """Returns `_GetCellTpls` with the stack's widths at its ends."""
    p, own = self.params, [cell.Copy() for cell in self._GetCellTpls()]
    if own and p.num_input_nodes > 0:
      own[0].num_input_nodes = p.num_input_nodes
    if own and p.num_output_nodes > 0:
      if p.num_output_nodes % directions:
        self.check.Fail('num_output_nodes', 'even, since each direction gives half')
      own[-1].num_output_nodes = p.num_output_nodes // directions
    return own

  def _CheckWidths(self, own: list[Any], directions: int) -> None:
    given = 0
    for i, cell in enumerate(own):
      taken, made = cell.num_input_nodes, directions * cell.num_output_nodes
      if 'inject_emb_method' not in cell:  # Such a cell may widen its input.
        if given and taken and given != taken:
          raise errors.Refused(
            f'{self.path}.cell_tpl gives layer {i} {taken} inputs, after {given} outputs.'
          )
        if self._Skips(i) and taken != made:
          self.check.Fail('skip_start', f'-1 or after layer {i}, which changes the width')
      given = made

  def _Skips(self, i: int) -> bool:
    p = self.params
    resized = (i == 0 and p.num_input_nodes > 0) or (
      i == p.num_layers - 1 and p.num_output_nodes > 0
    )
    return 0 <= p.skip_start <= i and not resized

  def _AfterLayer(self, theta: NestedMap, i: int, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Returns the input of the next layer, from the input and the output of layer `i`."""
    y = self.dropout.FProp(theta.dropout, y)
    return x + y if self._Skips(i) else y


class StackedFRNNLayerByLayer(StackedRNNBase, quantizable.QuantizableLayer):
  """A stack of one-way RNNs."""

  NAMES_ITS_VARIABLES = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rnn_tpl', FRNN.Params(), 'Template of the layers.')
    carried.Quantisation(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    own = [cell.Set(name=f'{p.name}_{i}') for i, cell in enumerate(self._SizedCells(1))]
    self._CheckWidths(own, 1)
    self.CreateChildren(
      'rnn', [p.rnn_tpl.Copy().Set(cell=cell, packed_input=p.packed_input) for cell in own]
    )
    self.CreateChild('dropout', p.dropout)
    self.TrackQActs('residual')

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    """Returns `rnn`, a list with the first state of each layer."""
    pairs = zip(self.rnn, theta.rnn, strict=True)
    return NestedMap(rnn=[rnn.zero_state(own, batch_size) for rnn, own in pairs])

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor | None,
    state0: NestedMap | None = None,
    segment_id: tf.Tensor | None = None,
    **kwargs: Any,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Is `FRNN.FProp`, with states like that of `zero_state`."""
    x, states = self._CastToFPropDtype(inputs), []
    if paddings is not None and self.rnn:
      x = padding.ApplyPadding(stepping.ForRankOf(paddings, x), x)
    kwargs.update({} if segment_id is None else {'segment_id': segment_id})
    for i, rnn in enumerate(self.rnn):
      y, state = rnn.FProp(theta.rnn[i], x, paddings, state0.rnn[i] if state0 else None, **kwargs)
      x = self._AfterLayer(theta, i, x, y)
      states.append(state)
    return x, NestedMap(rnn=states)

  def FPropFullSequence(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tf.Tensor:
    """Returns the outputs of `FProp` alone."""
    return self.FProp(theta, inputs, paddings)[0]
