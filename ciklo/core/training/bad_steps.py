"""The record of steps that were skipped for a NaN or an infinity."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.state import step_context
from ciklo.core.state import variables

NAME = 'skipped_steps'
_RECENT = 16


class Report(NamedTuple):
  """The record on the host. An entry is (global step, index of the first bad tensor)."""

  total: int
  in_a_row: int
  first_in_row: tuple[int, int]
  recent: list[tuple[int, int]]


def Decode(value: np.ndarray) -> Report:
  """Reads the value of the record's variable."""
  (total, in_a_row), first, *ring = map(tuple, value.tolist())
  return Report(total, in_a_row, first, sorted(ring[:total]))


class BadSteps:
  """Counts skipped steps, and rejects every step once `limit` in a row were bad."""

  def __init__(self, limit: int) -> None:
    self.limit = limit
    shape = [2 + _RECENT, 2]
    spec = variables.Spec(NAME, variables.Kind.TRAINER)
    self.variable = variables.Create(spec, shape, tf.int64, lambda: tf.zeros(shape, tf.int64))

  def Judge(self, finite: tf.Tensor) -> tf.Tensor:
    """Takes a flag for each checked tensor, and returns whether to accept the step."""
    record = step_context.Read(self.variable)
    total, in_a_row = record[0, 0], record[0, 1]
    good, halted = tf.reduce_all(finite), in_a_row >= self.limit

    def WithThisStep() -> tf.Tensor:
      culprit = tf.argmin(tf.cast(finite, tf.int32))
      entry = tf.stack([step_context.Read(variables.GlobalStep()), culprit])
      rows = tf.range(2 + _RECENT, dtype=tf.int64)[:, None]
      places = tf.equal(rows, 2 + total % _RECENT) | (tf.equal(rows, 1) & tf.equal(in_a_row, 0))
      return tf.where(places, entry, record) + tf.cast(tf.equal(rows, 0), tf.int64)

    run_ended = np.ones(record.shape, np.int64)
    run_ended[0, 1] = 0
    updated = tf.cond(good, lambda: record * run_ended, WithThisStep)
    step_context.Write(self.variable, tf.where(halted, record, updated))
    return good & ~halted
