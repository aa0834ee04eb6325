"""Lingvo's other ways to add a summary. In a job each is the plain one, at the job's own step."""

from typing import Any

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.state import step_context
from ciklo.core.summaries import summary_utils

METRIC_SLICE_SEPARATOR = '/@'
_INPUT_STATS = 'INPUT_DATA_STATS_SUMMARIES'


def scalar_input_stats(name: str, tensor: Any, **options: Any) -> tf.Tensor | None:
  """Is `scalar`, which outside a job goes to the collection of an input's summaries."""
  if not summary_utils.OutsideJobs():
    return summary_utils.scalar(name, tensor, **options)
  collections = [*(options.pop('collections', None) or []), _INPUT_STATS]
  return tf.compat.v1.summary.scalar(name, tensor, collections, **options)


def scalar_v2(name: str, data: Any, step: Any = None, description: str | None = None) -> None:
  """Is `scalar`, which outside a job goes to TensorFlow's default writer."""
  _Write('scalar', name, data, step, {'description': description})


def histogram_v2(
  name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> None:
  """The same for `histogram`."""
  _Write('histogram', name, data, step, {'buckets': buckets, 'description': description})


def image_v2(
  name: str, data: Any, step: Any = None, max_outputs: int = 3, description: str | None = None
) -> None:
  """The same for `image`."""
  _Write('image', name, data, step, {'description': description}, max_outputs=max_outputs)


def text_v2(name: str, data: Any, step: Any = None, description: str | None = None) -> None:
  """The same for `text`."""
  _Write('text', name, data, step, {'description': description})


def _Write(kind: str, name: str, data: Any, step: Any, for_writer: dict, **options: Any) -> None:
  if not summary_utils.OutsideJobs():
    getattr(summary_utils, kind)(name, data, **options)
  elif cluster_factory.Current().add_summary:
    step = step_context.GetGlobalStep() if step is None else step
    getattr(tf.summary, kind)(name, data, step, **for_writer, **options)
