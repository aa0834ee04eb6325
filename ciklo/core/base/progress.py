"""How far the preparation of data has come: for the user, and for the watch on stalls."""

from collections.abc import Iterator, Mapping
import contextlib
import logging
import sys
import time

import tqdm

log = logging.getLogger('ciklo')

# Less than this is read in a moment, and without a word.
SHOWN_BYTES = 20 << 20
_LINE_SECONDS = 10.0
_meters: list['_Meter'] = []
_last_beat = 0.0


def Beat() -> None:
  """Notes that data are being prepared, and that this has just come a step further."""
  global _last_beat
  _last_beat = time.monotonic()


def LastBeat() -> float:
  """Returns the `time.monotonic` of the last `Beat` in any thread, as one may wait for another."""
  return _last_beat


def Reached(path: str, share: float = 0, position: int = 0) -> None:
  """A reader says how far it is in a file: as a share of it, or in bytes."""
  for meter in tuple(_meters):
    meter.Reached(path, share, position)


@contextlib.contextmanager
def Reading(label: str, sizes: Mapping[str, int]) -> Iterator[None]:
  """Shows how much of some files has been read: as a bar on a terminal, and elsewhere in lines."""
  _meters.append(meter := _Meter(label, sizes))
  try:
    yield
  finally:
    _meters.remove(meter)
    if meter.bar is not None:
      meter.bar.close()


class _Meter:
  def __init__(self, label: str, sizes: Mapping[str, int]) -> None:
    self._label, self._sizes, self._total = label, sizes, sum(sizes.values())
    self._positions, self._done = dict.fromkeys(sizes, 0), 0
    self._since, self.bar = (time.monotonic(), 0), None
    if self._total >= SHOWN_BYTES:
      log.info('%s, %s. A later start need not.', label, _Bytes(self._total))
      if sys.stderr.isatty():
        self.bar = tqdm.tqdm(total=self._total, unit='B', unit_scale=True, leave=False)

  def Reached(self, path: str, share: float, position: int) -> None:
    if path not in self._sizes:
      return
    Beat()
    more = max(max(position, int(share * self._sizes[path])) - self._positions[path], 0)
    self._positions[path] += more
    self._done += more
    seconds, read = time.monotonic() - self._since[0], self._done - self._since[1]
    if self.bar is not None:
      self.bar.update(more)
    elif seconds > _LINE_SECONDS and read and self._done < self._total:
      left = tqdm.tqdm.format_interval((self._total - self._done) * seconds / read)
      share, rate = self._done / self._total, _Bytes(read / seconds)
      log.info('%s: %d%%, %s/s, %s left', self._label, 100 * share, rate, left)
      self._since = time.monotonic(), self._done


def _Bytes(count: float) -> str:
  return tqdm.tqdm.format_sizeof(count, 'B')
