"""Helpers that run in Python: retries, timing, sampling and files."""

from collections.abc import Callable
import datetime
import functools
import itertools
import random
import re
import time
from typing import Any

from absl import logging
import numpy as np
import tensorflow as tf
from typing_extensions import Self

transient_tf_errors = (
  tf.errors.FailedPreconditionError,
  tf.errors.AbortedError,
  tf.errors.UnavailableError,
)
_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def Retry(
  retry_value: Any = Exception,
  max_retries: int | None = None,
  initial_delay_sec: float = 1.0,
  delay_growth_factor: float = 1.5,
  delay_growth_fuzz: float = 0.1,
  max_delay_sec: float = 60,
) -> _Decorator:
  """Returns a decorator that calls a function again after `retry_value`, waiting ever longer."""
  if delay_growth_factor < 1:
    raise ValueError(f'delay_growth_factor is {delay_growth_factor}, but has to be at least 1.')

  def Decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fn)
    def Call(*args: Any, **kwargs: Any) -> Any:
      delay = initial_delay_sec
      for _ in itertools.count() if max_retries is None else range(max_retries):
        try:
          return fn(*args, **kwargs)
        except retry_value as error:
          logging.info('%r raised %r, and is called again in %.2f s.', fn, error, delay)
        time.sleep(delay)
        growth = 1 + (delay_growth_factor - 1) * (1 + delay_growth_fuzz * random.random())
        delay = min(delay * growth, max_delay_sec)
      return fn(*args, **kwargs)

    return Call

  return Decorate


def RetryOnTransientTfError(*args: Any, **kwargs: Any) -> _Decorator:
  """Is `Retry` after `transient_tf_errors`."""
  return Retry(transient_tf_errors, *args, **kwargs)


class Timer:
  """Measures a `with` block, or the time from `Start` to `Stop`."""

  def __init__(self, name: str | None = None, dbg_print: bool = False) -> None:
    self._name, self._prints = name, dbg_print
    self._times: list[float] = []

  def Start(self) -> None:
    """Starts from zero."""
    self._times = [time.time()]

  def Stop(self) -> None:
    """Ends the measurement."""
    self._times[1:] = [time.time()]

  @property
  def duration(self) -> float:
    """The seconds so far."""
    start, end, *_ = *self._times, *[time.time()] * 2
    return end - start

  def GetDuration(self, fmt: str) -> float | datetime.timedelta:
    """Returns `duration` in 's' or 'ms', or as a 'delta'."""
    if fmt == 'delta':
      return datetime.timedelta(seconds=self.duration)
    return self.duration * {'s': 1, 'ms': 1000}[fmt]

  def __enter__(self) -> Self:
    self.Start()
    return self

  def __exit__(self, *unused: object) -> None:
    self.Stop()
    if self._prints:
      print(f'{self._name} timer: {self.duration:.2f}s')


class UniformSampler:
  """Keeps `samples`: some of the items that it is given, each with the same chance."""

  def __init__(self, num_samples: int) -> None:
    self._size, self._seen = num_samples, 0
    self.samples: list[Any] = []

  def Add(self, item: Any) -> None:
    """Offers an item."""
    self._seen += 1
    place = self._seen - 1 if self._seen <= self._size else np.random.randint(self._seen)
    if place < self._size:
      self.samples[place : place + 1] = [item]


def RecordFormatFromFilePattern(file_pattern: str) -> tuple[str, str]:
  """Splits 'tfrecord:a/b*' into its format and pattern. Without one, the format is 'sstable'."""
  kind, colon, rest = file_pattern.partition(':')
  return (kind, rest) if colon and re.fullmatch('[A-Za-z_]+', kind) else ('sstable', file_pattern)


def ReadFileLines(file_path: str) -> list[str]:
  """Returns a file's lines, with their ends."""
  with tf.io.gfile.GFile(file_path) as file:
    return file.readlines()


def DecodeRepeatedProtoField(
  serialized_protos: Any, message_type: str, field_name: str, output_type: tf.DType
) -> tf.Tensor:
  """Maps messages [...] to one field's values [..., most values]."""
  return tf.io.decode_proto(serialized_protos, message_type, [field_name], [output_type])[1][0]


def DecodeProtoField(
  serialized_protos: Any, message_type: str, field_name: str, output_type: tf.DType
) -> tf.Tensor:
  """Maps messages [...] to the value [...] of a field that is not repeated."""
  values = DecodeRepeatedProtoField(serialized_protos, message_type, field_name, output_type)
  return tf.squeeze(values, -1)
