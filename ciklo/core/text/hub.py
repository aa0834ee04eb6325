"""The tokenizer of a pretrained model. This needs the extra `hub`."""

from collections.abc import Iterable, Sequence
import json
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.text import byte_pair_ops
from ciklo.core.text import hub_files
from ciklo.core.text import hub_weights
from ciklo.core.text import tokenizer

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


class HubTokenizer(tokenizer.BaseTokenizer):
  """The `tokenizer.json` of a pretrained model that keeps all of a text, as GPT-2's does."""

  FILE = 'tokenizer.json'
  KEEPS_LINE_ENDS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', "The model's folder, or its name on the hub.")
    return p

  def Encode(self, texts: Sequence[str]) -> list[Any]:
    return [x.ids for x in self._own.encode_batch(list(texts), add_special_tokens=False)]

  def Decode(self, ids: Iterable[int]) -> str:
    return self._own.decode([int(i) for i in ids if i not in (self.sos_id, self.eos_id)])

  def EncodeInGraph(self, texts: tf.Tensor) -> tf.RaggedTensor:
    return byte_pair_ops.Graph(json.loads(self.vocabulary)).Encode(texts)

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    return byte_pair_ops.Graph(json.loads(self.vocabulary)).Decode(ids)

  def _Learn(self, texts: Iterable[str]) -> bytes:
    path = hub_files.Locate(self.params.pretrained, self.FILE)
    if config := hub_files.Find(
      self.params.pretrained, hub_files.TOKENIZER_CONFIG
    ):  # It would overrule the file.
      prefix = (hub_files.ReadJson(path).get('pre_tokenizer') or {}).get('add_prefix_space', False)
      hub_files.ReadJson(config, {'add_prefix_space': prefix, 'split_special_tokens': False})
    return self._Read(path)

  def _Load(self, data: bytes, path: str) -> int:
    library = hub_files.Import('tokenizers')
    try:
      uncut = {**json.loads(data), 'padding': None, 'truncation': None}
      own = library.Tokenizer.from_str(json.dumps(uncut))
      self._own = own.compile() if hasattr(own, 'compile') else own  # From version 1.0 on.
    except Exception as error:  # Earlier versions raise no narrower class.
      raise errors.UserError(f'cannot use {self.params.pretrained}/{self.FILE}: {error}.') from None
    return self._own.get_vocab_size()
