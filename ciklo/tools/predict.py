"""`ciklo predict`: lines of text, tables, JSON Lines, images or sounds in; JSON Lines out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
import itertools
import logging
import os
import sys
from typing import Any

import numpy as np
import tqdm

from ciklo import predictor as predictor_lib
from ciklo.core.audio import sound
from ciklo.core.base import errors
from ciklo.core.text import notices
from ciklo.executors.storage import scores
from ciklo.tools import predict_inputs
from ciklo.tools import predict_recordings

log = logging.getLogger('ciklo')

Item = predict_inputs.Item
_BATCH_SIZE = 32


class CutShort(errors.UserError):
  """The rest of an input cannot be read, after some of it was answered."""


def Run(
  predictor: predictor_lib.Predictor,
  paths: Sequence[str],
  kind: str | None,
  batch_size: int | None,
  write: Callable[[str], object],
  column: str = '',
) -> tuple[int, int]:
  """Writes a line for each example, in order. Returns their number, and that of the bad ones.

  `column` is where tables and JSON Lines have the model's one input, if not under its name.
  """
  for path in paths:
    predict_inputs.CheckExists(path)
  typed = predict_inputs.STANDARD_INPUT in paths and os.isatty(0)
  if predictor.transcribes:
    if kind or column:
      raise errors.UserError('the model takes recordings, which have no --format or --column.')
    sound.Libraries()
    items = (x for path in paths for x in predict_recordings.Items(path))
    answers, size = predict_recordings.Answers, batch_size or predictor_lib.RECORDINGS_AT_ONCE
  else:
    specs = predictor.inputs
    items = (x for path in paths for x in predict_inputs.Items(specs, path, kind, column))
    answers, size = _Answers, batch_size or _BATCH_SIZE
  total, bad, tally = 0, 0, notices.Tally()
  try:
    with tqdm.tqdm(unit=' examples', leave=False, disable=typed or not sys.stderr.isatty()) as bar:
      for group in _Groups(items, 1 if typed else size):
        for item, result in zip(group, answers(predictor, group), strict=True):
          place = ':'.join(map(str, item.place.values()))
          if isinstance(result, errors.UserError):
            log.warning('%s%s', f'{place}: ' * (not str(result).startswith(f'{place} ')), result)
            bad, result = bad + 1, ({'error': str(result)}, {})
          outputs, noticed = result
          tally.Add(place, noticed)
          write(scores.JsonLine(notices.Noted(item.place | outputs, **noticed)))
        total += len(group)
        bar.update(len(group))
  except CutShort:
    tally.Report()
    raise
  tally.Report()
  return total, bad


def _Groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
  """An error in reading comes after the items before it."""
  group: list[Item] = []
  started = False
  try:
    for item in items:
      group.append(item)
      started = True
      if len(group) == size:
        yield group
        group = []
  except errors.UserError as error:
    yield group
    raise CutShort(error) if started else error from None
  yield group


def _Answers(predictor: predictor_lib.Predictor, group: Sequence[Item]) -> list[Any]:
  """Returns each item's outputs and notices, or its error."""
  results: list[Any] = []
  for item in group:
    try:
      results.append({k: predictor.Checked(k, [x]) for k, x in item.read().items()})
    except errors.UserError as error:
      results.append(error)

  def Shapes(i: int) -> list[Any]:
    return [results[i][name].shape for name in predictor.inputs]

  def Fill(places: list[int]) -> None:
    try:
      batch = {k: np.concatenate([results[i][k] for i in places]) for k in predictor.inputs}
      found, noticed = predictor.PredictWithNotices(batch)
    except errors.UserError as error:
      if len(places) == 1:
        results[places[0]] = error
      for i in places if len(places) > 1 else []:
        Fill([i])
      return
    for row, i in enumerate(places):
      own = {k: _Short(x[row] if x.shape[:1] == (len(places),) else x) for k, x in found.items()}
      results[i] = own, noticed[row] if noticed else {}

  good = sorted((i for i, x in enumerate(results) if isinstance(x, dict)), key=Shapes)
  for places in [list(run) for _, run in itertools.groupby(good, Shapes)]:
    Fill(places)
  return results


def _Short(x: Any) -> Any:
  """Keeps a float32 from showing digits that it does not have."""
  return np.asarray(x).astype(str).astype(float) if getattr(x, 'dtype', None) == np.float32 else x
