"""Low-rank adapters on any model."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.layers import adapters
from ciklo.core.nested_map import NestedMap
from ciklo.core.state import variables
from ciklo.executors import driver
from tests.support import chats
from tests.support import llamas
from tests.support import runs

CONV = 'task.encoder.channels : [4, 8]; task.encoder.hidden_dim : 16; train.lora.rank : 2'


def Names(task):
  return [variables.SpecOf(one.weight).name for one in adapters.Of(task)]


@pytest.mark.parametrize('stacked', [False, True])
def test_adapters_give_what_the_weights_with_their_products_added_give(tmp_path, stacked):
  own = f"task.body.stacked : {stacked}; train.lora.alpha : 6; train.lora.pattern : '.'"
  batch = NestedMap(ids=np.int32(llamas.PROMPTS[:1]), starts=tf.zeros([1, 9]))
  with cluster_factory.SetEval(True):
    task = llamas.Loaded(llamas.Experiment('ChatLora', tmp_path, own, 'biased'))
    rng = np.random.RandomState(0)

    def Logits(theta):
      return task.ComputePredictions(theta, batch).logits.numpy()

    before = Logits(task.theta)
    np.testing.assert_allclose(before[0, :, :6], llamas.CASES['biased']['logits'], atol=1e-4)
    for one in adapters.Of(task):
      one.b.assign(0.1 * rng.randn(*one.b.shape))
    adapted = Logits(task.theta)
    np.testing.assert_array_equal(Logits(task.ThetaWithoutAdapters()), before)
    for one in adapters.Of(task):
      assert one.scale == 6 / 16
      one.weight.assign_add(one.Delta(one.a, one.b))
    np.testing.assert_allclose(Logits(task.ThetaWithoutAdapters()), adapted, atol=1e-4)
  assert np.abs(adapted - before).max() > 0.1
  assert len(Names(task)) == 1 + 7 * (1 if stacked else 2)  # The table, and no bias.


def test_only_adapters_and_what_is_named_train_and_have_slots():
  own = f"{CONV}; train.lora.pattern : 'conv'; train.lora.also_train : 'softmax'"
  with driver.Driver(model_registry.GetExperiment('image.digits.ConvNet', own)) as running:
    before, _, after = running.Values(), running.Train(3), running.Values()
  weights = [
    x for x in before if x.endswith('/var') and x.startswith('digits') and 'moving_' not in x
  ]
  moved = {x for x in weights if (before[x] != after[x]).any()}
  assert moved == {x for x in weights if '_lora/' in x or 'softmax' in x} != set(weights)
  assert moved == {x.removesuffix('/Adam') for x in before if x.endswith('/Adam')}
  assert any('conv' in x for x in moved)


@pytest.mark.parametrize(
  ('overrides', 'message'),
  [
    ("train.lora.pattern : 'nothing'", 'pattern.*matches a weight, such as'),
    ("train.lora.pattern : '('", 'pattern.*regular expression'),
    ("train.lora.also_train : 'nothing'", 'also_train'),
    ("train.lora.pattern : 'conv'; train.lora.dropout_prob : 0.1", 'never sees an input'),
    ('train.lora.rank : 0; train.lora.alpha : 8', 'rank.*above 0'),
    ('train.lora.rank : -1', 'rank'),
  ],
)
def test_settings_that_would_have_no_effect_are_refused(overrides, message):
  experiment = model_registry.GetExperiment('image.digits.ConvNet', CONV).Override(overrides)
  with pytest.raises(errors.UserError, match=message):
    experiment.Task('Test').Instantiate()


@pytest.mark.parametrize(
  ('name', 'overrides', 'options'),
  runs.Slow(
    [
      ('ChatLora', 'task.body.stacked : False', ()),
      ('ChatLora', 'input.batch_size : 2', (('mesh', 'fsdp=2,model=2'),)),
      ('Chat', 'input.batch_size : 2', (('mesh', 'data=2,model=2'),)),
      ('Dpo', 'input.batch_size : 2', (('mesh', 'fsdp=2,model=2'),)),
    ],
    but=[('ChatLora', 'task.body.stacked : False', ())],
  ),
)
def test_stacks_and_meshes_train_alike(tmp_path, name, overrides, options):
  chats.WriteSplits(tmp_path, chats.Preferences if name == 'Dpo' else chats.Chats)
  own = 'train.lr_schedule.warmup_steps : 1; train.learning_rate : 0.003; input.batch_size : 4'
  found = []
  for more, settings in (('', ()), (overrides, options)):
    experiment = llamas.Experiment(name, tmp_path, own, 'mistral').Override(more)
    with driver.Driver(experiment, **dict(settings)) as running:
      losses, records = [running.Train(1)['loss'] for _ in range(4)], []
      if options:
        losses.append(running.Evaluate('Dev')['loss'])
        running.Decode('Dev', records.append)
      found.append((losses, [x['text'] for x in records]))
  assert found[0][0] == pytest.approx(found[1][0], abs=1e-4) and found[0][1] == found[1][1]
