"""Compiles a few simple ops into one pass, within a step that a CPU runs op by op."""

from collections.abc import Callable
import functools
import importlib.metadata
from typing import Any

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import target

_LARGE = 1 << 16  # Numbers, from which the saved passes outweigh the call.


def EvaluatesOpByOp() -> bool:
  """Whether the graph that is being built evaluates, and is sure to stay uncompiled."""
  free = cluster_factory.Current().do_eval and target.Current().uncompiled_eval
  return free and not tf.executing_eagerly()


def Repays(x: tf.Tensor) -> bool:
  """Whether a tensor of such a step is large, and has one shape to compile for."""
  large = x.shape.is_fully_defined() and x.shape.num_elements() >= _LARGE
  alone = cluster_factory.Current().num_replicas == 1  # Else Grappler is on, and may rewrite it.
  return large and alone and target.Current().kind == 'CPU' and _CpuHasXla()


def Compiled(fn: Callable[..., Any]) -> Callable[..., Any]:
  """Returns a function of tensors that is compiled once for each of their shapes."""
  return tf.function(lambda *args: fn(*args), jit_compile=True, autograph=False)


@functools.cache
def _CpuHasXla() -> bool:
  return not any(importlib.metadata.distributions(name='tensorflow-tpu'))
