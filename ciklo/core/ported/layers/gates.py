"""Layers that mix or scale their inputs by learned amounts."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import dropout
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.layers import quantizable
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.state import step_context
from ciklo.core.state import weight_init
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import shapes


def _Gate(name: str, input_dim: int, output_dim: int, **fields: Any) -> hyperparams.Params:
  p = linear.FCLayer.Params().Set(name=name, activation='SIGMOID', **fields)
  return p.Set(input_dim=input_dim, output_dim=output_dim)


class HighwaySkipLayer(base_layer.BaseLayer):
  """Adds an input and a function of it, each times a gate (Srivastava et al., 2015)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Number of channels.')
    p.Define('batch_norm', False, 'Whether the gates have a batch norm.')
    p.Define('carry_bias_init', 1.0, "Initial bias of the input's gate; the other's is minus it.")
    p.Define('couple_carry_transform_gates', False, 'Whether the other gate is 1 minus that one.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    biases = {'carry_gate': p.carry_bias_init}
    if not p.couple_carry_transform_gates:
      biases['transform_gate'] = -p.carry_bias_init
    for name, bias in biases.items():
      gate = _Gate(f'{p.name}_{name}', dim, dim, batch_norm=p.batch_norm, bias_init=bias)
      self.CreateChild(name, gate)

  def FProp(
    self, theta: NestedMap, x: tf.Tensor, transformed_x: tf.Tensor, paddings: Any = None
  ) -> tf.Tensor:
    """Maps two of [..., input_dim] to one. `paddings` is [..., 1]."""
    carry = self.carry_gate.FProp(theta.carry_gate, x, paddings)
    if self.params.couple_carry_transform_gates:
      return carry * x + (1 - carry) * transformed_x
    return carry * x + self.transform_gate.FProp(theta.transform_gate, x, paddings) * transformed_x


class GatingLayer(base_layer.BaseLayer):
  """Goes from one input to another by a gate that sees both."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Number of channels.')
    p.Define('has_bias', False, 'Whether the gate has a bias.')
    p.Define('carry_bias_init', 0.0, 'Its initial value. Above 0 it favours the first input.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    gate = _Gate('carry', 2 * dim, dim, has_bias=p.has_bias, bias_init=p.carry_bias_init)
    self.CreateChild('carry_gate', gate)

  def FProp(self, theta: NestedMap, x: tf.Tensor, y: tf.Tensor, paddings: Any = None) -> tf.Tensor:
    """Maps two of [..., input_dim] to one. `paddings` is [..., 1]."""
    y = shapes.HasShape(y, shapes.GetShape(x))
    share = self.carry_gate.FProp(theta.carry_gate, tf.concat([x, y], -1), paddings)
    return share * x + (1 - share) * y


class WeightedSumLayer(base_layer.BaseLayer):
  """Adds tensors of one shape with a learned weight for each. The weights start equal."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_sources', 0, 'Number of inputs.')
    p.Define('weighted_merger_dropout_prob', 0.1, 'Chance of dropout on the raw weights.')
    p.Define('weighted_merger_softmax', True, 'Whether they then go through a softmax.')
    p.Define('global_weight_scale', 1.0, 'Factor on the variable.')
    p.Define('minimal_prob', 0.0, 'The least weight after the softmax.')
    p.Define('add_weight_summaries', False, 'Whether to report each weight.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('minimal_prob', 0, 1 / self.check.Integer('num_sources'), '[)')
    drop = dropout.WithChance(self.check, 'weighted_merger_dropout_prob')
    self.CreateChild('weighted_merger_dropout', drop)

  def _CreateLayerVariables(self) -> None:
    p, zero = self.params, weight_init.WeightInit.Constant(0.0)
    self.CreateVariable('sum_weight', weight_init.WeightParams([p.num_sources], zero, p.dtype))

  def FProp(self, theta: NestedMap, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns the sum; or a lone input as it is."""
    p = self.params
    if len(inputs) == 1:
      return inputs[0]
    if len(inputs) != p.num_sources:
      self.check.Fail('num_sources', f'the number of inputs, {len(inputs)}')
    raw = p.global_weight_scale * theta.sum_weight + 1 / p.num_sources
    weights = self.weighted_merger_dropout.FProp(theta.weighted_merger_dropout, raw)
    if p.weighted_merger_softmax:
      weights = p.minimal_prob + (1 - p.num_sources * p.minimal_prob) * tf.nn.softmax(weights)
    for i in range(p.num_sources) if p.add_weight_summaries else ():
      summary_utils.scalar(f'{p.name}weight_{i}', weights[i])
    return tf.tensordot(weights, tf.stack(inputs), 1)


class GatedAverageLayer(base_layer.BaseLayer):
  """Averages tensors of one shape, with weights that each position derives from them all."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_nodes', 0, 'Channels of an input.')
    p.Define('num_inputs', 0, 'Number of inputs.')
    return p

  def _CreateLayerVariables(self) -> None:
    p, count = self.params, self.check.Integer('num_inputs')
    shape = [count * self.check.Integer('num_nodes'), count]
    self.CreateVariable('gm', weight_init.WeightParams(shape, p.params_init, p.dtype))

  def FProp(self, theta: NestedMap, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
    """Maps a list of [..., num_nodes] to one."""
    p = self.params
    stacked = shapes.HasShape(tf.stack(inputs, -2), [..., p.num_inputs, p.num_nodes])
    shares = tf.nn.softmax(linear.Affine(tf.concat(inputs, -1), theta.gm))
    return tf.reduce_sum(shares[..., None] * stacked, -2)


class LHUCLayer(base_layer.BaseLayer):
  """Multiplies each channel by a learned gain between 0 and 2 (Swietojanski and Renals, 2014)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Number of channels.')
    return p

  def _CreateLayerVariables(self) -> None:
    shape, zero = [self.check.Integer('input_dim')], weight_init.WeightInit.Constant(0.0)
    self.CreateVariable('w', weight_init.WeightParams(shape, zero, self.params.dtype))

  def FProp(self, theta: NestedMap, inp: tf.Tensor) -> tf.Tensor:
    """Maps [..., input_dim] to the same."""
    return inp * (2 * tf.sigmoid(theta.w))


class GluLayer(base_layer.BaseLayer):
  """A norm, the product of two projections, dropout and a residual (Dauphin et al., 2017)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('output_dim', 0, 'Channels out; 0 is as many as come in.')
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of the norm, or None.')
    p.Define('dense_tpl', linear.FCLayer.Params(), 'Template of both projections.')
    p.Define('activation', 'NONE', 'Activation of the values.')
    p.Define('gate_activation', 'SIGMOID', 'Activation of the gates.')
    p.Define('dropout_tpl', dropout.DropoutLayer.Params(), 'The dropout.')
    p.Define('apply_residual', True, 'Whether the input is added.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    if p.apply_residual and p.output_dim not in (0, None, dim):
      self.check.Fail('output_dim', f'0 or {dim} with apply_residual')
    dense = p.dense_tpl.Copy().Set(input_dim=dim, output_dim=p.output_dim or dim)
    for name, activation in {'value_layer': p.activation, 'gate_layer': p.gate_activation}.items():
      self.CreateChild(name, dense.Set(name=name, activation=activation))
    if p.ln_tpl:
      self.CreateChild('layer_norm', p.ln_tpl.Copy().Set(name='layer_norm', input_dim=dim))
    self.CreateChild('dropout', p.dropout_tpl)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any) -> tf.Tensor:
    """Maps [..., input_dim] to [..., output_dim]. `paddings` is [...], [..., 1] or None."""
    p = self.params
    x = self.layer_norm.FProp(theta.layer_norm, inputs) if p.ln_tpl else inputs
    if paddings is not None and len(paddings.shape) < len(x.shape):
      paddings = paddings[..., None]
    out = self.value_layer.FProp(theta.value_layer, x, paddings)
    out *= self.gate_layer.FProp(theta.gate_layer, x, paddings)
    out = self.dropout.FProp(theta.dropout, out)
    return inputs + out if p.apply_residual else out


class CCTGatingNetwork(quantizable.QuantizableLayer):
  """Gates that are noisy sigmoids in training, and else 0 or 1 (Bapna et al., 2020)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('hidden_layer_dim', 0, 'Channels between the two projections.')
    p.Define('num_outputs', 0, 'Number of gates.')
    p.Define('noise_std', 1.0, 'Final standard deviation of the noise on the logits.')
    p.Define('noise_warmup_steps', 1.0, 'Steps over which it grows to that from 0.')
    carried.Quantisation(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('noise_std')
    self.check.Number('noise_warmup_steps')
    dim, *dims = map(self.check.Integer, ['input_dim', 'hidden_layer_dim', 'num_outputs'])
    net = linear.FeedForwardNet.Params().Set(name='gating_layer', activation=['RELU', 'NONE'])
    self.CreateChild('gatingfflayer', net.Set(input_dim=dim, hidden_layer_dims=dims))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any = None) -> tf.Tensor:
    """Maps [..., input_dim] to [..., num_outputs]. `paddings` is [..., 1]."""
    p = self.params
    logits = self.gatingfflayer.FProp(theta.gatingfflayer, inputs, paddings)
    if self.do_eval:
      return tf.cast(logits >= 0, logits.dtype)
    noise = p.noise_std * randomness.Normal(shapes.GetShape(logits), self.NextSeed())
    if p.noise_warmup_steps:
      step = tf.cast(step_context.GetGlobalStep(), tf.float32)
      noise *= tf.minimum(step / p.noise_warmup_steps, 1)
    return tf.sigmoid(logits + tf.cast(noise, logits.dtype))


class CondScaleShiftFFNLayer(base_layer.BaseLayer):
  """Derives from a condition the scale and the shift of another layer's channels."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels of the condition.')
    p.Define('output_dim', 0, 'Channels of the scale, and of the shift.')
    p.Define('ffn', linear.FeedForwardNet.Params(), 'Template of the hidden layers.')
    p.Define('scale_fn', 'NONE', "Activation of the scale, or 'EXP'.")
    p.Define('shift_fn', 'NONE', "Activation of the shift, or 'EXP'.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    names = [self.check.Choice(x, [*activations.NAMES, 'EXP']) for x in ('scale_fn', 'shift_fn')]
    self._functions = [tf.exp if x == 'EXP' else activations.GetFn(x) for x in names]
    self.CreateChild('ffn', p.ffn.Copy().Set(name=f'{p.name}_ffn', input_dim=p.input_dim))
    last = linear.FCLayer.Params().Set(name=f'{p.name}_fcout', activation='NONE')
    last.Set(input_dim=self.ffn.output_dim, output_dim=2 * self.check.Integer('output_dim'))
    self.CreateChild('fcout', last)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any = None) -> tuple[Any, ...]:
    """Maps [..., input_dim] to two of [..., output_dim]. `paddings` is [..., 1]."""
    both = self.fcout.FProp(theta.fcout, self.ffn.FProp(theta.ffn, inputs, paddings), paddings)
    return tuple(fn(x) for fn, x in zip(self._functions, tf.split(both, 2, -1), strict=True))
