"""Lingvo's methods of a layer that no job calls."""

from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap


def OfTenOperations(cls: type, params: Any, inputs: Any, *paddings: Any) -> NestedMap:
  """Is `FPropMeta` for a layer that keeps the shape, and that Lingvo counts so for each value."""
  return NestedMap(flops=10 * inputs.size, out_shapes=(inputs,))


class ByHand:
  """A part of `BaseLayer`, for unit tests and for layers that ask their children."""

  @classmethod
  def FPropMeta(cls, params: Any, *args: Any, **kwargs: Any) -> Any:
    """Returns the `flops` and `out_shapes` of `FProp` for inputs of some shapes."""
    raise NotImplementedError(f'{cls.__name__} does not define FPropMeta.')

  @property
  def layer_type(self) -> str:
    """The class, as Lingvo names it."""
    return f'lingvo.{type(self).__name__}'

  def PostTrainingStepUpdate(self: Any) -> tf.Operation:
    """Groups the children's. A job refuses a class with its own."""
    return tf.group([child.PostTrainingStepUpdate() for child in self.children.Flatten()])

  def PostEmaUpdate(self: Any) -> tf.Operation:
    """Groups the children's. A job refuses a class with its own."""
    return tf.group([child.PostEmaUpdate() for child in self.children.Flatten()])
