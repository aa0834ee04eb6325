"""Inputs whose examples differ in length, and are batched with others of about their own."""

from collections.abc import Sequence
import itertools

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.inputs import base_input_generator

# Each is a step to trace and to compile.
MOST_BUCKETS = 64


class BucketedInputGenerator(base_input_generator.IndexedInputGenerator):
  """An indexed input with a short list of shapes. A subclass defines `Lengths` and `BucketSpec`.

  Without `bucket_upper_bound` or `num_buckets`, all batches have the shape of `ExampleSpec`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'bucket_upper_bound',
      None,
      'The longest example of each bucket. Training leaves out those past the last, and says so; '
      'an evaluation gives them one more bucket.',
    )
    p.Define(
      'bucket_batch_limit',
      None,
      "The size of each bucket's batches, for one replica, if not batch_size for all.",
    )
    p.Define('num_buckets', 0, 'Without bucket_upper_bound, how many bounds to find in the data.')
    p.Define('bucket_steps', 1, 'How many training steps in a row take the same bucket.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    if check.Integer('num_buckets', minimum=0) > MOST_BUCKETS:
      check.Fail('num_buckets', f'at most {MOST_BUCKETS}')
    if p.bucket_upper_bound:
      bounds = check.Integers('bucket_upper_bound')
      if len(bounds) > MOST_BUCKETS or any(a >= b for a, b in itertools.pairwise(bounds)):
        check.Fail('bucket_upper_bound', f'up to {MOST_BUCKETS} lengths, each above the one before')
      if p.bucket_batch_limit:
        check.Integers('bucket_batch_limit', len(bounds))
    elif p.bucket_batch_limit:
      check.Fail('bucket_batch_limit', 'empty without bucket_upper_bound')
    if check.Integer('bucket_steps') > 1 and not self.has_buckets:
      check.Fail('bucket_steps', '1 without buckets')

  @property
  def has_buckets(self) -> bool:
    """Whether its params ask for any."""
    return bool(self.params.bucket_upper_bound or self.params.num_buckets)

  def InfeedBatchSize(self) -> int:
    """Returns the size of one replica's largest batches."""
    if not self.params.bucket_batch_limit:
      return super().InfeedBatchSize()
    return max(self.check.Integers('bucket_batch_limit'))

  def Lengths(self, indices: np.ndarray) -> np.ndarray:
    """Returns integers [len(indices), kinds], such as each example's frames and its labels.

    The first of them picks the bucket. All examples are asked for when a job starts, so this should
    not have to read them.
    """
    raise NotImplementedError(f'{type(self).__name__} does not define Lengths.')

  def BucketSpec(self, sizes: Sequence[int]) -> NestedMap:
    """Is `ExampleSpec` for a bucket: its bound, then its most of each other kind of length."""
    raise NotImplementedError(f'{type(self).__name__} does not define BucketSpec.')

  def ReadBucket(self, indices: np.ndarray, sizes: Sequence[int]) -> NestedMap:
    """Is `ReadExamples` in the shapes of `BucketSpec(sizes)`. This default cuts the padding off."""
    wanted = dict(self.BucketSpec(sizes).FlattenItems())

    def Cut(path: str, rows: np.ndarray) -> np.ndarray:
      rows = np.asarray(rows)
      for axis, size in enumerate(wanted[path].shape if path in wanted else (), 1):
        if axis < rows.ndim and size < rows.shape[axis]:
          rows, rest = np.split(rows, [size], axis)
          if (rest != rest.take([-1], axis)).any():
            raise errors.UserError(
              f"the field '{path}' of {type(self).__name__} has more than padding past its first "
              f'{size:,} places, which is all that Lengths and BucketSpec leave it.'
            )
      return rows

    return NestedMap(self.ReadExamples(indices)).TransformWithKey(Cut)


def Shortened(spec: tf.TensorSpec, length: int) -> tf.TensorSpec:
  """Returns an example's spec with at most `length` along its first axis."""
  return tf.TensorSpec([min(length, spec.shape[0]), *spec.shape[1:]], spec.dtype)
