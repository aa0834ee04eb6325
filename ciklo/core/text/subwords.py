"""Tokenizers that cut words into pieces. SentencePiece learns the vocabularies of both."""

from collections.abc import Callable, Iterable, Sequence
import functools
import itertools
import re
from typing import Any

import sentencepiece
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.text import characters
from ciklo.core.text import piece_learning
from ciklo.core.text import sentencepiece_ops
from ciklo.core.text import string_ops
from ciklo.core.text import tokenizer
from ciklo.core.text import word_lists

LEARNED_PIECES = 64  # Of a SentencePiece vocabulary whose `vocab_size` is 0.
_WORD_START = sentencepiece_ops.WORD_START
# A word is taken in parts of this many characters, since joining its pieces takes quadratic time.
_LONGEST_WORD = 100
_PARTS = f'(?s).{{1,{_LONGEST_WORD + 1}}}'


class SentencePieceTokenizer(tokenizer.BaseTokenizer):
  """SentencePiece (Kudo and Richardson, 2018)."""

  FILE = 'sentencepiece.model'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(vocab_size=0)  # That of `spm_model`, or else `LEARNED_PIECES`.
    p.Define('spm_model', None, "SentencePiece's model file, if one is not to be learned.")
    p.Define('model_type', 'bpe', "What to learn otherwise: 'bpe' or 'unigram'.")
    carried.Refused(p, 'A text always gets its best pieces.', nbest_size=0)
    carried.Hints(p, 'It matters only with nbest_size.', alpha=1.0)
    return p

  def Encode(self, texts: Sequence[str]) -> list[Any]:
    return self._processor.encode(list(texts))

  def Decode(self, ids: Iterable[int]) -> str:
    return self._processor.decode([int(i) for i in ids if i < len(self._processor)])

  def TokenBytes(self) -> list[bytes]:
    result, model = super().TokenBytes(), self._processor
    for i in filter(model.is_byte, range(len(model))):
      result[i] = bytes.fromhex(model.id_to_piece(i)[3:5])
    return result

  def EncodeInGraph(self, texts: tf.Tensor) -> tf.RaggedTensor:
    return sentencepiece_ops.Graph(self._processor).Encode(texts)

  def IdsToTokens(self, ids: Any, languages: Any = None) -> tf.Tensor:
    self._PrepareFromFile()
    return tf.gather(self._processor.id_to_piece(list(range(len(self._processor)))), ids)

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    return sentencepiece_ops.Graph(self._processor).Decode(ids)

  def _Size(self) -> int:
    if self.params.vocab_size != 0:
      return super()._Size()
    path = self.params.spm_model
    # A run that keeps its vocabulary does not need the file any more.
    found = self._Load(self._Read(path), path) if path and tf.io.gfile.exists(path) else 0
    return max(found, LEARNED_PIECES)

  def _Settings(self) -> dict[str, Any]:
    kinds = ['bpe'] if self.params.spm_model else ['bpe', 'unigram']
    return super()._Settings() | {'model_type': self.check.Choice('model_type', kinds)}

  def _GivenPath(self) -> str | None:
    return self.params.spm_model

  def _Learn(self, texts: Iterable[str]) -> bytes:
    ids: dict[str, Any] = {'unk_id': self.unk_id, 'bos_id': self.sos_id, 'eos_id': self.eos_id}
    model = piece_learning.Learn(self, texts, model_type=self.params.model_type, **ids)
    return model.SerializeToString()

  def _Load(self, data: bytes, path: str) -> int:
    try:
      self._processor = model = sentencepiece.SentencePieceProcessor(model_proto=data or b'?')
    except (RuntimeError, OSError, ValueError):
      raise errors.UserError(f'{path} is no SentencePiece model.') from None
    for name, own in (('unk', model.unk_id()), ('sos', model.bos_id()), ('eos', model.eos_id())):
      if own not in (-1, self.params.Get(f'target_{name}_id')):
        self.check.Fail(f'target_{name}_id', f'{own}, as in {path}')
    return len(model)


class WpmTokenizer(word_lists.ListTokenizer):
  """Word pieces (Schuster and Nakajima, 2012), from either kind of list.

  In Lingvo's, and in a learned one, U+2581 marks the start of a word, and the two neighbours that
  make the earliest entry are joined first. In BERT's, `##` marks the later pieces of a word, the
  longest entry is taken first, and each punctuation mark is a word.
  """

  _PADS_FOR_END = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Rare(
      p, 'merge_prob', 1.0, 'In `StringsToIds`, the chance that a word takes its next join.'
    )
    return p

  def Prepare(self, logdir: str, texts: Callable[[], Iterable[str]]) -> None:
    self.check.Choice('merge_prob', [1])  # Prepared texts are tokenised once.
    super().Prepare(logdir, texts)

  def IdsToTokens(self, ids: Any, languages: Any = None) -> tf.Tensor:
    self._PrepareFromFile()
    return tf.gather(self._entries, ids)

  def Encode(self, texts: Sequence[str]) -> list[Any]:
    return [[i for word in self._words(text) for i in self._encode_word(word)] for text in texts]

  def Decode(self, ids: Iterable[int]) -> str:
    if self._marks_starts:
      return ''.join(self._Entries(ids)).replace(_WORD_START, ' ').strip()
    return ''.join(x[2:] if x.startswith('##') else f' {x}' for x in self._Entries(ids)).strip()

  def EncodeInGraph(self, texts: tf.Tensor) -> tf.RaggedTensor:
    words = string_ops.FindAll(texts, self._word, self._spaces)
    if not self._marks_starts:
      self.check.Choice('merge_prob', [1])
      ids, _ = string_ops.LongestPieces(words.values, self._ids, self.unk_id, _LONGEST_WORD)
      return string_ops.Flat(words, ids)
    parts = string_ops.Split(_WORD_START + words.values, _PARTS)
    go_on = self.check.Number('merge_prob', 0, 1)
    pieces = string_ops.Merge(string_ops.Characters(parts.values), self._ids, go_on=go_on)
    return self._IdsInGraph(string_ops.Flat(words, string_ops.Flat(parts, pieces)))

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    if self._marks_starts:
      spelt = [x.replace(_WORD_START, ' ') for x in self._entries]
    else:
      spelt = [x[2:] if x.startswith('##') else f' {x}' for x in self._entries]
    return string_ops.Strip(string_ops.Join(self._EntriesInGraph(ids, spelt)))

  def _Learn(self, texts: Iterable[str]) -> bytes:
    model = piece_learning.Learn(self, texts, listed=True, model_type='bpe')
    return self._Listed(x.piece for x in model.pieces if x.type == x.NORMAL)

  def _Rules(self, entries: Sequence[str]) -> dict[str, Any]:
    return super()._Rules(entries) | {'whole_words': True}

  def _Load(self, data: bytes, path: str) -> int:
    size = super()._Load(data, path)
    self._marks_starts = any(entry.startswith(_WORD_START) for entry in self._entries)
    cut = self._Joined if self._marks_starts else self._Longest
    self._encode_word = functools.lru_cache(maxsize=1 << 17)(cut)
    whole, most = self._rules.get('whole_words'), f'{{1,{_LONGEST_WORD}}}'
    if self._marks_starts:
      self._word = f'[^{self._spaces}]{"+" if whole else most}'
    else:
      self._spaces, marks = characters.Spaces(), characters.Marks() if whole else ''
      self._word = f'[{characters.Letters()}{marks}]{most}|[^{self._spaces}]'
    self._words = re.compile(self._word).findall
    return size

  def _Joined(self, word: str) -> list[int]:
    return [i for part in re.findall(_PARTS, _WORD_START + word) for i in self._Merged(list(part))]

  def _Merged(self, pieces: list[str]) -> list[int]:
    none = len(self._entries)
    while len(pieces) > 1:
      ranks = [self._ids.get(a + b, none) for a, b in itertools.pairwise(pieces)]
      if (best := min(ranks)) == none:
        break
      at = ranks.index(best)
      pieces[at : at + 2] = [self._entries[best]]
    return [self._ids.get(piece, self.unk_id) for piece in pieces]
