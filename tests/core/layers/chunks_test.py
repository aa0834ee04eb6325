"""A softmax with `chunk_size` against one without."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import layers
from ciklo.core.state import step_context
from ciklo.executors import driver
from ciklo.executors.base import graph_ops
from tests.support import runs
from tests.support import small

ROWS, CLASSES = 14, 11
rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=[2, 7, 3]).astype('f'), rng.random([2, 7]).astype('f')
IDS = rng.integers(0, CLASSES, [2, 7])


def Traced(chunk_size, fields, rows=2, change=lambda logits: logits):
  """Returns a function from the inputs to the scores and all gradients."""
  p = layers.SimpleFullSoftmax.Params().Set(name='s', input_dim=3, num_classes=CLASSES, **fields)
  layer = p.Set(chunk_size=chunk_size, random_seed=1, bias_init=0.1).Instantiate()
  arrays = layer.theta.Transform(lambda w: tf.convert_to_tensor(w).numpy())

  def Function(x):
    theta = arrays.Transform(tf.constant)
    with step_context.StepContext({}).Scope():
      out = layer.XentLossFromLogits(theta, change(layer.Logits(theta, x)), WEIGHTS, IDS)
      grads = tf.gradients(out.avg_xent + out.avg_nll / 2, [x, *theta.Flatten()])
    return [out.per_example_xent, out.per_example_argmax, out.avg_nll, *grads]

  return tf.function(Function, autograph=False).get_concrete_function(tf.TensorSpec([rows, 7, 3]))


def HoldsLogits(function):
  tensors = (x for op in graph_ops.LiveOps(function) for x in op.outputs)
  return any(x.shape[-2:] in ([ROWS, CLASSES], [None, CLASSES]) for x in tensors if x.shape.rank)


@pytest.mark.parametrize(
  'size, rows, fields',
  [
    (7, 2, {}),
    (4, None, {'label_smoothing': 0.1, 'logits_soft_max': 0.5}),
    (20, 2, {'use_num_classes_major_weight': True, 'use_bias': False}),
  ],
)
def test_chunks_give_the_same_scores_and_gradients_without_the_logits(size, rows, fields):
  found, whole = Traced(size, fields, rows), Traced(0, fields, rows)
  assert HoldsLogits(whole) and not HoldsLogits(found)
  for ours, theirs in zip(found(tf.constant(X)), whole(tf.constant(X)), strict=True):
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_logits_that_a_task_has_changed_are_scored_as_they_are(caplog):
  found, whole = (Traced(size, {}, change=lambda x: 2 * x)(tf.constant(X)) for size in (4, 0))
  np.testing.assert_array_equal(found[0], whole[0])
  assert caplog.messages == [
    's holds all its logits despite chunk_size, as it is given other logits than those of its '
    '`Logits`.'
  ]


@pytest.mark.parametrize('engine', ['session', pytest.param('pjrt', marks=pytest.mark.slow)])
def test_a_language_model_with_tied_weights_trains_alike(tmp_path, engine, caplog):
  make, found = small.Maker('lm.shakespeare.Transformer', tmp_path), []
  for size in (5, 0):
    own = f'task.softmax.chunk_size : {size}; train.optimizer.epsilon : 1e-3'
    with driver.Driver(make(own), engine=engine) as running:
      running.Train(3)
      found.append((running.Values(), running.Evaluate('Dev')))
      assert any('While' in x for x in running.trainer.step.op_types) == bool(size)
  runs.AssertClose(found[0][0], found[1][0], 1e-5)
  assert found[0][1] == pytest.approx(found[1][1], 1e-5) and 'chunk_size' not in caplog.text
