"""What users' unit tests do in a graph of their own."""

import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_input_generator
from ciklo.core import base_layer
from ciklo.core import base_model
from ciklo.core import builder_layers
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core import schedule
from ciklo.core import symbolic
from ciklo.core.state import scan

NestedMap = py_utils.NestedMap


@pytest.fixture
def session():
  with tf.Graph().as_default(), tf.compat.v1.Session() as own:
    yield own


def test_the_body_of_a_scan_may_change_its_carry_in_place(session):
  def Body(carry, x):
    carry.total += x
    return carry, x

  last, _ = scan.Scan(Body, NestedMap(total=0.0), tf.constant([1.0, 2.0]))
  assert session.run(last.total) == 3


def test_a_repeated_block_may_change_its_map_and_hand_on_none(session):
  class Doubling(base_layer.BaseLayer):
    def FProp(self, theta, inputs, paddings):
      inputs.x *= 2
      return inputs, paddings

  p = builder_layers.RepeatLayer.Params().Set(name='all', repeat=3, body=Doubling.Params())
  out, paddings = p.Instantiate()(NestedMap(x=tf.ones([1])), None)
  assert paddings is None and session.run(out.x) == [8]


def test_a_symbol_keeps_its_identity_through_a_pickle():
  x, other = symbolic.Symbol('x', positive=True), symbolic.Symbol('x', positive=True)
  for same in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
    assert same == x and same != other and same.is_positive and symbolic.IsSymbol(same)
  with symbolic.SymbolToValueMap(symbolic.STATIC_VALUES, {x: 3, other: 4}):
    assert symbolic.ToStatic(pickle.loads(pickle.dumps(x * x + other))) == 13


def test_a_wrong_path_of_layers_says_where_it_breaks_off(session):
  p = layers.FeedForwardNet.Params().Set(name='net', input_dim=1, hidden_layer_dims=[1, 1])
  root = builder_layers.SequentialLayer.Params().Set(name='root', sub=[p]).Instantiate()
  assert root.GetDescendant('net.fc[-1]') is root.net.fc[1]
  with pytest.raises(KeyError, match=r"'fcs' not found in sub-layer 'net'; it has .*'fc'"):
    root.GetDescendant('net.fcs[0]')
  with pytest.raises(TypeError, match="'net' of type FeedForwardNet"):
    root.GetDescendant('net[0]')


class Own(optimizer.Momentum):
  pass


@pytest.mark.parametrize(
  'p, wanted',
  [
    (Own.Params(), {'momentum_lr': 0.5}),
    (Own.Params().Set(add_summary_in_apply=False), {}),
    (optimizer.Accumulator.Params(), {'adam_lr': 0.5}),
    (
      optimizer.CompositeOptimizer.Params().Set(
        optimizer_map={
          'w': (optimizer.SGD.Params(), 2.0),
          'default_optimizer': (Own.Params(), None),
        }
      ),
      {'sgd_lr': 2, 'momentum_lr': 0.5},
    ),
  ],
)
def test_an_optimizer_reports_its_rate(session, p, wanted):
  pair = py_utils.VarGrad(tf.Variable(0.0, name='w'), tf.constant(1.0))
  with cluster_factory.ForTestingWorker(add_summary=True):
    p.Instantiate().Apply(lambda: 0.5, NestedMap(w=pair))
  found = map(
    tf.compat.v1.Summary.FromString, session.run(tf.compat.v1.get_collection('summaries'))
  )
  assert {x.tag: x.simple_value for one in found for x in one.value} == wanted


class Slope(base_model.BaseTask):
  """Each step takes 1 from `w`."""

  @classmethod
  def Params(cls):
    p = super().Params().Set(name='slope')
    p.train.Set(
      learning_rate=1.0, lr_schedule=schedule.Constant.Params(), optimizer=optimizer.SGD.Params()
    )
    return p

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('norm', layers.BatchNormLayer.Params().Set(dim=1))
    self.CreateVariable('w', py_utils.WeightParams([], py_utils.WeightInit.Constant(0.0)))

  def FPropTower(self, theta, input_batch):
    return {'loss': (theta.w, 1.0)}, {}


def Model(**train):
  task = Slope.Params()
  task.train.Set(**train)
  p = base_model.SingleTaskModel.Params(task)
  return p.Set(input=base_input_generator.BaseSequenceInputGenerator.Params()).Instantiate()


def test_a_model_has_the_params_of_its_task(session):
  model = Model()
  assert model.params.task == model.GetTask().params and model.ema is None


@pytest.mark.parametrize('whole', [False, True])
def test_a_model_averages_as_a_job_does(session, whole):
  model = Model(ema_decay=0.2, ema_decay_moving_vars=whole)
  model.ConstructFPropBPropGraph()
  task, wanted = model.GetTask(), 0
  assert task.norm.ema is model.ema
  assert (model.ema.average(task.norm.vars.moving_mean) is not None) == whole
  assert model.ema.average(task.vars.w).name == 'slope/w/var/ExponentialMovingAverage:0'
  session.run(tf.compat.v1.global_variables_initializer())
  for n in range(4):
    session.run(task.train_op)
    decay = min(0.2, (1 + n) / (10 + n))
    wanted = decay * wanted - (1 - decay) * (n + 1)
    np.testing.assert_allclose(session.run(model.ema.average(task.vars.w)), wanted, 1e-6)


def test_a_task_alone_refuses_to_average(session):
  task = Slope.Params().Set(**{'train.ema_decay': 0.5}).Instantiate()
  task.FPropDefaultTheta(NestedMap())
  with pytest.raises(errors.UserError, match=r'train.ema_decay is 0.5.*SingleTaskModel'):
    task.BProp()


def test_only_a_bare_input_without_files_stands_in(session):
  class Forgetful(base_input_generator.BaseSequenceInputGenerator):
    pass

  bare = base_input_generator.BaseSequenceInputGenerator.Params()
  for p in (Forgetful.Params(), bare.Set(file_pattern='text:data')):
    with pytest.raises(NotImplementedError, match='_DataSourceFromFilePattern'):
      p.Instantiate().GetPreprocessedInputBatch()
