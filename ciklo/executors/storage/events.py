"""TensorBoard event files, with each image also saved as a PNG."""

from collections.abc import Iterable, Iterator, Mapping
import contextlib
import os
import re
import time
from typing import TypeAlias

import tensorflow as tf

from ciklo.core import errors
from ciklo.core import files
from ciklo.core import summary_utils
from ciklo.executors import graph_ops

_Event: TypeAlias = tf.compat.v1.Event


def FigurePointer(folder: str) -> list[str]:
  """Returns a line that says where a job's figures are, if it has any."""
  return [f'Figures are in {folder}/figures'] if files.List(f'{folder}/figures') else []


class EventWriter:
  """Writes one job's summaries. The file is made on first use.

  Whenever the steps do not go on from the file's last, it tells TensorBoard to drop the points
  that an earlier run wrote from there on, so that a resumed run shows as one curve.
  """

  def __init__(self, folder: str) -> None:
    self._folder = folder
    self._writer: tf.io.TFRecordWriter | None = None
    self._last_step = -1

  def RestartAt(self, step: int) -> None:
    """Drops the points at and after `step`."""
    log = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
    self._last_step = step - 1
    self._Write(_Event(step=step, session_log=log))

  def Write(
    self, step: int, scalars: Mapping[str, float], summaries: Iterable[summary_utils.Summary] = ()
  ) -> None:
    """Adds the values of one step. Of several with one tag, the first is kept."""
    if self._writer is None or step < self._last_step:
      self.RestartAt(step)
    merged = summary_utils.Summary()
    for name, value in scalars.items():
      merged.value.add(tag=name, simple_value=value)
    for entry in (entry for summary in summaries for entry in summary.value):
      if entry.tag not in scalars:
        merged.value.append(entry)
      if entry.HasField('image'):
        name = re.sub(r'[^\w.-]+', '_', re.sub(r'/image(?=(/\d+)?$)', '', entry.tag))[:100]
        files.Publish(
          f'{self._folder}/figures/{name}-{step:08d}.png', entry.image.encoded_image_string
        )
    self._last_step = step
    self._Write(_Event(step=step, summary=merged))

  def Close(self) -> None:
    """Closes the file."""
    if self._writer is not None:
      with contextlib.suppress(tf.errors.OpError):  # Each write was flushed, and has reported.
        self._writer.close()

  def _Write(self, event: _Event) -> None:
    with self._Writing():
      if self._writer is None:
        tf.io.gfile.makedirs(self._folder)
        # TensorBoard reads a folder's files in the order of their names.
        name = f'events.out.tfevents.{time.time():.6f}.{os.getpid()}'
        self._writer = tf.io.TFRecordWriter(f'{self._folder}/{name}')
        self._writer.write(
          _Event(wall_time=time.time(), file_version='brain.Event:2').SerializeToString()
        )
      event.wall_time = time.time()
      self._writer.write(event.SerializeToString())
      self._writer.flush()

  @contextlib.contextmanager
  def _Writing(self) -> Iterator[None]:
    try:
      yield
    except tf.errors.OpError as error:
      raise errors.CikloError(
        f'cannot write summaries to {self._folder}: {graph_ops.Cause(error)}'
      ) from None
