"""Takes recordings that are longer than a model's limit in pieces, which end at quiet places.

Where a piece ends depends only on the `limit` samples from its start, and on whether any follow.
So a reader that holds one such window at a time cuts as one that holds the whole recording.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.state import scan
from ciklo.core.tensors import shapes

# A pause is looked for over 20 frames of 10 ms, which is longer than the closure of a consonant.
_FRAMES_A_SECOND, _PAUSE_FRAMES = 100, 20


class Cutter:
  """Ends a piece in the middle of the quietest 200 ms in the last quarter of `limit` samples.

  Quiet is the least sum of absolute values at 16 bits, and of equal places the last is taken. The
  sums are integers, so that all devices and compilers agree.
  """

  def __init__(self, limit: int, rate: int) -> None:
    self._limit, self._rate = limit, rate
    self._hop = max(min(rate // _FRAMES_A_SECOND, limit // 8), 1)
    self._frames = max(limit // 4 // self._hop, 1)
    self._pause = min(_PAUSE_FRAMES, self._frames)
    self._searched = self._frames * self._hop
    self._shortest = max(limit - self._searched + self._pause * self._hop // 2, 1)

  def Ends(self, waveform: tf.Tensor, samples: tf.Tensor, most: Any = None) -> tf.Tensor:
    """Returns int32 [pieces, batch]: where each piece ends. A row's spare ones are empty.

    Args:
      waveform: [batch, time], with a time of at least 1.
      samples: [batch], how many of them count.
      most: if given, no more pieces than this are cut off.
    """
    time = shapes.GetShape(waveform)[1]
    known = most is None and not tf.is_tensor(time)
    count = 1 - (min if known else tf.minimum)((self._limit - time) // self._shortest, 0)

    def Step(start: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      first = start + self._limit - self._searched
      quiet = first + self._Quietest(_Window(waveform, first, samples, self._searched))
      end = tf.where(samples - start > self._limit, tf.maximum(quiet, start + 1), samples)
      return (tf.ensure_shape(end, start.shape),) * 2

    steps = tf.range(count if most is None else tf.minimum(count, most))
    _, ends = scan.Scan(Step, tf.zeros_like(samples), steps)
    if known:
      return ends
    return ends[: 1 + tf.reduce_sum(tf.cast(tf.reduce_any(ends[:-1] < samples, 1), tf.int32))]

  def Transcribe(
    self,
    transcribe: Callable[[tf.Tensor, tf.Tensor], NestedMap],
    waveform: tf.Tensor,
    samples: tf.Tensor,
    most: Any = None,
  ) -> NestedMap:
    """Calls `transcribe(waveform, samples)`, as `Recognizer.Transcribe` is, on each piece in turn.

    Returns:
      ids, times: [batch, pieces, length]; the times count from the start of the recording.
      length: [batch, pieces], how many of those count.
      score: [batch], the sum over the pieces.
      unfinished: [batch], whether any piece is.
      end: [batch], where the last piece ends.
    """
    time = shapes.GetShape(waveform)[1]
    width = (tf.minimum if tf.is_tensor(time) else min)(time, self._limit)

    def Piece(window: tf.Tensor, start: tf.Tensor, end: tf.Tensor) -> NestedMap:
      out, real = transcribe(window, end - start), end > start
      return NestedMap(
        ids=out.ids,
        times=tf.cast(out.times, tf.float32) + tf.cast(start, tf.float32)[:, None] / self._rate,
        length=tf.where(real, out.length, 0),
        score=tf.where(real, tf.cast(out.score, tf.float32), 0.0),
        unfinished=real & out.unfinished,
      )

    def Step(carry: Any, span: tuple[tf.Tensor, tf.Tensor]) -> tuple[Any, NestedMap]:
      return carry, Piece(_Window(waveform, *span, width), *span)

    if not tf.is_tensor(time) and time <= self._limit:
      ends = samples[None]
      found = Piece(waveform, tf.zeros_like(samples), samples).Transform(lambda x: x[None])
    else:
      ends = self.Ends(waveform, samples, most)
      spans = tf.concat([tf.zeros_like(samples)[None], ends[:-1]], 0), ends
      _, found = scan.Scan(Step, (), spans)
    return NestedMap(
      ids=tf.transpose(found.ids, [1, 0, 2]),
      times=tf.transpose(found.times, [1, 0, 2]),
      length=tf.transpose(found.length),
      score=tf.reduce_sum(found.score, 0),
      unfinished=tf.reduce_any(found.unfinished, 0),
      end=ends[-1],
    )

  def _Quietest(self, searched: tf.Tensor) -> tf.Tensor:
    """Maps [batch, frames * hop] to the place [batch] of the cut."""
    levels = tf.cast(tf.minimum(tf.abs(searched), 1.0) * 32768, tf.int32)
    frames = tf.reduce_sum(tf.reshape(levels, [-1, self._frames, self._hop]), 2)
    places = self._frames - self._pause + 1
    sums = tf.reduce_sum(tf.gather(frames, _Spans(places, self._pause), axis=1), 2)
    least = tf.equal(sums, tf.reduce_min(sums, 1, keepdims=True))
    last = tf.reduce_max(tf.where(least, tf.range(places), 0), 1)
    return last * self._hop + self._pause * self._hop // 2


def _Spans(count: int, width: int) -> tf.Tensor:
  return tf.range(count)[:, None] + tf.range(width)


def _Window(waveform: tf.Tensor, start: tf.Tensor, end: tf.Tensor, width: Any) -> tf.Tensor:
  """Returns [batch, width]: each row from its `start` to its `end`, then zeros."""
  places = start[:, None] + tf.range(width)
  taken = tf.gather(waveform, tf.minimum(places, shapes.GetShape(waveform)[1] - 1), batch_dims=1)
  return tf.where(places < end[:, None], taken, 0.0)
