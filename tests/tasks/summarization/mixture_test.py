import hypothesis
from hypothesis import strategies as st
import numpy as np
from scipy import special
import tensorflow as tf

from ciklo.tasks.summarization import mixture

GATES = st.sampled_from([-np.inf, -200, -1, 0, 3, 200, np.inf])


@hypothesis.given(st.lists(st.integers(0, 7), min_size=5, max_size=5), st.integers(1, 5), GATES)
def test_it_is_the_sum_of_generating_and_of_each_real_place(ids, length, gate):
  rng, real = np.random.RandomState(length), np.arange(5) < length
  logits, weights = rng.randn(3), rng.rand(5) * real * [1, 0, 1, 1, 1]
  weights /= weights.sum()
  wanted = np.pad(special.expit(gate) * special.softmax(logits), [0, 5])
  np.add.at(wanted, ids, special.expit(-gate) * weights)
  # Even attention that wrongly has weight on the padding gives it no mass.
  given = [tf.constant([[x] * 8], tf.float32) for x in (logits, [gate], weights + ~real)]
  with tf.GradientTape() as tape:
    tape.watch(given)
    mixed = mixture.Mixture(*given, tf.constant([ids]), tf.constant([1.0 - real], tf.float32))
    each, whole = mixed.Of(tf.range(8)[None])[0], mixed.All()[0, 0]
  np.testing.assert_allclose(np.exp(whole), wanted, atol=1e-6)
  np.testing.assert_allclose(each, whole, rtol=1e-5, atol=1e-6)
  possible = np.isin(range(8), [0, 1, 2, *ids[:length]])
  assert (each[possible] > -100).numpy().all() and not np.exp(each[~possible]).any()
  assert all(np.isfinite(x).all() for x in tape.gradient(each, given))


def test_coverage_counts_only_weight_that_comes_again():
  attention = tf.constant([[[1, 0, 0], [0, 0.75, 0.25], [0.5, 0, 0.5]]])
  np.testing.assert_allclose(mixture.CoverageLoss(attention), [[0, 0, 0.75]])
