"""Lingvo's files of tokens, and look-ups in them with stock ops."""

from collections.abc import Iterable, Iterator, Mapping
import functools
import re
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.text import lines
from ciklo.core.text import string_ops

_WHOLE = re.compile(r' *-?[0-9]{1,9} *')
Row = tuple[str, str]


class Vocabulary:
  """Lines of a token and, after a tab, perhaps its id. Blank lines do not count.

  Attributes:
    tokens: those of the lines.
    numbers: the ids that the lines give, or None unless each has one of its own.
  """

  def __init__(self, rows: Iterable[Row], name: str) -> None:
    """Takes each line that is not blank, after its place for messages."""
    self.tokens: list[str] = []
    self._name, self._flaw, found = name, '', dict[int, None]()
    for place, row in rows:
      token, number, *_ = f'{row}\t'.split('\t')
      self.tokens.append(token)
      if _WHOLE.fullmatch(number) and int(number) not in found:
        found[int(number)] = None
      elif not self._flaw:
        self._flaw = f'{place}: {errors.Excerpt(row)} has no id of its own after a tab.'
    self.numbers = None if self._flaw else list(found)

  def Ids(self, given: bool) -> dict[str, int]:
    """Returns each token's id: the one that is `given` after it, or else its line's number."""
    return dict(zip(self.tokens, self._Numbers(given), strict=True))

  def Special(self, token: str) -> str:
    """Returns '<unk>', '<s>' or '</s>' in the case in which the vocabulary has it."""
    for spelling in (x for x in (token, token.upper()) if x in self.tokens):
      return spelling
    raise errors.UserError(f'{self._name} has no line for {token} or {token.upper()}.')

  def ToIds(self, tokens: Any, given: bool) -> tf.Tensor:
    """Maps strings to ids; those that it lacks to the id of `<unk>`."""
    ids = self.Ids(given)
    return LookUp(ids, tokens, ids[self.Special('<unk>')])

  def ToTokens(self, ids: Any, given: bool) -> tf.Tensor:
    """Is the inverse of `ToIds`."""
    entries = dict(zip(self._Numbers(given), self.tokens, strict=True))
    return LookUp(entries, ids, self.Special('<unk>'))

  def _Numbers(self, given: bool) -> Iterable[int]:
    if not given:
      return range(len(self.tokens))
    if self.numbers is None:
      raise errors.UserError(
        f'{self._flaw} To number the tokens by their lines, set load_token_ids_from_vocab to False.'
      )
    return self.numbers


def Rows(pattern: str) -> Iterator[Row]:
  """Yields the place and text of each line that is not blank, in the one file of a glob."""
  path = _Path(pattern)
  numbered = enumerate(lines.Read(path, keep_marks=True), 1)
  return ((f'{path}:{line}', row) for line, row in numbered if row)


def Load(pattern: str) -> Vocabulary:
  """Returns the vocabulary in a file, which is read again only if it has changed."""
  path = _Path(pattern)
  return _Load(path, files.Stamp(path))


@functools.lru_cache(maxsize=4)
def _Load(path: str, unused_stamp: Any) -> Vocabulary:
  return Vocabulary(Rows(path), path)


def _Path(pattern: str) -> str:
  if tf.io.gfile.exists(pattern):
    return pattern
  try:
    found = tf.io.gfile.glob(pattern)
  except tf.errors.NotFoundError:
    found = []
  if len(found) != 1:
    cause = f'matches {len(found)} files' if found else 'does not exist'
    raise errors.UserError(f'the vocabulary {pattern} {cause}.')
  return found[0]


def LookUp(table: Mapping[Any, Any], keys: Any, default: int | str) -> tf.Tensor:
  """Maps strings or integers of any shape to their values in a table, or to `default`."""
  keys = tf.convert_to_tensor(keys)
  if keys.dtype == tf.string:
    return tf.ensure_shape(string_ops.Lookup(table, int(default))(keys), keys.shape)
  known = sorted(table)
  flat, own = (
    tf.reshape(tf.cast(keys, tf.int64), [-1]),
    tf.constant(np.array([*known, 2**62]), tf.int64),
  )
  at = tf.searchsorted(own, flat)
  at = tf.reshape(tf.where(tf.equal(tf.gather(own, at), flat), at, len(known)), tf.shape(keys))
  values = np.array(
    [*map(table.get, known), default], np.int32 if isinstance(default, int) else object
  )
  return tf.ensure_shape(tf.gather(values, at), keys.shape)
