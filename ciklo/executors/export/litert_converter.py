"""Has TensorFlow's converter turn subgraphs of numbers into a LiteRT file of built-in ops."""

from collections.abc import Iterator, Mapping, Sequence
import functools
import re
import tempfile
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.executors import process
from ciklo.executors.export import editing
from ciklo.executors.export import examples
from ciklo.executors.export import grids
from ciklo.executors.export import int8
from ciklo.executors.export import saving
from ciklo.executors.export import subgraphs

# They only pass their input on, and LiteRT has no kernel for them.
_COPIES = 'CheckNumerics', 'EnsureShape', 'PreventGradient', 'StopGradient'


class _Range(NamedTuple):
  """The fake quantisation of an activation, with the names of its ends."""

  scope: editing.Scope
  node: Any
  low: str
  high: str


def CanCalibrate(built: subgraphs.Subgraphs) -> bool:
  """Whether one range for each activation serves: not so for a loop's state, or a mask of -1e30."""
  nodes = built.graph_def.node
  if any('While' in node.op for node in nodes):
    return False
  constants = (node.attr['value'].tensor for node in nodes if node.op == 'Const')
  floats = (tf.make_ndarray(x) for x in constants if x.dtype == tf.float32)
  return not any((np.abs(x) >= 1e4).any() for x in floats)


def Convert(
  built: subgraphs.Subgraphs,
  values: Mapping[str, Any],
  quantised: str | None,
  calibration: Mapping[str, Sequence[examples.Batch]],
) -> tuple[bytes, str]:
  """Returns the file, and where its activations' ranges are from: 'trained', 'calibrated' or ''.

  Args:
    built: the model.
    values: its variables.
    quantised: None, 'weights' or 'all'.
    calibration: batches for each subgraph, or for none.
  """
  saving.CheckFitsAGraph(int8.FloatBytes(built, values), 'for LiteRT')
  editor = editing.Editor(built)
  ranges = list(_Ranges(editor))
  with editor.Evaluating(values) as evaluate:
    has_grids, has_ranges = _PutConstants(editor, ranges, evaluate, values, quantised)
  for scope in editor.top.Walk():
    for node in scope.nodes:
      if node.op in _COPIES:
        scope.Become(node, node.input[0], tf.as_dtype(node.attr['T'].type))
  edited, calibrates = editor.Finish(), bool(calibration) and not has_grids

  def Samples() -> Iterator[tuple[str, examples.Batch]]:
    for name, batches in calibration.items():
      yield from ((saving.SignatureName(name), batch) for batch in batches if batch)

  with tempfile.TemporaryDirectory() as folder, process.HeldBackStderr():
    saving.Save(edited, values, f'{folder}/model', freeze=True)
    converter = tf.lite.TFLiteConverter.from_saved_model(f'{folder}/model')
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantised else []
    converter.representative_dataset = Samples if calibrates else None
    try:
      return converter.convert(), 'trained' if has_ranges else 'calibrated' * calibrates
    except Exception as error:  # The converter's own class has no public name.
      failure = error
  raise errors.UserError(_Explained(str(failure), calibrates))


def _PutConstants(
  editor: editing.Editor,
  ranges: Sequence[_Range],
  evaluate: int8.Evaluate,
  values: Mapping[str, Any],
  quantised: str | None,
) -> tuple[bool, bool]:
  """Puts what comes from variables next to the op that takes it, where the converter looks.

  Returns:
    Whether the graph now marks any grid, and whether that of any activation.
  """
  found = [(use, evaluate(use.value.name)) for use in editor.uses]
  on = [int8.GridOf(use, x, evaluate, values) if quantised else None for use, x in found]
  kept = [x for x in ranges if quantised == 'all' and _FitsKernels(x.node)]
  tables = {x.key for (use, _), x in zip(found, on, strict=True) if x and use.node.op == 'GatherV2'}
  marks = bool(kept) or any(x.trained for x in on if x)
  for (use, value), grid in zip(found, on, strict=True):
    if grid and use.node.op == 'GatherV2':
      ids = use.node.input[1], tf.as_dtype(use.node.attr['Tindices'].type)
      rows = use.scope.Build(functools.partial(_Rows, grid), ids)
      use.scope.Become(use.node, rows, tf.float32)
    elif grid and marks:  # The converter then rounds only what is marked.
      use.Feed(use.scope.Build(functools.partial(_Marked, grid)))
    else:  # Rounded as its table is, a weight comes to the same bytes, which are stored once.
      value = grid.Values() if grid and grid.key in tables else value
      use.Feed(use.scope.Build(functools.partial(tf.constant, value)))
  for scope, node, low, high in (x for x in ranges if x not in kept):
    steps, half = int8.StepsOf(node, evaluate(low), evaluate(high)), 2 ** (int8.Bits(node) - 1)
    ends = node.attr['narrow_range'].b - half, half - 1
    rounded = scope.Build(functools.partial(_Rounded, steps, ends), (node.input[0], tf.float32))
    scope.Become(node, rounded, tf.float32)
  return marks, bool(kept)


def _Ranges(editor: editing.Editor) -> Iterator[_Range]:
  for scope in editor.top.Walk():
    for node in (x for x in scope.nodes if x.op in int8.FAKE_QUANT):
      x, low, high = node.input[:3]
      if not scope.IsFixed(x) and scope.IsFixed(low) and scope.IsFixed(high):
        yield _Range(scope, node, scope.ValueOf(low).name, scope.ValueOf(high).name)


def _FitsKernels(node: Any) -> bool:
  """Whether integer kernels keep an activation's grid: one of all 256 steps, for all channels."""
  return (node.op, int8.Bits(node), node.attr['narrow_range'].b) == (int8.FAKE_QUANT[0], 8, False)


def _Rows(table: grids.Grid, ids: tf.Tensor) -> tf.Tensor:
  """The converter would give a table one scale, and make all of it floats at each call."""

  def Taken(x: np.ndarray) -> Any:
    return tf.gather(x, ids) if len(x) > 1 else x[0]

  zero = Taken(table.zero) if table.zero.any() else None
  return int8.Decoded(tf.gather(table.codes, ids), Taken(table.scale), zero)


def _Marked(grid: grids.Grid) -> tf.Tensor:
  """Returns a weight as the converter knows a trained one."""
  narrow, axis = bool(grid.codes.min() > -128), grid.order[0]
  low, high = ((np.float32(code) - grid.zero) * grid.scale for code in (narrow - 128, 127))
  if grid.scale.size == 1:
    return tf.quantization.fake_quant_with_min_max_vars(
      grid.Values(), low.item(), high.item(), 8, narrow
    )
  order = [i for i in range(grid.codes.ndim) if i != axis] + [axis]
  x = tf.quantization.fake_quant_with_min_max_vars_per_channel(
    grid.Values().transpose(order), low.ravel(), high.ravel(), 8, narrow
  )
  return x if order == sorted(order) else tf.transpose(x, np.argsort(order))


def _Rounded(steps: grids.Steps, ends: tuple[int, int], x: tf.Tensor) -> tf.Tensor:
  """Is fake quantisation in plain ops, of which the converter makes no integers."""
  low, high = ((np.float32(code) - steps.zero).astype(np.float32) for code in ends)
  scale = np.where(steps.scale > 0, steps.scale, np.float32(1e-30))
  return tf.floor(tf.minimum(tf.maximum(x / scale, low), high) + 0.5) * scale


def _Explained(message: str, calibrates: bool) -> str:
  names = set(re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", message))
  names |= set(re.findall(r"failed to legalize operation 'tf\.(\w+)'", message))
  way_out = 'Export a SavedModel, or with --subgraph only the subgraphs that do without'
  if names:
    return (
      f'LiteRT has no built-in op for {", ".join(sorted(names))}, as this model uses it. {way_out}.'
    )
  cause = re.search(r'error: (?:loc\(.*?\): )?(.*)', message)
  cause_text = (cause[1] if cause else message.strip().partition('\n')[0])[:300]
  way_out = 'Try --int8=weights, or export a SavedModel' if calibrates else way_out
  return f"LiteRT's converter refuses the model: {cause_text.rstrip('.')}. {way_out}."
