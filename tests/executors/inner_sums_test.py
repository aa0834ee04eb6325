"""Replicas may sum within inner loops, as a batch norm in a recurrent cell does."""

import pytest
import tensorflow as tf

from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core.state import step_context
from ciklo.executors import driver
from tests.support import runs
from tests.support import several
from tests.support import toys


class Stepping(several.Head):
  DEPTH = 1

  def __init__(self, params):
    super().__init__(params)
    norm = layers.BatchNormLayer.Params().Set(dim=5, enable_cross_replica_sum_on_tpu=True)
    self.CreateChild('norm', norm)

  def ComputePredictions(self, theta, batch):
    def Normalised(x):
      if x.shape.rank == 2:
        return self.norm.FProp(theta.norm, self.encoder.FProp(theta.encoder, x))
      return py_utils.Scan(lambda carry, row: (carry, Normalised(row)), tf.zeros([]), x)[1]

    x = tf.reshape(tf.transpose(batch.x, [1, 0, 2]), [*[[4], [2, 2]][self.DEPTH - 1], -1, toys.DIM])
    hidden = tf.reshape(Normalised(x), [toys.TIME, -1, 5])
    return self.out.FProp(theta.out, tf.transpose(hidden, [1, 0, 2]))


class Nested(Stepping):
  DEPTH = 2


class Recomputed(Stepping):
  def ComputePredictions(self, theta, batch):
    whole = super().ComputePredictions
    return py_utils.RematerializeFn(lambda x: whole(theta, py_utils.NestedMap(x=x)), batch.x)


class Chosen(Stepping):
  def ComputePredictions(self, theta, batch):
    def Centred(carry, row):
      [total] = step_context.Current().replicas.Sum([tf.reduce_sum(row, 0)])
      return carry, row - total / 8

    def Looped():
      return tf.while_loop(lambda i, _: i < 2, lambda i, x: Centred(i + 1, x), (0, hidden))[1]

    hidden = self.encoder.FProp(theta.encoder, batch.x)
    chosen = tf.cond(py_utils.GetGlobalStep() % 3 > 0, Looped, lambda: hidden)
    return self.out.FProp(theta.out, chosen)


@pytest.mark.parametrize('cls', runs.Slow([Stepping, Nested, Recomputed, Chosen], [Stepping]))
def test_two_replicas_equal_one(cls):
  def Trained(replicas):
    experiment = toys.Experiment(f'input.batch_size : {8 // replicas}')
    experiment.params.task = cls.Params().Set(
      name='toy', **{'train.optimizer': optimizer.SGD.Params()}
    )
    with driver.Driver(experiment, num_replicas=replicas) as running:
      running.Train(20)
      return toys.Weights(running.Values())

  runs.AssertClose(Trained(1), Trained(2))
