"""Layers that pass their input on, or apply one function to it."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.model import base_layer

# Users' models bound the logarithm of a learned scale by it.
LOG_SCALE_CLAMP_BOUND = 20.0


class IdentityLayer(base_layer.BaseLayer):
  """Returns its first input, which may be a nest."""

  def FProp(self, theta: NestedMap, inputs: Any, *args: Any) -> Any:
    return tf.nest.map_structure(tf.identity, inputs)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: Any, *args: Any) -> NestedMap:
    """Returns the cost and the shapes out."""
    return NestedMap(flops=0, out_shapes=(inputs,))


class ActivationLayer(base_layer.BaseLayer):
  """Applies an activation."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('activation', 'RELU', 'A name from `activations.NAMES`.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('activation', activations.NAMES)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any = None) -> Any:
    """Returns the output, and with it the paddings if there are any."""
    out = activations.GetFn(self.params.activation)(inputs)
    return out if paddings is None else (out, paddings)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: Any) -> NestedMap:
    """Returns the cost and the shapes out."""
    gated = p.activation in activations.GATES
    out = inputs[:-1] + [inputs[-1] // 2] if gated else inputs
    return NestedMap(
      flops=inputs.num_elements() * activations.GetFlops(p.activation), out_shapes=(out,)
    )


class FetchLayer(base_layer.BaseLayer):
  """Returns its inputs, and keeps the latest ones and their gradients for others to read."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._activations: list[Any] = []
    self._gradients: list[Any] = []

  @property
  def activation(self) -> Any:
    """What passed; a list if it was several things."""
    return self._OneOrAll(self._activations)

  @property
  def gradient(self) -> Any:
    """The same of the gradients, each None until it has been taken."""
    return self._OneOrAll(self._gradients)

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    self._gradients = [None] * len(args)
    self._activations = [self._Watched(i, x) for i, x in enumerate(args)]
    return tuple(self._activations) if len(args) > 1 else self._activations[0]

  @classmethod
  def FPropMeta(cls, params: hyperparams.Params, *args: Any) -> NestedMap:
    """Returns the cost and the shapes out."""
    return NestedMap(flops=0, out_shapes=args)

  def _OneOrAll(self, values: list[Any]) -> Any:
    if not values:
      raise errors.Refused(f'{self.path} has nothing to fetch ahead of its FProp.')
    return values if len(values) > 1 else values[0]

  def _Watched(self, index: int, nest: Any) -> Any:
    kept = self._gradients

    def Gradient(*grads: Any) -> Any:
      kept[index] = tf.nest.pack_sequence_as(nest, grads)
      return grads

    def Forward(*leaves: tf.Tensor) -> Any:
      return list(map(tf.identity, leaves)), Gradient

    if self.params.is_inference:  # An export cannot hold a custom gradient.
      return nest
    leaves = map(tf.convert_to_tensor, tf.nest.flatten(nest))
    return tf.nest.pack_sequence_as(nest, tf.nest.flatten(tf.custom_gradient(Forward)(*leaves)))
