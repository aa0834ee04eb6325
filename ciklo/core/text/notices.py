"""What befell an example on its way through a model, and the sums of that.

A task's `Inference` returns any of these, each [batch], as a dict under the output `notices`:
  cut: whether only the start of the input was read.
  squeezed: whether an image was narrowed to fit.
  no_room: whether a prompt left no room to go on.
  unfinished: whether the output stopped at the search's limit, and not at its end.
  unknown_tokens: how many of the input's `tokens` the vocabulary lacks.

A row of the decoder or of `ciklo predict` has those that apply under the same key.
"""

import collections
from collections.abc import Iterable, Mapping
import logging
from typing import Any

import numpy as np
import tensorflow as tf

log = logging.getLogger('ciklo')

KEY = 'notices'
# From this share on, unknown tokens are cause for a warning. A held-out text has a few in a hundred
# even in a good vocabulary of words.
LARGE_SHARE = 0.1

_FLAGS = {
  'cut': ('are too long for the model, which read only their start', 'Split them up'),
  'squeezed': ('are too wide for the model, which read them squeezed', 'Split them up'),
  'no_room': (
    'leave no room to go on, so nothing was added to them',
    'Raise task.search.max_length, which counts the prompt',
  ),
  'unfinished': (
    'have an output that stopped at the limit of task.search, short of its end',
    'Raise its max_length or max_new_tokens, or train longer',
  ),
}
NAMES = (*_FLAGS, 'unknown_tokens', 'tokens')


def Unfinished(ids: tf.Tensor, lengths: tf.Tensor, eos_id: int) -> tf.Tensor:
  """Returns [batch]: whether the first `lengths` of a search's ids [batch, time] lack an end."""
  return tf.not_equal(tf.gather(ids, tf.maximum(lengths - 1, 0), batch_dims=1), eos_id)


def Noted(record: Mapping[str, Any], **found: Any) -> dict[str, Any]:
  """Returns an output row to whose notices are added those of `found` that apply."""
  own = {name: np.asarray(x).item() for name, x in found.items() if x and name != 'tokens'}
  return {**record, KEY: {**record.get(KEY, {}), **own}} if own else dict(record)


def ReportRows(rows: Iterable[Any], name: str, level: int = logging.WARNING) -> None:
  """Logs how many of a decoder's rows have a notice."""
  tally = Tally()
  for number, row in enumerate(rows, 1):
    own = row if isinstance(row, Mapping) else {}
    place = f'{own["file"]}:{own["line"]}' if 'file' in own else f'row {number}'
    tally.Add(place, {name: own.get(KEY, {}).get(name)})
  tally.Report(level)


class Tally:
  """Adds up the notices of many examples."""

  _SHOWN = 3

  def __init__(self) -> None:
    self._examples, self._mostly_unknown = 0, False
    self._sums = collections.Counter[str]()
    self._counts = collections.Counter[str]()
    self._places = collections.defaultdict[str, list[str]](list)

  def Add(self, place: str, found: Mapping[str, Any]) -> None:
    """Takes the notices of one example."""
    self._examples += 1
    self._mostly_unknown |= bool(2 * found.get('unknown_tokens', 0) > found.get('tokens', 0))
    for name, value in found.items():
      if value:
        self._sums[name] += int(value)
        self._counts[name] += 1
        if self._counts[name] <= self._SHOWN:
          self._places[name].append(place)

  def Report(self, level: int = logging.WARNING) -> None:
    """Logs a line for each kind of notice, with its count and its first places."""
    for name, (what, advice) in _FLAGS.items():
      if self._counts[name]:
        log.log(level, '%s %s: %s. %s.', self._Share(name), what, self._Places(name), advice)
    if unknown := self._sums['unknown_tokens']:
      large = self._mostly_unknown or unknown >= LARGE_SHARE * self._sums['tokens']
      log.log(
        level if large else logging.INFO,
        f'{unknown:,} of {self._sums["tokens"]:,} tokens are unknown to the vocabulary, in %s: %s.',
        self._Share('unknown_tokens'),
        self._Places('unknown_tokens'),
      )

  def _Share(self, name: str) -> str:
    return f'{self._counts[name]:,} of {self._examples:,} examples'

  def _Places(self, name: str) -> str:
    more = self._counts[name] - self._SHOWN
    return ', '.join(self._places[name]) + f' and {more:,} more' * (more > 0)
