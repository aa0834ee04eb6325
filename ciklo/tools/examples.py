"""`ciklo examples`: shows the first rows of a text experiment as its model gets them."""

from collections.abc import Iterator, Sequence
import itertools
import operator
import tempfile
from typing import Any

import numpy as np

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.task import experiment as experiment_lib
from ciklo.executors.inputs import streams

_LEGEND = '⟦⟧ enclose the tokens that the loss counts, and ⟨⟩ a token that is no text.'
_MARKS = '⟦⟧⟨⟩\\'


def Run(experiment: experiment_lib.Experiment, dataset: str, count: int) -> Iterator[str]:
  """Yields the lines for `count` rows of a data set, by default the one that is trained on."""
  experiment.Validate()
  name = experiment.DatasetName(dataset or experiment.schedule.train_program.dataset_name)
  trains = name in experiment.training_sets
  p = experiment.Input(name)
  if 'tokenizer' not in p or not p.tokenizer:
    raise errors.UserError(f"the data set '{name}' of {experiment.key} has no tokenizer.")
  with (
    tempfile.TemporaryDirectory() as logdir,  # For the vocabulary and the ids.
    cluster_factory.Cluster(not trains, logdir=logdir),
  ):
    source = streams.MakeSource(name, p)
    with source.Open(0 if trains else None) as read:
      batches, real = read(-(-count // source.batch_size))
    speller = _Speller(source.generator)
    yield _LEGEND
    for i in range(min(count, real)):
      at = divmod(i, source.batch_size)
      yield f'\n{name}, row {i + 1}'
      row = batches.Filter(lambda x: x.ndim > 1).Transform(operator.itemgetter(at))
      yield from speller.Lines(row, '')


class _Speller:
  """Spells out the ids of an input."""

  def __init__(self, generator: Any) -> None:
    is_prepared = hasattr(type(generator), 'prepared_tokenizer')
    own = generator.prepared_tokenizer if is_prepared else generator.tokenizer
    self._bytes, self._first_copy = own.TokenBytes(), getattr(generator, 'num_generated', None)
    usual = {own.sos_id: 'start', own.eos_id: 'end'}
    self._names = usual | getattr(own, 'special_tokens', {})

  def Lines(self, row: NestedMap, path: str) -> Iterator[str]:
    """Yields the sequences in a row or a part of one; and where it has none, its texts."""
    if has_ids := any(np.ndim(row.get(x, 0)) == 1 for x in ('ids', 'labels')):
      yield from self._Sequences(row, path.rstrip('.') or 'ids')
    for key, value in row.items():
      if isinstance(value, NestedMap):
        yield from self.Lines(value, f'{path}{key}.')
      elif isinstance(value, bytes) and not (has_ids and key == 'text'):
        yield f'  {path}{key}: {value.decode() if key == "origin" else _Escaped(value)}'

  def _Sequences(self, row: NestedMap, name: str) -> Iterator[str]:
    labels = row.labels if np.ndim(row.get('labels', 0)) == 1 else row.ids
    # An encoder's text is only read. Other ids are the labels one place later, after a first one.
    is_read = labels is row.get('ids') or (name == 'src' and 'ids' in row)
    if np.ndim(row.get('length', ())) == 0 and 'paddings' not in row:
      row = NestedMap(row, paddings=1.0 * (np.arange(len(labels)) >= row.length))
    weights = row.get('weights', 1 - row.get('paddings', 0 * labels))
    real = row.paddings < 1 if 'paddings' in row else weights > 0
    counted = (weights > 0) & (
      not is_read and name != 'text'
    )  # A classifier's loss is its label's.
    starts = row.segment_pos == 0 if 'segment_pos' in row else row.get('starts', 0 * labels) > 0
    sizes = f'{real.sum():,} of {len(real):,} places filled, {counted.sum():,} counted'
    yield f'  {name}: {sizes}'
    places = np.flatnonzero(real)
    for own in filter(len, np.split(places, np.flatnonzero(starts[places]))):
      text = '' if is_read or 'ids' not in row else self._Text(row.ids[own[:1]])
      for counts, run in itertools.groupby(own, counted.__getitem__):
        part = self._Text((row.ids if is_read else labels)[list(run)], copies=not is_read)
        text += f'⟦{part}⟧' if counts else part
      yield f'    {text}'

  def _Text(self, ids: Sequence[int], copies: bool = False) -> str:
    def Name(i: int) -> str | None:
      if copies and self._first_copy is not None and i >= self._first_copy:
        return f'copy {i - self._first_copy}'
      return self._names.get(i, None if 0 <= i < len(self._bytes) and self._bytes[i] else str(i))

    return ''.join(
      ''.join(f'⟨{_Escaped(name.encode())}⟩' for _ in run)
      if name
      else _Escaped(b''.join(self._bytes[i] for i in run))
      for name, run in itertools.groupby(map(int, ids), Name)
    )


def _Escaped(data: bytes) -> str:
  """Returns a text on one line, with escapes for what does not show and for this tool's marks."""

  def Shown(c: str) -> str:
    if '\udc80' <= c <= '\udcff':  # A byte that is no UTF-8.
      return f'\\x{ord(c) & 255:02x}'
    return c if c.isprintable() and c not in _MARKS else c.encode('unicode_escape').decode()

  return ''.join(map(Shown, data.decode(errors='surrogateescape')))
