"""What twins cannot show of `layers`: random draws, state, refusals and old checkpoints."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import bn_layers
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core import quant_utils
from ciklo.core.layers import embedding
from ciklo.core.layers import sampled_loss
from ciklo.core.state import lazy
from ciklo.executors.storage import checkpoints
from tests.support import steps
from tests.support import twins

_SAMPLED = {'input_dim': 3, 'num_classes': 400, 'num_shards': 4, 'num_sampled': 5}


def New(cls, **fields):
  return twins.Layer(cls.Params(), **fields)


def test_candidates_are_drawn_as_tensorflows_are():
  count, classes, rounds = 12, 20, 600

  @tf.function
  def Both():
    def One(i):
      own = sampled_loss.Draw(count, classes, tf.stack([7, i]))
      theirs = tf.random.log_uniform_candidate_sampler([[3]], 1, count, True, classes, seed=1)
      counts = tf.stack([own.ExpectedCount(tf.constant(3)), theirs[1][0, 0]])
      return tf.stack([own.ids, tf.cast(theirs[0], tf.int32)]), counts

    return tf.map_fn(One, tf.range(rounds), None, 1, fn_output_signature=(tf.int32, tf.float32))

  ids, counts = (x.numpy() for x in Both())
  seen = np.eye(classes)[ids].sum(2)
  assert seen.max() == 1
  np.testing.assert_allclose(*seen.mean(0), atol=0.1)
  np.testing.assert_allclose(*counts.mean(0), atol=0.01)


def test_drawing_goes_on_until_it_has_every_class():
  found = sampled_loss.Draw(200, 200, tf.constant([1, 2]))
  assert sorted(found.ids.numpy()) == list(range(200)) and found.tries > 2 * 200 + 64


@pytest.mark.parametrize('rows', [4, 200, None])
def test_the_sampled_loss_and_its_gradients_are_tensorflows(rows):
  size = rows or 4
  x, w, b = (tf.constant(twins.Values('v', *shape)) for shape in ([size, 3], [400, 3], [400]))
  drawn = sampled_loss.Draw(5, 400, tf.constant([1, 2]))
  labels = tf.concat([drawn.ids[:1], twins.Ids('labels', 400, size - 1)], 0)

  def Own(x, labels):
    return sampled_loss.Loss(x, labels, tf.split(w, 4), b, drawn)

  def Theirs(x, labels):
    labels = tf.cast(labels, tf.int64)[:, None]
    given = tf.cast(drawn.ids, tf.int64), *map(drawn.ExpectedCount, (labels, drawn.ids))
    return tf.nn.sampled_softmax_loss(w, b, labels, x, 5, 400, sampled_values=given)

  def WithGradients(function):
    @tf.function(input_signature=[tf.TensorSpec([rows, 3]), tf.TensorSpec([rows], tf.int32)])
    def Run(x, labels):
      loss = function(x, labels)
      return [loss, *map(tf.convert_to_tensor, tf.gradients(tf.sin(loss), [x, w, b]))]

    return Run(x, labels)

  for own, theirs in zip(WithGradients(Own), WithGradients(Theirs), strict=True):
    np.testing.assert_allclose(own, theirs, atol=2e-5)


@pytest.mark.parametrize('form', ['graph', pytest.param('xla', marks=pytest.mark.slow)])
def test_each_step_of_a_sampled_softmax_trains_the_labels_and_new_candidates(form):
  def Loss(task, theta, batch):
    return task.softmax.FProp(theta.softmax, batch.x, tf.ones([8]), batch.ids + 396).avg_xent

  def Table(values):
    return np.concatenate([values[f'task/softmax/weight_{i}/var'] for i in range(4)])

  softmax = layers.SimpleFullSoftmax.Params().Set(**_SAMPLED)
  with steps.Driver(Loss, {'softmax': softmax}, form) as running:
    tables = [Table(running.Values())]
    for _ in range(2):
      running.Train(1)
      tables.append(Table(running.Values()))
  moved = [set(np.flatnonzero(x.any(1))) for x in np.diff(tables, axis=0)]
  assert all(len(x) == 4 + 5 and x > {396, 397, 398, 399} for x in moved) and moved[0] != moved[1]


def test_a_few_ids_give_each_shard_a_sparse_gradient():
  shards = [tf.zeros([100, 3]), tf.ones([100, 3])]
  with tf.GradientTape() as tape:
    tape.watch(shards)
    rows = embedding.RowsOfShards(shards, tf.constant([4, 7]), dealt=True)
  assert [x.values.shape for x in tape.gradient(rows, shards)] == [[2, 3]] * 2


def test_a_softmax_adds_new_noise_at_each_call_in_training_only():
  vn = py_utils.VariationalNoiseParams(0.5, per_step_vn=True)
  layer = New(layers.SimpleFullSoftmax, input_dim=40, num_classes=50, vn=vn)
  first, second = (layer.DenseWeights(layer.theta).wm - layer.vars.weight_0 for _ in range(2))
  assert 0.45 < np.std(first) < 0.55 and np.std(first - second) > 0.6
  with cluster_factory.SetEval(True):
    np.testing.assert_array_equal(layer.DenseWeights(layer.theta).wm, layer.vars.weight_0)


class Small(layers.EmbeddingLayer):
  MIN_PARAMS_PER_SHARD = 1


def test_a_run_whose_table_is_stored_whole_goes_on_in_shards(tmp_path):
  def Loss(task, theta, batch):
    return tf.reduce_sum(tf.sin(task.emb.EmbLookup(theta.emb, 3 * batch.ids + 1) + batch.x))

  def Run(shards):
    table = Small.Params().Set(vocab_size=11, embedding_dim=3, max_num_shards=shards)
    return steps.Driver(Loss, {'emb': table}, optimizer=optimizer.Adagrad.Params())

  with Run(1) as whole, Run(4) as cut:
    whole.Train(2)
    cut.Restore(whole.Save(str(tmp_path)))
    losses = [x.Train(3)['loss'] for x in (whole, cut)]
    table, values = whole.Values()['task/emb/var_0/var'], cut.Values()
  np.testing.assert_allclose(*losses, 1e-5)
  for i in range(4):
    np.testing.assert_allclose(values[f'task/emb/var_{i}/var'][: 3 - i // 3], table[i::4], 1e-5)


def test_a_checkpoint_fits_if_its_whole_table_has_the_models_size():
  wanted = {
    x.name[:-2]: x for x in New(Small, vocab_size=11, embedding_dim=3, max_num_shards=4).variables
  }
  table = twins.Values('table', 11, 3)
  found = checkpoints.Fit({'layer/var_0/var': table}, wanted, 'old')
  part = lazy.Read(found['layer/var_1/var'], ((1, 3), (0, 2)))
  np.testing.assert_array_equal(part, table[[5, 9], :2])
  with pytest.raises(errors.UserError, match='does not fit the model'):
    checkpoints.Fit({'layer/var_0/var': table[:7]}, wanted, 'old')


def test_the_tracker_rejects_an_outlier_and_keeps_its_state_in_a_step():
  norms = np.float32([50, 1, 1.2, 1, 1.1, 90, 1, np.nan, 1])

  def Loss(task, theta, batch):
    factor = task.tracker.FProp(theta.tracker, tf.gather(norms, py_utils.GetGlobalStep()))
    return {'loss': tf.reduce_sum(task.gain.FProp(theta.gain, batch.x)), 'factor': factor}

  children = {
    'tracker': layers.GradNormTracker.Params().Set(decay=0.6, grad_norm_clip_cap_min=2.0),
    'gain': layers.LHUCLayer.Params().Set(input_dim=3),
  }
  with steps.Driver(Loss, children) as running:
    factors = [running.Train(1)['factor'] for _ in norms]
    values = running.Values()
  assert factors == [1, 1, 1, 1, 1, 0, 1, 0, 1]  # The first comes during the warm-up.
  assert values['task/tracker/total_rejections/var'] == 2
  np.testing.assert_allclose(values['task/tracker/total_weight/var'], 1 - 0.6**8, 1e-6)


def test_a_batch_norm_without_paddings_moves_its_moments():
  layer, x = New(bn_layers.BatchNormLayerNoPadding, dim=2, decay=0.5), twins.Values('x', 2, 3, 3, 2)
  layer(tf.constant(x))
  np.testing.assert_allclose(layer.vars.moving_variance, (1 + x.var((0, 1, 2))) / 2, 1e-5)


def test_a_windowed_group_norm_streams_what_it_gives_whole():
  layer = New(bn_layers.GroupNormLayer, dim=4, num_groups=2, cumulative=True, window_size=3)
  x, paddings, state, parts = twins.Values('x', 2, 7, 4), twins.Paddings([7, 5], 7), None, []
  for cut in (slice(0, 1), slice(1, 5), slice(5, 7)):
    state = state or layer.zero_state(2)
    out, _, state = layer.StreamStep(layer.theta, x[:, cut], paddings[:, cut], state)
    parts.append(out)
  np.testing.assert_allclose(tf.concat(parts, 1), layer(x, paddings)[0], atol=1e-5)


def test_pooling_per_frame_divides_by_the_unpadded_frames_of_its_window():
  layer = New(layers.PerFrameStatisticalPoolingLayer, left_context=1, right_context=1)
  x = tf.constant(twins.Values('x', 1, 5, 2))
  with tf.GradientTape() as tape:
    tape.watch(x)
    out = layer.FProp(x, twins.Paddings([4], 5))
  for time, window in enumerate([x[0, :2], x[0, :3], x[0, 1:4], x[0, 2:4], x[0, 3:4]]):
    np.testing.assert_allclose(out[0, time], [*np.mean(window, 0), *np.std(window, 0)], atol=1e-6)
  assert np.isfinite(tape.gradient(out, x)).all()


def test_the_augmenter_masks_replaces_and_keeps_at_its_rates():
  chances = {'mask_prob': 0.3, 'random_prob': 0.2, 'same_prob': 0.1, 'mlm_duration': 10}
  layer = New(
    layers.MaskedLmDataAugmenter,
    vocab_size=5,
    mask_token_id=0,
    random_avoid_ids=[0, 1, 3],
    random_seed=1,
    **chances,
  )
  with py_utils.GlobalStepContext(5):
    ids, picked = layer(tf.ones([2, 20_000], tf.int32), twins.Paddings([20_000, 0], 20_000))
  np.testing.assert_allclose(np.bincount(ids[0]) / 20_000, [0.15, 0.75, 0.05, 0, 0.05], atol=0.01)
  np.testing.assert_allclose(np.mean(picked, 1), [0.3, 0], atol=0.01)
  assert np.all(picked[ids != 1]) and np.all(ids[1] == 1)


def test_the_noise_of_a_gating_network_grows_over_its_warm_up():
  sizes = {'input_dim': 2, 'hidden_layer_dim': 2, 'num_outputs': 1}
  layer = New(layers.CCTGatingNetwork, noise_std=2.0, noise_warmup_steps=4, random_seed=1, **sizes)
  for step, expected in {0: 0, 1: 0.5, 9: 2}.items():
    with py_utils.GlobalStepContext(step):
      gates = layer(tf.zeros([4000, 2]))
    np.testing.assert_allclose(np.std(np.log(gates / (1 - gates))), expected, 0.05)


def test_a_fetch_layer_keeps_what_passes_in_both_directions():
  layer, x = New(layers.FetchLayer), tf.constant([1.0, 2.0])
  with tf.GradientTape() as tape:
    tape.watch(x)
    a, b = layer(x, py_utils.NestedMap(y=3 * x))
    loss = a * b.y
  np.testing.assert_array_equal(tape.gradient(loss, x), 6 * x)
  np.testing.assert_array_equal([layer.gradient[0], layer.gradient[1].y], [3 * x, x])
  np.testing.assert_array_equal(layer.activation[1].y, 3 * x)


def test_dropout_takes_its_chance_as_a_tensor():
  out = New(layers.DropoutLayer, keep_prob=tf.constant(0.25), random_seed=1)(tf.ones([4000]))
  assert set(out.numpy()) == {0, 4} and abs(np.mean(out) - 1) < 0.1


def test_a_feed_forward_net_adds_its_memory():
  memory = layers.LSHMemoryRankKOneHotTaskLayer.Params().Set(rank=1)
  sizes, x = {'input_dim': 3, 'hidden_layer_dims': [2]}, tf.constant(twins.Values('x', 1, 4, 3))
  net = New(layers.FeedForwardNet, memory_augmentation=True, memory=memory, **sizes)
  assert np.any(net.lsh_mem(x))
  np.testing.assert_allclose(net(x), net.fc[0](x) + net.lsh_mem(x))


class WithDomain(quant_utils.QuantizableLayer):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.qdomain.Define('own', None, 'A further domain.')
    return p


_FC = {'input_dim': 4, 'output_dim': 4}


@pytest.mark.parametrize(
  'cls, fields, field',
  [
    (WithDomain, {'qdomain.own': 8}, 'qdomain.own'),
    (layers.FCLayer, {**_FC, 'qdomain.weight': 8}, 'qdomain.weight'),
    (layers.FCLayer, {**_FC, 'pruning_hparams_dict': {'rank': 2}}, 'pruning_hparams_dict'),
    (layers.FCLayer, {**_FC, 'batch_norm': True, 'bn_fold_weights': True}, 'has_bias'),
    (layers.FCLayer, {**_FC, 'affine_last': True, 'activation': 'GLU'}, 'activation'),
    (layers.FCLayer, {**_FC, 'use_block_diagonal_matmul': True, 'bd_num_blocks': 3}, 'bd_num'),
    (layers.SimpleFullSoftmax, {**_SAMPLED, 'chunk_size': 8}, 'chunk_size'),
    (layers.SimpleFullSoftmax, {**_SAMPLED, 'num_sampled': 401}, 'num_sampled'),
    (layers.FocalFullSoftmax, {**_SAMPLED, 'focal_loss_gamma': 2}, 'num_sampled'),
    (layers.LayerNorm, {'input_dim': 4, 'center': False, 'use_batch_norm_backend': True}, 'center'),
    (layers.WeightedSumLayer, {'num_sources': 4, 'minimal_prob': 0.25}, 'minimal_prob'),
    (layers.ConvSetLayer, {'filter_shapes': [(1, 1, 2, 2), (1, 1, 2, 3)]}, 'filter_shapes'),
  ],
)
def test_a_mistake_names_its_field(cls, fields, field):
  with pytest.raises(errors.UserError, match=rf'layer\.{field}'):
    New(cls, **fields)


def test_a_mark_needs_a_name_that_is_tracked_once():
  layer = New(layers.FCLayer, **_FC)
  for call, message in [
    (lambda: layer.QAct('activations', 1), "must first be tracked.*Did you mean 'activation'"),
    (lambda: layer.TrackQActs('w'), 'already tracked'),
    (lambda: layer.fns.qadd(1, 2), 'requires qout_name'),
  ]:
    with pytest.raises(ValueError, match=message):
      call()


def test_sampling_is_not_passed_over_by_a_task_that_scores_logits():
  layer = New(layers.SimpleFullSoftmax, **_SAMPLED)
  with pytest.raises(errors.UserError, match='has to call its FProp'):
    layer.XentLossFromLogits(layer.theta, tf.zeros([1, 400]), [1.0], [0])
