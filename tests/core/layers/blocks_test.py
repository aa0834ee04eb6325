"""Attention in blocks against the layer's plain form."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import target
from ciklo.core.layers.attention import blocks
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import multi_headed
from ciklo.core.layers.attention import rotary
from ciklo.core.state import step_context
from ciklo.core.tensors import islands
from ciklo.executors import driver
from ciklo.executors.base import graph_ops
from ciklo.executors.engine import options
from ciklo.executors.tracing import flops
from tests.support import runs
from tests.support import small

# The layer's fields, the masks that it gets, and the numbers of queries and keys.
CASES = {
  'causal': ({'enable_per_dim_scale': False}, 'causal', 12, 12),
  'window': ({'sliding_window': 6, 'num_kv_heads': 2}, 'causal', 15, 15),
  'two-sided window': ({'sliding_window': 5}, '', 13, 13),
  'left context': ({'left_context': 5, 'right_context': 0}, '', 16, 16),
  'both sides': ({'left_context': 3, 'right_context': 5}, 'paddings', 14, 14),
  'documents': ({'rope_tpl': rotary.RotaryPositionalEmbeddingLayer.Params()}, 'causal ids', 11, 11),
  'two sequences': ({'num_kv_heads': 2, 'use_mqa': True}, 'paddings', 5, 9),
  'more queries': ({'left_context': 2, 'right_context': 1}, '', 14, 5),
  'memory': ({'sliding_window': 7}, 'causal paddings', 6, 17),
  'by head': ({'num_kv_heads': 2}, 'heads', 9, 10),
}


@pytest.fixture(autouse=True)
def short(monkeypatch):
  monkeypatch.setattr(blocks, 'SIZE', 4)
  monkeypatch.setattr(blocks, 'FROM_LENGTH', 2)
  monkeypatch.setattr(islands, '_LARGE', 1)


def Traced(
  kind, fields, wanted, queries, keys, cls=multi_headed.MultiHeadedAttention, jit=False, free=False
):
  """Returns a function to the output and its inputs' gradients. Only a 'CPU' takes blocks."""
  sizes = {'input_dim': 16, 'hidden_dim': 32, 'num_heads': 4, 'random_seed': 1}
  layer = cls.Params().Set(name='atten', **sizes | fields).Instantiate()
  theta, rng = (
    layer.theta.Transform(lambda w: tf.convert_to_tensor(w).numpy()),
    np.random.default_rng(0),
  )
  paddings = np.float32(np.arange(keys) >= np.array([[keys], [keys // 2], [0]]))
  ids = np.arange(keys) * np.array([[0], [2], [3]]) // keys
  by_head = -np.float32(rng.random([3, 4, queries, keys]) < 0.5)
  arrays = [rng.normal(size=[3, n, 16]).astype('f') for n in (queries, keys, keys, queries)]

  def Function():
    *given, incoming = map(tf.constant, arrays)
    apart = masks.SegmentMask(tf.constant(ids), tf.constant(ids)) if 'ids' in wanted else None
    with target.Target(kind, free).Scope(), step_context.StepContext({}).Scope():
      out, probs = layer.FProp(
        theta.Transform(tf.constant),
        *given,
        tf.constant(paddings) if 'paddings' in wanted else None,
        tf.constant(by_head) if 'heads' in wanted else apart,
        masks.Causal(queries, keys) if 'causal' in wanted else None,
      )
    # A query that sees no key weighs all alike. The plain form's gradient does not know that.
    blind = tf.reduce_any(tf.math.reduce_std(probs, -1) < 1e-7, 1)[..., None]
    return [out, *tf.gradients(out, given, tf.where(blind, 0.0, incoming))]

  return tf.function(Function, jit_compile=jit, autograph=False).get_concrete_function()


def HasLoop(function):
  return bool(graph_ops.OpTypes(function) & {'While', 'StatelessWhile'})


@pytest.mark.parametrize('name, jit', [*((x, False) for x in CASES), ('window', True)])
def test_blocks_give_the_plain_output_and_gradients(name, jit):
  found, plain = Traced('CPU', *CASES[name], jit=jit), Traced('', *CASES[name])
  assert HasLoop(found) and not HasLoop(plain)
  for ours, theirs in zip(found(), plain(), strict=True):
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


def test_in_a_step_that_may_stay_uncompiled_the_loops_are_compiled_apart():
  found, plain = Traced('CPU', *CASES['documents'], free=True), Traced('', *CASES['documents'])
  assert HasLoop(found) and not any('While' in op.type for op in graph_ops.LiveOps(found))
  calls = [op for op in graph_ops.LiveOps(found) if 'PartitionedCall' in op.type]
  assert [op.get_attr('_XlaMustCompile') for op in calls] == [True, True]
  for ours, theirs in zip(found(), plain(), strict=True):
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize(
  'do_eval, replicas, free, least',
  [(False, 1, True, 2), (True, 1, False, 2), (True, 1, True, 8), (False, 2, True, 8)],
)
def test_a_step_that_is_sure_to_stay_uncompiled_takes_blocks_later(do_eval, replicas, free, least):
  xs = [tf.zeros([1, n, 1]) for n in (least - 1, least)]
  cluster = cluster_factory.Cluster(do_eval, replicas, 'CPU', uncompiled_eval=free)
  with cluster, step_context.StepContext({}).Scope():
    assert [blocks.Repays(x, x) for x in xs] == [False, True]


@pytest.mark.parametrize(
  'fields', [{'atten_dropout_prob': 0.5}, {'atten_logit_cap': 1.0}, {'atten_extra_logit': 0.0}]
)
def test_what_blocks_lack_takes_the_plain_form(fields, monkeypatch):
  monkeypatch.setattr(step_context, 'GetGlobalStep', lambda: 0)
  assert not HasLoop(Traced('CPU', fields, 'causal', 8, 8))


def test_a_subclass_with_logits_of_its_own_takes_the_plain_form():
  cls = multi_headed.MultiHeadedAttentionXL
  assert not HasLoop(Traced('CPU', {'rel_pos_emb_dim': 4}, '', 8, 8, cls))


@pytest.mark.parametrize('before, after, pairs', [(None, None, 64), (None, 0, 36), (4, 0, 15)])
def test_blocks_out_of_reach_are_skipped(before, after, pairs):
  def Function(x):
    return blocks.Attend(x, x, x, blocks.Sight(before, after))

  function = tf.function(Function).get_concrete_function(tf.TensorSpec([2, 3, 32, 5]))
  assert flops.Count(function) == pairs * 2 * 2 * (2 * 3 * 4 * 4 * 5)


@pytest.mark.slow
@pytest.mark.parametrize(
  'engine, form, overrides',
  [
    ('session', None, ''),
    ('session', None, "task.body.stacked : True; task.body.remat : 'blocks'"),
    ('session', options.LoopForm.GRAPH, "task.body.stacked : True; task.body.remat : 'blocks'"),
    ('pjrt', None, "task.body.remat : 'blocks'"),
  ],
)
def test_a_model_trains_and_decodes_as_in_the_plain_form(
  tmp_path, monkeypatch, engine, form, overrides
):
  make, found = small.Maker('lm.llama.SmolLm2', tmp_path), []
  for length in (2, 1000):
    monkeypatch.setattr(blocks, 'FROM_LENGTH', length)
    own = f'{overrides}; train.optimizer.epsilon : 1e-3'.lstrip(';')
    with driver.Driver(make(own), engine=engine, options=options.Options(form)) as running:
      running.Train(3)
      running.Decode('Dev', (records := []).append)
      found.append((running.Values(), running.Evaluate('Dev'), records))
  runs.AssertClose(found[0][0], found[1][0], 1e-4)
  assert any((x != found[1][0][name]).any() for name, x in found[0][0].items())
  assert found[0][1] == pytest.approx(found[1][1], 1e-4)
  assert [x['text'] for x in found[0][2]] == [x['text'] for x in found[1][2]]
