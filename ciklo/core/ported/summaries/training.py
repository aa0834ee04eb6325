"""Summaries of a model's variables, of their gradients and of the speed of training."""

import collections
from collections.abc import Mapping
import re
import time
from typing import Any

from absl import logging
import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.ported.summaries import forms
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.summaries import summary_utils


def AddNormSummary(name: str, vs_gs: Any) -> tuple[tf.Tensor, tf.Tensor]:
  """Reports and returns the norms of all variables and of all gradients of a nest of such pairs."""
  pairs = [_Values(*pair) for pair in NestedMap(all=vs_gs).Flatten()]
  add = forms.scalar_v2 if tf.executing_eagerly() else summary_utils.scalar
  norms = [tf.linalg.global_norm([_Real(pair[i]) for pair in pairs]) for i in range(2)]
  add(f'var_norm/{name}', norms[0])
  add(f'grad_norm/{name}', norms[1])
  return norms[0], norms[1]


def CollectVarHistogram(vs_gs: NestedMap) -> None:
  """Reports histograms of each (variable, gradient); of a sparse one, for the rows that it has."""
  add = forms.histogram_v2 if tf.executing_eagerly() else summary_utils.histogram
  for path, pair in vs_gs.FlattenItems():
    value, gradient = _Values(*pair)
    if isinstance(gradient, tf.IndexedSlices):
      value = tf.gather(value, gradient.indices)
    name = path.removeprefix('_').replace('[', '_').replace(']', '')
    add(f'var_hist/{name}', _Real(value))
    add(f'grad_hist/{name}', _Real(gradient))


def _Values(variable: Any, gradient: Any) -> tuple[Any, Any]:
  is_read = isinstance(variable, tf.Variable) and step_context.Current()
  return step_context.Read(variable) if is_read else variable, gradient


def _Real(x: Any) -> tf.Tensor | None:
  x = x.values if isinstance(x, tf.IndexedSlices) else x
  return x if x is None else tf.cast(tf.abs(x) if x.dtype.is_complex else x, tf.float32)


def ModelAnalysis(
  model: Any, topn: int = 0, part_pattern: Mapping[str, str] | None = None
) -> tuple[str, int]:
  """Returns a table of a layer's variables, state included, and their total size.

  The text also has the `topn` largest, and for each of `part_pattern` the size of those whose
  names match its regular expression.
  """
  named = model.vars.Transform(lambda x: (variables.SpecOf(x).name, x.shape))
  shapes = dict(named.Flatten())
  sizes = collections.Counter({name: shape.num_elements() for name, shape in shapes.items()})
  table = named.Transform(lambda x: f'{x[1]!s:20} {sizes[x[0]]:10} {x[0]}').DebugString()
  lines = ['', table, '=' * 100, f'total #params: {sizes.total():,}']
  for part, pattern in (part_pattern or {}).items():
    size = sum(size for name, size in sizes.items() if re.search(pattern, name))
    lines.append(f'Part: {part} ("{pattern}")\t{size}')
  if topn:
    lines += ['=' * 100, f'Top-{topn} tensors by size']
    for i, (name, size) in enumerate(sizes.most_common(topn)):
      lines.append(f'{i}: {name}\t{size:,}\t{shapes[name]}')
  return '\n'.join([*lines, '']), sizes.total()


class StepRateTracker:
  """Measures speed over the last 100 steps; after 1,000 and 10,000, over as many as that."""

  def __init__(self) -> None:
    self._first_step: int | None = None
    self._total = 0
    self._marks = collections.deque[tuple[float, int, int]]()  # Seconds, steps and examples.

  def ComputeStepRate(self, current_steps: int, total_examples: int) -> tuple[float, float, int]:
    """Takes the examples since the last call. Returns both rates a second, and all examples."""
    if self._first_step is None:
      self._first_step = current_steps
    self._total += total_examples
    marks, taken = self._marks, current_steps - self._first_step
    marks.append((time.time(), current_steps, self._total))
    window = max(size for size in (0, 1000, 10000) if size <= max(taken, 0)) or 100
    while len(marks) > 2 and (current_steps - marks[0][1] > window or marks[0][1] == marks[1][1]):
      marks.popleft()
    seconds, steps, examples = (now - then for then, now in zip(marks[0], marks[-1], strict=True))
    rates = (steps / seconds, examples / seconds) if seconds > 1 else (0.0, 0.0)
    logging.info('Steps/second: %f, Examples/second: %f', *rates)
    return *rates, self._total
