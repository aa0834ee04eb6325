"""Comparisons, recomputation and accumulators mean in a step what they mean eagerly."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_layer
from ciklo.core import layers
from ciklo.core import py_utils
from ciklo.core import summary_utils
from ciklo.core import test_utils
from tests.support import runs
from tests.support import steps

FC = layers.FCLayer.Params().Set(input_dim=3, output_dim=3, activation='TANH')
CHILDREN = {
  'first': FC,
  'fc': FC,
  'norm': layers.BatchNormLayer.Params().Set(dim=3, decay=0.5),
  'drop': layers.DropoutLayer.Params().Set(keep_prob=0.5),
}


def Mean(x):
  return tf.reduce_mean(tf.cast(x, tf.float32))


@pytest.mark.parametrize('form', ['graph', 'xla'])
def test_comparisons_are_by_element_in_a_step_and_its_inner_functions(form):
  def Loss(task, theta, batch):
    ids = batch.ids
    assert (ids == None) is False and (ids != None) is True  # noqa: E711
    return {
      'loss': Mean(task.fc.FProp(theta.fc, batch.x)),
      'equal': Mean(ids == 0),
      'unequal': Mean(ids != 0),
      'reflected': Mean(np.arange(8, dtype=np.int32) == ids),
      'itself': Mean(ids / 0 == ids / 0),  # 0 / 0 is NaN.
      'branch': tf.cond(ids[1] == 1, lambda: Mean(ids != 3), lambda: -1.0),
      'scan': Mean(py_utils.Scan(lambda carry, x: (carry, x == 2), 0.0, ids)[1]),
    }

  found, _, _ = steps.Step(Loss, {'fc': FC}, form)
  expected = {'equal': 2, 'unequal': 6, 'reflected': 4, 'itself': 6, 'branch': 6, 'scan': 2}
  assert {name: 8 * found[name] for name in expected} == expected


def test_other_graphs_are_left_as_tensorflow_has_them():
  with tf.Graph().as_default():
    x = tf.constant([1, 2])
    assert (x == 1) is False and x in [tf.constant(0), x]


class UnitTest(test_utils.TestCase):
  def test_comparisons_are_by_element_but_for_the_assertions_own(self):
    x = tf.constant([1, 2])
    self.assertAllEqual(self.evaluate(x == 1), [True, False])
    self.assertEqual(
      self.evaluate(tf.ragged.constant([[1], [2, 1]]) != 1).to_list(), [[False], [True, False]]
    )
    self.assertIn(x, [tf.constant(0), x])


def Recomputed(wrap, in_scan):
  def Loss(task, theta, batch):
    def Block(x):
      y = task.drop.FProp(theta.drop, task.norm.FProp(theta.norm, task.fc.FProp(theta.fc, x)))
      py_utils.AddAuxLoss('size', Mean(y**2))
      summary_utils.scalar('root', tf.sqrt(0 * Mean(y) ** 2))
      summary_utils.StatsCounter('calls').IncBy(1)
      return py_utils.NestedMap(y=y, best=tf.argmax(y, -1))

    x = task.first.FProp(theta.first, batch.x)
    if in_scan:
      x, _ = py_utils.Scan(lambda x, _: (wrap(Block)(x).y, None), x, tf.range(2))
    else:
      x = wrap(Block)(wrap(Block)(x).y).y
    return Mean(tf.sin(x + batch.x))

  return Loss


@pytest.mark.parametrize(
  'form, replicas, in_scan',
  [('graph', 1, False), ('xla', 1, False), ('graph', 2, False), ('xla', 1, True)],
)
def test_recomputing_changes_no_gradient_draw_or_side_effect(form, replicas, in_scan):
  plain, before, expected = steps.Step(Recomputed(lambda f: f, in_scan), CHILDREN, form, replicas)
  found, _, after = steps.Step(Recomputed(tf.recompute_grad, in_scan), CHILDREN, form, replicas)
  assert found == pytest.approx(plain, abs=1e-5) and after['calls/var'] == 2 * replicas
  assert np.abs(after['task/fc/w/var'] - before['task/fc/w/var']).max() > 0.01
  runs.AssertClose(after, expected, 1e-5)


def test_a_recomputed_block_does_run_again_in_the_backward_pass():
  def Loss(task, theta, batch):
    return Mean(py_utils.RematerializeFn(lambda x: task.fc.FProp(theta.fc, x), batch.x))

  with steps.Driver(Loss, {'fc': FC}) as running:
    functions = running.trainer.step.function.graph.as_graph_def().library.function
  passes = [f for f in functions if any(node.op == 'BiasAdd' for node in f.node_def)]
  assert sorted(any(node.op == 'BiasAddGrad' for node in f.node_def) for f in passes) == [
    False,
    True,
  ]


class Total(base_layer.Accumulator):
  def DefaultValue(self):
    return tf.zeros([])


class Summing(base_layer.BaseLayer):
  def __init__(self, params):
    super().__init__(params)
    self.RegisterAccumulator('total', Total())

  def FProp(self, theta, x):
    total = self.accumulators.total
    total.SetValue(total.GetValue() + tf.reduce_sum(x))
    return x


def SumInLoops(layer, x):
  """Adds `x` three times: at once, in two nested loops, and in a recomputed block."""

  def Row(carry, row):
    return py_utils.Scan(lambda carry, y: (carry, layer.FPropDefaultTheta(y)), carry, row)

  layer.FPropDefaultTheta(x)
  py_utils.Scan(Row, 0.0, x)
  py_utils.RematerializeFn(layer.FPropDefaultTheta, x)
  return layer.accumulators.total.GetValue()


@pytest.mark.parametrize('form', ['graph', 'xla'])
def test_an_accumulator_goes_through_inner_loops_with_its_gradient(form):
  def Loss(task, theta, batch):
    summary_utils.StatsCounter('calls').IncBy(1)  # It makes the executor trace the step again.
    return SumInLoops(task.sum, batch.x * theta.fc.b + 1)

  found, _, after = steps.Step(Loss, {'sum': Summing.Params(), 'fc': FC}, form)
  assert found['loss'] == 3 * steps.X.size
  np.testing.assert_allclose(after['task/fc/b/var'], -3 * steps.X.sum(0), 1e-5)


def test_an_accumulator_goes_through_inner_loops_eagerly():
  layer = Summing.Params().Set(name='sum').Instantiate()
  assert float(SumInLoops(layer, tf.ones([2, 5]))) == 30
