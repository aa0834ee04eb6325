import numpy as np
import tensorflow as tf

from ciklo.core import cluster_factory
from tests.support import vectors


def Check(layer, inputs, expected, do_eval):
  with cluster_factory.SetEval(do_eval):
    found = layer.FProp(layer.theta, **{name: tf.constant(x) for name, x in inputs.items()})
  if not isinstance(found, dict):
    parts = found if isinstance(found, tuple) else [found]
    found = dict(zip(['output', 'paddings'], parts, strict=False))
  found.update({name: x.numpy() for name, x in vectors.ByName(layer).items()})
  for name, value in {**expected.pop('weights_after', {}), **expected}.items():
    assert np.shape(found[name]) == np.shape(value), name
    np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=2e-5, err_msg=name)


@vectors.Cases('batch_norm', 'conv_pool', 'layer_norm', 'projection', 'softmax')
def test_outputs_are_lingvos(case):
  Check(vectors.Layer(case), case['inputs'], case['outputs'], case['do_eval'])


@vectors.Cases('batch_norm_moving_stats')
def test_moving_statistics_are_lingvos(case):
  layer, inputs, outputs = vectors.Layer(case), case['inputs'], case['outputs']
  for step in zip(inputs['train_steps'], outputs['train_steps'], strict=True):
    Check(layer, *step, do_eval=False)
  Check(layer, inputs['eval_step'], outputs['eval_step'], do_eval=True)
