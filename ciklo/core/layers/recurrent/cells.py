"""Recurrent cells. A state has the output `m` and the inner value `c`, each [batch, nodes]."""

import inspect
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers import pruned
from ciklo.core.layers import quantizable
from ciklo.core.layers.recurrent import stepping
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.state import weight_init

RNNCell = stepping.RNNCell

# By domain. Some are only for a subclass to name as `qout_name`.
_LSTM_ACTIVATIONS = {
  'fullyconnected': 'add_bias',
  'c_state': 'mixed zero_c c_couple_invert c_forget_gate c_input_gate c_output_gate c_zoneout',
  'm_state': 'zero_m m_output m_output_projection m_zoneout',
}


class GatedCell(stepping.ProjectingCell):
  """A cell with a cap on `c`, zoneout, and perhaps a projection to `m`."""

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


class LSTMCellSimple(GatedCell, stepping.Lstm):
  """An LSTM. The columns of `wm` are the candidate, then the input, forget and output gates."""

  _HOOKS = (
    *GatedCell._HOOKS,
    *('_GetBias', '_RetrieveAndSplitGates', '_GatesInternal', '_ProcessNewC'),
  )

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('forget_gate_bias', 0.0, 'Added to the forget gate.')
    p.Define('output_nonlinearity', True, 'Whether the output is of tanh(c) rather than c.')
    p.Define('enable_lstm_bias', True, 'Whether the gates have a learned bias.')
    p.Define('couple_input_forget_gates', False, 'Whether the input gate is 1 - the forget gate.')
    p.Define('deterministic', False, "Whether zoneout's seed is in the state, as `r` [2].")
    pruned.DefineFields(p, '`wm`')
    carried.Rare(p, 'apply_pruning_to_projection', False, 'Whether `w_proj` has a mask.')
    carried.Refused(p, carried.NO_COMPRESSION, gradient_pruning=False, no_wm_if_compress=False)
    quantizable.DefineDomains(
      p,
      weight='That of `wm`.',
      fullyconnected='That of the bias, and of the sums that the gates get.',
      c_state='That of `c` and its terms.',
      m_state='That of `m` and of `w_proj`.',
    )
    compressions = dict.fromkeys(f'{x}_compression' for x in 'bcd')
    carried.Refused(p.qdomain, carried.NO_COMPRESSION, **compressions)
    return p

  @property
  def num_gates(self) -> int:
    """The number of blocks of columns in `wm`."""
    return 3 if self.params.couple_input_forget_gates else 4

  def _CreateLayerVariables(self) -> None:
    p, columns = self.params, self.num_gates * self.hidden_size
    self._CreateMixing('wm', columns)
    self.TrackQWeight('wm', [p.num_input_nodes + self.output_size, columns], -1, 'weight')
    if p.apply_pruning:
      pruned.AddMask(self, 'wm')
    if p.enable_lstm_bias:
      self._CreateWeight('b', columns)
    if p.num_hidden_nodes:
      self._CreateWeight('w_proj', self.hidden_size, self.output_size)
      self.TrackQWeight('w_proj', [self.hidden_size, self.output_size], -1, 'm_state')
      if p.apply_pruning_to_projection:
        pruned.AddMask(self, 'w_proj')
    if p.deterministic:  # Lingvo's checkpoints have this copy of the global step.
      counter = weight_init.WeightParams([], weight_init.WeightInit.Constant(0), tf.int64)
      self.CreateVariable('lstm_step_counter', counter, trainable=False)
    for domain, names in _LSTM_ACTIVATIONS.items():
      self.TrackQActs(*names.split(), domain=domain)

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    p, state = self.params, super().zero_state(theta, batch_size)
    if not p.deterministic:
      return state
    key, step = tf.unstack(tf.cast(randomness.NextSeed(p.random_seed or 0, self.path), tf.int64))
    seed = tf.stack([(key + step) % 2**31, 0])
    return NestedMap(state.Transform(tf.zeros_like), r=seed)

  def _IsHooked(self) -> bool:
    for_step = len(inspect.signature(self._Gates).parameters) == 2
    if for_step and self.HasQDomain():
      self.check.Fail('qdomain', 'left alone, or `_Gates` has to take the arguments of RNNCell')
    hooks = (x for x in self._HOOKS if not (x == '_Gates' and for_step))
    return self.HasQDomain() or not self._IsStock(*hooks)

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> tf.Tensor:
    if not self.HasQDomain():
      return super()._Mix(theta, state0, inputs)
    x = tf.concat([*self._CastToFPropDtype(inputs.act), state0.m], 1)
    return linear.MarkedAffine(self, 'wm', x, self._QTracked('wm', theta.wm))

  def _Scaled(self, theta: NestedMap, sums: tf.Tensor) -> tf.Tensor:
    """Returns what the bias is added to."""
    return sums

  def _IsScaled(self) -> bool:
    return base_layer.Overrides(type(self), LSTMCellSimple, '_Scaled')

  def _EarlyBias(self, theta: NestedMap) -> tf.Tensor | None:
    return None if self._IsScaled() else theta.get('b')

  def _Split(self, theta: NestedMap, sums: tf.Tensor) -> list[tf.Tensor]:
    return self._Gates(theta, sums)

  def _Gates(  # type: ignore[override]
    self, theta: Any, sums: Any = None, state0: Any = None, inputs: Any = None, *, xmw: Any = None
  ) -> Any:
    """Has two forms, and a subclass may define either.

    `Step` calls `_Gates(theta, sums)` for the list of gates. Lingvo's form is that of `RNNCell`,
    `_Gates(xmw, theta, state0, inputs)`, which returns the next state.
    """
    if state0 is None:
      if self._IsScaled():
        sums = self._Scaled(theta, sums)
        sums = sums + theta.b if 'b' in theta else sums
      return tf.split(sums, self.num_gates, -1)
    if xmw is None:
      xmw, theta = theta, sums
    gates = self._RetrieveAndSplitGates(self._Scaled(theta, xmw), theta)
    return self._GatesInternal(theta, state0, inputs, *gates)

  def _GetBias(self, theta: NestedMap) -> tf.Tensor:
    """Returns the bias of all gates, `forget_gate_bias` included."""
    p = self.params
    forget = tf.one_hot(self.num_gates - 2, self.num_gates, dtype=base_layer.FPropDtype(p))
    return tf.repeat(p.forget_gate_bias * forget, self.hidden_size) + theta.get('b', 0)

  def _RetrieveAndSplitGates(self, xmw: tf.Tensor, theta: NestedMap) -> list[Any]:
    """Adds the bias, and returns the four gates, with None for a coupled input gate."""
    sums = xmw + self.QWeight(self._GetBias(theta), 'fullyconnected')
    candidate, *admit, forget, emit = self._MarkedGates(sums)
    return [candidate, *(admit or [None]), forget, emit]

  def _MarkedGates(self, sums: tf.Tensor) -> list[tf.Tensor]:
    return tf.split(self.QAct('add_bias', sums), self.num_gates, 1)

  def _FromGates(
    self,
    theta: NestedMap,
    state0: NestedMap,
    candidate: tf.Tensor,
    admit: tf.Tensor | None,
    forget: tf.Tensor,
    emit: tf.Tensor,
  ) -> NestedMap:
    if not self.HasQDomain():
      return super()._FromGates(theta, state0, candidate, admit, forget, emit)
    keep, new = tf.sigmoid(forget), tf.tanh(candidate)
    if admit is None:
      new -= self.QAct('c_couple_invert', keep * new)
    else:
      new *= tf.sigmoid(admit)
    # Lingvo's checkpoints have the names of these two the wrong way round.
    c = self.QAct('c_input_gate', keep * state0.c) + self.QAct('c_forget_gate', new)
    c = self._Bounded(theta, self.QAct('c_output_gate', c))
    m = self.QAct('m_output', tf.sigmoid(emit) * self._Shown(theta, c))
    if 'w_proj' in theta:
      m = linear.MarkedAffine(self, 'w_proj', m, self._QTracked('w_proj', theta.w_proj))
      m = self.QAct('m_output_projection', m)
    return NestedMap(m=m, c=c)

  def _GatesInternal(
    self,
    theta: NestedMap,
    state0: NestedMap,
    inputs: NestedMap,
    i_i: tf.Tensor,
    i_g: tf.Tensor | None,
    f_g: tf.Tensor,
    o_g: tf.Tensor,
  ) -> NestedMap:
    """Returns the next state from those of `_RetrieveAndSplitGates`."""
    state1 = self._FromGates(theta, state0, i_i, i_g, f_g, o_g)
    return self._ApplyZoneOut(state0, inputs, state1.c, state1.m)

  def _ProcessNewC(self, theta: NestedMap, new_c: tf.Tensor) -> tf.Tensor:
    """A subclass may change `c` here, ahead of the cap."""
    return new_c

  def _Bounded(self, theta: NestedMap, c: tf.Tensor) -> tf.Tensor:
    return self._Capped(self._ProcessNewC(theta, c))

  def _Zoned(self, state0: NestedMap, inputs: NestedMap, state1: NestedMap) -> NestedMap:
    state1 = super()._Zoned(state0, inputs, state1)
    return NestedMap(state1, r=state0.r + [0, 1]) if self.params.deterministic else state1

  def _ZoneOutSeed(self, state0: NestedMap, key: str) -> tf.Tensor:
    if self.params.deterministic:
      return tf.cast(state0.r, tf.int32) * [1, 2] + [0, int(key == 'm')]
    return self.NextSeed()


class LayerNormalizedLSTMCellSimple(LSTMCellSimple):
  """An LSTM that normalises each gate ahead of its bias (Ba et al., 2016)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('layer_norm_epsilon', 1e-8, 'Added to the variance.')
    return p

  def _CreateLayerVariables(self) -> None:
    super()._CreateLayerVariables()
    self._CreateScale('ln_scale', self.num_gates * self.hidden_size, 1.0)
    self.TrackQActs(*(f'add_bias_{i}' for i in range(self.num_gates)), domain='fullyconnected')

  def _MarkedGates(self, sums: tf.Tensor) -> list[tf.Tensor]:
    return [self.QAct(f'add_bias_{i}', x) for i, x in enumerate(tf.split(sums, self.num_gates, 1))]

  def _Scaled(self, theta: NestedMap, sums: tf.Tensor) -> tf.Tensor:
    return self._NormalizedByGate(sums, theta.ln_scale - 1)


class GRUCell(GatedCell):
  """A gated recurrent unit (Cho et al., 2014), with the gates `r` and `u` and the candidate `n`."""

  _HOOKS = ()  # Its candidate needs a gate first, so no one product could be handed to them.

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('enable_gru_bias', False, 'Whether the gates have biases.')
    p.Define('apply_layer_norm', True, 'Whether to normalise each gate.')
    p.Define('layer_norm_epsilon', 1e-8, 'Added to the variance.')
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    for gate, size in zip('run', self._Sizes(), strict=True):
      self._CreateMixing(f'w_{gate}', size)
      if p.enable_gru_bias:
        self._CreateWeight(f'b_{gate}', size)
      if p.apply_layer_norm:
        self._CreateScale(f'b{gate}_ln_scale', size)
    if p.num_hidden_nodes:
      self._CreateWeight('w_proj', self.hidden_size, self.output_size)
      self._CreateWeight('b_proj', self.output_size)

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    cut, names = self.params.num_input_nodes, ['w_r', 'w_u', 'w_n']
    own = tf.concat([theta[name][:cut] for name in names], 1)
    recurrent = NestedMap(theta, **{name: theta[name][cut:] for name in names})
    return linear.Affine(self._CastToFPropDtype(x), own), recurrent

  def LayerNorm(self, x: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """Normalises a gate [batch, nodes], and multiplies it by `scale`."""
    return self._Standardized(x) * scale

  def _Sizes(self) -> list[int]:
    return [self.output_size, self.hidden_size, self.hidden_size]

  def _Next(self, recurrent: NestedMap, state0: NestedMap, projected: tf.Tensor) -> NestedMap:
    p, shares = self.params, dict(zip('run', tf.split(projected, self._Sizes(), -1), strict=True))

    def Sum(gate: str, m: tf.Tensor) -> tf.Tensor:
      x = shares[gate] + tf.matmul(m, recurrent[f'w_{gate}'])
      x = self.LayerNorm(x, 1 + recurrent[f'b{gate}_ln_scale']) if p.apply_layer_norm else x
      return x + recurrent[f'b_{gate}'] if p.enable_gru_bias else x

    reset, update = (tf.sigmoid(Sum(gate, state0.m)) for gate in 'ru')
    c = self._Capped((1 - update) * state0.c + update * tf.tanh(Sum('n', reset * state0.m)))
    m = linear.Affine(c, recurrent.w_proj, recurrent.b_proj) if p.num_hidden_nodes else c
    return NestedMap(m=m, c=c)
