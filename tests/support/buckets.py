"""The toy task on an input with buckets."""

import numpy as np

from ciklo import model_registry
from ciklo.core.inputs import bucketed_input
from tests.support import toys


class Sequences(toys.Sequences, bucketed_input.BucketedInputGenerator):
  def LoadArrays(self):
    arrays = super().LoadArrays()
    for name in ('x', 'label', 'token'):
      arrays[name][arrays.padding > 0] = 0
    return arrays

  def Lengths(self, indices):
    return np.sum(self._arrays.padding[indices] == 0, 1, keepdims=True)

  def BucketSpec(self, sizes):
    spec = self.ExampleSpec()
    for name in ('x', 'label', 'token', 'padding'):
      spec[name] = bucketed_input.Shortened(spec[name], sizes[0])
    return spec


@model_registry.RegisterSingleTaskModel
class Toy(toys.Toy):
  def Train(self):
    return Sequences.Params().Set(bucket_upper_bound=[2, 4], bucket_batch_limit=[8, 4])

  def Dev(self):
    return Sequences.Params().Set(size=21, bucket_upper_bound=[1, 3], bucket_batch_limit=[4, 2])


KEY = f'{__name__}.Toy'
