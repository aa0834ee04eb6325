"""Computes a part of the forward pass again for its gradient, to keep none of its tensors."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.state import accumulator
from ciklo.core.state import passes as passes_lib
from ciklo.core.state import step_context


def RematerializeFn(fn: Callable[..., Any], *xs: Any) -> Any:
  """Returns `fn(*xs)`, with the gradients and side effects of a plain call.

  `fn` is traced once. So both passes draw the same random numbers, its side effects count once,
  and the weights that it takes from `theta` get their gradients. Outside a training step this is a
  plain call.
  """
  return Call(passes_lib.Remat.BLOCKS, fn, *xs)


def Call(remat: passes_lib.Remat, fn: Callable[..., Any], *xs: Any) -> Any:
  """Is `RematerializeFn` with a choice of what is kept."""
  outer = step_context.Current()
  if outer is None or cluster_factory.Current().do_eval or remat is passes_lib.Remat.NONE:
    return fn(*xs)
  given = passes_lib.Leaves(xs, lambda x: isinstance(x, tf.Tensor) and x.dtype.is_floating)
  traced: list[Any] = []

  def Run(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    with outer.Inner(None, outer.effects).Scope() as inner, accumulator.Aside() as touched:
      result = fn(*given.Pack(inputs))
      gathered = {one: one.GetValue() for one in touched}
    outer.renderers.update(inner.renderers)
    effects = {key: x for key, x in inner.effects.items() if x is not outer.effects.get(key)}
    leaves = passes_lib.Leaves([result, list(effects.values()), list(gathered.values())])
    traced.extend([leaves, list(effects), list(gathered)])
    return leaves.tensors

  count, specs = len(given.tensors), list(map(tf.TensorSpec.from_tensor, given.tensors))
  passes = passes_lib.Passes(Run, specs, range(count), remat)

  @tf.custom_gradient
  def Forward(*inputs: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., Any]]:
    outputs, kept = passes.Forward(list(inputs[:count]))

    def Gradient(*grads: Any) -> list[Any]:
      incoming = passes_lib.Dense(grads, outputs)
      # 0, unless all is lost. XLA would otherwise merge this pass with the first.
      late = tf.reduce_any(tf.math.is_nan(incoming[0][(slice(1),) * incoming[0].shape.rank]))
      with tf.control_dependencies(incoming[:1]):
        again = [x + tf.cast(late, x.dtype) for x in kept]
      found = dict(
        zip(passes.differentiated, passes.Backward(inputs, again, incoming), strict=True)
      )
      return [found.get(i) for i in range(len(inputs))]

    return outputs, Gradient

  leaves, keys, accumulators = traced
  result, effects, gathered = leaves.Pack(Forward(*given.tensors, *passes.captured))
  outer.effects.update(zip(keys, effects, strict=True))
  for one, value in zip(accumulators, gathered, strict=True):
    one.SetValue(value)
  return result
