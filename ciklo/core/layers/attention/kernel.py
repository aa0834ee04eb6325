"""Attention by a device's fused kernel, which never holds the weights [queries, keys]."""

from collections.abc import Callable
import functools
import logging
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from ciklo.core.base import marks
from ciklo.core.base import target
from ciklo.core.config import validation
from ciklo.core.layers.attention import masks
from ciklo.core.state import layouts
from ciklo.core.state import step_context

log = logging.getLogger('ciklo')

FIELD = 'use_fused_kernel'
_WIDEST_HEAD = 256


class Sight(NamedTuple):
  """What the queries see. The kernel skips the blocks that the first two hide.

  Attributes:
    causal: whether a query sees no later key. There are then as many of both.
    window: if set, and `causal`, how many keys a query sees up to its own, with that.
    hidden: more keys to leave out, as from `masks.Hidden`.
  """

  causal: bool
  window: int | None
  hidden: tf.Tensor | None


def Applies(check: validation.Validator, dtype: tf.DType, channels: int, *xs: tf.Tensor) -> bool:
  """Whether the kernel is there for inputs `xs`. What its device cannot do is refused."""
  where = target.Current()
  if step_context.Current() is None:  # An export or a unit test.
    return False
  if not where.takes_marks:
    return _Lacking('the engine session has no kernel; --engine=pjrt has')
  if where.kind == 'TPU':
    check.Fail(FIELD, 'False on a TPU, for which Ciklo has no kernel')
  if where.kind == 'GPU' and dtype not in (tf.bfloat16, tf.float16):
    check.Fail(FIELD, f'False in {dtype.name}. Set task.fprop_dtype to bfloat16 or float16')
  if where.kind == 'GPU' and (channels % 8 or channels > _WIDEST_HEAD):
    check.Fail(FIELD, f"False unless a head's {channels} channels are 8, 16, ... or {_WIDEST_HEAD}")
  if 'stage' in where.mesh.sizes:
    return _Lacking('the kernel does not run in a pipeline')
  return all(x.shape.is_fully_defined() for x in xs) or _Lacking('its batches vary in shape')


def Attend(
  query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, scale: float, sight: Sight
) -> tf.Tensor:
  """Maps [batch, time, heads, channels] to the query's shape. The others may have fewer heads."""
  (batch, queries, _, _), keys = query.shape, key.shape[1]
  layout = layouts.OfNames(key.shape, ['batch', None, 'heads', None], target.Current().mesh)
  text = marks.Attention(scale, sight.causal, sight.window, layout).Text()
  if sight.hidden is None and (sight.causal or not keys % 2):  # No query sees an added key.
    return _Call(text, *map(_Even, (query, key, value)))[:, :queries]

  hidden = False if sight.hidden is None else sight.hidden
  visible = ~tf.broadcast_to(hidden, [batch, 1, queries, keys])
  reached = visible
  if sight.causal:
    back = masks.Distances(0, queries, keys)
    reached &= (back >= 0) & (back < (sight.window or keys))
  # The kernel may give NaN for a query that sees no key. Such a one weighs those in reach alike.
  blind = ~tf.reduce_any(reached, -1, keepdims=True)
  query = tf.where(tf.transpose(blind, [0, 2, 1, 3]), tf.zeros([], query.dtype), query)
  visible = tf.pad(visible | blind, [[0, 0], [0, 0], [0, 0], [0, keys % 2]])
  visible = tf.pad(visible, [[0, 0], [0, 0], [0, queries % 2], [0, 0]], constant_values=True)
  return _Call(text, *map(_Even, (query, key, value)), visible)[:, :queries]


def _Even(x: tf.Tensor) -> tf.Tensor:
  """JAX gives the kernel only even lengths."""
  return tf.pad(x, [[0, 0], [0, 1], [0, 0], [0, 0]]) if x.shape[1] % 2 else x


def _Call(text: str, *operands: tf.Tensor) -> tf.Tensor:
  specs, mask = [tf.TensorSpec(x.shape, x.dtype) for x in operands[:3]], operands[3:]
  batch, queries, heads, _ = specs[0].shape

  def Forward(*three: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
    given, results = [*three, *mask], [specs[0], tf.TensorSpec([batch, heads, queries])]
    # A stack keeps the result of this op for its backward pass, and would repeat a custom call.
    kept = list(map(tf.stop_gradient, xla.custom_call_v2(marks.ATTENTION, given, results, text)))

    def Gradient(grad: Any) -> list[tf.Tensor]:
      both = [*kept, tf.convert_to_tensor(grad), *given]
      return xla.custom_call_v2(marks.ATTENTION_GRADIENT, both, specs, text)

    return kept[0], Gradient

  return tf.custom_gradient(Forward)(*operands[:3])


@functools.cache
def _Lacking(why: str) -> bool:
  log.warning(f'attention with {FIELD} takes its plain form, to the same result: {why}.')
  return False
