"""A quantisation domain decides what becomes of the values that a `QuantizableLayer` marks."""

import enum
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.model import base_layer
from ciklo.core.tensors import shapes


class QDistribution(str, enum.Enum):
  """What is known of the range of some values."""

  SYMMETRIC = 'symmetric'
  POSITIVE = 'positive'
  LOG_SOFTMAX = 'log_softmax'
  PADDING = 'padding'
  RANDOM_UNIFORM = 'random_uniform'
  RELU = 'relu'
  RELU6 = 'relu6'
  SIGMOID = 'sigmoid'
  SOFTMAX = 'softmax'
  TANH = 'tanh'

  @classmethod
  def IsPositive(cls, dist: 'QDistribution') -> bool:
    """Whether Lingvo would quantise such values without a sign."""
    return dist not in (cls.SYMMETRIC, cls.LOG_SOFTMAX)


def MatrixProduct(x: Any, y: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
  """Is `tf.matmul` of two matrices."""
  return tf.matmul(shapes.HasRank(x, 2), shapes.HasRank(y, 2), *args, **kwargs)


def _ForOp(kwargs: dict[str, Any], *operands: str) -> dict[str, Any]:
  marks = [f'{x}_{part}' for x in operands for part in ('name', 'dist')]
  return {key: value for key, value in kwargs.items() if key not in marks}


class Unrounded:
  """The methods of a domain, as they are where a layer has none. Each leaves its values alone."""

  # Whether `theta` gets each tracked weight through `RoundWeight`: once a step, outside any loop.
  ROUNDS_THETA = False

  def RoundWeight(self, w: tf.Tensor, feature_axis: Any) -> tf.Tensor:
    """Takes a weight whose output channels are on one axis or several."""
    return w

  def QuantizeWeight(self, w: Any) -> Any:
    """Takes a weight or a bias where it is used."""
    return w

  def QuantizeAct(self, act_name: str, act: Any, eval_only: bool = False) -> Any:
    """Takes a tracked activation. With `eval_only`, training may learn from it and no more."""
    return act

  def QRAct(self, act: Any, dist: QDistribution) -> Any:
    """Takes an activation whose range follows from `dist`."""
    return act

  def QuantizeNaturalRange(self, t: Any, min_value: float, max_value: float) -> Any:
    """Takes the result of a function with these bounds."""
    return t

  def QuantizeConstantRange(self, t: Any, min_value: float, max_value: float) -> Any:
    """Takes values, such as paddings, whose bounds no schedule may change."""
    return t

  def QMatmul(self, lhs: Any, rhs: Any, *, ensure2d: bool = False, **kwargs: Any) -> tf.Tensor:
    """Is `tf.matmul`. Like the next three, it also takes each operand's `_name` and `_dist`."""
    return (MatrixProduct if ensure2d else tf.matmul)(
      lhs, rhs, **_ForOp(kwargs, 'lhs', 'rhs', 'out')
    )

  def QEinsum(self, equation: str, lhs: Any, rhs: Any, **kwargs: Any) -> tf.Tensor:
    """Is `tf.einsum`."""
    return tf.einsum(equation, lhs, rhs, **_ForOp(kwargs, 'lhs', 'rhs'))

  def QConv1D(self, inputs: Any, filters: Any, strides: Any, padding: Any, **kwargs: Any) -> Any:
    """Is `tf.nn.conv1d`."""
    return tf.nn.conv1d(inputs, filters, strides, padding, **_ForOp(kwargs, 'inputs', 'filters'))

  def QConv2D(self, inputs: Any, filters: Any, strides: Any, padding: Any, **kwargs: Any) -> Any:
    """Is `tf.nn.conv2d`, or with `is_depthwise` `tf.nn.depthwise_conv2d`."""
    op = tf.nn.depthwise_conv2d if kwargs.pop('is_depthwise', False) else tf.nn.conv2d
    return op(inputs, filters, strides, padding, **_ForOp(kwargs, 'inputs', 'filters'))

  def ToAqtWeight(
    self, w_name: str, w: Any, feature_axis: Any, expected_scale_shape: Any = None
  ) -> Any:
    """Takes a tracked weight that is looked up. It may be scaled, if `FromAqtWeight` undoes it."""
    return w

  def FromAqtWeight(self, w_name: str, out: Any, merge_feature_axes: bool = False) -> Any:
    """Takes the rows that were looked up."""
    return out

  def ToAqtInputs(
    self,
    w_name: str,
    act: Any,
    weight: Any,
    w_feature_axis: Any,
    act_distribution: QDistribution = QDistribution.SYMMETRIC,
    w_expected_scale_shape: Any = None,
  ) -> tuple[Any, Any]:
    """Takes both factors of a product with a tracked weight."""
    return act, weight

  ToAqtConv = ToAqtInputs

  def FromAqtMatmul(self, w_name: str, output: Any) -> Any:
    """Takes that product, ahead of its bias."""
    return output

  def FromAqtConv(self, w_name: str, output: Any, *, is_depthwise: bool = False) -> Any:
    """The same for a convolution."""
    return output

  def ToAqtActActInputs(
    self,
    act_lhs: Any,
    act_rhs: Any,
    act_lhs_distribution: QDistribution = QDistribution.SYMMETRIC,
    act_rhs_distribution: QDistribution = QDistribution.SYMMETRIC,
  ) -> tuple[Any, Any]:
    """Takes both factors of a product of activations."""
    return act_lhs, act_rhs

  def FromAqtActActMatmul(self, output: Any) -> Any:
    """Takes that product."""
    return output


class QDomain(Unrounded, base_layer.BaseLayer):
  """The base of the domains. It keeps the names that are tracked, and changes no value."""

  def __init__(self, params: Any) -> None:
    super().__init__(params)
    self.all_names, self.act_names, self.weight_names = set[str](), set[str](), set[str]()

  @property
  def bits(self) -> int | None:
    """The bits of a rounded value."""
    return None

  def TrackQActs(self, *act_names: str, shape: Any = None, feature_axes: Any = None) -> None:
    """Declares names for `QuantizeAct`. A subclass may make variables for them here."""
    for name in act_names:
      self._Track(name, self.act_names)

  def TrackQWeight(
    self,
    weight_name: str,
    shape: Any,
    feature_axis: Any,
    tensor_split_dims_mapping: Any = None,
    device_mesh: Any = None,
    legacy_aqt_weight_name: str | None = None,
  ) -> None:
    """The same for a weight."""
    self._Track(weight_name, self.weight_names)

  def _Track(self, name: str, kind: set[str]) -> None:
    if name in self.all_names:
      raise errors.UserError(f"'{name}' is already tracked by {self.path}.")
    self.all_names.add(name)
    kind.add(name)
