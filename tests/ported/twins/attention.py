"""Time-major attention."""

from ciklo import compat as tf
from ciklo.core import attention
from ciklo.core import layers
from ciklo.core import py_utils
from tests.support import twins

TIME, BATCH, QUERIES = 5, 2, 6
SIZES = {'source_dim': 4, 'query_dim': 4, 'hidden_dim': 4}
LOCATION = {'location_filter_size': 3, 'location_num_filters': 2}
SOURCE_IDS = [[1.0, 1.0], [1.0, 2.0], [2.0, 2.0], [2.0, 2.0], [2.0, 3.0]]
QUERY_IDS = [1.0, 2.0, 2.0, 1.0, 2.0, 2.0]
PROJECTED = {
  'use_source_vec_as_attention_value': False,
  'enable_ctx_pre_proj': True,
  'context_dim': 6,
  'enable_ctx_post_proj': True,
  'ctx_post_proj_dim': 3,
}


def Source(layer, lengths=(5, 3)):
  """Returns the arguments of `PackSource` after theta."""
  paddings = tf.transpose(twins.Paddings(lengths, TIME))
  ids = tf.constant(SOURCE_IDS) if layer.params.packed_input else None
  return twins.Input('vecs', TIME, BATCH, 4), twins.Input('contexts', TIME, BATCH, 6), paddings, ids


def TwoSteps(layer, **more):
  """The second has a padding of its own, and the state that the first has left."""
  layer.InitForSourcePacked(layer.theta, *Source(layer))
  packed = layer.GetInitializationSourceState()
  ids = tf.constant(QUERY_IDS) if layer.params.packed_input else None
  found = [[layer.ZeroAttentionState(TIME, QUERIES)]]
  for i, padding in enumerate([None, tf.one_hot([0, 1, 2, 4, 3, 2], TIME)]):
    query = twins.Input(f'query_{i}', QUERIES, 4)
    found.append(
      layer.ComputeContextVectorWithSource(
        layer.theta, packed, query, found[-1][-1], padding, ids, **more
      )
    )
  return found


def Heads(**fields):
  return twins.Layer(attention.MultiHeadedAttention.Params(), **{**SIZES, **fields})


@twins.Case({'hidden_dim': 3}, {'packed_input': True})
def Additive(fields):
  return TwoSteps(twins.Layer(attention.AdditiveAttention.Params(), **{**SIZES, **fields}))


@twins.Case({}, {'packed_input': True, 'use_dim_scale': False, 'atten_logit_cap': 0.3})
def DotProduct(fields):
  return TwoSteps(twins.Layer(attention.DotProductAttention.Params(), **SIZES, **fields))


@twins.Case('Additive', 'DotProduct', 'MultiHeaded', 'Monotonic', gradients=False, compiles=False)
def PackedSource(kind):
  layer = twins.Layer(getattr(attention, f'{kind}Attention').Params(), **SIZES)
  vecs, contexts, paddings, _ = Source(layer, (5, 5))
  return layer.PackSource(layer.theta, vecs, contexts, paddings, tf.constant(SOURCE_IDS))


@twins.Case('Additive', 'DotProduct', slow=True)
def WithoutPaddingOrSegmentIds(kind):
  layer = twins.Layer(getattr(attention, f'{kind}Attention').Params(), packed_input=True, **SIZES)
  layer.InitForSourcePacked(layer.theta, *Source(layer)[:2], None)
  return layer.ComputeContextVector(layer.theta, twins.Input('query', QUERIES, 4))


@twins.Case(
  {},
  {**PROJECTED, 'packed_input': True, 'hidden_dim': 6, 'num_attention_heads': 3},
  {'inner_atten_params': attention.AdditiveAttention.Params(), 'packed_input': True},
)
def MultiHeaded(fields):
  return TwoSteps(Heads(**fields))


@twins.Case(
  {'enable_source_proj': False, 'enable_query_proj': False, 'enable_per_dim_scale': False},
  {**PROJECTED, 'use_bias': False, 'proj_init': 'uniform'},
  {'use_source_vec_as_attention_value': False, 'inner_atten_params.name': 'own'},
  {'num_attention_heads': 5, 'hidden_dim': 10, 'attention_head_prob_index': 1},
  {'inner_atten_params': attention.MonotonicAttention.Params()},
  {'inner_atten_params': attention.LocationSensitiveAttention.Params().Set(**LOCATION)},
  slow=True,
)
def MultiHeadedOptions(fields):
  return TwoSteps(Heads(**fields))


@twins.Case(slow=True)
def ChosenOutputProjection():
  return TwoSteps(Heads(num_post_proj=3, **PROJECTED), atten_idx=tf.constant([0, 2, 1, 1, 0, 2]))


@twins.Case(slow=True)
def ProcessedProjections():
  class Shifting(attention.MultiHeadedAttention):
    def ProcessProjectionVec(self, theta, projection_vec, projection_type):
      return projection_vec + twins.Values(projection_type, *projection_vec.shape)

  return TwoSteps(twins.Layer(Shifting.Params(), **SIZES, **PROJECTED))


@twins.Case()
def GivenWeights():
  layer = Heads(**PROJECTED)
  contexts = layer.PackSource(layer.theta, *Source(layer)).source_contexts
  probs = twins.Input('probs', 2 * BATCH, TIME)
  return layer.ComputeContextVectorWithAttenProbs(layer.theta, contexts, probs)


@twins.Case(False, True)
def Cached(in_place):
  layer = Heads(packed_input=not in_place, **PROJECTED)
  widths = {'source_vecs': 4, 'source_contexts': 4}
  if not in_place:
    widths.update(source_padding=2, source_segment_id=2)
  cache = py_utils.NestedMap({k: tf.zeros([3 * in_place, BATCH, n]) for k, n in widths.items()})
  source = Source(layer, (5, 2))
  for t in range(3):
    new = [None if x is None else x[t] for x in source]
    cache = layer.ExtendSourcePacked(layer.theta, *new, cache, t if in_place else None)
  ids = None if in_place else tf.constant(QUERY_IDS)
  query = twins.Input('query', QUERIES, 4)
  found = layer.ComputeContextVectorWithCachedSource(
    layer.theta, cache, query, query_segment_id=ids
  )
  return cache, layer.PackCachedSource(cache), found


@twins.Case({}, {'location_features': ['CUMULATIVE_PROBS', 'PREV_PROBS']})
def LocationSensitive(fields):
  p = attention.LocationSensitiveAttention.Params()
  return TwoSteps(twins.Layer(p, **SIZES, **LOCATION, **fields))


@twins.Case()
def Monotonic():
  return TwoSteps(twins.Layer(attention.MonotonicAttention.Params(), **SIZES))


@twins.Case(do_eval=True, gradients=False)
def MonotonicInEvaluation():
  layer = twins.Layer(attention.MonotonicAttention.Params(), pre_sigmoid_noise=9.0, **SIZES)
  vecs, contexts, paddings, _ = Source(layer)
  theta = layer.theta.DeepCopy()
  theta.hidden_bias_var = 0.0  # So that some scores are positive, and some are not.
  layer.InitForSourcePacked(theta, 9 * vecs, contexts, paddings)
  state = py_utils.NestedMap(emit_probs=tf.one_hot([0, 0, 1, 1, 3, 2], TIME))
  return layer.ComputeContextVector(theta, twins.Input('query', QUERIES, 4), state)


@twins.Case('recursive', 'parallel', 'hard', gradients=False)
def MonotonicProbabilities(mode):
  stops, previous = tf.sigmoid(twins.Input('stops', 3, 6)), tf.nn.softmax(twins.Input('last', 3, 6))
  if mode == 'hard':
    stops, previous = tf.round(stops), tf.one_hot([0, 2, 4], 6)
  return attention.MonotonicAttentionProb(stops, previous, mode)


@twins.Case()
def Functions():
  paddings = tf.transpose(twins.Paddings([5, 3], TIME))
  merge = attention.MergeSourcePaddingWithPerStepSourcePadding
  return [
    attention.SafeCumprod(tf.nn.relu(twins.Input('x', 3, 4) + 0.6), axis=1, exclusive=True),
    attention.SafeCumprod(tf.sigmoid(twins.Input('y', 3, 4))),
    merge(paddings, None, 4),
    merge(paddings, tf.one_hot([0, 4, 2, 1], TIME), 4),
  ]


@twins.Case({}, {'max_offset': 2, 'normalize_probs': True, 'num_mixtures': 2})
def GmmMonotonic(fields):
  return TwoSteps(twins.Layer(attention.GmmMonotonicAttention.Params(), **SIZES, **fields))


@twins.Case(
  {'merger_op': 'mean'},
  {'merger_op': 'weighted_sum'},
  {'merger_op': 'atten'},
  {'merger_op': 'gated_avg'},
  {
    'merger_op': 'concat',
    'pre_proj_input_dims': [4, 4, 4],
    'pre_proj_output_dims': [1, 2, 3],
    'post_proj': layers.FCLayer.Params().Set(input_dim=6, output_dim=2, activation='TANH'),
  },
)
def Merger(fields):
  layer = twins.Layer(attention.MergerLayer.Params(), num_sources=3, **SIZES, **fields)
  leading = [BATCH] if fields['merger_op'] == 'atten' else [TIME, BATCH]
  inputs = [twins.Input(name, *leading, 4) for name in 'abc']
  return layer.FProp(layer.theta, inputs, twins.Input('query', BATCH, 4))


@twins.Case({}, {'atten_merger_tpl.merger_op': 'concat'})
def MultiSource(fields):
  templates = [
    ('b', attention.AdditiveAttention.Params().Set(hidden_dim=3)),
    ('a', attention.MonotonicAttention.Params().Set(name='own', source_dim=2, hidden_dim=3)),
  ]
  p = attention.MultiSourceAttention.Params().Set(source_dim=4, query_dim=3)
  layer = twins.Layer(p, source_atten_tpls=templates, primary_source_key='b', **fields)
  times, dims = py_utils.NestedMap(a=3, b=TIME), {'a': 2, 'b': 4}
  layer.InitForSourcePacked(
    layer.theta,
    times.TransformWithKey(lambda key, time: twins.Input(key, time, BATCH, dims[key])),
    times.TransformWithKey(lambda key, time: twins.Input(2 * key, time, BATCH, 6)),
    times.Transform(lambda time: tf.transpose(twins.Paddings([time, 2], time))),
  )
  state = layer.ZeroAttentionState(times, QUERIES)
  return layer.ComputeContextVector(layer.theta, twins.Input('query', QUERIES, 3), state)
