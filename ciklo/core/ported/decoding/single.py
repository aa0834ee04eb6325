"""Lingvo's searches in which each row follows one hypothesis: greedy decoding and sampling."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.decoding import interface
from ciklo.core.decoding import rows
from ciklo.core.decoding import sampling
from ciklo.core.model import base_layer
from ciklo.core.ported.decoding import callbacks
from ciklo.core.ported.decoding import loop
from ciklo.core.state import randomness
from ciklo.core.state import scan
from ciklo.core.tensors import shapes


class _Single(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('target_sos_id', 1, "The decoder's first input.")
    p.Define('target_eos_id', 2, 'The id that ends an output.')
    p.Define('target_seq_len', 0, 'Most steps.')
    return p


class GreedySearchHelper(_Single):
  """Takes the likeliest id at each step, and of equal ones the lowest."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(name='greedy_search')

  def GreedySearchDecode(
    self,
    theta: NestedMap,
    encoder_outputs: Any,
    init_beam_search_state: Any = None,
    pre_beam_search_step_callback: Any = None,
    post_beam_search_step_callback: Any = None,
    max_steps: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Decodes a batch with the callbacks that `callbacks.Decoder` describes.

    Returns:
      Ids [batch, steps], which go on past a row's end until all have ended; lengths [batch], the
      closing id included; and whether each row has ended.
    """
    p, steps = self.params, callbacks.Steps(self, max_steps)
    functions = (
      init_beam_search_state,
      pre_beam_search_step_callback,
      post_beam_search_step_callback,
    )
    decoder = callbacks.Decoder(theta, encoder_outputs, 1, *functions)

    def Step(s: NestedMap) -> NestedMap:
      results, states = decoder.Score(s.ids, s.states, s.time)
      best = tf.argmax(results.log_probs, 1, tf.int32)
      s.ids = tf.reshape(best, shapes.GetShape(s.ids))
      s.states = decoder.Accept(s.ids, states, s.states)
      s.history = history.Put(s.history, s.time, s.ids[:, 0])
      s.lengths += tf.cast(~s.done, tf.int32)
      s.done |= tf.equal(s.ids[:, 0], p.target_eos_id)
      return s

    _, ids, states = decoder.Start(p.target_sos_id)
    zeros = tf.zeros_like(ids[:, 0])
    history = loop.History(zeros, steps)
    first = NestedMap(ids=ids, states=states, history=history.start, lengths=zeros, done=zeros > 0)
    s = loop.Run(lambda s: (s.time < steps) & ~tf.reduce_all(s.done), Step, first)
    return tf.transpose(history.Stack(s.history)), s.lengths, s.done


class TargetSequenceSampler(_Single):
  """Draws each id, among those that `nucleus_p`, `epsilon` and `top_k` leave in this order."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('target_eoc_id', -1, "A transducer's blank, which ends the last chunk; or -1.")
    p.Define('top_k', 0, 'If above 0, only this many of the likeliest ids are drawn.')
    carried.Hints(p, 'A draw normalises the logits in any case.', top_k_renormalize=True)
    p.Define('nucleus_p', 1.0, 'Only the likeliest ids that add up to this are drawn.')
    p.Define('epsilon', 0.0, 'Only ids of at least this probability are drawn.')
    p.Define('eps_fail_safe', True, 'If none has it: the likeliest. If false: any, evenly.')
    p.Define('temperature', 1.0, 'Divides the logits that are left.')
    p.Define('use_stop_fn', False, 'With use_recurrent: logits are 0 once all rows draw an end.')
    p.Define('num_hyps_per_beam', 1, 'Samples for each example.')
    p.Define('use_recurrent', False, 'Whether the logits have gradients. All steps then run.')
    p.name = 'target_sequence_sampler'
    return p

  def Sample(
    self,
    decoder_theta: NestedMap,
    encoder_outputs: Any,
    random_seed: Any,
    init_state_callback: Any,
    pre_step_callback: Any,
    post_step_callback: Any,
    init_step_ids: tf.Tensor | None = None,
  ) -> NestedMap:
    """Samples with the callbacks that `callbacks.Decoder` describes; `post` gets ids as [rows].

    The draws follow from the scalar `random_seed`, and are the same with and without XLA.

    Returns:
      `ids` and `paddings` as [rows, target_seq_len], with `target_eos_id` after each end; and the
      decoder's `logits`, as [rows, target_seq_len, classes].
    """
    p, check, steps = self.params, self.check, callbacks.Steps(self)
    check.Number('temperature', ends='(]')
    check.Number('nucleus_p', 0, 1)
    check.Number('epsilon')
    check.Integer('top_k', 0)
    functions = init_state_callback, pre_step_callback, post_step_callback
    width = check.Integer('num_hyps_per_beam')
    decoder = callbacks.Decoder(decoder_theta, encoder_outputs, width, *functions)
    first, ids, states = decoder.Start(p.target_sos_id)
    given = tf.fill(shapes.GetShape(ids, 1), p.target_sos_id)
    ids = given if init_step_ids is None else tf.cast(init_step_ids, tf.int32)
    seed = tf.convert_to_tensor(random_seed, dtype_hint=tf.int32)

    def Step(s: NestedMap, time: tf.Tensor) -> tuple[NestedMap, NestedMap]:
      results, states = decoder.Score(s.ids[:, None], s.states, time)
      logits = tf.ensure_shape(results.log_probs, first.log_probs.shape)
      drawn = self._Draw(logits, tf.stack([seed, tf.cast(time, seed.dtype)]))
      if p.target_eoc_id >= 0 and 'is_last_chunk' in results:
        closes = results.is_last_chunk & tf.equal(drawn, p.target_eoc_id)
        drawn = tf.where(closes, p.target_eos_id, drawn)
      drawn = tf.ensure_shape(drawn, s.ids.shape)
      new = NestedMap(ids=drawn, states=decoder.Accept(drawn, states, s.states))
      return new, NestedMap(ids=drawn, logits=tf.cast(logits, first.log_probs.dtype))

    def Recorded(s: NestedMap) -> NestedMap:
      new, row = Step(s, s.time)
      new.found = kept.TransformWithKey(lambda name, x: x.Put(s.found[name], s.time, row[name]))
      return new

    def GoOn(s: NestedMap) -> tf.Tensor:
      ended = (s.time > 0) & tf.reduce_all(tf.equal(s.ids, p.target_eos_id))
      return (s.time < steps) & ~ended

    s = NestedMap(ids=ids, states=states)
    if p.use_recurrent:
      _, found = scan.Scan(Step, s, tf.range(steps))
      if p.use_stop_fn:
        stopped = _AfterFirst(tf.reduce_all(tf.equal(found.ids, p.target_eos_id), 1))
        found.logits *= tf.cast(~stopped, found.logits.dtype)[:, None, None]
    else:
      like = NestedMap(ids=ids, logits=first.log_probs)
      kept = like.Transform(lambda x: loop.History(x, steps))
      s = loop.Run(GoOn, Recorded, NestedMap(s, found=kept.Transform(lambda x: x.start)))
      found = kept.TransformWithKey(lambda name, x: x.Stack(s.found[name]))
    padded = _AfterFirst(tf.equal(found.ids, p.target_eos_id))
    return NestedMap(
      ids=tf.transpose(tf.where(padded, p.target_eos_id, found.ids)),
      paddings=tf.transpose(tf.cast(padded, found.logits.dtype)),
      logits=tf.transpose(found.logits, [1, 0, 2]),
    )

  def _Draw(self, logits: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Maps [rows, classes] to ids [rows]."""
    p, logits = self.params, tf.stop_gradient(tf.cast(logits, tf.float32))
    if p.nucleus_p < 1:  # An id that is as likely as one of the nucleus belongs to it.
      kept = interface.Possible(sampling.Narrowed(logits, 0, p.nucleus_p))
      least = tf.reduce_min(tf.where(kept, logits, logits.dtype.max), -1, keepdims=True)
      logits = tf.where(logits >= least, logits, interface.IMPOSSIBLE)
    if p.epsilon:
      probs, least = tf.nn.softmax(logits), p.epsilon
      if p.eps_fail_safe:
        least = tf.minimum(tf.reduce_max(probs, -1, keepdims=True), least)
      logits = tf.where(probs >= least, logits, interface.IMPOSSIBLE)
    if not p.top_k:
      return _Categorical(logits, p.temperature, seed)
    best, ids = tf.math.top_k(logits, tf.minimum(int(p.top_k), shapes.GetShape(logits)[1]))
    return rows.Pick(ids, _Categorical(best, p.temperature, seed))


def _AfterFirst(marks: tf.Tensor) -> tf.Tensor:
  """Whether an earlier step of [time, ...] is marked."""
  return tf.cumsum(tf.cast(marks, tf.int32), exclusive=True) > 0


def _Categorical(logits: tf.Tensor, temperature: float, seed: tf.Tensor) -> tf.Tensor:
  """Draws as `tf.random.stateless_categorical` does on one core, but alike on every device."""
  words = randomness.Uniform([shapes.GetShape(logits)[0], 2], seed)
  # That op's number for a row starts with the low 20 bits of the first of two words.
  uniform = tf.math.floormod(words[:, :1] * 8, 1.0) + words[:, 1:] * 2.0**-20
  weights = tf.exp((logits - tf.reduce_max(logits, -1, keepdims=True)) / temperature)
  mass = tf.cumsum(weights, -1)
  reached = (mass > tf.minimum(uniform, 1 - 2.0**-20) * mass[:, -1:]) & (weights > 0)
  return tf.argmax(tf.cast(reached, tf.int32), -1, tf.int32)
