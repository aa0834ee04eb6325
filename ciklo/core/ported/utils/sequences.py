"""Batches of padded sequences. A tensor is [batch, time, ...] unless noted."""

from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.ported.utils import asserts
from ciklo.core.ported.utils import shaping
from ciklo.core.tensors import checks
from ciklo.core.tensors import padding as padding_lib
from ciklo.core.tensors import shapes


def SequencePaddings(seqlen: Any, maxlen: Any = None) -> tf.Tensor:
  """Maps lengths [...] to float32 paddings [..., maxlen]."""
  return tf.cast(~tf.sequence_mask(seqlen, maxlen), tf.float32)


def CausalSelfAttenPadding(seqlen: Any, dtype: tf.DType) -> tf.Tensor:
  """Returns [query, key], with 1 where the key comes later."""
  positions = tf.range(seqlen)
  return tf.cast(positions[:, None] < positions, dtype)


def PadSequenceTo(xs: Any, padding: Any, length: Any, pad_val: Any) -> tuple[Any, tf.Tensor]:
  """Lengthens a tensor, or each of several, and their paddings."""

  def Longer(x: Any) -> tf.Tensor:
    return shapes.PadSequenceDimension(shapes.HasShape(x, sizes, 2), length, pad_val)

  sizes = shapes.GetShape(shapes.HasRank(padding, 2))
  longer = tuple(map(Longer, xs)) if isinstance(xs, (list, tuple)) else Longer(xs)
  return longer, shapes.PadSequenceDimension(padding, length, 1)


def TrimTrailingPaddings(inputs: Any, paddings: Any) -> tuple[tf.Tensor, tf.Tensor]:
  """Cuts off the frames after the longest row, but keeps at least one."""
  time = tf.maximum(tf.reduce_max(padding_lib.LengthsFromPaddings(paddings)), 1)
  return tf.convert_to_tensor(inputs)[:, :time], tf.convert_to_tensor(paddings)[:, :time]


def ReversePaddedSequence(inputs: Any, paddings: Any) -> tf.Tensor:
  """Reverses the data of [time, batch, ...], whose paddings are [time, batch, 1]."""
  lengths = tf.reduce_sum(1 - tf.cast(tf.round(paddings), tf.int32), [0, 2])
  return tf.reverse_sequence(inputs, lengths, seq_axis=0, batch_axis=1)


def ConcatenatePaddedSequences(
  input0: Any, input1: Any, padding0: Any, padding1: Any, seq_dim: int = 1
) -> tuple[tf.Tensor, tf.Tensor]:
  """Joins each row's data to that of a second tensor. With `seq_dim` 0, all is time-major."""
  if seq_dim not in (0, 1):
    raise tf.errors.InvalidArgumentError(None, None, f'seq_dim is {seq_dim}, not 0 or 1.')

  def Turned(x: Any) -> tf.Tensor:
    return x if seq_dim else tf.transpose(x, [1, 0, *range(2, shapes.GetRank(x))])

  own = [Turned(padding0), Turned(padding1)]
  lengths = [padding_lib.LengthsFromPaddings(x) for x in own]
  counts = [tf.reduce_sum(1 - tf.cast(x, tf.int32), 1) for x in own]
  solid = checks.assert_equal(lengths, counts, 'ConcatenatePaddedSequences got padding before data')
  first, second = (shapes.GetShape(x)[1] for x in own)
  # The first tensor's padded frames go to the end, behind all of the second.
  at, length = tf.range(first + second), lengths[0][:, None]
  source = tf.where(
    at < length, at, tf.where(at < length + second, at - length + first, at - second)
  )
  joined = tf.gather(tf.concat([Turned(input0), Turned(input1)], 1), source, batch_dims=1)
  paddings = tf.cast(at >= length + lengths[1][:, None], own[0].dtype)
  return checks.with_dependencies([solid], Turned(joined)), Turned(paddings)


def ShiftLeft(tensor: Any, shift_size: Any, pad_val: Any = 0, axis: int = 1) -> tf.Tensor:
  """Drops the first entries of an axis, and fills up its end."""
  sizes = shapes.GetShape(tensor)
  forward = asserts.assert_greater_equal(shift_size, 0, 'ShiftLeft cannot shift to the right')
  begin = [shift_size if i == axis % len(sizes) else 0 for i in range(len(sizes))]
  longer = shapes.PadSequenceDimension(tensor, sizes[axis] + shift_size, pad_val, axis=axis)
  return checks.with_dependencies([forward], tf.slice(longer, begin, sizes))


def CreateIdsAndLabels(
  ids: Any, paddings: Any, sos_id: int = 1, eos_id: int = 2, trim: bool = False
) -> NestedMap:
  """Returns a decoder's `ids`, `labels`, `paddings` and `weights`, one longer unless `trim`."""
  ids, before, after = padding_lib.ApplyPadding(paddings, ids, eos_id), [1, 0], [0, 1]
  paddings = tf.pad(paddings, [[0, 0], before])
  return NestedMap(
    ids=tf.pad(ids, [[0, 0], before], constant_values=sos_id),
    labels=tf.pad(ids, [[0, 0], after], constant_values=eos_id),
    paddings=paddings,
    weights=1 - paddings,
  ).Transform(lambda x: x[:, :-1] if trim else x)


def MergeDuplicateIds(
  ids: Any, paddings: Any, extra_tensors: NestedMap | None = None
) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
  """Keeps the first of each run of equal ids. Returns those, their paddings and their extras."""
  ids, paddings = tf.convert_to_tensor(ids), tf.convert_to_tensor(paddings)
  repeated = tf.pad(tf.equal(ids[:, 1:], ids[:, :-1]), [[0, 0], [1, 0]])
  dropped = tf.cast(repeated | (paddings > 0), tf.int32)
  order = tf.argsort(dropped, stable=True)
  padded = tf.gather(dropped, order, batch_dims=1)

  def Kept(x: Any) -> tf.Tensor:
    x = tf.gather(x, order, batch_dims=1)
    return padding_lib.ApplyPadding(shaping.ExpandTo(padded, shapes.GetRank(x)), x)

  return Kept(ids), tf.cast(padded, paddings.dtype), NestedMap(extra_tensors or {}).Transform(Kept)


def GatherTensorValuesBySeqIndices(
  tensor: Any, class_indices: Any, keepdims: bool = False
) -> tf.Tensor:
  """Picks from [batch, time, classes] the classes [batch, time]."""
  tensor = shapes.HasShape(tensor, [*shapes.GetShape(shapes.HasRank(class_indices, 2)), -1])
  picked = tf.gather(tensor, class_indices, batch_dims=2)
  return picked[..., None] if keepdims else picked


def GetSoftmaxProbsBySeqIndices(logits: Any, indices: Any, keepdims: bool = False) -> tf.Tensor:
  """Returns the chances that logits [batch, time, classes] give the classes [batch, time]."""
  return GatherTensorValuesBySeqIndices(tf.nn.softmax(logits), indices, keepdims)


def SequencesToDebugStrings(ids: Any, lens: Any, summarize: int = 5) -> tf.Tensor:
  """Returns a string for each row's first `lens` ids, with `summarize` from each end."""
  return tf.map_fn(
    lambda row: tf.strings.format('{}', row[0][: row[1]], summarize=summarize),
    (tf.convert_to_tensor(ids), tf.convert_to_tensor(lens)),
    fn_output_signature=tf.string,
  )
