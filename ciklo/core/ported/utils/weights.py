"""Variables outside a layer's methods, and the types of a tree's layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
import contextlib
import functools
import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import context
from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.ported.utils import arithmetic
from ciklo.core.ported.utils import shaping
from ciklo.core.state import naming
from ciklo.core.state import sharding
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.state import weight_init

_v1 = tf.compat.v1
Rules = Sequence[tuple[str, str]]


@functools.wraps(weight_init.WeightParams)
def WeightParams(shape: Any, *args: Any, **kwargs: Any) -> hyperparams.Params:
  return weight_init.WeightParams(shaping.ToStaticShape(list(shape)), *args, **kwargs)


def CreateVariable(
  name: str,
  params: hyperparams.Params,
  trainable: bool = True,
  collections: Sequence[str] | None = None,
  default_seed: int | None = None,
  synchronization: Any = None,
  aggregation: Any = None,
) -> tf.Variable:
  """Returns the variable `<variable scope>/<name>/var` from `WeightParams`.

  A job trains only the variables of its layers. It keeps replicas alike in its own way, so the last
  two arguments have no effect.
  """
  scope, shape = _v1.get_variable_scope(), shaping.ToStaticShape(params.shape)
  full_name = naming.Renamed(f'{scope.name}/{name}'.lstrip('/')) + '/var'
  if (shared := variables.OfAnotherModel(full_name)) is not None:
    if not scope.reuse:
      raise errors.UserError(
        f'the variable {full_name} already exists. To share it, use a scope with reuse.'
      )
    return variables.Share(shared, shape, params.dtype, trainable, 'CreateVariable')
  kind = variables.Kind.WEIGHT if trainable else variables.Kind.AVERAGED
  spec = variables.Spec(full_name, kind, variables.SKIP_LP_REGULARIZATION not in params.collections)
  params = params.MutableCopy().Set(shape=shape)
  spec = sharding.WithAxes(spec, params, params.device_mesh, stacked=False)
  initializer = weight_init.Initializer(params, full_name, default_seed)
  variable = variables.Create(spec, shape, params.dtype, initializer)
  for collection in {*params.collections, *(collections or [])} - {_v1.GraphKeys.GLOBAL_VARIABLES}:
    _v1.add_to_collection(collection, variable)
  return variable


@contextlib.contextmanager
def OpportunisticVariableReuseScope(enable_opportunistic_reuse: bool = True) -> Iterator[None]:
  """Within it, making a variable that exists gives that one."""
  reuse = _v1.AUTO_REUSE if enable_opportunistic_reuse else False
  own = _v1.VariableScope(reuse, _v1.get_variable_scope().name)
  with _v1.variable_scope(own, auxiliary_name_scope=False):
    yield


def VariableRenameScope(renames: Rules) -> contextlib.AbstractContextManager[None]:
  """Within it, a variable whose name matches a pattern gets the name that goes with that."""
  return naming.Renaming(renames or [], 'VariableRenameScope').Scope()


def GetOpportunisticVariableReuse() -> bool:
  """Whether making a variable that exists gives that one."""
  return _v1.get_variable_scope().reuse is _v1.AUTO_REUSE


def GetGlobalVariableScope() -> Any:
  """Returns the variable scope that adds nothing to a name."""
  return _v1.VariableScope(False)


def VariableStore(default_store: Any = None) -> contextlib.AbstractContextManager[Any]:
  """Has no effect: a graph or a job always knows its variables by name."""
  return contextlib.nullcontext({} if default_store is None else default_store)


def GetFanInFanOut(shape: Sequence[int], prefix_dims_to_skip: int) -> tuple[int | None, int | None]:
  """Returns how many inputs and outputs a unit of a weight [..., in, out] has."""
  if not shape:
    return None, None
  if prefix_dims_to_skip > len(shape):
    raise ValueError(f'The shape {shape} has no {prefix_dims_to_skip} axes to skip.')
  fan_in, fan_out = weight_init.Fans(list(shape[prefix_dims_to_skip:]))
  return fan_in, fan_out


def UpdateBatchNormVars(batch_norm_var: Any, batch_norm_stats: Any, decay: Any) -> Any:
  """Moves a layer's state by `1 - decay` of the way to a batch's statistics, if they are finite."""
  step, store, variable = step_context.Current(), context.Current().store, batch_norm_var
  if step and store and not isinstance(variable, tf.Variable):  # It was taken from `theta`.
    variable = next((x for x in store.by_name.values() if step.ValueOf(x) is variable), None)
  if not isinstance(variable, tf.Variable):
    raise errors.UserError("UpdateBatchNormVars needs a variable, such as one of a layer's `vars`.")
  old = step_context.Read(variable)
  move = (tf.cast(batch_norm_stats, old.dtype) - old) * tf.cast(1 - decay, old.dtype)
  new = tf.where(arithmetic.HasNanOrInf(move), old, old + move)
  update = step_context.Write(variable, new)
  if update is None:
    return new
  if update not in _v1.get_collection(step_context.STATE_UPDATES):
    _v1.add_to_collection(step_context.STATE_UPDATES, update)
  return update


def _SetEverywhere(params: Any, field: str, value: Any) -> None:
  def Enter(path: str, node: Any) -> bool:
    if isinstance(node, hyperparams.Params) and field in node:
      node.Set(**{field: value})
    return True

  if isinstance(params, hyperparams.Params):
    params.Visit(lambda *_: None, Enter)


def UpdateDtype(params: Any, dtype: tf.DType) -> None:
  """Sets every `dtype` in a tree."""
  _SetEverywhere(params, 'dtype', dtype)


def UpdateFpropDtype(params: Any, fprop_dtype: tf.DType | None) -> None:
  """Sets every `fprop_dtype` in a tree."""
  _SetEverywhere(params, 'fprop_dtype', fprop_dtype)


def _Sources(
  all_vars: Sequence[tf.Variable], rules: Rules, ignored: Sequence[str]
) -> list[tuple[str, tf.Variable]]:
  """Returns the variables that a rule matches, each with its name in the checkpoint."""
  found = []
  for variable in (x for x in all_vars if not any(re.match(one, x.name) for one in ignored)):
    matches = ((re.match(pattern, variable.name), form) for pattern, form in rules)
    names = [(form % match.groups()).removesuffix(':0') for match, form in matches if match]
    found += [(name, variable) for name in names[:1]]
  if not found:
    raise errors.UserError(f'the loading rules {list(rules)} match no variable.')
  return found


def OverrideVarsFromCheckpoints(
  all_vars: Sequence[tf.Variable], ckpts_loading_rules: Mapping[str, tuple[Rules, Sequence[str]]]
) -> Callable[[Any], set[str]]:
  """Returns a function of a session that loads variables, and returns their names.

  The rules are those of `train.init_from_checkpoint_rules`, which is the way to do this in a job.
  """
  sources = {path: _Sources(all_vars, *rules) for path, rules in ckpts_loading_rules.items()}
  names = [variable.name for own in sources.values() for _, variable in own]
  if twice := sorted({name for name in names if names.count(name) > 1}):
    raise errors.UserError(f'several checkpoints would set {twice}.')

  def Restore(sess: Any) -> set[str]:
    for path, own in sources.items():
      reader = tf.train.load_checkpoint(path)
      for name, variable in own:
        if sess is None or tf.executing_eagerly():
          variable.assign(reader.get_tensor(name))
        else:
          sess.run(variable.initializer, {variable.initializer.inputs[1]: reader.get_tensor(name)})
    return set(names)

  return Restore


def OverrideVarsFromCheckpoint(
  all_vars: Sequence[tf.Variable],
  checkpoint_path: str,
  variable_loading_rules: Rules,
  var_ignore_rules: Sequence[str],
) -> Callable[[Any], set[str]]:
  """Is `OverrideVarsFromCheckpoints` for one."""
  rules = variable_loading_rules, var_ignore_rules
  return OverrideVarsFromCheckpoints(all_vars, {checkpoint_path: rules})
