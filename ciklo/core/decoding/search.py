"""The layer through which a task's params choose a search."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import beam
from ciklo.core.decoding import caches
from ciklo.core.decoding import interface
from ciklo.core.decoding import sampling
from ciklo.core.decoding import steering
from ciklo.core.decoding import stops
from ciklo.core.model import base_layer

_FIELDS_OF = {
  'beam': ['num_hyps_per_beam', 'length_normalization'],
  'greedy': [],
  'sample': ['temperature', 'top_k', 'top_p'],
}


class Search(base_layer.BaseLayer):
  """Beam search, greedy decoding or sampling."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('method', 'beam', "'beam', 'greedy' or 'sample'.")
    p.Define('max_length', 0, 'Most ids in an output, those of a prompt included.')
    p.Define('max_new_tokens', None, 'The same without the prompt. With it, max_length may be 0.')
    p.Define('stop_strings', None, 'A list of texts at which an output ends.')
    p.Define(
      'repetition_penalty', 1.0, 'Lowers the logits of the ids so far by this factor; 1 is none.'
    )
    p.Define('num_hyps_per_beam', 4, 'Beam: the number of hypotheses that are followed.')
    p.Define('length_normalization', 1.0, 'Beam: 0 ranks by probability; more favours long ones.')
    p.Define('temperature', 1.0, 'Sample: divides the logits.')
    p.Define('top_k', 0, 'Sample: if above 0, only this many of the likeliest ids are drawn.')
    p.Define('top_p', 1.0, 'Sample: only the likeliest ids that add up to this are drawn.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check, defaults = self.params, self.check, self.Params()
    check.Choice('method', _FIELDS_OF)
    p.max_new_tokens = check.Integer('max_new_tokens', optional=True)
    check.Number('repetition_penalty', ends='(]')
    texts = p.stop_strings or []
    if not isinstance(texts, (list, tuple)) or not all(isinstance(x, str) and x for x in texts):
      check.Fail('stop_strings', 'a list of texts that are not empty')
    if len(''.join(texts).encode(errors='replace')) > stops.MOST_BYTES:
      check.Fail('stop_strings', f'at most {stops.MOST_BYTES} bytes in all')
    for field, minimum in (
      ('max_length', int(not p.max_new_tokens)),
      ('num_hyps_per_beam', 1),
      ('top_k', 0),
    ):
      p.Set(**{field: check.Integer(field, minimum)})
    check.Number('length_normalization')
    check.Number('temperature', 1e-6)
    check.Number('top_p', 0, 1, '(]')
    for method, fields in _FIELDS_OF.items():
      for field in fields:
        if method != p.method and p.Get(field) != defaults.Get(field):
          check.Fail(field, f"{defaults.Get(field)} unless the method is '{method}'")

  def FProp(
    self,
    theta: NestedMap,
    step: interface.StepFn,
    state: Any,
    start_ids: tf.Tensor,
    eos_id: int,
    prompts: tf.Tensor | None = None,
    count: int = 1,
    has_caches: bool = False,
  ) -> interface.Hypotheses:
    """Decodes a batch, given as the fields of `interface.Problem`.

    Beam search returns the best `count` hypotheses. It takes more steps to be sure of more.

    `has_caches` lets the search grow each `caches.KeyValues` in `state` as it goes. `step` may then
    not need their lengths to be static.
    """
    self.check.Choice('stop_strings', [None, [], ()])  # They need `Generate`.
    steps = self.check.Integer('max_length')
    problem = interface.Problem(step, state, start_ids, eos_id, prompts)
    problem = caches.Growing(problem, steps) if has_caches else problem
    return self.Generate(problem, steps, count=count)[0]

  def Generate(
    self,
    problem: interface.Problem,
    steps: int,
    read: tf.Tensor | None = None,
    token_bytes: Callable[[], Sequence[bytes]] | None = None,
    count: int = 1,
  ) -> tuple[interface.Hypotheses, tf.Tensor]:
    """Returns the outputs, and the `interface.Ending` [batch, count] of each.

    Args:
      problem: its `limits`, if any, are the decoder's own, and may be 0.
      steps: the most ids that any output can have.
      read: [batch, any length], the ids that the state has read ahead of `start_ids`, and -1 for
        none. They count towards `max_length` and the penalty, and are no part of the outputs.
      token_bytes: gives the text that each id adds, for the stop strings.
      count: as in `FProp`.
    """
    p, zeros = self.params, tf.zeros_like(problem.start_ids)
    given, offsets = (zeros if x is None else _Count(x) for x in (problem.prompts, read))
    bounds = [] if problem.limits is None else [problem.limits]
    bounds += [p.max_length - offsets] if p.max_length and read is not None else []
    bounds += [given + p.max_new_tokens] if p.max_new_tokens else []
    limits = tf.reduce_min([zeros + steps, *bounds], 0)
    problem = problem._replace(
      limits=tf.maximum(limits, 1) if bounds else None, offsets=None if read is None else offsets
    )
    if p.repetition_penalty != 1:
      problem = steering.Penalized(problem, steps, p.repetition_penalty, read)
    if p.stop_strings:
      assert token_bytes is not None, 'Stop strings need the text of each id.'
      stopping = steering.Stopping(stops.Automaton(p.stop_strings, token_bytes()), given)
      problem = stopping.Applied(problem)
    found, room = self._Run(problem, steps, count), limits[:, None] > 0
    if bounds:
      found = found._replace(
        ids=tf.where(room[..., None], found.ids, 0), lengths=tf.where(room, found.lengths, 0)
      )
    endings = Endings(found, problem.eos_id)
    if p.stop_strings:
      endings = tf.where(stopping.Stopped(found), interface.Ending.STOP.value, endings)
    return found, tf.where(room, endings, interface.Ending.LENGTH.value)

  def _Run(self, problem: interface.Problem, steps: int, count: int) -> interface.Hypotheses:
    p = self.params
    width = p.num_hyps_per_beam if p.method == 'beam' else 1
    if not 1 <= count <= width:
      raise errors.UserError(f'{self.path} follows {width} hypotheses, and cannot return {count}.')
    if p.method == 'beam':
      return beam.BeamSearch(problem, steps, width, p.length_normalization, count)
    if p.method == 'greedy':
      return sampling.Greedy(problem, steps)
    return sampling.Sample(problem, steps, self.NextSeed(), p.temperature, p.top_k, p.top_p)


def Endings(found: interface.Hypotheses, eos_id: int | Sequence[int]) -> tf.Tensor:
  """Returns the `interface.Ending` [batch, hypotheses] of outputs that have no stop strings."""
  last, why = tf.gather(found.ids, tf.maximum(found.lengths - 1, 0), batch_dims=2), interface.Ending
  endings = tf.where(interface.IsAmong(last, eos_id), why.END.value, why.LENGTH.value)
  return tf.where(found.lengths > 0, endings, why.FAILED.value)


def _Count(ids: tf.Tensor) -> tf.Tensor:
  return tf.reduce_sum(tf.cast(ids >= 0, tf.int32), 1)
