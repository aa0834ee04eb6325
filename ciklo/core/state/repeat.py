"""A loop over stacked weights whose backward pass is written out, as a second loop.

A derived gradient would keep each iteration's weights beside the stack that they came from.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ciklo.core.state import passes as passes_lib
from ciklo.core.state import scan

Tensors = passes_lib.Tensors


def Repeat(
  fn: Callable[[Any, Any, Any], tuple[Any, Any]],
  carry: Any,
  xs: Any,
  shared: Any,
  remat: passes_lib.Remat | None,
  lanes: int = 0,
) -> tuple[Any, Any]:
  """Runs `carry, y = fn(carry, x, shared)` over the first axis of `xs`. `fn` has no side effects.

  Args:
    fn: the body, which is traced once.
    carry: a nest of activations, whose shapes `fn` keeps.
    xs: a nest of [iterations, ...]: weights, and whole numbers that tell iterations apart.
    shared: a nest that each iteration gets.
    remat: what the backward loop computes again, or None if no gradient will be taken.
    lanes: if above 0, `carry`, `shared` and each x and y have a first axis of this size, over which
      `fn` is mapped.

  Returns:
    The last carry, and the ys as a nest of [iterations, ...].
  """
  nests = list(map(passes_lib.Leaves, (carry, xs, shared)))
  carried, sliced, _ = (len(one.tensors) for one in nests)
  inputs = [x for one in nests for x in one.tensors]
  is_sliced = [carried <= i < carried + sliced for i in range(len(inputs))]
  specs = [
    tf.TensorSpec(x.shape[cut + bool(lanes) :], x.dtype)
    for x, cut in zip(inputs, is_sliced, strict=True)
  ]
  results: list[passes_lib.Leaves] = []

  def Body(flat: Tensors) -> Tensors:
    rest = iter(flat)
    results.extend(map(passes_lib.Leaves, fn(*(one.Pack(rest) for one in nests))))
    kept = zip(results[0].tensors, specs[:carried], strict=True)
    return [tf.ensure_shape(x, spec.shape) for x, spec in kept] + results[1].tensors

  counts = [i for i, x in enumerate(inputs) if is_sliced[i] and x.dtype.is_integer]
  passes = passes_lib.Passes(Body, specs, [*range(carried), *counts], remat)
  loop = _Loop(passes, carried, sliced, len(inputs), lanes)
  if remat:
    outputs = tf.custom_gradient(loop.WithGradient)(*inputs, *passes.captured)
  else:
    outputs, _ = loop.Forward(inputs)
  return nests[0].Pack(outputs), results[1].Pack(outputs[carried:])


class _Loop:
  """Its flat inputs are the carry, the xs, the shared ones, and what the body has captured."""

  def __init__(
    self, passes: passes_lib.Passes, carried: int, sliced: int, given: int, lanes: int
  ) -> None:
    self._passes, self._carried, self._given, self._lanes = passes, carried, given, lanes
    self._sliced = range(carried, carried + sliced)

  def Forward(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
    """Returns the last carry with the ys, and what is kept of each iteration."""
    carried, shared = self._carried, inputs[self._sliced.stop : self._given]

    def Step(carry: Tensors, x: Tensors) -> tuple[Tensors, Any]:
      outputs, kept = self._Mapped(self._passes.Forward, [*carry, *x, *shared])
      return outputs[:carried], (outputs[carried:], kept)

    last, (ys, kept) = scan.Scan(Step, inputs[:carried], inputs[carried : self._sliced.stop])
    return [*last, *ys], kept

  def WithGradient(self, *inputs: tf.Tensor) -> tuple[Tensors, Callable[..., Any]]:
    outputs, kept = self.Forward(list(inputs))

    def Gradient(*grads: Any) -> list[Any]:
      found = self._Backward(list(inputs), kept, passes_lib.Dense(grads, outputs))
      return [found.get(i) for i in range(len(inputs))]

    return outputs, Gradient

  def _Backward(self, inputs: Tensors, kept: Tensors, incoming: Tensors) -> dict[int, tf.Tensor]:
    passes, carried = self._passes, self._carried
    flowing = [i for i in range(carried) if inputs[i].dtype.is_floating]
    stacked = [i for i in passes.differentiated if i in self._sliced]
    summed = [i for i in passes.differentiated if i >= self._sliced.stop]
    shared = inputs[self._sliced.stop : self._given]

    def Backward(given: Tensors, own: Tensors, grads: Tensors) -> Tensors:
      return passes.Backward([*[None] * carried, *given], own, grads)

    def Step(state: Any, row: Any) -> tuple[Any, Tensors]:
      (of_carry, totals), (x, own, of_ys) = state, row
      grads = self._Mapped(Backward, [*x, *shared], own, [*of_carry, *of_ys])
      found = dict(zip(passes.differentiated, grads, strict=True))
      for i in summed if self._lanes else []:
        found[i] = tf.reduce_sum(found[i], 0) if i >= self._given else found[i]
      of_carry = [
        found[i] if i in found else tf.zeros_like(old)
        for i, old in zip(flowing, of_carry, strict=True)
      ]
      totals = [total + found[i] for i, total in zip(summed, totals, strict=True)]
      return (of_carry, totals), [found[i] for i in stacked]

    first = incoming[: len(flowing)], [tf.zeros_like(inputs[i]) for i in summed]
    rows = [inputs[i] for i in self._sliced], kept, incoming[len(flowing) :]
    (of_carry, totals), of_xs = scan.Scan(Step, first, rows, reverse=True)
    return dict(zip(flowing + summed + stacked, [*of_carry, *totals, *of_xs], strict=True))

  def _Mapped(self, fn: Callable[..., Any], *args: Tensors) -> Any:
    if not self._lanes:
      return fn(*args)
    single = []

    def One(own: Any) -> Any:
      single.append(fn(*own))
      return single[0]

    results = tf.vectorized_map(One, args, warn=False)
    return tf.nest.map_structure(
      lambda x, one: tf.ensure_shape(x, [self._lanes, *one.shape]), results, single[0]
    )
