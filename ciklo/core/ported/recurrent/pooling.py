"""Cells whose step has no product with the state."""

import math

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import linear
from ciklo.core.layers.recurrent import cells
from ciklo.core.layers.recurrent import stepping
from ciklo.core.state import weight_init


class _Elementwise(stepping.ProjectingCell):
  """A cell whose `ProjectInputs` gives all that `_Update` takes."""

  def _Next(self, recurrent: NestedMap, state0: NestedMap, projected: tf.Tensor) -> NestedMap:
    return self._Update(recurrent, state0, projected)


def _Highway(c: tf.Tensor, skipped: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
  return share * tf.tanh(c) + (1 - share) * skipped


class SRUCell(_Elementwise, cells.GatedCell):
  """A simple recurrent unit (Lei et al., 2018).

  The columns of `wm` are the candidate, the highway, the input gate unless it is coupled, the
  forget gate, and the gate between `c` and the highway.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('couple_input_forget_gates', True, 'Whether the input gate is 1 - the forget gate.')
    p.Define('apply_layer_norm', False, 'Whether to normalise the gates and `c`.')
    p.Define('layer_norm_epsilon', 1e-8, 'Added to the variance.')
    p.Define('pointwise_peephole', False, 'Whether each gate also sees its node of `c`.')
    p.Define('hidden_scaling_factor', False, 'Whether the highway has a gain, from bias_init.')
    p.Define(
      'uniform_heuristic_init', False, 'Whether weights start with variance 1 / hidden size.'
    )
    carried.Refused(
      p,
      carried.NO_PRUNING,
      apply_pruning=False,
      apply_pruning_to_projection=False,
      gradient_pruning=False,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self._gates = ['f_t', 'r_t'] if p.couple_input_forget_gates else ['i_t', 'f_t', 'r_t']
    if p.uniform_heuristic_init:
      p.params_init = weight_init.WeightInit.Uniform(math.sqrt(3 / self.hidden_size))

  @property
  def num_gates(self) -> int:
    """The number of blocks of columns in `wm`."""
    return 2 + len(self._gates)

  def _CreateLayerVariables(self) -> None:
    p, size = self.params, self.hidden_size
    self._CreateWeight('wm', p.num_input_nodes, self.num_gates * size)
    self._CreateWeight('b', self.num_gates * size)
    if p.num_hidden_nodes:
      self._CreateWeight('w_proj', size, self.output_size)
    for name in [*self._gates, 'c_t'] if p.apply_layer_norm else []:
      self._CreateScale(f'{name}_ln_scale', size, 1.0)
    for name in self._gates if p.pointwise_peephole else []:
      vector = weight_init.WeightParams([size], p.params_init, p.dtype)
      self.CreateVariable(f'{name}_vector_cell', vector)

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    return linear.Affine(self._CastToFPropDtype(x), theta.wm), theta

  def LayerNorm(self, theta: NestedMap, gate_name: str, x: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """Returns [batch, hidden_size], normalised if `apply_layer_norm`, plus `bias`."""
    if self.params.apply_layer_norm:
      x = self._Standardized(x) * theta[f'{gate_name}_ln_scale']
    return x + bias

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> tf.Tensor:
    return self.ProjectInputs(theta, tf.concat(inputs.act, 1))[0]

  def _Update(self, theta: NestedMap, state0: NestedMap, sums: tf.Tensor) -> NestedMap:
    p, gates = self.params, {}
    # Weights that Lingvo trained count on this: the candidate's bias is left out if the gates are
    # coupled, and if they are not, all the other biases count twice.
    sums = sums if p.couple_input_forget_gates else sums + theta.b
    candidate, skipped, *rest = tf.split(sums, self.num_gates, -1)
    _, of_skipped, *biases = tf.split(theta.b, self.num_gates)
    for name, x, bias in zip(self._gates, rest, biases, strict=True):
      x = x + state0.c * theta[f'{name}_vector_cell'] if p.pointwise_peephole else x
      gates[name] = tf.sigmoid(self.LayerNorm(theta, name, x, bias))
    c = gates['f_t'] * state0.c + gates.get('i_t', 1 - gates['f_t']) * candidate
    c = self._Capped(self.LayerNorm(theta, 'c_t', c, 0))
    gain = math.sqrt(1 + math.exp(2 * p.bias_init.scale)) if p.hidden_scaling_factor else 1
    m = _Highway(c, gain * (skipped + of_skipped), gates['r_t'])
    return NestedMap(m=tf.matmul(m, theta.w_proj) if p.num_hidden_nodes else m, c=c)


class QRNNPoolingCell(_Elementwise):
  """The weightless part of a quasi-recurrent net (Bradbury et al., 2017), or of an `SRUCell`.

  Its input has four blocks of `num_output_nodes`, which have passed their nonlinearities.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cell_value_cap', 10.0, 'If set, `c` is clipped to this, after the output is made.')
    p.Define('zo_prob', 0.0, 'Chance that a node keeps its last value.')
    p.Define(
      'pooling_formula',
      'INVALID',
      "'quasi_ifo' for the blocks of an LSTM, or 'sru' for those of a coupled SRUCell.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('pooling_formula', ['quasi_ifo', 'sru'])

  def ProjectInputs(self, theta: NestedMap, x: tf.Tensor) -> tuple[tf.Tensor, NestedMap]:
    return self._CastToFPropDtype(x), theta

  def _Mix(self, theta: NestedMap, state0: NestedMap, inputs: NestedMap) -> list[tf.Tensor]:
    return self._CastToFPropDtype(inputs.act)

  def _Update(self, theta: NestedMap, state0: NestedMap, sums: tf.Tensor) -> NestedMap:
    candidate, second, keep, share = tf.split(tf.concat(tf.nest.flatten(sums), -1), 4, -1)
    is_sru = self.params.pooling_formula == 'sru'
    c = keep * state0.c + (1 - keep if is_sru else second) * candidate
    return NestedMap(m=_Highway(c, second, share) if is_sru else share * c, c=self._Capped(c))
