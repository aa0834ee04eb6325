"""Greedy decoding and beam search for a transducer (Graves, 2012).

In each step a hypothesis takes either a label, or the blank and with it the next frame.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import interface
from ciklo.core.tensors import shapes

_IMPOSSIBLE = interface.IMPOSSIBLE
# The least log-probability of a blank, which a limit can force.
_LEAST_BLANK = -1e4


class Problem(NamedTuple):
  """A batch to decode.

  Attributes:
    encoded: [batch, time, channels].
    frames: [batch], how many of those count.
    state: the prediction network's state ahead of the first label, as a nest of [batch, ...].
    predict: maps a state of [rows, ...] and labels [rows] to the state after them.
    join: maps a state and a frame [rows, channels] to logits [rows, classes].
    blank: the class that stands for no label.
    max_length: the most labels in an output.
    max_labels_per_frame: the most labels at one frame.
  """

  encoded: tf.Tensor
  frames: tf.Tensor
  state: Any
  predict: Callable[[Any, tf.Tensor], Any]
  join: Callable[[Any, tf.Tensor], tf.Tensor]
  blank: int
  max_length: int
  max_labels_per_frame: int


class Transcripts(NamedTuple):
  """The output for each example. One whose logits were NaN has the length 0 and the score NaN.

  Attributes:
    ids: [batch, max_length], with zeros after the end.
    frames: [batch, max_length], the frame of each label, with zeros after the end.
    lengths: [batch].
    scores: [batch], the log-probability of those alignments of the ids that the search followed.
    unfinished: [batch], whether a limit barred a label that could have led to a better output.
  """

  ids: tf.Tensor
  frames: tf.Tensor
  lengths: tf.Tensor
  scores: tf.Tensor
  unfinished: tf.Tensor


def Greedy(problem: Problem, carried: NestedMap | None = None) -> tuple[Transcripts, NestedMap]:
  """Takes the likeliest class in each step.

  Args:
    problem: whole recordings, or the next chunk of each.
    carried: what the call for the chunk before returned.

  Returns:
    The transcripts of all the chunks so far, and a nest of [batch, ...] for the next call.
  """
  if carried is None:
    no = tf.zeros_like(problem.frames, tf.bool)
    carried = NestedMap(hyps=_Start(problem, 1), unfinished=no, broken=no)
  offsets = carried.hyps.time
  ends, encoded = offsets + problem.frames[:, None], _WithEnd(problem.encoded)

  def Step(s: NestedMap) -> NestedMap:
    live = s.hyps.time < ends
    log_probs, nan = _LogProbs(problem, s.hyps, _Pick(encoded, s.hyps.time - offsets))
    wanted = tf.argmax(log_probs, -1, tf.int32)
    barred = _AtLimit(problem, s.hyps) & tf.not_equal(wanted, problem.blank)
    ids = tf.where(barred, problem.blank, wanted)
    hyps = _Extended(problem, s.hyps, ids, s.hyps.scores + tf.gather(log_probs, ids, batch_dims=2))
    return NestedMap(
      hyps=_Where(live, hyps, s.hyps),
      unfinished=s.unfinished | (live & barred)[:, 0],
      broken=s.broken | (live & nan)[:, 0],
    )

  s = interface.Loop(lambda s: tf.reduce_any(s.hyps.time < ends), Step, carried)
  return _Transcripts(s.hyps, s.unfinished, s.broken), s


def BeamSearch(problem: Problem, width: int) -> Transcripts:
  """Follows `width` hypotheses for each example, and returns the likeliest that it finds.

  All hypotheses of a beam have taken as many steps (Saon et al., 2020). Those with equal labels are
  thus at the same frame, and become one: it has the sum of their probabilities, and the frames of
  the likelier. An example is done when its open hypotheses together are less likely than its best
  output, so the other examples of a batch do not change a result. A beam of one is greedy decoding.
  """
  ends, encoded = problem.frames[:, None], _WithEnd(problem.encoded)

  def Step(s: NestedMap) -> NestedMap:
    hyps, live = s.hyps, interface.Possible(s.hyps.scores)
    log_probs, nan = _LogProbs(problem, hyps, _Pick(encoded, tf.minimum(hyps.time, ends)))
    batch, _, classes = shapes.GetShape(log_probs)
    totals = tf.where(live[..., None], hyps.scores[..., None] + log_probs, _IMPOSSIBLE)
    full, is_label = _AtLimit(problem, hyps), tf.not_equal(tf.range(classes), problem.blank)
    barred = full & tf.not_equal(tf.argmax(log_probs, -1, tf.int32), problem.blank)
    lost = tf.reduce_max(tf.where(barred[..., None], totals, _IMPOSSIBLE), [1, 2])
    totals = _Merged(hyps, tf.where(full[..., None] & is_label, _IMPOSSIBLE, totals), problem.blank)

    scores, chosen = tf.math.top_k(tf.reshape(totals, [batch, width * classes]), width)
    hyps = _Extended(problem, _Pick(hyps, chosen // classes), chosen % classes, scores)
    ended = hyps.time >= ends
    final = tf.where(ended, scores, _IMPOSSIBLE)
    new = _Pick(_Output(hyps, final), tf.argmax(final, 1, tf.int32)[:, None])
    best = _Where(new.scores > s.best.scores, new, s.best)
    scores = tf.where(ended, _IMPOSSIBLE, scores)
    goes_on = tf.reduce_logsumexp(scores, 1, keepdims=True) > best.scores
    hyps.scores = tf.where(goes_on, scores, _IMPOSSIBLE)
    broken = s.broken | tf.reduce_any(live & nan, 1)
    return NestedMap(hyps=hyps, best=best, lost=tf.maximum(s.lost, lost), broken=broken)

  hyps = _Start(problem, width)
  hyps.scores = tf.where((ends > 0) & tf.equal(tf.range(width), 0), 0.0, _IMPOSSIBLE)
  first = NestedMap(
    hyps=hyps,
    best=_Output(_Start(problem, 1), tf.where(ends > 0, _IMPOSSIBLE, 0.0)),
    lost=tf.zeros_like(problem.frames, tf.float32) + _IMPOSSIBLE,
    broken=tf.zeros_like(problem.frames, tf.bool),
  )
  s = interface.Loop(lambda s: tf.reduce_any(interface.Possible(s.hyps.scores)), Step, first)
  return _Transcripts(s.best, s.lost >= s.best.scores[:, 0], s.broken)


def _Start(problem: Problem, width: int) -> NestedMap:
  """Returns empty hypotheses, as a nest of [batch, width, ...].

  `time` is the frame that each is at, and `run` the number of labels that it has taken there.
  """
  zeros = tf.tile(tf.zeros_like(problem.frames)[:, None], [1, width])
  ids = tf.tile(zeros[..., None], [1, 1, problem.max_length])
  state = _Pick(tf.nest.map_structure(lambda x: x[:, None], problem.state), zeros)
  scores = tf.cast(zeros, tf.float32)
  return NestedMap(
    ids=ids, frames=ids, lengths=zeros, scores=scores, time=zeros, run=zeros, state=state
  )


def _LogProbs(problem: Problem, hyps: NestedMap, frames: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns [batch, width, classes], and which hypotheses had a NaN. Those go on with blanks."""
  logits = _ByRow(problem.join, hyps.state, frames)
  log_probs = tf.nn.log_softmax(tf.cast(logits, tf.float32))
  least = tf.one_hot(problem.blank, shapes.GetShape(logits)[-1], _LEAST_BLANK, _IMPOSSIBLE)
  nan = tf.reduce_any(tf.math.is_nan(log_probs), -1)
  return tf.where(log_probs > least, log_probs, least), nan


def _AtLimit(problem: Problem, hyps: NestedMap) -> tf.Tensor:
  return (hyps.lengths >= problem.max_length) | (hyps.run >= problem.max_labels_per_frame)


def _Extended(problem: Problem, hyps: NestedMap, ids: tf.Tensor, scores: tf.Tensor) -> NestedMap:
  """Returns the hypotheses after the labels or blanks `ids` [batch, width]."""
  is_label = tf.not_equal(ids, problem.blank)
  place = is_label[..., None] & tf.equal(tf.range(problem.max_length), hyps.lengths[..., None])
  return NestedMap(
    ids=tf.where(place, ids[..., None], hyps.ids),
    frames=tf.where(place, hyps.time[..., None], hyps.frames),
    lengths=hyps.lengths + tf.cast(is_label, tf.int32),
    scores=scores,
    time=hyps.time + tf.cast(~is_label, tf.int32),
    run=tf.where(is_label, hyps.run + 1, 0),
    state=_Where(is_label, _ByRow(problem.predict, hyps.state, ids), hyps.state),
  )


def _Merged(hyps: NestedMap, totals: tf.Tensor, blank: int) -> tf.Tensor:
  """Moves the probability of each extension [batch, width, classes] to a likelier one like it.

  The hypotheses differ, so there is one way for two to meet: one takes the blank, and the other,
  which lacks only the first one's last label, takes that label.
  """
  classes = shapes.GetShape(totals)[-1]
  is_last = tf.equal(tf.range(hyps.ids.shape[-1]), hyps.lengths[..., None] - 1)
  last = tf.reduce_sum(tf.where(is_last, hyps.ids, 0), -1)
  # The axes are the batch, the shorter hypothesis and the longer one.
  by_label, by_blank = tf.gather(totals, last, axis=2, batch_dims=1), totals[:, None, :, blank]
  meet = tf.reduce_all(tf.equal(hyps.ids[:, :, None], hyps.ids[:, None]) | is_last[:, None], -1)
  meet &= tf.equal(hyps.lengths[:, :, None] + 1, hyps.lengths[:, None])
  meet &= interface.Possible(by_label) & interface.Possible(by_blank)
  gain, label_wins = tf.nn.softplus(-tf.abs(by_label - by_blank)), by_label > by_blank
  of_label = tf.where(meet, tf.where(label_wins, gain, _IMPOSSIBLE), 0.0)
  of_blank = tf.where(meet, tf.where(label_wins, _IMPOSSIBLE, gain), 0.0)
  totals += tf.reduce_sum(of_label[..., None] * tf.one_hot(last, classes)[:, None], 2)
  return totals + tf.reduce_sum(of_blank, 1)[..., None] * tf.one_hot(blank, classes)


def _Output(hyps: NestedMap, scores: tf.Tensor) -> NestedMap:
  return NestedMap(ids=hyps.ids, frames=hyps.frames, lengths=hyps.lengths, scores=scores)


def _Transcripts(hyps: NestedMap, unfinished: tf.Tensor, broken: tf.Tensor) -> Transcripts:
  ids, lengths, scores = interface.Results(hyps.ids, hyps.lengths, hyps.scores, broken)
  frames = tf.where(broken[:, None], 0, hyps.frames[:, 0])
  return Transcripts(ids[:, 0], frames, lengths[:, 0], scores[:, 0], unfinished & ~broken)


def _WithEnd(encoded: tf.Tensor) -> tf.Tensor:
  """Adds a frame for the hypotheses that have passed the last one."""
  return tf.pad(encoded, [[0, 0], [0, 1], [0, 0]])


def _ByRow(fn: Callable[[Any, tf.Tensor], Any], state: Any, x: tf.Tensor) -> Any:
  """Calls a function of [rows, ...] with tensors of [batch, width, ...]."""
  batch, width = shapes.GetShape(x, 2)

  def Reshaped(nest: Any, axes: int, sizes: list[Any]) -> Any:
    return tf.nest.map_structure(lambda y: tf.reshape(y, sizes + shapes.GetShape(y)[axes:]), nest)

  return Reshaped(fn(*Reshaped((state, x), 2, [batch * width])), 1, [batch, width])


def _Pick(nest: Any, indices: tf.Tensor) -> Any:
  return tf.nest.map_structure(lambda x: tf.gather(x, indices, batch_dims=1), nest)


def _Where(condition: tf.Tensor, new: Any, old: Any) -> Any:
  """Chooses between nests of [batch, width, ...] by [batch, width]."""

  def Choose(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.where(condition[(..., *[None] * (a.shape.rank - 2))], a, b)

  return tf.nest.map_structure(Choose, new, old)
