"""Each faster way to compute a layer equals the plain one."""

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import cluster_factory
from ciklo.core import layers
from ciklo.core import py_utils
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.core.layers import activations
from ciklo.core.tensors import fused
from ciklo.core.tensors import spectral


def Random(*shape):
  return tf.random.stateless_normal(shape, [len(shape), sum(shape)])


def AssertSameWithGradients(f, g, *inputs):
  results = []
  for fn in (f, g):
    with tf.GradientTape() as tape:
      tape.watch(inputs)
      y = fn(*inputs)
    results.append([y, *tape.gradient(y, inputs, Random(*y.shape))])
  for a, b in zip(*results, strict=True):
    np.testing.assert_allclose(a, b, atol=1e-5 * max(np.abs(b).max(), 1))


@hypothesis.settings(max_examples=30)
@hypothesis.given(*[st.integers(1, 9)] * 2, *[st.integers(1, 7)] * 2)
def test_spectral_convolution_equals_the_direct_sum(height, width, rows, columns):
  x, w = Random(2, height, width, 3), Random(rows, columns, 3, 2)
  AssertSameWithGradients(spectral.Conv2D, lambda x, w: tf.nn.conv2d(x, w, 1, 'SAME'), x, w)


def test_only_large_convolutions_in_training_on_a_cpu_are_spectral():
  def IsDirect(size=5, batch=256, allow=True, kind='CPU', do_eval=False):
    p = layers.Conv2DLayer.Params().Set(name='c', filter_stride=(1, 1), allow_spectral=allow)
    with tf.Graph().as_default() as graph, cluster_factory.Cluster(do_eval, 1, kind).Scope():
      p.Set(filter_shape=(size, size, 20, 50)).Instantiate()(tf.zeros([batch, 14, 14, 20]))
    return any(op.type == 'Conv2D' for op in graph.get_operations())

  assert not IsDirect()
  assert IsDirect(size=3) and IsDirect(batch=2) and IsDirect(allow=False)
  assert IsDirect(kind='TPU') and IsDirect(do_eval=True)


def test_pooling_ahead_of_bias_and_relu_changes_nothing():
  pool = layers.PoolingLayer.Params().Set(name='p', window_shape=(2, 2), window_stride=(2, 2))

  def Block(x, b):
    return pool.Instantiate()(tf.nn.relu(tf.nn.bias_add(x, b)))

  AssertSameWithGradients(tf.function(Block, autograph=False), Block, Random(2, 5, 6, 3), Random(3))


def test_fused_batch_norm_equals_the_padded_form():
  p = layers.BatchNormLayer.Params().Set(name='bn', dim=3, decay=0.5)
  joint, plain = p.Instantiate(), p.Instantiate()
  AssertSameWithGradients(joint, lambda x: plain(x, tf.zeros([2, 2, 2, 1])), 3 + Random(2, 2, 2, 3))
  np.testing.assert_allclose(joint.vars.Flatten(), plain.vars.Flatten(), rtol=1e-5)


@pytest.mark.parametrize('stride', [(1, 1), (2, 3)])
@pytest.mark.parametrize('window', [(5, 5), (4, 2), (1, 6)])
def test_a_filter_larger_than_the_image_pads_as_tensorflow_does(window, stride):
  p = layers.Conv2DLayer.Params().Set(name='conv', batch_norm=False, activation='NONE')
  layer = p.Set(filter_shape=(*window, 2, 3), filter_stride=stride).Instantiate()
  x = tf.random.stateless_normal([2, 3, 4, 2], [1, 2])
  expected = tf.nn.conv2d(x, layer.theta.w, stride, 'SAME')
  np.testing.assert_allclose(layer.FProp(layer.theta, x)[0], expected, atol=1e-5)


def TwoDerivatives(fn, x):
  """Returns fn(x), a gradient of it and the gradient of that one's norm, as a graph gives them."""

  @tf.function(autograph=False)
  def All(x):
    y = fn(x)
    [first] = tf.gradients(y, x, Random(*y.shape))
    return y, first, tf.gradients(tf.nn.l2_loss(first), x)[0]

  return All(x)


def AssertSameToSecondOrder(f, g, x):
  for a, b in zip(TwoDerivatives(f, x), TwoDerivatives(g, x), strict=True):
    np.testing.assert_allclose(a, b, atol=1e-4 * max(np.abs(b).max(), 1))


@pytest.mark.parametrize('center', [True, False])
def test_standardizing_has_the_derivatives_of_its_equation(center):
  def Plain(x):
    x -= tf.reduce_mean(x, -1, keepdims=True) * center
    return x / tf.sqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 0.1)

  AssertSameToSecondOrder(lambda x: fused.Standardize(x, 0.1, center), Plain, 1 + Random(2, 3, 5))


@hypothesis.settings(max_examples=6)
@hypothesis.given(st.integers(1, 9), st.sampled_from([0.0, 0.2]), st.sampled_from([0.0, 200.0]))
def test_cross_entropy_has_the_derivatives_of_its_equation(classes, smoothing, offset):
  ids = tf.range(4) % classes

  def Plain(x):
    targets = [tf.one_hot(ids, classes) * (1 - s) + s / classes for s in (0, smoothing)]
    return -tf.reduce_sum(tf.stack(targets) * tf.nn.log_softmax(x), -1)

  def Fused(x):
    return tf.stack(fused.CrossEntropy(x, ids, smoothing))

  AssertSameToSecondOrder(Fused, Plain, offset + Random(4, classes))


def test_cross_entropy_takes_classes_that_are_ruled_out():
  logits = tf.constant([[0.0, -np.inf, 0.0]])
  loss, grad, _ = TwoDerivatives(lambda x: fused.CrossEntropy(x, tf.constant([0]))[1], logits)
  np.testing.assert_allclose(loss, [np.log(2)], rtol=1e-6)
  np.testing.assert_allclose(grad[0], Random(1) * [-0.5, 0, 0.5], rtol=1e-6)


@pytest.mark.parametrize('transposed', [False, True])
@pytest.mark.parametrize('columns', [1, 3])
@pytest.mark.parametrize('tiny', [False, True])
def test_a_product_has_the_derivatives_of_a_plain_one(transposed, columns, tiny, monkeypatch):
  monkeypatch.setattr(fused, '_TINY_PRODUCT', 100 * tiny)

  def Through(product):
    # Both factors come from one tensor, so that both gradients are checked.
    return lambda z: product(z[:, :columns] if transposed else z, z[:4, :columns] ** 2)

  ours = Through(lambda x, w: fused.Product(x, w, transposed))
  plain = Through(lambda x, w: tf.matmul(x, w, transpose_b=transposed))
  with cluster_factory.Cluster(device_kind='CPU'):
    graph = tf.function(ours, autograph=False).get_concrete_function(Random(6, 4)).graph
    assert 'IdentityN' in {op.type for op in graph.get_operations()}
    AssertSameToSecondOrder(ours, plain, Random(6, 4))


@pytest.mark.parametrize('transposed', [False, True])
@pytest.mark.parametrize('shape', [(3, 5), (5, 3)])
def test_in_bfloat16_a_weights_gradient_has_no_transposed_factor(transposed, shape, monkeypatch):
  monkeypatch.setattr(fused, '_TINY_PRODUCT', 0)
  rng = np.random.default_rng(0)
  x, w = rng.integers(-3, 4, [3, shape[transposed]]), rng.integers(-3, 4, shape)
  incoming = rng.integers(-3, 4, [3, shape[not transposed]])

  @tf.function(autograph=False)
  def Gradient():
    own = [tf.constant(y, tf.bfloat16) for y in (x, w, incoming)]
    return tf.gradients(fused.Product(*own[:2], transposed), own[1], own[2])[0]

  with cluster_factory.Cluster(device_kind='CPU'):
    found, ops = np.float32(Gradient()), Gradient.get_concrete_function().graph.get_operations()
  np.testing.assert_array_equal(found, incoming.T @ x if transposed else x.T @ incoming)
  assert not any(op.get_attr('transpose_a') for op in ops if op.type == 'MatMul')


@pytest.mark.parametrize('transposed', [False, True])
def test_a_batched_product_has_the_derivatives_of_a_plain_one(transposed):
  def Through(product):
    return lambda z: product(z[..., :3] if transposed else z, z[:, :, :5, :3] ** 2)

  ours, z = Through(lambda x, y: fused.Batched(x, y, transposed)), Random(2, 3, 7, 5)
  plain = Through(lambda x, y: tf.matmul(x, y, transpose_b=transposed))
  with cluster_factory.Cluster(device_kind='CPU'):
    gradient = tf.function(lambda z: tf.gradients(ours(z), z), autograph=False)
    ops = gradient.get_concrete_function(z).graph.get_operations()
    assert [op.get_attr('adj_x') for op in ops if op.type == 'BatchMatMulV2'] == [False] * 3
    AssertSameToSecondOrder(ours, plain, z)


@pytest.mark.parametrize('kind', ['CPU', 'TPU'])
@pytest.mark.parametrize('reverse', [False, True])
def test_a_scan_has_the_derivatives_of_an_unrolled_loop(kind, reverse):
  def Body(carry, x):
    carry = tf.tanh(carry * x + 1)
    return carry, carry * x

  def Unrolled(xs):
    carry, ys = tf.ones(3), {}
    for t in range(4)[:: -1 if reverse else 1]:
      carry, ys[t] = Body(carry, xs[t])
    return tf.stack([ys[t] for t in range(4)]) + carry

  def Scanned(xs):
    carry, ys = py_utils.Scan(Body, tf.ones(3), xs, reverse)
    return ys + carry

  with cluster_factory.Cluster(device_kind=kind).Scope():
    AssertSameToSecondOrder(Scanned, Unrolled, Random(4, 3))
    AssertSameWithGradients(Scanned, Unrolled, Random(4, 3))
    any_size = tf.function(Scanned, [tf.TensorSpec([None, 3])], autograph=False)
    AssertSameWithGradients(any_size, Unrolled, Random(4, 3))


@pytest.mark.parametrize(
  'cls, reverse, hidden',
  [(rnn_cell.LSTMCellSimple, False, 0), (rnn_cell.LayerNormalizedLSTMCellSimple, True, 3)],
)
def test_an_lstm_has_the_derivatives_of_its_cell_run_step_by_step(cls, reverse, hidden):
  cell = cls.Params().Set(name='c', num_input_nodes=2, num_output_nodes=2, num_hidden_nodes=hidden)
  p = rnn_layers.FRNN.Params().Set(name='r', cell=cell, reverse=reverse, packed_input=True)
  rnn = p.Instantiate()
  segments = tf.constant([[1, 1], [1, 1], [2, 1], [2, 1]])[..., None]
  paddings = tf.constant([[0.0, 0], [0, 0], [0, 0], [0, 1]])[..., None]

  def Arguments(wm):
    # The inputs and the first state come from the weights, so that all gradients are checked.
    theta = rnn.theta.DeepCopy()
    theta.cell.wm, state = wm, rnn.zero_state(theta, 2)
    state.m = wm[2:, :2]
    return theta, tf.reshape(wm[:, :4], [4, 2, 2]), state

  def Whole(wm):
    theta, x, state = Arguments(wm)
    return rnn.FProp(theta, x, paddings, state, segments)[0]

  def ByStep(wm):
    (theta, x, state), outputs, last = Arguments(wm), {}, None
    for t in range(4)[:: -1 if reverse else 1]:
      same = tf.equal(segments[t], segments[t if last is None else last])
      inputs = py_utils.NestedMap(act=[x[t]], padding=paddings[t], reset_mask=same)
      state, _ = rnn.cell.FProp(theta.cell, state, inputs)
      outputs[t], last = state.m, t
    return tf.stack([outputs[t] for t in range(4)])

  AssertSameToSecondOrder(Whole, ByStep, Random(*rnn.theta.cell.wm.shape))


def test_approximate_gelu_is_that_of_tensorflow():
  ours = activations.BY_NAME['GELU_APPROXIMATE']
  AssertSameWithGradients(ours, lambda x: tf.nn.gelu(x, approximate=True), 3 * Random(50))
