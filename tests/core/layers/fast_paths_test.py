"""Each faster way to compute a layer equals the plain one."""

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import cluster_factory
from ciklo.core import layers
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
  fused, plain = p.Instantiate(), p.Instantiate()
  AssertSameWithGradients(fused, lambda x: plain(x, tf.zeros([2, 2, 2, 1])), 3 + Random(2, 2, 2, 3))
  np.testing.assert_allclose(fused.vars.Flatten(), plain.vars.Flatten(), rtol=1e-5)


@pytest.mark.parametrize('stride', [(1, 1), (2, 3)])
@pytest.mark.parametrize('window', [(5, 5), (4, 2), (1, 6)])
def test_a_filter_larger_than_the_image_pads_as_tensorflow_does(window, stride):
  p = layers.Conv2DLayer.Params().Set(name='conv', batch_norm=False, activation='NONE')
  layer = p.Set(filter_shape=(*window, 2, 3), filter_stride=stride).Instantiate()
  x = tf.random.stateless_normal([2, 3, 4, 2], [1, 2])
  expected = tf.nn.conv2d(x, layer.theta.w, stride, 'SAME')
  np.testing.assert_allclose(layer.FProp(layer.theta, x)[0], expected, atol=1e-5)
