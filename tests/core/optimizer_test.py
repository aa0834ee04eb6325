"""One suite for every update rule."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import cluster_factory
from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core.state import variables
from ciklo.core.training import optimizer as rules
from ciklo.executors.base import graph_ops
from tests.support import classes
from tests.support import runs
from tests.support import steps
from tests.support import toys
from tests.support import vectors

RULES = {
  cls.__name__: cls.Params()
  for cls in vars(optimizer).values()
  if isinstance(cls, type) and issubclass(cls, optimizer.Base) and cls is not optimizer.Base
}
RULES['Adafactor'].Set(min_dim_size_to_factor=3, beta1=0.9, clipping_threshold=1.0)
RULES['AdaDelta'].epsilon = 1e-2
RULES['Accumulator'].accum_steps = 3
RULES['DynamicAccumulator'].min_accum_weight = 2.0
RULES['CompositeOptimizer'].optimizer_map = {
  '.*/w/': (optimizer.SGD.Params(), 0.05),
  'default_optimizer': (optimizer.Adam.Params(), None),
}
every_rule = pytest.mark.parametrize('name', RULES)


def Apply(p, start, grads, lr=0.1):
  """Returns the weight after each gradient, and all variables at the end."""
  store = variables.Store(tf.Graph(), '')
  with store.graph.as_default(), store.Scope(), tf.compat.v1.Session() as session:
    spec = variables.Spec('layer/w/var', variables.Kind.WEIGHT)
    w = variables.Create(spec, np.shape(start), tf.float32, lambda: tf.constant(start, tf.float32))
    rule, after = p.Instantiate(), []
    for i, grad in enumerate(grads):
      grad = (
        tf.IndexedSlices(*map(tf.constant, grad))
        if isinstance(grad, tuple)
        else tf.constant(grad, tf.float32)
      )
      update = rule.Apply(lr, py_utils.NestedMap(w=optimizer.VarGrad(w, grad)))
      if not i:
        session.run(tf.compat.v1.global_variables_initializer())
      session.run(update)
      after.append(session.run(w))
    return after, session.run(store.by_name)


def test_every_rule_is_under_this_suite():
  rules = classes.Below(optimizer.Base) | classes.Below(optimizer.Base, ported=True)
  assert rules == {p.cls for p in RULES.values()}


@vectors.Cases('optimizers')
def test_steps_and_slots_are_lingvos(case):
  inputs, expected = case['inputs'], case['outputs']
  start = case['weights']['layer/w/var']
  after, final = Apply(vectors.Params(case), start, inputs['gradients'], inputs['learning_rate'])
  np.testing.assert_allclose(after, expected['weights_after_step'], rtol=1e-4, atol=1e-6)
  runs.AssertClose(expected['final_variables'], final, 1e-5, ignore=['global_step'])


def test_adamw_decays_apart_from_the_gradient():
  start, grads = np.ones([2, 2]), [np.full([2, 2], 3.0)]
  [plain], _ = Apply(optimizer.Adam.Params(), start, grads)
  [decayed], _ = Apply(optimizer.AdamW.Params().Set(weight_decay=0.5), start, grads)
  np.testing.assert_allclose(plain - decayed, 0.1 * 0.5 * start, rtol=1e-5)


def test_adafactor_follows_the_paper():
  rng = np.random.RandomState(0)
  w, grads = rng.randn(4, 6), rng.randn(3, 4, 6)
  p = optimizer.Adafactor.Params().Set(min_dim_size_to_factor=4, decay_exponent_pow=0.8)
  after, final = Apply(p.Set(clipping_threshold=1.0), w, grads)
  rows = columns = 0
  for t, (g, found) in enumerate(zip(grads, after, strict=True), 1):
    decay = 1 - t**-0.8
    rows = decay * rows + (1 - decay) * (g**2).sum(1)
    columns = decay * columns + (1 - decay) * (g**2).sum(0)
    update = g / np.sqrt(np.outer(rows, columns) / rows.sum())
    w = w - 0.1 * np.sqrt(np.mean(w**2)) * update / max(1, np.sqrt(np.mean(update**2)))
    np.testing.assert_allclose(found, w, rtol=1e-4, atol=1e-6)
  assert sum(x.size for name, x in final.items() if 'Adafactor_' in name) == 4 + 6


@every_rule
def test_a_sparse_gradient_with_repeats_equals_its_dense_form(name):
  rng = np.random.RandomState(0)
  start, values, rows = rng.randn(5, 3), rng.randn(3, 3, 3).astype(np.float32), [3, 1, 3]
  dense = np.zeros([3, 5, 3])
  np.add.at(dense, (slice(None), rows), values)
  sparse = [(x, rows, [5, 3]) for x in values]
  with cluster_factory.Cluster(device_kind='CPU'):
    found = [Apply(RULES[name], start, grads)[1] for grads in (sparse, dense)]
  runs.AssertClose(*found, 1e-5)


def test_a_subclass_of_adam_with_its_own_step_gets_dense_gradients():
  class Signs(optimizer.Adam):
    def _Step(self, lr, w, g, slots, scalars):
      return [w - lr * tf.sign(g[:, :1]), *slots]

  with cluster_factory.Cluster(device_kind='CPU'):
    [after], _ = Apply(Signs.Params(), np.zeros([3, 1]), [([[2.0]], [1], [3, 1])])
  np.testing.assert_allclose(after, [[0], [-0.1], [0]])


@pytest.mark.parametrize('form, replicas', [('xla', 1), ('graph', 2)])
def test_weights_of_one_shape_share_a_traced_rule(form, replicas, monkeypatch):
  dense = layers.FCLayer.Params().Set(input_dim=3, output_dim=3, activation='TANH')
  children, found = {f'fc{i}': dense.Copy() for i in range(4)}, []

  def Loss(task, theta, batch):
    x = functools.reduce(
      lambda x, name: task.children[name].FProp(theta[name], x), children, batch.x
    )
    return tf.reduce_mean(x**2)

  for alike, roots in ((4, 2), (5, 8)):
    monkeypatch.setattr(rules, '_MANY_ALIKE', alike)
    rule = optimizer.RMSProp.Params()
    with steps.Driver(Loss, children, form, replicas, optimizer=rule) as running:
      running.Train(3)
      found.append(running.Values())
      assert len(graph_ops.NamesOf(running.trainer.step.function, 'Rsqrt')) == roots
  runs.AssertClose(*found, 1e-6)


@every_rule
def test_it_learns_in_the_compiled_loop_and_resumes_exactly(name):
  options = {'optimizer': RULES[name], 'learning_rate': 0.1, 'form': 'xla'}
  with toys.Driver('task.embed : True', **options) as running:
    first = running.Train(4)['loss']
    middle = running.Values()
    running.Train(50)
    assert running.Train(6)['loss'] < 0.9 * first
    whole = running.Values()
    running.Load(middle)
    running.Train(56)
    runs.AssertIdentical(running.Values(), whole)


@pytest.mark.parametrize('name', ['SGD', 'Adagrad'])
def test_sparse_gradients_stay_sparse_where_the_rule_allows(name):
  with toys.Driver('task.embed : True', optimizer=RULES[name]) as running:
    graph = running.trainer.step.function.graph
  made = [
    x.op.type
    for op in graph.get_operations()
    for x in op.outputs
    if x.shape[:1] == [toys.VOCABULARY]
  ]
  assert 'UnsortedSegmentSum' not in made and 'TensorScatterAdd' in running.trainer.step.op_types
