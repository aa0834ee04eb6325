"""A decoder as Lingvo's searches see it: three functions, and a nest of states."""

from collections.abc import Callable
import dataclasses
import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import rows
from ciklo.core.model import base_layer
from ciklo.core.tensors import shapes

# The states of a fused language model whose last axis is that of the hypotheses.
POSSIBLY_TIME_MAJOR_STATE_KEYS = [
  f'{prefix}fusion_states.lm_states.prev_{name}'
  for prefix in ('misc_states.', '')
  for name in ('ids', 'paddings')
]
_CELL_SEED = re.compile(r'rnn_states\[\d+\]\.r')


@dataclasses.dataclass(frozen=True)
class Decoder:
  """Row i of the callbacks' tensors belongs to the example i % batch.

  Attributes:
    theta: the decoder's.
    encoder_outputs: whatever the callbacks need of the source.
    width: the hypotheses of each example.
    init: maps (theta, encoder_outputs, width) to results and states.
    pre: maps (theta, encoder_outputs, ids [rows, 1], states, width, step) to results and states.
      Results have `log_probs` [rows, classes], and for a beam `atten_probs` [rows, source_time].
    post: maps (theta, encoder_outputs, the chosen ids, states) to states.
  """

  theta: Any
  encoder_outputs: Any
  width: int
  init: Any
  pre: Any
  post: Any

  def Start(self, sos_id: int) -> tuple[NestedMap, tf.Tensor, Any]:
    """Returns the first results, ids [rows, 1] and states."""
    results, states = self.init(self.theta, self.encoder_outputs, self.width)
    count = shapes.GetShape(results.log_probs, 1)[0]
    ids = results['step_ids'] if 'step_ids' in results else tf.fill([count, 1], sos_id)
    return results, tf.reshape(tf.cast(ids, tf.int32), [count, 1]), _AsTensors(states)

  def Score(self, ids: tf.Tensor, states: Any, time: tf.Tensor) -> tuple[NestedMap, Any]:
    """Returns the results and the states after reading `ids`."""
    own = tf.nest.map_structure(lambda x: x, states)  # Callbacks change their states in place.
    return self.pre(self.theta, self.encoder_outputs, ids, own, self.width, time)

  def Accept(self, ids: tf.Tensor, states: Any, like: Any) -> Any:
    """Returns the next step's states, in the structure of those that began this step."""
    states = _AsTensors(self.post(self.theta, self.encoder_outputs, ids, states))
    new, old = (NestedMap(states=x).FlattenItems() for x in (states, like))
    if len(new) != len(old):
      odd = sorted(dict(new).keys() ^ dict(old).keys())
      raise errors.UserError(
        f'a step of the search has to return the states that it was given, but adds or drops {odd}.'
      )
    kept = [_Like(path, x, earlier) for (_, x), (path, earlier) in zip(new, old, strict=True)]
    return NestedMap(states=like).Pack(kept).states


def Steps(layer: base_layer.BaseLayer, max_steps: Any = None) -> Any:
  """Returns the most steps of a search: `max_steps`, or else the layer's `target_seq_len`."""
  if max_steps is None:
    return layer.check.Integer('target_seq_len')
  if not tf.is_tensor(max_steps) and max_steps < 1:
    raise errors.UserError(f'{layer.path} got max_steps={max_steps}; it has to be at least 1.')
  return tf.cast(max_steps, tf.int32) if tf.is_tensor(max_steps) else int(max_steps)


def Reordered(states: Any, parents: tf.Tensor, batch_major: bool, by_example: bool) -> Any:
  """Gives each hypothesis the states of the one that it extends.

  Args:
    states: a nest. Scalars, and the seeds of RNN cells, are common to all hypotheses.
    parents: [batch, width], places in each example's beam.
    batch_major: if false, a state of three or more axes has the hypotheses on its second.
    by_example: whether the states have an example's hypotheses next to each other.
  """
  batch, width = shapes.GetShape(parents)
  by_row = rows.Numbers(parents)
  order = tf.reshape(parents + width * tf.range(batch)[:, None], [-1]) if by_example else by_row

  def Take(path: str, x: Any) -> Any:
    if not tf.is_tensor(x) or x.shape.rank == 0 or _CELL_SEED.fullmatch(path):
      return x
    if x.shape.rank is None:
      raise errors.UserError(
        f'the state {path} of the search has no known rank, so the axis of its hypotheses is '
        'unknown. Give it one with tf.ensure_shape.'
      )
    if x.shape.rank > 2 and not batch_major:
      taken = tf.gather(x, order, axis=1)
    elif path in POSSIBLY_TIME_MAJOR_STATE_KEYS:
      taken = tf.gather(x, by_row, axis=x.shape.rank - 1)
    else:
      taken = tf.gather(x, order)
    if not taken.shape.is_compatible_with(x.shape):
      raise errors.UserError(
        f'the state {path} of the search is {x.shape}, but with a row for each hypothesis it would '
        f'be {taken.shape}. Check batch_major_state, or move it to the encoder outputs.'
      )
    return tf.ensure_shape(taken, x.shape)

  return _MapWithPath(Take, states)


def _MapWithPath(fn: Callable[[str, Any], Any], states: Any) -> Any:
  """Is `TransformWithKey` that also opens tuples."""
  return states.TransformWithKey(lambda path, x: tf.nest.map_structure(lambda y: fn(path, y), x))


def _AsTensors(states: Any) -> Any:
  return tf.nest.map_structure(lambda x: x if x is None else tf.convert_to_tensor(x), states)


def _Like(path: str, x: Any, earlier: Any) -> Any:
  if tf.is_tensor(x) and tf.is_tensor(earlier):
    ranks = {x.shape.rank, earlier.shape.rank} - {None}
    if x.dtype == earlier.dtype and len(ranks) < 2:
      return x if earlier.shape.rank is None else tf.ensure_shape(x, [None] * earlier.shape.rank)
  elif type(x) is type(earlier):  # None, or a tuple.
    return x
  was, now = (f'{y.dtype.name}{y.shape}' if tf.is_tensor(y) else y for y in (earlier, x))
  raise errors.UserError(
    f'a step of the search turns {path} from {was} into {now}; only its sizes may change.'
  )
