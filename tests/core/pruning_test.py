"""Gradual magnitude pruning, alone and together with quantisation."""

import logging

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import base_layer
from ciklo.core import builder_layers
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core import pruning_utils
from ciklo.core import py_utils
from ciklo.core.training import pruning
from ciklo.executors import driver
from tests.support import runs
from tests.support import steps

DENSE = layers.FCLayer.Params().Set(input_dim=3, output_dim=20, activation='TANH', random_seed=1)
RAMP = {
  'target_sparsity': 0.8,
  'pruning_frequency': 2,
  'begin_pruning_step': 1,
  'end_pruning_step': 7,
  'sparsity_function_begin_step': 1,
  'sparsity_function_end_step': 7,
}
BOTH = (
  f"train.pruning_hparams_dict : {RAMP}; train.pruned_weights : '.'; train.quantize.bits : 8; "
  'train.ema_decay : 0.5; train.ema_decay_moving_vars : True; task.hidden_dim : 10'
)


def _Loss(task, theta, batch):
  """Is NaN in step 4."""
  loss = tf.reduce_mean(tf.square(task.layer.FProp(theta.layer, batch.x) - 0.5))
  return loss * tf.where(tf.equal(py_utils.GetGlobalStep(), 4), np.nan, 1.0)


def test_masks_follow_the_cubic_and_a_rejected_step_puts_its_update_off():
  train = {'optimizer': optimizer.AdamW.Params().Set(weight_decay=0.1), 'ema_decay': 0.5}
  children = {'layer': DENSE.Copy().Set(apply_pruning=True)}
  with steps.Driver(_Loss, children, pruning_hparams_dict=RAMP, learning_rate=1e-4, **train) as own:
    first, last_update = np.abs(own.Values()['task/layer/w/var']), None
    for step in range(10):
      curve, values = own.Train(1), own.Values()
      last_update = step if step in (2, 5, 7) else last_update
      sparsity = 0.8 * (1 - (1 - (last_update - 1) / 6) ** 3) if last_update else 0
      kept = first >= np.sort(first, None)[-round(60 * (1 - sparsity))]
      np.testing.assert_array_equal(values['task/layer/mask/var'], kept)
      for name in ('w/var', 'w/var/ExponentialMovingAverage'):
        np.testing.assert_array_equal(values[f'task/layer/{name}'] != 0, kept)
      if step != 4:
        assert curve['sparsity/all'] == pytest.approx(1 - kept.mean(), abs=1e-6)
  assert kept.sum() == 12
  assert values['task/layer/threshold/var'] == pytest.approx(first[kept].min(), abs=2e-3)


def test_ties_do_not_change_the_count():
  kept, _ = pruning.NewMask(tf.ones([2, 2, 5]), tf.constant(0.7), (1, 1), 'AVG')
  np.testing.assert_array_equal(np.reshape(kept, [2, 10]), [np.arange(10) < 3] * 2)


@pytest.mark.parametrize('pooling, pool', [('AVG', np.mean), ('MAX', np.max)])
@pytest.mark.parametrize('block', [(2, 3), (-1, 1)])
def test_blocks_go_whole_and_one_at_an_edge_counts_by_what_it_has(pooling, pool, block):
  w = np.float32(np.random.RandomState(0).randn(5, 8))
  height, width = block[0] % 6, block[1]
  places = [
    np.s_[i : i + height, j : j + width] for i in range(0, 5, height) for j in range(0, 8, width)
  ]
  wanted = np.zeros(w.shape, bool)
  for place in sorted(places, key=lambda x: -pool(np.abs(w[x])))[: round(0.4 * len(places))]:
    wanted[place] = True
  kept, _ = pruning.NewMask(tf.constant(w[None]), tf.constant(0.6), block, pooling)
  np.testing.assert_array_equal(kept[0], wanted)


class Own(base_layer.BaseLayer):
  """Prunes as a layer written for Lingvo does."""

  def _CreateLayerVariables(self):
    ones = py_utils.WeightInit.Constant(1.0)
    self.CreateVariable('k', py_utils.WeightParams([3, 4], self.params.params_init))
    self.CreateVariable('mask', py_utils.WeightParams([3, 4], ones), trainable=False)
    self.CreateVariable('threshold', py_utils.WeightParams([], ones), trainable=False)
    pruning_utils.AddToPruningCollections(self.vars.k, self.vars.mask, self.vars.threshold)

  def FProp(self, theta, x):
    return x @ (theta.k * theta.mask)


def test_each_weight_and_each_stacked_layer_has_its_own_share_and_blocks():
  def Loss(task, theta, batch):
    x = task.own.FProp(theta.own, batch.x)
    image = task.conv.FProp(theta.conv, task.stack.FProp(theta.stack, x)[:, None, None])[0]
    return tf.reduce_mean(image)

  body = DENSE.Copy().Set(input_dim=4, output_dim=4)
  children = {
    'own': Own.Params(),
    'stack': builder_layers.RepeatLayer.Params().Set(body=body, repeat=2),
    'conv': layers.Conv2DLayer.Params().Set(filter_shape=(2, 2, 4, 4), filter_stride=(1, 1)),
  }
  given = {'pruning_frequency': 1, 'sparsity_function_end_step': 1}
  given |= {'weight_sparsity_map': ['conv:0.75'], 'block_dims_map': ['conv:1x-1']}
  with steps.Driver(Loss, children, pruning_hparams_dict=given, pruned_weights='.') as own:
    own.Train(3)
    values = own.Values()
  assert np.count_nonzero(values['task/own/k/var']) == 6
  assert list(np.count_nonzero(values['task/stack/body/w/var'], (1, 2))) == [8, 8]
  rows = np.count_nonzero(values['task/conv/w/var'], -1).ravel()
  assert sorted(rows) == [0] * 12 + [4] * 4


@pytest.mark.parametrize(
  'given, message',
  [
    ('target_sparsity=0.5', 'has to be a dict'),
    ({'target_sparcity': 0.5}, "Did you mean 'target_sparsity'"),
    ({'target_sparsity': 1}, 'target_sparsity is 1'),
    ({'prune_option': 'compression'}, 'prune_option is'),
    ({'threshold_decay': 0.9}, 'threshold_decay is'),
    ({'begin_pruning_step': 5, 'end_pruning_step': 5}, 'end_pruning_step is'),
    ({'block_width': 0}, 'block_width is'),
    ({'weight_sparsity_map': ['layer:1']}, 'weight_sparsity_map is'),
    ({'weight_sparsity_map': ['other:0.1']}, 'matches a weight'),
    ({'block_dims_map': ['layer:1x2', 'w:2x2']}, 'only once'),
  ],
)
def test_a_mistake_names_its_key(given, message):
  train = {'pruning_hparams_dict': given, 'pruned_weights': '.'}
  with pytest.raises(errors.UserError, match=message):
    with steps.Driver(_Loss, {'layer': DENSE}, **train) as own:
      own.Values()


def test_a_schedule_that_would_fall_short_is_not_passed_over(caplog):
  with pytest.raises(errors.UserError, match=r'no weight .* has a mask'):
    with steps.Driver(_Loss, {'layer': DENSE}, pruning_hparams_dict=RAMP) as own:
      own.Values()
  short = f'{BOTH}; train.max_steps : 6'
  task = model_registry.GetExperiment('image.digits.Mlp', short).Task('Train').Instantiate()
  with caplog.at_level(logging.WARNING, 'ciklo'):
    pruning.Pruner(task)
  assert 'at step 7 or later, and the last is at step 4' in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize('engine', ['session', 'pjrt'])
def test_two_replicas_equal_one_and_resume_bit_for_bit(engine, tmp_path):
  def Driver(replicas):
    overrides = f'{BOTH}; input.batch_size : {16 // replicas}; train.quantize.bits : 16'
    experiment = model_registry.GetExperiment('image.digits.Mlp', overrides)
    return driver.Driver(experiment, engine=engine, num_replicas=replicas)

  with Driver(2) as own:
    own.Train(3)
    own.Save(str(tmp_path))
    own.Train(6)
    whole = own.Values()
  with Driver(2) as own:
    own.Restore(str(tmp_path))
    own.Train(6)
    runs.AssertIdentical(own.Values(), whole)
  with Driver(1) as own:
    own.Train(9)
    runs.AssertClose(own.Values(), whole, 1e-3)
  assert set(np.unique(whole['mlp/hidden/mask/var'])) == {0, 1}


@pytest.mark.slow
def test_a_float_run_goes_on_smaller_and_its_export_has_the_zeros_and_the_grid(cli):
  def Train(name, overrides):
    flags = f'--logdir={name}', f'--model_params_override={overrides}'
    cli.Launch('ciklo.trainer', '--model=image.digits.Mlp', *flags).Wait()
    return cli.folder / name

  plain = Train('float', 'task.hidden_dim : 10; train.max_steps : 1000')
  start = "train.init_from_checkpoint_override : 'float'; train.max_steps : 9"
  small = Train('small', f'{BOTH}; {start}')
  before, after = (runs.Checkpoint(x)['mlp/hidden/w/var'] for x in (plain, small))
  assert np.mean(after == 0) > 0.79
  np.testing.assert_allclose(after[after != 0], before[after != 0], atol=0.1)
  assert 'sparsity/all' in runs.Events(small / 'train').Tags()['scalars']

  fixed = "train.pruning_hparams_dict : {}; train.init_from_checkpoint_override : 'small'"
  later = runs.Checkpoint(Train('later', f'{BOTH}; {start}; {fixed}'))['mlp/hidden/w/var']
  np.testing.assert_array_equal(later == 0, after == 0)

  cli.Launch('ciklo.tools.cli', 'export', '--logdir=small', '--out=export').Wait()
  stored = tf.train.load_checkpoint(f'{cli.folder}/export/variables/variables')
  np.testing.assert_array_equal(stored.get_tensor('mlp/hidden/w/var') == 0, after == 0)
  assert not any('mask' in name for name in stored.get_variable_to_shape_map())
  assert b'FakeQuantWithMinMaxVarsPerChannel' in (cli.folder / 'export/saved_model.pb').read_bytes()
  served, test = predictor.Predictor(f'{cli.folder}/export'), _TestImages()
  records = runs.Records(small / 'decoder_test', 9)
  guesses = served.Run(['guess'], image=test.image)[0]
  assert list(guesses) == [x['guess'] for x in records]


def _TestImages():
  return model_registry.GetExperiment('image.digits.Mlp').Input('Test').Instantiate().LoadArrays()
