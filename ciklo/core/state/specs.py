"""A variable before it has an array."""

from collections.abc import Callable, Sequence
import dataclasses
import enum
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.state import first_values


class Kind(enum.Enum):
  """Who changes a variable, and how replicas agree on its next value."""

  WEIGHT = 'weight'  # By a learner, from gradients that are already summed over replicas.
  TRAINER = 'trainer'  # Slots and positions: equal on all replicas, and read by training alone.
  AVERAGED = 'averaged'  # By its layer; the mean over replicas is kept.
  SUMMED = 'summed'  # By increments, summed over replicas.
  COMMON = 'common'  # Like TRAINER, but read by every program.
  HOST = 'host'  # By the host, between loops.
  PER_REPLICA = 'per_replica'  # By its layer; each replica and each program keeps its own.


@dataclasses.dataclass(frozen=True)
class Spec:
  """All that Ciklo knows about a variable, and all that an engine needs to make it.

  Attributes:
    name: its name in checkpoints.
    kind: who changes it.
    regularize: whether penalties and weight decay apply to it.
    former_name: its name in the checkpoints of Ciklo 0.1, which heeded no variable scope, if that
      is another.
    shape: the size of each axis.
    dtype: the type of its values.
    initializer: builds the ops of its first value, which is the same at each call.
    axes: what each axis stands for, such as 'embed' or 'vocab', or None; empty if none is named.
    stacked: whether its first axis counts the layers of a stack.
    split: in place of `axes`, the shape of Lingvo's `device_mesh` and a mapping to it.
    follows: the variable that it is laid out like, and the positions of the axes that it has.
    frozen: whether it is a weight that no learner trains, and that a run stores only once.
    always_averaged: whether state has a moving average also without `ema_decay_moving_vars`.
    optional: whether a warm start takes it only if the checkpoint has it, as a mask or a range.
    pooling: which of the replicas' values averaged state keeps: their 'mean', 'min' or 'max'.
  """

  name: str
  kind: Kind
  regularize: bool = True
  former_name: str = ''
  shape: tuple[int, ...] = ()
  dtype: tf.DType = tf.float32
  initializer: Callable[[], tf.Tensor] | None = dataclasses.field(default=None, compare=False)
  axes: tuple[str | None, ...] = ()
  stacked: bool = False
  split: tuple[tuple[int, ...], tuple[int, ...]] | None = None
  follows: tuple['Spec', tuple[int, ...]] | None = dataclasses.field(default=None, compare=False)
  frozen: bool = False
  always_averaged: bool = False
  optional: bool = False
  pooling: str = 'mean'

  def Derived(
    self, suffix: str, kind: Kind, start: float | None = None, kept: Sequence[int] | None = None
  ) -> 'Spec':
    """Returns the spec of state that goes with this variable, such as a slot or an average.

    Args:
      suffix: follows this variable's name.
      kind: who changes it.
      start: its first value everywhere. By default it starts as this variable does.
      kept: the positions of the axes that it has, if not all; it then needs a `start`.
    """
    kept = range(len(self.shape)) if kept is None else kept
    shape = tuple(self.shape[i] for i in kept)
    return Spec(
      self.name + suffix,
      kind,
      shape=shape,
      dtype=self.dtype,
      initializer=self.initializer if start is None else Filled(shape, start, self.dtype),
      axes=self.axes and tuple(self.axes[i] for i in kept),
      stacked=self.stacked,
      follows=(self, tuple(kept)),
    )


def Filled(shape: Sequence[int], value: float, dtype: tf.DType) -> Callable[[], tf.Tensor]:
  """Returns the initialiser of one value everywhere."""
  return first_values.Filled(tuple(shape), value, np.dtype(dtype.as_numpy_dtype))


class Declared(tf.Variable):
  """What a layer's `vars` holds in a job: a spec that can be named and described like a variable.

  A step never needs more, since it gets its values as arguments. Code that does read or assign it,
  as with the session that `ProcessFPropResults` gets, reaches the array that `array` gives.
  """

  def __init__(self, spec: Spec, array: Callable[['Declared'], tf.Variable]) -> None:
    self.ciklo_spec, self._array = spec, array

  @property
  def name(self) -> str:
    return f'{self.ciklo_spec.name}:0'

  @property
  def shape(self) -> tf.TensorShape:
    return tf.TensorShape(self.ciklo_spec.shape)

  @property
  def dtype(self) -> tf.DType:
    return self.ciklo_spec.dtype

  @property
  def trainable(self) -> bool:
    return self.ciklo_spec.kind is Kind.WEIGHT

  def __repr__(self) -> str:
    return f'<variable {self.ciklo_spec.name} {self.dtype.name}{self.shape.as_list()}>'

  def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
    return tf.convert_to_tensor(self._array(self), dtype, name=name)


_OF_THE_ARRAY = (
  '_as_graph_element assign assign_add assign_sub device eval gather_nd graph handle initial_value '
  'initializer load op read_value scatter_add scatter_sub scatter_update sparse_read value'
)


def _Forwarded(name: str) -> property:
  def Get(self: Declared) -> Any:
    def Refuse(*args: Any, **kwargs: Any) -> None:
      raise errors.UserError(f'{self.ciklo_spec.name} is frozen, so no checkpoint has its changes.')

    changes = name.startswith(('assign', 'load', 'scatter'))
    return Refuse if changes and self.ciklo_spec.frozen else getattr(self._array(self), name)

  return property(Get)


for _name in _OF_THE_ARRAY.split():
  setattr(Declared, _name, _Forwarded(_name))
