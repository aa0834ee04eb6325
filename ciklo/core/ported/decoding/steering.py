"""Changes to a decoder's log-probabilities that have states of their own in a beam search."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import rows
from ciklo.core.state import randomness
from ciklo.core.tensors import checks
from ciklo.core.tensors import shapes

LARGE_NEGATIVE_NUMBER = -1e9


class Steering:
  """`own` is its part of the states, as [rows, ...]."""

  def Start(self, log_probs: tf.Tensor) -> NestedMap:
    """Returns the first `own`."""
    raise NotImplementedError

  def Apply(
    self, own: NestedMap, log_probs: tf.Tensor, ids: tf.Tensor, time: tf.Tensor, width: int
  ) -> tf.Tensor:
    """Returns other log-probabilities [rows, classes] after `ids` [rows, 1], and updates `own`."""
    raise NotImplementedError

  def Accept(self, own: NestedMap, ids: tf.Tensor) -> None:
    """Updates `own` for the chosen `ids` [rows, 1]."""


class Bias(Steering):
  """Moves the share `targets.weights` of the probability to `targets.labels` [batch, time]."""

  def __init__(self, targets: NestedMap, only_if_consistent: bool) -> None:
    weights = tf.cast(targets.weights, tf.float32) * (1 - tf.cast(targets.paddings, tf.float32))
    message = checks.Mistake('the weights of a biased decode have to be from 0 to 1.')
    weights = checks.with_dependencies(
      [checks.Check((weights >= 0) & (weights <= 1), message)], weights
    )
    # The last column stands for all steps past the targets.
    self._labels = tf.pad(tf.cast(targets.labels, tf.int32), [[0, 0], [0, 1]])
    self._weights = tf.pad(weights, [[0, 0], [0, 1]])
    self._only_if_consistent = only_if_consistent

  def Start(self, log_probs: tf.Tensor) -> NestedMap:
    return NestedMap(consistent=tf.ones(shapes.GetShape(log_probs, 1), tf.bool))

  def Apply(
    self, own: NestedMap, log_probs: tf.Tensor, ids: tf.Tensor, time: tf.Tensor, width: int
  ) -> tf.Tensor:
    def At(x: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
      column = tf.clip_by_value(step, 0, shapes.GetShape(x)[1] - 1)
      return tf.tile(tf.gather(x, column, axis=1), [width])

    own.consistent &= tf.equal(time, 0) | tf.equal(ids[:, 0], At(self._labels, time - 1))
    share = At(self._weights, time)
    share = (tf.where(own.consistent, share, 0.0) if self._only_if_consistent else share)[:, None]
    wanted = tf.one_hot(At(self._labels, time), shapes.GetShape(log_probs)[1])
    mixed = tf.math.log(tf.maximum((1 - share) * tf.exp(log_probs) + share * wanted, 1e-12))
    return tf.where(tf.reduce_any(self._weights > 0), mixed, log_probs)


class Gumbel(Steering):
  """Makes a beam a sample without replacement (Kool et al., 2019), from the likeliest `count` ids.

  `options` has `top_p_threshold` and `seed` as [batch], and `src_ids` and `src_paddings` as
  [batch, time]. An example's noise follows from its seed and its source. If no threshold is above
  0, nothing changes.
  """

  def __init__(self, options: NestedMap, count: int) -> None:
    self._count, self._top_p = count, tf.cast(options.top_p_threshold, tf.float32)
    self.enabled = tf.reduce_any(self._top_p > 0)
    source = options.src_ids * tf.cast(1 - options.src_paddings, options.src_ids.dtype)
    self._seeds = tf.cast(options.seed, source.dtype) + tf.reduce_sum(source, 1)

  def Start(self, log_probs: tf.Tensor) -> NestedMap:
    [count] = shapes.GetShape(log_probs, 1)
    one, few = tf.zeros([count, 1]), tf.zeros([count, self._count])
    proposed = NestedMap(
      top_k_ids=tf.zeros_like(few, tf.int32),
      top_k_log_probs=few,
      new_perturbed_cumulative_log_probs=few,
    )
    return NestedMap(
      cumulative_log_probs=one, perturbed_cumulative_log_probs=one, tmp_states=proposed
    )

  def Apply(
    self, own: NestedMap, log_probs: tf.Tensor, ids: tf.Tensor, time: tf.Tensor, width: int
  ) -> tf.Tensor:
    best, best_ids = tf.math.top_k(log_probs, self._count)
    top_p = tf.tile(tf.minimum(tf.reshape(self._top_p, [-1, 1]), 1.0), [width, 1])
    kept = (tf.cumsum(tf.exp(best), -1, exclusive=True) < top_p) | (tf.range(self._count) < 1)
    totals = own.cumulative_log_probs + tf.where(kept, best, LARGE_NEGATIVE_NUMBER)
    noisy, bound = totals + self._Noise(time, width), own.perturbed_cumulative_log_probs
    # Conditions the draws on their largest being the parent's: the paper's appendix B.3.
    gaps = tf.maximum(-tf.exp(noisy - tf.reduce_max(noisy, -1, keepdims=True)), -1.0)
    drops = tf.nn.softplus(bound - noisy + tf.math.log1p(gaps))
    own.tmp_states = NestedMap(
      top_k_ids=best_ids, top_k_log_probs=best, new_perturbed_cumulative_log_probs=bound - drops
    )
    numbers = tf.zeros_like(best_ids) + tf.range(shapes.GetShape(best)[0])[:, None]
    never = tf.fill(shapes.GetShape(log_probs), LARGE_NEGATIVE_NUMBER)
    perturbed = tf.tensor_scatter_nd_update(never, tf.stack([numbers, best_ids], -1), -drops)
    return tf.where(self.enabled, perturbed, log_probs)

  def Accept(self, own: NestedMap, ids: tf.Tensor) -> None:
    proposed = own.tmp_states
    place = tf.argmax(tf.cast(tf.equal(proposed.top_k_ids, ids), tf.int32), 1, tf.int32)[:, None]
    own.cumulative_log_probs += rows.Pick(proposed.top_k_log_probs, place)
    perturbed = proposed.new_perturbed_cumulative_log_probs
    own.perturbed_cumulative_log_probs = rows.Pick(perturbed, place)

  def _Noise(self, time: tf.Tensor, width: int) -> tf.Tensor:
    @tf.autograph.experimental.do_not_convert
    def OfExample(seed: tf.Tensor) -> tf.Tensor:
      return randomness.Uniform([width, self._count], tf.stack([seed, tf.cast(time, seed.dtype)]))

    uniform = tf.map_fn(OfExample, self._seeds, fn_output_signature=tf.float32)
    uniform = tf.reshape(tf.transpose(uniform, [1, 0, 2]), [-1, self._count])
    return -tf.math.log(-tf.math.log(tf.maximum(uniform, 2.0**-24)))


def Steered(
  steerings: Sequence[Steering], width: int, by_example: bool, init: Any, pre: Any, post: Any
) -> tuple[Any, Any, Any]:
  """Returns a decoder's callbacks with `steerings`. `by_example` is the layout of its states."""
  keys: list[str] = []

  def Taken(states: NestedMap) -> NestedMap:
    return NestedMap({key: states[key] for key in keys}).Transform(lambda x: Turned(x, False))

  def Stored(states: NestedMap, own: NestedMap) -> NestedMap:
    return NestedMap(states, **own.Transform(lambda x: Turned(x, True)))

  def Turned(x: tf.Tensor, to_states: bool) -> tf.Tensor:
    if not by_example:
      return x
    shape = shapes.GetShape(x)
    return tf.reshape(rows.ByExample(x, width if to_states else shape[0] // width), shape)

  def Init(*args: Any) -> tuple[NestedMap, NestedMap]:
    results, states = init(*args)
    own = NestedMap({k: x for one in steerings for k, x in one.Start(results.log_probs).items()})
    keys[:] = own
    return results, Stored(states, own)

  def Pre(
    theta: Any, encoded: Any, ids: tf.Tensor, states: NestedMap, hyps: int, step: Any, *args: Any
  ) -> tuple[NestedMap, NestedMap]:
    own, time = Taken(states), states.get('time_step', step)
    results, states = pre(theta, encoded, ids, states, hyps, step, *args)
    log_probs = tf.cast(results.log_probs, tf.float32)
    for one in steerings:
      log_probs = one.Apply(own, log_probs, ids, time, width)
    return NestedMap(results, log_probs=log_probs), Stored(states, own)

  def Post(theta: Any, encoded: Any, ids: tf.Tensor, states: NestedMap) -> NestedMap:
    own = Taken(states)
    for one in steerings:
      one.Accept(own, ids)
    return Stored(post(theta, encoded, ids, states), own)

  return Init, Pre, Post
