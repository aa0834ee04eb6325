import itertools

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.tasks.nas import costs

BUDGETED = 'nas.fashion_mnist.BudgetSearch'


def Task(key, overrides=''):
  return model_registry.GetExperiment(key, overrides).Task('Test').Instantiate()


def Traced(task, height, width):
  """Counts from the shapes of the ops that classify one image."""
  theta, total = task.theta, 0
  with tf.Graph().as_default() as graph:
    theta = theta.Transform(lambda x: tf.zeros(x.shape))
    features = task.encoder.FProp(theta.encoder, tf.zeros([1, height, width, 1]))
    task.softmax.Logits(theta.softmax, features)
  for op in graph.get_operations():
    if summed := {'Conv2D': 3, 'DepthwiseConv2dNative': 2, 'MatMul': 1}.get(op.type):
      total += op.outputs[0].shape.num_elements() * op.inputs[1].shape[:summed].num_elements()
  return total


@pytest.mark.parametrize(
  'key, names',
  [
    (BUDGETED, ['sep3', 'conv1', 'conv3', 'sep5', 'conv5']),
    (BUDGETED, ['conv5', 'identity', 'sep5', 'identity', 'conv1']),
    ('nas.fashion_mnist.Search', ['conv3', 'max_pool', 'avg_pool', 'conv5']),
  ],
)
def test_the_count_is_that_of_the_traced_network(key, names):
  with cluster_factory.SetEval(True):
    space, given = Task(key), Task(key, f'task.encoder.architecture : {[[x] for x in names]}')
    chosen = np.array(names)[:, None] == space.encoder.names
    for size in (28, 28), (13, 22):
      assert space.Costs(*size).Of(chosen) == given.Costs(*size).Of(True) == Traced(given, *size)


def test_adapters_cost_nothing():
  adapted = Task('nas.digits.Search', "train.lora.rank : 2; train.lora.pattern : 'conv3'")
  assert any(layer.Adapters() for layer in adapted.Walk())
  np.testing.assert_equal(tuple(adapted.Costs(8, 8)), tuple(Task('nas.digits.Search').Costs(8, 8)))


@pytest.mark.parametrize('seed', range(4))
def test_the_choice_is_the_likeliest_of_all_networks_within_the_budget(seed):
  rng = np.random.RandomState(seed)
  own, chances = costs.Costs(7, rng.randint(0, 20, [4, 3])), rng.dirichlet([0.5] * 3, 4)
  every = [np.eye(3, dtype=bool)[list(x)] for x in itertools.product(range(3), repeat=4)]
  assert own.Least() == min(map(own.Of, every))
  for budget in range(own.Least(), 90, 3):
    best = max((x for x in every if own.Of(x) <= budget), key=lambda x: chances[x].prod())
    np.testing.assert_array_equal(own.Likeliest(chances, budget), best)


def test_the_budget_holds_even_if_all_that_fits_has_no_chance():
  own = costs.Costs(0, np.array([[5, 1], [5, 1]]))
  assert own.Of(own.Likeliest(np.float32([[1, 0], [1, 0]]), 2)) == 2
