"""Attention in blocks of queries and keys, whose memory is linear in the length (Dao et al., 2022).

One loop visits the pairs of blocks that are within reach. The backward pass computes each pair's
weights again from the queries' normalisers, which are all that it keeps of them.
"""

from collections.abc import Callable, Sequence
import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import target
from ciklo.core.layers.attention import masks
from ciklo.core.state import step_context
from ciklo.core.tensors import fused
from ciklo.core.tensors import islands

FROM_LENGTH = 512
_LATER_UNCOMPILED = 4  # There the plain form is the faster, and yields only to save memory.
SIZE = 128  # The most queries or keys in a block; twice as many if there are few rows and heads.
_FEW_HEADS = 4


class Sight(NamedTuple):
  """What the queries see. The last of them is at the last key.

  Attributes:
    before: if set, how many keys a query sees ahead of its own.
    after: if set, how many it sees behind its own.
    paddings: [batch, keys].
    segments: ids [batch, queries] and [batch, keys], of which only equal ones see each other.
    hidden: more keys to leave out, as booleans that broadcast to [batch, heads, queries, keys].
  """

  before: int | None = None
  after: int | None = None
  paddings: tf.Tensor | None = None
  segments: Sequence[tf.Tensor] | None = None
  hidden: tf.Tensor | None = None


def Repays(query_vec: tf.Tensor, key_vec: tf.Tensor) -> bool:
  """Whether a job's step on a CPU has long inputs [batch, time, channels] of a fixed shape."""
  where, xs = target.Current(), (query_vec, key_vec)
  if step_context.Current() is None or where.kind != 'CPU' or where.mesh.size > 1:
    return False
  cluster = cluster_factory.Current()
  uncompiled = where.uncompiled_eval and (cluster.do_eval or cluster.num_replicas > 1)
  least = FROM_LENGTH * (_LATER_UNCOMPILED if uncompiled else 1)
  long = all(x.shape.is_fully_defined() and x.shape[1] >= least for x in xs)
  return long and query_vec.shape[0] == key_vec.shape[0]


def Attend(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, sight: Sight) -> tf.Tensor:
  """Maps [batch, heads, time, channels] to the query's shape. The others may have fewer heads.

  As in `masks.Softmax`, a query that sees no key weighs all alike.
  """
  grid, dtype = _Grid(query, key, sight), query.dtype
  if dtype.size < 4:
    query, key, value = (tf.cast(x, tf.float32) for x in (query, key, value))

  def Forward(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tuple[Any, Callable[..., Any]]:
    def Add(i: tf.Tensor, j: tf.Tensor, state: list[tf.Tensor]) -> list[tf.Tensor]:
      old_top, total, out = (tf.gather(x, i) for x in state)
      logits = grid.Logits(tf.gather(q, i), tf.gather(k, j), i, j)
      top = tf.maximum(old_top, tf.reduce_max(logits, -1, keepdims=True))
      odds, fading = tf.exp(logits - top), tf.exp(old_top - top)
      total = total * fading + tf.reduce_sum(odds, -1, keepdims=True)
      out = out * fading + tf.matmul(odds, tf.gather(v, j))
      return [_Put(x, i, new) for x, new in zip(state, (top, total, out), strict=True)]

    zeros = tf.zeros([*q.shape[:-1], 1], q.dtype)
    top, total, out = grid.Loop(Add, [zeros + 2 * masks.HIDDEN, zeros, tf.zeros_like(q)])
    sees = top > masks.HIDDEN / 2
    out = tf.where(sees, out / tf.where(sees, total, 1), 0)
    normaliser = tf.where(sees, top + tf.math.log(tf.where(sees, total, 1)), 0)

    def Gradient(grad: Any, _: Any) -> list[tf.Tensor]:
      grad = tf.convert_to_tensor(grad)
      along, flip = tf.reduce_sum(grad * out, -1, keepdims=True), tf.linalg.matrix_transpose
      # Ahead of the loop, as XLA's fast kernels take no transposed first factor.
      flipped_q, flipped_grad = flip(q), flip(grad)

      def Add(i: tf.Tensor, j: tf.Tensor, sums: list[tf.Tensor]) -> list[tf.Tensor]:
        own_q, own_grad, own_k = tf.gather(q, i), tf.gather(grad, i), tf.gather(k, j)
        probs = tf.exp(grid.Logits(own_q, own_k, i, j) - tf.gather(normaliser, i))
        of_probs = tf.matmul(own_grad, tf.gather(v, j), transpose_b=True)
        of_logits = probs * (of_probs - tf.gather(along, i))
        # With the small factor transposed, the keys' sums are [..., channels, keys].
        parts = (
          (i, tf.matmul(of_logits, own_k)),
          (j, tf.matmul(tf.gather(flipped_q, i), of_logits)),
          (j, tf.matmul(tf.gather(flipped_grad, i), probs)),
        )
        return [_Put(x, at, tf.gather(x, at) + y) for x, (at, y) in zip(sums, parts, strict=True)]

      of_q, of_k, of_v = grid.Loop(Add, list(map(tf.zeros_like, (q, flip(k), flip(v)))))
      return [of_q, flip(of_k), flip(of_v)]

    return [out, tf.cast(~sees, out.dtype)], Gradient

  given = grid.CutQueries(query), grid.CutKeys(key), grid.CutKeys(value)
  out, blind = fused.Call(Forward, *given)
  out += tf.stop_gradient(blind) * tf.reduce_mean(value, 2, keepdims=True)
  return tf.cast(grid.JoinQueries(out), dtype)


class _Grid:
  """The blocks, as tensors [blocks, batch, the keys' heads, rows, channels].

  The queries of heads that share their keys follow each other in the rows of a block.
  """

  def __init__(self, query: tf.Tensor, key: tf.Tensor, sight: Sight) -> None:
    self._shape, self._keys, self._sight = query.shape, key.shape[2], sight
    self._kv_heads, self._group = key.shape[1], query.shape[1] // key.shape[1]
    queries, few = query.shape[2], query.shape[0] * query.shape[1] <= _FEW_HEADS
    self._cut = cut = functools.partial(_Cut, SIZE * 2 if few else SIZE)
    self._query_places = cut(np.arange(queries) + self._keys - queries, 0, self._keys - 1)
    self._key_places = cut(np.arange(self._keys), 0, self._keys)
    rows, columns = self._query_places, np.minimum(self._key_places, self._keys - 1)
    reached = np.ones([len(rows), len(columns)], bool)
    if sight.before is not None:
      reached &= rows[:, :1] - columns[:, -1] <= sight.before
    if sight.after is not None:
      reached &= columns[:, 0] - rows[:, -1:] <= sight.after
    self._pairs = np.argwhere(reached).astype(np.int32)
    # Op by op, a loop takes twice as long. A train step's form is settled only after its trace.
    self._compiles = target.Current().uncompiled_eval and islands.Repays(query)

    def Whole(x: tf.Tensor, *lengths: int) -> tf.Tensor:
      own = [
        size or full for size, full in zip(x.shape[: -len(lengths)], query.shape, strict=False)
      ]
      return tf.broadcast_to(x, [*own, *lengths])

    self._padded = self._segments = self._hidden = None
    if sight.paddings is not None:
      self._padded = cut(Whole(masks.IsSet(sight.paddings), self._keys), 1)
    if sight.segments:
      self._segments = [cut(x, 1) for x in map(Whole, sight.segments, (queries, self._keys))]
    if sight.hidden is not None:
      self._hidden = cut(cut(Whole(sight.hidden, queries, self._keys), 3), 3)

  def CutKeys(self, x: tf.Tensor) -> tf.Tensor:
    return self._cut(x, 2)

  def CutQueries(self, x: tf.Tensor) -> tf.Tensor:
    x = self._cut(x, 2)
    return tf.reshape(x, [*x.shape[:2], self._kv_heads, -1, x.shape[-1]])

  def JoinQueries(self, x: tf.Tensor) -> tf.Tensor:
    batch, heads, queries, channels = self._shape
    x = tf.transpose(tf.reshape(x, [x.shape[0], batch, heads, -1, channels]), [1, 2, 0, 3, 4])
    return tf.slice(tf.reshape(x, [batch, heads, -1, channels]), [0] * 4, [-1, -1, queries, -1])

  def Loop(self, body: Callable[..., list[tf.Tensor]], state: list[tf.Tensor]) -> list[tf.Tensor]:
    """Runs `state = body(block of queries, block of keys, state)` for each pair within reach."""
    count, scope = len(self._pairs), tf.get_current_name_scope() or 'blocks'

    def Step(n: tf.Tensor, state: list[tf.Tensor]) -> Any:
      with tf.name_scope(scope + '/'):  # A loop's ops would lose the name of its layer.
        return n + 1, body(*tf.unstack(tf.gather(self._pairs, n)), state)

    def Run(*state: tf.Tensor) -> list[tf.Tensor]:
      options = {'parallel_iterations': 1, 'maximum_iterations': count}
      return tf.while_loop(lambda n, _: n < count, Step, (0, list(state)), **options)[1]

    return (islands.Compiled(Run) if self._compiles else Run)(*state)

  def Logits(self, q: tf.Tensor, k: tf.Tensor, i: tf.Tensor, j: tf.Tensor) -> tf.Tensor:
    """Returns those of block `i` of the queries and block `j` of the keys, with the masks."""
    sight, places = self._sight, tf.gather(self._key_places, j)
    back = tf.gather(self._query_places, i)[None, None, :, None] - places
    hidden = tf.broadcast_to(places >= self._keys, back.shape)
    if sight.before is not None:
      hidden |= back > sight.before
    if sight.after is not None:
      hidden |= back < -sight.after
    if self._padded is not None:
      hidden |= tf.gather(self._padded, j)[:, None, None]
    if self._segments:
      own, theirs = map(tf.gather, self._segments, (i, j))
      hidden |= tf.not_equal(own[:, None, :, None], theirs[:, None, None])
    if self._hidden is not None:
      hidden |= tf.gather_nd(self._hidden, [i, j])
    if hidden.shape[1] == 1:
      hidden = tf.tile(hidden, [1, 1, self._group, 1])
    else:
      hidden = tf.reshape(hidden, [hidden.shape[0], self._kv_heads, -1, hidden.shape[3]])
    return tf.matmul(q, k, transpose_b=True) + tf.cast(hidden, q.dtype) * masks.HIDDEN


def _Cut(most: int, x: Any, axis: int, fill: int = 0) -> Any:
  """Fills `axis` of a tensor or an array up to equal blocks, which a new first axis counts."""
  length, rank = x.shape[axis], len(x.shape)
  count = -(-length // most)
  size = -(-length // count)
  margins = [[0, (count * size - length) * (i == axis)] for i in range(rank)]
  if isinstance(x, np.ndarray):
    return np.pad(x, margins, constant_values=fill).reshape(count, size).astype(np.int32)
  x = tf.reshape(tf.pad(x, margins), [*x.shape[:axis], count, size, *x.shape[axis + 1 :]])
  return tf.transpose(x, [axis, *range(axis), *range(axis + 1, rank + 1)])


def _Put(x: tf.Tensor, i: tf.Tensor, block: tf.Tensor) -> tf.Tensor:
  return tf.tensor_scatter_nd_update(x, [[i]], block[None])
