"""Reads TensorFlow's name-based checkpoint files, whole or a part of a variable at a time."""

from collections.abc import Iterator
import contextlib
import dataclasses
import re
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.state import lazy
from ciklo.executors.base import graph_ops

# Not `tf.train.load_checkpoint`: some file systems call any prefix of a name a folder.
_Reader = tf.compat.v1.train.NewCheckpointReader
# TensorFlow's reader raises the same few types for every cause, and only its words tell them apart.
_DAMAGE = re.compile(
  'checksum|sstable|corrupt|less bytes|fewer bytes|truncated|bad block|bad entry', re.IGNORECASE
)
_SLICED_TYPES = 'bfloat16 bool complex64 complex128 float32 float64 int8 int16 int32 int64 uint8'


class DamagedError(errors.UserError):
  """A checkpoint that is proven to be cut short, corrupt or gone."""


@dataclasses.dataclass
class Stored(lazy.Array):
  """A variable of a checkpoint. Reading a part takes each stored slice that it touches, in turn."""

  prefix: str
  name: str
  shape: tuple[int, ...]
  dtype: np.dtype
  reader: Any = dataclasses.field(default=None, init=False, compare=False)

  def Read(self, box: lazy.Box) -> np.ndarray:
    with _Reading(self.prefix):
      if box == lazy.Whole(self.shape) or not CanSlice(self.dtype):
        whole = (self.reader or _Reader(self.prefix)).get_tensor(self.name)
        return np.asarray(whole, self.dtype)[lazy.Index(box)]
      with OnHost():
        [part] = tf.raw_ops.RestoreV2(
          prefix=self.prefix,
          tensor_names=[self.name],
          shape_and_slices=[SliceText(self.shape, box)],
          dtypes=[tf.as_dtype(self.dtype)],
        )
      return np.asarray(part)


def Open(prefix: str) -> dict[str, Stored]:
  """Returns a checkpoint's variables. Their checksums are checked as they are read."""
  with _Reading(prefix):
    reader = _Reader(prefix)
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
  found = {}
  for name, shape in shapes.items():
    found[name] = Stored(prefix, name, tuple(shape), np.dtype(dtypes[name].as_numpy_dtype))
    found[name].reader = reader
  return found


def CanSlice(dtype: np.dtype) -> bool:
  """TensorFlow writes slices of any type, and cannot read those of float16, among others."""
  return dtype.name in _SLICED_TYPES.split()


def SliceText(shape: tuple[int, ...], box: lazy.Box) -> str:
  """Returns a box as TensorFlow's checkpoint ops take it."""
  if box == lazy.Whole(shape):
    return ''
  return ' '.join([*map(str, shape), ':'.join(f'{start},{stop - start}' for start, stop in box)])


@contextlib.contextmanager
def OnHost() -> Iterator[None]:
  """Returns a scope whose ops run at once, on the CPU."""
  with tf.init_scope(), tf.device('/device:CPU:0'):
    yield


@contextlib.contextmanager
def _Reading(prefix: str) -> Iterator[None]:
  try:
    yield
  except (tf.errors.OpError, RuntimeError, IndexError, ValueError) as error:
    cause = graph_ops.Cause(error) if isinstance(error, tf.errors.OpError) else str(error)
    try:
      damage = _Damage(prefix, cause)
    except tf.errors.OpError as own:
      damage, cause = None, graph_ops.Cause(own)
    if damage:
      raise DamagedError(f'the checkpoint {prefix} is damaged ({damage[:120]})') from None
    raise errors.CikloError(
      f'cannot read {prefix}: {cause}. Nothing shows it to be damaged, so no other is used in its '
      'place. Try again, or delete it to do without it.'
    ) from None


def _Damage(prefix: str, cause: str) -> str | None:
  """Returns the proof, if there is any, that a read failed for what the files hold."""
  folder, _, name = prefix.rpartition('/')
  names = [x for x in tf.io.gfile.listdir(folder or '.') if x.startswith(f'{name}.')]
  shards = [x for x in names if re.fullmatch(r'\.data-\d+-of-\d+', x[len(name) :])]
  if f'{name}.index' not in names or not shards or len(shards) < int(shards[0].rpartition('-')[2]):
    return 'a file is missing'
  if not _DAMAGE.search(cause.replace(prefix, '')):
    return None
  # A read that breaks off is reported in the same words, so each file has to be readable whole.
  for one in (f'{name}.index', *shards):
    with tf.io.gfile.GFile(f'{folder or "."}/{one}', 'rb') as file:
      while file.read(1 << 24):
        pass
  try:
    reader = _Reader(prefix)
    for key in reader.get_variable_to_shape_map():
      reader.get_tensor(key)
  except (tf.errors.OpError, RuntimeError, IndexError, ValueError) as again:
    return cause if _DAMAGE.search(str(again).replace(prefix, '')) else None
  return None
