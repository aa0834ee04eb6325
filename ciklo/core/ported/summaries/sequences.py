"""Figures of padded sequences and of attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.state import step_context
from ciklo.core.summaries import plot
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import padding as padding_lib
from ciklo.core.tensors import shapes


def GetTensorName(tensor: Any, name_eager: str | None = None, i_eager: Any = None) -> str:
  """Returns a tensor's name, or eagerly, where it has none, one made of the other arguments."""
  if tf.executing_eagerly():
    return '_'.join(['[eager]', *(str(x) for x in (name_eager, i_eager) if x)])
  return tensor.name


def SequenceLength(padding: tf.Tensor) -> tf.Tensor:
  """Maps [batch, time] or [batch, time, 1] to the number of positions with data, as [batch]."""
  counts = tf.round(tf.reduce_sum(1 - tf.cast(padding, tf.float32), 1))
  return tf.reshape(tf.cast(counts, tf.int32), shapes.GetShape(padding, 1))


def PrepareSequenceForPlot(
  tensor: tf.Tensor, padding: tf.Tensor, name: str
) -> tuple[tf.Tensor, tf.Tensor]:
  """Maps [batch, time, ...] to [batch, features, time], named `name`, and the lengths."""
  flat = tf.reshape(tensor, [*shapes.GetShape(tensor, 2), -1])
  return tf.transpose(flat, [0, 2, 1], name=name), SequenceLength(padding)


def PlotSequenceFeatures(plots: Sequence[Sequence[tf.Tensor]], name: str, **kwargs: Any) -> None:
  """Draws results of `PrepareSequenceForPlot` one below the other. `kwargs` go to `AddImage`."""
  if _Wanted():
    with plot.MatplotlibFigureSummary(name, (8, 3.5 * len(plots))) as fig:
      for i, pair in enumerate(plots):
        title = GetTensorName(pair[0], name, i)
        fig.AddSubplot(pair, TrimPaddingAndPlotSequence, title=title, **kwargs)


def TrimPaddingAndPlotSequence(
  fig: Any, axes: Any, seq_matrix: np.ndarray, seq_len: int, **kwargs: Any
) -> None:
  """Draws the first `seq_len` columns of [features, time]."""
  plot.AddImage(fig, axes, seq_matrix[:, :seq_len], **kwargs)


def TrimPaddingAndPlotAttention(
  fig: Any,
  axes: Any,
  atten_matrix: np.ndarray,
  src_len: int,
  tgt_len: int,
  transcript: Any = None,
  **kwargs: Any,
) -> None:
  """Draws [target_time, source_time] without its padding, above a text or an array of tokens."""
  plot.AddImage(fig, axes, atten_matrix[:tgt_len, :src_len], clim=(0, 1), **kwargs)
  if isinstance(transcript, np.ndarray):
    transcript = ' '.join(map(plot.ToUnicode, transcript[:src_len]))
  if transcript is not None:
    _Caption(axes, transcript)


def AddAttentionSummary(
  name: str,
  attention_tensors: Sequence[tf.Tensor],
  src_paddings: Any,
  tgt_paddings: Any,
  transcripts: Any = None,
  max_outputs: int = 3,
) -> None:
  """Is the batch-major form for [target_time, batch, source_time] and paddings of [time, batch]."""
  sources, targets = tf.nest.map_structure(tf.transpose, (src_paddings, tgt_paddings))
  turned = [tf.transpose(x, [1, 0, 2]) for x in attention_tensors]
  AddAttentionSummaryBatchMajor(name, turned, sources, targets, transcripts, max_outputs)


def AddAttentionSummaryBatchMajor(
  name: str,
  attention_tensors: Sequence[tf.Tensor],
  src_paddings: Any,
  tgt_paddings: Any,
  transcripts: Any = None,
  max_outputs: int = 3,
) -> None:
  """Draws attention, and reports the mean of its entropy's terms over the log of the source length.

  Args:
    name: the start of the tags.
    attention_tensors: each [batch, target_time, source_time].
    src_paddings: [batch, source_time], or a list with one for each.
    tgt_paddings: the same for [batch, target_time].
    transcripts: texts [batch] or tokens [batch, source_time], shown under the first.
    max_outputs: how many examples get a figure.
  """
  count = len(attention_tensors)
  sources, targets = _ForEach(src_paddings, count, name), _ForEach(tgt_paddings, count, name)
  tag, spacing = f'{name}/Attention', {'hspace': 0.3}
  fig = plot.MatplotlibFigureSummary(tag, max_outputs=max_outputs, gridspec_kwargs=spacing)
  for i, (probs, source, target) in enumerate(
    zip(attention_tensors, sources, targets, strict=True)
  ):
    title = GetTensorName(probs, name, i)
    batch, time, *rest = shapes.GetShape(target)
    probs = shapes.HasShape(probs, [batch, time, shapes.GetShape(source)[1], *rest])
    if not _Wanted():
      continue
    probs, lengths = tf.cast(probs, tf.float32), SequenceLength(source)
    terms = tf.reduce_mean(tf.reshape(-probs * tf.math.log(probs + 1e-10), [batch, -1]), 1)
    shares = tf.math.divide_no_nan(terms, tf.math.log(tf.cast(lengths, tf.float32)))
    summary_utils.scalar(f'{tag}/average_normalized_entropy/{i}', tf.reduce_mean(shares))
    texts = [transcripts] if i == 0 and transcripts is not None else []
    values = [probs, lengths, SequenceLength(target), *texts]
    fig.AddSubplot(
      values, TrimPaddingAndPlotAttention, title=title, xlabel='Input', ylabel='Output'
    )
  if _Wanted():
    fig.Finalize()


def AddMultiCurveSubplot(
  fig: plot.MatplotlibFigureSummary,
  tensors: Sequence[tf.Tensor | None],
  paddings: Any,
  labels: Sequence[str],
  xlabels: Any = None,
  **kwargs: Any,
) -> None:
  """Adds a subplot with a labelled curve for each [batch, time] that is not None.

  `paddings` are of that shape, or a list with one for each. `xlabels` are texts [batch], and
  `kwargs` go to `plot.Label`.
  """
  paddings = _ForEach(paddings, len(tensors), 'a subplot of curves')
  lengths = tf.reduce_max([padding_lib.LengthsFromPaddings(x) for x in paddings], 0)
  shown = [x for x in zip(paddings, tensors, labels, strict=True) if x[1] is not None]
  curves = tf.stack([padding_lib.ApplyPadding(padding, x) for padding, x, _ in shown], 1)
  values = [curves, lengths] + ([] if xlabels is None else [xlabels])
  fig.AddSubplot(values, _DrawCurves, names=[name for *_, name in shown], **kwargs)


def _DrawCurves(
  fig: Any,
  axes: Any,
  curves: np.ndarray,
  length: int,
  caption: Any = None,
  *,
  names: Sequence[str],
  **labels: Any,
) -> None:
  lines = axes.plot(curves[:, :length].T)
  axes.legend(lines, list(map(plot.ToUnicode, names)))
  axes.set_xlim(0, max(length, 1))
  plot.Label(axes, **labels)
  if caption:
    _Caption(axes, caption)


def _Caption(axes: Any, text: str | bytes) -> None:
  axes.set_xlabel(plot.ToUnicode(text), size='x-small', wrap=True, parse_math=False)


def _ForEach(paddings: Any, count: int, owner: str) -> list[tf.Tensor]:
  given = list(paddings) if isinstance(paddings, (list, tuple)) else [paddings]
  if len(given) not in (1, count):
    raise errors.UserError(f'{owner} has {count} tensors, but {len(given)} paddings.')
  return given * count if len(given) == 1 else given


def _Wanted() -> bool:
  return cluster_factory.Current().add_summary or step_context.Current() is not None
