"""A search whose caches grow finds what one with caches of full length finds."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import batch_major_attention
from ciklo.core import cluster_factory
from ciklo.core.decoding import interface
from ciklo.core.decoding import search
from ciklo.core.tensors import islands

CLASSES, BATCH, LENGTH = 8, 2, 19


@pytest.mark.parametrize('method', ['greedy', 'beam'])
def test_growing_caches_change_no_output(method, monkeypatch):
  atten = batch_major_attention.MultiHeadedAttention.Params().Set(
    name='atten', input_dim=CLASSES, hidden_dim=CLASSES, num_heads=2, random_seed=1
  )
  atten = atten.Instantiate()
  layer = search.Search.Params().Set(name='search', method=method, max_length=LENGTH).Instantiate()
  table = tf.random.stateless_normal([CLASSES + LENGTH, CLASSES], [1, 2]) * 3
  lengths = []

  def Step(ids, time, cache):
    lengths.append(cache.key.shape[2])
    x = tf.gather(table, ids) + table[CLASSES + time]
    out, cache = atten.ExtendStep(atten.theta, x[:, None], cache, None, None, None, time)
    return out[:, 0], cache

  def Decode(jit=False, **cluster):
    def Search():
      state = atten.InitStates(atten.theta, BATCH, LENGTH)
      return layer.FProp(layer.theta, Step, state, tf.range(BATCH), -1, has_caches=True)

    with cluster_factory.Cluster(do_eval=True, **cluster):
      return tf.function(Search, jit_compile=jit, autograph=False)()

  full, in_place = Decode(), Decode(jit=True, device_kind='CPU')
  monkeypatch.setattr(islands, '_LARGE', 1)
  grown = Decode(uncompiled_eval=True, device_kind='CPU')
  assert lengths == [LENGTH, LENGTH, None] and len(np.unique(full.ids)) > 2
  for found in (in_place, grown):
    np.testing.assert_array_equal(found.ids, full.ids)
    np.testing.assert_allclose(found.scores, full.scores, rtol=1e-5)


def test_compiled_apart_the_log_probabilities_keep_their_special_values(monkeypatch):
  monkeypatch.setattr(islands, '_LARGE', 1)
  inf, never, half = np.inf, interface.IMPOSSIBLE, np.log(0.5)
  logits = tf.constant([[0, 0, -inf], [inf, inf, 3], [-inf] * 3, [0, np.nan, inf]])
  problem = interface.Problem(lambda ids, time, state: (logits, state), [], tf.range(4), -1)
  with cluster_factory.Cluster(do_eval=True, uncompiled_eval=True, device_kind='CPU'):
    function = tf.function(lambda: problem.LogProbs(None, 0, [])[0], autograph=False)
    graph = function.get_concrete_function().graph
    assert 'LogSoftmax' not in {op.type for op in graph.get_operations()}
    expected = [[half, half, never]] * 2 + [[never] * 3, [np.nan] * 3]
    np.testing.assert_allclose(function(), expected, rtol=1e-6)
