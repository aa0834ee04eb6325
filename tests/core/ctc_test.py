import itertools

import hypothesis
from hypothesis import strategies as st
import numpy as np
import tensorflow as tf

from ciklo.core.tensors import ctc


def test_loss_and_gradient_are_tensorflows_and_zero_where_the_frames_are_too_few():
  logits = tf.constant(np.random.RandomState(0).randn(5, 7, 4), tf.float32)
  labels = tf.constant([[0, 0, 1], [2, 1, 2], [1, 0, 0], [2, 2, 2], [1, 1, 1]])
  lengths, frames = tf.constant([3, 3, 0, 1, 3]), tf.constant([7, 3, 4, 1, 4])
  with tf.GradientTape(persistent=True) as tape:
    tape.watch(logits)
    own = ctc.Loss(logits, frames, labels, lengths, blank=3)
    wanted = tf.nn.ctc_loss(labels[:4], logits[:4], lengths[:4], frames[:4], False, blank_index=3)
  np.testing.assert_allclose(own, [*wanted, 0], rtol=1e-5)
  np.testing.assert_allclose(tape.gradient(own, logits), tape.gradient(wanted, logits), atol=1e-5)


def test_frames_that_do_not_count_may_hold_anything():
  clean, results = np.random.RandomState(0).randn(1, 4, 3), []
  for logits in (clean, np.pad(clean, [[0, 0], [0, 3], [0, 0]], constant_values=np.nan)):
    with tf.GradientTape() as tape:
      tape.watch(x := tf.constant(logits, tf.float32))
      loss = ctc.Loss(x, tf.constant([4]), tf.constant([[0, 1]]), tf.constant([2]), blank=2)
    results.append([*loss, tf.norm(tape.gradient(loss, x))])
  np.testing.assert_allclose(*results, rtol=1e-5)


def test_a_nan_that_counts_shows_and_too_long_is_the_loss_of_the_impossible():
  logits = tf.constant([[[0.0, np.nan]] * 2, [[0.0, 0.0]] * 2])
  found = ctc.Loss(
    logits, tf.constant([2, 2]), tf.zeros([2, 2], tf.int32), tf.constant([1, 2]), 1, 7.0
  )
  np.testing.assert_array_equal(found, [np.nan, 7])


@hypothesis.given(st.lists(st.integers(0, 2), min_size=1, max_size=8), st.data())
def test_greedy_joins_equal_neighbours_and_then_drops_blanks(path, data):
  count = data.draw(st.integers(0, len(path)))
  logits = np.log(np.where(np.eye(3)[path], 0.8, 0.1))
  found = ctc.Greedy(tf.constant(logits[None]), tf.constant([count]), blank=1)
  firsts = [next(own) for _, own in itertools.groupby(enumerate(path[:count]), lambda x: x[1])]
  wanted, [length] = [x for x in firsts if x[1] != 1], found.lengths.numpy()
  assert list(zip(found.frames[0, :length], found.ids[0, :length], strict=True)) == wanted
  assert not np.any(found.ids[0, length:])
  np.testing.assert_allclose(found.scores, [count * np.log(0.8)], atol=1e-5)
