"""What the twins of the recurrent layers leave out: hooks, effects, unknown sizes and mistakes."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_layer
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import model_helper
from ciklo.core import py_utils
from ciklo.core import recurrent
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.core import summary_utils
from ciklo.core.ported.recurrent import clipping
from ciklo.core.state import step_context
from tests.ported.twins import rnn as cases
from tests.support import steps
from tests.support import twins

NestedMap = py_utils.NestedMap
Cell = cases.Cell


def Close(found, expected):
  for a, b in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
    np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-5, equal_nan=False)


def Rnn(cell, **fields):
  layer = twins.Layer(rnn_layers.FRNN.Params(), cell=cell, **fields)
  for variable in layer.trainable_variables:
    variable.assign(twins.Values(variable.name, *variable.shape))
  return layer


def Hooked(cell):
  """Returns the params with a subclass that changes nothing, but has to be run through `_Mix`."""

  class Own(cell.cls):
    def _Mix(self, theta, state0, inputs):
      return super()._Mix(theta, state0, inputs)

  return cell.Copy().Set(cls=Own)


def WithGradients(layer, theta, x, *rest):
  theta = theta.Transform(tf.convert_to_tensor)
  with tf.GradientTape() as tape:
    tape.watch([theta, x])
    out, state = layer.FProp(theta, x, *rest)
    loss = tf.reduce_sum(tf.sin(out))
  return out, state, tape.gradient(loss, [theta, x], unconnected_gradients='zero')


@pytest.mark.slow
@pytest.mark.parametrize(
  'cell',
  [Cell(**cases.CELLS[i]) for i in (0, 4, 8, 10, 11, 13)] + [cases.ConvCell('conv')],
  ids=lambda cell: cell.cls.__name__,
)
def test_one_product_for_all_steps_equals_the_hooks_step_by_step(cell):
  grouped = cell.cls is rnn_cell.LSTMCellGrouped
  other = cell.Copy().Set(child_lstm_tpl=Hooked(cell.child_lstm_tpl)) if grouped else Hooked(cell)
  fast, slow = (Rnn(x, packed_input=True, reverse=True) for x in (cell, other))
  assert fast.cell.ProjectsInputs() and not slow.cell.ProjectsInputs()
  sizes = cell.inputs_shape[1:] if 'inputs_shape' in cell else [4]
  given = tf.constant(twins.Values('x', 4, 2, *sizes)), cases.Paddings(), None, cases.Segments()
  specs = [tf.TensorSpec([None, None, *sizes]), *[tf.TensorSpec([None, None, 1])] * 2]
  any_size = tf.function(
    lambda x, paddings, ids: WithGradients(fast, fast.theta, x, paddings, None, ids),
    specs,
    autograph=False,
  )
  Close(any_size(*given[:2], given[3]), WithGradients(slow, fast.theta, *given))


def test_a_cell_of_ones_own_needs_only_its_mix_and_gates():
  class Summing(rnn_cell.RNNCell):
    def zero_state(self, theta, batch_size):
      return NestedMap(m=tf.zeros([batch_size, 1]))

    def GetOutput(self, state):
      return state.m

    def _Mix(self, theta, state0, inputs):
      return state0.m + inputs.act[0]

    def _Gates(self, xmw, theta, state0, inputs):
      return NestedMap(m=self._ZoneOut(state0.m, xmw, inputs.padding, 0.0, False, None))

  layer = Rnn(Summing.Params(), packed_input=True)
  out, _ = layer(tf.ones([4, 2, 1]), cases.Paddings((4, 3)), None, cases.Segments())
  Close(tf.transpose(out[..., 0]), np.array([[1, 2, 1, 2], [1, 1, 2, 2]]))


def test_gates_of_two_arguments_are_called_on_the_way_with_one_product():
  class Shut(rnn_cell.LSTMCellSimple):
    def _Gates(self, theta, sums):
      *others, emit = super()._Gates(theta, sums)
      return [*others, emit - 100]

  layer = Rnn(Cell().Set(cls=Shut))
  out, state = layer(twins.Values('x', 3, 2, 4), None)
  assert layer.cell.ProjectsInputs() and np.abs(out).max() < 1e-9 < np.abs(state.c).min()


class Count(base_layer.Accumulator):
  def DefaultValue(self):
    return tf.constant(0.0)


def test_an_fprop_that_is_set_on_a_cell_is_called_for_each_step():
  layer, count = Rnn(Cell()), Count()
  own = layer.cell.FProp

  def Counting(*args):
    count.SetValue(count.GetValue() + 1)
    return own(*args)

  layer.cell.FProp = Counting
  layer(twins.Values('x', 3, 2, 4), None)
  assert count.GetValue() == 3


def test_a_random_first_state_is_normal_in_training_and_zero_in_evaluation():
  init = py_utils.RNNCellStateInit.RandomNormal(seed=1)
  cell = twins.Layer(Cell(zero_state_init_params=init))
  state = cell.zero_state(cell.theta, 1000)
  assert abs(np.mean(state.m)) < 0.1 and abs(np.std(state.c) - 1) < 0.1
  assert abs(np.mean(state.m * state.c)) < 0.1
  with cluster_factory.SetEval(True):
    assert not np.any(cell.zero_state(cell.theta, 2).Flatten())


def test_deterministic_zoneout_repeats_and_differs_from_step_to_step():
  layer, x = Rnn(Cell(zo_prob=0.5, deterministic=True)), twins.Values('x', 3, 200, 4)
  out = layer(x, None)[0].numpy()
  np.testing.assert_array_equal(out, layer(x, None)[0])
  kept = out[1:] == out[:-1]
  assert 0.4 < kept.mean() < 0.6 and 0.4 < (kept[0] == kept[1]).mean() < 0.6


def test_a_joined_embedding_is_the_same_with_and_without_room_for_it():
  cls, emb = (
    'EmbeddingAugmentedLayerNormalizedLSTMCellSimple',
    cases.Embedding(1, num_prev_tokens=1),
  )
  layer = Rnn(Cell(cls, emb=emb, inject_emb_method='concat'))
  plain, theta = Rnn(Cell('LayerNormalizedLSTMCellSimple')), layer.theta
  x, ids = twins.Values('x', 3, 2, 3), np.int32([[2, 3], [4, 0], [1, 1]])
  earlier = theta.cell.emb.emb.wm.numpy()[[[1, 1], *ids[:-1]]]
  expected, _ = plain.FProp(theta, np.concatenate([x, earlier], -1), None)
  Close(layer(x, None, input_ids=ids)[0], expected)
  Close(layer(np.pad(x, [[0, 0], [0, 0], [0, 1]]), None, input_ids=ids)[0], expected)
  with pytest.raises(tf.errors.InvalidArgumentError, match='needs zeros'):
    layer(twins.Values('x', 3, 2, 4), None, input_ids=ids)


def Sum(theta, state, step):
  return NestedMap(total=state.total + step.x), NestedMap()


@pytest.mark.parametrize(
  'form, replicas', [('graph', 2), pytest.param('xla', 1, marks=pytest.mark.slow)]
)
def test_the_effects_of_a_cell_function_count_for_the_steps_that_the_whole_batch_runs(
  form, replicas
):
  def Loss(task, theta, batch):
    count, weights = Count(), tf.reduce_sum(theta.fc.w)

    def Step(own, state, step):
      count.SetValue(count.GetValue() + 1)
      summary_utils.scalar('seen', step.x)
      state.mask = task.dropout.FProp(own.dropout, tf.ones([64]))
      state.total += step.x * weights
      return state, NestedMap()

    # Only the first row, which one replica has, lasts for three steps.
    lengths = tf.where(batch.x[:, 0] == steps.X[0, 0], 3, 2)
    padding = tf.transpose(py_utils.PaddingsFromLengths(lengths, 5))
    inputs = NestedMap(x=tf.range(1.0, 6), padding=padding)
    states, last = recurrent.Recurrent(
      theta, NestedMap(total=0.0, mask=tf.ones([64])), inputs, Step
    )
    change = tf.reduce_mean(tf.abs(states.mask[0] - states.mask[1]))
    return {'loss': last.total, 'count': count.GetValue(), 'change': change}

  children = {
    'fc': layers.FCLayer.Params().Set(input_dim=1, output_dim=1),
    'dropout': layers.DropoutLayer.Params().Set(keep_prob=0.5),
  }
  found, before, after = steps.Step(Loss, children, form, replicas)
  assert found['count'] == 3 and 0.6 < found['change'] < 1.4
  Close(before['task/fc/w/var'] - after['task/fc/w/var'], np.array([[1 + 2 + 3]]))


def test_a_loop_keeps_effects_that_are_named_for_their_scope_or_whose_size_varies():
  def Loss(task, theta, batch):
    def Step(own, state, step):
      with tf.name_scope('cell'):
        py_utils.AddTpuSummaryTensor('x', step.x)
      summary_utils.histogram('some', tf.range(step.x))
      return NestedMap(total=state.total + step.x * own.fc.w[0, 0]), NestedMap()

    _, last = recurrent.Recurrent(theta, NestedMap(total=0.0), NestedMap(x=tf.range(1.0, 4)), Step)
    [(mean, _)] = py_utils.GetTpuSummaryTensors().values()
    return {'loss': last.total, 'mean': mean}

  found, _, _ = steps.Step(Loss, {'fc': layers.FCLayer.Params().Set(input_dim=1, output_dim=1)})
  assert found['mean'] == 2


def test_an_effect_that_changes_its_name_between_traces_is_reported(caplog):
  names = iter(['first', 'second'])

  def Step(state, x):
    summary_utils.scalar(next(names), x)
    return state, x

  with tf.Graph().as_default(), step_context.StepContext({}).Scope():
    py_utils.Scan(Step, 0.0, tf.ones([2]))
  assert "scalar 'second' is lost" in caplog.text


def test_the_schedule_that_clips_nothing_leaves_a_cell_unbounded():
  def Inner(schedule):
    cell = twins.Layer(Cell('QuantizedLSTMCell', cc_schedule=schedule.Params()))
    state = NestedMap(m=tf.zeros([1, 3]), c=tf.fill([1, 3], 100.0))
    return cell(state, NestedMap(act=[tf.zeros([1, 4])], padding=tf.zeros([1, 1])))[0].c

  Close(Inner(clipping.IdentityClippingCapSchedule), np.full([1, 3], 50))
  with py_utils.GlobalStepContext(0):
    Close(Inner(clipping.LinearClippingCapSchedule), np.full([1, 3], 8))


def test_a_loop_that_runs_no_step_gives_zeros_of_sizes_that_are_known_only_as_it_runs():
  @tf.function(input_signature=[tf.TensorSpec([None, None])] * 2, autograph=False)
  def Run(x, padding):
    return recurrent.Recurrent(
      NestedMap(), NestedMap(total=x[0]), NestedMap(x=x, padding=padding), Sum
    )

  states, last = Run(tf.ones([3, 2]), tf.ones([3, 2]))
  Close([states.total, last.total], [np.zeros([3, 2]), np.ones([2])])
  Close(Run(tf.ones([3, 2]), [[1, 1], [0, 1], [1, 1]])[0].total, np.array([[0, 0], [2, 2], [0, 0]]))


def test_padded_steps_at_the_start_change_no_gradient():
  def Gradients(skipped):
    loop = cases.Loop(padded=(1, 1, 0, 0))
    with tf.GradientTape() as tape:
      tape.watch(sources := [loop.theta.w, loop.state0.h, loop.inputs.x])
      loop.inputs = loop.inputs.Transform(lambda x: x[skipped:])
      states, _ = recurrent.Recurrent(cell_fn=cases.Decay, **vars(loop))
    return [tf.convert_to_tensor(x) for x in tape.gradient(states.h, sources)]

  Close(Gradients(0), Gradients(2))


@pytest.mark.slow
def test_stacked_layers_equal_one_after_another_with_the_gradients_that_were_given():
  with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    first, second = cases.Loop('1'), cases.Loop('2')
    unused = second.theta.unused = tf.constant(1.0)
    out, (_, last) = recurrent.StackedRecurrent(
      ['/cpu:0'] * 2,
      cases.Decay,
      [cases.Wrong, None],
      lambda state: NestedMap(x=state.h),
      lambda d: NestedMap(h=3 * d.x, count=0),
      [first.theta, second.theta],
      [first.state0, second.state0],
      first.inputs,
    )
    second.inputs.x = recurrent.Recurrent(
      cell_fn=cases.Decay, cell_grad=cases.Wrong, **vars(first)
    )[0].h
    states, expected = recurrent.Recurrent(cell_fn=cases.Decay, **vars(second))
    weights = [first.theta.w, second.theta.w]
    grads, (below, above) = (tf.gradients(x, weights) for x in (out.x, states.h))
    found = [out.x, last, grads, tf.gradients(out.x, unused)]
    Close(*session.run([found, [states.h, expected, [3 * below, above], tf.zeros([])]]))


def test_the_cleanup_runs_with_the_backward_pass():
  with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    runs, x = tf.Variable(0), tf.ones([3])
    given = NestedMap(), NestedMap(total=0.0), NestedMap(x=x), Sum
    states, _ = recurrent.Recurrent(*given, backward_cleanup=lambda: [runs.assign_add(1)])
    grads = tf.gradients(states.total, x)
    session.run(runs.initializer)
    Close([session.run(states.total), session.run(runs)], [np.array([1, 2, 3]), 0])
    Close([session.run(grads), session.run(runs)], [np.array([3, 2, 1]), 1])


def test_mistakes_in_a_loop_are_named():
  def Run(cell_fn=Sum, inputs=None, **options):
    inputs = NestedMap(x=tf.ones([3]), **inputs or {})
    return recurrent.Recurrent(NestedMap(), NestedMap(total=0.0), inputs, cell_fn, **options)

  def Drawing(theta, state, step):
    return Sum(theta, state, NestedMap(x=tf.random.uniform([])))

  assert Run(check_stateful_ops=True)[1].total == 3
  with pytest.raises(errors.UserError, match=r'stateful.*random_uniform'):
    Run(Drawing, check_stateful_ops=True)
  with pytest.raises(errors.UserError, match=r"state \['total'\] and gave \['x'\]"):
    Run(lambda theta, state, step: (step, NestedMap()))
  with pytest.raises(errors.UserError, match=r"one length, and have \{'x': 3, 'y': 4\}"):
    Run(inputs={'y': tf.ones([4])})


STACK = rnn_layers.StackedFRNNLayerByLayer.Params().Set(num_layers=2, cell_tpl=Cell())


@pytest.mark.parametrize(
  'params, fields, message',
  [
    (Cell(), {'gradient_pruning': True}, 'only pruned by their magnitude'),
    (Cell(), {'qdomain.c_state': Cell()}, 'a QDomain'),
    (Cell('NormalizedLSTMCellSimple'), {}, 'enable_lstm_bias is True'),
    (Cell('QRNNPoolingCell'), {}, "pooling_formula is 'INVALID'"),
    (Cell('LSTMCellGrouped'), {'num_groups': 2}, 'num_output_nodes is 3; .* multiple of 2'),
    (cases.ConvCell('conv'), {'cell_shape': [None, 2, 4, 2]}, 'as high and as wide'),
    (cases.Embedding(2), {'num_prev_tokens': 2}, 'num_prev_tokens is 2; it has to be 1'),
    (STACK, {}, 'gives layer 1 4 inputs, after 3 outputs'),
    (STACK, {'cell_tpl': [Cell()] * 3}, 'num_layers is 2'),
    (STACK, {'num_layers': 1, 'skip_start': 0}, 'skip_start is 0'),
    (rnn_layers.BidirectionalRNN.Params(), {'packed_input': True}, 'takes no segment_id'),
    (rnn_layers.FRNNWithAttention.Params(), {'packed_input': True}, 'use_zero_atten_state'),
    (rnn_layers.MultiSourceFRNNWithAttention.Params(), {}, 'source_names is None'),
  ],
)
def test_a_wrong_field_is_named(params, fields, message):
  with pytest.raises(errors.UserError, match=message):
    twins.Layer(params, **fields)


def test_packed_input_needs_a_segment_id():
  with pytest.raises(errors.UserError, match='needs a segment_id'):
    Rnn(Cell(), packed_input=True)(tf.ones([3, 2, 4]), None)


def test_the_kind_of_rnn_has_to_be_known():
  p = base_layer.BaseLayer.Params()
  p.Define('unidi_rnn_type', 'func', '')
  assert model_helper.CreateUnidirectionalRNNParams(p, Cell()).cell == Cell()
  with pytest.raises(errors.UserError, match="unidi_rnn_type is 'cudnn'"):
    model_helper.CreateUnidirectionalRNNParams(p.Set(unidi_rnn_type='cudnn'), Cell())
  with pytest.raises(AssertionError, match='no field bidi_rnn_type'):
    model_helper.CreateBidirectionalRNNParams(p, Cell(), Cell())
