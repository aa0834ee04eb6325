"""Small layers from which a builder makes a Transformer."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.model import base_layer
from ciklo.core.state import sharding
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding


class _Sum(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('apply_residual', True, 'If False, the output is the scaled branch alone.')
    return p

  def FProp(self, theta: NestedMap, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Returns `x` plus the scaled branch `y`."""
    y = self._Scaled(theta, y)
    return x + y if self.params.apply_residual else y

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, x: Any, y: Any) -> NestedMap:
    """Returns the `flops` and `out_shapes` for inputs of these shapes."""
    return NestedMap(flops=2 * x.num_elements(), out_shapes=(x,))


class ResidualAddLayer(_Sum):
  """A residual sum with a fixed factor."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('residual_weight', 1.0, 'Factor on the branch.')
    return p

  def _Scaled(self, theta: NestedMap, y: tf.Tensor) -> tf.Tensor:
    return y * self.params.residual_weight


class ReZeroAddLayer(_Sum):
  """A residual sum with a learned factor (Bachlechner et al., 2020)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('trainable_scaling_init', 1.0, 'Initial factor on the branch.')
    return p

  def _CreateLayerVariables(self) -> None:
    start = weight_init.WeightInit.Constant(self.params.trainable_scaling_init)
    self.CreateVariable('scale', weight_init.WeightParams([1], start, self.params.dtype))

  def _Scaled(self, theta: NestedMap, y: tf.Tensor) -> tf.Tensor:
    return y * tf.cast(theta.scale, y.dtype)


class PaddingLayer(base_layer.BaseLayer):
  """Zeroes the padded positions."""

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
    """`paddings` has the leading axes of `inputs`."""
    more = [None] * (len(inputs.shape) - len(paddings.shape))
    return padding.ApplyPadding(paddings[(..., *more)], inputs)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: Any, paddings: Any) -> NestedMap:
    """Returns the `flops` and `out_shapes` for inputs of these shapes."""
    return NestedMap(flops=2 * inputs.num_elements(), out_shapes=(inputs,))


class StrideLayer(base_layer.BaseLayer):
  """Keeps evenly spaced positions."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('stride', 0, 'The step between them. With 0 only the first is kept.')
    p.Define('first_n', None, 'If set, they lie among so many first ones.')
    p.Define('axis', 1, 'The axis of the positions: 1, 2 or 3.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._kept = _Kept(self.check)

  def FProp(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    """Returns `x` with fewer positions."""
    return x[(*[slice(None)] * self.params.axis, self._kept)]

  @classmethod
  def FPropMeta(cls, p: Any, x: Any) -> NestedMap:
    """Returns the `flops` and `out_shapes` for inputs of this shape."""
    kept, sizes = _Kept(validation.Validator(p, p.name)), list(x[:])
    sizes[p.axis] = ((kept.stop or sizes[p.axis]) - 1) // kept.step + 1
    return NestedMap(flops=1, out_shapes=(type(x)(sizes),))


def _Kept(check: validation.Validator) -> slice:
  check.Choice('axis', [1, 2, 3])
  if stride := check.Integer('stride', minimum=0):
    return slice(None, check.Integer('first_n', optional=True), stride)
  check.Choice('first_n', [None, 1])
  return slice(None, 1, 1)


class MeshSplitLayer(base_layer.BaseLayer):
  """Cuts its input over the `device_mesh`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tensor_split_dims_mapping', None, "For each axis, the mesh's dimension or -1.")
    return p

  def FProp(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    """Returns the values of `x`."""
    return sharding.MeshSplit(x, self.params.device_mesh, self.params.tensor_split_dims_mapping)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, x: Any) -> NestedMap:
    """Returns the `flops` and `out_shapes` for inputs of this shape."""
    return NestedMap(flops=0, out_shapes=(x,))
