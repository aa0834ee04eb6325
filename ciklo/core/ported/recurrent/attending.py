"""A cell whose output asks an attention for the context of its next step. All is time-major."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import additive
from ciklo.core.layers.recurrent import cells
from ciklo.core.layers.recurrent import rnns
from ciklo.core.layers.recurrent import stepping
from ciklo.core.model import base_layer
from ciklo.core.ported.recurrent import loop
from ciklo.core.tensors import shapes


class AttendingCell(rnns.Rnn):
  """A layer with a child `cell`, which may take a context with its input."""

  # The children whose variables are named as if the parent of this layer had made them.
  _UNSCOPED: tuple[str, ...]

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cell', cells.LSTMCellSimple.Params(), 'The cell. Its inputs count the context too.')
    return p

  @property
  def rnn_cell(self) -> cells.RNNCell:
    """The child `cell`."""
    return self.cell

  def _child_variable_scope_override(self) -> dict[str, list[Any]]:
    return {**super()._child_variable_scope_override(), **{name: [] for name in self._UNSCOPED}}

  def _WithContext(self, x: tf.Tensor, context: tf.Tensor) -> list[tf.Tensor]:
    both = [self._CastToFPropDtype(x), context]
    return both if self.check.Choice('cell.inputs_arity', [1, 2]) == 2 else [tf.concat(both, -1)]

  def _Zeros(self, *shape: Any) -> tf.Tensor:
    return tf.zeros(shape, base_layer.FPropDtype(self.params))


class FRNNWithAttention(AttendingCell):
  """A cell with one attention, `atten`.

  A state has the cell's as `rnn`, the context `atten` [batch, channels], its weights `atten_probs`
  [batch, source time], and `atten_state`. Row i attends to the source i % the sources' batch.
  """

  _UNSCOPED = 'cell', 'atten'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('attention', additive.AdditiveAttention.Params(), 'The attention.')
    p.Define('output_prev_atten_ctx', False, 'Whether a step returns the context from before it.')
    p.Define('input_prev_atten_ctx', True, 'Whether the cell takes the last context.')
    p.Define('use_zero_atten_state', False, 'Whether the first context is 0, or answers a query 0.')
    p.Define('atten_context_dim', 0, 'Channels of a context, with use_zero_atten_state.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.use_zero_atten_state:
      self.check.Integer('atten_context_dim')
    elif p.packed_input:
      self.check.Fail('use_zero_atten_state', 'True with packed_input, as a segment starts from 0')
    self.CreateChild('cell', p.cell.Copy().Set(reset_cell_state=p.packed_input))
    self.CreateChild('atten', p.attention.Copy().Set(packed_input=p.packed_input))

  @property
  def attention(self) -> Any:
    """The child `atten`."""
    return self.atten

  def InitForSourcePacked(
    self,
    theta: NestedMap,
    src_encs: tf.Tensor,
    src_paddings: tf.Tensor,
    src_contexts: tf.Tensor | None = None,
    src_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    """Returns the attention's packed source, from the arguments of `FProp`."""
    if self.params.packed_input and src_segment_id is None:
      raise errors.Refused(f'{self.path}.packed_input is True, so it needs a src_segment_id.')
    return self.atten.InitForSourcePacked(
      theta=theta.atten,
      source_vecs=src_encs,
      source_contexts=src_encs if src_contexts is None else src_contexts,
      source_padding=src_paddings,
      source_segment_id=src_segment_id if self.params.packed_input else None,
    )

  def zero_state(
    self,
    theta: NestedMap,
    src_encs: tf.Tensor,
    packed_src: NestedMap,
    batch_size: Any,
    atten_state_dim: Any = 1,
  ) -> NestedMap:
    """Returns the state before the first step. The attention knows `atten_state_dim` itself."""
    p, [time] = self.params, shapes.GetShape(src_encs, 1)
    own = self.atten.ZeroAttentionState(time, batch_size)
    if p.use_zero_atten_state:
      context, probs = (self._Zeros(batch_size, size) for size in (p.atten_context_dim, time))
    else:
      query = self._Zeros(batch_size, p.cell.num_output_nodes)
      context, probs, own = self.atten.ComputeContextVectorWithSource(
        theta.atten, packed_src, query, own
      )
    rnn = self.cell.zero_state(theta.cell, batch_size)
    return NestedMap(rnn=rnn, atten=context, atten_probs=probs, atten_state=own)

  def reset_atten_state(self, theta: NestedMap, state: NestedMap, inputs: NestedMap) -> NestedMap:
    """Returns `state` with the attention's part zeroed where `inputs.reset_mask` is 0."""
    nested = isinstance(state.atten_state, NestedMap) and 'inner' in state.atten_state
    keys = 'atten', 'atten_probs', 'atten_state.inner' if nested else 'atten_state'
    reset = state.GetSlice(keys).Transform(lambda x: stepping.Masked(inputs.reset_mask, x))
    return state.Union(reset)

  def AccumulateStates(
    self,
    theta: NestedMap,
    src_encs: tf.Tensor,
    src_paddings: tf.Tensor,
    inputs: tf.Tensor,
    paddings: tf.Tensor,
    src_contexts: tf.Tensor | None = None,
    state0: NestedMap | None = None,
    src_segment_id: tf.Tensor | None = None,
    segment_id: tf.Tensor | None = None,
  ) -> tuple[NestedMap, NestedMap, NestedMap]:
    """Is `FProp`, but returns all states, the last one, and the rest for `PostProcessStates`."""
    p, (_, batch, width) = self.params, shapes.GetShape(inputs, 3)
    packed = self.InitForSourcePacked(theta, src_encs, src_paddings, src_contexts, src_segment_id)
    if state0 is None:
      state0 = self.zero_state(theta, src_encs, packed, batch, p.cell.num_input_nodes - width)
    steps = NestedMap(act=inputs, padding=paddings, reset_mask=tf.zeros_like(paddings))
    if p.packed_input:
      segment_id = tf.zeros_like(paddings) if segment_id is None else segment_id
      mask = rnns.GeneratePackedInputResetMask(segment_id)
      steps.reset_mask = tf.cast(mask, base_layer.FPropDtype(p))
      steps.segment_id = tf.cast(segment_id, tf.convert_to_tensor(src_segment_id).dtype)[..., 0]

    def Step(theta: NestedMap, state: NestedMap, step: NestedMap) -> tuple[NestedMap, NestedMap]:
      if p.packed_input:
        state = self.reset_atten_state(theta, state, step)
      segments = step.pop('segment_id', None)
      step.act = self._WithContext(step.act, state.atten) if p.input_prev_atten_ctx else [step.act]
      rnn, _ = self.cell.FProp(theta.cell, state.rnn, step)
      context, probs, own = self.atten.ComputeContextVectorWithSource(
        theta.atten, packed, self.cell.GetOutput(rnn), state.atten_state, query_segment_id=segments
      )
      return NestedMap(rnn=rnn, atten=context, atten_probs=probs, atten_state=own), NestedMap()

    states, last = loop.Recurrent(theta, state0, steps, Step)
    return states, last, NestedMap(state0=state0, reset_mask=steps.reset_mask)

  def PostProcessStates(
    self, acc_state: NestedMap, side_info: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the first three results of `FProp`, from those of `AccumulateStates`."""
    p = self.params

    def Shown(key: str) -> tf.Tensor:
      if not p.output_prev_atten_ctx:
        return acc_state[key]
      earlier = tf.concat([side_info.state0[key][None], acc_state[key][:-1]], 0)
      return stepping.Masked(side_info.reset_mask, earlier) if p.packed_input else earlier

    return Shown('atten'), self.cell.GetOutput(acc_state.rnn), Shown('atten_probs')

  def FProp(
    self,
    theta: NestedMap,
    src_encs: tf.Tensor,
    src_paddings: tf.Tensor,
    inputs: tf.Tensor,
    paddings: tf.Tensor,
    src_contexts: tf.Tensor | None = None,
    state0: NestedMap | None = None,
    src_segment_id: tf.Tensor | None = None,
    segment_id: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, NestedMap]:
    """Returns the contexts, outputs and weights, all [time, batch, ...], and the last state.

    Args:
      theta: the layer's weights.
      src_encs: [source time, source batch, channels], which are scored.
      src_paddings: [source time, source batch].
      inputs: [time, batch, channels].
      paddings: [time, batch, 1]. Steps at either end that are padded in all rows give zeros.
      src_contexts: what is averaged, if not `src_encs`.
      state0: the state to start from, if not `zero_state`.
      src_segment_id: [source time, source batch], with `packed_input`.
      segment_id: [time, batch, 1], with `packed_input`.
    """
    given = src_encs, src_paddings, inputs, paddings, src_contexts, state0
    states, last, rest = self.AccumulateStates(theta, *given, src_segment_id, segment_id)
    return *self.PostProcessStates(states, rest), last
