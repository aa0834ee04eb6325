"""Any mesh gives one device's results, and its program holds and exchanges only what it has to."""

import functools
import itertools
import logging
import math
import re

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core import gshard_utils
from ciklo.core import py_utils
from ciklo.executors import driver
from ciklo.executors.programs import occupancy
from tests.support import meshes
from tests.support import runs
from tests.support import toys

MESHES = 'data=8', 'fsdp=8', 'fsdp=4,model=2', 'data=2,fsdp=2,model=2'
STACKED = 'task.body.stacked : True'


@pytest.fixture(scope='module')
def outcome(tmp_path_factory):
  def Look(running):
    compiled, arrays = meshes.Compiled(running), running.engine.machine.shards.arrays
    shards = {name: x.addressable_shards[-1].data.shape for name, x in arrays.items()}
    return compiled.as_text(), compiled.memory_analysis(), shards

  @functools.cache
  def Run(model, mesh=None, overrides='', rule='adam'):
    folder = tmp_path_factory.mktemp(model)
    experiment = meshes.Experiment(folder, model, mesh, overrides, rule)
    return meshes.Outcome(experiment, Look if mesh else None)

  return Run


def Alike(outcome, model, mesh, overrides='', rule='adam'):
  meshes.AssertAlike(outcome(model, mesh, overrides, rule), outcome(model, None, '', rule))


def Program(outcome, model, mesh, overrides=''):
  return outcome(model, mesh, overrides, 'adam')['looked']


@pytest.mark.parametrize(
  'model, mesh, rule',
  runs.Slow(
    [
      *itertools.product(['lm', 'mt', 'conv'], MESHES, ['adam', 'adafactor']),
      ('lm', MESHES[3], 'muon'),
    ],
    [('lm', MESHES[1], 'adam'), ('lm', MESHES[2], 'adam'), ('conv', MESHES[3], 'adafactor')],
  ),
)
def test_a_mesh_trains_scores_and_decodes_as_one_device_does(outcome, model, mesh, rule):
  Alike(outcome, model, mesh, rule=rule)


def test_under_fsdp_a_device_holds_an_eighth_and_slots_follow_their_weights(outcome):
  _, memory, shards = Program(outcome, 'lm', 'fsdp=8')
  values = outcome('lm', None, '', 'adam')['last']
  whole = sum(x.nbytes for x in values.values())
  assert whole / 8 < memory.alias_size_in_bytes < whole / 6
  for name in (x for x in values if x.endswith('/w/var')):
    assert math.prod(shards[name]) * 8 == values[name].size
    assert shards[name] == shards[f'{name}/Adam'] == shards[f'{name}/Adam_1']


def test_under_model_no_matrix_is_gathered_whole(outcome):
  def Whole(mesh):
    gathered = meshes.Exchanged(Program(outcome, 'lm', mesh)[0], 'all-gather')
    return {math.prod(x) for x in gathered} & {32 * 96, 32 * 32, 24 * 32}

  assert len(Whole('fsdp=8')) == 3 and not Whole('fsdp=4,model=2')


@pytest.mark.parametrize('mesh', MESHES[1:3])
def test_no_device_draws_a_whole_mask(outcome, mesh):
  text, largest_mask = Program(outcome, 'lm', mesh)[0], meshes.BATCH * 8 * 96
  words = [math.prod(map(int, x.split(','))) for x in re.findall(r'u32\[([\d,]+)\]', text)]
  assert max(words) == largest_mask // 8 and 'rng' not in text


@pytest.mark.parametrize('mesh', runs.Slow(MESHES, [MESHES[3]]))
def test_no_device_gathers_the_batch_of_a_convolution(outcome, mesh):
  text = outcome('conv', mesh, '', 'adafactor')['looked'][0]
  assert not [x for x in meshes.Exchanged(text, 'all-gather') if x[:3] == (meshes.BATCH, 8, 8)]


@pytest.mark.parametrize('mesh', runs.Slow(['expert=8', 'fsdp=2,expert=2,model=2'], ['expert=8']))
def test_experts_stay_where_they_are_and_tokens_travel(outcome, mesh):
  Alike(outcome, 'moe', mesh)
  text, _, shards = Program(outcome, 'moe', mesh)
  own = shards['lm/body/stack/layer_0/tr_fflayer/fflayer/wi/var']
  assert math.prod(own) == 32 * 96 and meshes.Exchanged(text, 'all-to-all')
  for kind in ('all-gather', 'all-reduce'):
    assert max(map(math.prod, meshes.Exchanged(text, kind))) < 8 * 32 * 96 // 2


_PIPELINES = [
  ('lm', 'fsdp=2,stage=2,model=2', f"{STACKED}; task.body.remat : 'blocks'"),
  ('lm', 'stage=2', f'{STACKED}; task.body.micro_batches : 1'),
  ('lm', 'fsdp=4,model=2', f"{STACKED}; task.body.remat : 'keep_products'"),
  ('lm', 'fsdp=4,model=2', "train.mesh_rules : {'length': 'model', 'vocab': None}"),
  ('moe', 'fsdp=2,stage=2,expert=2', STACKED),
  ('mt', 'data=2,stage=2', 'task.model.stacked : True'),
]


@pytest.mark.parametrize('model, mesh, overrides', runs.Slow(_PIPELINES, _PIPELINES[:1]))
def test_stacks_pipelines_and_other_rules_give_the_plain_result(outcome, model, mesh, overrides):
  Alike(outcome, model, mesh, overrides)


@pytest.mark.slow
@pytest.mark.parametrize('rule', ['adafactor', 'muon'])
def test_a_rule_takes_the_norms_of_a_pipelines_layers_one_by_one(outcome, rule):
  Alike(outcome, 'lm', 'fsdp=4,stage=2', STACKED, rule)


def test_a_stage_keeps_its_layers_and_sends_activations_on(outcome):
  text, _, shards = Program(outcome, *_PIPELINES[0])
  assert shards['lm/body/stack/layer/tr_fflayer/fflayer/fflayer_0/w/var'] == (1, 16, 48)
  assert (1, 1, 8, 32) in meshes.Exchanged(text, 'collective-permute')
  assert all(x[0] == 1 for x in meshes.Exchanged(text, 'all-gather') if len(x) > 2)


@pytest.mark.parametrize(
  'mesh, overrides, parts',
  [
    ('fsdp=3', '', ['/w/var is [32, ', "fsdp=3 cannot cut its axis 'embed'", 'data=3 would']),
    ('model=8', '', ['/w/var is [32, 4, 8]', "'heads' of 4", 'fsdp=2,model=4 would']),
    ('stage=4', STACKED, ["'layers' of 2", 'fsdp=2,stage=2 would']),
    ('stage=2', '', ['task.body.stacked : True', 'fsdp=2 would']),
    ('stage=2', f'{STACKED}; task.body.micro_batches : 3', ['a divisor of the batch size, 16']),
    ('fsdp=2', "train.mesh_rules : {'head': 'model'}", ["Did you mean 'heads'"]),
    ('fsdp=2', "train.mesh_rules : {'heads': 'tensor'}", ["maps 'heads' to 'tensor'"]),
    ('fsdp=2', 'task.device_mesh : [0, 1, 2, 3]', ['device_mesh of shape [4]']),
    (None, 'task.device_mesh : [0, 2]', ['each number']),
    (
      None,
      'task.device_mesh : [0, 1]; task.softmax.weight_split_dims_mapping : [0, 0]',
      ['weight_0/var is [24, 32]', 'split_dims_mapping'],
    ),
  ],
)
def test_a_mesh_that_does_not_fit_is_refused(tmp_path, mesh, overrides, parts):
  with pytest.raises(errors.UserError) as caught:
    with driver.Driver(meshes.Experiment(tmp_path, 'lm', mesh, overrides)) as running:
      running.Values()
  assert all(part in str(caught.value) for part in parts), caught.value


@pytest.mark.parametrize(
  'options, message',
  [
    ({'num_replicas': 4, 'mesh': 'fsdp=2,model=4'}, 'needs 8 devices.* The mesh model=4 has'),
    ({'engine': 'session', 'mesh': 'fsdp=2'}, 'clashes with --engine=session'),
  ],
)
def test_a_mesh_is_refused_on_other_devices(options, message):
  with pytest.raises(errors.UserError, match=message):
    driver.Driver(toys.Experiment(), **options)


def test_a_task_that_names_no_axis_gets_fsdp_as_it_stands():
  with toys.Driver('input.batch_size : 16', 'Everything') as running:
    wanted = running.Train(10), running.Values()
  experiment = toys.Experiment('input.batch_size : 4', 'Everything')
  with driver.Driver(experiment, mesh='data=2,fsdp=2') as running:
    found = running.Train(10), running.Values()
    arrays = running.engine.machine.shards.arrays
    for end in ('', '/Adagrad', '/ExponentialMovingAverage'):
      assert arrays[f'toy/table/var{end}'].addressable_shards[0].data.shape == (250, 8)
  for ours, theirs in zip(found, wanted, strict=True):
    runs.AssertClose(*({k: np.float64(x) for k, x in y.items()} for y in (theirs, ours)), 1e-5)


def test_the_log_gives_a_devices_bytes_and_names_what_is_left_whole(caplog):
  experiment = toys.Experiment('task.embed : True; task.width : 2101')
  with driver.Driver(experiment, mesh='expert=3,model=2') as running:
    with caplog.at_level(logging.INFO, 'ciklo'):
      occupancy.Report(running.engine, running.trainer)
    running.engine.Initialize()
    arrays = running.engine.machine.shards.arrays.values()
    held = sum(x.addressable_shards[0].data.nbytes for x in arrays)
  assert f'each device holds {held:,} bytes' in caplog.text
  assert 'toy/table/var, [500, 2101], is left whole' in caplog.text
  assert 'expert=3 does not divide the batch size, 8' in caplog.text
  assert 'model=2 cuts no weight' in caplog.text


@pytest.mark.parametrize('whole', [False, True])
def test_a_large_draw_that_each_device_makes_whole_is_named(monkeypatch, caplog, whole):
  def FProp(self, theta, x):
    draw = tf.random.stateless_uniform if whole else py_utils.StatelessUniform
    return x * tf.reduce_mean(draw([x.shape[0], 1 << 16], self.NextSeed()), 1)[:, None, None]

  monkeypatch.setattr(toys.layers.DropoutLayer, 'FProp', FProp)
  with driver.Driver(toys.Experiment(), mesh='fsdp=2') as running:
    running.Train(1)
  assert ('each device draws all 1,048,576 values' in caplog.text) == whole


def test_lingvos_mappings_put_each_tile_on_the_device_that_they_name(tmp_path, outcome):
  grid, experiment = np.array([[1, 0], [3, 2], [5, 4], [7, 6]]), meshes.Experiment(tmp_path, 'lm')
  task, layer = experiment.task, experiment.task.body.layer_tpl
  task.device_mesh, task.softmax.weight_split_dims_mapping = grid, [0, 1]
  attention = layer.tr_atten_tpl.atten_tpl.Set(weight_split_dims_mapping=[0, 1, -1])
  attention.activation_split_dims_mapping.Set(blnh=[0, -1, 1, -1], bld=[0, -1, -1])
  layer.tr_fflayer_tpl.fflayer_tpl.Set(
    weight_split_dims_mapping_list=[[0, 1], [1, 0]],
    activation_split_dims_mapping_list=[[0, -1, 1], [0, -1, -1]],
  )

  def Look(running):
    arrays, dense = running.engine.machine.shards.arrays, 'lm/body/stack/layer_0/tr_fflayer/fflayer'
    assert arrays['lm/body/position/wm/var'].is_fully_replicated
    assert '[4,8,48]' in meshes.Compiled(running).as_text()  # A device's hidden activations.
    for name, tile in {
      f'{dense}/fflayer_0/w/var': lambda i, j: (8 * i, 48 * j),
      f'{dense}/fflayer_1/w/var/Adam': lambda i, j: (48 * j, 8 * i),
      f'{dense}/fflayer_0/b/var': lambda i, j: (48 * j,),
      'lm/softmax/weight_0/var': lambda i, j: (12 * j, 8 * i),
    }.items():
      starts = {
        x.device.id: tuple(y.start for y in x.index) for x in arrays[name].addressable_shards
      }
      assert starts == {grid[at]: tile(*at) for at in np.ndindex(grid.shape)}

  meshes.AssertAlike(meshes.Outcome(experiment, Look), outcome('lm', None, '', 'adam'))


def test_outside_a_mesh_a_split_adds_no_op():
  x = tf.zeros([4, 2])
  assert gshard_utils.MeshSplit(x, np.arange(2), [0, -1]) is py_utils.Shard(x, ['batch', ...]) is x
