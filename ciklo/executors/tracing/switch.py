"""Joins the steps of several tasks into one, whose batch says which of them to take."""

import collections
from collections.abc import Sequence
import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.executors.base import graph_ops
from ciklo.executors.base import memory
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import loop
from ciklo.executors.tracing import steps

# Fields of one shape share a place in the joint batch. The others are sent as zeros, up to this
# many times the largest task's own bytes.
_MOST_FED = 4
_NOT_IN_A_BRANCH = graph_ops.NOT_FOR_XLA | graph_ops.STATEFUL_RANDOM


def Obstacle(branches: Sequence[steps.Step]) -> str:
  """Returns what keeps some steps from being the branches of one, or ''."""
  for step in branches:
    if not all(spec.shape.is_fully_defined() for spec in step.feed):
      return f'the batches of {step.name} vary in shape'
    if tf.nest.flatten(step.outputs):
      return f'{step.name} has outputs for the host'
    # The engines deal with these where they find them in the step itself.
    ops = step.function.graph.get_operations()
    if found := (step.op_types | {op.type for op in ops}) & _NOT_IN_A_BRANCH:
      return f'{step.name} has the op {min(found)}'
    if any(x.dtype in (tf.string, tf.resource) for op in ops for x in op.outputs):
      return f'{step.name} has strings or tables'
    if graph_ops.CutsByData(step.function):
      return f'the shapes in {step.name} depend on the data'
  sizes = [
    sum(map(memory.Bytes, feed)) for feed in (_Slots(branches)[0], *(x.feed for x in branches))
  ]
  return 'their batches differ too much in shape' * (sizes[0] > _MOST_FED * max(sizes[1:]))


class Switch:
  """Training steps as the branches of one.

  Attributes:
    step: the joint step. `Totals` gives a branch its part of what a loop has added up.
  """

  def __init__(self, name: str, branches: Sequence[steps.Step], model: Any) -> None:
    self._branches, (self._feed, self._places) = branches, _Slots(branches)
    self._reads = list({v.ref(): v for step in branches for v in step.reads}.values())
    self._writes = list({v.ref(): v for step in branches for v in step.writes}.values())
    # A branch's sums end in one number for rejected steps, which gets a zero to make a pair.
    self._sums = [0, *itertools.accumulate(step.num_sums + 1 for step in branches)]
    self._checks = [0, *itertools.accumulate(len(step.checks) for step in branches)]
    feed = [*self._feed, tf.TensorSpec([], tf.int32)]

    def Tasks(index: tf.Tensor, values: list[tf.Tensor], fed: list[tf.Tensor]) -> steps.StepResult:
      return self._Run(index, values, fed)

    function = tf.function(Tasks, autograph=False).get_concrete_function(
      tf.TensorSpec([], tf.int32), [tf.TensorSpec(v.shape, v.dtype) for v in self._reads], feed
    )
    self.step = steps.Step(
      name,
      self._reads,
      feed,
      trains=True,
      scored=False,
      function=function,
      writes=self._writes,
      metrics=[f'{x.name}: {y}' for x in branches for y in (*x.metrics, *x.scalars, 'rejected')],
      checks=[check for step in branches for check in step.checks],
      outputs={},
      task=model,
    )

  def Stack(self, chosen: Sequence[int], stacks: dict[int, batches.Batches]) -> batches.Batches:
    """Returns the batches of steps that take the `chosen` branches, from each branch's own."""
    numbers, replicas = np.array(chosen, np.int32), _Replicas(next(iter(stacks.values())))
    shape, examples = (len(numbers), replicas), np.zeros(len(numbers), int)
    fed = [np.zeros([*shape, *x.shape], x.dtype.as_numpy_dtype) for x in self._feed]
    for i, stack in stacks.items():
      examples[numbers == i] = stack.examples
      for place, array in zip(self._places[i], self._branches[i].FeedArrays(stack), strict=True):
        fed[place][numbers == i] = array
    arrays = NestedMap(fed=[*fed, np.broadcast_to(numbers[:, None], shape)])
    return batches.Batches(arrays, examples, np.ones(len(numbers), np.float32))

  def Totals(self, branch: int, totals: loop.Totals) -> loop.Totals:
    """Returns those of one branch."""
    sums = totals.sums[self._sums[branch] : self._sums[branch + 1] - 1]
    return loop.Totals(sums, totals.failed_at[self._checks[branch] : self._checks[branch + 1]])

  def _Run(self, index: tf.Tensor, values: list[tf.Tensor], fed: list[tf.Tensor]) -> Any:
    old = {v.ref(): value for v, value in zip(self._reads, values, strict=True)}

    def Branch(i: int) -> list[tf.Tensor]:
      step, own = self._branches[i], [fed[place] for place in self._places[i]]
      result = step.Run(index, [old[v.ref()] for v in step.reads], own)
      new = old | {v.ref(): value for v, value in zip(step.writes, result.writes, strict=True)}
      sums = tf.pad(result.sums, [[self._sums[i], self._sums[-1] - self._sums[i + 1] + 1]])
      failures = tf.pad(
        tf.cast(result.failures, tf.float32),
        [[self._checks[i], self._checks[-1] - self._checks[i + 1]]],
      )
      return [
        *(new[v.ref()] for v in self._writes),
        tf.concat([sums, result.sums[-1:]], 0),
        failures,
      ]

    branches = [lambda i=i: Branch(i) for i in range(len(self._branches))]
    *writes, sums, failures = tf.switch_case(fed[-1], branches)
    return steps.StepResult(writes, sums, failures, [])


def _Slots(branches: Sequence[steps.Step]) -> tuple[list[tf.TensorSpec], list[list[int]]]:
  """Returns the fields of the joint batch, and for each branch the places of its own."""
  slots: dict[tuple[tf.TensorSpec, int], int] = {}
  places = []
  for step in branches:
    seen, own = collections.Counter[tf.TensorSpec](), []
    for spec in (tf.TensorSpec(x.shape, x.dtype) for x in step.feed):
      seen[spec] += 1
      own.append(slots.setdefault((spec, seen[spec]), len(slots)))
    places.append(own)
  return [spec for spec, _ in slots], places


def _Replicas(stack: batches.Batches) -> int:
  return stack.arrays.Flatten()[0].shape[1]
