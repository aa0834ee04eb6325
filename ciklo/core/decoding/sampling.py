"""Searches that follow one hypothesis: greedy decoding and sampling."""

from collections.abc import Callable

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import interface
from ciklo.core.state import randomness
from ciklo.core.tensors import shapes

# Probabilities of 0.4 and 0.3 reach a `top_p` of 0.7, whichever way their sum is rounded.
_ROUNDING = 1e-6


def Greedy(problem: interface.Problem, max_length: int) -> interface.Hypotheses:
  """Takes the likeliest id at each step, and of equal ones the lowest."""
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
    # With the best at 0, the noise is not lost to rounding at any temperature.
    logits = log_probs - tf.reduce_max(log_probs, -1, keepdims=True)
    return Narrowed(logits, top_k, top_p, temperature) - tf.math.log(-tf.math.log(uniform))

  return _Follow(problem, max_length, Noisy)


def Narrowed(logits: tf.Tensor, top_k: int, top_p: float, temperature: float = 1.0) -> tf.Tensor:
  """Keeps the `top_k` largest (0 for all), and of these the fewest with `top_p` of the mass.

  Of equal logits the lower ids stay. The mass and the result are those at `temperature`.
  """

  def Tempered(x: tf.Tensor) -> tf.Tensor:
    return tf.where(interface.Possible(x), x / min(temperature, 1e30), interface.IMPOSSIBLE)

  if not top_k and top_p == 1:
    return Tempered(logits)
  classes = shapes.GetShape(logits)[-1]
  best, ids = tf.math.top_k(logits, min(top_k, classes) if top_k else classes)
  least, its_id = best[:, -1:], ids[:, -1:]
  if top_p < 1:
    mass = tf.cumsum(tf.nn.softmax(Tempered(best)), -1)[:, :-1]
    last = tf.reduce_sum(tf.cast(mass < top_p * (1 - _ROUNDING), tf.int32), -1, keepdims=True)
    least, its_id = (tf.gather(x, last, batch_dims=1) for x in (best, ids))
  kept = (logits > least) | (tf.equal(logits, least) & (tf.range(classes) <= its_id))
  return tf.where(kept, Tempered(logits), interface.IMPOSSIBLE)


def _Follow(
  problem: interface.Problem, max_length: int, rank: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
) -> interface.Hypotheses:
  def Step(s: NestedMap) -> NestedMap:
    log_probs, state = problem.LogProbs(s.last, s.time, s.state)
    broken = tf.math.is_nan(log_probs[:, 0])
    ranks = tf.where(broken[:, None], 0.0, rank(log_probs, s.time))
    tokens = tf.argmax(ranks, -1, output_type=tf.int32)
    scores = s.scores + tf.where(s.open, tf.gather(log_probs, tokens, batch_dims=1), 0.0)
    here = s.open[:, None] & tf.equal(tf.range(max_length), s.time)
    ended = interface.IsAmong(tokens, problem.eos_id)
    if problem.limits is not None:
      ended |= s.time + 1 >= problem.limits
    if problem.ends:
      ended |= tf.gather(problem.ends(state, s.time), tokens, batch_dims=1)
    return NestedMap(
      time=s.time + 1,
      last=tokens,
      state=state,
      open=s.open & ~ended & interface.Possible(scores),
      ids=tf.where(here, tokens[:, None], s.ids),
      lengths=s.lengths + tf.cast(s.open, tf.int32),
      scores=scores,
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
  broken = tf.math.is_nan(s.scores)
  return interface.Results(s.ids[:, None], s.lengths[:, None], s.scores[:, None], broken)
