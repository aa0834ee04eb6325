"""A stack gives the same in each form, whatever it recomputes, and reads either checkpoint."""

import functools

import pytest
import tensorflow as tf

from ciklo.core import base_layer
from ciklo.core import builder_layers
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core import summary_utils
from ciklo.core.state import passes
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import forms
from ciklo.executors.storage import warm_start
from tests.support import meshes
from tests.support import runs
from tests.support import steps


class Block(base_layer.BaseLayer):
  """It has dropout, an inner loop and every side effect that adds up."""

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild(
      'fc', layers.FCLayer.Params().Set(input_dim=3, output_dim=3, activation='TANH')
    )
    self.CreateChild('drop', layers.DropoutLayer.Params().Set(keep_prob=0.7))

  def FProp(self, theta, x, ids):
    y = self.drop.FProp(theta.drop, self.fc.FProp(theta.fc, x))
    y, _ = py_utils.Scan(
      lambda y, k: (tf.sin(y * k + theta.fc.b), None), y, tf.constant([1.0, 2.0])
    )
    py_utils.AddAuxLoss('size', tf.reduce_mean(y**2))
    summary_utils.scalar('mean', tf.reduce_mean(y))
    summary_utils.StatsCounter('rows').IncBy(x.shape[0])
    return x + y * tf.cast(ids, x.dtype)[:, None], ids


def Loss(task, theta, batch):
  x, _ = task.stack.FProp(theta.stack, task.first.FProp(theta.first, batch.x), batch.ids)
  return tf.reduce_mean(tf.sin(x))


def Children(**fields):
  stack = builder_layers.RepeatLayer.Params().Set(**{'body': Block.Params(), 'repeat': 3, **fields})
  return {'first': layers.FCLayer.Params().Set(input_dim=3, output_dim=3), 'stack': stack}


@functools.cache
def Trained(form='graph', replicas=1, **fields):
  rule = optimizer.Adafactor.Params().Set(min_dim_size_to_factor=2, clipping_threshold=0.5)
  train = {'optimizer': rule, 'learning_rate': 0.1, 'clip_gradient_single_norm_to_value': 0.05}
  with steps.Driver(Loss, Children(**fields), form, replicas, **train) as running:
    return running.Train(3), running.Values()


@pytest.mark.parametrize(
  'fields',
  [
    *({'remat': x.value} for x in passes.Remat),
    {'stacked': False, 'remat': 'blocks'},
    {'stacked': False, 'remat': 'keep_products', 'form': 'xla'},
    {'micro_batches': 4, 'form': 'xla'},
    {'replicas': 2},
  ],
  ids=str,
)
def test_each_form_has_the_gradients_draws_and_side_effects_of_the_plain_one(fields):
  wanted, values = Trained(replicas=fields.get('replicas', 1), stacked=False)
  found, own = Trained(**fields)
  assert found == pytest.approx(wanted, 1e-4) and values['rows/var'] == 3 * 3 * 8
  runs.AssertClose(checkpoints.Loaded(forms.Converted(own, values)), values, 2e-5)


def test_what_is_kept_is_what_remat_says_and_never_a_weight():
  def Kept(remat):
    def Fn(xs):
      x, w = xs[0], tf.cast(xs[1], tf.float32)
      return [tf.matmul(tf.exp(tf.sin(tf.matmul(x, w))), w, transpose_b=True)]

    with tf.Graph().as_default():
      inputs = [tf.zeros([5, 3]), tf.zeros([3, 7], tf.float16)]
      cut = passes.Passes(
        Fn, list(map(tf.TensorSpec.from_tensor, inputs)), [0], passes.Remat(remat)
      )
      return sorted(x.shape.as_list() for x in cut.Forward(inputs)[1])

  assert Kept('blocks') == [[5, 3]]
  assert Kept('keep_products') == [[5, 3], [5, 7]]
  assert Kept('none') == [[5, 3], [5, 7], [5, 7]]


def test_the_graph_is_as_large_for_96_blocks_as_for_4():
  def Ops(count):
    with steps.Driver(Loss, Children(repeat=count)) as running:
      graph = running.trainer.step.function.graph.as_graph_def()
    return len(graph.node) + sum(len(f.node_def) for f in graph.library.function)

  assert Ops(96) == Ops(4)


@pytest.mark.parametrize('stacked', [False, True])
def test_a_checkpoint_of_one_form_goes_on_in_the_other(tmp_path, stacked):
  def Driver(**fields):
    train = {'optimizer': optimizer.Adam.Params(), 'learning_rate': 0.01, 'ema_decay': 0.5}
    return steps.Driver(Loss, Children(**fields), **train)

  with Driver(stacked=stacked) as running:
    running.Train(2)
    saved, prefix, wanted = running.Values(), running.Save(str(tmp_path)), running.Train(2)
  with Driver(stacked=not stacked) as running:
    running.Restore(prefix)
    runs.AssertIdentical(checkpoints.Loaded(forms.Converted(running.Values(), saved)), saved)
    weights = warm_start.Read({prefix: ([('(.*)', '%s')], [])}, running.engine.store.by_name)
    runs.AssertIdentical(weights, running.engine.Read(list(weights)))
    assert running.Train(2) == pytest.approx(wanted, abs=1e-5)
  for count in (2, 4):
    with Driver(stacked=not stacked, repeat=count) as running:
      with pytest.raises(errors.UserError, match='does not fit the model: task/stack/body'):
        running.Restore(prefix)


@pytest.mark.parametrize(
  'model, owner', runs.Slow([('lm', 'body'), ('mt', 'model')], [('lm', 'body')])
)
def test_a_stacked_model_trains_and_decodes_as_the_plain_one(tmp_path, model, owner):
  wanted = meshes.Outcome(meshes.Experiment(tmp_path, model))
  stacked = meshes.Experiment(tmp_path, model, None, f'task.{owner}.stacked : True')
  meshes.AssertAlike(meshes.Outcome(stacked), wanted)


def test_an_assertion_within_a_block_is_kept():
  class Asserting(Block):
    def FProp(self, theta, x, ids):
      tf.debugging.assert_less(ids, 2, 'an id is too large')
      return super().FProp(theta, x, ids)

  with steps.Driver(Loss, Children(body=Asserting.Params())) as running:
    with pytest.raises((errors.CikloError, tf.errors.OpError), match='an id is too large'):
      running.Train(1)


_NORM = layers.BatchNormLayer.Params().Set(dim=3)
_WIDER = layers.FCLayer.Params().Set(input_dim=3, output_dim=4)


@pytest.mark.parametrize(
  'fields, message',
  [
    ({'body': _NORM}, 'moving_mean/var is state'),
    ({'body': _WIDER}, r'maps the shapes \(8, 3\) to \(8, 4\)'),
    ({'body': builder_layers.RepeatLayer.Params().Set(body=_NORM)}, 'itself stacked'),
    ({'remat': 'all'}, "one of 'none', 'blocks', 'keep_products'"),
    ({'stacked': False, 'micro_batches': 2}, 'micro_batches is 2'),
  ],
)
def test_what_a_loop_cannot_do_is_refused(fields, message):
  def Own(task, theta, batch):
    return tf.reduce_mean(task.stack.FProp(theta.stack, batch.x))

  with (
    pytest.raises(errors.UserError, match=message),
    steps.Driver(Own, Children(**fields)) as running,
  ):
    running.Train(1)
