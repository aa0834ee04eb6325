"""Made-up text for language models, of any size and without files."""

from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import base_input_generator
from ciklo.core.text import tokenizer
from ciklo.tasks.lm import inputs


class Numerals(tokenizer.BaseTokenizer):
  """Spells each id as its number."""

  def Decode(self, ids: Iterable[int]) -> str:
    return ' '.join(str(i) for i in ids if i not in (self.sos_id, self.eos_id))


class CountingInput(base_input_generator.IndexedInputGenerator):
  """Rows that count through the ids, each from its own start and in its own small steps."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tokenizer', Numerals.Params(), 'It gives the number of ids.')
    p.Define('sequence_length', 64, 'Tokens in a row.')
    p.Define('prompt_length', 16, 'Tokens of each row from which the decoder goes on.')
    p.Define('rows', (0, 1 << 20), 'The numbers of the rows, from and to.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('tokenizer', params.tokenizer)
    self.prepared_tokenizer = self.tokenizer
    self._length = self.check.Integer('sequence_length')
    self._prompt = min(self.check.Integer('prompt_length', minimum=0), self._length)
    self._rows = range(*self.check.Integers('rows', 2, minimum=0))

  def ExampleSpec(self) -> NestedMap:
    return inputs.Spec(self._length)

  def NumExamples(self) -> int:
    return len(self._rows)

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    numbers, own = self._rows.start + indices[:, None].astype(np.int64), self.tokenizer
    first = 1 + max(own.unk_id, own.sos_id, own.eos_id)
    counts = 7919 * numbers + (1 + numbers % 3) * np.arange(self._length + 1)
    tokens = first + counts % (own.vocab_size - first)
    return NestedMap(
      ids=tokens[:, :-1],
      labels=tokens[:, 1:],
      weights=np.ones_like(tokens[:, 1:]),
      starts=np.broadcast_to(np.arange(self._length) == 0, tokens[:, 1:].shape),
      prompt_length=np.full(len(indices), self._prompt),
    )

  def CountTokens(self, batch: NestedMap) -> int:
    return int(np.count_nonzero(batch.weights))

  def TokensInGraph(self, texts: tf.Tensor, max_tokens: int) -> NoReturn:
    """An export would call this."""
    raise errors.UserError(f'{self.path} makes its ids up, so an export has no text to take.')
