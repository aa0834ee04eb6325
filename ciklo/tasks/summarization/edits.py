"""Dropping words from a draft, and adding words of its source."""

from typing import NamedTuple

import tensorflow as tf

# How many tokens on each side tell equal tokens of a source apart.
_CONTEXT = 3


class Tokens(NamedTuple):
  """Two masks [batch, tokens]: which tokens are text, and which of those continue a word."""

  real: tf.Tensor
  continues: tf.Tensor


def Align(matches: tf.Tensor, preference: tf.Tensor) -> tf.Tensor:
  """Maps [batch, steps, source] to the place [batch, steps] of each step in the source, or -1.

  Of the places that `matches`, it is the one around which most steps match too. `preference`,
  from 0 to 1, settles ties.
  """
  steps, source = matches.shape[1:]
  padded = tf.pad(matches, [[0, 0], [_CONTEXT] * 2, [_CONTEXT] * 2])
  around = sum(padded[:, i : i + steps, i : i + source] for i in range(2 * _CONTEXT + 1))
  best = tf.argmax(matches * (around + preference / 2), -1, tf.int32)
  return tf.where(tf.reduce_any(matches > 0, -1), best, -1)


def Used(places: tf.Tensor, source: int) -> tf.Tensor:
  """Maps `Align`'s result to the mask [batch, source] of the places in it."""
  return tf.reduce_any(tf.equal(places[..., None], tf.range(source)), 1)


def Choose(
  draft: Tokens, source: Tokens, places: tf.Tensor, chances: tf.Tensor, least: float, most: float
) -> tuple[tf.Tensor, tf.Tensor]:
  """Edits a draft by whole words.

  A word of the source has the mean of its tokens' `chances` [batch, source]. Under `least` the
  draft loses it, unless nothing would be left. Over `most` the draft gets it, behind the nearest
  word before it that the draft had. Words of the draft's own stay.

  Returns:
    The result as indices [batch, steps + source] into the draft's tokens followed by the source's,
    and how many of them count. The rest of the draft, such as its end, comes next.
  """
  steps, width = draft.real.shape[1], source.real.shape[1]
  in_source = _SameWord(source)
  chances = tf.reduce_sum(in_source * chances[:, None], -1) / tf.reduce_sum(in_source, -1)
  # A word of the draft comes from where its first piece does.
  places = tf.where(draft.real, places, -1)
  origins = tf.gather(places, tf.argmax(_SameWord(draft), -1, tf.int32), batch_dims=1)
  doubted = (origins >= 0) & (tf.gather(chances, tf.maximum(origins, 0), batch_dims=1) < least)
  used = tf.reduce_any((in_source > 0) & Used(origins, width)[:, None], -1)
  stays, added = draft.real & ~doubted, source.real & ~used & (chances > most)
  stays |= draft.real & ~tf.reduce_any(tf.concat([stays, added], 1), 1, keepdims=True)

  step, place = tf.range(steps), tf.range(width)
  earlier = (origins[:, None] >= 0) & (origins[:, None] < place[:, None])
  nearest = tf.reduce_max(tf.where(earlier, origins[:, None] * steps + step, -1), -1)
  behind = tf.where(nearest < 0, -1, nearest % steps)
  last = (steps + 1) * (width + 1)
  ranks = tf.concat(
    [
      tf.where(stays, (step + 1) * (width + 1), last + step + tf.where(draft.real, steps, 0)),
      tf.where(added, (behind + 1) * (width + 1) + place + 1, last + 2 * steps + place),
    ],
    1,
  )
  order = tf.math.top_k(-ranks, steps + width).indices
  return order, tf.reduce_sum(tf.cast(ranks < last, tf.int32), 1)


def _SameWord(tokens: Tokens) -> tf.Tensor:
  """Returns [batch, tokens, tokens], which is 1 for two pieces of one word."""
  words = tf.cumsum(tf.cast(~(tokens.real & tokens.continues), tf.int32), 1)
  return tf.cast(tf.equal(words[:, None], words[..., None]), tf.float32)
