"""Tokenises texts in the ops of an input, and counts those that are cut."""

from typing import Any

import tensorflow as tf

from ciklo.core.data import omissions
from ciklo.core.text import tokenizer

# A tokenizer that does not tell what a text needs is asked again, with this much more room.
_AMPLE_LENGTH = 1 << 14


@tf.autograph.experimental.do_not_convert
def Counted(
  own: tokenizer.BaseTokenizer,
  strs: Any,
  length: int | None,
  setting: str,
  append_eos: bool | None,
  languages: Any,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
  """Is `own.StringsToIds`. The warning names the `setting` that `length` comes from."""
  more = {} if languages is None else {'languages': languages}
  if not (tally := omissions.Current()) or length is None:
    return own.StringsToIds(strs, length, append_eos, **more)
  if not isinstance(own, tokenizer.BaseTokenizer) or tokenizer.MakesOwnRows(type(own)):
    result, needs = own.StringsToIds(strs, length, append_eos, **more), None
  else:
    result, needs = own.RowsAndNeeds(strs, length, append_eos)
  kept = _Lengths(result[2])

  def NoteCuts() -> tf.Tensor:
    whole = needs
    if whole is None:
      whole = _Lengths(own.StringsToIds(strs, length + _AMPLE_LENGTH, append_eos, **more)[2])
    message = (
      f'cuts texts at {length} ids: {{count}}. To keep them whole, set {setting} to {{need}} or '
      'more.'
    )
    return tally.Note(message, tf.boolean_mask(whole - kept + length, whole > kept))

  # A tokenizer may keep the last place free for an end that it does not append.
  cuts = kept >= length - 1 if needs is None else needs > kept
  return omissions.When(tf.reduce_any(cuts), NoteCuts, result)


def _Lengths(paddings: tf.Tensor) -> tf.Tensor:
  return tf.math.count_nonzero(tf.equal(paddings, 0), -1, dtype=tf.int32)
