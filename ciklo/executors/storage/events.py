"""TensorBoard event files, with each image also saved as a PNG."""

from collections.abc import Iterable, Mapping
import contextlib
import os
import re
import threading
import time
from typing import TypeAlias

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.summaries import summary_utils
from ciklo.executors.base import graph_ops
from ciklo.executors.storage import metrics

_Event: TypeAlias = tf.compat.v1.Event
# How long events are gathered for one flush. An object store takes the whole file anew each time,
# and allows about one write a second to it.
_DELAY_SECONDS, _REMOTE_DELAY_SECONDS, _REMOTE_GAP_SECONDS = 1.0, 30.0, 1.0


def FigurePointer(folder: str) -> list[str]:
  """Returns a line that says where a job's figures are, if it has any."""
  return [f'Figures are in {folder}/figures'] if files.List(f'{folder}/figures') else []


class EventWriter:
  """Writes one job's summaries on a thread of its own. The file is made on first use.

  Whenever the steps do not go on from the file's last, it tells TensorBoard to drop the points
  that an earlier run wrote from there on, so that a resumed run shows as one curve. The error of a
  failed write is raised by a later call. `with_lines` keeps the folder's `metrics.jsonl` alike.
  """

  def __init__(self, folder: str, with_lines: bool = False) -> None:
    self._folder, self._file, self._with_lines = folder, _File(folder), with_lines
    self._last_step: int | None = None
    self._changed = threading.Condition()
    self._waiting: list[tuple[_Event, dict[str, float] | None]] = []
    self._given = self._stored = self._wanted = 0  # Counts of events.
    self._thread: threading.Thread | None = None
    self._error: Exception | None = None

  def RestartAt(self, step: int) -> None:
    """Drops the points at and after `step`."""
    log = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
    self._last_step = step - 1
    self._Give(_Event(step=step, session_log=log), None)

  def Write(
    self, step: int, scalars: Mapping[str, float], summaries: Iterable[summary_utils.Summary] = ()
  ) -> None:
    """Adds the values of one step. Of several with one tag, the first is kept."""
    if self._last_step is None or step < self._last_step:
      self.RestartAt(step)
    merged = summary_utils.Summary()
    for name, value in scalars.items():
      merged.value.add(tag=name, simple_value=value)
    merged.value.extend(x for one in summaries for x in one.value if x.tag not in scalars)
    self._last_step = step
    self._Give(_Event(step=step, summary=merged), metrics.Scalars(scalars, [merged]))

  def Flush(self) -> None:
    """Returns when all that was given so far is stored. Any thread may call it."""
    with self._changed:
      wanted = self._wanted = self._given
      self._changed.notify_all()
      self._changed.wait_for(lambda: self._stored >= wanted or self._error)
    if self._error:
      raise self._error

  def Close(self) -> None:
    """Stores the rest, and closes the file."""
    try:
      self.Flush()
    finally:
      self._file.Close()

  def _Give(self, event: _Event, scalars: dict[str, float] | None) -> None:
    if self._error:
      raise self._error
    event.wall_time = time.time()
    with self._changed:
      self._waiting.append((event, scalars))
      self._given += 1
      if self._thread is None:
        self._thread = threading.Thread(target=self._Drain, name='events', daemon=True)
        self._thread.start()

  def _Drain(self) -> None:
    delay = _DELAY_SECONDS if files.IsLocal(self._folder) else _REMOTE_DELAY_SECONDS
    while True:
      with self._changed:
        self._changed.wait_for(lambda: self._wanted > self._stored, delay)
        events, self._waiting = self._waiting, []
        if not events:
          self._thread = None
          return
      try:
        self._file.Append([event for event, _ in events])
        if self._with_lines:
          self._WriteLines(events)
      except Exception as error:
        self._error = error
      with self._changed:
        self._stored += len(events)
        self._changed.notify_all()

  def _WriteLines(self, events: list[tuple[_Event, dict[str, float] | None]]) -> None:
    lines: list[tuple[int, bytes]] = []
    for event, scalars in events:
      if scalars is None:
        metrics.Cut(self._folder, event.step)
        lines = [pair for pair in lines if pair[0] < event.step]
      else:
        lines.append((event.step, metrics.Line(event.step, scalars, event.wall_time)))
    metrics.Append(self._folder, (line for _, line in lines))


class _File:
  """An event file, and the PNGs of its images."""

  def __init__(self, folder: str) -> None:
    self._folder = folder
    self._writer: tf.io.TFRecordWriter | None = None
    self._next_flush = 0.0

  def Append(self, events: list[_Event]) -> None:
    """Writes the events with one flush."""
    for event in events:
      for entry in (entry for entry in event.summary.value if entry.HasField('image')):
        name = re.sub(r'[^\w.-]+', '_', re.sub(r'/image(?=(/\d+)?$)', '', entry.tag))[:100]
        path = f'{self._folder}/figures/{name}-{event.step:08d}.png'
        files.Publish(path, entry.image.encoded_image_string)
    try:
      if self._writer is None:
        tf.io.gfile.makedirs(self._folder)
        # TensorBoard reads a folder's files in the order of their names.
        name = f'events.out.tfevents.{time.time():.6f}.{os.getpid()}'
        self._writer = tf.io.TFRecordWriter(f'{self._folder}/{name}')
        events = [_Event(wall_time=time.time(), file_version='brain.Event:2'), *events]
      for event in events:
        self._writer.write(event.SerializeToString())
      time.sleep(max(self._next_flush - time.monotonic(), 0))
      self._writer.flush()
    except tf.errors.OpError as error:
      raise errors.CikloError(
        f'cannot write summaries to {self._folder}: {graph_ops.Cause(error)}'
      ) from None
    if not files.IsLocal(self._folder):
      self._next_flush = time.monotonic() + _REMOTE_GAP_SECONDS

  def Close(self) -> None:
    """Closes the file."""
    if self._writer is not None:
      with contextlib.suppress(tf.errors.OpError):  # Each write was flushed, and has reported.
        self._writer.close()
