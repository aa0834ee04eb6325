"""Word pieces for one text at a time."""

from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.ported.inputs import vocabularies
from ciklo.core.text import subwords

NO_TOKEN = 1 << 30
NO_TOKEN_STRING, SENTENCE_START_STRING, SENTENCE_END_STRING = '<unk>', '<s>', '</s>'
BOW_STR = '\u2581'


class WpmEncoder:
  """A `WpmTokenizer` that takes its special ids and its size from the file."""

  sentence_start_string, sentence_end_string = SENTENCE_START_STRING, SENTENCE_END_STRING

  def __init__(self, wpm_filepath: str, merge_prob: float = 1.0) -> None:
    pieces = [token.strip() for token in vocabularies.Load(wpm_filepath).tokens]
    special = NO_TOKEN_STRING, SENTENCE_START_STRING, SENTENCE_END_STRING
    if lacking := [token for token in special if token not in pieces]:
      raise errors.UserError(f'{wpm_filepath} has no line for {lacking[0]}.')
    self.unk_id, self.sentence_start_id, self.sentence_end_id = map(pieces.index, special)
    p = subwords.WpmTokenizer.Params().Set(
      vocab_filepath=wpm_filepath,
      vocab_size=len(pieces),
      merge_prob=merge_prob,
      target_unk_id=self.unk_id,
      target_sos_id=self.sentence_start_id,
      target_eos_id=self.sentence_end_id,
    )
    self._tokenizer = p.Instantiate()

  def Encode(self, text: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the ids and the pieces of a scalar string."""
    _, labels, _ = self._tokenizer.StringsToIds(tf.reshape(text, [1]), None)
    ids = labels[0, :-1]
    return ids, self._tokenizer.IdsToTokens(ids)

  def Decode(self, ids: Any) -> tf.Tensor:
    """Returns the text of ids [length]."""
    return self._tokenizer.IdsToStrings(tf.reshape(ids, [1, -1]), [tf.size(ids)])[0]
