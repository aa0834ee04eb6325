"""Writes the parts of a checkpoint: files of bounded size, which are merged once all are there."""

from collections.abc import Callable, Mapping, Sequence
import contextlib
import functools
import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.state import lazy
from ciklo.executors.base import bundles
from ciklo.executors.base import memory

# Any thread calls it, once. It ends a write, and returns the prefixes of the parts.
Finish = Callable[[], list[str]]
# The most in a slice, and about what a file has. A reader needs this much beyond what it asks for.
PART_BYTES = 128 << 20


class Piece(NamedTuple):
  """A box of a variable. What `read` returns need only last until the next device call."""

  name: str
  shape: tuple[int, ...]
  dtype: np.dtype
  box: lazy.Box
  read: Callable[[], np.ndarray]

  @property
  def nbytes(self) -> int:
    return math.prod(lazy.Sizes(self.box)) * self.dtype.itemsize


def Allowance() -> int:
  """Returns the bytes that a host spends on values which wait to be written."""
  return memory.Available() // 16


def Hold(stem: str, pieces: Sequence[Piece], allowance: int | None = None) -> Finish:
  """Copies as many pieces as the allowance has room for, and writes the others at once."""
  left, writer, held = sum(x.nbytes for x in pieces), _Writer(stem), []
  for piece in pieces:
    if left > (Allowance() if allowance is None else allowance):
      writer.Add(piece, piece.read())
    else:
      held.append((piece, np.array(piece.read())))
    left -= piece.nbytes
  writer.Flush()

  def End() -> list[str]:
    while held:
      writer.Add(*held.pop(0))
    writer.Flush()
    return writer.prefixes

  return End


def Write(stem: str, values: Mapping[str, Any]) -> list[str]:
  """Writes whole variables, and returns the parts. Lazy ones are read a slice at a time."""
  pieces = []
  for name in sorted(values):
    x = values[name] if isinstance(values[name], lazy.Array) else np.asarray(values[name])
    for box in _Slices(lazy.Whole(x.shape), x.dtype):
      pieces.append(Piece(name, x.shape, x.dtype, box, functools.partial(lazy.Read, x, box)))
  return Hold(stem, pieces, allowance=0)()


def Merge(parts: Sequence[str], prefix: str) -> list[str]:
  """Makes one checkpoint of some parts. Returns its prefix, and how its files' names end."""
  if len(parts) > 1:
    with bundles.OnHost():
      tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=parts, destination_prefix=prefix, delete_old_dirs=False
      )
    for part in parts:
      with contextlib.suppress(tf.errors.NotFoundError):
        tf.io.gfile.remove(f'{part}.index')
  data = [f'.data-{i:05d}-of-{len(parts):05d}' for i in range(len(parts))]
  return [prefix if len(parts) > 1 else parts[0], *data, '.index']


def _Slices(box: lazy.Box, dtype: np.dtype) -> list[lazy.Box]:
  return list(lazy.Blocks(box, PART_BYTES // dtype.itemsize)) if bundles.CanSlice(dtype) else [box]


class _Writer:
  def __init__(self, stem: str) -> None:
    self._stem, self.prefixes = stem, list[str]()
    self._waiting: list[tuple[str, str, np.ndarray]] = []
    self._bytes = 0

  def Add(self, piece: Piece, value: np.ndarray) -> None:
    for box in _Slices(piece.box, piece.dtype):
      part = value[lazy.Index(box, piece.box)]
      self._waiting.append((piece.name, bundles.SliceText(piece.shape, box), part))
      self._bytes += part.nbytes
      if self._bytes >= PART_BYTES:
        self.Flush()

  def Flush(self) -> None:
    if not self._waiting:
      return
    names, slices, parts = zip(*self._waiting, strict=True)
    self._waiting, self._bytes = [], 0
    self.prefixes.append(f'{self._stem}-{len(self.prefixes)}')
    with bundles.OnHost():
      tensors = list(map(tf.constant, parts))
      tf.raw_ops.SaveV2(
        prefix=self.prefixes[-1], tensor_names=names, shape_and_slices=slices, tensors=tensors
      )
