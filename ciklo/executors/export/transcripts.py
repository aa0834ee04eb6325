"""Feeds recordings of any length to an exported recogniser, a window at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
import dataclasses
import itertools
from typing import Any

import numpy as np

from ciklo.core.base import errors

# The subgraphs of a recogniser that this needs.
PIECES, LIMITS = 'pieces', 'limits'
# Maps the inputs of `PIECES` to its outputs and each row's notices.
Run = Callable[[Mapping[str, Any]], tuple[dict[str, np.ndarray], list[dict[str, Any]]]]


@dataclasses.dataclass
class Transcript:
  """What was heard in one recording.

  Attributes:
    hypothesis: the texts of its pieces, joined by spaces.
    score: the sum of their scores.
    unfinished: whether a limit cut the output of any.
    error: if the recording is bad, why. The rest is then not to be used.
  """

  hypothesis: str = ''
  score: float = 0.0
  unfinished: bool = False
  error: errors.UserError | None = None


class _Stream:
  """A recording, of which only the next window is held."""

  def __init__(self, blocks: Iterable[np.ndarray], size: int) -> None:
    self._blocks, self._size, self._held = iter(blocks), size, np.zeros(0, np.float32)
    self.transcript = Transcript()
    self._Fill()

  @property
  def window(self) -> np.ndarray:
    """The next samples; none at the end."""
    return self._held[: self._size]

  def Take(self, text: str, score: float, unfinished: bool, end: int) -> None:
    """Adds a piece to the transcript, and moves on to its end."""
    own = self.transcript
    own.hypothesis = ' '.join(filter(None, [own.hypothesis, text]))
    own.score, own.unfinished = own.score + score, own.unfinished or unfinished
    self._held = self._held[end:]
    self._Fill()

  def Fail(self, error: errors.UserError) -> None:
    """Ends it."""
    self.transcript, self._held = Transcript(error=error), self._held[:0]

  def _Fill(self) -> None:
    parts, count = [self._held], len(self._held)
    try:
      while count < self._size and (block := next(self._blocks, None)) is not None:
        parts, count = [*parts, block], count + len(block)
    except errors.UserError as error:
      self.Fail(error)
    else:
      self._held = np.concatenate(parts)


def Transcribe(
  run: Run, limit: int, recordings: Sequence[Iterable[np.ndarray]]
) -> list[Transcript]:
  """Transcribes recordings side by side. Each is given as blocks of samples at the model's rate."""
  # One sample past the limit tells the model that the recording goes on.
  streams = [_Stream(blocks, limit + 1) for blocks in recordings]
  while going := sorted((x for x in streams if len(x.window)), key=lambda x: len(x.window)):
    # No row is padded to twice its length.
    for alike in [list(x) for _, x in itertools.groupby(going, lambda x: _Octave(x.window))]:
      _Advance(run, alike)
  return [stream.transcript for stream in streams]


def _Octave(window: np.ndarray) -> int:
  return len(window).bit_length()


def _Advance(run: Run, streams: Sequence[_Stream]) -> None:
  """Takes the next piece of each."""
  samples = [len(stream.window) for stream in streams]
  waveform = np.stack([np.pad(x.window, (0, max(samples) - len(x.window))) for x in streams])
  try:
    found, noticed = run({'waveform': waveform, 'samples': samples, 'count': 1})
  except errors.UserError as error:
    if len(streams) == 1:
      streams[0].Fail(error)
    else:
      for stream in streams:
        _Advance(run, [stream])
    return
  for i, stream in enumerate(streams):
    text = found['hypothesis'][i].decode(errors='replace')
    stream.Take(text, float(found['score'][i]), noticed[i]['unfinished'], found['end'][i])
