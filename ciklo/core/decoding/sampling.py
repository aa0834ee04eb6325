"""Searches that follow one hypothesis: greedy decoding and sampling."""

from collections.abc import Callable

import tensorflow as tf

from ciklo.core.decoding import interface
from ciklo.core.nested_map import NestedMap
from ciklo.core.state import randomness
from ciklo.core.tensors import shapes


def Greedy(problem: interface.Problem, max_length: int) -> interface.Hypotheses:
  """Takes the likeliest id at each step."""
  return _Follow(problem, max_length, lambda log_probs, time: log_probs)


def Sample(
  problem: interface.Problem,
  max_length: int,
  seed: tf.Tensor,
  temperature: float = 1.0,
  top_k: int = 0,
  top_p: float = 1.0,
) -> interface.Hypotheses:
  """Draws each id from `Narrowed` log-probabilities, by adding Gumbel noise."""

  def Noisy(log_probs: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    own = tf.bitwise.bitwise_and(seed + tf.stack([time * 747_796_405, 0]), 2**31 - 1)
    uniform = randomness.Uniform(shapes.GetShape(log_probs), own) + 2.0**-24
    return Narrowed(log_probs / temperature, top_k, top_p) - tf.math.log(-tf.math.log(uniform))

  return _Follow(problem, max_length, Noisy)


def Narrowed(logits: tf.Tensor, top_k: int, top_p: float) -> tf.Tensor:
  """Keeps the `top_k` largest (0 for all), and of these the fewest with `top_p` of the mass."""
  if not top_k and top_p == 1:
    return logits
  classes = logits.shape[-1]
  best = tf.math.top_k(logits, min(top_k or classes, classes)).values
  if top_p < 1:
    best = tf.where(tf.cumsum(tf.nn.softmax(best), -1, exclusive=True) < top_p, best, best[:, :1])
  return tf.where(logits >= tf.reduce_min(best, -1, keepdims=True), logits, interface.IMPOSSIBLE)


def _Follow(
  problem: interface.Problem, max_length: int, rank: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
) -> interface.Hypotheses:
  def Step(s: NestedMap) -> NestedMap:
    log_probs, state = problem.LogProbs(s.last, s.time, s.state)
    tokens = tf.argmax(rank(log_probs, s.time), -1, output_type=tf.int32)
    here = s.open[:, None] & tf.equal(tf.range(max_length), s.time)
    return NestedMap(
      time=s.time + 1,
      last=tokens,
      state=state,
      open=s.open & tf.not_equal(tokens, problem.eos_id),
      ids=tf.where(here, tokens[:, None], s.ids),
      lengths=s.lengths + tf.cast(s.open, tf.int32),
      scores=s.scores + tf.where(s.open, tf.gather(log_probs, tokens, batch_dims=1), 0.0),
    )

  [batch] = shapes.GetShape(problem.start_ids)
  first = NestedMap(
    time=tf.constant(0),
    last=problem.start_ids,
    state=problem.state,
    open=tf.ones([batch], tf.bool),
    ids=tf.zeros([batch, max_length], tf.int32),
    lengths=tf.zeros([batch], tf.int32),
    scores=tf.zeros([batch]),
  )
  s = interface.Loop(lambda s: (s.time < max_length) & tf.reduce_any(s.open), Step, first)
  return interface.Hypotheses(s.ids[:, None], s.lengths[:, None], s.scores[:, None])
