"""Further LSTMs, which differ in their norms, their products and their bounds on `c`."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import normalization
from ciklo.core.layers.recurrent import cells
from ciklo.core.layers.recurrent import stepping
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes

RNN_CELL_WT = 'rnn_cell_weight_variable'

# The names in variables of the candidate, and of the input, forget and output gates.
_GATES = ('i_i', 'i_g', 'f_g', 'o_g')


def _DefineOutputFields(p: hyperparams.Params, cap: float | None = 10.0) -> None:
  p.Define('cell_value_cap', cap, 'If set, `c` is clipped to this magnitude.')
  p.Define('output_nonlinearity', True, 'Whether the output is of tanh(c) rather than c.')
  p.Define('zo_prob', 0.0, 'Chance that a node keeps its last value.')


class WeightNormalizedLSTMCellSimple(cells.LSTMCellSimple):
  """An LSTM whose columns of `wm` count as having the norm `wn_scale`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('weight_norm_epsilon', 1e-8, "Added to a column's sum of squares.")
    return p

  def _CreateLayerVariables(self) -> None:
    super()._CreateLayerVariables()
    one, spared = weight_init.WeightInit.Constant(1.0), [variables.SKIP_LP_REGULARIZATION]
    shape = [self.num_gates * self.hidden_size]
    self.CreateVariable('wn_scale', weight_init.WeightParams(shape, one, self.params.dtype, spared))

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    return super().ProjectInputs(NestedMap(theta, gains=self._Gains(theta)), x)

  def _Scaled(self, theta: NestedMap, sums: tf.Tensor) -> tf.Tensor:
    return sums * (theta.gains if 'gains' in theta else self._Gains(theta))

  def _Gains(self, theta: NestedMap) -> tf.Tensor:
    squares = tf.reduce_sum(tf.square(theta.wm), 0)
    return theta.wn_scale * tf.math.rsqrt(squares + self.params.weight_norm_epsilon)


class NormalizedLSTMCellSimple(cells.LSTMCellSimple):
  """An LSTM with a layer of its own to normalise each gate, and to give it a bias."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    norm = normalization.LayerNorm.Params().Set(epsilon=1e-8)
    p.Define('norm_layer_tpl', norm, 'Template of the norms.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('enable_lstm_bias', [False])
    self.check.Choice('forget_gate_bias', [0.0])
    norm = self.params.norm_layer_tpl.Copy().Set(input_dim=self.hidden_size)
    self._norms = [f'norm_{x}' for x in _GATES if x != 'i_g' or self.num_gates == 4]
    for name in self._norms:
      self.CreateChild(name, norm)

  def _Scaled(self, theta: NestedMap, sums: tf.Tensor) -> tf.Tensor:
    pairs = zip(self._norms, tf.split(sums, self.num_gates, -1), strict=True)
    return tf.concat([self.children[name].FProp(theta[name], x) for name, x in pairs], -1)


class LayerNormalizedLSTMCell(stepping.Lstm):
  """An LSTM that normalises each gate. Its `b` has the gates' biases, and then their scales."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DefineOutputFields(p)
    p.Define('forget_gate_bias', 0.0, 'Added to the forget gate.')
    p.Define('layer_norm_epsilon', 1e-8, 'Added to the variance.')
    p.Define('cc_schedule', None, 'A clipping schedule, which then takes the place of the cap.')
    carried.Hints(p, 'Both ways give the same moments.', use_fused_layernorm=False)
    carried.Refused(
      p, carried.NO_PRUNING, apply_pruning=False, no_wm_if_compress=False, pruning_hparams_dict=None
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if params.cc_schedule:
      self.CreateChild('cc_schedule', params.cc_schedule)

  def _CreateLayerVariables(self) -> None:
    self._CreateMixing('wm', 4 * self.hidden_size)
    self._CreateWeight('b', 8 * self.hidden_size)

  def _Split(self, theta: NestedMap, sums: tf.Tensor) -> list[tf.Tensor]:
    bias, scale = tf.split(theta.b, 2)
    return tf.split(self._NormalizedByGate(sums, scale) + bias, 4, -1)

  def _Bounded(self, theta: NestedMap, c: tf.Tensor) -> tf.Tensor:
    if not self.params.cc_schedule:
      return self._Capped(c)
    cap = tf.cast(self.cc_schedule.GetState(theta.cc_schedule), c.dtype)
    return tf.clip_by_value(c, -cap, cap)


class _NormalizedByName(stepping.Lstm):
  """An LSTM with variables for the norm of each gate, and for that of `c` on its way out."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_hidden_nodes', 0, 'If above 0, the size of `c`, which is projected to `m`.')
    p.Define('layer_norm_epsilon', 1e-8, 'Added to the variance.')
    p.Define('enable_ln_on_c', True, 'Whether the output is of `c` normalised.')
    return p

  def _CreateNorms(self, with_bias: bool) -> None:
    for gate in [*_GATES, *['c'] * bool(self.params.enable_ln_on_c)]:
      for part in ['ln_scale', 'bias'] if with_bias else ['ln_scale']:
        self._CreateScale(f'{part}_{gate}', self.hidden_size)

  def _LayerNormGate(self, theta: NestedMap, gate_name: str, x: tf.Tensor) -> tf.Tensor:
    """Normalises [batch, hidden_size] with the variables of a gate, or of 'c'."""
    if gate_name == 'c' and not self.params.enable_ln_on_c:
      return x
    x = self._Normalized(x, theta[f'ln_scale_{gate_name}'])
    return x + theta[f'bias_{gate_name}'] if f'bias_{gate_name}' in theta else x

  def _Shown(self, theta: NestedMap, c: tf.Tensor) -> tf.Tensor:
    return super()._Shown(theta, self._LayerNormGate(theta, 'c', c))


class LayerNormalizedLSTMCellLean(_NormalizedByName):
  """An LSTM that normalises each gate, and `c` ahead of the output."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DefineOutputFields(p, cap=None)
    p.Define('enable_lstm_bias', False, 'Whether the gates have a bias `b`, after their norms.')
    p.Define('bias_init', weight_init.WeightInit.Constant(0.0), 'Initialiser of `b`.')
    p.Define('use_ln_bias', True, 'Whether each norm has a bias.')
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    self._CreateMixing('wm', 4 * self.hidden_size)
    if p.num_hidden_nodes:
      self._CreateWeight('w_proj', self.hidden_size, self.output_size)
    if p.enable_lstm_bias:
      self._CreateWeight('b', 4 * self.hidden_size)
    self._CreateNorms(p.use_ln_bias)

  def _Split(self, theta: NestedMap, sums: tf.Tensor) -> list[tf.Tensor]:
    pairs = zip(_GATES, tf.split(sums, 4, -1), strict=True)
    gates = [self._LayerNormGate(theta, name, x) for name, x in pairs]
    return list(map(tf.add, gates, tf.split(theta.b, 4))) if 'b' in theta else gates


class DoubleProjectionLSTMCell(_NormalizedByName):
  """A normalised LSTM whose input and `m` pass through a bottleneck on their way to the gates."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_input_hidden_nodes', 0, 'Size of the bottleneck.')
    p.params_init = weight_init.WeightInit.GeoMeanXavier()
    return p

  @property
  def gates(self) -> list[str]:
    """The gates' names in those of the variables."""
    return ['i_g', 'i_i', 'f_g', 'o_g']

  def _CreateLayerVariables(self) -> None:
    narrow, hidden = map(self.check.Integer, ['num_input_hidden_nodes', 'num_hidden_nodes'])
    self._CreateMixing('w_input_proj', narrow)
    self._CreateWeight('w_output_proj', hidden, self.output_size)
    for gate in self.gates:
      self._CreateWeight(f'wm_{gate}', narrow, hidden)
    self._CreateNorms(with_bias=True)

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    return super().ProjectInputs(NestedMap(theta, wm=theta.w_input_proj), x)

  def _ProcessInputProj(self, theta: NestedMap, input_proj: tf.Tensor) -> tf.Tensor:
    """A subclass may change the bottleneck's values here."""
    return input_proj

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> dict[str, tf.Tensor]:
    return self._ByName(theta, super()._Mix(NestedMap(wm=theta.w_input_proj), state0, inputs))

  def _ByName(self, theta: NestedMap, narrow: tf.Tensor) -> dict[str, tf.Tensor]:
    narrow = self._ProcessInputProj(theta, narrow)
    return {
      x: self._LayerNormGate(theta, x, tf.matmul(narrow, theta[f'wm_{x}'])) for x in self.gates
    }

  def _Update(self, theta: NestedMap, state0: NestedMap, sums: Any) -> NestedMap:
    gates = sums if isinstance(sums, dict) else self._ByName(theta, sums)
    return self._FromGates(
      NestedMap(theta, w_proj=theta.w_output_proj), state0, *(gates[x] for x in _GATES)
    )


class ConvLSTMCell(stepping.Lstm):
  """An LSTM over images, with convolutions for products (Shi et al., 2015).

  Its input and its state are [batch, height, width, channels].
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('inputs_shape', [None] * 4, 'Shape of the input, of which the batch may be None.')
    p.Define('cell_shape', [None] * 4, 'The same of the state, with that height and width.')
    p.Define('filter_shape', [None] * 2, 'Height and width of the window.')
    _DefineOutputFields(p)
    return p

  def _StateSizes(self) -> tuple[Any, Any]:
    p = self.params
    for field in ('inputs_shape', 'cell_shape'):
      if len(p.Get(field)) != 4 or not all(p.Get(field)[1:]):
        self.check.Fail(field, '[batch or None, height, width, channels]')
    if list(p.cell_shape[1:3]) != list(p.inputs_shape[1:3]):
      self.check.Fail('cell_shape', f'as high and as wide as inputs_shape, {p.inputs_shape}')
    return list(p.cell_shape[1:]), list(p.cell_shape[1:])

  def _CreateLayerVariables(self) -> None:
    p, own = self.params, self.hidden_size[-1]
    shape = [*self.check.Integers('filter_shape', 2), p.inputs_shape[3] + own, 4 * own]
    self.CreateVariable('wm', weight_init.WeightParams(shape, p.params_init, p.dtype))
    self._CreateWeight('b', 4 * own)

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    *plane, channels = self.params.inputs_shape[1:]
    own, wm = tf.split(theta.wm, [channels, self.hidden_size[-1]], 2)
    leading = shapes.GetShape(x)[:-3]
    x = tf.ensure_shape(self._CastToFPropDtype(x), [None] * len(leading) + [*plane, channels])
    projected = tf.nn.conv2d(tf.reshape(x, [-1, *plane, channels]), own, 1, 'SAME')
    return tf.reshape(projected, [*leading, *plane, wm.shape[-1]]), NestedMap(theta, wm=wm)

  def _Next(self, recurrent: NestedMap, state0: NestedMap, projected: tf.Tensor) -> NestedMap:
    sums = projected + tf.nn.conv2d(state0.m, recurrent.wm, 1, 'SAME')
    return self._Update(recurrent, state0, sums)

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> tf.Tensor:
    both = tf.concat([*self._CastToFPropDtype(inputs.act), state0.m], 3)
    return tf.nn.conv2d(both, theta.wm, 1, 'SAME')

  def _Split(self, theta: NestedMap, sums: tf.Tensor) -> list[tf.Tensor]:
    return tf.split(sums + theta.b, 4, -1)
