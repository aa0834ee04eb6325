"""The calls by which a layer marks what its quantisation domains may round."""

from collections.abc import Callable, Collection
import functools
from typing import Any, NamedTuple

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import context as context_lib
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import qdomain as qdomain_lib
from ciklo.core.layers.qdomain import QDistribution
from ciklo.core.model import base_layer
from ciklo.core.state import variables

# An integer kernel has these built in, so it never holds the values ahead of them.
FUSED_ACTIVATIONS = ('NONE', 'RELU', 'RELU6')

_UNROUNDED = qdomain_lib.Unrounded()
_SYMMETRIC = QDistribution.SYMMETRIC
# Each op with the range of its output. One without has to name a tracked activation for it.
_FUNCTIONS: dict[str, tuple[Callable[..., tf.Tensor], QDistribution | None]] = {
  'qadd': (tf.add, None),
  'qsubtract': (tf.subtract, None),
  'qmultiply': (tf.multiply, None),
  'qlog': (tf.math.log, None),
  'qmatmul': (qdomain_lib.MatrixProduct, None),
  'qbatchmatmul': (tf.matmul, None),
  'qconv1d': (tf.nn.conv1d, None),
  'qtanh': (tf.tanh, QDistribution.TANH),
  'qsigmoid': (tf.sigmoid, QDistribution.SIGMOID),
  'qsoftmax': (tf.nn.softmax, QDistribution.SOFTMAX),
  'qlogsigmoid': (tf.math.log_sigmoid, QDistribution.LOG_SOFTMAX),
  'qlogsoftmax': (tf.nn.log_softmax, QDistribution.LOG_SOFTMAX),
  'qrelu': (tf.nn.relu, QDistribution.RELU),
  'qrelu6': (tf.nn.relu6, QDistribution.RELU6),
}


class _Tracked(NamedTuple):
  domain: str
  declare: Callable[[Any], None]  # Tells a `QDomain` of it.
  feature_axis: Any = None


def DefineDomains(p: hyperparams.Params, **descriptions: str) -> None:
  """Declares `qdomain.default` and further domains, for a layer that marks its values."""
  if 'qdomain' not in p:
    carried.Group(p, 'qdomain', 'Params of the QDomains that quantise the layer.')
  carried.Rare(p.qdomain, 'default', None, 'The domain of all values that have no other.')
  for name, description in descriptions.items():
    carried.Rare(p.qdomain, name, None, description)


class QuantizableLayer(base_layer.BaseLayer):
  """A layer that hands some of its values to domains. Without one, each op is the plain one.

  `self.fns` has `qadd`, `qtanh` and their kin, which also take `qout_name` and `qdomain`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    DefineDomains(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._tracked_acts: dict[str, _Tracked] = {}
    self._tracked_weights: dict[str, _Tracked] = {}
    self._qdomains: dict[str, Any] = {}
    domains = self.params.qdomain
    for name in domains.GetKeys() if isinstance(domains, hyperparams.Params) else ():
      self._qdomains[name] = None
      if (own := domains.Get(name)) is not None:
        if not (base_layer.IsLayerParams(own) and issubclass(own.cls, qdomain_lib.QDomain)):
          self.check.Fail(f'qdomain.{name}', "None or a QDomain's Params")
        self._CreateQDomain(name, own)
    uniform = self._RandomUniform, QDistribution.RANDOM_UNIFORM
    for name, (op, dist) in {**_FUNCTIONS, 'qrandom_uniform': uniform}.items():
      self.AddFunction(name, functools.partial(self._CallMarked, name, op, dist))

  def HasQDomain(self) -> bool:
    """Whether any domain is set."""
    return any(x is not None for x in self._qdomains.values())

  def TakesDefaultQDomain(self) -> bool:
    """Whether it has no default domain, and has tracked something that one would get."""
    if self._qdomains.get('default', True) is not None:
      return False
    note = self.params.qdomain.CarriedAs('default')
    return bool(self._tracked_acts or self._tracked_weights) and not (note and note.refused)

  def SetDefaultQDomain(self, params: hyperparams.Params) -> None:
    """Gives a finished layer that `TakesDefaultQDomain` one."""
    self.params.qdomain.default = params
    with context_lib.With(stacking=self._stacking):
      domain = self._CreateQDomain('default', params)
    for one in (*self._tracked_acts.values(), *self._tracked_weights.values()):
      if self._GetQDomain(one.domain) is domain:
        one.declare(domain)

  def QuantizedWeights(self) -> list[tf.Variable]:
    """Returns those of its own variables that are tracked, and have a domain."""
    own = self.OwnVariables()
    return [
      own[name]
      for name, one in self._tracked_weights.items()
      if name in own and self._GetQDomain(one.domain) is not None
    ]

  def TrackQActs(
    self, *act_names: str, shape: Any = None, feature_axes: Any = None, domain: str = 'default'
  ) -> None:
    """Declares names for `QAct`."""
    for name in act_names:

      def Declare(to: Any, name: str = name) -> None:
        to.TrackQActs(name, shape=shape, feature_axes=feature_axes)

      self._Track(name, self._tracked_acts, _Tracked(domain, Declare))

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
    """Declares a name, as a rule a variable's, for the methods with `Aqt` in theirs."""
    more = tensor_split_dims_mapping, device_mesh, legacy_aqt_weight_name

    def Declare(to: Any) -> None:
      to.TrackQWeight(weight_name, shape, feature_axis, *more)

    self._Track(weight_name, self._tracked_weights, _Tracked(domain, Declare, feature_axis))

  def GetQDomainParams(self, domain: str) -> Any:
    """Returns the params of a domain, or else of the default one, or None."""
    own = self.params.qdomain.Get(domain)
    return self.params.qdomain.default if own is None else own

  def QAct(self, act_name: str, act: Any, eval_only: bool = False) -> Any:
    """Marks a tracked activation, whose range a domain may learn."""
    self._CheckTracked([act_name], self._tracked_acts)
    domain = self._Domain(self._tracked_acts[act_name].domain)
    return domain.QuantizeAct(act_name, act, eval_only=eval_only)

  def QRAct(self, act: Any, dist: QDistribution, domain: str = 'default') -> Any:
    """Marks an activation of a known range."""
    return self._Domain(domain).QRAct(act, dist)

  def QWeight(self, w: Any, domain: str = 'default') -> Any:
    """Marks a weight."""
    return self._Domain(domain).QuantizeWeight(w)

  def QMatmul(self, lhs: Any, rhs: Any, *, ensure2d: bool = False, **kwargs: Any) -> tf.Tensor:
    """Is `tf.matmul`, as the domain `qdomain` computes it."""
    domain, own = self._ForOp(kwargs, 'lhs', 'rhs')
    return domain.QMatmul(lhs, rhs, ensure2d=ensure2d, **own)

  def QEinsum(self, equation: str, lhs: Any, rhs: Any, **kwargs: Any) -> tf.Tensor:
    """The same for `tf.einsum`."""
    domain, own = self._ForOp(kwargs, 'lhs', 'rhs')
    return domain.QEinsum(equation, lhs, rhs, **own)

  def QConv1D(self, inputs: Any, filters: Any, strides: Any, padding: Any, **kwargs: Any) -> Any:
    """The same for `tf.nn.conv1d`."""
    domain, own = self._ForOp(kwargs, 'inputs', 'filters')
    return domain.QConv1D(inputs, filters, strides, padding, **own)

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
    """The same for `tf.nn.conv2d`, or `tf.nn.depthwise_conv2d`."""
    domain, own = self._ForOp(kwargs, 'inputs', 'filters')
    return domain.QConv2D(inputs, filters, strides, padding, is_depthwise=is_depthwise, **own)

  def ToAqtWeight(
    self, w_name: str, w: Any, feature_axis: Any, expected_scale_shape: Any = None
  ) -> Any:
    """Marks a table that is looked up."""
    return self._DomainOfWeight(w_name).ToAqtWeight(
      w_name, w, feature_axis=feature_axis, expected_scale_shape=expected_scale_shape
    )

  def FromAqtWeight(self, w_name: str, out: Any, merge_feature_axes: bool = False) -> Any:
    """Marks the rows that were looked up."""
    more = {'merge_feature_axes': True} if merge_feature_axes else {}
    return self._DomainOfWeight(w_name).FromAqtWeight(w_name, out, **more)

  def ToAqtInputs(
    self,
    w_name: str,
    act: Any,
    weight: Any,
    w_feature_axis: Any,
    act_distribution: QDistribution = QDistribution.SYMMETRIC,
    w_expected_scale_shape: Any = None,
  ) -> tuple[Any, Any]:
    """Marks both factors of a product."""
    given = w_name, act, weight, w_feature_axis, act_distribution, w_expected_scale_shape
    return self._DomainOfWeight(w_name).ToAqtInputs(*given)

  def ToAqtConv(
    self,
    w_name: str,
    act: Any,
    weight: Any,
    w_feature_axis: Any,
    act_distribution: QDistribution = QDistribution.SYMMETRIC,
    w_expected_scale_shape: Any = None,
  ) -> tuple[Any, Any]:
    """Marks the input and the filter of a convolution."""
    given = w_name, act, weight, w_feature_axis, act_distribution, w_expected_scale_shape
    return self._DomainOfWeight(w_name).ToAqtConv(*given)

  def FromAqtMatmul(self, w_name: str, output: Any) -> Any:
    """Marks the product of what `ToAqtInputs` gave."""
    return self._DomainOfWeight(w_name).FromAqtMatmul(w_name, output)

  def FromAqtConv(self, w_name: str, output: Any, *, is_depthwise: bool = False) -> Any:
    """Marks the convolution of what `ToAqtConv` gave."""
    return self._DomainOfWeight(w_name).FromAqtConv(w_name, output, is_depthwise=is_depthwise)

  def ToAqtActActInputs(
    self,
    act_lhs: Any,
    act_rhs: Any,
    *,
    act_lhs_distribution: QDistribution = QDistribution.SYMMETRIC,
    act_rhs_distribution: QDistribution = QDistribution.SYMMETRIC,
    domain: str = 'default',
  ) -> tuple[Any, Any]:
    """Marks both factors of a product of activations."""
    given = act_lhs, act_rhs, act_lhs_distribution, act_rhs_distribution
    return self._Domain(domain).ToAqtActActInputs(*given)

  def FromAqtActActMatmul(self, output: Any, domain: str = 'default') -> Any:
    """Marks their product."""
    return self._Domain(domain).FromAqtActActMatmul(output)

  def _GetQDomain(self, domain: str) -> Any:
    """Returns a domain, or else the default one, or None."""
    if self._qdomains and domain not in self._qdomains:
      hint = errors.Suggest(domain, self._qdomains)
      raise errors.UserError(f"{self.path}.qdomain has no domain '{domain}'.{hint}")
    own = self._qdomains.get(domain)
    return self._qdomains.get('default') if own is None else own

  def _Domain(self, domain: str) -> Any:
    return self._GetQDomain(domain) or _UNROUNDED

  def _DomainOfWeight(self, name: str) -> Any:
    self._CheckTracked([name], self._tracked_weights)
    return self._Domain(self._tracked_weights[name].domain)

  def _QTracked(self, name: str, w: tf.Tensor, rescaled: bool = False) -> tf.Tensor:
    """Is `QWeight` for what a tracked weight has become, unless `theta` had it rounded.

    One whose channels were `rescaled` since is still on a grid. It is rounded again all the same,
    which tells an export that grid.
    """
    domain = self._DomainOfWeight(name)
    if not domain.ROUNDS_THETA:
      return self.QWeight(w, self._tracked_weights[name].domain)
    return domain.RoundWeight(w, self._tracked_weights[name].feature_axis) if rescaled else w

  def _DomainMultiplies(self, name: str) -> bool:
    """Whether a weight's domain has to see its product, which otherwise takes the fastest way."""
    cls, hooks = type(self._DomainOfWeight(name)), ('QMatmul', 'QEinsum', 'FromAqtMatmul')
    return any(base_layer.Overrides(cls, qdomain_lib.Unrounded, hook) for hook in hooks)

  def _Gather(
    self, fn: Callable[..., Any], with_extras: bool = False, adapted: bool = True
  ) -> NestedMap:
    result = super()._Gather(fn, with_extras, adapted)
    for name, one in self._tracked_weights.items() if with_extras else ():
      if (domain := self._Domain(one.domain)).ROUNDS_THETA and name in self._own_vars:
        axes = tf.nest.flatten(one.feature_axis)
        if variables.SpecOf(self._own_vars[name]).stacked:
          axes = [0, *(axis + (axis >= 0) for axis in axes)]
        result[name] = domain.RoundWeight(result[name], axes)
    return result

  def _CreateQDomain(self, name: str, params: hyperparams.Params) -> Any:
    attribute = f'qdomain_{name}'
    domain = self._NewChild(params, attribute, attribute, False, self._scope.Child('q'))
    self.AddChild(attribute, domain)
    self._qdomains[name] = domain
    return domain

  def _Track(self, name: str, kind: dict[str, _Tracked], tracked: _Tracked) -> None:
    if name in self._tracked_acts | self._tracked_weights:
      raise errors.UserError(f"'{name}' is already tracked by {self.path}.")
    kind[name] = tracked
    if (domain := self._GetQDomain(tracked.domain)) is not None:
      tracked.declare(domain)

  def _CheckTracked(self, names: Collection[str | None], known: Collection[str]) -> None:
    for name in names:
      if name is not None and name not in known:
        raise errors.UserError(
          f"'{name}' must first be tracked by {self.path}, with TrackQActs or TrackQWeight."
          f'{errors.Suggest(name, known)}'
        )

  def _ForOp(self, kwargs: dict[str, Any], *operands: str) -> tuple[Any, dict[str, Any]]:
    """Returns the domain `qdomain`, and the other arguments with a `_name` and `_dist` for each."""
    own: dict[str, Any] = {f'{x}_name': None for x in operands}
    own |= {f'{x}_dist': _SYMMETRIC for x in operands} | kwargs
    names = [own[f'{x}_name'] for x in operands]
    self._CheckTracked(names, self._tracked_acts | self._tracked_weights)
    return self._Domain(own.pop('qdomain', 'default')), own

  def _CallMarked(
    self,
    function: str,
    op: Callable[..., tf.Tensor],
    dist: QDistribution | None,
    /,
    *args: Any,
    qout_name: str | None = None,
    qdomain: str = 'default',
    **kwargs: Any,
  ) -> tf.Tensor:
    if qout_name is not None:
      return self.QAct(qout_name, op(*args, **kwargs))
    if dist is None:
      raise errors.UserError(f'{self.path}.fns.{function} requires qout_name to be set.')
    return self.QRAct(op(*args, **kwargs), dist, qdomain)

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
