"""The base of every layer: params, children, variables and `theta`."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterator, Sequence
import dataclasses
import re
from typing import TYPE_CHECKING, Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import cluster_factory
from ciklo.core.base import context as context_lib
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.model import by_hand
from ciklo.core.state import accumulator
from ciklo.core.state import as_eager  # noqa: F401  A task file may use its names on import.
from ciklo.core.state import naming
from ciklo.core.state import noise
from ciklo.core.state import randomness
from ciklo.core.state import sharding
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.state.variables import Kind

_HANDED_DOWN = 'fprop_dtype', 'random_seed', 'is_inference', 'skip_lp_regularization', 'device_mesh'
_OWN_COLLECTIONS = {'variables', 'trainable_variables'}  # A variable is in these as it should be.


@dataclasses.dataclass(frozen=True)
class _Placement:
  """Where the layer that is being constructed goes."""

  params: hyperparams.Params
  parent: BaseLayer | None
  path: str
  around: naming.Scope
  scope: naming.Scope

  def Fits(self, params: hyperparams.Params) -> bool:
    """False for a layer without a parent that has renamed itself."""
    return self.parent is not None or params.name == self.path


def _AsRoot(params: hyperparams.Params, cls: type[BaseLayer]) -> _Placement:
  around = naming.OfRoot()
  scope = around.Child(params.name) if cls.NAMES_ITS_VARIABLES else around
  return _Placement(params, None, params.name, around, scope)


Accumulator = accumulator.Accumulator
LAYER_WT = 'layer_weight_variable'
# A layer needs no metaclass, but a user's may name Lingvo's.
BaseLayerMeta, ABCLayerMeta = type, abc.ABCMeta


def FPropDtype(params: hyperparams.Params) -> tf.DType:
  """Returns the type in which a layer computes."""
  return params.fprop_dtype or params.dtype


def Overrides(cls: type, base: type, method: str) -> bool:
  """Whether a class has a method other than that of its base, which may have none."""
  return getattr(cls, method, None) is not getattr(base, method, None)


def IsLayerParams(x: Any) -> bool:
  """Whether `x` is the params of a layer."""
  return isinstance(x, hyperparams.InstantiableParams) and issubclass(x.cls, BaseLayer)


def RecursiveFindLayerParams(params: hyperparams.Params) -> list[hyperparams.Params]:
  """Returns the params of every layer in a tree, its root included."""
  found = []

  def Enter(path: str, node: Any) -> bool:
    found.extend([node] * IsLayerParams(node))
    return True

  params.Visit(lambda *_: None, Enter)
  return found


class BaseLayer(accumulator.Owner, by_hand.ByHand):
  """A node of a model.

  A subclass declares its fields in `Params`, makes its children in `__init__` and its variables in
  `_CreateLayerVariables`, and computes in `FProp(theta, ...)`. `theta` mirrors the tree of
  children and holds the variables' values, so `FProp` is a function of its arguments.
  """

  # If False, variables under this layer are named as if its parent had made its children.
  NAMES_ITS_VARIABLES = True
  # Set on a layer that acts as in evaluation in training too, as those of a frozen teacher do.
  evaluates_only = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    """Returns the layer's fields with their defaults."""
    p = hyperparams.InstantiableParams(cls)
    p.Define('name', '', "Names the layer's variables. A child's defaults to its attribute.")
    p.Define('dtype', tf.float32, 'Type of the variables.')
    p.Define('fprop_dtype', None, 'Type to compute in, if not `dtype`.')
    p.Define(
      'random_seed', None, 'Seed of initial weights and of noise. None counts as 0 in a job.'
    )
    p.Define('params_init', weight_init.DefaultParamInit(), 'Initialiser of the weights.')
    p.Define('vn', noise.DefaultVN(), 'Variational noise on the weights.')
    p.Define('is_inference', None, 'True while the graph of an export is being built.')
    p.Define('skip_lp_regularization', None, "Whether to spare the layer's weights L1 and L2.")
    p.Define('device_mesh', None, "An array of the devices' numbers, in place of named axes.")
    p.Define(
      'weight_split_dims_mapping',
      None,
      'For each axis of the main weight, the dimension of device_mesh that cuts it, or -1.',
    )
    p.Define('activation_split_dims_mapping', None, 'The same for the output.')
    carried.Hints(p, 'Any function may capture tensors.', allow_implicit_capture=None)
    carried.Hints(p, 'Nothing reads it.', inference_driver_name=None, add_name_to_theta=False)
    carried.Rare(
      p, 'child_variable_scope_override', {}, 'What `_child_variable_scope_override` returns.'
    )
    return p

  @staticmethod
  def CopyBaseParams(from_params: hyperparams.Params, to_params: Any) -> Any:
    """Hands a parent's base fields down to those of a child that are still at their default."""
    if to_params.dtype == tf.float32:
      to_params.dtype = from_params.dtype
    for name in _HANDED_DOWN:
      if to_params.Get(name) is None:
        to_params.Set(**{name: from_params.Get(name)})
    if weight_init.IsDefaultParamInit(to_params.params_init):
      to_params.params_init = from_params.params_init.Copy()
    if to_params.vn == noise.DefaultVN():
      to_params.vn = from_params.vn.Copy()
    return to_params

  def __init__(self, params: hyperparams.Params) -> None:
    if not params.name:
      raise errors.Refused(f'the params of a {type(self).__name__} need a name.')
    self._params = params.MutableCopy()
    placement = context_lib.Current().placement
    if placement and placement.params.cls is type(self):
      context_lib.Set(placement=None)
    if not (placement and placement.params.cls is type(self) and placement.Fits(params)):
      placement = _AsRoot(params, type(self))
    self._parent: BaseLayer | None = placement.parent
    self._path: str = placement.path
    self._around, self._scope = placement.around, placement.scope
    self._children = NestedMap()
    self._own_vars, self._extra_theta = NestedMap(), NestedMap()
    self._adapters: dict[str, bool] = {}  # By a weight's name, whether `theta` has it merged.
    self.weight_masks: dict[str, str] = {}  # By a weight's name, what `theta` multiplies it by.
    self._accumulators, self.fns = NestedMap(), NestedMap()
    self._variables_made, self._stacking = False, context_lib.Current().stacking
    # The whole model's variables by name, each with the path of the layer that made it.
    self._made: dict[str, tuple[str, tf.Variable]] = self._parent._made if self._parent else {}
    carried.Check(params, self._path)
    self.check.Integer('random_seed', minimum=0, optional=True)
    self.check.Choice('skip_lp_regularization', [None, False, True])
    self.check.Choice('vn.weight_norm_type', noise.NORMS)
    if not tf.is_tensor(params.vn.scale):
      self.check.Number('vn.scale', optional=True)
    if params.fprop_dtype is not None and not getattr(params.fprop_dtype, 'is_floating', False):
      self.check.Fail('fprop_dtype', 'None or a floating-point dtype')

  if TYPE_CHECKING:
    # Children become attributes.
    def __getattr__(self, name: str) -> Any: ...

  @property
  def params(self) -> Any:
    """The layer's own copy of its params."""
    return self._params

  @property
  def check(self) -> validation.Validator:
    """Range checks on `params`, whose errors name this layer."""
    return validation.Validator(self._params, self._path)

  @property
  def path(self) -> str:
    """The attributes that lead here from the root, such as `task.blocks[1].norm`."""
    return self._path

  @property
  def parent(self) -> BaseLayer | None:
    """The layer that made this one."""
    return self._parent

  @property
  def children(self) -> NestedMap:
    """The child layers."""
    return self._children

  @property
  def cluster(self) -> cluster_factory.Cluster:
    """The job that is building the layer."""
    return cluster_factory.Current()

  @property
  def do_eval(self) -> bool:
    """Whether to act as in evaluation."""
    return self.evaluates_only or self.cluster.do_eval

  @property
  def vars(self) -> NestedMap:
    """The variables of this layer and its descendants."""
    return self._Gather(lambda layer, variable: variable)

  @property
  def theta(self) -> NestedMap:
    """The values of `vars`, as `FProp` takes them."""
    return self._Gather(lambda layer, variable: layer._ThetaOf(variable), with_extras=True)

  def ThetaWithoutAdapters(self) -> NestedMap:
    """Returns the `theta` of the model that was adapted."""
    return self._Gather(lambda layer, variable: layer._ThetaOf(variable), True, adapted=False)

  def OwnVariables(self) -> dict[str, tf.Variable]:
    """Returns those of `vars` that are no child's."""
    return dict(self._own_vars)

  def Adapters(self) -> dict[str, BaseLayer]:
    """Returns what `CreateAdapter` has made, by the name of the weight."""
    return {name: self._children[f'{name}_lora'] for name in self._adapters}

  @property
  def variables(self) -> tuple[tf.Variable, ...]:
    """The leaves of `vars`, each once."""
    return tuple(variables.Distinct(self.vars).Flatten())

  @property
  def trainable_variables(self) -> tuple[tf.Variable, ...]:
    """Those of `variables` that are weights."""
    return tuple(variable for variable in self.variables if variable.trainable)

  def GetVariablesDict(self) -> dict[str, tf.Variable]:
    """Returns `variables` by name."""
    return {variable.name: variable for variable in self.variables}

  def GetDescendant(self, path: str) -> BaseLayer:
    """Returns the layer at a path of attributes, such as `blocks[1].norm`."""
    layer, parts = self, list(filter(None, path.split('.')))
    for i, part in enumerate(parts):
      name, indexed, _ = part.partition('[')
      if name not in layer.children:
        where = '.'.join(parts[:i])
        raise KeyError(f'{name!r} not found in sub-layer {where!r}; it has {[*layer.children]}.')
      if indexed and isinstance(child := layer.children[name], BaseLayer):
        where = '.'.join([*parts[:i], name])
        raise TypeError(f'Attempted to index {where!r} of type {type(child).__name__}.')
      layer = layer.children.GetItem(part)
    return layer

  def AddExtraTheta(self, theta_name: str, theta_value: Any) -> None:
    """Puts a value that is no variable into `theta`."""
    self._CheckUnused(theta_name)
    self._extra_theta[theta_name] = theta_value

  def AddFunction(self, name: str, f: Callable[..., Any], replace: bool = False) -> None:
    """Makes `self.fns.<name>`."""
    if name in self.fns and not replace:
      raise AttributeError(f"{self._path} already has a function named '{name}'.")
    self.fns[name] = f

  def AddVN(
    self, value: tf.Tensor, per_step: bool = False, channel_reverse: bool = False
  ) -> tf.Tensor:
    """Returns `value` with the noise of `vn` in training, as `noise.Add` says."""
    p = self.params
    if self.do_eval or (not per_step and hasattr(value, 'ciklo_has_noise')):
      return value
    return noise.Add(p.vn, value, self._path, p.random_seed, per_step, channel_reverse)

  def AddGlobalVN(self, theta: NestedMap) -> NestedMap:
    """May change the layer's `theta` in training. Its weights have their global noise already."""
    return theta

  def FProp(self, theta: NestedMap, *args: Any, **kwargs: Any) -> Any:
    """Computes the layer's outputs from `theta` and its inputs."""
    raise NotImplementedError(f'{type(self).__name__} does not define FProp.')

  def FPropDefaultTheta(self, *args: Any, **kwargs: Any) -> Any:
    """Calls `FProp` with the layer's own `theta`."""
    return self.FProp(self.theta, *args, **kwargs)

  def __call__(self, *args: Any, **kwargs: Any) -> Any:
    return self.FPropDefaultTheta(*args, **kwargs)

  def NextSeed(self) -> tf.Tensor:
    """Returns a new seed for a `tf.random.stateless_*` op."""
    return randomness.NextSeed(self.params.random_seed, self._path)

  def Walk(self) -> Iterator[BaseLayer]:
    """Yields this layer and its descendants."""
    yield self
    for child in self._children.Flatten():
      yield from child.Walk()

  def CreateChild(self, name: str, params: hyperparams.Params, share_scope: bool = False) -> None:
    """Makes the layer `self.<name>`. With `share_scope`, its variables are named as this one's."""
    self.AddChild(name, self._NewChild(params, name, name, share_scope, self._ScopeAround(name)))

  def CreateChildren(self, name: str, params: Any) -> None:
    """Makes `self.<name>` from a list or dict of params, which may be nested."""
    numbers, around = iter(range(2**63)), self._ScopeAround(name)

    def Make(node: Any, attribute: str) -> Any:
      if isinstance(node, (list, tuple)):
        return [Make(item, f'{attribute}[{i}]') for i, item in enumerate(node)]
      if isinstance(node, dict):
        return NestedMap({key: Make(node[key], f'{attribute}.{key}') for key in sorted(node)})
      return self._NewChild(node, attribute, node.name or f'{name}_{next(numbers)}', False, around)

    self.AddChild(name, Make(params, name))

  def CreateAdapter(self, name: str, params: hyperparams.Params, merged: bool) -> None:
    """Makes the child `<name>_lora` for a weight. If `merged`, `theta` has its `Merged` weight."""
    with context_lib.With(stacking=self._stacking), self._scope.Open():
      self.CreateChild(f'{name}_lora', params)
    self._adapters[name] = merged

  def AddChild(self, name: str, children: Any) -> None:
    """Makes `self.<name>` from a layer that exists, or from a nest of them."""
    self._CheckUnused(name)
    self._children[name] = children
    setattr(self, name, children)

  def CreateVariable(
    self,
    name: str,
    var_params: hyperparams.Params,
    trainable: bool = True,
    kind: Kind = Kind.AVERAGED,
    *,
    collections: Sequence[str] | None = None,
    default_seed: int | None = None,
    reuse: Any = None,
  ) -> None:
    """Makes `self.vars.<name>` from `WeightParams`.

    Args:
      name: the key in `vars` and `theta`.
      var_params: its shape, initialiser and type.
      trainable: whether it is a weight. If not, it is state, which `py_utils.UpdateState` changes.
      kind: for state, how the replicas' values are combined.
      collections: more of the graph's to put it in.
      default_seed: stands in for the layer's `random_seed`.
      reuse: if true, a variable that has the same name is shared.
    """
    p = self.params
    self._CheckUnused(name)
    scope = self._scope.Here()
    full_name, plain_name = f'{naming.Renamed(scope.prefix + name)}/var', f'{scope.plain}{name}/var'
    if not re.fullmatch(r'[A-Za-z0-9.][\w./>-]*', full_name, re.ASCII):
      raise errors.UserError(
        f'{self._path} cannot name a variable {full_name!r}. A name has ASCII letters, digits and '
        '_.-, and starts with a letter or digit.'
      )
    shape = [self._stacking.blocks, *var_params.shape] if self._stacking else var_params.shape
    if (shared := self._Existing(full_name, scope.reuse or bool(reuse))) is not None:
      wanted = shape, var_params.dtype, trainable
      self._own_vars[name] = variables.Share(shared, *wanted, self._path)
      return
    if kind is variables.Kind.PER_REPLICA and (
      trainable or not var_params.shape or var_params.init != weight_init.WeightInit.Constant(0.0)
    ):
      raise errors.UserError(
        f'{full_name} is per replica, so it needs trainable=False, an axis and Constant(0.0).'
      )
    spared = p.skip_lp_regularization or variables.SKIP_LP_REGULARIZATION in var_params.collections
    former = plain_name * (plain_name != full_name)
    spec = variables.Spec(full_name, Kind.WEIGHT if trainable else kind, not spared, former)
    wanted_in = {*var_params.collections, *(collections or [])} - _OWN_COLLECTIONS
    spec = dataclasses.replace(spec, always_averaged='moving_average_variables' in wanted_in)
    spec = sharding.WithAxes(spec, var_params, p.device_mesh, stacked=bool(self._stacking))
    seed = p.random_seed if default_seed is None else default_seed
    if self._stacking:
      initializer = weight_init.OfStack(var_params, self._stacking.Names(plain_name), seed)
    else:
      initializer = weight_init.Initializer(var_params, plain_name, seed)
    variable = variables.Create(spec, shape, var_params.dtype, initializer)
    self._own_vars[name], self._made[full_name] = variable, (self._path, variable)
    if not tf.executing_eagerly():
      wanted_in |= {
        f'{type(self).__name__}_vars',
        *[variables.SKIP_LP_REGULARIZATION] * bool(spared),
      }
      for collection in wanted_in:
        tf.compat.v1.add_to_collection(collection, variable)

  def InstantiateVariables(self) -> None:
    """Makes the variables of this layer and its descendants, once."""
    if not self._variables_made:
      self._variables_made = True
      self._CreateLayerVariables()
      for child in self._children.Flatten():
        child.InstantiateVariables()

  def _CreateLayerVariables(self) -> None:
    """Subclasses call `CreateVariable` here."""

  def _child_variable_scope_override(self) -> dict[str, list[Any]]:
    """Returns, by child, the names or `tf.variable_scope`s that stand for this layer's own name.

    Children that come to the same name, in a scope with `reuse`, share their variables.
    """
    return dict(self.params.child_variable_scope_override)

  @classmethod
  def _Instantiate(cls, params: hyperparams.Params, **kwargs: Any) -> Self:
    placement = context_lib.Current().placement
    if not (placement and placement.params is params):
      placement = _AsRoot(params, cls)
    with context_lib.With(placement=placement), placement.scope.Open():
      layer = cls(params, **kwargs)
      layer.InstantiateVariables()
    return layer

  def _ScopeAround(self, child: str) -> naming.Scope:
    scopes = self._child_variable_scope_override().get(child)
    return self._scope.Here() if scopes is None else self._around.Through(scopes, self._scope.plain)

  def _Existing(self, name: str, reuse: bool) -> tf.Variable | None:
    """Returns the variable of that name, if there is one and it may be shared."""
    if name in self._made:
      if not reuse:
        raise errors.UserError(
          f'{self._made[name][0]} and {self._path} both make the variable {name}; give them '
          'different names, or share it in a tf.variable_scope with reuse=tf.AUTO_REUSE.'
        )
      return self._made[name][1]
    return variables.OfAnotherModel(name) if reuse else None

  def _WeightParams(
    self,
    shape: Sequence[int],
    init: hyperparams.Params,
    axes: Sequence[str | None],
    dims: Sequence[int],
    rank: int = 2,
  ) -> hyperparams.Params:
    """Describes a weight whose `axes` are at `dims` of a `weight_split_dims_mapping` of `rank`."""
    p = self.params
    if (mapping := None if p.device_mesh is None else p.weight_split_dims_mapping) is not None:
      mapping = self.check.Integers('weight_split_dims_mapping', rank, minimum=-1)
      mapping = [mapping[i] for i in dims]
    return weight_init.WeightParams(shape, init, p.dtype, None, p.device_mesh, mapping, axes)

  def _Shard(self, x: tf.Tensor, axes: Sequence[Any] | None, mapping: Any = None) -> tf.Tensor:
    """Cuts an activation by `mapping` if the layer has a `device_mesh`, and else by `axes`."""
    if self.params.device_mesh is not None:
      return sharding.MeshSplit(x, self.params.device_mesh, mapping)
    return x if axes is None else sharding.Shard(x, axes)

  def _CastToFPropDtype(self, value: Any) -> Any:
    """Casts the floating-point tensors of a nest to the type that the layer computes in."""

    def Cast(leaf: Any) -> Any:
      leaf = leaf if leaf is None else tf.convert_to_tensor(leaf)
      floating = leaf is not None and leaf.dtype.is_floating
      return tf.cast(leaf, FPropDtype(self.params)) if floating else leaf

    return tf.nest.map_structure(Cast, value)

  def _ThetaOf(self, variable: tf.Variable) -> Any:
    p, context = self.params, step_context.Current()
    value = context.ValueOf(variable) if context else variable
    if not (variable.trainable and variable.dtype.is_floating):
      return value
    if not self.do_eval:
      value = noise.Add(p.vn, value, variables.SpecOf(variable).name, p.random_seed)
    value = tf.cast(value, p.fprop_dtype) if p.fprop_dtype else value
    spec = variables.SpecOf(variable)
    value = value if spec.stacked else sharding.ForUse(value, spec)
    if p.vn.global_vn and noise.IsOn(p.vn) and not self.do_eval:
      value.ciklo_has_noise = True
    return value

  def _Gather(
    self,
    fn: Callable[[BaseLayer, tf.Variable], Any],
    with_extras: bool = False,
    adapted: bool = True,
  ) -> NestedMap:
    self.InstantiateVariables()  # For a layer that was constructed without `Instantiate`.
    result = self._children.Transform(lambda child: child._Gather(fn, with_extras, adapted))
    result.update(self._extra_theta if with_extras else {})
    result.update({name: fn(self, variable) for name, variable in self._own_vars.items()})
    for name, mask in self.weight_masks.items() if with_extras else ():
      result[name] = result[name] * tf.cast(result[mask], result[name].dtype)
    for name, adapter in self.Adapters().items() if with_extras else ():
      if not adapted:
        del result[f'{name}_lora']
      elif self._adapters[name]:
        result[name] = adapter.Merged(result[f'{name}_lora'], result[name])
    return self.AddGlobalVN(result) if with_extras and not self.do_eval else result

  def _NewChild(
    self,
    params: Any,
    attribute: str,
    default_name: str,
    share_scope: bool,
    around: naming.Scope | None = None,
  ) -> Any:
    path = f'{self._path}.{attribute}'
    if not isinstance(params, hyperparams.InstantiableParams):
      raise errors.UserError(f"{path} needs a layer's Params, not {params!r}.")
    p = self.CopyBaseParams(self.params, params.MutableCopy())
    p.name = p.name or default_name
    around = around or self._scope
    scope = around if share_scope or not p.cls.NAMES_ITS_VARIABLES else around.Child(p.name)
    with context_lib.With(placement=_Placement(p, self, path, around, scope)):
      return p.Instantiate()

  def _CheckUnused(self, name: str) -> None:
    parts = self._children, self._own_vars, self._extra_theta, self._accumulators
    if any(name in taken for taken in parts):
      raise errors.NameTaken(f"{self._path} already has a child or variable named '{name}'.")
