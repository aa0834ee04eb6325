import functools
import itertools

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core.tensors import rnnt
from tests.support import runs
from tests.support import vectors

DTYPES = [(tf.float32, 5e-4), (tf.bfloat16, 4e-3)]


def LossAndGradient(logits, frames, labels, lengths, blank, weights=1.0):
  with tf.GradientTape() as tape:
    tape.watch(logits := tf.convert_to_tensor(logits))
    loss = rnnt.Loss(logits, *(tf.cast(x, tf.int32) for x in (frames, labels, lengths)), blank)
    total = loss * weights
  return loss, tape.gradient(total, logits)


@functools.cache
def Traced():
  """Returns `LossAndGradient` as one graph for all sizes, with the blank 1."""
  types = [(4, tf.float32), (1, tf.int32), (2, tf.int32), (1, tf.int32), (1, tf.float32)]
  specs = [tf.TensorSpec([None] * rank, dtype) for rank, dtype in types]
  return tf.function(lambda *x: LossAndGradient(*x[:4], 1, x[4]), specs, autograph=False)


def LogSoftmax(logits):
  logits = np.float64(logits)
  return logits - np.logaddexp.reduce(logits, -1, keepdims=True)


def ByAlignments(logits, labels, blank):
  """Returns the loss and the gradient of a row without padding, from each of its alignments."""
  log_probs, steps = LogSoftmax(logits), len(logits) + len(labels)
  total, taken = 0.0, np.zeros_like(log_probs)
  for places in itertools.combinations(range(steps - 1), len(labels)):
    path, u = np.zeros(logits.shape, bool), 0
    for step in range(steps):
      path[step - u, u, labels[u] if step in places else blank] = True
      u += step in places
    total += (chance := np.exp(log_probs[path].sum()))
    taken += chance * path
  return -np.log(total), (np.exp(log_probs) * taken.sum(-1, keepdims=True) - taken) / total


def ByRecursion(logits, labels, blank):
  """The same from the equations of Graves (2012), a point at a time."""
  log_probs, (time, places, _) = LogSoftmax(logits), logits.shape
  alpha, beta = np.full((2, time + 1, places), -np.inf)
  alpha[0, 0] = beta[-1, -1] = 0
  edges = []
  for t, u in np.ndindex(time, places):
    edges += [((t, u), blank, (t + 1, u))] + [((t, u), k, (t, u + 1)) for k in labels[u : u + 1]]
  for start, k, end in edges:
    alpha[end] = np.logaddexp(alpha[end], alpha[start] + log_probs[start][k])
  for start, k, end in reversed(edges):
    beta[start] = np.logaddexp(beta[start], beta[end] + log_probs[start][k])
  taken = np.zeros_like(log_probs)
  for start, k, end in edges:
    taken[start][k] = np.exp(alpha[start] + log_probs[start][k] + beta[end] - beta[0, 0])
  return -beta[0, 0], np.exp(log_probs) * taken.sum(-1, keepdims=True) - taken


def Batch(sizes, seed=0, scale=2.0, classes=4, spare=(0, 0)):
  """Returns the arguments for rows of (frames, labels), with rubbish in the padding."""
  rng, (frames, lengths) = np.random.RandomState(seed), np.int32(sizes).T
  time, longest = frames.max() + spare[0], lengths.max() + spare[1]
  logits = rng.choice(np.float32([np.nan, np.inf, -np.inf, 3]), (len(sizes), time, longest + 1, 1))
  logits, labels = np.tile(logits, classes), np.int32(rng.randint(-9, 99, (len(sizes), longest)))
  for i, (t, u) in enumerate(sizes):
    logits[i, :t, : u + 1] = scale * rng.randn(t, u + 1, classes)
    labels[i, :u] = rng.choice([0, *range(2, classes)], u)
  return logits, frames, labels, lengths


def Expected(reference, logits, frames, labels, lengths):
  losses, gradient = np.zeros(len(logits)), np.zeros(logits.shape)
  for i, (t, u) in enumerate(zip(frames, lengths, strict=True)):
    if t:
      losses[i], gradient[i, :t, : u + 1] = reference(logits[i, :t, : u + 1], labels[i, :u], 1)
  return losses, gradient


@pytest.mark.parametrize('reference, most', [(ByAlignments, 4), (ByRecursion, 12)])
@hypothesis.given(data=st.data(), seed=st.integers(0, 999), scale=st.sampled_from([0, 1, 10]))
def test_loss_and_gradient_are_those_of_each_row_without_padding(
  reference, most, data, seed, scale
):
  sizes = st.lists(st.tuples(st.integers(0, most), st.integers(0, most)), min_size=1, max_size=3)
  spare = data.draw(st.tuples(st.integers(0, 2), st.integers(0, 2)))
  batch = Batch(data.draw(sizes), seed, scale, spare=spare)
  weights = np.float32([1, -0.5, 2][: len(batch[0])])
  (loss, gradient), wanted = Traced()(*batch, weights), Expected(reference, *batch)
  np.testing.assert_allclose(loss, wanted[0], rtol=1e-5, atol=1e-5)
  np.testing.assert_allclose(gradient, wanted[1] * weights[:, None, None, None], atol=1e-4)


def test_loss_and_gradient_are_torchaudios():
  [case] = vectors.Load('rnnt')
  loss, gradient = LossAndGradient(**case['inputs'])
  np.testing.assert_allclose(loss, case['outputs']['loss'], rtol=1e-5)
  np.testing.assert_allclose(gradient, case['outputs']['gradient'], atol=1e-5)


@pytest.mark.parametrize('dtype, tolerance', runs.Slow(DTYPES, but=DTYPES[1:]))
def test_xla_compiles_it_and_long_rows_stay_accurate(dtype, tolerance):
  logits, *rest = Batch([(200, 40), (0, 3), (5, 0), (2, 30)], classes=9)
  logits = tf.cast(logits, dtype)
  compiled = tf.function(LossAndGradient, jit_compile=True, autograph=False)
  loss, gradient = compiled(logits, *rest, 1)
  wanted = Expected(ByRecursion, np.float32(logits), *rest)
  assert (loss.dtype, gradient.dtype) == (tf.float32, dtype)
  np.testing.assert_allclose(loss, wanted[0], rtol=1e-5)
  np.testing.assert_allclose(np.float32(gradient), wanted[1], atol=tolerance)


def test_a_logit_of_minus_infinity_rules_out_its_alignments():
  logits, _, labels, _ = batch = Batch([(3, 2), (3, 2)])
  logits[0, 1, 1, 1] = logits[1, :, 0, labels[1, 0]] = -np.inf
  loss, gradient = Traced()(*batch, np.ones(2, np.float32))
  wanted = ByAlignments(logits[0], labels[0], 1)
  np.testing.assert_allclose(loss, [wanted[0], 0], rtol=1e-5)
  np.testing.assert_allclose(gradient, [wanted[1], 0 * wanted[1]], atol=1e-5)


def test_a_nan_or_a_wrong_label_spoils_its_own_row_alone():
  logits, _, labels, _ = batch = Batch([(3, 2)] * 5)
  logits[0, 1, 1, 3], labels[1:4, 1] = np.nan, [1, 4, -1]
  loss, gradient = tf.function(LossAndGradient, jit_compile=True, autograph=False)(*batch, 1)
  assert np.isnan(loss).tolist() == np.isnan(gradient).any((1, 2, 3)).tolist() == [1, 1, 1, 1, 0]


def test_logits_need_one_more_place_than_the_labels():
  with pytest.raises(ValueError, match='Expected shape'):
    LossAndGradient(np.zeros((1, 3, 2, 4), np.float32), [3], [[2, 2]], [2], 0)
