"""Images of lines with their texts."""

from collections.abc import Iterable, Sequence
import functools
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.data import pictures
from ciklo.core.data import served_pictures
from ciklo.core.inputs import bucketed_input
from ciklo.core.text import tokenizer
from ciklo.core.text import word_lists

SPLITS = ('train', 'dev', 'test')


def FullWidth(rows: Any, columns: Any, height: int) -> Any:
  """Returns the columns of an image that is scaled to `height`."""
  return -(-columns * height // rows)


def Ink(pixels: np.ndarray, height: int, max_width: int) -> np.ndarray:
  """Maps [rows, columns, 3] to [width, height]. A line that is too wide is squeezed, not cut."""
  rows, columns, _ = pixels.shape
  width = min(FullWidth(rows, columns, height), max_width)
  return np.floor(255.49 - pictures.Resize(pixels.mean(-1), height, width).T).astype(np.uint8)


def InkInGraph(images: tf.Tensor, height: int, max_width: int) -> tuple[tf.Tensor, tf.Tensor]:
  """Is `Ink` for the bytes of image files. Returns [batch, max_width, height] and the widths."""
  ink, widths = InkAndFullWidths(images, height, max_width)
  return ink, tf.minimum(widths, max_width)


def InkAndFullWidths(images: tf.Tensor, height: int, max_width: int) -> tuple[tf.Tensor, tf.Tensor]:
  """Is `InkInGraph`, with the widths that the lines had before any squeezing."""

  def One(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    dark = 255 - tf.reduce_mean(tf.cast(served_pictures.Decode(data), tf.float32), -1, True)
    rows, columns, _ = tf.unstack(tf.shape(dark, tf.int64))
    full = tf.cast(tf.minimum(FullWidth(rows, columns, height), tf.int32.max), tf.int32)
    width = tf.minimum(full, max_width)
    ink = tf.transpose(tf.image.resize(dark, [height, width], 'area')[..., 0])
    return tf.pad(tf.cast(ink + 0.49, tf.uint8), [[0, max_width - width], [0, 0]]), full

  specs = tf.TensorSpec([max_width, height], tf.uint8), tf.TensorSpec([], tf.int32)
  ink, widths = tf.map_fn(One, images, fn_output_signature=specs)
  return tf.ensure_shape(ink, [None, max_width, height]), widths


class LineInput(bucketed_input.BucketedInputGenerator):
  """The base of such inputs.

  An example has `ink` [max_width, height], which is 0 on paper and past its `width`; `labels`
  [max_length], the characters and an end, of which `length` count; its `text` and its `name`.
  Buckets go by the width.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('split', 'train', f'One of {SPLITS}.')
    p.Define('height', 32, 'Rows of an image.')
    p.Define('max_width', 768, 'Most columns of an image.')
    p.Define('max_length', 96, 'Most characters of a line, with its end.')
    p.Define('tokenizer', word_lists.CharTokenizer.Params().Set(vocab_size=256), 'The alphabet.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('split', SPLITS)
    for field, least in (('height', 1), ('max_width', 1), ('max_length', 2)):
      self.params.Set(**{field: self.check.Integer(field, least)})
    self.CreateChild('tokenizer', self.params.tokenizer)
    # The data are read later, and in another thread.
    self._logdir, self.training = self.cluster.logdir, not self.do_eval

  @functools.cached_property
  def prepared_tokenizer(self) -> tokenizer.BaseTokenizer:
    """`tokenizer`, with its vocabulary."""
    self.tokenizer.Prepare(self._logdir, self._TrainingTexts)
    return self.tokenizer

  def ExampleSpec(self) -> NestedMap:
    p, number, text = self.params, tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.string)
    return NestedMap(
      ink=tf.TensorSpec([p.max_width, p.height], tf.uint8),
      width=number,
      labels=tf.TensorSpec([p.max_length], tf.int32),
      length=number,
      text=text,
      name=text,
    )

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    p, own = self.params, self.prepared_tokenizer
    names, texts, images = zip(*map(self._Line, indices), strict=True)
    batch = NestedMap(
      ink=np.zeros([len(names), p.max_width, p.height], np.uint8),
      width=np.array(list(map(len, images))),
      labels=np.full([len(names), p.max_length], own.eos_id),
      length=np.zeros(len(names), int),
      text=_Bytes(texts),
      name=_Bytes(names),
    )
    for i, (image, ids) in enumerate(zip(images, own.Encode(texts), strict=True)):
      batch.ink[i, : len(image)] = image
      batch.labels[i, : len(ids)] = ids[: p.max_length]
      batch.length[i] = min(len(ids) + 1, p.max_length)
    return batch

  def Lengths(self, indices: np.ndarray) -> np.ndarray:
    texts, widths = zip(
      *((text, len(ink)) for _, text, ink in map(self._Line, indices)), strict=True
    )
    lengths = [len(ids) + 1 for ids in self.prepared_tokenizer.Encode(texts)]
    return np.stack([widths, lengths], 1)

  def BucketSpec(self, sizes: Sequence[int]) -> NestedMap:
    spec = self.ExampleSpec()
    spec.ink, spec.labels = map(bucketed_input.Shortened, [spec.ink, spec.labels], sizes)
    return spec

  def IsSqueezed(self, name: str) -> bool:
    """Whether a line was wider than `max_width`."""
    return False

  def _Line(self, index: int) -> tuple[str, str, np.ndarray]:
    """Returns a name, a text, and ink [width, height]."""
    raise NotImplementedError

  def _TrainingTexts(self) -> Iterable[str]:
    raise NotImplementedError


class DigitStrings(LineInput):
  """Strings of the handwritten digits that ship with scikit-learn (Alpaydin and Kaynak).

  Every fifth image is for 'test' alone, and every tenth, from the second on, for 'dev'.
  """

  SHORTEST, LONGEST, WIDEST_GAP = 3, 8, 2

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(height=8, max_width=80, max_length=cls.LONGEST + 1)
    p.Define('num_strings', 1000, 'How many strings there are.')
    p.tokenizer.vocab_size = 14
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Choice('height', [8])
    self.check.Integer('max_width', self.LONGEST * (8 + self.WIDEST_GAP))
    self.check.Integer('max_length', self.LONGEST + 1)

  def NumExamples(self) -> int:
    return self.check.Integer('num_strings')

  @functools.cached_property
  def _digits(self) -> tuple[Any, np.ndarray, np.ndarray]:
    from sklearn import datasets

    digits = datasets.load_digits()
    index = np.arange(len(digits.target))
    split = np.select([index % 5 == 0, index % 10 == 1], ['test', 'dev'], 'train')
    columns = np.round(digits.images.transpose(0, 2, 1) * 255 / 16).astype(np.uint8)
    return index[split == self.params.split], columns, digits.target

  def _Line(self, index: int) -> tuple[str, str, np.ndarray]:
    own, images, labels = self._digits
    rng = np.random.default_rng([SPLITS.index(self.params.split), index])
    chosen = own[rng.integers(len(own), size=rng.integers(self.SHORTEST, self.LONGEST + 1))]
    ends = np.cumsum(8 + rng.integers(self.WIDEST_GAP + 1, size=len(chosen)))
    ink = np.zeros([ends[-1], 8], np.uint8)
    ink[ends[:, None] - 8 + np.arange(8)] = images[chosen]
    return '+'.join(map(str, chosen)), ''.join(map(str, labels[chosen])), ink

  def _TrainingTexts(self) -> Iterable[str]:
    return ['0123456789']


def _Bytes(texts: Sequence[str]) -> np.ndarray:
  return np.array([text.encode(errors='replace') for text in texts], object)
