"""One suite for every update rule."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core.state import variables
from tests.support import classes
from tests.support import runs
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
  runs.AssertClose(Apply(RULES[name], start, sparse)[1], Apply(RULES[name], start, dense)[1], 1e-5)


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
