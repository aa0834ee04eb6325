"""Draws and plays a few of the recordings that a decoder has heard."""

from collections.abc import Callable, Sequence
import hashlib
from typing import Any, NamedTuple

import numpy as np

from ciklo.core.scoring import basic
from ciklo.core.summaries import clips
from ciklo.core.summaries import plot
from ciklo.core.summaries import summary_utils

# Each decode adds its clips to the event file, so no more of a recording is shown.
SECONDS = 10
_COUNT, _MOST_LABELS, _DECIBELS = 3, 300, 80


class Heard(NamedTuple):
  """One recording.

  Attributes:
    name: its name.
    waveform: [time], its first `SECONDS`.
    seconds: its whole length.
    reference: what was said.
    hypothesis: what was heard.
    labels: for each id, a label.
    times: for each id, its second.
  """

  name: str
  waveform: np.ndarray
  seconds: float
  reference: str
  hypothesis: str
  labels: Sequence[str]
  times: np.ndarray

  @property
  def title(self) -> str:
    """Its name, and how much of it is shown if that is not all."""
    cut = f' (the first {SECONDS} s of {self.seconds:,.1f})'
    return self.name + cut * (self.seconds > SECONDS)


class Samples(basic.BaseMetric):
  """Spectrograms and clips of the recordings whose names hash lowest.

  These are the same at each checkpoint, whatever their lengths and the order in which they come.
  """

  def __init__(self, rate: int) -> None:
    self._rate = rate
    self._kept: dict[bytes, Heard] = {}

  def Update(self, name: str, heard: Callable[[], Heard]) -> None:
    """Offers a recording. `heard` is called only if it is among the chosen so far."""
    key = hashlib.sha256(name.encode(errors='replace')).digest()
    if len(self._kept) < _COUNT or key < max(self._kept):
      self._kept = dict(sorted({key: heard(), **self._kept}.items())[:_COUNT])

  def Summary(self, name: str) -> summary_utils.Summary:
    summary, chosen = summary_utils.Summary(), list(self._kept.values())
    if not chosen:
      return summary
    with plot.NewFigure((12, 2.2 * len(chosen))) as fig:
      for i, one in enumerate(chosen, 1):
        self._Draw(fig.add_subplot(len(chosen), 1, i), one)
      summary.MergeFrom(plot.FigureToSummary(f'{name}/spectrograms', fig))
    for i, one in enumerate(chosen):
      said = f'{one.title}\nreference: {one.reference}'
      both = f'{said}\nhypothesis: {one.hypothesis}'
      summary.MergeFrom(clips.ClipSummary(f'{name}/{i}', one.waveform, self._rate, both, said))
      summary.MergeFrom(summary_utils.TextSummary(f'{name}/{i}/text', both))
    return summary

  def _Draw(self, axes: Any, one: Heard) -> None:
    seconds = max(len(one.waveform), 1) / self._rate
    levels = _Spectrogram(one.waveform, self._rate)
    box, top = (0, seconds, 0, self._rate / 2000), max(levels.max(), -30)  # Silence is white.
    axes.imshow(
      levels.T, 'Greys', origin='lower', aspect='auto', extent=box, vmin=top - _DECIBELS, vmax=top
    )
    marks = [(t, x) for t, x in zip(one.times, one.labels, strict=True) if x and t <= SECONDS]
    marks = [(min(time, seconds), label) for time, label in marks[:_MOST_LABELS]]
    style = {'color': '#0072b2', 'transform': axes.get_xaxis_transform(), 'in_layout': False}
    axes.vlines([time for time, _ in marks], 0, 1, linewidth=0.5, **style)
    for time, label in marks:
      axes.text(time, 1.01, label, ha='center', va='bottom', size='small', **style)
    title = f'{one.title}: {one.reference}'[:150]
    axes.set_title(title, size='small', loc='left', color='dimgray', pad=16)
    axes.set(xlim=box[:2], xlabel='seconds', ylabel='kHz')


def _Spectrogram(waveform: np.ndarray, rate: int) -> np.ndarray:
  """Returns decibels [frames, frequencies], for windows of 25 ms that are 10 ms apart."""
  width, hop = max(rate // 40, 4), max(rate // 100, 1)
  padded = np.pad(np.nan_to_num(waveform), width // 2 + 1)
  frames = np.lib.stride_tricks.sliding_window_view(padded, width)[::hop]
  return 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(width))) + 1e-6)
