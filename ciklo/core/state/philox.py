"""The bits of TensorFlow's stateless random ops, each computed from its own coordinates.

XLA's partitioner cuts that as it cuts any element-wise work. Its own generator it leaves whole, so
that each device would draw all of a mask. The algorithm is Philox4x32-10 (Salmon et al., 2011).
"""

from collections.abc import Sequence
import functools
from typing import Any

import tensorflow as tf

_FACTORS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_SEED_KEY = 0x3EC8F720, 0x02461E29  # With it TensorFlow turns a seed into a key and a counter.


def Bits(shape: Sequence[int], seed: tf.Tensor, rows: tf.Tensor | None = None) -> tf.Tensor:
  """Returns uint32 [*shape]. `rows` gives the places of its rows in a longer draw."""
  rows = tf.range(shape[0] if shape else 1) if rows is None else rows
  bits = _ForRows(tuple(shape[1:]))(tf.cast(seed, tf.int64), tf.cast(rows, tf.int64))
  return tf.reshape(bits, shape)


@functools.lru_cache(maxsize=64)
def _ForRows(shape: tuple[int, ...]) -> Any:
  """One function for each shape, as a model has many masks of few shapes."""
  # A counter gives four values. Where rows do not end with one, each value is picked from its four.
  grouped = bool(shape) and not shape[-1] % 4
  counters = (*shape[:-1], shape[-1] // 4) if grouped else shape

  def Philox(seed: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    mixed = _Rounds([*_Halves(seed[0]), *_Halves(seed[1])], list(map(_Word, _SEED_KEY)))
    # It adds 0. XLA would otherwise fold the places into a constant, whole on each device.
    places = rows + tf.bitwise.right_shift(tf.cast(mixed[0], tf.int64), 32)
    for size in counters:
      places = places[..., None] * size + tf.range(size, dtype=tf.int64)
    first = places if grouped else tf.bitwise.right_shift(places, 2)
    words = _Rounds([*_Halves(first), *mixed[2:]], mixed[:2])
    if grouped:
      return tf.reshape(tf.stack(words, -1), [-1, *shape])
    odd, late = (tf.bitwise.bitwise_and(places, bit) > 0 for bit in (1, 2))
    return tf.where(late, tf.where(odd, words[3], words[2]), tf.where(odd, words[1], words[0]))

  return tf.function(Philox, autograph=False)


def _Rounds(words: list[tf.Tensor], key: list[tf.Tensor]) -> list[tf.Tensor]:
  for _ in range(10):
    (low_a, high_a), (low_b, high_b) = (
      _Halves(tf.cast(x, tf.uint64) * tf.constant(factor, tf.uint64))
      for x, factor in zip(words[::2], _FACTORS, strict=True)
    )
    words = [_Xor(high_b, words[1], key[0]), low_b, _Xor(high_a, words[3], key[1]), low_a]
    key = [x + _Word(step) for x, step in zip(key, _KEY_STEPS, strict=True)]
  return words


def _Halves(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  high = tf.bitwise.right_shift(x, tf.constant(32, x.dtype))
  return tf.cast(x, tf.uint32), tf.cast(high, tf.uint32)


def _Xor(*words: tf.Tensor) -> tf.Tensor:
  return functools.reduce(tf.bitwise.bitwise_xor, words)


def _Word(value: int) -> tf.Tensor:
  return tf.constant(value, tf.uint32)
