"""Goes on from prompts of unequal lengths, which a body reads in one pass if it can."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import caches
from ciklo.core.decoding import interface
from ciklo.core.decoding import search as search_lib
from ciklo.core.model import base_layer
from ciklo.core.tensors import shapes
from ciklo.tasks.lm import transformer

REASONS = [ending.name.lower() for ending in interface.Ending]


def Continue(
  task: Any,
  theta: NestedMap,
  ids: tf.Tensor,
  counts: tf.Tensor,
  ends: int | Sequence[int],
  longest: int | None = None,
) -> NestedMap:
  """Returns the `ids` [batch, time] of the prompts with what follows, `length` and `ending`.

  Args:
    task: has a `softmax`, a `body` and a `search`.
    theta: its weights.
    ids: [batch, any length], the prompts.
    counts: [batch], the length of each without its first id.
    ends: the ids that end an output.
    longest: the most positions that the body has, if it has a limit.
  """
  search, body = task.search, task.body
  p, (batch, width) = search.params, shapes.GetShape(ids)
  total = p.max_length or width - 1 + p.max_new_tokens
  total, first = min(total, longest or total), ids[:, 0]
  counts, has_caches = tf.minimum(counts, total), isinstance(body, transformer.StackBody)

  def Step(ids: tf.Tensor, time: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
    x = task.softmax.EmbLookup(theta.softmax, ids)
    x, state = body.ExtendStep(theta.body, x, state, time)
    return task.softmax.Logits(theta.softmax, x), state

  def TokenBytes() -> Sequence[bytes]:
    return task.input.prepared_tokenizer.TokenBytes()

  own_search = base_layer.Overrides(type(search), search_lib.Search, 'FProp')
  if body.CanPrefill(total) and not own_search:
    # The prompts end together, so that each step writes to one place of the caches.
    steps, size = min(total, p.max_new_tokens or total), min(width - 1, total)
    if caches.MayGrow() or ids.shape[0] is None:
      size = tf.maximum(tf.reduce_max(counts), 1)
    places = tf.range(size) - (size - counts)[:, None]
    read = tf.where(places < 0, -1, _Take(ids, places))
    x = task.softmax.EmbLookup(theta.softmax, tf.maximum(read, 0))
    problem = interface.Problem(
      lambda ids, time, state: Step(ids, size + time, caches.WithRoom(state, size + time)),
      body.Prefill(theta.body, x, tf.cast(read < 0, tf.float32), steps),
      _Take(ids, counts),
      ends,
      limits=total - counts,
    )
    found, endings = search.Generate(problem, steps, read, TokenBytes)
  else:
    prompts = tf.where(tf.range(width - 1) < counts[:, None], ids[:, 1:], -1)
    state, counts = body.InitStates(theta.body, batch, total), tf.zeros_like(counts)
    if own_search:
      found = search.FProp(theta.search, Step, state, first, ends, prompts, has_caches=has_caches)
      endings = search_lib.Endings(found, ends)
    else:
      problem = interface.Problem(Step, state, first, ends, prompts)
      problem = caches.Growing(problem, total) if has_caches else problem
      found, endings = search.Generate(problem, total, None, TokenBytes)
  places, length = tf.tile(tf.range(total + 1)[None], [batch, 1]), 1 + counts + found.lengths[:, 0]
  after = _Take(found.ids[:, 0], places - counts[:, None] - 1)
  whole = tf.where(places <= counts[:, None], _Take(ids, places), after)
  return NestedMap(
    ids=tf.where(places < length[:, None], whole, 0), length=length, ending=endings[:, 0]
  )


def _Take(x: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
  """Gathers within each row. A place outside it gives the nearest entry."""
  return tf.gather(x, tf.clip_by_value(places, 0, shapes.GetShape(x)[1] - 1), batch_dims=1)
