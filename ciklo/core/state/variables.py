"""Declares variables, and shares them by name between the models of one job."""

from collections.abc import Callable, Sequence
import contextlib
import dataclasses
import re
from typing import Any, TypeAlias

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import context
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.state import specs

GLOBAL_STEP = 'global_step'
SKIP_LP_REGULARIZATION = 'skip_lp_regularization'
_KEYS = tf.compat.v1.GraphKeys


Kind: TypeAlias = specs.Kind
Spec: TypeAlias = specs.Spec


def SpecOf(variable: tf.Variable) -> Spec:
  """Returns the spec that `variable` was made with; a foreign variable counts as a weight."""
  return getattr(variable, 'ciklo_spec', None) or Spec(
    variable.name.split(':')[0], Kind.WEIGHT, shape=tuple(variable.shape), dtype=variable.dtype
  )


def IsPerReplica(variable: tf.Variable) -> bool:
  """Whether each replica has a value of its own."""
  return SpecOf(variable).kind is Kind.PER_REPLICA


def IsFrozen(variable: tf.Variable) -> bool:
  """Whether `Freeze` has marked it."""
  return SpecOf(variable).frozen


def Freeze(weight: tf.Variable) -> None:
  """Keeps a weight at its first value: it gets no gradient or slots, and is stored once a run."""
  weight.ciklo_spec = dataclasses.replace(SpecOf(weight), frozen=True)


def Distinct(nest: NestedMap) -> NestedMap:
  """Returns a nest of variables in which one that layers share is only in its first place."""
  first = {variable.ref(): path for path, variable in reversed(nest.FlattenItems())}
  return nest.FilterKeyVal(lambda path, variable: first[variable.ref()] == path)


class Store:
  """The variables of one job, as specs by checkpoint name.

  Attributes:
    by_name: a `specs.Declared` for each.
    graph: where `ArrayOf` puts arrays, for an engine that keeps them in a TensorFlow graph.
    device: their device there.
  """

  def __init__(self, graph: tf.Graph | None = None, device: str = '') -> None:
    self.graph: Any = graph
    self.device = device
    self.by_name: dict[str, tf.Variable] = {}
    self._arrays: dict[Any, tf.Variable] = {}

  def Scope(self) -> contextlib.AbstractContextManager[None]:
    """Returns a scope within which variables are only declared, and each name only once."""
    return context.With(store=self)

  def ArrayOf(self, variable: tf.Variable) -> tf.Variable:
    """Returns the TensorFlow variable of a declared one, which is made when first asked for."""
    spec = SpecOf(variable)
    if self.graph is None:
      raise errors.UserError(f'the variable {spec.name} is used directly. Read it from `theta`.')
    if variable.ref() not in self._arrays:
      with self.graph.as_default(), tf.init_scope(), self.graph.device(None):
        with self.graph.device(self.device), tf.compat.v1.name_scope(''):
          # The graph's collections have the declared one.
          array = tf.compat.v1.Variable(
            spec.initializer, trainable=False, collections=[], name=spec.name
          )
      array.ciklo_spec, self._arrays[variable.ref()] = spec, array
    return self._arrays[variable.ref()]

  def Arrays(self) -> dict[str, tf.Variable]:
    """Returns those that `ArrayOf` has made so far, by name."""
    made = self._arrays
    return (
      {name: made[v.ref()] for name, v in self.by_name.items() if v.ref() in made} if made else {}
    )


def OwnedBy(task_name: str) -> contextlib.AbstractContextManager[None]:
  """Returns a scope in which state of the kind TRAINER is one task's: `Owned` names it."""
  return context.With(owner=task_name)


def Owned(name: str, task_name: str) -> str:
  """Returns the name of a slot or the like in a run of several tasks; for '' it stays."""
  return f'{name}/{task_name}' if task_name else name


def Declare(spec: Spec) -> tf.Variable:
  """Returns the variable `spec.name` of the current store. Outside one, it is a real variable."""
  store, owner = context.Current().store, context.Current().owner
  if owner and spec.kind is Kind.TRAINER:
    spec = dataclasses.replace(spec, name=Owned(spec.name, owner))
  if store is None:
    with tf.init_scope(), tf.compat.v1.name_scope(''):
      variable = tf.Variable(spec.initializer, trainable=spec.kind is Kind.WEIGHT, name=spec.name)
    variable.ciklo_spec = spec
    return variable
  # An evaluation's own state only gives the shape of the replicas' copies, and is never saved.
  if spec.kind is Kind.PER_REPLICA and cluster_factory.Current().do_eval:
    return specs.Declared(spec, store.ArrayOf)
  if spec.name not in store.by_name:
    store.by_name[spec.name] = specs.Declared(spec, store.ArrayOf)
    if store.graph is not None:
      names = [_KEYS.GLOBAL_VARIABLES] + [_KEYS.TRAINABLE_VARIABLES] * (spec.kind is Kind.WEIGHT)
      store.graph.add_to_collections(names, store.by_name[spec.name])
  variable = store.by_name[spec.name]
  if (variable.shape, variable.dtype) != (spec.shape, spec.dtype):
    raise errors.UserError(
      f'variable {spec.name} is {variable.dtype.name}{variable.shape.as_list()} in one program '
      f'and {spec.dtype.name}{list(spec.shape)} in another; all programs share their variables.'
    )
  return variable


def Create(
  spec: Spec, shape: Sequence[int], dtype: tf.DType, initial_value: Callable[[], tf.Tensor]
) -> tf.Variable:
  """Is `Declare` for a spec that lacks these three."""
  fields = {
    'shape': tuple(map(int, shape)),
    'dtype': tf.as_dtype(dtype),
    'initializer': initial_value,
  }
  return Declare(dataclasses.replace(spec, **fields))


def OfAnotherModel(name: str) -> tf.Variable | None:
  """Returns the graph's variable of that name, if any. A store shares by name in any case."""
  found = [] if context.Current().store else tf.compat.v1.global_variables(re.escape(f'{name}:0'))
  return next(iter(found), None)


def Share(
  variable: tf.Variable, shape: Sequence[int], dtype: tf.DType, trainable: bool, user: str
) -> tf.Variable:
  """Returns a variable for a further layer, if it is what that one would have made."""
  spec = SpecOf(variable)
  if (variable.shape, variable.dtype, variable.trainable) != (list(shape), dtype, trainable):
    raise errors.UserError(
      f'{user} shares {spec.name}, which is {variable.dtype.name}{variable.shape.as_list()} with '
      f'trainable={variable.trainable}, but needs {dtype.name}{list(shape)} with {trainable}.'
    )
  # It was two variables, and neither stands for both.
  variable.ciklo_spec = dataclasses.replace(spec, former_name='')
  return variable


def Scalar(name: str, kind: Kind, value: float = 0, dtype: tf.DType = tf.int64) -> tf.Variable:
  """Returns a scalar that starts at `value`."""
  return Create(Spec(name, kind), [], dtype, lambda: tf.constant(value, dtype))


def GlobalStep() -> tf.Variable:
  """Returns the count of finished training steps."""
  if context.Current().store is not None:
    return Scalar(GLOBAL_STEP, Kind.COMMON)
  with tf.init_scope():
    return tf.compat.v1.train.get_or_create_global_step()
