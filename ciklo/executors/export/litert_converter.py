"""Has TensorFlow's converter turn subgraphs of numbers into a LiteRT file of built-in ops.

The converter rounds weights as `grids.Symmetric` does, which is also the grid of `IntegerQDomain`.
"""

from collections.abc import Iterator, Mapping, Sequence
import functools
import re
import tempfile
from typing import Any, NamedTuple
import warnings

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.executors import process
from ciklo.executors.export import editing
from ciklo.executors.export import examples
from ciklo.executors.export import grids
from ciklo.executors.export import int8
from ciklo.executors.export import litert_file
from ciklo.executors.export import litert_ops
from ciklo.executors.export import saving
from ciklo.executors.export import subgraphs

Calibration = Mapping[str, Sequence[examples.Batch]]


class Converted(NamedTuple):
  """A file.

  Attributes:
    content: its bytes.
    ranges: whether those of its int8 activations are trained, calibrated or either; '' without any.
    regridded: the number of weights that were trained on another grid than it has.
  """

  content: bytes
  ranges: str
  regridded: int


class _Range(NamedTuple):
  """The fake quantisation of an activation, with the names of its ends."""

  scope: editing.Scope
  node: Any
  low: str
  high: str


def FitsRanges(built: subgraphs.Subgraphs) -> bool:
  """Whether a range for each activation serves: not so for a loop, a spectrum or a large mask."""
  nodes = built.graph_def.node
  if any('While' in node.op or 'FFT' in node.op for node in nodes):
    return False
  constants = (node.attr['value'].tensor for node in nodes if node.op == 'Const')
  floats = (tf.make_ndarray(x) for x in constants if x.dtype == tf.float32)
  return not any((np.abs(x) >= 1e4).any() for x in floats)


def Convert(
  built: subgraphs.Subgraphs,
  values: Mapping[str, Any],
  quantised: str | None,
  calibration: Calibration,
) -> Converted:
  """Returns the file.

  Args:
    built: the model.
    values: its variables.
    quantised: None, 'weights' or 'all'.
    calibration: batches for each subgraph, or for none.
  """
  saving.CheckFitsAGraph(int8.FloatBytes(built, values), 'for LiteRT')
  trained = any(node.op in int8.FAKE_QUANT for node in built.graph_def.node)
  if quantised == 'all' and (calibration or (trained and FitsRanges(built))):
    found = _Convert(built, values, True, calibration)
    # A layer that is left without a range would keep its float weights.
    if (
      calibration
      or not found.ranges
      or 'float' not in litert_file.Contents(found.content)['layers']
    ):
      return found
  return _Convert(built, values, bool(quantised), None)


def _Convert(
  built: subgraphs.Subgraphs,
  values: Mapping[str, Any],
  in_int8: bool,
  calibration: Calibration | None,
) -> Converted:
  """With a `calibration` of None, all activations are floats."""
  editor = editing.Editor(built)
  ranges = list(_Ranges(editor))
  if in_int8 and calibration is None:
    litert_ops.ShieldConstants(editor)
  with editor.Evaluating(values) as evaluate:
    regridded = _PutWeights(editor, evaluate, values, in_int8)
    if not all(_FitsKernels(x.node) for x in ranges):
      calibration = None
    for one in ranges if calibration is None else ():
      _RoundInFloat(one, evaluate)
  litert_ops.Simplify(editor)

  def Samples() -> Iterator[tuple[str, examples.Batch]]:
    for name, batches in (calibration or {}).items():
      yield from ((saving.SignatureName(name), batch) for batch in batches)

  with tempfile.TemporaryDirectory() as folder, process.HeldBackStderr():
    saving.Save(editor.Finish(), values, f'{folder}/model', freeze=True)
    converter = tf.lite.TFLiteConverter.from_saved_model(f'{folder}/model')
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if in_int8 else []
    converter.representative_dataset = Samples if calibration else None
    origins = ['trained'] * bool(ranges and calibration is not None) + ['calibrated'] * bool(
      calibration
    )
    try:
      with warnings.catch_warnings():  # Its calibration uses a part of itself that is deprecated.
        warnings.simplefilter('ignore', UserWarning)
        return Converted(converter.convert(), ' or '.join(origins), regridded)
    except Exception as error:  # The converter's own class has no public name.
      failure = error
  raise errors.UserError(_Explained(str(failure), bool(origins)))


def _PutWeights(
  editor: editing.Editor, evaluate: int8.Evaluate, values: Mapping[str, Any], in_int8: bool
) -> int:
  """Puts what comes from variables next to the op that takes it, where the converter looks.

  Returns:
    The number of weights whose trained grid is not that of LiteRT's kernels.
  """
  found = [(use, evaluate(use.value.name)) for use in editor.uses]
  on = [(use, x, int8.GridOf(use, x, evaluate, values) if in_int8 else None) for use, x in found]
  tables, others = {grid.key for use, _, grid in on if grid and use.node.op == 'GatherV2'}, set()
  for use, value, grid in on:
    scope, node = use.scope, use.node
    if grid and node.op == 'GatherV2':
      ids = node.input[1], tf.as_dtype(node.attr['Tindices'].type)
      scope.Become(node, scope.Build(functools.partial(_Rows, grid), ids), tf.float32)
      continue
    if grid and grid.trained:
      plain = grids.Symmetric(value, int8.AxesOfAChannel(use, value.ndim) or [])
      others |= set() if np.array_equal(plain.codes, grid.codes) else {grid.key}
    # Rounded as its table is, a weight comes to the same bytes, which are stored once.
    value = grid.Values() if grid and grid.key in tables else value
    use.Feed(scope.Build(functools.partial(tf.constant, value)))
  return len(others)


def _Rows(table: grids.Grid, ids: tf.Tensor) -> tf.Tensor:
  """The converter would give a table one scale, and make all of it floats at each call."""

  def Taken(x: np.ndarray) -> Any:
    return tf.gather(x, ids) if len(x) > 1 else x[0]

  zero = Taken(table.zero) if table.zero.any() else None
  return int8.Decoded(tf.gather(table.codes, ids), Taken(table.scale), zero)


def _Ranges(editor: editing.Editor) -> Iterator[_Range]:
  for scope in editor.top.Walk():
    for node in (x for x in scope.nodes if x.op in int8.FAKE_QUANT):
      x, low, high = node.input[:3]
      if not scope.IsFixed(x) and scope.IsFixed(low) and scope.IsFixed(high):
        yield _Range(scope, node, scope.ValueOf(low).name, scope.ValueOf(high).name)


def _FitsKernels(node: Any) -> bool:
  """Whether integer kernels keep an activation's grid: one of all 256 steps, for all channels."""
  return (node.op, int8.Bits(node), node.attr['narrow_range'].b) == (int8.FAKE_QUANT[0], 8, False)


def _RoundInFloat(one: _Range, evaluate: int8.Evaluate) -> None:
  """Spells a fake quantisation in plain ops, of which the converter makes no integers."""
  scope, node = one.scope, one.node
  steps, half = (
    int8.StepsOf(node, evaluate(one.low), evaluate(one.high)),
    2 ** (int8.Bits(node) - 1),
  )
  ends = node.attr['narrow_range'].b - half, half - 1
  low, high = (code - steps.zero.astype(np.float32) for code in ends)

  def Round(x: tf.Tensor) -> tf.Tensor:
    levels = x / np.where(steps.scale > 0, steps.scale, np.float32(1))
    return tf.floor(tf.minimum(tf.maximum(levels, low), high) + 0.5) * steps.scale

  scope.Become(node, scope.Build(Round, (node.input[0], tf.float32)), tf.float32)


def _Explained(message: str, has_ranges: bool) -> str:
  names = set(re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", message))
  names |= set(re.findall(r"failed to legalize operation 'tf\.(\w+)'", message))
  if draws := sorted(name for name in names if 'Random' in name):
    return (
      f'LiteRT has no built-in op for {draws[0]}, by which the model draws random numbers. For a '
      "search, override task.search.method with 'greedy' or 'beam'. Or export a SavedModel."
    )
  way_out = 'Export a SavedModel, or with --subgraph only the subgraphs that do without'
  if names:
    ops = ', '.join(sorted(names))
    return f'LiteRT has no built-in op for {ops}, as this model uses it. {way_out}.'
  way_out = 'Try --int8=weights, or export a SavedModel' if has_ranges else way_out
  found = re.search(r'error: loc\(.*?"(\w+):", "([^"@]*).*?\): (.*)', message)
  place = f'{found[2].removeprefix("model/")} ({found[1]})' if found else 'the model'
  cause = (found[3] if found else message.strip().partition('\n')[0])[:300].rstrip('.')
  return f"LiteRT's converter fails on {place}: {cause}. {way_out}."
