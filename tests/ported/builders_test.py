"""What the twins of builders cannot show: properties, effects in a step, and messages."""

import sys

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_layer
from ciklo.core import base_model
from ciklo.core import batch_major_attention
from ciklo.core import builder
from ciklo.core import builder_layers as parts
from ciklo.core import conformer_layer
from ciklo.core import conv_layers_with_time_padding as convs
from ciklo.core import errors
from ciklo.core import gpipe
from ciklo.core import gshard_builder
from ciklo.core import gshard_utils
from ciklo.core import insertion
from ciklo.core import layers
from ciklo.core import layers_with_gpipe
from ciklo.core import py_utils
from ciklo.core import spectrum_augmenter
from ciklo.core import symbolic
from ciklo.core import tshape
from ciklo.core.state import step_context
from tests.support import steps
from tests.support import twins

B = builder.Base.Params().Instantiate()
DENSE = layers.FCLayer.Params().Set(input_dim=3, output_dim=3, activation='TANH')
NORM = layers.BatchNormLayer.Params().Set(name='norm', dim=3, decay=0.5)
X = tf.constant(steps.X)


def test_without_sympy_only_a_symbol_is_refused(monkeypatch):
  monkeypatch.setitem(sys.modules, 'sympy', None)
  assert not symbolic.IsSymbol(3) and not symbolic.IsExpr(3)
  assert symbolic.ToStatic((3, [4])) == (3, [4])
  assert (tshape.Shape([2, 3]) + [4]).size == 24

  class Unused(symbolic.Symbol):
    pass

  for make in (Unused, tshape.Shape):
    with pytest.raises(errors.UserError, match=r"pip install 'ciklo\[symbolic\]'"):
      make('n')


def test_symbols_have_the_values_of_the_innermost_map_of_each_type():
  sympy = pytest.importorskip('sympy')
  x, y = symbolic.Symbol('x'), symbolic.Symbol('x')
  assert isinstance(x, sympy.Dummy) and symbolic.IsSymbol(x) and x != y
  assert symbolic.IsExpr(x * y) and not symbolic.IsSymbol(x * y)
  with symbolic.SymbolToValueMap(symbolic.STATIC_VALUES, {x: 5}):
    assert symbolic.ToStatic(x * y) == 5 * y and symbolic.ToTensor(x) == x
    with symbolic.SymbolToValueMap(symbolic.STATIC_VALUES, {y: 3}):
      assert repr(symbolic.ToStatic([x * y, x // 2])) == '[15, 2]'
    assert symbolic.ToStatic(y) == y
  with symbolic.SymbolToValueMap(symbolic.TENSOR_VALUES, {x: tf.constant(7)}):
    assert [repr(z.numpy()) for z in symbolic.ToTensor([3 * x, x // 2])] == [
      repr(np.int32(z)) for z in (21, 3)
    ]
    with pytest.raises(errors.UserError, match='has no value'):
      symbolic.ToTensor(x + y)


def test_flops_are_counted_in_named_sizes():
  pytest.importorskip('sympy')
  shape = tshape.Shape([2, 'batch', 3])
  p = parts.ParallelRepeatLayer.Params().Set(body=B._Linear('linear', 3, 4), repeat=2)
  found = p.cls.FPropMeta(p, shape)
  assert found.flops == 2 * (2 * 3 * 4) * shape[1] and str(found.out_shapes[0]) == '[2, _batch, 4]'
  assert found.out_shapes[0].ToTensorShape().as_list() == [2, None, 4]
  assert shape.Subs({shape[1]: 5}).ToTensorShape() == [2, 5, 3]


@pytest.mark.parametrize('forced', [False, True])
def test_inserting_the_targets_into_a_canvas_gives_the_row(forced):
  lengths = np.tile([5, 3, 1, 0], 60)
  x = np.tile(np.int32([10, 11, 12, 13, 14]), (len(lengths), 1))
  layer = twins.Layer(insertion.SymbolInsertionLayer.Params(), random_seed=1)
  found = layer.FProp(None, x, twins.Paddings(lengths, 5), 1, forced).Transform(np.array)
  sizes = np.int32(np.sum(1 - found.canvas_paddings, 1))
  assert set(sizes[lengths == 5]) == set(range(forced, 6)) and not sizes[lengths == 0].any()
  for row, (length, size) in enumerate(zip(lengths, sizes, strict=True)):
    own = found.target_indices[:, 0] == row
    targets, weights = found.target_indices[own], found.target_weights[own, 0]
    canvas, missing = found.canvas[row, :size], targets[targets[:, 2] != 1]
    np.testing.assert_array_equal(np.insert(canvas, *missing[:, 1:].T), x[row, :length])
    np.testing.assert_array_equal(canvas, 10 + found.canvas_indices[row, :size])
    np.testing.assert_array_equal(
      weights, (targets[:, 2] != 1) | ~np.isin(targets[:, 1], missing[:, 1])
    )
    assert not (forced and length) or canvas[-1] == x[row, length - 1]


def test_a_token_is_not_appended_to_a_full_row():
  with pytest.raises(tf.errors.InvalidArgumentError, match='extend=True'):
    insertion.SequenceAppendToken(tf.ones([1, 2], tf.int32), tf.zeros([1, 2]), 3)


@pytest.mark.parametrize(
  'text', ['a,->b', '[a->b', '(a)->b', '(a.b=c)->d', 'a b->c', '1->b', 'a->b,']
)
def test_a_bad_signature_is_quoted(text):
  with pytest.raises(errors.UserError) as error:
    parts.GraphSignature(text)
  assert repr(text) in str(error.value)


def test_a_graph_leaves_its_arguments_as_they_were():
  layer = twins.Layer(B._Graph('graph', ['i'], ['i'], ('i.x -> i.y', DENSE)))
  given = py_utils.NestedMap(x=X)
  assert sorted(layer(given)) == ['x', 'y'] and list(given) == ['x']
  assert [x.name for x in layer.variables] == ['graph/i.y_00/b/var:0', 'graph/i.y_00/w/var:0']


def Repeated(cls=parts.RepeatLayer, **fields):
  return cls.Params().Set(**{'body': DENSE, 'repeat': 2, **fields})


@pytest.mark.parametrize(
  'p, message',
  [
    (B._Seq('seq', DENSE), r'sub\[0\] has to be .* with a name'),
    (B._Seq('seq', NORM, NORM), "two layers named 'norm'"),
    (B._Arg('arg', 1), 'below the number of arguments, 1'),
    (B._Graph('g', ['x'], ['out'], ('x->put', DENSE)), "'out' is not found.*Did you mean 'put'"),
    (B._Graph('g', ['x'], ['x'], ('x->x', DENSE)), "'x' already exists"),
    (B._Graph('g', ['x'], ['y'], ('x->y,z', DENSE)), 'names 2 outputs in .*there are 1'),
    (B._Linear('linear', 3, 3, qdomain=DENSE), 'a QDomain'),
    (Repeated(start_layer_id=1), 'start_layer_id'),
    (Repeated(body=NORM, unroll='always'), 'is state'),
    (Repeated(parts.ParallelRepeatLayer, body=NORM), 'without state'),
    (parts.SoftCondLayer.Params().Set(body=NORM, cond_dim=3, num_experts=2), 'without state'),
    (gpipe.PipeliningLayer.Params().Set(num_micro_batches=3), 'a divisor of the batch size, 8'),
    (gshard_builder.UniTransformer.Params(), 'implement UniTransformer.*docs/sharding.md'),
    (gshard_builder.BertTransformer.Params(), 'implement BertTransformer'),
  ],
)
def test_a_mistake_is_named(p, message):
  with pytest.raises(errors.UserError, match=message):
    twins.Layer(p)(X)


def test_gshards_params_can_be_written_but_not_built():
  p = gshard_builder.UniTransformer.Params().Set(builder=gshard_builder.DenseBuilder.Params())
  p.builder.Set(ff_dim=8, blm_split=[0, -1, 1])
  assert issubclass(p.cls, base_model.BaseTask) and 'builder.ff_dim : 8' in p.ToText()
  experts = conformer_layer.GShardMoELayerParams(2, 2, 4, 2)
  with pytest.raises(errors.UserError, match='implement MoEBuilder'):
    experts.Instantiate()
  with pytest.raises(errors.UserError, match='TransformerMoeLayer'):
    twins.Layer(
      conformer_layer.ConformerLayer.Params(), input_dim=4, fflayer_start_tpl=experts.cls.Params()
    )


class Shifted(base_layer.BaseLayer):
  def _CreateLayerVariables(self):
    self.AddExtraTheta('by', tf.constant([1.0, 2.0, 3.0]))

  def FProp(self, theta, x):
    return x + theta.by


@pytest.mark.parametrize('form', [{}, {'unroll': 'always'}, {'per_layer_vars': True}])
def test_each_copy_gets_the_whole_of_an_extra_theta(form):
  shift, rows = np.float32([1, 2, 3]), X[:2]
  np.testing.assert_allclose(
    twins.Layer(Repeated(body=Shifted.Params(), **form))(rows), rows + shift + shift
  )
  side_by_side = twins.Layer(Repeated(parts.ParallelRepeatLayer, body=Shifted.Params(), **form))
  np.testing.assert_allclose(side_by_side(rows), rows + shift)


def test_copies_of_one_name_start_from_different_weights():
  layer = twins.Layer(Repeated(body=DENSE.Copy().Set(name='named'), per_layer_vars=True))
  first, second = layer.BlockVars()
  assert not np.allclose(first.w, second.w)


def test_micro_batches_and_recomputation_update_state_in_turn_within_a_step():
  cell = B._Rematerialize('cell', NORM)
  p = gpipe.PipeliningLayer.Params().Set(cell_tpl=[cell], num_micro_batches=2)
  _, _, after = steps.Step(
    lambda task, theta, batch: tf.reduce_mean(task.cells.FProp(theta.cells, batch.x)), {'cells': p}
  )
  first, second = (half.mean(0) for half in np.split(steps.X, 2))
  found = after['task/cell/norm/moving_mean/var']
  np.testing.assert_allclose(found, first / 4 + second / 2, atol=1e-6)
  np.testing.assert_allclose(after['task/cell/norm/beta/var'], -1 / 3, atol=1e-6)


@pytest.mark.parametrize(
  'cls, arguments',
  [
    (layers_with_gpipe.GPipeTransformerStack, 10),
    (layers_with_gpipe.GPipeBatchMajorTransformerStack, 9),
  ],
)
def test_the_encoder_alone_and_the_reckoned_shapes_agree_with_the_cells(cls, arguments):
  p = cls.Params().Set(num_encoder_layers=2, splits=3, packed_input=False)
  p.emb_tpl.token_emb.Set(vocab_size=5, embedding_dim=8)
  p.emb_tpl.position_emb.embedding_dim = 8
  p.softmax_tpl.Set(input_dim=8, num_classes=5)
  p.encoder_tpl.Set(
    **{'source_dim' if p.batch_dim else 'input_dim': 8, 'tr_fflayer_tpl.hidden_dim': 2}
  )
  if p.batch_dim:
    p.Set(is_transparent=True, transparent_merger_dropout_prob=0.0)
  layer, ids, paddings = twins.Layer(p), twins.Ids('ids', 5, 2, 3), tf.zeros([2, 3])
  _, logits = layer(ids, paddings, labels=ids, label_weights=1 - paddings)
  encoded = layer.EncoderFPropDefaultTheta(layer.EncoderEmbedFPropDefaultTheta(ids), paddings)
  np.testing.assert_allclose(layer.Logits(layer.theta, encoded), logits, atol=1e-6)
  whole = B._Seq('cells', *layer.params.cell_tpl)
  given = [tshape.Shape([2, 3])] * 2 + [None] * (arguments - 2)
  assert whole.cls.FPropMeta(whole, *given).out_shapes[0].ToTensorShape() == logits.shape


def test_a_variable_says_how_its_mesh_cuts_it():
  w = twins.Layer(B._Linear('linear', 4, 6, np.arange(6).reshape(3, 2), [1, 0])).vars.w
  assert gshard_utils.GetVarSharding(w).ShardShape([4, 6]) == [2, 2]
  other = twins.Layer(B._Linear('other', 4, 6)).vars.w
  assert gshard_utils.GetVarSharding(other).is_replicated
  gshard_utils.GetVarSharding(w).ApplyToVariable(other)
  assert gshard_utils.GetVarSharding(other).split_dims_mapping == [1, 0]


@pytest.mark.parametrize('cls', [convs.Conv2DLayerWithPadding, convs.DepthwiseConv2DLayer])
def test_with_v2_padding_no_output_depends_on_the_padded_length(cls):
  p = cls.Params().Set(filter_shape=(5, 2, 2, 1), filter_stride=(3, 2), v2_padding=True)
  layer, x = twins.Layer(p), twins.Values('x', 1, 9, 3, 2)
  spec = [tf.TensorSpec([None, None, 3, 2]), tf.TensorSpec([None, None])]
  of_any_length = tf.function(layer.FPropDefaultTheta, input_signature=spec, autograph=False)
  alone, _ = layer(x[:, :4], tf.zeros([1, 4]))
  assert alone.shape == layer.OutShape([1, 4, 3, 2])
  for time in range(5, 10):
    out, paddings = of_any_length(x[:, :time], twins.Paddings([4], time))
    np.testing.assert_allclose(out[paddings == 0], alone[0], atol=1e-6)


@pytest.mark.parametrize(
  'p',
  [
    convs.CausalConv2DLayerWithPadding.Params(),
    convs.CausalConv2DLayerWithPadding.Params().Set(use_stride_for_pad=True),
    convs.CausalDepthwiseConv2DLayer.Params(),
    convs.CausalNormalizedDepthwiseConv2DLayer.Params(),
  ],
)
def test_a_strided_stream_equals_the_whole(p):
  layer = twins.Layer(p, filter_shape=(3, 1, 2, 2), filter_stride=(2, 1))
  x, paddings = twins.Values('x', 2, 6, 1, 2), twins.Paddings([6, 3], 6)
  *first, state = layer.StreamStep(layer.theta, x[:, :2], paddings[:, :2], layer.zero_state(2))
  *rest, state = layer.StreamStep(layer.theta, x[:, 2:], paddings[:, 2:], state)
  for a, b, whole in zip(first, rest, layer(x, paddings), strict=True):
    np.testing.assert_allclose(tf.concat([a, b], 1), whole, atol=1e-6)
  with pytest.raises(tf.errors.InvalidArgumentError, match='multiple of 2 frames'):
    layer.StreamStep(layer.theta, x[:, :3], None, state)


# Lingvo's TensorFlow crashes while it optimises a graph with one of these, so they have no twin.
@pytest.mark.parametrize(
  'causal, centred',
  [
    (convs.CausalDepthwiseConv2DLayer, convs.DepthwiseConv2DLayer),
    (convs.CausalNormalizedDepthwiseConv2DLayer, convs.NormalizedDepthwiseConv2DLayer),
  ],
)
def test_a_causal_window_is_the_centred_one_of_an_earlier_frame(causal, centred):
  late = twins.Layer(causal.Params(), filter_shape=(3, 1, 2, 2), filter_stride=(2, 1))
  plain, x = twins.Layer(centred.Params(), filter_shape=(3, 1, 2, 2)), twins.Values('x', 2, 7, 3, 2)
  expected, _ = plain.FProp(late.theta, np.pad(x, [(0, 0), (1, 0), (0, 0), (0, 0)]), None)
  np.testing.assert_allclose(late(x, None)[0], expected[:, ::2], atol=1e-6)


def test_dropconnect_drops_a_tap_for_all_channels_that_share_it():
  p = convs.NormalizedDepthwiseConv2DLayer.Params().Set(filter_shape=(1, 1, 40, 1))
  layer = twins.Layer(p, weight_tiling_factor=2, dropconnect_prob=0.5, random_seed=1)
  first, second = np.reshape(layer(tf.ones([1, 1, 1, 80]), None)[0], [2, 40])
  assert set(first) == {0, 2} and list(first) == list(second)


def test_each_domain_has_its_own_masks_and_other_rows_have_none():
  p = spectrum_augmenter.SpectrumAugmenter.Params().Set(domain_ids=[4, 7], random_seed=1)
  layer = twins.Layer(p, time_mask_count=[0, 3], freq_mask_count=[3, 0])
  x, domains = tf.ones([30, 60, 30, 1]), np.tile([4, 7, 5], 10)
  lost = layer(x, tf.zeros([30, 60]), domains[:, None])[0].numpy()[..., 0] == 0
  assert [set(domains[lost.all(axis).any(1)]) for axis in (1, 2)] == [{4}, {7}]
  assert not lost[domains == 5].any()
  with pytest.raises(errors.UserError, match='several domain_ids'):
    layer(x, tf.zeros([30, 60]))


def Conformer(**arguments):
  sizes = {'input_dim': 4, 'atten_num_heads': 2, 'kernel_size': 3, 'fflayer_hidden_dim': 4}
  return conformer_layer.ConformerLayer.CommonParams(**sizes, **arguments)


def test_a_conformer_reports_its_attention_when_asked():
  layer = twins.Layer(Conformer(layer_order='conv_before_mhsa'), allow_attention_summaries=True)
  theta = layer.theta
  with step_context.StepContext({}).Scope() as step:
    layer.FProp(theta, py_utils.NestedMap(features=tf.ones([2, 5, 4]), paddings=tf.zeros([2, 5])))
  found = step.Recorded(step_context.Effect.SUMMARY)
  for name in ('layer/atten_probs', 'layer/atten_example'):
    np.testing.assert_allclose(np.reshape(found[name, 0], [5, 5]).sum(1), 1, atol=1e-5)
    assert step.renderers[name]({(name, 0): found[name, 0].numpy()}, {}).value


class Halving(batch_major_attention.TransformerAttentionLayer):
  def FProp(self, theta, query_vec, source_vecs, paddings):
    out, probs = super().FProp(theta, query_vec, source_vecs, paddings)
    return out[:, ::2], paddings[:, ::2], probs


def test_a_conformer_goes_on_with_the_paddings_of_an_attention_that_strides():
  layer = twins.Layer(Conformer(), trans_atten_tpl=Halving.Params().Set(num_heads=2))
  out = layer(py_utils.NestedMap(features=tf.ones([1, 6, 4]), paddings=twins.Paddings([3], 6)))
  assert out.features.shape == [1, 3, 4] and out.paddings.numpy().tolist() == [[0, 0, 1]]


def test_a_conformers_mappings_reach_its_weights():
  p = conformer_layer.ApplyGshard(
    Conformer(),
    device_mesh=np.arange(4).reshape(2, 2),
    proj_w_split_list=[[0, 1], [1, 0]],
    atten_dnh_w_split=[0, 1, -1],
    lconv_hwim_w_split=[-1, -1, 1, -1],
  )
  weights = twins.Layer(p).vars
  paths = 'fflayer_end.fflayer.fc[1].w', 'trans_atten.atten.key.w', 'lconv.depthwise_conv1d.w'
  found = [gshard_utils.GetVarSharding(weights.GetItem(x)).split_dims_mapping for x in paths]
  assert found == [[1, 0], [0, 1, -1], [-1, -1, 1, -1]]
