"""Summaries that work inside the compiled loop.

A scalar is averaged over the loop on the device. Every other summary is computed by a separate
step, which runs only when it is due, and is rendered on the host. In a graph that is no job's,
such as a test's, each is TensorFlow's op if the cluster has `add_summary`. `options` are that op's
`family`, which goes ahead of the name, and `collections`.
"""

from collections.abc import Callable, Sequence
import functools
import html
from typing import Any, TypeAlias

from absl import logging
import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import context as context_lib
from ciklo.core.base import host_field
from ciklo.core.state import step_context
from ciklo.core.state import variables

Summary: TypeAlias = tf.compat.v1.Summary
_HISTOGRAM_BINS = 30


def scalar(name: str, value: Any, weight: Any = 1.0, **options: Any) -> tf.Tensor | None:
  """Reports the weighted mean of `value` over steps and replicas."""
  if (context := _StepFor(name)) is None:
    return _Stock('scalar', name, value, **options)
  tag = _Tag(name, **options)
  context.Record(step_context.Effect.SCALAR, tag, step_context.Weighted(value, weight))
  return None


def histogram(name: str, tensor: Any, **options: Any) -> tf.Tensor | None:
  """Reports how the finite values of `tensor` are spread."""
  AddHostSummary(_Tag(name, **options), [tensor], HistogramSummary)
  return _Stock('histogram', name, tensor, **options)


def image(name: str, tensor: Any, max_outputs: int = 3, **options: Any) -> tf.Tensor | None:
  """Reports the first images of [batch, height, width, 1, 3 or 4]. Floats are stretched to fit."""
  tensor = tf.convert_to_tensor(tensor)
  if not any(tensor.shape.is_compatible_with([None, None, None, n]) for n in (1, 3, 4)):
    raise ValueError(f'Image {name!r} is {tensor.shape}, not [batch, height, width, 1, 3 or 4].')

  def Render(tag: str, images: np.ndarray) -> Summary:
    return PngSummary(tag, [tf.io.encode_png(_ToBytes(one)).numpy() for one in images])

  AddHostSummary(_Tag(name, **options), [tensor[:max_outputs]], Render)
  return _Stock('image', name, tensor, max_outputs=max_outputs, **options)


def text(
  name: str, value: Any, to_text: Callable[[Any], str] | None = None, **options: Any
) -> tf.Tensor | None:
  """Reports a string, a string field of the batch, or a tensor as `to_text` spells it."""
  tag = _Tag(name, **options)
  if isinstance(value, (str, bytes)):
    AddHostSummary(tag, [], lambda tag: TextSummary(tag, value))
  else:
    AddHostSummary(tag, [value], lambda tag, x: TextSummary(tag, to_text(x) if to_text else x))
  if getattr(value, 'dtype', tf.string) is not tf.string:  # TensorFlow's op takes strings alone.
    return None
  return _Stock('text', name, value, **options)


def OutsideJobs() -> bool:
  """Whether no executor collects the summaries of the code that is running."""
  around = context_lib.Current()
  return around.step is None and around.store is None and around.target is None


def _Tag(name: str, family: str | None = None, collections: Any = None) -> str:
  return f'{family}/{name}' if family else name


def _Stock(kind: str, name: str, value: Any, **options: Any) -> tf.Tensor | None:
  """Returns TensorFlow's summary op in a graph that is no job's, if the cluster wants summaries."""
  if not OutsideJobs() or tf.executing_eagerly() or not cluster_factory.Current().add_summary:
    return None
  return getattr(tf.compat.v1.summary, kind)(name, tf.convert_to_tensor(value), **options)


def _StepFor(name: str) -> step_context.StepContext | None:
  """Returns the step that takes a summary. A job that has none for it says so."""
  if (context := step_context.Current()) is None and not OutsideJobs():
    _WarnUnreported(name)
  return context


@functools.cache
def _WarnUnreported(name: str) -> None:
  logging.warning(
    "The summary %r is made outside the task's step, as in an input, and is not reported. "
    'Put its value in the batch, and add the summary in the task.',
    name,
  )


def AddHostSummary(name: str, values: Sequence[Any], render: Callable[..., Summary]) -> None:
  """Has the host call `render(name, *values)` with the first replica's values, as arrays."""
  context = _StepFor(name)
  if context is None:
    return
  tag, repeats = name, 0
  while tag in context.renderers:
    repeats += 1
    tag = f'{name}_{repeats}'
  fields = {i: x for i, x in enumerate(values) if isinstance(x, host_field.HostField)}
  for i, value in enumerate(values):
    if i not in fields:
      context.Record(step_context.Effect.SUMMARY, (tag, i), tf.convert_to_tensor(value))
  count = len(values)

  def Render(arrays: dict[tuple[str, int], Any], strings: dict[str, np.ndarray]) -> Summary:
    rows = (strings[fields[i].path] if i in fields else arrays[tag, i] for i in range(count))
    return render(tag, *rows)

  context.renderers[tag] = Render


class StatsCounter:
  """An int64 count over all training steps and replicas, kept in checkpoints and reported."""

  def __init__(self, name: str) -> None:
    self.name = name
    self._variable = variables.Scalar(f'{name}/var', variables.Kind.SUMMED)
    self._read: tf.Tensor | None = None

  def Value(self) -> tf.Tensor:
    """Returns the count, in a step or a session's run as it was at the start."""
    if tf.executing_eagerly() or step_context.Current():
      return step_context.Read(self._variable)
    if self._read is None or self._read.graph is not tf.compat.v1.get_default_graph():
      self._read = step_context.Read(self._variable) + 0  # A copy, which an increment leaves alone.
    return self._read

  def IncBy(self, delta: Any) -> tf.Tensor:
    """Adds `delta`, and returns the count with it."""
    if step_context.Current():
      return step_context.Increment(self._variable, delta)
    before = self.Value()
    scalar(self.name, before)
    with tf.control_dependencies([before]):
      return step_context.Increment(self._variable, delta)


def HistogramSummary(name: str, values: np.ndarray) -> Summary:
  """Returns a histogram of the finite values."""
  values = np.asarray(values, np.float64).ravel()
  values = values[np.isfinite(values)]
  summary = Summary()
  histo = summary.value.add(tag=name).histo
  histo.num, histo.sum, histo.sum_squares = values.size, values.sum(), values @ values
  if values.size:
    histo.min, histo.max = values.min(), values.max()
    edges = np.unique(np.linspace(histo.min, histo.max, _HISTOGRAM_BINS + 1)[1:])
    histo.bucket_limit.extend(edges)
    histo.bucket.extend(np.bincount(np.searchsorted(edges, values), minlength=len(edges)))
  return summary


def PngSummary(name: str, pngs: Sequence[bytes]) -> Summary:
  """Returns encoded images, tagged `<name>/image`, or `<name>/image/<i>` if there are several."""
  summary = Summary()
  for i, png in enumerate(pngs):
    picture = summary.value.add(tag=f'{name}/image' + (f'/{i}' if len(pngs) > 1 else '')).image
    picture.width, picture.height = np.frombuffer(png[16:24], '>u4').tolist()
    picture.encoded_image_string = png
  return summary


def TextSummary(name: str, value: Any) -> Summary:
  """Returns a string, or an array with a row to a line, that TensorBoard shows as it is."""
  rows = [value] if isinstance(value, (str, bytes)) else np.atleast_1d(value).tolist()
  lines = (row.decode(errors='replace') if isinstance(row, bytes) else str(row) for row in rows)
  block = '<pre>' + html.escape('\n'.join(lines)) + '</pre>'
  summary = Summary()
  entry = summary.value.add(tag=name, tensor=tf.make_tensor_proto(block.encode(errors='replace')))
  entry.metadata.plugin_data.plugin_name = 'text'
  return summary


def _ToBytes(picture: np.ndarray) -> np.ndarray:
  if picture.dtype == np.uint8:
    return picture
  picture = np.nan_to_num(picture.astype(np.float64), posinf=0, neginf=0)
  low = min(picture.min(), 0)
  return np.round(255 * (picture - low) / ((picture.max() - low) or 1)).astype(np.uint8)
