"""What the helpers of ported files do in a job's step, and what no twin can show."""

import contextlib

import numpy as np
import pytest

from ciklo import model_registry
import ciklo.compat as tf
from ciklo.core import base_layer
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import py_utils
from ciklo.core import summary_utils
from ciklo.core import test_helper
from ciklo.core import test_utils
from ciklo.core.state import step_context
from ciklo.core.state import variables
from tests.support import steps

Init, NestedMap = py_utils.WeightInit, py_utils.NestedMap
FC = {'fc': layers.FCLayer.Params().Set(input_dim=3, output_dim=1, activation='NONE')}


def InStep(body, step=0, compiled=False, seed=None):
  """Returns the result of `body` in a step, and its effects by key."""
  with tf.Graph().as_default() as graph, variables.Store(graph, '').Scope():
    graph.seed = seed

    @tf.function(jit_compile=compiled, autograph=False)
    def Step(given):
      with step_context.StepContext({variables.GlobalStep().ref(): given}).Scope() as context:
        return body(), {str(key): x for (_, key), x in context.effects.items()}

    given = tf.placeholder(tf.int64, [])
    with tf.Session() as session:
      return session.run(Step(given), {given: step})


def Draws():
  x = tf.ones([40])
  return [
    tf.nn.dropout(x, 0.5),
    tf.random.uniform([40], 2, 3),
    tf.random.uniform([40], maxval=99, dtype=tf.int32),
    tf.random.normal([40], mean=5.0),
    tf.random.truncated_normal([40]),
    tf.random.shuffle(tf.range(40)),
    tf.random.categorical([[0.0, 0.0, -1e9]], 40),
    tf.multinomial([[0.0, 0.0]], 40, output_dtype=tf.int32),
    tf.random.gamma([40], [1.0, 2.0]),
    tf.random.poisson([40], 3.0),
    py_utils.GenerateStepSeedPair(base_layer.BaseLayer.Params()),
  ]


def test_random_ops_follow_from_the_step_and_the_seed():
  first, again, later, other = (
    InStep(Draws, step, seed=seed)[0] for step, seed in ((3, 1), (3, 1), (4, 1), (3, 2))
  )
  assert all(map(np.array_equal, first, again))
  assert not any(map(np.array_equal, first, later))
  assert not any(map(np.array_equal, first[:-1], other))
  dropped, uniform, _, normal, truncated, order, classes, _, gamma, *_ = first
  assert set(dropped) == {0, 2} and sorted(order) == list(range(40)) and set(classes[0]) == {0, 1}
  assert 2 <= uniform.min() < uniform.max() < 3 and abs(normal.mean() - 5) < 0.5
  assert 1 < np.abs(truncated).max() <= 2 and gamma.shape == (40, 2)


@pytest.mark.parametrize('rate', [0, 0.001, 0.2, 0.9])
def test_dropout_keeps_its_rate_and_the_mean(rate):
  [found], _ = InStep(lambda: [tf.nn.dropout(tf.ones([2000, 101]), rate)])
  assert np.mean(found == 0) == pytest.approx(rate, abs=0.01 * rate**0.5)
  assert found.max() == pytest.approx(1 / (1 - rate), rel=1e-4)
  assert np.mean((found[:, :-1] == 0) & (found[:, 1:] == 0)) == pytest.approx(rate**2, abs=0.005)


def test_calls_draw_alike_only_with_one_seed():
  def Orders():
    return [tf.random.shuffle(tf.range(30), seed) for seed in (1, 1, 2, None, None)]

  orders = [x.tobytes() for x in InStep(Orders)[0]]
  assert orders[0] == orders[1] and len(set(orders)) == 4


def test_outside_a_step_random_ops_are_tensorflows():
  with tf.Graph().as_default() as graph:
    tf.nn.dropout(tf.random.normal([2]), 0.5)
  assert {'RandomStandardNormal', 'RandomUniform'} <= {op.type for op in graph.get_operations()}


def test_a_reset_step_seed_replays_a_layers_dropout():
  def Masks():
    layer = layers.DropoutLayer.Params().Set(name='d', keep_prob=0.5).Instantiate()
    before, seed, first = layer(tf.ones(64)), py_utils.GetStepSeed(), layer(tf.ones(64))
    py_utils.ResetStepSeed(seed)
    with pytest.raises(errors.UserError, match='ResetStepSeed takes 0'):
      py_utils.ResetStepSeed(5)
    return before, first, layer(tf.ones(64))

  before, first, second = InStep(Masks)[0]
  assert np.array_equal(first, second) and not np.array_equal(before, first)


@pytest.mark.parametrize('compiled', [False, True])
def test_loops_and_branches_carry_effects_and_draw_anew(compiled):
  def Odd():
    summary_utils.scalar('odd', 7.0)
    return 1

  def Body(i, state):
    summary_utils.scalar('i', i)
    py_utils.assert_less(i, 3, 'too far')
    rows = state.rows.write(i, tf.random.uniform([4]))
    return i + 1, NestedMap(rows=rows, odd=state.odd + tf.cond(i % 2 > 0, Odd, lambda: 0))

  def Loop():
    start = NestedMap(rows=tf.TensorArray(tf.float32, 5, element_shape=[4]), odd=0)
    _, last = tf.while_loop(lambda i, _: i < 5, Body, (0, start))
    return last.rows.stack(), last.odd

  (rows, odd), effects = InStep(Loop, compiled=compiled)
  assert len(np.unique(rows)) == 20 and odd == 2
  assert {k: x.tolist() for k, x in effects.items()} == {'i': [10, 5], 'odd': [14, 2], 'too far': 2}


@pytest.mark.parametrize('effect', [lambda i: None, lambda i: summary_utils.scalar('i', i)])
def test_a_loop_returns_the_structure_that_tensorflows_does(effect):
  def Loops(loop):
    def One(i):
      effect(i) if loop is tf.while_loop else None
      return i + 1

    return [
      loop(lambda i: i < 2, One, [0]),
      loop(lambda i: i < 2, lambda i: [One(i)], [0], return_same_structure=True),
      loop(lambda i, _: i < 2, lambda i, x: [One(i), x], (0, {'a': 1})),
      loop(
        lambda i, _: i < 2,
        lambda i, x: (One(i), tf.concat([x, x], 0))[0:2],
        [0, tf.ones([1])],
        [tf.TensorShape([]), tf.TensorShape([None])],
      )[0],
    ]

  own, plain = InStep(lambda: [Loops(tf.while_loop), Loops(tf.tf1.while_loop)])[0]
  assert own == plain


@pytest.mark.parametrize('kind', ['scan', 'while', 'cond'])
def test_checks_without_a_message_leave_an_inner_loop_or_branch(kind):
  def Body(i):
    with tf.name_scope('inner'):
      py_utils.assert_less(i, 0)
      py_utils.CheckNumerics(1 / tf.zeros([]))
      py_utils.HasShape(tf.zeros([i + 1]), [i + 2])
    return i + 1

  def Run():
    zero = tf.cast(py_utils.GetGlobalStep(), tf.int32)
    if kind == 'scan':
      return py_utils.Scan(lambda i, x: (Body(i), x), zero, tf.zeros([1]))[0]
    if kind == 'cond':
      return tf.cond(zero < 1, lambda: Body(zero), lambda: Body(zero + 5))
    return tf.while_loop(lambda i: i < 1, Body, [zero])

  effects = InStep(Run)[1]
  assert list(effects.values()) == [1] * 3 and all('utils_test.py:' in x for x in effects)


def test_a_gradient_passes_a_loop_and_a_branch_that_carry_effects():
  def Run():
    def Body(i, x):
      with tf.name_scope('inner'):
        py_utils.AddTpuSummaryTensor('x', x)
      tf.cond(i > 0, tf.no_op, tf.no_op)
      return i + 1, tf.cond(i > 0, lambda: py_utils.CheckNumerics(x * x), lambda: 3 * x)

    y = tf.while_loop(lambda i, _: i < 2, Body, [0, x := tf.constant(2.0)])[1]
    return tf.gradients(y, x)[0], list(py_utils.GetTpuSummaryTensors().values())

  assert InStep(Run)[0] == (36, [(4, 2)])


def test_every_check_leaves_a_compiled_step_as_a_flag():
  def Checks():
    x = tf.cast(py_utils.GetGlobalStep(), tf.int32) + tf.range(2)
    py_utils.assert_greater(x, 0, message='a')
    py_utils.assert_between(x, 0, 1, message='b')
    py_utils.Assert(x[0] > 0, ['c', x])
    py_utils.assert_equal([x[0], 1], [1, 1], message='d')
    py_utils.assert_less_equal(x, 1, message='holds')
    py_utils.assert_even_divide(x, 2)
    py_utils.AssertIdShape([-1, 5], x)
    return 0

  effects = InStep(Checks, compiled=True)[1]
  assert effects.pop('holds') == 0 and list(effects.values()) == [1] * 6


def test_shapes_of_unknown_rank_are_checked_and_changed():
  with tf.Graph().as_default(), tf.Session() as session:
    x, y = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    fed = {x: np.ones([2, 3]), y: np.ones([3, 1])}
    changed = [py_utils.PadOrTrimTo(x, tf.shape(y)), py_utils.PadSequenceDimension(x, 4, 0)]
    assert [z.tolist() for z in session.run(changed, fed)] == [[[1], [1], [0]], [[1, 1, 1, 0]] * 2]
    session.run([py_utils.HasShape(x, [2], 1), py_utils.HasShape(x, tf.constant([-1, 3]))], fed)
    for wrong in (py_utils.HasSameShape(x, y), py_utils.HasSameShape(x, x[..., None])):
      with pytest.raises(tf.errors.InvalidArgumentError, match='mismatch shape'):
        session.run(wrong, fed)
    with pytest.raises(tf.errors.InvalidArgumentError, match='first axes differ'):
      session.run(py_utils.assert_same_dim0([x, y]), fed)


def test_paddings_that_could_be_meant_for_the_first_axes_are_refused():
  with pytest.raises(ValueError, match='need the rank'):
    py_utils.ApplyPadding(tf.zeros([2, 2]), tf.zeros([2, 2, 2]))


def AddTwiceAndThrice(w):
  def Add(carry, x):
    py_utils.AuxLossContext.Current().AddLoss(x * tf.reduce_sum(w))
    return carry, x

  with py_utils.AuxLossContext() as context:
    Add(0, 1.0)
    py_utils.Scan(Add, 0, tf.constant([2.0, 3.0]))
    py_utils.RematerializeFn(lambda x: Add(0, x)[1], tf.constant(4.0))
  return tf.add_n(context.aux_losses)


def test_each_auxiliary_loss_moves_the_weights_once():
  def Loss(task, theta, batch):
    py_utils.AddAuxLoss('own', 0.5 * tf.reduce_sum(theta.fc.w))
    with tf.name_scope('part'):
      py_utils.AddTpuSummaryTensor('three', 3.0)
    pairs = py_utils.ComputeGradients(tf.reduce_sum(theta.fc.w * 2), task.vars)
    return {
      'loss': 0.1 * AddTwiceAndThrice(theta.fc.w),
      'by_hand': tf.reduce_sum(pairs.fc.w.grad),
      **{name: value for name, (value, _) in py_utils.GetTpuSummaryTensors().items()},
    }

  found, before, after = steps.Step(Loss, FC)
  np.testing.assert_allclose(before['task/fc/w/var'] - after['task/fc/w/var'], 1.5, rtol=1e-5)
  assert found['by_hand'] == 6
  assert [x for name, x in found.items() if name.startswith('three/')] == [3]


def test_auxiliary_losses_leave_a_loop_outside_a_step():
  assert AddTwiceAndThrice(tf.ones([2])) == 20
  with tf.Graph().as_default(), tf.Session() as session:
    total = AddTwiceAndThrice(w := tf.ones([2]))
    assert session.run(tf.gradients(total, w))[0].tolist() == [10, 10]


def test_moving_statistics_change_once_a_step():
  class Mean(base_layer.BaseLayer):
    def _CreateLayerVariables(self):
      self.CreateVariable('m', py_utils.WeightParams([3], Init.Constant(1.0)), trainable=False)

  def Loss(task, theta, batch):
    py_utils.UpdateBatchNormVars(theta.mean.m, tf.reduce_mean(batch.x, 0), 0.75)
    py_utils.UpdateBatchNormVars(task.mean.vars.m, [0, np.nan, 0], 0.5)
    with tf.device(task.cluster.WorkerDeviceInModelSplit(1)), cluster_factory.SetModelSplit(0) as c:
      assert (c.num_splits_per_client, c.job, c.GetPlacer()) == (2, task.cluster.job, '')
      return tf.reduce_sum(theta.fc.w)

  after = steps.Step(Loss, {**FC, 'mean': Mean.Params()}, replicas=2)[2]
  np.testing.assert_allclose(after['task/mean/m/var'], 0.75 + steps.X.mean(0) / 4, rtol=1e-5)


def test_weight_noise_differs_by_call_and_spares_evaluation():
  p = base_layer.BaseLayer.Params().Set(vn=py_utils.VariationalNoiseParams(0.5, True))
  first, second = InStep(lambda: [py_utils.AddVN(p, tf.zeros([2000])) for _ in 'ab'])[0]
  assert first.std() == pytest.approx(0.5, rel=0.1) and not np.any(first == second)
  with cluster_factory.SetEval(True):
    assert not np.any(py_utils.AddVN(p, tf.zeros([9])))


def test_the_further_initialisers():
  def Weight(init, shape=(40, 40), dtype=tf.float32):
    return py_utils.CreateVariable('w', py_utils.WeightParams(shape, init, dtype)).numpy()

  assert set(Weight(Init.Category(3)).flat) == {0, 1, 2}
  assert np.all(Weight(Init.CustomVarInit(tf.constant_initializer(3))) == 3)
  assert Weight(Init.CustomConstantVarInit(np.eye(2)), [2, 2]).tolist() == [[1, 0], [0, 1]]
  assert Weight(Init.Constant([1, 2, 3, 4]), [2, 2]).tolist() == [[1, 2], [3, 4]]
  np.testing.assert_allclose(Weight(Init.XavierWithFixupParams(1, 4)), Weight(Init.Xavier(0.5)))
  kernel = Weight(Init.ScaledDeltaOrthogonal(2), [3, 3, 2, 4])
  np.testing.assert_allclose(kernel[1, 1] @ kernel[1, 1].T, 4 * np.eye(2), atol=1e-5)
  assert np.count_nonzero(kernel) == 8
  assert Weight(Init.Gaussian(), dtype=tf.complex64).imag.std() == pytest.approx(1, rel=0.1)
  assert np.abs(Weight(Init.Gaussian(), dtype=tf.int8)).max() >= 126


def test_confidence_scores_follow_their_definitions():
  probs, right = np.float32([0.9, 0.6, 0.3, 0.5]), np.float32([1, 0, 1, 1])
  nce, auc = map(float, py_utils.ComputeNceAndAuc(probs, right, [1, 1, 1, 0]))
  entropy = -(2 * np.log(2 / 3) + np.log(1 / 3)) / 3
  assert nce == pytest.approx(1 + np.log([0.9, 0.4, 0.3]).mean() / entropy, rel=1e-4)
  assert auc == pytest.approx(0.5 * 1 + 0.5 * (1 / 2 + 2 / 3) / 2, rel=1e-4)


def test_each_row_is_projected_by_its_task():
  w, b, x = (np.float32(np.random.rand(*shape)) for shape in ([3, 2, 4], [3, 4], [2, 5, 2]))
  expected = [x[i] @ w[task] + b[task] for i, task in enumerate([2, 0])]
  found = py_utils.MultiTaskProjection(w, b, x, [2, 0], 'select_and_multiply')
  np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_retry_gives_up_after_its_last_try():
  calls = []

  @py_utils.Retry(KeyError, max_retries=2, initial_delay_sec=0)
  def Fail(error):
    calls.append(error)
    raise error

  for error in (KeyError, OSError):
    with contextlib.suppress(error):
      Fail(error)
  assert calls == [KeyError] * 3 + [OSError]


def test_a_cluster_follows_its_params_and_its_released_arguments():
  with cluster_factory.Cluster(True, 3, 'CPU', 'runs'), cluster_factory.SetEval(False) as c:
    assert (c.do_eval, c.num_replicas, c.device_kind, c.logdir) == (False, 3, 'CPU', 'runs')
    c.params.do_eval = True
    assert cluster_factory.Current().require_sequential_input_order
  with cluster_factory.Cluster.Params().Set(xla_device='tpu').Instantiate():
    assert py_utils.use_tpu()
  with pytest.raises(errors.UserError, match=r'cluster\.job'):
    cluster_factory.Cluster(cluster_factory.Cluster.Params().Set(job='cook'))


def test_test_data_is_found_above_the_calling_file(tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  assert test_helper.test_src_dir_path('ported/utils_test.py') == __file__


def test_the_registry_knows_a_tests_experiment_as_lingvos_does(monkeypatch):
  monkeypatch.setattr(model_registry, '_REGISTRY', {})

  @model_registry.RegisterSingleTaskModel
  class Tiny(base_model_params.SingleTaskModelParams):
    def Train(self):
      return steps.Rows.Params()

    def Task(self):
      return base_model.BaseTask.Params().Set(name='task')

  assert model_registry.GetClass('test.Tiny') is Tiny
  assert model_registry.GetParams('test.Tiny', 'Train').model.endswith(__file__)
  assert model_registry.GetProgramSchedule('test.Tiny').train_program.dataset_name == 'Train'
  with pytest.raises(base_model_params.DatasetError):
    model_registry.GetParams('test.Tiny', 'Dev')


class InAGraph(test_utils.TestCase):
  def testVariablesAreSharedOnlyOnRequestAndLoadByRules(self):
    params = py_utils.WeightParams([2], Init.Gaussian())
    with tf.variable_scope('a'):
      first, other = (py_utils.CreateVariable(name, params) for name in 'wv')
      self.assertRaisesRegex(ValueError, 'a/w/var already', py_utils.CreateVariable, 'w', params)
      with py_utils.OpportunisticVariableReuseScope():
        self.assertIs(py_utils.CreateVariable('w', params), first)
    with self.session() as sess:
      self.assertEqual(sess.run(py_utils.GetGlobalStep()), 0)
      sess.run(tf.global_variables_initializer())
      path = tf.train.Saver([first]).save(sess, self.get_temp_dir() + '/saved')
      py_utils.OverrideVarsFromCheckpoint([first, other], path, [('a/v/(.*)', 'a/w/%s')], [])(sess)
      self.assertAllEqual(*sess.run([first, other]))

  def testTensorsAreSavedAndChosen(self):
    prefix = self.get_temp_dir() + '/x'
    value, chosen = py_utils.MixByWeight([lambda: tf.constant(4), lambda: tf.constant(5)], [0, 2])
    self.assertAllEqual(self.evaluate(py_utils.Save(chosen, prefix, v=value)), [0, 1])
    self.assertEqual(np.load(f'{prefix}.00000000.v.npy'), 5)

  def testAGoldenLineIsRewritten(self):
    line = 'test_utils.CompareToGoldenSingleFloat(self, -2.e-3, f(1, 2))  # note\n'
    self.assertEqual(
      test_utils.ReplaceGoldenSingleFloat(line, 1), line.replace('-2.e-3', '1.000000')
    )


class Eagerly(test_utils.TestCase):
  def setUp(self):
    py_utils.SetEagerMode()
    self.addCleanup(py_utils.SetEagerMode, False)
    super().setUp()

  def testGradientsAndTraces(self):
    w = tf.Variable([1.0, 2.0], dtype=tf.float64)
    with test_utils.TapeIfEager():
      pairs = py_utils.ComputeGradients(tf.reduce_sum(w * w), NestedMap(w=w))
    numeric = test_utils.ComputeNumericGradientEager(lambda x: np.sum(x * x), w)
    self.assertAllClose([pairs.w.grad, numeric], [[2, 4]] * 2)
    spec = tf.TensorSpec([], tf.int32, 'x')
    with self.session() as sess:
      self.assertEqual(sess.run(test_utils.DefineAndTrace(spec)(lambda x: x + 1), {spec: 2}), 3)
