"""Training examples for models that write by inserting tokens (Stern et al., 2019).

Tokens and their paddings are [batch, time], with the padding at the end of each row.
"""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.tensors import checks
from ciklo.core.tensors import shapes

_Padded = tuple[tf.Tensor, tf.Tensor]


def SequenceTrimLastToken(x: tf.Tensor, x_paddings: tf.Tensor) -> _Padded:
  """Returns the tokens and paddings without each row's last token."""
  return _Cut(x, _Lengths(x_paddings) - 1, 0, x_paddings.dtype)


def SequenceAppendToken(
  x: tf.Tensor, x_paddings: tf.Tensor, token: Any, extend: bool = False
) -> _Padded:
  """Returns them with `token` after each row. It needs room, for which `extend` adds a column."""
  x, lengths = tf.pad(x, [[0, 0], [0, int(extend)]]), _Lengths(x_paddings)
  message = checks.Mistake('SequenceAppendToken got a full row; pass extend=True.')
  x = checks.with_dependencies([checks.Check(lengths < shapes.GetShape(x)[1], message)], x)
  x = tf.where(_Places(x) < lengths, x, tf.cast(token, x.dtype))
  return _Cut(x, lengths + 1, 0, x_paddings.dtype)


def SequenceConcat(
  x: tf.Tensor, x_paddings: tf.Tensor, y: tf.Tensor, y_paddings: tf.Tensor, pad: Any = 0
) -> _Padded:
  """Returns each row of `y` right after that of `x`, as wide as both and filled with `pad`."""
  both, lengths = tf.concat([x, y], 1), _Lengths(x_paddings)
  places, skipped = _Places(both), shapes.GetShape(x)[1] - lengths
  sources = tf.where(places < lengths, places, places + skipped) % shapes.GetShape(both)[1]
  joined = tf.gather(both, sources, batch_dims=1)
  return _Cut(joined, lengths + _Lengths(y_paddings), pad, x_paddings.dtype)


class SymbolInsertionLayer(base_layer.BaseLayer):
  """Draws a canvas, which is a part of a row's tokens in order, and what to insert into it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rollin_policy', 'oracle', "How a canvas is drawn: 'uniform', or as the 'oracle'.")
    p.Define('oracle_policy', 'uniform', "How the targets count; only 'uniform' exists.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('rollin_policy', ['oracle', 'uniform'])
    self.check.Choice('oracle_policy', ['uniform'])

  def FProp(
    self,
    theta: NestedMap | None,
    x: tf.Tensor,
    x_paddings: tf.Tensor | None = None,
    eos_id: int = 1,
    force_sample_last_token: bool = True,
  ) -> NestedMap:
    """Draws each canvas's size uniformly, and then its tokens. Shapes depend on the draws.

    Args:
      theta: the layer has no weights.
      x: the tokens.
      x_paddings: their paddings, if any.
      eos_id: the target of a slot in which nothing is missing.
      force_sample_last_token: whether each canvas has its row's last token.

    Returns:
      `canvas`, its tokens' places `canvas_indices` and `canvas_paddings`, all [batch, longest].
      For each real token of `x`, `target_indices` [tokens, 3] has its row, the slot (the number of
      canvas tokens before it) and the token, or `eos_id` if it is in the canvas. `target_weights`
      [tokens, 1] is 0 for an `eos_id` in a slot that lacks tokens, and else 1.
    """
    batch, time = shapes.GetShape(x)
    x_paddings = tf.zeros([batch, time]) if x_paddings is None else x_paddings
    lengths, places = _Lengths(x_paddings), _Places(x)
    least = tf.minimum(lengths, int(force_sample_last_token))
    draws = randomness.Uniform([batch, time + 1], self.NextSeed())
    sizes = least + tf.cast(draws[:, :1] * tf.cast(lengths - least + 1, tf.float32), tf.int32)
    real = places < lengths
    turns = tf.where(real, tf.where(places < lengths - least, draws[:, 1:], -1.0), 2.0)
    shown = tf.argsort(tf.argsort(turns)) < sizes
    indices = tf.sort(tf.where(shown, places, time - 1))[:, : tf.reduce_max(sizes)]
    canvas, paddings = _Cut(tf.gather(x, indices, batch_dims=1), sizes, 0, x_paddings.dtype)

    rows = tf.broadcast_to(tf.range(batch)[:, None], [batch, time])
    slots = tf.cumsum(tf.cast(shown, tf.int32), 1, exclusive=True)
    targets = tf.stack([rows, slots, tf.where(shown, eos_id, tf.cast(x, tf.int32))], -1)
    after_gap = tf.pad(~shown, [[0, 0], [1, 0]])[:, :-1]
    return NestedMap(
      canvas=canvas,
      canvas_indices=indices,
      canvas_paddings=paddings,
      target_indices=tf.boolean_mask(targets, real),
      target_weights=tf.boolean_mask(1 - tf.cast(shown & after_gap, tf.float32), real)[:, None],
    )


def _Lengths(paddings: tf.Tensor) -> tf.Tensor:
  """Returns [batch, 1]."""
  return tf.reduce_sum(tf.cast(tf.cast(paddings, tf.float32) < 0.5, tf.int32), 1, keepdims=True)


def _Places(x: tf.Tensor) -> tf.Tensor:
  return tf.range(shapes.GetShape(x)[1])[None]


def _Cut(x: tf.Tensor, lengths: tf.Tensor, pad: Any, paddings_dtype: tf.DType) -> _Padded:
  past = _Places(x) >= lengths
  return tf.where(past, tf.cast(pad, x.dtype), x), tf.cast(past, paddings_dtype)
