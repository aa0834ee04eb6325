"""Writes `tests/vectors/conformer.json`. It runs in Lingvo's Python, without Ciklo.

DIR/python dev/record_conformer.py    after `benchmarks/peers/install_lingvo DIR`
"""

import importlib
import json
import pathlib

from lingvo import compat as tf
from lingvo.core import cluster_factory
from lingvo.core import py_utils
import numpy as np

_CONFORMER, _LCONV = 'conformer_layer.ConformerLayer', 'conformer_layer.LConvLayer'
_DEPTHWISE = 'conv_layers_with_time_padding.DepthwiseConv2DLayer'
_CAUSAL = 'conv_layers_with_time_padding.CausalDepthwiseConv2DLayer'
_GROUP_NORM = 'bn_layers.GroupNormLayer'
_SIZES = {'input_dim': 4, 'atten_num_heads': 2, 'kernel_size': 3, 'fflayer_hidden_dim': 3}
_STREAMING = {**_SIZES, 'is_causal': True, 'atten_left_context': 3, 'atten_right_context': 0}
_GROUPS = {'class': _GROUP_NORM, 'params': {'num_groups': 2}}
_LAYER_NORM = {'class': 'layers.LayerNorm', 'params': {}}
# By name: the class, the arguments of `CommonParams` or None, and further fields.
_CASES = {
  'full': (_CONFORMER, _SIZES, {}),
  'causal': (_CONFORMER, _STREAMING, {}),
  'causal_groups': (
    _CONFORMER,
    {**_STREAMING, 'conv_norm_layer_tpl': _GROUPS, 'layer_order': 'conv_before_mhsa'},
    {'fflayer_start_tpl': None},
  ),
  'look_ahead': (
    _CONFORMER,
    {**_STREAMING, 'atten_right_context': 1, 'layer_order': 'mhsa', 'kernel_size': None},
    {'fflayer_weight_sharing': True},
  ),
  'local_plain': (
    _CONFORMER,
    {**_SIZES, 'atten_local_context': 1, 'use_relative_atten': False, 'kernel_size': 4},
    {'fflayer_start_tpl': None, 'lconv_tpl.conv_norm_layer_tpl': _LAYER_NORM},
  ),
  'conv_only': (_CONFORMER, {**_SIZES, 'layer_order': 'conv'}, {'fflayer_start_tpl': None}),
  'lconv': (
    _LCONV,
    {'input_dim': 4, 'kernel_size': 4, 'conv_activation': 'RELU'},
    {
      'split_act_gated_linear_start': True,
      'glu_activation': 'TANH',
      'conv_norm_layer_tpl': _GROUPS,
    },
  ),
  'depthwise': (
    _DEPTHWISE,
    None,
    {'filter_shape': [2, 2, 4, 2], 'dilation_rate': [3, 1], 'bias': True, 'weight_norm': True},
  ),
  'causal_depthwise': (_CAUSAL, None, {'filter_shape': [3, 1, 4, 1], 'dilation_rate': [2, 1]}),
  'group_norm': (_GROUP_NORM, None, {'dim': 4, 'min_group_size': 2, 'cumulative': True}),
}


def _Class(path):
  module, name = path.split('.')
  return getattr(importlib.import_module(f'lingvo.core.{module}'), name)


def _Untagged(fields):
  return {
    name: _Class(x['class']).Params().Set(**x['params']) if isinstance(x, dict) else x
    for name, x in fields.items()
  }


def _Lists(values):
  return {name: np.vectorize(lambda y: float(f'{y:.6g}'))(x).tolist() for name, x in values.items()}


def _Name(variable):
  return variable.name.removesuffix(':0')


def _Run(p, do_eval):
  """Returns the inputs, weights and outputs. The loss is the sum of sin(real outputs)."""
  rng = np.random.RandomState(0)
  width = [] if 'input_dim' in p else [1 if p.cls is _Class(_CAUSAL) else 2]
  inputs = {'x': rng.randn(2, 7, *width, 4).round(2), 'paddings': np.arange(7) >= [[7], [4]]}
  with tf.Graph().as_default(), cluster_factory.SetEval(do_eval), tf.Session() as session:
    layer = p.Copy().Set(name='layer').Instantiate()
    x, paddings = (tf.constant(np.float32(y)) for y in inputs.values())
    if p.cls is _Class(_CONFORMER):
      out = layer.FPropDefaultTheta(py_utils.NestedMap(features=x, paddings=paddings)).features
    else:
      out, _ = layer.FPropDefaultTheta(x, paddings)
    out = tf.boolean_mask(out, paddings <= 0)
    variables, weights = {_Name(v): v for v in layer.vars.Flatten()}, {}
    sources = {'x': x, **{name: v for name, v in variables.items() if v.trainable}}
    gradients = tf.gradients(tf.reduce_sum(tf.sin(out)), list(sources.values()))
    for name, variable in variables.items():
      weights[name] = (0.5 * rng.randn(*variable.shape)).round(2)
      if 'moving_variance' in name:
        weights[name] = np.abs(weights[name]) + 0.5
      variable.load(weights[name], session)
    found = session.run({'output': out, **dict(zip(sources, gradients, strict=True))})
    session.run(tf.get_collection(py_utils.BATCH_NORM_UPDATES))
    found |= session.run({name: v for name, v in variables.items() if not v.trainable})
  return {'inputs': _Lists(inputs), 'weights': _Lists(weights), 'outputs': _Lists(found)}


def Main():
  tf.disable_eager_execution()
  tf.flags.FLAGS.mark_as_parsed()
  cases = []
  for name, (path, common, fields) in _CASES.items():
    cls = _Class(path)
    p = cls.Params() if common is None else cls.CommonParams(**_Untagged(common))
    for do_eval in [False, True] if name in ('full', 'causal') else [False]:
      case = {'name': name + '_eval' * do_eval, 'class': path, 'common': common, 'params': fields}
      case |= {'fields': cls.Params().GetKeys(), 'do_eval': do_eval}
      cases.append(case | _Run(p.Set(**_Untagged(fields)), do_eval))
  lines = ',\n'.join(json.dumps(case, separators=(',', ':')) for case in cases)
  path = pathlib.Path(__file__).absolute().parents[1] / 'tests/vectors/conformer.json'
  path.write_text(f'[\n{lines}\n]\n')


if __name__ == '__main__':
  Main()
