"""Seeds for stateless random ops, so that a run repeats wherever it is compiled or resumed."""

from collections.abc import Callable, Sequence
import hashlib
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import context as context_lib
from ciklo.core.base import errors
from ciklo.core.base import target
from ciklo.core.state import philox
from ciklo.core.state import step_context

# Under XLA the two halves of a seed are packed into 64 bits, so each has to fit in 32.
_MASK = 2**31 - 1


class Block(NamedTuple):
  """Has a stack's one traced block draw what the plain stack's would, for the whole batch.

  Attributes:
    path: the block's. That of the plain stack's block i ends in `[i]`.
    blocks: their number.
    index: which of them it is.
    micro_batch: which micro-batch it has, if not the whole batch.
    micro_batches: their number. Row j of micro-batch m is row j * micro_batches + m of the batch.
    rows: the size of one.
  """

  path: str
  blocks: int
  index: tf.Tensor
  micro_batch: tf.Tensor | None = None
  micro_batches: int = 1
  rows: int = 0


def Hash(*parts: object) -> int:
  """Returns 31 bits that depend on `parts` alone, unlike Python's `hash`."""
  digest = hashlib.blake2b(repr(parts).encode(), digest_size=4).digest()
  return int.from_bytes(digest, 'little') & _MASK


def NextSeed(random_seed: int | None, path: str, per_replica: bool = True) -> tf.Tensor:
  """Returns a seed of shape [2] for one draw.

  In a step it is a function of `random_seed`, `path`, the number of the call, the global step and
  (unless `per_replica` is false) the replica. Outside a step it is fixed by `random_seed` and
  `path`, or fresh on each run if `random_seed` is None.
  """
  context = step_context.Current()
  if context is None:
    if random_seed is None:
      return tf.random.uniform([2], maxval=_MASK, dtype=tf.int32)
    return tf.stack([_Key(random_seed, path), 0])
  if not context.reachable and 'WhileBody' in type(tf.compat.v1.get_default_graph()).__name__:
    raise errors.UserError(
      f'{path} draws random numbers inside a tf.while_loop, and would draw the same ones on each '
      'iteration. Loop with py_utils.Scan.'
    )
  context.calls[path] += 1
  key, block = _Key(random_seed or 0, path, context.calls[path]), context_lib.Current().block
  indices = [context.replicas.index if per_replica else 0, *context.iterations]
  indices += [block.micro_batch] if block and block.micro_batch is not None else []
  for index in indices:
    # Wraps around in 32 bits. Odd factors keep distinct indices distinct.
    key = key * 1_103_515_245 + index * 747_796_405
  step = tf.cast(step_context.GetGlobalStep(), tf.int32)
  return tf.bitwise.bitwise_and(tf.stack([key, step]), _MASK)


def Uniform(shape: Any, seed: tf.Tensor) -> tf.Tensor:
  """Returns float32 draws from [0, 1) that are the same with and without XLA.

  Both give the same random bits, but `tf.random.stateless_uniform` makes its floats from the high
  ones under XLA and from the low ones elsewhere.
  """
  return _Floats(_Words(shape, seed))


def UniformByRow(shape: Any, next_seed: Callable[[], tf.Tensor]) -> tf.Tensor:
  """Is `Uniform` for [batch or 1, ...], of which a micro-batch gets its rows of the whole draw."""
  return _Floats(_WordsByRow(shape, next_seed))


def BytesByRow(
  shape: Sequence[Any], next_seed: Callable[[], tf.Tensor], dtype: tf.DType = tf.uint8
) -> tf.Tensor:
  """Is `UniformByRow` for narrow integers of at least one axis, which takes fewer draws."""
  (*leading, last), each = shape, 4 // dtype.size
  words = -(-last // each)
  drawn = tf.bitcast(_WordsByRow([*leading, words], next_seed), dtype)
  return tf.slice(tf.reshape(drawn, [*leading, each * words]), [0] * len(shape), shape)


def Normal(shape: Any, seed: tf.Tensor) -> tf.Tensor:
  """Returns standard normal float32 draws that are the same with and without XLA."""
  return tf.math.ndtri(Uniform(shape, seed) + 2.0**-24)


def _Words(shape: Any, seed: tf.Tensor) -> tf.Tensor:
  if target.Current().mesh.size > 1 and (sizes := _Static(shape)) is not None:
    return philox.Bits(sizes, seed)
  return tf.random.stateless_uniform(shape, seed, None, None, tf.int32, alg='philox')


def _WordsByRow(shape: Any, next_seed: Callable[[], tf.Tensor]) -> tf.Tensor:
  block, sizes = context_lib.Current().block, _Static(shape)
  if block is None or block.micro_batch is None or not sizes or sizes[0] not in (1, block.rows):
    return _Words(shape, next_seed())
  with context_lib.With(block=block._replace(micro_batch=None)):
    seed = next_seed()
  rows = tf.range(block.rows) * block.micro_batches + block.micro_batch
  return philox.Bits(sizes, seed, rows if sizes[0] == block.rows else None)


def _Key(seed: int, path: str, *more: int) -> tf.Tensor:
  if (block := context_lib.Current().block) is None:
    return tf.constant(Hash(seed, path, *more))
  paths = (f'{block.path}[{i}]{path.removeprefix(block.path)}' for i in range(block.blocks))
  return tf.gather([Hash(seed, x, *more) for x in paths], block.index)


def _Static(shape: Any) -> list[int] | None:
  sizes = tf.get_static_value(tf.convert_to_tensor(shape, dtype_hint=tf.int32))
  return None if sizes is None else list(map(int, sizes))


def _Floats(bits: tf.Tensor) -> tf.Tensor:
  return tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32) * 2.0**-23
