"""The tokenizer of a pretrained model. This needs the extra `hub`."""

from collections.abc import Iterable, Sequence
import functools
import json
import logging
import re
import secrets
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import hyperparams
from ciklo.core.text import bulk
from ciklo.core.text import byte_pair_ops
from ciklo.core.text import hub_files
from ciklo.core.text import hub_settings
from ciklo.core.text import hub_weights
from ciklo.core.text import tokenizer

log = logging.getLogger('ciklo')

# Task files find these here too.
TOKENIZER_CONFIG = hub_files.TOKENIZER_CONFIG
USUAL_DROPOUT = hub_files.USUAL_DROPOUT
Locate = hub_files.Locate
Find = hub_files.Find
ReadJson = hub_files.ReadJson
ReadConfig = hub_files.ReadConfig
ReadWordPieces = hub_files.ReadWordPieces
CheckDropout = hub_files.CheckDropout
CheckSizes = hub_files.CheckSizes
ReadWeights = hub_weights.ReadWeights
Weights = hub_weights.Weights


# Only this process knows it, so no data hold it. No result depends on its value.
_NONCE = f'{secrets.randbits(96):029}'


class HubTokenizer(tokenizer.BaseTokenizer):
  """The `tokenizer.json` of a pretrained model that keeps all of a text, such as GPT-2 or Llama.

  Attributes:
    settings: what the model's other files say, once prepared.
    special_ids, special_tokens: the id of each special token, and the reverse.
    special_pattern: finds them in a text.
  """

  FILE = 'tokenizer.json'
  COMPANIONS: Sequence[str] = hub_settings.FILES
  KEEPS_LINE_ENDS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', "The model's folder, or its name on the hub.")
    p.Define(
      'split_special_tokens',
      False,
      'Whether plain text that looks like a special token stays text. In conversations it does.',
    )
    p.Define(
      'follows_class',
      True,
      "Whether the model's tokenizer_class decides how text is cut, as in transformers 5. If not, "
      'tokenizer.json alone does, as in transformers 4.',
    )
    p.Define('chat_template', '', "A Jinja file to take the place of the model's chat template.")
    return p

  @property
  def adds_sos(self) -> bool:
    """Whether `transformers` puts a start id ahead of a plain text."""
    return bool(self.start_ids)

  @functools.cached_property
  def start_ids(self) -> list[int]:
    """The ids that `transformers` puts ahead of a plain text."""
    bare, whole = (self._own.encode('a', add_special_tokens=x).ids for x in (False, True))
    return whole[: whole.index(bare[0])] if bare else []

  def Files(self) -> dict[str, bytes]:
    """Returns the files from which `transformers` loads it, by name."""
    own = {name: x for name, x in self.companions.items() if name != hub_settings.MODEL}
    return {self.FILE: self.vocabulary, **own}

  def Encode(self, texts: Sequence[str]) -> list[Any]:
    return self.EncodeAsText(texts) if self.params.split_special_tokens else _Ids(self._own, texts)

  def EncodeAsText(self, texts: Sequence[str]) -> list[list[int]]:
    """Is `Encode`, but what looks like a special token stays text."""
    own, options = self._AsText()
    return _Ids(own, texts, **options)

  def _AsText(self) -> tuple[Any, dict[str, Any]]:
    if hasattr(self._own, 'encode_special_tokens'):  # Before version 1.0 it is a setting.
      return self._splitting, {}
    return self._own, {'encode_special_tokens': True}

  def Quote(self, text: str) -> str:
    """Returns a text in which `EncodeQuoted` finds no special token."""
    return self.special_pattern.sub(lambda x: f'{_NONCE}{self.special_ids[x[0]]:09}', text)

  def Unquote(self, text: str) -> str:
    """Undoes `Quote`."""
    return re.sub(rf'{_NONCE}(\d{{9}})', lambda x: self.special_tokens[int(x[1])], text)

  def EncodeQuoted(self, text: str) -> list[int]:
    """Returns the ids of a text made of special tokens and of parts that went through `Quote`."""
    if _NONCE not in text:
      return _Ids(self._own, [text])[0]
    renamed, back = self._renamed
    text = self.special_pattern.sub(lambda x: _Alias(self.special_ids[x[0]]), text)
    return [back.get(i, i) for i in _Ids(renamed, [self.Unquote(text)])[0]]

  def EncodeFlat(self, texts: list[str], end: str = '') -> tuple[np.ndarray, np.ndarray]:
    """Is `Encode` of each text with `end` added, as one array of ids and the count of each."""
    return self._bulk(texts, end)

  @functools.cached_property
  def _bulk(self) -> bulk.Encoder:
    as_text = self.params.split_special_tokens
    own, options = self._AsText() if as_text else (self._own, {})

    def Separating() -> tuple[bulk.Encode, int]:
      config = self._Config()
      flags = dict.fromkeys(['single_word', 'lstrip', 'rstrip', 'normalized', 'special'], False)
      if (number := self._own.token_to_id(bulk.SEPARATOR)) is None:
        number = max([self._limit - 1, *(x['id'] for x in config['added_tokens'])]) + 1
      config['added_tokens'].append({'id': number, 'content': bulk.SEPARATOR, **flags})
      other = _Library(config)
      if hasattr(other, 'encode_special_tokens'):
        other.encode_special_tokens = as_text
      return functools.partial(_Encodings, other, **options), other.token_to_id(bulk.SEPARATOR)

    return bulk.Encoder(functools.partial(_Encodings, own, **options), Separating)

  def Decode(self, ids: Iterable[int]) -> str:
    silent = self.sos_id, self.eos_id
    return self._own.decode([int(i) for i in ids if 0 <= i < self._limit and i not in silent])

  def TokenBytes(self) -> list[bytes]:
    self._PrepareFromFile()
    config = self._Config()
    decoders = hub_settings.Kinds(config.get('decoder'))
    if 'ByteLevel' in decoders:
      spelt = byte_pair_ops.Spellings(config)
    else:
      spelt = dict(enumerate(super().TokenBytes()))
      for byte in range(256 * ('ByteFallback' in decoders)):
        spelt[self._own.token_to_id(f'<0x{byte:02X}>')] = bytes([byte])
    spelt |= {self.sos_id: b'', self.eos_id: b''}
    return [spelt.get(i, b'') for i in range(self.vocab_size)]

  def WhyNotInGraph(self) -> str | None:
    self._PrepareFromFile()
    return byte_pair_ops.WhyNot(self._Config())

  def EncodeInGraph(self, texts: tf.Tensor, as_text: bool = False) -> tf.RaggedTensor:
    """Is `Encode` for a tensor [rows], or `EncodeAsText`."""
    graph = byte_pair_ops.Graph(self._Config())
    return graph.Encode(texts, as_text or self.params.split_special_tokens)

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    return byte_pair_ops.Graph(self._Config()).Decode(ids)

  def _Settings(self) -> dict[str, Any]:
    p = self.params
    unusual = {
      'split_special_tokens': p.split_special_tokens,
      'ignores_class': not p.follows_class,
      'own_chat_template': p.chat_template,
    }
    return super()._Settings() | {name: True for name, value in unusual.items() if value}

  def _Learn(self, texts: Iterable[str]) -> bytes:
    return self._Read(hub_files.Locate(self.params.pretrained, self.FILE))

  def _ReadCompanions(self) -> dict[str, bytes]:
    found = {}
    for name in self.COMPANIONS:
      try:
        if path := hub_files.Find(self.params.pretrained, name):
          found[name] = hub_settings.Read(path)
      except hub_files.Missing:  # Offline, a cache need not know that a model lacks a file.
        if name == hub_files.TOKENIZER_CONFIG:
          raise
        log.warning(
          '%s is taken to have no %s, as none can be fetched.', self.params.pretrained, name
        )
    if self.params.chat_template:
      found[hub_settings.TEMPLATE] = hub_settings.Read(self.params.chat_template)
    return found

  def _Load(self, data: bytes, path: str) -> int:
    p = self.params
    self.settings = hub_settings.Settings(self.companions, p.pretrained, p.chat_template)
    self.settings.Check(p.split_special_tokens)
    # The file that was given may be gone by now.
    given = tf.io.gfile.exists(p.chat_template) and hub_settings.Read(p.chat_template)
    if given and given != self.companions.get(hub_settings.TEMPLATE):
      raise errors.UserError(
        f'{p.chat_template} is not the chat template that the run began with. Undo the change, or '
        'use a new --logdir.'
      )
    try:
      config = self._Config()
      self._own = _Library(config)
    except errors.UserError:
      raise
    except Exception as error:  # Earlier versions raise no narrower class.
      raise errors.UserError(f'cannot use {p.pretrained}/{self.FILE}: {error}.') from None
    special = [x['content'] for x in config['added_tokens'] if x['special']]
    self.special_ids: dict[str, int] = {x: self._own.token_to_id(x) for x in special}
    self.special_tokens = {i: token for token, i in self.special_ids.items()}
    longest_first = sorted(special, key=len, reverse=True)
    self.special_pattern = re.compile('|'.join(map(re.escape, longest_first)) or '(?!)')
    self._limit = max([self._own.get_vocab_size() - 1, *self.special_ids.values()]) + 1
    return self._own.get_vocab_size()

  def _Config(self) -> dict[str, Any]:
    """Returns `tokenizer.json` as the other files amend it. It is too large to keep."""
    config = json.loads(files.DecodeText(self.vocabulary, self.FILE))
    return self.settings.Amended(config, self.params.follows_class)

  @functools.cached_property
  def _splitting(self) -> Any:
    own = _Library(self._Config())
    own.encode_special_tokens = True
    return own

  @functools.cached_property
  def _renamed(self) -> tuple[Any, dict[int, int]]:
    """The tokenizer with aliases for special tokens, and the true id for each of its own."""
    config, ids = self._Config(), {}
    for token in config['added_tokens']:
      true_id = self._own.token_to_id(token['content'])
      if token['special']:
        token['content'] = _Alias(true_id)
      ids[token['content']] = true_id
    if hasattr(config['model']['vocab'], 'keys'):  # So that each keeps an id of its own.
      vocab = config['model']['vocab']
      new = [x for x in config['added_tokens'] if x['content'] not in vocab]
      for i, token in enumerate(new, len(vocab)):
        token['id'] = i
      config['added_tokens'].sort(key=lambda x: x['id'])
    own = _Library(config | {'post_processor': None})
    back = {own.token_to_id(name): i for name, i in ids.items()}
    return own, back


def _Alias(special_id: int) -> str:
  return f'<{_NONCE}:{special_id}>'


def _Library(config: dict[str, Any]) -> Any:
  own = hub_files.Import('tokenizers').Tokenizer.from_str(json.dumps(config))
  return own.compile() if hasattr(own, 'compile') else own  # From version 1.0 on.


def _Ids(library: Any, texts: Sequence[str], **options: Any) -> list[list[int]]:
  return [x.ids for x in _Encodings(library, texts, **options)]


def _Encodings(library: Any, texts: Sequence[str], **options: Any) -> list[Any]:
  if len(texts) == 1:  # A batch would wake the library's threads.
    return [library.encode(texts[0], add_special_tokens=False, **options)]
  encode = getattr(library, 'encode_batch_fast', library.encode_batch)  # That skips the offsets.
  return encode(list(texts), add_special_tokens=False, **options)
