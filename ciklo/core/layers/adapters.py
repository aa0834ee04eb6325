"""Low-rank adapters (Hu et al., 2021) on the weights of a model that is otherwise frozen."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.layers import dropout
from ciklo.core.model import base_layer
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.tensors import fused
from ciklo.core.tensors import shapes


def Settings() -> hyperparams.Params:
  """Returns the fields of `train.lora`."""
  p = hyperparams.Params()
  p.Define('rank', 0, 'If above 0, only adapters of this rank are trained.')
  p.Define('alpha', None, "An adapter's output is multiplied by this over the rank. None: by 1.")
  p.Define('dropout_prob', 0.0, "Chance of dropout on an adapter's input.")
  p.Define(
    'pattern',
    None,
    'The matrices whose names contain this get an adapter. None: every dense or attention '
    'projection.',
  )
  p.Define('also_train', None, 'If set, weights whose names contain this pattern are not frozen.')
  return p


class LowRank(base_layer.BaseLayer):
  """The change `scale * a @ b` to a matrix. It starts at zero."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('output_dim', 0, 'Channels out.')
    p.Define('rank', 8, 'Channels between the two factors.')
    p.Define('scale', 1.0, 'Factor on the product.')
    p.Define('dropout_prob', 0.0, 'Chance of dropout on the input.')
    p.Define('transposed', False, 'Whether the matrix has a row for each channel out.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('dropout', dropout.WithChance(self.check, 'dropout_prob'))

  def _CreateLayerVariables(self) -> None:
    p, init = self.params, weight_init.WeightInit
    m, rank, n = map(self.check.Integer, ['input_dim', 'rank', 'output_dim'])
    self.CreateVariable('a', weight_init.WeightParams([m, rank], init.Uniform(m**-0.5), p.dtype))
    self.CreateVariable('b', weight_init.WeightParams([rank, n], init.Constant(0.0), p.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., input_dim] to what is added to the matrix's product, [..., output_dim]."""
    p = self.params
    x = self.dropout.FProp(theta.dropout, self._CastToFPropDtype(inputs))
    narrow = fused.Product(tf.reshape(x, [-1, p.input_dim]), theta.a) * p.scale
    return tf.reshape(fused.Product(narrow, theta.b), [*shapes.GetShape(x)[:-1], p.output_dim])

  def Merged(self, theta: NestedMap, weight: tf.Tensor) -> tf.Tensor:
    """Returns the changed weight."""
    delta = tf.matmul(theta.a * self.params.scale, theta.b)
    delta = tf.linalg.matrix_transpose(delta) if self.params.transposed else delta
    return weight + tf.cast(tf.reshape(delta, weight.shape), weight.dtype)


class Projection(base_layer.BaseLayer):
  """A layer that maps its input by one weight, `w`, and so can add an adapter's output to that."""

  def MatrixSizes(self) -> tuple[int, int, bool]:
    """Returns the channels in and out, and whether `w` has those out on its first axis."""
    raise NotImplementedError

  def RunsAdapter(self) -> bool:
    """Whether `FProp` calls `_Adapted`. If not, an adapter is merged into `theta.w`."""
    raise NotImplementedError

  def _HasOwnFProp(self, base: type) -> bool:
    return base_layer.Overrides(type(self), base, 'FProp')

  def _Adapted(self, theta: NestedMap, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Takes the map's input [..., channels] and its output."""
    if 'w_lora' not in theta or not self.RunsAdapter():
      return y
    return y + self.w_lora.FProp(theta.w_lora, x)


class Adapter(NamedTuple):
  """A weight and its adapter. The variables of a stack have a first axis of layers.

  Attributes:
    weight: the adapted variable.
    a: [channels in, rank].
    b: [rank, channels out].
    scale: the factor on their product.
    transposed: whether the weight has the channels out on its first axis.
  """

  weight: tf.Variable
  a: tf.Variable
  b: tf.Variable
  scale: float
  transposed: bool

  def Delta(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns what the values of the factors, or one layer's, add to the weight."""
    delta, spec = (np.asarray(a) * self.scale) @ np.asarray(b), variables.SpecOf(self.weight)
    shape = *delta.shape[:-2], *spec.shape[spec.stacked :]
    return (delta.swapaxes(-1, -2) if self.transposed else delta).reshape(shape)


def Of(model: base_layer.BaseLayer) -> list[Adapter]:
  """Returns a model's adapters."""
  found = {}
  for layer in model.Walk():
    for name, one in layer.Adapters().items():
      p, weight = one.params, layer.OwnVariables()[name]
      found[weight.ref()] = Adapter(weight, one.vars.a, one.vars.b, p.scale, p.transposed)
  return list(found.values())


def Attach(model: base_layer.BaseLayer, settings: hyperparams.Params, path: str) -> None:
  """Gives a finished model the adapters of `Settings`, and freezes its own weights."""
  check = validation.Validator(settings, path)
  if not (rank := check.Integer('rank', minimum=0)):
    if any(settings.Get(name) != default for name, default in Settings().IterParams()):
      check.Fail('rank', 'above 0 for the other fields to have an effect')
    return
  alpha = check.Number('alpha', ends='(]', optional=True)
  chance = check.Number('dropout_prob', 0, 1, '[)')
  template = LowRank.Params().Set(rank=rank, scale=(alpha or rank) / rank, dropout_prob=chance)
  weights = model.trainable_variables
  owners = [(x, name, w) for x in model.Walk() for name, w in x.OwnVariables().items()]
  biases = {w.ref() for x, name, w in owners if isinstance(x, Projection) and name != 'w'}
  matrices = [w for w in weights if len(_Shape(w)) > 1 and w.ref() not in biases]
  free = _Matching(check, 'also_train', settings.also_train, weights)
  chosen = _Matching(check, 'pattern', settings.pattern, matrices)
  if settings.pattern is None:
    chosen = {w.ref() for x, name, w in owners if isinstance(x, Projection) and name == 'w'}
  if not (chosen := chosen - free):
    check.Fail('pattern', f'a pattern for matrices that are frozen, such as {_Names(matrices)[:3]}')
  for layer, name, weight in (owner for owner in owners if owner[2].ref() in chosen):
    *rows, columns = _Shape(weight)
    sizes, runs = (math.prod(rows), columns, False), False
    if isinstance(layer, Projection) and name == 'w':
      sizes, runs = layer.MatrixSizes(), layer.RunsAdapter()
    if chance and not runs:
      raise errors.UserError(
        f'{path}.dropout_prob has to be 0, or {path}.pattern has to leave out '
        f'{_Names([weight])[0]}: its adapter is added to the weight, and never sees an input.'
      )
    p = template.Copy().Set(input_dim=sizes[0], output_dim=sizes[1], transposed=sizes[2])
    layer.CreateAdapter(name, p, merged=not runs)
  for weight in weights:
    if weight.ref() not in free:
      variables.Freeze(weight)


def _Shape(weight: tf.Variable) -> tuple[int, ...]:
  spec = variables.SpecOf(weight)
  return spec.shape[spec.stacked :]


def _Names(weights: Any) -> list[str]:
  return [variables.SpecOf(weight).name for weight in weights]


def _Matching(check: validation.Validator, field: str, pattern: Any, weights: Any) -> set[Any]:
  if pattern is None:
    return set()
  try:
    search = re.compile(pattern).search
  except (re.error, TypeError):
    check.Fail(field, 'a regular expression')
  if not (found := {w.ref() for w in weights if search(variables.SpecOf(w).name)}):
    check.Fail(field, f'a pattern that matches a weight, such as {_Names(weights)[:3]}')
  return found
