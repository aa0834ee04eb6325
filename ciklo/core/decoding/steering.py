"""What depends on a row's output so far: the penalty on repeating it, and its stop strings."""

from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import interface
from ciklo.core.decoding import stops
from ciklo.core.tensors import shapes


def Penalized(
  problem: interface.Problem, steps: int, penalty: float, read: tf.Tensor | None
) -> interface.Problem:
  """Makes the ids that a row has had less likely (Keskar et al., 2019).

  `read` [batch, any length] has those ahead of the first input, and -1 for none.
  """
  [batch] = shapes.GetShape(problem.start_ids)
  earlier = tf.zeros([batch, 0], tf.int32) if read is None else read
  count = shapes.GetShape(earlier)[1]
  places = tf.range(count + steps)

  def Step(ids: tf.Tensor, time: tf.Tensor, state: NestedMap) -> tuple[tf.Tensor, NestedMap]:
    logits, inner = problem.step(ids, time, state.inner)
    had = tf.where(tf.equal(places, count + time), ids[:, None], state.had)
    rows, classes = shapes.GetShape(logits)
    flat = tf.where(had < 0, -1, had + classes * tf.range(rows)[:, None])
    counts = tf.math.unsorted_segment_sum(tf.ones_like(had), flat, rows * classes)
    logits = tf.cast(logits, tf.float32)
    lower = tf.where(logits < 0, logits * penalty, logits / penalty)
    seen = tf.reshape(counts, [rows, classes]) > 0
    return tf.where(seen, lower, logits), NestedMap(inner=inner, had=had)

  had = tf.pad(earlier, [[0, 0], [0, steps]], constant_values=-1)
  return problem._replace(step=Step, state=NestedMap(inner=problem.state, had=had))


class Stopping:
  """Ends an output with the id that completes a stop string. A prompt has no part in one."""

  def __init__(self, automaton: stops.Automaton, given: tf.Tensor) -> None:
    """`given` [batch] counts the ids of each output that are its prompt's."""
    self._table, self._found, self._given = automaton.Table(), automaton.found, given

  def Applied(self, problem: interface.Problem) -> interface.Problem:
    """Returns the problem with these ends."""

    def Step(ids: tf.Tensor, time: tf.Tensor, state: NestedMap) -> tuple[tf.Tensor, NestedMap]:
      logits, inner = problem.step(ids, time, state.inner)
      place = tf.where(time > state.given, self._Next(state.place, ids), 0)
      return logits, NestedMap(state, inner=inner, place=place)

    def Ends(state: Any, time: tf.Tensor) -> tf.Tensor:
      whole = tf.equal(tf.gather(self._table, state.place), self._found)
      return whole & (time >= state.given)[:, None]

    state = NestedMap(inner=problem.state, given=self._given, place=tf.zeros_like(self._given))
    return problem._replace(step=Step, state=state, ends=Ends)

  def Stopped(self, found: interface.Hypotheses) -> tf.Tensor:
    """Returns [batch, hypotheses]: whether an output has a stop string."""

    def Step(s: NestedMap) -> NestedMap:
      counts = (self._given[:, None] <= s.time) & (s.time < found.lengths)
      after = self._Next(s.place, tf.gather(found.ids, s.time, axis=2))
      return NestedMap(time=s.time + 1, place=tf.where(counts, after, s.place))

    first = NestedMap(time=tf.constant(0), place=tf.zeros_like(found.lengths))
    last = interface.Loop(lambda s: tf.reduce_any(s.time < found.lengths), Step, first)
    return tf.equal(last.place, self._found)

  def _Next(self, place: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    return tf.gather_nd(self._table, tf.stack([place, ids], -1))
