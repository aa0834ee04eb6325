"""Checks on tensors' values that also hold under XLA, which drops `tf.Assert`."""

from collections.abc import Iterable
import os
import sys
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.state import step_context

_HELPERS = 'ciklo.core.tensors.checks', 'ciklo.core.tensors.shapes', 'ciklo.core.ported.utils.'


class Mistake(str):
  """The message of a check that only the user's data or params can fail, for exit status 2."""


def Check(condition: Any, message: str) -> tf.Operation | None:
  """Fails the job with `message` unless all of `condition` holds.

  In a step the outcome leaves the loop as a flag, and the host raises. Elsewhere this is an
  assertion, whose op is returned in graph mode.
  """
  holds = tf.reduce_all(condition)
  context = step_context.Current()
  if context is None or not context.reachable:
    return tf.debugging.Assert(holds, [message])
  context.Record(step_context.Effect.FAILURE, message, tf.cast(~holds, tf.float32))
  return tf.no_op()


def Where(what: str) -> str:
  """Returns a message with the line that has asked for a check.

  An inner loop knows a check by its message, which therefore has to be the same in each trace. The
  names of ops and scopes are not.
  """
  frame = sys._getframe(1)
  while frame.f_back and frame.f_globals.get('__name__', '').startswith(_HELPERS):
    frame = frame.f_back
  return f'{what} at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}'


def CheckNumerics(tensor: Any, message: str | None = None, name: str | None = None) -> Any:
  """Returns a tensor or a list of them, and fails the job if one holds a NaN or an infinity."""
  if type(tensor) in (list, tuple) and any(map(tf.is_tensor, tensor)):
    return type(tensor)(CheckNumerics(x, message, name) for x in tensor)
  tensor = tf.convert_to_tensor(tensor)
  if not tensor.dtype.is_floating:
    return tensor
  label = message or name or Where('a tensor')
  check = Check(tf.math.is_finite(tensor), f'CheckNumerics found a NaN or infinity: {label}')
  return with_dependencies([check], tensor)


def Compare(
  relation: str, x: Any, y: Any, message: str | None = None, summarize: int | None = None
) -> tf.Operation | None:
  """Checks that a relation such as 'less' holds everywhere; at once if both sides are known."""
  like = next((side.dtype for side in (x, y) if tf.is_tensor(side)), None)
  x = tf.convert_to_tensor(x, dtype_hint=like)
  y = tf.convert_to_tensor(y, dtype_hint=x.dtype)
  message, context = message or Where(f'assert_{relation} failed'), step_context.Current()
  if context and context.reachable:
    known = [tf.get_static_value(side) for side in (x, y)]
    if any(side is None for side in known):
      return Check(getattr(tf, relation)(x, y), message)
    if np.all(getattr(np, relation)(*known)):
      return tf.no_op()
  return getattr(tf.debugging, f'assert_{relation}')(x, y, message=message, summarize=summarize)


def assert_equal(
  x: Any,
  y: Any,
  message: str | None = None,
  name: str | None = None,
  summarize: int | None = None,
) -> tf.Operation | None:
  """Checks that `x == y` everywhere. Outside a step, the error shows `summarize` values."""
  return Compare('equal', x, y, message or name, summarize)


def assert_shape_match(
  x: Any, y: Any, msg: str = '', name: str | None = None
) -> tf.Operation | None:
  """Checks that two shape vectors agree, where -1 matches any size."""
  x, y = (tf.cast(tf.convert_to_tensor(shape, dtype_hint=tf.int32), tf.int32) for shape in (x, y))
  if not x.shape.is_compatible_with(y.shape):
    raise ValueError(f'Expected rank {y.shape[0]}, got rank {x.shape[0]}. {msg}')
  if not (x.shape.is_fully_defined() and y.shape.is_fully_defined()):
    # Each gets its rank in front, and as many entries as the other.
    x, y = (tf.concat([[tf.size(a)], a, -tf.ones_like(b)], 0) for a, b in ((x, y), (y, x)))
  matches = tf.equal(x, y) | tf.equal(x, -1) | tf.equal(y, -1)
  return Check(matches, msg or name or Where('mismatch shape: assert_shape_match failed'))


def with_dependencies(dependencies: Iterable[Any], output_tensor: Any) -> tf.Tensor:
  """Returns `output_tensor`, to be computed after `dependencies`."""
  with tf.control_dependencies([op for op in dependencies if op is not None]):
    return tf.identity(output_tensor)
