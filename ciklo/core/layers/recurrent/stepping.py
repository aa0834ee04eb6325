"""What all recurrent cells share. A state has the output `m` and the inner value `c`.

A step is `_ResetState`, `_Mix` and `_Gates`, which a subclass may replace. Until it does, a stock
cell takes a faster way to the same result: `ProjectInputs`, once for all steps, and then `Step`.
"""

import inspect
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers import quantizable
from ciklo.core.layers.recurrent import first_states
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding


def ForRankOf(mask: Any, x: Any) -> tf.Tensor:
  """Returns `mask` with axes of size 1 at its end, so that it broadcasts against `x`."""
  mask, rank = tf.convert_to_tensor(mask), tf.convert_to_tensor(x).shape.rank
  missing = rank - mask.shape.rank if rank and mask.shape.rank else 0
  return mask[(..., *[None] * missing)] if missing > 0 else mask


def Masked(mask: Any, x: tf.Tensor) -> tf.Tensor:
  """Multiplies `x` by a mask over its leading axes."""
  return x * tf.cast(ForRankOf(mask, x), x.dtype)


class RNNCell(quantizable.QuantizableLayer):
  """A subclass defines `zero_state`, `GetOutput`, and either `FProp` or `_Mix` and `_Gates`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('inputs_arity', 1, 'Number of tensors in `inputs.act`, which are joined.')
    p.Define('num_input_nodes', 0, 'Channels in, over all those tensors.')
    p.Define('num_output_nodes', 0, 'Channels out.')
    p.Define('reset_cell_state', False, 'Whether `inputs.reset_mask` multiplies the state.')
    p.Define(
      'zero_state_init_params',
      first_states.DefaultRNNCellStateInit(),
      'An RNNCellStateInit, for the state before the first step.',
    )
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

  def FProp(self, theta: NestedMap, *args: Any, **kwargs: Any) -> tuple[NestedMap, NestedMap]:
    """Takes one step from `state0` and `inputs`, and returns the next state and an empty map.

    `inputs` has `act`, a list of [batch, channels]; `padding` [batch, 1], where the state stays as
    it is; and with `reset_cell_state`, `reset_mask` [batch, 1], which is 0 at a new sequence.
    """
    return self._ThroughHooks(theta, *args, **kwargs), NestedMap()

  def ProjectsInputs(self) -> bool:
    """Whether `ProjectInputs` and `Step` may stand in for `FProp`."""
    return False

  def AddsOneProduct(self) -> bool:
    """Whether `Step` is known to add `m` times `wm` to its projected input, and to output `m`."""
    return False

  def _ThroughHooks(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> NestedMap:
    self.check.Choice('inputs_arity', [len(inputs.act)])
    if self.params.reset_cell_state:
      state0 = self._ResetState(state0.DeepCopy(), inputs)
    return self._Gates(self._Mix(theta, state0, inputs), theta, state0, inputs)

  def _ResetState(self, state: NestedMap, inputs: NestedMap) -> NestedMap:
    """Returns `state` without what it had where `inputs.reset_mask` is 0."""
    floats = (key for key, x in state.items() if tf.is_tensor(x) and x.dtype.is_floating)
    return NestedMap(state, **{key: Masked(inputs.reset_mask, state[key]) for key in floats})

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> Any:
    """Returns the product of the inputs and the last output with the weights."""
    raise NotImplementedError(f'{type(self).__name__} defines neither FProp nor _Mix.')

  def _Gates(self, xmw: Any, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> NestedMap:
    """Returns the next state from the result of `_Mix`."""
    raise NotImplementedError(f'{type(self).__name__} defines neither FProp nor _Gates.')

  def _ZoneOut(
    self,
    prev_v: Any,
    cur_v: Any,
    padding_v: Any,
    zo_prob: float,
    is_eval: bool,
    random_uniform: Any,
    qout_name: str | None = None,
    qdomain: str = 'default',
  ) -> tf.Tensor:
    """Returns `cur_v`, with `prev_v` where it is padded or a draw is below `zo_prob`."""
    if zo_prob and is_eval:
      cur_v = cur_v + zo_prob * (prev_v - cur_v)
    elif zo_prob:
      cur_v = tf.where(random_uniform < zo_prob, prev_v, cur_v)
    if padding_v is None:
      return cur_v
    return padding.ApplyPadding(ForRankOf(padding_v, cur_v), cur_v, prev_v)

  def _IsStock(self, *methods: str) -> bool:
    """Whether none of those that the cell has is a user's, from a subclass or set on the object."""
    found = (getattr(self, name) for name in methods if hasattr(self, name))
    # A job wraps each `FProp`, to name its ops.
    return all(
      getattr(inspect.unwrap(x), '__module__', '').startswith('ciklo.core.') for x in found
    )


class ProjectingCell(RNNCell):
  """A cell whose work on the input, `ProjectInputs`, can be done for all steps at once.

  By default it has a matrix `wm` for the input and `m`, and `_Update` gets their product. It
  follows `num_hidden_nodes`, `cell_value_cap`, `bias_init` and `zo_prob` if a subclass has them.
  """

  # `Step` does not call these, or not with the arguments that `FProp` would give them.
  _HOOKS: tuple[str, ...] = ('_ResetState', '_Mix', '_Gates', '_ApplyZoneOut', '_ZoneOut')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Quantisation(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if 'cell_value_cap' in params:
      self.check.Number('cell_value_cap', ends='(]', optional=True)
    if 'zo_prob' in params:
      self.check.Number('zo_prob', 0, 1, '[)')
    self._sizes = self._StateSizes()

  @property
  def output_size(self) -> Any:
    """The size of a row of `m`."""
    return self._sizes[0]

  @property
  def hidden_size(self) -> Any:
    """The size of a row of `c`."""
    return self._sizes[1]

  def zero_state(self, theta: NestedMap, batch_size: int) -> NestedMap:
    p = self.params
    init, dtype = p.zero_state_init_params.Copy(), base_layer.FPropDtype(p)
    init.seed = p.random_seed if init.seed is None else init.seed

    def First(key: str, size: Any) -> tf.Tensor:
      shape = [batch_size, *tf.nest.flatten(size)]
      return first_states.InitRNNCellState(shape, init, dtype, f'{self.path}.{key}', self.do_eval)

    return NestedMap(m=First('m', self.output_size), c=First('c', self.hidden_size))

  def GetOutput(self, state: NestedMap) -> tf.Tensor:
    return state.m

  def FProp(
    self, theta: NestedMap, state0: NestedMap, inputs: NestedMap
  ) -> tuple[NestedMap, NestedMap]:
    if self._IsHooked():
      return super().FProp(theta, state0, inputs)
    self.check.Choice('inputs_arity', [len(inputs.act)])
    x = tf.concat(inputs.act, -1)
    x = padding.ApplyPadding(ForRankOf(inputs.padding, x), x)
    projected, recurrent = self.ProjectInputs(theta, x)
    return self.Step(recurrent, state0, NestedMap(inputs, act=projected)), NestedMap()

  def ProjectsInputs(self) -> bool:
    return self._IsStock('FProp') and not self._IsHooked()

  def AddsOneProduct(self) -> bool:
    own = not base_layer.Overrides(type(self), ProjectingCell, '_Next')
    return own and self.ProjectsInputs() and self._IsStock('ProjectInputs', 'Step', 'GetOutput')

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    """Returns the input's share of the gates [..., gates], and the weights that `Step` takes."""
    own, wm = tf.split(theta.wm, [self.params.num_input_nodes, self.output_size])
    projected = linear.Affine(self._CastToFPropDtype(x), own, self._EarlyBias(theta))
    return projected, NestedMap(theta, wm=wm)

  def Step(self, recurrent: NestedMap, state0: NestedMap, inputs: NestedMap) -> NestedMap:
    """Is `FProp` from the results of `ProjectInputs`. `inputs.padding` may be absent."""
    if self.params.reset_cell_state:
      state0 = self._ResetState(state0.Transform(tf.convert_to_tensor), inputs)
    return self._Zoned(state0, inputs, self._Next(recurrent, state0, inputs.act))

  def _StateSizes(self) -> tuple[Any, Any]:
    """Returns `output_size` and `hidden_size`."""
    outputs, projects = self.check.Integer('num_output_nodes'), 'num_hidden_nodes' in self.params
    return outputs, (projects and self.check.Integer('num_hidden_nodes', minimum=0)) or outputs

  def _IsHooked(self) -> bool:
    return not self._IsStock(*self._HOOKS)

  def _EarlyBias(self, theta: NestedMap) -> tf.Tensor | None:
    """Returns what `ProjectInputs` adds to its product."""
    return None

  def _Next(self, recurrent: NestedMap, state0: NestedMap, projected: tf.Tensor) -> NestedMap:
    """Returns the next state, ahead of zoneout and padding."""
    if 'recurrence' in recurrent:
      return self._Update(recurrent, state0, projected + recurrent.recurrence.Multiply(state0.m))
    return self._Update(recurrent, state0, projected + tf.matmul(state0.m, recurrent.wm))

  def _Update(self, theta: NestedMap, state0: NestedMap, sums: Any) -> NestedMap:
    """Is `_Next` from the sum of both products."""
    raise NotImplementedError(f'{type(self).__name__} does not define _Next.')

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> Any:
    return tf.matmul(tf.concat([*self._CastToFPropDtype(inputs.act), state0.m], 1), theta.wm)

  def _Gates(self, xmw: Any, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> NestedMap:
    state1 = self._Update(theta, state0, xmw)
    return self._ApplyZoneOut(state0, inputs, state1.c, state1.m)

  def _ApplyZoneOut(
    self, state0: NestedMap, inputs: NestedMap, new_c: tf.Tensor, new_m: tf.Tensor
  ) -> NestedMap:
    """Returns the next state, with what zoneout and padding keep of `state0`."""
    return self._Zoned(state0, inputs, NestedMap(m=new_m, c=new_c))

  def _Zoned(self, state0: NestedMap, inputs: NestedMap, state1: NestedMap) -> NestedMap:
    chance, padded = getattr(self.params, 'zo_prob', 0.0), inputs.get('padding')

    def Kept(key: str, new: tf.Tensor) -> tf.Tensor:
      old, draws = state0.GetItem(key), None
      if chance and not self.do_eval:
        draws = randomness.Uniform(tf.shape(old), self._ZoneOutSeed(state0, key))
      return self._ZoneOut(old, new, padded, chance, self.do_eval, draws)

    return state1.TransformWithKey(Kept)

  def _ZoneOutSeed(self, state0: NestedMap, key: str) -> tf.Tensor:
    return self.NextSeed()

  def _Capped(self, c: tf.Tensor) -> tf.Tensor:
    cap = getattr(self.params, 'cell_value_cap', None)
    return c if cap is None else tf.clip_by_value(c, -cap, cap)

  def _CreateMixing(self, name: str, columns: int) -> None:
    """Makes a matrix for the input and `m`."""
    self._CreateWeight(name, self.check.Integer('num_input_nodes') + self.output_size, columns)

  def _CreateWeight(self, name: str, *shape: int) -> None:
    """Makes a matrix, or a bias."""
    p, zeros = self.params, weight_init.WeightInit.Constant(0.0)
    init = p.params_init if len(shape) > 1 else getattr(p, 'bias_init', zeros)
    axes, dims = [None, 'channels'][-len(shape) :], [0, 1][-len(shape) :]
    self.CreateVariable(name, self._WeightParams(shape, init, axes, dims))

  def _CreateScale(self, name: str, size: int, value: float = 0.0) -> None:
    init = weight_init.WeightInit.Constant(value)
    self.CreateVariable(name, weight_init.WeightParams([size], init, self.params.dtype))

  def _Normalized(self, x: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """Returns a layer norm with the gain `1 + scale`."""
    return self._Standardized(x) * (1 + scale)

  def _Standardized(self, x: tf.Tensor) -> tf.Tensor:
    wide = tf.cast(x, tf.float32) if x.dtype.size < 4 else x
    mean, variance = tf.nn.moments(wide, [-1], keepdims=True)
    unit = (wide - mean) * tf.math.rsqrt(variance + self.params.layer_norm_epsilon)
    return tf.cast(unit, x.dtype)


class Lstm(ProjectingCell):
  """The update of every LSTM. It follows `forget_gate_bias` and `output_nonlinearity`, if any."""

  def _Update(self, theta: NestedMap, state0: NestedMap, sums: Any) -> NestedMap:
    candidate, *admit, forget, emit = self._Split(theta, sums)
    if shift := getattr(self.params, 'forget_gate_bias', 0.0):
      forget += shift
    return self._FromGates(theta, state0, candidate, admit[0] if admit else None, forget, emit)

  def _Split(self, theta: NestedMap, sums: Any) -> list[tf.Tensor]:
    """Returns the candidate, and the input (unless it is coupled), forget and output gates."""
    return tf.split(sums, 4, -1)

  def _FromGates(
    self,
    theta: NestedMap,
    state0: NestedMap,
    candidate: tf.Tensor,
    admit: tf.Tensor | None,
    forget: tf.Tensor,
    emit: tf.Tensor,
  ) -> NestedMap:
    keep = tf.sigmoid(forget)
    admitted = 1 - keep if admit is None else tf.sigmoid(admit)
    c = self._Bounded(theta, keep * state0.c + admitted * tf.tanh(candidate))
    m = tf.sigmoid(emit) * self._Shown(theta, c)
    return NestedMap(m=tf.matmul(m, theta.w_proj) if 'w_proj' in theta else m, c=c)

  def _Bounded(self, theta: NestedMap, c: tf.Tensor) -> tf.Tensor:
    """Returns what the state keeps of the new `c`."""
    return self._Capped(c)

  def _Shown(self, theta: NestedMap, c: tf.Tensor) -> tf.Tensor:
    """Returns what the output gate multiplies."""
    return tf.tanh(c) if getattr(self.params, 'output_nonlinearity', True) else c

  def _NormalizedByGate(self, sums: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """Is `_Normalized` for each gate of [batch, gates * hidden_size]."""
    by_gate = [scale.shape[0] // self.hidden_size, self.hidden_size]
    gates = self._Normalized(tf.reshape(sums, [-1, *by_gate]), tf.reshape(scale, by_gate))
    return tf.reshape(gates, [-1, scale.shape[0]])
