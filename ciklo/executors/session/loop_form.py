"""Chooses how a loop is compiled, by a rule on the traced step, so that equal runs choose alike."""

from typing import TypeAlias

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.executors.base import graph_ops
from ciklo.executors.engine import options
from ciklo.executors.session import feeds
from ciklo.executors.session.devices import device as device_lib
from ciklo.executors.tracing import costs
from ciklo.executors.tracing import steps

LoopForm: TypeAlias = options.LoopForm
IsTiny = costs.IsTiny


def Choose(
  step: steps.Step, device: device_lib.Device, feed: feeds.Feed, wanted: LoopForm | None
) -> tuple[LoopForm, str]:
  """Returns the form for `step` and the reason for it."""
  if device.kind == 'TPU':
    if wanted not in (None, LoopForm.XLA):
      raise errors.UserError(
        f'a TPU compiles the whole loop; --loop_form={wanted.value} cannot be.'
      )
    return LoopForm.XLA, 'a TPU runs nothing else'
  compiled = LoopForm.XLA if feed is feeds.Feed.STAGED else LoopForm.XLA_STEP
  obstacle = _Obstacle(step, device)
  if wanted is not None:
    if wanted is LoopForm.XLA and compiled is not LoopForm.XLA:
      obstacle = obstacle or 'XLA cannot read from a queue'
    if wanted is not LoopForm.GRAPH and obstacle:
      raise errors.UserError(f'--loop_form={wanted.value} cannot run {step.name}: {obstacle}.')
    return wanted, 'as asked'
  if obstacle:
    return LoopForm.GRAPH, obstacle
  if graph_ops.CutsByData(step.function):  # XLA then fails, or takes many times the memory.
    return LoopForm.GRAPH, 'its shapes depend on the data'
  if device.kind == 'GPU':
    return compiled, 'on a GPU'
  if step.op_types & costs.CONVOLUTIONS:
    return LoopForm.GRAPH, "XLA's convolutions are slow in a loop on a CPU"
  if not step.trains:
    return LoopForm.GRAPH, 'too short to repay compiling'
  return compiled, 'a train step without convolutions'


def _Obstacle(step: steps.Step, device: device_lib.Device) -> str | None:
  if device.num_replicas > 1:
    return 'XLA cannot sum over these replicas'
  if found := step.op_types & graph_ops.STATEFUL_RANDOM:
    return f'{min(found)} would not repeat under XLA'
  if found := step.op_types & graph_ops.NOT_FOR_XLA:
    return f'XLA does not run {min(found)}'
  if any(x.dtype == tf.string for op in graph_ops.LiveOps(step.function) for x in op.outputs):
    return 'XLA has no strings'
  if not all(spec.shape.is_fully_defined() for spec in step.feed + step.output_specs):
    return 'its batches or outputs have no static shape'
  return None
