"""The grid of integer kernels such as LiteRT's, and `train.quantize`, which gives it to a model."""

import functools
import logging
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.layers import fake_quant
from ciklo.core.layers import pruned
from ciklo.core.layers import qdomain
from ciklo.core.layers import quantizable
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import variables

log = logging.getLogger('ciklo')

_ACTIVATIONS = ('none', 'inputs', 'all')
_WHICH = (
  "Which activations are rounded: 'none', the 'inputs' of products with weights, or 'all' that the "
  'layers mark, which adds their outputs.'
)


def RoundChannels(w: tf.Tensor, axes: Any, bits: int, least: float) -> tf.Tensor:
  """Rounds `w` to 2^bits - 1 levels about 0, with a scale for each place on `axes`.

  A scale fits the largest magnitude there, or `least`.
  """
  rank = w.shape.rank
  own = sorted(axis % rank for axis in tf.nest.flatten(axes))
  order = [*(axis for axis in range(rank) if axis not in own), *own]
  in_order = order == sorted(order)
  x = turned = tf.cast(w if in_order else tf.transpose(w, order), tf.float32)
  if len(own) != 1:  # The op has its channels on the last axis alone.
    x = tf.reshape(x, [-1, math.prod(w.shape[axis] for axis in own)])
  most = tf.maximum(tf.reduce_max(tf.abs(x), list(range(x.shape.rank - 1))), least)
  x = tf.quantization.fake_quant_with_min_max_vars_per_channel(x, -most, most, bits, True)
  x = x if len(own) == 1 else tf.reshape(x, turned.shape)
  return tf.cast(x if in_order else tf.transpose(x, list(map(order.index, range(rank)))), w.dtype)


class IntegerQDomain(fake_quant.PassiveAsymQDomain):
  """Weights are symmetric with a scale for each output channel, and biases stay as they are.

  Training rounds an activation in its moving range, as evaluation does, so no example depends on
  the others in its batch. At step n the decay is at most n / (n + 10), which forgets the start.
  """

  ROUNDS_THETA = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(default_min=-8.0, default_max=8.0)
    p.Define('activations', 'inputs', _WHICH)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('activations', _ACTIVATIONS)

  def TrackQActs(self, *act_names: str, shape: Any = None, feature_axes: Any = None) -> None:
    if self.params.activations == 'all':
      super().TrackQActs(*act_names, shape=shape, feature_axes=feature_axes)

  def TrackQWeight(self, weight_name: str, *args: Any, **kwargs: Any) -> None:
    super().TrackQWeight(weight_name, *args, **kwargs)
    if self.params.activations != 'none':
      super().TrackQActs(f'{weight_name}_inputs')

  def RoundWeight(self, w: tf.Tensor, feature_axis: Any) -> tf.Tensor:
    w, least = tf.convert_to_tensor(w), self.params.quantize_weight_epsilon
    rounded = RoundChannels(w, feature_axis, self.bits, max(least, fake_quant.NARROWEST))
    if self.do_eval:
      return rounded
    # The op's own gradient would leave out a largest weight that a rounding error puts off range.
    return self._OnceStarted(w + tf.stop_gradient(rounded - w), w)

  def QuantizeWeight(self, w: Any) -> tf.Tensor:
    w = tf.convert_to_tensor(w)
    is_bias = w.shape.rank == 0 or w.shape[:-1].num_elements() == 1
    return w if is_bias else self.RoundWeight(w, -1)

  def QuantizeAct(self, act_name: str, act: Any, eval_only: bool = False) -> tf.Tensor:
    return super().QuantizeAct(act_name, act, eval_only) if act_name in self.act_names else act

  def QRAct(self, act: Any, dist: qdomain.QDistribution) -> Any:
    return super().QRAct(act, dist) if self.params.activations == 'all' else act

  def ToAqtWeight(
    self, w_name: str, w: Any, feature_axis: Any, expected_scale_shape: Any = None
  ) -> Any:
    in_theta = self.parent is not None and w_name in self.parent.OwnVariables()
    return w if in_theta else self.RoundWeight(w, feature_axis)

  def ToAqtInputs(
    self,
    w_name: str,
    act: Any,
    weight: Any,
    w_feature_axis: Any,
    act_distribution: qdomain.QDistribution = qdomain.QDistribution.SYMMETRIC,
    w_expected_scale_shape: Any = None,
  ) -> tuple[Any, Any]:
    act = self.QuantizeAct(f'{w_name}_inputs', act)
    return act, self.ToAqtWeight(w_name, weight, w_feature_axis)

  ToAqtConv = ToAqtInputs

  def _Learn(self, name: str, act: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    seen = fake_quant.Extremes(tf.stop_gradient(act), of_all_replicas=False)
    self._Observe(name, *seen)
    low, high = self._Range(name)
    # Clipping would hide an infinity, and the step would count as a good one.
    return tf.where(tf.math.is_nan(seen[0]), seen[0], low), high

  def _Decay(self) -> tf.Tensor:
    n = tf.cast(step_context.GetGlobalStep(), tf.float32)
    return tf.minimum(float(self.params.ema_decay), n / (n + 10))


def DefineSettings(train: hyperparams.Params) -> None:
  """Declares `train.quantize`."""
  p = carried.Group(train, 'quantize', 'Quantisation-aware training of the whole model.')
  carried.Rare(p, 'bits', 0, 'If above 0, each layer that can gets an IntegerQDomain of so many.')
  carried.Rare(p, 'activations', 'inputs', _WHICH)
  carried.Rare(p, 'start_step', 0, 'The first training step that rounds. Evaluation always does.')
  carried.Rare(p, 'exclude', None, 'Leaves out a layer if a name of its weights has this pattern.')


def Attach(model: base_layer.BaseLayer, settings: hyperparams.Params, path: str) -> None:
  """Gives the layers of a finished model the domain of `DefineSettings`, unless they are frozen."""
  check = validation.Validator(settings, path)
  if not (bits := check.Integer('bits', minimum=0)):
    if not all(map(settings.IsIdle, settings.GetKeys())):
      check.Fail('bits', 'above 0 for the other fields to have an effect')
    return
  if not 2 <= bits <= 16:
    check.Fail('bits', '0, or from 2 to 16')
  p = IntegerQDomain.Params().Set(bits=bits, activations=check.Choice('activations', _ACTIVATIONS))
  p.delay_start_steps = check.Integer('start_step', minimum=0)
  weights = [w for w in model.trainable_variables if not variables.IsFrozen(w)]
  left_out = {w.ref() for w in model.variables if variables.IsFrozen(w)}
  if settings.exclude is not None:
    left_out |= {w.ref() for w in pruned.Matching(check, 'exclude', settings.exclude, weights)}
  layers = [x for x in model.Walk() if isinstance(x, quantizable.QuantizableLayer)]
  for layer in layers:
    own = {w.ref() for w in layer.OwnVariables().values()}
    if layer.TakesDefaultQDomain() and not (own & left_out or layer.evaluates_only):
      layer.SetDefaultQDomain(p)
  done = {w.ref() for layer in layers for w in layer.QuantizedWeights()}
  if not done:
    check.Fail('bits', f'0, as no weight of {model.path} is left that its layer can quantise')
  rest = (w for _, _, w in pruned.Matrices(model) if w.ref() not in done)
  _Report(path, len(done), tuple(dict.fromkeys(variables.SpecOf(w).name for w in rest)))


@functools.cache  # Each program builds the model.
def _Report(path: str, count: int, rest: tuple[str, ...]) -> None:
  names = ', '.join(rest[:4]) + ', ...' * (len(rest) > 4)
  others = f' {len(rest):,} stay in floating point: {names}.' if rest else ''
  log.info(f'{path}: {count:,} matrices and filters are quantised.{others}')
