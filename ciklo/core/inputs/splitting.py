"""Cuts a batch into parts whose sizes differ by one row at most."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.tensors import checks


def ComputeSplits(batch_size: Any, num_splits: int) -> tf.Tensor:
  """Returns the sizes [num_splits], the larger ones first."""
  size = tf.cast(batch_size, tf.int32)
  return size // num_splits + tf.cast(tf.range(num_splits) < size % num_splits, tf.int32)


def SplitTensors(xs: Sequence[Any], num_splits: int) -> list[list[tf.Tensor]]:
  """Returns the parts of each tensor [rows, ...]."""
  rows = tf.stack([tf.shape(x)[0] for x in xs])
  fitting = [
    checks.Check(tf.equal(rows, rows[0]), 'first dim of tensors in xs must match'),
    checks.Check(rows[0] >= num_splits, 'first dim of tensors in xs must be at least num_splits'),
  ]
  sizes = checks.with_dependencies(fitting, ComputeSplits(rows[0], num_splits))
  return [tf.split(x, sizes, num=num_splits) for x in xs]


def SplitDictOfTensors(t_dict: Any, num_splits: int) -> list[Any]:
  """Returns the parts of a dict of tensors [rows, ...], each as such a dict."""
  parts = zip(*SplitTensors(tf.nest.flatten(t_dict), num_splits), strict=True)
  return [tf.nest.pack_sequence_as(t_dict, list(part)) for part in parts]
