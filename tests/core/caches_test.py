"""A search whose caches grow finds what one with caches of full length finds."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import batch_major_attention
from ciklo.core import cluster_factory
from ciklo.core.decoding import search

CLASSES, BATCH, LENGTH = 8, 2, 19


@pytest.mark.parametrize('method', ['greedy', 'beam'])
def test_growing_caches_change_no_output(method):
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

  def Decode(**cluster):
    def Search():
      state = atten.InitStates(atten.theta, BATCH, LENGTH)
      return layer.FProp(layer.theta, Step, state, tf.range(BATCH), -1, has_caches=True)

    with cluster_factory.Cluster(do_eval=True, **cluster):
      return tf.function(Search, autograph=False)()

  full, grown = Decode(), Decode(uncompiled_eval=True)
  assert lengths == [LENGTH, None] and len(np.unique(full.ids)) > 2
  np.testing.assert_array_equal(grown.ids, full.ids)
  np.testing.assert_allclose(grown.scores, full.scores, rtol=1e-5)
