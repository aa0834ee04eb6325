"""The count of a step's operations, against formulas and against XLA's own."""

import pytest
import tensorflow as tf

from ciklo.core.state import scan
from ciklo.executors import driver
from ciklo.executors.tracing import flops
from tests.support import meshes


def Count(fn, *shapes):
  specs = map(tf.TensorSpec, shapes)
  return flops.Count(tf.function(fn, autograph=False).get_concrete_function(*specs))


@pytest.mark.parametrize(
  'fn, shapes, multiplications',
  [
    (lambda x, w: tf.matmul(x, w, transpose_a=True), ([3, 5], [3, 7]), 3 * 5 * 7),
    (tf.matmul, ([2, 3, 5], [2, 5, 7]), 2 * 3 * 5 * 7),
    (lambda x, w: tf.einsum('b...d,dnh->b...nh', x, w), ([2, 3, 5], [5, 7, 11]), 2310),
    (lambda x, w: tf.nn.conv2d(x, w, 2, 'VALID'), ([2, 7, 7, 5], [3, 3, 5, 4]), 18 * 180),
    (
      lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, 'VALID'),
      ([2, 5, 5, 5], [3, 3, 5, 4]),
      18 * 180,
    ),
  ],
)
def test_each_gradient_of_a_product_costs_as_much_again(fn, shapes, multiplications):
  assert Count(fn, *shapes) == 2 * multiplications
  assert Count(lambda *xs: tf.gradients(fn(*xs) ** 2, xs), *shapes) == 6 * multiplications


def test_loops_count_each_turn_and_not_what_is_unused():
  def Nested(x, ws):
    def Inner(x, w):
      return tf.tanh(x @ w), None

    return scan.Scan(lambda x, some: scan.Scan(Inner, x, some), x, ws)[0]

  shapes, forward = ([2, 4], [3, 5, 4, 4]), 3 * 5 * 2 * (2 * 4 * 4)
  assert Count(Nested, *shapes) == forward
  assert Count(lambda *xs: tf.gradients(Nested(*xs), xs), *shapes) == 3 * forward
  assert Count(lambda *xs: tf.gradients(Nested(*xs), xs)[0], *shapes) == 2 * forward


def test_what_depends_on_the_data_is_not_guessed():
  def Squaring(x, most):
    return tf.while_loop(
      lambda y: tf.reduce_sum(y) < 9, lambda y: [y @ y], [x], maximum_iterations=most
    )

  assert Count(lambda x: x @ x, [None, None]) is None
  assert Count(lambda x: Squaring(x, None), [2, 2]) is None
  assert Count(lambda x: Squaring(x, 50), [2, 2]) is None
  assert Count(lambda x: tf.cond(x[0, 0] > 0, lambda: x @ x @ x, lambda: x @ x), [2, 2]) == 16


def OfLm(folder, overrides='', mesh=None):
  with driver.Driver(meshes.Experiment(folder, 'lm', mesh, overrides)) as running:
    return flops.Count(running.trainer.step.function)


def test_a_mapped_function_counts_for_each_lane():
  @tf.function(autograph=False)
  def One(x):
    return tf.reshape(x, [2, 3]) @ tf.reshape(x, [3, 2])

  assert Count(lambda xs: tf.vectorized_map(One, xs), [5, 6]) == 5 * 2 * (2 * 3 * 2)


@pytest.mark.slow
def test_a_stack_has_the_work_of_its_layers_and_a_pipeline_that_of_all_its_turns(tmp_path):
  def Of(layers, overrides='', mesh=None):
    (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
    return OfLm(folder, f'task.body.num_layers : {layers}; {overrides}', mesh)

  stacked, one, two = 'task.body.stacked : True', Of(1), Of(2)
  layer, rest = two - one, 2 * one - two
  assert Of(6, stacked) == rest + 6 * layer
  assert 7 < (Of(6, f"{stacked}; task.body.remat : 'blocks'") - rest) / layer <= 8
  pytest.importorskip('jax')
  assert Of(2, f'{stacked}; task.body.micro_batches : 4', 'stage=2') == rest + 2 * layer * 5 / 4


@pytest.mark.slow
def test_without_inner_loops_it_is_near_the_count_of_xla(tmp_path):
  pytest.importorskip('jax')
  wide = 'task.body.model_dim : 256; task.body.hidden_dim : 1024; task.body.num_layers : 1'
  with driver.Driver(meshes.Experiment(tmp_path, 'lm', None, wide), engine='pjrt') as running:
    own, of_xla = flops.Count(running.trainer.step.function), meshes.Compiled(running)
  assert 0.9 < own / of_xla.cost_analysis()['flops'] <= 1
