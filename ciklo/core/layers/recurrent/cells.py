"""Recurrent cells. A state has the output `m` and the inner value `c`, each [batch, nodes]."""

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding


class RNNCell(base_layer.BaseLayer):
  """A subclass defines `zero_state`, `GetOutput` and `FProp`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('inputs_arity', 1, 'Number of tensors in `inputs.act`, which are joined.')
    p.Define('num_input_nodes', 0, 'Channels in, over all those tensors.')
    p.Define('num_output_nodes', 0, 'Channels out.')
    p.Define('reset_cell_state', False, 'Whether `inputs.reset_mask` multiplies the state.')
    return p

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    """Returns the state before the first step."""
    raise NotImplementedError(f'{type(self).__name__} does not define zero_state.')

  def GetOutput(self, state: NestedMap) -> tf.Tensor:
    """Returns the part of `state` that the next layer gets."""
    raise NotImplementedError(f'{type(self).__name__} does not define GetOutput.')

  def batch_size(self, inputs: NestedMap) -> tf.Tensor:
    """Returns the number of rows in a step's inputs."""
    return tf.shape(inputs.act[0])[0]


class GatedCell(RNNCell):
  """A cell whose work on the input, `ProjectInputs`, can be done for all steps at once."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_hidden_nodes', 0, 'If above 0, the size of `c`, which is projected to `m`.')
    p.Define('cell_value_cap', 10.0, 'If set, `c` is clipped to this magnitude.')
    p.Define('bias_init', weight_init.WeightInit.Constant(0.0), 'Initialiser of the biases.')
    p.Define('zo_prob', 0.0, 'Chance that a node keeps its last value (Krueger et al., 2017).')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Integer('num_input_nodes')
    self.check.Number('cell_value_cap', ends='(]', optional=True)
    self.check.Number('zo_prob', 0, 1, '[)')
    self.output_size = self.check.Integer('num_output_nodes')
    self.hidden_size = self.check.Integer('num_hidden_nodes', minimum=0) or self.output_size

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    dtype = base_layer.FPropDtype(self.params)
    return NestedMap(
      m=tf.zeros([batch_size, self.output_size], dtype),
      c=tf.zeros([batch_size, self.hidden_size], dtype),
    )

  def GetOutput(self, state: NestedMap) -> tf.Tensor:
    return state.m

  def FProp(
    self, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> tuple[NestedMap, NestedMap]:
    """Takes one step, and returns the next state and an empty map.

    Args:
      theta: the cell's weights.
      state0: the state.
      inputs: `act`, a list of [batch, channels]; `padding` [batch, 1], where the state stays as it
        is; and with `reset_cell_state`, `reset_mask` [batch, 1], which is 0 at a new sequence.
    """
    self.check.Choice('inputs_arity', [len(inputs.act)])
    x = padding.ApplyPadding(inputs.padding, tf.concat(inputs.act, -1))
    projected, recurrent = self.ProjectInputs(theta, x)
    return self.Step(recurrent, state0, NestedMap(inputs, act=projected)), NestedMap()

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    """Returns the input's share of the gates [..., gates], and the weights that `Step` takes."""
    raise NotImplementedError

  def Step(self, recurrent: NestedMap, state0: NestedMap, inputs: NestedMap) -> NestedMap:
    """Is `FProp` from the results of `ProjectInputs`. `inputs.padding` may be absent."""
    p = self.params
    if p.reset_cell_state:
      state0 = state0.Transform(lambda x: x * tf.cast(inputs.reset_mask, x.dtype))
    state1 = self._Next(recurrent, state0, inputs.act)
    for key, old in state0.FlattenItems():
      if p.zo_prob and self.do_eval:
        state1[key] += p.zo_prob * (old - state1[key])
      elif p.zo_prob:
        stays = randomness.Uniform(tf.shape(old), self.NextSeed()) < p.zo_prob
        state1[key] = tf.where(stays, old, state1[key])
      if 'padding' in inputs:
        state1[key] = padding.ApplyPadding(inputs.padding, state1[key], old)
    return state1

  def _Next(self, recurrent: NestedMap, state0: NestedMap, projected: tf.Tensor) -> NestedMap:
    raise NotImplementedError

  def _Capped(self, c: tf.Tensor) -> tf.Tensor:
    cap = self.params.cell_value_cap
    return c if cap is None else tf.clip_by_value(c, -cap, cap)

  def _CreateWeight(self, name: str, *shape: int) -> None:
    init = self.params.params_init if len(shape) > 1 else self.params.bias_init
    axes, dims = [None, 'channels'][-len(shape) :], [0, 1][-len(shape) :]
    self.CreateVariable(name, self._WeightParams(shape, init, axes, dims))

  def _CreateScale(self, name: str, size: int) -> None:
    zero, spared = weight_init.WeightInit.Constant(0.0), [variables.SKIP_LP_REGULARIZATION]
    self.CreateVariable(name, weight_init.WeightParams([size], zero, self.params.dtype, spared))

  def _Normalized(self, x: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    wide = tf.cast(x, tf.float32) if x.dtype.size < 4 else x
    mean, variance = tf.nn.moments(wide, [-1], keepdims=True)
    unit = (wide - mean) * tf.math.rsqrt(variance + self.params.layer_norm_epsilon)
    return tf.cast(unit, x.dtype) * (1 + scale)


class LSTMCellSimple(GatedCell):
  """An LSTM. The columns of `wm` are the candidate, then the input, forget and output gates."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('forget_gate_bias', 0.0, 'Added to the forget gate.')
    p.Define('output_nonlinearity', True, 'Whether the output is of tanh(c) rather than c.')
    p.Define('enable_lstm_bias', True, 'Whether the gates have a learned bias.')
    p.Define('couple_input_forget_gates', False, 'Whether the input gate is 1 - the forget gate.')
    return p

  @property
  def num_gates(self) -> int:
    """The number of blocks of columns in `wm`."""
    return 3 if self.params.couple_input_forget_gates else 4

  def _CreateLayerVariables(self) -> None:
    p, columns = self.params, self.num_gates * self.hidden_size
    self._CreateWeight('wm', p.num_input_nodes + self.output_size, columns)
    if p.enable_lstm_bias:
      self._CreateWeight('b', columns)
    if p.num_hidden_nodes:
      self._CreateWeight('w_proj', self.hidden_size, self.output_size)

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    own, wm = tf.split(theta.wm, [self.params.num_input_nodes, self.output_size])
    projected = linear.Affine(self._CastToFPropDtype(x), own, self._EarlyBias(theta))
    return projected, NestedMap(theta, wm=wm)

  def _EarlyBias(self, theta: NestedMap) -> tf.Tensor | None:
    return theta.get('b')

  def _Gates(self, theta: NestedMap, sums: tf.Tensor) -> list[tf.Tensor]:
    return tf.split(sums, self.num_gates, -1)

  def _Next(self, recurrent: NestedMap, state0: NestedMap, projected: tf.Tensor) -> NestedMap:
    p = self.params
    if 'recurrence' in recurrent:
      sums = projected + recurrent.recurrence.Multiply(state0.m)
    else:
      sums = projected + tf.matmul(state0.m, recurrent.wm)
    candidate, *admit, forget, emit = self._Gates(recurrent, sums)
    keep = tf.sigmoid(forget + p.forget_gate_bias if p.forget_gate_bias else forget)
    admitted = tf.sigmoid(admit[0]) if admit else 1 - keep
    c = self._Capped(keep * state0.c + admitted * tf.tanh(candidate))
    m = tf.sigmoid(emit) * (tf.tanh(c) if p.output_nonlinearity else c)
    return NestedMap(m=tf.matmul(m, recurrent.w_proj) if p.num_hidden_nodes else m, c=c)


class LayerNormalizedLSTMCellSimple(LSTMCellSimple):
  """An LSTM that normalises each gate ahead of its bias (Ba et al., 2016)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('layer_norm_epsilon', 1e-8, 'Added to the variance.')
    return p

  def _CreateLayerVariables(self) -> None:
    super()._CreateLayerVariables()
    p, one = self.params, weight_init.WeightInit.Constant(1.0)
    shape, spared = [self.num_gates * self.hidden_size], [variables.SKIP_LP_REGULARIZATION]
    self.CreateVariable('ln_scale', weight_init.WeightParams(shape, one, p.dtype, spared))

  def _EarlyBias(self, theta: NestedMap) -> None:
    return None

  def _Gates(self, theta: NestedMap, sums: tf.Tensor) -> list[tf.Tensor]:
    by_gate = [self.num_gates, self.hidden_size]
    scale = tf.reshape(theta.ln_scale, by_gate) - 1
    gates = self._Normalized(tf.reshape(sums, [-1, *by_gate]), scale)
    return tf.unstack(gates + tf.reshape(theta.b, by_gate) if 'b' in theta else gates, axis=1)


class GRUCell(GatedCell):
  """A gated recurrent unit (Cho et al., 2014), with the gates `r` and `u` and the candidate `n`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('enable_gru_bias', False, 'Whether the gates and the projection have biases.')
    p.Define('apply_layer_norm', True, 'Whether to normalise each gate.')
    p.Define('layer_norm_epsilon', 1e-8, 'Added to the variance.')
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    for gate, size in zip('run', self._Sizes(), strict=True):
      self._CreateWeight(f'w_{gate}', p.num_input_nodes + self.output_size, size)
      if p.enable_gru_bias:
        self._CreateWeight(f'b_{gate}', size)
      if p.apply_layer_norm:
        self._CreateScale(f'b{gate}_ln_scale', size)
    if p.num_hidden_nodes:
      self._CreateWeight('w_proj', self.hidden_size, self.output_size)
      if p.enable_gru_bias:
        self._CreateWeight('b_proj', self.output_size)

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    cut, names = self.params.num_input_nodes, ['w_r', 'w_u', 'w_n']
    own = tf.concat([theta[name][:cut] for name in names], 1)
    recurrent = NestedMap(theta, **{name: theta[name][cut:] for name in names})
    return linear.Affine(self._CastToFPropDtype(x), own), recurrent

  def _Sizes(self) -> list[int]:
    return [self.output_size, self.hidden_size, self.hidden_size]

  def _Next(self, recurrent: NestedMap, state0: NestedMap, projected: tf.Tensor) -> NestedMap:
    p, shares = self.params, dict(zip('run', tf.split(projected, self._Sizes(), -1), strict=True))

    def Sum(gate: str, m: tf.Tensor) -> tf.Tensor:
      x = shares[gate] + tf.matmul(m, recurrent[f'w_{gate}'])
      x = self._Normalized(x, recurrent[f'b{gate}_ln_scale']) if p.apply_layer_norm else x
      return x + recurrent[f'b_{gate}'] if p.enable_gru_bias else x

    reset, update = (tf.sigmoid(Sum(gate, state0.m)) for gate in 'ru')
    c = self._Capped((1 - update) * state0.c + update * tf.tanh(Sum('n', reset * state0.m)))
    m = linear.Affine(c, recurrent.w_proj, recurrent.get('b_proj')) if p.num_hidden_nodes else c
    return NestedMap(m=m, c=c)
