"""The marks for fused attention against the layer's plain form, and the repeatable scatter.

On a CPU, JAX's plain attention stands in for cuDNN's.
"""

import types

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.accelerator import bundle
from benchmarks.accelerator import lowering
from ciklo import model_registry
from ciklo.core.base import errors
from ciklo.core.base import marks
from ciklo.core.base import target
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import multi_headed
from ciklo.core.layers.attention import rotary
from ciklo.core.state import step_context
from ciklo.executors import driver
from ciklo.executors import engines
from ciklo.executors.pjrt import compiling
from ciklo.executors.pjrt import kernels
from ciklo.executors.tracing import flops
from tests.support import runs
from tests.support import small

FUSED = 'task.body.layer_tpl.tr_atten_tpl.atten_tpl.use_fused_kernel : True'
# The layer's fields, the masks that it gets, and the numbers of queries and keys.
CASES = {
  'causal': ({'enable_per_dim_scale': False}, 'causal', 8, 8),
  'window': ({'sliding_window': 3, 'num_kv_heads': 2}, 'causal', 7, 7),
  'left context': ({'left_context': 4, 'right_context': 0, 'enable_query_scale': False}, '', 8, 8),
  'both sides': ({'left_context': 3, 'right_context': 2}, 'paddings', 8, 8),
  'documents': ({'rope_tpl': rotary.RotaryPositionalEmbeddingLayer.Params()}, 'causal ids', 7, 7),
  'two sequences': ({'num_kv_heads': 2, 'use_mqa': True}, 'paddings', 4, 9),
  'no mask': ({}, '', 3, 5),
  'memory': ({}, 'causal paddings', 3, 8),
}


@pytest.fixture(autouse=True)
def divided():
  """JAX divides the CPU at its first use, and later tests need several devices."""
  engines.Local('pjrt')


def Layer(cls=multi_headed.MultiHeadedAttention, **fields):
  sizes = {'input_dim': 16, 'hidden_dim': 64, 'num_heads': 4, 'random_seed': 1}
  return cls.Params().Set(name='atten', **sizes | fields).Instantiate()


def Passes(layer, wanted, queries, keys, kind='CPU'):
  """Returns a function to the output and its inputs' gradients, and arguments for it."""
  theta = layer.theta.Transform(lambda w: tf.convert_to_tensor(w).numpy())
  lengths = np.array([[keys], [keys // 2], [0 if 'causal' not in wanted else 1]])
  paddings = np.float32(np.arange(keys) >= lengths)
  ids = np.arange(keys) * np.array([[0], [2], [3]]) // keys

  def Function(query, key, value, incoming):
    given = query, key, value
    with target.Target(kind, takes_marks=True).Scope(), step_context.StepContext({}).Scope():
      out, _ = layer.FProp(
        theta.Transform(tf.constant),
        *given,
        tf.constant(paddings) if 'paddings' in wanted else None,
        masks.SegmentMask(tf.constant(ids), tf.constant(ids)) if 'ids' in wanted else None,
        masks.Causal(queries, keys) if 'causal' in wanted else None,
      )
    out = tf.cast(out, tf.float32)
    return [out, *tf.gradients(out, given, incoming)]

  rng, sizes = np.random.default_rng(0), (queries, keys, keys, queries)
  arguments = [rng.normal(size=[3, n, 16]).astype('f') for n in sizes]
  if 'causal' not in wanted and 'paddings' in wanted:
    # Queries that see no key have no gradient to agree on.
    arguments[3][2] = 0
    arguments[3][1, keys // 2 :] = 0
  return tf.function(Function, jit_compile=True, autograph=False), arguments


def Lowered(function, arguments):
  text = function.experimental_get_compiler_ir(*map(tf.constant, arguments))(stage='stablehlo')
  return bundle.Bundle(compiling.Source(text, ((),) * len(arguments), 0), [], {}, {})


@pytest.mark.parametrize('name', runs.Slow(CASES, ['window', 'two sequences']))
def test_the_kernel_gives_the_plain_output_and_gradients(name):
  fields, *rest = CASES[name]
  plain, arguments = Passes(Layer(**fields), *rest)
  lowered = Lowered(*Passes(Layer(use_fused_kernel=True, **fields), *rest))
  assert marks.ATTENTION_GRADIENT in lowered.source.text
  assert f'x4x{rest[1]}x{rest[2]}xf32' not in lowered.source.text  # No weights are held.
  found = bundle.Call(lowered.Compile(), *bundle.Place(arguments))
  for ours, theirs in zip(found, tf.function(plain.python_function)(*arguments), strict=True):
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize(
  'fields, kind, message',
  [
    (
      {'atten_dropout_prob': 0.1},
      'CPU',
      'atten_dropout_prob is 0.1; it has to be 0 with use_fused',
    ),
    ({'atten_logit_cap': 5.0}, 'CPU', 'atten_logit_cap is 5.0'),
    ({'cls': multi_headed.MultiHeadedAttentionXL}, 'CPU', 'XL has its own _Logits'),
    ({}, 'GPU', 'False in float32. Set task.fprop_dtype'),
    ({'fprop_dtype': tf.bfloat16, 'dim_per_head': 12}, 'GPU', "a head's 12 channels"),
    ({}, 'TPU', 'False on a TPU'),
  ],
)
def test_what_the_kernel_cannot_do_is_refused(fields, kind, message):
  with pytest.raises(errors.UserError, match=message):
    function, arguments = Passes(Layer(use_fused_kernel=True, **fields), '', 2, 2, kind)
    function.get_concrete_function(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
  'form, mesh',
  [('stacked : True', 'data=2,model=2'), ("remat : 'blocks'", 'data=1')],
)
def test_a_model_trains_as_with_plain_attention(tmp_path, form, mesh):
  make = small.Maker('lm.shakespeare.Transformer', tmp_path)
  own = f'{FUSED}; task.body.{form}; task.body.num_heads : 2; input.batch_size : '
  with driver.Driver(make(own + '4')) as plain:
    wanted, work = plain.Train(4)['loss'], flops.Count(plain.trainer.step.function)
  with driver.Driver(make(own + ('4' if mesh == 'data=1' else '2')), mesh=mesh) as fused:
    first = fused.Values()
    assert fused.Train(4)['loss'] == pytest.approx(wanted, rel=1e-5)
    whole = fused.Values()
    fused.Load(first)
    fused.Train(2)
    fused.Load(fused.Values())
    fused.Train(2)
    runs.AssertIdentical(fused.Values(), whole)
    graph = fused.trainer.step.function.graph.as_graph_def().SerializeToString()
    assert marks.ATTENTION_GRADIENT.encode() in graph
    assert flops.Count(fused.trainer.step.function) == pytest.approx(work, rel=0.1)


@pytest.mark.slow
def test_the_forms_for_a_gpu_train_as_those_for_the_cpu(tmp_path):
  gelu = "task.body.layer_tpl.tr_fflayer_tpl.activation : 'GELU_APPROXIMATE'"
  experiment = small.Maker('lm.shakespeare.Transformer', tmp_path)(gelu)
  with driver.Driver(experiment) as plain, lowering.AsIfOnGpu(experiment) as other:
    assert other.Train(4)['loss'] == pytest.approx(plain.Train(4)['loss'], rel=1e-5)
    assert 'XlaOptimizationBarrier' in other.trainer.step.op_types - plain.trainer.step.op_types
    before = other.Values()
    name = next(x for x in before if x.endswith('bias/var'))
    other.Load({name: before[name] * np.nan})
    other.Train(1)  # It is rejected.
    kept = [x for x in before if '/var' in x and x != name]
    runs.AssertIdentical(*({k: x[k] for k in kept} for x in (other.Values(), before)))


def test_without_separate_documents_a_row_is_one_document():
  def Outputs(separate, starts):
    sizes = 'task.body.num_layers : 1; task.body.model_dim : 8; task.body.num_heads : 2'
    p = model_registry.GetExperiment('lm.shakespeare.Transformer', sizes).task.body
    p = p.Copy().Set(name='body', batch_shape=[1, 4], random_seed=1, dropout_prob=0.0)
    x = np.random.default_rng(0).normal(size=[1, 4, 8]).astype('f')
    return p.Set(separate_documents=separate).Instantiate()(tf.constant(x), tf.constant([starts]))

  one, two = [1.0, 0, 0, 0], [1.0, 0, 1, 0]
  np.testing.assert_allclose(Outputs(False, two), Outputs(True, one), atol=1e-6)
  assert not np.allclose(Outputs(True, two), Outputs(True, one), atol=1e-3)


@pytest.mark.parametrize('depth, adds', [(1, True), (2, True), (2, False)])
def test_a_gpus_scatter_equals_a_loop(monkeypatch, depth, adds):
  rng = np.random.default_rng(0)
  table = rng.normal(size=[4, 3, 2]).astype('f')
  indices = rng.integers(-1, 5, [37, depth], np.int32)
  updates = rng.normal(size=[37, *table.shape[depth:]]).astype('f')
  updates[np.argmin(indices[:, 0])] = np.nan  # It lies outside, and reaches no other row.
  wanted, arguments = table.copy(), [table, indices, updates]
  for index, update in zip(map(tuple, indices), updates, strict=True):
    if all(0 <= i < size for i, size in zip(index, table.shape, strict=False)):
      wanted[index] = update + wanted[index] * adds
  op = tf.tensor_scatter_nd_add if adds else tf.tensor_scatter_nd_update
  monkeypatch.setattr(kernels, '_OnGpu', lambda mesh: True)
  compiled = Lowered(tf.function(lambda *xs: op(*xs), jit_compile=True), arguments).Compile()
  assert ' sort(' in compiled.as_text()
  [found] = bundle.Call(compiled, *bundle.Place(arguments))
  np.testing.assert_allclose(found, wanted, atol=1e-5, equal_nan=False)


def test_the_users_flags_go_before_the_engines_options(monkeypatch):
  gpu = types.SimpleNamespace(platform='gpu')
  assert compiling.Options(gpu)['xla_gpu_deterministic_ops']
  assert not compiling.Options(types.SimpleNamespace(platform='cpu'))
  monkeypatch.setenv('XLA_FLAGS', '--xla_dump_to=x --xla_gpu_deterministic_ops=false')
  assert 'xla_gpu_deterministic_ops' not in compiling.Options(gpu)
