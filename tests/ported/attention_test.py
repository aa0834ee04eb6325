"""What the twins do not show of time-major attention: loops, types, effects and refusals."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import attention
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import py_utils
from ciklo.core import symbolic
from ciklo.core.state import scan
from tests.support import steps
from tests.support import twins

SIZES = {'source_dim': 4, 'query_dim': 4, 'hidden_dim': 4}
SOURCE, QUERIES = twins.Values('source', 5, 2, 4), twins.Values('queries', 3, 6, 4)
PADDINGS = np.float32(np.arange(5)[:, None] >= [5, 3])
KINDS = {
  'additive': attention.AdditiveAttention.Params(),
  'dot_product': attention.DotProductAttention.Params(),
  'location': attention.LocationSensitiveAttention.Params().Set(
    location_filter_size=3, location_num_filters=2
  ),
  'monotonic': attention.MonotonicAttention.Params(),
  'gmm': attention.GmmMonotonicAttention.Params(),
  'heads': attention.MultiHeadedAttention.Params(),
}
for _kind in ('additive', 'monotonic', 'gmm'):
  KINDS[f'{_kind}_heads'] = KINDS['heads'].Copy().Set(inner_atten_params=KINDS[_kind])


def Build(kind, **fields):
  return twins.Layer(KINDS.get(kind) or kind.Params(), **{'random_seed': 1, **SIZES, **fields})


def Attend(layer, theta=None, **kwargs):
  theta = theta or layer.theta
  layer.InitForSourcePacked(theta, SOURCE, SOURCE, PADDINGS)
  return layer.ComputeContextVector(theta, QUERIES[0], layer.ZeroAttentionState(5, 6), **kwargs)


def Close(found, wanted, tolerance=1e-5):
  for x, y in zip(tf.nest.flatten(found), tf.nest.flatten(wanted), strict=True):
    np.testing.assert_allclose(np.float64(x), np.float64(y), atol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize('rows', [6, None])
@pytest.mark.parametrize('kind', KINDS)
def test_a_loop_over_unknown_sizes_equals_eager_steps(kind, rows):
  layer = Build(kind)

  def Start(source, paddings, queries):
    packed = layer.PackSource(layer.theta, source, source, paddings)

    def Step(carry, query):
      found = layer.ComputeContextVectorWithSource(layer.theta, packed, query + carry[0], carry[1])
      return [found[0], found[2]], found[1]

    state = layer.ZeroAttentionState(tf.shape(source)[0], py_utils.GetShape(queries)[1])
    return Step, [queries[0], state]

  specs = [tf.TensorSpec(x) for x in ([None, None, 4], [None, None], [3, rows, 4])]
  loop = tf.function(lambda *given: scan.Scan(*Start(*given), given[2]), specs, autograph=False)
  step, carry = Start(SOURCE, PADDINGS, QUERIES)
  for query in QUERIES:
    carry, probs = step(carry, query)
  last, all_probs = loop(SOURCE, PADDINGS, QUERIES)
  Close([last, all_probs[-1]], [carry, probs])


@pytest.mark.parametrize('kind', KINDS)
def test_other_types_give_the_same_and_keep_the_type_of_the_state(kind):
  wanted = Attend(Build(kind))
  for fields in ({'fprop_dtype': tf.bfloat16}, {'fprop_dtype': tf.float16}, {'dtype': tf.float64}):
    found = Attend(Build(kind, **fields))
    assert {x.dtype for x in tf.nest.flatten(found)} == set(fields.values())
    Close(found, wanted, 0.03)


@pytest.mark.parametrize('kind', KINDS)
def test_paddings_may_be_booleans(kind):
  layer, more = Build(kind), np.eye(6, 5, dtype=np.float32)
  wanted = Attend(layer, per_step_source_padding=more)
  assert not np.diag(wanted[1]).any()
  layer.InitForSourcePacked(layer.theta, SOURCE, SOURCE, PADDINGS > 0)
  state = layer.ZeroAttentionState(5, 6)
  Close(layer.ComputeContextVector(layer.theta, QUERIES[0], state, more > 0), wanted)


@pytest.mark.parametrize('kind', ['additive', 'dot_product', 'heads'])
def test_segments_are_kept_apart_without_any_padding(kind):
  layer, ids, own = Build(kind, packed_input=True), np.int32(PADDINGS), np.int32([0, 1, 0, 0, 0, 1])
  layer.InitForSourcePacked(layer.theta, SOURCE, SOURCE, None, ids)
  _, probs, _ = layer.ComputeContextVector(layer.theta, QUERIES[0], query_segment_id=own)
  np.testing.assert_array_equal(probs > 0, np.tile(ids.T, [3, 1]) == own[:, None])


def test_segment_ids_without_packed_input_are_reported_once(caplog):
  layer = Build('dot_product')
  for _ in range(2):
    Close(Attend(layer, query_segment_id=np.arange(6)), Attend(layer))
  assert caplog.text.count('layer.packed_input is False, so its ids are unused') == 1


def test_a_subclass_written_to_lingvos_helpers_serves_as_the_heads():
  class Own(attention.DotProductAttention):
    def ComputeContextVectorWithSource(self, theta, packed, query, state, per_step, ids):
      time, rows, dim = packed.source_vecs.shape
      logits = tf.einsum('tbd,kbd->kbt', packed.source_vecs, tf.reshape(query, [-1, rows, dim]))
      padding = packed.source_padding[:, None] + tf.reshape(
        tf.transpose(per_step), [time, -1, rows]
      )
      padding = self._UpdatePaddingWithPackedInputMask(padding, packed.source_segment_id, ids)
      probs = self._PaddedSoftmax(
        self.QAct('logits', logits / dim**0.5), tf.transpose(padding, [1, 2, 0])
      )
      contexts = tf.einsum('kbt,btc->kbc', probs, packed.source_contexts)
      return tf.reshape(contexts, [-1, dim]), tf.reshape(probs, [-1, time]), state

  def Run(inner):
    layer = Build('heads', inner_atten_params=inner.Params(), packed_input=True)
    layer.InitForSourcePacked(
      layer.theta, SOURCE, SOURCE, PADDINGS, np.arange(10).reshape(5, 2) % 3
    )
    masks = np.eye(6, 5, dtype=np.float32), np.arange(6) % 3
    return layer.ComputeContextVector(layer.theta, QUERIES[0], None, *masks)[:2]

  Close(Run(Own), Run(attention.DotProductAttention))


@pytest.mark.parametrize('inner', ['Additive', 'Coverage'])
def test_a_cache_equals_the_whole_source_in_either_layout(inner):
  layer = Build('heads', inner_atten_params=getattr(attention, f'{inner}Attention').Params())
  widths = py_utils.NestedMap(source_vecs=4, source_contexts=4, source_padding=2)
  cache = widths.Transform(lambda n: tf.zeros([0, 2, n]))
  for x, padding in zip(SOURCE, PADDINGS, strict=True):
    cache = layer.ExtendSourcePacked(layer.theta, x, x, padding, None, cache)
  state = layer.ZeroAttentionState(5, 6)
  found = layer.ComputeContextVectorWithCachedSource(layer.theta, cache, QUERIES[0], state)
  Close(found, Attend(layer))
  assert not state.inner.numpy().any()


def test_the_heads_weights_have_the_name_that_decoders_look_for():
  with tf.Graph().as_default() as graph:
    Attend(Build('heads'))
  name = 'MultiHeadedAttention/ComputeContextVectorWithSource/multi_headed_atten_prob:0'
  assert graph.get_tensor_by_name(name).shape == [6, 2, 5]


def test_variables_are_in_the_collection_of_their_class():
  for kind, count in {'additive': 3, 'dot_product': 1, 'location': 5, 'monotonic': 6}.items():
    with tf.Graph().as_default() as graph:
      assert len(graph.get_collection(f'{type(Build(kind)).__name__}_vars')) == count


@pytest.mark.slow
@pytest.mark.parametrize('kind', ['dot_product', 'heads'])
def test_sizes_may_be_symbols(kind):
  pytest.importorskip('sympy')
  half = symbolic.Symbol('half')
  with symbolic.SymbolToValueMap(symbolic.STATIC_VALUES, {half: 2}):
    Close(Attend(Build(kind, **dict.fromkeys(SIZES, 2 * half))), Attend(Build(kind)))


def test_a_kept_source_can_be_replaced():
  layer = Build('additive')
  with pytest.raises(AssertionError, match='Call InitForSourcePacked first'):
    layer.ComputeContextVector(layer.theta, QUERIES[0])
  wanted, kept = Attend(layer)[0], layer.GetInitializationSourceState()
  layer.InitForSourcePacked(layer.theta, -SOURCE, -SOURCE, PADDINGS)
  layer.SetInitializationSourceState(kept)
  Close(layer.ComputeContextVector(layer.theta, QUERIES[0])[0], wanted)


def test_dot_product_dropout_changes_the_average_and_not_the_returned_weights():
  layer = Build('dot_product', atten_dropout_prob=0.5)
  layer.InitForSourcePacked(layer.theta, SOURCE, np.tile(np.eye(5)[:, None], [1, 2, 1]), None)
  used, probs, _ = layer.ComputeContextVector(layer.theta, QUERIES[0])
  assert set(np.round(used / probs, 4).flat) == {0, 2}
  with cluster_factory.SetEval(True):
    Close(layer.ComputeContextVector(layer.theta, QUERIES[0])[0], probs)


@pytest.mark.slow
def test_noise_is_new_on_each_iteration_of_a_step():
  vn = py_utils.VariationalNoiseParams(1.0, per_step_vn=True)
  children = {
    'plain': KINDS['heads'].Copy(),
    'dropped': KINDS['heads'].Copy().Set(atten_dropout_prob=0.5),
    'additive': KINDS['additive'].Copy().Set(vn=vn),
    'location': KINDS['location'].Copy().Set(vn=vn),
    'monotonic': KINDS['monotonic'].Copy().Set(pre_sigmoid_noise=1.0),
  }

  def Loss(task, theta, batch):
    def Once(carry, _):
      return carry, {x: Attend(task.children[x], theta[x])[0] for x in children}

    _, found = scan.Scan(Once, 0, tf.range(2))
    changes = {name: tf.reduce_max(tf.abs(x[0] - x[1])) for name, x in found.items()}
    return {'loss': tf.add_n([tf.reduce_sum(x) for x in found.values()]), **changes}

  found, before, after = steps.Step(Loss, {k: p.Set(**SIZES) for k, p in children.items()})
  assert [name for name in children if found[name] < 1e-3] == ['plain']
  assert all((before[name] != after[name]).any() for name in before)


def test_a_safe_product_has_a_finite_gradient_at_zero():
  x = tf.constant([0.5, 0.0, 0.5])
  with tf.GradientTape() as tape:
    tape.watch(x)
    products = attention.SafeCumprod(x)
  Close([products, tape.gradient(products, x)[::2]], [np.array([0.5, 0, 0]), np.array([1, 0])])


@pytest.mark.parametrize(
  'kind, field, value, error',
  [
    ('gmm', 'atten_dropout_prob', 0.5, NotImplementedError),
    ('gmm', 'packed_input', True, AssertionError),
    ('monotonic', 'packed_input', True, AssertionError),
    ('location', 'atten_dropout_prob', 0.5, NotImplementedError),
    ('location', 'location_filter_size', 2, AssertionError),
    ('location', 'location_features', ['NEXT_PROBS'], ValueError),
    ('dot_product', 'query_dim', 3, AssertionError),
    ('heads', 'num_attention_heads', 3, AssertionError),
    ('heads', 'attention_head_prob_index', 2, AssertionError),
    ('heads', 'proj_init', 'normal', ValueError),
    ('heads', 'qdomain.atten_context', 'any', ValueError),
  ],
)
def test_a_mistake_names_its_field(kind, field, value, error):
  with pytest.raises(error, match=f'layer.{field} is') as caught:
    Build(kind, **{field: value})
  assert isinstance(caught.value, errors.UserError)


def test_arguments_that_do_not_fit_are_refused():
  layer = Build('heads', enable_ctx_post_proj=True, ctx_post_proj_dim=3, num_post_proj=2)
  with pytest.raises(AssertionError, match='1 without an atten_idx'):
    Attend(layer)
  with pytest.raises(tf.errors.InvalidArgumentError, match=r'atten_idx outside \[0, 2\)'):
    Attend(layer, atten_idx=np.arange(6))
  with pytest.raises(ValueError, match='Expected shape'):
    Attend(layer, per_step_source_padding=np.zeros([5, 6]))
  with pytest.raises(ValueError, match='Expected shape'):
    layer.PackSource(layer.theta, SOURCE, SOURCE, PADDINGS.T)
  layer = Build('monotonic')
  layer.InitForSourcePacked(layer.theta, SOURCE, SOURCE, PADDINGS)
  with pytest.raises(errors.UserError, match='needs an attention_state'):
    layer.ComputeContextVector(layer.theta, QUERIES[0])


def test_several_sources_refuse_a_setting_that_none_would_act_on():
  p = attention.MultiSourceAttention.Params().Set(source_dim=4, query_dim=4, packed_input=True)
  p.source_atten_tpls = [('source_0', KINDS['additive'].Copy().Set(hidden_dim=2))]
  with pytest.raises(errors.UserError, match='packed_input is True; it has to be that of the sou'):
    twins.Layer(p)


def test_a_merger_leaves_its_list_alone():
  p = attention.MergerLayer.Params().Set(pre_proj_input_dims=[4, 4], pre_proj_output_dims=[3, 3])
  layer, inputs = twins.Layer(p, merger_op='sum'), [SOURCE, SOURCE]
  assert layer(inputs).shape == [5, 2, 3] and all(x is SOURCE for x in inputs)
  with pytest.raises(ValueError, match='pre_proj_input_dims is'):
    layer(inputs[:1])
