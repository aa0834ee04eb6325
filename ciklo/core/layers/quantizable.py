"""The calls by which a layer marks what could be quantised. Each leaves its values as they are."""

from collections.abc import Callable, Collection
import enum
import functools
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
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


def _MatrixProduct(x: Any, y: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
  return tf.matmul(shapes.HasRank(x, 2), shapes.HasRank(y, 2), *args, **kwargs)


# The first kind has no range of its own, so its output has to be a tracked activation.
_UNBOUNDED: dict[str, Callable[..., tf.Tensor]] = {
  'qadd': tf.add,
  'qsubtract': tf.subtract,
  'qmultiply': tf.multiply,
  'qlog': tf.math.log,
  'qmatmul': _MatrixProduct,
  'qbatchmatmul': tf.matmul,
  'qconv1d': tf.nn.conv1d,
}
_BOUNDED: dict[str, Callable[..., tf.Tensor]] = {
  'qtanh': tf.tanh,
  'qsigmoid': tf.sigmoid,
  'qsoftmax': tf.nn.softmax,
  'qlogsigmoid': tf.math.log_sigmoid,
  'qlogsoftmax': tf.nn.log_softmax,
  'qrelu': tf.nn.relu,
  'qrelu6': tf.nn.relu6,
}


class QuantizableLayer(base_layer.BaseLayer):
  """A layer without a quantisation domain: names are checked, and ops are the plain ones.

  `self.fns` has `qadd`, `qtanh` and their kin, which also take `qout_name` and `qdomain`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Quantisation(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if isinstance(domains := self.params.qdomain, hyperparams.Params):
      for name in filter(domains.ParamIsSet, domains.GetKeys()):  # Those that a subclass defines.
        self.check.Fail(f'qdomain.{name}', 'None, as quantisation is not supported')
    self._tracked_acts, self._tracked_weights = set[str](), set[str]()
    for name, op in {**_UNBOUNDED, **_BOUNDED, 'qrandom_uniform': self._RandomUniform}.items():
      self.AddFunction(name, functools.partial(self._CallPlain, name, op))

  def TrackQActs(
    self, *act_names: str, shape: Any = None, feature_axes: Any = None, domain: str = 'default'
  ) -> None:
    """Declares names for `QAct`."""
    for name in act_names:
      self._Track(name, self._tracked_acts)

  def TrackQWeight(
    self,
    weight_name: str,
    shape: Any,
    feature_axis: Any,
    domain: str = 'default',
    *,
    tensor_split_dims_mapping: Any = None,
    device_mesh: Any = None,
    legacy_aqt_weight_name: str | None = None,
  ) -> None:
    """Declares a name for the methods with `Aqt` in theirs."""
    self._Track(weight_name, self._tracked_weights)

  def GetQDomainParams(self, domain: str) -> Any:
    """Returns None for any domain that the layer defines."""
    return self.params.qdomain.Get(domain)

  def QAct(self, act_name: str, act: Any, eval_only: bool = False) -> Any:
    """Returns `act`."""
    self._CheckTracked([act_name], self._tracked_acts)
    return act

  def QRAct(self, act: Any, dist: QDistribution, domain: str = 'default') -> Any:
    """Returns `act`."""
    return act

  def QWeight(self, w: Any, domain: str = 'default') -> Any:
    """Returns `w`."""
    return w

  def QMatmul(self, lhs: Any, rhs: Any, *, ensure2d: bool = False, **kwargs: Any) -> tf.Tensor:
    """Is `tf.matmul`."""
    own = self._ForOp(kwargs, 'lhs', 'rhs')
    return (_MatrixProduct if ensure2d else tf.matmul)(lhs, rhs, **own)

  def QEinsum(self, equation: str, lhs: Any, rhs: Any, **kwargs: Any) -> tf.Tensor:
    """Is `tf.einsum`."""
    return tf.einsum(equation, lhs, rhs, **self._ForOp(kwargs, 'lhs', 'rhs'))

  def QConv1D(self, inputs: Any, filters: Any, strides: Any, padding: Any, **kwargs: Any) -> Any:
    """Is `tf.nn.conv1d`."""
    own = self._ForOp(kwargs, 'inputs', 'filters')
    return tf.nn.conv1d(inputs, filters, strides, padding, **own)

  def QConv2D(
    self,
    inputs: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    *,
    is_depthwise: bool = False,
    **kwargs: Any,
  ) -> tf.Tensor:
    """Is `tf.nn.conv2d`, or `tf.nn.depthwise_conv2d`."""
    op = tf.nn.depthwise_conv2d if is_depthwise else tf.nn.conv2d
    return op(inputs, filters, strides, padding, **self._ForOp(kwargs, 'inputs', 'filters'))

  def ToAqtWeight(
    self, w_name: str, w: Any, feature_axis: Any, expected_scale_shape: Any = None
  ) -> Any:
    """Returns `w`."""
    return self.FromAqtMatmul(w_name, w)

  def FromAqtWeight(self, w_name: str, out: Any, merge_feature_axes: bool = False) -> Any:
    """Returns `out`."""
    return self.FromAqtMatmul(w_name, out)

  def ToAqtInputs(
    self,
    w_name: str,
    act: Any,
    weight: Any,
    w_feature_axis: Any,
    act_distribution: QDistribution = QDistribution.SYMMETRIC,
    w_expected_scale_shape: Any = None,
  ) -> tuple[Any, Any]:
    """Returns `act` and `weight`."""
    return act, self.FromAqtMatmul(w_name, weight)

  ToAqtConv = ToAqtInputs

  def FromAqtMatmul(self, w_name: str, output: Any) -> Any:
    """Returns `output`."""
    self._CheckTracked([w_name], self._tracked_weights)
    return output

  def FromAqtConv(self, w_name: str, output: Any, *, is_depthwise: bool = False) -> Any:
    """Returns `output`."""
    return self.FromAqtMatmul(w_name, output)

  def ToAqtActActInputs(
    self,
    act_lhs: Any,
    act_rhs: Any,
    *,
    act_lhs_distribution: QDistribution = QDistribution.SYMMETRIC,
    act_rhs_distribution: QDistribution = QDistribution.SYMMETRIC,
    domain: str = 'default',
  ) -> tuple[Any, Any]:
    """Returns both."""
    return act_lhs, act_rhs

  def FromAqtActActMatmul(self, output: Any, domain: str = 'default') -> Any:
    """Returns `output`."""
    return output

  def _GetQDomain(self, domain: str) -> Any:
    return self.GetQDomainParams(domain)

  def _Track(self, name: str, names: set[str]) -> None:
    if name in self._tracked_acts | self._tracked_weights:
      raise errors.UserError(f"'{name}' is already tracked by {self.path}.")
    names.add(name)

  def _CheckTracked(self, names: Collection[str | None], known: Collection[str]) -> None:
    for name in names:
      if name is not None and name not in known:
        raise errors.UserError(
          f"'{name}' must first be tracked by {self.path}, with TrackQActs or TrackQWeight."
          f'{errors.Suggest(name, known)}'
        )

  def _ForOp(self, kwargs: dict[str, Any], *operands: str) -> dict[str, Any]:
    """Drops `qdomain`, and the `_name` and `_dist` of each operand."""
    names = [kwargs.get(f'{x}_name') for x in operands]
    self._CheckTracked(names, self._tracked_acts | self._tracked_weights)
    marks = ['qdomain', *(f'{x}_{part}' for x in operands for part in ('name', 'dist'))]
    return {key: value for key, value in kwargs.items() if key not in marks}

  def _CallPlain(
    self,
    function: str,
    op: Callable[..., tf.Tensor],
    /,
    *args: Any,
    qout_name: str | None = None,
    qdomain: str = 'default',
    **kwargs: Any,
  ) -> tf.Tensor:
    if qout_name is None and function in _UNBOUNDED:
      raise errors.UserError(f'{self.path}.fns.{function} requires qout_name to be set.')
    self._CheckTracked([qout_name], self._tracked_acts)
    return op(*args, **kwargs)

  def _RandomUniform(
    self,
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: tf.DType = tf.float32,
    seed: int | None = None,
    name: str | None = None,
  ) -> tf.Tensor:
    key = tf.bitwise.bitwise_xor(self.NextSeed(), (seed or 0) % 2**31)
    return tf.random.stateless_uniform(shape, key, minval, maxval, dtype, name)
