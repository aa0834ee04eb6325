"""Whisper's tokenizer, and what the files beside it say about prompts and decoding."""

from collections.abc import Iterable, Sequence
import json
import re
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.text import hub
from ciklo.core.text import hub_settings
from ciklo.core.text import string_ops

PREPROCESSOR = 'preprocessor_config.json'
_MULTILINGUAL_IDS = 51865  # The models for English alone have one fewer.


class WhisperTokenizer(hub.HubTokenizer):
  """The model has a space ahead of each transcript. `Encode` adds it, and `Decode` takes it off.

  The ids from the end on, which are prompts and time stamps, add nothing to a text.
  """

  COMPANIONS = (*hub_settings.FILES, PREPROCESSOR)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    ids = {'target_sos_id': 50258, 'target_eos_id': 50257, 'target_unk_id': 50257}
    return super().Params().Set(vocab_size=_MULTILINGUAL_IDS, split_special_tokens=True, **ids)

  def Encode(self, texts: Sequence[str]) -> list[Any]:
    return super().Encode([x and f' {x}' for x in texts])

  def EncodeInGraph(self, texts: tf.Tensor, as_text: bool = False) -> tf.RaggedTensor:
    return super().EncodeInGraph(tf.where(tf.equal(texts, ''), '', ' ' + texts), as_text)

  def Decode(self, ids: Iterable[int]) -> str:
    return super().Decode(i for i in ids if i < self.eos_id).strip(' ')

  def TokenBytes(self) -> list[bytes]:
    return super().TokenBytes()[: self.eos_id] + [b''] * (self.vocab_size - self.eos_id)

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    texts = super()._Spell(string_ops.Keep(ids, ids.values < self.eos_id))
    return tf.strings.regex_replace(texts, '^ +| +$', '')


class Generation:
  """What a prepared tokenizer's files mean for a language and a task.

  Attributes:
    languages: the ids of which one follows the start. There are none for a model of English alone.
    rest: the ids that end the prompt.
    suppressed, suppressed_first: the ids that no output has, and those that none starts with.
  """

  def __init__(self, tokenizer: hub.HubTokenizer, language: str | None, task: str) -> None:
    self._tokenizer, self._model = tokenizer, tokenizer.params.pretrained
    self._file = hub_settings.GENERATION
    if self._file not in tokenizer.companions:
      self._file = hub_settings.MODEL
    self._config = tokenizer.settings.Json(self._file)
    self.suppressed, self.suppressed_first = map(
      self._Ids, ['suppress_tokens', 'begin_suppress_tokens']
    )
    self.languages, self.rest = [], [self._Special('notimestamps')]
    if self._config.get('is_multilingual', tokenizer.vocab_size >= _MULTILINGUAL_IDS):
      self.languages, self.rest = self._Languages(language), [self._Special(task), *self.rest]
    elif language not in (None, 'en') or task != 'transcribe':
      raise errors.UserError(
        f"{self._model} only transcribes English, so task.language has to be None or 'en', and "
        "task.task 'transcribe'."
      )

  @property
  def length(self) -> int:
    """The number of ids in a prompt, with the start."""
    return 1 + bool(self.languages) + len(self.rest)

  def AlignmentHeads(self, layers: int, heads: int) -> list[list[int]]:
    """Returns [layer, head] of those that follow the speech; by default the later layers' all."""
    if not isinstance(listed := self._config.get('alignment_heads') or [], list):
      raise errors.UserError(f'{self._model}/{self._file} has no list as alignment_heads.')
    every = [[i, j] for i in range(layers) for j in range(heads)]
    # A distilled model may still list the heads of its teacher.
    return [x for x in every if x in listed] or every[layers // 2 * heads :]

  def _Languages(self, language: str | None) -> list[int]:
    tokens = self._tokenizer.special_ids.items()
    known = {x[2:-2]: i for x, i in tokens if re.fullmatch(r'<\|[a-z]{2,3}\|>', x)}
    if not known:
      raise errors.UserError(f'{self._model}/tokenizer.json has no language, such as <|en|>.')
    if language is not None:
      source = 'task.language is'
    elif language := self._config.get('language'):  # Fine-tuning in `transformers` leaves it there.
      source, language = f'{self._model}/{self._file} has the language', str(language).strip('<|>')
    else:
      return sorted(known.values())
    if language not in known:
      raise errors.UserError(
        f'{source} {language!r}; set task.language to one of {" ".join(sorted(known))}.'
      )
    return [known[language]]

  def _Special(self, name: str) -> int:
    if (number := self._tokenizer.special_ids.get(f'<|{name}|>')) is None:
      raise errors.UserError(f'{self._model}/tokenizer.json has no special token <|{name}|>.')
    return number

  def _Ids(self, key: str) -> list[int]:
    ids, size = self._config.get(key) or [], self._tokenizer.vocab_size
    if not (isinstance(ids, list) and all(type(i) is int and 0 <= i < size for i in ids)):
      raise errors.UserError(
        f'{self._model}/{self._file} has {key} {errors.Excerpt(json.dumps(ids))}; a list of ids '
        f'below {size:,} is needed.'
      )
    return ids
