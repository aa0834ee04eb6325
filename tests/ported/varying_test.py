"""The faster ways of a step whose batches vary in shape give what the plain ones give."""

import numpy as np
import pytest

import ciklo.compat as tf
from ciklo.core import base_input_generator
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import experiment
from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.core.tensors import smoothed_labels
from ciklo.executors import driver
from ciklo.executors.base import graph_ops
from ciklo.executors.storage import checkpoints
from tests.support import runs

CLASSES = 1 << 13


class Ids(base_input_generator.BaseInputGenerator):
  """Always the same [2, 3], which a step knows only if `static`."""

  @classmethod
  def Params(cls):
    p = super().Params().Set(batch_size=2)
    p.Define('static', False, '')
    return p

  def _InputBatch(self):
    ids = tf.constant([[5, 7, 5], [1, 0, 9]])
    shape = [2, 3 if self.params.static else None]
    return py_utils.NestedMap(ids=tf.placeholder_with_default(ids, shape))


class Guesser(base_model.BaseTask):
  @classmethod
  def Params(cls):
    p = super().Params().Set(name='task')
    p.Define('cell', rnn_cell.LSTMCellSimple.Params(), '')
    p.Define('sampled', 0, '')
    return p

  def __init__(self, params):
    super().__init__(params)
    sizes = {'num_input_nodes': 8, 'num_output_nodes': 8, 'num_hidden_nodes': 4}
    table = layers.SimpleEmbeddingLayer.Params().Set(vocab_size=CLASSES, embedding_dim=8)
    softmax = layers.SimpleFullSoftmax.Params().Set(input_dim=8, num_classes=CLASSES)
    self.CreateChild('table', table)
    self.CreateChild('rnn', rnn_layers.FRNN.Params().Set(cell=params.cell.Copy().Set(**sizes)))
    self.CreateChild('softmax', softmax.Set(num_sampled=params.sampled))
    self.CreateChild('smoother', layers.UniformLabelSmoother.Params().Set(num_classes=CLASSES))

  def FPropTower(self, theta, batch):
    ids = tf.transpose(batch.ids)
    x, _ = self.rnn.FProp(theta.rnn, self.table.EmbLookup(theta.table, ids), None)
    smoothed = tf.transpose(self.smoother.FProp(theta.smoother, None, batch.ids, None), [1, 0, 2])
    targets = {'class_ids': ids} if self.params.sampled else {'class_probabilities': smoothed}
    out = self.softmax.FProp(theta.softmax, x, tf.ones_like(ids), **targets)
    return {'loss': (out.avg_xent, out.total_weight)}, {}


class Model(base_model_params.SingleTaskModelParams):
  def Train(self):
    return Ids.Params()

  def Task(self):
    p = Guesser.Params()
    p.train.Set(optimizer=optimizer.Adagrad.Params(), learning_rate=0.5)
    return p


def Driver(overrides='', **fields):
  own = experiment.Experiment('model', Model()).Override(overrides)
  own.task.Set(**fields)
  return driver.Driver(own)


def test_they_train_as_static_shapes_and_whole_distributions_do(monkeypatch):
  with Driver() as run:
    loss, values = run.Train(2)['loss'], run.Values()
    assert {'TensorScatterAdd', 'TensorScatterSub'} <= run.trainer.step.op_types
    assert 'OneHot' not in {op.type for op in graph_ops.LiveOps(run.trainer.step.function)}
  monkeypatch.setattr(smoothed_labels, 'Find', lambda *_: None)
  with Driver('input.static : True') as run:
    assert run.Train(2)['loss'] == pytest.approx(loss, 1e-5)
    runs.AssertClose({k: x for k, x in values.items() if '/' in k}, run.Values(), 1e-5)


def test_a_sampled_step_makes_no_whole_logits_and_its_rnn_projects_ahead_of_the_loop():
  with Driver(sampled=4) as run:
    outputs = (x for op in graph_ops.LiveOps(run.trainer.step.function) for x in op.outputs)
    assert not [x for x in outputs if x.shape.rank == 2 and x.shape.as_list() == [None, CLASSES]]
    assert run.trainer.task.rnn.cell.AddsOneProduct()


@pytest.mark.parametrize('on, off, found', [(0.7, 0.1, True), (1.0, 0.0, True), (0.5, 0.1, False)])
def test_only_true_distributions_are_taken_for_labels(on, off, found):
  logits, ids = np.float32(np.random.RandomState(0).randn(6, 4)), [[0, 3, -1], [2, 2, 4]]
  with tf.Graph().as_default(), tf.Session() as session:
    targets = tf.reshape(tf.transpose(tf.one_hot(ids, 4, on, off), [1, 0, 2]), [-1, 4])
    labels = smoothed_labels.Find(targets, 4)
    assert bool(labels) == found and not smoothed_labels.Find(2 * targets, 4)
    if labels:
      wanted = -tf.reduce_sum(targets * tf.nn.log_softmax(logits), 1)
      np.testing.assert_allclose(
        *session.run([labels.CrossEntropy(tf.constant(logits)), wanted]), atol=1e-6
      )


def test_a_gru_that_was_stored_without_its_last_bias_gets_zeros(tmp_path):
  with Driver(cell=rnn_cell.GRUCell.Params()) as run:
    stored = {name: x for name, x in run.Values().items() if 'b_proj' not in name}
    run.Restore(checkpoints.Folder(str(tmp_path)).Save(0, stored))
    own = {name.rpartition('/')[2]: x for name, x in run.Values().items() if 'b_proj' in name}
  assert {name: set(x) for name, x in own.items()} == {'var': {0}, 'Adagrad': {1}}
