"""This machine's memory: sizes that it cannot hold are refused before they are allocated."""

from collections.abc import Iterable
import contextlib
import ctypes
import functools
import os
import pathlib
import platform
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.config import hyperparams

# A field's value is taken for the cause of a size if an axis is near a multiple of it, and it is at
# least this.
_SUSPECT = 4096


@functools.cache
def Available() -> int:
  """Returns the bytes of memory that this process could have at most."""
  limits = [os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE')]
  with contextlib.suppress(OSError, ValueError):  # A container's limit, or 'max'.
    limits.append(int(pathlib.Path('/sys/fs/cgroup/memory.max').read_text()))
  return min(limits)


def GiveBack() -> None:
  """Returns freed pages, which glibc otherwise keeps for the next step, to the system.

  What loading and compiling have freed lies in pieces, which a step's large buffers cannot use.
  """
  if platform.libc_ver()[0] == 'glibc':
    ctypes.CDLL(None).malloc_trim(0)


def Require(
  what: str, arrays: Iterable[tuple[str, Any]], params: hyperparams.Params, hosts: int = 1
) -> None:
  """Raises UserError unless named variables, tensors or specs fit into the hosts' memory."""
  sized = [(Bytes(x), name, x) for name, x in arrays]
  if (total := sum(size for size, _, _ in sized) // hosts) <= Available():
    return
  _, name, largest = max(sized, key=lambda entry: entry[0])
  suspects: dict[str, int] = {}

  def Visit(key: str, value: Any) -> None:
    large = type(value) is int and value >= _SUSPECT and '.train.' not in key
    if large and any(length >= value > length % value * _SUSPECT for length in largest.shape):
      suspects[key] = value

  params.Visit(Visit)
  key = max(suspects, key=suspects.__getitem__, default=None)
  raise errors.UserError(
    f'{what} would take {total / 1e9:,.1f} GB, and this machine has {Available() / 1e9:,.1f}. '
    f'{name} is {largest.shape.as_list()}.' + (f' Lower {key}, {suspects[key]:,}.' if key else '')
  )


def Text(count: int) -> str:
  """Spells a number of bytes in a fitting unit."""
  power = min(max(count.bit_length() - 1, 0) // 10, 4)
  return f'{count / 1024**power:.{2 if power else 0}f} {["B", "KiB", "MiB", "GiB", "TiB"][power]}'


def Bytes(x: Any) -> int:
  """Returns the size of a variable, tensor or spec, or 0 if that is not known."""
  if x.dtype in (tf.variant, tf.resource) or not x.shape.is_fully_defined():
    return 0
  return x.shape.num_elements() * x.dtype.size
