"""The base of the tokenizers, and the way a run keeps its vocabulary."""

from collections.abc import Callable, Iterable, Sequence
import json
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.tensors import border
from ciklo.core.text import lines
from ciklo.core.text import string_ops

FOLDER, SETTINGS = 'vocab', 'settings.json'
_MAX_BYTES = 256 << 20


class BaseTokenizer(base_layer.BaseLayer):
  """Turns texts into ids and back, on the host or in a graph. `Prepare` gives it a vocabulary.

  Attributes:
    vocabulary: the content of its file, once prepared.
    companions: the content of those of its `COMPANIONS` that it has.
    kept_in: the folder of the log directory that holds it, if any.
    is_new: whether this tokenizer has put it there.
  """

  FILE = ''  # The vocabulary's name in the log directory, if there is one.
  COMPANIONS: Sequence[str] = ()  # The names of other files that may be kept beside it.
  KEEPS_LINE_ENDS = False  # Whether a line feed survives encoding.
  _ENDS_WHEN_CUT = False  # Whether a text that is too long loses a token rather than its end.
  _PADS_FOR_END = True  # Whether the shortest rows have room for an end that is not appended.
  _HAS_SIZE = True  # Whether `vocab_size` bounds the ids.

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'tokenizer'
    p.Define('vocab_size', 64, 'Number of ids that the model has. The vocabulary may have fewer.')
    p.Define('target_unk_id', 0, 'The id of what the vocabulary lacks.')
    p.Define('target_sos_id', 1, 'The id that starts a sequence.')
    p.Define('target_eos_id', 2, 'The id that ends one.')
    p.Define('append_eos', True, 'Whether the labels of `StringsToIds` count their end.')
    p.Define(
      'pad_to_max_length', True, 'Whether its rows are `max_length` long, or as the longest.'
    )
    carried.Rare(p, 'target_wb_id', -1, "For a task's own use, the id that parts words.")
    carried.Rare(p, 'vocab_folder', '', 'In a run of several tasks, its folder in `vocab/`.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, fields = self.params, [f'target_{name}_id' for name in ('unk', 'sos', 'eos')]
    self.vocab_size: int = p.vocab_size
    self.unk_id, self.sos_id, self.eos_id = map(p.Get, fields)
    if self._HAS_SIZE and not MakesOwnRows(type(self)):
      self.vocab_size = self._Size()
      self.unk_id, self.sos_id, self.eos_id = (
        int(self.check.Number(field, 0, self.vocab_size - 1)) for field in fields
      )
    self.vocabulary, self.kept_in, self.is_new = b'', '', False
    self.companions: dict[str, bytes] = {}

  def Initialize(self, sess: Any = None) -> None:
    """Readies it in the session of an input. A job calls it if a subclass defines it."""

  def Encode(self, texts: Sequence[str]) -> list[Any]:
    """Returns the ids of each text, without start or end."""
    raise NotImplementedError(f'{type(self).__name__} does not define Encode.')

  def Decode(self, ids: Iterable[int]) -> str:
    """Returns the text. The ids of start and end, and those past the vocabulary, add nothing."""
    raise NotImplementedError(f'{type(self).__name__} does not define Decode.')

  def EncodeInGraph(self, texts: tf.Tensor) -> tf.RaggedTensor:
    """Is `Encode` for a tensor [rows]."""
    raise NotImplementedError(f'{type(self).__name__} does not define EncodeInGraph.')

  def DecodeInGraph(self, ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Is `Decode` for the first `lengths` [rows] of ids [rows, time]."""
    rows = tf.RaggedTensor.from_tensor(*border.Mark(ids=ids, length=lengths))
    silent = tf.equal(rows.values, self.sos_id) | tf.equal(rows.values, self.eos_id)
    return self._Spell(string_ops.Keep(rows, ~silent))

  def WhyNotInGraph(self) -> str | None:
    """Returns None if it encodes and decodes in a graph as on the host, and else the reason."""
    try:
      with tf.Graph().as_default():
        _, labels, _ = self.StringsToIds(tf.constant(['']), 2)
        self.DecodeInGraph(labels, tf.constant([0]))
    except (errors.UserError, NotImplementedError) as error:
      return str(error)
    return None

  def TokenBytes(self) -> list[bytes]:
    """Returns the bytes that each id below `vocab_size` adds to a text that has begun."""
    self._PrepareFromFile()
    ids = range(self.vocab_size)
    word = next((i for i in ids if i != self.unk_id and self.Decode([i]).isalnum()), self.eos_id)
    start, twice = self.Decode([word]), self.Decode([word, word])

    def Added(i: int) -> str:
      if own := self.Decode([word, i]).removeprefix(start):
        return own
      return ' ' * (self.Decode([word, i, word]) != twice)  # A space is left out at the end.

    return [Added(i).encode() for i in ids]

  def StringsToIds(
    self,
    strs: Any,
    max_length: int | None,
    external_append_eos: bool | None = None,
    languages: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns ids from the start on, labels up to the end, and paddings: all [rows, length].

    With a `max_length` of None, no text is cut.
    """
    return self._StringsToIdsImpl(
      strs, max_length, self._AppendsEnd(external_append_eos), languages
    )

  def StringsToIdsWithSegments(
    self, strs: Any, max_length: int, external_append_eos: bool | None = None, languages: Any = None
  ) -> Any:
    """Calls a subclass's `_StringsToIdsWithSegmentsImpl`, as `StringsToIds` calls its own."""
    append_eos = self._AppendsEnd(external_append_eos)
    return self._StringsToIdsWithSegmentsImpl(strs, max_length, append_eos, languages)

  def StringsToIdsWithOffsets(
    self, strs: Any, max_length: int, external_append_eos: bool | None = None, languages: Any = None
  ) -> Any:
    """The same for `_StringsToIdsWithOffsetsImpl`."""
    append_eos = self._AppendsEnd(external_append_eos)
    return self._StringsToIdsWithOffsetsImpl(strs, max_length, append_eos, languages)

  def IdsToStrings(self, ids: Any, lens: Any, languages: Any = None) -> tf.Tensor:
    """Spells out the first `lens` [rows] of ids [rows, time], a start or an end too."""
    self._PrepareFromFile()
    return self._Spell(string_ops.Prefixes(*border.Mark(ids=ids, length=lens)))

  def IdsToTokens(self, ids: Any, languages: Any = None) -> tf.Tensor:
    """Returns the vocabulary's entry for each id."""
    raise NotImplementedError(f'{type(self).__name__} does not define IdsToTokens.')

  def _StringsToIdsImpl(
    self, strs: Any, max_length: int | None, append_eos: bool, languages: Any
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return self.RowsAndNeeds(strs, max_length, append_eos)[0]

  @tf.autograph.experimental.do_not_convert
  def RowsAndNeeds(
    self, strs: Any, max_length: int | None, append_eos: bool | None
  ) -> tuple[Any, tf.Tensor]:
    """Returns the results of `StringsToIds`, and how many labels each uncut text would have."""
    self._PrepareFromFile()
    strs, append_eos = tf.convert_to_tensor(strs), self._AppendsEnd(append_eos)
    tokens, (start, end) = self.EncodeInGraph(strs), self._StartAndEnd()
    counts = tf.cast(tokens.row_lengths(), tf.int32)
    needs = counts + int(append_eos)
    length = tf.maximum(tf.reduce_max(counts), 0) + 1 if max_length is None else max_length
    counts = tf.minimum(counts, length - int(self._ENDS_WHEN_CUT))
    shape = tf.stack([-1, length]) if tf.is_tensor(length) else [None, length]
    labels = tf.where(tf.sequence_mask(counts, length), tokens.to_tensor(end, shape=shape), end)
    static = [strs.shape[0] if strs.shape.rank else None, None if tf.is_tensor(length) else length]
    labels = tf.ensure_shape(labels, static)
    ids = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=start)
    result = ids, labels, 1 - tf.sequence_mask(counts + int(append_eos), length, tf.float32)
    if self.params.pad_to_max_length:
      return result, needs
    longest = tf.reduce_max(counts) + int(append_eos or self._PADS_FOR_END)
    return tuple(x[:, :longest] for x in result), needs

  def _StringsToIdsWithSegmentsImpl(self, *unused: Any) -> Any:
    raise NotImplementedError(f'{type(self).__name__} gives no segments.')

  def _StringsToIdsWithOffsetsImpl(self, *unused: Any) -> Any:
    raise NotImplementedError(f'{type(self).__name__} gives no offsets.')

  def _AppendsEnd(self, external: bool | None) -> bool:
    return self.params.append_eos if external is None else external

  def _StartAndEnd(self) -> tuple[int, int]:
    return self.sos_id, self.eos_id

  def _Size(self) -> int:
    return self.check.Integer('vocab_size', minimum=4)

  def _Spell(self, ids: tf.RaggedTensor) -> tf.Tensor:
    raise NotImplementedError(f'{type(self).__name__} cannot decode in a graph.')

  def _PrepareFromFile(self) -> None:
    def NoTexts() -> Iterable[str]:
      raise errors.UserError(f'{self.path} needs the file of its vocabulary.')

    if not self.vocabulary:
      self._Prepare('', NoTexts)

  def Pieces(self, ids: Iterable[int]) -> list[str]:
    """Returns a label for each id, for figures."""
    return ['</s>' if i == self.eos_id else self.Decode([i]).strip() for i in ids]

  def Prepare(self, logdir: str, texts: Callable[[], Iterable[str]]) -> None:
    """Loads the vocabulary of `logdir`. If there is none, puts the given or a learned one there."""
    for field in ('append_eos', 'pad_to_max_length'):  # The inputs that prepare it heed neither.
      self.check.Choice(field, [True])
    self._Prepare(logdir, texts)

  def _Prepare(self, logdir: str, texts: Callable[[], Iterable[str]]) -> None:
    if not self.FILE:
      return
    folder, given = f'{logdir}/{FOLDER}/{self.params.vocab_folder}'.rstrip('/'), self._GivenPath()
    path, settings = f'{folder}/{self.FILE}', f'{folder}/{SETTINGS}'
    own = json.dumps({'tokenizer': type(self).__name__, **self._Settings()}, sort_keys=True)
    stored = logdir and files.ReadIfPresent(settings)
    if stored:
      self.vocabulary = files.ReadBytes(path, _MAX_BYTES)
      kept = [name for name in self.COMPANIONS if tf.io.gfile.exists(f'{folder}/{name}')]
      self.companions = {name: files.ReadBytes(f'{folder}/{name}', _MAX_BYTES) for name in kept}
      # The file that was given may be gone by now, or on another machine.
      replaced = given and tf.io.gfile.exists(given) and self._Read(given) != self.vocabulary
      if stored.strip() != own or replaced:
        raise errors.UserError(
          f'{folder} holds another vocabulary than {given if replaced else own} ({stored.strip()}).'
          ' Undo the change, or use a new --logdir.'
        )
    else:
      self.vocabulary = self._Read(given) if given else self._Learn(texts())
      self.companions = self._ReadCompanions()
    origin = given if given and not stored else path
    if (size := self._Load(self.vocabulary, origin)) > self.vocab_size:
      self.check.Fail('vocab_size', f'at least the {size:,} entries of {origin}')
    self.kept_in, self.is_new = logdir and folder, bool(logdir and not stored)
    if self.is_new:
      # Jobs that do this at the same time write the same bytes.
      files.Publish(path, self.vocabulary)
      for name in self.COMPANIONS:
        if name in self.companions:
          files.Publish(f'{folder}/{name}', self.companions[name])
        else:
          files.Remove(f'{folder}/{name}')
      files.Publish(settings, own + '\n')

  def _Settings(self) -> dict[str, Any]:
    """Returns the fields on which the meaning of an id depends."""
    return {'vocab_size': self.vocab_size, 'unk_sos_eos': [self.unk_id, self.sos_id, self.eos_id]}

  def _GivenPath(self) -> str | None:
    """Returns the path of a vocabulary that the user has brought."""
    return None

  def _Read(self, path: str) -> bytes:
    if not tf.io.gfile.exists(path):
      raise errors.UserError(f'the vocabulary {path} does not exist.')
    files.Stamp(path)  # Refuses a pipe, as each job reads it again.
    with lines.Open(path) as file:
      try:
        data = file.read(_MAX_BYTES + 1)
      except lines.GZIP_ERRORS as error:
        raise errors.UserError(f'cannot read {path}: {error}') from None
    if len(data) > _MAX_BYTES:
      raise errors.UserError(f'{path} is over the limit of {_MAX_BYTES:,} bytes for a vocabulary.')
    return data

  def _Learn(self, texts: Iterable[str]) -> bytes:
    """Returns a vocabulary file, which depends on `texts` and the params alone."""
    raise NotImplementedError(f'{type(self).__name__} cannot learn a vocabulary.')

  def _ReadCompanions(self) -> dict[str, bytes]:
    """Returns the `companions` of a new vocabulary."""
    return {}

  def _Load(self, data: bytes, path: str) -> int:
    """Takes a vocabulary file, and returns its number of entries."""
    raise NotImplementedError


def MakesOwnRows(cls: type) -> bool:
  """Whether a tokenizer is written as Lingvo's are, and so reads its fields as it likes."""
  methods = 'StringsToIds', '_StringsToIdsImpl'
  return any(base_layer.Overrides(cls, BaseTokenizer, method) for method in methods)
