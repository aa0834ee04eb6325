"""Reads sound files as one channel at a wanted rate, whatever their format."""

from collections.abc import Callable, Iterator
from concurrent import futures
import contextlib
import functools
import logging
import math
import os
import shutil
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.audio import endings
from ciklo.core.base import errors
from ciklo.core.base import files

log = logging.getLogger('ciklo')

SUFFIXES = ('.wav', '.flac', '.ogg', '.oga', '.opus', '.mp3', '.aif', '.aiff', '.au', '.sph')
LOWEST_RATE, HIGHEST_RATE = 1000, 768_000
_BLOCK_VALUES = 1 << 17
# Lossy formats and filters overshoot full scale by less. Past this, a file has another scale.
_LOUDEST = 4.0
# Lists round their times, so a part may end this many seconds after its file.
_ROUNDING = 0.1
# A lossy format's frames build on earlier ones, so a part is decoded from this far ahead of it.
_LEAD_SECONDS = 2


def Read(path: str, rate: int, offset: float = 0.0, duration: float | None = None) -> np.ndarray:
  """Returns float32 [samples] in [-1, 1]: the mean of a file's channels, at `rate`."""
  return np.concatenate(list(Blocks(path, rate, offset, duration)))


def Blocks(
  path: str,
  rate: int,
  offset: float = 0.0,
  duration: float | None = None,
  doubt: Callable[[str], None] = log.warning,
) -> Iterator[np.ndarray]:
  """Yields the samples of `Read` in pieces, none of them empty. Damage may be found at any piece.

  Args:
    path: the file.
    rate: samples a second.
    offset: the second at which to start.
    duration: how many seconds to read, if not all the rest.
    doubt: takes a sentence about a file that may be cut off, and may be whole.
  """
  name, count = files.Printable(path), 0
  with contextlib.ExitStack() as stack:
    file = stack.enter_context(_Open(path))
    ending = endings.Of(path, file.format, file.extra_info)
    if ending.problem:
      raise errors.UserError(f'{name} {ending.problem}.')
    if ending.doubt:
      doubt(f'{name} {ending.doubt}.')
    if file.format == 'MP3' and not ending.counted:
      file = stack.enter_context(_Piped(path))
    blocks = _Mono(file, name, offset, duration, ending.counted)
    for block in blocks if file.samplerate == rate else _Resampled(blocks, file.samplerate, rate):
      if len(block):
        count += len(block)
        yield np.clip(block, -1, 1)
  if not count:
    raise errors.UserError(f'{name} is empty: it holds no samples.')


def Seconds(path: str) -> float:
  """Returns the length that a file's header states, or else that of its samples."""
  with _Open(path) as file:
    rate = file.samplerate
    if endings.Of(path, file.format, file.extra_info).counted:
      return file.frames / rate
  return sum(map(len, Blocks(path, rate))) / rate


@functools.cache
def Libraries() -> tuple[Any, Any]:
  """Returns the modules `soundfile` and `soxr`."""
  try:
    import soundfile
    import soxr
  except (ImportError, OSError):  # The second is for a `soundfile` that lacks its libsndfile.
    raise errors.UserError(
      "sound files need soundfile and soxr: pip install 'ciklo[audio]'."
    ) from None
  return soundfile, soxr


@functools.cache
def _Decoder() -> Any:
  class Decoder(Libraries()[0].SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
      return False  # Or it seeks after each read, which disturbs a lossy format's decoder.

  return Decoder


@contextlib.contextmanager
def _Open(path: str) -> Iterator[Any]:
  soundfile, name = Libraries()[0], files.Printable(path)
  if not files.Stamp(path)[0] and not files.IsFolder(path):
    raise errors.UserError(f'{name} is empty: it has 0 bytes.')
  with files.Open(path), contextlib.ExitStack() as stack:  # The first names what is unreadable.
    local = files.IsLocal(path)
    source = os.fsencode(path) if local else stack.enter_context(tf.io.gfile.GFile(path, 'rb'))
    try:
      file = stack.enter_context(_Decoder()(source))
    except (soundfile.LibsndfileError, TypeError):  # The second is for a name that ends in .raw.
      raise errors.UserError(
        f'{name} is damaged or cut off, or is no WAV, FLAC, Ogg, Opus or MP3 file. Convert other '
        'formats to one of these.'
      ) from None
    if not LOWEST_RATE <= file.samplerate <= HIGHEST_RATE:
      raise errors.UserError(
        f'{name} has {file.samplerate:,} samples a second; the limits are {LOWEST_RATE:,} and '
        f'{HIGHEST_RATE:,}.'
      )
    try:
      yield file
    except soundfile.LibsndfileError as error:
      cause = error.error_string.removeprefix('Error : ').rstrip('.')
      raise errors.UserError(f'{name} is damaged or cut off ({cause}).') from None


@contextlib.contextmanager
def _Piped(path: str) -> Iterator[Any]:
  """Opens an MP3 file as a stream, or the decoder would stop at its own guess of the length."""
  reading, writing = os.pipe()

  def Feed() -> None:
    with contextlib.suppress(BrokenPipeError), open(writing, 'wb') as pipe:
      with files.Open(path) as (_, source):
        source.read(endings.TagBytes(path))
        shutil.copyfileobj(source, pipe)

  with futures.ThreadPoolExecutor(1) as pool:
    fed = pool.submit(Feed)
    with _Decoder()(reading) as file:  # It closes its end, also if it fails.
      yield file
    fed.result()


def _Mono(
  file: Any, name: str, offset: float, duration: float | None, counted: bool
) -> Iterator[np.ndarray]:
  """Yields samples at the file's own rate. If `counted`, its header has their exact number."""
  rate, end = file.samplerate, offset + (duration or 0)

  def Short(frames: int) -> errors.UserError:
    return errors.UserError(
      f'{name} ends after {frames / rate:.2f} s, and is to be read as far as {end:.2f} s.'
    )

  place = round(offset * rate)
  stop = math.inf if duration is None else place + round(duration * rate)
  size = max(_BLOCK_VALUES // file.channels, 1)
  if counted and place and place >= file.frames:
    raise Short(file.frames)
  lead = _LEAD_SECONDS * rate if file.format in ('MP3', 'OGG') else 0
  if passed := max(place - lead, 0) if counted else 0:
    file.seek(passed)
  passed += sum(len(file.read(min(size, place - at))) for at in range(passed, place, size))
  if passed < place:
    raise Short(passed)
  while len(block := file.read(min(size, stop - place), 'float32', always_2d=True)):
    if not (peak := np.abs(block).max()) <= _LOUDEST:
      raise errors.UserError(
        f'{name} has samples as large as {peak:g}, where full scale is 1. Scale them down.'
        if np.isfinite(peak)
        else f'{name} has samples that are not finite numbers.'
      )
    place += len(block)
    yield block[:, 0] if file.channels == 1 else block.mean(1, np.float64).astype(np.float32)
  if counted and place < min(stop, file.frames):
    raise errors.UserError(
      f'{name} is cut off: it has {place / rate:.2f} of the {file.frames / rate:.2f} s that its '
      'header states.'
    )
  if duration is not None and place < stop - _ROUNDING * rate:
    raise Short(place)


def _Resampled(blocks: Iterator[np.ndarray], rate: int, to: int) -> Iterator[np.ndarray]:
  stream = Libraries()[1].ResampleStream(rate, to, 1)
  yield from map(stream.resample_chunk, blocks)
  yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
